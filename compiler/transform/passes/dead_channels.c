/* Removes the channels of an integer graph that are constant, or on which no result depends.
 *
 * A convolution starts a set of channels. They pass through operators that treat each channel by itself, and end in
 * other convolutions. All the tensors on the way lose the same channels, and so do the two sides of a sum.
 *
 * One sweep forwards finds bounds on each channel's bytes, and one backwards finds the channels that are needed. A
 * convolution then takes each input that it loses to be at its lower bound, and adds that to its bias. So every channel
 * that remains stays within its bounds: a constant one keeps its value, even if it has lost inputs. */
#include "compiler/graph/ops/definition.h"
#include "compiler/graph/rewrite.h"
#include "compiler/transform/passes/integers.h"

#include <float.h>

/* Wider tensors are left alone, which bounds the time and memory that a node without weights takes. */
#define MAX_CHANNELS 16384

typedef struct bounds {
    int64_t low, high;
} bounds;

typedef struct channel {
    uint8_t low, high;
    bool needed; /* a result depends on it, and not just through a bias */
} channel;

/* The channels that several tensors share. Sets are joined as in union-find. */
typedef struct channel_set {
    struct channel_set *parent;
    int64_t count, kept_count;
    bool *kept;
} channel_set;

/* Position i along `axis` holds channel i / run % count. Only after a reshape is the axis longer than the count. */
typedef struct tensor {
    channel_set *set; /* NULL unless its channels can be removed */
    int axis;
    int64_t run;
    channel *channels;
    tn_value *narrowed; /* the value without its dead channels */
} tensor;

typedef struct analysis {
    tn_arena arena;
    tensor *tensors; /* by value id */
    uint32_t count;
} analysis;

static tensor *tensor_of(const analysis *a, const tn_value *value)
{
    return value && value->id < a->count && a->tensors[value->id].set ? &a->tensors[value->id] : NULL;
}

static channel_set *set_of(const tensor *t)
{
    channel_set *set = t->set;
    for (; set->parent; set = set->parent)
        if (set->parent->parent)
            set->parent = set->parent->parent;
    return set;
}

static int64_t channel_at(const tensor *t, int64_t position)
{
    return position / t->run % t->set->count;
}

static bool is_constant(channel c)
{
    return c.low == c.high;
}

/* Whether a window may have taps that meet no cell of the input. */
static bool is_padded(const tn_node *node)
{
    const tn_window *window = tn_window_of(node);
    bool padded = tn_is_transposed_conv(node);
    for (int s = 0; window && s < window->spatial; s++)
        padded |= window->pad_before[s] || window->pad_after[s];
    return padded;
}

/* Shared weights would have to be copied for each reader, so they stay as they are. */
static bool has_own_filters(const tn_node *node)
{
    return node->op == TN_OP_INT_CONV && node->inputs[1]->uses == 1;
}

static bool mixes_channels(const tn_node *node)
{
    return has_own_filters(node) && tn_conv_of(node)->groups == 1;
}

/* The input of a window, or NULL if its channels are unknown or lie along another axis. */
static tensor *window_input(const analysis *a, const tn_node *node)
{
    tensor *x = tensor_of(a, node->inputs[0]);
    return x && x->axis == tn_channel_axis(tn_window_of(node)) ? x : NULL;
}

/* ---- Bounds. Rounding is monotonic, so the extremes of an operator's sum give those of its result ---- */

static const channel any_byte = {.high = UINT8_MAX};

/* Less the zero point, which is also what padding holds. */
static bounds centred(channel c, int32_t zero, bool padded)
{
    return (bounds){padded && c.low > zero ? 0 : c.low - zero, padded && c.high < zero ? 0 : c.high - zero};
}

static void include(channel *c, uint8_t byte)
{
    c->low = byte < c->low ? byte : c->low;
    c->high = byte > c->high ? byte : c->high;
}

static channel rounded(const float *reals, int count, tn_rounding rounding)
{
    channel c = {.low = UINT8_MAX};
    for (int i = 0; i < count; i++)
        include(&c, tn_encode_number(reals[i], &(tn_byte_target){1, rounding}));
    return c;
}

static channel scaled(bounds sum, float multiplier, tn_rounding rounding)
{
    if (sum.low < INT32_MIN || sum.high > INT32_MAX) /* it may wrap */
        return any_byte;
    return rounded((float[]){(float)sum.low * multiplier, (float)sum.high * multiplier}, 2, rounding);
}

