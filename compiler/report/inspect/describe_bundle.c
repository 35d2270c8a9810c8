/* The JSON that describes a bundle. docs/commands.md lists its fields, which later releases must keep. */
#include "compiler/report/inspect/describe_bundle.h"

#include "compiler/backend/program/records.h"
#include "compiler/backend/program/unbundle.h"
#include "compiler/base/bytes.h"
#include "compiler/base/map.h"
#include "compiler/schema/metadata.h"
#include "runtime/loader/loader.h"

void tn_put_type(tn_json_writer *r, json_object *object, tenon_dtype dtype, const int64_t *dims, size_t rank)
{
    tn_put_text(r, object, "dtype", tenon_dtype_name(dtype));
    json_object *shape = tn_put(r, object, "shape", json_object_new_array());
    for (size_t axis = 0; axis < rank; axis++)
        tn_put(r, shape, NULL, json_object_new_int64(dims[axis]));
}

static void put_channel_numbers(tn_json_writer *r, json_object *object, const char *key, const float *numbers,
                                int count)
{
    json_object *list = tn_put(r, object, key, json_object_new_array());
    for (int i = 0; i < count; i++)
        tn_put_real(r, list, NULL, numbers[i], TN_EXACT_DIGITS);
}

static void put_preprocess(tn_json_writer *r, json_object *port, const tenon_preprocess *preprocess)
{
    json_object *object = tn_put(r, port, "preprocess", json_object_new_object());
    int channels = preprocess->color == TENON_COLOR_GREY ? 1 : 3;
    tn_put_text(r, object, "layout", TN_LAYOUT_WORDS[preprocess->channels_first != 0]);
    tn_put_text(r, object, "color",
                preprocess->color <= TENON_COLOR_GREY ? TN_COLOR_WORDS[preprocess->color] : "unknown");
    tn_put_text(r, object, "fit", preprocess->fit <= TENON_FIT_PAD_CENTER ? TN_FIT_WORDS[preprocess->fit] : "unknown");
    tn_put_count(r, object, "quarter_turns", preprocess->quarter_turns);
    const uint32_t crop[] = {preprocess->crop_x, preprocess->crop_y, preprocess->crop_width, preprocess->crop_height};
    json_object *list = tn_put(r, object, "crop", json_object_new_array());
    for (size_t i = 0; i < TN_COUNT(crop); i++)
        tn_put_count(r, list, NULL, crop[i]);
    put_channel_numbers(r, object, "mean", preprocess->mean, channels);
    put_channel_numbers(r, object, "std", preprocess->std, channels);
}

json_object *tn_put_port(tn_json_writer *r, json_object *list, const tenon_port *port)
{
    json_object *object = tn_put(r, list, NULL, json_object_new_object());
    tn_put_text(r, object, "name", port->name);
    tn_put_type(r, object, port->dtype, port->dims, port->rank);
    if (port->scale != 0) {
        tn_put_real(r, object, "scale", port->scale, TN_EXACT_DIGITS);
        tn_put(r, object, "zero_point", json_object_new_int(port->zero_point));
    }
    json_object *bounded = port->bounded_axes ? tn_put(r, object, "bounded_axes", json_object_new_array()) : NULL;
    for (uint32_t axis = 0; axis < port->rank; axis++)
        if (port->bounded_axes >> axis & 1)
            tn_put_count(r, bounded, NULL, axis);
    if (port->preprocess)
        put_preprocess(r, object, port->preprocess);
    return object;
}

/* The step that needs the most. A forged bundle, whose steps may read what nothing wrote, may have none. */
static tenon_status put_peak(tn_json_writer *r, const tn_program *program, tn_arena *arena)
{
    tn_lifetime *lifetimes;
    TN_TRY(tn_program_lifetimes(program, arena, &lifetimes, NULL));
    const tn_usage *usage = tn_program_usage(program, lifetimes, arena);
    if (!usage)
        return TENON_NO_MEMORY;
    size_t peak = 0;
    uint64_t most = 0;
    for (size_t i = 0; i < program->steps.count; i++) {
        uint64_t bytes =
            usage[i + 1].alive - usage[i + 1].saved + tn_step_scratch_bytes(program, program->steps.items[i]);
        peak = bytes > most ? i : peak;
        most = bytes > most ? bytes : most;
    }
    if (!most)
        return TENON_OK;
    const tn_program_step *step = program->steps.items[peak];
    json_object *object = tn_put(r, r->root, "peak", json_object_new_object());
    tn_put_count(r, object, "step", peak);
    tn_put_text(r, object, "kind", tn_check_program_step(program, step, NULL, NULL).found.name);
    tn_put_text(r, object, "layer", program->strings.data + step->head.layer);
    tn_put_count(r, object, "bytes", most + program->own_bytes);
    return TENON_OK;
}

