/* The .npy files that `run` writes. None appears until all are committed. */
#ifndef CLI_RESULT_FILES_H
#define CLI_RESULT_FILES_H

#include "cli/session.h"

typedef struct result_files result_files;

/* Reserves all earlier results in the folder: which will be replaced is known only once the model has been read. */
tenon_status reserve_result_files(const char *folder, tenon_options *options, tenon_error *error);

/* Free the result even after a failure. */
tenon_status create_result_files(const session *s, const char *folder, result_files **files, tenon_error *error);
void free_result_files(result_files *files);

/* Adds the next sample of an output. `port` has the shape that it had in that run. */
tenon_status add_result(result_files *files, size_t index, const tenon_port *port, const void *data,
                        tenon_error *error);

tenon_status commit_result_files(result_files *files, tenon_error *error);

#endif
