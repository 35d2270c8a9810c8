#include "compiler/backend/program/overlap.h"
#include "compiler/backend/program/records.h"

#include <string.h>

/* A kernel loads less than this ahead of what it stores. */
#define WIDEST_LOAD_BYTES 256

/* The search visits every row, and a forged bundle may claim billions. A taller image gets no overlap. */
#define MAX_FOLLOWED_ROWS 65536

/* What is known so far of how one step reads one buffer. */
typedef struct reading {
    uint32_t input;
    size_t operands; /* how many of the step's operands read it in a way that `offset` allows for */
    int64_t offset;
} reading;

/* Raises the overlap offset until what has been written ends before the input that is still to be read. */
static void require_offset(reading *r, int64_t written_end, int64_t unread_start)
{
    r->offset = written_end - unread_start > r->offset ? written_end - unread_start : r->offset;
}

/* ---- Elementwise steps ---- */

typedef struct elementwise {
    const tn_extent *extent;
    const tn_operand *operands; /* the result first */
    size_t count;
    int64_t input_bytes, result_bytes; /* of an element */
    bool selects;                      /* the first input is a condition, whose elements have another size */
} elementwise;

/* The count is 0 for any other step. */
static elementwise elementwise_of(const tn_program_step *step)
{
    if (step->head.kind == TN_STEP_MAP) {
        tn_signature takes = tn_map_signature(step->map.call.function);
        return (elementwise){
            &step->map.extent, step->map.operands, takes.second_bytes == takes.input_bytes ? takes.inputs + 1U : 2,
            takes.input_bytes, takes.result_bytes, false};
    }
    if (step->head.kind == TN_STEP_QUANTIZED_MAP) {
        const tn_quantized_map_step *s = &step->quantized_map;
        const int64_t bytes = tn_map_signature(s->conversions[1].function).input_bytes;
        bool alike = tn_operand_count(s->call.function) == 2 &&
                     tn_map_signature(s->conversions[2].function).input_bytes == bytes;
        return (elementwise){
            &s->extent, s->operands, 2U + alike, bytes, tn_map_signature(s->conversions[0].function).result_bytes,
            false};
    }
    if (step->head.kind != TN_STEP_SCALAR_MAP)
        return (elementwise){0};
    const tn_scalar_map_step *s = &step->scalar_map; /* it loads each element before it stores its result */
    return (elementwise){&s->extent,
                         s->operands,
                         (size_t)tn_operand_count(s->call.function) + 1,
                         (int64_t)tenon_dtype_size(s->input_dtype),
                         (int64_t)tenon_dtype_size(s->result_dtype),
                         s->call.function == TN_FN_SELECT};
}

/* The number of elements if they are adjacent and in order; otherwise 0. */
static int64_t dense_count(const tn_extent *extent, const tn_operand *operand)
{
    int64_t count = 1;
    for (size_t axis = extent->rank; axis--; count *= extent->dims[axis])
        if (extent->dims[axis] > 1 && operand->strides[axis] != count)
            return 0;
    return count;
}

/* Each result replaces its own input, whichever thread computes it. */
static void read_in_place(const elementwise *e, reading *r)
{
    for (size_t i = 1 + e->selects; i < e->count; i++) {
        const tn_operand *x = &e->operands[i], *y = e->operands;
        r->operands += x->first.buffer == r->input && x->first.offset == y->first.offset &&
                       memcmp(x->strides, y->strides, e->extent->rank * sizeof *x->strides) == 0;
    }
}

/* A conversion, which on one thread goes from the first element to the last. */
static void read_in_order(const elementwise *e, reading *r)
{
    const tn_operand *x = &e->operands[1], *y = e->operands;
    int64_t count = dense_count(e->extent, x), growth = e->result_bytes - e->input_bytes;
    r->operands = x->first.buffer == r->input && count && dense_count(e->extent, y);
    require_offset(r, y->first.offset + (growth > 0 ? growth * count : 0) + WIDEST_LOAD_BYTES, x->first.offset);
}

/* ---- Steps that go down an image ---- */

/* Where a row of a step's result, or of an operand of its epilogue, starts in its buffer. */
static int64_t row_start(const tn_image_step *s, const tn_pixels *pixels, int64_t row)
{
    size_t size = pixels != &s->y && tn_rounds_last(s) ? sizeof(float) : tn_format_bytes(s->formats.result);
    return pixels->first.offset + row * s->columns.output * pixels->stride * (int64_t)size;
}

static int64_t window_top(const tn_window_axis *rows, int64_t row)
{
    return row * rows->stride - rows->pad;
}

