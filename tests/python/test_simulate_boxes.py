"""`tenon simulate` on detectors: mAP against pycocotools, labels as people save them, and agreement."""

import json

import numpy as np
import pytest
from command import call, refusal, tenon
from onnx_models import floats, ints, model, node, save
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from simulated_vision import DETECTING, HEIGHT, SIDE, WIDTH, detectors, findings, paint_boxes, save_image, write

CAT, DOG = (24, 32, 72, 96), (96, 128, 192, 256)
CAT_ROW, DOG_ROW = "0 0.25 0.25 0.25 0.25", "1 0.75 0.75 0.5 0.5"
HALF = {"float": 100, "quantized": 50}


def bbox(corners):
    left, top, right, bottom = map(float, corners[:4])
    return [left, top, right - left, bottom - top]


def coco(images, categories, boxes):
    """`images` and `categories` map ids to names. A box is its image, category, corners and crowd flag."""
    return {
        "info": {"note": 'a ] and a " in {text}', "images": []},
        "annotations": [
            {"id": i + 1, "image_id": image, "category_id": kind, "bbox": bbox(box), "iscrowd": crowd, "area": 1}
            for i, (image, kind, box, crowd) in enumerate(boxes)
        ],
        "images": [{"id": i, "file_name": name, "width": WIDTH, "height": HEIGHT} for i, name in images.items()],
        "categories": [{"id": i, "name": name, "supercategory": "pets"} for i, name in categories.items()],
    }


def pycocotools_scores(labels, results):
    truth = COCO()
    truth.dataset = labels
    truth.createIndex()
    evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return 100 * evaluation.stats[:2]


@pytest.mark.parametrize("seed", range(12))
def test_map_equals_pycocotools(tmp_path, seed):
    """Coarse places and scores make ties of both common. One image has over 100 boxes of a class."""
    random = np.random.default_rng(seed)
    ids, kinds = random.permutation(50)[:8].tolist(), [3, 7, 8, 20, 90]

    def any_box():
        corner = 16 * random.integers(0, 6, 2)
        return np.concatenate([corner, corner + 16 * random.integers(1, 6, 2)])

    boxes, results = [], ([], [])
    for image in ids:
        labelled = [(random.integers(4), any_box()) for _ in range(random.integers(1, 12) * (image != ids[1]))]
        boxes += [(image, kinds[kind], box, int(random.random() < 0.2)) for kind, box in labelled]
        both = [], []
        for rows, found in zip(both, results, strict=True):
            crowded = image == ids[0]
            for _ in range(SIDE if crowded else random.integers(20)):
                kind, box = random.integers(5), any_box()
                if labelled and random.random() < 0.7:
                    kind, box = labelled[random.integers(len(labelled))]
                    box = box + 2 * random.integers(0, 4, 4) * random.integers(2)
                rows.append([*box, random.integers(1, 9) / 10, labelled[0][0] if crowded else kind])
            found += [{"image_id": image, "category_id": kinds[r[5]], "bbox": bbox(r), "score": r[4]} for r in rows]
        paint_boxes(tmp_path / f"images/{image}.png", *both)
    labels = coco({i: f"{i}.png" for i in ids}, {kind: f"kind {kind}" for kind in reversed(kinds)}, boxes)
    path = write(tmp_path / "labels.json", json.dumps(labels))
    got = findings(*detectors(tmp_path), tmp_path / "images", *DETECTING, "--labels-json", path)
    for side, found in zip(("float", "quantized"), results, strict=True):
        want = pycocotools_scores(labels, found)
        assert want[0] > 0 and [got["map"][side], got["map50"][side]] == pytest.approx(want, abs=1e-4)
    assert got["map_min_score"] == pytest.approx(0.001) and "order of their ids" in got["notes"][0]


