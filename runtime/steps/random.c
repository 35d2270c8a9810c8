/* Random numbers. Only whole-number arithmetic and single float operations make them, so they have the same bits on
 * every CPU. docs/bundle-format.md defines them. */
#include "runtime/steps/step.h"

#include <math.h>
#include <string.h>

/* The increment and the mixing function of SplitMix64. */
#define RANDOM_STRIDE 0x9E3779B97F4A7C15U

static uint64_t mix_bits(uint64_t x)
{
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9U;
    x = (x ^ x >> 27) * 0x94D049BB133111EBU;
    return x ^ x >> 31;
}

/* -2 ln(k / 2^24), for k from 1 to 2^24. With k = m 2^e and m near 1, ln m is 2 atanh((m - 1) / (m + 1)). */
static float squared_radius(int32_t k)
{
    const uint32_t root_half = 0x3F3504F3, fraction = 0x7FFFFF;
    float m = (float)k;
    uint32_t bits;
    memcpy(&bits, &m, sizeof bits);
    int32_t e = (int32_t)((bits - root_half) >> 23);
    bits = ((bits - root_half) & fraction) + root_half;
    memcpy(&m, &bits, sizeof m);
    float t = (m - 1) / (m + 1), u = t * t;
    return (float)(24 - e) * 1.38629436F - t * (4 + u * (4.0F / 3 + u * (0.8F + u * (4.0F / 7 + u * (4.0F / 9)))));
}

/* Box and Muller's method. The angle is whole quarter turns and a rest of at most an eighth of a turn either way. */
static void make_normal_pair(int32_t first, int32_t second, float *pair)
{
    float radius = sqrtf(squared_radius(first + 1));
    float a = (float)((second & 0x3FFFFF) - 0x200000) * (1.57079633F * 0x1p-22F), u = a * a;
    float sine = a + a * u * (-1.0F / 6 + u * (1.0F / 120 + u * (-1.0F / 5040 + u * (1.0F / 362880))));
    float cosine = 1 + u * (-0.5F + u * (1.0F / 24 + u * (-1.0F / 720 + u * (1.0F / 40320))));
    const float turned[] = {sine, cosine, -sine, -cosine, sine};
    pair[0] = radius * turned[(second >> 22) + 1];
    pair[1] = radius * turned[second >> 22];
}

static void check_random(const void *record, tn_checker *c)
{
    const tn_random_step *s = record;
    tn_require(c, s->normal <= 1, "its distribution is unknown");
    tn_check_dense(c, s->stream, TN_READ, sizeof(uint64_t), 1);
    tn_check_dense(c, s->position, TN_WRITE, sizeof(uint64_t), 1);
    tn_check_dense(c, s->y, TN_WRITE, sizeof(float), s->count);
    c->found.other_cost = tn_times(s->count, TN_COST_SCALAR);
}

static const char *run_random(const void *record, const tn_task *task)
{
    const tn_random_step *s = record;
    uint64_t *position = tn_at(task, s->position);
    *position += RANDOM_STRIDE;
    uint64_t counter = mix_bits(mix_bits(*position) + *(const uint64_t *)tn_at(task, s->stream));
    float *y = tn_at(task, s->y);
    for (size_t i = 0; i < s->count; i += 2) {
        counter += RANDOM_STRIDE;
        uint64_t bits = mix_bits(counter);
        int32_t first = (int32_t)(bits >> 40), second = (int32_t)(bits >> 8 & 0xFFFFFF);
        float pair[] = {(float)first * 0x1p-24F, (float)second * 0x1p-24F};
        if (s->normal)
            make_normal_pair(first, second, pair);
        y[i] = pair[0];
        if (i + 1 < s->count)
            y[i + 1] = pair[1];
    }
    return NULL;
}

TN_DEFINE_STEP_CLASS(random);
