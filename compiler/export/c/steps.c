/* Prepares a program's steps as an instance would, and prints the result as C constants. These refer only to the step
 * functions and kernels that the model uses, so the C compiler can drop the rest of the runtime. */
#include "compiler/backend/program/records.h"
#include "compiler/base/map.h"
#include "compiler/export/c/text.h"

#include <inttypes.h>
#include <string.h>

#undef TN_KERNEL
#define TN_KERNEL(id, member, name) [TN_KERNEL_##id] = {.source = "." #member " = " #name},
static tn_kernel_table kernel_sources = {TN_FLOAT_KERNELS TN_INTEGER_KERNELS TN_SCALAR_KERNELS};

const char *tn_c_kernel_source(size_t number)
{
    return kernel_sources[number].source ? kernel_sources[number].source : "NULL";
}

typedef struct step_writer {
    const tn_c_writer *w;
    tn_arena arena;
    tn_map names; /* of the arrays so far, by their elements */
    size_t array_count;
} step_writer;

/* Prints an array unless an equal one is there already, and returns its name. Frees `elements`. */
static const char *define_array(step_writer *s, const char *type, const char *role, tn_buffer *elements)
{
    const char *name = elements->size && !elements->failed ? tn_map_get(&s->names, elements->data) : "NULL";
    if (!name) {
        char *key = tn_arena_string(&s->arena, elements->data);
        char *new_name = tn_arena_format(&s->arena, "tn_%s_%zu", role, s->array_count++);
        elements->failed = !key || !new_name || !tn_map_put(&s->names, &s->arena, key, new_name);
        name = new_name ? new_name : "NULL";
        tn_buffer_format(s->w->out, "static const %s %s[] = {%s};\n", type, name, elements->data);
    }
    s->w->out->failed |= elements->failed;
    tn_buffer_free(elements);
    return name;
}

static const char *define_words(step_writer *s, const char *role, const void *data, size_t bytes)
{
    tn_buffer words = {0};
    for (size_t at = 0; at < bytes; at += sizeof(uint32_t)) {
        uint32_t word = 0;
        memcpy(&word, (const uint8_t *)data + at, tn_min(sizeof word, bytes - at));
        tn_buffer_format(&words, word > INT16_MAX ? "%s0x%" PRIx32 "," : "%s%" PRIu32 ",", at % 64 ? " " : "\n    ",
                         word);
    }
    return define_array(s, "uint32_t", role, &words);
}

static void write_title(const step_writer *s, const char *kind, const tn_step *record)
{
    tn_c_print(s->w, "\n/* %s, of the layer ", kind);
    tn_c_print_quoted(s->w, record->layer);
    tn_c_print(s->w, " */\n");
}

/* Open steps and sizes steps have routines of their own, whose plan is tn_model_open. */
static void write_sized_step(step_writer *s, const tn_step *record, tn_buffer *list)
{
    const char *kind = record->kind == TN_STEP_OPEN ? "open" : "sizes";
    tn_buffer routine = {0};
    write_title(s, kind, record);
    const char *fields = define_words(s, "record", record, record->bytes);
    tn_buffer_format(&routine, "{tn_run_%s, &tn_model_open, NULL, 1, 1}", kind);
    tn_buffer_format(list, "\n    {%s, %s},", fields, define_array(s, "tn_routine", "routine", &routine));
}

/* Prints what the step refers to, and appends its own initialiser to `list`. */
static void write_step(step_writer *s, const tn_scheduled_step *step, tn_buffer *list)
{
    const tn_step *record = step->step.record;
    tn_buffer kernels = {0}, routine = {0};
    for (const tn_kernel *k = step->routine.kernels; k && k < step->routine.kernels + step->kernel_count; k++) {
        tn_buffer held = {0};
        if (tn_holds_steps(record)) {
            write_step(s, (const tn_scheduled_step *)k->step, &held);
            tn_buffer_format(&kernels, "{.step = %s}, ", define_array(s, "tn_prepared_step", "held", &held));
        } else {
            tn_buffer_format(&kernels, "{%s}, ", k->source ? k->source : "NULL");
        }
    }
    write_title(s, step->class->name, record);
    const char *fields = define_words(s, "record", record, tn_record_bytes(record->kind, record->count));
    const char *plan = define_words(s, "plan", step->routine.plan, step->plan_bytes);
    tn_buffer_format(&routine, "{run_%s, %s, %s, %" PRIu32 ", %" PRIu32 "}", step->class->name, plan,
                     define_array(s, "tn_kernel", "kernels", &kernels), step->routine.rows, step->routine.columns);
    tn_buffer_format(list, "\n    {%s, %s},", fields, define_array(s, "tn_routine", "routine", &routine));
}

void tn_c_write_steps(const tn_c_writer *w)
{
    const tn_program *p = w->program;
    step_writer s = {.w = w};
    tn_preparer preparer = {
        p->buffers.items, p->buffers.count, p->contents.items, &tn_targets[p->target], {kernel_sources}, 1, 1,
        .memory = NULL};
    tn_buffer list = {0};
    for (size_t i = 0; i < p->steps.count && !w->out->failed; i++) {
        tn_step_record record;
        tn_scheduled_step step;
        tn_encode_step(p, p->steps.items[i], &record);
        if (record.head.kind == TN_STEP_OPEN || record.head.kind == TN_STEP_SIZES) {
            write_sized_step(&s, &record.head, &list);
            continue;
        }
        size_t bytes = tn_check_program_step(p, p->steps.items[i], NULL, NULL).found.prepared_bytes;
        preparer.memory = TN_NEW(&s.arena, uint8_t, bytes);
        if (preparer.memory && tn_prepare_step(&preparer, &record.head, &step))
            write_step(&s, &step, &list);
        else
            w->out->failed = true;
    }
    tn_buffer_format(w->out, "\nstatic const tn_prepared_step tn_model_steps[] = {%s};\n\n",
                     list.size ? list.data : "{NULL, NULL}");
    w->out->failed |= list.failed;
    tn_buffer_free(&list);
    tn_arena_free(&s.arena);
}
