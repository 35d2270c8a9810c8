/* A branch whose sides give bounded results. Each such result crosses the markers as a whole tensor and a count. */
#include "compiler/graph/bounded.h"

typedef struct result_form {
    bool bounded;
    int axis;
    tn_shape shapes[2]; /* on each side, at capacity */
} result_form;

typedef struct bounded_branch {
    tn_builder *b;
    tn_branch_side *side;
    void *user;
    int count;
    result_form *forms;
    bool any_bounded;
} bounded_branch;

static bool survey_side(void *user, bool holds, tn_value **results)
{
    bounded_branch *branch = user;
    if (!branch->side(branch->user, holds, results))
        return false;
    for (int i = 0; i < branch->count; i++) {
        result_form *form = &branch->forms[i];
        if (results[i])
            form->shapes[holds] = results[i]->type.shape;
        if (results[i] && results[i]->bound) {
            branch->any_bounded = form->bounded = true;
            form->axis = results[i]->bound->axis;
        }
        results[i] = tn_whole(results[i]);
    }
    return true;
}

static bool build_side(void *user, bool holds, tn_value **results)
{
    const bounded_branch *branch = user;
    tn_builder *b = branch->b;
    if (!branch->side(branch->user, holds, results))
        return false;
    for (int i = 0; i < branch->count; i++) {
        const result_form *form = &branch->forms[i];
        tn_value *x = results[i], **count = &results[branch->count + i];
        *count = tn_scalar(b, TENON_INT64, 0);
        if (!x || !form->bounded)
            continue;
        if (form->axis >= x->type.shape.rank || (x->bound && x->bound->axis != form->axis))
            return tn_refuse(b, "its branches differ in which axis has a size that depends on the data");
        int64_t first = form->shapes[0].dims[form->axis], second = form->shapes[1].dims[form->axis];
        *count = tn_size_along(b, x, form->axis);
        results[i] = tn_resize_axis(b, tn_whole(x), form->axis, first > second ? first : second, NULL);
    }
    return true;
}

bool tn_build_bounded_branch(tn_builder *b, tn_value *condition, tn_branch_side *side, void *user, tn_value **results,
                             int count)
{
    if (!condition || condition->data)
        return tn_build_branch(b, condition, side, user, results, count);
    bounded_branch branch = {b, side, user, count, tn_builder_array(b, (size_t)count, sizeof(result_form)), false};
    tn_value **pairs = tn_value_list(b, (int64_t)2 * count);
    if (!branch.forms || !pairs || (b->layer && b->layer->refusal))
        return false;
    tn_checkpoint before = tn_take_checkpoint(b);
    bool built = tn_build_branch(b, condition, survey_side, &branch, results, count);
    if (!branch.any_bounded)
        return built;
    tn_roll_back(b, &before);
    if (!tn_build_branch(b, condition, build_side, &branch, pairs, 2 * count))
        return false;
    for (int i = 0; i < count; i++)
        results[i] =
            branch.forms[i].bounded ? tn_make_bounded(b, pairs[i], branch.forms[i].axis, pairs[count + i]) : pairs[i];
    return true;
}
