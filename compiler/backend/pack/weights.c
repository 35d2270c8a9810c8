/* The layouts are described in runtime/format/image_steps.h. */
#include "compiler/backend/pack/pack.h"
#include "compiler/base/caller.h"
#include "compiler/graph/growth.h"
#include "runtime/format/checksum.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_POINTS 6 /* along one axis */

/* A filter's place among those that pad each group to whole panels. */
static int64_t place_of(const tn_logical_weights *w, int64_t filter)
{
    int64_t columns = w->filters / w->groups;
    return filter / columns * (int64_t)tn_round_up((uint64_t)columns, TN_PANEL) + filter % columns;
}

/* Of float32 or int32. Subnormal weights, which decayed channels have, slow some processors a hundredfold and change no
 * result visibly, so they become 0. */
static void pack_words(const tn_logical_weights *w, uint32_t *packed)
{
    const uint32_t exponent = w->dtype == TENON_FLOAT32 ? 0x7F800000 : UINT32_MAX, sign = 0x80000000;
    const int64_t columns = w->filters / w->groups, stride = w->strides[0];
    for (int64_t filter = 0, count; filter < w->filters; filter += count) {
        count = columns - filter % columns < TN_PANEL ? columns - filter % columns : TN_PANEL;
        for (int64_t tap = 0; tap < w->taps; tap++) {
            for (int64_t input = 0; input < w->inputs; input++, packed += TN_PANEL) {
                const uint32_t *from = (const uint32_t *)w->data + tn_weight_index(w, filter, tap, input);
                for (int64_t i = 0; i < count; i++)
                    packed[i] = from[i * stride] & exponent || from[i * stride] == sign ? from[i * stride] : 0;
            }
        }
    }
}

/* Of float16, or of the int8 zeros of compact weights. */
static void pack_narrow_words(const tn_logical_weights *w, void *packed)
{
    const int64_t depth = w->taps * w->inputs;
    for (int64_t filter = 0; filter < w->filters; filter++) {
        const int64_t place = place_of(w, filter), lane = place % TN_PANEL;
        for (int64_t k = 0, to = (place - lane) * depth + lane; k < depth; k++, to += TN_PANEL) {
            const int64_t from = tn_weight_index(w, filter, k / w->inputs, k % w->inputs);
            if (w->dtype == TENON_FLOAT16)
                ((uint16_t *)packed)[to] = ((const uint16_t *)w->data)[from];
            else
                ((uint8_t *)packed)[to] = ((const uint8_t *)w->data)[from] ^ TN_INT8_OFFSET;
        }
    }
}

/* ---- Integer weights ---- */

static int integer_at(const tn_logical_weights *w, int64_t filter, int64_t tap, int64_t input)
{
    const int64_t index = tn_weight_index(w, filter, tap, input);
    return w->dtype == TENON_INT8 ? ((const int8_t *)w->data)[index] : ((const int16_t *)w->data)[index];
}

/* Where a filter's byte goes, given the place of its first. */
static int64_t in_panel(int64_t depth)
{
    return depth / TN_DOT_BYTES * TN_PANEL * TN_DOT_BYTES + depth % TN_DOT_BYTES;
}

/* Int4 weights start as zeros, with 8 added. */
static void place_weight(const tn_formats *formats, int8_t *first, int64_t depth, int weight)
{
    if (formats->layout == TN_LAYOUT_ROWS) {
        first[depth] = (int8_t)weight;
    } else if (formats->weights == TN_FORMAT_INT4) {
        const int64_t word = depth / TN_DOT_BYTES;
        ((uint8_t *)first)[in_panel(word / 2 * TN_DOT_BYTES + depth % TN_DOT_BYTES)] ^=
            (uint8_t)((weight & 15) << word % 2 * 4);
    } else {
        bool swapped = formats->input == TN_FORMAT_INT16 && (depth + 1) & 2;
        first[in_panel(swapped ? depth ^ 3 : depth)] = (int8_t)weight;
    }
}

static void pack_product_filter(const tn_product_step *s, const tn_logical_weights *w, int64_t filter, int offset,
                                int8_t *first)
{
    for (int64_t tap = 0, depth = 0, run_taps = tn_run_taps(s); tap < w->taps; tap++) {
        if (tap % run_taps == 0)
            depth = (int64_t)tn_round_up((uint64_t)depth, tn_run_unit(&s->formats));
        for (int64_t input = 0; input < w->inputs; input++, depth++)
            place_weight(&s->formats, first, depth, integer_at(w, filter, tap, input) - offset);
    }
}

