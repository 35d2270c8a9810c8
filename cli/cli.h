/* What the commands share. */
#ifndef CLI_CLI_H
#define CLI_CLI_H

#include "compiler/base/buffer.h"
#include "tenon/compiler.h"
#include "tenon/data.h"

#include <stdbool.h>
#include <stdio.h>

/* ---- The command line: arguments.c and help.c ---- */

/* The commands' own options. Those that describe a model belong to the library. */
typedef enum option_id {
    OPTION_OUTPUT,
    OPTION_OUTPUT_DIR,
    OPTION_RANGES_OUT,
    OPTION_LABELS,
    OPTION_JSON,
    OPTION_REPORT,
    OPTION_DUMP,
    OPTION_PROFILE,
    OPTION_TIME,
    OPTION_RUNS,
    OPTION_THREADS,
    OPTION_ISA,
    OPTION_MODEL_ID,
    OPTION_COUNT
} option_id;

#define OPTION_BIT(id) (1U << (id))

/* Of the commands that tenon and tenon-run both have. */
#define SESSION_OPTIONS (OPTION_BIT(OPTION_THREADS) | OPTION_BIT(OPTION_ISA) | OPTION_BIT(OPTION_MODEL_ID))
#define RUN_OPTIONS (OPTION_BIT(OPTION_OUTPUT_DIR) | OPTION_BIT(OPTION_LABELS) | SESSION_OPTIONS)
#define BENCH_OPTIONS                                                                                                  \
    (OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_PROFILE) | OPTION_BIT(OPTION_RUNS) | OPTION_BIT(OPTION_TIME) |        \
     SESSION_OPTIONS)
#define BENCH_DETAILS                                                                                                  \
    "Times warm runs, from the caller's input buffers to the caller's output buffers. Inputs are given as "            \
    "for 'run'; without them, fixed pseudo-random ones are used."
#define INSPECT_OPTIONS (OPTION_BIT(OPTION_JSON) | OPTION_BIT(OPTION_DUMP) | OPTION_BIT(OPTION_MODEL_ID))

typedef struct arguments {
    const char *file, *config, *batch; /* any may be NULL, but not all */
    const char *key_source;            /* the file of --key-file or --key-config, or NULL */
    char **inputs;
    size_t input_count;
    const char *text[OPTION_COUNT]; /* NULL if the option is absent; "" for a switch */
    double number[OPTION_COUNT];    /* for the options that take one */
    tenon_options *library_options;
    const char *first_library_option; /* its name, or NULL; keys and limits do not count */
    uint32_t library_groups;          /* of the options given */
} arguments;

typedef struct command {
    const char *name, *operands, *summary, *details;
    bool takes_no_file, takes_more_files; /* those after the first are then the inputs */
    bool takes_inputs, takes_second_file; /* the second file is then the first of the inputs */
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

/* ---- Printing: print.c ---- */

/* Prints text that came from a file, with control characters made harmless, and pads it to `width` columns. */
void print_text(FILE *stream, const char *text, int width);
void print_lines(FILE *stream, const char *text); /* the same, but keeps line ends */
int text_width(const char *text);

/* "tenon: KIND: MESSAGE" on standard error. */
void print_message(const char *kind, const char *message);

/* Callbacks for the library. Progress shows only on a terminal. */
void print_warning(void *user, const char *message);
void print_outcome(void *user, const char *lines);
void print_progress(void *user, const char *stage, size_t done, size_t total);

typedef struct short_text {
    char text[256];
} short_text;

short_text size_text(uint64_t bytes);              /* "1.5 MiB" */
short_text count_text(uint64_t count);             /* "1,234,567" */
short_text port_type_text(const tenon_port *port); /* "float32[1,10]" */

#endif
