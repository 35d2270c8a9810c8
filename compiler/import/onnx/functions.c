/* Calls of the model's own functions, which are expanded in place. */
#include "compiler/import/onnx/scope.h"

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
