/* Loads and runs Tenon bundles.
 *
 * A bundle and its models never change once open, and any number of threads may share them. An instance holds
 * the working memory and the worker threads for running a bundle's models, and serves one caller at a time.
 * Nothing is allocated after tenon_instance_create.
 *
 * The child of a fork may use and destroy all that it inherits. It has none of the worker threads, so an inherited
 * instance runs on the caller's thread alone; a new instance has workers again.
 *
 * Set the struct_size of an options struct to its sizeof and zero the rest: zero always means the default, and
 * later releases only append fields. Options may be NULL. Structs that the library hands out may also grow. */
#ifndef TENON_RUNTIME_H
#define TENON_RUNTIME_H

#include "tenon/types.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tenon_bundle tenon_bundle;
typedef struct tenon_model tenon_model;
typedef struct tenon_instance tenon_instance;

/* "major.minor.patch" */
TENON_API const char *tenon_version(void);

/* ---- Bundles ---- */

/* How many of a file's first bytes tenon_is_bundle looks at. */
#define TENON_MAGIC_BYTES 8

/* Whether these bytes start as a bundle does. */
TENON_API int tenon_is_bundle(const void *data, size_t size);

/* What a bundle shows without its key. */
typedef struct tenon_bundle_info {
    size_t struct_size;
    uint32_t format_version;
    uint32_t compressed, encrypted; /* 0 or 1 */
    uint32_t has_load_address;
    uint64_t load_address; /* where in flash it is meant to lie; it runs from any multiple of 8 */
    uint64_t file_bytes;
    uint64_t plain_bytes; /* when neither compressed nor encrypted */
    uint64_t model_count;
} tenon_bundle_info;

/* Checks the header and the checksum, and fills in `info`, whose struct_size must be set. Of an encrypted bundle, only
 * opening proves that these facts are not forged. */
TENON_API tenon_status tenon_bundle_peek(const void *data, size_t size, tenon_bundle_info *info, tenon_error *error);

typedef struct tenon_open_options {
    size_t struct_size;
    /* Holds the handle, and what a compressed or encrypted bundle unpacks to, in place of the heap; see
     * tenon_bundle_handle_bytes. Only the stretching of a key under 32 bytes then borrows memory, during the call. */
    void *memory;
    size_t memory_bytes;
    /* Not kept after the call. With a key, a bundle that is not encrypted is refused, so none can be swapped in. */
    const void *key;
    size_t key_bytes;
    uint64_t max_plain_bytes; /* if not 0, a bundle that is larger, or would be once unpacked, is refused */
} tenon_open_options;

/* Reads a file, unpacks it if need be, and checks its checksum and every step. The file may then change or go. The
 * copy lies in pages of its own, outside the heap and the options' memory. */
TENON_API tenon_status tenon_bundle_open_file(const char *path, const tenon_open_options *options,
                                              tenon_bundle **bundle, tenon_error *error);

/* The same without the copy: a plain bundle is used from the file's pages, which processes share. While it is open,
 * replace the file only by renaming another over it. Writing to it, as `cp` does, kills or corrupts the program. */
TENON_API tenon_status tenon_bundle_map_file(const char *path, const tenon_open_options *options, tenon_bundle **bundle,
                                             tenon_error *error);

/* The same for bytes in memory or flash, aligned to 8 bytes; 64 is faster. A plain bundle's bytes are used in place
 * and must outlive it; a compressed or encrypted one's are not needed after the call. */
TENON_API tenon_status tenon_bundle_open_memory(const void *data, size_t size, const tenon_open_options *options,
                                                tenon_bundle **bundle, tenon_error *error);

/* The least tenon_open_options.memory_bytes for this bundle, at any alignment; 0 if it is not a bundle. */
TENON_API size_t tenon_bundle_handle_bytes(const void *data, size_t size);

/* Destroy the bundle's instances first. Wipes whatever was decrypted. NULL is allowed. */
TENON_API void tenon_bundle_close(tenon_bundle *bundle);

/* The result lives as long as the bundle. */
TENON_API const tenon_bundle_info *tenon_bundle_describe(const tenon_bundle *bundle);

