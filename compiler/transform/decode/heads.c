/* Finds a detector's heads, and checks them against the decoder. Heads of different kinds can have the same shape, and
 * the wrong decoder would give plausible nonsense, so the layers that make a head count as evidence too. */
#include "compiler/base/ultralytics.h"
#include "compiler/transform/decode/plan.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    BOX_NUMBERS = 4,
    RANKED_NUMBERS = 6, /* a box, a score and a class */
    MASK_PROTOTYPES = 32,
    PROTOTYPE_STRIDE = 4,
    MOST_CHOSEN_BOXES = 1000,
    YOLOX_COARSEST_STRIDE = 32,
    MOST_STRIDE = 128
};

typedef struct head {
    const tn_graph *graph;
    const tn_decoding *d;
    const tn_port *port;
    const int64_t *dims;
    size_t name_count;
    bool selects, has_exp; /* among the layers that make it, one ranks or suppresses; one is an exponential */
} head;

/* ---- Evidence ---- */

static tenon_status survey_layers(head *h, tenon_error *error)
{
    const tn_graph *graph = h->graph;
    bool *needed = calloc(graph->value_count + 1, sizeof *needed);
    if (!needed)
        return tn_out_of_memory(error);
    needed[h->port->value->id] = true;
    for (size_t n = graph->nodes.count; n-- > 0;) {
        const tn_node *node = graph->nodes.items[n];
        bool is_needed = false;
        for (int i = 0; i < node->output_count; i++)
            is_needed |= needed[node->outputs[i]->id];
        for (int i = 0; is_needed && i < node->input_count; i++)
            if (node->inputs[i])
                needed[node->inputs[i]->id] = true;
        h->selects |= is_needed && (node->op == TN_OP_TOP_K || node->op == TN_OP_SUPPRESS);
        h->has_exp |= is_needed && node->op == TN_OP_ELEMENTWISE && node->attrs.elementwise.function == TN_FN_EXP;
    }
    free(needed);
    return TENON_OK;
}

static const tn_value *before_conversions(const tn_value *value)
{
    while (value->producer && (value->producer->op == TN_OP_CAST || value->producer->op == TN_OP_QUANTIZE ||
                               value->producer->op == TN_OP_DEQUANTIZE || value->producer->op == TN_OP_RELABEL))
        value = value->producer->inputs[0];
    return value;
}

/* The value that the first box's first number was computed in, before it was only moved about. */
static const tn_value *source_of_boxes(const tn_port *port)
{
    const tn_value *value = before_conversions(port->value);
    while (tn_is_view(value->producer) || tn_producer(value, TN_OP_CONCAT) || tn_producer(value, TN_OP_GATHER) ||
           tn_producer(value, TN_OP_GATHER_ND))
        value = before_conversions(value->producer->inputs[0]);
    return value;
}

/* As the output of a text recogniser or a language model does, which has a head's three axes. */
static bool holds_only_scores(const tn_port *port)
{
    const tn_value *source = source_of_boxes(port);
    const tn_node *bias = tn_function_producer(source, TN_FN_ADD);
    if (bias && (bias->inputs[0]->data || bias->inputs[1]->data))
        source = bias->inputs[bias->inputs[0]->data != NULL];
    const tn_node *share = tn_function_producer(source, TN_FN_DIV);
    return (share && tn_function_producer(share->inputs[0], TN_FN_EXP)) || tn_producer(source, TN_OP_SOFTMAX) ||
           tn_producer(source, TN_OP_MATMUL);
}

static const tn_node *joining_of(const tn_value *value, int axis)
{
    const tn_node *node = tn_producer(before_conversions(value), TN_OP_CONCAT);
    return node && node->attrs.axis == axis ? node : NULL;
}

/* The size of the part that follows the boxes, if they are joined whole to the rest along that axis; otherwise 0. */
static int64_t part_after_boxes(const tn_value *value, int axis)
{
    for (const tn_node *join = joining_of(value, axis); join; join = joining_of(join->inputs[0], axis))
        if (join->input_count > 1 && join->inputs[0]->type.shape.dims[axis] == BOX_NUMBERS)
            return join->inputs[1]->type.shape.dims[axis];
    return 0;
}

/* The same for a head whose columns were turned into rows. */
static int64_t part_after_turned_boxes(const tn_value *value)
{
    const tn_node *turn = tn_producer(before_conversions(value), TN_OP_TRANSPOSE);
    return turn ? part_after_boxes(turn->inputs[0], 1) : 0;
}

