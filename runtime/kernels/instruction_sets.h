/* The kernels for each kind of CPU, among which the runtime chooses as it runs. */
#ifndef TN_KERNELS_INSTRUCTION_SETS_H
#define TN_KERNELS_INSTRUCTION_SETS_H

#include "runtime/kernels/kernels.h"
#include "runtime/kernels/pixel_kernels.h"

typedef struct tn_instruction_set {
    const char *name;
    uint32_t cpu_features;
    const tn_pixel_kernels *pixels;
    const tn_kernel *tables[3];
    const tn_kernel *fused; /* for a reproducible model, if those do not fuse multiplies and adds */
} tn_instruction_set;

/* Those that this CPU can run, best first; NULL past the end. */
const tn_instruction_set *tn_available_isa(size_t index);

#endif
