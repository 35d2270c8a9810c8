/* Opens the files that Keras writes. No training config is ever read. */
#include "compiler/base/archive.h"
#include "compiler/graph/growth.h"
#include "compiler/import/keras/companion.h"

#include <stdlib.h>

/* The last version whose behaviour was checked. */
#define NEWEST_VERSION "3.16"

typedef struct zip_members {
    tn_buffer config, metadata, weights;
} zip_members;

bool tn_looks_like_keras(const uint8_t *data, size_t size)
{
    return tn_looks_like_hdf5(data, size) || tn_looks_like_zip(data, size) || tn_looks_like_architecture(data, size);
}

static bool read_version(tn_keras *k, const char *text)
{
    char *end = NULL;
    long major = strtol(text, &end, 10), minor = *end == '.' ? strtol(end + 1, &end, 10) : -1;
    long patch = *end == '.' ? strtol(end + 1, NULL, 10) : 0;

    if (major < 0 || major > 3 || minor < 0 || minor > 999) {
        tn_reject_as(k->b, TENON_UNSUPPORTED, "the file's keras_version is '%.40s'; Tenon reads 2.0 to 3.x", text);
        return false;
    }
    k->version = TN_KERAS_VERSION((int)major, (int)minor);
    k->patch = patch < 0 || patch > 999 ? 0 : (int)patch;
    k->standalone = k->version < TN_KERAS_VERSION(2, 4) && !strstr(text, "-tf");
    return true;
}

static void build_model(tn_keras *k, json_object *config, const tn_hdf5 *weights)
{
    tn_keras_layer *model = config ? tn_keras_parse(k, config) : NULL;

    if (model) {
        (k->zipped ? tn_keras_bind_zip : tn_keras_bind_h5)(k, weights, model);
        tn_keras_build(k, model);
    }
}

static void import_model(tn_keras *k, const char *text, const tn_hdf5 *weights)
{
    json_object *config = tn_json_parse(k->b, text, "the model's config");

    build_model(k, config, weights);
    json_object_put(config);
}

static const char *root_attribute(const tn_hdf5 *file, const char *key)
{
    const tn_hdf5_strings *strings = tn_map_get(&file->attributes, key);

    return strings ? strings->text : "";
}

static bool read_metadata(tn_keras *k, const char *text)
{
    json_object *metadata = tn_json_parse(k->b, text, "metadata.json");
    bool ok = metadata && read_version(k, tn_json_text(tn_json_member(metadata, "keras_version")));

    json_object_put(metadata);
    return ok;
}

/* Keras 2 writes its version into an architecture. Keras 3 does so only into the metadata of an unzipped model. */
static bool read_architecture_version(tn_keras *k, const tn_source *source, json_object *config, const tn_hdf5 *weights)
{
    const char *version = tn_json_text(tn_json_member(config, "keras_version"));
    tn_buffer metadata = {0};

    if (*version)
        return read_version(k, version);
    if (*root_attribute(weights, "@keras_version"))
        return read_version(k, root_attribute(weights, "@keras_version"));
    bool unzipped =
        tn_keras_read_if_present(k, source, "metadata.json", &metadata) && strstr(metadata.data, "\"keras_version\"");
    if (!unzipped)
        tn_note(k->b, "neither file says which Keras wrote it, so the rules of " NEWEST_VERSION " apply");
    k->version_guessed = !unzipped;
    bool ok = unzipped ? read_metadata(k, metadata.data) : read_version(k, NEWEST_VERSION);
    tn_buffer_free(&metadata);
    return ok;
}

/* What model.to_json and model.save_weights write. */
static void import_pair(tn_keras *k, const tn_source *source, const char *architecture, const tn_hdf5 *weights)
{
    json_object *config = tn_json_parse(k->b, architecture, "the architecture");

    k->theano = tn_json_is_text(tn_json_member(config, "backend"), "theano") ||
                strcmp(root_attribute(weights, "@backend"), "theano") == 0;
    k->apart = true;
    k->zipped = !tn_keras_lists_layers(k, weights);
    if (config && read_architecture_version(k, source, config, weights))
        build_model(k, config, weights);
    json_object_put(config);
}

static void import_architecture(tn_keras *k, const tn_source *source)
{
    const char *text = tn_keras_format(k, "%.*s", (int)source->size, (const char *)source->data);
    tn_buffer weights = {0};
    tn_hdf5 file = {0};
    bool found = tn_keras_read_weights_beside(k, source, &weights) &&
                 tn_hdf5_read(k->b, &k->arena, (const uint8_t *)weights.data, weights.size, &file);

    tn_buffer_free(&weights);
    if (found)
        import_pair(k, source, text, &file);
}

static void import_h5(tn_keras *k, const tn_source *source)
{
    tn_hdf5 file = {0};
    tn_buffer architecture = {0};

    if (!tn_hdf5_read(k->b, &k->arena, source->data, source->size, &file))
        return;
    const char *config = root_attribute(&file, "@model_config");
    k->theano = strcmp(root_attribute(&file, "@backend"), "theano") == 0;
    if (*config && read_version(k, root_attribute(&file, "@keras_version")))
        import_model(k, config, &file);
    else if (!*config && tn_keras_read_architecture_beside(k, source, &architecture))
        import_pair(k, source, architecture.data, &file);
    tn_buffer_free(&architecture);
}

static tenon_status pick_member(void *context, const char *path, tn_buffer **contents, tenon_error *error)
{
    zip_members *members = context;
    tn_buffer *buffers[] = {&members->config, &members->metadata, &members->weights};
    int index = tn_word_index("config.json metadata.json model.weights.h5", path);

    if (index < 0)
        return TENON_OK;
    if (buffers[index]->size > 0)
        return tn_fail(error, TENON_BAD_MODEL, "the zip file holds %s twice", path);
    *contents = buffers[index];
    return TENON_OK;
}

static void import_zip(tn_keras *k, const tn_source *source)
{
    zip_members members = {0};
    tn_hdf5 file = {0};
    tenon_error error;

    if (tn_archive_visit(source->data, source->size, &k->b->graph->limits, pick_member, &members, &error) != TENON_OK)
        tn_reject_as(k->b, error.status, "%s", error.message);
    else if (!members.config.size || !members.metadata.size || !members.weights.size)
        tn_reject(k->b, "this zip file is not a .keras model, which holds config.json, metadata.json and "
                        "model.weights.h5");
    else if (read_metadata(k, members.metadata.data) &&
             tn_hdf5_read(k->b, &k->arena, (const uint8_t *)members.weights.data, members.weights.size, &file)) {
        tn_buffer_free(&members.weights); /* before the layers make their own copies */
        import_model(k, members.config.data, &file);
    }
    tn_buffer_free(&members.config);
    tn_buffer_free(&members.metadata);
    tn_buffer_free(&members.weights);
}

void tn_import_keras(tn_builder *b, const tn_source *source)
{
    tn_keras k = {.b = b, .zipped = tn_looks_like_zip(source->data, source->size)};

    tn_count_scratch(b, &k.arena);
    if (k.zipped)
        import_zip(&k, source);
    else if (tn_looks_like_hdf5(source->data, source->size))
        import_h5(&k, source);
    else
        import_architecture(&k, source);
    tn_count_scratch(b, NULL);
    tn_arena_free(&k.arena);
}
