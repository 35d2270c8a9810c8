"""The smallest member of each family in keras.applications, at its smallest input size, with seeded weights."""

import numpy as np
import pytest
from command import assert_matches, call, run
from keras_support import each_keras, predict, save

SIZES = {
    "ConvNeXtTiny": 32,
    "DenseNet121": 32,
    "EfficientNetB0": 32,
    "EfficientNetV2B0": 32,
    "InceptionResNetV2": 75,
    "InceptionV3": 75,
    "MobileNet": 32,
    "MobileNetV2": 32,
    "MobileNetV3Small": 32,
    "NASNetMobile": 32,
    "RegNetX002": 32,
    "RegNetY002": 32,
    "ResNet50": 32,
    "ResNet50V2": 32,
    "ResNetRS50": 32,
    "VGG16": 32,
    "Xception": 71,
}
CUSTOM_LAYERS = {"ConvNeXtTiny": "LayerScale", "InceptionResNetV2": "CustomScaleLayer"}


def give_life(model, images, random):
    """With default statistics, the signal fades away within a few blocks. These are the images' own.

    Centred on the knee of each ReLU, a deep random network is chaotic: Keras's own results then move by more than the
    tolerance when the input moves by one bit. A shift keeps most values past the knee."""
    for layer in model.layers:
        if type(layer).__name__ == "BatchNormalization":
            layer.momentum = 0.0
            layer.beta.assign(np.ones(layer.beta.shape, np.float32))
    for weight in model.trainable_weights:
        if len(weight.shape) == 1:
            weight.assign(weight + random.normal(0, 0.1, weight.shape).astype(np.float32))
    model(images, training=True)


@pytest.mark.slow
@each_keras
@pytest.mark.parametrize("name", SIZES)
def test_application(keras, name, tmp_path, record_property):
    if not hasattr(keras.applications, name):
        pytest.skip("this version of Keras does not have it")
    keras.utils.set_random_seed(0)
    random, shape = np.random.default_rng(0), (SIZES[name], SIZES[name], 3)
    model = getattr(keras.applications, name)(weights=None, input_shape=shape, classes=10, classifier_activation=None)
    path = tmp_path / ("model.keras" if keras.__name__ == "keras" else "model.h5")
    if name in CUSTOM_LAYERS:
        done = call("compile", save(model, path), "-o", tmp_path / "model.tenon")
        assert done.returncode == 1 and CUSTOM_LAYERS[name] in done.stderr
        return
    images = random.uniform(0, 255, (16, *shape)).astype(np.float32)
    give_life(model, images, random)
    (want,) = predict(model, [images[:2]])
    assert np.abs(want[0] - want[1]).max() > 0.01 * np.abs(want).max(), "the result must depend on the image"
    got = run(save(model, path), [images[:2, None]], tmp_path)[0][:, 0]
    path.unlink()
    record_property("error", float(np.abs(got - want).max() / np.abs(want).max()))
    assert_matches([got], [want])
