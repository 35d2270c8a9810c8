"""Small decoders with open sequence and past lengths, spelt as the exporters of real ones spell them."""

import numpy as np
import onnx.parser
from onnx import TensorProto, helper
from onnx_models import floats, ints, model

HEADS, KV_HEADS, HEAD_SIZE, WORDS, LAYERS, POSITIONS, FRAMES = 6, 2, 16, 203, 2, 40, 21
WIDTH, KV_WIDTH = HEADS * HEAD_SIZE, KV_HEADS * HEAD_SIZE
TABLE = floats(WORDS, WIDTH)
ANGLES = np.outer(np.arange(POSITIONS), 100.0 ** -np.linspace(0, 1, HEAD_SIZE // 2)).astype(np.float32)
TOTAL = "past_sequence_length + sequence_length"

CONSTANTS = {
    **{f"i{n}": ints(n) for n in range(4)},
    **{f"s{n}": np.int64(n) for n in range(3)},
    "zero": np.float32(0),
    "minus_infinity": np.float32(-np.inf),
    "lowest": np.finfo(np.float32).min,
    "scale": np.float32(HEAD_SIZE**-0.5),
    "root_scale": np.float32(HEAD_SIZE**-0.25),
    "cap": np.float32(2),
    "any": ints(-1),
    "half": ints(HEAD_SIZE // 2),
    "size": ints(HEAD_SIZE),
    "two_heads": ints(KV_WIDTH),
    "heads": ints(HEADS),
    "middle": ints(1, 2),
    "split": ints(0, 0, -1, HEAD_SIZE),
    "join": ints(0, 0, -1),
    "group": ints(1, 1, HEADS // KV_HEADS, 1, 1),
    "ungroup": ints(0, HEADS, -1, HEAD_SIZE),
    "table": TABLE,
    "head": TABLE.T.copy(),
    "cosines": np.cos(ANGLES),
    "sines": np.sin(ANGLES),
    "places": floats(POSITIONS, WIDTH),
}


def build(text, inputs, outputs, weights, opset):
    """`inputs` gives each input's type and dimensions. Only the constants that the text names are kept."""
    nodes = onnx.parser.parse_graph(f"g () => () {{ {text} }}").node
    read = {name for node in nodes for name in node.input}
    proto = model(nodes, {}, outputs, {name: x for name, x in (CONSTANTS | weights).items() if name in read}, opset)
    proto.graph.input.extend(
        helper.make_tensor_value_info(name, *port) for name, port in inputs.items() if name in read
    )
    proto.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return proto


def dense_weights(**shapes):
    return {
        f"{name}_{layer}": floats(*shape, seed=layer * len(shapes) + index) / np.float32(shape[0] ** 0.5)
        for layer in range(LAYERS)
        for index, (name, shape) in enumerate(shapes.items())
    }


def layers(text):
    """`@` stands for the layer's number, and `x_next` for its result."""
    return " ".join(text.replace("x_next", f"x_{layer + 1}").replace("@", f"_{layer}") for layer in range(LAYERS))


def cache_ports(heads):
    names = [f"{part}_{layer}" for layer in range(LAYERS) for part in "kv"]
    port = (TensorProto.FLOAT, ["batch_size", heads, "past_sequence_length", HEAD_SIZE])
    return {f"past_{name}": port for name in names}, [f"present_{name}" for name in names]


def to_heads(x):
    return f"{x}_split@ = Reshape({x}@, split) {x}_heads@ = Transpose<perm=[0,2,1,3]>({x}_split@) "


def from_heads(x):
    return f"{x}_rows@ = Transpose<perm=[0,2,1,3]>({x}_heads@) {x}@ = Reshape({x}_rows@, join) "


def rotate_halves(x):
    return f"""{x}_low@ = Slice({x}_heads@, i0, half, i3) {x}_high@ = Slice({x}_heads@, half, size, i3)
        {x}_minus@ = Neg({x}_high@) {x}_swapped@ = Concat<axis=-1>({x}_minus@, {x}_low@)
        {x}_cos@ = Mul({x}_heads@, cos) {x}_sin@ = Mul({x}_swapped@, sin) {x}_turned@ = Add({x}_cos@, {x}_sin@) """


def append_and_repeat(x, new):
    return f"""present_{x}@ = Concat<axis=-2>(past_{x}@, {new}@) {x}_one@ = Unsqueeze(present_{x}@, i2)
        {x}_group@ = Expand({x}_one@, group) {x}_all@ = Reshape({x}_group@, ungroup) """


POSITIONS_FROM_SHAPES = """past_shape = Shape(past_k_0) past = Gather(past_shape, s2) new_shape = Shape(input_ids)
    new = Gather(new_shape, s1) total = Add(past, new) rows = Range(past, total, s1) """
WRITTEN_OUT = (
    POSITIONS_FROM_SHAPES
    + """column = Unsqueeze(rows, i1) columns = Range(s0, total, s1) causal = LessOrEqual(columns, column)
    real = Cast<to=9>(attention_mask) real_keys = Unsqueeze(real, middle) seen = And(causal, real_keys)
    c = Gather(cosines, position_ids) cc = Concat<axis=-1>(c, c) cos = Unsqueeze(cc, i1)
    s = Gather(sines, position_ids) ss = Concat<axis=-1>(s, s) sin = Unsqueeze(ss, i1) """
)
HEADS_OF_ALL = to_heads("q") + to_heads("k") + to_heads("v")
REPEATED = (
    HEADS_OF_ALL
    + rotate_halves("q")
    + rotate_halves("k")
    + append_and_repeat("k", "k_turned")
    + append_and_repeat("v", "v_heads")
)
TRANSPOSED = "kt@ = Transpose<perm=[0,1,3,2]>(k_all@) "
TRANSPOSED_IN_THREE_AXES = """length@ = Shape<start=2, end=3>(k_all@) flat@ = Concat<axis=0>(any, length@, size)
    k3@ = Reshape(k_all@, flat@) kt3@ = Transpose<perm=[0,2,1]>(k3@) whole@ = Concat<axis=0>(any, heads, size, length@)
    kt@ = Reshape(kt3@, whole@) """
GUARDED = """qs@ = Mul(q_turned@, root_scale) ks@ = Mul(kt@, root_scale) scores@ = MatMul(qs@, ks@)
    mask@ = Where(seen, zero, minus_infinity) masked@ = Add(scores@, mask@) p@ = Softmax(masked@) nan@ = IsNaN(p@)
    weights@ = Where(nan@, zero, p@) a_heads@ = MatMul(weights@, v_all@) """
EAGER = """product@ = MatMul(q_turned@, kt@) scaled@ = Mul(product@, scale) {} mask@ = Where(seen, zero, lowest)
    masked@ = Add(scores@, mask@) p@ = Softmax(masked@) weights@ = Cast<to=1>(p@)
    a_heads@ = MatMul(weights@, v_all@) """
CAPPED = "small@ = Div(scaled@, cap) bent@ = Tanh(small@) scores@ = Mul(bent@, cap)"
STANDARD = """qr@ = RotaryEmbedding<num_heads=6>(q@, cosines, sines, position_ids)
    kr@ = RotaryEmbedding<num_heads=2>(k@, cosines, sines, position_ids)
    a@, present_k@, present_v@ =
        Attention<q_num_heads=6, kv_num_heads=2, is_causal=1>(qr@, kr@, v@, , past_k@, past_v@)"""
GENAI_LENGTHS = """counts = ReduceSum(attention_mask, i1) lasts = Sub(counts, i1) seqlens = Cast<to=6>(lasts)
    mask_shape = Shape(attention_mask) length = Gather(mask_shape, s1) total = Cast<to=6>(length) """
GROUPED = "a@, present_k@, present_v@ = com.microsoft.GroupQueryAttention<num_heads=6, kv_num_heads=2"
ROTARY_INSIDE = GROUPED + ", do_rotary=1>(q@, k@, v@, past_k@, past_v@, seqlens, total, cosines, sines)"
ROTARY_OUTSIDE = f"""qr@ = com.microsoft.RotaryEmbedding(q@, position_ids, cosines, sines)
    kr@ = com.microsoft.RotaryEmbedding(k@, position_ids, cosines, sines)
    {GROUPED}, local_window_size=6>(qr@, kr@, v@, past_k@, past_v@, seqlens, total)"""
MULTI_HEAD = """real@ = Cast<to=6>(attention_mask)
    narrow@ = Slice(q@, i0, two_heads, i2) part@, present_k@, present_v@ =
        com.microsoft.MultiHeadAttention<num_heads=2, unidirectional=1>(narrow@, k@, v@, , real@, , past_k@, past_v@)
    a@ = Concat<axis=2>(part@, part@, part@)"""

# What comes before the layers, each layer's attention, and the opset.
SPELLINGS = {
    "sdpa": (WRITTEN_OUT, REPEATED + TRANSPOSED + GUARDED + from_heads("a"), 17),
    "dynamo": (WRITTEN_OUT, REPEATED + TRANSPOSED_IN_THREE_AXES + GUARDED + from_heads("a"), 18),
    "eager": (WRITTEN_OUT, REPEATED + TRANSPOSED + EAGER.format("scores@ = Identity(scaled@)") + from_heads("a"), 17),
    "capped": (WRITTEN_OUT, REPEATED + TRANSPOSED + EAGER.format(CAPPED) + from_heads("a"), 17),
    "standard": ("", STANDARD, 23),
    "multi_head": ("", MULTI_HEAD, 17),
    "genai": (GENAI_LENGTHS, ROTARY_INSIDE, 17),
    "genai_window": (GENAI_LENGTHS, ROTARY_OUTSIDE, 17),
}


def llama(spelling):
    """Its last layer's weights are a transposed copy of its embeddings."""
    start, attention, opset = SPELLINGS[spelling]
    layer = f"""n@ = LayerNormalization(x@, gain) q@ = MatMul(n@, wq@) k@ = MatMul(n@, wk@) v@ = MatMul(n@, wv@)
        {attention} o@ = MatMul(a@, wo@) x_next = Add(x@, o@)"""
    text = f"x_0 = Gather(table, input_ids) {start} {layers(layer)} logits = MatMul(x_{LAYERS}, head)"
    pasts, presents = cache_ports(KV_HEADS)
    tokens = (TensorProto.INT64, ["batch_size", "sequence_length"])
    mask = (TensorProto.INT64, ["batch_size", "total_sequence_length" if "genai" in spelling else TOTAL])
    weights = dense_weights(wq=(WIDTH, WIDTH), wk=(WIDTH, KV_WIDTH), wv=(WIDTH, KV_WIDTH), wo=(WIDTH, WIDTH))
    inputs = {"input_ids": tokens, "attention_mask": mask, "position_ids": tokens} | pasts
    return build(text, inputs, ["logits", *presents], weights | {"gain": np.ones(WIDTH, np.float32)}, opset)


def whisper():
    """It attends to its own past and to an encoder's keys and values, and shares its embeddings through a Transpose."""

    def attend(result, query, keys, values):
        return f"""{query}_scaled@ = Mul({query}_heads@, scale) {keys}_t@ = Transpose<perm=[0,1,3,2]>({keys})
            {result}_scores@ = MatMul({query}_scaled@, {keys}_t@) {result}_p@ = Softmax({result}_scores@)
            {result}_heads@ = MatMul({result}_p@, {values}) {from_heads(result)}"""

    layer = f"""q@ = MatMul(x@, wq@) k@ = MatMul(x@, wk@) v@ = MatMul(x@, wv@) {HEADS_OF_ALL}
        present_k@ = Concat<axis=2>(past_k@, k_heads@) present_v@ = Concat<axis=2>(past_v@, v_heads@)
        {attend("a", "q", "present_k@", "present_v@")} y@ = Add(x@, a@) u@ = MatMul(y@, wu@) {to_heads("u")}
        {attend("b", "u", "heard_k", "heard_v")} x_next = Add(y@, b@)"""
    text = f"""{POSITIONS_FROM_SHAPES} words = Gather(table, input_ids) where = Gather(places, rows)
        x_0 = Add(words, where) {layers(layer)} tied = Transpose(table) logits = MatMul(x_{LAYERS}, tied)"""
    pasts, presents = cache_ports(HEADS)
    heard = (TensorProto.FLOAT, ["batch_size", HEADS, FRAMES, HEAD_SIZE])
    inputs = {"input_ids": (TensorProto.INT64, ["batch_size", "sequence_length"]), "heard_k": heard, "heard_v": heard}
    weights = dense_weights(**dict.fromkeys(["wq", "wk", "wv", "wu"], (WIDTH, WIDTH)))
    return build(text, inputs | pasts, ["logits", *presents], weights, 17)
