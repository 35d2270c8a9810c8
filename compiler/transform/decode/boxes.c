/* Builds the nodes that turn a head into boxes. Values keep the batch and the boxes as their first two axes. */
#include "compiler/graph/compose.h"
#include "compiler/transform/decode/plan.h"

enum {
    /* One suppression serves all classes, once each has been moved to a place of its own. A lattice keeps the moves
     * small enough for float32 to hold a fraction of a pixel. */
    CLASS_SPACING = 8192,
    CLASSES_IN_A_ROW = 32,
    /* If no centre is further than this from the corner, the model gives fractions of the image and not pixels. */
    MOST_FRACTION = 2
};

typedef struct decoder {
    tn_builder *b;
    const tn_decoding *d;
    tn_value *head;
} decoder;

typedef struct candidates {
    tn_value *corners;          /* [batch, boxes, 4] */
    tn_value *scores, *classes; /* [batch, boxes, 1] */
} candidates;

static tn_value *as_float32(tn_builder *b, tn_value *x)
{
    return tn_cast(b, x->type.quant ? tn_dequantize(b, x) : x, TENON_FLOAT32);
}

static tn_value *join(tn_builder *b, tn_value *first, tn_value *second)
{
    return tn_concat(b, (tn_value *[]){first, second}, 2, -1);
}

static tn_value *as_rows(const decoder *c, tn_value *x)
{
    return c->d->is_transposed ? tn_move_axis(c->b, x, 1, 2) : x;
}

/* These stay in the head's own layout, which is much the faster to reduce. */
static tn_value *numbers_of(const decoder *c, int64_t first, int64_t count)
{
    return tn_narrow(c->b, c->head, c->d->is_transposed ? 1 : 2, first, count);
}

static tn_value *columns_of(const decoder *c, int64_t first, int64_t count)
{
    return as_rows(c, numbers_of(c, first, count));
}

/* ---- Places ---- */

/* [cells, 3]: each cell's column, row and stride, from the finest grid to the coarsest. */
static tn_value *grid_cells(const decoder *c)
{
    tn_builder *b = c->b;
    tn_value *grids[TN_MAX_RANK];
    int count = 0;
    for (int64_t stride = TN_FINEST_STRIDE; stride <= c->d->coarsest_stride; stride *= 2) {
        tn_shape shape = TN_SHAPE(tn_size_div_up(c->d->height, stride), tn_size_div_up(c->d->width, stride));
        tn_value *fields[] = {tn_iota(b, TENON_FLOAT32, shape.dims[1]),
                              tn_unsqueeze(b, tn_iota(b, TENON_FLOAT32, shape.dims[0]), 1),
                              tn_scalar(b, TENON_FLOAT32, (double)stride)};
        for (size_t i = 0; i < TN_COUNT(fields); i++)
            fields[i] = tn_reshape(b, tn_broadcast(b, fields[i], shape), TN_SHAPE(-1, 1));
        grids[count++] = tn_concat(b, fields, TN_COUNT(fields), 1);
    }
    return tn_concat(b, grids, count, 0);
}

static tn_value *to_pixels(const decoder *c, tn_value *corners, tn_value *centers)
{
    tn_builder *b = c->b;
    const tn_decoding *d = c->d;
    if (!d->height || d->kind == TN_HEAD_YOLOX)
        return corners;
    tn_value *sides = tn_size_list(b, (int64_t[]){d->width, d->height, d->width, d->height}, 4);
    tn_value *scale = tn_cast(b, sides, TENON_FLOAT32);
    if (d->kind != TN_HEAD_RTDETR && d->kind != TN_HEAD_DETR) {
        /* Exports to TFLite give fractions, and nothing in a file says so for certain. */
        tn_value *furthest = tn_reduce(b, TN_REDUCE_MAX, centers, 1U << 1 | 1U << 2, true);
        scale = tn_select(b, tn_above(b, furthest, MOST_FRACTION), tn_scalar(b, TENON_FLOAT32, 1), scale);
    }
    return tn_mul(b, corners, scale);
}