static void pack_window_filter(const tn_window_step *s, const tn_logical_weights *w, int64_t filter, int8_t *first)
{
    for (int64_t tap = 0, width = s->columns.kernel; tap < w->taps; tap++) {
        int64_t row = tap / width;
        for (int piece = 0, rest = integer_at(w, filter, tap, 0); piece < s->pieces; piece++) {
            int part = rest < INT8_MIN ? INT8_MIN : (rest > INT8_MAX ? INT8_MAX : rest);
            first[in_panel(((row / TN_DOT_BYTES * s->pieces + piece) * width + tap % width) * TN_DOT_BYTES +
                           row % TN_DOT_BYTES)] = (int8_t)part;
            rest -= part;
        }
    }
}

static bool has_small_pairs(const int8_t *packed, uint64_t bytes)
{
    for (const int8_t *pair = packed; pair < packed + bytes; pair += 2)
        if (abs(pair[0] + pair[1]) > TN_PAIR_BOUND)
            return false;
    return true;
}

/* For filters of an even number of words. The larger of a quad's two sums is half of what this compares. */
static bool has_small_quads(const int8_t *packed, uint64_t bytes)
{
    const size_t next = (size_t)TN_PANEL * TN_DOT_BYTES;
    for (const int8_t *even = packed; even < packed + bytes; even += 2 * next)
        for (const int8_t *w = even; w < even + next; w += 2)
            if (abs(w[0]) + abs(w[1]) + abs(w[next]) + abs(w[next + 1]) + abs(w[0] + w[1] + w[next] + w[next + 1]) >
                2 * TN_PAIR_BOUND)
                return false;
    return true;
}

/* `offsets` is packed, or NULL. */
static void pack_bytes(tn_image_step *s, const tn_logical_weights *w, const int32_t *offsets, int8_t *packed)
{
    int64_t bytes = (int64_t)tn_filter_bytes(s);
    if (s->formats.weights == TN_FORMAT_INT4)
        memset(packed, 0x88, (size_t)tn_weight_bytes(s));
    for (int64_t filter = 0; filter < w->filters; filter++) {
        int64_t place = place_of(w, filter), lane = s->formats.layout == TN_LAYOUT_ROWS ? 0 : place % TN_PANEL;
        int8_t *first = packed + (place - lane) * bytes + lane * TN_DOT_BYTES;
        if (s->step.kind == TN_STEP_WINDOW)
            pack_window_filter(s, w, filter, first);
        else
            pack_product_filter(s, w, filter, offsets ? offsets[place] : 0, first);
    }
    if (s->formats.layout != TN_LAYOUT_PANELS || s->formats.input != TN_FORMAT_UINT8 ||
        s->formats.weights != TN_FORMAT_INT8)
        return;
    if (s->step.kind == TN_STEP_PRODUCT && bytes % 8 == 0 && has_small_quads(packed, tn_weight_bytes(s)))
        s->formats.layout = TN_LAYOUT_SMALL_QUADS;
    else if (has_small_pairs(packed, tn_weight_bytes(s)))
        s->formats.layout = TN_LAYOUT_SMALL_PAIRS;
}

/* The kernels multiply the bytes as they are, or centred, so the bias takes their zero point off. */
static void fold_zero_point(const tn_image_step *s, const tn_logical_weights *w, uint32_t *bias)
{
    uint32_t zero = s->input_zero - (tn_winograd_side(s) ? TN_WINOGRAD_CENTER : 0U);
    for (int64_t filter = 0; filter < w->filters; filter++) {
        uint32_t sum = 0;
        for (int64_t input = 0; input < w->inputs; input++)
            for (int64_t tap = 0; tap < w->taps; tap++)
                sum += (uint32_t)integer_at(w, filter, tap, input);
        bias[place_of(w, filter)] -= sum * zero;
    }
}

/* ---- Winograd's method ---- */

/* Rows of the weights' transform, times `scale` to make them whole. */
typedef struct transform {
    uint32_t side;
    double scale;
    int rows[MAX_POINTS][3];
} transform;

static const transform side_4 = {4, 24, {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 6}}};
static const transform side_2 = {2, 2, {{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}}};

