#include "compiler/report/simulate/labels.h"

#include "compiler/base/path.h"
#include "compiler/base/text_file.h"
#include "compiler/report/simulate/label_columns.h"
#include "compiler/report/simulate/label_index.h"

#include <inttypes.h>

typedef struct label_row {
    const char *file;
    const tn_label *label;
    size_t line;
    struct label_row *namesake; /* an earlier row with the same base name */
    const char *sample;         /* that it was matched with, or NULL */
} label_row;

static const char *base_name(const char *path)
{
    return path + tn_folder_length(path);
}

static tenon_status add_row(tn_label_table *table, char *file, const char *text, size_t line, tenon_error *error)
{
    if (!*text)
        return tn_fail(error, TENON_BAD_DATA, "line %zu: the label of '%.200s' is '', not a class", line, file);
    for (char *slash = file; (slash = strchr(slash, '\\'));)
        *slash = '/';
    label_row *row = TN_NEW(&table->arena, label_row, 1);
    const tn_label *label =
        tn_add_label(&table->distinct, (tn_label){.text = text, .line = line, .sample = file}, &table->arena);
    if (!row || !label)
        return tn_out_of_memory(error);
    *row = (label_row){file, label, line, tn_map_get(&table->by_base_name, base_name(file)), NULL};
    return tn_map_put(&table->by_base_name, &table->arena, base_name(file), row) ? TENON_OK : tn_out_of_memory(error);
}

/* A label on each line, for the samples of a stack in their order. */
static tenon_status parse_column(tn_label_table *table, tn_csv_reader *reader, tenon_error *error)
{
    for (tn_csv_row row; tn_read_csv_row(reader, &row);) {
        if (!table->rows_in_order && tn_names_labels(&row))
            continue;
        char *index = tn_arena_format(&table->arena, "%zu", table->rows_in_order++);
        if (!index)
            return tn_out_of_memory(error);
        TN_TRY(add_row(table, index, row.fields[0], row.line, error));
    }
    return TENON_OK;
}

static tenon_status parse_rows(tn_label_table *table, tn_csv_reader *reader, tenon_error *error)
{
    tn_csv_row header = {0}, row = {0};
    /* Of the rows before the labels, the last is the header and the others are titles. */
    while (tn_read_csv_row(reader, &row) && !tn_is_label_row(&row, &header))
        header = row;
    if (!row.width)
        return TENON_OK;
    tn_label_columns columns;
    TN_TRY(tn_find_label_columns(&header, &row, &columns, error));
    do
        TN_TRY(add_row(table, row.fields[columns.file], row.fields[columns.label], row.line, error));
    while (tn_read_csv_row(reader, &row));
    return TENON_OK;
}

static tenon_status number_labels(tn_label_table *table, const char *what, tenon_error *error)
{
    TN_TRY(tn_number_labels(&table->distinct, &table->classes, &table->arena, error));
    if (!table->distinct.note)
        return TENON_OK;
    table->note =
        tn_arena_format(&table->arena, "%s: the %s are taken for %s", table->path, what, table->distinct.note);
    return table->note ? TENON_OK : tn_out_of_memory(error);
}

static tenon_status parse_table(tn_label_table *table, char *text, tenon_error *error)
{
    tn_csv_reader reader = tn_start_csv(text, false);
    TN_TRY(strchr(text, reader.separator) ? parse_rows(table, &reader, error) : parse_column(table, &reader, error));
    if (!table->distinct.labels.count)
        return tn_fail(error, TENON_BAD_DATA, "no row has a file and a class number or name, as in: cat.jpg,3");
    return number_labels(table, "labels", error);
}

tenon_status tn_read_label_table(const char *path, const tenon_limits *limits, tn_label_table *table,
                                 tenon_error *error)
{
    table->path = path;
    char *text;
    TN_TRY(tn_read_text(path, limits, &table->arena, &text, error));
    return tn_name_failure(parse_table(table, text, error), path, error);
}

