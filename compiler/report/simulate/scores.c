/* The scores against labels, which the text and the page show alike whatever the kind of model. */
#include "compiler/report/simulate/findings.h"

size_t tn_list_scores(const tenon_findings *f, tn_score scores[TN_MOST_SCORES])
{
    size_t count = 0;
    if (f->labelled)
        scores[count++] = (tn_score){
            "top-1",
            "Top-1",
            "%",
            {100 * tn_fraction(f->original.correct, f->samples), 100 * tn_fraction(f->quantized.correct, f->samples)}};
    else if (f->masks && f->masks->scored_samples)
        scores[count++] = (tn_score){"mean IoU",
                                     "Mean IoU",
                                     "%",
                                     {100 * f->masks->labelled_iou.original, 100 * f->masks->labelled_iou.quantized}};
    else if (f->boxes && f->boxes->scored_samples) {
        scores[count++] = (tn_score){"mAP", "mAP", "", f->boxes->map};
        scores[count++] = (tn_score){"mAP50", "mAP50", "", f->boxes->map50};
    }
    return count;
}
