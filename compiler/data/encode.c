#include "compiler/data/encode.h"

#include <png.h>
#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

/* After jpeglib.h, whose configuration decides how the messages are numbered. */
#include <jerror.h>

static const uint8_t *row_of(const tenon_image *image, size_t y)
{
    return image->pixels + y * (image->stride ? image->stride : (size_t)image->width * 3);
}

/* ---- PNG ---- */

static void on_png_error(png_structp png, png_const_charp reason)
{
    (void)reason;
    png_longjmp(png, 1);
}

/* Without this, libpng prints. */
static void on_png_warning(png_structp png, png_const_charp reason)
{
    (void)png;
    (void)reason;
}

static void append_png_bytes(png_structp png, png_bytep bytes, size_t size)
{
    tn_buffer_append(png_get_io_ptr(png), bytes, size);
}

static void flush_nothing(png_structp png)
{
    (void)png;
}

static bool write_png(png_structp png, png_infop info, const tenon_image *image, tn_buffer *file)
{
    if (setjmp(png_jmpbuf(png)))
        return false;
    png_set_write_fn(png, file, append_png_bytes, flush_nothing);
    png_set_user_limits(png, TENON_MAX_IMAGE_SIDE, TENON_MAX_IMAGE_SIDE);
    png_set_IHDR(png, info, image->width, image->height, 8, PNG_COLOR_TYPE_RGB, PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    png_write_info(png, info);
    for (size_t y = 0; y < image->height; y++)
        png_write_row(png, row_of(image, y));
    png_write_end(png, info);
    return true;
}

/* PNG holds every size of image that Tenon takes, so only memory can fail. */
tenon_status tn_encode_png(const tenon_image *image, tn_buffer *file, tenon_error *error)
{
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, on_png_error, on_png_warning);
    png_infop info = png_create_info_struct(png);
    bool written = info && write_png(png, info, image, file);
    png_destroy_write_struct(&png, &info);
    return written && !file->failed ? TENON_OK : tn_out_of_memory(error);
}

/* ---- JPEG ---- */

/* libjpeg's own destination in memory loses track of its block when an error interrupts it. */
typedef struct jpeg_encoder {
    struct jpeg_compress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_destination_mgr destination;
    jmp_buf escape;
    tn_buffer *file;
    uint8_t block[4096];
} jpeg_encoder;

static void on_jpeg_error(j_common_ptr jpeg)
{
    longjmp(((jpeg_encoder *)jpeg->client_data)->escape, 1);
}

static void start_block(j_compress_ptr jpeg)
{
    jpeg_encoder *e = jpeg->client_data;
    e->destination.next_output_byte = e->block;
    e->destination.free_in_buffer = sizeof e->block;
}

static boolean append_full_block(j_compress_ptr jpeg)
{
    jpeg_encoder *e = jpeg->client_data;
    tn_buffer_append(e->file, e->block, sizeof e->block);
    start_block(jpeg);
    return TRUE;
}

static void append_last_block(j_compress_ptr jpeg)
{
    jpeg_encoder *e = jpeg->client_data;
    tn_buffer_append(e->file, e->block, sizeof e->block - e->destination.free_in_buffer);
}

static bool write_jpeg(jpeg_encoder *e, const tenon_image *image, int quality)
{
    struct jpeg_compress_struct *jpeg = &e->jpeg;
    if (setjmp(e->escape))
        return false;
    jpeg_create_compress(jpeg);
    jpeg->dest = &e->destination;
    jpeg->image_width = image->width;
    jpeg->image_height = image->height;
    jpeg->input_components = 3;
    jpeg->in_color_space = JCS_RGB;
    jpeg_set_defaults(jpeg);
    jpeg_set_quality(jpeg, quality, TRUE);
    jpeg_start_compress(jpeg, TRUE);
    while (jpeg->next_scanline < image->height) {
        JSAMPROW row = (JSAMPROW)row_of(image, jpeg->next_scanline);
        jpeg_write_scanlines(jpeg, &row, 1);
    }
    jpeg_finish_compress(jpeg);
    return true;
}

tenon_status tn_encode_jpeg(const tenon_image *image, int quality, tn_buffer *file, tenon_error *error)
{
    jpeg_encoder e = {.file = file,
                      .destination = {.init_destination = start_block,
                                      .empty_output_buffer = append_full_block,
                                      .term_destination = append_last_block}};
    e.jpeg.client_data = &e;
    e.jpeg.err = jpeg_std_error(&e.errors);
    e.errors.error_exit = on_jpeg_error;
    bool written = write_jpeg(&e, image, quality);
    jpeg_destroy_compress(&e.jpeg);
    if (!written && e.errors.msg_code == JERR_IMAGE_TOO_BIG)
        return tn_fail(error, TENON_UNSUPPORTED, "a JPEG image has at most %ld pixels along a side",
                       (long)JPEG_MAX_DIMENSION);
    return written && !file->failed ? TENON_OK : tn_out_of_memory(error);
}