static tn_value *corners_of(const decoder *c)
{
    tn_builder *b = c->b;
    tn_value *first = columns_of(c, 0, 2), *second = columns_of(c, 2, 2);
    if (c->d->kind == TN_HEAD_END_TO_END)
        return to_pixels(c, columns_of(c, 0, 4), tn_affine(b, tn_add(b, first, second), 0.5, 0));
    if (c->d->coarsest_stride) {
        tn_value *cells = grid_cells(c), *strides = tn_narrow(b, cells, 1, 2, 1);
        first = tn_mul(b, tn_add(b, first, tn_narrow(b, cells, 1, 0, 2)), strides);
        second = tn_mul(b, tn_unary(b, TN_FN_EXP, second), strides);
    }
    tn_value *half = tn_with_scalar(b, TN_FN_MUL, second, 0.5);
    return to_pixels(c, join(b, tn_sub(b, first, half), tn_add(b, first, half)), first);
}

/* ---- Scores ---- */

static tn_value *class_scores(const decoder *c, tn_value *logits)
{
    const tn_decoding *d = c->d;
    if (d->logits == d->head)
        return numbers_of(c, d->kind == TN_HEAD_YOLOV5 || d->kind == TN_HEAD_YOLOX ? 5 : 4, d->classes);
    return d->kind == TN_HEAD_DETR ? tn_narrow(c->b, tn_softmax(c->b, logits, 2, false), 2, 0, d->classes)
                                   : tn_unary(c->b, TN_FN_SIGMOID, logits);
}

static candidates candidates_of(const decoder *c, tn_value *logits)
{
    tn_builder *b = c->b;
    candidates found = {.corners = corners_of(c)};
    if (c->d->is_ranked) {
        found.scores = columns_of(c, 4, 1);
        found.classes = columns_of(c, 5, 1);
        return found;
    }
    int axis = c->d->is_transposed ? 1 : 2;
    tn_value *scores = class_scores(c, logits);
    found.scores = as_rows(c, tn_reduce(b, TN_REDUCE_MAX, scores, 1U << axis, true));
    found.classes = as_rows(c, tn_cast(b, tn_arg_reduce(b, scores, axis, true, false, true), TENON_FLOAT32));
    if (c->d->kind == TN_HEAD_YOLOV5 || c->d->kind == TN_HEAD_YOLOX)
        found.scores = tn_mul(b, found.scores, columns_of(c, 4, 1));
    return found;
}

/* ---- The choice ---- */

typedef struct choice {
    tn_value *indices, *is_used; /* [batch, rows] */
} choice;

static tn_value *apart_by_class(tn_builder *b, const candidates *found)
{
    tn_value *row = tn_unary(b, TN_FN_FLOOR, tn_with_scalar(b, TN_FN_MUL, found->classes, 1.0 / CLASSES_IN_A_ROW));
    tn_value *place = join(b, tn_sub(b, found->classes, tn_with_scalar(b, TN_FN_MUL, row, CLASSES_IN_A_ROW)), row);
    return tn_add(b, found->corners, tn_with_scalar(b, TN_FN_MUL, join(b, place, place), CLASS_SPACING));
}

/* [batch, 1]: how many of the selected boxes belong to an image whose number compares so with each image's. */
static tn_value *count_boxes(tn_builder *b, const tn_selected_boxes *selected, int64_t batch, tn_function comparison)
{
    tn_value *owners = tn_cast(b, tn_take(b, selected->rows, 1, 0), TENON_INT32);
    tn_value *images = tn_unsqueeze(b, tn_iota(b, TENON_INT32, batch), 1);
    tn_value *counted = tn_binary(b, TN_FN_AND, tn_binary(b, comparison, owners, images),
                                  tn_below_count(b, owners, 0, selected->count));
    return tn_reduce(b, TN_REDUCE_SUM, tn_cast(b, counted, TENON_INT32), 1U << 1, true);
}

