/* Reads and writes the files that hold a model's inputs and outputs: NumPy arrays, images, and sets of samples.
 * Part of the compiler library. Error messages name the file. Every free, close and discard accepts NULL.
 * NULL limits are the default ones; see tenon_options_limits. */
#ifndef TENON_DATA_H
#define TENON_DATA_H

#include "tenon/image.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Arrays ---- */

/* Elements are dense, in row-major order and this machine's byte order. */
typedef struct tenon_array {
    tenon_dtype dtype;
    uint32_t rank;
    int64_t dims[TENON_MAX_RANK];
    size_t bytes;
    void *data; /* never NULL, even if the array is empty */
} tenon_array;

/* Reads a .npy file of either memory order and either byte order. */
TENON_API tenon_status tenon_npy_read_within(const char *path, const tenon_limits *limits, tenon_array **array,
                                             tenon_error *error);
TENON_API void tenon_array_free(tenon_array *array);

/* Writes a .npy file piece by piece. `path` is untouched until tenon_npy_commit succeeds. */
typedef struct tenon_npy_writer tenon_npy_writer;

/* `dims` is the whole array's shape. To stack samples, put their count first; `rank` may be TENON_MAX_RANK + 1. */
TENON_API tenon_status tenon_npy_create(const char *path, tenon_dtype dtype, uint32_t rank, const int64_t *dims,
                                        tenon_npy_writer **writer, tenon_error *error);

/* Adds the next elements, in row-major order. */
TENON_API tenon_status tenon_npy_append(tenon_npy_writer *writer, const void *data, size_t bytes, tenon_error *error);

/* Puts the file in place, if every element was appended. Frees the writer, whatever the result. */
TENON_API tenon_status tenon_npy_commit(tenon_npy_writer *writer, tenon_error *error);

/* Frees the writer and leaves no file. */
TENON_API void tenon_npy_discard(tenon_npy_writer *writer);

/* ---- Images ---- */

typedef struct tenon_decoded_image {
    tenon_image image;    /* dense RGB, upright */
    uint32_t orientation; /* the EXIF orientation that was applied, 1 to 8; 1 means that nothing was turned */
} tenon_decoded_image;

/* Decodes a JPEG, PNG, WebP, TIFF, BMP or Netpbm image; the content decides which. */
TENON_API tenon_status tenon_image_read_within(const char *path, const tenon_limits *limits,
                                               tenon_decoded_image **image, tenon_error *error);
TENON_API tenon_status tenon_image_decode_within(const void *data, size_t size, const tenon_limits *limits,
                                                 tenon_decoded_image **image, tenon_error *error);
TENON_API void tenon_image_free(tenon_decoded_image *image);

/* ---- Sources in memory ---- */

typedef struct tenon_source tenon_source;

/* Sets the path, the bytes, the array or the image of `sample`, or leaves them NULL to say that the samples have ended.
 * What it sets must last until the same thread calls it again. Any status but TENON_OK fails the library's call. */
typedef tenon_status tenon_sample_callback(void *user, size_t index, tenon_source *sample, tenon_error *error);

/* What stands in place of a file; see tenon_options_add_source. Zero it, and set its struct_size and one kind of
 * content. */
struct tenon_source {
    size_t struct_size;
    const char *path;  /* only for a sample that a callback gives */
    const void *bytes; /* the contents of a model, an archive, a bundle or any other file */
    size_t size;
    const tenon_array *array; /* in place of a .npy file */
    const tenon_image *image; /* in place of an image's file */
    /* In place of a folder of samples. With a sample_count, they are asked for in any order and several times. Without
     * one, each model reads them once, in order; quantising then keeps them in memory, but for those that are paths. */
    tenon_sample_callback *read_sample;
    void *user;
    size_t sample_count;
};

/* ---- Samples ---- */

/* Fails if the port has preprocessing, and `input`, an array for it, is plainly scaled in some other way. */
TENON_API tenon_status tenon_check_scaling(const tenon_port *port, const void *input, tenon_error *error);

/* Writes the array's elements in the port's type, whatever its shape. Floats are rounded. An overflow is an error, and
 * so is a fraction for an integer, or a type that suggests another scaling than the port's. */
TENON_API tenon_status tenon_convert_array(const tenon_array *array, const tenon_port *port, void *converted,
                                           tenon_error *error);

/* The values for one input, read one at a time. */
typedef struct tenon_samples tenon_samples;

/* `path` is a .npy or .npz file, a table, a sound, an image, a raw .bin file, or a folder of any of those; see
 * docs/inputs.md. There is at least one sample. The port must outlive the result. */
TENON_API tenon_status tenon_samples_open_within(const char *path, const tenon_port *port, const tenon_limits *limits,
                                                 tenon_samples **samples, tenon_error *error);
TENON_API void tenon_samples_close(tenon_samples *samples);

TENON_API size_t tenon_samples_count(const tenon_samples *samples);

typedef enum tenon_samples_form {
    TENON_ONE_SAMPLE = 0,
    TENON_STACK_OF_SAMPLES = 1, /* a folder, or an array with one more axis than the port; there may be just one */
    TENON_BATCH_OF_SAMPLES = 2  /* rows in place of the port's batch of 1, so results are joined along theirs */
} tenon_samples_form;

TENON_API tenon_samples_form tenon_samples_get_form(const tenon_samples *samples);

/* A file's path, or "PATH[3]" within a stack. Valid until the next call; NULL past the end. */
TENON_API const char *tenon_samples_name(tenon_samples *samples, size_t index);

/* Writes at most port->bytes bytes to `input`, which is aligned for the port's type. Arrays must pass
 * tenon_check_scaling. */
TENON_API tenon_status tenon_samples_read(tenon_samples *samples, size_t index, void *input, tenon_error *error);

/* Writes the shape of the sample that was read last, one number per axis, and returns its bytes. Along the port's
 * bounded_axes each sample has its own size, and its data are dense for that shape. */
TENON_API size_t tenon_samples_shape(const tenon_samples *samples, int64_t *dims);

/* The image that the last sample was made from, or NULL if it was none or has not been kept, as a stream's are not.
 * Valid until the next sample is read or named. */
TENON_API const tenon_image *tenon_samples_image(const tenon_samples *samples);

#ifdef __cplusplus
}
#endif

#endif
