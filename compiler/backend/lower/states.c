/* Values that are kept between runs. One with open sizes lies at the strides of its capacity, so that a cache grows in
 * place, and those sizes are kept too. Nothing that a later run reads is written until no step can fail. */
#include "compiler/backend/lower/lowering.h"

#include <inttypes.h>

/* A size that is kept as an int64, less a number that makes it start as 0. */
typedef struct tn_kept_size {
    int64_t size, next, base, capacity;
    tn_view home;
    struct tn_kept_size *earlier;
} kept_size;

static void add_state(tn_lowering *l, const tn_view *home, tn_ref initial)
{
    tn_state_record record = {
        .data = {home->buffer, 0}, .initial = initial, .bytes = l->program->buffers.items[home->buffer].bytes};
    tn_lowering_check(l, TN_PUSH(&l->program->arena, &l->program->states, record));
}

/* A state's own size starts at its least. The last run that its range allows may still add the least that any adds. */
static void load_own_size(tn_lowering *l, kept_size *kept, uint32_t loaded)
{
    int64_t most = tn_most(kept->size), growth = tn_least(tn_size_sub(kept->next, kept->size));
    kept->base = tn_least(kept->size);
    kept->capacity = most + tn_size_max(growth, 0);
    tn_set_variable(l, kept->size, tn_slot_operation(l, TN_SIZE_ADD, loaded, tn_slot_of(l, kept->base)),
                    tn_subject(l, "the cache is full: its length", kept->size));
}

/* One that follows the inputs, such as a batch, is free in the first run after a reset, and must then stay. */
static void load_shared_size(tn_lowering *l, kept_size *kept, uint32_t loaded)
{
    uint32_t minus_one = tn_slot_of(l, -1), size = tn_slot_of(l, kept->size);
    uint32_t is_first = tn_slot_operation(
        l, TN_SIZE_MAX,
        tn_slot_operation(l, TN_SIZE_ADD, tn_slot_of(l, 1), tn_slot_operation(l, TN_SIZE_MUL, loaded, minus_one)),
        tn_slot_of(l, 0));
    uint32_t last = tn_slot_operation(l, TN_SIZE_MAX, tn_slot_operation(l, TN_SIZE_ADD, loaded, minus_one),
                                      tn_slot_operation(l, TN_SIZE_MUL, is_first, size));
    kept->base = -1;
    kept->capacity = tn_most(kept->size);
    tn_require_slot(l, size, last, last, tn_subject(l, "until the state is reset, its size", kept->size));
}

static const kept_size *keep_size(tn_lowering *l, int64_t size, int64_t next)
{
    for (const kept_size *kept = l->kept_sizes; kept; kept = kept->earlier)
        if (kept->size == size)
            return kept;
    kept_size *kept = tn_lowering_array(l, 1, sizeof *kept);
    if (!kept)
        return NULL;
    bool is_own = tn_last_step(size).kind == TN_FORMULA_VARIABLE && !tn_is_set(l, size);
    *kept = (kept_size){size, is_own ? next : size,
                        .home = tn_new_row_major(l, TN_SPACE_OWN, &(tn_type){.dtype = TENON_INT64}),
                        .earlier = l->kept_sizes};
    add_state(l, &kept->home, (tn_ref){0});
    (is_own ? load_own_size : load_shared_size)(l, kept, tn_load_slots(l, (tn_ref){kept->home.buffer, 0}, 1));
    return l->kept_sizes = kept;
}

static void keep_sizes(tn_lowering *l, const tn_state *state, bool variables_only)
{
    const tn_shape *shape = &state->current->type.shape;
    for (int axis = 0; axis < shape->rank; axis++)
        if (variables_only ? tn_last_step(shape->dims[axis]).kind == TN_FORMULA_VARIABLE
                           : tn_is_open(shape->dims[axis]))
            keep_size(l, shape->dims[axis], state->next->type.shape.dims[axis]);
}

static tn_view with_shape(tn_view view, const tn_value *value)
{
    view.shape = value->type.shape;
    return view;
}

static void require_room(tn_lowering *l, const tn_state *state)
{
    const tn_shape *shape = &state->current->type.shape;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t size = shape->dims[axis], next = state->next->type.shape.dims[axis];
        const kept_size *kept = tn_is_open(size) ? keep_size(l, size, next) : NULL;
        int64_t agreed = kept ? kept->next : size;
        const char *subject = tn_arena_format(l->arena, "sizes disagree: the next size of state '%s' along axis %d",
                                              state->input_name ? state->input_name : "", axis);
        if (tn_lowering_check(l, subject))
            tn_require_size(l, &(tn_condition){subject, next, agreed, agreed, next});
        if (!kept || next == size)
            continue;
        const char *what = tn_arena_format(
            l->arena, "the cache is full: it is made for %s from %" PRId64 " to %" PRId64 ", and its next length",
            tn_size_text(size).text, tn_least(size), tn_most(size));
        if (tn_lowering_check(l, what))
            tn_require_size(l, &(tn_condition){what, next, tn_least(size), kept->capacity, next});
    }
}

