/* Reads the library's JSON, and prints it in columns. An absent field is empty, or 0. */
#ifndef CLI_TABLE_H
#define CLI_TABLE_H

#include "cli/cli.h"

#include <json.h>

typedef void json_printer(const arguments *args, const json_object *root);

/* Prints the JSON itself for --json, and otherwise what `print` draws from it, so the two always agree. */
tenon_status print_result(const arguments *args, const tenon_bytes *json, json_printer *print, tenon_error *error);

json_object *field(const json_object *object, const char *key);
const char *text_field(const json_object *object, const char *key);
uint64_t count_field(const json_object *object, const char *key);
size_t length(const json_object *list);
int widen(int width, const char *text);
int column_width(const json_object *list, const char *key, const char *heading);
void print_cell(const char *text, int width);

#endif
