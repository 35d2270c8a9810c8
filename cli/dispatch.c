/* From the command line to one of the program's commands, and from its result to an exit status. */
#include "cli/cli.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum {
    EXIT_OK = 0,
    EXIT_BAD_INPUT = 1,
    EXIT_BAD_USAGE = 2
};

static void print_overview(FILE *stream)
{
    const char *name = this_program.name;
    (void)fprintf(stream, "Usage: %s COMMAND ...\n\n%s\n\nCommands:\n", name, this_program.summary);
    for (size_t i = 0; i < this_program.command_count; i++)
        (void)fprintf(stream, "  %-10s %s\n", this_program.commands[i].name, this_program.commands[i].summary);
    (void)fprintf(stream,
                  "\nExample:\n%s\n"
                  "'%s COMMAND --help' lists a command's options, and '%s --version' gives the release.\n"
                  "The exit status is 0 for success, 1 for a fault in the files or settings, and 2 for a malformed\n"
                  "command line.\n",
                  this_program.example, name, name);
}

static bool is_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static int execute(const command *cmd, char **words)
{
    for (char **word = words; *word && strcmp(*word, "--") != 0; word++)
        if (is_help(*word)) {
            print_command_help(cmd);
            return EXIT_OK;
        }
    tenon_error error;
    arguments args = {0};
    tenon_status status = tenon_options_create(&args.options, &error);
    if (status == TENON_OK)
        status = parse_arguments(cmd, words, &args, &error);
    bool malformed = status == TENON_BAD_ARGUMENT;
    if (status == TENON_OK) {
        tenon_options_on_warning(args.options, print_warning, NULL);
        tenon_options_on_summary(args.options, print_outcome, NULL);
        tenon_options_on_progress(args.options, print_progress, NULL);
        status = cmd->run(&args, &error);
    }
    tenon_options_destroy(args.options);
    if (status == TENON_OK)
        return EXIT_OK;
    print_message(status == TENON_INTERNAL_ERROR ? "internal error" : "error", error.message);
    if (malformed)
        (void)fprintf(stderr, "See '%s %s --help'.\n", this_program.name, cmd->name);
    return malformed ? EXIT_BAD_USAGE : EXIT_BAD_INPUT;
}

static int dispatch(char **words)
{
    if (!words[0]) {
        print_overview(stderr);
        return EXIT_BAD_USAGE;
    }
    if (strcmp(words[0], "--version") == 0) {
        printf("%s %s\n", this_program.name, tenon_version());
        return EXIT_OK;
    }
    bool wants_help = is_help(words[0]) || strcmp(words[0], "help") == 0;
    if (wants_help && !words[1]) {
        print_overview(stdout);
        return EXIT_OK;
    }
    const char *name = words[wants_help];
    for (size_t i = 0; i < this_program.command_count; i++)
        if (strcmp(name, this_program.commands[i].name) == 0)
            return execute(&this_program.commands[i], wants_help ? (char *[]){"--help", NULL} : words + 1);
    tenon_error error;
    tn_set_error(&error, TENON_BAD_ARGUMENT, "there is no command '%s'\nSee '%s --help'.", name, this_program.name);
    print_message("error", error.message);
    return EXIT_BAD_USAGE;
}

/* Otherwise an output file would get a closed stream's number, and with it the text that is printed. Opened the wrong
 * way round, the streams still fail. */
static void hold_closed_streams(void)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0)
            (void)open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
}

int run_program(char **words)
{
    hold_closed_streams();
    (void)setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
    (void)signal(SIGXFSZ, SIG_IGN); /* so that a file size limit is a failed write, which cleans up after itself */
    int exit_status = dispatch(words);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return exit_status;
    (void)fprintf(stderr, "tenon: error: cannot write to standard output: %s\n", strerror(errno));
    return EXIT_BAD_INPUT;
}