static int64_t cell_count(const tn_decoding *d, int64_t finest, int64_t coarsest)
{
    int64_t cells = 0;
    for (int64_t stride = finest; stride <= coarsest; stride *= 2)
        cells += tn_size_div_up(d->height, stride) * tn_size_div_up(d->width, stride);
    return cells;
}

/* Whether there are so many boxes for each cell of a few grids over the image. Any open count may be that. */
static bool follows_grids(const tn_decoding *d, int64_t boxes, int64_t per_cell)
{
    if (tn_is_open(boxes) || tn_is_open(d->height) || tn_is_open(d->width))
        return tn_is_open(boxes);
    for (int64_t finest = TN_FINEST_STRIDE / 2; d->height && finest < YOLOX_COARSEST_STRIDE; finest *= 2)
        for (int64_t coarsest = YOLOX_COARSEST_STRIDE; coarsest <= MOST_STRIDE; coarsest *= 2)
            if (boxes == per_cell * cell_count(d, finest, coarsest))
                return true;
    return false;
}

static bool is_rtdetr(const tn_graph *graph)
{
    return tn_ultralytics_says(graph, "head", "RTDETR") ||
           tn_ultralytics_says(graph, "description", "Ultralytics rtdetr");
}

static bool is_end_to_end(const tn_graph *graph)
{
    return tn_ultralytics_says(graph, "end2end", "True") || tn_ultralytics_says(graph, "end2end", "true");
}

/* Of a head that has a row for each cell. */
static tn_head_kind likely_kind_of_rows(const head *h)
{
    if (h->has_exp || tn_producer(source_of_boxes(h->port), TN_OP_CONV))
        return TN_HEAD_YOLOX;
    if (h->dims[2] == BOX_NUMBERS + (int64_t)h->name_count || part_after_turned_boxes(h->port->value))
        return TN_HEAD_YOLOV8;
    return TN_HEAD_NONE;
}

/* TN_HEAD_NONE if nothing tells. */
static tn_head_kind likely_kind(const head *h)
{
    if (is_rtdetr(h->graph) || (h->selects && tn_function_producer(source_of_boxes(h->port), TN_FN_SIGMOID)))
        return TN_HEAD_RTDETR;
    if (h->selects && is_end_to_end(h->graph))
        return TN_HEAD_END_TO_END;
    bool has_cell_rows = follows_grids(h->d, h->dims[1], 1), has_anchor_rows = follows_grids(h->d, h->dims[1], 3);
    bool has_grid_rows = has_cell_rows || has_anchor_rows;
    if (follows_grids(h->d, h->dims[2], 1) && (tn_is_open(h->dims[2]) || h->dims[2] > h->dims[1] || !has_grid_rows))
        return TN_HEAD_YOLOV8;
    /* A backbone may rank things too, and a few hundred chosen boxes may equal a count of cells by chance. */
    if (h->selects && (!has_grid_rows || tn_least(h->dims[1]) <= MOST_CHOSEN_BOXES))
        return TN_HEAD_END_TO_END;
    if (has_cell_rows)
        return likely_kind_of_rows(h);
    return has_anchor_rows ? TN_HEAD_YOLOV5 : TN_HEAD_NONE;
}

/* Exports for accelerators often end at the last convolutions, or at their sigmoids, in a head of the usual shape. */
static bool lacks_its_grids(const head *h, tn_head_kind kind)
{
    const tn_value *source = source_of_boxes(h->port);
    bool is_raw =
        tn_function_producer(source, TN_FN_SIGMOID) || (kind != TN_HEAD_YOLOX && tn_producer(source, TN_OP_CONV));
    return is_raw && !h->selects &&
           (follows_grids(h->d, h->dims[1], 1) || follows_grids(h->d, h->dims[1], 3) ||
            follows_grids(h->d, h->dims[2], 1));
}

/* ---- Refusals ---- */

static tenon_status misfit(const head *h, const tn_decoder *decoder, const char *why, tenon_error *error)
{
    return tn_fail(error, TENON_BAD_MODEL, "--decode %s does not fit the output '%s', %s: %s", decoder->name,
                   h->port->name, tn_type_text(&h->port->value->type).text, why);
}

