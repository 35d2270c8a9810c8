#include "compiler/backend/plan/chains.h"

#include "compiler/backend/program/records.h"
#include "compiler/backend/program/slots.h"

/* A chain reads its weights again for every row, so a row must have pixels to use them on. */
#define LEAST_WIDTH 24
#define LEAST_OPEN_WIDTH 8 /* at any size: narrower rows lose more in a chain than wide ones gain */

static tn_image_step typical_step(const tn_program *program, size_t index)
{
    return tn_estimated_image(program, &program->steps.items[index]->image, TN_TYPICAL);
}

static uint64_t weight_bytes(const tn_program *program, size_t index)
{
    if (program->steps.items[index]->head.kind != TN_STEP_PRODUCT)
        return 0;
    const tn_product_step s = typical_step(program, index);
    return tn_weight_bytes(&s);
}

static uint64_t result_bytes(const tn_image_step *s)
{
    return tn_times(tn_times(tn_times(s->batch, s->rows.output), tn_times(s->columns.output, s->y.stride)),
                    tn_format_bytes(s->formats.result));
}

/* Open sizes fit if they name the same slots. The strides between rows and between images are products of those, and
 * are compared at the typical size; the chain's check compares them at each real one. */
bool tn_can_link(const tn_program *program, const tn_lifetime *lifetimes, size_t index)
{
    const tn_image_step *writer = &program->steps.items[index]->image,
                        *reader = &program->steps.items[index + 1]->image;
    if (!tn_can_chain(writer) || !tn_can_chain(reader) || tn_range_of_field(program, writer->y.stride))
        return false;
    tn_image_step w = typical_step(program, index), r = typical_step(program, index + 1);
    r.batch = reader->batch; /* an open batch needs its stride even if it is typically 1 */
    uint32_t buffer = writer->y.first.buffer;
    bool only_use = reader->x.first.buffer == buffer && lifetimes[buffer].touches == 2;
    bool whole = (tn_is_open_step(program, program->steps.items[index]) ||
                  program->buffers.items[buffer].bytes == result_bytes(&w)) &&
                 !writer->y.first.offset && !reader->x.first.offset;
    return only_use && whole && tn_members_fit(writer, reader) && tn_reads_dense_images(&r);
}

/* A window over several rows cannot be read from a ring in place. */
static bool must_start_staging(const tn_image_step *s)
{
    return s->step.kind == TN_STEP_PRODUCT && !s->band && s->rows.kernel > 1;
}

static bool has_wide_rows(const tn_program *program, size_t index)
{
    uint32_t width = program->steps.items[index]->image.columns.output;
    const tn_slot_range *open = tn_range_of_field(program, width);
    return open ? open->typical >= LEAST_WIDTH && open->least >= LEAST_OPEN_WIDTH : width >= LEAST_WIDTH;
}

/* A result smaller than `cached_bytes` stays in the cache anyway. */
static bool link_saves_time(const tn_program *program, size_t index, uint64_t cached_bytes)
{
    const tn_image_step writer = typical_step(program, index), reader = typical_step(program, index + 1);
    /* A tall window would make each thread recompute much of its neighbour's rows. */
    return result_bytes(&writer) >= cached_bytes && has_wide_rows(program, index) &&
           has_wide_rows(program, index + 1) &&
           (uint64_t)reader.rows.kernel * reader.rows.dilation * 4 <= reader.rows.input &&
           !must_start_staging(&program->steps.items[index + 1]->image);
}

tn_program_step tn_join(const tn_program *program, size_t first, size_t count, tn_program_step *members)
{
    for (size_t i = 0; i < count; i++) {
        members[i] = *program->steps.items[first + i];
        tn_image_step *s = &members[i].image;
        s->band = s->band || (i && must_start_staging(s));
        if (i)
            s->x.first = (tn_ref){0};
        if (i + 1 < count)
            s->y.first = (tn_ref){0};
    }
    return (tn_program_step){.head = {TN_STEP_CHAIN, (uint8_t)count, 0, members[count - 1].head.layer},
                             .members = members};
}

bool tn_renumber_jumps(tn_program *program, const uint32_t *new_index)
{
    for (size_t i = 0; i < program->steps.count; i++) {
        tn_program_step **step = &program->steps.items[i];
        if (!tn_jump_target(*step))
            continue;
        *step = tn_arena_copy(&program->arena, *step, sizeof **step);
        uint32_t *target = *step ? tn_jump_target(*step) : NULL;
        if (!target)
            return false;
        *target = new_index[*target];
    }
    return true;
}

static tenon_status form_chains(tn_program *program, const tn_lifetime *lifetimes, tn_arena *arena, tenon_error *error)
{
    tn_program_step **steps = program->steps.items;
    uint32_t *new_index = TN_NEW(arena, uint32_t, program->steps.count + 1);
    if (!new_index)
        return tn_out_of_memory(error);
    size_t kept = 0;
    const uint64_t cached_bytes = tn_targets[program->target].l2_bytes / 2; /* the weights must stay there */
    for (size_t first = 0, count; first < program->steps.count; first += count) {
        uint64_t weights = weight_bytes(program, first);
        for (count = 1; count < TN_MAX_CHAIN && first + count < program->steps.count; count++) {
            weights += weight_bytes(program, first + count);
            size_t last = first + count - 1;
            if (!cached_bytes || weights > cached_bytes || !tn_can_link(program, lifetimes, last) ||
                !link_saves_time(program, last, cached_bytes))
                break;
        }
        /* The chain goes after its members. */
        tn_program_step *members = count > 1 ? TN_NEW(&program->arena, tn_program_step, count + 1) : NULL;
        if (count > 1 && !members)
            return tn_out_of_memory(error);
        if (members)
            members[count] = tn_join(program, first, count, members);
        new_index[first] = (uint32_t)kept;
        steps[kept++] = members ? &members[count] : steps[first];
    }
    new_index[program->steps.count] = (uint32_t)kept;
    program->steps.count = kept;
    return tn_renumber_jumps(program, new_index) ? TENON_OK : tn_out_of_memory(error);
}

tenon_status tn_form_chains(tn_program *program, tenon_error *error)
{
    tn_arena arena = {0};
    tn_lifetime *lifetimes;
    tenon_status status = tn_program_lifetimes(program, &arena, &lifetimes, error);
    if (status == TENON_OK)
        status = form_chains(program, lifetimes, &arena, error);
    tn_arena_free(&arena);
    return status;
}
