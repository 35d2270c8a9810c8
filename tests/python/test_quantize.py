"""What the quantiser makes of each kind of layer, and how close it stays to float."""

import numpy as np
import pytest
from cli_models import node, noise
from command import sqnr, tenon
from quantize_cases import MIDDLES, Case, filters, ports, reference, sandwich, to_integers


@pytest.mark.parametrize("name", MIDDLES)
def test_layers_stay_close_to_float_and_agree_with_onnx_runtime(tmp_path, name):
    case = sandwich(tmp_path, *MIDDLES[name])
    assert case.quantize() == ""
    assert all(case.in_integers())
    assert case.sqnr() > 30
    assert sqnr(reference(case.quantized, case.samples), case.rough()) > 45


def uneven_filters():
    return filters(8, 4, 3, 3) * np.geomspace(1, 0.01, 8, dtype=np.float32).reshape(8, 1, 1, 1)


@pytest.mark.parametrize("name", ["relu", "relu6", "max pool", "leaky relu"])
def test_narrow_channels_are_amplified(tmp_path, name):
    # The last layer undoes a spread of 100 between the channels. One scale for them all gives under 20 dB.
    middle, constants = MIDDLES[name]
    last = filters(6, 8, 1, 1) * np.geomspace(1, 100, 8, dtype=np.float32).reshape(1, 8, 1, 1)
    weights = {"first": 3 * uneven_filters(), "bias": np.zeros(8, np.float32), "last": last}
    case = sandwich(tmp_path, middle, constants | weights)
    case.quantize()
    assert case.sqnr() > 23


def test_dense_layer_reads_a_flattened_map_and_softmax_stays_in_float(tmp_path):
    nodes = [
        node("Conv", "x first", "a", strides=[3, 3]),
        node("Relu", "a", "r"),
        node("Flatten", "r", "f"),
        node("Gemm", "f last", "logits", transB=1),
        node("Softmax", "logits", "y"),
    ]
    case = Case(tmp_path, nodes, {"first": uneven_filters(), "last": filters(5, 72)})
    case.quantize()
    assert case.in_integers() == [True, True]
    assert case.producers[case.producers["y"].input[0]].op_type != "DequantizeLinear"
    assert case.sqnr() > 35


def test_error_feedback_beats_nearest_rounding_on_correlated_inputs(tmp_path):
    # Deeper than one block. The inputs are whole numbers, so that only the weights' rounding counts.
    def correlated(x):
        return np.clip(np.round(40 * x[..., :4].repeat(150, axis=-1)), -127, 127)

    weights = noise(600, 16)
    case = Case(tmp_path, [node("MatMul", "x w", "y")], {"w": weights}, [32, 600], correlated)
    case.quantize("--ranges", "min-max")
    integers, scales = case.stored(case.products()[0].input[1])[:2]
    nearest, ours = np.round(weights / scales) * scales, integers.reshape(weights.shape) * scales
    exact = case.samples @ weights
    assert sqnr(exact, case.samples @ ours) > sqnr(exact, case.samples @ nearest) + 6


@pytest.mark.parametrize("shape", [(8, 4, 3, 3), (8, 3, 3, 3), (4, 1, 3, 3)])
def test_paired_weights_cannot_saturate_16_bits(tmp_path, shape):
    depthwise = shape[1] == 1
    nodes = [node("Conv", "x w", "y", group=4 if depthwise else 1)]
    case = Case(tmp_path, nodes, {"w": 1 + filters(*shape) / 20}, [1, 4 if depthwise else shape[1], 10, 10])
    case.quantize()
    weights = case.stored(case.products()[0].input[1])[0].astype(int)
    runs = weights[:, 0].swapaxes(1, 2) if depthwise else weights.transpose(0, 2, 3, 1).reshape(shape[0], 3, -1)
    sums = runs[..., 0:-1:2] + runs[..., 1::2]
    assert 126 <= np.abs(sums).max() <= 128


def test_a_large_bias_on_tiny_weights_survives(tmp_path):
    weights = filters(4, 4, 1, 1) * np.float32([1, 1e-7, 1e-30, 0]).reshape(4, 1, 1, 1)
    case = Case(tmp_path, [node("Conv", "x w bias", "y")], {"w": weights, "bias": np.float32([0, 5, -5, 5])})
    case.quantize()
    assert case.in_integers() == [True]
    np.testing.assert_allclose(case.rough()[:, :, 1:], case.exact()[:, :, 1:], rtol=1e-5)


def test_a_clamp_goes_only_if_the_range_enforces_it(tmp_path):
    case = sandwich(tmp_path, *MIDDLES["relu"])
    case.quantize()
    assert "Relu" not in case.kinds()
    signed = [node("Conv", "x first", "c", pads=[1] * 4), node("Relu", "a", "r"), node("Concat", "c r", "b", axis=2)]
    case = sandwich(tmp_path, signed)
    case.quantize()
    assert "Relu" in case.kinds()
    assert case.sqnr() > 30


