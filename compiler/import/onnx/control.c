/* The graphs that attributes hold, and If. */
#include "compiler/graph/control.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/import/onnx/scope.h"
#include "compiler/import/onnx/unpack.h"

bool tn_onnx_open_subgraph(tn_onnx_op *op, const char *attribute, int input_count, int output_count,
                           tn_onnx_subgraph *subgraph)
{
    const Tn__Onnx__Attribute *found =
        tn_onnx_require(op, attribute) ? tn_onnx_find(op, attribute, TN__ONNX__ATTRIBUTE__KIND__GRAPH) : NULL;
    if (!found)
        return false;
    const Tn__Onnx__Graph *graph = subgraph->graph = tn_onnx_unpack_graph(op->b, found);
    subgraph->weights = *op->scope;
    subgraph->weights.outer = op->scope;
    subgraph->weights.names = (tn_map){0};
    if (!graph)
        return false;
    if (graph->n_inputs != (size_t)input_count || graph->n_outputs != (size_t)output_count || !output_count)
        return tn_reject(op->b, "'%s' must have %d inputs and %d outputs, not %zu and %zu", attribute, input_count,
                         output_count, graph->n_inputs, graph->n_outputs);
    return tn_onnx_define_initializers(&subgraph->weights, graph);
}

static bool import_graph(tn_onnx_scope *scope, const Tn__Onnx__Graph *graph, tn_value *const *inputs,
                         tn_value **outputs)
{
    for (size_t i = 0; inputs && i < graph->n_inputs; i++)
        if (!tn_onnx_define(scope, graph->inputs[i]->name, inputs[i]))
            return false;
    if (!tn_onnx_spend(scope->importer, graph->n_outputs) || !tn_onnx_import_nodes(scope, graph->nodes, graph->n_nodes))
        return false;
    for (size_t i = 0; i < graph->n_outputs; i++)
        outputs[i] = tn_onnx_lookup(scope, graph->outputs[i]->name);
    return scope->importer->b->status == TENON_OK;
}

bool tn_onnx_import_subgraph(const tn_onnx_subgraph *subgraph, tn_value *const *inputs, tn_value **outputs)
{
    tn_onnx_scope scope = subgraph->weights;
    tn_onnx_importer *importer = scope.importer;
    importer->regions += !subgraph->always_runs;
    scope.outer = &subgraph->weights;
    scope.regions = importer->regions;
    scope.names = scope.selections = (tn_map){0};
    bool imported = import_graph(&scope, subgraph->graph, inputs, outputs);
    importer->regions -= !subgraph->always_runs;
    return imported;
}

void tn_onnx_close_subgraph(tn_onnx_subgraph *subgraph)
{
    if (subgraph->graph)
        tn_onnx_free_message(&subgraph->graph->base);
}

static bool import_branch(void *user, bool holds, tn_value **results)
{
    tn_onnx_op *op = user;
    tn_onnx_subgraph branch = {.always_runs = op->inputs[0]->data != NULL};
    bool imported = tn_onnx_open_subgraph(op, holds ? "then_branch" : "else_branch", 0, op->output_count, &branch) &&
                    tn_onnx_import_subgraph(&branch, NULL, results);
    tn_onnx_close_subgraph(&branch);
    return imported;
}

tn_value *tn_onnx_if(tn_onnx_op *op)
{
    if (!tn_onnx_require(op, "then_branch") || !tn_onnx_require(op, "else_branch"))
        return NULL;
    tn_onnx_ignore(op, "then_branch"); /* a constant condition leaves one unread */
    tn_onnx_ignore(op, "else_branch");
    return tn_build_branch(op->b, op->inputs[0], import_branch, op, op->outputs, op->output_count) ? op->outputs[0]
                                                                                                   : NULL;
}
