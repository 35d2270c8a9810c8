"""Published programs, unchanged, with ONNX Runtime and with tenon.onnxruntime. `make test-hub` runs these."""

import importlib.util
import json

import numpy as np
import pytest
from module import script
from PIL import Image, ImageDraw, ImageFont

pytestmark = pytest.mark.slow

START = """
import json, os, sys
library, folder, *paths = sys.argv[1:]
os.chdir(folder)
os.environ |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": folder}
if library == "tenon":
    import tenon.onnxruntime
    sys.modules["onnxruntime"] = tenon.onnxruntime
"""
END = """
assert any("onnxruntime_pybind11_state" in line for line in open("/proc/self/maps")) == (library != "tenon")
print(json.dumps(results))
"""

READ = """
from rapidocr import RapidOCR
results = [(page.txts, page.boxes.tolist(), page.scores) for page in map(RapidOCR(), paths)]
"""

# With untrained batch norms, the image would fade on its way, and all boxes would have one score.
EXPORT = """
import cv2, torch, ultralytics.data.augment
torch.manual_seed(0)
detector = ultralytics.YOLO("yolo11n.yaml")
fit = ultralytics.data.augment.LetterBox((320, 320))
photos = [torch.tensor(fit(image=cv2.imread(str(path)))) for path in sorted(ultralytics.utils.ASSETS.glob("*.jpg"))]
torch.optim.swa_utils.update_bn([torch.stack(photos).permute(0, 3, 1, 2).flip(1) / 255], detector.model)
detector.export(format="onnx", imgsz=320, simplify=False, dynamic=paths == ["open"])
"""

DETECT = """
import ultralytics
detector = ultralytics.YOLO("yolo11n.onnx")
results = [found.boxes.data.tolist() for found in detector(ultralytics.utils.ASSETS, imgsz=320, conf=1e-6, max_det=20)]
"""


def needs(package):
    return pytest.mark.skipif(not importlib.util.find_spec(package), reason=f"{package} is not installed")


def with_each_library(program, *arguments):
    return [json.loads(script(START + program + END, name, *arguments).splitlines()[-1]) for name in ("tenon", "real")]


@needs("rapidocr")
def test_rapidocr(tmp_path):
    pages = {(640, 200): ["Invoice 2041"], (500, 900): ["The quick brown fox", "jumps over", "13 lazy dogs"] * 3}
    for (width, height), lines in pages.items():
        page = Image.new("RGB", (width, height), "white")
        for row, line in enumerate(lines):
            ImageDraw.Draw(page).text((30, 40 + 90 * row), line, "black", ImageFont.load_default(36))
        page.save(tmp_path / f"{height}.png")
    ours, theirs = with_each_library(READ, tmp_path, *(f"{height}.png" for _, height in pages))
    for lines, got, want in zip(pages.values(), ours, theirs, strict=True):
        assert got[0] == want[0] == lines
        np.testing.assert_allclose(got[1], want[1], atol=1)
        np.testing.assert_allclose(got[2], want[2], atol=1e-3)


@needs("ultralytics")
@pytest.mark.parametrize("sizes", ["fixed", "open"])
def test_ultralytics(sizes, tmp_path):
    script(START + EXPORT, "real", tmp_path, sizes)
    ours, theirs = with_each_library(DETECT, tmp_path)
    assert np.shape(ours) == np.shape(theirs) == (2, 20, 6)
    for got, want in zip(np.array(ours), np.array(theirs), strict=True):
        np.testing.assert_allclose(got[:10, 4], want[:10, 4], rtol=1e-3)
        # Untrained weights give scores so close that rounding may swap two boxes.
        assert np.abs(got[:10, None] - want).max(axis=2).min(axis=1).max() < 0.1
