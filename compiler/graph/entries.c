#include "compiler/graph/entries.h"

#include "compiler/graph/evaluate.h"
#include "compiler/graph/ops/functions.h"
#include "compiler/graph/ops/walk.h"

#include <float.h>
#include <math.h>

#define MAX_FOLLOWED_NODES 64
#define MAX_DIVISOR 4096
/* A float with more digits, such as 22050.7f, has been rounded, and its products will be too. */
#define MAX_NUMERATOR 0x1p16

static tn_entry between(double low, double high)
{
    return (tn_entry){.low = isnan(low) ? -INFINITY : low, .high = isnan(high) ? INFINITY : high};
}

static tn_entry any_number(tenon_dtype dtype)
{
    if (tenon_dtype_size(dtype) > 2 || tn_is_float(dtype))
        return between(tn_is_float(dtype) || tn_is_signed(dtype) ? -INFINITY : 0, INFINITY);
    return between((double)tn_lowest_number(dtype).integer, (double)tn_highest_number(dtype).integer);
}

static tn_entry fraction(int64_t size, int64_t divisor)
{
    return (tn_entry){size, divisor, .low = (double)tn_least(size) / (double)divisor,
                      .high = (double)tn_most(size) / (double)divisor};
}

static tn_entry hull(tn_entry a, tn_entry b)
{
    return between(fmin(a.low, b.low), fmax(a.high, b.high));
}

static tn_entry hull_of(const tn_entry *entries, const tn_type *type)
{
    tn_entry all = between(entries->low, entries->high);
    for (int64_t i = 1; tn_is_listed(type) && i < tn_element_count(type); i++)
        all = hull(all, entries[i]);
    return all;
}

static bool is_power_of_two(int64_t number)
{
    return !(number & (number - 1));
}

/* An entry stays exact only if the type holds it. A size with no stated bound is taken to fit 32 bits. */
static tn_entry stored_as(tn_entry entry, tenon_dtype dtype)
{
    double least = (double)tn_least(entry.size), most = (double)tn_most(entry.size), largest = fmax(-least, most);
    tn_entry type = any_number(dtype);
    bool is_unstated = largest >= INT32_MAX && tenon_dtype_size(dtype) >= sizeof(int32_t) &&
                       (tn_is_float(dtype) ? tn_is_unstated(entry.size) : tn_is_open(entry.size));
    double exact_to = dtype == TENON_FLOAT16 ? 0x1p11 : (dtype == TENON_FLOAT32 ? 0x1p24 : 0x1p53);
    if (!tn_is_float(dtype))
        exact_to = tenon_dtype_size(dtype) == sizeof(int32_t) ? INT32_MAX : TN_UNBOUNDED / 2;
    if (!is_power_of_two(entry.divisor)) /* so that floats lie no further apart than its steps */
        exact_to /= 2;
    bool fits = entry.low >= type.low && entry.high <= type.high;
    if (fits && (largest <= exact_to || is_unstated))
        return entry;
    return fits ? between(entry.low, entry.high) : type;
}

static tn_entry constant_entry(const tn_value *constant, int64_t index)
{
    tenon_dtype dtype = constant->type.dtype;
    double number = tn_load_real(dtype, constant->data, index);
    if (!tn_is_float(dtype) && (tn_is_signed(dtype) || number < 0x1p63))
        return fraction(tn_load_integer(dtype, constant->data, index), 1);
    for (int64_t divisor = 1; divisor <= MAX_DIVISOR; divisor *= 2) {
        double scaled = number * (double)divisor;
        if (scaled == floor(scaled) && fabs(scaled) < (divisor == 1 ? 0x1p40 : MAX_NUMERATOR))
            return fraction((int64_t)scaled, divisor);
    }
    return between(number, number);
}

/* ---- Arithmetic ---- */

static double product_of(double a, double b)
{
    return a == 0 || b == 0 ? 0 : a * b;
}

static tn_entry product_range(tn_entry x, tn_entry y)
{
    double a = product_of(x.low, y.low), b = product_of(x.low, y.high), c = product_of(x.high, y.low),
           d = product_of(x.high, y.high);
    return between(fmin(fmin(a, b), fmin(c, d)), fmax(fmax(a, b), fmax(c, d)));
}

