/* Makes a sparse constant dense. */
#include "compiler/import/tflite/model.h"

enum {
    SPARSITY_TRAVERSAL_ORDER,
    SPARSITY_BLOCK_MAP,
    SPARSITY_LEVELS
};

/* The fields of DimensionMetadata. Each list follows the tag of its type. */
enum {
    LEVEL_IS_COMPRESSED = 0,
    LEVEL_DENSE_SIZE = 1,
    LEVEL_SEGMENTS_TYPE = 2,
    LEVEL_INDICES_TYPE = 4
};

#define MAX_LEVELS (2 * TN_MAX_RANK)

/* A sparse tensor is a tree with one level for each axis and one more for each axis that is cut into blocks. */
typedef struct level {
    bool compressed;
    int64_t size, stride; /* in the dense tensor */
    tn_flat_vector segments, indices;
} level;

typedef struct sparse_walk {
    level levels[MAX_LEVELS];
    size_t level_count, element_size;
    tn_flat_vector values;
    size_t bytes_used;
    int64_t visits_left; /* keeps the walk in proportion to the tensor, whatever the lists say */
    uint8_t *dense;
} sparse_walk;

static tn_flat_vector index_list(tn_flat_table metadata, int type_field)
{
    static const size_t item_sizes[] = {0, sizeof(int32_t), sizeof(uint16_t), sizeof(uint8_t)};
    size_t type = (size_t)tn_flat_byte(metadata, type_field);
    if (type == 0 || type >= TN_COUNT(item_sizes))
        return tn_flat_span(metadata.file, 0, 0);
    return tn_flat_array(tn_flat_child(metadata, type_field + 1), 0, item_sizes[type]);
}

/* Which level walks each axis; block axes are numbered after the tensor's own. */
static bool read_order(tn_flat_vector order, size_t level_of[MAX_LEVELS])
{
    uint32_t seen = 0;
    for (size_t i = 0; i < order.count; i++) {
        uint64_t axis = (uint64_t)tn_flat_integer_at(order, i);
        if (axis >= order.count || (seen >> axis & 1))
            return false;
        seen |= 1U << axis;
        level_of[axis] = i;
    }
    return true;
}

static bool read_levels(sparse_walk *walk, tn_flat_table sparsity, const tn_shape *shape)
{
    tn_flat_vector order = tn_flat_array(sparsity, SPARSITY_TRAVERSAL_ORDER, sizeof(int32_t));
    tn_flat_vector blocks = tn_flat_array(sparsity, SPARSITY_BLOCK_MAP, sizeof(int32_t));
    tn_flat_vector metadata = tn_flat_tables(sparsity, SPARSITY_LEVELS);
    size_t rank = (size_t)shape->rank;
    size_t level_of[MAX_LEVELS] = {0};
    if (blocks.count > rank || order.count != rank + blocks.count || metadata.count != order.count ||
        !read_order(order, level_of))
        return false;

    walk->level_count = order.count;
    for (size_t i = 0; i < order.count; i++) {
        tn_flat_table table = tn_flat_table_at(metadata, i);
        walk->levels[i] = (level){.compressed = tn_flat_byte(table, LEVEL_IS_COMPRESSED),
                                  .size = tn_flat_int(table, LEVEL_DENSE_SIZE),
                                  .segments = index_list(table, LEVEL_SEGMENTS_TYPE),
                                  .indices = index_list(table, LEVEL_INDICES_TYPE)};
    }
    for (int axis = 0; axis < shape->rank; axis++) {
        walk->levels[level_of[axis]].size = shape->dims[axis];
        walk->levels[level_of[axis]].stride = tn_shape_product(shape, axis + 1, shape->rank);
    }
    for (size_t i = 0; i < blocks.count; i++) {
        uint64_t axis = (uint64_t)tn_flat_integer_at(blocks, i);
        level *block = &walk->levels[level_of[rank + i]];
        if (axis >= rank || block->size < 1 || walk->levels[level_of[axis]].size % block->size != 0)
            return false;
        level *outer = &walk->levels[level_of[axis]];
        block->stride = outer->stride;
        outer->stride *= block->size;
        outer->size /= block->size;
    }
    return true;
}

/* `node` counts the nodes of this level, and `offset` is the first dense element below it. */
static bool expand(sparse_walk *walk, size_t depth, int64_t node, int64_t offset)
{
    if (walk->visits_left-- <= 0)
        return false;
    if (depth == walk->level_count) {
        if (walk->values.count - walk->bytes_used < walk->element_size)
            return false;
        memcpy(walk->dense + (size_t)offset * walk->element_size, tn_flat_bytes(walk->values) + walk->bytes_used,
               walk->element_size);
        walk->bytes_used += walk->element_size;
        return true;
    }
    const level *here = &walk->levels[depth];
    int64_t first = here->compressed ? tn_flat_integer_at(here->segments, (size_t)node) : node * here->size;
    int64_t end = here->compressed ? tn_flat_integer_at(here->segments, (size_t)node + 1) : first + here->size;
    for (int64_t child = first; child < end; child++) {
        int64_t position = here->compressed ? tn_flat_integer_at(here->indices, (size_t)child) : child - first;
        if (position < 0 || position >= here->size || !expand(walk, depth + 1, child, offset + position * here->stride))
            return false;
    }
    return true;
}

tn_value *tn_tflite_sparse_constant(tn_builder *b, const tn_tflite_tensor *tensor, tn_type type, tn_flat_vector values)
{
    void *dense = NULL;
    tn_value *constant = tn_blank_constant(b, type.dtype, type.shape, &dense);
    if (!constant || tn_element_count(&type) == 0)
        return constant;
    sparse_walk walk = {.element_size = tenon_dtype_size(type.dtype),
                        .values = values,
                        .visits_left = (MAX_LEVELS + 1) * tn_element_count(&type),
                        .dense = dense};
    if (!read_levels(&walk, tn_flat_child(tensor->table, TN_TFLITE_TENSOR_SPARSITY), &type.shape) ||
        !expand(&walk, 0, 0, 0) || walk.bytes_used != values.count)
        return tn_reject(b, "the sparse layout of tensor '%s' is inconsistent", tn_tflite_name(tensor));
    return constant;
}
