"""Several models in one bundle: batch files, flags, combine, keys and Intel HEX."""

import copy
import json
import os
import resource
import shutil
import signal
import stat
import subprocess

import numpy as np
import pytest
from batch_models import SHAPE, convnet, three_models, write_json
from cli_models import half_supported, noise, save_array
from command import TENON, call, describe, refusal, run, tenon

X = noise(*SHAPE) / 4
SECRET = "5ec2e7c0" * 8
MODE_2 = {"whether_encryption": True, "encryption mode": 2, "encryption_efuse_key": "0x" + SECRET}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """The entries of a batch file, and each model's own bundle."""
    folder = tmp_path_factory.mktemp("models")
    entries, options = three_models(folder)
    bundles = [folder / f"{index}.tenon" for index in range(3)]
    for own, bundle in zip(options, bundles, strict=True):
        tenon("compile", *own, "-o", bundle)
    return entries, bundles


@pytest.fixture
def fields(models):
    return {"models": copy.deepcopy(models[0])}


def compile_batch(folder, fields, *options):
    done = call("compile", "--batch", write_json(folder / "batch.json", fields), "-o", folder / "out.tenon", *options)
    assert SECRET[:8] not in done.stdout + done.stderr
    return done


def assert_same_bits(bundle, ids, alone, work, *options):
    for model_id, own in zip(ids, alone, strict=True):
        assert run(bundle, [X], work, "--model-id", model_id, *options)[0].tobytes() == run(own, [X], work)[0].tobytes()


@pytest.mark.parametrize("compress", [{}, {"weight_compress": True}])
@pytest.mark.parametrize("encryption", [{}, {"encryption": MODE_2}])
def test_each_model_gives_the_bits_that_it_gives_alone(models, fields, tmp_path, compress, encryption):
    done = compile_batch(tmp_path, fields | compress | encryption)
    assert done.returncode == 0 and done.stderr.count("warning") == done.stderr.count("samples are too few"), (
        done.stderr
    )
    bundle, key = tmp_path / "out.tenon", ["--key-config", tmp_path / "batch.json"] if encryption else []
    assert_same_bits(bundle, [19, 1000, 32768], models[1], tmp_path, *key)
    about = describe(bundle, *key)
    assert (about["compressed"], about["encrypted"]) == (bool(compress), bool(encryption))
    assert [(m["id"], m["version"]) for m in about["Models"]] == [(19, 1), (1000, 0xA2F), (32768, 0xFFFF)]
    if encryption:
        assert b"tiny" not in bundle.read_bytes() and bytes.fromhex(SECRET[:8]) not in bundle.read_bytes()
        assert "--key-file" in refusal("inspect", bundle)


def test_the_bytes_do_not_depend_on_the_threads(fields, tmp_path):
    results = set()
    for jobs in [1, 2, 3]:
        assert compile_batch(tmp_path, fields, "--jobs", jobs).returncode == 0
        results.add((tmp_path / "out.tenon").read_bytes())
    assert len(results) == 1


def test_settings_are_recorded_and_options_replace_them(fields, tmp_path):
    fields |= {"model_section_addr": "0x60001000", "thread_num": 4}
    assert "thread_num" in compile_batch(tmp_path, fields).stderr
    text = tenon("inspect", tmp_path / "out.tenon")
    assert "load address 0x60001000" in text and "id 1000, version 0a2f, dedicated outputs" in text
    compile_batch(tmp_path, fields | {"dedicated_output_buffer": "False"}, "--load-address", "0x20")
    about = describe(tmp_path / "out.tenon")
    assert about["load_address"] == 0x20 and not any(m["dedicated_outputs"] for m in about["Models"])
    assert "multiple of 8" in compile_batch(tmp_path, fields, "--load-address", "0x24").stderr


def test_mode_1_joins_its_parts_and_a_short_key_earns_a_warning(models, fields, tmp_path):
    (tmp_path / "part").write_bytes(b"file")
    encryption = {"whether_encryption": "True", "encryption_mode": 1.0, "encryption_key": "0x1aB45", "key_file": "part"}
    assert "key is short" in compile_batch(tmp_path, fields | {"encryption": encryption}).stderr
    key = tmp_path / "key"
    key.write_bytes(b"\x01\xab\x45file")
    assert_same_bits(tmp_path / "out.tenon", [19], models[1][:1], tmp_path, "--key-file", key)
    assert "key" in refusal("inspect", tmp_path / "out.tenon", "--key-file", tmp_path / "part")