static tn_entry quotient_range(tn_entry x, tn_entry y, tenon_dtype dtype)
{
    if (!(y.low > 0))
        return any_number(dtype);
    tn_entry range = product_range(x, between(1 / y.high, 1 / y.low));
    if (tn_is_float(dtype))
        return range;
    /* Integers round towards zero. */
    return between(range.low > 0 ? floor(range.low) : range.low, range.high < 0 ? ceil(range.high) : range.high);
}

static tn_entry range_of_function(const tn_elementwise_attrs *attrs, const tn_entry *x, tenon_dtype dtype)
{
    switch (attrs->function) {
    case TN_FN_ADD:
        return between(x[0].low + x[1].low, x[0].high + x[1].high);
    case TN_FN_SUB:
        return between(x[0].low - x[1].high, x[0].high - x[1].low);
    case TN_FN_MUL:
        return product_range(x[0], x[1]);
    case TN_FN_DIV:
        return quotient_range(x[0], x[1], dtype);
    case TN_FN_FLOOR_MOD:
        return x[1].low > 0 ? between(0, x[1].high) : any_number(dtype);
    case TN_FN_MIN:
        return between(fmin(x[0].low, x[1].low), fmin(x[0].high, x[1].high));
    case TN_FN_MAX:
        return between(fmax(x[0].low, x[1].low), fmax(x[0].high, x[1].high));
    case TN_FN_SELECT:
        return hull(x[1], x[2]);
    case TN_FN_NEG:
        return between(-x->high, -x->low);
    case TN_FN_ABS:
        return between(0, fmax(-x->low, x->high));
    case TN_FN_POW:
        if (x[0].low >= 0 && x[1].low > 0 && x[1].low == x[1].high)
            return between(pow(x->low, x[1].low), pow(x->high, x[1].low));
        return any_number(dtype);
    case TN_FN_SQRT:
    case TN_FN_LOG:
    case TN_FN_FLOOR:
    case TN_FN_CEIL:
    case TN_FN_ROUND:
    case TN_FN_CLAMP:
    case TN_FN_SIGMOID:
    case TN_FN_TANH:
    case TN_FN_EXP:
        return between(tn_activate(attrs, x->low), tn_activate(attrs, x->high));
    default:
        return any_number(dtype);
    }
}

/* Of whole numbers. False if there is no formula. */
static bool whole_function(tn_function function, bool on_floats, int64_t x, int64_t y, int64_t *result)
{
    bool divides_plainly = tn_least(x) >= 0 && tn_least(y) >= 0 && y && !on_floats;
    switch (function) {
    case TN_FN_NEG:
    case TN_FN_ABS:
        *result = tn_size_max(tn_size_mul(x, -1), function == TN_FN_ABS ? x : -TN_UNBOUNDED);
        return true;
    case TN_FN_MIN:
    case TN_FN_MAX:
        *result = function == TN_FN_MIN ? tn_size_min(x, y) : tn_size_max(x, y);
        return true;
    case TN_FN_DIV: /* towards zero */
        *result = tn_size_sub(tn_size_div(tn_size_max(x, 0), y), tn_size_div(tn_size_max(tn_size_mul(x, -1), 0), y));
        return divides_plainly || (tn_least(y) > 0 && !on_floats);
    case TN_FN_FLOOR_MOD:
    case TN_FN_TRUNC_MOD:
        *result = tn_size_mod(x, y);
        return tn_least(y) > 0 && (function == TN_FN_FLOOR_MOD || tn_least(x) >= 0);
    case TN_FN_LESS:
        *result = tn_size_less(x, y);
        return true;
    case TN_FN_LESS_EQUAL:
        *result = tn_size_sub(1, tn_size_less(y, x));
        return true;
    case TN_FN_EQUAL:
        *result = tn_size_sub(1, tn_size_add(tn_size_less(x, y), tn_size_less(y, x)));
        return true;
    default:
        return false;
    }
}

