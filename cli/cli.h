/* What the commands share. */
#ifndef CLI_CLI_H
#define CLI_CLI_H

#include "compiler/data/samples.h"
#include "compiler/options/options.h"
#include "tenon/report.h"

#include <stdbool.h>
#include <stdio.h>

/* ---- The command line: arguments.c and help.c ---- */

/* The commands' own options. Those that describe a model belong to the library. */
typedef enum option_id {
    OPTION_OUTPUT,
    OPTION_OUTPUT_DIR,
    OPTION_DRAW,
    OPTION_RANGES_OUT,
    OPTION_LABELS,
    OPTION_JSON,
    OPTION_REPORT,
    OPTION_DUMP,
    OPTION_PROFILE,
    OPTION_TIME,
    OPTION_RUNS,
    OPTION_ISA,
    OPTION_SEED,
    OPTION_COUNT
} option_id;

#define OPTION_BIT(id) (1U << (id))

/* Of the commands that tenon and tenon-run both have. */
#define BUNDLE_GROUPS (TENON_OPTIONS_KEY | TENON_OPTIONS_SELECT | TENON_OPTIONS_LIMITS)
#define RUN_OPTIONS                                                                                                    \
    (OPTION_BIT(OPTION_OUTPUT_DIR) | OPTION_BIT(OPTION_LABELS) | OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_ISA) |    \
     OPTION_BIT(OPTION_SEED))
#define BENCH_OPTIONS                                                                                                  \
    (OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_PROFILE) | OPTION_BIT(OPTION_RUNS) | OPTION_BIT(OPTION_TIME) |        \
     OPTION_BIT(OPTION_ISA))
#define BENCH_DETAILS                                                                                                  \
    "Times warm runs, from the caller's input buffers to the caller's output buffers. Inputs are given as "            \
    "for 'run'; without them, fixed pseudo-random ones are used. Where a bundle leaves a size open, it is then "       \
    "the largest that works, unless --size fixes it."

typedef struct arguments {
    const char *file; /* may be NULL if a config or a batch file names the models */
    char **inputs;
    size_t input_count;
    const char *text[OPTION_COUNT]; /* NULL if the option is absent; "" for a switch */
    double number[OPTION_COUNT];    /* for the options that take one */
    tenon_options *options;
    uint32_t library_groups; /* of the options given */
} arguments;

typedef struct command {
    const char *name, *operands, *summary, *details;
    bool takes_no_file, takes_more_files; /* those after the first are then the inputs */
    bool takes_inputs, takes_second_file; /* the second file is then the first of the inputs */
    bool sizes_bundles;                   /* --size and --input-shape may choose within a bundle's ranges */
    uint32_t options, required_options;   /* OPTION_BITs */
    uint32_t library_groups;              /* TENON_OPTIONS_* */
    tenon_status (*run)(const arguments *args, tenon_error *error);
} command;

/* `words` follow the command's name, and are reordered. A malformed command line is TENON_BAD_ARGUMENT. */
tenon_status parse_arguments(const command *cmd, char **words, arguments *args, tenon_error *error);
void print_command_help(const command *cmd);

typedef struct listed_option {
    const tenon_option_info *info; /* its group is 0 unless it is the library's */
    const char *short_name;        /* such as "-o", or NULL */
    size_t next;
} listed_option;

/* Steps through a command's own options and then the library's. `option` starts zeroed. */
bool next_option(const command *cmd, listed_option *option);

/* ---- The program: dispatch.c ---- */

typedef struct program {
    const char *name, *summary, *example;
    const command *commands;
    size_t command_count;
    const tn_option *(*option_at)(size_t index);
    /* tenon-run has none of these. */
    tenon_status (*compile)(const char *path, const tenon_options *options, tenon_bytes **bundle, tenon_error *error);
    const tn_decoders *decoders;
    const struct painter *painter;
} program;

/* Defined beside main. */
extern const program this_program;

/* `words` follow the program's name. Returns the exit status. */
int run_program(char **words);

/* ---- The commands ---- */

static inline size_t element_count(const tenon_port *port)
{
    return port->bytes / tenon_dtype_size(port->dtype);
}

tenon_status inspect_command(const arguments *args, tenon_error *error);
tenon_status compile_command(const arguments *args, tenon_error *error);
tenon_status combine_command(const arguments *args, tenon_error *error);
tenon_status keygen_command(const arguments *args, tenon_error *error);
tenon_status convert_command(const arguments *args, tenon_error *error);
tenon_status emit_c_command(const arguments *args, tenon_error *error);
tenon_status quantize_command(const arguments *args, tenon_error *error);
tenon_status run_command(const arguments *args, tenon_error *error);
tenon_status simulate_command(const arguments *args, tenon_error *error);
tenon_status operators_command(const arguments *args, tenon_error *error);
tenon_status bench_command(const arguments *args, tenon_error *error);
tenon_status manual_command(const arguments *args, tenon_error *error);
tenon_status completion_command(const arguments *args, tenon_error *error);

/* As text, or with --json as JSON. */
tenon_status print_description(const arguments *args, const tenon_description *d, tenon_error *error);

/* ---- Printing: print.c ---- */

/* Prints text that came from a file, with control characters made harmless, and pads it to `width` columns. */
void print_text(FILE *stream, const char *text, int width);
void print_lines(FILE *stream, const char *text); /* the same, but keeps line ends */
void print_between(const char *before, const char *text, const char *after);
int text_width(const char *text);

/* For tables: the width of a column that also holds this text, and one of its cells. */
int widen(int width, const char *text);
void print_cell(const char *text, int width);

/* Prints and frees it, unless memory ran out while it was written. */
tenon_status print_buffer(tn_buffer *text, tenon_error *error);

/* "tenon: KIND: MESSAGE" on standard error. */
void print_message(const char *kind, const char *message);

/* Callbacks for the library. Progress shows only on a terminal. */
void print_warning(void *user, const char *message);
void print_outcome(void *user, const char *lines);
void print_progress(void *user, const char *stage, size_t done, size_t total);

typedef struct short_text {
    char text[256];
} short_text;

short_text size_text(uint64_t bytes);                                        /* "1.5 MiB" */
short_text count_text(uint64_t count);                                       /* "1,234,567" */
short_text type_text(tenon_dtype dtype, uint32_t rank, const int64_t *dims); /* "float32[1,?]" */

#endif
