/* For measuring how long runs take. */
#ifndef TN_BASE_TIMING_H
#define TN_BASE_TIMING_H

#include <stddef.h>

/* From a clock that never goes back. */
double tn_seconds_now(void);

/* Sorts the times, of which there is at least one. */
double tn_median(double *times, size_t count);

#endif
