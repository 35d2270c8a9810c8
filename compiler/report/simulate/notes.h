/* What a person should know about how the samples and labels were read. */
#ifndef TN_SIMULATE_NOTES_H
#define TN_SIMULATE_NOTES_H

#include "compiler/base/arena.h"

/* Check `failed` once, after the last note. */
typedef struct tn_notes {
    tn_arena *arena;
    TN_LIST(const char *) texts;
    bool failed;
} tn_notes;

TN_PRINTF(2, 3) static inline void tn_add_note(tn_notes *notes, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = tn_arena_format_v(notes->arena, format, arguments);
    va_end(arguments);
    notes->failed |= !text || !TN_PUSH(notes->arena, &notes->texts, text);
}

#endif