static tenon_status advise(const head *h, const tn_decoder *decoder, tn_head_kind likely, tenon_error *error)
{
    static const char *const signs[] = {
        [TN_HEAD_YOLOV5] = "it has three rows for each cell of the image",
        [TN_HEAD_YOLOX] = "it has a row for each cell of the image, with the logarithms of sizes",
        [TN_HEAD_YOLOV8] = "it has a box for each cell of the image, and no objectness",
        [TN_HEAD_END_TO_END] = "the model has already chosen its best boxes",
        [TN_HEAD_RTDETR] = "the model is an RT-DETR",
    };
    char why[160];
    (void)snprintf(why, sizeof why, "%s; use --decode %s", signs[likely], tn_decoder_of(likely)->name);
    return misfit(h, decoder, why, error);
}

static tenon_status refuse_outputs(const tn_graph *graph, const char *problem, tenon_error *error)
{
    tn_buffer list = {0};
    for (size_t i = 0; i < graph->outputs.count; i++)
        tn_buffer_format(&list, "%s'%s', %s", i ? "; " : "", graph->outputs.items[i].name,
                         tn_type_text(&graph->outputs.items[i].value->type).text);
    tn_set_error(error, TENON_BAD_MODEL, "--decode: %s. The outputs are %s", problem, list.data ? list.data : "none");
    tn_buffer_free(&list);
    return TENON_BAD_MODEL;
}

/* ---- Reading ---- */

static bool may_be_head(const tn_port *port)
{
    const tn_type *type = &port->value->type;
    return type->shape.rank == 3 && (tn_is_float(type->dtype) || type->quant);
}

static tenon_status find_heads(const tn_graph *graph, tn_decoding *d, tenon_error *error)
{
    size_t count = 0;
    for (size_t i = 0; i < graph->outputs.count; i++)
        if (may_be_head(&graph->outputs.items[i]))
            *(count++ ? &d->logits : &d->head) = i;
    if (count == 1)
        d->logits = d->head;
    if (count == 0)
        return refuse_outputs(
            graph, "no output is a head, which has three axes: the batch, the boxes and their numbers", error);
    if (count == 1 && graph->outputs.items[d->head].value->type.shape.dims[2] == BOX_NUMBERS)
        return refuse_outputs(
            graph, "no decoder takes boxes that come without their scores, as an SSD's do; leave --decode out", error);
    const tn_port *first = &graph->outputs.items[d->head], *second = &graph->outputs.items[d->logits];
    const int64_t *a = first->value->type.shape.dims, *b = second->value->type.shape.dims;
    if (count > 2 || (count == 2 && (a[1] != b[1] || (a[2] != BOX_NUMBERS && b[2] != BOX_NUMBERS))))
        return refuse_outputs(graph, "several outputs could be the head; choose one with --outputs", error);
    if (count == 2 && (a[2] != BOX_NUMBERS || (b[2] == BOX_NUMBERS && strstr(second->name, "box")))) {
        d->head = (size_t)(second - graph->outputs.items);
        d->logits = (size_t)(first - graph->outputs.items);
    }
    return TENON_OK;
}

static tenon_status read_two_heads(const tn_graph *graph, const tn_decoder *decoder, tn_decoding *d, tenon_error *error)
{
    const int64_t rows = graph->outputs.items[d->head].value->type.shape.dims[1];
    const tn_value *scores = source_of_boxes(&graph->outputs.items[d->logits]);
    if (tn_function_producer(scores, TN_FN_SIGMOID) || tn_producer(scores, TN_OP_SOFTMAX) ||
        (tn_most(rows) > MOST_CHOSEN_BOXES && (follows_grids(d, rows, 1) || follows_grids(d, rows, 3))))
        return refuse_outputs(graph,
                              "no decoder takes boxes that are apart from their finished scores, as those of YOLO-NAS, "
                              "PP-YOLOE and SSD are; leave --decode out",
                              error);
    if (!decoder || (decoder->kind != TN_HEAD_DETR && decoder->kind != TN_HEAD_RTDETR))
        return refuse_outputs(graph,
                              "the boxes and their scores are apart, which only the decoders detr (for a softmax with "
                              "a class for no object) and rtdetr (for sigmoids) take",
                              error);
    d->kind = decoder->kind;
    d->classes = graph->outputs.items[d->logits].value->type.shape.dims[2];
    if (tn_is_open(d->classes) || (d->classes -= d->kind == TN_HEAD_DETR) < 1)
        return refuse_outputs(graph, "the logits have no fixed number of classes", error);
    return TENON_OK;
}

