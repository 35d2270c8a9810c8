/* Runs a chain depth first. Each thread takes pieces of the last member's rows, and every earlier member computes a
 * row when the next member first needs it. Only the rows at the borders between threads are computed twice. */
#include "runtime/steps/classes.h"
#include "runtime/steps/image.h"

/* The plan has one for each member. Places are in the scratch memory. */
typedef struct chain_stage {
    uint32_t scratch;                         /* the first member keeps its own from row to row; the others share */
    uint32_t ring, ring_rows, ring_row_bytes; /* that it reads, unless it is the first */
} chain_stage;

static const tn_window_axis *rows_of(const tn_task *task, size_t member)
{
    return &((const tn_image_step *)task->kernels[member].step->record)->rows;
}

static ptrdiff_t top_of(const tn_window_axis *rows, size_t row)
{
    return (ptrdiff_t)(row * rows->stride) - (ptrdiff_t)rows->pad;
}

/* `share` is of the last member's rows. */
static void run_chain_on_image(const tn_task *task, size_t last, size_t image, tn_range share)
{
    const chain_stage *stages = task->plan;
    uint8_t *scratch = task->scratch;
    size_t next_rows[TN_MAX_CHAIN] = {0}, following_row = SIZE_MAX; /* the second is the first member's */
    tn_link link;
    tn_task member = *task;
    member.link = &link;
    next_rows[last] = share.first;
    /* After the piece before, each ring holds the window of its reader's last row. */
    for (size_t i = last; task->follows && i && next_rows[i]; i--) {
        ptrdiff_t bottom = top_of(rows_of(task, i), next_rows[i] - 1) + (ptrdiff_t)stages[i].ring_rows;
        next_rows[i - 1] = bottom > 0 ? tn_min((size_t)bottom, rows_of(task, i)->input) : 0;
    }
    for (size_t i = last; next_rows[last] < share.end;) {
        const tn_prepared_step *step = task->kernels[i].step;
        const tn_window_axis *rows = rows_of(task, i);
        const chain_stage *own = &stages[i];
        ptrdiff_t top = top_of(rows, next_rows[i]);
        if (i && top > (ptrdiff_t)next_rows[i - 1]) /* passes over rows that no window reads */
            next_rows[i - 1] = (size_t)top;
        if (i && (ptrdiff_t)next_rows[i - 1] < top + (ptrdiff_t)own->ring_rows && next_rows[i - 1] < rows->input) {
            i--;
            continue;
        }
        size_t row = next_rows[i]++;
        link = (tn_link){image,          image * rows->output + row, i ? scratch + own->ring : NULL,
                         own->ring_rows, own->ring_row_bytes,        NULL};
        member.follows = !i && row == following_row;
        if (i < last)
            link.y = scratch + own[1].ring + row % own[1].ring_rows * own[1].ring_row_bytes;
        following_row = i ? following_row : row + 1;
        member.scratch = scratch + own->scratch;
        tn_run_whole(step, &member);
        i += i < last;
    }
}

static const char *run_chain(const void *record, const tn_task *task)
{
    const size_t last = ((const tn_step *)record)->count - 1U, height = rows_of(task, last)->output;
    for (size_t line = task->rows.first, count; line < task->rows.end; line += count) {
        count = tn_min(height - line % height, task->rows.end - line);
        run_chain_on_image(task, last, line / height, (tn_range){line % height, line % height + count});
    }
    return NULL;
}

/* Of a chain whose members have been checked. Returns the bytes of scratch memory. */
static uint64_t lay_out(const tn_step *chain, chain_stage *stages)
{
    const tn_step *step = tn_first_held(chain);
    uint64_t used = tn_round_up(tn_image_scratch_bytes((const void *)step), TN_ALIGNMENT), shared = 0;
    for (size_t i = 1; i < chain->count; i++) {
        step = tn_next_step(step);
        const tn_image_step *s = (const void *)step;
        uint64_t cells = tn_times(s->columns.input, tn_times(s->groups, s->group_inputs)),
                 rows = tn_window_span(&s->rows, 1);
        uint64_t row_bytes = tn_round_up(tn_times(cells, tn_format_bytes(s->formats.input)), TN_ALIGNMENT);
        stages[i] = (chain_stage){0, (uint32_t)used, (uint32_t)rows, (uint32_t)row_bytes};
        used += tn_times(rows, row_bytes);
        shared = tn_image_scratch_bytes(s) > shared ? tn_image_scratch_bytes(s) : shared;
    }
    for (size_t i = 1; i < chain->count; i++)
        stages[i].scratch = (uint32_t)used;
    return used + shared;
}

static void check_chain(const void *record, tn_checker *c)
{
    const tn_step *chain = record, *step = tn_first_held(chain);
    const tn_image_step *before = NULL;
    size_t left = chain->bytes - sizeof(tn_chain_step);
    for (size_t i = 0; i < chain->count; i++, left -= step->bytes, step = tn_next_step(step)) {
        const tn_image_step *s = (const void *)step;
        tn_checker member = *c;
        member.in_chain = true;
        if (!tn_require(c, left >= tn_record_bytes(TN_STEP_PRODUCT, 0) && tn_can_chain(s),
                        "a member cannot be part of a chain") ||
            !tn_check_held_step(step, left, &member, c))
            return;
        tn_require(c,
                   !s->x.first.buffer == (i > 0) && !s->y.first.buffer == (i + 1 < chain->count) &&
                       (!before || c->has_bounds || (tn_members_fit(before, s) && tn_reads_dense_images(s))),
                   "its members do not fit each other");
        c->found.rows = s->batch * s->rows.output;
        before = s;
    }
    chain_stage stages[TN_MAX_CHAIN];
    if (tn_require(c, !left, "its record has the wrong size"))
        c->found.scratch_bytes = lay_out(chain, stages);
    c->found.plan_bytes = chain->count * sizeof(chain_stage);
}

static void prepare_chain(const void *record, tn_preparation *p)
{
    lay_out(record, p->plan);
}

TN_DEFINE_STEP_CLASS(chain, prepare_chain, .most_items = TN_MAX_CHAIN);
