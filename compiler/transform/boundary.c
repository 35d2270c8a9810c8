#include "compiler/transform/boundary.h"

#include "compiler/base/text.h"
#include "compiler/graph/storage.h"

#include <stdio.h>

#define TO_CHANNELS_FIRST TN_SHAPE(0, 3, 1, 2)
#define TO_CHANNELS_LAST TN_SHAPE(0, 2, 3, 1)

static tn_port *find_port(tn_port *ports, size_t count, const char *name)
{
    tn_port *similar = NULL;
    for (size_t i = 0; i < count; i++) {
        if (strcmp(ports[i].name, name) == 0)
            return &ports[i];
        if (tn_same_tensor_name(ports[i].name, name, strlen(name)) ||
            (ports[i].alias && tn_same_tensor_name(ports[i].alias, name, strlen(name))))
            similar = &ports[i];
    }
    return similar;
}

/* Outputs also answer to the names of their files: output_0, output_1... */
static tn_port *find_output(const tn_graph *graph, const char *name)
{
    tn_port *port = find_port(graph->outputs.items, graph->outputs.count, name);
    for (size_t i = 0; !port && i < graph->outputs.count; i++) {
        char alias[32];
        (void)snprintf(alias, sizeof alias, "output_%zu", i);
        if (strcmp(alias, name) == 0)
            port = &graph->outputs.items[i];
    }
    return port;
}

/* ---- --outputs ---- */

static tn_value *find_tensor(const tn_graph *graph, const char *name)
{
    tn_value *value = tn_map_get(&graph->named_values, name);
    const tn_port *port = value ? NULL : find_output(graph, name);
    return port ? port->value : value;
}

bool tn_can_cut(const tn_graph *graph, const tn_boundary *boundary)
{
    for (size_t i = 0; i < boundary->outputs.count; i++)
        if (!tn_map_get(&graph->named_values, boundary->outputs.items[i]))
            return false;
    return boundary->outputs.count > 0;
}

static tenon_status cut(tn_builder *b, const tn_name_list *names)
{
    tn_graph *graph = b->graph;
    const tn_graph uncut = *graph;
    memset(&graph->outputs, 0, sizeof graph->outputs);
    uint32_t last_value = 0;
    for (size_t i = 0; i < names->count; i++) {
        tn_value *value = find_tensor(&uncut, names->items[i]);
        if (!value)
            return tn_fail(b->error, TENON_BAD_MODEL,
                           "--outputs: the model has no tensor '%s'; 'tenon inspect' lists them", names->items[i]);
        for (size_t earlier = 0; earlier < i; earlier++)
            if (strcmp(names->items[earlier], names->items[i]) == 0)
                return tn_fail(b->error, TENON_BAD_MODEL, "--outputs names '%s' twice", names->items[i]);
        tn_add_output(b, names->items[i], value);
        for (size_t old = 0; b->status == TENON_OK && old < uncut.outputs.count; old++) {
            if (uncut.outputs.items[old].value != value)
                continue;
            graph->outputs.items[i].classes = uncut.outputs.items[old].classes;
            graph->outputs.items[i].boxes = uncut.outputs.items[old].boxes;
        }
        last_value = value->id > last_value ? value->id : last_value;
    }
    while (graph->assumptions.count && graph->assumptions.items[graph->assumptions.count - 1].first_value > last_value)
        graph->assumptions.count--;
    return b->status;
}

/* ---- --channels-first ---- */

static void replace_uses(tn_graph *graph, size_t node_count, const tn_value *old, tn_value *replacement)
{
    for (size_t n = 0; n < node_count; n++)
        for (int i = 0; i < graph->nodes.items[n]->input_count; i++)
            if (graph->nodes.items[n]->inputs[i] == old)
                graph->nodes.items[n]->inputs[i] = replacement;
    for (size_t i = 0; i < graph->outputs.count; i++)
        if (graph->outputs.items[i].value == old)
            graph->outputs.items[i].value = replacement;
    for (size_t i = 0; i < graph->states.count; i++)
        if (graph->states.items[i].next == old)
            graph->states.items[i].next = replacement;
}

static void move_to_front(tn_graph *graph, size_t first_moved)
{
    tn_node **nodes = graph->nodes.items;
    for (size_t n = first_moved; n < graph->nodes.count; n++) {
        tn_node *moved = nodes[n];
        for (size_t i = n; i > n - first_moved; i--)
            nodes[i] = nodes[i - 1];
        nodes[n - first_moved] = moved;
    }
}

/* What the file said about an input's images, once the input is NCHW. */
static const tenon_preprocess *channels_first_preprocess(tn_builder *b, const tn_port *port)
{
    if (port->preprocess && port->preprocess->channels_first)
        tn_reject(b, "--channels-first: the file says that '%s' is NCHW already", port->name);
    tenon_preprocess *turned = port->preprocess ? tn_builder_array(b, 1, sizeof *turned) : NULL;
    if (turned) {
        *turned = *port->preprocess;
        turned->channels_first = true;
    }
    return turned;
}

