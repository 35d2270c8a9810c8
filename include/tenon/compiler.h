/* Compiles Keras, TFLite and ONNX models into bundles for tenon/runtime.h.
 *
 * A model's path names a model file, or a folder, tar.gz or zip that holds exactly one, or else bytes in memory: see
 * tenon_options_add_source. Options may be NULL, and calls that only read them may share them between threads. The
 * message of an error in a model, an archive, a shape or a config starts "InputConfiguration: " and names the file.
 * Structs that the library hands out may grow in later releases. */
#ifndef TENON_COMPILER_H
#define TENON_COMPILER_H

#include "tenon/data.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Options ---- */

typedef struct tenon_options tenon_options;

TENON_API tenon_status tenon_options_create(tenon_options **options, tenon_error *error);

/* NULL is allowed. */
TENON_API void tenon_options_destroy(tenon_options *options);

/* Takes the command line's name, without the dashes, and its text: ("input-shape", "x=1,3,224,224"). The text is
 * copied. A switch takes NULL, "true" or "false". A repeatable option adds up; any other keeps its last value. */
TENON_API tenon_status tenon_options_set(tenon_options *options, const char *name, const char *value,
                                         tenon_error *error);

/* One bit each. One options object can serve several calls. tenon_convert and tenon_inspect never quantise, for
 * example. But tenon_emit_c and tenon_load compile with all the options that tenon_compile takes. */
enum {
    TENON_OPTIONS_MODEL = 1,     /* how a model is read, and what its inputs and outputs are */
    TENON_OPTIONS_QUANTIZE = 2,  /* how a float model becomes a quantised one */
    TENON_OPTIONS_ONNX = 4,      /* how an ONNX file is written */
    TENON_OPTIONS_SIMULATE = 8,  /* what a simulation also measures */
    TENON_OPTIONS_CONFIG = 16,   /* a file that stands for other options */
    TENON_OPTIONS_BUNDLE = 32,   /* how models are packed into a bundle */
    TENON_OPTIONS_KEY = 64,      /* the key that encrypts or opens a bundle */
    TENON_OPTIONS_BATCH = 128,   /* how several models are compiled */
    TENON_OPTIONS_TARGET = 256,  /* the CPU to compile for, and the memory to fit */
    TENON_OPTIONS_C = 512,       /* how C source is written */
    TENON_OPTIONS_LIMITS = 1024, /* what files may ask for */
    TENON_OPTIONS_SELECT = 2048, /* which model of a bundle is meant */
    TENON_OPTIONS_RUN = 4096     /* how a model is run */
};

typedef struct tenon_option_info {
    const char *name;
    const char *value_name; /* what help calls the value, such as "FILE"; NULL for a switch */
    const char *help;
    uint32_t group; /* TENON_OPTIONS_* */
    uint32_t repeatable;
} tenon_option_info;

/* Lists the options; NULL past the end. */
TENON_API const tenon_option_info *tenon_option_describe(size_t index);

/* Both are called on the calling thread, and their strings last only for the call. A stage has ended when `done`
 * reaches `total`, which is SIZE_MAX while it is not known. Without a callback, the library is silent. */
typedef void tenon_warning_callback(void *user, const char *message);
typedef void tenon_progress_callback(void *user, const char *stage, size_t done, size_t total);

TENON_API void tenon_options_on_warning(tenon_options *options, tenon_warning_callback *callback, void *user);
TENON_API void tenon_options_on_progress(tenon_options *options, tenon_progress_callback *callback, void *user);

/* Likewise gets a few lines for a person on each model that is quantised: the samples used, the fidelity measured,
 * and what stayed in float. */
TENON_API void tenon_options_on_summary(tenon_options *options, tenon_warning_callback *callback, void *user);

/* Makes every call with these options, now and later, fail with TENON_CANCELLED as soon as it can. Another thread or a
 * signal handler may call this. */
TENON_API void tenon_options_cancel(tenon_options *options);

/* Lets `name` stand for something in memory, wherever a call with these options or their limits takes a path to read:
 * as an argument, or as the value of an option. Messages use the name. The struct is copied, but what it points to must
 * last as long as the options are used, and as long as any bundle that is opened from it. */
TENON_API tenon_status tenon_options_add_source(tenon_options *options, const char *name, const tenon_source *source,
                                                tenon_error *error);

/* Says that the caller will write to `path`, and fails if it cannot be written now. Until a file that is there has been
 * replaced, any call with these options, or with their limits, fails with TENON_IO_ERROR rather than read it: under any
 * name, and even if a model or a config leads to it. */
TENON_API tenon_status tenon_options_reserve_output(tenon_options *options, const char *path, tenon_error *error);

typedef enum tenon_result_kind {
    TENON_RESULT_ONNX = 1,
    TENON_RESULT_BUNDLE = 2 /* in the form that the option "format" has chosen by now */
} tenon_result_kind;

/* The same for the path of a result. It also fails if the path's suffix names another format, as .tflite does. */
TENON_API tenon_status tenon_options_reserve_result(tenon_options *options, const char *path, tenon_result_kind kind,
                                                    tenon_error *error);

/* For the calls that take no options: what the option "limit" has set, along with the sources, the reserved outputs and
 * whether to stop. The result lives as long as `options`. */
TENON_API const tenon_limits *tenon_options_limits(const tenon_options *options);

