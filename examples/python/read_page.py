"""Prints the text of a page, with PP-OCR's detector and recogniser. The text must be upright and in one column."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import tenon
from numpy.typing import NDArray
from PIL import Image, ImageOps

STRIDE, MAX_SIDE = 32, 1280  # the detector's sides are multiples of its stride
LINE_HEIGHT, MIN_WIDTH, MAX_WIDTH = 48, 16, 2048
TEXT_THRESHOLD, MIN_CORE, MARGIN = 0.3, 3, 1.6

Box = tuple[float, float, float, float]  # left, top, right, bottom


def as_input(image: Image.Image) -> NDArray[np.float32]:
    """A batch of one image: planes of blue, green and red, from -1 to 1."""
    return np.asarray(np.asarray(image).transpose(2, 0, 1)[None, ::-1] / 127.5 - 1, np.float32)


def regions(mask: NDArray[np.bool_]) -> Iterator[Box]:
    """The bounds of each connected region."""
    unseen = {(x, y) for y, x in np.argwhere(mask).tolist()}
    while unseen:
        region = [unseen.pop()]
        for x, y in region:
            neighbours = unseen & {(x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1)}
            unseen -= neighbours
            region.extend(neighbours)
        xs, ys = zip(*region, strict=True)
        yield min(xs), min(ys), max(xs) + 1, max(ys) + 1


def detect(detector: tenon.Model, page: Image.Image) -> Iterator[Box]:
    scale = min(1, MAX_SIDE / max(page.size))
    width, height = (max(1, round(side * scale / STRIDE)) * STRIDE for side in page.size)
    (scores,) = detector.run(as_input(page.resize((width, height))))
    x_scale, y_scale = page.width / width, page.height / height
    for left, top, right, bottom in regions(scores[0, 0] > TEXT_THRESHOLD):
        across, down = right - left, bottom - top
        if min(across, down) >= MIN_CORE:
            # The detector marks only the core of a line, shrunk in proportion to its area over its perimeter.
            margin = MARGIN * across * down / (2 * (across + down))
            yield (
                max(left - margin, 0) * x_scale,
                max(top - margin, 0) * y_scale,
                min(right + margin, width) * x_scale,
                min(bottom + margin, height) * y_scale,
            )


def rows(boxes: Iterator[Box]) -> list[list[Box]]:
    """The boxes in reading order. One joins a row if its middle is above the bottom of that row's first box."""
    found: list[list[Box]] = []
    for box in sorted(boxes, key=lambda box: box[1]):
        if not found or (box[1] + box[3]) / 2 > found[-1][0][3]:
            found.append([])
        found[-1].append(box)
    return [sorted(row) for row in found]


def recognise(recogniser: tenon.Model, alphabet: list[str], line: Image.Image) -> str:
    width = min(max(round(line.width * LINE_HEIGHT / line.height), MIN_WIDTH), MAX_WIDTH)
    (scores,) = recogniser.run(as_input(line.resize((width, LINE_HEIGHT))))
    best = scores[0].argmax(axis=1)
    # A character may span several columns. A blank comes between two that are the same.
    return "".join(alphabet[index] for index in best[np.diff(best, prepend=-1) != 0]).strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("detector", type=Path)
    parser.add_argument("recogniser", type=Path)
    parser.add_argument("image", type=Path)
    args = parser.parse_args()

    detector = tenon.compile(args.detector, input_shape=(1, 3, (STRIDE, MAX_SIDE), (STRIDE, MAX_SIDE)))
    recogniser = tenon.compile(args.recogniser, input_shape=(1, 3, LINE_HEIGHT, (MIN_WIDTH, MAX_WIDTH)))
    metadata = {entry.key: entry.value for entry in onnx.load(args.recogniser).metadata_props}
    alphabet = ["", *metadata["character"].splitlines(), " "]

    page = ImageOps.exif_transpose(Image.open(args.image)).convert("RGB")
    for row in rows(detect(detector, page)):
        parts = [recognise(recogniser, alphabet, page.crop(box)) for box in row]
        if any(parts):
            print(*filter(None, parts))


if __name__ == "__main__":
    main()
