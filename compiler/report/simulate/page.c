/* The report: one page with no script, that loads nothing. */
#include "compiler/report/simulate/charts.h"

#include <math.h>

static const char head[] =
    "<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'>\n"
    "<meta name='viewport' content='width=device-width,initial-scale=1'>\n"
    "<title>Tenon quantisation report</title>\n<style>\n"
    ":root{color-scheme:light dark;--page:#f5f6f8;--card:#fff;--ink:#1b2330;--soft:#5d6879;--line:#e0e4ea;"
    "--integer:#3f77c9;--float:#a3adbd;--worst:#d4501e;--good:#1c7f4b}\n"
    "@media(prefers-color-scheme:dark){:root{--page:#12161c;--card:#1b212a;--ink:#e6eaf0;--soft:#9aa5b5;"
    "--line:#303947;--integer:#6199e8;--float:#667184;--worst:#f0804f;--good:#52c287}}\n"
    "body{margin:0 auto;padding:28px 20px;max-width:1000px;background:var(--page);color:var(--ink);"
    "font:15px/1.5 system-ui,sans-serif}\n"
    "h1{margin:0;font-size:26px}h2{margin:0 0 4px;font-size:18px}h3{margin:0;font-size:15px}\n"
    "p{margin:4px 0 10px}p,h3,.name{overflow-wrap:anywhere}.note,th,small{color:var(--soft)}\n"
    "section,.tile{background:var(--card);border:1px solid var(--line);border-radius:10px}\n"
    "section{margin-top:16px;padding:18px 20px;overflow-x:auto}\n"
    ".tiles{display:grid;grid-template-columns:repeat(auto-fit,minmax(150px,1fr));gap:12px;margin-top:16px}\n"
    ".tile{padding:12px 16px}.tile b{display:block;font-size:24px}.tile small{display:block;font-size:13px}\n"
    ".good{color:var(--good)}.bad{color:var(--worst)}\n"
    "table{width:100%;border-collapse:collapse;font-size:14px}th{font-weight:600}\n"
    "td,th{padding:6px 10px;border-bottom:1px solid var(--line);text-align:left}tr:last-child td{border:0}\n"
    ".name{min-width:140px}.number{text-align:right;white-space:nowrap;font-variant-numeric:tabular-nums}\n"
    "tr:target{outline:2px solid var(--integer)}\n"
    "svg{display:block;width:100%}svg text{fill:var(--soft);font-size:12px}\n"
    "svg .rank{fill:var(--worst);font-weight:700;font-size:14px}\n"
    ".grid{stroke:var(--line)}.pointer{stroke:var(--worst);stroke-dasharray:1 "
    "3}.limit{stroke:var(--ink);stroke-dasharray:3 3}\n"
    ".integer{--fill:var(--integer)}.float{--fill:var(--float)}.worst{--fill:var(--worst)}"
    ".unmatched{--fill:var(--ink)}rect{fill:var(--fill)}\n"
    "i{display:inline-block;width:10px;height:10px;margin:0 6px 0 16px;border-radius:2px;background:var(--fill)}\n"
    "article{display:flex;flex-wrap:wrap;gap:12px 28px;padding:16px 0;border-top:1px solid var(--line)}\n"
    "article div{flex:1 1 320px;min-width:0}article svg{flex:0 1 360px;align-self:center}\n"
    ".sample{display:grid;grid-template-columns:1fr 1fr;gap:6px 20px}.sample header{grid-column:1/3}\n"
    "figure{margin:0;min-width:0}figcaption{color:var(--soft);font-size:13px}\n"
    ".picture{position:relative}.picture img{display:block;width:100%}.picture svg{position:absolute;inset:0}\n"
    ".picture text{fill:#000;font:11px monospace}.box{fill:none;stroke:var(--fill);stroke-width:1.5}\n"
    ".changed .box{stroke-width:3;stroke-dasharray:6 3}\n"
    "ul{margin:6px 0 0;padding:0;list-style:none;overflow-wrap:anywhere}li i{margin-left:0}\n"
    "code{display:inline-block;padding:1px 6px;border:1px solid var(--line);border-radius:5px;"
    "background:var(--page);font-size:13px;user-select:all}\n"
    "</style></head><body>\n<h1>Quantisation report</h1>\n";

static void write_tile(tn_buffer *html, const char *title, double number, const char *unit)
{
    tn_buffer_format(html, "<div class='tile'><small>%s</small><b>%.1f%s</b></div>\n", title, number, unit);
}

