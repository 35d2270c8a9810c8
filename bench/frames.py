"""Times a 1080p frame's way into a 640x640 input, beside OpenCV on one thread."""

import argparse
import ctypes
import itertools
import sys
import time
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from onnx import helper

from bench.case import Array
from bench.tenon import tenon_module

WIDTH, HEIGHT, SIDE, GREY = 1920, 1080, 640, 114
TURN_RUNS = 5
SHAPES = {"bgr": (HEIGHT, WIDTH, 3), "nv12": (HEIGHT * 3 // 2, WIDTH), "yuyv": (HEIGHT, WIDTH, 2)}
TO_RGB = {"nv12": cv2.COLOR_YUV2RGB_NV12, "yuyv": cv2.COLOR_YUV2RGB_YUYV}
# The shape, the mean and the standard deviation for each type of input.
INPUTS = {
    "float32": ((1, 3, SIDE, SIDE), 0, 255),
    "int8": ((1, 3, SIDE, SIDE), 128, 1),
    "uint8": ((1, SIDE, SIDE, 3), 0, 1),
}

Route = Callable[[], Array]


def tenon_route(pixels: Array, name: str, dtype: str, is_letterboxed: bool, resize_filter: str) -> Route:
    """Calls the C function, with memory that is allocated once, as a camera loop does."""
    tenon, (shape, mean, std) = tenon_module(), INPUTS[dtype]
    x, y = (helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape) for n in "xy")
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "identity", [x], [y])
    padding = {"pad_mode": "center", "pad_color": GREY} if is_letterboxed else {}
    source = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()
    model = tenon.compile(source, mean=mean, std=std, resize_filter=resize_filter, **padding)
    library, image = tenon._library, ctypes.byref(tenon._frame.image_of(tenon.Frame(pixels, name)))
    result: Array = np.empty(shape, dtype)
    scratch = np.empty(library.lib.tenon_image_scratch_bytes(image, ctypes.byref(model._input_infos[0])), np.uint8)
    memory = result.ctypes, scratch.ctypes, scratch.size

    def run() -> Array:
        library.call(library.lib.tenon_image_to_input, image, ctypes.byref(model._input_infos[0]), *memory)
        return result

    return run


def opencv_routes(pixels: Array, name: str, dtype: str, is_letterboxed: bool) -> dict[str, Route]:
    """Every buffer is allocated once, and the border is painted only once, which Tenon cannot do."""
    shape, mean, std = INPUTS[dtype]
    rows = SIDE * HEIGHT // WIDTH if is_letterboxed else SIDE
    inside = slice((SIDE - rows) // 2, (SIDE + rows) // 2)
    rgb, canvas = np.empty((HEIGHT, WIDTH, 3), np.uint8), np.full((SIDE, SIDE, 3), GREY, np.uint8)
    planes = [np.empty((rows, SIDE), np.uint8) for _ in range(3)]
    result: Array = np.full(shape, (GREY - mean) / std, dtype)
    is_bgr = name == "bgr"

    def resize(target: Array) -> Any:
        return cv2.resize(pixels if is_bgr else cv2.cvtColor(pixels, TO_RGB[name], rgb), (SIDE, rows), target)

    def packed() -> Array:
        if is_bgr:
            cv2.cvtColor(resize(canvas[inside]), cv2.COLOR_BGR2RGB, result[0, inside])
        else:
            resize(result[0, inside])
        return result

    def by_planes(convert: Callable[[Any, Any], object]) -> Route:
        def run() -> Array:
            cv2.split(resize(canvas[inside]), planes[::-1] if is_bgr else planes)
            for plane, target in zip(planes, result[0, :, inside], strict=True):
                convert(plane, target)
            return result

        return run

    def blob() -> Array:
        resize(canvas[inside])
        return np.asarray(cv2.dnn.blobFromImage(canvas, 1 / std, swapRB=is_bgr))

    if dtype == "uint8":
        return {"resize": packed}
    if dtype == "int8":
        return {"split, NumPy": by_planes(lambda x, y: np.bitwise_xor(x, 128, y.view(np.uint8)))}
    return {
        "split, addWeighted": by_planes(lambda x, y: cv2.addWeighted(x, 1 / std, x, 0, 0, y, cv2.CV_32F)),
        "split, NumPy": by_planes(lambda x, y: np.multiply(x, np.float32(1 / std), y)),
        "blobFromImage": blob,
    }


def least_times(routes: dict[str, Route], rounds: int) -> dict[str, float]:
    """In milliseconds. The routes take turns, so that a busy moment costs them all alike."""
    least = dict.fromkeys(routes, np.inf)
    for _, (label, route), _ in itertools.product(range(rounds), routes.items(), range(TURN_RUNS)):
        start = time.perf_counter()
        route()
        least[label] = min(least[label], 1000 * (time.perf_counter() - start))
    return least


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20, help="turns of each route")
    rounds = parser.parse_args().rounds
    cv2.setNumThreads(1)
    print(f"Milliseconds, beside OpenCV {cv2.__version__}.\n")
    print("| Frame | Input | Fit | Tenon | OpenCV | Times as fast | OpenCV's best route | Tenon, Pillow's filter |")
    print("|---|---|---|--:|--:|--:|---|--:|")
    for name, dtype, is_letterboxed in itertools.product(SHAPES, INPUTS, (True, False)):
        case = np.random.default_rng(0).integers(0, 256, SHAPES[name], np.uint8), name, dtype, is_letterboxed
        ours, theirs = {kind: tenon_route(*case, kind) for kind in ("opencv", "pillow")}, opencv_routes(*case)
        for label, route in theirs.items():
            if not np.allclose(ours["opencv"](), route(), rtol=0, atol=1e-6):
                print(f"{name} to {dtype}: Tenon's input differs from that of {label}", file=sys.stderr)
                return 1
        times = least_times(ours | theirs, rounds)
        best = min(theirs, key=times.__getitem__)
        kind = f"{name.upper()} | {dtype} {'NHWC' if dtype == 'uint8' else 'NCHW'}"
        figures = f"{times['opencv']:.2f} | {times[best]:.2f} | {times[best] / times['opencv']:.1f}"
        print(
            f"| {kind} | {'letterbox' if is_letterboxed else 'stretch'} | {figures} | {best} | {times['pillow']:.2f} |"
        )
    return 0


if __name__ == "__main__":
    sys.exit(main())
