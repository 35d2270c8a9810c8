"""Small files that are past a default limit. Each maker gives a command's arguments."""

import gzip
import io
import json
import struct
import tarfile
import zipfile
import zlib

import h5py
import keras_files
import numpy as np
import onnx
import tflite_files
from command import ROOT
from onnx import TensorProto, helper, numpy_helper
from onnx_models import graph, ints, model, node, save
from PIL import Image
from tflite_files import Fed, options, schema

MIB, GIB = 1 << 20, 1 << 30
X = np.zeros(1, np.float32)
FASHION = ROOT / "examples/fashion/model.h5"

CASES = []


def past(limit, command="compile"):
    def register(make):
        CASES.append((make, command, limit))
        return make

    return register


def written(path, contents):
    path.write_bytes(contents)
    return path


def sparse(path, head, size):
    with open(path, "wb") as file:
        file.write(head)
        file.truncate(size)
    return path


def saved_array(folder, array):
    np.save(folder / "x.npy", array)
    return folder / "x.npy"


# ---- Files and archives ----


@past("file-bytes")
def sparse_model(folder):
    return [sparse(folder / "model.onnx", b"\x08\x08\x12", 5 * GIB)]


@past("file-bytes", "bench")
def sparse_bundle(folder):
    return [sparse(folder / "big.tenon", min((ROOT / "tests/bundles").glob("*.tenon")).read_bytes(), 5 * GIB)]


@past("config-bytes")
def sparse_config(folder):
    return ["--config", sparse(folder / "params.json", b"{", 3 * GIB)]


