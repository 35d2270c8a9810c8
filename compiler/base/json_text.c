#include "compiler/base/json_text.h"

#include <string.h>

enum {
    OBJECT_BYTES = 800, /* it starts with a table of 16 entries */
    ARRAY_BYTES = 400,  /* and this with room for 32 items */
    VALUE_BYTES = 80
};

/* Punctuation counts inside strings too: that errs on the safe side, and json-c has several ways to quote. */
uint64_t tn_parsed_json_bytes(const char *text)
{
    uint64_t bytes = 0;
    for (; *text; text++)
        bytes += *text == '{' ? OBJECT_BYTES : *text == '[' ? ARRAY_BYTES : *text == ',' ? VALUE_BYTES : 1;
    return bytes;
}

size_t tn_json_token_length(const char *text)
{
    if (text[0] == '/' && text[1] == '/')
        return strcspn(text, "\n");
    size_t length = 1;
    if (text[0] == '/' && text[1] == '*') {
        while (text[length] && (length < 4 || strncmp(text + length - 2, "*/", 2) != 0))
            length++;
    } else if (tn_is_json_string(text)) {
        while (text[length] && text[length] != text[0])
            length += text[length] == '\\' && text[length + 1] ? 2 : 1;
        length += text[length] != '\0';
    }
    return length;
}

bool tn_json_spells_nul(const char *token, size_t length)
{
    for (size_t i = 0; tn_is_json_string(token) && i < length; i += token[i] == '\\' ? 2 : 1)
        if (strncmp(token + i, "\\u0000", strlen("\\u0000")) == 0)
            return true;
    return false;
}