TENON_API size_t tenon_bundle_model_count(const tenon_bundle *bundle);

/* These two return NULL if there is no such model. */
TENON_API const tenon_model *tenon_bundle_model(const tenon_bundle *bundle, size_t index);
TENON_API const tenon_model *tenon_bundle_find_model(const tenon_bundle *bundle, uint32_t id);

/* ---- Models ---- */

typedef struct tenon_model_info {
    const char *name;
    uint32_t id, version;
    size_t input_count, output_count, step_count;
    size_t arena_bytes;         /* all working memory on one thread: inputs, outputs, state and scratch */
    size_t weight_bytes;        /* of all its constants, each equal one too, though the bundle stores those once */
    uint32_t dedicated_outputs; /* 1 if its outputs stay as they are while the bundle's other models are used */
    const char *target;         /* the CPU that it was packed for; see tenon_native_target */
    uint64_t work;              /* the time to run each step of a fixed size once, roughly, in multiply-adds */
    uint32_t reproducible;      /* 1 if it gives the same bits on every CPU, as a quantised model does */
    size_t metadata_count;      /* see tenon_model_metadata */
} tenon_model_info;

/* An input or an output. Elements are dense, in row-major order. */
typedef struct tenon_port {
    const char *name;
    tenon_dtype dtype;
    uint32_t rank;
    int64_t dims[TENON_MAX_RANK];
    size_t bytes;
    float scale; /* if not 0, an element q stands for (q - zero_point) * scale */
    int32_t zero_point;
    const tenon_preprocess *preprocess; /* NULL unless the input accepts images */
    /* Bit i is set if each run has its own size along axis i. `dims` and `bytes` are then the most that the port can
     * hold; see tenon_set_input_shape and tenon_output_shape. */
    uint32_t bounded_axes;
    int64_t least_dims[TENON_MAX_RANK];     /* equal to `dims` along the other axes */
    const char *size_names[TENON_MAX_RANK]; /* such as "batch" or "past + tokens"; NULL along the other axes */
    size_t class_count;                     /* how many names tenon_class_name has for this output */
    /* 1 if this output is a detector's decoded boxes: float32 [batch, rows, 6]. A row holds the left, top, right and
     * bottom in the input's pixels, the score and the class. The best come first, and unused rows are zeros. */
    uint32_t holds_boxes;
    const char *decoder;      /* for such an output, the name that --decode had; otherwise NULL */
    float min_score, max_iou; /* its thresholds. The second is 0 if it suppresses nothing */
    uint32_t box_classes;     /* how many classes the boxes may have; 0 if the model does not tell */
} tenon_port;

/* The results live as long as the bundle. An index past the end gives NULL. */
TENON_API const tenon_model_info *tenon_model_describe(const tenon_model *model);
TENON_API const tenon_port *tenon_model_input(const tenon_model *model, size_t index);
TENON_API const tenon_port *tenon_model_output(const tenon_model *model, size_t index);

/* What a position along an output's axis of scores stands for, or a class number that the output holds. NULL if the
 * model does not say. */
TENON_API const char *tenon_class_name(const tenon_model *model, size_t output, size_t class_index);

/* The metadata of the model's file, in its order or by key. Past the end, or for an unknown key, the texts are NULL. */
TENON_API tenon_metadata_entry tenon_model_metadata(const tenon_model *model, size_t index);
TENON_API const char *tenon_model_find_metadata(const tenon_model *model, const char *key);

/* ---- Instances ---- */

#define TENON_MAX_THREADS 256

/* What the command uses: the CPUs that this process may use, within its cgroups' CPU quotas, up to 8. */
TENON_API uint32_t tenon_default_threads(void);

typedef struct tenon_instance_options {
    size_t struct_size;
    uint32_t
        threads; /* the caller's included, and at most one for each CPU; 1 by default. Results do not depend on it */
    const char *isa; /* "portable", "avx2", ...; by default the best that this CPU has */
    void *memory;    /* used in place of the heap; see tenon_instance_bytes */
    size_t memory_bytes;
    /* If not 0, a bundle is refused if a model's `work` is more, and a run fails before loops or sizes take it further.
     */
    uint64_t max_work;
} tenon_instance_options;

