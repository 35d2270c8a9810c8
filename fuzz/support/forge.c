#include "fuzz/support/forge.h"

#include "fuzz/support/mutation.h"
#include "runtime/format/checksum.h"
#include "runtime/loader/loader.h"

#include <string.h>

#define MOST_FITTED_BYTES 65536

void fuzz_seal_bundle(void *data, size_t size)
{
    tn_bundle_header *header = data;
    if (size < sizeof *header)
        return;
    header->file_bytes = size;
    header->checksum = tn_checksum((uint8_t *)data + TN_CHECKED_FROM, size - TN_CHECKED_FROM);
}

static uint32_t near_value(unsigned *seed, uint32_t old, uint32_t neighbour)
{
    static const uint32_t edges[] = {0,  1,  2,     3,       4,          8,         15,         16,        17,
                                     33, 65, 0x101, 0x10000, 0x40000000, INT32_MAX, 0x80000000, UINT32_MAX};
    const uint32_t choices[] = {
        edges[fuzz_pick(seed, TN_COUNT(edges))],
        old ^ 1U << fuzz_pick(seed, 32),
        old + (uint32_t)fuzz_pick(seed, 9) - 4,
        old + 1,
        old - 1,
        old * 2,
        old / 2,
        0 - old,
        neighbour,
    };
    return choices[fuzz_pick(seed, TN_COUNT(choices))];
}

static void change_fields(unsigned *seed, void *record, size_t bytes)
{
    uint32_t *fields = record;
    size_t count = bytes / sizeof *fields;
    for (size_t left = 1 + fuzz_pick(seed, 3); count && left--;) {
        size_t at = fuzz_pick(seed, count);
        uint32_t old = fields[at], value = near_value(seed, old, fields[fuzz_pick(seed, count)]);
        fields[at] = value;
        /* Equal fields often must stay equal: a number of channels, and the strides that follow from it. */
        for (size_t i = fuzz_pick(seed, 4) || old < 2 ? count : 0; i < count; i++)
            fields[i] = fields[i] == old ? value : fields[i];
    }
}

/* NULL if the list is cut short. */
static tn_step *find_step(uint8_t *steps, size_t bytes, size_t index)
{
    for (size_t at = 0; bytes - at >= sizeof(tn_step);) {
        tn_step *step = (void *)(steps + at);
        if (step->bytes < sizeof *step || step->bytes % sizeof(uint32_t) || step->bytes > bytes - at)
            break;
        if (!index--)
            return step;
        at += step->bytes;
    }
    return NULL;
}

/* Gives each buffer the least size that the step's check allows, so that any touch which it overlooks is an overrun. */
static void fit_buffers(const tn_bundle_header *header, tn_model_record *model, tn_buffer_record *buffers)
{
    const tn_step *step = (const void *)((const uint8_t *)header + model->steps.offset);
    static uint32_t migrated[UINT16_MAX / sizeof(uint32_t) + 1];
    bool reproducible;
    if (header->version == 1 && !tn_migrate_steps((const void *)header, model, migrated, &reproducible))
        return;
    step = header->version == 1 ? (const void *)migrated : step;
    tn_checker c = {.buffers = buffers, .buffer_count = (size_t)model->buffers.count};
    for (size_t i = 1; i < c.buffer_count; i++)
        buffers[i].bytes = MOST_FITTED_BYTES;
    model->shared_bytes = model->own_bytes = 0;
    for (tn_buffer_record *buffer = buffers + 1; buffer < buffers + c.buffer_count; buffer++) {
        uint32_t enough = MOST_FITTED_BYTES;
        for (uint32_t least = buffer->bytes = 0; least < enough; buffer->bytes = (least + enough) / 2) {
            if (tn_check_step(step, step->bytes, &c))
                enough = buffer->bytes;
            else
                least = buffer->bytes + 1;
        }
        if (buffer->space == TN_SPACE_WEIGHTS && buffer->offset + enough <= header->weights.count)
            continue;
        *buffer = (tn_buffer_record){TN_SPACE_SHARED, enough, model->shared_bytes};
        model->shared_bytes += tn_round_up(enough, TN_ALIGNMENT);
    }
}