def tar_of_zeros(folder, names, size):
    zeros = gzip.compress(bytes(MIB)) * (size // MIB)
    members = [tarfile.TarInfo(name) for name in names]
    for member in members:
        member.size = size
    return [written(folder / "bomb.tar.gz", b"".join(gzip.compress(m.tobuf()) + zeros for m in members))]


@past("unpacked-bytes")
def tar_with_one_huge_member(folder):
    return tar_of_zeros(folder, ["model.onnx"], 5 * GIB)


@past("expanded-bytes")
def tar_with_many_members(folder):
    return tar_of_zeros(folder, ["model.onnx", *map(str, range(20))], 100 * MIB)


def zip_of_zeros(path, name, declared, others=()):
    """The member inflates to 2 GiB, whatever the headers declare."""
    deflater = zlib.compressobj(wbits=-15)
    block = deflater.compress(bytes(MIB)) + deflater.flush(zlib.Z_FULL_FLUSH)
    with zipfile.ZipFile(path, "w") as archive:
        for other in others:
            archive.writestr(other, "{}")
        archive.writestr(name, block * 2048 + deflater.flush())
        member = archive.getinfo(name)
        member.compress_type, member.file_size = zipfile.ZIP_DEFLATED, declared
    with open(path, "r+b") as file:
        file.seek(member.header_offset)
        file.write(member.FileHeader(zip64=False))
    return [path]


@past("expanded-bytes")
def zip_bomb(folder):
    return zip_of_zeros(folder / "bomb.zip", "model.onnx", 2 * GIB - 1)


@past("expanded-bytes")
def zip_that_understates_its_member(folder):
    return zip_of_zeros(folder / "bomb.zip", "model.onnx", 1000)


@past("expanded-bytes")
def keras_zip_bomb(folder):
    return zip_of_zeros(folder / "bomb.keras", "model.weights.h5", 2 * GIB - 1, ["config.json", "metadata.json"])


def deflated_hdf5(folder, mebibytes):
    path = keras_files.write_h5(folder / "model.h5", keras_files.sequential(keras_files.dense()))
    row = zlib.compress(bytes(4 * MIB))
    with h5py.File(path, "a") as file:
        dataset = file.create_dataset("zeros", (mebibytes // 4, MIB), np.float32, chunks=(1, MIB), compression="gzip")
        for index in range(len(dataset)):
            dataset.id.write_direct_chunk((index, 0), row)
    return [path]


@past("expanded-bytes")
def hdf5_of_one_gibibyte(folder):
    return deflated_hdf5(folder, 1024)


@past("tensor-bytes")
def hdf5_of_three_gibibytes(folder):
    return deflated_hdf5(folder, 3072)


@past("expanded-bytes")
def hdf5_chunk_larger_than_its_dataset(folder):
    path = keras_files.write_h5(folder / "model.h5", keras_files.sequential(keras_files.dense()))
    with h5py.File(path, "a") as file:
        dataset = file.create_dataset("zeros", (4,), "f4", chunks=(64 * MIB,), maxshape=(None,), compression="gzip")
        dataset.id.write_direct_chunk((0,), zlib.compress(bytes(256 * MIB), 1))
    return [path]


# ---- Images and arrays ----


def resized_image(folder, kind, find_size, layout):
    stream = io.BytesIO()
    Image.new("RGB", (1, 1)).save(stream, kind)
    image = bytearray(stream.getvalue())
    struct.pack_into(layout, image, find_size(image), 60000, 60000)
    if kind == "PNG":
        struct.pack_into(">I", image, 29, zlib.crc32(image[12:29]))
    return [FASHION, written(folder / f"image.{kind}", image), "--preprocess", "yolo"]


@past("image-pixels", "run")
def huge_png(folder):
    return resized_image(folder, "PNG", lambda _: 16, ">II")


@past("image-pixels", "run")
def huge_jpeg(folder):
    return resized_image(folder, "JPEG", lambda image: image.index(b"\xff\xc0") + 5, ">HH")


@past("image-pixels", "run")
def huge_bmp(folder):
    return resized_image(folder, "BMP", lambda _: 18, "<ii")


def npy_header(count):
    stream = io.BytesIO()
    np.lib.format.write_array_header_1_0(stream, {"descr": "<f4", "fortran_order": False, "shape": (count,)})
    return stream.getvalue()


def relu(folder, shape=(1,)):
    proto = model([node("Relu", ["x"], ["y"])], {"x": X})
    proto.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", TensorProto.FLOAT, shape))
    return save(proto, folder)


@past("tensor-bytes")
def sparse_constant_array(folder):
    head = npy_header(GIB)
    return [relu(folder), "--constant", f"x={sparse(folder / 'x.npy', head, len(head) + 4 * GIB)}"]


# ---- ONNX ----


def field_head(tag, size):
    head = bytearray([tag])
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size])


def nest(inner, tags, depth=1):
    """Wraps a message in fields, innermost first, since protobuf itself will not nest deeply."""
    heads, size = [], len(inner)
    for tag in tags * depth:
        heads.append(field_head(tag, size))
        size += len(heads[-1])
    return b"".join(reversed(heads)) + inner


def with_graph_fields(folder, fields):
    proto = onnx.load(relu(folder))
    whole = proto.graph.SerializeToString() + fields
    proto.ClearField("graph")
    return [written(folder / "model.onnx", proto.SerializeToString() + nest(whole, [0x3A]))]


@past("nesting")
def deep_graphs(folder):
    return with_graph_fields(folder, nest(b"", [0x32, 0x2A, 0x0A], 10000))


@past("nodes")
def millions_of_nodes(folder):
    return with_graph_fields(folder, nest(node("Relu", [], []).SerializeToString(), [0x0A]) * 3_000_000)


@past("expanded-bytes")
def millions_of_attributes(folder):
    return with_graph_fields(folder, nest(b"\x2a\x00" * 3_000_000, [0x0A]))


@past("rank")
def rank_9(folder):
    return [relu(folder, [1] * 9)]


@past("rank")
def rank_100000(folder):
    return [relu(folder, [1] * 100000)]


@past("tensor-bytes")
def huge_input(folder):
    return [relu(folder, [MIB, MIB])]


@past("expanded-bytes")
def doubling_functions(folder):
    proto = model([node("F40", ["x"], ["y"], domain="local")], {"x": X})
    for level in range(41):
        kind, domain = (f"F{level - 1}", "local") if level else ("Neg", "")
        body = [node(kind, [a], [b], domain=domain) for a, b in ("ab", "bc")]
        proto.functions.append(helper.make_function("local", f"F{level}", ["a"], ["c"], body, proto.opset_import))
    return [save(proto, folder)]


def chain(kind, first, count, *operands):
    """Nodes that lead from `first` to v0."""
    names = [first, *(f"v{i}" for i in reversed(range(count)))]
    return [node(kind, [a, *operands], [b]) for a, b in zip(names, names[1:], strict=False)]


@past("expanded-bytes")
def chain_of_folded_constants(folder):
    nodes = [node("ConstantOfShape", ["shape"], ["c"]), *chain("Neg", "c", 1000), node("Add", ["x", "v0"], ["y"])]
    return [save(model(nodes, {"x": X}, weights={"shape": ints(4 * MIB)}), folder)]


@past("expanded-bytes")
def doubling_constants(folder):
    nodes = [node("Concat", [f"c{i}"] * 2, [f"c{i + 1}"], axis=0) for i in range(28)]
    return [save(model([*nodes, node("Add", ["x", "c28"], ["y"])], {"x": X}, weights={"c0": X}), folder)]


@past("expanded-bytes")
def sparse_weights(folder):
    proto = model([node("Add", ["x", "w"], ["y"])], {"x": X})
    parts = numpy_helper.from_array(X, "w"), numpy_helper.from_array(ints(0))
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [400 * MIB]))
    return [save(proto, folder)]


@past("expanded-bytes")
def quantised_weights_with_many_scales(folder):
    nodes = [node("DequantizeLinear", ["q", f"s{i}"], [f"w{i}"]) for i in range(100)]
    nodes = [node("Expand", ["c", "shape"], ["q"]), *nodes, node("Sum", ["x", *(n.output[0] for n in nodes)], ["y"])]
    weights = {"c": np.int8(1), "shape": ints(4 * MIB)} | {f"s{i}": np.float32(i + 1) for i in range(100)}
    return [save(model(nodes, {"x": X}, weights=weights), folder)]


