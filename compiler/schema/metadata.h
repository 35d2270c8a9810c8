/* What Tenon keeps in an ONNX file's metadata_props, as docs/convert.md defines it. A key is one of these prefixes and
 * a port's name; its value is a JSON object. Files outlive releases, so nothing here may change its meaning. */
#ifndef TN_SCHEMA_METADATA_H
#define TN_SCHEMA_METADATA_H

#include "tenon/types.h"

#define TN_OWN_KEYS "tenon."
#define TN_BOXES_KEY "tenon.boxes."
#define TN_CLASSES_KEY "tenon.classes."
#define TN_PREPROCESS_KEY "tenon.preprocess."
#define TN_QUANTIZATION_KEY "tenon.quantization."
#define TN_SIZES_KEY "tenon.sizes."
#define TN_MAX_LENGTH_KEY "tenon.max_length" /* the whole key */
#define TN_METADATA_VERSION 1
/* Of preprocessing that a reader of version 1 would take for another, since it ignores unknown fields. */
#define TN_FILTERED_PREPROCESS_VERSION 2

/* The key under which a graph keeps the file's field of that name. */
#define TN_DOC_STRING_KEY "doc_string"

/* In the order of tenon_preprocess's numbers. */
#define TN_LAYOUT_WORDS ((const char *const[]){"nhwc", "nchw", NULL})
#define TN_COLOR_WORDS ((const char *const[]){"rgb", "bgr", "grey", NULL})
#define TN_FIT_WORDS ((const char *const[]){"stretch", "pad_end", "pad_center", "crop_center", NULL})
#define TN_FILTER_WORDS ((const char *const[]){"pillow", "opencv", NULL})

static inline const char *tn_color_word(const tenon_preprocess *p)
{
    return p->color <= TENON_COLOR_GREY ? TN_COLOR_WORDS[p->color] : "unknown";
}

static inline const char *tn_fit_word(const tenon_preprocess *p)
{
    return p->fit <= TENON_FIT_CROP_CENTER ? TN_FIT_WORDS[p->fit] : "unknown";
}

static inline const char *tn_filter_word(const tenon_preprocess *p)
{
    return p->filter <= TENON_FILTER_OPENCV ? TN_FILTER_WORDS[p->filter] : "unknown";
}

#endif
