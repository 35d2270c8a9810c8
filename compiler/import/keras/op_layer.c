/* Up to TensorFlow 2.3, arithmetic between layers was saved as a TensorFlowOpLayer: a graph node in protobuf's JSON
 * form, and the values of its constant inputs. Each is rewritten here as a call of the function that does the same. */
#include "compiler/import/keras/nest.h"

typedef struct graph_op {
    const char *names;
    const char *function; /* NULL if the operation tables know it by its own name */
    bool takes_list;      /* all of its inputs, but for those in `named`, are the first argument */
    const char *named[2]; /* the parameters that its last inputs go to; the others go by position */
} graph_op;

static const graph_op graph_ops[] = {
    {.names = "Add Maximum Minimum Equal NotEqual Less LessEqual Greater GreaterEqual LogicalAnd LogicalOr LogicalNot "
              "Abs Sign Floor Ceil Round Sqrt Rsqrt Square Reciprocal Exp Expm1 Log Log1p Sin Cos Tan Erf Relu Relu6 "
              "Elu Selu LeakyRelu Sigmoid Tanh Softplus Softsign Softmax LogSoftmax Sum Prod Max Min Any All Cumsum "
              "Cast StopGradient ZerosLike OnesLike Reshape BroadcastTo ExpandDims Squeeze Transpose Tile Slice"},
    {"AddV2", .function = "math.add"},
    {"AddN", "math.add_n", .takes_list = true},
    {"BiasAdd", .function = "nn.bias_add"},
    {"Sub", .function = "math.subtract"},
    {"Mul", .function = "math.multiply"},
    {"RealDiv", .function = "math.truediv"},
    {"DivNoNan", .function = "math.divide_no_nan"},
    {"FloorDiv", .function = "math.floordiv"},
    {"FloorMod", .function = "math.floormod"},
    {"Pow", .function = "math.pow"},
    {"Neg", .function = "math.negative"},
    {"SquaredDifference", .function = "math.squared_difference"},
    {"SelectV2", .function = "where"},
    {"Mean", .function = "math.reduce_mean"},
    {"ArgMax", .function = "math.argmax"},
    {"ArgMin", .function = "math.argmin"},
    {"TopKV2", .function = "math.top_k"},
    {"MatMul BatchMatMul BatchMatMulV2", .function = "linalg.matmul"},
    {"Identity", .function = "identity"},
    {"Shape", .function = "shape"},
    {"Fill", .function = "fill"},
    {"Range", .function = "range"},
    {"ReverseV2", .function = "reverse"},
    {"ConcatV2", "concat", true, {"axis"}},
    {"Pack", "stack", .takes_list = true},
    {"Unpack", .function = "unstack"},
    {"SplitV", .function = "split"},
    {"GatherV2", .function = "gather"},
    {"StridedSlice", .function = "strided_slice"},
    {"Pad MirrorPad", "pad", .named = {"paddings"}},
    {"PadV2", "pad", .named = {"paddings", "constant_values"}},
    {"ResizeBilinear", .function = "compat.v1.image.resize_bilinear"},
    {"ResizeNearestNeighbor", .function = "compat.v1.image.resize_nearest_neighbor"},
    {"DepthToSpace", .function = "nn.depth_to_space"},
    {"SpaceToDepth", .function = "nn.space_to_depth"},
};

static const struct {
    const char *attribute, *parameter;
} renamed[] = {
    {"keep_dims", "keepdims"}, {"squeeze_dims", "axis"}, {"DstT", "dtype"},
    {"adj_x", "transpose_a"},  {"adj_y", "transpose_b"},
};

/* What the inputs show anyway. */
static const char idle_attributes[] =
    "T Tidx Tshape Tperm Tdim Tlen Tk Tpaddings Tmultiples Tindices Tparams Taxis Index "
    "index_type SrcT N num_split incompatible_shape_error _cloned";

/* The few types and strings that attributes hold. Protobuf's JSON writes strings in base 64. */
static const char written_words[] =
    "DT_FLOAT DT_INT32 DT_INT64 DT_BOOL DT_UINT8 TkhXQw== TkNIVw== UkVGTEVDVA== U1lNTUVUUklD";
static const char *const plain_words[] = {"float32", "int32", "int64",   "bool",     "uint8",
                                          "NHWC",    "NCHW",  "REFLECT", "SYMMETRIC"};

/* Both take over `value`, which is NULL if there was no memory for it. */
static void append(tn_keras *k, json_object *list, json_object *value)
{
    if (!(list && value && json_object_array_add(list, value) == 0)) {
        tn_reject_for_memory(k->b);
        json_object_put(value);
    }
}

static void set(tn_keras *k, json_object *object, const char *key, json_object *value)
{
    if (!(object && value && json_object_object_add(object, key, value) == 0)) {
        tn_reject_for_memory(k->b);
        json_object_put(value);
    }
}

