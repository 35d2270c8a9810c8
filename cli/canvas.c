#include "cli/canvas.h"

#include "compiler/report/vision/palette.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    OPAQUE = 255,
    MASK_OPACITY = 128,
    LEAST_TEXT_HEIGHT = 11,
    /* Lines and text grow with the image, so that they look the same once it is scaled to a screen. */
    SIDE_PER_LINE_WIDTH = 320,
    SIDE_PER_TEXT_HEIGHT = 45
};

tenon_status start_canvas(canvas *c, const tenon_image *image, lettering *letters, tenon_error *error)
{
    size_t bytes = (size_t)image->width * image->height * 3;
    double side = sqrt((double)image->width * image->height);
    *c = (canvas){*image, malloc(bytes), letters, 1 + (int)(side / SIDE_PER_LINE_WIDTH),
                  (int)fmax(side / SIDE_PER_TEXT_HEIGHT, LEAST_TEXT_HEIGHT)};
    if (!c->pixels)
        return tn_out_of_memory(error);
    c->image.pixels = memcpy(c->pixels, image->pixels, bytes);
    return TENON_OK;
}

static void blend(canvas *c, long x, long y, tn_color color, unsigned opacity)
{
    if (x < 0 || y < 0 || x >= (long)c->image.width || y >= (long)c->image.height)
        return;
    uint8_t *pixel = c->pixels + 3 * ((size_t)y * c->image.width + (size_t)x);
    for (int i = 0; i < 3; i++)
        pixel[i] = (uint8_t)((pixel[i] * (OPAQUE - opacity) + color.rgb[i] * opacity + OPAQUE / 2) / OPAQUE);
}

static void fill(canvas *c, long left, long top, long width, long height, tn_color color)
{
    for (long y = top; y < top + height; y++)
        for (long x = left; x < left + width; x++)
            blend(c, x, y, color, OPAQUE);
}

void tint_mask(canvas *c, const tn_segmenter *segmenter, const tn_mask *mask, const tenon_placement *placement)
{
    tn_color colors[TN_NO_CLASS];
    for (size_t number = 0; number < TN_NO_CLASS; number++)
        colors[number] = tn_class_color(number);
    for (uint32_t y = 0; y < c->image.height; y++) {
        for (uint32_t x = 0; x < c->image.width; x++) {
            uint8_t number = segmenter ? tn_interpolated_class_at(segmenter, mask, placement, x, y)
                                       : tn_class_at(mask, placement, x, y);
            if (number != TN_NO_CLASS && (number || !segmenter))
                blend(c, x, y, colors[number], MASK_OPACITY);
        }
    }
}

void draw_outline(canvas *c, const box *b)
{
    long left = lroundf(b->corners[0]), top = lroundf(b->corners[1]), line = c->line_width;
    long width = lroundf(b->corners[2]) - left, height = lroundf(b->corners[3]) - top;
    tn_color color = tn_class_color(b->class_number);
    fill(c, left, top, width, line, color);
    fill(c, left, top + height - line, width, line, color);
    fill(c, left, top, line, height, color);
    fill(c, left + width - line, top, line, height, color);
}

typedef struct pen {
    canvas *canvas;
    long x, y;
} pen;

static void ink(void *user, long x, long y, uint8_t coverage)
{
    const pen *p = user;
    blend(p->canvas, p->x + x, p->y + y, (tn_color){{0, 0, 0}}, coverage);
}

static long label_height(const canvas *c)
{
    return c->text_height * 13L / 10;
}

/* Black text on the class's colour, moved left if it would pass the edge. */
static void draw_label(canvas *c, long left, long top, size_t class_number, const char *name, const char *ending)
{
    if (!c->letters)
        return;
    char text[320];
    (void)(name ? snprintf(text, sizeof text, "%.256s%s", name, ending)
                : snprintf(text, sizeof text, "class %zu%s", class_number, ending));
    long margin = c->text_height / 5, width = write_text(c->letters, text, c->text_height, NULL, NULL) + 2 * margin;
    left = left + width > (long)c->image.width ? (long)c->image.width - width : left;
    left = left > 0 ? left : 0;
    fill(c, left, top, width, label_height(c), tn_class_color(class_number));
    write_text(c->letters, text, c->text_height, ink, &(pen){c, left + margin, top + c->text_height});
}

void draw_caption(canvas *c, const box *b)
{
    char score[48];
    (void)snprintf(score, sizeof score, " %.0f%%", 100.0 * b->score);
    long top = lroundf(b->corners[1]);
    draw_label(c, lroundf(b->corners[0]), top >= label_height(c) ? top - label_height(c) : top, b->class_number,
               b->name, score);
}

void draw_legend(canvas *c, size_t line, size_t class_number, const char *name)
{
    draw_label(c, 0, (long)line * label_height(c), class_number, name, "");
}
