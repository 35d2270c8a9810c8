#include "compiler/pipeline/simulate/simulation.h"

/* The first that takes images, or else the first of rank 4. Arrays of rank 3 are more often sequences. */
void tn_find_image_input(tn_simulation *s)
{
    const tn_sample_set *set = &s->pair.samples;
    size_t i = 0;
    while (i < set->input_count && !set->ports[i].preprocess)
        i++;
    if (i == set->input_count)
        for (i = 0; i < set->input_count && set->ports[i].rank != 4;)
            i++;
    s->image_input = i;
}

const char *tn_sample_name(const tn_simulation *s, size_t sample)
{
    const tn_sample_set *set = &s->pair.samples;
    if (!set->input_count)
        return "";
    tenon_samples *first = set->inputs[s->image_input < set->input_count ? s->image_input : 0];
    return tenon_samples_name(set->many && !tn_samples_are_many(first) ? set->many : first, sample);
}

size_t tn_known_samples(const tn_simulation *s)
{
    return s->pair.samples.sample_count == SIZE_MAX ? 0 : s->pair.samples.sample_count;
}

tenon_status tn_read_frame(tn_simulation *s, size_t sample, tenon_error *error)
{
    tn_arena_free(&s->scratch);
    s->sample = sample;
    /* Naming a sample later would ask a callback for it again, and so end the life of its image. */
    s->frame = (tn_frame){.name = tn_arena_string(&s->scratch, tn_sample_name(s, sample))};
    if (!s->frame.name)
        return tn_out_of_memory(error);
    TN_TRY(tn_read_pair_sample(&s->pair, sample, error));
    if (s->image_input == s->pair.samples.input_count)
        return TENON_OK;
    const tenon_port *port = &s->pair.samples.ports[s->image_input];
    s->frame.image = tenon_samples_image(s->pair.samples.inputs[s->image_input]);
    if (s->frame.image)
        return tenon_image_placement(s->frame.image, port, &s->frame.placement, error);
    const int64_t *sizes = s->pair.original.shapes[s->image_input].dims + tn_image_row_axis(port);
    s->frame.placement = (tenon_placement){{1, 0, 0}, {0, 1, 0}, (uint32_t)sizes[1], (uint32_t)sizes[0]};
    return TENON_OK;
}

tenon_status tn_describe_classes(tn_simulation *s, int64_t count, tn_model_classes *classes, tenon_error *error)
{
    const tn_port_pair *output = &s->pair.outputs[s->output];
    const char *path = s->options->labels;
    tn_arena *arena = &s->pair.arena;
    *classes = (tn_model_classes){.offset = s->options->label_offset, .names_are_given = path != NULL};
    tn_class_names *names = &classes->names;
    TN_TRY(tn_own_class_names(s->pair.original.build.model, s->output, arena, names, error));
    if (!names->count)
        TN_TRY(tn_own_class_names(s->pair.quantized.build.model, output->quantized_index, arena, names, error));
    count = count ? count : (int64_t)names->count;
    if (path)
        TN_TRY(tn_read_class_names(path, &s->options->limits, arena, names, error));
    classes->count = count ? count : (int64_t)names->count;
    if ((int64_t)names->count == classes->count)
        return TENON_OK;
    if (path)
        return tn_fail(error, TENON_BAD_DATA,
                       "%s: there are %zu labels, but output '%s' has %lld classes; give one per line", path,
                       names->count, output->port->name, (long long)count);
    *names = (tn_class_names){0};
    return TENON_OK;
}
