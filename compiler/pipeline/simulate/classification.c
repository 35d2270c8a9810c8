/* An output that is one row of numbers: a classifier's scores, or an embedding. */
#include "compiler/base/text.h"
#include "compiler/pipeline/simulate/simulation.h"
#include "compiler/report/simulate/labels.h"

#include <math.h>

enum {
    SHOWN_CLASSES = 3,
    SHOWN_VALUES = 64,
    EMBEDDING_STEP = 64, /* of the usual widths */
    LEAST_EMBEDDING = 128
};

typedef struct classification {
    tn_label_table labels;
    int64_t width;
    bool has_tokens; /* a sample's rows then count as one */
    double cosine_sum, worst_cosine;
    tn_buffer worst_sample;
    bool has_negatives, has_other_lengths, has_other_sums; /* than 1, in any float row so far */
} classification;

/* 0 unless the port is one row of scores, or an open batch of such rows. */
static int64_t class_count(const tenon_port *port)
{
    bool has_batch = port->bounded_axes == 1 && port->least_dims[0] == 1;
    int64_t elements = 1, longest = 1;
    for (uint32_t axis = has_batch; axis < port->rank; axis++) {
        elements *= port->dims[axis];
        longest = port->dims[axis] > longest ? port->dims[axis] : longest;
    }
    return (has_batch || !port->bounded_axes) && elements > 1 && longest == elements ? elements : 0;
}

/* The number of outputs, if none is a row. */
static size_t first_row(const tn_simulation *s)
{
    size_t output = 0;
    while (output < s->pair.original.info->output_count && !class_count(s->pair.outputs[output].port))
        output++;
    return output;
}

static bool holds_word(const char *text, const char *word)
{
    while (*text && !tn_same_letters(text, word, strlen(word)))
        text++;
    return *text;
}

static bool is_named_embedding(const tenon_port *port)
{
    return holds_word(port->name, "embed") || holds_word(port->name, "feat");
}

/* The first with an embedding for each token, as a transformer gives; or else the number of outputs. */
static size_t first_tokens(const tn_simulation *s)
{
    size_t output = 0;
    for (; output < s->pair.original.info->output_count; output++) {
        const tenon_port *port = s->pair.outputs[output].port;
        if (port->rank == 3 && s->pair.outputs[output].pairing.by_element &&
            (is_named_embedding(port) || holds_word(port->name, "last_hidden_state")))
            break;
    }
    return output;
}

/* ---- Labels ---- */

static bool asks_for_labels(const tn_simulation *s)
{
    return s->options->labels_csv || s->options->labels;
}

bool tn_wants_top1(const tn_simulation *s)
{
    return s->options->labels_csv ||
           (s->options->labels && !s->options->labels_dir && first_row(s) < s->pair.original.info->output_count);
}

/* Looks every sample up, unless they come as a stream, so that a missing one is reported before the long part. */
static tenon_status read_labels(tn_simulation *s, tn_label_table *labels, tenon_error *error)
{
    const tn_sample_set *set = &s->pair.samples;
    const char *table = s->options->labels_csv;
    if (!table && !(set->many && tn_samples_folder(set->many)))
        return tn_fail(error, TENON_BAD_DATA,
                       "%s: this names the classes, but nothing gives each sample's; add --labels-csv, or put the "
                       "samples in a sub-folder for each class",
                       s->options->labels);
    if (!table)
        return tn_read_class_folders(set->many, labels, error);
    TN_TRY(tn_read_label_table(table, &s->options->limits, labels, error));
    size_t known = tn_known_samples(s), rows = labels->rows_in_order;
    if (known && rows && rows != known)
        return tn_fail(error, TENON_BAD_DATA, "%s: it names no files, and has %zu labels for %zu samples", table, rows,
                       known);
    for (size_t sample = 0; sample < known; sample++) {
        int64_t label;
        TN_TRY(tn_find_label(labels, tn_sample_name(s, sample), &label, error));
    }
    return TENON_OK;
}

/* Sub-folders need not be classes, so where nothing asks for labels, a doubt is only noted. */
static tenon_status note_doubt(tn_simulation *s, tn_label_table *labels, const tenon_error *doubt, tenon_error *error)
{
    s->findings->labelled = false;
    labels->note = tn_arena_format(&labels->arena, "top-1 is not scored: %s", doubt->message);
    return labels->note ? TENON_OK : tn_out_of_memory(error);
}

static tenon_status try_class_folders(tn_simulation *s, tn_label_table *labels, tenon_error *error)
{
    tenon_samples *samples = s->pair.samples.many;
    if (!s->findings->classifier || !samples || !tn_samples_folder(samples))
        return TENON_OK;
    tenon_error doubt;
    tenon_status status = tn_read_class_folders(samples, labels, &doubt);
    if (status == TENON_NO_MEMORY)
        return tn_out_of_memory(error);
    s->findings->labelled = status == TENON_OK;
    return status == TENON_OK || labels->distinct.labels.count < 2 ? TENON_OK : note_doubt(s, labels, &doubt, error);
}