/* Puts a new input in the port, and feeds the old one's readers with its transpose. */
static void present_input_channels_first(tn_builder *b, size_t index)
{
    tn_graph *graph = b->graph;
    tn_port port = graph->inputs.items[index];
    const tn_value *presented = tn_transpose(b, port.value, TO_CHANNELS_FIRST); /* built only for its type */
    size_t old_node_count = graph->nodes.count;
    tn_value *input = presented ? tn_add_input(b, port.name, presented->type) : NULL;
    tn_value *restored = tn_transpose(b, input, TO_CHANNELS_LAST);
    if (!restored)
        return;
    graph->inputs.count--;
    graph->inputs.items[index].value = input;
    graph->inputs.items[index].preprocess = channels_first_preprocess(b, &port);
    replace_uses(graph, old_node_count, port.value, restored);
    move_to_front(graph, old_node_count);
}

static tenon_status no_such_port(const tn_graph *graph, const char *name, tenon_error *error)
{
    tn_buffer names = {0};
    for (size_t i = 0; i < graph->inputs.count + graph->outputs.count; i++)
        tn_buffer_format(&names, " '%s'",
                         i < graph->inputs.count ? graph->inputs.items[i].name
                                                 : graph->outputs.items[i - graph->inputs.count].name);
    tn_set_error(error, TENON_BAD_MODEL, "--channels-first: no input or output is called '%s'; the model has%s", name,
                 names.data ? names.data : " none");
    tn_buffer_free(&names);
    return TENON_BAD_MODEL;
}

/* `index` counts the inputs and then the outputs, and `turned` has a flag for each. */
static tenon_status turn_port(tn_builder *b, size_t index, bool *turned)
{
    tn_graph *graph = b->graph;
    bool is_input = index < graph->inputs.count;
    tn_port *port = is_input ? &graph->inputs.items[index] : &graph->outputs.items[index - graph->inputs.count];
    if (turned[index] || port->value->type.shape.rank != 4)
        return TENON_OK;
    turned[index] = true;
    tn_begin_layer(b, port->name, "ChannelsFirst");
    if (is_input)
        present_input_channels_first(b, index);
    else
        port->value = tn_transpose(b, port->value, TO_CHANNELS_FIRST);
    return b->status;
}

static tenon_status present_channels_first(tn_builder *b, const char *name, bool *turned)
{
    tn_graph *graph = b->graph;
    tn_port *input = find_port(graph->inputs.items, graph->inputs.count, name);
    tn_port *port = input ? input : find_output(graph, name);
    if (!port)
        return no_such_port(graph, name, b->error);
    if (port->value->type.shape.rank != 4)
        return tn_fail(b->error, TENON_BAD_MODEL, "--channels-first: '%s' is %s, but must have 4 dimensions", name,
                       tn_type_text(&port->value->type).text);
    size_t index =
        input ? (size_t)(port - graph->inputs.items) : graph->inputs.count + (size_t)(port - graph->outputs.items);
    return turn_port(b, index, turned);
}

/* ---- Preprocessing ---- */

tenon_port tn_public_port(const tn_port *port)
{
    const tn_type *type = &port->value->type;
    tenon_port result = {.name = port->name,
                         .dtype = type->dtype,
                         .rank = (uint32_t)type->shape.rank,
                         .bytes = tn_type_bytes(type),
                         .preprocess = port->preprocess,
                         .bounded_axes = tn_open_axes_of(&type->shape),
                         .class_count = port->classes.count};
    for (int axis = 0; axis < type->shape.rank; axis++) {
        result.dims[axis] = tn_most(type->shape.dims[axis]);
        result.least_dims[axis] = tn_size_max(tn_least(type->shape.dims[axis]), 0);
    }
    if (port->boxes) {
        result.holds_boxes = true;
        result.decoder = port->boxes->decoder;
        result.min_score = port->boxes->min_score;
        result.max_iou = port->boxes->max_iou;
        result.box_classes = port->boxes->classes;
    }
    if (type->quant && type->quant->count == 1) {
        result.scale = type->quant->scales[0];
        result.zero_point = type->quant->zero_points[0];
    }
    return result;
}

tenon_status tn_accept_images(tn_graph *graph, tn_port *input, const tn_preprocess_request *request, tenon_error *error)
{
    tenon_preprocess *preprocess = TN_NEW(&graph->arena, tenon_preprocess, 1);
    if (!preprocess)
        return tn_out_of_memory(error);
    tenon_port port = tn_public_port(input);
    TN_TRY(tn_resolve_preprocess(request, &port, preprocess, error));
    input->preprocess = preprocess;
    return TENON_OK;
}