@pytest.mark.parametrize("options", [[], ["--io-type", "uint8"]])
def test_scores_survive_beside_boxes(tmp_path, options):
    nodes = [
        node("Conv", "x large", "boxes"),
        node("Conv", "x small", "logits"),
        node("Sigmoid", "logits", "scores"),
        node("Concat", "boxes scores", "y", axis=1),
    ]
    case = Case(tmp_path, nodes, {"large": 200 * filters(4, 4, 1, 1), "small": filters(2, 4, 1, 1)})
    warnings = case.quantize(*options)
    assert ("output 'y' holds values of unlike ranges" in warnings) == bool(options)
    exact = case.exact()
    if options:
        case.samples = to_integers(case.samples, ports(case)["Inputs"][0])
    assert sqnr(exact[:, :, 4:], case.rough()[:, :, 4:]) > 35


def test_unlike_parts_keep_their_own_scales_inside_a_model(tmp_path):
    middle = [
        node("Conv", "a large", "c"),
        node("Concat", "c a", "both", axis=1),
        node("Slice", "both start end axis", "b"),
    ]
    bounds = {"start": [9], "end": [16], "axis": [1]}
    case = sandwich(tmp_path, middle, bounds | {"large": 600 * filters(8, 8, 1, 1)}, channels=7)
    case.quantize("--activations", "int8")
    assert case.sqnr() > 30


def test_a_skip_connection_keeps_its_levels_beside_a_wide_part(tmp_path):
    # The wide part decides the output, and is computed from the narrow one.
    middle = [node("Conv", "a wide", "c"), node("Concat", "a c", "b", axis=1)]
    constants = {"wide": 20 * filters(8, 8, 1, 1), "last": filters(6, 16, 1, 1, seed=4)}
    case = sandwich(tmp_path, middle, constants)
    assert case.quantize() == ""
    assert case.sqnr() > 30


def test_formulas_before_a_quantised_layer_stay_single_operators(tmp_path):
    gelu = [
        node("Div", "n root", "d"),
        node("Erf", "d", "e"),
        node("Add", "e one", "s"),
        node("Mul", "n s", "m"),
        node("Mul", "m half", "b"),
    ]
    numbers = {"root": np.float32(2**0.5), "one": np.float32(1), "half": np.float32(0.5)}
    case = sandwich(tmp_path, [node("Softmax", "a", "n", axis=1), *gelu], numbers)
    case.quantize()
    graph = tenon("inspect", case.quantized, "--dump", "graph")
    assert graph.count("elementwise") - graph.count("elementwise mul") == graph.count("elementwise gelu") == 1
    assert sqnr(reference(case.quantized, case.samples), case.rough()) > 45


def with_rare_objects(x):
    """Faint noise with one bright patch in each sample, so that strong responses are a tiny share of any tensor."""
    random = np.random.default_rng(len(x))
    x = x / 20
    for sample in x:
        row, column = 2 * random.integers(1, x.shape[-1] // 2 - 2, size=2)
        sample[..., row : row + 3, column : column + 3] += random.uniform(0.6, 2)
    return x


def test_a_detector_keeps_its_confident_boxes(tmp_path):
    side, anchors = 64, 32 * 32
    nodes = [
        node("Conv", "x stem", "a", pads=[1] * 4, strides=[2, 2]),
        node("Relu", "a", "r"),
        node("Conv", "r depthwise", "d", pads=[1] * 4, group=8),
        node("Relu", "d", "features"),
        node("Conv", "features box_head", "boxes"),
        node("Conv", "features score_head prior", "logits"),
        node("Sigmoid", "logits", "scores"),
        node("Concat", "boxes scores", "map", axis=1),
        node("Reshape", "map rows", "y"),
    ]
    constants = {
        "stem": np.abs(filters(8, 3, 3, 3)),
        "depthwise": np.abs(filters(8, 1, 3, 3)),
        "box_head": 10 * filters(4, 8, 1, 1),
        "score_head": np.abs(filters(1, 8, 1, 1, seed=5)),
        "prior": np.float32([-6]),
        "rows": np.int64([1, 5, anchors]),
    }
    case = Case(tmp_path, nodes, constants, [1, 3, side, side], with_rare_objects)
    case.quantize()
    assert all(case.in_integers())
    exact, rough = (result[:, 0].transpose(0, 2, 1) for result in (case.exact(), case.rough()))
    confident = exact[..., 4] > 0.7
    assert 10 <= confident.sum() < confident.size / 200
    assert np.abs(rough - exact)[..., 4].max() < 0.05
    assert np.abs(rough - exact)[confident][:, :4].max() < 0.03 * np.abs(exact[confident][:, :4]).max()
