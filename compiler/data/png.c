#include "compiler/data/decode.h"
#include "compiler/data/memory_file.h"

#include <png.h>

static void on_error(png_structp png, png_const_charp reason)
{
    tn_set_error(png_get_error_ptr(png), TENON_BAD_DATA, "cannot decode the PNG image: %s", reason);
    png_longjmp(png, 1);
}

/* Without this, libpng prints. */
static void on_warning(png_structp png, png_const_charp reason)
{
    (void)png;
    (void)reason;
}

static void read_bytes(png_structp png, png_bytep target, size_t size)
{
    if (tn_memory_read(png_get_io_ptr(png), target, size) != size)
        png_error(png, "it is truncated");
}

/* Leaves one byte for each pixel. The rows were read as far apart as RGB ones are. */
static tenon_status pack_numbers(tn_picture *picture, size_t pixel_bytes, tenon_error *error)
{
    for (size_t y = 0; y < picture->height; y++) {
        for (size_t x = 0; x < picture->width; x++) {
            const uint8_t *pixel = picture->pixels + y * picture->width * 3 + x * pixel_bytes;
            if (pixel_bytes == 3 && (pixel[0] != pixel[1] || pixel[0] != pixel[2]))
                return tn_fail(error, TENON_BAD_DATA,
                               "the mask has colours; save each pixel's class as its grey level or its palette index");
            if (pixel_bytes == 2 && pixel[0] && (pixel[0] & pixel[1]) != UINT8_MAX)
                return tn_fail(error, TENON_BAD_DATA, "the mask has the value %d, and classes end at 254",
                               pixel[0] << 8 | pixel[1]);
            picture->pixels[y * picture->width + x] = pixel[pixel_bytes - 1];
        }
    }
    return TENON_OK;
}

static tenon_status read_picture(png_structp png, png_infop info, tn_picture *picture, tenon_error *error)
{
    /* Text and colour profiles do not affect the pixels, and may be large once inflated. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT, (png_const_bytep) "eXIf", 1);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);      /* Tenon's own limits follow */
    png_set_crc_action(png, PNG_CRC_ERROR_QUIT, PNG_CRC_ERROR_QUIT); /* by default, a damaged orientation is dropped */
    png_read_info(png, info);
    TN_TRY(tn_allocate_picture(picture, png_get_image_width(png, info), png_get_image_height(png, info), error));

    png_set_strip_alpha(png);
    if (picture->as_numbers) {
        png_set_packing(png);
    } else {
        png_set_expand(png);
        png_set_strip_16(png);
        png_set_gray_to_rgb(png);
    }
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    size_t pixel_bytes = png_get_rowbytes(png, info) / picture->width;
    if (picture->as_numbers ? pixel_bytes > 3 : pixel_bytes != 3)
        png_error(png, picture->as_numbers ? "a mask cannot have 16-bit colours" : "its pixels do not convert to RGB");
    for (int pass = 0; pass < passes; pass++)
        for (size_t y = 0; y < picture->height; y++)
            png_read_row(png, picture->pixels + y * picture->width * 3, NULL);
    png_read_end(png, info);
    if (picture->as_numbers)
        return pack_numbers(picture, pixel_bytes, error);

    png_uint_32 exif_size = 0;
    png_bytep exif = NULL;
    if (png_get_eXIf_1(png, info, &exif_size, &exif)) {
        tn_buffer_append(&picture->exif, TN_EXIF_PREFIX, TN_EXIF_PREFIX_BYTES);
        tn_buffer_append(&picture->exif, exif, exif_size);
    }
    return TENON_OK;
}

/* A function of its own, since longjmp may spoil the variables of the one that calls setjmp. */
static tenon_status read_or_escape(png_structp png, png_infop info, tn_picture *picture, tenon_error *error)
{
    if (setjmp(png_jmpbuf(png)))
        return TENON_BAD_DATA;
    return read_picture(png, info, picture, error);
}

tenon_status tn_decode_png(const uint8_t *file, size_t size, tn_picture *picture, tenon_error *error)
{
    tn_memory_file bytes = {file, size, 0};
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, error, on_error, on_warning);
    png_infop info = png_create_info_struct(png);
    png_set_read_fn(png, &bytes, read_bytes);
    tenon_status status = info ? read_or_escape(png, info, picture, error) : tn_out_of_memory(error);
    png_destroy_read_struct(&png, &info, NULL);
    return status;
}
