#include "reference.h"

static bool takes_path(const struct option_row *option)
{
    return option->kind == &value_path || option->kind == &value_paths ||
           str_equal(option->value, "SCRIPT") || option->kind == &value_python;
}

/* The words that the option's value may be, with spaces between; empty if it is free. */
static char *choices_of(const struct option_row *option)
{
    AUTO(strvec_free) struct strvec words = {0};
    if (option->kind == &value_choice || option->kind == &value_scheduler ||
        option->kind == &value_collect) {
        AUTO(str_free) char *choices = str_ndup(option->value, strcspn(option->value, "["));
        strvec_split(&words, choices, '|');
    }
    return strvec_join(&words, " ");
}

static void spellings_of(const struct option_row *option, struct strvec *spellings)
{
    strvec_push(spellings, option_flag(option->key).text);
    if (option->alias)
        strvec_push(spellings, option_flag(option->alias).text);
    if (option->letter)
        strvec_take(spellings, str_printf("-%c", option->letter));
}

static bool takes_paths(const struct syntax *syntax)
{
    return syntax->most && syntax->bit != FOR_DIAGNOSE;
}

static void bash_add_command(struct strbuf *out, const struct subcommand *command)
{
    AUTO(strbuf_free) struct strbuf flags = {0};
    strbuf_printf(out, "    %s)\n        case $previous in\n", command->name);
    for (struct option_walk w = {0}; option_next(&w);) {
        if (!option_is_flag_of(w.row, syntax_find(command->name)->bit))
            continue;
        AUTO(strvec_free) struct strvec spellings = {0};
        spellings_of(w.row, &spellings);
        for (size_t i = 0; i < spellings.count; i++)
            strbuf_printf(&flags, "%s ", spellings.items[i]);
        if (!w.row->value)
            continue;
        AUTO(str_free) char *pattern = strvec_join(&spellings, " | ");
        AUTO(str_free) char *choices = choices_of(w.row);
        if (takes_path(w.row))
            strbuf_printf(out, "        %s) return ;;\n", pattern);
        else
            strbuf_printf(out, "        %s) _snug_offer '%s'; return ;;\n", pattern, choices);
    }
    strbuf_printf(out, "        esac\n        flags='%s--help' ;;\n", strbuf_text(&flags));
}

void completion_add_bash(struct strbuf *out)
{
    strbuf_puts(
        out, "# shellcheck shell=bash\n"
             "_snug_offer() {\n"
             "    compopt +o default 2>/dev/null\n"
             "    mapfile -t COMPREPLY < <(compgen -W \"$1\" -- \"$current\")\n"
             "}\n\n"
             "_snug() {\n"
             "    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}\n"
             "    local flags='' i\n"
             "    COMPREPLY=()\n"
             "    for ((i = 2; i < COMP_CWORD; i++)); do\n"
             "        [[ ${COMP_WORDS[i]} == -- ]] || continue\n"
             "        if ((i + 1 == COMP_CWORD)) && [[ $current != */* ]]; then\n"
             "            mapfile -t COMPREPLY < <(compgen -c -- \"$current\")\n"
             "        fi\n"
             "        return\n"
             "    done\n"
             "    [[ $current == = ]] && current=\n"
             "    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}\n"
             "    if ((COMP_CWORD == 1)) || [[ ${COMP_WORDS[1]} == help ]]; then\n"
             "        _snug_offer '");
    for (const struct subcommand *c = NULL; (c = help_next_command(c));)
        strbuf_printf(out, "%s ", c->name);
    strbuf_puts(out, "help --help --version'\n        return\n    fi\n");
    strbuf_puts(out, "    case ${COMP_WORDS[1]} in\n");
    for (const struct subcommand *c = NULL; (c = help_next_command(c));)
        bash_add_command(out, c);
    strbuf_puts(out, "    esac\n"
                     "    if [[ $current == -* ]]; then _snug_offer \"$flags\"; fi\n"
                     "}\n\n"
                     "complete -o default -F _snug snug\n");
}

/* Inside single quotes, and inside one field of an _arguments specification. */
static void zsh_add_text(struct strbuf *out, const char *text)
{
    AUTO(strbuf_free) struct strbuf field = {0};
    reference_add_escaped(&field, text, "[]:\\$`", "\\");
    reference_add_escaped(out, strbuf_text(&field), "'", "'\\'");
}

