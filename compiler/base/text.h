/* Names and other text that come from users and their files. */
#ifndef TN_BASE_TEXT_H
#define TN_BASE_TEXT_H

#include "compiler/base/arena.h"

/* A UTF-8 character or, if it is not valid, one stray byte. */
typedef struct tn_character {
    uint32_t code;
    size_t bytes;
    bool valid;
    bool printable; /* valid, and neither a control character nor one that changes the direction of text */
} tn_character;

tn_character tn_character_at(const char *text);

/* The length of the byte order mark that some editors put first; 0 if there is none. */
size_t tn_mark_bytes(const char *text);

/* A copy in which each byte that is not UTF-8 is spelt out, as \xff. NULL when memory runs out. */
const char *tn_utf8_copy(tn_arena *arena, const char *text);

/* For ASCII letters alone. tolower and strcasecmp follow the caller's locale, and in Turkish I is no capital i. */
char tn_lower_case(char c);
bool tn_same_word(const char *a, const char *b);
bool tn_same_letters(const char *a, const char *b, size_t count); /* compares at most `count` */

/* TensorFlow's tools write a tensor's name with or without ":0". `typed` has `length` bytes. */
bool tn_same_tensor_name(const char *name, const char *typed, size_t length);

/* If `operand` is NAME=FILE with this tensor's name, gives the FILE; otherwise NULL. Both may hold '='. */
const char *tn_file_for_tensor(const char *name, const char *operand);

/* Whether such an operand suits `name` better than `rival`, which may be NULL: the longer name wins, and then the exact
 * one. */
bool tn_names_more_closely(const char *name, const char *rival, const char *operand);

typedef bool tn_number_scanner(const char *text, void *result);

/* Calls `scan` in the C locale, since the calling program's may take a comma for a decimal point. */
bool tn_scan_plainly(tn_number_scanner *scan, const char *text, void *result);

/* A whole number, with K, M or G after it for powers of 1024: "40000", "64K", "2 MiB". */
bool tn_scan_bytes(const char *text, uint64_t *bytes);

#endif