/* `inputs` has the centred bounds of the `depth` channels that the filter reads. */
static channel bound_filter(const tn_node *node, int64_t filter, const bounds *inputs, int64_t depth)
{
    const tn_shape *shape = tn_input_shape(node, 1);
    int64_t taps = tn_shape_product(shape, 2, shape->rank), bias = ((const int32_t *)node->inputs[2]->data)[filter];
    const int16_t *weights = (const int16_t *)node->inputs[1]->data + filter * depth * taps;
    bounds sum = {bias, bias};
    for (int64_t i = 0; i < depth; i++) {
        int64_t positive = 0, negative = 0;
        for (int64_t tap = 0; tap < taps; tap++, weights++) {
            positive += *weights > 0 ? *weights : 0;
            negative += *weights < 0 ? *weights : 0;
        }
        sum.low += positive * inputs[i].low + negative * inputs[i].high;
        sum.high += positive * inputs[i].high + negative * inputs[i].low;
    }
    return scaled(sum, ((const float *)node->inputs[3]->data)[filter], node->attrs.int_conv.rounding);
}

static channel bound_binary(const tn_int_binary_attrs *binary, channel x, channel y)
{
    float corners[4];
    for (int i = 0; i < 4; i++) {
        float u = (float)((i / 2 ? x.high : x.low) - binary->zeros[0]);
        float v = (float)((i % 2 ? y.high : y.low) - binary->zeros[1]);
        /* Statements of their own, so that no compiler fuses a product with the sum. */
        float first = (binary->product ? u * v : u) * binary->multipliers[0];
        float second = binary->product ? 0 : v * binary->multipliers[1];
        corners[i] = first + second;
    }
    return rounded(corners, 4, binary->rounding);
}

static channel bound_average(const tn_node *node, channel x)
{
    const tn_int_average_attrs *average = &node->attrs.int_average;
    const tn_window *window = tn_window_of(node);
    int64_t cells = window ? 1 : tn_axes_product(tn_input_shape(node, 0), average->axes);
    for (int s = 0; window && s < window->spatial; s++)
        cells *= window->kernel[s];
    bool padded = is_padded(node); /* then the sum may be divided by as little as 1 */
    bounds cell = centred(x, average->input_zero, padded);
    if (tn_is_open(cells)) { /* the count cancels, apart from its roundings */
        float low = (float)cell.low * average->multiplier, high = (float)cell.high * average->multiplier;
        const float less = 1 - 4 * FLT_EPSILON, more = 1 + 4 * FLT_EPSILON;
        return rounded((float[]){low * less, low * more, high * less, high * more}, 4, average->rounding);
    }
    return scaled((bounds){cell.low * cells, cell.high * cells}, average->multiplier / (float)(padded ? 1 : cells),
                  average->rounding);
}

static channel bound_lookup(const uint8_t *table, channel x)
{
    channel c = {.low = UINT8_MAX};
    for (int byte = x.low; byte <= x.high; byte++)
        include(&c, table[byte]);
    return c;
}

/* Channel i of the result of a node that treats each channel by itself. */
static channel bound_channel(const analysis *a, const tn_node *node, int64_t i)
{
    channel x = tensor_of(a, node->inputs[0])->channels[i];
    switch (node->op) {
    case TN_OP_INT_CONV: {
        bounds input = centred(x, node->attrs.int_conv.input_zero, is_padded(node));
        return bound_filter(node, i, &input, 1);
    }
    case TN_OP_INT_BINARY:
        return bound_binary(&node->attrs.int_binary, x, tensor_of(a, node->inputs[1])->channels[i]);
    case TN_OP_INT_AVERAGE_POOL:
    case TN_OP_INT_MEAN:
        return bound_average(node, x);
    case TN_OP_LOOKUP:
        return bound_lookup(node->inputs[1]->data, x);
    case TN_OP_POOL: /* a window with no real cell gives 0 */
        return (channel){.low = is_padded(node) ? 0 : x.low, .high = x.high};
    default:
        return x;
    }
}

/* ---- Forwards: where the channels lie ---- */

