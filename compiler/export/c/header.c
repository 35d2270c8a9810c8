/* The generated header. What it declares must keep its meaning in every later release. */
#include "compiler/base/map.h"
#include "compiler/export/c/text.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    MAX_IDENTIFIER_BYTES = 60
};

/* The inputs, or the outputs. */
typedef struct side {
    const char *word, *macro, *qualifier;
    const tn_port_record *ports;
    size_t count;
    bool is_output;
} side;

static void write_opening(const tn_c_writer *w, const side *sides)
{
    tn_c_print(w,
               "/* A neural network in C99, written by `tenon emit-c` for the target %s.\n"
               " * Build $.c with your program. It needs no flags, heap, operating system or libm.\n *\n"
               " *     #include \"$.h\"\n *\n",
               tn_targets[w->program->target].name);
    for (const side *s = sides; s < sides + 2; s++)
        for (size_t i = 0; i < s->count; i++)
            tn_c_print(w, " *     static %s %s_%zu[@_%s_%zu_ELEMENTS];\n", tn_c_type(s->ports[i].dtype), s->word, i,
                       s->macro, i);
    tn_c_print(w, " *     ...\n");
    for (size_t i = 0; i < sides->count; i++)
        if (sides->ports[i].bounded_axes)
            tn_c_print(w,
                       " *     size_t shape_%zu[] = @_INPUT_%zu_SHAPE;\n"
                       " *     if ($_set_input_shape(%zu, shape_%zu) != 0)\n *         puts($_error());\n",
                       i, i, i, i);
    tn_c_print(w, " *     if ($_predict(");
    const char *separator = "";
    for (const side *s = sides; s < sides + 2; s++)
        for (size_t i = 0; i < s->count; i++, separator = ", ")
            tn_c_print(w, "%s%s_%zu", separator, s->word, i);
    tn_c_print(w,
               ") != 0)\n *         puts($_error());\n *\n"
               " * To do without those arrays, fill @_INPUT_0 and any other inputs in place, call $_run(), and read\n"
               " * @_OUTPUT_0. All working memory is one static arena, so only one thread at a time may use the "
               "model.\n */\n");
}

static void describe_image(const tn_c_writer *w, const tn_preprocess_record *image)
{
    static const char *const colors[] = {
        [TENON_COLOR_RGB] = "RGB", [TENON_COLOR_BGR] = "BGR", [TENON_COLOR_GREY] = "grey"};
    tn_c_print(w, "\n * An image in %s, channels %s. Its real values are made from pixels p, of 0 to 255, as",
               colors[image->color], image->channels_first ? "first" : "last");
    for (size_t c = 0; c < (image->color == TENON_COLOR_GREY ? 1U : 3U); c++)
        tn_c_print(w, "\n *     channel %zu: (p - %.8e) / %.8e", c, image->mean[c], image->std[c]);
    if (image->fit == TENON_FIT_PAD_END || image->fit == TENON_FIT_PAD_CENTER)
        tn_c_print(w, "\n * The picture keeps its aspect ratio, and is padded %s with pixels of %d, %d, %d.",
                   image->fit == TENON_FIT_PAD_END ? "on the right or below" : "on both sides", image->pad_color[0],
                   image->pad_color[1], image->pad_color[2]);
}

static void write_shape(const tn_c_writer *w, const side *s, size_t index, bool least)
{
    const tn_port_record *port = &s->ports[index];
    tn_c_print(w, "#define @_%s_%zu_%sSHAPE {%s", s->macro, index, least ? "LEAST_" : "", port->rank ? "" : "1");
    for (uint32_t axis = 0; axis < port->rank; axis++)
        tn_c_print(w, "%s%" PRIu32, axis ? ", " : "",
                   least ? tn_c_least_size(w->program, s->is_output, index, axis, NULL) : port->dims[axis]);
    tn_c_print(w, "}\n");
}

static void describe_port(const tn_c_writer *w, const side *s, size_t index)
{
    const tn_port_record *port = &s->ports[index];
    tn_c_print(w, "\n/* The %s ", s->word);
    tn_c_print_quoted(w, port->name);
    tn_c_print(w, ": %s[", tenon_dtype_name(port->dtype));
    for (uint32_t axis = 0; axis < port->rank; axis++) {
        tn_c_print(w, "%s", axis ? ", " : "");
        if (port->bounded_axes >> axis & 1)
            tn_c_print(w, "%" PRIu32 "..", tn_c_least_size(w->program, s->is_output, index, axis, NULL));
        tn_c_print(w, "%" PRIu32, port->dims[axis]);
    }
    tn_c_print(w, "]");
    if (port->bounded_axes)
        tn_c_print(w, s->is_output ? "; $_output_shape gives the sizes after a run"
                                   : "; $_set_input_shape chooses the sizes");
    if (port->role.boxes.present == TN_PORT_BOXES)
        tn_c_print(
            w, "\n * Each row is a box: its left, top, right and bottom in the input's pixels, its score and its class."
               "\n * The best come first, and unused rows are zeros.");
    else if (port->role.preprocess.present)
        describe_image(w, &port->role.preprocess);
    tn_c_print(w, " */\n");
}

