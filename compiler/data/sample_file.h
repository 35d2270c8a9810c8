/* One file of samples for one input. Every format but images becomes an array. Messages do not name the file. */
#ifndef TN_DATA_SAMPLE_FILE_H
#define TN_DATA_SAMPLE_FILE_H

#include "compiler/data/npy.h"

typedef struct tn_sample_file tn_sample_file;

/* Sets the file's `array`. A format that stores no shape also sets its `form` and `dims`. */
typedef tenon_status tn_array_reader(tn_sample_file *file, tenon_error *error);

/* The readers that need more than libc. */
typedef struct tn_decoders {
    bool (*is_image)(const uint8_t *bytes, size_t size);
    /* Preprocesses, and gives the shape as an input. Even a failure may leave an image `decoded`, for free_image. */
    tenon_status (*read_image)(const tn_sample_file *file, void *input, int64_t *dims, tenon_decoded_image **decoded,
                               tenon_error *error);
    void (*free_image)(tenon_decoded_image *image);
    tn_array_reader *read_npz, *read_sound;
} tn_decoders;

extern const tn_decoders tn_library_decoders;

typedef struct tn_sample_rules {
    const tenon_limits *limits;
    const tn_decoders *decoders; /* NULL refuses their formats */
    bool is_data_set;            /* an array may leave out any first axis that may be 1, whatever its name */
    bool in_order;               /* each sample is read once, so those of a stream need not be kept */
} tn_sample_rules;

/* The caller zeroes it, fills the first group, and closes it even after a failure. */
struct tn_sample_file {
    tn_file_view view;
    const char *path;   /* NULL for a sample in memory */
    const char *member; /* the array to take from an archive, or NULL */
    const tenon_port *port;
    const tn_sample_rules *rules;
    bool may_stack; /* hold many samples */

    tn_npy array;                 /* its elements are NULL for an image */
    tn_buffer decoded;            /* holds them, unless the view does */
    tenon_samples_form form;      /* unless there is one sample, the array's first axis counts them */
    int64_t dims[TENON_MAX_RANK]; /* of each sample, as an input */
    int sample_rate;              /* of sound; otherwise 0 */
    tn_buffer note;               /* what a person should know of how it was read */
};

/* Finds the format, and checks the shape and the type. An image is not yet decoded. */
tenon_status tn_open_sample_file(tn_sample_file *file, tenon_error *error);
void tn_close_sample_file(tn_sample_file *file);

/* ---- For the readers: array_shape.c ---- */

/* Whether the port's first axis is a batch that may be 1, which samples may then leave out. */
bool tn_has_batch_axis(const tn_sample_file *file);

/* Whether the port has an open size besides that batch. */
static inline bool tn_has_open_length(const tn_sample_file *file)
{
    return file->port->bounded_axes >> tn_has_batch_axis(file);
}

/* Sets `form` and `dims` from the shape of the array. */
tenon_status tn_fit_array(tn_sample_file *file, tenon_error *error);

/* The axes of the port, but for its batch, that may be longer than 1. */
typedef struct tn_long_axes {
    uint32_t count, axes[TENON_MAX_RANK];
} tn_long_axes;

tn_long_axes tn_find_long_axes(const tn_sample_file *file);

/* Sets `dims` to the one shape of the port that has so many elements. False if there is none, or more than one. */
bool tn_fit_elements(tn_sample_file *file, uint64_t elements);

/* Describes `count` samples of the port's type and the shape `dims`, which lie at `elements`. If that is NULL, it makes
 * room for them in `decoded`. */
tenon_status tn_hold_samples(tn_sample_file *file, size_t count, const uint8_t *elements, tenon_error *error);

/* ---- The readers ---- */

tn_array_reader tn_read_table, tn_read_raw, tn_read_npz, tn_read_sound;

/* For a reader that needs all of the file at once. */
tenon_status tn_load_sample_file(const tn_sample_file *file, tenon_error *error);

#endif
