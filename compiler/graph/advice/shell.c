#include "compiler/graph/advice/shell.h"

#include "compiler/base/text.h"

#include <string.h>

/* Converters join the names of fused layers, so real names do reach a few hundred bytes. */
#define MAX_NAME_BYTES 600

#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/:=@"

bool tn_can_type(const char *name, const char *reserved)
{
    /* Lists of names drop a leading space. */
    if (!name || !name[0] || name[0] == ' ' || strlen(name) > MAX_NAME_BYTES || strpbrk(name, reserved))
        return false;
    for (const char *rest = name; *rest; rest += tn_character_at(rest).bytes)
        if (!tn_character_at(rest).printable)
            return false;
    return true;
}

void tn_append_shell_word(tn_buffer *text, const tn_buffer *word)
{
    text->failed |= word->failed;
    if (!word->data)
        return;
    const char *quote = word->data[strspn(word->data, PLAIN_CHARACTERS)] ? "'" : "";
    tn_buffer_format(text, "%s", quote);
    for (const char *c = word->data; *c; c++)
        if (*c == '\'')
            tn_buffer_format(text, "'\\''");
        else
            tn_buffer_append(text, c, 1);
    tn_buffer_format(text, "%s", quote);
}