static tenon_status check_class_order(tn_simulation *s, tn_label_table *labels, tenon_error *error)
{
    if (!s->findings->labelled)
        return TENON_OK;
    if (asks_for_labels(s))
        return tn_name_failure(tn_check_class_order(&labels->distinct, error), labels->path, error);
    tenon_error doubt;
    return tn_check_class_order(&labels->distinct, &doubt) == TENON_OK ? TENON_OK
                                                                       : note_doubt(s, labels, &doubt, error);
}

static tenon_status start(tn_simulation *s, tenon_error *error)
{
    size_t count = s->pair.original.info->output_count;
    s->output = first_row(s);
    if (asks_for_labels(s) && (s->output == count || !s->pair.samples.input_count))
        return tn_fail(error, TENON_BAD_DATA,
                       "%s: labels need an output that is one row of scores, and the model has none",
                       s->options->labels_csv ? s->options->labels_csv : s->options->labels);
    bool has_tokens = s->output == count;
    s->output = has_tokens ? first_tokens(s) : s->output;
    if (s->output == count)
        return TENON_OK;
    classification *c = s->task_state = TN_NEW(&s->pair.arena, classification, 1);
    if (!c)
        return tn_out_of_memory(error);
    s->task = &tn_classification;
    c->width = class_count(s->pair.outputs[s->output].port);
    c->worst_cosine = INFINITY;
    c->has_tokens = has_tokens;
    if (has_tokens)
        return TENON_OK;
    s->findings->labelled = asks_for_labels(s);
    s->findings->classifier = count == 1 || s->findings->labelled;
    TN_TRY(tn_describe_classes(s, c->width, &c->labels.classes, error));
    return s->findings->labelled ? read_labels(s, &c->labels, error) : try_class_folders(s, &c->labels, error);
}

/* ---- Embeddings ---- */

static bool may_be_embedding(const tn_simulation *s, const classification *c)
{
    return !asks_for_labels(s) && !c->labels.classes.names.count && (c->has_negatives || c->has_other_sums);
}

static bool is_surely_embedding(const tn_simulation *s, const classification *c)
{
    /* A name may come from a layer far before the scores, so it does not outweigh a few class folders. */
    bool goes_by_name = !s->findings->labelled || c->width >= LEAST_EMBEDDING;
    return c->has_tokens ||
           (may_be_embedding(s, c) &&
            (!c->has_other_lengths || (goes_by_name && is_named_embedding(s->pair.outputs[s->output].port))));
}

static bool seems_embedding(const tn_simulation *s, const classification *c)
{
    bool has_usual_width = c->width >= LEAST_EMBEDDING && c->width % EMBEDDING_STEP == 0;
    return is_surely_embedding(s, c) || (may_be_embedding(s, c) && has_usual_width && !s->findings->labelled);
}

/* Gives their cosine. */
static double compare_rows(classification *c, const float *original, const float *quantized)
{
    double sum = 0, squares = 0, other_squares = 0, products = 0;
    for (int64_t i = 0; i < c->width; i++) {
        sum += original[i];
        squares += (double)original[i] * original[i];
        other_squares += (double)quantized[i] * quantized[i];
        products += (double)original[i] * quantized[i];
        c->has_negatives |= original[i] < 0;
        c->has_other_lengths |= original[i] > 0.95; /* a sure classifier's sigmoids have length 1 too */
    }
    c->has_other_sums |= fabs(sum - 1) > 0.01;
    c->has_other_lengths |= fabs(squares - 1) > 0.01;
    if (memcmp(original, quantized, (size_t)c->width * sizeof *original) == 0)
        return 1;
    double cosine = products / sqrt(squares * other_squares);
    return isfinite(cosine) ? fmin(cosine, 1) : 0;
}

/* ---- Samples ---- */

static int64_t top_class(const float *scores, int64_t count)
{
    int64_t top = 0;
    for (int64_t i = 1; i < count; i++)
        top = scores[i] > scores[top] ? i : top;
    return top;
}

/* Both its best classes and its first values, since only the last sample settles which of them is wanted. */
static bool show_row(const classification *c, const float *row, tn_arena *arena, tenon_answer *answers,
                     tenon_shown_result *result)
{
    *result = (tenon_shown_result){.answers = answers,
                                   .answer_count = (size_t)tn_size_min(c->width, SHOWN_CLASSES),
                                   .value_count = (size_t)tn_size_min(c->width, SHOWN_VALUES)};
    result->values = tn_arena_copy(arena, row, result->value_count * sizeof *row);
    float *left = tn_arena_copy(arena, row, (size_t)c->width * sizeof *row);
    bool ok = result->values && left;
    for (size_t i = 0; ok && i < result->answer_count; i++) {
        int64_t top = top_class(left, c->width);
        answers[i] = tn_answer(&c->labels.classes.names, (uint32_t)top, row[top], arena);
        left[top] = -INFINITY;
        ok = answers[i].name;
    }
    return ok;
}

