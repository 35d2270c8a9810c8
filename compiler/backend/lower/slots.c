/* Open sizes become slots, and their formulas become the operations of `sizes` steps. Each operation joins the latest
 * such step, so that most sizes are known, and most conditions checked, before any work is done. */
#include "compiler/backend/lower/lowering.h"

#include <math.h>

/* A slot, which holds its number until its region ends. */
typedef struct known_slot {
    uint32_t slot;
    const tn_size_scope *scope;
} known_slot;

/* What a slot was asked for as: an operation, or else a size. */
typedef struct slot_key {
    int64_t kind, a, b, number;
} slot_key;

/* For a slot that no field names. */
static const tn_slot_range any_number = {-TN_UNBOUNDED, TN_UNBOUNDED, 0};

static slot_key key_of_size(int64_t size)
{
    return (slot_key){TN_SIZE_END, .number = size};
}

static const known_slot *find(const tn_lowering *l, slot_key key)
{
    const known_slot *known = tn_map_get_bytes(&l->sizes.known, &key, sizeof key);
    return known && !known->scope->has_ended ? known : NULL;
}

static uint32_t remember(tn_lowering *l, slot_key key, uint32_t slot)
{
    const void *kept = tn_arena_copy(l->arena, &key, sizeof key);
    known_slot *known = tn_arena_copy(l->arena, &(known_slot){slot, l->sizes.step_scope}, sizeof *known);
    if (l->status == TENON_OK)
        tn_lowering_check(l, kept && known && tn_map_put_bytes(&l->sizes.known, l->arena, kept, sizeof key, known));
    return slot;
}

void tn_begin_size_scope(tn_lowering *l)
{
    tn_size_scope *scope = tn_arena_copy(l->arena, &(tn_size_scope){.outer = l->sizes.scope}, sizeof *scope);
    if (tn_lowering_check(l, scope))
        l->sizes.scope = scope;
}

void tn_end_size_scope(tn_lowering *l)
{
    if (l->status != TENON_OK)
        return;
    l->sizes.scope->has_ended = true;
    l->sizes.scope = l->sizes.scope->outer;
}

static void start_step(tn_lowering *l, tn_ref source, uint32_t source_count)
{
    tn_program *program = l->program;
    if (!program->slot_buffer) {
        program->slot_buffer = tn_new_view(l, TN_SPACE_OWN, TENON_INT64, TN_SCALAR, TN_SCALAR).buffer;
        l->sizes.buffer = tn_reserve_weights(l, 1);
        l->sizes.no_name = tn_program_add_name(program, "");
    }
    uint32_t first = (uint32_t)program->slots.count;
    tn_sizes_step step = {.first = first,
                          .source_count = source_count,
                          .operations = {l->sizes.buffer, first * (uint32_t)sizeof(tn_size_operation)},
                          .source = source,
                          .slots = {program->slot_buffer, 0}};
    TN_EMIT(l, TN_STEP_SIZES, step);
    if (l->status != TENON_OK)
        return;
    l->sizes.step = &program->steps.items[program->steps.count - 1]->sizes;
    l->sizes.step->step.layer = l->sizes.no_name; /* it serves many layers, so each requirement names its own */
    l->sizes.step_scope = l->sizes.scope;
}

static uint32_t append(tn_lowering *l, tn_size_operation operation, tn_slot_range range)
{
    tn_size_lowering *s = &l->sizes;
    /* A condition holds only for the runs that come this way. */
    if (!s->step || s->step_scope->has_ended || (operation.kind == TN_SIZE_REQUIRE && s->step_scope != s->scope))
        start_step(l, (tn_ref){0}, 0);
    if (s->operations.count == TN_MAX_SLOTS)
        tn_lowering_fail(l, TENON_OVER_LIMIT, "the model has too many open sizes");
    if (l->status != TENON_OK || !tn_lowering_check(l, TN_PUSH(&l->program->arena, &s->operations, operation) &&
                                                           TN_PUSH(&l->program->arena, &l->program->slots, range)))
        return 0;
    return s->step->first + s->step->count++;
}

static tn_slot_range range_of(const tn_lowering *l, int64_t size)
{
    int64_t least = tn_least(size), most = tn_most(size);
    return (tn_slot_range){least, most, tn_size_min(tn_size_max(tn_size_at(size, l->sizes.typical), least), most)};
}

uint32_t tn_slot_operation(tn_lowering *l, uint32_t kind, uint32_t a, uint32_t b)
{
    return append(l, (tn_size_operation){kind, a, b, 0, 0}, any_number);
}

