/* Prints the man page, from the tables that parsing and --help use. */
#include "cli/cli.h"

/* Quotes and hyphens stay ASCII, so that what is copied from the page works in a shell. */
static void print_roff(const char *text)
{
    printf("\\&"); /* or a leading full stop would start a request */
    for (; *text; text++) {
        if (*text == '\'')
            printf("\\(aq");
        else if (*text == '\\')
            printf("\\e");
        else
            printf("%s%c", *text == '-' ? "\\" : "", *text);
    }
}

static void print_styled(char font, const char *text)
{
    printf("\\f%c", font);
    print_roff(text);
    printf("\\fR");
}

static void print_option_name(const tenon_option_info *info)
{
    printf("\\fB\\-\\-\\fR");
    print_styled('B', info->name);
}

static void print_option(const tenon_option_info *info, const char *short_name)
{
    printf(".TP\n");
    if (short_name) {
        print_styled('B', short_name);
        printf(", ");
    }
    print_option_name(info);
    if (info->value_name) {
        putchar(' ');
        print_styled('I', info->value_name);
    }
    putchar('\n');
    print_roff(info->help);
    printf("%s\n", info->repeatable ? " Repeatable." : "");
}

/* Several commands share the library's options, so those are only named here. */
static void print_command(const command *cmd)
{
    printf(".SS %s %s ", this_program.name, cmd->name);
    print_roff(cmd->operands);
    putchar('\n');
    print_roff(cmd->summary);
    printf(".\n");
    print_roff(cmd->details);
    size_t shared = 0;
    putchar('\n');
    for (listed_option option = {0}; next_option(cmd, &option);) {
        if (!option.info->group) {
            print_option(option.info, option.short_name);
            continue;
        }
        printf(shared++ ? ",\n" : ".PP\nModel and bundle options:\n");
        print_option_name(option.info);
    }
    if (shared)
        printf(".\n");
}

tenon_status manual_command(const arguments *args, tenon_error *error)
{
    (void)args, (void)error;
    printf(".TH TENON 1 \"\" \"Tenon %s\"\n.nh\n.ad l\n", tenon_version());
    printf(".SH NAME\ntenon, tenon\\-run \\- compile neural networks for edge devices, and run them\n"
           ".SH SYNOPSIS\n\\fBtenon\\fR \\fICOMMAND\\fR [\\fIFILE\\fR...] [\\fIOPTION\\fR...]\n.br\n"
           "\\fBtenon\\fR [\\fICOMMAND\\fR] \\fB\\-\\-help\\fR\n.br\n\\fBtenon \\-\\-version\\fR\n"
           ".SH DESCRIPTION\n");
    print_roff("Tenon reads Keras, TFLite and ONNX models, converts and quantises them, and packs them into bundles "
               "for a small runtime. Options may stand anywhere after the command, as --name value or --name=value; "
               "-- ends them. JSON goes to standard output, and errors, warnings and progress to standard error.");
    printf("\n.PP\n\\fBtenon\\-run\\fR is the runtime without the compiler. It has the commands inspect, run and "
           "bench, for bundles and .npy files.\n.SH COMMANDS\n");
    for (size_t i = 0; i < this_program.command_count; i++)
        print_command(&this_program.commands[i]);
    printf(".SH MODEL AND BUNDLE OPTIONS\n");
    for (size_t i = 0; tenon_option_describe(i); i++)
        print_option(tenon_option_describe(i), NULL);
    printf(".SH EXIT STATUS\n.TP\n0\nSuccess.\n.TP\n1\nA fault in the files or settings. No output file is left, and "
           "an existing one is as it was.\n.TP\n2\nA malformed command line.\n.SH EXAMPLES\n.EX\n");
    print_roff(this_program.example);
    printf(".EE\n.SH SEE ALSO\nThe full manual starts at \\fIshare/doc/tenon/README.md\\fR, under the prefix that "
           "Tenon is installed in, such as \\fI/usr\\fR.\n");
    return TENON_OK;
}
