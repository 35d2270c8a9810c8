/* Tells which of a model's classes each label of a data set means. Messages do not name the file. */
#ifndef TN_SIMULATE_CLASS_NUMBERS_H
#define TN_SIMULATE_CLASS_NUMBERS_H

#include "compiler/base/map.h"
#include "compiler/data/class_names.h"

typedef struct tn_model_classes {
    int64_t count;
    tn_class_names names; /* none, or one for each */
    bool names_are_given; /* by the user; the model's own do not apply to a table of numbers */
    int64_t offset;       /* added to a label that is not found among those */
} tn_model_classes;

typedef struct tn_label {
    const char *text;
    size_t line;        /* its first in a table; 0 for a folder's name */
    const char *sample; /* its first */
    int64_t number;     /* of its class; a table's own number may lie outside the model's */
    int64_t answer;     /* the class that the model gave most of its samples, if any has a majority */
    size_t lead, seen;  /* of that answer over all the others, at the least; and the number of its samples */
} tn_label;

/* The distinct labels. Start it zeroed. */
typedef struct tn_label_set {
    TN_LIST(tn_label *) labels;
    tn_map by_text;
    bool is_sorted;   /* and numbered in that order */
    const char *note; /* how they were numbered, unless they are a table's numbers */
} tn_label_set;

/* Gives the set's label with this text, after adding it if it is new. NULL when memory runs out. */
tn_label *tn_add_label(tn_label_set *set, tn_label label, tn_arena *arena);

/* Goes by the classes' names; or else takes labels that are numbers as they are, and others in sorted order. */
tenon_status tn_number_labels(tn_label_set *set, const tn_model_classes *classes, tn_arena *arena, tenon_error *error);

/* Gives each of a data set's `listed` classes the number of the model's class with that name, whatever its letter case
 * and whether a space, a hyphen or an underscore parts its words. It is negative if there is no such class, or several.
 * NULL when memory runs out. */
int64_t *tn_number_names(const tn_class_names *listed, const tn_class_names *known, tn_arena *arena);

/* Notes the float model's answer for a sample with the label of this number. */
void tn_count_answer(tn_label_set *set, int64_t number, int64_t answer);

/* Sorted order is only the usual one. Fails if the answers show that the model was trained with another. */
tenon_status tn_check_class_order(const tn_label_set *set, tenon_error *error);

#endif