/* Points are numbered column by column. */
static void transform_kernel(const transform *t, const tn_logical_weights *w, int64_t filter, int64_t input,
                             double *points)
{
    double taps[3][3];
    for (int i = 0; i < 9; i++)
        taps[i / 3][i % 3] = tn_weight_at(w, filter, i, input);
    for (uint32_t column = 0; column < t->side + 2; column++) {
        const int *across = t->rows[column];
        double line[3];
        for (int i = 0; i < 3; i++)
            line[i] = taps[i][0] * across[0] + taps[i][1] * across[1] + taps[i][2] * across[2];
        for (uint32_t row = 0; row < t->side + 2; row++)
            *points++ = line[0] * t->rows[row][0] + line[1] * t->rows[row][1] + line[2] * t->rows[row][2];
    }
}

static void pack_points(const transform *t, const tn_logical_weights *w, void *packed)
{
    bool integer = w->dtype != TENON_FLOAT32;
    int64_t inputs = w->inputs, per_word = integer ? 2 : 1;
    int64_t words = (inputs + per_word - 1) / per_word, count = (int64_t)(t->side + 2) * (t->side + 2);
    int64_t places = (int64_t)tn_round_up((uint64_t)w->filters, TN_PANEL);
    /* A panel's filters go together, so that each line of the result is written while it is in the cache. */
    for (int64_t i = 0; i < places * inputs; i++) {
        int64_t panel = i / TN_PANEL / inputs * TN_PANEL, input = i / TN_PANEL % inputs, filter = panel + i % TN_PANEL;
        if (filter >= w->filters)
            continue;
        double points[MAX_POINTS * MAX_POINTS], factor = 1 / (t->scale * t->scale);
        transform_kernel(t, w, filter, input, points);
        int64_t block = panel / TN_WINOGRAD_COLUMNS * TN_WINOGRAD_COLUMNS;
        int64_t width = places - block < TN_WINOGRAD_COLUMNS ? places - block : TN_WINOGRAD_COLUMNS;
        int64_t at = (block * count + panel - block) * words + input / per_word * TN_PANEL + i % TN_PANEL;
        for (int64_t point = 0; point < count; point++, at += width * words) {
            if (integer)
                ((int16_t *)packed)[at * 2 + input % 2] = (int16_t)points[point];
            else
                ((float *)packed)[at] = fabs(points[point] * factor) < 0x1p-126 ? 0 : (float)(points[point] * factor);
        }
    }
}

/* ---- The whole program ---- */

static bool is_fingerprinted(const tn_program *program, uint32_t buffer)
{
    const tn_buffer_record *record = &program->buffers.items[buffer];
    return program->only_measured && record->space == TN_SPACE_WEIGHTS && record->bytes >= TN_FINGERPRINTED_FROM;
}

/* Sums a hash of each weight with its logical place, so the sum does not depend on the strides. That lets the inner
 * loop follow the order of memory. */
static tn_fingerprint fingerprint_of(const tn_logical_weights *w, uint32_t packed_bytes)
{
    const int64_t counts[] = {w->filters, w->taps, w->inputs}, places[] = {w->taps * w->inputs, w->inputs, 1};
    int inner = 2;
    for (int axis = 0; axis < 2; axis++)
        if (counts[axis] > 1 && (counts[inner] == 1 || llabs(w->strides[axis]) < llabs(w->strides[inner])))
            inner = axis;
    int middle = (inner + 1) % 3, outer = (inner + 2) % 3;
    const size_t size = tenon_dtype_size(w->dtype);
    uint64_t sum = 0;
    for (int64_t line = 0; line < counts[outer] * counts[middle]; line++) {
        int64_t o = line / counts[middle], m = line % counts[middle];
        int64_t at = o * w->strides[outer] + m * w->strides[middle], place = o * places[outer] + m * places[middle];
        for (int64_t i = 0; i < counts[inner]; i++, at += w->strides[inner], place += places[inner]) {
            uint32_t bits = size == 1 ? ((const uint8_t *)w->data)[at]
                                      : (size == 2 ? ((const uint16_t *)w->data)[at] : ((const uint32_t *)w->data)[at]);
            uint64_t hash = ((uint64_t)place << 32 | bits) * 0x9E3779B97F4A7C15U;
            sum += (hash ^ hash >> 32) * 0xD6E8FEB86659FD93U >> 1;
        }
    }
    return (tn_fingerprint){(int64_t)sum, packed_bytes, {w->dtype, w->groups, w->filters, w->taps, w->inputs}};
}

