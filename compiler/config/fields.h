/* Reads a JSON config file into a struct, as a table of fields describes it. */
#ifndef TN_CONFIG_FIELDS_H
#define TN_CONFIG_FIELDS_H

#include "compiler/config/document.h"

typedef struct tn_field tn_field;

/* A value, and where it was found. */
typedef struct tn_found {
    const tn_config_file *file;
    const tn_field *field;
    const char *path; /* such as "model_info.model_inputs[1].input_image_folder"; "" for the whole file */
    struct json_object *value;
} tn_found;

typedef tenon_status tn_field_reader(const tn_found *found, void *target, tenon_error *error);

/* A table ends with a zeroed row. A field that is absent or null leaves its target as it was: that is its default. */
struct tn_field {
    const char *key;
    tn_field_reader *read; /* NULL for a key that is allowed, and not read */
    size_t offset;         /* of the target, in the struct that the table fills */
    bool required;
    double least, most;         /* for numbers */
    const char *const *choices; /* ending with NULL */
    const tn_field *members;    /* for an object, or for each item of a list */
    size_t item_size;
};

/* A path is looked for in the working directory, and then beside the config file. */
typedef struct tn_config_path {
    const char *path, *field;
    bool exists; /* if not, `path` is as the file gives it */
} tn_config_path;

/* The readers, and the types of their targets. */
tn_field_reader tn_read_text_field;    /* const char * */
tn_field_reader tn_read_path_field;    /* tn_config_path */
tn_field_reader tn_read_boolean_field; /* bool; also from "True", "no" or 1 */
tn_field_reader tn_read_integer_field; /* int64_t */
tn_field_reader tn_read_number_field;  /* double */
tn_field_reader tn_read_choice_field;  /* int, the index of the choice, in any letter case */
tn_field_reader tn_read_object_field;  /* the struct that `members` fill; an unknown key gets a warning */
tn_field_reader tn_read_list_field;    /* a TN_LIST of such structs */

/* Reads the whole file as the value of `root`. */
tenon_status tn_read_config(const tn_config_file *file, const tn_field *root, void *target, tenon_error *error);

/* For other readers: fails with "PATH: expected WHAT, but found VALUE". */
tenon_status tn_fail_field(const tn_found *found, const char *expected, tenon_error *error);

/* Fails, naming the field, unless the path exists. */
tenon_status tn_require_config_path(const tn_config_path *path, tenon_error *error);

#endif
