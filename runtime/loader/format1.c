/* Bundle format 1 differs only in its step records. This is the one place that knows them, and it turns them into
 * today's before they are checked. Weights keep their layouts, and so stay where they are. */
#include "runtime/loader/loader.h"

#include <math.h>
#include <string.h>

/* The kinds whose records have changed or gone. The others keep their numbers and their fields. */
enum {
    OLD_MAP = 2,
    OLD_SCALAR_MAP = 3,
    OLD_CONV = 4,
    OLD_WINDOW = 5,
    OLD_SOFTMAX = 10,
    OLD_GATHER = 12,
    OLD_SCATTER = 13,
    OLD_RECURRENT = 15,
    OLD_BYTE_MAP = 16,
    OLD_INT_CONV = 17,
    OLD_INT_WINDOW = 18,
    OLD_INT_SOFTMAX = 19,
    OLD_INT_WINOGRAD = 20,
    OLD_WINOGRAD = 21,
    OLD_CHAIN = 22,
    OLD_ATTENTION = 23,
    OLD_SERIAL = 27,
    OLD_INT_DENSE = 30
};

/* The flags of an integer epilogue. */
enum {
    OLD_PAIRS_FIT = 1,
    OLD_REAL_RESULT = 2
};

#define UNKNOWN_FUNCTION TN_FN_COUNT /* which every check refuses */

/* Takes an old record's fields in order. */
typedef struct reader {
    const uint8_t *next;
    size_t left;
    bool damaged;
} reader;

static void take(reader *r, void *field, size_t bytes)
{
    r->damaged |= bytes > r->left;
    if (r->damaged)
        return;
    memcpy(field, r->next, bytes);
    r->next += bytes;
    r->left -= bytes;
}

#define TAKE(r, field) take(r, &(field), sizeof(field))

/* Several fields that lie side by side in both records. */
#define TAKE_RUN(r, first, last) take(r, &(first), (size_t)((uint8_t *)(&(last) + 1) - (uint8_t *)&(first)))

static uint32_t take_number(reader *r)
{
    uint32_t number = 0;
    TAKE(r, number);
    return number;
}

/* Functions were numbered in five blocks of 32. */
static uint16_t take_function(reader *r)
{
    static const struct {
        uint8_t count, functions[18];
    } blocks[] = {
        {18,
         {TN_FN_IDENTITY, TN_FN_NEG, TN_FN_ABS, TN_FN_SQRT, TN_FN_EXP, TN_FN_TANH, TN_FN_ERF, TN_FN_SIGMOID,
          TN_FN_SOFTSIGN, TN_FN_CLAMP, TN_FN_LEAKY_RELU, TN_FN_ELU, TN_FN_HARD_SIGMOID, TN_FN_HARD_SWISH, TN_FN_SILU,
          TN_FN_GELU, TN_FN_GELU_TANH, TN_FN_SOFTPLUS}},
        {7, {TN_FN_ADD, TN_FN_SUB, TN_FN_MUL, TN_FN_DIV, TN_FN_MIN, TN_FN_MAX, TN_FN_PRELU}},
        {17,
         {TN_FN_SIGN, TN_FN_FLOOR, TN_FN_CEIL, TN_FN_ROUND, TN_FN_LOG, TN_FN_SIN, TN_FN_COS, TN_FN_TAN, TN_FN_ASIN,
          TN_FN_ACOS, TN_FN_ATAN, TN_FN_SINH, TN_FN_COSH, TN_FN_ASINH, TN_FN_ACOSH, TN_FN_ATANH, TN_FN_NOT}},
        {11,
         {TN_FN_POW, TN_FN_FLOOR_MOD, TN_FN_TRUNC_MOD, TN_FN_AND, TN_FN_OR, TN_FN_XOR, TN_FN_SHIFT_LEFT,
          TN_FN_SHIFT_RIGHT, TN_FN_EQUAL, TN_FN_LESS, TN_FN_LESS_EQUAL}},
        {1, {TN_FN_SELECT}},
    };
    uint32_t number = take_number(r), block = number / 32;
    bool known = block < sizeof blocks / sizeof *blocks && number % 32 < blocks[block].count;
    return known ? blocks[block].functions[number % 32] : UNKNOWN_FUNCTION;
}

