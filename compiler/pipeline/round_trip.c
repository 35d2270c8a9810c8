/* ONNX spells some operators in several nodes, and the optimiser need not join them again as they were. That moves a
 * float's last bit, and 8-bit layers can magnify it. So a model that is quantised and compiled in one go takes the
 * same route as one that is saved in between. */
#include "compiler/graph/copy.h"
#include "compiler/pipeline/compilation.h"

static size_t count_recurrent(const tn_graph *graph)
{
    size_t count = 0;
    for (size_t n = 0; n < graph->nodes.count; n++)
        count += graph->nodes.items[n]->op == TN_OP_RECURRENT;
    return count;
}

/* Each graph has its own formulas, so open sizes are compared by their bounds. An output's may be looser or tighter. */
static bool same_port_type(const tn_type *ours, const tn_type *theirs, bool is_input)
{
    bool same = ours->dtype == theirs->dtype && ours->shape.rank == theirs->shape.rank &&
                tn_same_quant(ours->quant, theirs->quant) &&
                tn_open_axes_of(&ours->shape) == tn_open_axes_of(&theirs->shape);
    for (int axis = 0; same && axis < ours->shape.rank; axis++) {
        int64_t a = ours->shape.dims[axis], b = theirs->shape.dims[axis];
        same = (tn_is_open(a) && !is_input) || (tn_least(a) == tn_least(b) && tn_most(a) == tn_most(b));
    }
    return same;
}

static bool same_ports(const tn_port *ours, const tn_port *theirs, size_t count, bool are_inputs)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(ours[i].name, theirs[i].name) != 0 ||
            !same_port_type(&ours[i].value->type, &theirs[i].value->type, are_inputs) ||
            !ours[i].preprocess != !theirs[i].preprocess)
            return false;
    return true;
}

/* Not if the file writes a recurrent layer out step by step, which would cost far more than a last bit is worth. */
static bool is_same_model(const tn_graph *read, const tn_graph *graph)
{
    return read->inputs.count == graph->inputs.count && read->outputs.count == graph->outputs.count &&
           same_ports(graph->inputs.items, read->inputs.items, graph->inputs.count, true) &&
           same_ports(graph->outputs.items, read->outputs.items, graph->outputs.count, false) &&
           count_recurrent(read) == count_recurrent(graph);
}

static tenon_status write_copy(const tn_compilation *c, tn_buffer *file, tenon_error *error)
{
    tn_compilation copy = tn_start_compilation(NULL, NULL);
    copy.quantizes = true;
    copy.options.quantize.weights = c->options.quantize.weights; /* which decide the opset */
    tenon_status status = tn_graph_copy(&c->graph, NULL, 0, &copy.graph, error);
    if (status == TENON_OK)
        status = tn_export_onnx(&copy, file, error);
    tn_end_compilation(&copy);
    return status;
}

static tenon_status read_back(const tn_buffer *file, tn_compilation *read, tenon_error *error)
{
    tn_builder b = {.graph = &read->graph, .error = error, .bindings = &read->bindings};
    tn_import_bytes(&b, file->data, file->size);
    TN_TRY(tn_builder_finish(&b));
    return tn_optimize_stage(read, error);
}

tenon_status tn_round_trip_stage(tn_compilation *c, tenon_error *error)
{
    if (!c->quantizes || c->graph.states.count) /* ONNX has no states */
        return TENON_OK;
    tn_buffer file = {0};
    tn_compilation read = tn_start_compilation(NULL, &(tenon_options){.limits = c->options.limits});
    tenon_error failure;
    tenon_status status = write_copy(c, &file, &failure);
    tn_drop_heads(&c->graph);
    if (status == TENON_OK)
        status = read_back(&file, &read, &failure);
    if (status == TENON_OK && is_same_model(&read.graph, &c->graph)) {
        tn_graph original = c->graph;
        c->graph = read.graph;
        c->reported_notes = c->graph.notes.count;
        read.graph = original;
    }
    tn_end_compilation(&read);
    tn_buffer_free(&file);
    /* Any other failure means that there is no such file to agree with. */
    return status == TENON_NO_MEMORY ? tn_out_of_memory(error) : TENON_OK;
}
