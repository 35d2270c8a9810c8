/* Compiles a graph, runs it in every way that this machine can, and compares the results with the evaluator's. */
#ifndef TN_TEST_COMPILED_H
#define TN_TEST_COMPILED_H

#include "compiler/backend/lower/lower.h"
#include "compiler/backend/plan/plan.h"
#include "tests/unit/support/random_graph.h"
#include "tests/unit/support/test.h"

#define MAX_TEST_PORTS 64
#define MAX_TEST_VARIABLES 256

/* A float may differ by relative * |expected| + absolute + overall * (the largest finite magnitude in its tensor).
 * Other types must be equal. */
typedef struct float_tolerance {
    double relative, absolute, overall;
} float_tolerance;

#define EXACT ((float_tolerance){0})

typedef struct compiled_test {
    int seed;
    test_random random;
    tn_graph graph;
    tn_builder builder;
    tn_builder *b;
    tenon_error error;
    tn_arena arena;
    void *inputs[MAX_TEST_PORTS];          /* those left NULL are filled with small numbers */
    int64_t variables[MAX_TEST_VARIABLES]; /* for the open sizes: see open_size */
    float_tolerance tolerance;             /* at first, one that suits float32 sums of small numbers */
    bool optimize;
    tn_goal goal;
    const char *run_failure; /* if set, the evaluator and every run must fail, the runs with these words */
    tn_program program;      /* set by check_compiled */
} compiled_test;

void begin_compiled_test(compiled_test *t, int seed);
void end_compiled_test(compiled_test *t);

/* A new variable, for the shapes of inputs. The test runs with it at `actual`. */
int64_t open_size(compiled_test *t, int64_t least, int64_t most, int64_t actual);

/* Runs on each instruction set: through the public interface on 1, 2 and 3 threads, and step by step with each buffer
 * allocated apart, where a sanitizer sees any stray touch. All must give the same bits. A stateful graph runs thrice.
 */
void check_compiled(compiled_test *t);

/* After check_compiled, which also does this for the other of speed and memory: requires the plan for another goal to
 * give the same bits, and returns its arena's size. */
uint64_t check_goal(compiled_test *t, tn_goal goal);

/* Begins, builds, checks and ends one test for each seed from 0 to count - 1. */
void check_seeds(int count, void (*build)(compiled_test *t));

/* Lowers the graph into t->program. */
void lower_test_graph(compiled_test *t);

/* The back end's stages, which leave the graph for another goal. */
tenon_status make_program(tn_graph *graph, tn_goal goal, tn_program *program, tenon_error *error);

#endif