static bool holds_prototypes(const tn_decoding *d, const tn_shape *shape)
{
    for (int channels = 1; shape->rank == 4 && channels < 4; channels += 2) {
        const int64_t *sides = shape->dims + (channels == 1 ? 2 : 1);
        if (shape->dims[channels] == MASK_PROTOTYPES &&
            (tn_is_open(sides[0]) || !d->height ||
             (sides[0] * PROTOTYPE_STRIDE == d->height && tn_size_mul(sides[1], PROTOTYPE_STRIDE) == d->width)))
            return true;
    }
    return false;
}

/* How many of a box's numbers are not its place or its scores, or -1 if only the class names can tell. */
static int64_t count_extras(const head *h, const tn_decoding *d, int64_t after_place)
{
    const tn_graph *graph = h->graph;
    if (tn_ultralytics_says(graph, "task", "segment") || tn_ultralytics_says(graph, "task", "pose"))
        if (h->name_count || d->is_ranked)
            return -1;
    /* Ultralytics joins the boxes to the scores, and then both to the rest. */
    const tn_value *value = h->port->value;
    int64_t scores = d->is_transposed ? part_after_boxes(value, 1) : part_after_turned_boxes(value);
    if (scores && d->kind == TN_HEAD_YOLOV8)
        return after_place - scores;
    for (size_t i = 0;
         i < graph->outputs.count && after_place != TN_COCO_CLASSES && after_place != (int64_t)h->name_count; i++)
        if (holds_prototypes(d, &graph->outputs.items[i].value->type.shape))
            return MASK_PROTOTYPES;
    return 0;
}

static tenon_status read_numbers(const head *h, const tn_decoder *decoder, tn_decoding *d, tenon_error *error)
{
    int64_t numbers = h->dims[d->is_transposed ? 1 : 2];
    int64_t before_scores = BOX_NUMBERS + (d->kind == TN_HEAD_YOLOV5 || d->kind == TN_HEAD_YOLOX || d->is_ranked);
    if (tn_is_open(numbers))
        return misfit(h, decoder, "each box must have a fixed count of numbers", error);
    d->extras = count_extras(h, d, numbers - before_scores);
    if (d->extras < 0)
        d->extras = numbers - before_scores - (d->is_ranked ? 1 : (int64_t)h->name_count);
    d->classes = numbers - before_scores - d->extras;
    if (d->classes < 1 || d->extras < 0)
        return misfit(h, decoder, "a box has too few numbers for its place and its scores", error);
    if (d->extras == 1 || tn_ultralytics_says(h->graph, "task", "obb"))
        return tn_fail(error, TENON_UNSUPPORTED,
                       "--decode does not take oriented boxes; leave it out to get the raw head");
    if (d->is_ranked && d->classes != 1)
        return misfit(h, decoder, "a row must be four corners, a score and a class", error);
    if (d->is_ranked || !h->name_count || d->classes == (int64_t)h->name_count)
        return TENON_OK;
    char why[128];
    (void)snprintf(why, sizeof why, "it would have %" PRId64 " classes, but the model names %zu", d->classes,
                   h->name_count);
    return misfit(h, decoder, why, error);
}

static tenon_status read_grids(const head *h, const tn_decoder *decoder, tn_decoding *d, tenon_error *error)
{
    if (h->has_exp ||
        tn_function_producer(source_of_boxes(h->port), TN_FN_MUL)) /* it was exported with its own decoding */
        return TENON_OK;
    d->coarsest_stride = YOLOX_COARSEST_STRIDE;
    if (tn_is_open(d->height) || tn_is_open(d->width))
        return TENON_OK;
    for (; d->coarsest_stride <= MOST_STRIDE; d->coarsest_stride *= 2)
        if (h->dims[1] == cell_count(d, TN_FINEST_STRIDE, d->coarsest_stride))
            return TENON_OK;
    return misfit(h, decoder, "it needs a row for each cell of the image, at strides of 8, 16 and 32", error);
}

