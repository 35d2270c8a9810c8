#include "compiler/plan/chains.h"

#include "runtime/format/chain.h"

#include <string.h>

/* A result smaller than this stays in L2 anyway. */
#define LEAST_RESULT_BYTES ((uint64_t)256 * 1024)

/* A chain reads its weights again for every row, so they must be in L2 and a row must have pixels to use them on. */
#define MOST_WEIGHT_BYTES ((uint64_t)256 * 1024)
#define LEAST_WIDTH 24

static bool is_conv(const tn_step *step)
{
    return step->kind == TN_STEP_CONV || step->kind == TN_STEP_INT_CONV;
}

static uint64_t weight_bytes(const tn_program *program, const tn_step *step)
{
    const tn_conv_layout *conv = (const void *)(step + 1);
    return is_conv(step) ? program->buffers.items[conv->weights.buffer].bytes : 0;
}

bool tn_can_link(const tn_program *program, const tn_lifetime *lifetimes, size_t index)
{
    const tn_step *first = program->steps.items[index], *second = program->steps.items[index + 1];
    if (!tn_can_chain(first) || !tn_can_chain(second))
        return false;
    tn_member writer = tn_member_of(first), reader = tn_member_of(second);
    uint32_t buffer = writer.y->first.buffer;
    uint64_t row = (uint64_t)writer.columns->output * writer.y->stride;
    bool only_use = reader.x->first.buffer == buffer && lifetimes[buffer].touches == 2;
    bool whole = program->buffers.items[buffer].bytes == row * writer.rows->output * writer.result_bytes &&
                 !reader.x->first.offset && reader.x->strides[1] == (int64_t)row;
    return only_use && whole && tn_members_fit(&writer, &reader);
}

/* A window over several rows cannot be read from a ring in place. */
static bool must_start_staging(const tn_step *step)
{
    const tn_conv_layout *conv = (const void *)(step + 1);
    return is_conv(step) && !conv->staged_rows && conv->rows.kernel > 1;
}

static bool link_saves_time(const tn_program *program, size_t index)
{
    const tn_step *second = program->steps.items[index + 1];
    tn_member writer = tn_member_of(program->steps.items[index]), reader = tn_member_of(second);
    /* A tall window would make each thread recompute much of its neighbour's rows. */
    return program->buffers.items[writer.y->first.buffer].bytes >= LEAST_RESULT_BYTES &&
           reader.columns->output >= LEAST_WIDTH && writer.columns->output >= LEAST_WIDTH &&
           (uint64_t)reader.rows->kernel * reader.rows->dilation * 4 <= reader.rows->input &&
           !must_start_staging(second);
}

tn_step *tn_join(const tn_program *program, size_t first, size_t count, tn_arena *arena)
{
    tn_step *const *members = program->steps.items + first;
    size_t bytes = sizeof(tn_chain_step);
    for (size_t i = 0; i < count; i++)
        bytes += members[i]->bytes;
    tn_chain_step *chain = tn_arena_array(arena, bytes, 1);
    if (!chain)
        return NULL;
    *chain = (tn_chain_step){{TN_STEP_CHAIN, (uint16_t)bytes, members[count - 1]->layer}, (uint32_t)count, 0};
    uint8_t *at = (uint8_t *)(chain + 1);
    for (size_t i = 0; i < count; at += members[i++]->bytes) {
        tn_step *member = memcpy(at, members[i], members[i]->bytes);
        tn_conv_layout *conv = (void *)(member + 1);
        /* An input that could be read in place has whole quads, so staging it leaves the weights' packing as it is. */
        if (is_conv(member) && (conv->staged_rows || (i && must_start_staging(member))))
            conv->staged_rows = 1;
        if (i)
            ((tn_image *)tn_member_of(member).x)->first = (tn_ref){0};
        else
            chain->first_scratch_bytes = (uint32_t)tn_round_up(tn_step_scratch_bytes(program, member), TN_ALIGNMENT);
        if (i + 1 < count)
            ((tn_pixels *)tn_member_of(member).y)->first = (tn_ref){0};
    }
    return &chain->step;
}

bool tn_renumber_jumps(tn_program *program, const uint32_t *new_index)
{
    for (size_t i = 0; i < program->steps.count; i++) {
        tn_step **step = &program->steps.items[i];
        if (!tn_jump_target(*step))
            continue;
        *step = tn_arena_copy(&program->arena, *step, (*step)->bytes);
        uint32_t *target = *step ? tn_jump_target(*step) : NULL;
        if (!target)
            return false;
        *target = new_index[*target];
    }
    return true;
}

static tenon_status form_chains(tn_program *program, const tn_lifetime *lifetimes, tn_arena *arena, tenon_error *error)
{
    tn_step **steps = program->steps.items;
    uint32_t *new_index = TN_NEW(arena, uint32_t, program->steps.count + 1);
    if (!new_index)
        return tn_out_of_memory(error);
    size_t kept = 0;
    for (size_t first = 0, count; first < program->steps.count; first += count) {
        uint64_t weights = weight_bytes(program, steps[first]);
        for (count = 1; count < TN_MAX_CHAIN && first + count < program->steps.count; count++) {
            weights += weight_bytes(program, steps[first + count]);
            size_t last = first + count - 1;
            if (weights > MOST_WEIGHT_BYTES || !tn_can_link(program, lifetimes, last) ||
                !link_saves_time(program, last))
                break;
        }
        tn_step *step = count > 1 ? tn_join(program, first, count, &program->arena) : steps[first];
        if (!step)
            return tn_out_of_memory(error);
        new_index[first] = (uint32_t)kept;
        steps[kept++] = step;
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
