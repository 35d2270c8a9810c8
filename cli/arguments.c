/* The commands' own options, and parsing. Options cannot be abbreviated, so that new ones break no script. */
#include "cli/cli.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_RUNS = 10000000,
    MAX_SECONDS = 3600
};

typedef struct own_option {
    tenon_option_info info;
    const char *short_name;
    uint32_t least, most; /* if `most` is not 0, the value is a number in this range */
    bool fractional;
} own_option;

static const own_option own_options[OPTION_COUNT] = {
    [OPTION_OUTPUT] = {.info = {.name = "output", .value_name = "PATH", .help = "Where to write the result."},
                       .short_name = "-o"},
    [OPTION_OUTPUT_DIR] = {.info = {.name = "output-dir",
                                    .value_name = "DIR",
                                    .help = "Write output_0.npy, output_1.npy, ... there, instead of printing a "
                                            "summary. Many samples are stacked."}},
    [OPTION_DRAW] = {.info = {.name = "draw",
                              .value_name = "DIR",
                              .help = "Write each image there, with a detector's boxes or a segmenter's mask."}},
    [OPTION_RANGES_OUT] = {.info = {.name = "ranges-out",
                                    .value_name = "FILE",
                                    .help =
                                        "Also write the chosen ranges as JSON, to edit and reuse with --ranges-in."}},
    [OPTION_LABELS] = {.info = {.name = "labels",
                                .value_name = "FILE",
                                .help = "Class names for the summary, one per line."}},
    [OPTION_JSON] = {.info = {.name = "json", .help = "Print JSON instead of text."}},
    [OPTION_REPORT] = {.info = {.name = "report",
                                .value_name = "OUT.html",
                                .help = "Also time both models, and write a page with charts and advice."}},
    [OPTION_DUMP] = {.info = {.name = "dump",
                              .value_name = "STAGE",
                              .help = "Print the compiler's optimised 'graph', or its 'program' of steps."}},
    [OPTION_PROFILE] = {.info = {.name = "profile",
                                 .help =
                                     "Also show each step's time, and its share of the CPU's peak arithmetic rate."}},
    [OPTION_RUNS] = {.info = {.name = "runs", .value_name = "N", .help = "Time exactly this many runs instead."},
                     .least = 1,
                     .most = MAX_RUNS},
    [OPTION_TIME] = {.info = {.name = "time",
                              .value_name = "SECONDS",
                              .help = "How long to time runs for, making at least 3. By default, 1."},
                     .least = 0,
                     .most = MAX_SECONDS,
                     .fractional = true},
    [OPTION_ISA] =
        {.info = {.name = "isa",
                  .value_name = "NAME",
                  .help =
                      "The instruction set, such as portable, avx2 or neon. By default, the best that this CPU has."}},
    [OPTION_SEED] = {.info = {.name = "seed",
                              .value_name = "N",
                              .help = "The seed of any random numbers that the model draws; 0 by default."},
                     .most = UINT32_MAX},
};

bool next_option(const command *cmd, listed_option *option)
{
    size_t i = option->next;
    for (; i < OPTION_COUNT; i++) {
        *option = (listed_option){&own_options[i].info, own_options[i].short_name, i + 1};
        if (cmd->options & OPTION_BIT(i))
            return true;
    }
    for (; this_program.option_at(i - OPTION_COUNT); i++) {
        *option = (listed_option){&this_program.option_at(i - OPTION_COUNT)->info, NULL, i + 1};
        if (option->info->group & cmd->library_groups)
            return true;
    }
    return false;
}

/* ---- Parsing ---- */

/* One option as typed: --name, --name=value, or --name value. */
typedef struct typed_option {
    const tenon_option_info *info;
    size_t id; /* an option_id, or from OPTION_COUNT on, one of the library's */
    const char *value;
} typed_option;

static bool spells(const char *word, const tenon_option_info *info)
{
    size_t length = strlen(info->name);
    return strncmp(word, "--", 2) == 0 && strncmp(word + 2, info->name, length) == 0 &&
           (word[2 + length] == '\0' || word[2 + length] == '=');
}

static typed_option find_option(const command *cmd, const char *word)
{
    for (listed_option option = {0}; next_option(cmd, &option);)
        if (spells(word, option.info) || (option.short_name && strcmp(word, option.short_name) == 0))
            return (typed_option){option.info, option.next - 1, NULL};
    return (typed_option){0};
}