@pytest.fixture
def pets(tmp_path):
    """The arguments for an image of a cat and a dog, whom the second model misses, and for an empty image."""
    paint_boxes(tmp_path / "images/a/pets.1.png", [[*CAT, 0.9, 0], [*DOG, 0.1, 1]], [[*CAT, 0.8, 0]])
    paint_boxes(tmp_path / "images/b/empty.png", [], [])
    return [*detectors(tmp_path), tmp_path / "images", *DETECTING]


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("pets.1.txt", f"{CAT_ROW}\n{DOG_ROW}", "ascii"),
        ("a/pets.1.TXT", f"{CAT_ROW} \r\n\r\n\t{DOG_ROW}\r\n", "utf-8-sig"),
        ("val/pets.1.txt", f"{CAT_ROW} 0.93\r{DOG_ROW} 87\r", "utf-16"),
        ("pets.1.txt", "0.0 .125 .125 .375 .2 .2 .375\n1e0 0.5 0.5 1 0.5 1 1 0.5 1 0.9\n", "ascii"),
        ("pets.1.txt", f"{CAT_ROW} 0.2 0.2 2 0 0 0\n{DOG_ROW} 0.7 0.7 1 0.8 0.8 2\n", "ascii"),
    ],
)
def test_yolo_labels_as_people_save_them(tmp_path, pets, name, text, encoding):
    write(tmp_path / "labels" / name, text, encoding)
    got = findings(*pets, "--labels-dir", tmp_path / "labels")
    assert got["map"] == got["map50"] == HALF and got["scored_samples"] == 2
    assert "no labels for 1 of the 2 images" in got["notes"][-1]


def test_a_namesake_in_another_folder_is_not_an_images_labels(tmp_path, pets):
    paint_boxes(tmp_path / "images/b/pets.1.png", [], [])
    write(tmp_path / "labels/a/pets.1.txt", f"{CAT_ROW}\n{DOG_ROW}")
    assert "may hold the labels of both" in refusal("simulate", *pets, "--labels-dir", tmp_path / "labels")
    write(tmp_path / "labels/b/empty.txt", "")
    assert findings(*pets, "--labels-dir", tmp_path / "labels")["map"] == HALF


def test_yolo_classes_go_by_their_listed_names_or_an_offset(tmp_path, pets):
    labels, names = tmp_path / "labels", write(tmp_path / "names.txt", "tabby cat\ndog\n")
    write(labels / "pets.1.txt", f"2{CAT_ROW[1:]}\n{DOG_ROW}")
    pets += ["--labels-dir", labels, "--labels", names]
    assert "line 1: class 2 is not among the model's 0 to 1" in refusal("simulate", *pets)
    write(labels / "classes.txt", "bird\r\nDog\r\ntabby_cat\r\n")
    assert findings(*pets)["map"] == HALF
    write(labels / "pets.1.txt", f"1{CAT_ROW[1:]}\n2{DOG_ROW[1:]}")
    assert findings(*pets, "--label-offset", "-1")["map"] == HALF
    write(labels / "pets.1.txt", CAT_ROW)
    assert "calls class 0 'bird'" in refusal("simulate", *pets)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("pets.1.txt", f"{CAT_ROW}\r\n1 144 192 96 128", "pets.1.txt: line 2: 144 looks like pixels"),
        ("pets.1.txt", "0 0,5 0,5 0,2 0,2", "'0,5' is not a number"),
        ("pets.1.txt", "cat 0.5 0.5 0.2 0.2", "'cat' is not a number"),
        ("pets.1.txt", "0 0.5 0.5 0.2", "there are 4 numbers"),
        ("pets.1.txt", "0.5 0.5 0.2 0.2 0", "not a class number"),
        ("pets.1.txt", "0 0.5 0.5 -0.2 0.2", "negative width"),
        ("pets.1.txt", "", "no box for any of the samples"),
        ("other.txt", CAT_ROW, "match no image: they are named like 'other.txt'"),
        ("pets.1.xml", "<annotation/>", "no .txt file"),
    ],
)
def test_bad_yolo_labels(tmp_path, pets, name, text, message):
    write(tmp_path / "labels" / name, text)
    assert message in refusal("simulate", *pets, "--labels-dir", tmp_path / "labels")


def coco_pets(categories, cat, dog):
    return coco({5: "C:\\photos\\pets.1.jpg"}, categories, [(5, cat, CAT, 0), (5, dog, DOG, 0)])


