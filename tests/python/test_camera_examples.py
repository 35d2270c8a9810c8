"""The camera loops in examples/ print a detector's boxes in each frame's pixels."""

import mmap
import subprocess
import sys

import cv2
import numpy as np
import pytest
from command import ROOT, TENON, output, tenon
from module import FOLDER
from onnx_models import floats, ints, model, node, save

CAMERA = TENON.parent / "examples/c/camera"
# A 32x16 frame fills the middle half of the 64x64 input.
RED, BLUE = "2 1 10 8, score 0.50, red", "15 4 32 16, score 0.50, blue"
PICTURES = [np.full((16, 32, 3), bgr, np.uint8) for bgr in [(0, 0, 255), (0, 0, 0), (255, 0, 0)]]

# Preloaded, this makes a file of three frames act as a V4L2 camera. Each frame is a page: 32x16 YUYV by BT.709 with a
# full range, in rows of 80 bytes. The second is damaged, and the camera stops after the third.
DRIVER = """
#include <linux/videodev2.h>
#include <stdarg.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define FRAMES 3

int ioctl(int file, unsigned long request, ...)
{
    static unsigned queued, taken;
    static bool streams;
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    struct v4l2_buffer *buffer = argument;
    switch (request) {
    case VIDIOC_S_FMT:
        ((struct v4l2_format *)argument)->fmt.pix =
            (struct v4l2_pix_format){.width = 32,
                                     .height = 16,
                                     .pixelformat = V4L2_PIX_FMT_YUYV,
                                     .bytesperline = 80,
                                     .colorspace = V4L2_COLORSPACE_REC709,
                                     .quantization = V4L2_QUANTIZATION_FULL_RANGE};
        return 0;
    case VIDIOC_REQBUFS:
        ((struct v4l2_requestbuffers *)argument)->count = FRAMES;
        return 0;
    case VIDIOC_QUERYBUF:
        buffer->length = (unsigned)getpagesize();
        buffer->m.offset = buffer->index * buffer->length;
        return 0;
    case VIDIOC_QBUF:
        return buffer->index == queued++ % FRAMES ? 0 : -1;
    case VIDIOC_STREAMON:
        streams = true;
        return 0;
    case VIDIOC_DQBUF:
        buffer->index = taken;
        buffer->flags = taken == 1 ? V4L2_BUF_FLAG_ERROR : 0;
        return streams && queued == FRAMES + taken && taken++ < FRAMES ? 0 : -1;
    default:
        return request == VIDIOC_QUERYCAP ? 0 : -1;
    }
}
"""


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    """A detector with two boxes, whose scores are the mean of the red and of the blue."""
    work = tmp_path_factory.mktemp("camera")
    scores = np.zeros((3, 12), np.float32)
    scores[0, 4] = scores[2, 10] = 1
    weights = {
        "scores": scores,
        "rows": np.float32([4, 18, 20, 32, 0, 0, 30, 24, 70, 60, 0, 1]),
        "shape": ints(1, 2, 6),
    }
    nodes = [
        node("ReduceMean", ["x"], ["means"], axes=[2, 3], keepdims=0),
        node("Gemm", ["means", "scores", "rows"], ["flat"]),
        node("Reshape", ["flat", "shape"], ["y"]),
    ]
    detector = model(nodes, {"x": floats(1, 3, 64, 64)}, ["y"], weights)
    detector.metadata_props.add(key="names", value="{0: 'red', 1: 'blue'}")
    tenon("compile", save(detector, work), "-o", work / "detector.tenon", "--decode", "end-to-end", "--pad-color", "0")
    return work / "detector.tenon"


def watch(*args, **options):
    done = subprocess.run([CAMERA, *args], capture_output=True, **options)
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def nv12(picture):
    planar = cv2.cvtColor(picture, cv2.COLOR_BGR2YUV_I420)
    return planar[:16].tobytes() + planar[16:].reshape(2, -1).T.tobytes()


def yuyv(picture):
    return cv2.cvtColor(picture, cv2.COLOR_BGR2YUV_YUYV).tobytes()


@pytest.mark.parametrize("convert", [nv12, yuyv])
def test_c_reads_raw_frames_from_a_pipe(bundle, convert):
    frames, args = b"".join(map(convert, PICTURES)), [bundle, "/dev/stdin", convert.__name__, "32", "16"]
    assert watch(*args, input=frames) == (0, f"frame 0: {RED}\nframe 2: {BLUE}\n", "")
    status, _, message = watch(*args, input=frames[:-1])
    assert status == 1 and "check the format and the size" in message


def test_c_follows_a_cameras_driver(bundle, tmp_path):
    driver, device = tmp_path / "driver.so", tmp_path / "device"
    output("cc", "-shared", "-fPIC", "-xc", "-", "-o", driver, input=DRIVER)
    red, blue = [54, 99, 54, 255], [18, 255, 18, 116]
    rows = [bytes(pair) * 16 + bytes(16) for pair in (red, red, blue)]
    device.write_bytes(b"".join((row * 16).ljust(mmap.PAGESIZE) for row in rows))
    got = watch(bundle, device, "yuyv", "640", "480", env={"LD_PRELOAD": driver})
    assert got == (1, f"frame 0: {RED}\nframe 1: {BLUE}\n", "camera: the camera has stopped\n")
    assert "does not give that format" in watch(bundle, device, "nv12", "32", "16", env={"LD_PRELOAD": driver})[2]


def test_python_reads_a_video_file(bundle, tmp_path):
    video = cv2.VideoWriter(path := str(tmp_path / "video.avi"), cv2.VideoWriter.fourcc(*"FFV1"), 10, (32, 16))
    for picture in PICTURES:
        video.write(picture)
    video.release()
    text = output(sys.executable, ROOT / "examples/python/camera.py", bundle, path, env={"PYTHONPATH": str(FOLDER)})
    assert text == f"frame 0: {RED}\nframe 2: {BLUE}\n"
