#ifndef TN_DATA_SAMPLES_H
#define TN_DATA_SAMPLES_H

#include "tenon/data.h"

/* tenon_samples_open_within, for a data set to measure on: as in training, its arrays may lack a batch axis of 1. */
tenon_status tn_open_data_set(const char *path, const tenon_port *port, const tenon_limits *limits,
                              tenon_samples **samples, tenon_error *error);

/* How many files under a folder are not among its samples; 0 for anything but a folder. */
size_t tn_samples_skipped(const tenon_samples *samples);

#endif