static void zsh_add_option(struct strbuf *out, const struct option_row *option, const char *flag)
{
    AUTO(str_free) char *choices = choices_of(option);
    const char *takes = !option->value ? "" : flag[1] == '-' ? "=" : "+";
    strbuf_printf(out, " \\\n        '%s%s%s[", option->kind->shape >= SHAPE_LIST ? "*" : "", flag,
                  takes);
    zsh_add_text(out, option->help);
    strbuf_putc(out, ']');
    if (option->value) {
        strbuf_putc(out, ':');
        zsh_add_text(out, option->value);
        if (*choices)
            strbuf_printf(out, ":(%s)", choices);
        else
            strbuf_puts(out, takes_path(option) ? ":_files" : ": ");
    }
    strbuf_putc(out, '\'');
}

void completion_add_zsh(struct strbuf *out)
{
    strbuf_puts(out, "#compdef snug\n\nlocal -a snug_commands=(\n");
    for (const struct subcommand *c = NULL; (c = help_next_command(c));) {
        strbuf_printf(out, "    '%s:", c->name);
        reference_add_escaped(out, c->summary, "'", "'\\'");
        strbuf_puts(out, "'\n");
    }
    strbuf_puts(out, ")\n"
                     "local dashes=${words[(i)--]}\n"
                     "if ((CURRENT == 2)) || [[ $words[2] == help ]]; then\n"
                     "    _describe command snug_commands\n"
                     "    return\n"
                     "elif ((dashes < CURRENT)); then\n"
                     "    shift $dashes words\n"
                     "    ((CURRENT -= dashes))\n"
                     "    _normal\n"
                     "    return\n"
                     "fi\n"
                     "shift words\n((CURRENT--))\ncase $words[1] in\n");
    for (const struct subcommand *c = NULL; (c = help_next_command(c));) {
        const struct syntax *syntax = syntax_find(c->name);
        strbuf_printf(out, "%s)\n    _arguments -s '--help[show the options]'", c->name);
        for (struct option_walk w = {0}; option_next(&w);) {
            AUTO(strvec_free) struct strvec spellings = {0};
            if (option_is_flag_of(w.row, syntax->bit))
                spellings_of(w.row, &spellings);
            for (size_t i = 0; i < spellings.count; i++)
                zsh_add_option(out, w.row, spellings.items[i]);
        }
        strbuf_puts(out, takes_paths(syntax) ? " '*:file:_files' ;;\n" : " ;;\n");
    }
    strbuf_puts(out, "esac\n");
}

static void fish_add_description(struct strbuf *out, const char *text)
{
    strbuf_puts(out, " -d '");
    reference_add_escaped(out, text, "'\\", "\\");
    strbuf_puts(out, "'\n");
}

static void fish_add_option(struct strbuf *out, const struct option_row *option)
{
    AUTO(str_free) char *choices = choices_of(option);
    strbuf_puts(out, "complete -c snug -n '__snug_using");
    for (const struct subcommand *c = NULL; (c = help_next_command(c));)
        if (option->commands & syntax_find(c->name)->bit)
            strbuf_printf(out, " %s", c->name);
    strbuf_printf(out, "' -l %s", option_flag(option->key).text + strlen("--"));
    if (option->alias)
        strbuf_printf(out, " -l %s", option->alias);
    if (option->letter)
        strbuf_printf(out, " -s %c", option->letter);
    if (option->value)
        strbuf_puts(out, takes_path(option) ? " -r -F" : " -x");
    if (*choices)
        strbuf_printf(out, " -a '%s'", choices);
    fish_add_description(out, option->help);
}

void completion_add_fish(struct strbuf *out)
{
    strbuf_puts(out, "function __snug_using\n"
                     "    set -l words (commandline -opc)\n"
                     "    contains -- \"$words[2]\" $argv; and not contains -- -- $words\n"
                     "end\n\n");
    for (const struct subcommand *c = NULL; (c = help_next_command(c));) {
        strbuf_printf(out, "complete -c snug -f -n \"__snug_using '' help\" -a %s", c->name);
        fish_add_description(out, c->summary);
    }
    for (struct option_walk w = {0}; option_next(&w);)
        if (option_is_flag_of(w.row, ~0U))
            fish_add_option(out, w.row);
}