/* Anything else is left as it is, for the function to turn down by name. */
static json_object *attribute_value(tn_keras *k, json_object *attribute)
{
    json_object *integer = tn_json_member(attribute, "i"), *list = tn_json_member(attribute, "list");
    json_object *word = tn_json_member(attribute, tn_json_member(attribute, "s") ? "s" : "type");
    json_object *plain = tn_json_member(attribute, tn_json_member(attribute, "b") ? "b" : "f");
    int index = tn_word_index(written_words, tn_json_text(word));

    if (integer)
        return json_object_new_int64(json_object_get_int64(integer));
    if (index >= 0)
        return json_object_new_string(plain_words[index]);
    if (!list)
        return json_object_get(plain ? plain : attribute);
    json_object *integers = tn_json_member(list, "i"), *numbers = json_object_new_array();
    for (size_t i = 0; i < tn_json_count(integers); i++)
        append(k, numbers, json_object_new_int64(json_object_get_int64(tn_json_item(integers, i))));
    return numbers;
}

static void add_attributes(tn_keras *k, json_object *attributes, json_object *named)
{
    if (!json_object_is_type(attributes, json_type_object))
        return;
    json_object_object_foreach (attributes, key, attribute) {
        json_object *list = tn_json_member(attribute, "list");
        const char *parameter = key;
        if (!attribute || tn_word_index(idle_attributes, key) >= 0 || (list && !tn_json_member(list, "i")))
            continue;
        for (size_t i = 0; i < TN_COUNT(renamed); i++)
            if (strcmp(key, renamed[i].attribute) == 0)
                parameter = renamed[i].parameter;
        set(k, named, parameter, attribute_value(k, attribute));
    }
}

/* The call's tensors with the constants between them. */
static tn_keras_leaves inputs_of(tn_keras *k, const tn_keras_layer *layer, json_object *record)
{
    tn_keras_leaves tensors = tn_keras_leaves_of(k, record), inputs = {0};

    for (size_t used = 0;;) {
        tn_keras_leaf next = {.reference = tn_json_member(tn_json_member(layer->config, "constants"),
                                                          tn_keras_format(k, "%zu", inputs.count))};
        if (!next.reference && used < tensors.count)
            next = tensors.items[used++];
        if (!next.reference || !TN_KERAS_PUSH(k, &inputs, next))
            return inputs;
    }
}

/* Gives {args, kwargs}, as Keras 3 writes a call. */
static json_object *rewrite_call(tn_keras *k, const graph_op *op, tn_keras_leaves inputs, json_object *attributes)
{
    json_object *record = json_object_new_object(), *positional = json_object_new_array();
    json_object *named = json_object_new_object(), *list = op->takes_list ? json_object_new_array() : positional;
    size_t named_count = (op->named[0] != NULL) + (op->named[1] != NULL);

    for (size_t i = 0; i < inputs.count; i++) {
        json_object *input = json_object_get(inputs.items[i].reference);
        if (i + named_count < inputs.count)
            append(k, list, input);
        else
            set(k, named, op->named[i + named_count - inputs.count], input);
    }
    if (op->takes_list)
        append(k, positional, list);
    add_attributes(k, attributes, named);
    set(k, record, "args", positional);
    set(k, record, "kwargs", named);
    return record;
}

/* Split alone has its axis first, and its number of parts as an attribute. */
static json_object *rewrite_split(tn_keras *k, tn_keras_leaves inputs, json_object *attributes)
{
    static const graph_op split = {.named = {"axis"}};
    tn_keras_leaf swapped[] = {inputs.items[1], inputs.items[0]};
    json_object *record = rewrite_call(k, &split, (tn_keras_leaves){.items = swapped, .count = 2}, attributes);

    append(k, tn_json_member(record, "args"), attribute_value(k, tn_json_member(attributes, "num_split")));
    return record;
}

/* A list of the same calls that this import may change. NULL after failing the build. */
static json_object *own_calls(tn_keras *k, json_object *calls)
{
    json_object *copy = json_object_new_array();

    if (!copy || !TN_PUSH(&k->arena, &k->rewritten, copy)) {
        json_object_put(copy);
        tn_reject_for_memory(k->b);
        return NULL;
    }
    for (size_t i = 0; i < tn_json_count(calls); i++) {
        json_object *call = json_object_get(tn_json_item(calls, i));
        if (json_object_array_add(copy, call) != 0) {
            json_object_put(call);
            tn_reject_for_memory(k->b);
        }
    }
    return copy;
}

const char *tn_keras_translate_op_layer(tn_keras *k, tn_keras_layer *layer)
{
    json_object *node = tn_json_member(layer->config, "node_def"), *attributes = tn_json_member(node, "attr");
    const char *name = tn_json_text(tn_json_member(node, "op"));
    bool is_split = strcmp(name, "Split") == 0 && tn_json_member(attributes, "num_split");
    const graph_op *op = NULL;

    for (size_t i = 0; i < TN_COUNT(graph_ops); i++)
        if (tn_word_index(graph_ops[i].names, name) >= 0)
            op = &graph_ops[i];
    if (tn_json_count(layer->inbound_nodes) > 0)
        layer->inbound_nodes = own_calls(k, layer->inbound_nodes);
    for (size_t i = 0; i < tn_json_count(layer->inbound_nodes); i++) {
        tn_keras_leaves inputs = inputs_of(k, layer, tn_json_item(layer->inbound_nodes, i));
        if (!op && !(is_split && inputs.count == 2))
            return tn_keras_format(k, "raw_ops.%s", name);
        json_object *record = op ? rewrite_call(k, op, inputs, attributes) : rewrite_split(k, inputs, attributes);
        if (record) /* or the build has failed */
            json_object_array_put_idx(layer->inbound_nodes, i, record);
    }
    return op && op->function ? op->function : name;
}
