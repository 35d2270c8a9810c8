#include "compiler/report/simulate/csv.h"

#include "compiler/base/text.h"

#include <string.h>

static const char separators[] = ",;\t";

/* The one that comes last on most lines, outside quotes: file names may hold the others, but labels do not. */
static char find_separator(const char *text)
{
    size_t votes[sizeof separators] = {0}, best = 0;
    bool quoted = false;
    for (const char *last = NULL;; text++) {
        bool ends_line = !*text || *text == '\n' || *text == '\r';
        quoted = !ends_line && quoted != (*text == '"');
        if (last && ends_line) {
            size_t index = (size_t)(last - separators);
            best = ++votes[index] > votes[best] ? index : best;
            last = NULL;
        }
        if (!*text)
            return separators[best];
        if (!quoted && strchr(separators, *text))
            last = strchr(separators, *text);
    }
}

tn_csv_reader tn_start_csv(char *text)
{
    return (tn_csv_reader){text + tn_mark_bytes(text), find_separator(text), 1};
}

/* Unquotes and trims a field in place. Returns whether the row goes on. */
static bool read_field(tn_csv_reader *r, char **field)
{
    char *from = r->next + strspn(r->next, " "), *to = *field = from;
    bool quoted = *from == '"';
    for (from += quoted; *from && (quoted || (*from != r->separator && *from != '\n' && *from != '\r')); from++) {
        if (quoted && *from == '"' && from[1] != '"') {
            quoted = false;
            continue;
        }
        from += quoted && *from == '"';
        r->line += *from == '\n';
        *to++ = *from;
    }
    bool more = *from == r->separator;
    r->next = from + (*from != '\0') + (from[0] == '\r' && from[1] == '\n');
    r->line += !more;
    while (to > *field && to[-1] == ' ')
        to--;
    *to = '\0';
    return more;
}

bool tn_read_csv_row(tn_csv_reader *r, tn_csv_row *row)
{
    for (row->width = 0; !row->width && *r->next;) {
        row->line = r->line;
        bool more = true;
        for (size_t i = 0; more || i < TN_CSV_COLUMNS; i++) {
            char *field = "";
            more = more && read_field(r, &field);
            if (i >= TN_CSV_COLUMNS)
                continue;
            row->fields[i] = field;
            row->width = *field ? i + 1 : row->width;
        }
    }
    return row->width > 0;
}
