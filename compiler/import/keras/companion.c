#include "compiler/import/keras/companion.h"

#include <stdio.h>

typedef struct half {
    const char *title, *suffixes, *advice;
    bool (*recognize)(const uint8_t *data, size_t size); /* NULL if the suffix is enough */
} half;

typedef TN_LIST(const char *) name_list;

bool tn_looks_like_architecture(const uint8_t *data, size_t size)
{
    char start[256];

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

static bool list_neighbors(tn_keras *k, const tn_source *source, tn_buffer *names)
{
    tenon_error error;

    if (source->list_beside(source->context, names, &error) != TENON_OK)
        tn_reject_as(k->b, error.status, "%s", error.message);
    return k->b->status == TENON_OK;
}

static bool read_neighbor(tn_keras *k, const tn_source *source, const char *name, tn_buffer *contents)
{
    tenon_error error;

    if (source->read_beside(source->context, name, contents, &error) != TENON_OK)
        tn_reject_as(k->b, error.status, "%s", error.message);
    return k->b->status == TENON_OK;
}

bool tn_keras_read_if_present(tn_keras *k, const tn_source *source, const char *name, tn_buffer *contents)
{
    tn_buffer names = {0};
    bool listed = list_neighbors(k, source, &names), present = false;

    for (size_t at = 0; listed && at < names.size; at += strlen(names.data + at) + 1)
        present |= strcmp(names.data + at, name) == 0;
    tn_buffer_free(&names);
    return present && read_neighbor(k, source, name, contents) && contents->size > 0;
}

/* A file that cannot be read is passed over, unless it is a namesake: another must not take its place. */
static bool is_candidate(tn_keras *k, const tn_source *source, const half *wanted, const char *name)
{
    tn_buffer contents = {0};
    tenon_error error;

    if (tn_word_index(wanted->suffixes, suffix_of(name)) < 0)
        return false;
    if (!wanted->recognize)
        return true;
    tenon_status status = source->read_beside(source->context, name, &contents, &error);
    if (status == TENON_NO_MEMORY || (status != TENON_OK && are_namesakes(source->name, name)))
        tn_reject_as(k->b, status, "%s", error.message);
    bool fits =
        status == TENON_OK && contents.size > 0 && wanted->recognize((const uint8_t *)contents.data, contents.size);
    tn_buffer_free(&contents);
    return fits;
}

static name_list candidates(tn_keras *k, const tn_source *source, const half *wanted)
{
    name_list all = {0}, namesakes = {0};
    tn_buffer names = {0};

    list_neighbors(k, source, &names);
    for (size_t at = 0; k->b->status == TENON_OK && at < names.size; at += strlen(names.data + at) + 1) {
        if (is_candidate(k, source, wanted, names.data + at)) {
            name_list *list = are_namesakes(source->name, names.data + at) ? &namesakes : &all;
            TN_KERAS_PUSH(k, list, tn_keras_format(k, "%s", names.data + at));
        }
    }
    tn_buffer_free(&names);
    return namesakes.count > 0 ? namesakes : all;
}

static bool read_half(tn_keras *k, const tn_source *source, const half *wanted, tn_buffer *contents)
{
    name_list found = candidates(k, source, wanted);

    if (found.count == 0)
        tn_reject(k->b, "%s", wanted->advice);
    else if (found.count > 1)
        tn_reject(k->b,
                  "%zu files beside it could be its %s, such as '%s' and '%s'; keep one, or give one the same "
                  "name before the suffix",
                  found.count, wanted->title, found.items[0], found.items[1]);
    else if (read_neighbor(k, source, found.items[0], contents) && !are_namesakes(source->name, found.items[0]))
        tn_note(k->b, "took the model's %s from '%s'", wanted->title, found.items[0]);
    return k->b->status == TENON_OK;
}

bool tn_keras_read_architecture_beside(tn_keras *k, const tn_source *source, tn_buffer *contents)
{
    static const half architecture = {
        "architecture", ".json",
        "this HDF5 file has no model_config, so it holds only weights (as save_weights writes) or is not from Keras; "
        "put what model.to_json gives in a .json file beside it, or load the weights and call model.save",
        tn_looks_like_architecture};

    return read_half(k, source, &architecture, contents);
}

bool tn_keras_read_weights_beside(tn_keras *k, const tn_source *source, tn_buffer *contents)
{
    static const half weights = {
        "weights", ".h5 .hdf5",
        "this is a Keras architecture, which holds no weights; put the .h5 file that save_weights writes beside it",
        NULL};

    return read_half(k, source, &weights, contents);
}
