#include "command/piece_outputs.h"

static bool is_beside_input(const char *word)
{
    static const char *const starts[] = {"{}", "{.}", "{//}/"};
    for (size_t i = 0; i < ARRAY_LEN(starts); i++)
        if (str_starts(word, starts[i]) && !str_equal(word, starts[i]))
            return true;
    return false;
}

/* Whether the word before `at` is -o, or begins with --out. */
static bool follows_output_flag(const char *text, const char *at)
{
    while (at > text && strchr(" '\"=", at[-1]))
        at--;
    const char *space = memrchr(text, ' ', (size_t)(at - text));
    const char *flag = space ? space + 1 : text;
    return str_starts(flag, "--out") || (str_starts(flag, "-o") && flag + 2 == at);
}

bool piece_outputs_check(const struct spec *spec, const struct command *command, struct error *err)
{
    if (!piece_size_is_set(spec->chunk))
        return true;
    AUTO(str_free) char *words = strvec_join(&spec->command, " ");
    AUTO(str_free)
    char *text = str_printf("%s %s %s", words, spec->check ?: "", spec->collect_file ?: "");
    const struct template *template;
    for (size_t t = 0; (template = command_template_at(command, t)); t++) {
        for (size_t i = 0; i < template_path_count(template); i++) {
            struct template_path path = template_path_at(template, i);
            const char *at = is_beside_input(path.word) ? strstr(text, path.word) : NULL;
            if (!at || strstr(at + 1, path.word) ||
                (path.use < PATH_WRITE && !follows_output_flag(text, at)))
                continue;
            error_note(
                err, "under --chunk, {} is a file in $TMPDIR, which is removed when the task ends");
            error_hint(
                err,
                "write results to {out}, as in {out}/{/.}.txt, and other files to \"$TMPDIR\"");
            return error_set(
                err, "the command writes '%s' beside its piece, where it would be lost", path.word);
        }
    }
    return true;
}
