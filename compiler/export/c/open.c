/* What emitted C needs for open sizes: the tables by which it checks and prepares a step on the device, and the texts
 * of its errors. They name only the kinds of step and the kernels that the model may use. */
#include "compiler/backend/program/records.h"
#include "compiler/export/c/text.h"
#include "runtime/steps/sizes.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define WORD sizeof(uint64_t)
#define MAX_SUBJECT_BYTES 300 /* a longer one is cut short */

static void note_kinds(const tn_step *record, bool *kinds)
{
    kinds[record->kind] = true;
    const tn_step *held = tn_first_held(record);
    for (size_t i = 0; tn_holds_steps(record) && i < record->count; i++, held = tn_next_step(held))
        note_kinds(held, kinds);
}

/* What the open steps of a program may need at any size. */
typedef struct open_needs {
    bool kinds[UINT8_MAX + 1], kernels[TN_KERNEL_COUNT];
    uint64_t step_bytes; /* for any one of them, while it runs */
} open_needs;

static open_needs find_needs(const tn_program *p)
{
    open_needs needs = {0};
    for (size_t i = 0; p->slot_buffer && i < p->steps.count; i++) {
        tn_step_record record;
        tn_encode_step(p, p->steps.items[i], &record);
        if (record.head.kind != TN_STEP_OPEN)
            continue;
        const tn_step *held = tn_first_held(&record.head);
        tn_checker c = {p->buffers.items, p->buffers.count, .possible_kernels = needs.kernels, .has_bounds = true};
        tn_check_step(held, held->bytes, &c);
        note_kinds(held, needs.kinds);
        uint64_t bytes = tn_round_up(held->bytes, WORD) + c.found.prepared_bytes;
        needs.step_bytes = bytes > needs.step_bytes ? bytes : needs.step_bytes;
    }
    return needs;
}

static uint64_t work_offset(const tn_program *p)
{
    return tn_round_up(tn_arena_bytes(p), WORD);
}

uint64_t tn_c_work_bytes(const tn_program *program)
{
    if (!tn_has_open_sizes(program))
        return 0;
    uint64_t step = find_needs(program).step_bytes, message = MAX_SUBJECT_BYTES + TN_MAX_BOUNDS_TEXT;
    return work_offset(program) - tn_arena_bytes(program) + tn_round_up(step > message ? step : message, WORD);
}

bool tn_c_has_open_inputs(const tn_program *program)
{
    for (size_t i = 0; i < program->inputs.count; i++)
        if (program->inputs.items[i].bounded_axes)
            return true;
    return false;
}

uint32_t tn_c_least_size(const tn_program *program, bool is_output, size_t port, uint32_t axis, const char **name)
{
    for (size_t i = 0; i < program->open_axes.count; i++) {
        const tn_open_axis *open = &program->open_axes.items[i];
        if (open->is_output != is_output || open->port != port || open->axis != axis)
            continue;
        if (name)
            *name = program->strings.data + open->name;
        return open->least;
    }
    return (is_output ? program->outputs.items : program->inputs.items)[port].dims[axis];
}

void tn_c_write_checked_kinds(const tn_c_writer *w)
{
#define KIND_NAME(KIND, number, name) [number] = #name,
    static const char *const names[] = {TN_STEP_KINDS(KIND_NAME)};
    const open_needs needs = find_needs(w->program);
    for (size_t kind = 0; kind < TN_COUNT(names); kind++)
        if (names[kind])
            tn_c_print(w, "#define TN_CHECKS_%s(...)%s\n", names[kind], needs.kinds[kind] ? " __VA_ARGS__" : "");
}

TN_PRINTF(2, 3) static void print_subject(const tn_c_writer *w, const char *format, ...)
{
    char text[MAX_SUBJECT_BYTES + 1];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    tn_c_print_literal(w, text);
}

static void write_subjects(const tn_c_writer *w)
{
    const tn_program *p = w->program;
    tn_c_print(w, "static const tn_model_subject tn_model_subjects[] = {\n");
    for (size_t i = 0; i < p->steps.count; i++) {
        const tn_sizes_step *s = &p->steps.items[i]->sizes;
        if (s->step.kind != TN_STEP_SIZES)
            continue;
        const tn_size_operation *o = (const void *)(p->contents.items[s->operations.buffer] + s->operations.offset);
        for (const tn_size_operation *end = o + s->count; o < end; o++) {
            if (o->kind != TN_SIZE_REQUIRE)
                continue;
            tn_c_print(w, "    {%" PRIu32 ", ", o->subject);
            print_subject(w, "%s", p->strings.data + o->subject);
            tn_c_print(w, "},\n");
        }
    }
    tn_c_print(w, "    {0, NULL}\n};\n\n");
}

