#include "compiler/base/limits.h"
#include "compiler/graph/advice/conditions.h"
#include "compiler/graph/compose.h"
#include "compiler/graph/control.h"
#include "compiler/graph/markers.h"
#include "compiler/graph/trips.h"

/* A loop counts as short, and is unrolled, until it passes this many trips or has made this many values. */
#define SHORT_TRIPS 32
#define SHORT_VALUES 20000

/* A list that a loop changes is carried as its rows. */
typedef struct carried_list {
    tn_type row;
    int64_t growth; /* if not 0, every trip appends this many elements, into rows that are there from the start */
    bool is_uneven; /* that was tried, and is not so */
} carried_list;

typedef struct loop_build {
    tn_builder *b;
    tn_loop *loop;
    int total;           /* values and rows */
    tn_value **initial;  /* of a loop that is not unrolled, also the empty stacks */
    tn_value **entering; /* the same, with rows for the lists that vary */
    tn_value **given;    /* what the latest trip began with */
    tn_value **values;
    carried_list *lists;
    bool *varies;
    uint32_t *changing_axes;
    tn_trip_count stated; /* by the caller */
    size_t earlier_variables;
    tn_checkpoint before;
    const tn_value *open_condition; /* the test that kept the loop from being unrolled, or NULL */
    bool built_a_trip;
} loop_build;

/* Throws away all that has been built of the loop, and any failure in it. */
static void restart(loop_build *l)
{
    tn_roll_back(l->b, &l->before);
    memcpy(l->values, l->initial, (size_t)l->loop->count * sizeof(tn_value *));
}

static tn_value *build_test(const loop_build *l)
{
    return tn_truth(l->b, l->loop->test(l->loop->user, l->values));
}

static bool build_body(loop_build *l)
{
    memcpy(l->given, l->values, (size_t)l->loop->count * sizeof(tn_value *));
    bool built = l->loop->body(l->loop->user, l->values) && tn_all_present(l->values, l->total);
    l->built_a_trip |= built;
    return built;
}

/* Builds the body once, only to learn the types of its rows, and makes a stack of zeros for each. */
static bool make_stacks(loop_build *l, int64_t trips, tn_value **stacks)
{
    restart(l);
    if (l->loop->row_count && !build_body(l))
        return false;
    restart(l);
    for (int i = l->loop->count; i < l->total; i++)
        stacks[i] = tn_zero_rows(l->b, &l->values[i]->type, trips);
    return tn_all_present(stacks, l->total);
}

typedef enum outcome {
    BUILT,
    FAILED,
    TOO_LONG,
    DEPENDS_ON_DATA
} outcome;

typedef TN_LIST(tn_value *) value_list;

static outcome stack_rows(loop_build *l, const value_list *rows, int trips)
{
    if (!trips)
        return make_stacks(l, 0, l->values) ? BUILT : FAILED;
    for (int i = 0; i < l->loop->row_count; i++)
        l->values[l->loop->count + i] = tn_stack(l->b, rows[i].items, trips, 0);
    return tn_all_present(l->values, l->total) ? BUILT : FAILED;
}

static outcome unroll(loop_build *l, bool only_if_short)
{
    tn_graph *graph = l->b->graph;
    restart(l);
    uint32_t first_value = graph->value_count;
    value_list *rows = tn_builder_array(l->b, (size_t)l->loop->row_count, sizeof *rows);
    for (int trips = 0; rows; trips++) {
        const tn_value *truth = build_test(l);
        if (!truth || !truth->data) {
            l->open_condition = truth;
            return truth ? DEPENDS_ON_DATA : FAILED;
        }
        if (!tn_is_true(truth))
            return stack_rows(l, rows, trips);
        bool is_long = trips >= SHORT_TRIPS || graph->value_count - first_value > SHORT_VALUES;
        if (trips == TN_MAX_UNROLLED_TRIPS || (is_long && only_if_short && !l->loop->obstacle))
            return TOO_LONG;
        if (!build_body(l))
            return FAILED;
        for (int i = 0; i < l->loop->row_count; i++) {
            if (!TN_PUSH(&graph->arena, &rows[i], tn_relabel(l->b, l->values[l->loop->count + i], NULL))) {
                tn_reject_for_memory(l->b);
                return FAILED;
            }
        }
    }
    return FAILED;
}

/* Appends the values that vary to `list`, which has `count` already, and gives them to a marker. */
static tn_value *carry(const loop_build *l, tn_op op, tn_value *const *values, tn_value **list, int count)
{
    for (int i = 0; i < l->total; i++)
        if (l->varies[i])
            list[count++] = tn_relabel(l->b, values[i], NULL);
    return tn_add_marker(l->b, op, list, count);
}

