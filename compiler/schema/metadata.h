/* What Tenon keeps in an ONNX file's metadata_props, as docs/convert.md defines it. A key is one of these prefixes and
 * a port's name; its value is a JSON object. Files outlive releases, so nothing here may change its meaning. */
#ifndef TN_SCHEMA_METADATA_H
#define TN_SCHEMA_METADATA_H

#define TN_PREPROCESS_KEY "tenon.preprocess."
#define TN_QUANTIZATION_KEY "tenon.quantization."
#define TN_METADATA_VERSION 1

/* In the order of tenon_preprocess's numbers. */
#define TN_LAYOUT_WORDS ((const char *const[]){"nhwc", "nchw", NULL})
#define TN_COLOR_WORDS ((const char *const[]){"rgb", "bgr", "grey", NULL})
#define TN_FIT_WORDS ((const char *const[]){"stretch", "pad_end", "pad_center", NULL})

#endif
