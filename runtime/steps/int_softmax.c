#include "runtime/steps/classes.h"

static void check_int_softmax(const void *record, tn_checker *c)
{
    const tn_int_softmax_step *s = record;
    uint64_t count = tn_times(s->rows, s->size);
    tn_check_dense(c, s->x, TN_READ, 1, count);
    tn_check_dense(c, s->y, TN_WRITE, sizeof(float), count);
    tn_check_dense(c, s->powers, TN_READ, sizeof(uint32_t), 256);
    tn_set_cost(c, s->rows, tn_times(count, TN_COST_SCALAR / 2));
    c->quantized = true;
}

static const char *run_int_softmax(const void *record, const tn_task *task)
{
    const tn_int_softmax_step *s = record;
    const uint32_t *powers = tn_at(task, s->powers);
    size_t size = s->size;
    tn_range rows = tn_share(task, s->rows, 1);
    for (size_t row = rows.first; row < rows.end; row++) {
        const uint8_t *x = (const uint8_t *)tn_at(task, s->x) + row * size;
        float *y = (float *)tn_at(task, s->y) + row * size;
        uint8_t largest = 0;
        for (size_t i = 0; i < size; i++)
            largest = x[i] > largest ? x[i] : largest;
        uint64_t sum = 0;
        for (size_t i = 0; i < size; i++)
            sum += powers[(uint8_t)(largest - x[i])];
        float factor = 1 / (float)sum;
        for (size_t i = 0; i < size; i++)
            y[i] = (float)powers[(uint8_t)(largest - x[i])] * factor;
    }
    return NULL;
}

TN_DEFINE_STEP_CLASS(int_softmax);
