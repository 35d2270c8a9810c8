/* What is described without the compiler, as tenon-run does: ports, programs and bundles. */
#include "compiler/report/inspect/description.h"

#include "compiler/backend/program/records.h"
#include "compiler/backend/program/unbundle.h"
#include "runtime/loader/loader.h"

#include <stdlib.h>

tenon_description *tn_new_description(void)
{
    tenon_description *d = calloc(1, sizeof *d + sizeof(tn_arena));
    if (d)
        d->arena = (tn_arena *)(d + 1);
    return d;
}

void tenon_description_free(tenon_description *description)
{
    if (description)
        tn_arena_free(description->arena);
    free(description);
}

bool tn_keep_text(tenon_description *d, const char **text)
{
    return !*text || (*text = tn_arena_string(d->arena, *text)) != NULL;
}

bool tn_keep_port(tenon_description *d, const tenon_port *port, const char *alias, tenon_described_port *described)
{
    tenon_port *copy = tn_arena_copy(d->arena, port, sizeof *port);
    *described = (tenon_described_port){.port = copy, .alias = alias};
    if (copy && port->preprocess &&
        !(copy->preprocess = tn_arena_copy(d->arena, port->preprocess, sizeof *port->preprocess)))
        return false;
    for (uint32_t axis = 0; copy && axis < port->rank; axis++)
        if (!tn_keep_text(d, &copy->size_names[axis]))
            return false;
    return copy && tn_keep_text(d, &copy->name) && tn_keep_text(d, &copy->decoder) &&
           tn_keep_text(d, &described->alias);
}

bool tn_start_texts(tenon_description *d, size_t metadata_count)
{
    d->metadata = TN_NEW(d->arena, tenon_metadata_entry, d->metadata_count = metadata_count);
    d->class_names = TN_NEW(d->arena, const char **, d->output_count);
    bool ok = d->metadata && d->class_names;
    for (size_t i = 0; ok && i < d->output_count; i++)
        ok = (d->class_names[i] = TN_NEW(d->arena, const char *, d->outputs[i].port->class_count)) != NULL;
    return ok;
}

bool tn_keep_texts(tenon_description *d)
{
    bool ok = true;
    for (size_t i = 0; ok && i < d->metadata_count; i++)
        ok = tn_keep_text(d, &d->metadata[i].key) && tn_keep_text(d, &d->metadata[i].value);
    for (size_t i = 0; i < d->output_count; i++)
        for (size_t c = 0; ok && c < d->outputs[i].port->class_count; c++)
            ok = tn_keep_text(d, &d->class_names[i][c]);
    return ok;
}

static bool describe_texts(tenon_description *d, const tenon_model *model)
{
    if (!tn_start_texts(d, model->info.metadata_count))
        return false;
    for (size_t i = 0; i < d->metadata_count; i++)
        d->metadata[i] = tenon_model_metadata(model, i);
    for (size_t i = 0; i < d->output_count; i++)
        for (size_t c = 0; c < d->outputs[i].port->class_count; c++)
            d->class_names[i][c] = tenon_class_name(model, i, c);
    return tn_keep_texts(d);
}

/* The step that needs the most. A forged bundle, whose steps may read what nothing wrote, may have none. */
static tenon_status find_peak(tenon_description *d, const tn_program *program, tn_arena *arena)
{
    tn_lifetime *lifetimes;
    TN_TRY(tn_program_lifetimes(program, arena, &lifetimes, NULL));
    const tn_usage *usage = tn_program_usage(program, lifetimes, arena);
    if (!usage)
        return TENON_NO_MEMORY;
    uint64_t most = 0;
    for (size_t i = 0; i < program->steps.count; i++) {
        uint64_t bytes =
            usage[i + 1].alive - usage[i + 1].saved + tn_step_scratch_bytes(program, program->steps.items[i]);
        d->peak_step = bytes > most ? i : d->peak_step;
        most = bytes > most ? bytes : most;
    }
    if (!most)
        return TENON_OK;
    const tn_program_step *step = program->steps.items[d->peak_step];
    d->peak_bytes = most + program->own_bytes;
    d->peak_kind = tn_check_program_step(program, step, NULL, NULL).found.name;
    d->peak_layer = program->strings.data + step->head.layer;
    return tn_keep_text(d, &d->peak_layer) ? TENON_OK : TENON_NO_MEMORY;
}

bool tn_describe_program(tenon_description *d, const tn_program *program)
{
    d->target = program->target < TN_TARGET_COUNT ? tn_targets[program->target].name : "unknown";
    d->reproducible = program->reproducible;
    d->step_count = program->steps.count;
    d->arena_bytes = tn_arena_bytes(program);
    tn_arena arena = {0};
    tenon_status status = find_peak(d, program, &arena);
    tn_arena_free(&arena);
    return status != TENON_NO_MEMORY;
}

/* Equal constants, such as those of an unrolled loop, are stored once. */
static bool count_stored_weights(tenon_description *d, const tenon_model *model, tn_arena *arena)
{
    tn_map seen = {0};
    for (size_t i = 0; i < model->record->buffers.count; i++) {
        const tn_buffer_record *buffer = &model->buffers[i];
        if (buffer->space != TN_SPACE_WEIGHTS || tn_map_get_bytes(&seen, buffer, sizeof *buffer))
            continue;
        if (!tn_map_put_bytes(&seen, arena, buffer, sizeof *buffer, &seen))
            return false;
        d->weight_bytes += buffer->bytes;
    }
    return true;
}

static bool list_models(tenon_description *d, const tenon_bundle *bundle)
{
    d->bundle = tn_arena_copy(d->arena, tenon_bundle_describe(bundle), sizeof *d->bundle);
    d->models = TN_NEW(d->arena, tenon_listed_model, tenon_bundle_model_count(bundle));
    bool ok = d->bundle && d->models;
    tn_bundle_arena arena = {0};
    for (size_t i = 0; ok && i < tenon_bundle_model_count(bundle); i++) {
        const tenon_model *each = tenon_bundle_model(bundle, i);
        tn_add_to_arena(&arena, each->record->shared_bytes, each->scratch_bytes, each->record->own_bytes);
        d->models[i] =
            (tenon_listed_model){each->info.name, each->info.id, each->info.version, each->info.dedicated_outputs};
        ok = tn_keep_text(d, &d->models[i].name);
    }
    d->bundle_arena_bytes = arena.total;
    return ok;
}

bool tn_describe_bundle(tenon_description *d, const tenon_bundle *bundle, const tenon_model *model)
{
    d->format = "tenon";
    d->name = model->info.name;
    d->flash_bytes = tenon_bundle_describe(bundle)->file_bytes;
    d->inputs = TN_NEW(d->arena, tenon_described_port, d->input_count = model->info.input_count);
    d->outputs = TN_NEW(d->arena, tenon_described_port, d->output_count = model->info.output_count);
    bool ok = d->inputs && d->outputs && tn_keep_text(d, &d->name) && list_models(d, bundle);
    for (size_t i = 0; ok && i < d->input_count; i++)
        ok = tn_keep_port(d, tenon_model_input(model, i), NULL, &d->inputs[i]);
    for (size_t i = 0; ok && i < d->output_count; i++)
        ok = tn_keep_port(d, tenon_model_output(model, i), NULL, &d->outputs[i]);
    tn_program program;
    ok = tn_unbundle_model(model, &program, NULL) == TENON_OK && ok && describe_texts(d, model) &&
         tn_describe_program(d, &program) && count_stored_weights(d, model, &program.arena);
    tn_program_free(&program);
    return ok;
}
