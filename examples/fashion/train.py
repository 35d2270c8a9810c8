"""Trains the example classifier on Fashion-MNIST, and writes it with its labels and sample images."""

import argparse
import csv
import gzip
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from PIL import Image

LABELS = ["T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"]
SIDE = 28
EPOCHS = 4
BATCH = 64
CALIBRATION_IMAGES = 100
TEST_IMAGES = 200

Bytes = NDArray[np.uint8]


def load(folder: Path, split: str) -> tuple[Bytes, Bytes]:
    """Reads a pair of IDX files, whose headers are 16 and 8 bytes long."""
    images = gzip.decompress((folder / f"{split}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((folder / f"{split}-labels-idx1-ubyte.gz").read_bytes())
    return np.frombuffer(images, np.uint8, offset=16).reshape(-1, SIDE, SIDE), np.frombuffer(labels, np.uint8, offset=8)


def scaled(images: Bytes) -> NDArray[np.float32]:
    """The same as Tenon's `--preprocess yolo`."""
    return images[..., None].astype(np.float32) / np.float32(255)


def build() -> keras.Model:
    layers = keras.layers
    convolutions = [
        layers.Conv2D(16, 3, strides=2, padding="same", use_bias=False),
        layers.Conv2D(32, 3, strides=2, padding="same", use_bias=False),
        layers.DepthwiseConv2D(3, padding="same", use_bias=False),
        layers.Conv2D(64, 1, use_bias=False),
    ]
    x = image = keras.Input((SIDE, SIDE, 1), name="image")
    for convolution in convolutions:
        x = layers.ReLU()(layers.BatchNormalization(momentum=0.9)(convolution(x)))
    x = layers.Flatten()(layers.MaxPooling2D(3, strides=2)(x))
    x = layers.Dense(48, activation="relu")(x)
    return keras.Model(image, layers.Dense(len(LABELS), activation="softmax", name="classes")(x), name="fashion")


def train(images: Bytes, labels: Bytes) -> keras.Model:
    model = build()
    schedule = keras.optimizers.schedules.CosineDecay(4e-3, EPOCHS * len(images) // BATCH)
    model.compile(keras.optimizers.Adam(schedule), "sparse_categorical_crossentropy", steps_per_execution=32)
    model.fit(scaled(images), labels, batch_size=BATCH, epochs=EPOCHS, verbose=2)
    return model


def write_images(folder: Path, images: Bytes) -> list[str]:
    """Returns the files' paths from the folder above."""
    folder.mkdir(exist_ok=True)
    names = [f"{folder.name}/{index:03}.png" for index in range(len(images))]
    for name, image in zip(names, images, strict=True):
        Image.fromarray(image).save(folder.parent / name, optimize=True)
    return names


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"), help="the IDX files")
    parser.add_argument("--output", type=Path, default=Path(__file__).parent, help="the folder to write to")
    args = parser.parse_args()
    tf.config.threading.set_inter_op_parallelism_threads(1)
    tf.config.threading.set_intra_op_parallelism_threads(1)
    keras.utils.set_random_seed(0)

    train_images, train_labels = load(args.data, "train")
    test_images, test_labels = load(args.data, "t10k")
    model = train(train_images, train_labels)
    predicted = model.predict(scaled(test_images), batch_size=500, verbose=0).argmax(axis=1)
    print(f"Accuracy on {len(test_labels)} test images: {np.mean(predicted == test_labels):.2%}")

    args.output.mkdir(parents=True, exist_ok=True)
    model.save(args.output / "model.h5", include_optimizer=False)
    (args.output / "labels.txt").write_text("".join(f"{label}\n" for label in LABELS))
    Image.fromarray(test_images[0]).save(args.output / "boot.png", optimize=True)
    write_images(args.output / "calibration", train_images[:CALIBRATION_IMAGES])
    names = write_images(args.output / "test", test_images[:TEST_IMAGES])
    with (args.output / "test.csv").open("w", newline="") as file:
        rows = zip(names, test_labels[:TEST_IMAGES], strict=True)
        csv.writer(file, lineterminator="\n").writerows([("file", "label"), *rows])


if __name__ == "__main__":
    main()
