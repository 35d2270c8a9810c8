/* From a config file to its JSON values. */
#ifndef TN_CONFIG_DOCUMENT_H
#define TN_CONFIG_DOCUMENT_H

#include "compiler/base/arena.h"
#include "tenon/compiler.h"

struct json_object;

/* Results and messages live in `arena`. Errors start with the field's full path; the caller names the file. */
typedef struct tn_config_file {
    const char *path;
    tn_arena *arena;
    tenon_warning_callback *on_warning; /* may be NULL */
    void *warning_user;
    bool secret;                /* it may hold keys: messages quote no value, and its text is wiped */
    const tenon_limits *limits; /* may be NULL */
} tn_config_file;

/* Comments and trailing commas get a warning, and a repeated key is refused. On failure, *root is NULL. */
tenon_status tn_load_document(const tn_config_file *file, struct json_object **root, tenon_error *error);
void tn_free_document(const tn_config_file *file, struct json_object *root);

/* For a text that json-c has accepted. */
tenon_status tn_refuse_repeated_keys(const char *text, tenon_error *error);

/* A number, which may be in quotes; NaN for any other value. */
double tn_number_in(struct json_object *value);

/* Templates leave "" in the fields that they do not use. */
bool tn_is_empty_text(struct json_object *value);

TN_PRINTF(2, 3) void tn_warn_config(const tn_config_file *file, const char *format, ...);

#endif
