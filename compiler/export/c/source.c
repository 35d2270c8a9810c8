/* The generated source: the runtime, the model's data, and the header's functions. */
#include "compiler/base/caller.h"
#include "compiler/base/map.h"
#include "compiler/export/c/text.h"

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
               "static union {\n    uint8_t bytes[@_ARENA_BYTES%s];\n    tn_element element;\n} tn_model_arena;\n\n",
               tn_arena_bytes(w->program) + tn_c_work_bytes(w->program) ? "" : " + 1");
}

static void write_weights(const tn_c_writer *w, const packed_weights *weights)
{
    tn_c_print(w, "#ifdef @_WEIGHT_ATTRIBUTES\n@_WEIGHT_ATTRIBUTES\n#endif\n"
                  "static const union {\n    uint64_t words[@_WEIGHT_BYTES / 8];\n    tn_element element;\n"
                  "} tn_model_weights = {{");
    for (size_t at = 0; at < weights->bytes.size && !tn_check_cancelled(w->limits, NULL); at += WORD) {
        uint64_t word;
        memcpy(&word, weights->bytes.data + at, WORD);
        tn_buffer_format(w->out, word ? "%s0x%" PRIx64 "," : "%s%" PRIx64 ",", at % (6 * WORD) ? "" : "\n", word);
    }
    tn_c_print(w, "\n}};\n\n");
}

