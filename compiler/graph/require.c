/* Values that must be known when compiling. */
#include "compiler/graph/advice/freeze.h"
#include "compiler/graph/ports.h"

#include <inttypes.h>

static bool reject_computed(tn_builder *b, const tn_value *value, const char *what, bool may_be_bounded)
{
    /* Only the first failure is reported, so the graph is searched at most once. */
    if (!value || b->status != TENON_OK)
        return false;
    tn_sources sources = tn_find_sources(b, value, SIZE_MAX);
    tn_buffer reason = {0};
    tn_buffer_format(&reason, sources.count ? "depends on " : "is computed as the model runs");
    if (!sources.count && value->from_sizes)
        tn_buffer_format(&reason, ", from sizes that are open; fix those with --input-shape or --size");
    if (sources.count)
        tn_append_source_names(&reason, &sources);
    if (may_be_bounded)
        tn_buffer_format(&reason, "; give the most that it can be with --max-length N");
    if (sources.can_freeze) {
        tn_buffer_format(&reason, "%s freeze %s with", may_be_bounded ? ", or" : ";",
                         sources.count > 1 ? "them" : "it");
        tn_append_freezing(&reason, &sources, NULL);
    }
    if (reason.failed)
        tn_reject_for_memory(b);
    else
        tn_reject_as(b, TENON_UNSUPPORTED, "%s %s when compiling, but %s", what,
                     may_be_bounded ? "needs a bound" : "must be known", reason.data);
    tn_buffer_free(&reason);
    return false;
}

bool tn_require_constant(tn_builder *b, const tn_value *value, const char *what)
{
    return (value && value->data) || reject_computed(b, value, what, false);
}

bool tn_reject_unbounded(tn_builder *b, const tn_value *value, const char *what)
{
    return reject_computed(b, value, what, true);
}

bool tn_require_list(tn_builder *b, const tn_value *value, const char *what, tn_shape *list)
{
    value = tn_fold_dequantized(b, (tn_value *)value);
    if (!tn_require_constant(b, value, what))
        return false;
    int64_t count = tn_element_count(&value->type);
    if (count > TN_MAX_RANK) {
        tn_reject_as(b, TENON_UNSUPPORTED, "%s has %s entries, and the limit is %d", what, tn_size_text(count).text,
                     TN_MAX_RANK);
        return false;
    }
    *list = (tn_shape){.rank = (int)count};
    for (int i = 0; i < list->rank; i++)
        list->dims[i] = tn_load_integer(value->type.dtype, value->data, i);
    return true;
}

static bool require_single(tn_builder *b, const tn_value *value, const char *what)
{
    if (!tn_require_constant(b, value, what))
        return false;
    if (tn_element_count(&value->type) == 1)
        return true;
    tn_reject(b, "%s must be one number, but has shape %s", what, tn_shape_text(&value->type.shape).text);
    return false;
}

bool tn_require_integer(tn_builder *b, const tn_value *value, const char *what, int64_t *number)
{
    if (!require_single(b, value, what))
        return false;
    *number = tn_load_integer(value->type.dtype, value->data, 0);
    return true;
}

bool tn_require_real(tn_builder *b, const tn_value *value, const char *what, double *number)
{
    value = tn_fold_dequantized(b, (tn_value *)value);
    if (!require_single(b, value, what))
        return false;
    *number = tn_load_real(value->type.dtype, value->data, 0);
    return true;
}