/* Advances *cursor past the option and its value. */
static tenon_status read_option(const command *cmd, char ***cursor, typed_option *option, tenon_error *error)
{
    const char *word = *(*cursor)++;
    *option = find_option(cmd, word);
    if (!option->info)
        return tn_fail(error, TENON_BAD_ARGUMENT, "'%s' has no option %s", cmd->name, word);
    const char *equals = strchr(word, '=');
    if (!option->info->value_name)
        return equals ? tn_fail(error, TENON_BAD_ARGUMENT, "--%s takes no value", option->info->name) : TENON_OK;
    if (equals)
        option->value = equals + 1;
    else if (**cursor && strncmp(**cursor, "--", 2) != 0)
        option->value = *(*cursor)++;
    if (!option->value || !*option->value)
        return tn_fail(error, TENON_BAD_ARGUMENT, "--%s needs a value: %s", option->info->name,
                       option->info->value_name);
    return TENON_OK;
}

static tenon_status store_own_option(const typed_option *option, arguments *args, tenon_error *error)
{
    const own_option *own = &own_options[option->id];
    const char *text = option->value ? option->value : "";
    args->text[option->id] = text;
    if (own->most == 0)
        return TENON_OK;
    char *end;
    double number = strtod(text, &end);
    bool digits_only = !text[strspn(text, own->fractional ? "0123456789.e-" : "0123456789")];
    if (!digits_only || *end || number < own->least || number > own->most)
        return tn_fail(error, TENON_BAD_ARGUMENT, "--%s must be a %s from %u to %u, not '%s'", own->info.name,
                       own->fractional ? "number" : "whole number", own->least, own->most, text);
    args->number[option->id] = number;
    return TENON_OK;
}

static tenon_status store_option(const command *cmd, const typed_option *option, arguments *args, tenon_error *error)
{
    if (option->id < OPTION_COUNT)
        return store_own_option(option, args, error);
    args->library_groups |= option->info->group;
    const char *earlier = args->options->first_compiler_option;
    TN_TRY(tn_set_option(args->options, this_program.option_at(option->id - OPTION_COUNT), option->value, error));
    if (cmd->sizes_bundles && (spells("--size", option->info) || spells("--input-shape", option->info)))
        args->options->first_compiler_option = earlier;
    return TENON_OK;
}

static tenon_status check_complete(const command *cmd, const arguments *args, tenon_error *error)
{
    if (cmd->takes_no_file && args->file)
        return tn_fail(error, TENON_BAD_ARGUMENT, "'%s' takes no file", cmd->name);
    if (!cmd->takes_no_file && !args->file && !args->options->config && !args->options->batch)
        return tn_fail(error, TENON_BAD_ARGUMENT, "no file given; usage: %s %s %s", this_program.name, cmd->name,
                       cmd->operands);
    if (args->options->batch && (args->file || args->options->config))
        return tn_fail(error, TENON_BAD_ARGUMENT, "--batch names the models, so give no MODEL or --config with it");
    if (cmd->takes_second_file && !args->input_count && !args->options->config)
        return tn_fail(error, TENON_BAD_ARGUMENT, "a second file is missing; usage: %s %s %s", this_program.name,
                       cmd->name, cmd->operands);
    if (args->input_count && !cmd->takes_inputs && !cmd->takes_more_files)
        return tn_fail(error, TENON_BAD_ARGUMENT, "'%s' takes one file, but '%s' is a second", cmd->name,
                       args->inputs[0]);
    if (cmd->takes_second_file && args->library_groups & TENON_OPTIONS_QUANTIZE && !args->options->config)
        return tn_fail(error, TENON_BAD_ARGUMENT, "'%s' takes quantisation options only with --config", cmd->name);
    for (option_id id = 0; id < OPTION_COUNT; id++)
        if (cmd->required_options & OPTION_BIT(id) && !args->text[id])
            return tn_fail(error, TENON_BAD_ARGUMENT, "--%s is missing; usage: %s %s %s", own_options[id].info.name,
                           this_program.name, cmd->name, cmd->operands);
    if (args->text[OPTION_DUMP] && args->text[OPTION_JSON])
        return tn_fail(error, TENON_BAD_ARGUMENT, "--dump has no JSON form");
    if (args->text[OPTION_TIME] && args->text[OPTION_RUNS])
        return tn_fail(error, TENON_BAD_ARGUMENT, "give --time or --runs, not both");
    return TENON_OK;
}

tenon_status parse_arguments(const command *cmd, char **words, arguments *args, tenon_error *error)
{
    args->inputs = words;
    bool options_ended = false;
    for (char **cursor = words; *cursor;) {
        if (!options_ended && strcmp(*cursor, "--") == 0) {
            options_ended = true;
            cursor++;
        } else if (!options_ended && **cursor == '-') {
            typed_option option;
            TN_TRY(read_option(cmd, &cursor, &option, error));
            TN_TRY(store_option(cmd, &option, args, error));
        } else {
            args->inputs[args->input_count++] = *cursor++;
        }
    }
    if (args->input_count && !(args->options->config && cmd->takes_inputs)) {
        args->file = *args->inputs++;
        args->input_count--;
    }
    return check_complete(cmd, args, error);
}