/* The arena holds the shared space, the model's own, the scratch memory, and then any work area. */
static void write_buffers(const tn_c_writer *w, const packed_weights *weights)
{
    const tn_program *p = w->program;
    tn_c_print(w, "static uint8_t *const tn_model_buffers[] = {\n    NULL,\n");
    for (size_t i = 1; i < p->buffers.count; i++) {
        const tn_buffer_record *buffer = &p->buffers.items[i];
        if (buffer->space == TN_SPACE_WEIGHTS && weights->bytes.size)
            tn_c_print(w, "    (uint8_t *)&tn_model_weights + %" PRIu64 ",\n", weights->offsets[i]);
        else
            tn_c_print(w, "    (uint8_t *)&tn_model_arena + %" PRIu64 ",\n",
                       buffer->offset + (buffer->space == TN_SPACE_OWN ? p->shared_bytes : 0));
    }
    tn_c_print(w, "};\n\n");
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

static void write_accessors(const tn_c_writer *w, const char *qualifier, const char *word, size_t count, bool unshaped)
{
    tn_c_print(w,
               "%svoid *$_%s(size_t index)\n{\n"
               "    return tn_locate(tn_model_buffers, tn_model_%ss[tn_min(index, %zu)].data);\n}\n\n",
               qualifier, word, word, count);
    tn_c_print(w,
               "size_t $_%s_bytes(size_t index)\n{\n"
               "    return %stn_port_bytes(tn_model_buffers, &tn_model_%ss[tn_min(index, %zu)]);\n}\n\n",
               word, unshaped ? "tn_model_lacks_shape(index) ? 0 : " : "", word, count);
}

static void write_seed(const tn_c_writer *w)
{
    const tn_program *p = w->program;
    tn_c_print(w, "static uint64_t tn_model_seed;\n\nvoid $_seed(uint64_t seed)\n{\n    tn_model_seed = seed;\n");
    for (const tn_state_record *s = p->states.items; s < p->states.items + p->states.count; s++)
        if (s->flags & TN_STATE_SEEDED)
            tn_c_print(w, "    memmove(tn_model_buffers[%" PRIu32 "] + %" PRIu32 ", &seed, 8);\n", s->data.buffer,
                       s->data.offset);
    tn_c_print(w, "}\n\n");
}

static void write_run(const tn_c_writer *w)
{
    const tn_program *p = w->program;
    if (tn_c_draws(p))
        write_seed(w);
    tn_c_print(w, "%svoid $_reset(void)\n{\n", p->states.count ? "static bool tn_model_has_state;\n\n" : "");
    for (const tn_state_record *s = p->states.items; s < p->states.items + p->states.count; s++)
        if (!s->initial.buffer)
            tn_c_print(w, "    memset(tn_model_buffers[%" PRIu32 "] + %" PRIu32 ", 0, %" PRIu32 ");\n", s->data.buffer,
                       s->data.offset, s->bytes);
        else if (s->bytes && !(s->flags & TN_STATE_SEEDED))
            tn_c_print(w,
                       "    memmove(tn_model_buffers[%" PRIu32 "] + %" PRIu32 ", tn_model_buffers[%" PRIu32
                       "] + %" PRIu32 ", %" PRIu32 ");\n",
                       s->data.buffer, s->data.offset, s->initial.buffer, s->initial.offset, s->bytes);
    if (tn_c_draws(p))
        tn_c_print(w, "    $_seed(tn_model_seed);\n");
    tn_c_print(w, "%s}\n\nint $_run(void)\n{\n", p->states.count ? "    tn_model_has_state = true;\n" : "");
    if (tn_c_has_open_inputs(p))
        tn_c_print(w, "    tn_model_fault = tn_model_require_shapes();\n    if (tn_model_fault)\n        return 1;\n");
    if (p->states.count)
        tn_c_print(w, "    if (!tn_model_has_state)\n        $_reset();\n");
    tn_c_print(
        w,
        "    tn_model_fault = tn_run_steps(tn_model_steps, %zu, tn_model_buffers, (uint8_t *)&tn_model_arena + %" PRIu64
        ");\n"
        "    return tn_model_fault != NULL;\n}\n\n"
        "const char *$_error(void)\n{\n    return tn_model_fault ? tn_model_fault : \"\";\n}\n\n",
        p->steps.count, p->shared_bytes + p->own_bytes);
}

static void write_functions(const tn_c_writer *w)
{
    const tn_program *p = w->program;
    tn_c_print(w, "static const char *tn_model_fault;\n\n");
    if (tn_c_has_open_inputs(p))
        tn_c_write_input_shapes(w);
    write_accessors(w, "", "input", p->inputs.count, tn_c_has_open_inputs(p));
    write_accessors(w, "const ", "output", p->outputs.count, false);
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

/* The runtime may use the name of one of the header's functions, so within it those stand for something else. */
static void write_runtime(const tn_c_writer *w)
{
    static const char *const functions[] = {"predict",      "run",    "error",       "reset",
                                            "input",        "output", "input_bytes", "output_bytes",
                                            "output_shape", "seed",   "input_shape", "set_input_shape"};
    tn_c_print(w,
               "/* Written by `tenon emit-c`; see $.h. The model is at the end. */\n\n#define TN_REPRODUCIBLE "
               "%d\n#define TN_DSP %d\n",
               w->program->reproducible, tn_targets[w->program->target].has_dsp);
    tn_c_write_checked_kinds(w);
    for (size_t i = 0; i < TN_COUNT(functions); i++)
        tn_c_print(w, "#define $_%s tn_renamed_%zu\n", functions[i], i);
    tn_buffer_append(w->out, tn_c_runtime, strlen(tn_c_runtime));
    tn_c_print(w, "\n/* ---- The model ---- */\n\n");
    for (size_t i = 0; i < TN_COUNT(functions); i++)
        tn_c_print(w, "#undef $_%s\n", functions[i]);
}

static void write_source(const tn_c_writer *w, const packed_weights *weights)
{
    write_runtime(w);
    tn_c_print(w, "\n#include \"$.h\"\n\n");
    write_arena(w);
    if (weights->bytes.size)
        write_weights(w, weights);
    write_buffers(w, weights);
    if (tn_has_open_sizes(w->program))
        tn_c_write_open_model(w);
    tn_c_write_steps(w);
    write_ports(w, "input", w->program->inputs.items, w->program->inputs.count);
    write_ports(w, "output", w->program->outputs.items, w->program->outputs.count);
    write_functions(w);
}

tenon_status tn_write_c(const tn_program *program, const char *name, const tenon_limits *limits, tn_buffer *header,
                        tn_buffer *source, tenon_error *error)
{
    tn_arena arena = {0};
    packed_weights weights = {0};
    bool packed = pack_weights(program, &arena, &weights);
    if (packed) {
        tn_c_write_header(&(tn_c_writer){program, name, header, limits}, weights.bytes.size);
        write_source(&(tn_c_writer){program, name, source, limits}, &weights);
    }
    tn_arena_free(&arena);
    tn_buffer_free(&weights.bytes);
    return !packed || header->failed || source->failed ? tn_out_of_memory(error) : tn_check_cancelled(limits, error);
}
