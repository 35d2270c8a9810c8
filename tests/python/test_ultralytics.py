"""`--decode auto` against Ultralytics' own predictor, on its exports with seeded weights. Run with `make test-hub`."""

from pathlib import Path

import numpy as np
import pytest
from module import tenon
from PIL import Image

pytestmark = pytest.mark.slow
SIDE = 320


@pytest.fixture
def library(tmp_path, monkeypatch):
    for name, value in {"OFFLINE": "true", "AUTOINSTALL": "false", "CONFIG_DIR": str(tmp_path)}.items():
        monkeypatch.setenv(f"YOLO_{name}", value)
    monkeypatch.chdir(tmp_path)
    return pytest.importorskip("ultralytics")


@pytest.fixture
def photo(library, tmp_path):
    Image.open(Path(library.__file__).with_name("assets") / "bus.jpg").save(tmp_path / "photo.png")
    return tmp_path / "photo.png"


def exported(kind, config, photo, **options):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    model = kind(config + ".yaml")
    for name, layer in model.model.named_modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0  # one pass then fits the statistics, so activations keep a sane range
        elif ("cv3" in name or "score_head" in name) and getattr(layer, "bias", None) is not None:
            layer.bias.data.fill_(-2.5)
        elif ("cv2" in name or "cv4" in name) and getattr(layer, "bias", None) is not None:
            layer.bias.data.fill_(5)  # the predictor drops a box that is inside out, or whose mask is empty
    letterbox = pytest.importorskip("ultralytics.data.augment").LetterBox(SIDE, scale_fill="detr" in config)
    pixels = np.float32(letterbox(image=np.asarray(Image.open(photo)))).transpose(2, 0, 1)[None] / 255
    with torch.no_grad():
        model.model.train()(torch.from_numpy(pixels))
    model.model.eval()
    return model.export(format="onnx", imgsz=SIDE, simplify=False, **options)


@pytest.mark.parametrize(
    ("config", "options"),
    [
        ("yolov8n", {}),
        ("yolo11n", {"dynamic": True}),
        ("yolo11n", {"nms": True}),
        ("yolo11n-seg", {}),
        ("yolo11n-pose", {}),
        ("yolov10n", {"nms": False}),
        ("yolo26n", {}),
        ("yolo26n", {"nms": False}),
        ("yolo26n", {"nms": False, "dynamic": True}),
        ("yolo26n-seg", {"nms": False}),
        ("rtdetr-l", {}),
    ],
)
def test_boxes(config, options, library, photo):
    kind = library.RTDETR if "detr" in config else library.YOLO
    path = exported(kind, config, photo, **options)
    want = kind(path).predict(photo, imgsz=SIDE, conf=0.05, max_det=20, rect=False, verbose=False)[0].boxes.data.numpy()
    want[:, :4] = want[:, :4].clip(0, Image.open(photo).size * 2)  # its RT-DETR alone does not clip
    found = tenon.compile(path, decode="auto", min_score=0.05, max_boxes=20).detect(photo)
    got = np.c_[found.boxes, found.scores, found.classes]
    assert got.shape == want.shape
    np.testing.assert_allclose(got[:, 4], want[:, 4], atol=1e-3)
    clear = want[want[:, 4] > want[-1, 4] + 1e-3]  # boxes with nearly equal scores may change places
    assert len(clear) > 5
    for row in clear:
        assert (np.abs(got - row) < [0.5, 0.5, 0.5, 0.5, 1e-3, 0.5]).all(1).any(), row


def test_a_classifiers_preprocessing(library, photo):
    path = exported(library.YOLO, "yolo11n-cls", photo)
    want = library.YOLO(path).predict(photo, imgsz=SIDE, verbose=False)[0].probs.data.numpy()
    np.testing.assert_allclose(tenon.compile(path, decode="auto").run(photo)[0][0], want, rtol=1e-4)
