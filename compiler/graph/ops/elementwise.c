/* Operators that map each element on its own: the functions, and casts. */
#include "compiler/graph/ops/functions.h"
#include "compiler/graph/ops/walk.h"

#include <math.h>

/* ---- Reading the table of functions ---- */

const char *tn_function_name(tn_function function)
{
    return tn_function_definition_of(function)->name;
}

int tn_function_parameter_count(tn_function function)
{
    return (unsigned)function < TN_FN_COUNT ? tn_function_definition_of(function)->parameters : 0;
}

bool tn_has_trait(const tn_node *node, tn_function_trait trait)
{
    return node->op == TN_OP_ELEMENTWISE && tn_function_definition_of(node->attrs.elementwise.function)->traits & trait;
}

bool tn_table_span(const tn_node *node, tn_interval *span)
{
    if (node->op != TN_OP_ELEMENTWISE)
        return false;
    const tn_function_definition *f = tn_function_definition_of(node->attrs.elementwise.function);
    *span = f->table_for ? f->table_for(&node->attrs.elementwise) : f->table;
    return f->table_for || span->low < span->high;
}

tenon_status tn_check_function(tn_inference *c, const tn_elementwise_attrs *attrs, int arity, tenon_dtype dtype)
{
    TN_TRY(tn_check_range(c, "the function", attrs->function, 0, TN_FN_COUNT - 1));
    const tn_function_definition *f = tn_function_definition_of(attrs->function);
    if (arity != tn_operand_count(attrs->function))
        return tn_invalid(c, "%s cannot take %d inputs", f->name, arity);
    const float parameters[] = {attrs->alpha, attrs->beta};
    for (int i = 0; i < 2; i++)
        if (isnan(parameters[i]) || (isinf(parameters[i]) && attrs->function != TN_FN_CLAMP))
            return tn_invalid(c, "%s cannot have a parameter of %g", f->name, parameters[i]);
    return tn_check_dtype(c, f->name, dtype, f->dtypes);
}

void tn_describe_function(const tn_elementwise_attrs *attrs, tn_buffer *text)
{
    const tn_function_definition *f = tn_function_definition_of(attrs->function);
    tn_buffer_format(text, " %s", f->name);
    if (f->parameters > 0)
        tn_buffer_format(text, " alpha=%.9g", attrs->alpha);
    if (f->parameters > 1)
        tn_buffer_format(text, " beta=%.9g", attrs->beta);
}

void tn_apply_function(const tn_elementwise_attrs *attrs, tenon_dtype dtype, tn_number *x, const tn_number *y,
                       const tn_number *z, int64_t count)
{
    const tn_function_definition *f = tn_function_definition_of(attrs->function);
    if (attrs->function == TN_FN_SELECT) {
        for (int64_t i = 0; i < count; i++)
            x[i] = x[i].integer ? y[i] : z[i];
    } else if (!tn_is_float(dtype)) {
        tn_integer_operands v = {.is_signed = tn_is_signed(dtype), .is_bool = dtype == TENON_BOOL};
        for (int64_t i = 0; i < count; i++) {
            v.x = (uint64_t)x[i].integer;
            v.y = (uint64_t)y[i].integer;
            x[i].integer = (int64_t)f->integer(&v);
        }
    } else {
        tn_real_operands v = {.alpha = attrs->alpha, .beta = attrs->beta};
        for (int64_t i = 0; i < count; i++) {
            v.x = x[i].real;
            v.y = y[i].real;
            x[i].real = f->real ? f->real(&v) : f->library(v.x);
        }
    }
}

double tn_activate(const tn_elementwise_attrs *attrs, double x)
{
    tn_number number = {.real = x};
    tn_apply_function(attrs, TENON_FLOAT64, &number, &number, &number, 1);
    return number.real;
}

tn_number tn_combine(tn_function function, tenon_dtype dtype, tn_number x, tn_number y)
{
    tn_apply_function(&(tn_elementwise_attrs){.function = function}, dtype, &x, &y, &y, 1);
    return x;
}

/* ---- The operators ---- */

/* Elements widened at a time. */
#define CHUNK 256

static int64_t chunk_size(int64_t left)
{
    return left < CHUNK ? left : CHUNK;
}

/* The type that a function works in: the last input's, since a selection's first is its condition. */
static tenon_dtype operand_dtype(const tn_node *node)
{
    return tn_input_type(node, node->input_count - 1)->dtype;
}

static tenon_status elementwise_infer(tn_inference *c)
{
    const tn_node *node = c->node;
    tn_function function = node->attrs.elementwise.function;
    TN_TRY(tn_check_function(c, &node->attrs.elementwise, node->input_count, operand_dtype(node)));
    if (node->input_count > 1)
        TN_TRY(tn_check_same_dtype(c, node->input_count - 2, node->input_count - 1));
    if (function == TN_FN_SELECT)
        TN_TRY(tn_check_input(c, 0, "the condition", TENON_BOOL, *tn_input_shape(node, 0)));
    tn_type *result = &c->results[0];
    for (int i = 1; i < node->input_count; i++)
        if (!tn_broadcast_shapes(&result->shape, tn_input_shape(node, i), &result->shape))
            return tn_invalid(c, "shapes %s and %s cannot be broadcast together", tn_shape_text(&result->shape).text,
                              tn_shape_text(tn_input_shape(node, i)).text);
    for (int i = 0; i < node->input_count; i++)
        TN_TRY(tn_check_broadcast(c, i, &result->shape));
    result->dtype = tn_has_trait(node, TN_COMPARES) ? TENON_BOOL : operand_dtype(node);
    return TENON_OK;
}

