#include "command/inline_code.h"

#include "command/code_sed.h"
#include "command/code_strings.h"
#include "command/wrappers.h"

static const struct code_place in_format = {
    "printf", "the format for", "pass it as an argument, as in printf '%s\\n' {}", .unsafe = "%\\"};

/* What holds for a shell that is given the value itself, under that quoting. */
static struct code_place place_in_shell(const char *program, enum shell_quoting quoting)
{
    struct code_place place = {
        program, "the shell command for",
        .advice = "write \"$(printf %q {})\" for {}, with the whole command in single quotes"};
    place.unsafe = quoting == SHELL_SINGLE          ? "'"
                   : quoting == SHELL_DOLLAR_SINGLE ? "'\\"
                   : quoting == SHELL_DOUBLE        ? "\"$`\\"
                   : quoting == SHELL_COMMENT       ? "\n"
                                                    : NULL;
    if (!place.unsafe) {
        place.unsafe = " \t\n|&;<>()$`\\\"'*?[";
        place.unsafe_first = "#";
        place.expands_braces = true;
    }
    return place;
}

/* Reads a script in which no variable can be set. A value must be text to each shell that reads
 * it, and to the programs that they start. */
static void mark_script(struct shell_holes *holes, script_judge *judge, const char *program,
                        const struct shell_text *script)
{
    struct shell_holes *inner = shell_holes_new_within(holes);
    if (inner)
        judge(inner, script);
    AUTO(ptr_free) struct shell_hole *found = inner ? shell_holes_finish(inner) : NULL;
    for (const shell_unit *unit = script->units; unit < script->units + script->count; unit++) {
        const struct shell_hole *hole = found && *unit < 0 ? &found[SHELL_HOLE_INDEX(*unit)] : NULL;
        if (!hole || hole->refusal)
            shell_holes_add_place(holes, *unit, place_in_shell(program, SHELL_BARE));
        for (size_t level = 0; hole && level < hole->levels; level++) {
            struct code_place place = place_in_shell(program, hole->quoting[level]);
            place.takes_code = hole->is_program && hole->quoting[level] == SHELL_BARE;
            shell_holes_add_place(holes, *unit, place);
        }
        for (size_t i = 0; hole && i < hole->place_count; i++)
            shell_holes_add_place(holes, *unit, hole->places[i]);
    }
}

/* Where printf has arguments and the format no % of its own, a value must give the conversions. */
static void mark_format(struct shell_holes *holes, const struct shell_text *format,
                        bool has_arguments)
{
    AUTO(str_free) char *text = shell_text_outline(format);
    for (size_t i = 0; (!has_arguments || strchr(text, '%')) && i < format->count; i++)
        shell_holes_add_place(holes, format->units[i], in_format);
}

/* Code that is one placeholder and nothing else is run on purpose. For a shell, a file's name there
 * is still a program's. */
static void mark_code(struct shell_holes *holes, script_judge *judge, const struct code_call *call,
                      const struct shell_text *code, bool has_arguments)
{
    enum code_language language = call->language;
    if (!shell_text_has_hole(code) || (code->count == 1 && language != CODE_SHELL))
        return;
    if (language == CODE_SHELL)
        mark_script(holes, judge, call->program, code);
    else if (language == CODE_SED || language == CODE_SED_EXTENDED)
        code_sed_mark(holes, code, language == CODE_SED_EXTENDED);
    else if (language == CODE_FORMAT)
        mark_format(holes, code, has_arguments);
    else
        code_strings_mark(holes, call->program, language, code);
}

/* For the input of `ssh host bash -s`. */
static void pass_input(struct shell_holes *holes, script_judge *judge,
                       const struct shell_text *command, const struct shell_text *input)
{
    struct shell_word *words = NULL;
    size_t count = 0;
    for (size_t i = 0; i < command->count; i++) {
        if (command->units[i] == ' ')
            continue;
        if (!i || command->units[i - 1] == ' ')
            ARRAY_PUSH(words, count)->text.units = &command->units[i];
        words[count - 1].text.count++;
    }
    size_t first = wrappers_skip(words, count);
    AUTO(code_call_free) struct code_call call = {0};
    if (first < count && code_call_read(&call, words + first, count - first, true) &&
        call.reads_code)
        mark_code(holes, judge, &call, input, false);
    free(words);
}

size_t inline_code_mark(struct shell_holes *holes, script_judge *judge,
                        const struct shell_word *words, size_t count,
                        const struct shell_text *input)
{
    size_t run = wrappers_skip(words, count);
    bool only_prints = run < count && shell_text_is(&words[run].text, "echo printf");
    for (size_t i = 0; holes && i < (only_prints ? run + 1 : count); i++) {
        AUTO(code_call_free) struct code_call call = {0};
        bool is_run = i == run || (i && shell_text_is(&words[i - 1].text, "-exec -execdir"));
        if (!code_call_read(&call, words + i, count - i, is_run))
            continue;
        mark_code(holes, judge, &call, &call.code, i + call.word_count < count);
        if (input && is_run && call.reads_code)
            mark_code(holes, judge, &call, input, false);
        if (input && call.passes_input)
            pass_input(holes, judge, &call.code, input);
        if (call.joins_words)
            return i;
    }
    return count;
}
