/* The samples that changed most, float beside quantised. */
#include "compiler/base/text.h"
#include "compiler/report/simulate/charts.h"
#include "compiler/report/vision/palette.h"

#include <math.h>

enum {
    CAPTION_HEIGHT = 14,
    LETTER_WIDTH = 7, /* of the captions' monospaced font, rounded up */
    FIRST_WIDE_LETTER = 0x2E80,
    BAR_STEP = 7,
    BAR_REACH = 30
};

static void write_base64(tn_buffer *html, const uint8_t *bytes, size_t size)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t i = 0; i < size; i += 3) {
        uint32_t bits = 0;
        for (size_t j = i; j < i + 3; j++)
            bits = bits << 8 | (j < size ? bytes[j] : 0);
        char group[4];
        for (size_t j = 0; j < 4; j++)
            group[j] = (char)(i + j <= size ? digits[bits >> (18 - 6 * j) & 63] : '=');
        tn_buffer_append(html, group, sizeof group);
    }
}

static void write_fill(tn_buffer *html, uint32_t class_number)
{
    tn_color color = tn_class_color(class_number);
    tn_buffer_format(html, " style='--fill:#%02x%02x%02x'", color.rgb[0], color.rgb[1], color.rgb[2]);
}

static double caption_width(const char *name)
{
    size_t letters = sizeof " 0.00";
    for (tn_character c; *name; name += c.bytes) {
        c = tn_character_at(name);
        letters += 1 + (c.code >= FIRST_WIDE_LETTER);
    }
    return (double)letters * LETTER_WIDTH;
}

static void draw_box(tn_buffer *html, const tenon_answer *answer, uint32_t picture_width)
{
    const float *box = answer->box;
    double width = caption_width(answer->name);
    double x = fmax(fmin(box[0], picture_width - width), 0), y = fmax(box[1] - CAPTION_HEIGHT, 0);
    tn_buffer_format(html, "<g%s", answer->changed ? " class='changed'" : "");
    write_fill(html, answer->class_number);
    tn_buffer_format(html,
                     "><rect class='box' x='%.1f' y='%.1f' width='%.1f' height='%.1f'/>"
                     "<rect x='%.1f' y='%.1f' width='%.0f' height='%d'/><text x='%.1f' y='%.1f'>",
                     box[0], box[1], fmax(box[2] - box[0], 0), fmax(box[3] - box[1], 0), x, y, width, CAPTION_HEIGHT,
                     x + 3, y + CAPTION_HEIGHT - 3);
    tn_html_text(html, answer->name);
    tn_buffer_format(html, " %.2f</text></g>\n", answer->score);
}

/* The best come last, and those that changed after all others, so that they lie on top. */
static void draw_boxes(tn_buffer *html, const tenon_changed_sample *sample, const tenon_shown_result *result)
{
    tn_buffer_format(html, "<svg viewBox='0 0 %u %u'>\n", sample->width, sample->height);
    for (int changed = 0; changed < 2; changed++)
        for (size_t i = result->answer_count; i-- > 0;)
            if (result->answers[i].changed == changed)
                draw_box(html, &result->answers[i], sample->width);
    tn_buffer_format(html, "</svg>");
}

static void write_classes(tn_buffer *html, const tenon_shown_result *result, bool of_mask)
{
    tn_buffer_format(html, "<ul>");
    for (const tenon_answer *answer = result->answers; answer < result->answers + result->answer_count; answer++) {
        tn_buffer_format(html, "<li%s>", answer->changed ? " class='bad'" : "");
        if (of_mask && answer->class_number) {
            tn_buffer_format(html, "<i");
            write_fill(html, answer->class_number);
            tn_buffer_format(html, "></i>");
        }
        tn_html_around(html, "<bdi>", answer->name, "</bdi>");
        tn_buffer_format(html, of_mask ? " <small>%.1f%%</small></li>" : " <small>%.3g</small></li>",
                         of_mask ? 100 * answer->score : answer->score);
    }
    tn_buffer_format(html, "</ul>");
}

/* Both models' bars have the scale of the float one's. */
static void draw_values(tn_buffer *html, const tenon_changed_sample *sample, const tenon_shown_result *result)
{
    double largest = 1e-30;
    for (size_t i = 0; i < sample->original.value_count; i++)
        largest = fmax(largest, fabsf(sample->original.values[i]));
    tn_buffer_format(html, "<svg class='integer' viewBox='0 %d %zu %d' preserveAspectRatio='none' height='%d'>",
                     -BAR_REACH, result->value_count * BAR_STEP, 2 * BAR_REACH, 2 * BAR_REACH);
    for (size_t i = 0; i < result->value_count; i++) {
        double height = BAR_REACH * fmax(fmin(result->values[i] / largest, 1), -1);
        tn_buffer_format(html, "<rect x='%zu' y='%.1f' width='%d' height='%.1f'/>", i * BAR_STEP, fmin(-height, 0),
                         BAR_STEP - 2, fabs(height));
    }
    tn_buffer_format(html, "</svg>");
}

static void write_result(tn_buffer *html, const tenon_findings *f, const tenon_changed_sample *sample, bool quantized)
{
    const tenon_shown_result *result = quantized ? &sample->quantized : &sample->original;
    tn_buffer_format(html, "<figure><figcaption>%s</figcaption>", quantized ? "Quantised" : "Float");
    if (result->jpeg) {
        tn_buffer_format(html, "<div class='picture' style='max-width:%upx'><img alt='' src='data:image/jpeg;base64,",
                         f->rows ? sample->width / 2 : sample->width);
        write_base64(html, result->jpeg, result->jpeg_bytes);
        tn_buffer_format(html, "'>");
        if (f->boxes)
            draw_boxes(html, sample, result);
        tn_buffer_format(html, "</div>");
    }
    if (f->masks || tn_has_top_class(f))
        write_classes(html, result, f->masks != NULL);
    else if (f->rows)
        draw_values(html, sample, result);
    tn_buffer_format(html, "</figure>\n");
}

void tn_write_gallery(tn_buffer *html, const tenon_findings *f)
{
    tn_buffer_format(html, "<section id='changed'><h2>Samples that changed most</h2>");
    if (f->boxes)
        tn_buffer_format(html,
                         "<p class='note'>Boxes with a score of %g or more. A dashed one has no partner in the other "
                         "model.</p>",
                         f->boxes->min_score);
    else if (f->rows && !tn_has_top_class(f))
        tn_buffer_format(html, "<p class='note'>The bars are the first values of the output.</p>");
    for (const tenon_changed_sample *sample = f->changed; sample < f->changed + f->changed_count; sample++) {
        tn_html_around(html, "\n<article class='sample'><header><h3>", sample->name, "</h3>");
        tn_html_around(html, "<small>", sample->summary, "</small></header>\n");
        write_result(html, f, sample, false);
        write_result(html, f, sample, true);
        tn_buffer_format(html, "</article>");
    }
    tn_buffer_format(html, "</section>\n");
}
