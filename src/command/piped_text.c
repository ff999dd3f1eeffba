#include "command/piped_text.h"

#include "command/shell_outline.h"
#include "command/wrappers.h"

/* A simple command's words, without their quotes. */
struct plain_command {
    struct shell_word *words;
    size_t count;
};

static struct plain_command read_command(const struct shell_command *command)
{
    struct plain_command plain = {xcalloc(command->word_count + 1, sizeof *plain.words),
                                  command->word_count};
    for (size_t i = 0; i < plain.count; i++)
        shell_read_word(&command->words[i], &plain.words[i].text);
    return plain;
}

static void plain_command_free(struct plain_command *plain)
{
    for (size_t i = 0; i < plain->count; i++)
        shell_text_free(&plain->words[i].text);
    free(plain->words);
}

static void add_text(struct shell_text *out, const struct shell_text *text)
{
    for (size_t i = 0; i < text->count; i++)
        shell_text_add(out, text->units[i]);
}

static void add_echo(struct shell_text *out, const struct shell_word *words, size_t count)
{
    size_t i = 0;
    while (i < count && shell_text_is(&words[i].text, "-n -e -E -ne -en"))
        i++;
    for (; i < count; i++) {
        add_text(out, &words[i].text);
        shell_text_add(out, i + 1 < count ? ' ' : '\n');
    }
}

/* Goes through printf's format once, and returns how many of the arguments that takes. Only %s and
 * %b print one as it is. */
static size_t add_formatted(struct shell_text *out, const struct shell_text *format,
                            const struct shell_word *arguments, size_t count)
{
    AUTO(str_free) char *text = shell_text_outline(format);
    size_t used = 0;
    for (size_t i = 0; i < format->count; i++) {
        if (str_starts(text + i, "\\n") || str_starts(text + i, "\\t")) {
            shell_text_add(out, text[++i] == 'n' ? '\n' : '\t');
        } else if (text[i] != '%' || text[++i] == '%') {
            shell_text_add(out, format->units[i]);
        } else {
            i += strspn(text + i, "-+ #.0123456789");
            if (used < count && (text[i] == 's' || text[i] == 'b'))
                add_text(out, &arguments[used].text);
            else
                shell_text_add(out, SHELL_EXPANSION);
            used++;
        }
    }
    return used;
}

static void add_printf(struct shell_text *out, const struct shell_word *words, size_t count)
{
    size_t format = count && shell_text_is(&words[0].text, "--"), next = format + 1;
    for (size_t used = format < count; used; used = next < count ? used : 0) {
        used = add_formatted(out, &words[format].text, words + next, count - next);
        next += used;
    }
}

static void add_output(struct shell_text *out, const struct shell_outline *outline,
                       const struct shell_pipeline *pipeline, size_t index);

static void add_input(struct shell_text *out, const struct shell_outline *outline,
                      const struct shell_pipeline *pipeline, size_t index)
{
    const struct shell_text *here_string = &pipeline->commands[index].here_string;
    AUTO(shell_text_free) struct shell_text word = {0};
    if (here_string->count)
        shell_read_word(here_string, &word);
    else if (index)
        add_output(out, outline, pipeline, index - 1);
    add_text(out, &word);
}

/* What a command of the pipeline prints, as far as the script shows that. */
static void add_output(struct shell_text *out, const struct shell_outline *outline,
                       const struct shell_pipeline *pipeline, size_t index)
{
    const struct shell_command *command = &pipeline->commands[index];
    AUTO(plain_command_free) struct plain_command plain = read_command(command);
    size_t run = wrappers_skip(plain.words, plain.count);
    const struct shell_word *program = &plain.words[run];
    if (command->redirects_output)
        return;
    if (shell_text_is(&program->text, "echo"))
        add_echo(out, program + 1, plain.count - run - 1);
    else if (shell_text_is(&program->text, "printf"))
        add_printf(out, program + 1, plain.count - run - 1);
    else if (shell_text_is(&program->text, "cat tee"))
        add_input(out, outline, pipeline, index);

    /* The pipelines directly within a group or a loop are found from the last. */
    AUTO(ptr_free) size_t *within = NULL;
    size_t count = 0;
    for (size_t end = command->end_within; end > command->first_within;
         end = outline->pipelines[end - 1].commands->first_within)
        *ARRAY_PUSH(within, count) = end - 1;
    while (count--)
        add_output(out, outline, &outline->pipelines[within[count]],
                   outline->pipelines[within[count]].count - 1);
}

void piped_text_mark(struct shell_holes *holes, script_judge *judge,
                     const struct shell_text *script)
{
    AUTO(shell_outline_free) struct shell_outline outline = {0};
    if (holes && shell_text_has_hole(script))
        shell_outline_read(&outline, script);
    for (size_t i = 0; i < outline.count; i++) {
        for (size_t k = 0; k < outline.pipelines[i].count; k++) {
            AUTO(shell_text_free) struct shell_text input = {0};
            add_input(&input, &outline, &outline.pipelines[i], k);
            if (!input.count || !shell_text_has_hole(&input))
                continue;
            input.count -= input.units[input.count - 1] == '\n';
            AUTO(plain_command_free)
            struct plain_command reader = read_command(&outline.pipelines[i].commands[k]);
            inline_code_mark(holes, judge, reader.words, reader.count, &input);
        }
    }
}
