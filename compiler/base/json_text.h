/* What json-c does not tell about a text, found by looking at the text itself. */
#ifndef TN_BASE_JSON_TEXT_H
#define TN_BASE_JSON_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Roughly the memory that json-c takes to parse this text, which can be hundreds of times its length. */
uint64_t tn_parsed_json_bytes(const char *text);

/* The length of the string or comment that starts `text`, or else 1. One that is never closed takes all the rest. */
size_t tn_json_token_length(const char *text);

static inline bool tn_is_json_string(const char *token)
{
    return *token == '"' || *token == '\'';
}

/* Whether a token is a string that spells a NUL, at which C's text would end. */
bool tn_json_spells_nul(const char *token, size_t length);

#endif
