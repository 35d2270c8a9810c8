/* Random operands for compiled tests, lying in memory in every way that lowering can meet. */
#ifndef TN_TEST_OPERANDS_H
#define TN_TEST_OPERANDS_H

#include "tests/unit/support/compiled.h"

typedef struct number_range {
    double low, high;
    bool whole;     /* floats too are whole numbers, so that ties are common */
    bool nonzero;   /* 1 stands in for 0 */
    double extreme; /* the chance of a NaN, an infinity, or a number at the edge of some type */
} number_range;

/* Floats from [-1, 1]; integers from [-100, 100], which wrap in an unsigned type. */
#define SMALL ((number_range){0})

/* Defines a cmocka test that checks a graph for each of `count` seeds. The body that follows builds it in `t`. */
#define SEEDED_TEST(name, count)                                                                                       \
    static void build_##name(compiled_test *t);                                                                        \
    static void name(void **state)                                                                                     \
    {                                                                                                                  \
        (void)state;                                                                                                   \
        check_seeds(count, build_##name);                                                                              \
    }                                                                                                                  \
    static void build_##name(compiled_test *t)

#define DTYPE_COUNT 12
extern const tenon_dtype all_dtypes[DTYPE_COUNT]; /* the three floats first, and bool last */

int pick(compiled_test *t, int low, int high); /* both included */
bool one_in(compiled_test *t, int count);
tenon_dtype any_dtype(compiled_test *t);     /* float32 half of the time */
tenon_dtype numeric_dtype(compiled_test *t); /* the same, without bool */

/* One axis may be up to `longest`, and the others are short. */
tn_shape random_shape(compiled_test *t, int rank, int longest);

/* A shape that broadcasts to `shape`. */
tn_shape narrower_shape(compiled_test *t, tn_shape shape);

void *random_elements(compiled_test *t, const tn_type *type, number_range range);

/* A new input of the graph. */
tn_value *dense_input(compiled_test *t, tenon_dtype dtype, tn_shape shape, number_range range);

/* A view of a new input: perhaps transposed, sliced, reversed or broadcast. */
tn_value *strided_input(compiled_test *t, tenon_dtype dtype, tn_shape shape, number_range range);
tn_value *strided_floats(compiled_test *t, tn_shape shape);

/* A constant or a strided input. */
tn_value *any_operand(compiled_test *t, tenon_dtype dtype, tn_shape shape, number_range range);
tn_value *optional_floats(compiled_test *t, tn_shape shape); /* or NULL */

void plain_output(compiled_test *t, tn_value *value);

/* Makes the value part of an output: perhaps of a concatenation or a pad. */
void placed_output(compiled_test *t, tn_value *value);

/* A continuous function that has a vector kernel. */
tn_elementwise_attrs random_activation(compiled_test *t);

/* Perhaps a residual, a clamp, a PReLU and an activation, in that order. */
tn_value *random_epilogue(compiled_test *t, tn_value *x, int channel_axis);

#endif
