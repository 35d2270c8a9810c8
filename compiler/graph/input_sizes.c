#include "compiler/graph/input_sizes.h"

#include "compiler/graph/advice/shell.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#define MOST_SHOWN_OPTIONS 12

/* What a name stands for, and the input that first had it. */
typedef struct known_name {
    int64_t size;
    size_t input;
} known_name;

typedef struct chooser {
    tn_builder *b;
    const tn_bindings *bindings;
    const tn_declared_input *inputs;
    const tn_input_choice *choices;
    size_t count;
    tn_shape *shapes;
    tn_map names;
    bool *is_used;     /* for each --size */
    bool *lacks_range; /* for each axis of each input */
} chooser;

/* Exporters write "?" or "None" for sizes that have nothing to do with each other. */
static const char *name_of(const chooser *c, size_t input, int axis)
{
    const char *name = c->inputs[input].shape.rank < 0 ? NULL : c->inputs[input].sizes[axis].name;
    bool has_letter = false;
    for (const char *at = name; at && *at; at++)
        has_letter |= isalpha((unsigned char)*at) || *at & 0x80;
    return has_letter && strcmp(name, "None") != 0 ? name : NULL;
}

static const tn_named_size *size_option(const chooser *c, const char *name, size_t length)
{
    for (size_t i = c->bindings->size_count; name && i--;) {
        const tn_named_size *option = &c->bindings->sizes[i];
        if (strlen(option->name) == length && memcmp(option->name, name, length) == 0) {
            c->is_used[i] = true;
            return option;
        }
    }
    return NULL;
}

static int64_t new_variable(const chooser *c, const char *name, int64_t least, int64_t most)
{
    tn_sizes *sizes = least < most && name ? tn_sizes_of(c->b) : NULL;
    if (least < most && !name)
        tn_reject_for_memory(c->b);
    return sizes ? tn_new_variable(sizes, name, least, most) : least;
}

/* What a new variable is called. N is what converted files call a batch that their source does not name. */
static const char *label_of(const chooser *c, size_t input, int axis, int64_t most)
{
    const char *name = name_of(c, input, axis);
    if (!axis && most == TN_ANY_SIZE && (!name || c->inputs[input].sizes[0].is_made_up))
        return "N";
    return name ? name : tn_arena_format(&c->b->graph->arena, "%s_%d", c->inputs[input].name, axis);
}

/* Two axes of one input stay apart, since some exporters give them all one name. */
static void set_range(chooser *c, size_t input, int axis, int64_t least, int64_t most)
{
    tn_arena *arena = &c->b->graph->arena;
    const char *name = name_of(c, input, axis);
    known_name *known = name ? tn_map_get(&c->names, name) : NULL;
    int64_t *size = &c->shapes[input].dims[axis];
    if (known && known->input != input && tn_least(known->size) == least && tn_most(known->size) == most) {
        *size = known->size;
        return;
    }
    *size = least == most ? least : new_variable(c, label_of(c, input, axis, most), least, most);
    if (name && !known &&
        !((known = tn_arena_copy(arena, &(known_name){*size, input}, sizeof *known)) &&
          tn_map_put(&c->names, arena, name, known)))
        tn_reject_for_memory(c->b);
}

/* ---- Names that are formulas, such as "past + new" ---- */

typedef struct formula_reader {
    const chooser *c;
    const char *next;
    int depth;
    bool failed;
    bool is_detached; /* it has a variable that no input has as a size of its own */
} formula_reader;

static bool accept(formula_reader *r, char symbol)
{
    r->next += strspn(r->next, " ");
    return *r->next == symbol && r->next++;
}

static int64_t read_sum(formula_reader *r);

static int64_t read_operand(formula_reader *r) /* NOLINT(misc-no-recursion) */
{
    r->next += strspn(r->next, " ");
    if (strncmp(r->next, "floor(", strlen("floor(")) == 0) /* which every division does anyway */
        r->next += strlen("floor");
    if (accept(r, '(') && r->depth++ < TN_MAX_RANK) {
        int64_t size = read_sum(r);
        r->failed |= !accept(r, ')');
        return size;
    }
    const char *word = r->next;
    size_t length = strcspn(word, " +-*/()");
    r->next += length;
    if (length && strspn(word, "0123456789") == length)
        return tn_size_min(strtoll(word, NULL, 10), TN_ANY_SIZE);
    const known_name *known = tn_map_get_bytes(&r->c->names, word, length);
    const tn_named_size *option = known ? NULL : size_option(r->c, word, length);
    r->failed |= !known && !option;
    r->is_detached |= option != NULL;
    return known ? known->size : (option ? new_variable(r->c, option->name, option->least, option->most) : 1);
}