static tenon_status show_sample(tn_simulation *s, const classification *c, int64_t row, double cosine, bool flips,
                                tenon_error *error)
{
    tn_kept_sample kept;
    TN_TRY(tn_keep_if_changed(s->findings, &s->frame, 2 * flips + (1 - cosine), &kept, error));
    if (!kept.sample)
        return TENON_OK;
    tenon_answer *ours = TN_NEW(kept.arena, tenon_answer, 2 * SHOWN_CLASSES);
    kept.sample->summary =
        tn_arena_format(kept.arena, "%s cosine is %.4f.", flips ? "The top class changes, and the" : "The", cosine);
    if (!ours || !kept.sample->summary || !show_row(c, s->real[0] + row, kept.arena, ours, kept.results[0]) ||
        !show_row(c, s->real[1] + row, kept.arena, ours + SHOWN_CLASSES, kept.results[1]))
        return tn_out_of_memory(error);
    for (tenon_answer *a = ours, *b = ours + SHOWN_CLASSES; a < ours + SHOWN_CLASSES; a++, b++)
        a->changed = b->changed = a->class_number != b->class_number;
    return s->frame.image ? tn_draw_thumbnails(&kept, &s->frame, NULL, error) : TENON_OK;
}

static tenon_status score_sample(tn_simulation *s, classification *c, int64_t count, tenon_error *error)
{
    if (count != c->width && !asks_for_labels(s)) {
        s->findings->labelled = false;
        c->labels.note = NULL;
        return TENON_OK;
    }
    if (count != c->width)
        return tn_fail(error, TENON_BAD_DATA, "%s: a sample has one label, so its batch must be 1, but %s has more",
                       c->labels.path, s->frame.name);
    int64_t label;
    TN_TRY(tn_find_label(&c->labels, s->frame.name, &label, error));
    tn_count_answer(&c->labels.distinct, label, top_class(s->real[0], count));
    s->findings->original.correct += top_class(s->real[0], count) == label;
    s->findings->quantized.correct += top_class(s->real[1], count) == label;
    return TENON_OK;
}

/* A sample with several rows agrees only if all of them do, and has the cosine of the worst. */
static tenon_status judge(tn_simulation *s, const tn_shape *shapes, tenon_error *error)
{
    classification *c = s->task_state;
    int64_t count = tn_shape_product(&shapes[0], 0, shapes[0].rank), worst_row = 0;
    if (s->findings->labelled)
        TN_TRY(score_sample(s, c, count, error));
    c->width = c->has_tokens ? count : c->width;
    bool agrees = true;
    double worst = 1;
    for (int64_t row = 0; row < count; row += c->width) {
        agrees &= top_class(s->real[0] + row, c->width) == top_class(s->real[1] + row, c->width);
        double cosine = compare_rows(c, s->real[0] + row, s->real[1] + row);
        worst_row = cosine < worst ? row : worst_row;
        worst = fmin(worst, cosine);
    }
    s->findings->agreeing += agrees;
    c->cosine_sum += worst;
    if (worst < c->worst_cosine) {
        c->worst_cosine = worst;
        c->worst_sample.size = 0;
        tn_buffer_format(&c->worst_sample, "%s", s->frame.name);
    }
    return show_sample(s, c, worst_row, worst, !agrees && s->findings->classifier && !seems_embedding(s, c), error);
}

static tenon_status finish(tn_simulation *s, tenon_error *error)
{
    classification *c = s->task_state;
    tenon_findings *f = s->findings;
    bool embedding = seems_embedding(s, c);
    if (is_surely_embedding(s, c))
        f->classifier = f->labelled = false;
    TN_TRY(check_class_order(s, &c->labels, error));
    if (c->labels.note && !embedding)
        tn_add_note(&s->notes, "%s", c->labels.note);
    tenon_row_findings rows = {tn_arena_string(f->arena, s->pair.outputs[s->output].port->name),
                               c->worst_sample.failed ? NULL : tn_arena_string(f->arena, c->worst_sample.data),
                               c->cosine_sum / (double)f->samples, c->worst_cosine, embedding};
    f->rows = tn_arena_copy(f->arena, &rows, sizeof rows);
    return f->rows && rows.output && rows.worst_sample ? TENON_OK : tn_out_of_memory(error);
}

static void free_state(void *state)
{
    classification *c = state;
    tn_arena_free(&c->labels.arena);
    tn_buffer_free(&c->worst_sample);
}

const tn_task tn_classification = {start, judge, finish, free_state};