/* Raises the offset to protect all that a step reads for output `row` and later rows. Its epilogue may go back by
 * `rows_revisited`. */
static void protect_unread(const tn_image_step *s, int64_t row, int64_t rows_revisited, int64_t written_end, reading *r)
{
    if (row >= s->rows.output)
        return;
    int64_t top = window_top(&s->rows, row);
    if (s->x.first.buffer == r->input && top < s->rows.input)
        require_offset(r, written_end,
                       s->x.first.offset +
                           (top > 0 ? top : 0) * s->x.strides[1] * (int64_t)tn_format_bytes(s->formats.input));
    for (const tn_operation *o = s->epilogue; o < s->epilogue + s->step.count; o++)
        if (o->operand.first.buffer == r->input)
            require_offset(r, written_end, row_start(s, &o->operand, row - rows_revisited));
}

/* The last step writes one row, or one row of Winograd tiles, at a time. By then, each step before it has computed
 * every row that the next one's window covers, and will not go back. Returns the result's buffer. */
static uint32_t read_by_rows(const tn_program_step *steps, size_t count, reading *r)
{
    const tn_image_step *last = &steps[count - 1].image;
    const int32_t *strides = steps->image.x.strides;
    if (last->batch > 1 || last->rows.output > MAX_FOLLOWED_ROWS || strides[1] < 0 || strides[2] < 0 || strides[3] < 0)
        return 0;
    for (const tn_program_step *step = steps; step < steps + count; step++) {
        r->operands += step->image.x.first.buffer == r->input;
        for (size_t i = 0; i < step->head.count; i++)
            r->operands += step->image.epilogue[i].operand.first.buffer == r->input;
    }
    /* A Winograd pass writes its tiles once for each block of channels, so it may return to earlier rows. */
    int64_t side = tn_winograd_side(last), band = side ? side : 1;
    int64_t pass_rows =
        side ? (int64_t)tn_divide_up(last->band, tn_divide_up(last->columns.output, (size_t)side)) * side : 0;
    for (int64_t row = 0; r->operands && row < last->rows.output; row += band) {
        int64_t written_end = row_start(last, &last->y, row + band), newest = row;
        protect_unread(last, row, pass_rows, written_end, r);
        for (size_t i = count - 1; i; i--) {
            const tn_window_axis *rows = &steps[i].image.rows;
            int64_t bottom = window_top(rows, newest) + (int64_t)tn_window_span(rows, 1) - 1;
            newest = newest < 0 || bottom < 0 ? -1 : (bottom < rows->input ? bottom : rows->input - 1);
            protect_unread(&steps[i - 1].image, newest + 1, 0, written_end, r);
        }
    }
    return last->y.first.buffer;
}

/* ---- Any step ---- */

static void discount_operand(void *user, uint32_t buffer, bool written)
{
    reading *r = user;
    (void)written;
    r->operands -= buffer == r->input;
}

tn_overlap tn_overlap_of(const tn_program *program, const tn_program_step *step, uint32_t input)
{
    const elementwise e = elementwise_of(step);
    /* An overlap offset holds for one size only. */
    bool serial = step->is_serial && !tn_is_open_step(program, step),
         in_place = e.count && e.input_bytes == e.result_bytes;
    reading r = {.input = input, .offset = !in_place};
    uint32_t result = e.count ? e.operands->first.buffer : 0;
    if (!tn_shared_room(program, input))
        return (tn_overlap){0};
    if (in_place && tn_shared_room(program, input) == tn_shared_room(program, result))
        read_in_place(&e, &r);
    else if (serial && e.count && !in_place && !e.selects)
        read_in_order(&e, &r);
    else if (serial && step->members)
        result = read_by_rows(step->members, step->head.count, &r);
    else if (serial && tn_is_image_step(step) && tn_winograd_side(&step->image))
        result = read_by_rows(step, 1, &r);
    if (!r.operands || result == input || !tn_shared_room(program, result))
        return (tn_overlap){0};
    /* The step must not read the buffer in some other way too, as its weights for instance. */
    tn_check_program_step(program, step, discount_operand, &r);
    return r.operands ? (tn_overlap){0} : (tn_overlap){result, tn_round_up((uint64_t)r.offset, TN_ALIGNMENT)};
}

uint64_t tn_overlap_saves(const tn_program *program, tn_overlap overlap, uint32_t input)
{
    uint64_t result_bytes = tn_shared_room(program, overlap.result), input_bytes = tn_shared_room(program, input);
    uint64_t shared = result_bytes > overlap.offset ? result_bytes - overlap.offset : 0;
    return shared < input_bytes ? shared : input_bytes;
}