static tn_call take_call(reader *r)
{
    tn_call call = {.function = take_function(r)};
    TAKE_RUN(r, call.alpha, call.beta);
    return call;
}

static tn_call take_byte_function(reader *r)
{
    uint8_t kind = 0, flip = 0;
    tn_call call = {0};
    TAKE(r, kind);
    TAKE(r, flip);
    TAKE_RUN(r, call.zeros, call.range);
    call.function = (uint16_t)(TN_BYTES_QUANTIZE + kind);
    call.range.flip = flip;
    return call;
}

/* ---- Products and windows ---- */

static void append(tn_image_step *s, tn_call call, tn_pixels operand)
{
    s->epilogue[s->step.count++] = (tn_operation){call, operand};
}

static void take_float_epilogue(reader *r, tn_image_step *s)
{
    tn_pixels residual = {0}, slopes = {0};
    tn_call bounds = {0};
    TAKE(r, residual);
    TAKE_RUN(r, bounds.alpha, bounds.beta);
    TAKE(r, slopes.first);
    tn_call activation = take_call(r);
    bounds.function = residual.first.buffer ? TN_FN_ADD : TN_FN_CLAMP;
    if (residual.first.buffer || bounds.alpha != -INFINITY || bounds.beta != INFINITY)
        append(s, bounds, residual);
    if (slopes.first.buffer)
        append(s, (tn_call){TN_FN_PRELU, .alpha = -INFINITY, .beta = INFINITY}, slopes);
    else if (activation.function != TN_FN_IDENTITY)
        append(s, activation, (tn_pixels){0});
}

static void take_integer_epilogue(reader *r, tn_image_step *s)
{
    uint32_t flags = take_number(r);
    tn_pixels residual = {0}, table = {0};
    s->input_zero = (uint8_t)take_number(r);
    TAKE(r, s->multipliers);
    TAKE(r, s->range);
    TAKE(r, residual);
    tn_call add = take_byte_function(r);
    add.function = TN_BYTES_ADD;
    TAKE(r, table.first);
    r->damaged |= flags > (OLD_PAIRS_FIT | OLD_REAL_RESULT);
    s->formats.result = flags & OLD_REAL_RESULT ? TN_FORMAT_FLOAT32 : TN_FORMAT_UINT8;
    if (flags & OLD_PAIRS_FIT && s->formats.layout == TN_LAYOUT_PANELS)
        s->formats.layout = TN_LAYOUT_SMALL_PAIRS;
    if (residual.first.buffer)
        append(s, add, residual);
    if (table.first.buffer)
        append(s, (tn_call){.function = TN_BYTES_LOOKUP}, table);
}

static void take_image_step(reader *r, uint32_t kind, bool integer, tn_image_step *s)
{
    bool window = kind == OLD_WINDOW || kind == OLD_INT_WINDOW;
    uint8_t input = integer ? TN_FORMAT_UINT8 : TN_FORMAT_FLOAT32;
    s->step.kind = window ? TN_STEP_WINDOW : TN_STEP_PRODUCT;
    s->formats = (tn_formats){input, integer ? TN_FORMAT_INT8 : TN_FORMAT_FLOAT32, input, TN_LAYOUT_PANELS};
    if (window) {
        static const uint8_t folds[] = {TN_FOLD_SUM, TN_FOLD_MAX, TN_FOLD_MEAN, TN_FOLD_END};
        s->fold = folds[tn_min(take_number(r), sizeof folds - 1)];
        s->group_inputs = s->group_outputs = 1;
        TAKE_RUN(r, s->batch, s->groups);
        TAKE_RUN(r, s->rows, s->columns);
        if (s->fold != TN_FOLD_SUM)
            s->formats = (tn_formats){input, TN_FORMAT_NONE, input, TN_LAYOUT_NONE};
    } else {
        TAKE_RUN(r, s->batch, s->band);
    }
    TAKE_RUN(r, s->x, s->bias);
    TAKE(r, s->y);
    if (kind == OLD_WINOGRAD || kind == OLD_INT_WINOGRAD) {
        uint32_t side = take_number(r);
        r->damaged |= side != 2 && side != 4;
        s->formats.layout = side == 2 ? TN_LAYOUT_WINOGRAD_2 : TN_LAYOUT_WINOGRAD_4;
        s->formats.weights = integer ? TN_FORMAT_INT16 : TN_FORMAT_FLOAT32;
        TAKE(r, s->band);
    } else if (kind == OLD_INT_CONV) {
        TAKE(r, s->weight_offsets);
    } else if (kind == OLD_INT_WINDOW) {
        s->pieces = (uint8_t)tn_min(take_number(r), UINT8_MAX);
        TAKE(r, s->multiplier);
    }
    (integer ? take_integer_epilogue : take_float_epilogue)(r, s);
}

