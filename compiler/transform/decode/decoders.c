/* The decoders, with the thresholds and the preprocessing of their authors' own programs, and the choice among them. */
#include "compiler/base/text.h"
#include "compiler/base/ultralytics.h"
#include "compiler/transform/boundary.h"
#include "compiler/transform/decode/plan.h"
#include "tenon/image.h"

#include <stdlib.h>

static const float grey[] = {114, 114, 114}, zeros[] = {0, 0, 0};

#define LETTERBOX                                                                                                      \
    {                                                                                                                  \
        .method = "yolo", .fit = TENON_FIT_PAD_CENTER, .filter = TENON_FILTER_OPENCV, .pad_color = grey                \
    }

static const tn_decoder decoders[] = {
    [TN_HEAD_YOLOV5] = {"yolov5", TN_HEAD_YOLOV5, 0.45F, LETTERBOX},
    [TN_HEAD_YOLOX] =
        {"yolox",
         TN_HEAD_YOLOX,
         0.45F,
         {.mean = zeros, .color = "bgr", .fit = TENON_FIT_PAD_END, .filter = TENON_FILTER_OPENCV, .pad_color = grey}},
    [TN_HEAD_YOLOV8] = {"yolov8", TN_HEAD_YOLOV8, 0.7F, LETTERBOX},
    [TN_HEAD_END_TO_END] = {"end-to-end", TN_HEAD_END_TO_END, 0, LETTERBOX},
    [TN_HEAD_RTDETR] = {"rtdetr", TN_HEAD_RTDETR, 0, {.method = "yolo", .filter = TENON_FILTER_OPENCV}},
    [TN_HEAD_DETR] = {"detr", TN_HEAD_DETR, 0, {.method = "pytorch"}},
};

/* Ultralytics' other tasks, by their names in its metadata. */
static const tn_decoder boxless_tasks[] = {
    {"classify", TN_HEAD_NONE, 0, {.method = "yolo", .fit = TENON_FIT_CROP_CENTER}},
    {"semantic", TN_HEAD_NONE, 0, LETTERBOX},
};

/* These are exported with either kind of head. */
static const tn_decoder two_headed[] = {{"yolov10", .kind = TN_HEAD_EITHER}, {"yolo26", .kind = TN_HEAD_EITHER}};

static const struct {
    const char *name;
    tn_head_kind kind;
} aliases[] = {{"yolov6", TN_HEAD_YOLOV5}, {"yolov7", TN_HEAD_YOLOV5},  {"yolov9", TN_HEAD_YOLOV8},
               {"yolo11", TN_HEAD_YOLOV8}, {"yolov11", TN_HEAD_YOLOV8}, {"yolo12", TN_HEAD_YOLOV8},
               {"yolov12", TN_HEAD_YOLOV8}};

const tn_decoder *tn_decoder_of(tn_head_kind kind)
{
    return &decoders[kind];
}

const tn_decoder *tn_find_decoder(const char *name)
{
    for (size_t i = 0; i < TN_COUNT(decoders); i++)
        if (tn_same_word(name, decoders[i].name))
            return &decoders[i];
    for (size_t i = 0; i < TN_COUNT(two_headed); i++)
        if (tn_same_word(name, two_headed[i].name))
            return &two_headed[i];
    for (size_t i = 0; i < TN_COUNT(aliases); i++)
        if (tn_same_word(name, aliases[i].name))
            return &decoders[aliases[i].kind];
    return NULL;
}

tenon_status tn_check_decoder_name(const char *name, tenon_error *error)
{
    return tn_find_decoder(name) || tn_same_word(name, "auto")
               ? TENON_OK
               : tn_fail(error, TENON_BAD_MODEL, "expected auto, yolov5, yolov8, yolox, end-to-end, rtdetr or detr");
}

/* ---- Ultralytics' metadata ---- */

bool tn_ultralytics_says(const tn_graph *graph, const char *field, const char *word)
{
    const char *value = tn_ultralytics_field(graph->metadata.items, graph->metadata.count, field);
    return value && strncmp(value, word, strlen(word)) == 0;
}

void tn_choose_exported_size(tn_builder *b, const tn_declared_input *inputs, size_t count, tn_input_choice *choices)
{
    const char *text = tn_ultralytics_field(b->graph->metadata.items, b->graph->metadata.count, "imgsz");
    if (!text || count != 1 || choices->shape || inputs->shape.rank != 4 || inputs->shape.dims[2] != TN_OPEN_DIM ||
        inputs->shape.dims[3] != TN_OPEN_DIM || inputs->sizes[2].most)
        return;
    char *end;
    long height = strtol(text + strspn(text, "[("), &end, 10), width = strtol(end + (*end == ','), NULL, 10);
    if (height < 1 || width < 1 || height > TENON_MAX_IMAGE_SIDE || width > TENON_MAX_IMAGE_SIDE)
        return;
    tn_binding size = {.shape = TN_SHAPE(tn_size_max(inputs->shape.dims[0], 1), inputs->shape.dims[1], height, width)};
    for (size_t i = 0; i < b->bindings->size_count; i++) {
        const tn_named_size *given = &b->bindings->sizes[i];
        if (!inputs->sizes[0].name || strcmp(given->name, inputs->sizes[0].name) != 0)
            return;
        size.shape.dims[0] = given->most;
        size.leeway[0] = given->most - given->least;
    }
    choices->shape = tn_arena_copy(&b->graph->arena, &size, sizeof size);
    if (!choices->shape)
        tn_reject_for_memory(b);
}

