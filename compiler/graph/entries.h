/* What is known of a tensor's elements before a run. Models compute shapes as short lists of integers, so those are
 * followed entry by entry. Of anything else, only the range is. */
#ifndef TN_GRAPH_ENTRIES_H
#define TN_GRAPH_ENTRIES_H

#include "compiler/graph/builder_state.h"

typedef struct tn_entry {
    /* If the divisor is not 0, the entry is exactly size / divisor, and that size may be open. */
    int64_t size, divisor;
    /* Ignores NaN and wrapping, so it serves only for bounds that a run checks. */
    double low, high;
    struct tn_entry *origin; /* the entry that this is a copy of, or NULL */
    int64_t measured;        /* the variable that tn_measure_size gave for it, or 0 */
} tn_entry;

/* Whether each element has an entry. Any other tensor has one for them all. */
static inline bool tn_is_listed(const tn_type *type)
{
    int64_t count = tn_element_count(type);
    return count >= 1 && count <= TN_MAX_LISTED;
}

/* NULL when memory runs out. */
tn_entry *tn_entries_of(tn_builder *b, tn_value *value);

/* The same for the first result of a node that is not built yet. */
tn_entry *tn_entries_from(tn_builder *b, const tn_node *node, const tn_type *result);

#endif