static void take_narrow_dense(reader *r, tn_product_step *s)
{
    s->step.kind = TN_STEP_PRODUCT;
    s->formats = (tn_formats){TN_FORMAT_UINT8, TN_FORMAT_INT8, TN_FORMAT_FLOAT32, TN_LAYOUT_ROWS};
    s->batch = s->groups = 1;
    s->rows = s->columns = (tn_window_axis){1, 1, 1, 1, 1, 0};
    s->x.strides[3] = 1;
    TAKE_RUN(r, s->group_inputs, s->group_outputs);
    TAKE(r, s->x.first);
    TAKE(r, s->y.first);
    TAKE_RUN(r, s->weights, s->multipliers);
    s->y.stride = s->group_outputs;
}

/* ---- The other steps ---- */

static void take_map(reader *r, tn_map_step *s)
{
    uint16_t function = take_function(r);
    tn_call activation = take_call(r);
    TAKE_RUN(r, s->extent, s->operands);
    s->call = activation;
    if (!s->operands[2].first.buffer)
        return;
    s->call.function = function;
    if (activation.function == TN_FN_CLAMP)
        return;
    s->call.alpha = -INFINITY;
    s->call.beta = INFINITY;
    s->epilogue[0] = activation;
    s->step.count = activation.function != TN_FN_IDENTITY;
}

static void take_byte_map(reader *r, tn_map_step *s)
{
    tn_ref table = {0};
    s->step.kind = TN_STEP_MAP;
    s->call = take_byte_function(r);
    TAKE(r, table);
    TAKE_RUN(r, s->extent, s->operands);
    if (s->call.function == TN_BYTES_LOOKUP)
        s->operands[2] = (tn_operand){.first = table};
}

static void take_softmax(reader *r, bool integer, tn_softmax_step *s)
{
    s->step.kind = TN_STEP_SOFTMAX;
    s->input_format = integer ? TN_FORMAT_UINT8 : TN_FORMAT_FLOAT32;
    if (integer) {
        TAKE_RUN(r, s->rows, s->size);
        TAKE_RUN(r, s->x, s->powers);
    } else {
        TAKE_RUN(r, s->rows, s->y);
    }
}

static void take_recurrent(reader *r, tn_recurrent_step *s)
{
    TAKE_RUN(r, s->cell, s->cell_clip);
    s->gate = take_call(r);
    s->candidate = take_call(r);
    s->output = take_call(r);
    TAKE_RUN(r, s->sums, s->y);
}

typedef union new_record {
    tn_step step;
    tn_image_step image;
    tn_map_step map;
    tn_scalar_map_step scalar_map;
    tn_softmax_step softmax;
    tn_gather_step gather;
    tn_scatter_step scatter;
    tn_recurrent_step recurrent;
    tn_serial_step serial;
    tn_attention_step attention;
} new_record;

static bool is_integer_step(uint32_t kind)
{
    return (kind >= OLD_BYTE_MAP && kind <= OLD_INT_WINOGRAD) || kind == OLD_INT_DENSE;
}

