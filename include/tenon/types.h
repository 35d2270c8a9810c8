/* Types that the runtime and the compiler share. */
#ifndef TENON_TYPES_H
#define TENON_TYPES_H

#include <stddef.h>
#include <stdint.h>

#ifndef TENON_API
#if defined(__GNUC__)
#define TENON_API __attribute__((visibility("default")))
#else
#define TENON_API
#endif
#endif

#define TENON_MAX_RANK 8

/* The numbers of every enumeration in the public headers are fixed. Later releases only add to them. */
typedef enum tenon_status {
    TENON_OK = 0,
    TENON_BAD_ARGUMENT = 1, /* the calling program or the command line is at fault */
    TENON_BAD_MODEL = 2,    /* a model, archive, shape or config is malformed or inconsistent */
    TENON_UNSUPPORTED = 3,  /* well formed, but not something that Tenon implements */
    TENON_BAD_BUNDLE = 4,   /* damaged, or not a bundle */
    TENON_BAD_DATA = 5,     /* an input array or image, or an index computed from one */
    TENON_IO_ERROR = 6,
    TENON_NO_MEMORY = 7,
    TENON_OVER_LIMIT = 8,
    TENON_INTERNAL_ERROR = 9, /* a fault in Tenon */
    TENON_BAD_KEY = 10,       /* missing or wrong, or given for a bundle that is not encrypted */
    TENON_CANCELLED = 11      /* see tenon_options_cancel */
} tenon_status;

/* Filled in by a call that fails. Wherever a call takes one, it may be NULL. */
typedef struct tenon_error {
    tenon_status status;
    char message[4092];
} tenon_error;

/* Limits on what files may ask for; see tenon_options_limits. Wherever a call takes them, NULL means the defaults. */
typedef struct tenon_limits tenon_limits;

/* Numbered as in ONNX. A bool is one byte, 0 or 1. */
typedef enum tenon_dtype {
    TENON_FLOAT32 = 1,
    TENON_UINT8 = 2,
    TENON_INT8 = 3,
    TENON_UINT16 = 4,
    TENON_INT16 = 5,
    TENON_INT32 = 6,
    TENON_INT64 = 7,
    TENON_BOOL = 9,
    TENON_FLOAT16 = 10,
    TENON_FLOAT64 = 11,
    TENON_UINT32 = 12,
    TENON_UINT64 = 13
} tenon_dtype;

enum {
    TENON_COLOR_RGB = 0,
    TENON_COLOR_BGR = 1,
    TENON_COLOR_GREY = 2
};

enum {
    TENON_FIT_STRETCH = 0,
    TENON_FIT_PAD_END = 1,    /* keep the aspect ratio, and pad the right or the bottom */
    TENON_FIT_PAD_CENTER = 2, /* the same on both sides; the odd pixel goes right or below */
    TENON_FIT_CROP_CENTER = 3 /* keep the aspect ratio, resize by the shorter side, and keep the middle */
};

/* Whose bilinear resizing to equal. */
enum {
    TENON_FILTER_PILLOW = 0, /* which averages over more pixels the more it shrinks */
    TENON_FILTER_OPENCV = 1  /* INTER_LINEAR, which always blends the nearest two along each axis */
};

/* How an image becomes an input: colour, crop, resize, pad, (pixel - mean) / std, rotate. */
typedef struct tenon_preprocess {
    uint32_t struct_size;                             /* sizeof(tenon_preprocess) */
    uint32_t channels_first;                          /* 1 if the input is NCHW, 0 if it is NHWC */
    uint32_t color;                                   /* TENON_COLOR_*: the input's channels */
    uint32_t fit;                                     /* TENON_FIT_* */
    uint32_t quarter_turns;                           /* clockwise, 0 to 3 */
    uint32_t crop_x, crop_y, crop_width, crop_height; /* in source pixels; a width of 0 means no crop */
    float mean[3], std[3];                            /* in the input's channel order */
    /* 1 if the model's author gave these numbers and the user did not. Arrays are then not held to them. */
    uint32_t from_model_file;
    uint32_t filter; /* TENON_FILTER_* */
    uint32_t
        shorter_side;     /* its pixels once resized for TENON_FIT_CROP_CENTER; 0 means just enough to fill the input */
    uint8_t pad_color[4]; /* in the input's channel order, before the mean and std; the last is unused */
} tenon_preprocess;

/* Something that a model's file says about it, such as a licence or a dictionary. Both texts are UTF-8. */
typedef struct tenon_metadata_entry {
    const char *key, *value;
} tenon_metadata_entry;

#ifdef __cplusplus
extern "C" {
#endif

/* Bytes per element, or 0 if the number is not a tenon_dtype. */
TENON_API size_t tenon_dtype_size(tenon_dtype dtype);

/* NumPy's name, such as "float32", or "unknown". */
TENON_API const char *tenon_dtype_name(tenon_dtype dtype);

#ifdef __cplusplus
}
#endif

#endif