/* The same for zeros and ones. */
static bool logical_function(tn_function function, int64_t x, int64_t y, int64_t *result)
{
    *result = function == TN_FN_NOT ? tn_size_sub(1, x) : (function == TN_FN_AND ? tn_size_min : tn_size_max)(x, y);
    return function == TN_FN_NOT || function == TN_FN_AND || function == TN_FN_OR;
}

/* Of floats, 0 / 0 must stay NaN. */
static bool divides_evenly(int64_t x, int64_t y, tenon_dtype dtype)
{
    return (tn_is_float(dtype) ? tn_least(y) > 0 : y != 0) && tn_size_mul(tn_size_div(x, y), y) == x;
}

/* Not exact if a limit that it may reach is no whole number. */
static tn_entry clamped_entry(tn_entry x, double low, double high)
{
    bool rises = low > x.low, falls = high < fmax(x.high, low);
    if ((rises && (low != floor(low) || fabs(low) > INT32_MAX)) ||
        (falls && (high != floor(high) || fabs(high) > INT32_MAX)))
        return (tn_entry){0};
    int64_t size = rises ? tn_size_max(x.size, (int64_t)low) : x.size;
    return fraction(falls ? tn_size_min(size, (int64_t)high) : size, 1);
}

static tn_entry sum_entry(tn_entry x, tn_entry y, int64_t sign)
{
    int64_t divisor = x.divisor > y.divisor ? x.divisor : y.divisor;
    if (x.divisor != 1 && y.divisor != 1 && !is_power_of_two(x.divisor * y.divisor))
        return (tn_entry){0};
    return fraction(
        tn_size_add(tn_size_mul(x.size, divisor / x.divisor), tn_size_mul(y.size, sign * divisor / y.divisor)),
        divisor);
}

static tn_entry function_of_whole_numbers(const tn_elementwise_attrs *attrs, const tn_entry *x, tn_entry y,
                                          tenon_dtype dtype)
{
    const tn_function function = attrs->function;
    const tn_entry unknown = {0};
    int64_t size;
    if (function == TN_FN_CLAMP)
        return clamped_entry(*x, attrs->alpha, attrs->beta);
    if (function == TN_FN_SELECT)
        return fraction(tn_size_select(x->size, y.size, x[2].size), 1);
    if (function == TN_FN_DIV && divides_evenly(x->size, y.size, dtype))
        return fraction(tn_size_div(x->size, y.size), 1);
    if (function == TN_FN_DIV && tn_is_float(dtype))
        return y.size >= 1 && y.size <= MAX_DIVISOR ? fraction(x->size, y.size) : unknown;
    if (dtype == TENON_BOOL && logical_function(function, x->size, y.size, &size))
        return fraction(size, 1);
    return whole_function(function, tn_is_float(dtype), x->size, y.size, &size) ? fraction(size, 1) : unknown;
}

/* A quotient of whole floats is rounded, but never to or across a whole number, so its floor and ceiling are exact.
 * They stay so when whole numbers are added to it. */
static tn_entry exact_function(const tn_elementwise_attrs *attrs, const tn_entry *x, int count, tenon_dtype dtype)
{
    const tn_function function = attrs->function;
    const tn_entry y = x[count > 1], unknown = {0};
    if (function == TN_FN_SELECT && x->divisor == 1 && !tn_is_open(x->size))
        return x[x->size ? 1 : 2];
    if (!x->divisor || !y.divisor || !x[count - 1].divisor)
        return unknown;
    if (function == TN_FN_FLOOR || function == TN_FN_CEIL)
        return fraction((function == TN_FN_FLOOR ? tn_size_div : tn_size_div_up)(x->size, x->divisor), 1);
    if (function == TN_FN_MUL && is_power_of_two(x->divisor * y.divisor) && x->divisor * y.divisor <= MAX_DIVISOR)
        return fraction(tn_size_mul(x->size, y.size), x->divisor * y.divisor);
    if (function == TN_FN_ADD || function == TN_FN_SUB)
        return sum_entry(*x, y, function == TN_FN_ADD ? 1 : -1);
    if (x->divisor != 1 || y.divisor != 1 || x[count - 1].divisor != 1)
        return unknown;
    return function_of_whole_numbers(attrs, x, y, dtype);
}