static bool receive(const loop_build *l, tn_value *token, tn_value **values)
{
    for (int i = 0, index = 0; i < l->total; i++)
        values[i] = l->varies[i] ? tn_receive_carried(l->b, token, index++, l->changing_axes[i],
                                                      &l->entering[i]->type.shape, NULL)
                                 : l->initial[i];
    return tn_all_present(values, l->total);
}

static bool enter_lists(const loop_build *l)
{
    for (int i = 0; i < l->total; i++)
        l->entering[i] =
            l->varies[i] && l->initial[i]->list
                ? tn_list_rows(l->b, l->initial[i], &l->lists[i].row, tn_size_mul(l->lists[i].growth, l->loop->trips))
                : l->initial[i];
    return tn_all_present(l->entering, l->total);
}

/* Turns the rows that have been received back into lists, at the start of a trip or else after the last. */
static bool restore_lists(const loop_build *l, bool in_trip)
{
    int64_t trips = !in_trip && l->loop->takes_all_trips ? l->loop->trips : -1;
    for (int i = 0; i < l->loop->count; i++) {
        const tn_list *initial = l->initial[i]->list;
        if (!initial || !l->varies[i])
            continue;
        int64_t growth = l->lists[i].growth;
        if (growth && trips < 0 &&
            !tn_measure_size(l->b, tn_reshape(l->b, tn_cast(l->b, l->values[0], TENON_INT64), TN_SCALAR), 0,
                             tn_most(l->loop->trips), &trips))
            return false;
        int64_t length =
            growth ? tn_size_add(initial->length, tn_size_mul(growth, trips)) : l->values[i]->type.shape.dims[0];
        l->values[i] =
            tn_new_list(l->b, (tn_list){length, initial->declared, .rows = l->values[i], .room = in_trip ? growth : 0});
    }
    return tn_all_present(l->values, l->total);
}

/* Whether a trip's size, which has another formula than the initial one, can be taken to equal it. With --max-length
 * there is no need, except that channels and the like must stay fixed. */
static bool seems_unchanged(const loop_build *l, int64_t size, int64_t initial)
{
    bool may_change = l->b->graph->max_length && (tn_is_open(initial) || !initial);
    return !may_change && tn_may_be_equal(tn_size_sub(size, initial), 0) &&
           !tn_is_decided_since(l->b, l->earlier_variables, size);
}

/* A reshape checks such a size in each run. It only counts elements, so it can vouch for one axis and no more. A
 * list's length is never taken on trust. */
static bool note_shape(loop_build *l, int i, bool *grew)
{
    tn_shape shape = l->values[i]->type.shape;
    const tn_value *entering = l->entering[i];
    const tn_shape *initial = &entering->type.shape;
    uint32_t changing =
        tn_same_form(entering, l->values[i]) ? tn_differing_axes(entering, l->values[i]) & ~l->changing_axes[i] : 0;
    for (int axis = l->initial[i]->list ? 1 : 0; axis < shape.rank; axis++) {
        if (changing == 1U << axis && seems_unchanged(l, shape.dims[axis], initial->dims[axis])) {
            shape.dims[axis] = initial->dims[axis];
            changing = 0;
        }
    }
    if (l->initial[i]->list && changing == 1 && !tn_length_limit(l->b))
        return tn_refuse(l->b, "the length of a list is known only once the loop has run; give the most that it can be "
                               "with --max-length N");
    if (!tn_same_form(entering, l->values[i]) || (changing && !tn_length_limit(l->b)))
        return tn_refuse(l->b, "a value changes from %s to %s in one trip; only an unrolled loop may do that%s",
                         tn_type_text(&entering->type).text, tn_type_text(&l->values[i]->type).text,
                         changing ? ", unless --max-length N bounds its size" : "");
    l->changing_axes[i] |= changing;
    *grew |= changing != 0;
    l->values[i] = tn_reshape(l->b, l->values[i], shape);
    return l->values[i] != NULL;
}

