/* Sizes that each run chooses.
 *
 * A size is an int64_t that is either a plain number or *open*: a token for a formula over named variables, each of
 * which has a range. So shapes and attributes hold either kind, and copying a size or comparing two for equality works
 * as usual: equal tokens are always equal sizes, and an open size is never equal to a number. C's other operators mean
 * nothing on a token, which only looks like a huge number. Use these calls, which also take plain numbers. */
#ifndef TN_GRAPH_SIZE_H
#define TN_GRAPH_SIZE_H

#include "compiler/base/error.h"

#include <stdbool.h>

/* Arithmetic saturates here. A bound that is this large is no bound. */
#define TN_UNBOUNDED ((int64_t)1 << 60)

/* The most that a variable can be where nobody has said. */
#define TN_ANY_SIZE INT32_MAX

/* Owns the formulas of a graph and its copies. Any thread may use them. */
typedef struct tn_sizes tn_sizes;

tn_sizes *tn_new_sizes(void);              /* NULL when memory runs out */
tn_sizes *tn_share_sizes(tn_sizes *sizes); /* these three take NULL */
void tn_release_sizes(tn_sizes *sizes);
/* Fails if memory or the room for formulas has run out, after which results are meaningless. */
tenon_status tn_check_sizes(const tn_sizes *sizes, tenon_error *error);

/* A plain number if the range has only one. `name` is copied. */
int64_t tn_new_variable(tn_sizes *sizes, const char *name, int64_t least, int64_t most);
size_t tn_variable_count(const tn_sizes *sizes);

bool tn_is_token(int64_t size);

static inline bool tn_is_open(int64_t size)
{
    return size > TN_UNBOUNDED && tn_is_token(size);
}

/* ---- Arithmetic. Results are simplified, and one that cannot vary is a plain number ---- */

int64_t tn_size_add(int64_t a, int64_t b);
int64_t tn_size_sub(int64_t a, int64_t b);
int64_t tn_size_mul(int64_t a, int64_t b);
int64_t tn_size_div(int64_t a, int64_t b);    /* rounds down. Where b is 0, the result may be anything */
int64_t tn_size_div_up(int64_t a, int64_t b); /* for a positive b */
int64_t tn_size_mod(int64_t a, int64_t b);
int64_t tn_size_min(int64_t a, int64_t b);
int64_t tn_size_max(int64_t a, int64_t b);

/* 1 where a < b, and else 0. */
int64_t tn_size_less(int64_t a, int64_t b);
/* `condition` is 0 or 1. */
int64_t tn_size_select(int64_t condition, int64_t if_true, int64_t if_false);

/* ---- What is known before a run. Bounds always hold, but may be loose ---- */

int64_t tn_least(int64_t size);
int64_t tn_most(int64_t size);

/* Whether it follows a variable whose most nobody has said. */
bool tn_is_unstated(int64_t size);

/* Whether a <= b in every run. */
bool tn_always_at_most(int64_t a, int64_t b);
bool tn_may_be_equal(int64_t a, int64_t b);

/* Whether a size that broadcasting meets with another may be 1 in some runs and equal to the other in the rest. Only a
 * variable may, or the largest of several: other formulas that meet must be equal, or their result would not simplify.
 */
bool tn_may_stretch(int64_t size, int64_t other);

/* ---- Looking inside ---- */

typedef enum tn_formula_kind {
    TN_FORMULA_NUMBER,   /* a */
    TN_FORMULA_VARIABLE, /* number a, counted from 0 */
    TN_FORMULA_ADD,
    TN_FORMULA_MUL,
    TN_FORMULA_DIV,
    TN_FORMULA_MIN,
    TN_FORMULA_MAX
} tn_formula_kind;

/* The last operation of a size's formula, whose operands a and b are simpler sizes. */
typedef struct tn_formula_step {
    tn_formula_kind kind;
    int64_t a, b;
    const char *name; /* of a variable */
} tn_formula_step;

tn_formula_step tn_last_step(int64_t size);

/* Numbers the open sizes of one tn_sizes densely, for side tables. Those grow as arithmetic makes new sizes. */
size_t tn_size_index(int64_t size);

/* Its number, given one for each variable. */
int64_t tn_size_at(int64_t size, const int64_t *variables);

/* Sets the flag of each variable that it depends on. */
void tn_mark_variables(int64_t size, bool *flags);

/* For messages: printf("%s", tn_size_text(size).text) gives "7", "width" or "2*floor((width + 1)/2)". A long formula
 * is cut short, and then ends in "...". */
typedef struct tn_short_text {
    char text[256];
} tn_short_text;
tn_short_text tn_size_text(int64_t size);

#endif
