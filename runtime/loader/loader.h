/* The runtime's handles, as the files of this folder share them. */
#ifndef TN_LOADER_LOADER_H
#define TN_LOADER_LOADER_H

#include "runtime/format/failure.h"
#include "runtime/kernels/instruction_sets.h"
#include "runtime/platform/platform.h"
#include "runtime/platform/pool.h"
#include "runtime/steps/classes.h"
#include "tenon/runtime.h"

typedef struct tn_loaded_port {
    tenon_port port;
    tenon_preprocess preprocess;
    tn_ref data, sizes;
    const uint32_t *class_names;
    bool is_only_read; /* an input that has a buffer to itself, and that a run can read where the caller holds it */
} tn_loaded_port;

#define TN_LENT_INPUTS 8 /* any later ones are copied */

struct tenon_model {
    tenon_model_info info;
    const tenon_bundle *bundle;
    const tn_model_record *record;
    const tn_buffer_record *buffers;
    const tn_state_record *states;
    const char *strings;
    const uint32_t *text_counts, *texts; /* see TN_MODEL_TEXTS; NULL without it */
    bool is_open;                        /* see TN_MODEL_OPEN_SIZES */
    tn_loaded_port *inputs, *outputs;
    const tn_step *steps; /* one record after another: in the bundle, or in the handle if they were migrated */
    size_t step_bytes;
    size_t scratch_bytes;
    bool needs_workspace;
    uint64_t prepared_bytes; /* steps may share their weights, so the file's size does not bound it */
};

struct tenon_bundle {
    tenon_bundle_info info; /* of the file as it was given */
    const uint8_t *data;    /* the plain bundle */
    size_t size;
    const uint8_t *weights;
    size_t weight_bytes;
    tenon_model *models;
    size_t model_count;
    tn_pages file; /* these two are given back on closing; either may be empty */
    void *allocation;
};

/* A model as one instance runs it. */
typedef struct tn_prepared_model {
    uint8_t **buffers;
    tn_scheduled_step *steps;
    size_t *input_bytes; /* of an open model's inputs that have bounded axes, at their present shapes */
    uint64_t seed;
} tn_prepared_model;

#define TN_NO_SHAPE SIZE_MAX

struct tenon_instance {
    const tenon_bundle *bundle;
    const tn_instruction_set *isa;
    uint64_t max_work; /* of a run */
    tn_thread_pool *pool;
    tn_prepared_model *models;
    uint8_t *scratch;
    size_t scratch_stride; /* between threads */
    uint8_t *workspaces;   /* one for each thread, or NULL */
    const uint8_t *end;    /* of its memory, which starts with itself */
    void *allocation;
    void (*watcher)(void *user, const tn_watch_step *step, const float *values); /* or NULL */
    void *watcher_user;
};

/* Checks the lists of texts that start at this offset, once the model's strings and ports are loaded. */
void tn_load_texts(tenon_model *model, tn_checker *c, uint64_t offset);

static inline bool tn_belongs(const tenon_instance *instance, const tenon_model *model)
{
    return instance && model && model->bundle == instance->bundle;
}

static inline tenon_status tn_refuse_stranger(tenon_error *error)
{
    return tn_runtime_fail(error, TENON_BAD_ARGUMENT,
                           "the model is not from the bundle that the instance was created for");
}

static inline tn_prepared_model *tn_prepared_of(const tenon_instance *instance, const tenon_model *model)
{
    return &instance->models[model - instance->bundle->models];
}

static inline void *tn_locate_ref(const tenon_instance *instance, const tenon_model *model, tn_ref ref)
{
    return tn_prepared_of(instance, model)->buffers[ref.buffer] + ref.offset;
}

/* TN_NO_SHAPE until an open input has one. */
static inline size_t tn_input_bytes(const tenon_instance *instance, const tenon_model *model, size_t index)
{
    const tenon_port *port = &model->inputs[index].port;
    return port->bounded_axes ? tn_prepared_of(instance, model)->input_bytes[index] : port->bytes;
}

tenon_status tn_require_input_shapes(const tenon_instance *instance, const tenon_model *model, tenon_error *error);

