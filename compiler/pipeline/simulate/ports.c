#include "compiler/pipeline/simulate/pair.h"

typedef const tenon_port *port_getter(const tenon_model *model, size_t index);

static tn_type port_type(const tenon_port *port, tn_quant *quant)
{
    *quant = (tn_quant){.count = 1, .scales = &port->scale, .zero_points = &port->zero_point};
    tn_type type = {port->dtype, {.rank = (int)port->rank}, port->scale != 0 ? quant : NULL};
    memcpy(type.shape.dims, port->dims, sizeof type.shape.dims);
    return type;
}

/* By name, if that gives each port a counterpart of its own; otherwise by position. */
static void match_ports(const tn_model_pair *pair, port_getter *get, size_t count, tn_port_pair *ports)
{
    bool named = true;
    for (size_t i = 0; i < count; i++) {
        ports[i].port = get(pair->original.build.model, i);
        size_t j = 0;
        while (j < count && strcmp(get(pair->quantized.build.model, j)->name, ports[i].port->name) != 0)
            j++;
        ports[i].quantized_index = j;
        named &= j < count;
        for (size_t earlier = 0; earlier < i; earlier++)
            named &= ports[earlier].quantized_index != j;
    }
    for (size_t i = 0; i < count && !named; i++)
        ports[i].quantized_index = i;
}

/* Whether a sample for one input can be turned into one for the other. */
static bool can_convert(const tn_type *original, const tn_type *quantized)
{
    return tn_same_type(original, quantized) ||
           ((original->dtype == TENON_FLOAT32 || original->dtype == TENON_FLOAT16) &&
            (quantized->quant || tn_is_float(quantized->dtype)));
}

static tenon_status pair_ports(tn_model_pair *pair, bool inputs, tn_port_pair **result, tenon_error *error)
{
    const tenon_model_info *ours = pair->original.info, *theirs = pair->quantized.info;
    port_getter *get = inputs ? tenon_model_input : tenon_model_output;
    const char *kind = inputs ? "input" : "output";
    size_t count = inputs ? ours->input_count : ours->output_count;
    size_t other_count = inputs ? theirs->input_count : theirs->output_count;
    if (count != other_count)
        return tn_fail(error, TENON_BAD_MODEL, "its number of %ss is %zu, but that of %s is %zu", kind, other_count,
                       pair->original.compilation.label, count);
    tn_port_pair *ports = *result = TN_NEW(&pair->arena, tn_port_pair, count);
    tn_quant *quants = TN_NEW(&pair->arena, tn_quant, 2 * count);
    if (!ports || !quants)
        return tn_out_of_memory(error);
    match_ports(pair, get, count, ports);
    for (tn_port_pair *p = ports; p < ports + count; p++) {
        const tenon_port *other = get(pair->quantized.build.model, p->quantized_index);
        p->float_type = port_type(p->port, quants++);
        p->quantized_type = port_type(other, quants++);
        if (!tn_pair_ports(&p->float_type.shape, &p->quantized_type.shape, &p->pairing) ||
            (inputs && !can_convert(&p->float_type, &p->quantized_type)))
            return tn_fail(error, TENON_BAD_MODEL, "its %s '%s' is %s, but '%s' of %s is %s", kind, other->name,
                           tn_type_text(&p->quantized_type).text, p->port->name, pair->original.compilation.label,
                           tn_type_text(&p->float_type).text);
    }
    return TENON_OK;
}

tenon_status tn_pair_models_ports(tn_model_pair *pair, tenon_error *error)
{
    TN_TRY(pair_ports(pair, true, &pair->inputs, error));
    return pair_ports(pair, false, &pair->outputs, error);
}

/* ---- Samples ---- */

/* Gives the float model's input the preprocessing that the quantised one stores. */
static tenon_status borrow_preprocessing(tn_model_pair *pair, const tn_port_pair *input, tenon_port *port,
                                         tenon_error *error)
{
    const tenon_preprocess *stored = tenon_model_input(pair->quantized.build.model, input->quantized_index)->preprocess;
    if (!stored)
        return TENON_OK;
    tenon_preprocess *preprocess = tn_arena_copy(&pair->arena, stored, sizeof *stored);
    if (!preprocess)
        return tn_out_of_memory(error);
    const tn_shape *ours = &input->float_type.shape, *theirs = &input->quantized_type.shape;
    if (ours->rank == theirs->rank && !tn_same_shape(ours, theirs))
        preprocess->channels_first = !preprocess->channels_first;
    port->preprocess = preprocess;
    return TENON_OK;
}

tenon_status tn_open_pair_samples(tn_model_pair *pair, tenon_error *error)
{
    const tn_compilation *original = &pair->original.compilation;
    size_t count = pair->original.info->input_count;
    TN_TRY(tn_start_sample_set(&pair->samples, count, pair->original.build.model, error));
    TN_TRY(tn_name_failure(tn_match_operands(&pair->samples, pair->operands, pair->operand_count, false, error),
                           original->label, error));
    void **samples = pair->original.inputs = TN_NEW(&pair->arena, void *, count);
    void **converted = pair->quantized.inputs = TN_NEW(&pair->arena, void *, count);
    if (!samples || !converted)
        return tn_out_of_memory(error);
    for (size_t i = 0; i < count; i++) {
        const tn_port_pair *input = &pair->inputs[i];
        samples[i] = tn_arena_array(&pair->arena, input->port->bytes, 1);
        converted[input->quantized_index] = tn_arena_array(&pair->arena, tn_type_bytes(&input->quantized_type), 1);
        if (!samples[i] || !converted[input->quantized_index])
            return tn_out_of_memory(error);
        if (!tn_has_scaling(&original->options.boundary.preprocess))
            TN_TRY(borrow_preprocessing(pair, input, &pair->samples.ports[i], error));
    }
    return tn_open_sample_set(&pair->samples, TN_DATA_SET_RULES(&pair->options->limits, true), error);
}

tenon_status tn_read_pair_sample(tn_model_pair *pair, size_t index, tenon_error *error)
{
    TN_TRY(tn_read_sample_set(&pair->samples, index, pair->original.inputs, error));
    for (size_t i = 0; i < pair->original.info->input_count; i++) {
        const tn_port_pair *input = &pair->inputs[i];
        void *sample = pair->original.inputs[i], *converted = pair->quantized.inputs[input->quantized_index];
        if (tn_same_type(&input->float_type, &input->quantized_type))
            memcpy(converted, sample, input->port->bytes);
        else
            tn_convert_paired(&input->pairing, input->float_type.dtype, sample, &input->quantized_type, converted);
    }
    return TENON_OK;
}
