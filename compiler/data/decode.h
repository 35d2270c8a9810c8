/* The image decoders. Their messages do not name the file. */
#ifndef TN_DATA_DECODE_H
#define TN_DATA_DECODE_H

#include "compiler/base/buffer.h"
#include "compiler/data/view.h"
#include "tenon/data.h"

/* An image as it is stored. Zeroed at first; the caller frees its parts whether or not decoding succeeds. */
typedef struct tn_picture {
    const tenon_limits *limits; /* set by the caller; may be NULL */
    bool as_numbers;            /* set by the caller, for a PNG mask */
    uint8_t *pixels;            /* dense RGB; or as numbers, a byte each: the grey level or the index in the palette */
    size_t width, height;
    tn_buffer exif;       /* from TN_EXIF_PREFIX on; empty if there is none */
    uint32_t orientation; /* of a format that stores it outside EXIF */
} tn_picture;

#define TN_EXIF_PREFIX "Exif\0"
#define TN_EXIF_PREFIX_BYTES sizeof TN_EXIF_PREFIX

/* Checks the size against the limits, and allocates black pixels. */
tenon_status tn_allocate_picture(tn_picture *picture, int64_t width, int64_t height, tenon_error *error);

tenon_status tn_decode_jpeg(const uint8_t *file, size_t size, tn_picture *picture, tenon_error *error);
tenon_status tn_decode_png(const uint8_t *file, size_t size, tn_picture *picture, tenon_error *error);
tenon_status tn_decode_webp(const uint8_t *file, size_t size, tn_picture *picture, tenon_error *error);
tenon_status tn_decode_tiff(const uint8_t *file, size_t size, tn_picture *picture, tenon_error *error);
tenon_status tn_decode_netpbm(const uint8_t *file, size_t size, tn_picture *picture, tenon_error *error);
tenon_status tn_decode_bmp(const uint8_t *file, size_t size, tn_picture *picture, tenon_error *error);

/* Whether the bytes start as an image does, of a supported format or another well-known one. */
bool tn_looks_like_image(const uint8_t *file, size_t size);

tenon_status tn_decode_view(const tn_file_view *file, const tenon_limits *limits, tenon_decoded_image **image,
                            tenon_error *error);

#endif
