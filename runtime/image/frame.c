#include "runtime/image/frame.h"

#include "runtime/format/failure.h"

#include <string.h>

static const struct {
    const char *name;
    uint8_t pixel_bytes, planes;
    uint8_t chroma_step; /* the bytes from one U to the next; 0 unless it is YUV */
    uint8_t offsets[3];  /* of red, green and blue, or of Y, U and V in their planes */
} formats[] = {
    [TENON_PIXELS_RGB] = {"RGB", 3, 1, 0, {0, 1, 2}},   [TENON_PIXELS_BGR] = {"BGR", 3, 1, 0, {2, 1, 0}},
    [TENON_PIXELS_RGBA] = {"RGBA", 4, 1, 0, {0, 1, 2}}, [TENON_PIXELS_BGRA] = {"BGRA", 4, 1, 0, {2, 1, 0}},
    [TENON_PIXELS_GREY] = {"grey", 1, 1, 0, {0, 0, 0}}, [TENON_PIXELS_NV12] = {"NV12", 1, 2, 2, {0, 0, 1}},
    [TENON_PIXELS_NV21] = {"NV21", 1, 2, 2, {0, 1, 0}}, [TENON_PIXELS_I420] = {"I420", 1, 3, 1, {0, 0, 0}},
    [TENON_PIXELS_YUYV] = {"YUYV", 2, 1, 4, {0, 1, 3}},
};

#define FIXED(real) (int32_t)((real) * (1 << TN_YUV_BITS) + 0.5)

/* From the shares of red and of blue in luma, and the levels that luma and chroma span. */
#define MATRIX(red, blue, black, luma_span, chroma_span)                                                               \
    {                                                                                                                  \
        black, FIXED(255.0 / (luma_span)), FIXED(510.0 / (chroma_span) * (1 - (red))),                                 \
            -FIXED(510.0 / (chroma_span) * (1 - (blue)) * (blue) / (1 - (red) - (blue))),                              \
            -FIXED(510.0 / (chroma_span) * (1 - (red)) * (red) / (1 - (red) - (blue))),                                \
            FIXED(510.0 / (chroma_span) * (1 - (blue)))                                                                \
    }

/* By matrix and range. The first is OpenCV's, which starts from coefficients with three decimals. */
static const tn_yuv_matrix matrices[][2] = {
    [TENON_MATRIX_BT601] = {{16, 1220542, 1673527, -409993, -852492, 2116026}, MATRIX(0.299, 0.114, 0, 255, 255)},
    [TENON_MATRIX_BT709] = {MATRIX(0.2126, 0.0722, 16, 219, 224), MATRIX(0.2126, 0.0722, 0, 255, 255)},
};

tenon_image tenon_image_of_planes(const tenon_planes *planes, uint32_t width, uint32_t height)
{
    return (tenon_image){(const uint8_t *)planes, width, height, 0, TENON_PIXELS_PLANES};
}

static tenon_status read_planes(const tenon_image *image, tenon_planes *planes, tenon_error *error)
{
    *planes = (tenon_planes){.format = image->format, .starts = {image->pixels}, .strides = {image->stride}};
    if (image->format == TENON_PIXELS_PLANES) {
        const tenon_planes *given = (const void *)image->pixels;
        if (!given || given->struct_size < sizeof *given || image->stride)
            return tn_runtime_fail(
                error, TENON_BAD_ARGUMENT,
                "an image of planes needs a tenon_planes with its struct_size, and no stride of its own");
        *planes = *given;
    }
    if ((size_t)planes->format >= sizeof formats / sizeof formats[0])
        return tn_runtime_fail(error, TENON_BAD_ARGUMENT, "%d is not a pixel format", (int)planes->format);
    if (planes->matrix > TENON_MATRIX_BT709 || planes->full_range > 1)
        return tn_runtime_fail(error, TENON_BAD_ARGUMENT, "the colour matrix or the range is not one that Tenon knows");
    return TENON_OK;
}