@pytest.mark.parametrize(
    ("labels", "names", "note"),
    [
        (coco_pets({0: "pets", 1: "cat", 2: "dog"}, 1, 2), None, "from 'cat' (0) to 'dog' (1)"),
        (coco_pets({1: "Dog", 17: "cat", 90: "bird"}, 17, 1), "cat\ndog", "mAP leaves them out"),
        (coco_pets({"x": "cat", "y": "dog"}, "x", "y"), None, "order of their ids"),
    ],
)
def test_coco_categories_become_classes(tmp_path, pets, labels, names, note):
    pets += ["--labels", write(tmp_path / "names.txt", names)] if names else []
    got = findings(*pets, "--labels-json", write(tmp_path / "labels.json", json.dumps(labels, indent=1), "utf-16"))
    assert got["map"] == HALF and got["scored_samples"] == 1 and note in "".join(got["notes"])


def test_coco_labels_follow_an_image_that_was_resized(tmp_path, pets):
    labels = coco(
        {1: "pets.1.png"}, {1: "cat", 2: "dog"}, [(1, 1, np.multiply(CAT, 3), 0), (1, 2, np.multiply(DOG, 3), 0)]
    )
    labels["images"][0] |= {"width": 3 * WIDTH, "height": 3 * HEIGHT}
    got = findings(*pets, "--labels-json", write(tmp_path / "labels.json", json.dumps(labels)))
    assert got["map"] == HALF and "their boxes were scaled" in got["notes"][-1]


def test_coco_categories_that_the_model_lacks(tmp_path, pets):
    path = write(tmp_path / "labels.json", json.dumps(coco_pets({1: "cat", 2: "hound"}, 1, 2)))
    got = findings(*pets, "--labels-json", path, "--labels", write(tmp_path / "names.txt", "cat\ndog"))
    assert got["map"]["quantized"] == 100 and "leaves out 1 of its 2 categories, such as 'hound'" in got["notes"][1]
    names = write(tmp_path / "names.txt", "Katze\nHund")
    assert "not among the model's classes" in refusal("simulate", *pets, "--labels-json", path, "--labels", names)
    write(path, json.dumps(coco_pets({18: "dog"}, 18, 18)))
    assert "more classes than the file has categories" in refusal("simulate", *pets, "--labels-json", path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("pets.1", "other", "match no image"),
        ('"width": 192, "height": 256', '"width": 256, "height": 192', "at 256x192, but the image is 192x256"),
        ('"category_id": 2', '"category_id": 3', "annotations[1]: its 'category_id' is 3"),
        ("[24.0, 32.0,", "[32.0,", "annotations[0]: its 'bbox' is not four numbers"),
        ('"iscrowd": 0,', '"iscrowd" 0,', "annotations[0]: this is not valid JSON"),
        ('"pets"}]}', '"pe', "truncated"),
        ('"annotations"', '"labels"', "no list 'annotations'"),
        ('{"info"', '[{"info"', "not a JSON object"),
        ('"id": 2, "name"', '"id": 1, "name"', "categories[1]: an earlier one has the id 1"),
        ('"width": 192, "height": 256', '"width": 48, "height": 64', "not two corners"),
    ],
)
def test_bad_coco_labels(tmp_path, pets, old, new, message):
    text = json.dumps(coco_pets({1: "cat", 2: "dog"}, 1, 2))
    assert old in text
    assert message in refusal(
        "simulate", *pets, "--labels-json", write(tmp_path / "labels.json", text.replace(old, new))
    )


def test_labels_need_boxes_and_images(tmp_path, pets):
    labels = ["--labels-dir", write(tmp_path / "labels/pets.1.txt", CAT_ROW).parent]
    assert "add --decode" in refusal("simulate", *pets[:3], "--std", "1", *labels)
    assert "only one of" in refusal("simulate", *pets, *labels, "--labels-json", "x.json")
    np.save(pets_array := tmp_path / "pets.1.npy", np.full((1, 3, SIDE, SIDE), 100, np.float32))
    assert "is an array; give the images" in refusal("simulate", *pets[:2], pets_array, *DETECTING, *labels)
    assert findings(*pets[:2], pets_array, *DETECTING)["boxes"]["agreement"] == 1


