/* Matches the files that a user lists with a model's inputs. */
#ifndef TN_DATA_OPERANDS_H
#define TN_DATA_OPERANDS_H

#include "tenon/data.h"

typedef struct tn_input_list {
    const tenon_port *ports;
    size_t count;
} tn_input_list;

/* As tenon_match_inputs, but there may be too few operands: an input that gets none has a NULL path. */
tenon_status tn_place_operands(tn_input_list inputs, const char *const *operands, size_t operand_count,
                               const char **paths, tenon_error *error);

#endif