@pytest.mark.parametrize(
    ("change", "mention"),
    [
        ({"id": 19}, "models[1].id: 19 is a duplicate of models[0].id"),
        ({"id": -1}, "models[1].id"),
        ({"id": None}, "models[1].id is missing"),
        *[({"version": bad}, "models[1].version") for bad in ["12345", "v1", "1.0", "", "0x1", 1]],
        ({"path": "absent.onnx"}, "models[1].path: cannot find"),
        ({"path": "model.BIE"}, "Kneron encrypts"),
        ({"path": "half.onnx"}, "models[1].path: "),
        ({"radix_json": None}, "models[1].input_params: missing"),
        ({"radix_json": "absent.json"}, "models[1].radix_json: cannot find"),
        ({"radix_json": "empty.json"}, "models[1].radix_json: "),
        ({"radix_json": None, "input_params": "empty.json"}, "models[1].input_params: "),
        ({"float": True}, "models[1].float"),
    ],
)
def test_one_bad_entry_fails_the_batch(fields, tmp_path, change, mention):
    half_supported(tmp_path / "half.onnx")
    write_json(tmp_path / "empty.json", {})
    (tmp_path / "out.tenon").write_text("old")
    fields["models"][1] |= change
    done = compile_batch(tmp_path, fields)
    assert done.returncode == 1 and mention in done.stderr and "batch.json" in done.stderr
    assert done.stderr.count("InputConfiguration: ") == 1
    assert (tmp_path / "out.tenon").read_text() == "old"


@pytest.mark.parametrize(
    ("change", "mention"),
    [
        ({"encryption": MODE_2 | {"encryption_efuse_key": SECRET + "g"}}, "encryption.encryption_efuse_key"),
        ({"encryption": MODE_2 | {"encryption_efuse_key": ""}}, "encryption.encryption_efuse_key is missing"),
        ({"encryption": MODE_2 | {"encryption mode": None}}, "encryption mode is missing"),
        ({"encryption": MODE_2 | {"encryption mode": 3}}, "1 or 2"),
        ({"encryption": MODE_2 | {"encryption_mode": 1}}, "contradicts"),
        ({"encryption": MODE_2 | {"encryption mode": 1, "encryption_key": SECRET}}, "encryption.key_file is missing"),
        ({"encryption": MODE_2 | {"encryption mode": 1, "encryption_key": "1", "key_file": SECRET}}, "key_file"),
        ({"encryption": [SECRET]}, "encryption: expected an object"),
        (MODE_2, "belongs in"),
        ({"Encryption": MODE_2}, "belongs in"),
        ({"encryption": {"Whether_Encryption": True}}, "belongs in"),
        ({"models": [{"id": 1, "encryption": MODE_2}]}, "belongs in"),
        ({"model_section_addr": "1000"}, "model_section_addr"),
        ({"models": []}, "models is empty"),
    ],
)
def test_bad_settings_give_no_bundle(fields, tmp_path, change, mention):
    done = compile_batch(tmp_path, fields | change)
    assert done.returncode == 1 and mention in done.stderr
    assert not (tmp_path / "out.tenon").exists()


def test_a_failed_write_leaves_the_old_bundle_alone(fields, tmp_path):
    batch, out = write_json(tmp_path / "batch.json", fields), tmp_path / "out.tenon"
    out.write_text("old")
    done = call(
        "compile", "--batch", batch, "-o", out, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99))
    )
    assert done.returncode == 1 and out.read_text() == "old"
    assert sorted(os.listdir(tmp_path)) == ["batch.json", "out.tenon"]
    (tmp_path / "alias").symlink_to(fields["models"][2]["path"])
    assert "itself" in refusal("compile", "--batch", batch, "-o", tmp_path / "alias")


def test_a_kill_in_mid_write_leaves_nothing_behind(fields, tmp_path):
    tracer = ["strace", "-o", os.devnull, "-e", "inject=fsync:signal=KILL"]
    if not shutil.which("strace") or subprocess.run([*tracer, "true"]).returncode:
        pytest.skip("needs strace")
    batch, out = write_json(tmp_path / "batch.json", fields), tmp_path / "out.tenon"
    out.write_text("old")
    assert subprocess.run([*tracer, TENON, "compile", "--batch", batch, "-o", out]).returncode == -signal.SIGKILL
    assert out.read_text() == "old" and sorted(os.listdir(tmp_path)) == ["batch.json", "out.tenon"]


def test_float_models_from_flags_and_from_a_file_agree(tmp_path):
    paths = [convnet(tmp_path / f"{seed}.onnx", seed) for seed in [1, 2]]
    flags = tmp_path / "flags.tenon"
    tenon("compile", *paths, "--id", "7,5", "--model-version", "a", "--model-version", "b", "--compress", "-o", flags)
    assert_same_bits(flags, [7, 5], paths, tmp_path)
    entries = [{"id": 7, "version": "a", "path": "1.onnx"}, {"id": 5, "version": "b", "path": "2.onnx"}]
    compile_batch(tmp_path, {"models": [entry | {"float": True} for entry in entries], "weight_compress": True})
    assert (tmp_path / "out.tenon").read_bytes() == flags.read_bytes()
    assert "duplicate" in refusal("compile", *paths, "--id", "7,7", "-o", flags)
    assert "one value for each model" in refusal("compile", *paths, "--id", "7", "-o", flags)


