#include "compiler/emit/c_tokens.h"

#include <string.h>

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

bool tn_c_is_word_character(char c)
{
    return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

/* `at` itself, if no comment starts there. */
static const char *after_comment(const char *at)
{
    const char *end = at[0] == '/' && at[1] == '*' ? strstr(at + 2, "*/") : NULL;
    return end ? end + 2 : at;
}

static const char *token_end(const char *start)
{
    const char *at = start + 1;
    if (*start == '"' || *start == '\'') {
        while (*at && *at != *start)
            at += at[0] == '\\' && at[1] ? 2 : 1;
        return *at ? at + 1 : at;
    }
    if (!tn_c_is_word_character(*start))
        return *start == '-' && *at == '>' ? at + 1 : at;
    while (tn_c_is_word_character(*at) || (*at == '.' && is_digit(*start)))
        at++;
    return at;
}

tn_c_token tn_c_token_at(const char *at)
{
    for (const char *before = NULL; before != at;) {
        before = at;
        at = after_comment(at + strspn(at, " \t\r\n\\"));
    }
    return (tn_c_token){at, *at ? (size_t)(token_end(at) - at) : 0};
}

tn_c_token tn_c_next(tn_c_token token)
{
    return tn_c_token_at(token.text + token.size);
}

tn_c_token tn_c_closing(tn_c_token open)
{
    tn_c_token token = tn_c_next(open);
    for (; token.size && !tn_c_is_one_of(token, ")]}"); token = tn_c_next(token))
        if (tn_c_is_one_of(token, "([{"))
            token = tn_c_closing(token);
    return token;
}

const char *tn_c_line_end(const char *at)
{
    while (*at && *at != '\n') {
        const char *next = after_comment(at);
        at = next != at ? next : at + (at[0] == '\\' && at[1] ? 2 : 1);
    }
    return at;
}

bool tn_c_is(tn_c_token token, const char *text)
{
    return token.size == strlen(text) && tn_c_starts_with(token, text);
}

bool tn_c_starts_with(tn_c_token token, const char *prefix)
{
    return token.size >= strlen(prefix) && strncmp(token.text, prefix, strlen(prefix)) == 0;
}

bool tn_c_is_one_of(tn_c_token token, const char *characters)
{
    return token.size == 1 && strchr(characters, *token.text);
}

bool tn_c_is_identifier(tn_c_token token)
{
    return tn_c_is_word_character(*token.text) && !is_digit(*token.text);
}