/* Its bias and offsets are packed already. Filters that are only to be fingerprinted have no memory. */
static void pack_filters(const tn_program *program, tn_program_step *step)
{
    tn_image_step *s = &step->image;
    const tn_logical_weights *w = step->filters;
    uint8_t *const *contents = program->contents.items;
    void *packed = contents[w->buffer], *offsets = contents[s->weight_offsets.buffer], *bias = contents[s->bias.buffer];
    if (packed && tn_winograd_side(s))
        pack_points(tn_winograd_side(s) == 2 ? &side_2 : &side_4, w, packed);
    else if (packed && s->formats.weights == TN_FORMAT_FLOAT32)
        pack_words(w, packed);
    else if (packed && s->formats.weights == TN_FORMAT_FLOAT16)
        pack_narrow_words(w, packed);
    else if (packed)
        pack_bytes(s, w, s->formats.input == TN_FORMAT_UINT8 ? offsets : NULL, packed);
    if (s->formats.input == TN_FORMAT_UINT8)
        fold_zero_point(s, w, bias);
    step->filters = NULL;
}

/* Those whose layout no plan has chosen. */
static void pack_plainly(const tn_logical_weights *w, void *packed)
{
    tn_product_step s = tn_pointwise_step(w);
    if (w->dtype == TENON_INT8 && w->formats.weights)
        pack_bytes(&s, w, NULL, packed);
    else if (tenon_dtype_size(w->dtype) < sizeof(uint32_t))
        pack_narrow_words(w, packed);
    else
        pack_words(w, packed);
}

static bool leave_fingerprint(tn_program *program, uint32_t buffer, tn_fingerprint print)
{
    return (program->contents.items[buffer] = tn_arena_copy(&program->arena, &print, sizeof print)) != NULL;
}

static bool leave_fingerprints(tn_program *program)
{
    bool ok = true;
    for (uint32_t buffer = 0; ok && buffer < program->buffers.count; buffer++) {
        const uint8_t *contents = is_fingerprinted(program, buffer) ? program->contents.items[buffer] : NULL;
        uint32_t bytes = program->buffers.items[buffer].bytes;
        if (contents)
            ok = leave_fingerprint(program, buffer,
                                   (tn_fingerprint){.checksum = (int64_t)tn_checksum(contents, bytes), .bytes = bytes});
    }
    for (size_t i = 0; ok && i < program->logical_weights.count; i++) {
        const tn_logical_weights *w = program->logical_weights.items[i];
        if (w->has_own_layout && is_fingerprinted(program, w->buffer))
            ok = leave_fingerprint(program, w->buffer, fingerprint_of(w, program->buffers.items[w->buffer].bytes));
    }
    return ok;
}

/* Most borrowed constants were only the source of packed weights, and planning has emptied those. */
static bool keep_borrowed(tn_program *program)
{
    for (size_t i = 0; i < program->borrowed.count; i++) {
        uint32_t buffer = program->borrowed.items[i];
        uint8_t **contents = &program->contents.items[buffer];
        if (!is_fingerprinted(program, buffer) &&
            !(*contents = tn_arena_copy(&program->arena, *contents, program->buffers.items[buffer].bytes)))
            return false;
    }
    return true;
}

tenon_status tn_pack_weights(tn_program *program, const tn_graph *graph, tenon_error *error)
{
    uint64_t total = 0;
    for (size_t i = 0; i < program->logical_weights.count; i++) {
        const tn_logical_weights *w = program->logical_weights.items[i];
        uint32_t bytes = program->buffers.items[w->buffer].bytes;
        if (!bytes) /* the plan has no use for them */
            continue;
        tenon_status status = tn_check_constant_bytes(graph, total += bytes, error);
        if (status != TENON_OK) {
            tn_blame_layer(error, w->layer);
            return status;
        }
        TN_TRY(tn_check_cancelled(&graph->limits, error));
        if (w->has_own_layout && is_fingerprinted(program, w->buffer))
            continue;
        void *packed = program->contents.items[w->buffer] = TN_NEW(&program->arena, uint8_t, bytes);
        if (!packed)
            return tn_out_of_memory(error);
        if (!w->has_own_layout)
            pack_plainly(w, packed);
    }
    for (size_t i = 0; i < program->steps.count; i++) {
        TN_TRY(tn_check_cancelled(&graph->limits, error));
        tn_program_step *step = program->steps.items[i], *members = step->members ? step->members : step;
        for (tn_program_step *member = members; member < members + (step->members ? step->head.count : 1); member++)
            if (member->filters)
                pack_filters(program, member);
    }
    if (!leave_fingerprints(program) || !keep_borrowed(program))
        return tn_out_of_memory(error);
    memset(&program->logical_weights, 0, sizeof program->logical_weights);
    memset(&program->borrowed, 0, sizeof program->borrowed);
    return TENON_OK;
}
