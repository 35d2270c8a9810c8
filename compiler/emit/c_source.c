/* The generated source: the prelude, an excerpt of the runtime, the model's data, and the header's functions. */
#include "compiler/base/text.h"
#include "compiler/emit/c_needs.h"
#include "compiler/emit/c_text.h"
#include "runtime/steps/step.h"

#include <inttypes.h>

#define WORD sizeof(uint64_t)

/* The weights, without the gaps that a bundle leaves for the sake of caches. */
typedef struct packed_weights {
    tn_buffer bytes;
    uint64_t *offsets; /* by buffer */
} packed_weights;

static bool pack_weights(const tn_program *p, tn_arena *arena, packed_weights *weights)
{
    tn_map placed = {0};
    weights->offsets = TN_NEW(arena, uint64_t, p->buffers.count);
    for (size_t i = 0; weights->offsets && i < p->buffers.count; i++) {
        size_t size = p->buffers.items[i].bytes;
        if (p->buffers.items[i].space != TN_SPACE_WEIGHTS || !size)
            continue;
        const uint64_t *same = tn_map_get_bytes(&placed, p->contents.items[i], size);
        weights->offsets[i] = same ? *same : weights->bytes.size;
        if (same)
            continue;
        if (!tn_map_put_bytes(&placed, arena, p->contents.items[i], size, &weights->offsets[i]))
            return false;
        tn_buffer_append(&weights->bytes, p->contents.items[i], size);
        tn_buffer_extend(&weights->bytes, (size_t)tn_round_up(size, WORD) - size);
    }
    return weights->offsets && !weights->bytes.failed;
}

/* ---- Data ---- */

static void write_arena(const tn_c_writer *w)
{
    tn_c_print(w,
               "#ifdef @_ARENA_ATTRIBUTES\n@_ARENA_ATTRIBUTES\n#endif\n"
               "static union {\n    uint8_t bytes[@_ARENA_BYTES%s];\n    tn_element element;\n} $_arena;\n\n",
               w->model->arena_bytes ? "" : " + 1");
}

static void write_weights(const tn_c_writer *w, const packed_weights *weights)
{
    tn_c_print(w, "#ifdef @_WEIGHT_ATTRIBUTES\n@_WEIGHT_ATTRIBUTES\n#endif\n"
                  "static const union {\n    uint64_t words[@_WEIGHT_BYTES / 8];\n    tn_element element;\n"
                  "} $_weights = {{");
    for (size_t at = 0; at < weights->bytes.size; at += WORD) {
        uint64_t word;
        memcpy(&word, weights->bytes.data + at, WORD);
        tn_buffer_format(w->out, word ? "%s0x%" PRIx64 "," : "%s%" PRIx64 ",", at % (6 * WORD) ? "" : "\n", word);
    }
    tn_c_print(w, "\n}};\n\n");
}

/* The arena holds the shared space, the model's own, and then the scratch memory. */
static void write_buffers(const tn_c_writer *w, const packed_weights *weights)
{
    const tn_program *p = w->program;
    tn_c_print(w, "static uint8_t *const tn_model_buffers[] = {\n    NULL,\n");
    for (size_t i = 1; i < p->buffers.count; i++) {
        const tn_buffer_record *buffer = &p->buffers.items[i];
        if (buffer->space == TN_SPACE_WEIGHTS && weights->bytes.size)
            tn_c_print(w, "    (uint8_t *)&$_weights + %" PRIu64 ",\n", weights->offsets[i]);
        else
            tn_c_print(w, "    (uint8_t *)&$_arena + %" PRIu64 ",\n",
                       buffer->offset + (buffer->space == TN_SPACE_OWN ? p->shared_bytes : 0));
    }
    tn_c_print(w, "};\n\n");
}

