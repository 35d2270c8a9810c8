#include "runtime/steps/step.h"

/* Requires elements [low, high] around `first` to lie in its buffer. */
static void check_reach(tn_checker *c, tn_ref first, tn_access access, size_t element_bytes, int64_t low, int64_t high)
{
    if (!tn_require(c, first.buffer && first.buffer < c->buffer_count, "an operand names no buffer") ||
        !tn_require(c, element_bytes && (c->has_bounds || first.offset % element_bytes == 0),
                    "an operand is misaligned or has no type"))
        return;
    tn_require(c, access != TN_UNUSED, "it has an operand that it does not use");
    tn_require_of_sizes(c, high - low <= TN_MAX_ELEMENTS, TN_TOO_LARGE);
    const tn_buffer_record *buffer = &c->buffers[first.buffer];
    int64_t start = (int64_t)(first.offset / element_bytes), size = (int64_t)(buffer->bytes / element_bytes);
    bool written = access == TN_WRITE || access == TN_WRITE_OPTIONAL;
    tn_require_of_sizes(c, start + low >= 0 && start + high < size, "an operand reaches outside its buffer");
    tn_require(c, !written || buffer->space != TN_SPACE_WEIGHTS, "it writes to the weights");
    if (c->touched)
        c->touched(c->user, first.buffer, written);
}

static bool is_absent(tn_ref first, tn_access access)
{
    return !first.buffer && access != TN_READ && access != TN_WRITE;
}

static bool check_count(tn_checker *c, uint64_t count)
{
    return tn_require(c, count >= 1, "an operand is empty") &&
           tn_require_of_sizes(c, count <= TN_MAX_ELEMENTS, TN_TOO_LARGE);
}

void tn_check_dense(tn_checker *c, tn_ref first, tn_access access, size_t element_bytes, uint64_t count)
{
    if (!is_absent(first, access) && check_count(c, count))
        check_reach(c, first, access, element_bytes, 0, (int64_t)count - 1);
}

static uint64_t product_of(size_t rank, const uint32_t *dims)
{
    uint64_t count = 1;
    for (size_t axis = 0; axis < rank; axis++)
        count = tn_times(count, dims[axis]);
    return count;
}

void tn_check_strided(tn_checker *c, tn_ref first, tn_access access, size_t element_bytes, size_t rank,
                      const uint32_t *dims, const int32_t *strides)
{
    if (is_absent(first, access) || !check_count(c, product_of(rank, dims)))
        return;
    /* The sizes less 1 add up to less than their product, so these sums stay below 2^62. */
    int64_t low = 0, high = 0;
    for (size_t axis = 0; axis < rank && !c->has_bounds; axis++)
        *(strides[axis] < 0 ? &low : &high) += ((int64_t)dims[axis] - 1) * strides[axis];
    /* Otherwise a step could spend minutes on a result of a few bytes. */
    bool fits = product_of(rank, dims) <= (uint64_t)(high - low) + 1;
    if (tn_require_of_sizes(c, fits || (access != TN_WRITE && access != TN_WRITE_OPTIONAL),
                            "it writes an element twice"))
        check_reach(c, first, access, element_bytes, low, high);
}

void tn_check_operand(tn_checker *c, const tn_extent *extent, const tn_operand *operand, tn_access access,
                      size_t element_bytes)
{
    tn_check_strided(c, operand->first, access, element_bytes, extent->rank, extent->dims, operand->strides);
}

bool tn_check_extent(tn_checker *c, const tn_extent *extent)
{
    return tn_require(c, extent->rank >= 2 && extent->rank <= TENON_MAX_RANK, "its rank is out of range");
}

void tn_check_compact_weights(tn_checker *c, const tn_compact_weights *w, uint32_t format, uint64_t filters,
                              uint64_t filter_bytes, uint64_t blocks)
{
    bool scaled = format == TN_FORMAT_INT8 || format == TN_FORMAT_INT4;
    tn_require(c, scaled || format == TN_FORMAT_FLOAT16 || format == TN_FORMAT_FLOAT32,
               "its weights' format is unknown");
    tn_check_dense(c, w->weights, TN_READ, sizeof(uint32_t), tn_times(filters, filter_bytes) / sizeof(uint32_t));
    tn_check_dense(c, w->scales, scaled ? TN_READ : TN_UNUSED, sizeof(float), tn_times(filters, blocks));
    tn_check_dense(c, w->zeros, scaled ? TN_READ_OPTIONAL : TN_UNUSED, 1, tn_times(filters, blocks));
}

uint64_t tn_extent_count(const tn_extent *extent, size_t left_out)
{
    return product_of(extent->rank - left_out, extent->dims);
}

void tn_set_work(tn_checker *c, uint64_t rows, uint64_t columns, uint64_t cost)
{
    c->found.rows = (uint32_t)rows;
    c->found.columns = (uint32_t)columns;
    *(rows > 1 || columns > TN_PANEL ? &c->found.cost : &c->found.other_cost) += cost;
}

#define LIST_VECTOR_KERNEL(name, value) [TN_FN_##name] = TN_KERNEL_VECTOR_##name,

tn_signature tn_map_signature(uint32_t function)
{
    static const uint16_t kernels[TN_FN_COUNT] = {TN_FUNCTIONS(TN_SKIP, TN_SKIP, TN_SKIP, LIST_VECTOR_KERNEL)};
    static const uint8_t bytes[TN_QUANTIZED_END - TN_BYTES_QUANTIZE][3] = {
        {4, 0, 1}, {1, 0, 4}, {1, 0, 1}, {1, 0, 1}, {1, 1, 1}, {1, 1, 1}, {4, 4, 1}, {1, 4, 1}, {4, 0, 2}, {2, 0, 4}};
    const uint8_t size = sizeof(float);
    if (function < TN_FN_COUNT)
        return (tn_signature){kernels[function], (uint16_t)tn_operand_count(function), size, size, size, 0};
    if (function < TN_BYTES_QUANTIZE || function >= TN_QUANTIZED_END)
        return (tn_signature){TN_NO_KERNEL, 0, 0, 0, 0, 0};
    const uint8_t *own = bytes[function - TN_BYTES_QUANTIZE];
    return (tn_signature){
        (uint16_t)(TN_KERNEL_BYTES_QUANTIZE + function - TN_BYTES_QUANTIZE), own[1] ? 2 : 1, own[0], own[1], own[2], 0};
}

void tn_use_activation(tn_checker *c, const tn_call *activation)
{
    tn_signature takes = tn_map_signature(activation->function);
    tn_require(c, activation->function < TN_FN_COUNT && takes.kernel && takes.inputs == 1, "its activation is unknown");
    tn_use_kernel(c, activation->function == TN_FN_IDENTITY ? TN_NO_KERNEL : takes.kernel);
}