static tenon_status check_divisors(const tn_evaluation *e)
{
    tenon_dtype dtype = operand_dtype(e->node);
    if (tn_is_float(dtype) || !tn_has_trait(e->node, TN_DIVIDES))
        return TENON_OK;
    int64_t count = tn_element_count(tn_input_type(e->node, 1));
    for (int64_t i = 0; i < count; i++)
        if (tn_load_integer(dtype, e->inputs[1], i) == 0)
            return tn_fail(e->error, TENON_BAD_DATA, "integer division by zero");
    return TENON_OK;
}

static tenon_status elementwise_evaluate(const tn_evaluation *e)
{
    TN_TRY(check_divisors(e));
    const tn_node *node = e->node;
    const tn_type *result = &node->outputs[0]->type;
    tenon_dtype dtype = operand_dtype(node);
    tn_strides strides[TN_MAX_WALKED];
    for (int k = 0; k < node->input_count; k++)
        strides[k] = tn_dense_strides(tn_input_shape(node, k), result->shape.rank);
    tn_number operands[3][CHUNK] = {0};
    int64_t written = 0;
    for (tn_walk w = tn_walk_start(&result->shape, strides, node->input_count); !w.done; tn_walk_next(&w)) {
        for (int64_t done = 0; done < w.length; done += CHUNK) {
            int64_t count = chunk_size(w.length - done);
            for (int k = 0; k < node->input_count; k++)
                tn_load_numbers(tn_input_type(node, k)->dtype, e->inputs[k], w.offsets[k] + done * w.steps[k],
                                w.steps[k], count, operands[k]);
            tn_apply_function(&node->attrs.elementwise, dtype, operands[0], operands[1], operands[2], count);
            tn_store_numbers(result->dtype, e->results[0], written, count, dtype, operands[0]);
            written += count;
        }
    }
    return TENON_OK;
}

static void elementwise_describe(const tn_node *node, tn_buffer *text)
{
    tn_describe_function(&node->attrs.elementwise, text);
}

static bool elementwise_is_identity(const tn_node *node)
{
    const tn_elementwise_attrs *attrs = &node->attrs.elementwise;
    return attrs->function == TN_FN_IDENTITY ||
           (attrs->function == TN_FN_CLAMP && attrs->alpha == -INFINITY && attrs->beta == INFINITY);
}

static tn_role elementwise_role(const tn_node *node)
{
    tn_interval span;
    return tn_table_span(node, &span) || tn_has_trait(node, TN_HAS_INT_BINARY) ? TN_ROLE_ARITHMETIC : TN_ROLE_FLOAT;
}

static unsigned elementwise_onnx_types(const tn_node *node)
{
    return tn_function_definition_of(node->attrs.elementwise.function)->onnx.types;
}

const tn_op_definition tn_elementwise_op = {
    .name = "elementwise",
    .required_inputs = 1,
    .variadic = true,
    .infer = elementwise_infer,
    .evaluate = elementwise_evaluate,
    .describe = elementwise_describe,
    .is_identity = elementwise_is_identity,
    .permute = tn_permute_nothing,
    .role = elementwise_role,
    .onnx_types_for = elementwise_onnx_types,
};

/* Of a quantised tensor, this gives the stored integers. */
static tenon_status cast_infer(tn_inference *c)
{
    c->results[0].dtype = c->node->attrs.dtype;
    c->results[0].quant = NULL;
    return TENON_OK;
}

static tenon_status cast_evaluate(const tn_evaluation *e)
{
    const tn_type *input = tn_input_type(e->node, 0);
    int64_t total = tn_element_count(input);
    tn_number numbers[CHUNK];
    for (int64_t done = 0; done < total; done += CHUNK) {
        int64_t count = chunk_size(total - done);
        tn_load_numbers(input->dtype, e->inputs[0], done, 1, count, numbers);
        tn_store_numbers(e->node->attrs.dtype, e->results[0], done, count, input->dtype, numbers);
    }
    return TENON_OK;
}

static void cast_describe(const tn_node *node, tn_buffer *text)
{
    tn_buffer_format(text, " %s", tenon_dtype_name(node->attrs.dtype));
}

const tn_op_definition tn_cast_op = {
    .name = "cast",
    .required_inputs = 1,
    .takes_quant = true,
    .infer = cast_infer,
    .evaluate = cast_evaluate,
    .describe = cast_describe,
    .is_identity = tn_always,
    .permute = tn_permute_nothing,
};
