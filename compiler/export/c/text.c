#include "compiler/export/c/text.h"

#include "compiler/base/text.h"

#include <string.h>

enum {
    MAX_QUOTED_BYTES = 200
};

tenon_status tn_check_c_name(const char *name, tenon_error *error)
{
    /* NAME.h would hide these, the headers of C11 and one that glibc's include, wherever its folder is searched. */
    static const char *const headers[] = {"assert", "complex",  "ctype",    "errno",  "features",    "fenv",
                                          "float",  "inttypes", "iso646",   "limits", "locale",      "math",
                                          "setjmp", "signal",   "stdalign", "stdarg", "stdatomic",   "stdbool",
                                          "stddef", "stdint",   "stdio",    "stdlib", "stdnoreturn", "string",
                                          "tgmath", "threads",  "time",     "uchar",  "wchar",       "wctype"};
    if (!*name || (*name >= '0' && *name <= '9') || name[strspn(name, TN_C_WORD_CHARACTERS)] ||
        strlen(name) > TN_MAX_C_NAME)
        return tn_fail(error, TENON_BAD_MODEL,
                       "expected a C identifier: at most %d letters, digits and underscores, and no digit first",
                       TN_MAX_C_NAME);
    for (size_t i = 0; i < TN_COUNT(headers); i++)
        if (tn_same_word(name, headers[i]))
            return tn_fail(error, TENON_BAD_MODEL, "the C library has a header of that name; choose another");
    return TENON_OK;
}

char tn_c_capital(char c)
{
    return (char)(c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c);
}

void tn_c_print(const tn_c_writer *w, const char *format, ...)
{
    tn_buffer named = {0};
    for (const char *at = format; *at; at++) {
        if (*at != '$' && *at != '@')
            tn_buffer_append(&named, at, 1);
        for (const char *c = w->name; *c && (*at == '$' || *at == '@'); c++)
            tn_buffer_format(&named, "%c", *at == '@' ? tn_c_capital(*c) : *c);
    }
    tn_arena arena = {0};
    va_list arguments;
    va_start(arguments, format);
    const char *text = named.failed || !named.data ? NULL : tn_arena_format_v(&arena, named.data, arguments);
    va_end(arguments);
    if (text)
        tn_buffer_append(w->out, text, strlen(text));
    w->out->failed |= !text;
    tn_arena_free(&arena);
    tn_buffer_free(&named);
}

void tn_c_print_quoted(const tn_c_writer *w, uint32_t name)
{
    const unsigned char *text = (const unsigned char *)w->program->strings.data + name;
    size_t i = 0;
    tn_buffer_format(w->out, "\"");
    /* Without these, it can neither end the comment, open another, continue a line nor hold a trigraph. */
    for (; text[i] && i < MAX_QUOTED_BYTES; i++)
        tn_buffer_format(w->out, text[i] < ' ' || text[i] > '~' || strchr("*?\\\"", text[i]) ? "\\x%02X" : "%c",
                         text[i]);
    tn_buffer_format(w->out, text[i] ? "...\"" : "\"");
}

void tn_c_print_literal(const tn_c_writer *w, const char *text)
{
    tn_buffer_format(w->out, "\"");
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        tn_buffer_format(w->out, *c < ' ' || *c > '~' || strchr("?\\\"", *c) ? "\\%03o" : "%c", *c);
    tn_buffer_format(w->out, "\"");
}

const char *tn_c_type(uint32_t dtype)
{
    static const char *const types[] = {
        [TENON_FLOAT32] = "float",   [TENON_UINT8] = "uint8_t",   [TENON_INT8] = "int8_t",
        [TENON_UINT16] = "uint16_t", [TENON_INT16] = "int16_t",   [TENON_INT32] = "int32_t",
        [TENON_INT64] = "int64_t",   [TENON_BOOL] = "uint8_t",    [TENON_FLOAT16] = "uint16_t",
        [TENON_FLOAT64] = "double",  [TENON_UINT32] = "uint32_t", [TENON_UINT64] = "uint64_t"};
    return types[dtype];
}

uint64_t tn_c_port_elements(const tn_port_record *port)
{
    uint64_t elements = 1;
    for (uint32_t axis = 0; axis < port->rank; axis++)
        elements *= port->dims[axis];
    return elements;
}

void tn_c_print_predict(const tn_c_writer *w)
{
    const tn_program *p = w->program;
    const char *separator = "", *comma = p->inputs.count + p->outputs.count > 3 ? ",\n    " : ", ";
    tn_c_print(w, "int $_predict(");
    for (size_t i = 0; i < p->inputs.count; i++, separator = comma)
        tn_c_print(w, "%sconst %s *input_%zu", separator, tn_c_type(p->inputs.items[i].dtype), i);
    for (size_t i = 0; i < p->outputs.count; i++, separator = comma)
        tn_c_print(w, "%s%s *output_%zu", separator, tn_c_type(p->outputs.items[i].dtype), i);
    tn_c_print(w, *separator ? ")" : "void)");
}

bool tn_c_draws(const tn_program *program)
{
    for (size_t i = 0; i < program->states.count; i++)
        if (program->states.items[i].flags & TN_STATE_SEEDED)
            return true;
    return false;
}