/* Checks the strides, and fills in those that are 0 and the starts that are NULL. */
static tenon_status locate_planes(tn_frame *frame, tenon_error *error)
{
    tenon_planes *p = &frame->planes;
    size_t count = formats[p->format].planes, chroma_step = formats[p->format].chroma_step;
    for (size_t i = 0; i < count; i++) {
        size_t row = i ? frame->width / 2 * chroma_step : frame->width * formats[p->format].pixel_bytes;
        if (i && !p->strides[i] && p->strides[0] * chroma_step % 2)
            return tn_runtime_fail(error, TENON_BAD_ARGUMENT,
                                   "the stride, %zu bytes, must be even, since I420's later planes have half of it",
                                   p->strides[0]);
        if (!p->strides[i])
            p->strides[i] = i ? p->strides[0] * chroma_step / 2 : row;
        if (p->strides[i] < row)
            return tn_runtime_fail(error, TENON_BAD_ARGUMENT,
                                   "the stride%s, %zu bytes, is shorter than a row of this %s image, which has %zu",
                                   i ? " of the chroma" : "", p->strides[i], formats[p->format].name, row);
        if (i && !p->starts[i] && p->starts[i - 1])
            p->starts[i] = p->starts[i - 1] + p->strides[i - 1] * (frame->height / i);
    }
    return TENON_OK;
}

tenon_status tn_describe_frame(const tenon_image *image, uint32_t color, tn_frame *frame, tenon_error *error)
{
    *frame = (tn_frame){.width = image->width, .height = image->height};
    tenon_status status = read_planes(image, &frame->planes, error);
    if (status != TENON_OK)
        return status;
    tenon_pixel_format format = frame->planes.format;
    bool shares_rows = formats[format].planes > 1;
    frame->is_yuv = formats[format].chroma_step != 0;
    if ((frame->is_yuv && image->width % 2) || (shares_rows && image->height % 2))
        return tn_runtime_fail(error, TENON_BAD_DATA, "the image is %lux%lu, but %s needs an even width%s",
                               (unsigned long)image->width, (unsigned long)image->height, formats[format].name,
                               shares_rows ? " and height" : "");
    frame->stored.step = frame->is_yuv ? sizeof(uint32_t) : formats[format].pixel_bytes;
    frame->makes_grey = color == TENON_COLOR_GREY && format != TENON_PIXELS_GREY;
    frame->packing.step = frame->makes_grey ? 1 : frame->stored.step;
    for (uint8_t c = 0; c < 3; c++) {
        frame->stored.offsets[c] = frame->is_yuv ? c : formats[format].offsets[c];
        frame->packing.offsets[color == TENON_COLOR_BGR ? 2 - c : c] = frame->makes_grey ? 0 : frame->stored.offsets[c];
    }
    return locate_planes(frame, error);
}

size_t tn_frame_row_bytes(const tn_frame_reader *reader)
{
    return reader->reach + 2 * sizeof(uint32_t); /* YUV is converted in whole pairs */
}

static const uint8_t *convert_row(const tn_frame_reader *reader, size_t y, uint32_t *pixels)
{
    const tenon_planes *p = &reader->frame->planes;
    size_t last = formats[p->format].planes - 1U, u_plane = last ? 1 : 0, chroma_step = formats[p->format].chroma_step;
    size_t first_pair = reader->left / 2, chroma_y = last ? y / 2 : y, odd = reader->left % 2;
    const uint8_t *offsets = formats[p->format].offsets;
    tn_yuv_row row = {p->starts[0] + y * p->strides[0] + 2 * first_pair * formats[p->format].pixel_bytes,
                      p->starts[u_plane] + chroma_y * p->strides[u_plane] + first_pair * chroma_step + offsets[1],
                      p->starts[last] + chroma_y * p->strides[last] + first_pair * chroma_step + offsets[2],
                      chroma_step};
    reader->kernels->convert_yuv(&row, &matrices[p->matrix][p->full_range], (odd + reader->width + 1) / 2, pixels);
    return (const uint8_t *)(pixels + odd);
}

const uint8_t *tn_read_frame_row(const tn_frame_reader *reader, size_t y, uint32_t *buffer)
{
    const tn_frame *frame = reader->frame;
    size_t step = frame->stored.step, stride = frame->planes.strides[0];
    y += reader->top;
    const uint8_t *row = frame->is_yuv ? convert_row(reader, y, frame->makes_grey ? reader->converted : buffer)
                                       : frame->planes.starts[0] + y * stride + reader->left * step;
    if (frame->makes_grey) {
        reader->kernels->convert_to_grey(row, frame->stored, reader->width, (uint8_t *)buffer);
        return (const uint8_t *)buffer;
    }
    size_t bytes_to_end = (frame->height - 1 - y) * stride + (frame->width - reader->left) * step;
    return frame->is_yuv || reader->reach <= bytes_to_end ? row : memcpy(buffer, row, reader->width * step);
}
