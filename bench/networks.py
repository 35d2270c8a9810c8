"""Standard networks with seeded weights."""

from bench.layers import CLASSES, Activation, Layer, Network


def _resnet(net: Network, depths: tuple[int, ...], bottleneck: bool) -> Network:
    x = net.max_pool(net.conv(net.input, 64, 7, 2, "relu"), 3, 2)
    for stage, depth in enumerate(depths):
        width = 64 << stage
        for block in range(depth):
            stride = 2 if stage > 0 and block == 0 else 1
            if bottleneck:
                y = net.conv(net.conv(net.conv(x, width, 1, 1, "relu"), width, 3, stride, "relu"), 4 * width, 1)
            else:
                y = net.conv(net.conv(x, width, 3, stride, "relu"), width, 3)
            shortcut = x if x.channels == y.channels else net.conv(x, y.channels, 1, stride)
            x = net.add(y, shortcut, "relu")
    net.classify(x)
    return net


def resnet18() -> Network:
    return _resnet(Network(), (2, 2, 2, 2), bottleneck=False)


def resnet50() -> Network:
    return _resnet(Network(keeps_norm=True), (3, 4, 6, 3), bottleneck=True)


def squeezenet_1_1() -> Network:
    net = Network()
    x = net.conv(net.input, 64, 3, 2, "relu", padded=False)
    for widths in [(16, 16), (32, 32), (48, 48, 64, 64)]:
        x = net.max_pool(x, 3, 2, padded=False)
        for width in widths:
            x = net.conv(x, width, 1, 1, "relu")
            x = net.concat(net.conv(x, 4 * width, 1, 1, "relu"), net.conv(x, 4 * width, 3, 1, "relu"))
    net.mean(net.conv(x, CLASSES, 1, 1, "relu"))
    return net


def _expand(net: Network, x: Layer, width: int, window: int, stride: int, activation: Activation) -> Layer:
    """The first half of an inverted residual block."""
    y = net.conv(x, width, 1, 1, activation) if width != x.channels else x
    return net.conv(y, width, window, stride, activation, groups=width)


def _project(net: Network, x: Layer, y: Layer, channels: int, stride: int) -> Layer:
    """The second half, for the block whose input is `x`."""
    y = net.conv(y, channels, 1)
    return net.add(y, x) if stride == 1 and channels == x.channels else y


def mobilenet_v2() -> Network:
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)]
    net = Network()
    x = net.conv(net.input, 32, 3, 2, "relu6")
    for expansion, channels, depth, first_stride in stages:
        for stride in [first_stride] + [1] * (depth - 1):
            x = _project(net, x, _expand(net, x, expansion * x.channels, 3, stride, "relu6"), channels, stride)
    net.classify(net.conv(x, 1280, 1, 1, "relu6"))
    return net


def mobilenet_v3_small() -> Network:
    blocks: list[tuple[int, int, int, int, int, Activation]] = [
        # window, width, squeezed width, channels, stride
        (3, 16, 8, 16, 2, "relu"),
        (3, 72, 0, 24, 2, "relu"),
        (3, 88, 0, 24, 1, "relu"),
        (5, 96, 24, 40, 2, "hard_swish"),
        (5, 240, 64, 40, 1, "hard_swish"),
        (5, 240, 64, 40, 1, "hard_swish"),
        (5, 120, 32, 48, 1, "hard_swish"),
        (5, 144, 40, 48, 1, "hard_swish"),
        (5, 288, 72, 96, 2, "hard_swish"),
        (5, 576, 144, 96, 1, "hard_swish"),
        (5, 576, 144, 96, 1, "hard_swish"),
    ]
    net = Network()
    x = net.conv(net.input, 16, 3, 2, "hard_swish")
    for window, width, squeezed, channels, stride, activation in blocks:
        y = _expand(net, x, width, window, stride, activation)
        y = net.squeeze_excite(y, squeezed, "relu", "hard_sigmoid") if squeezed else y
        x = _project(net, x, y, channels, stride)
    net.dense(net.dense(net.mean(net.conv(x, 576, 1, 1, "hard_swish")), 1024, "hard_swish"), CLASSES)
    return net


def efficientnet_b0() -> Network:
    stages = [
        # expansion, window, channels, depth, stride
        (1, 3, 16, 1, 1),
        (6, 3, 24, 2, 2),
        (6, 5, 40, 2, 2),
        (6, 3, 80, 3, 2),
        (6, 5, 112, 3, 1),
        (6, 5, 192, 4, 2),
        (6, 3, 320, 1, 1),
    ]
    net = Network()
    x = net.conv(net.input, 32, 3, 2, "silu")
    for expansion, window, channels, depth, first_stride in stages:
        for stride in [first_stride] + [1] * (depth - 1):
            y = _expand(net, x, expansion * x.channels, window, stride, "silu")
            x = _project(net, x, net.squeeze_excite(y, x.channels // 4, "silu", "sigmoid"), channels, stride)
    net.classify(net.conv(x, 1280, 1, 1, "silu"))
    return net


def minilm_l6() -> Network:
    """The shape of MiniLM-L6, a small BERT encoder, on 128 tokens."""
    net = Network(size=128, vocabulary=30522)
    x, mask = net.layer_norm(net.embedding(384)), net.mask()
    for _ in range(6):
        x = net.layer_norm(net.add(net.attention(x, mask, heads=12), x))
        x = net.layer_norm(net.add(net.dense(net.dense(x, 1536, "gelu"), 384), x))
    return net


def trivial() -> Network:
    """One addition of one number: timing it measures the cost of calling an engine."""
    net = Network(size=1, channels=1)
    net.add(net.input, net.input)
    return net