static bool grows_in_place(tn_lowering *l, const tn_state *state, const tn_value *grown)
{
    const tn_node *concat = tn_producer(grown, TN_OP_CONCAT);
    bool grows = concat && concat->inputs[0] == state->current && !l->slots[grown->id].view.buffer;
    for (int axis = 0; grows && axis < grown->type.shape.rank; axis++)
        grows = tn_is_set(l, grown->type.shape.dims[axis]);
    return grows;
}

/* What the next value is before some of its rows are written, if that may be done in place; otherwise that value. */
static const tn_value *before_writing(const tn_state *state)
{
    const tn_node *scatter = tn_producer(state->next, TN_OP_SCATTER_ND);
    if (!scatter || !scatter->attrs.scattering.into_cache || scatter->inputs[0]->uses > 1 || state->current->uses > 1)
        return state->next;
    const tn_shape *indices = &scatter->inputs[1]->type.shape;
    bool has_fixed_rows = !(tn_open_axes_of(&state->next->type.shape) >> indices->dims[indices->rank - 1]);
    return has_fixed_rows ? scatter->inputs[0] : state->next;
}

/* Has the next value computed where the state lies, if it only adds to the state or writes a cache's rows. */
static void place_next(tn_lowering *l, const tn_state *state, const tn_view *home)
{
    const tn_value *grown = before_writing(state);
    if (grown == state->current ? grown == state->next : !grows_in_place(l, state, grown))
        return;
    require_room(l, state);
    tn_slot *next = &l->slots[state->next->id];
    next->view = l->slots[grown->id].view = with_shape(*home, grown);
    next->capacity = tn_arena_copy(l->arena, &home->shape, sizeof home->shape);
    tn_lowering_check(l, next->capacity);
}

static void lower_open_state(tn_lowering *l, const tn_state *state)
{
    tn_type capacity = state->current->type;
    bool starts_empty = false;
    for (int axis = 0; axis < capacity.shape.rank; axis++) {
        int64_t *size = &capacity.shape.dims[axis];
        const kept_size *kept = tn_is_open(*size) ? keep_size(l, *size, 0) : NULL;
        starts_empty |= kept ? kept->base == 0 : *size == 0;
        *size = kept ? kept->capacity : *size;
    }
    tn_view home = tn_new_row_major(l, TN_SPACE_OWN, &capacity);
    tn_set_view(l, state->current, with_shape(home, state->current));
    if (!starts_empty)
        add_state(l, &home, (tn_ref){0});
    place_next(l, state, &home);
}

void tn_lower_states(tn_lowering *l)
{
    const tn_graph *graph = l->graph;
    for (int variables_only = 1; variables_only >= 0; variables_only--)
        for (size_t i = 0; i < graph->states.count; i++)
            keep_sizes(l, &graph->states.items[i], variables_only);
    for (size_t i = 0; i < graph->states.count && l->status == TENON_OK; i++) {
        const tn_state *state = &graph->states.items[i];
        if (tn_open_axes_of(&state->current->type.shape)) {
            lower_open_state(l, state);
            continue;
        }
        tn_view home = tn_new_row_major(l, TN_SPACE_OWN, &state->current->type);
        tn_set_view(l, state->current, home);
        if (tn_element_count(&state->current->type))
            add_state(l, &home, tn_dense_ref(l, state->initial));
        if (before_writing(state) == state->current)
            place_next(l, state, &home);
    }
}

/* One state's next value may be another's current one, so all are read before any is written. */
void tn_update_states(tn_lowering *l)
{
    const tn_graph *graph = l->graph;
    tn_view *next = tn_lowering_array(l, graph->states.count, sizeof *next);
    l->layer_name = tn_program_add_name(l->program, "state");
    for (size_t i = 0; next && i < graph->states.count; i++) {
        const tn_state *state = &graph->states.items[i];
        tn_view view = next[i] = tn_view_of(l, state->next),
                home = with_shape(tn_view_of(l, state->current), state->next);
        require_room(l, state);
        if (tn_space_of(l, &view) != TN_SPACE_SHARED && !tn_same_view(&view, &home)) {
            next[i] = tn_new_row_major(l, TN_SPACE_SHARED, &state->next->type);
            tn_copy(l, &next[i], &view);
        }
    }
    for (size_t i = 0; next && i < graph->states.count; i++) {
        tn_view home = with_shape(tn_view_of(l, graph->states.items[i].current), graph->states.items[i].next);
        tn_copy(l, &home, &next[i]);
    }
    for (const kept_size *kept = l->kept_sizes; kept; kept = kept->earlier) {
        tn_view size = tn_sizes_view(l, &(int64_t){tn_size_sub(kept->next, kept->base)}, TN_SCALAR);
        tn_copy(l, &kept->home, &size);
    }
}