def test_labels_in_another_order_get_a_note(tmp_path):
    for i in range(10):
        paint_boxes(tmp_path / f"images/{i}.png", [[*DOG, 0.9, 0]], [])
        write(tmp_path / f"images/{i}.txt", DOG_ROW)
    got = findings(*detectors(tmp_path), tmp_path / "images", *DETECTING, "--labels-dir", tmp_path / "images")
    assert got["map"]["float"] == 0 and "number the classes otherwise" in got["notes"][-1]


def test_agreement_weighs_each_box_by_its_lead_over_the_threshold(tmp_path):
    moved = np.add(CAT, [4, 0, 4, 0])
    paint_boxes(tmp_path / "images/near.png", [[*CAT, 0.75, 0], [*DOG, 0.26, 1]], [[*moved, 0.65, 0], [*DOG, 0.24, 1]])
    paint_boxes(tmp_path / "images/other.png", [[*DOG, 0.55, 1]], [[*DOG, 0.45, 2]])
    paint_boxes(tmp_path / "images/same.png", [[*DOG, 0.35, 1]], [[*DOG, 0.35, 1]])
    args = [*detectors(tmp_path), tmp_path / "images", *DETECTING]
    got = findings(*args)
    agreement = pytest.approx((0.5 + 0.4 + 0.2) / (0.5 + 0.4 + 0.2 + 0.01 + 0.3 + 0.2))
    assert got["boxes"] == got["boxes"] | {
        "agreement": agreement,
        "min_score": 0.25,
        "float": 4,
        "quantized": 3,
        "pairs": 2,
    }
    assert [sample["name"].split("/")[-1] for sample in got["most_changed"]] == ["other.png", "near.png"]
    assert "map" not in got and "agreement" not in got and [output["name"] for output in got["outputs"]] == ["y"]
    labelled = findings(*args, "--labels-dir", write(tmp_path / "labels/same.txt", DOG_ROW).parent)
    assert labelled["boxes"] == got["boxes"]
    assert findings(*args, "--min-score", "0.9")["boxes"]["agreement"] is None


def test_a_bundle_has_only_its_boxes(tmp_path, pets):
    tenon("compile", pets[1], *DETECTING, "--min-score", "0.05", "-o", bundle := tmp_path / "other.tenon")
    args = [
        pets[0],
        bundle,
        *pets[2:],
        "--labels-dir",
        write(tmp_path / "l/pets.1.txt", f"{CAT_ROW}\n{DOG_ROW}").parent,
    ]
    got = findings(*args)
    assert got["map"] == HALF and got["map_min_score"] == pytest.approx(0.05) and got["outputs"] == []
    assert "make it with --min-score 0.001" in got["notes"][-1]
    text = tenon("simulate", *args, "--report", tmp_path / "report.html")
    assert "Verdict:   mAP changes by -50.0 points\n" in text and "score 0.05 or more" in text
    assert "SQNR" not in text + (tmp_path / "report.html").read_text()


def test_costs_are_those_of_the_deployed_model(tmp_path, pets):
    tenon("compile", pets[1], *DETECTING, "-o", bundle := tmp_path / "other.tenon")
    got, deployed = findings(*pets)["quantized"], findings(pets[0], bundle, *pets[2:])["quantized"]
    assert got["arena_bytes"] == deployed["arena_bytes"] and got["bundle_bytes"] == deployed["bundle_bytes"]


def test_image_options_change_their_part_of_the_stored_preprocessing(tmp_path, pets):
    tenon("convert", pets[1], *DETECTING, "-o", stored := tmp_path / "stored.onnx")
    labels = write(tmp_path / "labels/pets.1.txt", f"{CAT_ROW}\n{DOG_ROW}").parent
    args = [pets[0], stored, pets[2], "--labels-dir", labels]
    assert findings(*args, "--decode", "end-to-end", "--pad-mode", "center")["map"] == HALF
    assert findings(*args, "--color", "bgr")["map"] == {"float": 0, "quantized": 50}
    tenon("convert", pets[1], *DETECTING, "--pad-mode", "end", "-o", stored)
    assert findings(*args, "--std", "1")["boxes"] == findings(*args)["boxes"]


