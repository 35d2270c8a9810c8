/* ONNX spells some operators in several nodes, and the optimiser need not join them again as they were. That moves a
 * float's last bit, and 8-bit layers can magnify it. So a model that is quantised and compiled in one go takes the
 * same way as one that is saved in between. */
#include "compiler/compat/neo.h"
#include "compiler/graph/copy.h"
#include "compiler/import/source.h"
#include "compiler/pipeline/model.h"

static size_t count_recurrent(const tn_graph *graph)
{
    size_t count = 0;
    for (size_t n = 0; n < graph->nodes.count; n++)
        count += graph->nodes.items[n]->op == TN_OP_RECURRENT;
    return count;
}

static bool same_ports(const tn_port *ours, const tn_port *theirs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(ours[i].name, theirs[i].name) != 0 || !tn_same_type(&ours[i].value->type, &theirs[i].value->type) ||
            !ours[i].preprocess != !theirs[i].preprocess)
            return false;
    return true;
}

/* Not if the file writes a recurrent layer out step by step, which would cost far more than a last bit is worth. */
static bool can_stand_in(const tn_graph *read, const tn_graph *graph)
{
    return read->inputs.count == graph->inputs.count && read->outputs.count == graph->outputs.count &&
           same_ports(graph->inputs.items, read->inputs.items, graph->inputs.count) &&
           same_ports(graph->outputs.items, read->outputs.items, graph->outputs.count) &&
           count_recurrent(read) == count_recurrent(graph);
}

static tenon_status write_copy(const tn_model *model, tn_buffer *file, tenon_error *error)
{
    tn_model copy = {.framework = model->framework, .label = model->label};
    tenon_status status = tn_graph_copy(&model->graph, NULL, 0, &copy.graph, error);
    if (status == TENON_OK)
        status = tn_export_model(&copy, tn_options_or_defaults(NULL), file, error);
    tn_graph_free(&copy.graph);
    return status;
}

static tenon_status read_back(const tn_buffer *file, tn_model *read, tenon_error *error)
{
    tn_builder b = {.graph = &read->graph, .error = error, .bindings = &(tn_bindings){0}};
    tn_import_bytes(&b, file->data, file->size);
    TN_TRY(tn_builder_finish(&b));
    return tn_optimize_model(read, error);
}

tenon_status tn_reread_model(tn_model *model, tenon_error *error)
{
    if (model->graph.states.count)
        return TENON_OK; /* ONNX has none */
    tn_buffer file = {0};
    tn_model read = {.graph.limits = model->graph.limits};
    tenon_error failure;
    tenon_status status = write_copy(model, &file, &failure);
    if (status == TENON_OK)
        status = read_back(&file, &read, &failure);
    if (status == TENON_OK && can_stand_in(&read.graph, &model->graph)) {
        tn_graph original = model->graph;
        model->graph = read.graph;
        read.graph = original;
    }
    tn_buffer_free(&file);
    tn_model_free(&read);
    /* Any other failure means that there is no such file to agree with. */
    return status == TENON_NO_MEMORY ? tn_blame_input(tn_out_of_memory(error), model->label.data, error) : TENON_OK;
}
