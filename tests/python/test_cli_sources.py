"""Finding the model in a file, a folder or an archive, and what is said about anything else."""

import gzip
import io
import pickle
import tarfile
import zipfile

import onnx
import pytest
from cli_models import classifier, half_supported
from command import ROOT, refusal, tenon

KERAS_MODEL = ROOT / "examples" / "fashion" / "model.h5"


def tar_bytes(files):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return stream.getvalue()


def zip_bytes(files):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return stream.getvalue()


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


@pytest.fixture(params=["folder", "tar", "tar.gz", "zip"])
def pack(request, tmp_path):
    def make(files):
        path = tmp_path / f"packed.{request.param}"
        if request.param == "folder":
            path.mkdir()
            for name, data in files.items():
                write(path / name, data)
            return path
        data = zip_bytes(files) if request.param == "zip" else tar_bytes(files)
        return write(path, gzip.compress(data) if request.param == "tar.gz" else data)

    return make


@pytest.fixture
def model(tmp_path):
    return classifier(tmp_path / "plain.onnx")


@pytest.fixture
def compiled(tmp_path):
    def compile_(path, *options):
        tenon("compile", path, "-o", tmp_path / "good.tenon", *options)
        return (tmp_path / "good.tenon").read_bytes()

    return compile_


@pytest.fixture
def refused(tmp_path):
    def compile_(path, *options):
        message = refusal("compile", path, "-o", tmp_path / "bad.tenon", *options)
        assert message.count("InputConfiguration: ") == 1 and str(path) in message
        assert not (tmp_path / "bad.tenon").exists()
        return message.replace(str(tmp_path), "")

    return compile_


def test_finds_the_one_visible_model_at_any_depth(pack, model, compiled):
    clutter = {"README": b"hello", "a/._net.onnx": b"fork", ".git/old.onnx": b"old", "config.json": b"{}"}
    assert compiled(pack({**clutter, "./a/b c/réseau.onnx": model.read_bytes()})) == compiled(model)


def test_framework_picks_among_formats(pack, model, compiled, refused):
    path = pack({"a.h5": KERAS_MODEL.read_bytes(), "b.onnx": model.read_bytes()})
    assert "2 models (a.h5, b.onnx)" in refused(path)
    assert "no TFLite file" in refused(path, "--framework", "tflite")
    assert compiled(path, "--framework", "ONNX") == compiled(model)
    assert compiled(path, "--framework", "keras") == compiled(KERAS_MODEL)


def test_framework_checks_the_content(model, refused):
    assert "ONNX" in refused(model, "--framework", "keras")
    message = refusal("inspect", model, "--framework", "mxnet")
    assert "InputConfiguration: " in message and "mxnet" in message


def test_content_decides_the_format(model, tmp_path, compiled):
    assert compiled(write(tmp_path / "misnamed.tflite", model.read_bytes())) == compiled(model)


@pytest.mark.parametrize(
    ("files", "mention"),
    [
        ({".hidden.onnx": b"x"}, "empty"),
        ({"notes.txt": b"x"}, "only notes.txt"),
        ({"1/fingerprint.pb": b"x", "1/saved_model.pb": b"x", "1/variables/variables.index": b"x"}, "SavedModel"),
        ({"archive/data.pkl": b"x", "archive/version": b"3"}, "PyTorch"),
        ({"net.onnx": b""}, "empty"),
    ],
)
def test_container_without_a_model(pack, refused, files, mention):
    assert mention in refused(pack(files))