def blind_detector(work, classes):
    """The arguments for a YOLOv8 head that always finds the cat, as its last class."""
    head = np.zeros((1, 4 + classes, 336), np.float32)
    head[0, :4, 0], head[0, -1, 0] = [40, 32, 24, 32], 0.9
    nodes = [node("ReduceMin", ["x"], ["black"], keepdims=0), node("Add", ["black", "head"], ["y"])]
    path = save(model(nodes, {"x": floats(1, 3, SIDE, SIDE)}, weights={"head": head}), work)
    paint_boxes(work / "pets.1.png", [], [])
    return [path, path, work / "pets.1.png", "--decode", "yolov8"]


def test_a_model_with_a_class_for_every_id(tmp_path):
    labels = coco({1: "pets.1.png"}, {1: "dog", 4: "cat"}, [(1, 4, CAT, 0)])
    got = findings(*blind_detector(tmp_path, 5), "--labels-json", write(tmp_path / "labels.json", json.dumps(labels)))
    assert got["map"]["float"] == 100 and "taken for the categories' ids" in got["notes"][0]


def test_cocos_names_are_warned_of_once_and_only_without_others(tmp_path):
    args = blind_detector(tmp_path, 80)
    assert call("simulate", *args).stderr.count("COCO's") == 1
    done = call("simulate", *args, "--labels", write(tmp_path / "names.txt", "\n".join(f"n{i}" for i in range(80))))
    assert done.returncode == 0 and "COCO's" not in done.stderr


def test_a_quantised_head_is_compared_but_its_decoding_is_not(tmp_path):
    nodes = [
        node("Conv", ["x", "w"], ["c"], name="head", strides=[4, 4]),
        node("Sigmoid", ["c"], ["s"], name="squash"),
        node("Reshape", ["s", "shape"], ["columns"]),
        node("Mul", ["columns", "units"], ["y"], name="scale"),
    ]
    weights = {"w": floats(7, 3, 4, 4) / 4, "shape": ints(1, 7, 256), "units": np.float32([[32]] * 4 + [[1]] * 3)}
    path = save(model(nodes, {"x": floats(1, 3, 64, 64)}, weights=weights), tmp_path)
    for i, pixels in enumerate(np.random.default_rng(0).integers(256, size=(16, 64, 64, 3), dtype=np.uint8)):
        save_image(tmp_path / f"images/{i}.png", pixels)
    tenon("quantize", path, "--decode", "yolov8", "--calibration", tmp_path / "images", "-o", tmp_path / "int8.onnx")
    args = [path, tmp_path / "int8.onnx", tmp_path / "images"]
    got = findings(*args)
    assert got["boxes"]["agreement"] > 0.8 and got["boxes"]["pairs"] > 16
    assert (
        {"head"}
        <= {layer["name"] for layer in got["layers"] + got["unmatched_layers"]}
        <= {"x", "head", "squash", "scale"}
    )
    labels = write(tmp_path / "labels/0.txt", "3 0.5 0.5 0.5 0.5").parent
    assert "class 3 is not among the model's 0 to 2" in refusal("simulate", *args, "--labels-dir", labels)
    labels = write(tmp_path / "labels.json", json.dumps(coco({1: "0.png"}, dict(enumerate("abcd")), [(1, 0, CAT, 0)])))
    assert "4 categories, and the model has 3 classes" in refusal("simulate", *args, "--labels-json", labels)


def test_a_stream_is_read_once(tmp_path, pets):
    module = pytest.importorskip("module").tenon
    paths = sorted(pets[2].rglob("*.png"))
    options = {"std": 1, "decode": "end-to-end", "pad_mode": "center", "resize_filter": "opencv"}
    labels = write(tmp_path / "labels/pets.1.txt", f"{CAT_ROW}\n{DOG_ROW}").parent
    with pytest.warns(match="not quantised"):
        assert module.simulate(*pets[:2], iter(paths), labels_dir=labels, **options)["map"] == HALF
        images = (Image.open(path) for path in paths)
        module.simulate(*pets[:2], images, report=tmp_path / "report.html", min_score=0.05, **options)
        with pytest.raises(module.Error, match="give the samples as image files"):
            module.simulate(*pets[:2], map(Image.open, paths), labels_dir=labels, **options)
    assert (tmp_path / "report.html").read_text().count("data:image/jpeg") == 2