uint32_t tn_slot_of(tn_lowering *l, int64_t size) /* NOLINT(misc-no-recursion) */
{
    static const uint32_t kinds[] = {
        [TN_FORMULA_NUMBER] = TN_SIZE_NUMBER, [TN_FORMULA_ADD] = TN_SIZE_ADD, [TN_FORMULA_MUL] = TN_SIZE_MUL,
        [TN_FORMULA_DIV] = TN_SIZE_DIV,       [TN_FORMULA_MIN] = TN_SIZE_MIN, [TN_FORMULA_MAX] = TN_SIZE_MAX};
    const known_slot *known = find(l, key_of_size(size));
    if (known || l->status != TENON_OK)
        return known ? known->slot : 0;
    tn_formula_step step = tn_last_step(size);
    tn_size_operation operation = {.kind = kinds[step.kind]};
    if (step.kind == TN_FORMULA_VARIABLE) {
        tn_lowering_fail(l, TENON_UNSUPPORTED,
                         "it needs the size %s, which is not set there, as when a loop's rows differ in size",
                         step.name);
    } else if (step.kind == TN_FORMULA_NUMBER) {
        operation.number = step.a;
    } else {
        operation.a = tn_slot_of(l, step.a);
        operation.b = tn_slot_of(l, step.b);
    }
    return remember(l, key_of_size(size), append(l, operation, range_of(l, size)));
}

uint32_t tn_field(tn_lowering *l, int64_t size)
{
    return tn_is_open(size) ? tn_slot_field(tn_slot_of(l, size)) : (uint32_t)size;
}

bool tn_is_set(tn_lowering *l, int64_t size)
{
    if (!tn_is_open(size) || find(l, key_of_size(size)))
        return true;
    size_t count = l->sizes.variable_count;
    memset(l->sizes.flags, 0, count);
    tn_mark_variables(size, l->sizes.flags);
    for (size_t i = 0; i < count; i++)
        if (l->sizes.flags[i] && !find(l, key_of_size(l->sizes.variables[i])))
            return false;
    return true;
}

uint32_t tn_require_slot(tn_lowering *l, uint32_t slot, uint32_t low, uint32_t high, const char *subject)
{
    slot_key key = {TN_SIZE_REQUIRE, low, high, slot};
    const known_slot *known = find(l, key);
    if (known || !tn_lowering_check(l, subject))
        return known ? known->slot : 0;
    tn_size_operation operation = {TN_SIZE_REQUIRE, low, high, tn_program_add_name(l->program, subject), slot};
    return remember(l, key, append(l, operation, any_number));
}

const char *tn_subject(tn_lowering *l, const char *what, int64_t size)
{
    const char *layer = l->layer ? l->layer->name : "";
    bool shows_formula = tn_is_open(size);
    return tn_arena_format(l->arena, "%s%.200s%s%s%s%s%s", *layer ? "layer '" : "", layer, *layer ? "': " : "", what,
                           shows_formula ? ", " : "", shows_formula ? tn_size_text(size).text : "",
                           shows_formula ? "," : "");
}

void tn_require_size(tn_lowering *l, const tn_condition *condition)
{
    if (tn_always_at_most(condition->low, condition->size) && tn_always_at_most(condition->size, condition->high))
        return;
    uint32_t slot = tn_slot_of(l, condition->size), low = tn_slot_of(l, condition->low),
             high = tn_slot_of(l, condition->high);
    if (!find(l, (slot_key){TN_SIZE_REQUIRE, low, high, slot}))
        tn_require_slot(l, slot, low, high, tn_subject(l, condition->what, condition->shown));
}

static void require_condition(void *user, const tn_condition *condition)
{
    tn_require_size(user, condition);
}

void tn_require_conditions(tn_lowering *l, const tn_node *node)
{
    tenon_error cause;
    tn_inference inference = {
        .node = node, .arena = l->arena, .error = &cause, .require = require_condition, .user = l};
    if (l->graph->sizes && tn_node_is_open(node) && tn_infer(&inference) != TENON_OK)
        tn_lowering_fail(l, cause.status, "%s", cause.message);
}

void tn_require_assumptions(tn_lowering *l, uint32_t last_value)
{
    for (size_t *next = &l->sizes.next_assumption; *next < l->graph->assumptions.count; ++*next) {
        const tn_assumption *assumption = &l->graph->assumptions.items[*next];
        const tn_condition *condition = &assumption->condition;
        if (assumption->first_value > last_value)
            break;
        if (assumption->region && !l->slots[assumption->region - 1].region) /* nothing needs that loop or branch */
            continue;
        l->layer = assumption->layer;
        if (tn_is_set(l, condition->size) && tn_is_set(l, condition->low) && tn_is_set(l, condition->high))
            tn_require_size(l, condition);
    }
    l->layer = NULL;
}

