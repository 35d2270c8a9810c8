#include "compiler/graph/compose.h"
#include "compiler/transform/quantize/fit.h"

#include <math.h>

enum {
    LANES = 16,               /* partial sums that are kept side by side, so that the loop vectorises */
    WORTH_COMPILING = 1 << 20 /* multiply-adds */
};

float tn_dot_floats(const float *a, const float *b, int64_t count)
{
    float sums[LANES] = {0}, total = 0;
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            sums[lane] += a[i + lane] * b[i + lane];
    for (; i < count; i++)
        total += a[i] * b[i];
    for (int lane = 0; lane < LANES; lane++)
        total += sums[lane];
    return total;
}

void tn_add_multiple(float *restrict y, float factor, const float *restrict x, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        y[i] += factor * x[i];
}

/* As a pointwise convolution, whose filters are the rows of b as they lie. */
static tenon_status open_product(const tn_quantizer *q, const float *b, int64_t m, int64_t n, int64_t k,
                                 tn_probe **probe)
{
    tn_graph graph = {.limits.cancelled = q->graph->limits.cancelled};
    tn_builder builder = {.graph = &graph, .error = q->error};
    tn_conv_attrs conv = {tn_unit_window(1, true), 1};
    tn_value *x = tn_add_input(&builder, "", (tn_type){.dtype = TENON_FLOAT32, .shape = TN_SHAPE(1, m, k)});
    tn_value *filters = tn_constant(&builder, TENON_FLOAT32, TN_SHAPE(n, k, 1), b);
    tn_add_output(&builder, "", tn_conv(&builder, x, filters, NULL, &conv));
    tenon_status status = tn_builder_finish(&builder);
    if (status == TENON_OK)
        status = q->host->open(&graph, NULL, 0, NULL, probe, q->error);
    tn_graph_free(&graph);
    return status;
}

tenon_status tn_multiply_rows(const tn_quantizer *q, const float *a, const float *b, int64_t m, int64_t n, int64_t k,
                              float *result)
{
    if (m * n * k < WORTH_COMPILING) {
        for (int64_t i = 0; i < m; i++)
            for (int64_t j = 0; j < n; j++)
                result[i * n + j] = tn_dot_floats(a + i * k, b + j * k, k);
        return TENON_OK;
    }
    tn_probe *probe = NULL;
    tenon_status status = open_product(q, b, m, n, k, &probe);
    if (status == TENON_OK)
        status = q->host->run(probe, NULL, (const void *[]){a}, q->error);
    if (status == TENON_OK)
        memcpy(result, q->host->value(probe, 0), (size_t)(m * n) * sizeof *result);
    q->host->close(probe);
    return status;
}

void tn_cholesky(float *matrix, int64_t size, float damping)
{
    for (int64_t i = 0; i < size; i++) {
        float *row = matrix + i * size;
        for (int64_t j = 0; j < i; j++)
            row[j] = (row[j] - tn_dot_floats(row, matrix + j * size, j)) / matrix[j * size + j];
        /* Only rounding could take a pivot below the damping. */
        row[i] = sqrtf(fmaxf(row[i] - tn_dot_floats(row, row, i), 0) + damping);
    }
}