static tn_entry function_entry(const tn_elementwise_attrs *attrs, const tn_entry *x, int count, tenon_dtype dtype)
{
    tn_entry entry = exact_function(attrs, x, count, dtype);
    if (!entry.divisor && !entry.origin)
        entry = range_of_function(attrs, x, dtype);
    if (!entry.divisor && dtype == TENON_FLOAT32) { /* 10 * 0.7f rounds up to 7 */
        entry.low = fmin(entry.low, (float)fmax(entry.low, -FLT_MAX));
        entry.high = fmax(entry.high, (float)fmin(entry.high, FLT_MAX));
    }
    return stored_as(entry, dtype);
}

static tn_entry cast_entry(tn_entry x, tenon_dtype from, tenon_dtype to)
{
    if (to == TENON_BOOL)
        return x.divisor ? fraction(tn_size_add(tn_size_less(x.size, 0), tn_size_less(0, x.size)), 1) : between(0, 1);
    if (!tn_is_float(from) || (tn_is_float(to) && is_power_of_two(x.divisor)))
        return stored_as(x, to);
    if (tn_is_float(to))
        return between(x.low, x.high);
    int64_t size = x.size;
    bool is_exact = x.divisor == 1 || (x.divisor && whole_function(TN_FN_DIV, false, x.size, x.divisor, &size));
    return stored_as(is_exact ? fraction(size, 1) : between(trunc(x.low), trunc(x.high)), to);
}

/* ---- Nodes ---- */

typedef struct following {
    const tn_node *node;
    const tn_type *result;
    tn_entry *inputs[TN_MAX_LISTED]; /* of the first few */
    tn_entry *entries;
    int64_t count;
} following;

static tn_entry copy_of(tn_entry *entry)
{
    tn_entry copy = *entry;
    copy.origin = entry->origin ? entry->origin : entry;
    return copy;
}

static tn_entry input_range(const following *f, int input)
{
    const tn_type *type = tn_input_type(f->node, input);
    return f->inputs[input] ? hull_of(f->inputs[input], type) : any_number(type->dtype);
}

/* What broadcasting gives element `index` of the result. */
static tn_entry operand(const following *f, int input, int64_t index)
{
    const tn_shape *shape = &f->result->shape;
    if (!tn_is_listed(f->result) || !tn_is_listed(tn_input_type(f->node, input)))
        return input_range(f, input);
    tn_strides strides = tn_dense_strides(tn_input_shape(f->node, input), shape->rank);
    int64_t offset = 0;
    for (int axis = shape->rank; axis--; index /= shape->dims[axis])
        offset += index % shape->dims[axis] * strides.along[axis];
    return copy_of(&f->inputs[input][offset]);
}

/* The evaluator moves each element's place in the inputs, as it would move the element. False if it cannot. */
static bool follow_copies(const following *f)
{
    tn_node node = *f->node;
    tn_value values[TN_MAX_LISTED], *inputs[TN_MAX_LISTED], result = {.type = {TENON_UINT8, f->result->shape}};
    uint8_t places[TN_MAX_LISTED][TN_MAX_LISTED], moved[TN_MAX_LISTED];
    const void *data[TN_MAX_LISTED];
    if (!tn_is_listed(f->result) || tn_node_is_open(&node) || node.op == TN_OP_PAD)
        return false;
    for (int i = 0; i < node.input_count; i++) {
        bool is_operand = i < tn_operand_inputs(&node);
        if (is_operand ? tn_element_count(tn_input_type(&node, i)) > TN_MAX_LISTED : !node.inputs[i]->data)
            return false;
        values[i] = (tn_value){.type = {TENON_UINT8, *tn_input_shape(&node, i)}};
        inputs[i] = is_operand ? &values[i] : node.inputs[i];
        data[i] = is_operand ? places[i] : node.inputs[i]->data;
        for (int j = 0; j < TN_MAX_LISTED; j++)
            places[i][j] = (uint8_t)(i * TN_MAX_LISTED + j);
    }
    node.inputs = inputs;
    node.outputs = (tn_value *[]){&result};
    node.output_count = 1;
    if (tn_evaluate_node(&node, data, (void *[]){moved}, NULL, NULL) != TENON_OK)
        return false;
    for (int64_t i = 0; i < f->count; i++)
        f->entries[i] = copy_of(&f->inputs[moved[i] / TN_MAX_LISTED][moved[i] % TN_MAX_LISTED]);
    return true;
}