/* Leaves in the reader any records that this one holds. */
static void take_fields(reader *r, uint32_t kind, new_record *to)
{
    switch (kind) {
    case OLD_CONV:
    case OLD_WINDOW:
    case OLD_WINOGRAD:
    case OLD_INT_CONV:
    case OLD_INT_WINDOW:
    case OLD_INT_WINOGRAD:
        take_image_step(r, kind, is_integer_step(kind), &to->image);
        break;
    case OLD_INT_DENSE:
        take_narrow_dense(r, &to->image);
        break;
    case OLD_MAP:
        take_map(r, &to->map);
        break;
    case OLD_BYTE_MAP:
        take_byte_map(r, &to->map);
        break;
    case OLD_SOFTMAX:
    case OLD_INT_SOFTMAX:
        take_softmax(r, is_integer_step(kind), &to->softmax);
        break;
    case OLD_SCALAR_MAP:
        to->scalar_map.call = take_call(r);
        TAKE_RUN(r, to->scalar_map.input_dtype, to->scalar_map.operands);
        break;
    case OLD_GATHER:
        TAKE_RUN(r, to->gather.outer, to->gather.y);
        break;
    case OLD_SCATTER:
        to->scatter.function = take_function(r);
        TAKE_RUN(r, to->scatter.dtype, to->scatter.y);
        break;
    case OLD_ATTENTION:
        TAKE_RUN(r, to->attention.depth, to->attention.operands);
        break;
    case OLD_RECURRENT:
        take_recurrent(r, &to->recurrent);
        break;
    case OLD_CHAIN:
        to->step.count = (uint8_t)tn_min(take_number(r), TN_MAX_CHAIN + 1);
        take_number(r); /* its first member's scratch memory, which the check now finds */
        break;
    case OLD_SERIAL:
        to->step.count = 1;
        TAKE(r, to->serial.scratch);
        break;
    default:
        take(r, &to->step + 1, tn_record_bytes(kind, 0) - sizeof to->step);
    }
}

/* Returns the new record's bytes, or 0 if the old one is damaged. `depth` counts the records that hold it. */
static size_t migrate(reader *list, int depth, uint8_t *to, bool *reproducible)
{
    struct {
        uint16_t kind, bytes;
        uint32_t layer;
    } old = {0};
    reader r = *list;
    TAKE(&r, old);
    if (r.damaged || !old.kind || old.kind > OLD_INT_DENSE || old.bytes < sizeof old || old.bytes > list->left ||
        depth > 2)
        return 0;
    r.left = old.bytes - sizeof old;
    list->next += old.bytes;
    list->left -= old.bytes;

    new_record record;
    memset(&record, 0, sizeof record);
    record.step = (tn_step){.kind = (uint8_t)old.kind, .layer = old.layer};
    take_fields(&r, old.kind, &record);
    *reproducible |= is_integer_step(old.kind);
    size_t own_bytes = tn_record_bytes(record.step.kind, record.step.count), bytes = own_bytes;
    if (to)
        memcpy(to, &record, own_bytes);
    for (size_t i = 0; tn_holds_steps(&record.step) && i < record.step.count && !r.damaged; i++) {
        size_t held_bytes = migrate(&r, depth + 1, to ? to + bytes : NULL, reproducible);
        r.damaged = !held_bytes;
        bytes += held_bytes;
    }
    if (to)
        ((tn_step *)to)->bytes = (uint16_t)bytes;
    return r.damaged || r.left ? 0 : bytes;
}

uint64_t tn_migrate_steps(const uint8_t *bundle, const tn_model_record *model, void *steps, bool *reproducible)
{
    reader list = {bundle + model->steps.offset, (size_t)model->steps.count, false};
    uint64_t total = 0;
    *reproducible = false;
    bool flags_are_known = model->flags <= TN_MODEL_DEDICATED_OUTPUTS; /* the only one that it had */
    for (uint32_t i = 0; flags_are_known && i < model->step_count; i++) {
        /* A damaged record has no room in the handle, so each is measured before it is written. */
        reader trial = list;
        size_t bytes = migrate(&trial, 0, NULL, reproducible);
        if (!bytes)
            break;
        if (steps)
            migrate(&list, 0, (uint8_t *)steps + total, reproducible);
        list = trial;
        total += bytes;
    }
    return total;
}

uint64_t tn_most_migrated_bytes(const tn_envelope *envelope)
{
    /* A narrow dense layer's record grows the most, from 56 bytes. The longest is a serial chain. */
    uint64_t longest =
        sizeof(tn_serial_step) + sizeof(tn_chain_step) + TN_MAX_CHAIN * tn_record_bytes(TN_STEP_PRODUCT, 2);
    uint64_t by_steps = envelope->step_count * longest,
             by_size = envelope->plain_bytes / 56 * tn_record_bytes(TN_STEP_PRODUCT, 0);
    return by_steps < by_size ? by_steps : by_size;
}
