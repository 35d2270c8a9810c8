/* The fields of each kind of record that an open step may patch. */
#include "runtime/steps/open.h"

/* `count` fields, `pitch` bytes apart, each of `words` numbers. */
typedef struct size_field {
    uint8_t kind, role, count, words;
    uint16_t offset, pitch;
} size_field;

#define FIELDS(KIND, name, ROLE, member, count, pitch, words)                                                          \
    {TN_STEP_##KIND, TN_FIELD_##ROLE, count, words, offsetof(tn_##name##_step, member), pitch},
#define FIELD(KIND, name, ROLE, member) FIELDS(KIND, name, ROLE, member, 1, 0, 1)
#define EXTENT(KIND, name, member) FIELD(KIND, name, EXTENT, member)
#define REF(KIND, name, member) FIELD(KIND, name, PLACE, member.offset)
#define LINES(KIND, name) FIELDS(KIND, name, EXTENT, lines, 1, 0, 3) REF(KIND, name, x)

#define STRIDED(KIND, name, count)                                                                                     \
    FIELDS(KIND, name, EXTENT, extent.dims, 1, 0, TENON_MAX_RANK)                                                      \
    FIELDS(KIND, name, PLACE, operands[0].first.offset, count, sizeof(tn_operand), 1)                                  \
    FIELDS(KIND, name, STRIDE, operands[0].strides, count, sizeof(tn_operand), TENON_MAX_RANK)

#define INDICES(KIND, name)                                                                                            \
    REF(KIND, name, indices.first)                                                                                     \
    EXTENT(KIND, name, indices.count)                                                                                  \
    FIELDS(KIND, name, EXTENT, indices.sizes, 1, 0, TENON_MAX_RANK)

/* clang-format off */
static const size_field size_fields[] = {
    STRIDED(COPY, copy, 2)
    STRIDED(MAP, map, 3)
    STRIDED(SCALAR_MAP, scalar_map, 4)
    STRIDED(MATMUL, matmul, 3) EXTENT(MATMUL, matmul, depth)
    STRIDED(ATTENTION, attention, 5) EXTENT(ATTENTION, attention, depth) EXTENT(ATTENTION, attention, keys)

    /* These serve windows too. The weights stay where they are, so what a prepare has learnt from them still holds. */
    FIELDS(PRODUCT, product, EXTENT, batch, 1, 0, 4) /* and the groups, with their inputs and outputs */
    FIELDS(PRODUCT, product, EXTENT, rows, 2, sizeof(tn_window_axis), 4) /* input, output, kernel and stride */
    FIELDS(PRODUCT, product, PLACE, rows.pad, 2, sizeof(tn_window_axis), 1)
    REF(PRODUCT, product, x.first) FIELDS(PRODUCT, product, STRIDE, x.strides, 1, 0, 4)
    REF(PRODUCT, product, y.first) FIELD(PRODUCT, product, PLACE, y.stride)
    FIELDS(PRODUCT, product, PLACE, epilogue[0].operand.first.offset, TN_MAX_EPILOGUE, sizeof(tn_operation), 1)
    FIELDS(PRODUCT, product, PLACE, epilogue[0].operand.stride, TN_MAX_EPILOGUE, sizeof(tn_operation), 1)

    LINES(REDUCE, reduce) REF(REDUCE, reduce, y)
    LINES(SCAN, scan) REF(SCAN, scan, y)
    LINES(TOP_K, top_k) EXTENT(TOP_K, top_k, k) REF(TOP_K, top_k, values) REF(TOP_K, top_k, indices)
    LINES(RESAMPLE, resample) EXTENT(RESAMPLE, resample, result_size) EXTENT(RESAMPLE, resample, taps)
    REF(RESAMPLE, resample, y) REF(RESAMPLE, resample, positions) REF(RESAMPLE, resample, weights)

    EXTENT(SOFTMAX, softmax, rows) EXTENT(SOFTMAX, softmax, size) REF(SOFTMAX, softmax, x) REF(SOFTMAX, softmax, y)
    EXTENT(NORMALIZE, normalize, rows) EXTENT(NORMALIZE, normalize, size)
    FIELDS(NORMALIZE, normalize, PLACE, x.offset, 4, sizeof(tn_ref), 1) /* and y, scale and bias */

    INDICES(GATHER, gather) EXTENT(GATHER, gather, outer) EXTENT(GATHER, gather, block_bytes)
    REF(GATHER, gather, x) REF(GATHER, gather, y)
    INDICES(SCATTER, scatter) EXTENT(SCATTER, scatter, block) REF(SCATTER, scatter, updates) REF(SCATTER, scatter, y)

    EXTENT(RECURRENT, recurrent, time) EXTENT(RECURRENT, recurrent, batch) REF(RECURRENT, recurrent, sums)
    FIELDS(RECURRENT, recurrent, PLACE, peepholes.offset, 5, sizeof(tn_ref), 1) /* and mask, h, c and y */

    EXTENT(RANDOM, random, count) REF(RANDOM, random, y)

    FIELDS(SUPPRESS, suppress, EXTENT, batch, 1, 0, 4) /* and classes, box_count and room */
    FIELDS(SUPPRESS, suppress, PLACE, boxes.offset, 8, sizeof(tn_ref), 1) /* and every other operand */
};
/* clang-format on */

static uint32_t role_in_record(uint32_t kind, size_t offset)
{
    kind = kind == TN_STEP_WINDOW ? TN_STEP_PRODUCT : kind;
    for (const size_field *f = size_fields; f < size_fields + sizeof size_fields / sizeof *f; f++)
        for (size_t i = 0, first = f->offset; f->kind == kind && i < f->count; i++, first += f->pitch)
            if (offset >= first && offset < first + f->words * sizeof(uint32_t))
                return f->role;
    return TN_FIELD_FIXED;
}

uint32_t tn_field_role(const tn_step *record, size_t offset)
{
    if (offset % sizeof(uint32_t) || offset >= record->bytes)
        return TN_FIELD_FIXED;
    const uint8_t *field = (const uint8_t *)record + offset;
    while (tn_holds_steps(record) && field >= (const uint8_t *)tn_first_held(record))
        for (record = tn_first_held(record); field >= (const uint8_t *)tn_next_step(record);)
            record = tn_next_step(record);
    return role_in_record(record->kind, (size_t)(field - (const uint8_t *)record));
}
