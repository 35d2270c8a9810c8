#include "compiler/import/time_steps.h"

#include "compiler/graph/compose.h"
#include "compiler/graph/control.h"

/* The loop carries its counter and then the states. Its one row is the output. */
typedef struct stepping {
    tn_builder *b;
    const tn_time_steps *steps;
    tn_value *count;
} stepping;

tn_value *tn_at_time(tn_builder *b, tn_value *sequence, tn_value *time)
{
    if (time && time->data)
        return tn_take(b, sequence, 0, tn_load_integer(TENON_INT64, time->data, 0));
    return tn_gather(b, sequence, time, 0);
}

static tn_value *write_out(tn_builder *b, const tn_time_steps *steps, tn_value **states)
{
    tn_value **outputs = tn_value_list(b, steps->count);
    for (int64_t i = 0; outputs && i < steps->count; i++) {
        int64_t time = steps->reverse ? steps->count - 1 - i : i;
        outputs[time] = steps->step(steps->user, tn_scalar(b, TENON_INT64, (double)time), states);
        if (!outputs[time])
            return NULL;
    }
    return outputs ? tn_stack(b, outputs, (int)steps->count, 0) : NULL;
}

static tn_value *has_steps_left(void *user, tn_value *const *values)
{
    const stepping *s = user;
    return tn_binary(s->b, TN_FN_LESS, values[0], s->count);
}

static bool take_step(void *user, tn_value **values)
{
    const stepping *s = user;
    tn_value *next = tn_with_scalar(s->b, TN_FN_ADD, values[0], 1);
    tn_value *time = s->steps->reverse ? tn_sub(s->b, s->count, next) : values[0];
    values[0] = next;
    values[1 + s->steps->state_count] = s->steps->step(s->steps->user, time, values + 1);
    return true;
}

tn_value *tn_build_time_steps(tn_builder *b, const tn_time_steps *steps, tn_value **states)
{
    if (!tn_is_open(steps->count))
        return write_out(b, steps, states);

    stepping s = {b, steps, tn_size_scalar(b, TENON_INT64, steps->count)};
    tn_loop loop = {has_steps_left, take_step, &s, 1 + steps->state_count, .row_count = 1, .trips = steps->count};
    tn_value *values[TN_MAX_STEP_STATES + 2] = {tn_scalar(b, TENON_INT64, 0)};
    size_t state_bytes = (size_t)steps->state_count * sizeof(tn_value *);
    memcpy(values + 1, states, state_bytes);
    if (!tn_build_loop(b, &loop, values))
        return NULL;
    memcpy(states, values + 1, state_bytes);
    return steps->reverse ? tn_reverse(b, values[loop.count], 0) : values[loop.count];
}
