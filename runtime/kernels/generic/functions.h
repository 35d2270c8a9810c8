/* Elementary functions on vectors, to within a few units in the last place, without libm. */
#ifndef TN_KERNELS_GENERIC_FUNCTIONS_H
#define TN_KERNELS_GENERIC_FUNCTIONS_H

#include "runtime/kernels/generic/vector.h"

/* Highest power first. */
TN_SPECIALIZED vf vf_polynomial(vf x, const float *coefficients, int count)
{
    vf sum = vf_all(coefficients[0]);
    TN_UNROLL
    for (int i = 1; i < count; i++)
        sum = vf_fma(sum, x, vf_all(coefficients[i]));
    return sum;
}

/* The whole n for which x = n ln 2 + r leaves the least r. */
TN_SPECIALIZED vf vf_doublings(vf x)
{
    const vf rounder = vf_all(0x1.8p23F); /* leaves no bits for a fraction */
    return vf_fma(x, vf_all(1.44269504F), rounder) - rounder;
}

/* That r. ln 2 is in two parts, the first short enough for its product to be exact. */
TN_SPECIALIZED vf vf_beyond_doublings(vf x, vf n)
{
    return vf_fma(n, vf_all(2.12194440e-4F), vf_fma(n, vf_all(-0.693359375F), x));
}

/* Gives exp(r) - 1, for the same r and n. */
TN_SPECIALIZED vf vf_reduced_exp(vf x, vf *n)
{
    static const float taylor[] = {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F};
    *n = vf_doublings(x);
    vf r = vf_beyond_doublings(x, *n);
    return vf_fma(r * r, vf_polynomial(r, taylor, 5), r);
}

/* Exactly 0 far to the left. */
TN_SPECIALIZED vf vf_exp_of_negative(vf x)
{
    vf n, fraction = vf_reduced_exp(vf_max(vf_all(-88), x), &n), power = vf_power_of_2(n);
    return vf_fma(fraction, power, power);
}

TN_SPECIALIZED vf vf_exp(vf x)
{
    vf n, fraction = vf_reduced_exp(vf_clamp(x, -104, 89), &n);
    /* Two factors reach both ends of the range, and overflow where they should. */
    vf part = vf_clamp(n, -100, 100);
    return (fraction + vf_all(1)) * vf_power_of_2(part) * vf_power_of_2(n - part);
}

/* exp(min(x, 0)) - 1, without the cancellation near 0. */
TN_SPECIALIZED vf vf_expm1_of_negative(vf x)
{
    vf n, fraction = vf_reduced_exp(vf_clamp(x, -87, 0), &n), power = vf_power_of_2(n);
    return vf_fma(fraction, power, power - vf_all(1));
}

#define MOST_TOGETHER 4 /* a sigmoid or a GELU is one long chain, so several vectors go through it together */

/* The sigmoid is exactly 0 far to the left. With x = n ln 2 + r, exp(r) is (even + odd) / (even - odd) within 4.4e-7,
 * and that division merges with the sigmoid's own. */
TN_SPECIALIZED void vf_sigmoids(vf *x, int count)
{
    vf n[MOST_TOGETHER], falling[MOST_TOGETHER];
    TN_UNROLL
    for (int i = 0; i < count; i++) {
        x[i] = vf_clamp(x[i], -88, 80);
        n[i] = vf_doublings(x[i]);
    }
    TN_UNROLL
    for (int i = 0; i < count; i++) {
#ifdef FMA_ROUNDS_TWICE
        x[i] = vf_beyond_doublings(x[i], n[i]);
#else
        x[i] = vf_fma(n[i], vf_all(-0.693147181F), x[i]); /* with one rounding, ln 2 in one part is near enough */
#endif
        n[i] = vf_power_of_2(n[i]);
    }
    TN_UNROLL
    for (int i = 0; i < count; i++) {
        const vf even = vf_fma(x[i], x[i], vf_all(12.0301326F)), odd = x[i] * vf_all(6.01502866F);
        x[i] = n[i] * (even + odd);
        falling[i] = even - odd;
    }
    TN_UNROLL
    for (int i = 0; i < count; i++)
        x[i] /= x[i] + falling[i];
}

TN_SPECIALIZED vf vf_gated(vf numerator, vf x)
{
    vf_sigmoids(&x, 1);
    return numerator * x;
}

TN_SPECIALIZED vf vf_tanh(vf x)
{
    vf t = vf_expm1_of_negative(vf_abs(x) * vf_all(-2));
    vf negative = t / (t + vf_all(2));
    return vf_if_less(x, vf_all(0), negative, vf_abs(negative));
}

/* erfc(x) for x >= 0, within 1.5e-7: Abramowitz and Stegun 7.1.26. */
TN_SPECIALIZED vf vf_erfc(vf x)
{
    static const float series[] = {1.061405429F, -1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F};
    vf t = vf_all(1) / vf_fma(x, vf_all(0.3275911F), vf_all(1));
    return t * vf_polynomial(t, series, 5) * vf_exp_of_negative(-(x * x));
}

TN_SPECIALIZED vf vf_erf(vf x)
{
    /* Near 0, where an absolute bound is not enough, the Taylor series takes over. */
    static const float taylor[] = {-1.0F / 1320, 1.0F / 216, -1.0F / 42, 0.1F, -1.0F / 3, 1};
    vf near = x * vf_all(1.12837917F) * vf_polynomial(x * x, taylor, 6);
    vf far = vf_all(1) - vf_erfc(vf_abs(x));
    return vf_if_less(vf_abs(x), vf_all(0.5F), near, vf_if_less(x, vf_all(0), -far, far));
}

/* The normal distribution's tail beyond a is 1 / (2 (1 + q)^16), where q is a polynomial in a. The result
 * is within about 4e-7, which far to the left is an absolute bound only. */
TN_SPECIALIZED void vf_gelus(vf *x, int count)
{
    static const float series[] = {5.88583101e-06F, 4.52763127e-05F, 4.72215061e-05F,
                                   0.00326752908F,  0.0211455196F,   0.0498667396F};
    vf a[MOST_TOGETHER], q[MOST_TOGETHER];
    TN_UNROLL
    for (int i = 0; i < count; i++) {
        a[i] = vf_abs(vf_min(vf_all(1e30F), x[i]));
        q[i] = a[i] * vf_polynomial(a[i], series, 6);
    }
    TN_UNROLL
    for (int i = 0; i < count; i++)
        q[i] *= q[i] + vf_all(2); /* squares 1 + q, without rounding q away */
    TN_UNROLL
    for (int i = 0; i < count; i++)
        q[i] = vf_fma(q[i], q[i] + vf_all(2), vf_all(1));
    TN_UNROLL
    for (int i = 0; i < count; i++)
        q[i] *= q[i];
    TN_UNROLL
    for (int i = 0; i < count; i++)
        x[i] = vf_max(vf_all(0), x[i]) - a[i] / (q[i] * (q[i] + q[i]));
}

TN_SPECIALIZED vf vf_gelu(vf x)
{
    vf_gelus(&x, 1);
    return x;
}

TN_SPECIALIZED vf vf_softplus(vf x)
{
    /* log(1 + e) = 2 atanh(s) with s = e / (e + 2), which is at most 1/3. */
    static const float series[] = {2.0F / 13, 2.0F / 11, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3, 2};
    vf e = vf_exp_of_negative(-vf_abs(x)), s = e / (e + vf_all(2));
    return vf_fma(s, vf_polynomial(s * s, series, 7), vf_max(vf_all(0), x));
}

#endif
