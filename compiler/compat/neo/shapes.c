#include "compiler/compat/neo/shapes.h"

#include "compiler/options/options.h"

/* Neo would have reordered the inputs, and files given by position would then go astray. */
static void note_other_order(tn_builder *b, const tn_input_choice *choices, size_t count)
{
    bool reordered = false;
    for (size_t i = 0; i < count; i++) {
        if (!choices[i].shape || !choices[i].shape->in_json_object)
            return;
        reordered |= i > 0 && choices[i].shape < choices[i - 1].shape;
    }
    if (reordered)
        tn_note(b, "the inputs keep the model's order, which differs from that of --input-shape");
}

static tn_shape as_nchw(const tn_shape *nhwc)
{
    return TN_SHAPE(nhwc->dims[0], nhwc->dims[3], nhwc->dims[1], nhwc->dims[2]);
}

static void reject_shape(tn_builder *b, const tn_declared_input *input, const tn_shape *given)
{
    tn_buffer dims = {0};
    tn_shape nchw = as_nchw(&input->shape);
    tn_append_dims(&dims, &input->shape, false);
    tn_buffer_format(&dims, "], which as NCHW is [");
    tn_append_dims(&dims, &nchw, true);
    if (dims.failed)
        tn_reject_for_memory(b);
    else
        tn_reject(
            b, "input '%s' has shape [%s], but --input-shape gives %s; give every input in the one order or the other",
            input->name, dims.data, tn_shape_text(given).text);
    tn_buffer_free(&dims);
}

/* One order serves all inputs. Where both fit, only a request made wholly in Neo's way, which names the framework,
 * means what it did there: JSON alone is also what any dictionary of shapes becomes. */
static bool reads_as_nchw(tn_builder *b, const tn_declared_input *inputs, size_t count, const tn_input_choice *choices,
                          bool names_framework)
{
    size_t misfit = count; /* the first input whose shape does not fit as NHWC */
    bool nchw_fits = true, as_in_neo = false;
    for (size_t i = count; i-- > 0;) {
        const tn_binding *given = choices[i].shape;
        if (!given || !inputs[i].channels_last)
            continue;
        tn_shape nchw = as_nchw(&inputs[i].shape);
        nchw_fits &= tn_fits_declared(&nchw, &given->shape);
        misfit = tn_fits_declared(&inputs[i].shape, &given->shape) ? misfit : i;
        as_in_neo |= given->in_json_object && names_framework;
    }
    if (!nchw_fits && misfit < count)
        reject_shape(b, &inputs[misfit], &choices[misfit].shape->shape);
    if (nchw_fits && misfit == count && as_in_neo)
        tn_note(b, "--input-shape fits as NHWC and as NCHW, and is read as NCHW, so the rank-4 inputs and outputs are "
                   "NCHW, as in SageMaker Neo; for NHWC, leave out --framework or write NAME=N,H,W,C");
    return nchw_fits && (misfit < count || as_in_neo);
}

void tn_read_shapes_as_neo(void *user, tn_builder *b, const tn_declared_input *inputs, size_t count,
                           tn_input_choice *choices)
{
    tenon_options *options = user;
    note_other_order(b, choices, count);
    if (!reads_as_nchw(b, inputs, count, choices, options->framework != NULL))
        return;
    options->boundary.all_channels_first = true;
    tn_binding *turned = tn_builder_array(b, count, sizeof *turned);
    for (size_t i = 0; turned && i < count; i++) {
        if (!choices[i].shape || !inputs[i].channels_last)
            continue;
        turned[i] = tn_channels_last_binding(choices[i].shape);
        choices[i].shape = &turned[i];
    }
}
