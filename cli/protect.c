/* Keeps a command from writing over a file that it reads. */
#include "cli/cli.h"

#include "compiler/base/path.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* The part of an existing file's path below `folder`, written into `real`; NULL if it lies elsewhere. */
static const char *path_below(const char *folder, const char *file, char real[PATH_MAX])
{
    char real_folder[PATH_MAX];
    if (!realpath(folder, real_folder) || !realpath(file, real))
        return NULL;
    size_t length = strlen(real_folder);
    return strncmp(real, real_folder, length) == 0 && real[length] == '/' ? real + length + 1 : NULL;
}

/* A model may be given as a folder, and lie at any depth in it. */
static bool is_model(const char *model, const char *output)
{
    static const char *const suffixes[] = {".onnx", ".tflite", ".h5", ".hdf5", ".keras"};
    char real[PATH_MAX];
    for (size_t i = 0; i < TN_COUNT(suffixes); i++)
        if (tn_has_suffix(output, suffixes[i]) && path_below(model, output, real))
            return true;
    return tn_same_file(model, output);
}

/* `word` is a file or a folder of samples, perhaps after NAME=. */
static bool names_file(const char *word, const char *output)
{
    char real[PATH_MAX];
    const char *below = tn_has_suffix(output, ".npy") ? path_below(word, output, real) : NULL;
    const char *equals = strchr(word, '=');
    return tn_same_file(word, output) || (below && !strchr(below, '/')) || (equals && names_file(equals + 1, output));
}

/* Here and in the batch, a faulty file names nothing, and the command goes on to report the fault. A pipe can be read
 * only once, so it is left for the command. */
static bool is_model_of_config(const char *config, const char *output)
{
    tenon_bytes *model = NULL;
    bool found = !tn_is_pipe(config) && tenon_config_model(config, &model, NULL) == TENON_OK &&
                 is_model(tenon_bytes_data(model), output);
    tenon_bytes_free(model);
    return found;
}

static bool is_file_of_batch(const char *batch, const char *output)
{
    tenon_bytes *paths;
    bool found = tn_same_file(batch, output);
    if (tn_is_pipe(batch) || tenon_batch_files(batch, &paths, NULL) != TENON_OK)
        return found;
    for (const char *path = tenon_bytes_data(paths); *path; path += strlen(path) + 1)
        found |= tn_same_file(path, output);
    tenon_bytes_free(paths);
    return found;
}

static const char *find_victim(const arguments *args, const char *output)
{
    if (args->file ? is_model(args->file, output) : args->config && is_model_of_config(args->config, output))
        return "the model";
    if (args->batch && is_file_of_batch(args->batch, output))
        return "a file of the batch";
    for (size_t i = 0; i < args->option_files.count; i++)
        if (names_file(args->option_files.items[i].value, output))
            return args->option_files.items[i].role;
    for (size_t i = 0; i < args->input_count; i++)
        if (names_file(args->inputs[i], output))
            return "an input";
    return NULL;
}

tenon_status protect_inputs(const arguments *args, const char *output, tenon_error *error)
{
    const char *victim = find_victim(args, output);
    if (victim)
        return tn_fail(error, TENON_IO_ERROR, "the output '%s' is %s itself; choose another name", output, victim);
    return TENON_OK;
}