/* tenon_instance_create, unless that would pass the limit "run-bytes". Each run is then held to "run-work". */
TENON_API tenon_status tenon_instance_create_within(const tenon_bundle *bundle, const tenon_instance_options *options,
                                                    const tenon_limits *limits, tenon_instance **instance,
                                                    tenon_error *error);

/* ---- Results ---- */

typedef struct tenon_bytes tenon_bytes;

/* These set their result to NULL when they fail. */
TENON_API tenon_status tenon_bytes_copy(const void *data, size_t size, tenon_bytes **bytes, tenon_error *error);

/* Maps a file in place of copying it, on the terms of tenon_bundle_map_file. */
TENON_API tenon_status tenon_bytes_map(const char *path, const tenon_limits *limits, tenon_bytes **bytes,
                                       tenon_error *error);

/* Aligned to 64 bytes and, unless they are mapped, followed by a zero byte that the size does not count. */
TENON_API const void *tenon_bytes_data(const tenon_bytes *bytes);
TENON_API size_t tenon_bytes_size(const tenon_bytes *bytes);

/* Creates or replaces a file in one step: a failure leaves the path as it was. A bundle or an ONNX model is not saved
 * under a suffix that names another format. */
TENON_API tenon_status tenon_bytes_save(const tenon_bytes *bytes, const char *path, tenon_error *error);

/* NULL is allowed. */
TENON_API void tenon_bytes_free(tenon_bytes *bytes);

/* ---- Pipelines. Each sets its result to NULL when it fails ---- */

/* With the option "config", tenon_compile, tenon_quantize and tenon_simulate quantise as that input_params.json says.
 * A NULL model path then stands for the file's own model. tenon_simulate takes a NULL `quantized_path` too and, if
 * there are no inputs, runs the file's simulator images. */

/* The same model and options give the same bytes, unless they are encrypted. With the option "calibration", the model
 * is quantised first. With "format" set to "hex", the result is text for a flash programmer, and cannot be opened. */
TENON_API tenon_status tenon_compile(const char *model_path, const tenon_options *options, tenon_bytes **bundle,
                                     tenon_error *error);

/* Compiles several models into one bundle, on several threads. With the option "batch", that file names the models:
 * give a count of 0 here, or a NULL path to tenon_compile. */
TENON_API tenon_status tenon_compile_many(const char *const *model_paths, size_t count, const tenon_options *options,
                                          tenon_bytes **bundle, tenon_error *error);

/* Packs the models of several bundles into one. A key opens those that are encrypted, and encrypts the result. */
TENON_API tenon_status tenon_combine(const char *const *bundle_paths, size_t count, const tenon_options *options,
                                     tenon_bytes **bundle, tenon_error *error);

/* Writes a new random key to a file that only its owner can read. Never replaces a file. */
TENON_API tenon_status tenon_keygen(const char *path, tenon_error *error);

/* Gives the bytes of a bundle or, for a model, of the bundle that it compiles to. */
TENON_API tenon_status tenon_load(const char *path, const tenon_options *options, tenon_bytes **bundle,
                                  tenon_error *error);

/* tenon_bundle_open_file, with the key of the option "key-file" or "key-config" if there is one. A bundle in memory
 * must be aligned to 8 bytes. */
TENON_API tenon_status tenon_open_bundle(const char *path, const tenon_options *options, tenon_bundle **bundle,
                                         tenon_error *error);

/* Compiles a model to C99 that needs no library, as NAME.h and NAME.c in `folder`, which is created. NAME is the option
 * "name", and the target is "portable" by default. A failure leaves the folder as it was. */
TENON_API tenon_status tenon_emit_c(const char *model_path, const tenon_options *options, const char *folder,
                                    tenon_error *error);

/* Writes a model as standard ONNX. The same model and options give the same bytes. */
TENON_API tenon_status tenon_convert(const char *model_path, const tenon_options *options, tenon_bytes **onnx,
                                     tenon_error *error);

/* Quantises a float model from the samples of the option "calibration", and writes it as QDQ ONNX. */
TENON_API tenon_status tenon_quantize(const char *model_path, const tenon_options *options, tenon_bytes **onnx,
                                      tenon_error *error);

/* The same, and gives the ranges that it chose, as the JSON that the option "ranges-in" reads. */
TENON_API tenon_status tenon_quantize_with_ranges(const char *model_path, const tenon_options *options,
                                                  tenon_bytes **onnx, tenon_bytes **ranges, tenon_error *error);

/* Describes a model or a bundle in the JSON of `tenon inspect --json`. tenon/report.h gives the same as a struct. */
TENON_API tenon_status tenon_inspect(const char *path, const tenon_options *options, tenon_bytes **json,
                                     tenon_error *error);

/* Runs a float model and its quantised form, a model or a bundle, on the same samples. Each of `inputs` is NAME=PATH,
 * or the PATH of the next input that none names. Gives the JSON of `tenon simulate --json` and, unless `html` is NULL,
 * the page of --report, for which both models are also timed. tenon/report.h gives the same as a struct. */
TENON_API tenon_status tenon_simulate(const char *float_path, const char *quantized_path, const char *const *inputs,
                                      size_t input_count, const tenon_options *options, tenon_bytes **json,
                                      tenon_bytes **html, tenon_error *error);

#ifdef __cplusplus
}
#endif

#endif