/* The least tenon_instance_options.memory_bytes for these options, at any alignment. */
TENON_API size_t tenon_instance_bytes(const tenon_bundle *bundle, const tenon_instance_options *options);

TENON_API tenon_status tenon_instance_create(const tenon_bundle *bundle, const tenon_instance_options *options,
                                             tenon_instance **instance, tenon_error *error);

/* NULL is allowed. */
TENON_API void tenon_instance_destroy(tenon_instance *instance);

TENON_API const char *tenon_instance_isa(const tenon_instance *instance);

/* The instruction sets that this CPU can run, best first; NULL past the end. */
TENON_API const char *tenon_available_isa(size_t index);

/* The compiler's name for this CPU, such as "aarch64". A model packed for another target runs too, but more slowly. */
TENON_API const char *tenon_native_target(void);

/* Sets the shape, one number per axis, that an input has in the following runs. Its data are dense for that shape. An
 * input with bounded_axes needs this before the first run. A shape outside the input's range is refused here, and sizes
 * that disagree with each other fail the run; neither changes the model's state. */
TENON_API tenon_status tenon_set_input_shape(tenon_instance *instance, const tenon_model *model, size_t index,
                                             const int64_t *dims, tenon_error *error);

/* Runs the model on the inputs, which must not change until it returns, and copies the outputs out. Each list has one
 * pointer per port, and only the bytes of a port's real shape are used. A NULL list or entry is for callers that use
 * tenon_input_data and tenon_output_data. */
TENON_API tenon_status tenon_run(tenon_instance *instance, const tenon_model *model, const void *const *inputs,
                                 void *const *outputs, tenon_error *error);

/* Where a port lies in the instance's memory. A run reuses the inputs' memory, so write them before every run, and
 * read the outputs before writing the next inputs: those of any of the bundle's models, or, with dedicated_outputs,
 * only this model's. An index past the end gives NULL. */
TENON_API void *tenon_input_data(tenon_instance *instance, const tenon_model *model, size_t index);
TENON_API const void *tenon_output_data(const tenon_instance *instance, const tenon_model *model, size_t index);

/* Writes the shape that an output had in the last run, one number per axis, and returns its bytes. The output's data
 * are dense for that shape. Call it before writing the next inputs. An index past the end gives 0. */
TENON_API size_t tenon_output_shape(const tenon_instance *instance, const tenon_model *model, size_t index,
                                    int64_t *dims);

/* Whether a run depends on the instance's earlier runs, as it does in a model that draws random numbers. */
TENON_API int tenon_model_is_stateful(const tenon_model *model);

/* Returns a stateful model to its initial state, and its random numbers to the start of their sequence. */
TENON_API void tenon_reset_state(tenon_instance *instance, const tenon_model *model);

/* Starts the model's random numbers again from this seed, which is 0 at first, and leaves any other state alone. One
 * seed gives the same numbers on every CPU. */
TENON_API void tenon_set_seed(tenon_instance *instance, const tenon_model *model, uint64_t seed);

/* ---- Profiling ---- */

typedef struct tenon_step_profile {
    const char *kind;  /* "conv", "softmax", ... */
    const char *layer; /* the source model's name for it */
    uint64_t multiply_adds;
    double seconds;
} tenon_step_profile;

typedef void tenon_profile_callback(void *user, size_t step_index, const tenon_step_profile *step);

/* Runs the model on the inputs at tenon_input_data, and reports each step as it ends: a step in a loop on every trip,
 * and one in a branch only if that is taken. */
TENON_API tenon_status tenon_profile(tenon_instance *instance, const tenon_model *model,
                                     tenon_profile_callback *callback, void *user, tenon_error *error);

/* Measures the float32 multiply-adds per second of one thread's best kernel on cached data. Takes a few ms. */
TENON_API double tenon_measure_peak(const tenon_instance *instance);

#ifdef __cplusplus
}
#endif

#endif
