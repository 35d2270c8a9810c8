#include "cli/cli.h"

#include "compiler/base/text.h"

#include <inttypes.h>
#include <unistd.h>

#define CLEAR_LINE "\r\033[K"
#define MAX_COLUMN_WIDTH 48 /* a longer entry pushes its own row out, not the whole table */

int text_width(const char *text)
{
    int width = 0;
    for (; *text; text += tn_character_at(text).bytes)
        width++;
    return width;
}

/* Shows a control character, or a byte that is not UTF-8, as '?'. Returns the text after it. */
static const char *print_character(FILE *stream, const char *text)
{
    tn_character c = tn_character_at(text);
    if (c.printable)
        (void)fwrite(text, 1, c.bytes, stream);
    else
        (void)fputc('?', stream);
    return text + c.bytes;
}

void print_text(FILE *stream, const char *text, int width)
{
    int padding = width - text_width(text);
    while (*text)
        text = print_character(stream, text);
    (void)fprintf(stream, "%*s", padding > 0 ? padding : 0, "");
}

void print_lines(FILE *stream, const char *text)
{
    while (*text) {
        if (*text == '\n')
            (void)fputc(*text++, stream);
        else
            text = print_character(stream, text);
    }
}

void print_between(const char *before, const char *text, const char *after)
{
    printf("%s", before);
    print_text(stdout, text, 0);
    printf("%s", after);
}

int widen(int width, const char *text)
{
    int needed = text_width(text);
    return needed > width && needed <= MAX_COLUMN_WIDTH ? needed : width;
}

void print_cell(const char *text, int width)
{
    print_text(stdout, text, width);
    printf("  ");
}

tenon_status print_buffer(tn_buffer *text, tenon_error *error)
{
    tenon_status status = text->failed ? tn_out_of_memory(error) : TENON_OK;
    if (status == TENON_OK)
        printf("%s", text->data);
    tn_buffer_free(text);
    return status;
}

void print_message(const char *kind, const char *message)
{
    (void)fprintf(stderr, "%stenon: %s: ", isatty(STDERR_FILENO) ? CLEAR_LINE : "", kind);
    print_lines(stderr, message);
    (void)fputc('\n', stderr);
}

void print_warning(void *user, const char *message)
{
    (void)user;
    print_message("warning", message);
}

void print_outcome(void *user, const char *lines)
{
    (void)user;
    (void)fputs(isatty(STDERR_FILENO) ? CLEAR_LINE : "", stderr);
    print_lines(stderr, lines);
    (void)fputc('\n', stderr);
}

void print_progress(void *user, const char *stage, size_t done, size_t total)
{
    (void)user;
    bool percent_changed = done == 0 || done >= total || done * 100 / total != (done - 1) * 100 / total;
    if (!percent_changed || !isatty(STDERR_FILENO))
        return;
    (void)fputs(CLEAR_LINE, stderr);
    if (done < total)
        (void)fprintf(stderr, "%s... %zu%%", stage, done * 100 / total);
    (void)fflush(stderr);
}

short_text size_text(uint64_t bytes)
{
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB"};
    double size = (double)bytes;
    size_t unit = 0;
    for (; size >= 1024 && unit + 1 < TN_COUNT(units); unit++)
        size /= 1024;
    short_text result;
    (void)snprintf(result.text, sizeof result.text, "%.*f %s", unit > 0, size, units[unit]);
    return result;
}

short_text count_text(uint64_t count)
{
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    short_text result = {""};
    char *end = result.text;
    for (int i = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            *end++ = ',';
        *end++ = digits[i];
    }
    return result;
}

short_text type_text(tenon_dtype dtype, uint32_t rank, const int64_t *dims)
{
    short_text result;
    size_t used = (size_t)snprintf(result.text, sizeof result.text, "%s[", tenon_dtype_name(dtype));
    for (uint32_t axis = 0; axis < rank; axis++)
        used += (size_t)snprintf(result.text + used, sizeof result.text - used, dims[axis] < 0 ? "%s?" : "%s%" PRId64,
                                 axis ? "," : "", dims[axis]);
    (void)snprintf(result.text + used, sizeof result.text - used, "]");
    return result;
}