static void write_steps(const tn_c_writer *w)
{
    const tn_program *p = w->program;
    tn_c_print(w, "/* The steps' records, as a bundle stores them. */\nstatic const uint32_t tn_model_records[] = {");
    for (size_t i = 0; i < p->steps.count; i++) {
        const tn_step *step = p->steps.items[i];
        tn_c_print(w, "\n    /* %zu: %s, of the layer ", i, tn_class_of(step)->name);
        tn_c_print_quoted(w, step->layer);
        tn_c_print(w, " */");
        for (size_t at = 0; at < step->bytes / sizeof(uint32_t); at++) {
            uint32_t word;
            memcpy(&word, (const uint8_t *)step + at * sizeof word, sizeof word);
            tn_buffer_format(w->out, word > INT16_MAX ? "%s0x%" PRIx32 "," : "%s%" PRIu32 ",", at % 16 ? " " : "\n    ",
                             word);
        }
    }
    tn_c_print(w, "\n    0};\n\nstatic const uint32_t tn_model_record_starts[] = {");
    for (size_t i = 0, start = 0; i < p->steps.count; start += p->steps.items[i++]->bytes / sizeof(uint32_t))
        tn_buffer_format(w->out, "%s%zu,", i % 16 ? " " : "\n    ", start);
    tn_c_print(w, " 0};\n\n");
}

static void write_ports(const tn_c_writer *w, const char *word, const tn_port_record *ports, size_t count)
{
    tn_c_print(w, "static const tn_model_port tn_model_%ss[] = {\n", word);
    for (const tn_port_record *port = ports; port < ports + count; port++) {
        tn_c_print(w, "    {{%" PRIu32 ", %" PRIu32 "}, {%" PRIu32 ", %" PRIu32 "}, %zu, %" PRIu32 ", %" PRIu32 ", {",
                   port->data.buffer, port->data.offset, port->sizes.buffer, port->sizes.offset,
                   tenon_dtype_size(port->dtype), port->rank, port->bounded_axes);
        for (uint32_t axis = 0; !axis || axis < port->rank; axis++)
            tn_c_print(w, "%s%" PRIu32, axis ? ", " : "", port->dims[axis]);
        tn_c_print(w, "}},\n");
    }
    tn_c_print(w, "    {{0, 0}, {0, 0}, 0, 0, 0, {0}} /* for any other index */\n};\n\n");
}

/* ---- Functions ---- */

static void write_accessors(const tn_c_writer *w, const char *qualifier, const char *word, size_t count)
{
    tn_c_print(w,
               "%svoid *$_%s(size_t index)\n{\n"
               "    return tn_locate(tn_model_buffers, tn_model_%ss[tn_min(index, %zu)].data);\n}\n\n",
               qualifier, word, word, count);
    tn_c_print(w,
               "size_t $_%s_bytes(size_t index)\n{\n"
               "    return tn_port_bytes(tn_model_buffers, &tn_model_%ss[tn_min(index, %zu)]);\n}\n\n",
               word, word, count);
}

static void write_run(const tn_c_writer *w)
{
    const tn_program *p = w->program;
    tn_c_print(w, "static const char *tn_model_fault;\n%s\nvoid $_reset(void)\n{\n",
               p->states.count ? "static bool tn_model_has_state;\n" : "");
    for (const tn_state_record *s = p->states.items; s < p->states.items + p->states.count; s++)
        if (s->bytes)
            tn_c_print(w,
                       "    memmove(tn_model_buffers[%" PRIu32 "] + %" PRIu32 ", tn_model_buffers[%" PRIu32
                       "] + %" PRIu32 ", %" PRIu32 ");\n",
                       s->data.buffer, s->data.offset, s->initial.buffer, s->initial.offset, s->bytes);
    tn_c_print(w,
               "%s}\n\nint $_run(void)\n{\n"
               "    static const tn_task task = {.buffers = tn_model_buffers,\n"
               "                                 .kernels = &tn_model_kernels,\n"
               "                                 .integers = &tn_model_integers,\n"
               "                                 .scratch = (uint8_t *)&$_arena + %" PRIu64 ",\n"
               "                                 .parts = 1};\n",
               p->states.count ? "    tn_model_has_state = true;\n" : "", p->shared_bytes + p->own_bytes);
    if (p->states.count)
        tn_c_print(w, "    if (!tn_model_has_state)\n        $_reset();\n");
    tn_c_print(w,
               "    tn_model_fault = tn_run_records(tn_model_records, tn_model_record_starts, %zu, &task);\n"
               "    return tn_model_fault != NULL;\n}\n\n"
               "const char *$_error(void)\n{\n    return tn_model_fault ? tn_model_fault : \"\";\n}\n\n",
               p->steps.count);
}