def test_keygen_and_combine(models, tmp_path):
    key, locked, out = tmp_path / "key", tmp_path / "locked.tenon", tmp_path / "out.tenon"
    assert tenon("keygen", "-o", key) == ""
    secret = key.read_bytes()
    assert len(secret) == 32 and stat.S_IMODE(key.stat().st_mode) == 0o600
    assert "exists" in refusal("keygen", "-o", key)
    first, *others = models[1]
    assert f"the input '{key}' itself" in refusal("combine", first, "--key-file", key, "-o", key)
    assert key.read_bytes() == secret
    tenon("combine", first, "--key-file", key, "-o", locked)
    assert "encrypted" in refusal("combine", locked, *others, "--id", "1,2,3", "-o", out)
    assert "duplicate" in refusal("combine", *others, "-o", out)
    tenon("combine", locked, *others, "--id", "1,2,3", "--key-file", key, "-o", out)
    assert_same_bits(out, [1, 2, 3], models[1], tmp_path, "--key-file", key)

    chosen = ["--key-file", key, "--model-id", 2, "--json"]
    assert json.loads(tenon("bench", out, "--runs", 1, *chosen))["runs"] == 1
    simulation = ["simulate", models[0][1]["path"], out, save_array(tmp_path / "x.npy", np.clip(X, -0.5, 0.49))]
    assert json.loads(tenon(*simulation, *chosen))["outputs"][0]["sqnr_db"] > 20
    assert "--model-id" in refusal(*simulation, "--key-file", key)


@pytest.mark.skipif(not shutil.which("objcopy"), reason="needs objcopy")
@pytest.mark.parametrize("address", [0, 0x6000FFF3, "last"])
def test_objcopy_reads_the_hex_back(tmp_path, address):
    model, binary, text = convnet(tmp_path / "m.onnx", 1, 64), tmp_path / "m.tenon", tmp_path / "m.hex"
    if address == "last":
        tenon("compile", model, "-o", binary)
        address = 2**32 - binary.stat().st_size
        assert "4 GiB" in refusal("compile", model, "--load-address", hex(address + 1), "--format", "hex", "-o", text)
    tenon("compile", model, "--load-address", hex(address), "-o", binary)
    tenon("compile", model, "--load-address", hex(address), "--format", "hex", "-o", text)
    subprocess.run(["objcopy", "-I", "ihex", "-O", "binary", text, tmp_path / "back"], check=True)
    assert binary.stat().st_size > 2 * 65536 and (tmp_path / "back").read_bytes() == binary.read_bytes()
    upper, first = text.read_text().split()[:2]
    assert int(upper[9:13] + first[3:7], 16) == address


@pytest.mark.parametrize(
    ("again", "key"),
    [
        ('"encryption": {"whether_encryption": false}', "encryption"),
        ('"\\u0065ncryption" /* a: b */ : null,', "encryption"),
        ('"other": [{"a:": 1, "b": "a:", "a:": 1}]', "a:"),
        ('"other": {"models": "}\\\\"}, /** it\'s { **/ \'models\': [] /* */', "models"),
    ],
)
def test_a_repeated_key_is_refused(fields, tmp_path, again, key):
    batch = tmp_path / "batch.json"
    batch.write_text(json.dumps(fields | {"encryption": MODE_2})[:-1] + f",\n{again}}}")
    assert f'line 2: the key "{key}" is given twice' in refusal("compile", "--batch", batch, "-o", tmp_path / "out")


def test_a_comment_hides_no_field(fields, tmp_path):
    batch = tmp_path / "batch.json"
    batch.write_text(json.dumps(fields)[:-1] + ', /** small **/ "weight_compress": true /* "models": */} // end')
    tenon("compile", "--batch", batch, "-o", tmp_path / "out")
    assert describe(tmp_path / "out")["compressed"]


def test_combine_limits_how_often_it_reads_the_same_weights(tmp_path):
    many, out = tmp_path / "many.tenon", tmp_path / "out.tenon"
    tenon(
        "compile", *[convnet(tmp_path / "m.onnx", 0, width=96)] * 20, "--id", ",".join(map(str, range(20))), "-o", many
    )
    tenon("combine", many, "-o", out)
    assert "its weights add up" in refusal("combine", many, "-o", out, "--limit", "expanded-bytes=1")
