#include "compiler/export/onnx/sizes.h"

static const char *find_list(const tn_writer *w, const int64_t *sizes, int count)
{
    return tn_map_get_bytes(&w->names, sizes, (size_t)count * sizeof *sizes);
}

static const char *keep_list(tn_writer *w, const int64_t *sizes, int count, const char *name)
{
    size_t bytes = (size_t)count * sizeof *sizes;
    const int64_t *key = tn_arena_copy(&w->b.graph->arena, sizes, bytes);
    tn_writer_check(w, key);
    if (key)
        tn_set_local_name(w, key, bytes, name);
    return name;
}

void tn_offer_size(tn_writer *w, int64_t variable, const char *list)
{
    keep_list(w, &variable, 1, list);
}

void tn_offer_shape(tn_writer *w, const tn_value *value)
{
    const tn_shape *shape = &value->type.shape;
    if (!tn_open_axes_of(shape) || find_list(w, shape->dims, shape->rank))
        return;
    const char *list = tn_write_step(w, "Shape", TN_NAMES(tn_tensor_name(w, value)));
    keep_list(w, shape->dims, shape->rank, list);
    for (int64_t axis = 0; axis < shape->rank; axis++)
        if (tn_is_open(shape->dims[axis]) && !find_list(w, &shape->dims[axis], 1))
            tn_offer_size(w, shape->dims[axis],
                          tn_write_step(w, "Gather", TN_NAMES(list, tn_write_list(w, "axis", &axis, 1))));
}

const char *tn_write_as_list(tn_writer *w, const tn_value *scalar)
{
    if (!scalar)
        return NULL;
    if (scalar->data)
        return tn_write_constant(w, "setting", scalar->type.dtype, TN_SHAPE(1), scalar->data);
    const char *name = tn_tensor_name(w, scalar);
    return tn_write_step(w, "Reshape", TN_NAMES(name, tn_write_list(w, "shape", (int64_t[]){1}, 1)));
}

/* NOLINTBEGIN(misc-no-recursion): a formula's depth is limited */

static const char *write_formula(tn_writer *w, int64_t size);

static const char *write_operation(tn_writer *w, const char *op_type, int64_t a, int64_t b)
{
    const char *first = write_formula(w, a);
    return tn_write_step(w, op_type, TN_NAMES(first, write_formula(w, b)));
}

/* Div rounds towards zero, and fails on a divisor of 0. Mod takes the divisor's sign. */
static const char *write_quotient(tn_writer *w, int64_t a, int64_t b)
{
    const char *dividend = write_formula(w, a), *divisor = write_formula(w, tn_least(b) == 0 ? tn_size_max(b, 1) : b);
    if (tn_least(a) < 0 || tn_least(b) < 0)
        dividend = tn_write_step(w, "Sub", TN_NAMES(dividend, tn_write_step(w, "Mod", TN_NAMES(dividend, divisor))));
    return tn_write_step(w, "Div", TN_NAMES(dividend, divisor));
}

static const char *write_formula(tn_writer *w, int64_t size)
{
    static const char *const op_types[] = {
        [TN_FORMULA_ADD] = "Add", [TN_FORMULA_MUL] = "Mul", [TN_FORMULA_MIN] = "Min", [TN_FORMULA_MAX] = "Max"};
    const char *name = find_list(w, &size, 1);
    if (name || w->b.status != TENON_OK)
        return name;
    tn_formula_step step = tn_last_step(size);
    if (step.kind == TN_FORMULA_NUMBER)
        return tn_write_list(w, "size", &step.a, 1);
    if (step.kind == TN_FORMULA_VARIABLE)
        tn_reject_as(&w->b, TENON_UNSUPPORTED,
                     "no input of the ONNX file has the size '%s'; give it one number, with --input-shape or --size",
                     step.name);
    else if (step.kind == TN_FORMULA_DIV)
        name = write_quotient(w, step.a, step.b);
    else if (step.kind == TN_FORMULA_ADD && tn_most(step.b) < 0)
        name = write_operation(w, "Sub", step.a, tn_size_mul(step.b, -1));
    else
        name = write_operation(w, op_types[step.kind], step.a, step.b);
    return keep_list(w, &size, 1, name);
}

/* NOLINTEND(misc-no-recursion) */

const char *tn_write_sizes(tn_writer *w, const char *role, const int64_t *sizes, int count)
{
    const char *name = find_list(w, sizes, count), *parts[TN_MAX_LISTED];
    if (name)
        return name;
    size_t part_count = 0;
    for (int first = 0, end; first < count || !part_count; first = end) {
        for (end = first; end < count && !tn_is_open(sizes[end]);)
            end++;
        bool is_open = end == first && end < count;
        parts[part_count++] =
            is_open ? write_formula(w, sizes[end++]) : tn_write_list(w, role, sizes + first, end - first);
    }
    if (part_count == 1)
        return parts[0];
    name = tn_step_name(w, role);
    tn_write_node(w, "Concat", parts, part_count, TN_NAMES(name), false);
    tn_attach_int(w, "axis", 0);
    return keep_list(w, sizes, count, name);
}

const char *tn_write_size(tn_writer *w, const char *role, int64_t size)
{
    if (!tn_is_open(size))
        return tn_write_constant(w, role, TENON_INT64, TN_SCALAR, &size);
    return tn_write_step(w, "Squeeze", TN_NAMES(write_formula(w, size)));
}
