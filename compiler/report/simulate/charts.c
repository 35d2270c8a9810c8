#include "compiler/report/simulate/charts.h"

#include "compiler/base/text.h"

#include <math.h>
#include <string.h>

enum {
    CHART_LEFT = 48,
    CHART_WIDTH = 900,
    CHART_TOP = 26,
    CHART_HEIGHT = 220,
    CHART_BASE = CHART_TOP + CHART_HEIGHT,
    WIDEST_BAR = 44,
    MOST_DB = 60,
    GRID_DB = 10,
    BIN_WIDTH = 6,
    BIN_HEIGHT = 96
};

void tn_html_text(tn_buffer *html, const char *text)
{
    for (tn_character c; *text; text += c.bytes) {
        c = tn_character_at(text);
        if (!c.printable)
            tn_buffer_format(html, "?");
        else if (strchr("<>&\"'", *text))
            tn_buffer_format(html, "&#%d;", *text);
        else
            tn_buffer_append(html, text, c.bytes);
    }
}

void tn_html_around(tn_buffer *html, const char *before, const char *text, const char *after)
{
    tn_buffer_format(html, "%s", before);
    tn_html_text(html, text);
    tn_buffer_format(html, "%s", after);
}

size_t tn_worst_rank(const tenon_findings *findings, const tenon_layer_finding *layer)
{
    for (size_t i = 0; i < findings->worst_count; i++)
        if (findings->worst[i].layer == layer)
            return i + 1;
    return 0;
}

static int highest_grid_line(const tenon_findings *findings)
{
    int top = GRID_DB;
    for (size_t i = 0; i < findings->layer_count; i++)
        while (top < MOST_DB && findings->layers[i].likeness.sqnr_db > top)
            top += GRID_DB;
    return top;
}

static void draw_bar(tn_buffer *html, const tenon_findings *findings, size_t index, int top_db)
{
    const tenon_layer_finding *layer = &findings->layers[index];
    double pitch = (double)CHART_WIDTH / (double)findings->layer_count;
    long width = lround(fmax(fmin(pitch * 0.75, WIDEST_BAR), 1));
    long middle = CHART_LEFT + lround(pitch * ((double)index + 0.5));
    long height = lround(fmax(fmin(layer->likeness.sqnr_db / top_db, 1) * CHART_HEIGHT, 3));
    size_t rank = tn_worst_rank(findings, layer);
    const char *style = layer->unmatched ? "unmatched" : rank ? "worst" : layer->float_reason ? "float" : "integer";
    tn_buffer_format(html,
                     "<a href='#layer%zu'><rect class='%s' x='%ld' y='%ld' width='%ld' height='%ld' rx='2'><title>",
                     index, style, middle - width / 2, CHART_BASE - height, width, height);
    tn_html_text(html, layer->name);
    if (layer->unmatched)
        tn_buffer_format(html, ": not compared");
    else
        tn_buffer_format(html, ": %.1f dB", layer->likeness.sqnr_db);
    tn_buffer_format(html, "</title></rect></a>\n");
    if (rank)
        tn_buffer_format(
            html,
            "<path class='pointer' d='M%ld %dV%ld'/><text class='rank' x='%ld' y='%d' text-anchor='middle'>%zu</text>",
            middle, CHART_TOP - 4, CHART_BASE - height, middle, CHART_TOP - 8, rank);
}

void tn_draw_layers(tn_buffer *html, const tenon_findings *findings)
{
    int top_db = highest_grid_line(findings), right = CHART_LEFT + CHART_WIDTH;
    tn_buffer_format(html, "<svg viewBox='0 0 %d %d' role='img' aria-label='SQNR by layer'>", right, CHART_BASE + 24);
    for (int db = 0; db <= top_db; db += GRID_DB) {
        int y = CHART_BASE - db * CHART_HEIGHT / top_db;
        tn_buffer_format(html, "<path class='grid' d='M%d %dH%d'/><text x='%d' y='%d' text-anchor='end'>%d dB</text>\n",
                         CHART_LEFT, y, right, CHART_LEFT - 6, y + 4, db);
    }
    for (size_t i = 0; i < findings->layer_count; i++)
        draw_bar(html, findings, i, top_db);
    tn_buffer_format(
        html, "<text x='%d' y='%d'>first layer</text><text x='%d' y='%d' text-anchor='end'>last layer</text></svg>\n",
        CHART_LEFT, CHART_BASE + 18, right, CHART_BASE + 18);
}

static void draw_range_end(tn_buffer *html, int bin, double value)
{
    tn_buffer_format(html, "<path class='limit' d='M%d 0V%d'/><text x='%d' y='%d' text-anchor='middle'>%.3g</text>",
                     bin * BIN_WIDTH, BIN_HEIGHT + 4, bin * BIN_WIDTH, BIN_HEIGHT + 17, value);
}

void tn_draw_histogram(tn_buffer *html, const tenon_layer_finding *layer)
{
    const uint64_t *bins = layer->use.bins;
    uint64_t most = 1;
    for (int i = 0; i < TENON_BINS; i++)
        most = bins[i] > most ? bins[i] : most;
    tn_buffer_format(html, "<svg viewBox='0 0 %d %d' role='img' aria-label='Histogram of float values'>",
                     TENON_BINS * BIN_WIDTH, BIN_HEIGHT + 22);
    for (int i = 0; i < TENON_BINS; i++) {
        long height = lround(BIN_HEIGHT * log1p((double)bins[i]) / log1p((double)most));
        bool clipped = i < TENON_MARGIN_BINS || i >= TENON_MARGIN_BINS + TENON_RANGE_BINS;
        if (height)
            tn_buffer_format(html, "<rect class='%s' x='%d' y='%ld' width='%d' height='%ld'/>",
                             clipped ? "worst" : "integer", i * BIN_WIDTH, BIN_HEIGHT - height, BIN_WIDTH - 1, height);
    }
    tn_buffer_format(html, "<path class='grid' d='M0 %dH%d'/>", BIN_HEIGHT, TENON_BINS * BIN_WIDTH);
    draw_range_end(html, TENON_MARGIN_BINS, layer->low);
    draw_range_end(html, TENON_MARGIN_BINS + TENON_RANGE_BINS, layer->high);
    tn_buffer_format(html, "</svg>\n");
}
