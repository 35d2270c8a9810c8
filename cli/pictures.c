#include "cli/pictures.h"

#include "cli/canvas.h"
#include "compiler/base/map.h"
#include "compiler/base/path.h"
#include "compiler/base/staged_file.h"
#include "compiler/data/encode.h"
#include "compiler/report/vision/instances.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
    JPEG_QUALITY = 92
};

typedef struct picture {
    const char *path, *folder;
    size_t old_folder_length;
    tn_staged_file file;
} picture;

struct pictures {
    const session *session;
    const labels *names;
    tn_arena arena;
    size_t input;
    bool has_segmenter, committed;
    tn_segmenter segmenter;
    uint8_t *classes; /* room for the segmenter's mask */
    lettering *letters;
    size_t count;
    picture items[];
};

/* ---- Files ---- */

static bool is_jpeg(const char *path)
{
    return tn_has_suffix(path, ".jpg") || tn_has_suffix(path, ".jpeg");
}

/* It keeps the sample's place among any sub-folders. A photograph stays a JPEG, and anything else becomes a PNG. */
static const char *path_for(tn_arena *arena, const char *folder, const char *sample, const char *sample_folder)
{
    const char *name = sample + (sample_folder ? strlen(sample_folder) : (size_t)tn_folder_length(sample));
    name += strspn(name, "/");
    bool keeps_suffix = is_jpeg(name) || tn_has_suffix(name, ".png");
    return tn_arena_format(arena, "%s/%s%s", folder, name, keeps_suffix ? "" : ".png");
}

typedef struct file_identity {
    uint64_t device, inode;
} file_identity;

static bool identify(const char *path, file_identity *identity)
{
    struct stat about;
    if (stat(path, &about) != 0)
        return false;
    *identity = (file_identity){about.st_dev, about.st_ino};
    return true;
}

static tenon_status name_pictures(pictures *p, const char *folder, tenon_error *error)
{
    tenon_samples *samples = p->session->samples.inputs[p->input];
    tn_map inputs = {0}, paths = {0};
    for (size_t i = 0; i < p->count; i++) {
        const char *sample = tenon_samples_name(samples, i);
        picture *item = &p->items[i];
        item->path = path_for(&p->arena, folder, sample, tn_samples_folder(samples));
        if (item->path && tn_map_get(&paths, item->path))
            return tn_fail(error, TENON_BAD_DATA, "--draw: two images would be written as '%s'; rename one",
                           item->path);
        file_identity *input = TN_NEW(&p->arena, file_identity, 1);
        if (!item->path || !input || !tn_map_put(&paths, &p->arena, item->path, item) ||
            (identify(sample, input) && !tn_map_put_bytes(&inputs, &p->arena, input, sizeof *input, item)))
            return tn_out_of_memory(error);
    }
    file_identity id;
    for (size_t i = 0; i < p->count; i++)
        if (identify(p->items[i].path, &id) && tn_map_get_bytes(&inputs, &id, sizeof id))
            return tn_fail(error, TENON_IO_ERROR, "--draw would write over the input '%s'; choose another folder",
                           p->items[i].path);
    return TENON_OK;
}

static tenon_status save(pictures *p, picture *item, const tenon_image *image, tenon_error *error)
{
    item->folder = tn_arena_copy(&p->arena, item->path, (size_t)tn_folder_length(item->path) - 1);
    if (!item->folder)
        return tn_out_of_memory(error);
    TN_TRY(tn_make_folders(item->folder, &item->old_folder_length, error));
    TN_TRY(tn_stage_file(&item->file, item->path, error));
    tn_buffer bytes = {0};
    tenon_status status =
        is_jpeg(item->path) ? tn_encode_jpeg(image, JPEG_QUALITY, &bytes, error) : tn_encode_png(image, &bytes, error);
    if (status == TENON_OK)
        status = tn_append_staged_file(&item->file, bytes.data, bytes.size, error);
    tn_buffer_free(&bytes);
    return status == TENON_OK ? tn_finish_staged_file(&item->file, error) : status;
}

/* ---- Drawing ---- */

static void draw_segments(pictures *p, canvas *c, const scene *shown)
{
    const session *s = p->session;
    const size_t output = p->segmenter.output;
    int64_t dims[TENON_MAX_RANK];
    tenon_output_shape(s->instance, s->model, output, dims);
    tn_mask mask = {.classes = p->classes};
    tn_make_mask(&p->segmenter, s->sized_inputs[p->input].dims, dims, s->outputs[output], &mask);
    bool is_present[TN_NO_CLASS + 1] = {0};
    for (size_t i = 0; i < mask.width * mask.height; i++)
        is_present[mask.classes[i]] = true;
    tint_mask(c, &p->segmenter, &mask, &shown->placement);
    const tn_class_names *names = &p->names->by_output[output];
    size_t first_named = names->count == 1; /* one name alone is that of what the model finds */
    for (size_t number = 1, line = 0; number < TN_NO_CLASS; number++)
        if (is_present[number])
            draw_legend(c, line++, number,
                        number - first_named < names->count ? names->names[number - first_named] : NULL);
}

