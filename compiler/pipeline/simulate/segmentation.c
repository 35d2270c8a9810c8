/* An output that gives each pixel a class. */
#include "compiler/base/path.h"
#include "compiler/pipeline/simulate/simulation.h"
#include "compiler/report/simulate/label_index.h"
#include "compiler/report/simulate/masks.h"

#include <math.h>
#include <stdlib.h>

enum {
    SHOWN_CLASSES = 8
};

typedef struct segmentation {
    tn_segmenter segmenters[2];
    tn_mask masks[2];
    tn_overlap between, with_labels[2];
    uint64_t pixels, same_pixels, scored_samples;
    tn_label_index index; /* its path is NULL without labels */
    tn_mask_reader reader;
    tn_model_classes classes;
    const char *two_names[2];
} segmentation;

static tenon_status read_labels(tn_simulation *s, tn_label_index *index, tenon_error *error)
{
    TN_TRY(tn_index_label_files(index, ".png", error));
    if (!index->count)
        return tn_fail(
            error, TENON_BAD_DATA,
            "%s: there is no .png mask in it, and the output '%s' is shaped like a segmenter's; if the model "
            "is a detector, add --decode",
            index->path, s->pair.outputs[s->output].port->name);
    for (size_t sample = 0; sample < tn_known_samples(s); sample++) {
        const void *path;
        TN_TRY(tn_look_up_labels(index, tn_sample_name(s, sample), &path, error));
    }
    return tn_known_samples(s) ? tn_require_a_match(index, error) : TENON_OK;
}

/* Labels say that the model is a segmenter, so its first map will do even where it might be something else. */
static bool find_map(const tn_simulation *s, tn_segmenter *map)
{
    const tn_model_pair *pair = &s->pair;
    const tenon_port *image = &pair->samples.ports[s->image_input];
    bool found = tn_find_segmenter(map, pair->original.build.model, image);
    for (size_t i = 0; !found && s->options->labels_dir && i < pair->original.info->output_count; i++) {
        found = tn_start_segmenter(map, pair->outputs[i].port, image);
        map->output = i;
    }
    return found;
}

static bool find_segmenters(const tn_simulation *s, tn_segmenter *both)
{
    const tn_model_pair *pair = &s->pair;
    const tenon_model *quantized = pair->quantized.build.model;
    return s->image_input < pair->samples.input_count && find_map(s, &both[0]) &&
           tn_start_segmenter(&both[1], tenon_model_output(quantized, pair->outputs[both[0].output].quantized_index),
                              tenon_model_input(quantized, pair->inputs[s->image_input].quantized_index)) &&
           both[0].channels == both[1].channels;
}

static tenon_status start(tn_simulation *s, tenon_error *error)
{
    tn_arena *arena = &s->pair.arena;
    tn_segmenter both[2];
    if (s->options->labels_json || !find_segmenters(s, both))
        return TENON_OK;
    segmentation *g = s->task_state = TN_NEW(arena, segmentation, 1);
    if (!g)
        return tn_out_of_memory(error);
    for (int side = 0; side < 2; side++) {
        g->segmenters[side] = both[side];
        if (!(g->masks[side].classes = TN_NEW(arena, uint8_t, tn_mask_bytes(&both[side]))))
            return tn_out_of_memory(error);
    }
    /* Clipped logits may look like probabilities, and rounded class numbers like logits. */
    g->segmenters[1].leader = &g->segmenters[0];
    s->task = &tn_segmentation;
    s->output = both[0].output;
    g->index = (tn_label_index){.arena = arena, .path = s->options->labels_dir};
    g->reader = (tn_mask_reader){.offset = s->options->label_offset, .limits = &s->options->limits};
    TN_TRY(tn_describe_classes(s, both[0].channels > 1 ? both[0].channels : 0, &g->classes, error));
    if (g->classes.count == 1) { /* the one name is that of what the channel finds */
        g->two_names[0] = "background";
        g->two_names[1] = g->classes.names.names[0];
        g->classes = (tn_model_classes){.count = 2, .names = {g->two_names, 2}};
    }
    return g->index.path ? read_labels(s, &g->index, error) : TENON_OK;
}

/* ---- Samples ---- */

