/* The integer forms of operators that have no weights. */
#include "compiler/graph/ops/functions.h"
#include "compiler/graph/regions.h"
#include "compiler/transform/passes/integers.h"

#include <math.h>

/* ---- Any formula of one tensor is a table ---- */

/* Bounds the search, in which a shared term counts each time that it is read. */
#define MAX_FORMULA_TERMS 64

typedef struct formula {
    const tn_value *variable; /* a dequantised tensor */
    int terms;
} formula;

static bool is_number(const tn_value *value)
{
    return tn_element_count(&value->type) == 1 && (value->data || value->from_constants);
}

static bool find_variable(formula *f, const tn_value *value) /* NOLINT(misc-no-recursion) */
{
    tn_coding coding;
    if (is_number(value))
        return true;
    if (tn_source_coding(value, &coding)) {
        f->variable = f->variable ? f->variable : value;
        return f->variable->producer->inputs[0] == value->producer->inputs[0];
    }
    const tn_node *node = tn_producer(value, TN_OP_ELEMENTWISE);
    if (!node || ++f->terms > MAX_FORMULA_TERMS)
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (!find_variable(f, node->inputs[i]))
            return false;
    return true;
}

/* The builder folds the formula when a constant takes the variable's place. */
static tn_value *substitute(tn_builder *b, tn_value *value, tn_value *numbers) /* NOLINT(misc-no-recursion) */
{
    if (is_number(value))
        return tn_reshape(b, tn_fold_dequantized(b, value), TN_SCALAR);
    const tn_node *node = tn_producer(value, TN_OP_ELEMENTWISE);
    if (!node)
        return numbers;
    tn_value *inputs[3] = {0};
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = substitute(b, node->inputs[i], numbers);
    return tn_rebuild(b, node, &node->attrs, inputs);
}

tn_value *tn_fuse_table(tn_builder *b, tn_value *real, const tn_byte_target *target)
{
    formula f = {0};
    tn_coded x;
    if (!find_variable(&f, real) || !tn_match_coded(b, f.variable, &x))
        return NULL;
    tn_value *numbers = tn_fold_dequantized(b, tn_decode(b, tn_iota(b, TENON_UINT8, TN_BYTE_VALUES), x.coding));
    const tn_value *results = substitute(b, real, numbers);
    if (!results || !results->data)
        return NULL;
    uint8_t table[TN_BYTE_VALUES];
    for (int i = 0; i < TN_BYTE_VALUES; i++)
        table[i] = tn_encode_number(((const float *)results->data)[i], target);
    return tn_reshape(b, tn_map_bytes(b, x.bytes, table, TENON_UINT8), real->type.shape);
}

/* ---- Operators of their own ---- */

tn_value *tn_fuse_binary(tn_builder *b, const tn_node *node, const tn_byte_target *target)
{
    bool product = tn_is_function(node, TN_FN_MUL), difference = tn_is_function(node, TN_FN_SUB);
    tn_coded x, y;
    if (!tn_has_trait(node, TN_HAS_INT_BINARY) || !tn_match_coded(b, node->inputs[0], &x) ||
        !tn_match_coded(b, node->inputs[1], &y))
        return NULL;
    tn_int_binary_attrs attrs = {product, {x.coding.zero, y.coding.zero}, {0, 0}, target->rounding};
    double first = (double)x.coding.scale * (product ? y.coding.scale : 1) / target->scale;
    double second = (double)y.coding.scale * (difference ? -1 : 1) / target->scale;
    if (!tn_to_multiplier(first, &attrs.multipliers[0]) ||
        (!product && !tn_to_multiplier(second, &attrs.multipliers[1])))
        return NULL;
    return tn_int_binary(b, x.bytes, y.bytes, &attrs);
}