uint32_t tn_load_slots(tn_lowering *l, tn_ref source, uint32_t count)
{
    start_step(l, source, count);
    uint32_t first = (uint32_t)l->program->slots.count;
    for (uint32_t i = 0; i < count; i++)
        append(l, (tn_size_operation){TN_SIZE_LOAD, .number = i}, any_number);
    return first;
}

void tn_set_variable(tn_lowering *l, int64_t variable, uint32_t loaded, const char *subject)
{
    int64_t least = tn_least(variable), most = tn_most(variable);
    uint32_t low = tn_slot_of(l, least), high = tn_slot_of(l, most);
    uint32_t slot = tn_require_slot(l, loaded, low, high, subject);
    if (l->status != TENON_OK)
        return;
    size_t number = (size_t)tn_last_step(variable).a;
    /* Planning should suit the larger sizes, which take most of the time. */
    l->sizes.typical[number] = llround(cbrt(fmax((double)least, 1) * (double)most * (double)most));
    l->sizes.variables[number] = variable;
    l->program->slots.items[slot] = range_of(l, variable);
    remember(l, key_of_size(variable), slot);
}

tn_view tn_sizes_view(tn_lowering *l, const int64_t *sizes, tn_shape shape)
{
    int64_t count = tn_shape_product(&shape, 0, shape.rank);
    uint32_t slots[TN_MAX_LISTED] = {0};
    for (int64_t i = 0; i < count; i++)
        slots[i] = tn_slot_of(l, sizes[i]);
    uint32_t first = count == 1 ? slots[0] : (uint32_t)l->program->slots.count;
    for (int64_t i = 0; count > 1 && i < count; i++) /* copies, so that they are adjacent */
        tn_slot_operation(l, TN_SIZE_MAX, slots[i], slots[i]);
    tn_view view = tn_dense_view(l->program->slot_buffer, TENON_INT64, shape, tn_row_major(shape.rank));
    view.offset = first;
    return view;
}

void tn_lower_sizes(tn_lowering *l, const tn_node *node)
{
    tn_set_view(l, node->outputs[0], tn_sizes_view(l, node->attrs.sizes, node->outputs[0]->type.shape));
}

void tn_lower_measure(tn_lowering *l, const tn_node *node)
{
    const char *what = node->attrs.measure.is_capped ? "a size that the data decide, and that --max-length bounds,"
                                                     : "a size that the data decide";
    tn_view number = tn_view_of(l, node->inputs[0]);
    if (tn_is_open(number.offset)) { /* a `sizes` step has no open fields */
        tn_view copy = tn_new_row_major(l, TN_SPACE_SHARED, &node->inputs[0]->type);
        tn_copy(l, &copy, &number);
        number = copy;
    }
    uint32_t loaded = tn_load_slots(l, tn_view_ref(l, &number), 1);
    tn_set_variable(l, node->attrs.measure.variable, loaded, tn_subject(l, what, 0));
    tn_set_view(l, node->outputs[0], tn_sizes_view(l, &node->attrs.measure.variable, TN_SCALAR));
}

void tn_start_slots(tn_lowering *l)
{
    size_t count = l->sizes.variable_count = tn_variable_count(l->graph->sizes);
    l->sizes.variables = tn_lowering_array(l, count, sizeof(int64_t));
    l->sizes.typical = tn_lowering_array(l, count, sizeof(int64_t));
    l->sizes.flags = tn_lowering_array(l, count, sizeof(bool));
    for (size_t i = 0; l->sizes.variables && i < count; i++)
        l->sizes.variables[i] = TN_UNBOUNDED + 1; /* which never has a slot */
    tn_begin_size_scope(l);
}

void tn_finish_slots(tn_lowering *l)
{
    tn_program *program = l->program;
    if (!program->slot_buffer || l->status != TENON_OK)
        return;
    program->buffers.items[program->slot_buffer].bytes = (uint32_t)(program->slots.count * sizeof(int64_t));
    program->buffers.items[l->sizes.buffer].bytes = (uint32_t)(program->slots.count * sizeof(tn_size_operation));
    program->contents.items[l->sizes.buffer] = (uint8_t *)l->sizes.operations.items;
}
