/* The type of a value: element type, shape and, for quantised integers, what they stand for. */
#ifndef TN_GRAPH_TYPE_H
#define TN_GRAPH_TYPE_H

#include "compiler/graph/size.h"

#define TN_MAX_RANK TENON_MAX_RANK

/* A shape, or any other list with at most one entry per axis. Passed by value. */
typedef struct tn_shape {
    int rank;
    int64_t dims[TN_MAX_RANK];
} tn_shape;

/* TN_SHAPE(2, 3). A scalar's shape is TN_SCALAR. */
#define TN_SHAPE(...) ((tn_shape){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})
#define TN_SCALAR ((tn_shape){0})

/* An element q stands for (q - zero_point) * scale. */
typedef struct tn_quant {
    int axis;      /* along which the parameters vary; 0 if count is 1 */
    int64_t count; /* 1, or the size of that axis */
    const float *scales;
    const int32_t *zero_points;
} tn_quant;

typedef struct tn_type {
    tenon_dtype dtype;
    tn_shape shape;        /* sizes may be 0, or open: see size.h */
    const tn_quant *quant; /* NULL for plain numbers */
} tn_type;

/* The product of dims[first..last), which is open if one of them is. */
int64_t tn_shape_product(const tn_shape *shape, int first, int last);
int64_t tn_axes_product(const tn_shape *shape, uint32_t axes); /* bit i stands for axis i */
int64_t tn_element_count(const tn_type *type);
size_t tn_type_bytes(const tn_type *type); /* the most, if its shape is open */

uint32_t tn_open_axes_of(const tn_shape *shape);

/* With each size at its upper bound, and at what it is for these variables. */
tn_shape tn_largest_shape(const tn_shape *shape);
tn_shape tn_shape_at(const tn_shape *shape, const int64_t *variables);

/* Whether a value may have this type. The limit on size counts an empty dimension as 1, and an open one at its
 * least. */
tenon_status tn_check_type(const tn_type *type, tenon_error *error);
tenon_status tn_check_type_within(const tn_type *type, const tenon_limits *limits, tenon_error *error);

bool tn_same_shape(const tn_shape *a, const tn_shape *b);
bool tn_same_quant(const tn_quant *a, const tn_quant *b);
bool tn_same_type(const tn_type *a, const tn_type *b);

/* Whether they can be the same in some run. */
bool tn_shapes_may_agree(const tn_shape *a, const tn_shape *b);

/* NumPy's rule; false if the shapes never agree. Where open sizes differ, a run must check that they broadcast. */
bool tn_broadcast_shapes(const tn_shape *a, const tn_shape *b, tn_shape *result);

bool tn_is_float(tenon_dtype dtype);
bool tn_is_signed(tenon_dtype dtype);  /* a signed integer */
bool tn_is_integer(tenon_dtype dtype); /* signed or unsigned; not bool */
bool tn_is_byte(tenon_dtype dtype);    /* int8 or uint8 */

static inline bool tn_is_symmetric_int16(const tn_type *type)
{
    return type->dtype == TENON_INT16 && type->quant && type->quant->count == 1 && !type->quant->zero_points[0];
}

/* Element `index` of dense data, converted as by TN_OP_CAST. */
double tn_load_real(tenon_dtype dtype, const void *data, int64_t index);
int64_t tn_load_integer(tenon_dtype dtype, const void *data, int64_t index);
void tn_store_real(tenon_dtype dtype, void *data, int64_t index, double value);
void tn_store_integer(tenon_dtype dtype, void *data, int64_t index, int64_t value);

/* For messages: printf("%s", tn_shape_text(&shape).text) gives "[1,3,224,224]", and tn_type_text "float32[1,3]". */
tn_short_text tn_shape_text(const tn_shape *shape);
tn_short_text tn_type_text(const tn_type *type);

#endif
