/* Reads and writes range files, which can replace calibration. The format is Kneron's radix JSON, with zero points
 * added. See docs/quantize.md. */
#ifndef TN_QUANTIZE_RANGE_FILE_H
#define TN_QUANTIZE_RANGE_FILE_H

#include "compiler/base/json_writer.h"
#include "compiler/base/map.h"
#include "compiler/config/fields.h"
#include "compiler/transform/quantize/histogram.h"

/* One range for a whole tensor, or one for each channel. Empty if the file gives none. */
typedef TN_LIST(tn_range) tn_range_list;

typedef TN_LIST(double) tn_real_list;

typedef struct tn_node_ranges {
    tn_range_list output, input; /* of the first input */
    tn_real_list input_means;    /* by channel; may be empty */
    tn_real_list short_steps;    /* one, if the tensor has 16 bits */
    bool keep_float, dynamic, float_port;
} tn_node_ranges;

/* Fills a zeroed map from names to tn_node_ranges. */
tenon_status tn_read_range_file(const tn_config_file *file, tn_map *nodes, tenon_error *error);

#define TN_KEEP_FLOAT_KEY "keep_float"
#define TN_DYNAMIC_KEY "dynamic"
#define TN_SHORT_STEP_KEY "output_int16_step"
#define TN_FLOAT_PORT_KEY "float_port"

/* Opens the root, in which each node is an object. Earlier releases can read a file that sets none of the keys above.
 */
tn_json_writer tn_start_range_file(tn_buffer *text, bool has_flags);

/* Says of the open node that its channel c holds (integer - zero_point) * step / gains[c], in int8. `gains` may be
 * NULL. */
void tn_put_node_ranges(tn_json_writer *w, float step, int zero_point, const float *gains, int64_t channels);

void tn_put_input_means(tn_json_writer *w, const double *means, int64_t channels);

#endif