/* Only Ultralytics' own files say enough: another's preprocessing would be a guess. */
static tenon_status choose_by_metadata(const head *h, tn_head_kind likely, const tn_decoder **decoder,
                                       tenon_error *error)
{
    const tn_graph *graph = h->graph;
    bool is_ultralytics = h->name_count && tn_ultralytics_field(graph->metadata.items, graph->metadata.count, "stride");
    if (!is_ultralytics)
        return tn_fail(error, TENON_BAD_MODEL, "--decode auto needs Ultralytics' metadata, and the file has none; %s%s",
                       likely == TN_HEAD_NONE ? "name the decoder instead" : "its output fits --decode ",
                       likely == TN_HEAD_NONE ? "" : tn_decoder_of(likely)->name);
    if (likely == TN_HEAD_NONE && is_end_to_end(graph))
        likely = TN_HEAD_END_TO_END;
    if (likely == TN_HEAD_NONE) /* the metadata of YOLOv5's own exporter have no task */
        likely = tn_ultralytics_says(graph, "task", "") ? TN_HEAD_YOLOV8 : TN_HEAD_YOLOV5;
    *decoder = tn_decoder_of(likely);
    return TENON_OK;
}

static tenon_status read_one_head(const tn_graph *graph, const tn_decoder **decoder, tn_decoding *d, tenon_error *error)
{
    const tn_port *port = &graph->outputs.items[d->head];
    head h = {graph, d, port, .dims = port->value->type.shape.dims};
    for (size_t i = 0; i < graph->outputs.count && !h.name_count; i++)
        h.name_count = graph->outputs.items[i].classes.count;
    TN_TRY(survey_layers(&h, error));
    if (h.dims[2] != RANKED_NUMBERS && holds_only_scores(port))
        return refuse_outputs(graph, "the output comes straight from a dense layer or a softmax, so it holds no boxes",
                              error);
    tn_head_kind likely = likely_kind(&h);
    if (!*decoder)
        TN_TRY(choose_by_metadata(&h, likely, decoder, error));
    if ((*decoder)->kind == TN_HEAD_EITHER)
        *decoder = tn_decoder_of(likely == TN_HEAD_YOLOV8 ? TN_HEAD_YOLOV8 : TN_HEAD_END_TO_END);
    d->kind = (*decoder)->kind;
    /* An RT-DETR ranks its queries, which may be all that shows without metadata. */
    bool may_be_rtdetr =
        d->kind == TN_HEAD_RTDETR && likely == TN_HEAD_END_TO_END && !tn_ultralytics_says(graph, "task", "");
    if (likely != TN_HEAD_NONE && likely != d->kind && !may_be_rtdetr)
        return advise(&h, *decoder, likely, error);
    if (d->kind != TN_HEAD_RTDETR && lacks_its_grids(&h, d->kind))
        return misfit(&h, *decoder,
                      "the layers that place its boxes on the image are missing; export the model with its whole head",
                      error);
    if (d->kind == TN_HEAD_DETR)
        return misfit(&h, *decoder, "the boxes and the logits must be two outputs", error);
    bool has_cell_rows = follows_grids(d, h.dims[1], 1) && !follows_grids(d, h.dims[2], 1);
    bool has_objectness = h.dims[2] == BOX_NUMBERS + 1 + TN_COCO_CLASSES || part_after_boxes(port->value, 2) == 1;
    if (has_cell_rows && likely != d->kind && d->kind != TN_HEAD_YOLOV5 && d->kind != TN_HEAD_YOLOX &&
        (d->kind != TN_HEAD_YOLOV8 || has_objectness))
        return misfit(&h, *decoder, "it has a row for each cell of the image, as the decoders yolov6 and yolox take",
                      error);
    d->is_transposed = d->kind == TN_HEAD_YOLOV8 && !has_cell_rows;
    const tn_node *join = joining_of(port->value, 2);
    d->is_ranked = d->kind == TN_HEAD_END_TO_END ||
                   (d->kind == TN_HEAD_RTDETR && h.dims[2] == RANKED_NUMBERS && (!join || join->input_count != 2));
    TN_TRY(read_numbers(&h, *decoder, d, error));
    return d->kind == TN_HEAD_YOLOX ? read_grids(&h, *decoder, d, error) : TENON_OK;
}

tenon_status tn_read_heads(tn_graph *graph, const tn_decoder **decoder, tn_decoding *d, tenon_error *error)
{
    TN_TRY(find_heads(graph, d, error));
    TN_TRY(d->logits == d->head ? read_one_head(graph, decoder, d, error) : read_two_heads(graph, *decoder, d, error));
    if (!d->height && (d->kind == TN_HEAD_RTDETR || d->kind == TN_HEAD_DETR))
        return tn_fail(error, TENON_BAD_MODEL, "--decode %s needs the size of the image, but no input takes one",
                       (*decoder)->name);
    return TENON_OK;
}
