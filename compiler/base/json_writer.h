/* Writes indented JSON from first to last. It needs only libc, as tenon-run does. A failure shows in the buffer. */
#ifndef TN_BASE_JSON_WRITER_H
#define TN_BASE_JSON_WRITER_H

#include "compiler/base/buffer.h"

typedef struct tn_json_writer {
    tn_buffer *text;
    int depth;
    bool has_items; /* the innermost open object or array does */
} tn_json_writer;

/* Each of these adds a field to the open object or, with a NULL key, an item to the open array or the root. */
void tn_open_json(tn_json_writer *w, const char *key, char bracket);
void tn_close_json(tn_json_writer *w, char bracket);
void tn_put_text(tn_json_writer *w, const char *key, const char *text); /* adds nothing if `text` is NULL */
void tn_put_texts(tn_json_writer *w, const char *key, const char *const *texts, size_t count);
void tn_put_integer(tn_json_writer *w, const char *key, int64_t number);
void tn_put_count(tn_json_writer *w, const char *key, uint64_t count);
void tn_put_flag(tn_json_writer *w, const char *key, bool flag);

/* With a point or an exponent even if it is whole. JSON has no NaN or infinity, so those become null. */
#define TN_EXACT_DIGITS 17
void tn_put_real(tn_json_writer *w, const char *key, double number, int digits);

#endif
