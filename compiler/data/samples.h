/* The values for one input, from a file, a folder, or the caller's memory.
 *
 * The port's bounded_axes, least_dims and dims say which shapes a sample may have. Give each read room for the port's
 * bytes, and ask tenon_samples_shape afterwards what it holds. */
#ifndef TN_DATA_SAMPLES_H
#define TN_DATA_SAMPLES_H

#include "compiler/data/sample_file.h"

/* For the samples that calibrate a model or measure one. */
#define TN_DATA_SET_RULES(limits, in_order) ((tn_sample_rules){limits, &tn_library_decoders, true, in_order})

/* As tenon_samples_open_within, but a stream, which is a callback without a count, starts with no samples. */
tenon_status tn_open_samples(const char *path, const tenon_port *port, tn_sample_rules rules, tenon_samples **samples,
                             tenon_error *error);

/* tenon_image_to_input, with scratch memory from the heap. It also gives the input's shape. */
tenon_status tn_preprocess_image(const tenon_image *image, const tenon_port *port, void *input, int64_t *dims,
                                 tenon_error *error);

bool tn_is_stream(const tenon_samples *samples);

/* Adds a stream's next sample, unless it has ended. */
tenon_status tn_pull_sample(tenon_samples *samples, bool *ended, tenon_error *error);

/* For a person: what was chosen or passed over in a file or a folder. NULL if there is nothing to say. */
const char *tn_samples_note(const tenon_samples *samples);

/* True of a folder, a callback or an array with an extra axis, even if it holds a single sample. */
bool tn_samples_are_many(const tenon_samples *samples);

/* The folder that holds them, as their names start; or NULL. */
const char *tn_samples_folder(const tenon_samples *samples);

/* The EXIF orientation that the last read applied, 1 to 8; 1 means that nothing was turned. */
uint32_t tn_samples_orientation(const tenon_samples *samples);

/* How many files under a folder are not among its samples; 0 for anything but a folder. */
size_t tn_samples_skipped(const tenon_samples *samples);

#endif
