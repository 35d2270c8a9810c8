#include "compiler/simulate/labels.h"

#include "compiler/base/file.h"
#include "compiler/base/path.h"
#include "compiler/base/text.h"
#include "compiler/simulate/csv.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

typedef struct label_row {
    const char *file;
    int64_t label;
    size_t line;
    const struct label_row *namesake; /* an earlier row with the same base name */
} label_row;

/* A spreadsheet may write 3 as 3.0, and numpy.savetxt as 3.000000000000000000e+00. */
static bool scan_label(const char *text, void *result)
{
    int64_t *label = result;
    char *end;
    double number = strtod(text, &end);
    if (end == text || *end || text[strspn(text, "0123456789+-.eE")] || !(fabs(number) <= INT32_MAX))
        return false;
    *label = (int64_t)number;
    return (double)*label == number;
}

/* Whether a field is one of `names`, a list that ends with NULL. Earlier names win. */
static bool find_column(char *const *fields, const char *const *names, size_t *column)
{
    for (; *names; names++) {
        for (size_t i = 0; i < TN_CSV_COLUMNS; i++) {
            if (tn_same_word(fields[i], *names)) {
                *column = i;
                return true;
            }
        }
    }
    return false;
}

static const char *base_name(const char *path)
{
    return path + tn_folder_length(path);
}

static bool add_row(tn_label_table *table, char *file, int64_t label, size_t line)
{
    for (char *slash = file; (slash = strchr(slash, '\\'));)
        *slash = '/';
    label_row *row = TN_NEW(&table->arena, label_row, 1);
    if (!row)
        return false;
    *row = (label_row){file, label, line, tn_map_get(&table->by_base_name, base_name(file))};
    return tn_map_put(&table->by_base_name, &table->arena, base_name(file), row);
}

static tenon_status parse_table(tn_label_table *table, char *text, tenon_error *error)
{
    static const char *const file_names[] = {"file", "filename", "file_name", "path", "image", NULL};
    static const char *const label_names[] = {"label", "class", NULL};
    tn_csv_reader reader = tn_start_csv(text);
    size_t file_column = 0, label_column = 1;
    bool past_header = false;
    while (*reader.next) {
        size_t line = reader.line;
        char *fields[TN_CSV_COLUMNS];
        int64_t label;
        if (!tn_read_csv_row(&reader, fields))
            continue;
        if (tn_scan_plainly(scan_label, fields[label_column], &label)) {
            if (!add_row(table, fields[file_column], label, line))
                return tn_out_of_memory(error);
        } else if (past_header || table->by_base_name.count) {
            return tn_fail(error, TENON_BAD_DATA, "%s: line %zu: the label of '%.200s' is '%.200s', not a class number",
                           table->path, line, fields[file_column], fields[label_column]);
        } else { /* a title or the header */
            find_column(fields, file_names, &file_column);
            past_header = find_column(fields, label_names, &label_column);
        }
    }
    if (!table->by_base_name.count)
        return tn_fail(error, TENON_BAD_DATA, "%s: no row has a file and a class number, as in: cat.jpg,3",
                       table->path);
    return TENON_OK;
}

tenon_status tn_read_label_table(const char *path, const tenon_limits *limits, tn_label_table *table,
                                 tenon_error *error)
{
    table->path = path;
    tn_buffer file = {0};
    tenon_status status = tn_read_file(path, limits, &file, error);
    if (status == TENON_OK && strlen(file.data) != file.size)
        status = tn_fail(error, TENON_BAD_DATA, "%s: this is not UTF-8 text; save it as 'CSV UTF-8'", path);
    char *text = status == TENON_OK ? tn_arena_string(&table->arena, file.data) : NULL;
    tn_buffer_free(&file);
    TN_TRY(status);
    return text ? parse_table(table, text, error) : tn_out_of_memory(error);
}

/* How many whole components the two paths end with in common. */
static size_t shared_ending(const char *a, const char *b)
{
    size_t i = strlen(a), j = strlen(b), count = 0;
    for (; i && j && a[i - 1] == b[j - 1]; i--, j--)
        count += a[i - 1] == '/';
    return count + ((!i || a[i - 1] == '/') && (!j || b[j - 1] == '/'));
}

static const label_row *rows_named_like(const tn_label_table *table, const char *sample)
{
    const char *name = base_name(sample), *index = strrchr(name, '[');
    const label_row *rows = tn_map_get(&table->by_base_name, name);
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

tenon_status tn_find_label(const tn_label_table *table, const char *sample, int64_t offset, int64_t classes,
                           int64_t *label, tenon_error *error)
{
    const label_row *best = rows_named_like(table, sample), *rival = NULL;
    if (!best)
        return tn_fail(error, TENON_BAD_DATA, "%s: no row gives a class number for '%s'%s", table->path, sample,
                       advice_on_spelling(base_name(sample)));
    for (const label_row *row = best->namesake; row; row = row->namesake) {
        size_t shared = shared_ending(row->file, sample), most = shared_ending(best->file, sample);
        if (shared > most) {
            best = row;
            rival = NULL;
        } else if (shared == most && row->label != best->label) {
            rival = row;
        }
    }
    if (rival)
        return tn_fail(error, TENON_BAD_DATA, "%s: lines %zu and %zu give different labels for '%s'", table->path,
                       rival->line, best->line, sample);
    *label = best->label + offset;
    if (*label < 0 || *label >= classes)
        return tn_fail(error, TENON_BAD_DATA,
                       "%s: line %zu: class %" PRId64 " is not among the model's 0 to %" PRId64
                       "; --label-offset shifts every label",
                       table->path, best->line, *label, classes - 1);
    return TENON_OK;
}