void tn_c_write_open_model(const tn_c_writer *w)
{
    const tn_program *p = w->program;
    const open_needs needs = find_needs(p);
    const tn_target *target = &tn_targets[p->target];
    write_subjects(w);
    tn_c_print(w, "static const tn_buffer_record tn_model_buffer_records[] = {");
    for (const tn_buffer_record *b = p->buffers.items; b < p->buffers.items + p->buffers.count; b++)
        tn_c_print(w, "\n    {%" PRIu32 ", %" PRIu32 ", %" PRIu64 "},", b->space, b->bytes, b->offset);
    tn_c_print(w, "\n};\n\nstatic const tn_kernel tn_model_kernels[TN_KERNEL_COUNT] = {\n    {NULL},\n");
    for (size_t kernel = 1; kernel < TN_KERNEL_COUNT; kernel++)
        if (needs.kernels[kernel])
            tn_c_print(w, "    [%zu] = {%s},\n", kernel, tn_c_kernel_source(kernel));
    tn_c_print(w,
               "};\n\nstatic const tn_target tn_model_target = {.l1_bytes = %" PRIu32 ", .l2_bytes = %" PRIu32
               ", .scarce_memory = true};\n\n",
               target->l1_bytes, target->l2_bytes);
    tn_c_print(w,
               "static const tn_open_model tn_model_open = {\n"
               "    {.buffers = tn_model_buffer_records, .buffer_count = %zu, .addresses = tn_model_buffers,\n"
               "     .target = &tn_model_target, .tables = {tn_model_kernels}, .threads = 1, .least_part_cost = 1,\n"
               "     .memory = (uint8_t *)&tn_model_arena + %" PRIu64 ", .scratch_bytes = %" PRIu64 ",\n"
               "     .has_workspace = true /* these kernels use none */},\n"
               "    @_ARENA_BYTES - %" PRIu64 ", tn_model_subjects};\n",
               p->buffers.count, work_offset(p), tn_thread_scratch_bytes(p), work_offset(p));
}

static void write_axes(const tn_c_writer *w, size_t index)
{
    const tn_port_record *port = &w->program->inputs.items[index];
    tn_c_print(w, "static const tn_model_axis tn_model_axes_%zu[] = {\n", index);
    for (uint32_t axis = 0; axis < port->rank; axis++) {
        const char *name = NULL;
        tn_c_print(w, "    {%" PRIu32 ", ", tn_c_least_size(w->program, false, index, axis, &name));
        print_subject(w, "input '%s': axis %" PRIu32 "%s%s%s", w->program->strings.data + port->name, axis,
                      name ? " (" : "", name ? name : "", name ? ")" : "");
        tn_c_print(w, "},\n");
    }
    tn_c_print(w, "%s};\n\n", port->rank ? "" : "    {0, NULL}\n");
}

void tn_c_write_input_shapes(const tn_c_writer *w)
{
    const tn_program *p = w->program;
    for (size_t i = 0; i < p->inputs.count; i++)
        write_axes(w, i);
    tn_c_print(w, "static bool tn_model_shaped[@_INPUT_COUNT];\n\n"
                  "static bool tn_model_lacks_shape(size_t index)\n{\n"
                  "    return index >= @_INPUT_COUNT || (tn_model_inputs[index].bounded_axes && "
                  "!tn_model_shaped[index]);\n}\n\n"
                  "static const char *tn_model_require_shapes(void)\n{\n");
    for (size_t i = 0; i < p->inputs.count; i++) {
        if (!p->inputs.items[i].bounded_axes)
            continue;
        tn_c_print(w, "    if (!tn_model_shaped[%zu])\n        return ", i);
        print_subject(w, "input '%s'", p->strings.data + p->inputs.items[i].name);
        tn_c_print(w, " \" has no shape yet; call $_set_input_shape\";\n");
    }
    tn_c_print(w, "    return NULL;\n}\n\n"
                  "int $_set_input_shape(size_t index, const size_t *dims)\n{\n"
                  "    static const tn_model_axis *const axes[] = {");
    for (size_t i = 0; i < p->inputs.count; i++)
        tn_c_print(w, "%stn_model_axes_%zu", i ? ", " : "", i);
    tn_c_print(w,
               "};\n"
               "    if (index >= @_INPUT_COUNT)\n        tn_model_fault = \"the model has no such input\";\n"
               "    else\n"
               "        tn_model_fault = tn_shape_port(&tn_model_open, &tn_model_inputs[index], axes[index], dims);\n"
               "    if (tn_model_fault)\n        return 1;\n"
               "    tn_model_shaped[index] = true;\n    return 0;\n}\n\n"
               "size_t $_input_shape(size_t index, size_t *dims)\n{\n"
               "    return tn_model_lacks_shape(index) ? 0 : tn_port_shape(tn_model_buffers, "
               "&tn_model_inputs[index], dims);\n}\n\n");
}
