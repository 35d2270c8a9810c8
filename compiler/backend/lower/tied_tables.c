/* A language model's table of embeddings is often the weights of its last layer too. Then the gather reads that layer's
 * panels, and the largest tensor of the model is stored once. */
#include "compiler/backend/lower/legalize/legalize.h"
#include "compiler/backend/lower/lowering.h"

#define LEAST_ELEMENTS 4096
#define KEY_SAMPLES 16

/* A constant as [rows, width], where a row is an embedding or a filter. */
typedef struct table {
    const tn_value *value; /* NULL if the node has none */
    int64_t rows, width, row_stride, stride;
} table;

typedef struct tn_tied_table {
    table first;
    bool is_gathered, is_multiplied;
    tn_ref panels;
} tn_tied_table;

static table table_of(const tn_node *node)
{
    bool gathers = node->op == TN_OP_GATHER && node->attrs.axis == 0;
    if (!gathers && !(node->op == TN_OP_MATMUL && tn_is_dense_layer(node)))
        return (table){0};
    const tn_value *value = node->inputs[gathers ? 0 : 1];
    const int64_t *dims = value->type.shape.dims;
    if (!value->data || value->type.dtype != TENON_FLOAT32 || value->type.shape.rank != 2 ||
        dims[0] * dims[1] < LEAST_ELEMENTS)
        return (table){0};
    return gathers ? (table){value, dims[0], dims[1], dims[1], 1} : (table){value, dims[1], dims[0], 1, dims[1]};
}

static uint32_t bits_at(const table *t, int64_t row, int64_t column)
{
    return ((const uint32_t *)t->value->data)[row * t->row_stride + column * t->stride];
}

/* Of one shape. A panel at a time, so that both use whole cache lines. */
static bool are_equal(const table *a, const table *b)
{
    for (int64_t first = 0; first < a->rows; first += TN_PANEL)
        for (int64_t column = 0; column < a->width; column++)
            for (int64_t row = first; row < a->rows && row < first + TN_PANEL; row++)
                if (bits_at(a, row, column) != bits_at(b, row, column))
                    return false;
    return true;
}

/* The record of the tables that equal this one. A few samples pick the only one that it is compared with. */
static tn_tied_table *find_equals(tn_lowering *l, tn_map *known, const table *t)
{
    int64_t key[2 + KEY_SAMPLES] = {t->rows, t->width};
    for (int64_t i = 0; i < KEY_SAMPLES; i++)
        key[2 + i] = bits_at(t, t->rows * i / KEY_SAMPLES, t->width * i / KEY_SAMPLES);
    tn_tied_table *tied = tn_map_get_bytes(known, key, sizeof key);
    if (tied && are_equal(&tied->first, t))
        return tied;
    tn_tied_table *fresh = tn_lowering_array(l, 1, sizeof *fresh);
    if (!fresh)
        return NULL;
    fresh->first = *t;
    const void *kept = tn_arena_copy(l->arena, key, sizeof key);
    tn_lowering_check(l, kept && tn_map_put_bytes(known, l->arena, kept, sizeof key, fresh));
    return fresh;
}

static tn_tied_table **tie_of(const tn_lowering *l, const tn_node *node, const table *t)
{
    return &l->slots[t->value->id].tied[node->op == TN_OP_GATHER];
}

void tn_find_tied_tables(tn_lowering *l)
{
    tn_map known = {0};
    if (!tn_graph_has(l->graph, TN_OP_GATHER))
        return;
    for (size_t n = 0; n < l->graph->nodes.count; n++) {
        const tn_node *node = l->graph->nodes.items[n];
        table t = table_of(node);
        if (!t.value || *tie_of(l, node, &t))
            continue;
        tn_tied_table *tied = *tie_of(l, node, &t) = find_equals(l, &known, &t);
        if (!tied)
            return;
        tied->is_gathered |= node->op == TN_OP_GATHER;
        tied->is_multiplied |= node->op == TN_OP_MATMUL;
    }
}

tn_ref tn_tied_panels(tn_lowering *l, const tn_node *node)
{
    table t = table_of(node);
    tn_tied_table *tied = t.value ? *tie_of(l, node, &t) : NULL;
    if (!tied || !tied->is_gathered || !tied->is_multiplied)
        return (tn_ref){0};
    if (!tied->panels.buffer) {
        tn_view rows = tn_view_of(l, t.value);
        tied->panels = tn_in_panels(l, node->op == TN_OP_GATHER ? rows : tn_view_transpose(&rows, TN_SHAPE(1, 0)), 1);
    }
    return tied->panels;
}
