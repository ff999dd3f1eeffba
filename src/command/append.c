#include "command/append.h"

#include "command/destructive.h"
#include "command/script.h"

static void hint_at_place(const struct placeholder_list *list, const struct shell_text *script,
                          size_t at, const char *spelling, struct error *err)
{
    size_t start = at, end = at;
    while (start && script->units[start - 1] != '\n')
        start--;
    while (end < script->count && script->units[end] != '\n')
        end++;
    AUTO(str_free) char *before = placeholder_as_written(list, script, start, at);
    AUTO(str_free) char *after = placeholder_as_written(list, script, at, end);
    error_hint(err,
               "write %s where it belongs, as in: %s %s%s\nif it is not needed, begin with: : %s;",
               spelling, before, spelling, after, spelling);
}

bool append_find_place(const struct append_case *command, struct append_place *place,
                       struct error *err)
{
    const struct shell_text *script = &command->words[command->count - 1];
    bool is_script = command->is_script;
    bool could_follow = !is_script || script_ends_in_arguments(script);
    if (is_script && !script_check_arguments(script, command->spelling, err))
        return false;
    if (command->refers_to_input) {
        place->remark = could_follow ? "is not appended, since the command refers to it" : NULL;
        return true;
    }
    if (is_script && !script_find_argument_place(script, &place->in_script, err)) {
        hint_at_place(command->placeholders, script, place->in_script, command->spelling, err);
        return false;
    }
    place->as_word = !is_script;
    if (place->in_script && !could_follow)
        place->remark = "is appended to the command's arguments";
    return destructive_check_append(command->words, command->count, is_script, command->spelling,
                                    err);
}