/* False if the reshape splits the channels over several axes. */
static bool follow_reshape(const tn_node *node, tensor *t)
{
    const tn_shape *from = tn_input_shape(node, 0), *to = tn_result_shape(node);
    int64_t stride = tn_size_mul(t->run, tn_shape_product(from, t->axis + 1, from->rank));
    for (t->axis = 0; t->axis < to->rank; t->axis++) {
        int64_t step = tn_shape_product(to, t->axis + 1, to->rank);
        t->run = tn_size_div(stride, step);
        if (!tn_is_open(t->run) && tn_size_mul(t->run, step) == stride &&
            tn_size_mod(to->dims[t->axis], t->run * t->set->count) == 0)
            return true;
    }
    return false;
}

/* Whether both operands have their channels in the same places. */
static bool operands_agree(const analysis *a, const tn_node *node)
{
    const tensor *x = tensor_of(a, node->inputs[0]), *y = tensor_of(a, node->inputs[1]);
    const tn_shape *first = tn_input_shape(node, 0), *second = tn_input_shape(node, 1);
    return y && first->rank == second->rank && x->axis == y->axis && x->run == y->run &&
           x->set->count == y->set->count && first->dims[x->axis] == second->dims[x->axis];
}

/* Whether the node treats each channel by itself. If so, moves `t` from its first input to its result. */
static bool follow_channels(const analysis *a, const tn_node *node, tensor *t)
{
    int64_t count = t->set->count;
    switch (node->op) {
    case TN_OP_INT_CONV:
        return has_own_filters(node) && window_input(a, node) && tn_conv_of(node)->groups == count &&
               tn_input_shape(node, 1)->dims[0] == count && tn_input_shape(node, 1)->dims[1] == 1;
    case TN_OP_POOL:
    case TN_OP_INT_AVERAGE_POOL:
        return window_input(a, node) != NULL;
    case TN_OP_INT_MEAN:
        return !(node->attrs.int_average.axes >> t->axis & 1);
    case TN_OP_REDUCE:
        return tn_reduces_to_extreme(node) && !(node->attrs.reduce.axes >> t->axis & 1);
    case TN_OP_INT_BINARY:
        return operands_agree(a, node);
    case TN_OP_LOOKUP:
        return true;
    case TN_OP_RESHAPE:
        return follow_reshape(node, t);
    case TN_OP_TRANSPOSE: {
        int axis = 0;
        while (node->attrs.permutation.dims[axis] != t->axis)
            axis++;
        t->axis = axis;
        return true;
    }
    default:
        return false;
    }
}

/* These two return false when memory runs out. */
static bool start_channels(analysis *a, const tn_node *node, tensor *y)
{
    int64_t count = tn_input_shape(node, 1)->dims[0], depth = tn_input_shape(node, 1)->dims[1];
    if (count > MAX_CHANNELS)
        return true;
    channel_set *set = TN_NEW(&a->arena, channel_set, 1);
    bool *kept = TN_NEW(&a->arena, bool, count);
    channel *channels = TN_NEW(&a->arena, channel, count);
    bounds *inputs = TN_NEW(&a->arena, bounds, depth);
    if (!set || !kept || !channels || !inputs)
        return false;
    const tensor *x = window_input(a, node);
    for (int64_t i = 0; i < depth; i++)
        inputs[i] =
            centred(x ? x->channels[channel_at(x, i)] : any_byte, node->attrs.int_conv.input_zero, is_padded(node));
    for (int64_t i = 0; i < count; i++)
        channels[i] = bound_filter(node, i, inputs, depth);
    *set = (channel_set){.count = count, .kept = kept};
    *y = (tensor){.set = set, .axis = tn_channel_axis(tn_window_of(node)), .run = 1, .channels = channels};
    return true;
}

static bool find_channels(analysis *a, const tn_node *node)
{
    const tn_value *result = node->output_count == 1 ? node->outputs[0] : NULL;
    if (!result || result->type.dtype != TENON_UINT8 || !tn_element_count(&result->type))
        return true;
    if (mixes_channels(node))
        return start_channels(a, node, &a->tensors[result->id]);
    const tensor *x = node->input_count ? tensor_of(a, node->inputs[0]) : NULL;
    tensor y = x ? *x : (tensor){0};
    if (!x || !follow_channels(a, node, &y))
        return true;
    y.channels = TN_NEW(&a->arena, channel, y.set->count);
    if (!y.channels)
        return false;
    for (int64_t i = 0; i < y.set->count; i++)
        y.channels[i] = bound_channel(a, node, i);
    a->tensors[result->id] = y;
    const tensor *other = node->op == TN_OP_INT_BINARY ? tensor_of(a, node->inputs[1]) : NULL;
    if (other && set_of(other) != set_of(x))
        set_of(other)->parent = set_of(x);
    return true;
}