/* Of a sizes step that has just failed. */
void tn_describe_unmet_size(const tenon_instance *instance, const tenon_model *model, const tn_sizes_step *s,
                            tenon_error *error);

/* Adds the shapes and the ranges of the open inputs to the end of a message. */
void tn_append_input_shapes(const tenon_instance *instance, const tenon_model *model, tenon_error *error);

/* Hands out aligned pieces of one block of memory. Without a block it only adds up their sizes, so one function can
 * both measure a layout and make it. */
typedef struct tn_bump_allocator {
    uint8_t *memory;
    uint64_t used;
} tn_bump_allocator;

void *tn_bump_allocate(tn_bump_allocator *allocator, uint64_t count, size_t item_bytes);

/* The size of a block that holds all that was allocated, at any alignment; SIZE_MAX if no block can. */
size_t tn_bump_bytes(const tn_bump_allocator *allocator);

/* Starts an allocator on zeroed memory: the caller's, or else a new *allocation. */
tenon_status tn_provide_memory(void *given, size_t given_bytes, size_t needed_bytes, tn_bump_allocator *allocator,
                               void **allocation, tenon_error *error);

/* Copies the fields of a caller's options that both its release and this one have; the rest stay zero. `given` may be
 * NULL. */
tenon_status tn_read_options(const void *given, void *options, size_t size, tenon_error *error);

/* Whether a span of the file, of items of this size, is aligned and lies within it. */
bool tn_span_fits(tn_span span, size_t item_bytes, size_t file_bytes);

/* Checks all that the header says, but not the checksum. */
tenon_status tn_check_header(const void *data, size_t size, tenon_error *error);

/* The size of a bundle that has passed that check, once it is unpacked. */
uint64_t tn_plain_bytes(const tn_bundle_header *header);
tenon_status tn_check_plain_bytes(uint64_t bytes, const tenon_open_options *options, tenon_error *error);

/* Whether this build and these options have what the bundle needs. */
tenon_status tn_check_unpackable(const tenon_bundle_info *info, const tenon_open_options *options, tenon_error *error);

/* Fills `plain` from a bundle that has passed those checks. `work` is NULL, for the heap, or tn_unpacking_bytes. */
tenon_status tn_unpack(const tn_packed_header *head, const tenon_open_options *options, void *work, uint8_t *plain,
                       tenon_error *error);
size_t tn_unpacking_bytes(const tn_packed_header *head);

/* False if the pieces are damaged. `work` is tn_decompression_bytes, aligned. */
bool tn_decompress(const uint8_t *pieces, size_t size, uint8_t *plain, size_t plain_bytes, uint8_t *work);
size_t tn_decompression_bytes(void);

bool tn_is_zero(const void *data, size_t size);

/* Zeroes memory even if nothing reads it again. */
void tn_wipe(void *data, size_t size);

/* Converts the steps of a format 1 model to the current records, and returns their size. If `steps` is NULL it only
 * measures. It stops at a damaged step, so that the model's check finds the list cut short. It also sets
 * `reproducible`, which format 1 implies for any model with an integer step. */
uint64_t tn_migrate_steps(const uint8_t *bundle, const tn_model_record *model, void *steps, bool *reproducible);

/* The most that tn_migrate_steps can return for all the models of a packed bundle together. */
uint64_t tn_most_migrated_bytes(const tn_envelope *envelope);

/* The least work that is worth handing to another thread: a few microseconds. */
#define TN_LEAST_PART_COST 100000

/* Prepares a model's steps for an instruction set and a number of threads, in tn_prepared_bytes of zeroed memory. A
 * part of a step is worth a thread if it costs as much as `least_part_cost`. NULL if the bundle has changed. */
tn_scheduled_step *tn_prepare_model(const tenon_model *model, uint8_t *const *buffers, const tn_instruction_set *isa,
                                    size_t threads, uint64_t least_part_cost, void *memory);
uint64_t tn_prepared_bytes(const tenon_model *model);

/* The copy of an open model's buffers that these prepared steps are checked against. */
tn_buffer_record *tn_own_buffer_records(const tenon_model *model, tn_scheduled_step *steps);

/* Checks a model whose record and arrays are set, and fills in the rest. */
tenon_status tn_check_model(tenon_model *model, tenon_error *error);

#endif
