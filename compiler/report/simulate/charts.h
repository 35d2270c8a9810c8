/* The pictures of the report, as inline SVG that the page's style sheet colours. */
#ifndef TN_SIMULATE_CHARTS_H
#define TN_SIMULATE_CHARTS_H

#include "compiler/report/simulate/findings.h"

/* Appends text so that it stays text, in an element or a quoted attribute. */
void tn_html_text(tn_buffer *html, const char *text);

/* The same, between two pieces of markup. */
void tn_html_around(tn_buffer *html, const char *before, const char *text, const char *after);

/* The layer's place among the worst, from 1; 0 if it is not one of them. */
size_t tn_worst_rank(const tenon_findings *findings, const tenon_layer_finding *layer);

/* A bar per layer, of which there is at least one. */
void tn_draw_layers(tn_buffer *html, const tenon_findings *findings);
void tn_draw_histogram(tn_buffer *html, const tenon_layer_finding *layer);

/* gallery.c: the section on the samples that changed most. */
void tn_write_gallery(tn_buffer *html, const tenon_findings *findings);

#endif
