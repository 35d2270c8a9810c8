/* Just enough of C's lexical rules to read the runtime's own sources. */
#ifndef TN_EMIT_C_TOKENS_H
#define TN_EMIT_C_TOKENS_H

#include <stdbool.h>
#include <stddef.h>

/* A word, a number, a literal, "->", or one other character. It is empty at the end of the text. */
typedef struct tn_c_token {
    const char *text;
    size_t size;
} tn_c_token;

/* The first token from `at` on, past any space and comments. */
tn_c_token tn_c_token_at(const char *at);
tn_c_token tn_c_next(tn_c_token token);

/* The bracket that closes `open`. */
tn_c_token tn_c_closing(tn_c_token open);

/* The line feed that ends the line around `at`, or the end of the text. Continued lines and comments count as one. */
const char *tn_c_line_end(const char *at);

bool tn_c_is(tn_c_token token, const char *text);
bool tn_c_starts_with(tn_c_token token, const char *prefix);
bool tn_c_is_one_of(tn_c_token token, const char *characters);
bool tn_c_is_identifier(tn_c_token token);

/* A letter, a digit or an underscore, in any locale. */
bool tn_c_is_word_character(char c);

#endif