/* Equal constants, such as those of an unrolled loop, are stored once. */
static uint64_t stored_weight_bytes(tn_json_writer *r, const tenon_model *model)
{
    tn_arena arena = {0};
    tn_map seen = {0};
    uint64_t bytes = 0;
    for (size_t i = 0; i < model->record->buffers.count && !r->failed; i++) {
        const tn_buffer_record *buffer = &model->buffers[i];
        if (buffer->space != TN_SPACE_WEIGHTS || tn_map_get_bytes(&seen, buffer, sizeof *buffer))
            continue;
        r->failed = !tn_map_put_bytes(&seen, &arena, buffer, sizeof *buffer, &seen);
        bytes += buffer->bytes;
    }
    tn_arena_free(&arena);
    return bytes;
}

void tn_put_memory(tn_json_writer *r, const tenon_bundle *bundle, const tenon_model *model)
{
    const tenon_model_info *info = tenon_model_describe(model);
    tn_put_text(r, r->root, "target", info->target);
    tn_put_flag(r, r->root, "reproducible", info->reproducible != 0);
    tn_put_count(r, r->root, "steps", info->step_count);
    tn_put_count(r, r->root, "arena_bytes", info->arena_bytes);
    tn_put_count(r, r->root, "weight_bytes", stored_weight_bytes(r, model));
    tn_put_count(r, r->root, "flash_bytes", tenon_bundle_describe(bundle)->file_bytes);
    tn_program program;
    tenon_status status = tn_unbundle_model(model, &program, NULL);
    if (status == TENON_OK)
        status = put_peak(r, &program, &program.arena);
    r->failed |= status == TENON_NO_MEMORY;
    tn_program_free(&program);
}

tenon_status tenon_inspect_bundle(const tenon_bundle *bundle, const tenon_model *model, tenon_bytes **json,
                                  tenon_error *error)
{
    *json = NULL;
    if (!model || model->bundle != bundle)
        return tn_fail(error, TENON_BAD_ARGUMENT, "the model is not one of the bundle's");
    tn_json_writer r = {json_object_new_object(), false};
    const tenon_model_info *info = tenon_model_describe(model);
    tn_put_text(&r, r.root, "format", "tenon");
    tn_put_text(&r, r.root, "name", info->name);
    json_object *inputs = tn_put(&r, r.root, "Inputs", json_object_new_array());
    for (size_t i = 0; i < info->input_count; i++)
        tn_put_port(&r, inputs, tenon_model_input(model, i));
    json_object *outputs = tn_put(&r, r.root, "Outputs", json_object_new_array());
    for (size_t i = 0; i < info->output_count; i++)
        tn_put_port(&r, outputs, tenon_model_output(model, i));
    json_object *models = tn_put(&r, r.root, "Models", json_object_new_array());
    tn_bundle_arena arena = {0};
    for (size_t i = 0; i < tenon_bundle_model_count(bundle); i++) {
        const tenon_model *each = tenon_bundle_model(bundle, i);
        const tenon_model_info *listed = tenon_model_describe(each);
        tn_add_to_arena(&arena, each->record->shared_bytes, each->scratch_bytes, each->record->own_bytes);
        json_object *object = tn_put(&r, models, NULL, json_object_new_object());
        tn_put_count(&r, object, "id", listed->id);
        tn_put_count(&r, object, "version", listed->version);
        tn_put_text(&r, object, "name", listed->name);
        tn_put_flag(&r, object, "dedicated_outputs", listed->dedicated_outputs != 0);
    }
    const tenon_bundle_info *packing = tenon_bundle_describe(bundle);
    tn_put_flag(&r, r.root, "compressed", packing->compressed != 0);
    tn_put_flag(&r, r.root, "encrypted", packing->encrypted != 0);
    if (packing->has_load_address)
        tn_put_count(&r, r.root, "load_address", packing->load_address);
    tn_put_count(&r, r.root, "file_bytes", packing->file_bytes);
    tn_put_count(&r, r.root, "plain_bytes", packing->plain_bytes);
    tn_put_count(&r, r.root, "bundle_arena_bytes", arena.total);
    tn_put_memory(&r, bundle, model);
    return tn_deliver_report(TENON_OK, &r, json, error);
}