static int64_t read_product(formula_reader *r) /* NOLINT(misc-no-recursion) */
{
    int64_t size = read_operand(r);
    for (bool multiplies; !r->failed && ((multiplies = accept(r, '*')) || accept(r, '/'));) {
        if (!multiplies)
            accept(r, '/');
        size = (multiplies ? tn_size_mul : tn_size_div)(size, read_operand(r));
    }
    return size;
}

static int64_t read_sum(formula_reader *r) /* NOLINT(misc-no-recursion) */
{
    int64_t size = read_product(r);
    for (bool adds; !r->failed && ((adds = accept(r, '+')) || accept(r, '-'));)
        size = (adds ? tn_size_add : tn_size_sub)(size, read_product(r));
    return size;
}

static bool is_formula(const char *name)
{
    return name && strpbrk(name, "+-*/");
}

/* Optimum long called a decoder's mask "past_sequence_length + 1", though a run may add several tokens. */
static bool gives_only_a_range(const char *name)
{
    const char *plus = strrchr(name, '+');
    return plus && strcmp(plus + 1 + strspn(plus + 1, " "), "1") == 0;
}

static void set_from_formula(chooser *c, size_t input, int axis)
{
    formula_reader r = {.c = c, .next = name_of(c, input, axis)};
    int64_t size = is_formula(r.next) ? read_sum(&r) : -1;
    if (r.failed || size < 0 || *r.next)
        return;
    if (r.is_detached || gives_only_a_range(name_of(c, input, axis)))
        set_range(c, input, axis, tn_size_max(tn_least(size), 0), tn_size_min(tn_most(size), TN_ANY_SIZE));
    else
        c->shapes[input].dims[axis] = size;
}

/* ---- The sources of a size, in the order in which they count ---- */

typedef void size_source(chooser *c, size_t input, int axis);

static void set_from_option(chooser *c, size_t input, int axis)
{
    const tn_input_choice *chosen = &c->choices[input];
    const tn_binding *given = chosen->constant && chosen->constant->data ? chosen->constant : chosen->shape;
    const char *name = name_of(c, input, axis);
    const tn_named_size *option = size_option(c, name, name ? strlen(name) : 0);
    if (given)
        set_range(c, input, axis, given->shape.dims[axis] - given->leeway[axis], given->shape.dims[axis]);
    else if (option)
        set_range(c, input, axis, option->least, option->most);
}

static bool is_open_beyond_batch(const tn_shape *shape)
{
    for (int axis = 1; axis < shape->rank; axis++)
        if (shape->dims[axis] == TN_OPEN_DIM)
            return true;
    return false;
}

/* An input that needs no option keeps its batch of 1, whatever number another input is given. */
static void set_from_name(chooser *c, size_t input, int axis)
{
    const char *name = name_of(c, input, axis);
    const known_name *known = name ? tn_map_get(&c->names, name) : NULL;
    if (known && known->input != input && (tn_is_open(known->size) || is_open_beyond_batch(&c->inputs[input].shape)))
        c->shapes[input].dims[axis] = known->size;
}

static void set_from_file(chooser *c, size_t input, int axis)
{
    const tn_named_size *stored = &c->inputs[input].sizes[axis];
    if (stored->most)
        set_range(c, input, axis, stored->least, stored->most);
}

static void set_batch(chooser *c, size_t input, int axis)
{
    if (!axis && !c->bindings->keeps_batch)
        set_range(c, input, axis, 1, 1);
}

static void leave_open(chooser *c, size_t input, int axis)
{
    c->lacks_range[input * TN_MAX_RANK + (size_t)axis] = true;
    set_range(c, input, axis, 1, TN_ANY_SIZE);
}

static void leave_name_open(chooser *c, size_t input, int axis)
{
    if (!is_formula(name_of(c, input, axis)))
        leave_open(c, input, axis);
}

static void try_source(chooser *c, size_source *source)
{
    for (size_t input = 0; input < c->count; input++)
        for (int axis = 0; axis < c->shapes[input].rank; axis++)
            if (c->shapes[input].dims[axis] == TN_OPEN_DIM)
                source(c, input, axis);
}

/* ---- Messages ---- */

static void append_size_option(tn_buffer *text, const char *name)
{
    tn_buffer word = {0};
    tn_buffer_format(&word, "%.200s=?", name);
    tn_buffer_format(text, " --size ");
    tn_append_shell_word(text, &word);
    tn_buffer_free(&word);
}

/* One --size for each name, if every size that needs one has a name of its own. */
static bool append_size_options(const chooser *c, tn_buffer *text)
{
    int shown = 0;
    for (size_t input = 0; input < c->count; input++) {
        for (int axis = 0; axis < TN_MAX_RANK; axis++) {
            const char *name = c->lacks_range[input * TN_MAX_RANK + (size_t)axis] ? name_of(c, input, axis) : "";
            const known_name *known = name ? tn_map_get(&c->names, name) : NULL;
            if (!name || (known && known->size != c->shapes[input].dims[axis]))
                return false;
            if (known && known->input == input && shown++ < MOST_SHOWN_OPTIONS)
                append_size_option(text, name);
        }
    }
    return true;
}

