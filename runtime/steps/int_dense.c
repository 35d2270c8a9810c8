#include "runtime/steps/classes.h"

static void check_int_dense(const void *record, tn_checker *c)
{
    const tn_int_dense_step *s = record;
    c->multiply_adds = tn_times(s->outputs, s->depth);
    tn_check_dense(c, s->x, TN_READ, 1, s->depth);
    tn_check_dense(c, s->y, TN_WRITE, sizeof(float), s->outputs);
    tn_check_dense(c, s->weights, TN_READ, 1, c->multiply_adds);
    tn_check_dense(c, s->bias, TN_READ, sizeof(int32_t), s->outputs);
    tn_check_dense(c, s->multipliers, TN_READ, sizeof(float), s->outputs);
    tn_set_cost(c, s->outputs, tn_times(c->multiply_adds, TN_COST_MOVE));
    c->quantized = true;
}

/* Modulo 2^32, as in the tiles. */
static uint32_t dot_bytes(const uint8_t *x, const int8_t *weights, size_t depth)
{
    uint32_t sum = 0;
    for (const uint8_t *end = x + depth - depth % 4; x != end; x += 4, weights += 4)
        sum += (uint32_t)(x[0] * weights[0] + x[1] * weights[1] + x[2] * weights[2] + x[3] * weights[3]);
    for (size_t k = 0; k < depth % 4; k++)
        sum += (uint32_t)(x[k] * weights[k]);
    return sum;
}

static const char *run_int_dense(const void *record, const tn_task *task)
{
    const tn_int_dense_step *s = record;
    const int8_t *weights = tn_at(task, s->weights);
    const uint32_t *bias = tn_at(task, s->bias);
    const float *multipliers = tn_at(task, s->multipliers);
    float *y = tn_at(task, s->y);
    tn_range outputs = tn_share(task, s->outputs, 1);
    for (size_t n = outputs.first; n < outputs.end; n++) {
        uint32_t sum = bias[n] + dot_bytes(tn_at(task, s->x), weights + n * s->depth, s->depth);
        y[n] = (float)(int32_t)sum * multipliers[n];
    }
    return NULL;
}

TN_DEFINE_STEP_CLASS(int_dense);
