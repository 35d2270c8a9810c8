#include "compiler/base/limits.h"
#include "compiler/data/decode.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

/* After jpeglib.h, whose configuration decides how the messages are numbered. */
#include <jerror.h>

enum {
    MAX_STRAY_BYTES = 8
};

typedef struct decoder {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    bool scans_disagree;
    tenon_status status;
    const tenon_limits *limits;
    tenon_error *error;
} decoder;

static void on_error(j_common_ptr jpeg)
{
    decoder *d = jpeg->client_data;
    char reason[JMSG_LENGTH_MAX];
    d->errors.format_message(jpeg, reason);
    if (d->errors.msg_code == JWRN_JPEG_EOF)
        d->status = tn_fail(d->error, TENON_BAD_DATA, "the JPEG image is truncated");
    else
        d->status = tn_fail(d->error, TENON_BAD_DATA, "cannot decode the JPEG image: %s", reason);
    longjmp(d->escape, 1);
}

/* Damage can make a scan reach its last pixel with data left over. Cameras leave padding there, or a few stray bytes.
 * With restart markers, libjpeg's count is a sum over several places, and cannot tell the two apart. */
static bool skipped_pixel_data(const decoder *d)
{
    const uint8_t *end = d->jpeg.src->next_input_byte;
    size_t count = (size_t)d->errors.msg_parm.i[0], other_bytes = 0;
    if (d->jpeg.input_scan_number == 0 || d->jpeg.restart_interval)
        return false;
    for (size_t back = 1; back <= count; back++)
        other_bytes += *(end - back) != 0 && *(end - back) != 0xff;
    return other_bytes > MAX_STRAY_BYTES;
}

/* After these warnings libjpeg would make up pixels. The others are about metadata and padding. */
static void on_message(j_common_ptr jpeg, int level)
{
    decoder *d = jpeg->client_data;
    int code = d->errors.msg_code;
    d->scans_disagree |= code == JWRN_BOGUS_PROGRESSION;
    if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
                      code == JWRN_ARITH_BAD_CODE || code == JWRN_MUST_RESYNC ||
                      (code == JWRN_EXTRANEOUS_DATA && skipped_pixel_data(d))))
        on_error(jpeg);
}

static void on_progress(j_common_ptr jpeg)
{
    decoder *d = jpeg->client_data;
    if (d->jpeg.input_scan_number <= tn_limit(d->limits, TN_LIMIT_JPEG_SCANS))
        return;
    d->status = tn_over_limit(d->error, d->limits, TN_LIMIT_JPEG_SCANS, "the JPEG image has too many scans");
    longjmp(d->escape, 1);
}

/* Files store the inks inverted, as Adobe's programs do: 255 is bare paper. */
static void inks_to_rgb(const uint8_t *inks, size_t width, uint8_t *rgb)
{
    for (size_t x = 0; x < width; x++)
        for (size_t c = 0; c < 3; c++)
            rgb[3 * x + c] = (uint8_t)((inks[4 * x + c] * inks[4 * x + 3] + 127) / 255);
}

static void keep_exif(const struct jpeg_decompress_struct *jpeg, tn_buffer *exif)
{
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker && !exif->size; marker = marker->next)
        if (marker->data_length > TN_EXIF_PREFIX_BYTES && !memcmp(marker->data, TN_EXIF_PREFIX, TN_EXIF_PREFIX_BYTES))
            tn_buffer_append(exif, marker->data, marker->data_length);
}

/* A channel gets its table with its first scan. libjpeg reads all the scans before it gives any pixel. */
static bool lacks_a_channel(const struct jpeg_decompress_struct *jpeg)
{
    for (int c = 0; c < jpeg->num_components; c++)
        if (!jpeg->comp_info[c].quant_table)
            return true;
    return false;
}

static tenon_status read_picture(decoder *d, const uint8_t *file, size_t size, tn_picture *picture)
{
    struct jpeg_decompress_struct *jpeg = &d->jpeg;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &d->progress;
    jpeg_mem_src(jpeg, file, size);
    jpeg_save_markers(jpeg, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(jpeg, TRUE);
    keep_exif(jpeg, &picture->exif);
    TN_TRY(tn_allocate_picture(picture, jpeg->image_width, jpeg->image_height, d->error));

    bool has_inks = jpeg->num_components == 4;
    jpeg->out_color_space = has_inks ? JCS_CMYK : JCS_RGB;
    jpeg_start_decompress(jpeg);
    if (d->scans_disagree || lacks_a_channel(jpeg))
        return tn_fail(d->error, TENON_BAD_DATA, "cannot decode the JPEG image: a scan is damaged or missing");
    JSAMPARRAY inks = jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, jpeg->output_width * 4, 1);
    while (jpeg->output_scanline < jpeg->output_height) {
        uint8_t *row = picture->pixels + jpeg->output_scanline * picture->width * 3;
        jpeg_read_scanlines(jpeg, has_inks ? inks : &row, 1);
        if (has_inks)
            inks_to_rgb(inks[0], picture->width, row);
    }
    jpeg_finish_decompress(jpeg);
    return TENON_OK;
}

/* A function of its own, since longjmp may spoil the variables of the one that calls setjmp. */
static tenon_status read_or_escape(decoder *d, const uint8_t *file, size_t size, tn_picture *picture)
{
    if (setjmp(d->escape))
        return d->status;
    return read_picture(d, file, size, picture);
}

tenon_status tn_decode_jpeg(const uint8_t *file, size_t size, tn_picture *picture, tenon_error *error)
{
    decoder d = {.limits = picture->limits, .error = error, .progress.progress_monitor = on_progress};
    d.jpeg.client_data = &d;
    d.jpeg.err = jpeg_std_error(&d.errors);
    d.errors.error_exit = on_error;
    d.errors.emit_message = on_message;
    tenon_status status = read_or_escape(&d, file, size, picture);
    jpeg_destroy_decompress(&d.jpeg);
    return status;
}
