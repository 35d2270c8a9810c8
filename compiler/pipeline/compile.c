#include "compiler/backend/lower/lower.h"
#include "compiler/base/bytes.h"
#include "compiler/compat/neo.h"
#include "compiler/export/bundle/bundle.h"
#include "compiler/graph/copy.h"
#include "compiler/pipeline/model.h"
#include "compiler/transform/passes/passes.h"

#include <pthread.h>
#include <stdlib.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

/* The quantiser compiles hundreds of small graphs, and would fault its own buffers in again after each trim. */
#define LEAST_WEIGHTS_TO_TRIM (4 << 20)

static void trim_heap(void)
{
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

/* In a host with a malloc of its own, the first trim sets glibc's heap up without a lock, so it must run alone. */
static void return_freed_memory(void)
{
    static pthread_once_t first = PTHREAD_ONCE_INIT;
    pthread_once(&first, trim_heap);
    trim_heap();
}

static tenon_status lower_graph(tn_graph *graph, tn_goal goal, tn_program *program, tenon_error *error)
{
    tenon_status status = tn_fuse_integers(graph, error);
    if (status == TENON_OK)
        status = tn_lower(graph, goal, program, error);
    bool is_heavy = graph->constant_bytes >= LEAST_WEIGHTS_TO_TRIM;
    tn_graph_free(graph);
    if (is_heavy)
        return_freed_memory(); /* or the graph's weights would stay resident beside the program's and the bundle's */
    return status;
}

static tenon_status bundle_graph(tn_graph *graph, tn_goal goal, tn_buffer *bundle, tenon_error *error)
{
    tn_program program = {0};
    tenon_status status = lower_graph(graph, goal, &program, error);
    if (status == TENON_OK)
        status = tn_write_bundle(&program, 1, NULL, bundle, error);
    tn_program_free(&program);
    return status;
}

tenon_status tn_bundle_copy(const tn_graph *graph, const tn_value *const *values, size_t count, tenon_bytes **bundle,
                            tenon_error *error)
{
    tn_graph copy = {0};
    tn_buffer bytes = {0};
    tenon_status status = tn_graph_copy(graph, values, count, &copy, error);
    if (status == TENON_OK)
        status = bundle_graph(&copy, (tn_goal){0}, &bytes, error);
    tn_graph_free(&copy);
    return tn_deliver(status, &bytes, bundle, error);
}

tenon_status tn_bundle_model(tn_model *model, tn_buffer *bundle, tenon_error *error)
{
    return tn_blame_input(bundle_graph(&model->graph, model->goal, bundle, error), model->label.data, error);
}

tenon_status tn_lower_model(tn_model *model, tn_program *program, tenon_error *error)
{
    return tn_blame_input(lower_graph(&model->graph, model->goal, program, error), model->label.data, error);
}

static tenon_status dump(const char *path, const tenon_options *options, const char *stage, tn_model *model,
                         tn_buffer *text, tenon_error *error)
{
    bool wants_graph = strcmp(stage, "graph") == 0;
    if (!wants_graph && strcmp(stage, "program") != 0)
        return tn_fail(error, TENON_BAD_ARGUMENT, "cannot dump '%s'; the stages are graph and program", stage);
    TN_TRY(tn_load_model(path, options, model, error));
    if (wants_graph) {
        tn_graph_dump(&model->graph, text);
        return TENON_OK;
    }
    tn_program program = {0};
    tenon_status status = tn_lower_model(model, &program, error);
    if (status == TENON_OK)
        tn_program_dump(&program, text);
    tn_program_free(&program);
    return status;
}

tenon_status tenon_dump(const char *model_path, const tenon_options *options, const char *stage, tenon_bytes **text,
                        tenon_error *error)
{
    tn_model model = {0};
    tn_buffer bytes = {0};
    tenon_status status = dump(model_path, tn_options_or_defaults(options), stage, &model, &bytes, error);
    tn_model_free(&model);
    return tn_deliver(status, &bytes, text, error);
}
