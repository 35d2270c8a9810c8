#include "compiler/import/keras/companion.h"

#include "compiler/base/path.h"
#include "compiler/graph/storage.h"

#include <stdio.h>

enum {
    START_BYTES = 256 /* enough to recognise a file */
};

typedef struct half {
    const char *title, *suffixes, *advice;
    bool (*recognize)(const uint8_t *data, size_t size); /* NULL if the suffix is enough */
} half;

typedef TN_LIST(const char *) name_list;

bool tn_looks_like_architecture(const uint8_t *data, size_t size)
{
    char start[START_BYTES];

    snprintf(start, sizeof start, "%.*s", (int)(size < sizeof start ? size : sizeof start), (const char *)data);
    return start[strspn(start, " \t\r\n")] == '{' && strstr(start, "\"class_name\"");
}

static const char *suffix_of(const char *name)
{
    const char *dot = strrchr(name, '.');

    return dot ? dot : name + strlen(name);
}

/* What model.json, model.h5, model.weights.h5 and model_weights.h5 have in common. */
static size_t stem_length(const char *name)
{
    size_t length = (size_t)(suffix_of(name) - name), ending = strlen(".weights");

    if (length > ending && strchr("._-", name[length - ending]) &&
        strncmp(name + length - ending + 1, "weights", ending - 1) == 0)
        return length - ending;
    return length;
}

static bool are_namesakes(const char *a, const char *b)
{
    static const char unzipped[] = "config.json model.weights.h5";

    if (tn_word_index(unzipped, a) >= 0 && tn_word_index(unzipped, b) >= 0)
        return true;
    return stem_length(a) == stem_length(b) && strncmp(a, b, stem_length(a)) == 0;
}

static const char *own_name(const tn_model_file *file)
{
    return file->path + tn_folder_length(file->path);
}

static bool list_neighbors(tn_keras *k, tn_model_file *file, tn_buffer *names)
{
    tenon_error error;

    if (tn_list_neighbors(file, names, &error) != TENON_OK)
        tn_reject_with(k->b, &error);
    return k->b->status == TENON_OK;
}

static tn_file *load_neighbor(tn_keras *k, tn_model_file *file, const char *name)
{
    tn_file *found = NULL;
    tenon_error error;

    if (tn_find_neighbor(k->b, file, name, &found, &error) != TENON_OK ||
        tn_load_file(found, file->limits, &error) != TENON_OK)
        tn_reject_with(k->b, &error);
    return k->b->status == TENON_OK ? found : NULL;
}

tn_file *tn_keras_load_if_present(tn_keras *k, tn_model_file *file, const char *name)
{
    tn_buffer names = {0};
    bool listed = list_neighbors(k, file, &names), present = false;

    for (size_t at = 0; listed && at < names.size; at += strlen(names.data + at) + 1)
        present |= strcmp(names.data + at, name) == 0;
    tn_buffer_free(&names);
    return present && strcmp(name, own_name(file)) != 0 ? load_neighbor(k, file, name) : NULL;
}

static tenon_status recognize(tn_keras *k, tn_model_file *file, const half *wanted, const char *name, bool *fits,
                              tenon_error *error)
{
    tn_file *found = NULL;
    uint8_t start[START_BYTES];

    TN_TRY(tn_find_neighbor(k->b, file, name, &found, error));
    size_t size = found->size < sizeof start ? found->size : sizeof start;
    TN_TRY(tn_read_range(found, file->limits, 0, size, start, error));
    *fits = size > 0 && wanted->recognize(start, size);
    return TENON_OK;
}

/* A file that cannot be read is passed over, unless it is a namesake: another must not take its place. */
static bool is_candidate(tn_keras *k, tn_model_file *file, const half *wanted, const char *name)
{
    bool fits = !wanted->recognize;
    tenon_error error;

    if (name[0] == '.' || strcmp(name, own_name(file)) == 0 || tn_word_index(wanted->suffixes, suffix_of(name)) < 0)
        return false;
    tenon_status status = fits ? TENON_OK : recognize(k, file, wanted, name, &fits, &error);
    if (status == TENON_NO_MEMORY || status == TENON_CANCELLED ||
        (status != TENON_OK && are_namesakes(own_name(file), name)))
        tn_reject_with(k->b, &error);
    return fits;
}

static name_list candidates(tn_keras *k, tn_model_file *file, const half *wanted)
{
    name_list all = {0}, namesakes = {0};
    tn_buffer names = {0};

    list_neighbors(k, file, &names);
    for (size_t at = 0; k->b->status == TENON_OK && at < names.size; at += strlen(names.data + at) + 1) {
        if (is_candidate(k, file, wanted, names.data + at)) {
            name_list *list = are_namesakes(own_name(file), names.data + at) ? &namesakes : &all;
            TN_KERAS_PUSH(k, list, tn_keras_format(k, "%s", names.data + at));
        }
    }
    tn_buffer_free(&names);
    return namesakes.count > 0 ? namesakes : all;
}

static tn_file *load_half(tn_keras *k, tn_model_file *file, const half *wanted)
{
    name_list found = candidates(k, file, wanted);

    if (found.count == 0 && file->in_memory && !file->in_archive)
        tn_reject(k->b, "this file needs another with the model's %s, but " TN_HAS_NO_FOLDER, wanted->title);
    else if (found.count == 0)
        tn_reject(k->b, "%s", wanted->advice);
    else if (found.count > 1)
        tn_reject(k->b,
                  "%zu files beside it could be its %s, such as '%s' and '%s'; keep one, or give one the same "
                  "name before the suffix",
                  found.count, wanted->title, found.items[0], found.items[1]);
    else if (!are_namesakes(own_name(file), found.items[0]))
        tn_note(k->b, "took the model's %s from '%s'", wanted->title, found.items[0]);
    return found.count == 1 ? load_neighbor(k, file, found.items[0]) : NULL;
}

tn_file *tn_keras_architecture_beside(tn_keras *k, tn_model_file *file)
{
    static const half architecture = {
        "architecture", ".json",
        "this HDF5 file has no model_config, so it holds only weights (as save_weights writes) or is not from Keras; "
        "put what model.to_json gives in a .json file beside it, or load the weights and call model.save",
        tn_looks_like_architecture};

    return load_half(k, file, &architecture);
}

tn_file *tn_keras_weights_beside(tn_keras *k, tn_model_file *file)
{
    static const half weights = {
        "weights", ".h5 .hdf5",
        "this is a Keras architecture, which holds no weights; put the .h5 file that save_weights writes beside it",
        NULL};

    return load_half(k, file, &weights);
}