/* Into a list, at constant places. TensorFlow's einsum merges sizes like this. False for any other scatter. */
static bool follow_scatter(const following *f, tn_entry *updates)
{
    static const tn_function functions[] = {[TN_SCATTER_ADD] = TN_FN_ADD,
                                            [TN_SCATTER_MUL] = TN_FN_MUL,
                                            [TN_SCATTER_MIN] = TN_FN_MIN,
                                            [TN_SCATTER_MAX] = TN_FN_MAX};
    const tn_value *places = f->node->inputs[1];
    const tn_scatter_kind kind = f->node->attrs.scattering.kind;
    if (!updates || f->result->shape.rank != 1 || !tn_is_listed(f->result) || !places->data ||
        !tn_is_listed(&places->type) || tn_element_count(&places->type) != tn_element_count(tn_input_type(f->node, 2)))
        return false;
    for (int64_t i = 0; i < f->count; i++)
        f->entries[i] = copy_of(&f->inputs[0][i]);
    for (int64_t i = 0; i < tn_element_count(&places->type); i++) {
        int64_t place = tn_load_integer(places->type.dtype, places->data, i);
        if (place < -f->count || place >= f->count)
            return false;
        tn_entry *entry = &f->entries[place < 0 ? place + f->count : place];
        *entry = kind == TN_SCATTER_REPLACE ? copy_of(&updates[i])
                                            : function_entry(&(tn_elementwise_attrs){.function = functions[kind]},
                                                             (tn_entry[]){*entry, updates[i]}, 2, f->result->dtype);
    }
    return true;
}

static tn_entry reduced_entry(const following *f)
{
    static const tn_function functions[] = {[TN_REDUCE_SUM] = TN_FN_ADD,
                                            [TN_REDUCE_PRODUCT] = TN_FN_MUL,
                                            [TN_REDUCE_MIN] = TN_FN_MIN,
                                            [TN_REDUCE_MAX] = TN_FN_MAX};
    const tn_type *input = tn_input_type(f->node, 0);
    tn_reduce_kind kind = f->node->attrs.reduce.kind;
    if (kind != TN_REDUCE_MEAN && tn_is_listed(input) && tn_element_count(f->result) == 1) {
        tn_entry total = copy_of(f->inputs[0]);
        for (int64_t i = 1; i < tn_element_count(input); i++)
            total = function_entry(&(tn_elementwise_attrs){.function = functions[kind]},
                                   (tn_entry[]){total, f->inputs[0][i]}, 2, input->dtype);
        return total;
    }
    if (kind == TN_REDUCE_SUM)
        return product_range(input_range(f, 0),
                             fraction(tn_axes_product(&input->shape, f->node->attrs.reduce.axes), 1));
    return kind == TN_REDUCE_PRODUCT ? any_number(input->dtype) : input_range(f, 0);
}

