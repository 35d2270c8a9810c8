/* Loop and Scan. The first value that either carries is the number of the trip. */
#include "compiler/base/limits.h"
#include "compiler/graph/compose.h"
#include "compiler/graph/control.h"
#include "compiler/graph/entries.h"
#include "compiler/import/onnx/appends.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/import/onnx/scope.h"

#include <math.h>

enum {
    COUNTER,
    CONDITION /* Loop only */
};

typedef struct iteration {
    tn_onnx_op *op;
    tn_onnx_subgraph body;
    tn_loop loop;
    tn_value *limit;      /* an int64 scalar, or NULL */
    tn_value **arguments; /* room for the body's inputs */
    /* Scan only. */
    tn_value **sequences;
    int sequence_count;
    tn_onnx_list axes, directions;
} iteration;

static tn_value **new_values(const tn_onnx_op *op, int count)
{
    return (tn_value **)tn_onnx_array(op->scope->importer, (size_t)count, sizeof(tn_value *));
}

static tn_value *below_limit(void *user, tn_value *const *values)
{
    const iteration *it = user;
    return tn_binary(it->op->b, TN_FN_LESS, values[COUNTER], it->limit);
}

/* Puts the body's results after the counter, and advances that. */
static bool take_trip(iteration *it, tn_value **values)
{
    values[COUNTER] = tn_with_scalar(it->op->b, TN_FN_ADD, values[COUNTER], 1);
    return tn_onnx_import_subgraph(&it->body, it->arguments, values + 1);
}

/* ---- Loop ---- */

static tn_value *test_loop(void *user, tn_value *const *values)
{
    iteration *it = user;
    return it->limit ? tn_binary(it->op->b, TN_FN_AND, values[CONDITION], below_limit(it, values)) : values[CONDITION];
}

/* A body may declare the counter and the condition as vectors of one element. */
static tn_value *as_declared(tn_builder *b, tn_value *scalar, const Tn__Onnx__Port *port)
{
    const Tn__Onnx__TensorType *tensor = port->type ? port->type->tensor : NULL;
    return tensor && tensor->shape && tensor->shape->n_dims == 1 ? tn_reshape(b, scalar, TN_SHAPE(1)) : scalar;
}

static bool loop_trip(void *user, tn_value **values)
{
    iteration *it = user;
    tn_builder *b = it->op->b;
    for (int i = 0; i < it->loop.count; i++)
        it->arguments[i] = i <= CONDITION ? as_declared(b, values[i], it->body.graph->inputs[i]) : values[i];
    if (!take_trip(it, values))
        return false;
    values[CONDITION] = tn_truth(b, values[CONDITION]);
    return true;
}

/* Finds how many rows the scan outputs and sequences need room for, if anything bounds that. */
static bool read_limit(iteration *it)
{
    tn_builder *b = it->op->b;
    it->loop.trips = b->graph->max_length ? b->graph->max_length : -1;
    it->loop.is_capped = b->graph->max_length != 0;
    if (!it->op->inputs[0])
        return true;
    it->limit = tn_reshape(b, tn_cast(b, it->op->inputs[0], TENON_INT64), TN_SCALAR);
    const tn_entry *known = it->limit ? tn_entries_of(b, it->limit) : NULL;
    bool is_formula = known && known->divisor && tn_is_open(known->size);
    if (!known || (!is_formula && known->high > (double)tn_build_limit(b, TN_LIMIT_LOOP_TRIPS)))
        return known != NULL;
    it->loop.trips = tn_size_max(known->divisor ? known->size : (int64_t)ceil(fmax(known->high, 0)), 0);
    it->loop.is_capped = false;
    return true;
}

tn_value *tn_onnx_loop(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    int count = op->input_count > 2 ? op->input_count : 2, rows = op->output_count - (count - 2);
    if (rows < 0 || !op->output_count)
        return tn_reject(b, "it has too few outputs");
    iteration it = {.op = op, .arguments = new_values(op, count)};
    it.loop = (tn_loop){.test = test_loop, .body = loop_trip, .user = &it, .count = count, .row_count = rows};
    tn_value **values = new_values(op, count + rows);
    if (!values || !it.arguments || !read_limit(&it))
        return NULL;
    values[COUNTER] = tn_scalar(b, TENON_INT64, 0);
    values[CONDITION] = op->inputs[1] ? tn_truth(b, op->inputs[1]) : tn_scalar(b, TENON_BOOL, 1);
    for (int i = 2; i < count; i++) {
        if (!op->inputs[i])
            return tn_reject(b, "input %d is missing", i);
        values[i] = op->inputs[i];
    }
    bool built = tn_onnx_open_subgraph(op, "body", count, 1 + op->output_count, &it.body) &&
                 tn_onnx_build_loop(b, it.body.graph, &it.loop, values);
    tn_onnx_close_subgraph(&it.body);
    if (!built)
        return NULL;
    bool may_end_early = it.loop.trips >= 0 && !values[COUNTER]->data && !it.loop.takes_all_trips;
    for (int i = 2; i < count + rows; i++)
        op->outputs[i - 2] = i >= count && may_end_early ? tn_first_rows(b, values[i], values[COUNTER]) : values[i];
    return op->outputs[0];
}

/* ---- Scan ---- */

static int64_t entry(tn_onnx_list list, int index)
{
    return list.count ? list.items[index] : 0;
}

static bool read_list(tn_onnx_op *op, const char *name, int count, tn_onnx_list *list)
{
    *list = tn_onnx_ints(op, name);
    if (list->count && list->count != count)
        return tn_reject(op->b, "attribute '%s' must have %d entries", name, count);
    return true;
}

