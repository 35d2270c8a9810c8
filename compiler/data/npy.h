/* NumPy's .npy format: a magic string, a version, a Python dictionary and the elements. */
#ifndef TN_DATA_NPY_H
#define TN_DATA_NPY_H

#include "compiler/data/view.h"

#define TN_NPY_MAGIC "\x93NUMPY"
#define TN_NPY_MAX_RANK (TENON_MAX_RANK + 1) /* a stack of samples has one more axis */
#define TN_NPY_NATIVE_ORDER (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? '>' : '<')

typedef struct tn_npy {
    tenon_dtype dtype;
    uint32_t rank;
    int64_t dims[TN_NPY_MAX_RANK];
    bool column_major, swapped;
    const uint8_t *elements; /* inside the parsed bytes */
    size_t bytes;
} tn_npy;

/* Checks that the file holds exactly the elements that its header promises. Messages do not name the file. */
tenon_status tn_npy_parse(const uint8_t *file, size_t size, tn_npy *npy, tenon_error *error);

/* The same for a view, which may be of an array in memory. */
tenon_status tn_npy_of_view(const tn_file_view *file, tn_npy *npy, tenon_error *error);

/* Writes the elements in row-major order and this machine's byte order. */
void tn_npy_copy(const tn_npy *npy, void *target);

/* The same for one index of the leading axis. */
void tn_npy_copy_slice(const tn_npy *npy, size_t index, void *target);

/* NumPy's letter for the kind of a type: 'f', 'i', 'u' or 'b'. */
char tn_npy_kind(tenon_dtype dtype);

/* False if a dimension is negative or the size overflows. */
bool tn_npy_size(tenon_dtype dtype, uint32_t rank, const int64_t *dims, size_t *bytes);

/* A shape as Python prints it: "()", "(5,)" or "(1, 3)". */
typedef struct tn_npy_tuple {
    char text[TN_NPY_MAX_RANK * 22 + 4];
} tn_npy_tuple;

tn_npy_tuple tn_npy_format_shape(uint32_t rank, const int64_t *dims);

#endif