static bool lacks_any_range(const chooser *c, size_t input)
{
    return memchr(&c->lacks_range[input * TN_MAX_RANK], true, TN_MAX_RANK) || c->shapes[input].rank < 0;
}

/* NULL if every size has a range. */
static const char *describe_missing_ranges(const chooser *c)
{
    tn_buffer names = {0}, shapes = {0}, sizes = {0};
    size_t open_count = 0;
    bool has_ranks = true;
    for (size_t i = 0; i < c->count; i++) {
        if (!lacks_any_range(c, i) || open_count++ >= MOST_SHOWN_OPTIONS)
            continue;
        has_ranks &= c->shapes[i].rank >= 0;
        tn_buffer_format(&names, "%s'%s'", names.size ? ", " : "", c->inputs[i].name);
        tn_buffer_format(&shapes, " --input-shape '%s=", c->inputs[i].name);
        tn_append_dims(&shapes, &c->inputs[i].shape, true);
        tn_buffer_format(&shapes, "'");
    }
    bool by_name = open_count && has_ranks && append_size_options(c, &sizes) && sizes.size;
    bool by_shape = !by_name || open_count <= MOST_SHOWN_OPTIONS;
    const char *text =
        !open_count || names.failed || shapes.failed || sizes.failed
            ? NULL
            : tn_arena_format(&c->b->graph->arena,
                              "the model leaves the size of input%s %s%s open; add%s%s%s with a size, or "
                              "a range such as 1..256, in place of each ?",
                              open_count > 1 ? "s" : "", names.data,
                              open_count > MOST_SHOWN_OPTIONS ? " and others" : "", by_shape ? shapes.data : "",
                              by_shape && by_name ? " or" : "", by_name ? sizes.data : "");
    if (open_count && !text)
        tn_reject_for_memory(c->b);
    tn_buffer_free(&names);
    tn_buffer_free(&shapes);
    tn_buffer_free(&sizes);
    return text;
}

static void reject_unused(const chooser *c, const char *unused)
{
    tn_buffer names = {0};
    for (size_t input = 0; input < c->count; input++) {
        for (int axis = 0; axis < c->inputs[input].shape.rank; axis++) {
            const char *name = name_of(c, input, axis);
            const known_name *known = name ? tn_map_get(&c->names, name) : NULL;
            if (known && known->input == input)
                tn_buffer_format(&names, "%s'%.200s'", names.size ? ", " : "", name);
        }
    }
    if (names.failed)
        tn_reject_for_memory(c->b);
    else if (names.size)
        tn_reject(c->b, "--size names '%s', but the open sizes of the model's inputs are %s", unused, names.data);
    else
        tn_reject(c->b, "--size names '%s', but the model names no open size; use --input-shape", unused);
    tn_buffer_free(&names);
}

static tn_shape shape_to_fill(const tn_declared_input *input, const tn_input_choice *chosen)
{
    const tn_binding *given = chosen->constant && chosen->constant->data ? chosen->constant : chosen->shape;
    tn_shape shape = input->shape;
    if (shape.rank < 0 && (given || chosen->constant))
        for (shape.rank = 0; given && shape.rank < given->shape.rank;)
            shape.dims[shape.rank++] = TN_OPEN_DIM;
    return shape;
}

bool tn_choose_shapes(tn_builder *b, const tn_declared_input *inputs, const tn_input_choice *choices, size_t count,
                      tn_shape *shapes)
{
    static size_source *const sources[] = {set_from_option,  set_from_name,    set_from_file,
                                           set_from_formula, set_batch,        set_from_name,
                                           leave_name_open,  set_from_formula, leave_open};
    static const tn_bindings none = {0};
    chooser c = {b, b->bindings ? b->bindings : &none, inputs, choices, count, .shapes = shapes};
    c.is_used = tn_builder_array(b, c.bindings->size_count, sizeof(bool));
    c.lacks_range = tn_builder_array(b, count, TN_MAX_RANK * sizeof(bool));
    if (!c.is_used || !c.lacks_range)
        return false;
    bool has_ranks = true;
    for (size_t i = 0; i < count; i++) {
        shapes[i] = shape_to_fill(&inputs[i], &choices[i]);
        has_ranks &= shapes[i].rank >= 0;
    }
    for (size_t i = 0; i < TN_COUNT(sources); i++)
        try_source(&c, sources[i]);
    for (size_t i = 0; i < c.bindings->size_count; i++)
        if (!c.is_used[i])
            reject_unused(&c, c.bindings->sizes[i].name);
    b->graph->missing_ranges = describe_missing_ranges(&c);
    if (b->graph->missing_ranges && (!c.bindings->keeps_open || !has_ranks))
        tn_reject(b, "%s", b->graph->missing_ranges);
    return b->status == TENON_OK;
}
