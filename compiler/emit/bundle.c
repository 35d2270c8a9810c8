#include "compiler/emit/bundle.h"

#include "compiler/base/map.h"
#include "runtime/format/checksum.h"

typedef struct stored_weights {
    const uint8_t *contents;
    uint64_t offset, bytes;
    struct stored_weights *previous;
} stored_weights;

typedef struct writer {
    tn_buffer *out;
    tn_arena arena;
    tn_map by_contents;
    stored_weights *last;
    uint64_t weight_bytes;
} writer;

static void align(tn_buffer *out, size_t alignment)
{
    tn_buffer_extend(out, (size_t)tn_round_up(out->size, alignment) - out->size);
}

static tn_span append_table(tn_buffer *out, const void *items, size_t count, size_t item_bytes)
{
    align(out, 8);
    tn_span span = {out->size, count};
    tn_buffer_append(out, items, count * item_bytes);
    return span;
}

static uint64_t place_weights(writer *w, const uint8_t *contents, size_t bytes)
{
    stored_weights *stored = tn_map_get_bytes(&w->by_contents, contents, bytes);
    if (stored)
        return stored->offset;
    stored = TN_NEW(&w->arena, stored_weights, 1);
    if (!stored || !tn_map_put_bytes(&w->by_contents, &w->arena, contents, bytes, stored)) {
        w->out->failed = true;
        return 0;
    }
    *stored = (stored_weights){contents, tn_round_up(w->weight_bytes, bytes < TN_ALIGNMENT ? 8 : TN_ALIGNMENT), bytes,
                               w->last};
    w->last = stored;
    w->weight_bytes = stored->offset + bytes;
    return stored->offset;
}

static tn_model_record append_model(writer *w, const tn_program *program)
{
    tn_buffer *out = w->out;
    tn_model_record record = {
        .id = program->id,
        .version = program->version,
        .name = program->name,
        .step_count = (uint32_t)program->steps.count,
        .shared_bytes = program->shared_bytes,
        .own_bytes = program->own_bytes,
    };
    align(out, 8);
    record.buffers = (tn_span){out->size, program->buffers.count};
    for (size_t i = 0; i < program->buffers.count; i++) {
        tn_buffer_record buffer = program->buffers.items[i];
        if (buffer.space == TN_SPACE_WEIGHTS && buffer.bytes)
            buffer.offset = place_weights(w, program->contents.items[i], buffer.bytes);
        tn_buffer_append(out, &buffer, sizeof buffer);
    }
    record.inputs = append_table(out, program->inputs.items, program->inputs.count, sizeof(tn_port_record));
    record.outputs = append_table(out, program->outputs.items, program->outputs.count, sizeof(tn_port_record));
    record.states = append_table(out, program->states.items, program->states.count, sizeof(tn_state_record));
    align(out, 8);
    record.steps.offset = out->size;
    for (size_t i = 0; i < program->steps.count; i++)
        tn_buffer_append(out, program->steps.items[i], program->steps.items[i]->bytes);
    record.steps.count = out->size - record.steps.offset;
    record.strings = append_table(out, program->strings.data, program->strings.size, 1);
    return record;
}

tenon_status tn_write_bundle(const tn_program *programs, size_t count, const tn_bundle_settings *settings,
                             tn_buffer *out, tenon_error *error)
{
    if (settings && (settings->compress || settings->encrypt))
        return tn_fail(error, TENON_UNSUPPORTED, "bundles cannot be packed yet");
    writer w = {.out = out};
    tn_bundle_header header = {.version = TN_BUNDLE_VERSION, .models = {sizeof header, count}};
    memcpy(header.magic, TN_BUNDLE_MAGIC, sizeof header.magic);
    tn_buffer_extend(out, sizeof header + count * sizeof(tn_model_record));
    for (size_t i = 0; i < count; i++) {
        tn_model_record record = append_model(&w, &programs[i]);
        if (!out->failed)
            memcpy(out->data + sizeof header + i * sizeof record, &record, sizeof record);
    }

    align(out, TN_ALIGNMENT);
    header.weights = (tn_span){out->size, w.weight_bytes};
    uint8_t *weights = tn_buffer_extend(out, (size_t)w.weight_bytes);
    for (const stored_weights *stored = w.last; weights && stored; stored = stored->previous)
        memcpy(weights + stored->offset, stored->contents, (size_t)stored->bytes);
    tn_arena_free(&w.arena);
    if (out->failed)
        return tn_out_of_memory(error);

    header.file_bytes = out->size;
    memcpy(out->data, &header, sizeof header);
    header.checksum = tn_checksum(out->data + TN_CHECKED_FROM, out->size - TN_CHECKED_FROM);
    memcpy(out->data, &header, sizeof header);
    return TENON_OK;
}