/* The port's name in capitals, with an underscore for each run of other characters, and its index after it as often as
 * it takes to differ from those before. NULL if memory runs out. */
static const char *identifier_of(const char *name, size_t index, tn_map *taken, tn_arena *arena)
{
    char text[MAX_IDENTIFIER_BYTES + 2];
    size_t size = 0;
    for (bool gap = false; *name && size < MAX_IDENTIFIER_BYTES; name++) {
        bool plain = *name != '_' && strchr(TN_C_WORD_CHARACTERS, *name);
        if (plain && gap && size)
            text[size++] = '_';
        if (plain)
            text[size++] = tn_c_capital(*name);
        gap = !plain;
    }
    char *identifier = size ? tn_arena_copy(arena, text, size) : tn_arena_format(arena, "%zu", index);
    while (identifier && tn_map_get(taken, identifier))
        identifier = tn_arena_format(arena, "%s_%zu", identifier, index);
    return identifier && tn_map_put(taken, arena, identifier, identifier) ? identifier : NULL;
}

static void write_port(const tn_c_writer *w, const side *s, size_t i, const char *identifier)
{
    const tn_port_record *port = &s->ports[i];
    const char *type = tn_c_type(port->dtype), *m = s->macro;
    uint64_t elements = tn_c_port_elements(port);
    describe_port(w, s, i);
    tn_c_print(w, "#define @_%s_INDEX_%s %zu\n", m, identifier, i);
    tn_c_print(w, "#define @_%s_%zu ((%s%s *)$_%s(%zu))\n", m, i, s->qualifier, type, s->word, i);
    tn_c_print(w, "#define @_%s_%zu_TYPE %s\n", m, i, type);
    tn_c_print(w, "#define @_%s_%zu_RANK %" PRIu32 "\n", m, i, port->rank);
    write_shape(w, s, i, false);
    write_shape(w, s, i, true);
    tn_c_print(w, "#define @_%s_%zu_ELEMENTS %" PRIu64 "\n", m, i, elements);
    tn_c_print(w, "#define @_%s_%zu_BYTES %" PRIu64 "\n", m, i, elements * tenon_dtype_size(port->dtype));
    tn_c_print(w, "#define @_%s_%zu_SCALE ", m, i);
    tn_c_print(w, "%.8e", port->scale != 0 ? port->scale : 1);
    tn_c_print(w, "f\n#define @_%s_%zu_ZERO_POINT (%" PRId32 ")\n", m, i, port->zero_point);
}

static void write_ports(const tn_c_writer *w, const side *s)
{
    tn_arena arena = {0};
    tn_map taken = {0};
    for (size_t i = 0; i < s->count && !w->out->failed; i++) {
        const char *identifier = identifier_of(w->program->strings.data + s->ports[i].name, i, &taken, &arena);
        w->out->failed |= !identifier;
        if (identifier)
            write_port(w, s, i, identifier);
    }
    tn_arena_free(&arena);
}

/* As macros, which cost no flash unless the program uses them. */
static void write_texts(const tn_c_writer *w)
{
    const tn_program *p = w->program;
    const uint32_t *text = p->texts.items;
    for (size_t list = 0; list < p->text_counts.count; list++) {
        const uint32_t count = p->text_counts.items[list], per_item = list ? 1 : 2;
        if (count && list)
            tn_c_print(w,
                       "\n/* For an array of const char *. */\n#define @_OUTPUT_%zu_CLASS_COUNT %" PRIu32
                       "\n#define @_OUTPUT_%zu_CLASS_NAMES {",
                       list - 1, count, list - 1);
        else if (count)
            tn_c_print(w,
                       "\n/* Keys and values, for an array of const char *[2]. */\n#define @_METADATA_COUNT %" PRIu32
                       "\n#define @_METADATA {",
                       count / per_item);
        for (uint32_t i = 0; i < count; i++) {
            tn_buffer_format(w->out, "%s", i % per_item ? ", " : list ? " \\\n    " : " \\\n    {");
            tn_c_print_literal(w, p->strings.data + *text++);
            tn_buffer_format(w->out, "%s", list ? "," : i % per_item ? "}," : "");
        }
        tn_buffer_format(w->out, "%s", count ? "}\n" : "");
    }
}