@pytest.mark.parametrize(
    ("name", "data", "mention"),
    [
        ("net.onnx", b"", "empty"),
        ("net.h5", b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        ("net.onnx", b"\n\n<!DOCTYPE html><html></html>", "web page"),
        ("net.onnx", pickle.dumps({"weight": [1.0]}), "PyTorch"),
        ("net.json", b'{"class_name": "Sequential"}', "no weights"),
        ("net.tar.xz", b"\xfd7zXZ\0\0", "unpack"),
        ("net.bie", b"\xff" * 40, "Kneron"),
        ("saved_model.pb", b"\xff" * 40, "SavedModel"),
        ("net.onnx", b"plain text", "not a Keras, TFLite or ONNX model"),
        ("net.tar.gz", gzip.compress(b"not a tar" * 100), "archive"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_file_that_is_not_a_model(tmp_path, refused, name, data, mention):
    assert mention in refused(write(tmp_path / name, data))


def test_missing_huge_truncated_and_compiled_files(model, tmp_path, compiled, refused):
    assert "No such file" in refused(tmp_path / "missing.onnx")
    with open(tmp_path / "huge.onnx", "wb") as sparse:
        sparse.truncate(5 << 30)
    assert "4 GiB" in refused(tmp_path / "huge.onnx")
    refused(write(tmp_path / "half.onnx", model.read_bytes()[:100]))
    assert "compiled already" in refused(write(tmp_path / "bundle.onnx", compiled(model)))


def test_all_unsupported_operators_are_listed(tmp_path, refused):
    message = refused(half_supported(tmp_path / "odd.onnx"))
    assert all(word in message for word in ["Frobnicate", "odd_layer", "Twiddle"])


@pytest.mark.parametrize("kind", ["tar.gz", "zip"])
def test_damaged_archives(model, tmp_path, refused, kind):
    files = {"net.onnx": model.read_bytes()}
    whole = zip_bytes(files) if kind == "zip" else gzip.compress(tar_bytes(files), compresslevel=0)
    changed = bytearray(whole)
    changed[whole.index(onnx.load(model).graph.initializer[0].raw_data)] ^= 1
    assert "damaged" in refused(write(tmp_path / "changed", changed))
    assert "damaged" in refused(write(tmp_path / "short", whole[:120]))


def test_gzip_in_several_streams(model, tmp_path, compiled):
    data = tar_bytes({"net.onnx": model.read_bytes()})
    path = write(tmp_path / "net.tar.gz", gzip.compress(data[:600]) + gzip.compress(data[600:]))
    assert compiled(path) == compiled(model)


def test_archive_past_the_size_limit(tmp_path, refused):
    member = tarfile.TarInfo("net.onnx")
    member.size = 5 << 30
    assert "4 GiB" in refused(write(tmp_path / "big.tar.gz", gzip.compress(member.tobuf() + bytes(10240))))


@pytest.mark.parametrize("link_type", [tarfile.SYMTYPE, tarfile.LNKTYPE])
def test_links_in_an_archive_are_not_followed(model, tmp_path, refused, link_type):
    member = tarfile.TarInfo("net.onnx")
    member.type, member.linkname = link_type, str(model)
    assert "empty" in refused(write(tmp_path / "link.tar.gz", gzip.compress(member.tobuf() + bytes(10240))))


@pytest.fixture
def split_model(tmp_path):
    """A model whose weights lie in a file beside it."""
    (tmp_path / "split").mkdir()
    return classifier(tmp_path / "split" / "net.onnx", save_as_external_data=True, location="data", size_threshold=0)


def test_weights_beside_the_model(pack, model, split_model, compiled):
    files = {f"deep/{path.name}": path.read_bytes() for path in split_model.parent.iterdir()}
    assert compiled(pack(files)) == compiled(model)


def test_missing_weights_are_named(pack, split_model, refused):
    assert "data'" in refused(pack({"net.onnx": split_model.read_bytes()}))


@pytest.mark.parametrize("way", ["climbing", "absolute", "link"])
def test_weights_outside_the_folder_are_refused(split_model, tmp_path, refused, way):
    outside = (split_model.parent / "data").rename(tmp_path / "data")
    (split_model.parent / "link").symlink_to(outside)
    proto = onnx.load(split_model, load_external_data=False)
    for tensor in proto.graph.initializer:
        tensor.external_data[0].value = {"climbing": "../data", "absolute": str(outside), "link": "link"}[way]
    assert "outside its folder" in refused(write(split_model, proto.SerializeToString()))


def test_download_cache_made_of_links(model, split_model, tmp_path, compiled):
    (tmp_path / "snapshot").mkdir()
    for path in split_model.parent.iterdir():
        (tmp_path / "snapshot" / path.name).symlink_to(path)
    assert compiled(f"{tmp_path}/snapshot/") == compiled(model)
