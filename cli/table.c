#include "cli/table.h"

enum {
    MAX_COLUMN_WIDTH = 48 /* a longer entry pushes its own row out, not the whole table */
};

tenon_status print_result(const arguments *args, const tenon_bytes *json, json_printer *print, tenon_error *error)
{
    if (args->text[OPTION_JSON]) {
        printf("%s", (const char *)tenon_bytes_data(json));
        return TENON_OK;
    }
    json_object *root = json_tokener_parse(tenon_bytes_data(json));
    if (!root)
        return tn_out_of_memory(error);
    print(args, root);
    json_object_put(root);
    return TENON_OK;
}

json_object *field(const json_object *object, const char *key)
{
    return json_object_object_get(object, key);
}

const char *text_field(const json_object *object, const char *key)
{
    return field(object, key) ? json_object_get_string(field(object, key)) : "";
}

uint64_t count_field(const json_object *object, const char *key)
{
    return json_object_get_uint64(field(object, key));
}

size_t length(const json_object *list)
{
    return list ? json_object_array_length(list) : 0;
}

int widen(int width, const char *text)
{
    int needed = text_width(text);
    return needed > width && needed <= MAX_COLUMN_WIDTH ? needed : width;
}

int column_width(const json_object *list, const char *key, const char *heading)
{
    int width = text_width(heading);
    for (size_t i = 0; i < length(list); i++)
        width = widen(width, text_field(json_object_array_get_idx(list, i), key));
    return width;
}

void print_cell(const char *text, int width)
{
    print_text(stdout, text, width);
    printf("  ");
}