/* ---- Backwards: which channels are needed ---- */

static bool needs_inputs(const tensor *y, int64_t i)
{
    return !y || (y->channels[i].needed && !is_constant(y->channels[i]));
}

/* Channel i of the node's result needs channel i of x. `y` is NULL if all do. */
static void need_channels(tensor *x, const tensor *y)
{
    for (int64_t i = 0; x && i < x->set->count; i++)
        x->channels[i].needed |= needs_inputs(y, i);
}

/* A constant input adds the same to every position, and so can join the bias, unless padding differs from it. */
static void need_columns(const tn_node *node, tensor *x, const tensor *y)
{
    const tn_shape *shape = tn_input_shape(node, 1);
    const int16_t *weights = node->inputs[1]->data;
    int64_t taps = tn_shape_product(shape, 2, shape->rank);
    bool padded = is_padded(node);
    for (int64_t i = 0; i < shape->dims[1]; i++) {
        channel *c = &x->channels[channel_at(x, i)];
        bounds input = centred(*c, node->attrs.int_conv.input_zero, padded);
        for (int64_t filter = 0; input.low != input.high && !c->needed && filter < shape->dims[0]; filter++)
            for (int64_t tap = 0; needs_inputs(y, filter) && tap < taps; tap++)
                c->needed |= weights[(filter * shape->dims[1] + i) * taps + tap] != 0;
    }
}

static void find_needs(const analysis *a, const tn_node *node)
{
    const tensor *y = node->output_count ? tensor_of(a, node->outputs[0]) : NULL;
    bool mixes = mixes_channels(node);
    if (mixes && window_input(a, node))
        need_columns(node, window_input(a, node), y);
    else
        for (int i = 0; i < node->input_count; i++)
            need_channels(tensor_of(a, node->inputs[i]), mixes ? NULL : y);
}

static void keep(channel_set *set, int64_t i)
{
    set->kept_count += !set->kept[i];
    set->kept[i] = true;
}

/* Keeps the channels that any tensor of a set needs, and then others until their count is a positive multiple. */
static void choose_channels(const analysis *a, int multiple)
{
    for (const tensor *t = a->tensors; t < a->tensors + a->count; t++)
        for (int64_t i = 0; t->set && i < t->set->count; i++)
            if (t->channels[i].needed)
                keep(set_of(t), i);
    for (const tensor *t = a->tensors; t < a->tensors + a->count; t++) {
        channel_set *set = t->set ? set_of(t) : NULL;
        for (int64_t i = 0; set && i < set->count && (!set->kept_count || set->kept_count % multiple); i++)
            keep(set, i);
    }
}

/* ---- Rewriting ---- */

/* `t`, or NULL if it keeps all its channels. */
static tensor *if_narrower(tensor *t)
{
    return t && set_of(t)->kept_count < t->set->count ? t : NULL;
}

static bool is_kept(const tensor *t, int64_t position)
{
    return !t || set_of(t)->kept[channel_at(t, position)];
}

static int64_t kept_length(const tensor *t, int64_t length)
{
    return t ? tn_size_mul(tn_size_div(length, t->set->count), set_of(t)->kept_count) : length;
}