static int64_t batch_of(const tn_segmenter *segmenter, const tn_shape *shape)
{
    const int64_t *sizes = shape->dims + segmenter->row_axis;
    return tn_shape_product(shape, 0, shape->rank) / tn_size_max(sizes[0] * sizes[1] * segmenter->channels, 1);
}

static void make_mask(const tn_simulated_model *m, size_t input, size_t output, int64_t item, tn_segmenter *segmenter,
                      tn_mask *mask)
{
    tn_shape shape = {.rank = (int)segmenter->port->rank};
    size_t bytes = tenon_output_shape(m->build.instance, m->build.model, output, shape.dims);
    const char *data = tenon_output_data(m->build.instance, m->build.model, output);
    tn_make_mask(segmenter, m->shapes[input].dims, shape.dims,
                 data + bytes / (size_t)batch_of(segmenter, &shape) * (size_t)item, mask);
}

static tenon_status count_labelled_pixels(tn_simulation *s, segmentation *g, const char *path, const tn_mask *labelled,
                                          tenon_error *error)
{
    const tenon_placement *placement = &s->frame.placement;
    if (labelled->width != placement->width || labelled->height != placement->height)
        return tn_fail(error, TENON_BAD_DATA, "%s: the mask is %zux%zu, but '%s' is %s%ux%u", path, labelled->width,
                       labelled->height, s->frame.name, s->frame.image ? "" : "an array of ", placement->width,
                       placement->height);
    const uint8_t *label = labelled->classes;
    for (uint32_t y = 0; y < placement->height; y++)
        for (uint32_t x = 0; x < placement->width; x++, label++)
            for (int side = 0; side < 2; side++)
                tn_count_pixel(&g->with_labels[side], *label,
                               tn_interpolated_class_at(&g->segmenters[side], &g->masks[side], placement, x, y));
    g->scored_samples++;
    return TENON_OK;
}

/* One channel has two classes, unless it holds their numbers. */
static int64_t class_count(const segmentation *g)
{
    if (g->segmenters[0].channels == 1 && g->segmenters[0].has_fractions)
        return 2;
    return g->classes.count && g->classes.count < TN_NO_CLASS ? g->classes.count : TN_NO_CLASS;
}

static tenon_status score_sample(tn_simulation *s, segmentation *g, int64_t batch, tenon_error *error)
{
    const void *path;
    TN_TRY(tn_look_up_labels(&g->index, s->frame.name, &path, error));
    if (!path)
        return TENON_OK;
    if (batch != 1)
        return tn_fail(error, TENON_BAD_DATA, "%s: a sample has one mask, so its batch must be 1, but %s has more",
                       g->index.path, s->frame.name);
    if (tn_same_file(path, s->frame.name))
        return tn_fail(error, TENON_BAD_DATA, "%s: '%s' is a sample itself; keep the masks in a folder of their own",
                       g->index.path, s->frame.name);
    tn_mask labelled;
    tenon_status status = tn_read_mask(&g->reader, path, class_count(g), &labelled, error);
    if (status == TENON_OK)
        status = count_labelled_pixels(s, g, path, &labelled, error);
    free(labelled.classes);
    return status;
}

/* Lists the classes with the most pixels. */
static bool show_classes(const tn_mask *mask, size_t pixels, const tn_class_names *names, tn_arena *arena,
                         tenon_shown_result *result)
{
    size_t counts[TN_NO_CLASS + 1] = {0};
    for (size_t i = 0; i < mask->width * mask->height; i++)
        counts[mask->classes[i]]++;
    tenon_answer *answers = TN_NEW(arena, tenon_answer, SHOWN_CLASSES);
    for (result->answers = answers; answers && result->answer_count < SHOWN_CLASSES; answers++) {
        uint32_t top = 0;
        for (uint32_t c = 1; c < TN_NO_CLASS; c++)
            top = counts[c] > counts[top] ? c : top;
        if (!counts[top])
            break;
        *answers = tn_answer(names, top, (float)tn_fraction(counts[top], pixels), arena);
        if (!answers->name)
            return false;
        counts[top] = 0;
        result->answer_count++;
    }
    return answers;
}