/* Leaves the rows that are to be carried in the list's place, unless the loop must be built again. */
static bool note_list(loop_build *l, int i, bool *grew)
{
    const tn_list *given = l->given[i]->list, *list = l->values[i]->list;
    carried_list *plan = &l->lists[i];
    if (!l->varies[i] && given == list)
        return true;
    if (!tn_are_both_lists(l->b, l->given[i], l->values[i]))
        return false;
    int64_t added = tn_size_sub(list->length, given->length), growth = plan->growth;
    bool appends = !tn_is_open(added) && added > 0 && l->loop->trips >= 0 && !l->changing_axes[i];
    plan->is_uneven |=
        growth && (added != growth || !list->rows || !tn_same_type(&list->rows->type, &l->entering[i]->type));
    plan->growth = appends && !plan->is_uneven ? added : 0;
    if (!l->varies[i]) {
        *grew = l->varies[i] = true;
        return tn_find_row_type(l->b, l->earlier_variables, given, list, &plan->row);
    }
    if (plan->growth != growth) {
        *grew = true;
        return true;
    }
    l->values[i] = growth ? list->rows : tn_list_stack(l->b, l->values[i], &plan->row);
    return l->values[i] && note_shape(l, i, grew);
}

/* Compares what a trip gave with what the loop began with, and sets *grew if more values are now known to vary. */
static bool note_changes(loop_build *l, bool *grew)
{
    for (int i = 0; i < l->loop->count; i++) {
        if (l->initial[i]->list || l->values[i]->list)
            continue;
        if (!note_shape(l, i, grew))
            return false;
        if (!l->varies[i] && !tn_same_value(l->initial[i], l->values[i]))
            *grew = l->varies[i] = true;
    }
    bool is_settled = !*grew; /* and so is the number of trips, which a list's length may need */
    for (int i = 0; i < l->loop->count; i++)
        if ((l->initial[i]->list || l->values[i]->list) && (is_settled || !l->varies[i]) && !note_list(l, i, grew))
            return false;
    return true;
}

/* Whether the condition tells something else of the number of trips than this attempt took for granted. */
static bool note_trips(const loop_build *l, tn_value *condition)
{
    tn_loop *loop = l->loop;
    if (l->stated.is_exact || (!loop->row_count && !tn_has_list(l->initial, loop->count)))
        return false;
    tn_trip_count count = tn_count_trips(l->b, &(tn_trip){condition, loop->count, l->initial, l->given, l->values});
    if (count.most < 0 || tn_is_decided_since(l->b, l->earlier_variables, count.most))
        count = l->stated;
    else if (!count.is_exact && l->stated.most >= 0)
        count.most = tn_size_min(count.most, l->stated.most);
    bool differs = count.most != loop->trips || count.is_exact != loop->takes_all_trips;
    for (int i = 0; count.most < 0 && i < loop->count; i++)
        l->lists[i].growth = 0;
    loop->trips = count.most;
    loop->takes_all_trips = count.is_exact;
    return differs;
}

/* Whether a trip could run out of room in a stack or a list because --max-length is too low. */
static bool may_pass_max_length(const loop_build *l)
{
    bool fills_room = l->loop->row_count > 0;
    for (int i = 0; i < l->loop->count; i++)
        fills_room |= l->lists[i].growth != 0;
    return fills_room && l->loop->is_capped && !l->loop->takes_all_trips;
}

/* One attempt at the loop, which holds only if no further value turns out to vary. */
static bool build_between_markers(loop_build *l, bool *grew)
{
    tn_builder *b = l->b;
    tn_value **before = tn_value_list(b, l->total), **list = tn_value_list(b, 1 + l->total);
    bool stacks_grow = l->loop->trips < 0;
    if (!before || !list || !make_stacks(l, stacks_grow ? 0 : l->loop->trips, l->initial) || !enter_lists(l))
        return false;
    for (int i = l->loop->count; i < l->total; i++)
        l->changing_axes[i] = stacks_grow && tn_length_limit(b);
    tn_value *begin = carry(l, TN_OP_LOOP_BEGIN, l->entering, list, 0);
    if (!receive(l, begin, before))
        return false;
    b->region = 1 + begin->id;
    if (!b->loop_variables)
        b->loop_variables = 1 + l->earlier_variables;
    memcpy(l->values, before, (size_t)l->total * sizeof(tn_value *));
    if (!restore_lists(l, true))
        return false;
    tn_value *condition = build_test(l);
    list[0] = tn_add_marker(b, TN_OP_LOOP_TEST, (tn_value *[]){begin, condition}, 2);
    /* Measured first, so that such a trip fails with a message about the bound, and not about an index. */
    int64_t trips_begun = 0;
    if (list[0] && may_pass_max_length(l) &&
        !tn_measure_length(b, tn_with_scalar(b, TN_FN_ADD, before[0], 1), "the number of trips", &trips_begun))
        return false;
    if (!list[0] || !build_body(l))
        return false;
    *grew = note_trips(l, condition);
    if (!note_changes(l, grew))
        return false;
    if (!*grew && stacks_grow && l->loop->row_count && !tn_length_limit(b))
        l->loop->obstacle =
            "without --max-length N or a trip count within the limit, its scan outputs have a size only "
            "if it is unrolled";
    if (*grew || l->loop->obstacle)
        return true;
    if (trips_begun) /* the same number, but a size that nothing reads is not measured */
        l->values[0] = tn_size_scalar(b, TENON_INT64, trips_begun);
    for (int i = l->loop->count; i < l->total; i++) {
        tn_value *row = tn_relabel(b, l->values[i], NULL);
        l->values[i] =
            stacks_grow ? tn_concat(b, (tn_value *[]){before[i], tn_unsqueeze(b, row, 0)}, 2, 0)
                        : tn_scatter_nd(b, before[i], tn_reshape(b, before[0], TN_SHAPE(1)), row, TN_SCATTER_REPLACE);
    }
    return receive(l, carry(l, TN_OP_LOOP_END, l->values, list, 1), l->values) && restore_lists(l, false);
}

