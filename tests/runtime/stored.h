/* The bundles of tests/bundles/, and the stored inputs and outputs of their models. */
#ifndef TN_TEST_STORED_H
#define TN_TEST_STORED_H

#include "tenon/runtime.h"
#include "tests/unit/support/test.h"

#include <stdbool.h>

enum {
    FEATURES_ID = 1,
    HEAD_ID,
    ASSORTED_ID,
    DETECTOR_ID,
    INT8_ID,
    STATEFUL_ID,
    NARROW_ID,
    FUNCTIONS_ID,
    END_ID
};

typedef struct stored_file {
    _Alignas(64) uint8_t data[256 << 10];
    size_t size;
} stored_file;

typedef struct stored_bundle {
    const char *name;
    bool compressed;
    const char *key;
    size_t key_bytes, model_count;
} stored_bundle;

#define STORED_BUNDLE_COUNT 7
extern const stored_bundle stored_bundles[STORED_BUNDLE_COUNT]; /* the first is plain, and has models 1 to 6 */

/* Whether this build has the libraries for it. */
bool can_unpack(const stored_bundle *stored);

void read_stored(const char *name, stored_file *file);
void read_case(uint32_t id, stored_file *file);

/* Resets a model, and compares each run of its case. It allocates nothing, and any thread may call it. */
bool gives_stored_outputs(tenon_instance *instance, const tenon_model *model, const stored_file *its_case);

#endif
