"""Prints the boxes that a detector finds in each frame of a camera or a video file."""

import argparse
import contextlib
import itertools

import cv2
import tenon


def watch(model: tenon.Model, video: cv2.VideoCapture) -> None:
    for number in itertools.count():
        has_frame, pixels = video.read()
        if not has_frame:
            return
        found = model.detect(tenon.Frame(pixels, "bgr"))
        for (left, top, right, bottom), score, name in zip(found.boxes, found.scores, found.names, strict=True):
            print(
                f"frame {number}: {left:.0f} {top:.0f} {right:.0f} {bottom:.0f}, score {score:.2f}, {name}", flush=True
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle", help="from tenon compile --decode")
    parser.add_argument("source", nargs="?", default="0", help="a camera's index or a video file; camera 0 by default")
    args = parser.parse_args()
    model = tenon.load(args.bundle)
    video = cv2.VideoCapture(int(args.source) if args.source.isdecimal() else args.source)
    if not video.isOpened():
        parser.error(f"cannot open the camera or the video '{args.source}'")
    with contextlib.suppress(KeyboardInterrupt):
        watch(model, video)
    video.release()


if __name__ == "__main__":
    main()