@past("expanded-bytes")
def weights_packed_many_times(folder):
    nodes = [node("Expand", ["c", "shape"], ["w"]), *chain("MatMul", "x", 1000, "w")]
    x = np.zeros((1, 1024), np.float32)
    return [save(model(nodes, {"x": x}, ["v0"], {"c": X, "shape": ints(1024, 1024)}), folder)]


def many_outputs(folder, kind, operands, elements):
    """Each output is of another size, so that no two can be merged."""
    nodes = [node(kind, [*operands, f"n{i}"], [f"y{i}"]) for i in range(400)]
    weights = {"c": X} | {f"n{i}": ints(elements - i) for i in range(400)}
    return [save(model(nodes, {"x": X}, [f"y{i}" for i in range(400)], weights), folder)]


@past("run-bytes", "bench")
def many_constants_of_shape(folder):
    return many_outputs(folder, "ConstantOfShape", [], 4 * MIB)


@past("run-bytes", "bench")
def many_tiles(folder):
    return many_outputs(folder, "Tile", ["c"], 4 * MIB)


@past("run-bytes", "bench")
def many_expansions(folder):
    return many_outputs(folder, "Expand", ["x"], 256 * MIB)


def heavy_model(folder):
    nodes = [node("Expand", ["x", "shape"], ["m"]), *chain("MatMul", "m", 20, "m"), node("MatMul", ["v0", "w"], ["y"])]
    return save(
        model(nodes, {"x": X}, weights={"shape": ints(8192, 8192), "w": np.ones((8192, 2), np.float32)}), folder
    )


@past("run-work", "run")
def heavy_run(folder):
    return [heavy_model(folder), saved_array(folder, X)]


@past("run-work", "quantize")
def heavy_calibration(folder):
    return [heavy_model(folder), "--calibration", saved_array(folder, X)]


@past("run-work", "simulate")
def heavy_simulation(folder):
    return [heavy_model(folder), heavy_model(folder), saved_array(folder, X)]


@past("loop-trips", "run")
def endless_loop(folder):
    carried = {"i": np.array(0), "go": np.array(True), "a": X}
    body = graph([node("Identity", ["go"], ["again"]), node("Neg", ["a"], ["b"])], carried, ["again", "b"])
    proto = model([node("Loop", ["", "yes", "x"], ["y"], body=body)], {"x": X}, weights={"yes": True})
    return [save(proto, folder), saved_array(folder, X)]


# ---- TFLite ----


@past("loop-trips", "run")
def endless_while(folder):
    main = tflite_files.Model()
    test, body = main.subgraph(), main.subgraph()
    test.give(*test.op("LESS", [Fed(X), X + 1], results=["bool"]))
    body.give(*body.op("NEG", [Fed(X)]))
    main.give(*main.op("WHILE", [Fed(X)], options("While", condSubgraphIndex=1, bodySubgraphIndex=2)))
    return [main.save(folder), saved_array(folder, X)]


@past("expanded-bytes")
def doubling_subgraphs(folder):
    main = tflite_files.Model()
    levels = [main, *(main.subgraph() for _ in range(40))]
    for level in levels[:-1]:
        call = options("If", thenSubgraphIndex=level.index + 1, elseSubgraphIndex=level.index + 1)
        half = level.op("IF", [np.array([True]), Fed(X)], call)
        level.give(*level.op("IF", [np.array([True]), *half], call))
    levels[-1].give(*levels[-1].op("NEG", [Fed(X)]))
    return [main.save(folder)]


@past("expanded-bytes")
def windows_over_a_huge_input(folder):
    operands = [Fed(np.broadcast_to(X, [100 * MIB])), np.float32(0), ints(2), ints(1), ints(1)]
    settings = options("ReduceWindow", reduceFunction=schema.ReduceWindowFunction.ADD)
    return [tflite_files.single("REDUCE_WINDOW", operands, settings).save(folder)]


# ---- Keras and JSON ----


def keras_text(folder, text):
    path = folder / "model.keras"
    keras_files.write_zip(path, {}, {})
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()} | {"config.json": text}
    with zipfile.ZipFile(path, "w") as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)
    return [path]


@past("nesting")
def deep_keras_json(folder):
    return keras_text(folder, '{"class_name": "Sequential", "config": [' * 10000 + "]}" * 10000)


@past("expanded-bytes")
def keras_json_of_empty_objects(folder):
    return keras_text(folder, json.dumps([{}] * 1_000_000))


@past("expanded-bytes")
def config_of_empty_objects(folder):
    return ["--config", written(folder / "params.json", json.dumps([{}] * 1_000_000).encode())]


@past("expanded-bytes")
def doubling_keras_models(folder):
    inner = keras_files.layer("Activation", "inner", activation="tanh")
    for _ in range(40):
        outer = keras_files.functional((inner, ["x", 0, 0]), output=["inner", 1, 0])
        outer["config"]["layers"][1]["inbound_nodes"].append([["inner", 0, 0]])
        outer["config"]["name"] = "inner"
        inner = outer
    return [keras_files.write_h5(folder / "model.h5", inner, {})]
