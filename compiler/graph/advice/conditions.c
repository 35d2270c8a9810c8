#include "compiler/graph/advice/conditions.h"

#include "compiler/graph/advice/freeze.h"

#include <math.h>

/* A condition that compares one input with a number. */
typedef struct comparison {
    double number;
    bool holds_at_number;
    const char *other_numbers; /* those for which the condition is the opposite, in words */
} comparison;

static const tn_value *before_conversions(const tn_value *value)
{
    while (tn_producer(value, TN_OP_RESHAPE) || tn_producer(value, TN_OP_CAST) || tn_producer(value, TN_OP_RELABEL))
        value = value->producer->inputs[0];
    return value;
}

static bool find_comparison(const tn_value *condition, const tn_value *input, comparison *found)
{
    bool negated = false;
    condition = before_conversions(condition);
    while (tn_function_producer(condition, TN_FN_NOT) && condition->type.dtype == TENON_BOOL) {
        negated = !negated;
        condition = before_conversions(condition->producer->inputs[0]);
    }
    if (condition == input) {
        *found = (comparison){.number = 0, .holds_at_number = negated};
        return true;
    }
    const tn_node *node = tn_producer(condition, TN_OP_ELEMENTWISE);
    tn_function function = node ? node->attrs.elementwise.function : TN_FN_IDENTITY;
    if (function != TN_FN_EQUAL && function != TN_FN_LESS && function != TN_FN_LESS_EQUAL)
        return false;
    bool input_first = before_conversions(node->inputs[0]) == input;
    if (before_conversions(node->inputs[!input_first]) != input ||
        !tn_is_uniform(node->inputs[input_first], &found->number))
        return false;
    found->holds_at_number = (function != TN_FN_LESS) != negated;
    if (function == TN_FN_EQUAL)
        found->other_numbers = "other than";
    else
        found->other_numbers = (function == TN_FN_LESS) == input_first ? "below" : "above";
    return isfinite(found->number) && (tn_is_float(input->type.dtype) || found->number == floor(found->number));
}

/* Ends the sentence with the options that choose a side which has not failed. */
static void append_way_out(tn_buffer *text, const tn_value *condition, const tn_sources *sources, tn_failed_side side)
{
    const tn_value *input = sources->inputs[0]->value;
    comparison c = {0};
    tn_buffer number = {0};
    if (sources->count == 1 && tn_element_count(&input->type) == 1 && find_comparison(condition, input, &c)) {
        int digits = input->type.dtype == TENON_FLOAT32 ? 9 : 17;
        bool fails_at_number = side == (c.holds_at_number ? TN_TRUE_SIDE_FAILED : TN_FALSE_SIDE_FAILED);
        if (c.other_numbers && fails_at_number)
            tn_buffer_format(text, "choose a NUMBER %s %.*g and ", c.other_numbers, digits, c.number);
        else if (c.other_numbers)
            tn_buffer_format(&number, "%.*g", digits, c.number);
        else if (side != TN_SIDES_CONFLICT) /* the input is itself the condition */
            tn_buffer_format(&number, "%d", fails_at_number);
    }
    tn_buffer_format(text, "add");
    tn_append_freezing(text, sources, number.data);
    text->failed |= number.failed;
    tn_buffer_free(&number);
}

static bool find_settings(tn_builder *b, const tn_builder *before, const tn_value *condition, tn_sources *sources)
{
    if (!condition || !before->layer || b->cause || tn_is_exhausted(b) || !tn_went_wrong_since(b, before))
        return false;
    *sources = tn_find_sources(b, condition, TN_SHORT_SEARCH);
    return sources->can_freeze;
}

/* Frees the text. */
static void record_cause(tn_builder *b, const tn_builder *before, tn_buffer *text)
{
    const tn_layer *layer = before->layer;
    if (!text->failed)
        b->cause = tn_arena_format(&b->graph->arena, "%.80s '%.200s': %s", layer->kind, layer->name, text->data);
    if (!b->cause)
        tn_reject_for_memory(b);
    b->cause_of_refusal = b->refusal_count > before->refusal_count;
    tn_buffer_free(text);
}

void tn_explain_branch(tn_builder *b, const tn_builder *before, const tn_value *condition, tn_failed_side side)
{
    tn_sources sources;
    if (!find_settings(b, before, condition, &sources))
        return;
    tn_buffer text = {0};
    tn_buffer_format(&text, "its condition depends on ");
    tn_append_source_names(&text, &sources);
    tn_buffer_format(&text, ", so both branches must be compiled, and %s, ",
                     side == TN_SIDES_CONFLICT ? "they cannot be together; to compile only one"
                                               : "one of them cannot be; to compile only the other");
    append_way_out(&text, condition, &sources, side);
    record_cause(b, before, &text);
}

void tn_explain_loop(tn_builder *b, const tn_builder *before, const tn_value *condition)
{
    tn_sources sources;
    if (!find_settings(b, before, condition, &sources))
        return;
    tn_buffer text = {0};
    tn_buffer_format(&text, "its number of trips depends on ");
    tn_append_source_names(&text, &sources);
    tn_buffer_format(&text, ", and it can be compiled only for a fixed number; to fix it, add");
    tn_append_freezing(&text, &sources, NULL);
    record_cause(b, before, &text);
}