static tenon_status compare_masks(tn_simulation *s, segmentation *g, tenon_error *error)
{
    size_t changed = 0;
    if (g->masks[1].width != g->masks[0].width || g->masks[1].height != g->masks[0].height)
        return tn_fail(error, TENON_BAD_MODEL, "on sample %s: the two models' masks differ in size", s->frame.name);
    size_t pixels = tn_blank_padding(g->masks, &s->frame.placement);
    for (size_t i = 0; i < g->masks[0].width * g->masks[0].height; i++) {
        tn_count_pixel(&g->between, g->masks[0].classes[i], g->masks[1].classes[i]);
        changed += g->masks[0].classes[i] != g->masks[1].classes[i];
    }
    g->pixels += pixels;
    g->same_pixels += pixels - changed;
    tn_kept_sample kept;
    TN_TRY(tn_keep_if_changed(s->findings, &s->frame, tn_fraction(changed, pixels), &kept, error));
    if (!kept.sample)
        return TENON_OK;
    kept.sample->summary =
        tn_arena_format(kept.arena, "%.2f%% of the pixels change their class.", 100 * kept.sample->change);
    if (!kept.sample->summary || !show_classes(&g->masks[0], pixels, &g->classes.names, kept.arena, kept.results[0]) ||
        !show_classes(&g->masks[1], pixels, &g->classes.names, kept.arena, kept.results[1]))
        return tn_out_of_memory(error);
    return tn_draw_thumbnails(&kept, &s->frame, g->masks, error);
}

static tenon_status judge(tn_simulation *s, const tn_shape *shapes, tenon_error *error)
{
    segmentation *g = s->task_state;
    const tn_model_pair *pair = &s->pair;
    tn_segmenter *ours = &g->segmenters[0], *theirs = &g->segmenters[1];
    int64_t batch = tn_size_min(batch_of(ours, &shapes[0]), batch_of(theirs, &shapes[1]));
    for (int64_t item = 0; item < batch; item++) {
        make_mask(&pair->original, s->image_input, s->output, item, ours, &g->masks[0]);
        make_mask(&pair->quantized, pair->inputs[s->image_input].quantized_index,
                  pair->outputs[s->output].quantized_index, item, theirs, &g->masks[1]);
        TN_TRY(compare_masks(s, g, error));
    }
    return g->index.path ? score_sample(s, g, batch, error) : TENON_OK;
}

static tenon_status finish_labels(tn_simulation *s, const segmentation *g, tenon_error *error)
{
    const char *path = g->index.path;
    TN_TRY(tn_require_a_match(&g->index, error));
    if (isnan(tn_mean_iou(&g->with_labels[0])))
        return tn_fail(error, TENON_BAD_DATA, "%s: every pixel of the masks is 255, which is ignored", path);
    tn_note_misses(&g->index, s->findings->samples, "the mean IoU leaves them out", &s->notes);
    if (g->reader.bright)
        tn_add_note(&s->notes, "%s: the model has two classes, so white is taken for the second", path);
    else if (!g->reader.has_objects)
        tn_add_note(&s->notes,
                    "%s: the masks hold no class but 0, as 255 is ignored; mark objects by their class numbers, or if "
                    "the model has two classes, name them with --labels",
                    path);
    return TENON_OK;
}

static tenon_status finish(tn_simulation *s, tenon_error *error)
{
    const segmentation *g = s->task_state;
    tenon_findings *f = s->findings;
    if (g->index.path) {
        TN_TRY(finish_labels(s, g, error));
    } else if (!g->classes.names.count && !tn_values_suit_masks(&g->segmenters[0])) {
        f->changed_count = 0;
        return TENON_OK;
    }
    tenon_mask_findings masks = {tn_arena_string(f->arena, s->pair.outputs[s->output].port->name),
                                 tn_mean_iou(&g->between),
                                 tn_fraction(g->same_pixels, g->pixels),
                                 g->scored_samples,
                                 {tn_mean_iou(&g->with_labels[0]), tn_mean_iou(&g->with_labels[1])}};
    f->masks = tn_arena_copy(f->arena, &masks, sizeof masks);
    return f->masks && masks.output ? TENON_OK : tn_out_of_memory(error);
}

const tn_task tn_segmentation = {start, judge, finish, NULL};
