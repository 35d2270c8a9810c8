/* Nodes that hold other nodes: subgraphs, If, and calls of functions, which are expanded in place. */
#include "compiler/graph/bounded.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/import/onnx/scope.h"

bool tn_onnx_open_subgraph(tn_onnx_op *op, const char *attribute, int input_count, int output_count,
                           tn_onnx_subgraph *subgraph)
{
    const Tn__Onnx__Attribute *found =
        tn_onnx_require(op, attribute) ? tn_onnx_find(op, attribute, TN__ONNX__ATTRIBUTE__KIND__GRAPH) : NULL;
    if (!found)
        return false;
    const Tn__Onnx__Graph *graph = subgraph->graph = tn__onnx__graph__unpack(NULL, found->graph.len, found->graph.data);
    subgraph->weights = *op->scope;
    subgraph->weights.outer = op->scope;
    subgraph->weights.names = (tn_map){0};
    if (!graph)
        return tn_reject(op->b, "the graph in '%s' is damaged", attribute);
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
    scope.names = (tn_map){0};
    bool imported = import_graph(&scope, subgraph->graph, inputs, outputs);
    importer->regions -= !subgraph->always_runs;
    return imported;
}

void tn_onnx_close_subgraph(tn_onnx_subgraph *subgraph)
{
    if (subgraph->graph)
        tn__onnx__graph__free_unpacked(subgraph->graph, NULL);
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
    return tn_build_bounded_branch(op->b, op->inputs[0], import_branch, op, op->outputs, op->output_count)
               ? op->outputs[0]
               : NULL;
}

const char *tn_onnx_function_key(tn_onnx_importer *importer, const char *domain, const char *name, const char *overload)
{
    return tn_onnx_format(importer, "%s\n%s\n%s", tn_onnx_domain(domain), name, overload);
}

static bool bind_attributes(tn_onnx_op *op, const Tn__Onnx__Function *function, tn_map *arguments)
{
    tn_onnx_importer *importer = op->scope->importer;
    for (size_t i = 0; i < function->n_defaults; i++)
        if (!tn_onnx_put(importer, arguments, function->defaults[i]->name, function->defaults[i]))
            return false;
    for (int i = 0; i < op->attribute_count; i++) {
        op->attributes[i].read = true; /* the body gives them whatever meaning they have */
        if (!tn_onnx_put(importer, arguments, op->attributes[i].name, op->attributes[i].proto))
            return false;
    }
    return true;
}

static bool bind_inputs(const tn_onnx_op *op, const Tn__Onnx__Function *function, tn_onnx_scope *body)
{
    for (size_t i = 0; i < function->n_inputs; i++) {
        tn_value *value = i < (size_t)op->input_count ? op->inputs[i] : NULL;
        const char *name = function->inputs[i];
        if (!(value ? tn_onnx_define(body, name, value) : tn_onnx_define_absent(body, name)))
            return false;
    }
    return true;
}

tn_value *tn_onnx_call(tn_onnx_op *op, const Tn__Onnx__Function *function)
{
    if ((size_t)op->input_count > function->n_inputs || (size_t)op->output_count > function->n_outputs)
        return tn_reject(op->b, "the function has only %zu inputs and %zu outputs", function->n_inputs,
                         function->n_outputs);
    tn_onnx_importer *importer = op->scope->importer;
    tn_map opsets = {0}, arguments = {0};
    tn_onnx_scope body = {.importer = importer,
                          .opsets = &opsets,
                          .arguments = &arguments,
                          .regions = importer->regions,
                          .prefix = tn_onnx_format(importer, "%s/", op->b->layer->name)};
    if (!tn_onnx_spend(importer, function->n_opsets + function->n_defaults) ||
        !tn_onnx_index_opsets(importer, function->opsets, function->n_opsets, &opsets) ||
        !bind_attributes(op, function, &arguments) || !bind_inputs(op, function, &body) ||
        !tn_onnx_import_nodes(&body, function->nodes, function->n_nodes))
        return NULL;
    for (int i = 0; i < op->output_count; i++)
        if (tn_onnx_wants(op, i))
            op->outputs[i] = tn_onnx_lookup(&body, function->outputs[i]);
    return op->output_count ? op->outputs[0] : NULL;
}