tn_value *tn_fuse_average(tn_builder *b, const tn_node *node, const tn_byte_target *target)
{
    tn_int_average_attrs attrs = {.rounding = target->rounding};
    const tn_window *window = tn_window_of(node);
    bool sum = !window && node->attrs.reduce.kind == TN_REDUCE_SUM;
    int64_t cells;
    if (window) {
        if (node->attrs.pool.kind != TN_POOL_AVERAGE || window->spatial > 2)
            return NULL;
        attrs.window = *window;
        cells = window->kernel[0] * (window->spatial == 2 ? window->kernel[1] : 1);
    } else {
        if (!sum && node->attrs.reduce.kind != TN_REDUCE_MEAN)
            return NULL;
        attrs.axes = node->attrs.reduce.axes;
        cells = tn_axes_product(&node->inputs[0]->type.shape, attrs.axes);
    }
    tn_coded x;
    if (tn_least(cells) < 1 || tn_most(cells) > TN_MAX_AVERAGED || (sum && tn_is_open(cells)) ||
        !tn_match_coded(b, node->inputs[0], &x) ||
        !tn_to_multiplier((double)x.coding.scale * (sum ? (double)cells : 1) / target->scale, &attrs.multiplier))
        return NULL;
    attrs.input_zero = x.coding.zero;
    return (window ? tn_int_average_pool : tn_int_mean)(b, x.bytes, &attrs);
}

/* What stands for exp(0). */
#define LARGEST_POWER 0x1p30

tn_value *tn_fuse_softmax(tn_builder *b, const tn_node *node)
{
    tn_value *real = node->inputs[0];
    double sharpness = 1;
    tn_match_scalar(real->producer, TN_FN_MUL, &real, &sharpness);
    tn_coded x;
    if (node->attrs.softmax.log || !(sharpness > 0 && isfinite(sharpness)) || !tn_match_coded(b, real, &x))
        return NULL;
    uint32_t powers[TN_BYTE_VALUES];
    for (int i = 0; i < TN_BYTE_VALUES; i++)
        powers[i] = (uint32_t)rint(exp(-i * sharpness * x.coding.scale) * LARGEST_POWER);
    return tn_int_softmax(b, x.bytes, tn_constant(b, TENON_UINT32, TN_SHAPE(TN_BYTE_VALUES), powers),
                          node->attrs.softmax.axis);
}

/* ---- Float32 operators that are exact on small whole numbers, in whatever order they sum ---- */

/* Coarse weights move a result by up to half a step of the input for each axis, which a multiplier magnifies. */
#define MAX_RESIZE_MULTIPLIER 2

static tn_value *centred(tn_builder *b, tn_value *bytes, const tn_coded *x)
{
    return tn_decode(b, bytes, (tn_coding){1, x->coding.zero});
}

static tn_value *round_scaled(tn_builder *b, tn_value *exact, float multiplier, const tn_byte_target *target)
{
    return tn_encode(b, tn_with_scalar(b, TN_FN_MUL, exact, multiplier), &(tn_byte_target){1, target->rounding});
}

tn_value *tn_fuse_resize(tn_builder *b, const tn_node *node, const tn_byte_target *target)
{
    tn_resize_attrs resize = node->attrs.resize;
    tn_coded x;
    float multiplier;
    if (!tn_resizes_linearly(node) || !tn_match_coded(b, node->inputs[0], &x) ||
        !tn_to_multiplier((double)x.coding.scale / target->scale, &multiplier) || multiplier > MAX_RESIZE_MULTIPLIER)
        return NULL;
    resize.coarse_weights = true;
    return round_scaled(b, tn_resize(b, centred(b, x.bytes, &x), &resize), multiplier, target);
}

/* ---- A product that is quantised takes the division by the scale into its smaller factor ---- */

static bool has_integer_input(const tn_value *value)
{
    const tn_node *node = value->producer;
    for (int distance = 0; node && distance < 4 && node->op == TN_OP_ELEMENTWISE; distance++)
        node = node->inputs[node->input_count == 2 && (node->inputs[0]->data || node->inputs[0]->from_constants)]
                   ->producer;
    return node && (node->op == TN_OP_CONV || node->op == TN_OP_MATMUL) && node->inputs[1]->from_constants &&
           tn_producer(node->inputs[0], TN_OP_DEQUANTIZE);
}