/* The options change their own parts of the preprocessing that a file holds. */
static tenon_status amend_preprocessing(tn_graph *graph, const tn_preprocess_request *request, bool *amended,
                                        tenon_error *error)
{
    for (size_t i = 0; i < graph->inputs.count; i++) {
        tn_port *input = &graph->inputs.items[i];
        if (!input->preprocess)
            continue;
        float numbers[3][3];
        tn_preprocess_request own = tn_amend_preprocess(*request, input->preprocess, numbers);
        TN_TRY(tn_accept_images(graph, input, &own, error));
        *amended = true;
    }
    return TENON_OK;
}

/* Every input that can take an image gets the preprocessing, and at least one must. */
static tenon_status attach_preprocessing(tn_builder *b, const tn_preprocess_request *request, const bool *turned)
{
    tenon_port boxes;
    bool scales = tn_has_scaling(request), amended = false;
    if (tn_amends_stored(request, tn_describe_boxes(b->graph, &boxes)))
        TN_TRY(amend_preprocessing(b->graph, request, &amended, b->error));
    if (!amended && !scales && tn_has_geometry(request))
        return tn_fail(b->error, TENON_BAD_MODEL,
                       "the options that say how an image is fitted, such as --color, --crop and "
                       "--keep-aspect-ratio, need --preprocess, or --mean and --std");
    if (amended || !scales)
        return TENON_OK;
    tenon_error reason = {TENON_BAD_MODEL, "the model has no input to preprocess"};
    bool accepted = false;
    int highest_rank = -1;
    b->layer = NULL;
    for (size_t i = 0; i < b->graph->inputs.count; i++) {
        tn_port *input = &b->graph->inputs.items[i];
        int rank = input->value->type.shape.rank;
        tenon_error attempt;
        tn_preprocess_request own = *request;
        if (turned[i] && own.layout == TN_IMAGE_LAYOUT_FROM_SHAPE)
            own.layout = TN_IMAGE_CHANNELS_FIRST;
        if (tn_accept_images(b->graph, input, &own, &attempt) == TENON_OK) {
            accepted = true;
            continue;
        }
        if (attempt.status == TENON_NO_MEMORY)
            return tn_out_of_memory(b->error);
        if (rank == 4)
            tn_note(b, "input '%s' will not accept images: %s", input->name, attempt.message);
        if (rank > highest_rank) { /* the likeliest to be what the user meant */
            highest_rank = rank;
            reason = attempt;
        }
    }
    return accepted ? b->status : tn_fail(b->error, reason.status, "%s", reason.message);
}

tenon_status tn_apply_boundary(tn_graph *graph, const tn_boundary *boundary, tenon_error *error)
{
    tn_builder b = {.graph = graph, .error = error};
    if (boundary->outputs.count)
        TN_TRY(cut(&b, &boundary->outputs));
    for (size_t i = 0; i < boundary->feeds.count; i++)
        TN_TRY(tn_feed_back(&b, &boundary->feeds.items[i]));
    tn_note_unempty_states(&b);
    bool *turned = TN_NEW(&graph->arena, bool, graph->inputs.count + graph->outputs.count);
    if (!turned)
        return tn_out_of_memory(error);
    for (size_t i = 0; i < boundary->channels_first.count; i++)
        TN_TRY(present_channels_first(&b, boundary->channels_first.items[i], turned));
    for (size_t i = 0; boundary->all_channels_first && i < graph->inputs.count + graph->outputs.count; i++)
        TN_TRY(turn_port(&b, i, turned));
    tn_preprocess_request images = boundary->preprocess;
    TN_TRY(tn_plan_decoding(graph, boundary->decode, &images, error));
    return attach_preprocessing(&b, &images, turned);
}

/* ---- Float16 ports ---- */

tenon_status tn_make_inputs_float32(tn_graph *graph, tenon_error *error)
{
    tn_builder b = {.graph = graph, .error = error};
    for (size_t i = 0; i < graph->inputs.count; i++) {
        tn_value *old = graph->inputs.items[i].value;
        if (old->type.dtype != TENON_FLOAT16)
            continue;
        size_t old_node_count = graph->nodes.count;
        tn_value *input = tn_new_value(&b, &(tn_type){.dtype = TENON_FLOAT32, .shape = old->type.shape});
        tn_value *restored = tn_cast(&b, input, TENON_FLOAT16);
        if (!restored)
            break;
        input->name = old->name;
        graph->inputs.items[i].value = input;
        replace_uses(graph, old_node_count, old, restored);
        move_to_front(graph, old_node_count);
    }
    return b.status;
}

tenon_status tn_make_outputs_float32(tn_graph *graph, tenon_error *error)
{
    tn_builder b = {.graph = graph, .error = error};
    for (size_t i = 0; i < graph->outputs.count; i++) {
        tn_value *old = graph->outputs.items[i].value;
        if (old->type.dtype != TENON_FLOAT16)
            continue;
        tn_value *output = tn_cast(&b, old, TENON_FLOAT32);
        if (!output)
            break;
        output->name = old->name;
        graph->outputs.items[i].value = output;
    }
    return b.status;
}