static tenon_status draw_detections(pictures *p, canvas *c, size_t output, const scene *shown, tenon_error *error)
{
    const session *s = p->session;
    tn_mask mask = {0};
    TN_TRY(tn_make_instance_mask(s->instance, s->model, output, &s->sized_inputs[p->input], s->outputs, &mask, error));
    if (mask.classes)
        tint_mask(c, NULL, &mask, &shown->placement);
    free(mask.classes);
    tenon_port port = *tenon_model_output(s->model, output);
    tenon_output_shape(s->instance, s->model, output, port.dims);
    const box_list list = {&port, s->outputs[output], &p->names->by_output[output], shown};
    size_t count = 0;
    for (box b = {0}; next_box(&list, &b); count = b.next_row)
        draw_outline(c, &b);
    while (count--) { /* the best come last, so nothing covers their names */
        box b = {.next_row = count};
        if (next_box(&list, &b))
            draw_caption(c, &b);
    }
    return TENON_OK;
}

static tenon_status draw(pictures *p, size_t sample, const scene *shown, tenon_error *error)
{
    const session *s = p->session;
    if (!shown->image)
        return tn_fail(error, TENON_BAD_DATA, "--draw needs images, but '%s' is not one",
                       tenon_samples_name(s->samples.inputs[p->input], sample));
    canvas c;
    tenon_status status = start_canvas(&c, shown->image, p->letters, error);
    if (status == TENON_OK && p->has_segmenter)
        draw_segments(p, &c, shown);
    for (size_t i = 0; status == TENON_OK && i < s->info->output_count; i++)
        if (tenon_model_output(s->model, i)->holds_boxes)
            status = draw_detections(p, &c, i, shown, error);
    if (status == TENON_OK)
        status = save(p, &p->items[sample], &c.image, error);
    free(c.pixels);
    return status;
}

/* ---- The painter ---- */

static tenon_status start(const session *s, const labels *names, const char *folder, pictures **result,
                          tenon_error *error)
{
    const size_t input = image_input_index(s->model), count = s->samples.sample_count;
    pictures *p = *result = calloc(1, sizeof *p + count * sizeof(picture));
    if (!p)
        return tn_out_of_memory(error);
    *p = (pictures){s, names, .input = input, .count = count};
    const tenon_port *image = tenon_model_input(s->model, input);
    if (!*folder)
        return tn_fail(error, TENON_BAD_ARGUMENT, "--draw needs the name of a folder");
    if (!image || tenon_samples_count(s->samples.inputs[input]) != count)
        return tn_fail(error, TENON_BAD_DATA,
                       "--draw needs an image for each sample, and a model with --decode or --preprocess");
    bool has_boxes = false;
    for (size_t i = 0; i < s->info->output_count; i++)
        has_boxes |= tenon_model_output(s->model, i)->holds_boxes;
    p->has_segmenter = !has_boxes && tn_find_segmenter(&p->segmenter, s->model, image);
    if (!has_boxes && !p->has_segmenter)
        return tn_fail(
            error, TENON_BAD_DATA,
            "%s: --draw needs boxes or a segmenter's mask, and the model gives neither; a detector needs --decode",
            s->file);
    if (p->has_segmenter && !(p->classes = TN_NEW(&p->arena, uint8_t, tn_mask_bytes(&p->segmenter))))
        return tn_out_of_memory(error);
    p->letters = open_lettering();
    if (!p->letters)
        print_message("warning",
                      "no font is installed, so the pictures have no names; install one, such as DejaVu Sans");
    return name_pictures(p, folder, error);
}

static tenon_status commit(pictures *p, tenon_error *error)
{
    if (p->has_segmenter && !tn_values_suit_masks(&p->segmenter) && !p->names->by_output[p->segmenter.output].count)
        return tn_fail(error, TENON_BAD_DATA,
                       "--draw: output '%s' is shaped like a segmenter's, but its values look like a picture or "
                       "features; if they are classes, name those with --labels",
                       p->segmenter.port->name);
    for (size_t i = 0; i < p->count; i++)
        TN_TRY(tn_commit_staged_file(&p->items[i].file, error));
    p->committed = true;
    return TENON_OK;
}

static void free_pictures(pictures *p)
{
    for (size_t i = p->count; i-- > 0;) {
        tn_release_staged_file(&p->items[i].file);
        if (p->items[i].folder && !p->committed)
            tn_unmake_folders(p->items[i].folder, p->items[i].old_folder_length);
    }
    close_lettering(p->letters);
    tn_arena_free(&p->arena);
    free(p);
}

const painter picture_painter = {start, draw, commit, free_pictures};
