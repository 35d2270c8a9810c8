/* The quantiser's stages, in order. */
#include "compiler/quantize/quantizer.h"

tenon_status tn_plan_quantization(tn_quantizer *q)
{
    TN_TRY(tn_list_stages(q));
    tn_place_integers(q);
    tn_trace_channels(q);
    TN_TRY(tn_find_extremes(q));
    if (tn_find_unlike_parts(q))
        tn_place_integers(q); /* this only takes tensors away */
    TN_TRY(tn_equalize(q));
    TN_TRY(tn_choose_scales(q));
    return tn_fit_products(q);
}
