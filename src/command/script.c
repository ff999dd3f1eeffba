#include "command/script.h"

#include "command/shell_outline.h"
#include "os/file.h"

static char *find_bash(const struct template_options *options)
{
    if (options->in_image)
        return str_dup(options->image_bash);
    AUTO(str_free) char *found = path_find_program("bash", NULL);
    return found ? path_absolute(found) : NULL;
}

bool script_choose_shell(const struct template_options *options, struct strvec *words)
{
    AUTO(str_free) char *bash = options->shell == SHELL_BASH ? find_bash(options) : NULL;
    strvec_push(words, bash ?: "/bin/sh");
    if (bash) /* under ssh, bash would read ~/.bashrc for every task */
        strvec_push(words, "--norc");
    strvec_push(words, "-c");
    return bash != NULL;
}

bool script_check_for_sh(const struct shell_text *script, const struct template_options *options,
                         struct error *err)
{
    AUTO(shell_outline_free) struct shell_outline outline = {0};
    shell_outline_read(&outline, script);
    if (outline.understood && !outline.hidden_by_sh)
        return true;
    error_hint(err, "install bash, join the commands with &&, or accept that with --shell sh");
    return error_set(err, SCRIPT_NO_BASH " %s, and sh could hide a failure in %s",
                     options->in_image ? "in the image" : "on PATH",
                     outline.hidden_by_sh ?: "this script");
}

static bool takes_arguments(const struct shell_command *command)
{
    static const char *const take_none[] = {"exit", "wait", "return", "shift", "["};
    for (size_t i = 0; i < ARRAY_LEN(take_none); i++)
        if (str_equal(command->program, take_none[i]))
            return false;
    return command->is_simple && command->program;
}

bool script_ends_in_arguments(const struct shell_text *script)
{
    AUTO(shell_outline_free) struct shell_outline outline = {0};
    AUTO(str_free) char *text = shell_text_outline(script);
    shell_outline_read(&outline, script);
    const struct shell_pipeline *last = shell_outline_last(&outline);
    const struct shell_command *command = last ? &last->commands[last->count - 1] : NULL;
    return command && takes_arguments(command) &&
           !text[command->end + strspn(text + command->end, " \t\n")];
}

bool script_check_arguments(const struct shell_text *script, const char *placeholder,
                            struct error *err)
{
    AUTO(shell_outline_free) struct shell_outline outline = {0};
    shell_outline_read(&outline, script);
    if (!outline.uses_arguments)
        return true;
    error_hint(err, "write %s in its place; a $1 that is awk's needs single quotes", placeholder);
    return error_set(err, "the shell gets no arguments, so $1 or $@ would be empty");
}

/* The end of the first command that looks as if it reads something. */
static size_t likely_place(const struct shell_outline *outline, size_t otherwise)
{
    static const char prepare[] = " cd mkdir set export source . module conda umask ulimit trap ";
    for (size_t i = 0; i < outline->count; i++) {
        const struct shell_command *first = outline->pipelines[i].commands;
        AUTO(str_free) char *spaced = str_printf(" %s ", first->program ?: "");
        if (takes_arguments(first) && !strstr(prepare, spaced))
            return first->end;
    }
    return otherwise;
}

bool script_find_argument_place(const struct shell_text *script, size_t *at, struct error *err)
{
    AUTO(shell_outline_free) struct shell_outline outline = {0};
    shell_outline_read(&outline, script);
    const struct shell_command *only = shell_outline_only_command(&outline);
    if (only && !str_equal(only->program, "eval")) {
        *at = takes_arguments(only) ? only->end : 0;
        return true;
    }
    *at = likely_place(&outline, script->count);
    error_note(err, outline.understood ? "it is appended only to one simple command, never to a "
                                         "pipeline or a list"
                                       : "it cannot be appended, since the shell syntax is broken");
    return error_set(err, "nothing says where the input goes");
}
