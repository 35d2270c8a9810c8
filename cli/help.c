/* A command's --help, from the tables that parsing uses. */
#include "cli/cli.h"

#include <string.h>

enum {
    HELP_COLUMN = 28,
    HELP_WIDTH = 100
};

/* Continues a line that has reached `column`. */
static void print_wrapped(const char *text, int column, int indent)
{
    while (*text) {
        int length = (int)strcspn(text, " ");
        if (column > indent && column + 1 + length > HELP_WIDTH) {
            putchar('\n');
            column = 0;
        }
        column += printf("%*s%.*s", column < indent ? indent - column : column > 0, "", length, text);
        text += length + (text[length] == ' ');
    }
    putchar('\n');
}

static void print_option(const tenon_option_info *info, const char *short_name)
{
    int column = printf("  %s%s--%s %s", short_name ? short_name : "", short_name ? ", " : "", info->name,
                        info->value_name ? info->value_name : "");
    char help[512];
    (void)snprintf(help, sizeof help, "%s%s", info->help, info->repeatable ? " Repeatable." : "");
    print_wrapped(help, column, HELP_COLUMN);
}

void print_command_help(const command *cmd)
{
    printf("Usage: %s %s %s%s[options]\n\n%s.\n", this_program.name, cmd->name, cmd->operands,
           *cmd->operands ? " " : "", cmd->summary);
    print_wrapped(cmd->details, 0, 0);
    printf("\nOptions:\n");
    for (listed_option option = {0}; next_option(cmd, &option);)
        if (!option.info->group)
            print_option(option.info, option.short_name);
    print_option(&(tenon_option_info){.name = "help", .help = "Show this help."}, "-h");
    if (cmd->library_groups)
        printf("\nModel and bundle options:\n");
    for (listed_option option = {0}; next_option(cmd, &option);)
        if (option.info->group)
            print_option(option.info, NULL);
}