static bool scan_trip(void *user, tn_value **values)
{
    iteration *it = user;
    tn_builder *b = it->op->b;
    int states = it->loop.count - 1;
    for (int i = 0; i < states; i++)
        it->arguments[i] = values[1 + i];
    for (int i = 0; i < it->sequence_count; i++) {
        /* A negative index counts from the end. */
        tn_value *index = entry(it->directions, i) ? tn_unary(b, TN_FN_NOT, values[COUNTER]) : values[COUNTER];
        it->arguments[states + i] = tn_gather(b, it->sequences[i], index, (int)entry(it->axes, i));
    }
    return take_trip(it, values);
}

static bool measure_sequences(iteration *it)
{
    tn_builder *b = it->op->b;
    for (int i = 0; i < it->sequence_count; i++) {
        int axis = tn_axis_of(b, it->sequences[i], entry(it->axes, i));
        if (axis < 0)
            return false;
        tn_shape shape = it->sequences[i]->type.shape;
        if (i == 0)
            it->loop.trips = shape.dims[axis];
        if (!tn_may_be_equal(shape.dims[axis], it->loop.trips))
            return tn_reject(b, "its scan inputs differ in length");
        shape.dims[axis] = it->loop.trips;
        it->sequences[i] = tn_reshape(b, it->sequences[i], shape);
    }
    it->limit = tn_size_scalar(b, TENON_INT64, it->loop.trips);
    return true;
}

/* From the states and the sequences, gives a list of the final states and the stacked rows; or NULL. */
static tn_value **scan(iteration *it, tn_value **inputs)
{
    int states = it->loop.count - 1;
    tn_value **values = new_values(it->op, it->loop.count + it->loop.row_count);
    it->sequences = inputs + states;
    if (!values || !measure_sequences(it))
        return NULL;
    values[COUNTER] = tn_scalar(it->op->b, TENON_INT64, 0);
    for (int i = 0; i < states; i++)
        values[1 + i] = inputs[i];
    return tn_build_loop(it->op->b, &it->loop, values) ? values + 1 : NULL;
}

static void scan_along_axes(iteration *it)
{
    tn_onnx_op *op = it->op;
    int states = it->loop.count - 1;
    tn_onnx_list axes, directions;
    if (!read_list(op, "scan_input_axes", it->sequence_count, &it->axes) ||
        !read_list(op, "scan_input_directions", it->sequence_count, &it->directions) ||
        !read_list(op, "scan_output_axes", it->loop.row_count, &axes) ||
        !read_list(op, "scan_output_directions", it->loop.row_count, &directions))
        return;
    tn_value **results = scan(it, op->inputs);
    for (int i = 0; results && i < states; i++)
        op->outputs[i] = results[i];
    for (int i = 0; results && i < it->loop.row_count; i++) {
        tn_value *rows = entry(directions, i) ? tn_reverse(op->b, results[states + i], 0) : results[states + i];
        int axis = tn_axis_of(op->b, rows, entry(axes, i));
        op->outputs[states + i] = axis < 0 ? NULL : tn_move_axis(op->b, rows, 0, axis);
    }
}

/* In opset 8 every input and output has a batch axis first, and each sample is scanned by itself. */
static void scan_each_sample(iteration *it)
{
    tn_onnx_op *op = it->op;
    tn_value **batched = op->inputs + 1;
    int count = op->input_count - 1;
    int64_t samples = batched[0]->type.shape.rank ? batched[0]->type.shape.dims[0] : 0;
    if (!tn_require_fixed(op->b, samples, "in opset 8, the batch"))
        return;
    if (op->inputs[0] || samples < 1 || samples > TN_MAX_UNROLLED_TRIPS) {
        tn_refuse(op->b, "in opset 8 it needs a batch of 1 to %d, and no sequence_lens", TN_MAX_UNROLLED_TRIPS);
        return;
    }
    tn_value **inputs = new_values(op, count);
    tn_value **parts = tn_onnx_spend(op->scope->importer, (size_t)samples * (size_t)op->output_count)
                           ? new_values(op, (int)samples * op->output_count)
                           : NULL;
    if (!inputs || !parts || !read_list(op, "directions", it->sequence_count, &it->directions))
        return;
    for (int64_t sample = 0; sample < samples; sample++) {
        for (int i = 0; i < count; i++)
            inputs[i] = tn_take(op->b, batched[i], 0, sample);
        tn_value **results = scan(it, inputs);
        if (!results)
            return;
        for (int i = 0; i < op->output_count; i++)
            parts[i * samples + sample] = results[i];
    }
    for (int i = 0; i < op->output_count; i++)
        op->outputs[i] = tn_stack(op->b, parts + i * samples, (int)samples, 0);
}

tn_value *tn_onnx_scan(tn_onnx_op *op)
{
    int first = op->version < 9, count = op->input_count - first;
    int sequences = (int)tn_onnx_size(op, "num_scan_inputs"), states = count - sequences;
    if (!sequences || states < 0 || op->output_count < states || !op->output_count)
        return tn_reject(op->b, "it has too few inputs or outputs");
    for (int i = first; i < op->input_count; i++)
        if (!op->inputs[i])
            return tn_reject(op->b, "input %d is missing", i);
    iteration it = {.op = op, .arguments = new_values(op, count), .sequence_count = sequences};
    it.loop = (tn_loop){.test = below_limit,
                        .body = scan_trip,
                        .user = &it,
                        .takes_all_trips = true,
                        .count = 1 + states,
                        .row_count = op->output_count - states};
    if (it.arguments && tn_onnx_open_subgraph(op, "body", count, op->output_count, &it.body))
        (first ? scan_each_sample : scan_along_axes)(&it);
    tn_onnx_close_subgraph(&it.body);
    return op->outputs[0];
}
