/* What the parts of tn_fuse_integers share. "Bytes" are plain uint8; an int8 tensor is its bytes minus 128. */
#ifndef TN_PASSES_INTEGERS_H
#define TN_PASSES_INTEGERS_H

#include "compiler/transform/passes/rules.h"

/* The quantisation parameters of a uint8 tensor: a byte q stands for (q - zero) * scale. */
typedef struct tn_coding {
    float scale;
    int32_t zero;
} tn_coding;

/* A uint8 tensor with its quantisation parameters. */
typedef struct tn_coded {
    tn_value *bytes;
    tn_coding coding;
} tn_coded;

/* How a result is to be quantised. The range holds the clamps between it and its QUANTIZE. */
typedef struct tn_byte_target {
    float scale;
    tn_rounding rounding;
} tn_byte_target;

/* ---- integer_bytes.c ---- */

/* False unless the type has 8 bits and one scale. */
bool tn_coding_of(const tn_type *type, tn_coding *coding);

/* The same for the tensor that `real` dequantises, if it does so and is not empty. */
bool tn_source_coding(const tn_value *real, tn_coding *coding);
bool tn_match_coded(tn_builder *b, const tn_value *real, tn_coded *coded);

/* Convert any 8-bit tensor to uint8, and back. A round trip leaves no node in the graph. */
tn_value *tn_to_bytes(tn_builder *b, tn_value *integers);
tn_value *tn_from_bytes(tn_builder *b, tn_value *bytes, const tn_type *type);

tn_value *tn_decode(tn_builder *b, tn_value *bytes, tn_coding coding);
tn_value *tn_encode(tn_builder *b, tn_value *real, const tn_byte_target *target);
uint8_t tn_encode_number(float real, const tn_byte_target *target);
tn_byte_target tn_full_target(tn_coding coding);

/* A LOOKUP, joined with the one that x may come from, and left out if it then changes nothing. */
tn_value *tn_map_bytes(tn_builder *b, tn_value *x, const uint8_t table[TN_BYTE_VALUES], tenon_dtype dtype);

/* Rounds a ratio of scales to float32; false if it is so far from 1 that the arithmetic could leave that range. */
bool tn_to_multiplier(double ratio, float *multiplier);

/* ---- integer_movement.c ---- */

/* Whether each element of the result is a copy of an element of the first input, of any input for a concatenation, or
 * of a pad's fill. */
bool tn_only_copies(const tn_node *node);

/* Whether a REDUCE takes the largest or the smallest of some elements, and never of none. */
bool tn_reduces_to_extreme(const tn_node *reduce);

/* Rebuilds such a node on bytes, given those of its copied inputs in `inputs`, which has a place for every input. */
tn_value *tn_copy_bytes(tn_builder *b, const tn_node *node, tn_value **inputs, const tn_byte_target *target);

/* Makes quantised activations uint8, and has copies and maxima work on their bytes. */
tn_pass tn_move_bytes;

/* ---- Each of these gives the bytes of a float node's result, or NULL if it has no such integer form ---- */

tn_value *tn_fuse_table(tn_builder *b, tn_value *real, const tn_byte_target *target);
tn_value *tn_fuse_binary(tn_builder *b, const tn_node *node, const tn_byte_target *target);
tn_value *tn_fuse_scaling(tn_builder *b, const tn_node *node, const tn_byte_target *target);
tn_value *tn_fuse_average(tn_builder *b, const tn_node *node, const tn_byte_target *target);
tn_value *tn_fuse_resize(tn_builder *b, const tn_node *node, const tn_byte_target *target);
tn_value *tn_fuse_activation_product(tn_builder *b, const tn_node *node, const tn_byte_target *target);

/* This one gives float32. */
tn_value *tn_fuse_softmax(tn_builder *b, const tn_node *node);

/* ---- integer_filters.c and integer_products.c ---- */

/* Quantised weights as INT_CONV takes them. */
typedef struct tn_filters {
    tn_value *weights; /* NULL if they have no such form */
    struct tn_filter {
        float scale;
        int64_t positive, negative; /* the sums of the weights above and below 0 */
    } * each;
    bool known, dense;
} tn_filters;

/* By value id, so that shared weights stay shared. */
typedef struct tn_known_filters {
    tn_filters *items;
    uint32_t count;
} tn_known_filters;

/* Those of a convolution, or of a matrix product if `dense`. NULL unless they are a view of a dequantised 8-bit
 * constant with one scale per filter, or floats that such a constant gives. */
const tn_filters *tn_find_filters(tn_builder *b, const tn_known_filters *known, const tn_value *weights, bool dense);

/* A convolution or matrix product with constant weights, or the sum of one and a bias. Without a target, it gives the
 * float32 result. */
tn_value *tn_fuse_product(tn_builder *b, const tn_known_filters *known, const tn_node *node,
                          const tn_byte_target *target);

#endif
