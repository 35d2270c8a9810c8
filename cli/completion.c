/* Prints completion scripts for shells, from the tables that parsing and --help use. */
#include "cli/cli.h"

#include <string.h>

/* Goes by what the help calls the value. */
static bool takes_path(const tenon_option_info *info)
{
    static const char *const words[] = {"FILE", "PATH", "DIR", "OUT"};
    for (size_t i = 0; info->value_name && i < TN_COUNT(words); i++)
        if (strstr(info->value_name, words[i]))
            return true;
    return false;
}

static void print_escaped(const char *text, const char *special)
{
    for (; *text; text++)
        printf("%s%c", strchr(special, *text) ? "\\" : "", *text);
}

/* ---- Bash. Where the function offers nothing, the shell offers file names ---- */

static void print_bash_case(const command *cmd)
{
    printf("    %s)\n        options='--help", cmd->name);
    for (listed_option option = {0}; next_option(cmd, &option);)
        printf(" --%s", option.info->name);
    printf("'\n        take_no_path=' ");
    for (listed_option option = {0}; next_option(cmd, &option);)
        if (option.info->value_name && !takes_path(option.info))
            printf("--%s ", option.info->name);
    printf("'\n        ;;\n");
}

static void print_bash(void)
{
    printf("_tenon() {\n    local word=$2 previous=$3 options='' take_no_path='' commands='help --help --version");
    for (size_t i = 0; i < this_program.command_count; i++)
        printf(" %s", this_program.commands[i].name);
    printf("'\n    case ${COMP_WORDS[1]} in\n");
    for (size_t i = 0; i < this_program.command_count; i++)
        print_bash_case(&this_program.commands[i]);
    printf("    esac\n"
           "    [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}\n"
           "    if [[ $COMP_CWORD == 1 || ${COMP_WORDS[1]} == help ]]; then\n"
           "        compopt +o default\n"
           "        mapfile -t COMPREPLY < <(compgen -W \"$commands\" -- \"$word\")\n"
           "    elif [[ $take_no_path == *\" $previous \"* ]]; then\n"
           "        compopt +o default\n"
           "    elif [[ $word == -* ]]; then\n"
           "        mapfile -t COMPREPLY < <(compgen -W \"$options\" -- \"$word\")\n"
           "    fi\n"
           "}\n"
           "complete -o default -F _tenon tenon\n");
}

/* ---- Zsh ---- */

/* In double quotes, and then to _arguments. */
#define ZSH_SPECIAL "\"$`\\[]:"

/* Ends a specification that has got as far as the option's name. */
static void print_zsh_meaning(const tenon_option_info *info)
{
    putchar('[');
    print_escaped(info->help, ZSH_SPECIAL);
    putchar(']');
    if (info->value_name) {
        putchar(':');
        print_escaped(info->value_name, ZSH_SPECIAL);
        printf(":%s", takes_path(info) ? "_files" : " ");
    }
    putchar('"');
}

static void print_zsh_case(const command *cmd)
{
    printf("    %s) _arguments -S '--help[Show the help.]'%s", cmd->name, cmd->takes_no_file ? "" : " '*:file:_files'");
    for (listed_option option = {0}; next_option(cmd, &option);) {
        const tenon_option_info *info = option.info;
        printf(" \\\n        \"%s--%s%s", info->repeatable ? "*" : "", info->name, info->value_name ? "=" : "");
        print_zsh_meaning(info);
        if (option.short_name) {
            printf(" \\\n        \"%s", option.short_name);
            print_zsh_meaning(info);
        }
    }
    printf(" ;;\n");
}

static void print_zsh(void)
{
    printf("#compdef tenon\n_tenon() {\n    local -a subcommands=(\n");
    for (size_t i = 0; i < this_program.command_count; i++) {
        printf("        \"%s:", this_program.commands[i].name);
        print_escaped(this_program.commands[i].summary, ZSH_SPECIAL);
        printf("\"\n");
    }
    printf("    )\n"
           "    if [[ $CURRENT == 2 || $words[2] == help ]]; then\n"
           "        _describe command subcommands\n"
           "        return\n"
           "    fi\n"
           "    shift words\n"
           "    (( CURRENT-- ))\n"
           "    case $words[1] in\n");
    for (size_t i = 0; i < this_program.command_count; i++)
        print_zsh_case(&this_program.commands[i]);
    printf("    esac\n}\n"
           "# This file is either loaded from $fpath, as the function itself, or sourced.\n"
           "if [[ $funcstack[1] == _tenon ]]; then _tenon \"$@\"; else compdef _tenon tenon; fi\n");
}

/* ---- Fish ---- */

static void print_fish_description(const char *text)
{
    printf(" -d '");
    print_escaped(text, "'\\");
    printf("'\n");
}

static void print_fish(void)
{
    printf("function __tenon_command_is\n"
           "    set -l words (commandline -opc)\n"
           "    test \"$words[2]\" = $argv[1]\n"
           "end\n"
           "complete -c tenon -l help -s h -d 'Show the help.'\n");
    for (size_t i = 0; i < this_program.command_count; i++) {
        const command *cmd = &this_program.commands[i];
        printf("complete -c tenon -n '__fish_use_subcommand; or __tenon_command_is help' -f -a %s", cmd->name);
        print_fish_description(cmd->summary);
        for (listed_option option = {0}; next_option(cmd, &option);) {
            printf("complete -c tenon -n '__tenon_command_is %s' -l %s", cmd->name, option.info->name);
            if (option.short_name)
                printf(" -s %s", option.short_name + 1);
            if (option.info->value_name)
                printf(takes_path(option.info) ? " -r" : " -x");
            print_fish_description(option.info->help);
        }
    }
}

tenon_status completion_command(const arguments *args, tenon_error *error)
{
    static const struct {
        const char *name;
        void (*print)(void);
    } shells[] = {{"bash", print_bash}, {"zsh", print_zsh}, {"fish", print_fish}};
    for (size_t i = 0; i < TN_COUNT(shells); i++) {
        if (strcmp(args->file, shells[i].name) == 0) {
            shells[i].print();
            return TENON_OK;
        }
    }
    return tn_fail(error, TENON_BAD_ARGUMENT, "there is completion for bash, zsh and fish, not for '%.200s'",
                   args->file);
}