static tn_entry entry_at(const following *f, int64_t index)
{
    const tn_node *node = f->node;
    const tn_type *input = tn_input_type(node, 0);
    tenon_dtype dtype = f->result->dtype;
    tn_entry x[3] = {0};
    switch (node->op) {
    case TN_OP_SIZES:
        return fraction(node->attrs.sizes[index], 1);
    case TN_OP_IOTA:
        x[0] = input_range(f, 0);
        return between(x->low, x->high + (double)tn_most(node->attrs.length));
    case TN_OP_CAST:
        return cast_entry(operand(f, 0, index), input->dtype, dtype);
    case TN_OP_ELEMENTWISE:
        for (int i = 0; i < node->input_count; i++)
            x[i] = operand(f, i, index);
        return function_entry(&node->attrs.elementwise, x, node->input_count, dtype);
    case TN_OP_REDUCE:
        return reduced_entry(f);
    case TN_OP_CUMSUM:
        return product_range(input_range(f, 0), between(0, (double)tn_most(input->shape.dims[node->attrs.axis])));
    case TN_OP_ARG_REDUCE:
        return between(0, (double)tn_most(input->shape.dims[node->attrs.axis]) - 1);
    default:
        if (!tn_definition(node->op)->only_copies || !tn_definition(node->op)->only_copies(node) ||
            node->op == TN_OP_PAD)
            return any_number(dtype);
        x[0] = input_range(f, 0);
        for (int i = 1; i < tn_operand_inputs(node); i++)
            x[0] = hull(x[0], input_range(f, i));
        return x[0];
    }
}

static tn_entry *new_entries(tn_builder *b, const tn_type *type, int64_t *count)
{
    *count = tn_is_listed(type) ? tn_element_count(type) : 1;
    tn_entry *entries = tn_builder_array(b, (size_t)*count, sizeof *entries);
    for (int64_t i = 0; entries && i < *count; i++)
        entries[i] = any_number(type->dtype);
    return entries;
}

static tn_entry *entries_within(tn_builder *b, tn_value *value, int depth);

static bool is_followed(const tn_node *node)
{
    tn_op op = node->op;
    return node->input_count <= TN_MAX_LISTED &&
           (tn_definition(op)->only_copies || op == TN_OP_SIZES || op == TN_OP_IOTA || op == TN_OP_CAST ||
            op == TN_OP_ELEMENTWISE || op == TN_OP_REDUCE || op == TN_OP_CUMSUM || op == TN_OP_ARG_REDUCE ||
            op == TN_OP_SCATTER_ND);
}

static tn_entry *follow(tn_builder *b, const tn_node *node, const tn_type *result, /* NOLINT(misc-no-recursion) */
                        int depth)
{
    following f = {.node = node, .result = result};
    f.entries = new_entries(b, result, &f.count);
    if (!f.entries || !is_followed(node) || depth > MAX_FOLLOWED_NODES)
        return f.entries;
    for (int i = 0; i < tn_operand_inputs(node); i++) {
        f.inputs[i] = entries_within(b, node->inputs[i], depth + 1);
        if (!f.inputs[i])
            return NULL;
    }
    const tn_op_definition *definition = tn_definition(node->op);
    if (definition->only_copies && definition->only_copies(node) && follow_copies(&f))
        return f.entries;
    if (node->op == TN_OP_SCATTER_ND && follow_scatter(&f, entries_within(b, node->inputs[2], depth + 1)))
        return f.entries;
    for (int64_t i = 0; i < f.count; i++)
        f.entries[i] = entry_at(&f, i);
    return f.entries;
}

static tn_entry *entries_within(tn_builder *b, tn_value *value, int depth) /* NOLINT(misc-no-recursion) */
{
    const tn_node *node = value->producer;
    if (value->entries || (node && node->output_count == 1))
        return value->entries ? value->entries : (value->entries = follow(b, node, &value->type, depth));
    int64_t count;
    tn_entry *entries = value->entries = new_entries(b, &value->type, &count);
    if (entries && node && node->op == TN_OP_SUPPRESS && value == node->outputs[1])
        *entries = between(0, (double)tn_most(node->outputs[0]->type.shape.dims[0]));
    for (int64_t i = 0; entries && value->data && i < tn_element_count(&value->type); i++) {
        double number = tn_load_real(value->type.dtype, value->data, i);
        if (tn_is_listed(&value->type))
            entries[i] = constant_entry(value, i);
        else
            *entries = i ? hull(*entries, between(number, number)) : between(number, number);
    }
    return entries;
}

tn_entry *tn_entries_of(tn_builder *b, tn_value *value)
{
    return entries_within(b, value, 0);
}

tn_entry *tn_entries_from(tn_builder *b, const tn_node *node, const tn_type *result)
{
    return follow(b, node, result, 0);
}