static void write_functions(const tn_c_writer *w)
{
    tn_c_print(w,
               "\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n"
               "/* Copies the inputs in, runs the model, and copies the outputs out. NULL stands for an input that is "
               "already in\n * place, or an output that may stay there. Returns as $_run does. */\n");
    tn_c_print_predict(w);
    if (tn_c_draws(w->program))
        tn_c_print(
            w,
            ";\n\n/* Starts the random numbers again from this seed, which is 0 at first. $_reset keeps the seed. */\n"
            "void $_seed(uint64_t seed)");
    if (tn_c_has_open_inputs(w->program))
        tn_c_print(
            w, ";\n\n"
               "/* Gives an input its shape, from LEAST_SHAPE to SHAPE, until the next call. Each input with a\n"
               " * range needs one before the first run. Returns 0, or another number if a size is out of range;\n"
               " * the input then keeps the shape that it had. */\n"
               "int $_set_input_shape(size_t index, const size_t *dims);\n\n"
               "/* Stores the size of each axis of an input, and returns how many there are; 0 if it has no shape. */\n"
               "size_t $_input_shape(size_t index, size_t *dims)");
    tn_c_print(
        w,
        ";\n\n"
        "/* Runs the model on the inputs in the arena. It may overwrite them, so fill them all before every run. "
        "Returns 0, or\n * another number if the data is at fault, as when an index is out of range; the outputs "
        "then mean nothing. */\n"
        "int $_run(void);\n\n"
        "/* Why the last run or change of shape failed, or \"\" if it did not. The text lasts until the next. */\n"
        "const char *$_error(void);\n\n"
        "/* Makes the model forget its earlier runs. There is no need to call it before the first. */\n"
        "void $_reset(void);\n\n"
        "/* Where an input or an output lies, which never changes; NULL if there is no such index. They may share "
        "memory, so\n * read the outputs before filling the inputs again. */\n"
        "void *$_input(size_t index);\n"
        "const void *$_output(size_t index);\n\n"
        "/* Their sizes; 0 if there is no such index. An input with a range has the size of its shape, or 0\n"
        " * before it has one, and an output with a range has that of the last run. */\n"
        "size_t $_input_bytes(size_t index);\n"
        "size_t $_output_bytes(size_t index);\n\n"
        "/* Likewise stores the size of each axis of an output, and returns how many there are: at most %d. */\n"
        "size_t $_output_shape(size_t index, size_t *dims);\n\n"
        "#ifdef __cplusplus\n}\n#endif\n",
        TENON_MAX_RANK);
}

void tn_c_write_header(const tn_c_writer *w, uint64_t weight_bytes)
{
    const tn_program *p = w->program;
    const side sides[] = {{"input", "INPUT", "", p->inputs.items, p->inputs.count, false},
                          {"output", "OUTPUT", "const ", p->outputs.items, p->outputs.count, true}};
    write_opening(w, sides);
    tn_c_print(
        w,
        "#ifndef TENON_MODEL_$_H\n#define TENON_MODEL_$_H\n\n#include <stddef.h>\n#include <stdint.h>\n\n"
        "/* The arena is all the RAM but the stack: inputs, outputs, state and scratch. The weights are const. To "
        "put either\n * in a section of your own, define @_ARENA_ATTRIBUTES or @_WEIGHT_ATTRIBUTES when you "
        "compile $.c. */\n"
        "#define @_ARENA_BYTES %" PRIu64 "\n#define @_WEIGHT_BYTES %" PRIu64 "\n\n"
        "/* 1 if a run depends on those before it, until $_reset. */\n#define @_HAS_STATE %d\n\n"
        "/* 1 if an input has a range of shapes. SHAPE, ELEMENTS and BYTES are a port's largest. */\n"
        "#define @_HAS_OPEN_INPUTS %d\n\n"
        "/* Inputs and outputs are dense arrays, with the last axis fastest. An element q stands for the real "
        "value\n * (q - ZERO_POINT) * SCALE. A bool is one byte, 0 or 1, and a float16 is given as its bits. */\n"
        "#define @_INPUT_COUNT %zu\n#define @_OUTPUT_COUNT %zu\n",
        tn_arena_bytes(p) + tn_c_work_bytes(p), weight_bytes, p->states.count > 0, tn_c_has_open_inputs(p),
        p->inputs.count, p->outputs.count);
    write_ports(w, &sides[0]);
    write_ports(w, &sides[1]);
    write_texts(w);
    write_functions(w);
    tn_c_print(w, "\n#endif\n");
}