/* Suppression lists one image's boxes after another's, so each image takes its stretch of that list. */
static choice suppress(const decoder *c, const candidates *found)
{
    tn_builder *b = c->b;
    const tn_decoding *d = c->d;
    tn_value *inputs[TN_SUPPRESS_INPUT_COUNT] = {
        [TN_SUPPRESS_BOXES] = apart_by_class(b, found),
        [TN_SUPPRESS_SCORES] = tn_move_axis(b, found->scores, 2, 1),
        [TN_SUPPRESS_MOST] = tn_scalar(b, TENON_INT64, (double)d->max_boxes),
        [TN_SUPPRESS_OVERLAP] = tn_scalar(b, TENON_FLOAT32, d->rules.max_iou),
        [TN_SUPPRESS_FLOOR] = tn_scalar(b, TENON_FLOAT32, d->rules.min_score),
    };
    tn_selected_boxes selected = tn_suppress(b, inputs, 0);
    int64_t batch = c->head->type.shape.dims[0];
    tn_value *places = tn_add(b, count_boxes(b, &selected, batch, TN_FN_LESS), tn_iota(b, TENON_INT32, d->max_boxes));
    tn_value *is_used = tn_binary(b, TN_FN_LESS, places, count_boxes(b, &selected, batch, TN_FN_LESS_EQUAL));
    return (choice){tn_gather(b, tn_take(b, selected.rows, 1, 2), tn_zero_unless(b, is_used, places), 0), is_used};
}

static choice rank(const decoder *c, const candidates *found)
{
    tn_builder *b = c->b;
    tn_value *indices = NULL;
    int64_t count = tn_size_min(c->head->type.shape.dims[1], c->d->max_boxes);
    tn_value *best = tn_top_k(b, tn_squeeze(b, found->scores, 2), 1, count, true, &indices);
    return (choice){indices, tn_above(b, best, c->d->rules.min_score)};
}

static tn_value *chosen_rows(const decoder *c, const choice *chosen, tn_value *rows)
{
    tn_builder *b = c->b;
    tn_value *kept =
        tn_zero_unless(b, tn_unsqueeze(b, chosen->is_used, 2), tn_batch_gather(b, rows, chosen->indices, 1, 1));
    return tn_resize_axis(b, kept, 1, c->d->max_boxes, NULL);
}

/* ---- Ports ---- */

static void add_boxes(tn_builder *b, const tn_decoding *d, const tn_port *head, const tn_port *logits)
{
    decoder c = {b, d, as_float32(b, head->value)};
    if (!c.head)
        return;
    candidates found = candidates_of(&c, as_float32(b, logits->value));
    choice chosen = d->kind == TN_HEAD_YOLOV5 || d->kind == TN_HEAD_YOLOX || d->kind == TN_HEAD_YOLOV8
                        ? suppress(&c, &found)
                        : rank(&c, &found);
    tn_value *rows = tn_concat(b, (tn_value *[]){found.corners, found.scores, found.classes}, 3, 2);
    tn_add_output(b, TN_BOXES_OUTPUT, tn_name_result(b, chosen_rows(&c, &chosen, rows), TN_BOXES_OUTPUT));
    int64_t numbers = c.head->type.shape.dims[d->is_transposed ? 1 : 2];
    if (d->extras)
        tn_add_output(b, TN_EXTRAS_OUTPUT, chosen_rows(&c, &chosen, columns_of(&c, numbers - d->extras, d->extras)));
}

tenon_status tn_append_decoding(tn_graph *graph, tenon_error *error)
{
    const tn_decoding *d = graph->decoding;
    if (!d)
        return TENON_OK;
    tn_builder b = {.graph = graph, .error = error};
    const tn_port *old = graph->outputs.items;
    const size_t old_count = graph->outputs.count;
    memset(&graph->outputs, 0, sizeof graph->outputs);
    graph->decoding = NULL;
    tn_begin_layer(&b, "decode", "Decode");
    add_boxes(&b, d, &old[d->head], &old[d->logits]);
    TN_TRY(b.status);
    graph->outputs.items->classes = old[d->head].classes;
    graph->outputs.items->boxes = &d->rules;
    bool ok = true;
    for (int heads = 0; heads < 2; heads++) {
        for (size_t i = 0; i < old_count; i++) {
            tn_port port = old[i];
            port.is_head = i == d->head || i == d->logits;
            port.classes = port.is_head ? (tn_name_list){0} : port.classes;
            ok &= port.is_head != heads || TN_PUSH(&graph->arena, &graph->outputs, port);
        }
    }
    tn_graph_sweep(graph);
    return ok ? TENON_OK : tn_out_of_memory(error);
}

void tn_drop_heads(tn_graph *graph)
{
    size_t kept = 0, count = graph->outputs.count;
    for (size_t i = 0; i < count; i++)
        if (!graph->outputs.items[i].is_head)
            graph->outputs.items[kept++] = graph->outputs.items[i];
    graph->outputs.count = kept;
    if (kept < count)
        tn_graph_sweep(graph);
}
