/* Seeded random numbers that are the same on every machine. */
#ifndef TN_TEST_RANDOM_H
#define TN_TEST_RANDOM_H

#include <stdbool.h>
#include <stdint.h>

typedef struct test_random {
    uint64_t state; /* the seed, at first */
} test_random;

uint64_t random_bits(test_random *random);
int random_int(test_random *random, int low, int high); /* both included */
double random_real(test_random *random, double low, double high);
bool random_chance(test_random *random, double probability);

#endif
