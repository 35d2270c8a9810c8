#include "compiler/report/simulate/class_numbers.h"

#include "compiler/base/buffer.h"
#include "compiler/base/csv.h"
#include "compiler/base/text.h"
#include "compiler/report/simulate/label_columns.h"

#include <inttypes.h>
#include <stdlib.h>

#define GIVE_NAMES "give --labels a file with the name of each class on a line, in the model's order"

enum {
    ABSENT = -1,
    REPEATED = -2,
    MOST_LISTED = 12,
    CLEAR_LEAD = 5
};

tn_label *tn_add_label(tn_label_set *set, tn_label label, tn_arena *arena)
{
    tn_label *known = tn_map_get(&set->by_text, label.text);
    if (known)
        return known;
    known = tn_arena_copy(arena, &label, sizeof label);
    return known && tn_map_put(&set->by_text, arena, label.text, known) && TN_PUSH(arena, &set->labels, known) ? known
                                                                                                               : NULL;
}

static tenon_status refuse_label(const tn_label *label, const char *problem, tenon_error *error)
{
    if (!label->line)
        return tn_fail(error, TENON_BAD_DATA, "the sub-folder '%.200s' is %s", label->text, problem);
    return tn_fail(error, TENON_BAD_DATA, "line %zu: the label of '%.200s' is '%.200s', %s", label->line, label->sample,
                   label->text, problem);
}

/* ---- By name ---- */

static void offer_name(tn_label_set *set, const char *name, size_t length, int64_t number)
{
    tn_label *label = length ? tn_map_get_bytes(&set->by_text, name, length) : NULL;
    if (label)
        label->number = label->number == ABSENT || label->number == number ? number : REPEATED;
}

/* The length of an identifier that starts a name, as in "0 cat" and "n01440764 tench"; or 0. */
static size_t identifier_length(const char *name)
{
    size_t length = strcspn(name, " \t");
    return length && name[length] && name[length - 1] >= '0' && name[length - 1] <= '9' ? length : 0;
}

/* Gives the first label that names no single class, or NULL. */
static const tn_label *number_by_name(tn_label_set *set, const tn_class_names *list)
{
    bool have_identifiers = true;
    for (size_t i = 0; i < list->count; i++)
        have_identifiers &= identifier_length(list->names[i]) > 0;
    for (size_t i = 0; i < set->labels.count; i++)
        set->labels.items[i]->number = ABSENT;
    for (size_t i = 0; i < list->count; i++) {
        const char *name = list->names[i] + strspn(list->names[i], " \t");
        offer_name(set, name, strlen(name), (int64_t)i);
        if (have_identifiers) {
            const char *rest = name + identifier_length(name);
            offer_name(set, name, (size_t)(rest - name), (int64_t)i);
            rest += strspn(rest, " \t");
            offer_name(set, rest, strlen(rest), (int64_t)i);
        }
    }
    for (size_t i = 0; i < set->labels.count; i++)
        if (set->labels.items[i]->number < 0)
            return set->labels.items[i];
    return NULL;
}

static const char *plain_spelling(const char *name, tn_arena *arena)
{
    char *plain = tn_arena_string(arena, name + strspn(name, " \t"));
    for (char *c = plain; c && *c; c++)
        *c = (char)(*c == '_' || *c == '-' ? ' ' : tn_lower_case(*c));
    return plain;
}

int64_t *tn_number_names(const tn_class_names *listed, const tn_class_names *known, tn_arena *arena)
{
    int64_t *numbers = TN_NEW(arena, int64_t, listed->count);
    const tn_label **labels = TN_NEW(arena, const tn_label *, listed->count);
    const char **names = TN_NEW(arena, const char *, known->count);
    tn_label_set set = {0};
    bool ok = numbers && labels && names;
    for (size_t i = 0; ok && i < known->count; i++)
        ok = (names[i] = plain_spelling(known->names[i], arena)) != NULL;
    for (size_t i = 0; ok && i < listed->count; i++) {
        tn_label label = {.text = plain_spelling(listed->names[i], arena)};
        ok = label.text && (labels[i] = tn_add_label(&set, label, arena)) != NULL;
    }
    if (!ok)
        return NULL;
    number_by_name(&set, &(tn_class_names){names, known->count});
    for (size_t i = 0; i < listed->count; i++)
        numbers[i] = labels[i]->number;
    return numbers;
}

/* ---- By order ---- */

/* Keras and torchvision sort by code point, which is the order of UTF-8's bytes. */
static int compare_labels(const void *left, const void *right)
{
    return strcmp((*(tn_label *const *)left)->text, (*(tn_label *const *)right)->text);
}

static tenon_status refuse_count(const tn_label_set *set, int64_t classes, tenon_error *error)
{
    tn_buffer list = {0};
    for (size_t i = 0; i < set->labels.count && i < MOST_LISTED; i++)
        tn_buffer_format(&list, "%s'%.60s'", i ? ", " : "", set->labels.items[i]->text);
    tenon_status status =
        list.failed ? tn_out_of_memory(error)
                    : tn_fail(error, TENON_BAD_DATA,
                              "there are %zu names (%s%s), but the model has %" PRId64
                              " classes, so their order cannot number them; " GIVE_NAMES,
                              set->labels.count, list.data, set->labels.count > MOST_LISTED ? ", ..." : "", classes);
    tn_buffer_free(&list);
    return status;
}

