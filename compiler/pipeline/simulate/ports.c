#include "compiler/data/port_shape.h"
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

static bool has_same_elements(const tn_type *a, const tn_type *b)
{
    return a->dtype == b->dtype && tn_same_quant(a->quant, b->quant);
}

/* Their bounds may differ, as when the float model is given one size, so long as some shape suits both. */
static bool pair_ranges(const tenon_port *a, const tenon_port *b, tn_pairing *pairing)
{
    bool overlap = a->rank == b->rank;
    for (uint32_t axis = 0; overlap && axis < a->rank; axis++)
        overlap = tn_least_dim(a, axis) <= b->dims[axis] && tn_least_dim(b, axis) <= a->dims[axis];
    *pairing = (tn_pairing){.batch = 1, .channels = 1, .by_element = true};
    return overlap;
}

/* Whether a sample for one input can be turned into one for the other. */
static bool can_convert(const tn_port_pair *input)
{
    const tn_type *original = &input->float_type, *quantized = &input->quantized_type;
    return (input->pairing.by_element && has_same_elements(original, quantized)) ||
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
        bool paired = tn_pair_ports(&p->float_type.shape, &p->quantized_type.shape, &p->pairing) ||
                      pair_ranges(p->port, other, &p->pairing);
        if (!paired || (inputs && !can_convert(p)))
            return tn_fail(error, TENON_BAD_MODEL, "its %s '%s' is %s[%s], but '%s' of %s is %s[%s]", kind, other->name,
                           tenon_dtype_name(other->dtype), tn_port_sizes(other, ",").text, p->port->name,
                           pair->original.compilation.label, tenon_dtype_name(p->port->dtype),
                           tn_port_sizes(p->port, ",").text);
    }
    return TENON_OK;
}

tenon_status tn_pair_models_ports(tn_model_pair *pair, tenon_error *error)
{
    TN_TRY(pair_ports(pair, true, &pair->inputs, error));
    return pair_ports(pair, false, &pair->outputs, error);
}

/* ---- Samples ---- */

/* Options change their own parts of what the quantised model stores, as they do when it is compiled. */
tenon_status tn_complete_preprocessing(tn_model_pair *pair, bool is_detector, tenon_error *error)
{
    tn_compilation *original = &pair->original.compilation;
    tn_preprocess_request *r = &original->options.boundary.preprocess;
    if (!tn_amends_stored(r, is_detector))
        return TENON_OK;
    const tenon_preprocess *stored = NULL;
    size_t count = 0;
    for (size_t i = 0; i < original->bindings.known_input_count; i++) {
        const tenon_preprocess *own = original->bindings.known_inputs[i].preprocess;
        stored = own ? own : stored;
        count += own != NULL;
    }
    if (count > 1 && !tn_has_scaling(r))
        return tn_fail(error, TENON_BAD_MODEL,
                       "%s: it takes several images, so the options that say how they are fitted need "
                       "--preprocess, or --mean and --std",
                       pair->quantized.compilation.label);
    if (count != 1)
        return TENON_OK;
    float(*numbers)[3] = tn_arena_array(&pair->arena, 3, sizeof *numbers);
    if (!numbers)
        return tn_out_of_memory(error);
    tn_preprocess_request amended = tn_amend_preprocess(*r, stored, numbers);
    amended.layout = r->layout; /* the float model may have the other one */
    /* Nothing is left to the decoder's defaults. */
    amended.has_fit = amended.has_filter = true;
    if (!amended.color && !r->method && stored->color == TENON_COLOR_RGB)
        amended.color = "rgb";
    *r = amended;
    return TENON_OK;
}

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
    tn_pairing unused;
    if (ours->rank == theirs->rank && !tn_same_shape(ours, theirs) && tn_pair_ports(ours, theirs, &unused))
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
    pair->original.shapes = TN_NEW(&pair->arena, tn_shape, count);
    pair->quantized.shapes = TN_NEW(&pair->arena, tn_shape, count);
    if (!samples || !converted || !pair->original.shapes || !pair->quantized.shapes)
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

/* The shape that a sample of the float model has in the quantised model's layout. */
static tn_shape converted_shape(const tn_port_pair *input, const tn_shape *sample)
{
    const tn_shape *ours = &input->float_type.shape, *theirs = &input->quantized_type.shape;
    tn_pairing p;
    if (!tn_pair_ports(ours, theirs, &p))
        return *sample;
    int from = p.float_last ? ours->rank - 1 : 1, to = p.quantized_last ? theirs->rank - 1 : 1;
    tn_shape shape = *theirs;
    for (int axis = 0, source = 0; axis < shape.rank; axis++) {
        bool is_channel = !p.by_element && axis == to;
        if (is_channel || shape.dims[axis] == 1) {
            shape.dims[axis] = is_channel && ours->rank > 1 ? sample->dims[from] : shape.dims[axis];
            continue;
        }
        while (source < ours->rank && (ours->dims[source] == 1 || (!p.by_element && source == from)))
            source++;
        shape.dims[axis] = source < ours->rank ? sample->dims[source++] : shape.dims[axis];
    }
    return shape;
}

static tenon_status set_shape(const tn_simulated_model *m, size_t input, tn_shape shape, tenon_error *error)
{
    m->shapes[input] = shape;
    return tn_name_failure(tenon_set_input_shape(m->build.instance, m->build.model, input, shape.dims, error),
                           m->compilation.label, error);
}

tenon_status tn_read_pair_sample(tn_model_pair *pair, size_t index, tenon_error *error)
{
    TN_TRY(tn_read_sample_set(&pair->samples, index, pair->original.inputs, error));
    for (size_t i = 0; i < pair->original.info->input_count; i++) {
        const tn_port_pair *input = &pair->inputs[i];
        tn_shape shape = input->float_type.shape;
        size_t bytes = tenon_samples_shape(pair->samples.inputs[i], shape.dims);
        tn_shape other = converted_shape(input, &shape);
        TN_TRY(set_shape(&pair->original, i, shape, error));
        TN_TRY(set_shape(&pair->quantized, input->quantized_index, other, error));
        void *sample = pair->original.inputs[i], *converted = pair->quantized.inputs[input->quantized_index];
        tn_pairing pairing = input->pairing;
        tn_pair_again(&shape, &other, &pairing);
        if (pairing.by_element && has_same_elements(&input->float_type, &input->quantized_type))
            memcpy(converted, sample, bytes);
        else
            tn_convert_paired(&pairing, input->float_type.dtype, sample, &input->quantized_type, converted);
    }
    return TENON_OK;
}
