#include "compiler/base/json_size.h"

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
