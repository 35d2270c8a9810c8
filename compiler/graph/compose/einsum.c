/* Einstein sums. Operands are multiplied from left to right, and each label is summed as soon as nothing needs it. */
#include "compiler/graph/compose.h"

#include <string.h>

/* In the order of an implicit result. The axes that "..." stands for take the labels after these. */
static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
#define LETTER_COUNT ((int)sizeof letters - 1)
#define LABEL_COUNT (LETTER_COUNT + TN_MAX_RANK)

typedef uint64_t label_set;

/* A value with one label per axis. */
typedef struct term {
    tn_value *value;
    tn_shape labels;
} term;

typedef struct einsum {
    tn_builder *b;
    const char *next; /* the unread part of the equation */
    int64_t sizes[LABEL_COUNT];
    int last_operand[LABEL_COUNT]; /* that has each label */
    label_set seen, repeated;
} einsum;

static label_set only(int64_t label)
{
    return (label_set)1 << label;
}

static label_set set_of(const tn_shape *labels)
{
    label_set set = 0;
    for (int i = 0; i < labels->rank; i++)
        set |= only(labels->dims[i]);
    return set;
}

static int position_of(const tn_shape *labels, int64_t label)
{
    int position = 0;
    while (position < labels->rank && labels->dims[position] != label)
        position++;
    return position;
}

static bool append(tn_shape *labels, int64_t label)
{
    if (labels->rank == TN_MAX_RANK)
        return false;
    labels->dims[labels->rank++] = label;
    return true;
}

static bool append_among(tn_shape *labels, const tn_shape *source, label_set set)
{
    for (int i = 0; i < source->rank; i++)
        if (set & only(source->dims[i]) && !append(labels, source->dims[i]))
            return false;
    return true;
}

static tn_shape shape_of(const einsum *e, tn_shape labels)
{
    for (int i = 0; i < labels.rank; i++)
        labels.dims[i] = e->sizes[labels.dims[i]];
    return labels;
}

/* ---- The equation ---- */

static bool accept_text(einsum *e, const char *text)
{
    e->next += strspn(e->next, " ");
    if (strncmp(e->next, text, strlen(text)) != 0)
        return false;
    e->next += strlen(text);
    return true;
}

static bool append_ellipsis(tn_shape *labels, int axes)
{
    for (int i = axes; i > 0; i--)
        if (!append(labels, LABEL_COUNT - i))
            return false;
    return true;
}

static bool read_labels(einsum *e, int ellipsis_axes, tn_shape *labels)
{
    *labels = TN_SCALAR;
    for (bool had_ellipsis = false;;) {
        if (accept_text(e, "...")) {
            if (had_ellipsis || !append_ellipsis(labels, ellipsis_axes))
                return false;
            had_ellipsis = true;
            continue;
        }
        const char *letter = *e->next ? strchr(letters, *e->next) : NULL;
        if (!letter)
            return true;
        e->next++;
        if (!append(labels, letter - letters))
            return false;
    }
}

static bool read_operand(einsum *e, int index, term *operand)
{
    const tn_shape *shape = &operand->value->type.shape;
    const char *start = e->next;
    if (!read_labels(e, 0, &operand->labels))
        return false;
    e->next = start;
    if (!read_labels(e, shape->rank - operand->labels.rank, &operand->labels) || operand->labels.rank != shape->rank)
        return false;

    for (int i = 0; i < shape->rank; i++) {
        int64_t label = operand->labels.dims[i], size = shape->dims[i];
        if (!tn_may_be_equal(size, shape->dims[position_of(&operand->labels, label)]))
            return false;
        tn_shape joined = TN_SHAPE(size);
        if (e->seen & only(label) && !tn_broadcast_shapes(&TN_SHAPE(e->sizes[label]), &joined, &joined))
            return false;
        e->sizes[label] = joined.dims[0];
        e->repeated |= e->seen & only(label);
        e->seen |= only(label);
        e->last_operand[label] = index;
    }
    return true;
}

static bool read_result(einsum *e, tn_shape *labels)
{
    int ellipsis_axes = __builtin_popcountll(e->seen >> LETTER_COUNT);
    bool valid;
    if (accept_text(e, "->")) {
        valid = read_labels(e, ellipsis_axes, labels);
    } else {
        valid = append_ellipsis(labels, ellipsis_axes);
        for (int label = 0; valid && label < LETTER_COUNT; label++)
            valid = !(e->seen & ~e->repeated & only(label)) || append(labels, label);
    }
    label_set set = set_of(labels);
    return valid && !*e->next && !(set & ~e->seen) && __builtin_popcountll(set) == labels->rank;
}

/* ---- The arithmetic ---- */

static tn_value *arrange(const einsum *e, const term *t, tn_shape order)
{
    for (int i = 0; i < order.rank; i++)
        order.dims[i] = position_of(&t->labels, order.dims[i]);
    return tn_transpose(e->b, t->value, order);
}

/* Axes of size 1 only broadcast, so they go; the result gets its own back at the end. */
static term without_unit_axes(const einsum *e, term t)
{
    term result = {0};
    tn_shape own = {0};
    for (int i = 0; i < t.labels.rank; i++) {
        if (t.value->type.shape.dims[i] != 1) {
            append(&result.labels, t.labels.dims[i]);
            append(&own, t.value->type.shape.dims[i]);
        }
    }
    /* An open size may still be 1. */
    result.value = tn_broadcast(e->b, tn_reshape(e->b, t.value, own), shape_of(e, result.labels));
    return result;
}