/* Values are taken not to vary until they are seen to, so that weights and shapes that pass through stay constant. */
static bool build_structured(loop_build *l)
{
    for (int i = 0; i < l->total; i++)
        l->varies[i] = i >= l->loop->count || (i == 0 && l->loop->row_count);
    bool grew = l->loop->row_count > 0;
    restart(l);
    memset(l->lists, 0, (size_t)l->total * sizeof *l->lists);
    memcpy(l->entering, l->initial, (size_t)l->total * sizeof(tn_value *));
    if (!grew && !l->loop->obstacle && !(build_body(l) && note_changes(l, &grew)))
        return false;
    l->varies[0] |= !grew; /* even a loop that changes nothing needs a value to carry */
    for (grew = true; grew && !l->loop->obstacle;) {
        grew = false;
        if (!build_between_markers(l, &grew))
            return false;
    }
    if (l->loop->obstacle)
        return tn_refuse(l->b, "%s; that needs constant conditions and at most %d trips", l->loop->obstacle,
                         TN_MAX_UNROLLED_TRIPS);
    return true;
}

static bool build_loop(loop_build *l)
{
    outcome first = unroll(l, true);
    if (first == BUILT || first == FAILED)
        return first == BUILT;
    bool had_obstacle = l->loop->obstacle;
    bool is_built = build_structured(l);
    if (is_built && !tn_find_unbounded(l->b->graph, l->before.node_count)) /* unrolling may fix such a size */
        return true;
    if (first == DEPENDS_ON_DATA || had_obstacle || tn_is_exhausted(l->b))
        return is_built;
    /* The body may have failed because it needs its counter as a constant, so try unrolling the loop, long as it is. If
     * that cannot be done, build the loop again to bring back the earlier failure, which is the one to report. */
    l->loop->obstacle = NULL;
    outcome second = unroll(l, false);
    return second == BUILT || (second != FAILED && build_structured(l));
}

bool tn_build_loop(tn_builder *b, tn_loop *loop, tn_value **values)
{
    int total = loop->count + loop->row_count;
    loop_build l = {.b = b,
                    .loop = loop,
                    .total = total,
                    .initial = tn_value_list(b, total),
                    .entering = tn_value_list(b, total),
                    .given = tn_value_list(b, total),
                    .values = values,
                    .lists = tn_builder_array(b, (size_t)total, sizeof(carried_list)),
                    .varies = tn_builder_array(b, (size_t)total, sizeof(bool)),
                    .changing_axes = tn_builder_array(b, (size_t)total, sizeof(uint32_t)),
                    .stated = {loop->trips, loop->takes_all_trips},
                    .earlier_variables = tn_variable_count(b->graph->sizes)};
    if (!l.initial || !l.entering || !l.given || !l.lists || !l.varies || !l.changing_axes ||
        !tn_all_present(values, loop->count) || (b->layer && b->layer->refusal))
        return false;
    if (b->open_loops >= tn_build_limit(b, TN_LIMIT_LOOP_NESTING))
        return tn_reject_over(b, TN_LIMIT_LOOP_NESTING, "loops are nested too deeply");
    b->open_loops++;
    b->open_regions++;
    l.before = tn_take_checkpoint(b);
    memcpy(l.initial, values, (size_t)loop->count * sizeof(tn_value *));
    bool built = build_loop(&l);
    b->region = l.before.builder.region;
    b->loop_variables = l.before.builder.loop_variables;
    b->open_loops--;
    b->open_regions--;
    /* Unrolling is no help to a body that cannot be built even for the first trip. */
    if (!built && (l.built_a_trip || loop->obstacle))
        tn_explain_loop(b, &l.before.builder, l.open_condition);
    return built;
}