/* Alone, a step has no neighbours to disagree with, and runs quickly. */
static void isolate(tn_model_record *model, uint8_t *steps, const tn_step *step)
{
    memmove(steps, step, step->bytes);
    model->step_count = 1;
    model->inputs.count = model->outputs.count = model->states.count = 0;
}

static void change_span(unsigned *seed, uint8_t *data, size_t size, tn_span span, size_t item_bytes)
{
    if (span.count && tn_span_fits(span, item_bytes, size))
        change_fields(seed, data + span.offset + item_bytes * fuzz_pick(seed, span.count), item_bytes);
}

/* They lie in the weights. A changed number reaches every open step that depends on it. */
static void change_size_operations(unsigned *seed, uint8_t *data, size_t size, tn_span buffers, const tn_sizes_step *s)
{
    if (s->step.bytes != sizeof *s || s->operations.buffer >= buffers.count)
        return;
    const tn_buffer_record *buffer = (const tn_buffer_record *)(data + buffers.offset) + s->operations.buffer;
    uint64_t offset = ((const tn_bundle_header *)data)->weights.offset + buffer->offset + s->operations.offset;
    change_span(seed, data, size, (tn_span){offset, s->count}, sizeof(tn_size_operation));
}

/* The ranges of an open model's axes follow its states. */
static void change_states_or_ranges(unsigned *seed, uint8_t *data, size_t size, tn_span states)
{
    if (states.count && fuzz_pick(seed, 2))
        change_span(seed, data, size, states, sizeof(tn_state_record));
    else
        change_span(seed, data, size, (tn_span){states.offset + states.count * sizeof(tn_state_record), TENON_MAX_RANK},
                    sizeof(tn_axis_record));
}

bool fuzz_forge_bundle(void *data, size_t size, unsigned *seed)
{
    uint8_t *bytes = data;
    tn_bundle_header *header = data;
    if (size < sizeof(tn_packed_header))
        return false;
    header->file_bytes = size;
    if (header->flags || tn_check_header(data, size, NULL) != TENON_OK)
        return false;
    tn_model_record *model = (void *)(bytes + header->models.offset);
    model += fuzz_pick(seed, header->models.count);
    const tn_model_record found = *model;
    /* In the order that the compiler writes them, changing one table leaves the others where they are. */
    if (!tn_span_fits(found.buffers, sizeof(tn_buffer_record), size) || !tn_span_fits(found.steps, 1, size) ||
        found.buffers.offset < (size_t)((uint8_t *)(model + 1) - bytes) ||
        found.steps.offset < found.buffers.offset + found.buffers.count * sizeof(tn_buffer_record))
        return false;
    uint8_t *steps = bytes + found.steps.offset;
    tn_step *step = find_step(steps, (size_t)found.steps.count, fuzz_pick(seed, found.step_count));
    size_t choice = fuzz_pick(seed, 16);
    if (choice >= 2 && step && step->kind == TN_STEP_SIZES && fuzz_pick(seed, 4)) {
        change_size_operations(seed, bytes, size, found.buffers, (const void *)step);
    } else if (choice >= 6 && step) {
        change_fields(seed, step + 1, step->bytes - sizeof *step);
        if (choice >= 9 && step->kind != TN_STEP_OPEN) { /* which needs the steps that compute its sizes */
            isolate(model, steps, step);
            fit_buffers(header, model, (void *)(bytes + found.buffers.offset));
        }
    } else if (choice == 5) {
        change_states_or_ranges(seed, bytes, size, found.states);
    } else if (choice >= 3) {
        change_span(seed, bytes, size, found.buffers, sizeof(tn_buffer_record));
    } else if (choice >= 1) {
        change_span(seed, bytes, size, choice == 1 ? found.inputs : found.outputs, sizeof(tn_port_record));
    } else {
        change_fields(seed, model, sizeof *model);
    }
    return true;
}