/* ---- Class folders ---- */

/* Gives the length of its name, which is 0 if the sample lies at the top. */
static size_t find_sub_folder(const tn_label_table *table, const char *sample, const char **name)
{
    *name = sample + strlen(table->path);
    *name += **name == '/';
    return strchr(*name, '/') ? strcspn(*name, "/") : 0;
}

tenon_status tn_read_class_folders(tenon_samples *samples, tn_label_table *table, tenon_error *error)
{
    table->path = tn_samples_folder(samples);
    table->is_folder = true;
    for (size_t i = 0; i < tenon_samples_count(samples); i++) {
        const char *sample = tenon_samples_name(samples, i), *name;
        size_t length = find_sub_folder(table, sample, &name);
        if (!length)
            return tn_fail(error, TENON_BAD_DATA, "%s: '%s' lies in no sub-folder that could name its class",
                           table->path, sample);
        name = tn_arena_copy(&table->arena, name, length);
        if (!name || !tn_add_label(&table->distinct, (tn_label){.text = name}, &table->arena))
            return tn_out_of_memory(error);
    }
    return tn_name_failure(number_labels(table, "sub-folders", error), table->path, error);
}

/* ---- Samples ---- */

static label_row *rows_named_like(const tn_label_table *table, const char *sample)
{
    const char *name = base_name(sample), *index = strrchr(name, '[');
    label_row *rows = tn_map_get(&table->by_base_name, name);
    if (rows || !index || name[strlen(name) - 1] != ']')
        return rows;
    return tn_map_get_bytes(&table->by_base_name, index + 1, strlen(index) - 2);
}

/* Two names that look alike on the screen may differ in their bytes. */
static const char *advice_on_spelling(const char *name)
{
    for (; *name; name++)
        if ((unsigned char)*name > 0x7F)
            return ". Names must match byte for byte: save the table as 'CSV UTF-8', and copy them from a listing of "
                   "the folder, since macOS may store a letter and its accent apart";
    return "";
}

tenon_status tn_find_label(tn_label_table *table, const char *sample, int64_t *label, tenon_error *error)
{
    if (table->is_folder) {
        const char *name;
        size_t length = find_sub_folder(table, sample, &name);
        *label = ((const tn_label *)tn_map_get_bytes(&table->distinct.by_text, name, length))->number;
        return TENON_OK;
    }
    label_row *best = rows_named_like(table, sample), *rival = NULL;
    if (!best)
        return tn_fail(error, TENON_BAD_DATA, "%s: no row gives a class for '%s'%s", table->path, sample,
                       table->rows_in_order ? "; add a column of files" : advice_on_spelling(base_name(sample)));
    for (label_row *row = best->namesake; row; row = row->namesake) {
        size_t shared = tn_shared_ending(row->file, sample), most = tn_shared_ending(best->file, sample);
        if (shared > most) {
            best = row;
            rival = NULL;
        } else if (shared == most && row->label->number != best->label->number) {
            rival = row;
        }
    }
    if (rival)
        return tn_fail(error, TENON_BAD_DATA, "%s: lines %zu and %zu give different labels for '%s'", table->path,
                       rival->line, best->line, sample);
    if (best->sample && strcmp(best->sample, sample) != 0)
        return tn_fail(error, TENON_BAD_DATA,
                       "%s: line %zu is the closest row for both '%s' and '%s'; give each a row with its sub-folder",
                       table->path, best->line, best->sample, sample);
    best->sample = best->sample ? best->sample : tn_arena_string(&table->arena, sample);
    if (!best->sample)
        return tn_out_of_memory(error);
    *label = best->label->number;
    if (*label < 0 || *label >= table->classes.count)
        return tn_fail(error, TENON_BAD_DATA,
                       "%s: line %zu: class %" PRId64 " is not among the model's 0 to %" PRId64
                       "; --label-offset shifts every label",
                       table->path, best->line, *label, table->classes.count - 1);
    return TENON_OK;
}
