/* The JSON that lists what the importers read. docs/commands.md gives its fields, which later releases must keep. */
#include "compiler/base/bytes.h"
#include "compiler/base/json_writer.h"
#include "compiler/import/import.h"

typedef struct listing {
    tn_json_writer *writer;
    json_object *rows;
} listing;

static void put_row(void *context, const tn_listed_operator *row)
{
    listing *list = context;
    tn_json_writer *w = list->writer;
    json_object *object = tn_put(w, list->rows, NULL, json_object_new_object());
    tn_put_text(w, object, "name", row->name);
    tn_put_text(w, object, "kind", row->kind);
    tn_put_flag(w, object, "supported", row->supported);
    if (!row->domain)
        return;
    tn_put_text(w, object, "domain", row->domain);
    tn_put_count(w, object, "first_opset", (uint64_t)row->first_opset);
    tn_put_count(w, object, "last_opset", (uint64_t)row->last_opset);
}

static const char *text_of(const void *row, const char *key)
{
    return json_object_get_string(json_object_object_get(*(json_object *const *)row, key));
}

static int compare_rows(const void *a, const void *b)
{
    int order = strcmp(text_of(a, "kind"), text_of(b, "kind"));
    return order ? order : strcmp(text_of(a, "name"), text_of(b, "name"));
}

static void put_format(tn_json_writer *w, const char *key, void (*list)(tn_operator_visitor *visit, void *context))
{
    listing rows = {w, tn_put(w, w->root, key, json_object_new_array())};
    list(put_row, &rows);
    if (!w->failed)
        json_object_array_sort(rows.rows, compare_rows);
}

tenon_status tenon_operators(tenon_bytes **json, tenon_error *error)
{
    tn_json_writer w = {json_object_new_object(), false};
    put_format(&w, "keras", tn_list_keras_operators);
    put_format(&w, "tflite", tn_list_tflite_operators);
    put_format(&w, "onnx", tn_list_onnx_operators);
    return tn_deliver_report(TENON_OK, &w, json, error);
}