/* ---- A file that Tenon has decoded already ---- */

static const tn_port *find_boxes(const tn_graph *graph)
{
    for (size_t i = 0; i < graph->outputs.count; i++)
        if (graph->outputs.items[i].boxes)
            return &graph->outputs.items[i];
    return NULL;
}

bool tn_describe_boxes(const tn_graph *graph, tenon_port *boxes)
{
    const tn_decoding *d = graph->decoding;
    if (d)
        *boxes = (tenon_port){.dims[1] = d->max_boxes,
                              .holds_boxes = true,
                              .decoder = d->rules.decoder,
                              .min_score = d->rules.min_score,
                              .max_iou = d->rules.max_iou};
    else if (find_boxes(graph))
        *boxes = tn_public_port(find_boxes(graph));
    return d || find_boxes(graph);
}

void tn_set_planned_score(tn_graph *graph, float min_score)
{
    graph->decoding->rules.min_score = min_score;
}

static bool is_auto(const tn_decode_request *request)
{
    return request->decoder && tn_same_word(request->decoder, "auto");
}

void tn_decode_like(tn_decode_request *request, const tenon_port *boxes)
{
    if (!request->decoder || is_auto(request))
        request->decoder = boxes->decoder;
    if (!request->has_min_score)
        request->min_score = boxes->min_score;
    if (!request->has_max_iou)
        request->max_iou = boxes->max_iou;
    if (!request->max_boxes)
        request->max_boxes = (uint32_t)boxes->dims[1];
    request->has_min_score = true;
    request->has_max_iou |= boxes->max_iou > 0;
}

/* Another tool may have rewritten the file since. */
static bool has_heads(const tn_graph *graph, const tn_box_rules *rules)
{
    for (size_t i = 0; i < rules->heads.count; i++)
        if (!tn_map_get(&graph->named_values, rules->heads.items[i]))
            return false;
    return rules->heads.count > 0;
}

static tenon_status restore_heads(tn_graph *graph, tn_port boxes, tenon_error *error)
{
    if (!has_heads(graph, boxes.boxes))
        return tn_fail(error, TENON_BAD_MODEL,
                       "its boxes cannot be decoded in another way, since it no longer has the tensor that they came "
                       "from; start from the model as it was before --decode");
    tn_builder b = {.graph = graph, .error = error};
    const tn_graph decoded = *graph;
    memset(&graph->outputs, 0, sizeof graph->outputs);
    for (size_t i = 0; i < boxes.boxes->heads.count; i++) {
        const char *name = boxes.boxes->heads.items[i];
        tn_add_output(&b, name, tn_map_get(&graph->named_values, name));
        TN_TRY(b.status);
        graph->outputs.items[0].classes = boxes.classes;
    }
    for (const tn_port *old = decoded.outputs.items; old < decoded.outputs.items + decoded.outputs.count; old++)
        if (!old->boxes && strcmp(old->name, TN_EXTRAS_OUTPUT) != 0 && !TN_PUSH(&graph->arena, &graph->outputs, *old))
            return tn_out_of_memory(error);
    return TENON_OK;
}

/* ---- The plan ---- */

/* The first input that is shaped like a batch of images, or NULL. */
static const tn_port *find_image(const tn_graph *graph, const tn_preprocess_request *images, tn_decoding *d)
{
    for (const tn_port *input = graph->inputs.items; input < graph->inputs.items + graph->inputs.count; input++) {
        tenon_port port = tn_public_port(input);
        tenon_preprocess steps;
        port.dtype = TENON_FLOAT32;
        port.dims[0] = port.least_dims[0] = 1;
        if (port.rank != 4 ||
            tn_resolve_preprocess(&(tn_preprocess_request){.layout = images->layout}, &port, &steps, NULL) != TENON_OK)
            continue;
        const int64_t *sides = input->value->type.shape.dims + (steps.channels_first ? 2 : 1);
        d->height = sides[0];
        d->width = sides[1];
        return input;
    }
    return NULL;
}