tn_value *tn_fuse_scaling(tn_builder *b, const tn_node *node, const tn_byte_target *target)
{
    tn_value *x = node->outputs[0], *factor = NULL;
    for (int side = 0; tn_is_function(node, TN_FN_MUL) && side < 2; side++) {
        if (tn_same_shape(&node->inputs[side]->type.shape, &x->type.shape) &&
            tn_most_elements(node->inputs[1 - side]) < tn_most_elements(x)) {
            x = node->inputs[side];
            factor = tn_fold_dequantized(b, node->inputs[1 - side]);
            break;
        }
    }
    tn_coded coded = {.coding.scale = 1};
    const bool is_coded = factor && tn_match_coded(b, x, &coded),
               is_vector = factor && factor->data && tn_most_elements(factor) > 1;
    float multiplier;
    if (!(is_coded || is_vector || has_integer_input(x)) || target->scale == 1 ||
        !tn_to_multiplier((double)coded.coding.scale / target->scale, &multiplier) ||
        (factor && factor->data && !tn_magnitudes_within(factor, 0x1p-60, 0x1p60)))
        return NULL;
    factor = factor ? tn_with_scalar(b, TN_FN_MUL, factor, multiplier) : tn_scalar(b, TENON_FLOAT32, multiplier);
    x = is_coded ? centred(b, coded.bytes, &coded) : x;
    return tn_encode(b, tn_mul(b, x, factor), &(tn_byte_target){1, target->rounding});
}

static tn_value *centred_part(tn_builder *b, tn_value *part, int operand, const void *operands)
{
    return centred(b, part, (const tn_coded *)operands + operand);
}

tn_value *tn_fuse_activation_product(tn_builder *b, const tn_node *node, const tn_byte_target *target)
{
    const tn_shape *left = &node->inputs[0]->type.shape;
    int64_t depth = tn_most(left->dims[left->rank - 1]);
    tn_coded x, y;
    float multiplier;
    if (node->inputs[2] || depth > INT32_MAX / (UINT8_MAX * UINT8_MAX) || !tn_match_coded(b, node->inputs[0], &x) ||
        !tn_match_coded(b, node->inputs[1], &y) ||
        !tn_to_multiplier((double)x.coding.scale * y.coding.scale / target->scale, &multiplier))
        return NULL;
    tn_value *sum = tn_exact_product(b, x.bytes, y.bytes, centred_part, (const tn_coded[]){x, y});
    return round_scaled(b, tn_cast(b, sum, TENON_FLOAT32), multiplier, target);
}

static bool is_centred(const tn_value *value)
{
    tn_coding coding;
    return tn_source_coding(value, &coding) && coding.scale == 1;
}

static bool is_exact(const tn_node *node)
{
    if (node->op != TN_OP_MATMUL)
        return node->op == TN_OP_RESIZE && node->attrs.resize.coarse_weights;
    int constants = 0, centred = 0;
    for (int i = 0; i < 2; i++) {
        constants += node->inputs[i] && node->inputs[i]->data;
        centred += is_centred(node->inputs[i]);
    }
    return centred && centred + constants == 2 && !node->inputs[2];
}

/* Such a node has float operands in the graph, but its step reads integers. */
static bool reads_integers(const tn_node *node)
{
    if (node->op == TN_OP_RECURRENT)
        return node->attrs.recurrent.may_round_rows;
    if (node->op == TN_OP_CONV || node->op == TN_OP_CONV_TRANSPOSE || node->op == TN_OP_MATMUL)
        return tn_fused_producer(node->inputs[0], TN_OP_ROUND_BLOCKS) || tn_takes_shorts(node);
    return tn_is_function(node, TN_FN_MUL) && is_centred(node->inputs[0]);
}

bool tn_runs_in_float(const tn_node *node)
{
    bool reads_float = false;
    for (int i = 0; i < node->input_count; i++)
        reads_float |= node->inputs[i] && tn_is_float(node->inputs[i]->type.dtype);
    bool converts = node->op == TN_OP_QUANTIZE || node->op == TN_OP_CAST || node->op == TN_OP_DECOMPRESS ||
                    node->op == TN_OP_ROUND_BLOCKS;
    if (!reads_float || converts || tn_is_marker(node) || node->op == TN_OP_INT_CONV || tn_only_copies(node) ||
        is_exact(node) || reads_integers(node))
        return false;
    const tn_value *factor = tn_is_function(node, TN_FN_MUL) ? node->inputs[1] : NULL;
    const tn_node *scaled = factor && factor->data && node->inputs[0] ? node->inputs[0]->producer : NULL;
    bool sums_parts = scaled && scaled->op == TN_OP_CAST && scaled->inputs[0]->type.dtype == TENON_INT32;
    return !(scaled && scaled->layer == node->layer && (sums_parts || is_exact(scaled)));
}