static void write_functions(const tn_c_writer *w)
{
    const tn_program *p = w->program;
    write_accessors(w, "", "input", p->inputs.count);
    write_accessors(w, "const ", "output", p->outputs.count);
    tn_c_print(w,
               "size_t $_output_shape(size_t index, size_t *dims)\n{\n"
               "    return tn_port_shape(tn_model_buffers, &tn_model_outputs[tn_min(index, %zu)], dims);\n}\n\n",
               p->outputs.count);
    write_run(w);
    tn_c_print_predict(w);
    tn_c_print(w, "\n{\n");
    for (size_t i = 0; i < p->inputs.count; i++)
        tn_c_print(w, "    tn_copy_port($_input(%zu), input_%zu, $_input_bytes(%zu));\n", i, i, i);
    tn_c_print(w, "    if ($_run())\n        return 1;\n");
    for (size_t i = 0; i < p->outputs.count; i++)
        tn_c_print(w, "    tn_copy_port(output_%zu, $_output(%zu), $_output_bytes(%zu));\n", i, i, i);
    tn_c_print(w, "    return 0;\n}\n");
}

/* ---- The whole ---- */

static tenon_status check_names(const char *name, const char *header, const tn_c_library *library, tenon_error *error)
{
    for (tn_c_token token = tn_c_token_at(header); token.size; token = tn_c_next(token))
        if (tn_same_letters(token.text, name, strlen(name)) && tn_c_is_kept(library, token))
            return tn_fail(error, TENON_BAD_MODEL, "--name '%s' makes '%.*s', which the kernels use; choose another",
                           name, (int)token.size, token.text);
    return TENON_OK;
}

typedef struct parts {
    tn_c_library library;
    packed_weights weights;
    tn_buffer code; /* what follows the weights */
} parts;

static tenon_status write_files(const tn_c_model *model, parts *made, tn_buffer *header, tn_buffer *source,
                                tenon_error *error)
{
    static const char prelude[] = "runtime/standalone/prelude.h";
    const tn_program *p = model->program;
    if ((p->own_bytes && p->shared_bytes % WORD) ||
        (model->arena_bytes > p->shared_bytes + p->own_bytes && (p->shared_bytes + p->own_bytes) % WORD))
        return tn_fail(error, TENON_INTERNAL_ERROR, "the parts of the arena are not aligned");
    if (!pack_weights(p, &made->library.arena, &made->weights))
        return tn_out_of_memory(error);
    tn_c_write_header(&(tn_c_writer){model, p, header}, made->weights.bytes.size);

    tn_c_writer w = {model, p, &made->code};
    write_buffers(&w, &made->weights);
    write_steps(&w);
    write_ports(&w, "input", p->inputs.items, p->inputs.count);
    write_ports(&w, "output", p->outputs.items, p->outputs.count);
    tn_c_write_tables(model, &made->library, w.out);
    write_functions(&w);
    if (header->failed || made->code.failed || made->library.failed)
        return tn_out_of_memory(error);
    tn_c_keep_for(&made->library, "tn_element");
    tn_c_keep_for(&made->library, made->code.data);
    TN_TRY(check_names(model->name, header->data, &made->library, error));

    w.out = source;
    tn_c_print(&w, "/* Written by `tenon emit-c`; see $.h. */\n\n%s",
               tn_c_find_file((tn_c_token){prelude, strlen(prelude)})->text);
    tn_c_write_excerpt(&made->library, source);
    tn_c_print(&w, "\n/* ---- The model ---- */\n\n#include \"$.h\"\n\n");
    write_arena(&w);
    if (made->weights.bytes.size)
        write_weights(&w, &made->weights);
    tn_buffer_append(source, made->code.data, made->code.size);
    return source->failed ? tn_out_of_memory(error) : TENON_OK;
}

tenon_status tn_write_c(const tn_c_model *model, tn_buffer *header, tn_buffer *source, tenon_error *error)
{
    parts made = {0};
    tenon_status status = write_files(model, &made, header, source, error);
    tn_arena_free(&made.library.arena);
    tn_buffer_free(&made.weights.bytes);
    tn_buffer_free(&made.code);
    return status;
}