/* Leaves one axis, the last, in place of two with the same label. */
static term diagonal(const einsum *e, term t, int first, int second)
{
    term result = {0};
    for (int i = 0; i < t.labels.rank; i++)
        if (i != first && i != second)
            append(&result.labels, t.labels.dims[i]);
    append(&result.labels, t.labels.dims[first]);

    int64_t size = e->sizes[t.labels.dims[first]];
    if (!tn_require_fixed(e->b, size, "the size of a diagonal"))
        return result;
    tn_shape merged = shape_of(e, result.labels);
    merged.dims[merged.rank - 1] = size * size;
    tn_value *square = tn_move_axis(e->b, tn_move_axis(e->b, t.value, second, -1), first, -1);
    result.value = tn_python_slice(e->b, tn_reshape(e->b, square, merged), -1, 0, INT64_MAX, size + 1);
    return result;
}

static term without_repeats(const einsum *e, term t)
{
    for (int i = 0; i < t.labels.rank; i++) {
        int first = position_of(&t.labels, t.labels.dims[i]);
        if (first < i) {
            t = diagonal(e, t, first, i);
            i = 0;
        }
    }
    return t;
}

static term sum_all_but(const einsum *e, term t, label_set kept)
{
    term result = {0};
    uint32_t axes = 0;
    for (int i = 0; i < t.labels.rank; i++)
        if (!(kept & only(t.labels.dims[i])))
            axes |= 1U << i;
    append_among(&result.labels, &t.labels, kept);
    result.value = axes ? tn_reduce(e->b, TN_REDUCE_SUM, t.value, axes, false) : t.value;
    return result;
}

/* The term as [batch, rows, columns], or [rows, columns] with no batch labels. Shared labels go as in `guide`. */
static tn_value *as_matrices(const einsum *e, const term *t, const tn_shape *guide, const label_set groups[3])
{
    tn_shape order = {0}, merged = {0};
    for (int i = groups[0] ? 0 : 1; i < 3; i++) {
        int first = order.rank;
        append_among(&order, groups[i] & set_of(guide) ? guide : &t->labels, groups[i]);
        tn_shape shape = shape_of(e, order);
        append(&merged, tn_shape_product(&shape, first, order.rank));
    }
    return tn_reshape(e->b, arrange(e, t, order), merged);
}

static term multiply(const einsum *e, term left, term right, label_set needed)
{
    left = sum_all_but(e, left, needed | set_of(&right.labels));
    right = sum_all_but(e, right, needed | set_of(&left.labels));
    label_set shared = set_of(&left.labels) & set_of(&right.labels), batch = shared & needed, inner = shared & ~needed;
    label_set rows = set_of(&left.labels) & ~shared, columns = set_of(&right.labels) & ~shared;

    term result = {0};
    if (!append_among(&result.labels, &left.labels, batch) || !append_among(&result.labels, &left.labels, rows) ||
        !append_among(&result.labels, &right.labels, columns))
        return (term){.value = tn_refuse(e->b, "a product has more than %d dimensions", TN_MAX_RANK)};
    tn_value *x = as_matrices(e, &left, &left.labels, (label_set[]){batch, rows, inner});
    tn_value *y = as_matrices(e, &right, &left.labels, (label_set[]){batch, inner, columns});
    result.value =
        tn_reshape(e->b, inner ? tn_matmul(e->b, x, y, NULL) : tn_mul(e->b, x, y), shape_of(e, result.labels));
    return result;
}

static tn_value *contract(const einsum *e, const term *terms, int count, const tn_shape *result)
{
    term product = without_repeats(e, without_unit_axes(e, terms[0]));
    for (int i = 1; i < count && product.value; i++) {
        label_set needed = set_of(result);
        for (int label = 0; label < LABEL_COUNT; label++)
            if (e->last_operand[label] > i)
                needed |= only(label);
        product = multiply(e, product, without_repeats(e, without_unit_axes(e, terms[i])), needed);
    }
    product = sum_all_but(e, product, set_of(result));
    tn_shape order = {0};
    append_among(&order, result, set_of(&product.labels));
    return tn_reshape(e->b, arrange(e, &product, order), shape_of(e, *result));
}

tn_value *tn_einsum(tn_builder *b, const char *equation, tn_value *const *operands, int count)
{
    if (count < 1)
        return tn_reject(b, "the equation '%s' has no operands", equation);
    term *terms = tn_builder_array(b, (size_t)count, sizeof *terms);
    if (!terms)
        return NULL;

    einsum e = {.b = b, .next = equation};
    for (int i = 0; i < count; i++) {
        terms[i].value = operands[i];
        if (!operands[i])
            return NULL;
        if ((i > 0 && !accept_text(&e, ",")) || !read_operand(&e, i, &terms[i]))
            return tn_reject(b, "the equation '%s' does not suit operand %d, of shape %s", equation, i,
                             tn_shape_text(&operands[i]->type.shape).text);
    }
    tn_shape result = {0};
    if (!read_result(&e, &result))
        return tn_reject(b, "the equation '%s' does not give a valid result for %d operands", equation, count);
    return contract(&e, terms, count, &result);
}
