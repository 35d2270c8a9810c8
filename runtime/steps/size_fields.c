/* The fields of each kind of record that an open step may patch. */
#include "runtime/steps/open.h"

/* `count` fields, `pitch` bytes apart, each of `words` numbers. */
typedef struct size_field {
    uint8_t kind, role, count, words;
    uint16_t offset, pitch;
} size_field;

#define FIELDS(KIND, ROLE, offset, count, pitch, words) {TN_STEP_##KIND, TN_FIELD_##ROLE, count, words, offset, pitch},
#define AT(name, member) offsetof(tn_##name##_step, member)

#define FIELD(KIND, name, ROLE, member, words) FIELDS(KIND, ROLE, AT(name, member), 1, 0, words)
#define EXTENT(KIND, name, member) FIELD(KIND, name, EXTENT, member, 1)
#define REF(KIND, name, member) FIELDS(KIND, PLACE, AT(name, member) + offsetof(tn_ref, offset), 1, 0, 1)

#define LINES(KIND, name) FIELD(KIND, name, EXTENT, lines, sizeof(tn_lines) / sizeof(uint32_t)) REF(KIND, name, x)

#define STRIDED(KIND, name, count)                                                                                     \
    FIELD(KIND, name, EXTENT, extent.dims, TENON_MAX_RANK)                                                             \
    FIELDS(KIND, PLACE, AT(name, operands[0].first.offset), count, sizeof(tn_operand), 1)                              \
    FIELDS(KIND, STRIDE, AT(name, operands[0].strides), count, sizeof(tn_operand), TENON_MAX_RANK)

#define INDICES(KIND, name)                                                                                            \
    REF(KIND, name, indices.first)                                                                                     \
    EXTENT(KIND, name, indices.count)                                                                                  \
    FIELD(KIND, name, EXTENT, indices.sizes, TENON_MAX_RANK)

#define BOTH_AXES(ROLE, member)                                                                                        \
    FIELD(PRODUCT, product, ROLE, rows.member, 1) FIELD(PRODUCT, product, ROLE, columns.member, 1)
#define EPILOGUE(member)                                                                                               \
    FIELDS(PRODUCT, PLACE, AT(product, epilogue[0].member), TN_MAX_EPILOGUE, sizeof(tn_operation), 1)

/* clang-format off */
static const size_field size_fields[] = {
    STRIDED(COPY, copy, 2)
    STRIDED(MAP, map, 3)
    STRIDED(QUANTIZED_MAP, quantized_map, 3)
    STRIDED(WATCH, watch, 1)
    STRIDED(SCALAR_MAP, scalar_map, 4)
    STRIDED(MATMUL, matmul, 3) EXTENT(MATMUL, matmul, depth)
    STRIDED(ATTENTION, attention, 5) EXTENT(ATTENTION, attention, depth) EXTENT(ATTENTION, attention, keys)

    /* These serve windows too. The weights stay where they are, so what a prepare has learnt from them still holds. */
    EXTENT(PRODUCT, product, batch) EXTENT(PRODUCT, product, groups)
    EXTENT(PRODUCT, product, group_inputs) EXTENT(PRODUCT, product, group_outputs)
    BOTH_AXES(EXTENT, input) BOTH_AXES(EXTENT, output) BOTH_AXES(EXTENT, kernel) BOTH_AXES(EXTENT, stride)
    BOTH_AXES(PLACE, pad)
    REF(PRODUCT, product, x.first) FIELD(PRODUCT, product, STRIDE, x.strides, 4)
    REF(PRODUCT, product, y.first) FIELD(PRODUCT, product, PLACE, y.stride, 1)
    EPILOGUE(operand.first.offset) EPILOGUE(operand.stride)

    LINES(REDUCE, reduce) REF(REDUCE, reduce, y)
    LINES(SCAN, scan) REF(SCAN, scan, y)
    LINES(TOP_K, top_k) EXTENT(TOP_K, top_k, k) REF(TOP_K, top_k, values) REF(TOP_K, top_k, indices)
    LINES(RESAMPLE, resample) EXTENT(RESAMPLE, resample, result_size) EXTENT(RESAMPLE, resample, taps)
    REF(RESAMPLE, resample, y) REF(RESAMPLE, resample, positions) REF(RESAMPLE, resample, weights)

    EXTENT(SOFTMAX, softmax, rows) EXTENT(SOFTMAX, softmax, size) REF(SOFTMAX, softmax, x) REF(SOFTMAX, softmax, y)
    EXTENT(NORMALIZE, normalize, rows) EXTENT(NORMALIZE, normalize, size) REF(NORMALIZE, normalize, x)
    REF(NORMALIZE, normalize, y) REF(NORMALIZE, normalize, scale) REF(NORMALIZE, normalize, bias)

    INDICES(GATHER, gather) EXTENT(GATHER, gather, outer) EXTENT(GATHER, gather, block_bytes)
    REF(GATHER, gather, x) REF(GATHER, gather, y)
    INDICES(SCATTER, scatter) EXTENT(SCATTER, scatter, block) REF(SCATTER, scatter, updates) REF(SCATTER, scatter, y)

    EXTENT(RECURRENT, recurrent, time) EXTENT(RECURRENT, recurrent, batch) REF(RECURRENT, recurrent, sums)
    REF(RECURRENT, recurrent, peepholes) REF(RECURRENT, recurrent, mask) REF(RECURRENT, recurrent, h)
    REF(RECURRENT, recurrent, c) REF(RECURRENT, recurrent, y)

    EXTENT(RANDOM, random, count) REF(RANDOM, random, y)

    EXTENT(SUPPRESS, suppress, batch) EXTENT(SUPPRESS, suppress, classes) EXTENT(SUPPRESS, suppress, box_count)
    EXTENT(SUPPRESS, suppress, room) REF(SUPPRESS, suppress, boxes) REF(SUPPRESS, suppress, scores)
    REF(SUPPRESS, suppress, most) REF(SUPPRESS, suppress, overlap) REF(SUPPRESS, suppress, floor)
    REF(SUPPRESS, suppress, rows) REF(SUPPRESS, suppress, count) REF(SUPPRESS, suppress, final_scores)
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