/* What the user has chosen stays, now or when Tenon wrote the file. So do the numbers that the file's author gave. */
static void add_defaults(tn_preprocess_request *images, const tn_preprocess_request *defaults, const tn_port *input)
{
    if (input->preprocess && !input->preprocess->from_model_file)
        return;
    const tenon_preprocess *stored = tn_has_scaling(images) ? NULL : input->preprocess;
    if (!stored && !tn_has_scaling(images)) {
        images->method = defaults->method;
        images->mean = defaults->mean;
    }
    const int64_t *dims = input->value->type.shape.dims;
    if (!images->color && !stored && tn_keeps_pixels(images) && (dims[1] == 3 || dims[3] == 3))
        images->color = defaults->color;
    if (!images->has_fit)
        images->fit = defaults->fit;
    if (!images->has_filter)
        images->filter = defaults->filter;
    images->has_fit = images->has_filter = true;
    if (!images->pad_color && tn_pads(images))
        images->pad_color = defaults->pad_color;
}

static tenon_status name_classes(tn_graph *graph, const tn_decoding *d, bool may_guess, tenon_error *error)
{
    tn_name_list *names = &graph->outputs.items[d->head].classes;
    for (size_t i = 0; i < graph->outputs.count && !names->count; i++)
        *names = graph->outputs.items[i].classes;
    if (names->count || !may_guess || d->classes != TN_COCO_CLASSES)
        return TENON_OK;
    *names = (tn_name_list){.items = tn_arena_copy(&graph->arena, tn_coco_names, sizeof tn_coco_names),
                            .count = TN_COCO_CLASSES};
    tn_builder b = {.graph = graph, .error = error};
    tn_note(&b, "the model names no classes, so its 80 are taken to be COCO's; if they are not, give 'run' and "
                "'simulate' --labels");
    return names->items ? b.status : tn_out_of_memory(error);
}

static tenon_status plan_boxes(tn_graph *graph, const tn_decode_request *request, const tn_decoder *decoder,
                               tn_decoding *d, tenon_error *error)
{
    if (request->has_max_iou && decoder->max_iou == 0)
        return tn_fail(error, TENON_BAD_MODEL, "--max-iou does not apply: the decoder %s suppresses no boxes",
                       decoder->name);
    d->rules = (tn_box_rules){.decoder = decoder->name,
                              .min_score = request->has_min_score ? request->min_score : TN_DEFAULT_MIN_SCORE,
                              .max_iou = request->has_max_iou ? request->max_iou : decoder->max_iou};
    d->max_boxes = request->max_boxes ? request->max_boxes : TN_DEFAULT_MAX_BOXES;
    TN_TRY(name_classes(graph, d, !request->has_labels, error));
    d->rules.classes = (uint32_t)(d->is_ranked ? graph->outputs.items[d->head].classes.count : (size_t)d->classes);
    graph->decoding = tn_arena_copy(&graph->arena, d, sizeof *d);
    return graph->decoding ? TENON_OK : tn_out_of_memory(error);
}

tenon_status tn_plan_decoding(tn_graph *graph, tn_decode_request request, tn_preprocess_request *images,
                              tenon_error *error)
{
    const tn_port *decoded = find_boxes(graph);
    bool has_thresholds = request.has_min_score || request.has_max_iou || request.max_boxes;
    if (decoded && (request.decoder || has_thresholds || (request.needs_heads && has_heads(graph, decoded->boxes)))) {
        tenon_port port = tn_public_port(decoded);
        tn_decode_like(&request, &port);
        TN_TRY(restore_heads(graph, *decoded, error));
    }
    if (!request.decoder)
        return has_thresholds ? tn_fail(error, TENON_BAD_MODEL, "--min-score, --max-iou and --max-boxes need --decode")
                              : TENON_OK;
    const tn_decoder *decoder = tn_find_decoder(request.decoder);
    if (!decoder && !is_auto(&request))
        return tn_fail(error, TENON_UNSUPPORTED, "the decoder '%s' needs a later Tenon", request.decoder);
    for (size_t i = 0; !decoder && i < TN_COUNT(boxless_tasks); i++)
        if (tn_ultralytics_says(graph, "task", boxless_tasks[i].name))
            decoder = &boxless_tasks[i];
    tn_decoding d = {0};
    const tn_port *image = find_image(graph, images, &d);
    if (!decoder || decoder->kind != TN_HEAD_NONE) {
        TN_TRY(tn_read_heads(graph, &decoder, &d, error));
        TN_TRY(plan_boxes(graph, &request, decoder, &d, error));
    }
    tn_builder b = {.graph = graph, .error = error};
    if (image && tn_least(image->value->type.shape.dims[0]) <= 1)
        add_defaults(images, &decoder->images, image);
    else if (image)
        tn_note(
            &b,
            "input '%s' takes only arrays, since its batch cannot be 1; for images, export the model with a batch of 1",
            image->name);
    return b.status;
}