static void write_tiles(tn_buffer *html, const tenon_findings *f)
{
    tn_buffer_format(html, "<div class='tiles'>\n");
    if (f->output_count)
        write_tile(html, f->output_count > 1 ? "Worst output's SQNR" : "Output SQNR", tn_worst_output_db(f), " dB");
    tn_score scores[TN_MOST_SCORES];
    if (tn_list_scores(f, scores))
        tn_buffer_format(html, "<div class='tile'><small>%s change</small><b>%+.1f pt</b></div>\n", scores[0].title,
                         scores[0].values.quantized - scores[0].values.original);
    if (tn_has_top_class(f))
        write_tile(html, "Same top class", 100 * tn_fraction(f->agreeing, f->samples), "%");
    else if (f->rows)
        tn_buffer_format(html,
                         "<div class='tile'><small>Mean cosine</small><b>%.4f</b><small>%.4f at worst</small></div>\n",
                         f->rows->mean_cosine, f->rows->worst_cosine);
    if (f->boxes && !isnan(f->boxes->agreement))
        write_tile(html, "Agreement of boxes", 100 * f->boxes->agreement, "%");
    if (f->masks)
        write_tile(html, "Masks' mean IoU with float", 100 * f->masks->mean_iou, "%");
    write_tile(html, "Size against float", 100 * tn_fraction(f->quantized.bundle_bytes, f->original.bundle_bytes), "%");
    tn_buffer_format(html, "<div class='tile'><small>Kernels</small><b class='%s</b></div></div>\n",
                     f->inexact                 ? "bad'>Not exact"
                     : !tn_checked_exactness(f) ? "'>Not checked"
                                                : "good'>Bit exact");
    if (f->inexact)
        tn_html_around(html, "<p class='bad'>This is a fault in Tenon: ", f->inexact, ".</p>\n");
}

static void write_size_cell(tn_buffer *html, uint64_t bytes)
{
    bool large = bytes >= 1 << 20;
    tn_buffer_format(html, "<td class='number'>%.1f %s</td>", (double)bytes / (large ? 1 << 20 : 1 << 10),
                     large ? "MiB" : "KiB");
}

static void write_model_row(tn_buffer *html, const tenon_findings *f, const char *title,
                            const tenon_model_finding *model)
{
    tn_buffer_format(html, "<tr><td>%s</td>", title);
    tn_html_around(html, "<td class='name'>", model->file, "</td>");
    write_size_cell(html, model->bundle_bytes);
    write_size_cell(html, model->arena_bytes);
    tn_buffer_format(html, "<td class='number'>%.3f ms</td>", model->median_ms);
    tn_score scores[TN_MOST_SCORES];
    for (size_t i = 0, count = tn_list_scores(f, scores); i < count; i++)
        tn_buffer_format(html, "<td class='number'>%.1f%s</td>",
                         model == &f->original ? scores[i].values.original : scores[i].values.quantized,
                         scores[i].unit);
    tn_buffer_format(html, "</tr>\n");
}

static void write_models(tn_buffer *html, const tenon_findings *f)
{
    tn_buffer_format(html,
                     "<section><h2>Models</h2><table><tr><th>Model</th><th>File</th><th class='number'>Bundle</th>"
                     "<th class='number'>RAM</th><th class='number'>Time, %u thread%s</th>",
                     f->threads, f->threads == 1 ? "" : "s");
    tn_score scores[TN_MOST_SCORES];
    for (size_t i = 0, count = tn_list_scores(f, scores); i < count; i++)
        tn_buffer_format(html, "<th class='number'>%s</th>", scores[i].title);
    tn_buffer_format(html, "</tr>\n");
    write_model_row(html, f, "Float", &f->original);
    write_model_row(html, f, "Quantised", &f->quantized);
    tn_buffer_format(html, "</table>");
    if (f->boxes && f->boxes->scored_samples)
        tn_buffer_format(html, "<p class='note'>mAP counts the boxes with a score of %g or more.</p>",
                         f->boxes->scored_from);
    tn_buffer_format(html, "</section>\n");
}

static void write_likeness_cells(tn_buffer *html, const tenon_likeness *likeness)
{
    tn_buffer_format(html, "<td class='number'>%.1f dB</td><td class='number'>%.5f</td>", likeness->sqnr_db,
                     likeness->cosine);
}

static void write_outputs(tn_buffer *html, const tenon_findings *f)
{
    tn_buffer_format(html, "<section><h2>Outputs</h2><table><tr><th>Output</th><th class='number'>SQNR</th>"
                           "<th class='number'>Cosine</th><th class='number'>Largest error</th></tr>\n");
    for (size_t i = 0; i < f->output_count; i++) {
        tn_html_around(html, "<tr><td class='name'>", f->outputs[i].name, "</td>");
        write_likeness_cells(html, &f->outputs[i].likeness);
        tn_buffer_format(html, "<td class='number'>%.3g</td></tr>\n", f->outputs[i].max_error);
    }
    tn_buffer_format(html, "</table></section>\n");
}