/* `x` says which of each filter's inputs remain, and `y` which filters. Either is NULL if all do. */
static tn_value *narrow_conv(tn_builder *b, const tn_node *node, tn_value *input, const tensor *x, const tensor *y)
{
    const tn_shape *shape = tn_input_shape(node, 1);
    tn_shape narrow = *shape;
    narrow.dims[0] = kept_length(y, shape->dims[0]);
    narrow.dims[1] = kept_length(x, shape->dims[1]);
    void *data[3];
    tn_value *weights = tn_blank_constant(b, TENON_INT16, narrow, &data[0]);
    tn_value *bias = tn_blank_constant(b, TENON_INT32, TN_SHAPE(narrow.dims[0]), &data[1]);
    tn_value *multipliers = tn_blank_constant(b, TENON_FLOAT32, TN_SHAPE(narrow.dims[0]), &data[2]);
    if (!weights || !bias || !multipliers)
        return NULL;
    tn_int_conv_attrs attrs = node->attrs.int_conv;
    int64_t taps = tn_shape_product(shape, 2, shape->rank);
    int16_t *to = data[0];
    for (int64_t filter = 0, place = 0; filter < shape->dims[0]; filter++) {
        if (!is_kept(y, filter))
            continue;
        const int16_t *from = (const int16_t *)node->inputs[1]->data + filter * shape->dims[1] * taps;
        uint32_t sum = ((const uint32_t *)node->inputs[2]->data)[filter]; /* it wraps, as the operator's does */
        for (int64_t i = 0; i < shape->dims[1]; i++, from += taps) {
            if (is_kept(x, i)) {
                memcpy(to, from, (size_t)taps * sizeof *to);
                to += taps;
                continue;
            }
            for (int64_t tap = 0; tap < taps; tap++)
                sum += (uint32_t)(from[tap] * (x->channels[channel_at(x, i)].low - attrs.input_zero));
        }
        ((uint32_t *)data[1])[place] = sum;
        ((float *)data[2])[place++] = ((const float *)node->inputs[3]->data)[filter];
    }
    attrs.conv.groups = attrs.conv.groups == 1 ? 1 : narrow.dims[0];
    return tn_int_conv(b, input, weights, bias, multipliers, &attrs);
}

static tn_value *narrow_node(tn_builder *b, const analysis *a, const tn_node *node, const tensor *x, const tensor *y)
{
    tn_value *inputs[2] = {x ? x->narrowed : node->inputs[0], node->input_count > 1 ? node->inputs[1] : NULL};
    if (node->op == TN_OP_INT_CONV)
        return narrow_conv(b, node, inputs[0], mixes_channels(node) ? x : NULL, y);
    tn_attrs attrs = node->attrs;
    if (node->op == TN_OP_RESHAPE)
        attrs.shape.dims[y->axis] = kept_length(y, attrs.shape.dims[y->axis]);
    if (node->op == TN_OP_INT_BINARY)
        inputs[1] = tensor_of(a, inputs[1])->narrowed;
    return tn_rebuild(b, node, &attrs, inputs);
}

/* A replacement must keep its type. So the narrower nodes are built beside the old ones, which fall away when the
 * convolutions at the end, whose results stay whole, are replaced. */
static bool narrow(tn_builder *b, const tn_node *node, tn_value **results, void *context)
{
    const analysis *a = context;
    tensor *x = node->input_count ? if_narrower(tensor_of(a, node->inputs[0])) : NULL;
    tensor *y = if_narrower(tensor_of(a, node->outputs[0]));
    if (y)
        y->narrowed = narrow_node(b, a, node, x, y);
    else if (x)
        results[0] = narrow_conv(b, node, x->narrowed, x, NULL);
    return results[0] != NULL;
}

static tenon_status remove_channels(analysis *a, tn_graph *graph, int multiple, tenon_error *error)
{
    a->count = graph->value_count;
    a->tensors = TN_NEW(&a->arena, tensor, a->count);
    if (!a->tensors)
        return tn_out_of_memory(error);
    for (size_t i = 0; i < graph->nodes.count; i++)
        if (!find_channels(a, graph->nodes.items[i]))
            return tn_out_of_memory(error);
    for (size_t i = 0; i < graph->outputs.count; i++)
        need_channels(tensor_of(a, graph->outputs.items[i].value), NULL);
    for (size_t i = 0; i < graph->states.count; i++)
        need_channels(tensor_of(a, graph->states.items[i].next), NULL);
    for (size_t i = graph->nodes.count; i-- > 0;)
        find_needs(a, graph->nodes.items[i]);
    choose_channels(a, multiple);
    return tn_rewrite(graph, narrow, a, error);
}

tenon_status tn_remove_dead_channels(tn_graph *graph, int multiple, tenon_error *error)
{
    if (!tn_graph_has(graph, TN_OP_INT_CONV))
        return TENON_OK;
    tn_ensure_swept(graph);
    analysis a = {0};
    tenon_status status = remove_channels(&a, graph, multiple, error);
    tn_arena_free(&a.arena);
    return status;
}