/* The folders of a whole data set may be as many as its classes. One such name alone may be a class. */
static bool are_splits(const tn_label_set *set)
{
    static const char *const names[] = {"*train", "*test", "val", "*valid", "*calib", "dev", "eval"};
    size_t count = 0;
    for (size_t i = 0; i < set->labels.count; i++) {
        bool is_split = false;
        for (size_t n = 0; n < TN_COUNT(names); n++)
            is_split |= tn_heading_spells(set->labels.items[i]->text, names[n]);
        count += is_split;
    }
    return count > 1 && count == set->labels.count;
}

static tenon_status number_by_order(tn_label_set *set, int64_t offset, bool are_numbers, tn_arena *arena,
                                    tenon_error *error)
{
    tn_label **labels = set->labels.items;
    size_t count = set->labels.count;
    for (size_t i = 1; are_numbers && i < count; i++)
        if (labels[i - 1]->number > labels[i]->number)
            return tn_fail(error, TENON_BAD_DATA,
                           "the sub-folders may be class numbers, or names that Keras and torchvision sort with '%s' "
                           "before '%s'; " GIVE_NAMES,
                           labels[i - 1]->text, labels[i]->text);
    for (size_t i = 0; i < count; i++)
        labels[i]->number = (int64_t)i + offset;
    set->is_sorted = true;
    set->note = tn_arena_format(arena,
                                "classes in sorted order, as Keras and torchvision number them, from '%.60s' (%" PRId64
                                ") to '%.60s' (%" PRId64 "); --labels gives another order",
                                labels[0]->text, labels[0]->number, labels[count - 1]->text, labels[count - 1]->number);
    return set->note ? TENON_OK : tn_out_of_memory(error);
}

/* Boyer and Moore's majority vote. */
void tn_count_answer(tn_label_set *set, int64_t number, int64_t answer)
{
    if (!set->is_sorted)
        return;
    tn_label *label = set->labels.items[number - set->labels.items[0]->number];
    label->answer = label->lead ? label->answer : answer;
    label->lead = label->answer == answer ? label->lead + 1 : label->lead - 1;
    label->seen++;
}

/* A weak model may give one class for everything, but then it gives that class for its own samples too. */
static bool is_displaced(const tn_label_set *set, const tn_label *label)
{
    int64_t place = label->answer - set->labels.items[0]->number;
    return label->lead >= CLEAR_LEAD && 2 * label->lead >= label->seen && place >= 0 &&
           set->labels.items[place]->answer != label->answer;
}

tenon_status tn_check_class_order(const tn_label_set *set, tenon_error *error)
{
    const tn_label *example = NULL;
    size_t count = 0;
    for (size_t i = 0; set->is_sorted && i < set->labels.count; i++) {
        if (is_displaced(set, set->labels.items[i])) {
            example = set->labels.items[i];
            count++;
        }
    }
    if (count < 2 || count <= set->labels.count / 8) /* among many classes, a few are always confused */
        return TENON_OK;
    return tn_fail(error, TENON_BAD_DATA,
                   "the model's classes seem not to be in sorted order: that makes '%.60s' class %" PRId64
                   ", but the float model answers %" PRId64 " for it; " GIVE_NAMES,
                   example->text, example->number, example->answer);
}

/* Gives the first label that is no number, or NULL. */
static const tn_label *scan_numbers(tn_label_set *set, size_t *count)
{
    const tn_label *other = NULL;
    *count = 0;
    for (size_t i = 0; i < set->labels.count; i++) {
        tn_label *label = set->labels.items[i];
        if (tn_scan_label(label->text, &label->number))
            ++*count;
        else if (!other)
            other = label;
    }
    return other;
}

static tenon_status keep_numbers(tn_label_set *set, const tn_model_classes *classes, tenon_error *error)
{
    for (size_t i = 0; i < set->labels.count; i++) {
        tn_label *label = set->labels.items[i];
        label->number += classes->offset;
        if (!label->line && (label->number < 0 || label->number >= classes->count))
            return refuse_label(
                label, "not the number of one of the model's classes; --label-offset shifts every label", error);
    }
    set->note = set->labels.items[0]->line ? NULL : "class numbers";
    return TENON_OK;
}

tenon_status tn_number_labels(tn_label_set *set, const tn_model_classes *classes, tn_arena *arena, tenon_error *error)
{
    size_t numbers;
    const tn_label *word = scan_numbers(set, &numbers);
    bool are_folders = !set->labels.items[0]->line;
    if (classes->names.count && (word || (!classes->offset && (are_folders || classes->names_are_given)))) {
        const tn_label *unknown = number_by_name(set, &classes->names);
        if (!unknown) {
            set->note = "names of the model's classes";
            return TENON_OK;
        }
        if (word)
            return refuse_label(unknown,
                                unknown->number == ABSENT ? "not among the names of the classes"
                                                          : "the name of several classes",
                                error);
        scan_numbers(set, &numbers);
    }
    bool has_every_class = classes->offset >= 0 && (int64_t)set->labels.count + classes->offset == classes->count;
    if (!word && (!are_folders || classes->offset || !has_every_class))
        return keep_numbers(set, classes, error);
    if (!are_folders && (numbers || set->labels.count == 1))
        return refuse_label(word, "not a class number; if it is a name, " GIVE_NAMES, error);
    if (are_folders && are_splits(set))
        return tn_fail(error, TENON_BAD_DATA, "the sub-folders are parts of a data set, not classes; give one of them");
    qsort(set->labels.items, set->labels.count, sizeof(tn_label *), compare_labels);
    return has_every_class ? number_by_order(set, classes->offset, !word, arena, error)
                           : refuse_count(set, classes->count, error);
}