static void write_chart(tn_buffer *html, const tenon_findings *f)
{
    tn_buffer_format(html, "<section><h2>Error by layer</h2><p class='note'>The signal-to-noise ratio of each result, "
                           "with all the error before it. Higher is better, and 6 dB is one bit.</p>\n");
    tn_draw_layers(html, f);
    tn_buffer_format(html, "<small><i class='integer'></i>integer<i class='float'></i>float<i class='worst'></i>loses "
                           "the most<i class='unmatched'></i>not compared</small></section>\n");
}

static void write_advice(tn_buffer *html, size_t rank, const tenon_advice *advice)
{
    const tenon_layer_finding *layer = advice->layer;
    tn_buffer_format(html, "<article><div><h3><span class='bad'>%zu.</span> ", rank);
    tn_html_text(html, layer->name);
    tn_html_around(html, "</h3><p class='note'>", layer->kind, "");
    tn_buffer_format(html, " &middot; loses %.1f dB, leaving %.1f dB &middot; %.2f%% clipped</p>\n", layer->loss_db,
                     layer->likeness.sqnr_db, 100 * tn_fraction(layer->use.clipped, layer->use.count));
    tn_html_around(html, "<p>", advice->text, "</p></div>\n");
    if (layer->quantized)
        tn_draw_histogram(html, layer);
    tn_buffer_format(html, "</article>\n");
}

static void write_worst(tn_buffer *html, const tenon_findings *f)
{
    tn_buffer_format(html, "<section><h2>Where accuracy goes</h2>");
    if (f->worst_count && f->option)
        tn_html_around(
            html, "<p class='note'>To trade speed for accuracy, give <code>tenon quantize</code> the option <code>",
            f->option, "</code>, with <code>--activations auto</code>.</p>\n");
    tn_buffer_format(html, "<p class='note'>%s</p>\n",
                     f->worst_count
                         ? "Histograms count the float values on a log scale; dashes mark the quantised range."
                         : "No layer that was compared loses notably.");
    for (size_t i = 0; i < f->worst_count; i++)
        write_advice(html, i + 1, &f->worst[i]);
    tn_buffer_format(html, "</section>\n");
}

static void write_layer_row(tn_buffer *html, const tenon_findings *f, size_t index)
{
    const tenon_layer_finding *layer = &f->layers[index];
    tn_buffer_format(html, "<tr id='layer%zu'%s>", index, tn_worst_rank(f, layer) ? " class='bad'" : "");
    tn_html_around(html, "<td class='name'>", layer->name,
                   layer->rescaled ? " <small>(rescaled)</small></td>" : "</td>");
    tn_html_around(html, "<td>", layer->kind, "</td>");
    tn_html_around(html, layer->float_reason ? "<td>float: " : "<td>integers",
                   layer->float_reason ? layer->float_reason : "", "</td>");
    if (layer->unmatched) {
        tn_html_around(html, "<td class='note' colspan='4'>Not compared: ", layer->unmatched, "</td></tr>\n");
        return;
    }
    write_likeness_cells(html, &layer->likeness);
    tn_buffer_format(html, "<td class='number'>%.1f dB</td><td class='number'>%.2f%%</td></tr>\n", layer->loss_db,
                     100 * tn_fraction(layer->use.clipped, layer->use.count));
}

static void write_layers(tn_buffer *html, const tenon_findings *f)
{
    tn_buffer_format(html, "<section><h2>All layers</h2><table><tr><th>Layer</th><th>Kind</th><th>Runs in</th>"
                           "<th class='number'>SQNR</th><th class='number'>Cosine</th><th class='number'>Loss</th>"
                           "<th class='number'>Clipped</th></tr>\n");
    for (size_t i = 0; i < f->layer_count; i++)
        write_layer_row(html, f, i);
    tn_buffer_format(html, "</table></section>\n");
}

void tn_findings_page(const tenon_findings *findings, tn_buffer *html)
{
    tn_buffer_format(html,
                     "%s<p class='note'>%llu sample%s on the %s kernels; %llu integer operators checked against the "
                     "reference.</p>\n",
                     head, (unsigned long long)findings->samples, findings->samples == 1 ? "" : "s", findings->isa,
                     (unsigned long long)findings->checked_operators);
    for (size_t i = 0; i < findings->note_count; i++)
        tn_html_around(html, "<p class='note'>", findings->notes[i], "</p>\n");
    write_tiles(html, findings);
    write_models(html, findings);
    if (findings->output_count)
        write_outputs(html, findings);
    if (findings->changed_count)
        tn_write_gallery(html, findings);
    if (findings->layer_count) {
        write_chart(html, findings);
        write_worst(html, findings);
        write_layers(html, findings);
    }
    tn_buffer_format(html, "</body></html>\n");
}
