#include "command/destructive.h"

#include <ctype.h>

#include "command/shell_reader.h"
#include "os/file.h"

/* Each list is separated by spaces. A short option stands for its letter in a group too. */
static const struct destructive_program {
    const char *names, *does;
    const char *with_value; /* options that take the next word */
    const char *harmless;   /* options under which the last argument is no target */
} programs[] = {
    {"rm rmdir unlink", "remove", "", ""},
    {"shred truncate", "overwrite", "-n -s -r --size --reference", ""},
    {"tee", "overwrite", "", ""},
    {"mv cp ln install", "overwrite", "-S -m -o -g", "-t --target-directory"},
    {"rsync scp", "overwrite", "", ""},
    {"uniq", "overwrite", "-f -s -w", ""},
    {"gzip gunzip pigz unpigz bgzip bzip2 bunzip2 xz unxz", "replace",
     "-S -T -p -b -@ -M -F -C -I --suffix --threads --processes --format",
     "-k -c -t --keep --stdout --test --list"},
};

static bool is_listed(const char *list, const char *word, size_t length)
{
    for (const char *at = list; *at; at += strcspn(at, " "), at += *at == ' ')
        if (strcspn(at, " ") == length && strncmp(at, word, length) == 0)
            return true;
    return false;
}

/* Whether the word can stand before the program: a wrapper, its options, or an assignment. */
static bool precedes_program(const char *word)
{
    const char *name = path_base(word);
    return *word == '-' || isdigit((unsigned char)*word) || strchr(word, '=') ||
           is_listed("env nice ionice time timeout nohup command exec sudo", name, strlen(name));
}

/* Whether the program is given a file, and would take one more as a target. */
static bool has_its_files(const struct destructive_program *program, char *const *args,
                          size_t count)
{
    bool has_operand = false;
    for (size_t i = 0; i < count; i++) {
        const char *word = args[i];
        if (str_equal(word, "--"))
            return has_operand || i + 1 < count;
        if (str_starts(word, "--")) {
            if (is_listed(program->harmless, word, strcspn(word, "=")))
                return false;
            i += is_listed(program->with_value, word, strlen(word));
            continue;
        }
        has_operand |= *word != '-' && word[strspn(word, "0123456789")];
        for (const char *at = word + 1; *word == '-' && *at; at++) {
            const char option[] = {'-', *at};
            if (is_listed(program->harmless, option, sizeof option))
                return false;
            if (is_listed(program->with_value, option, sizeof option)) {
                i += !at[1];
                break;
            }
        }
    }
    return has_operand;
}

/* The words of a script that is one simple command, without quotes and redirections. */
static void split_script(const struct shell_text *script, struct strvec *words)
{
    AUTO(shell_tokens_free) struct shell_tokens tokens = {0};
    AUTO(str_free) char *text = shell_text_outline(script);
    shell_tokens_read(&tokens, script);
    for (size_t i = 0; tokens.count && i < tokens.lists[0].count; i++) {
        const struct shell_token *token = &tokens.lists[0].items[i];
        if (token->kind != SHELL_WORD)
            continue;
        struct strbuf word = {0};
        for (size_t at = token->start; at < token->end; at++)
            if (!strchr("'\"\\", text[at]))
                strbuf_putc(&word, text[at]);
        strvec_take(words, strbuf_take(&word));
    }
}

bool destructive_check_append(const struct shell_text *words, size_t count, bool is_script,
                              const char *placeholder, struct error *err)
{
    AUTO(strvec_free) struct strvec plain = {0};
    if (is_script)
        split_script(&words[count - 1], &plain);
    for (size_t i = 0; !is_script && i < count; i++)
        strvec_take(&plain, shell_text_outline(&words[i]));
    size_t at = 0;
    while (at < plain.count && precedes_program(plain.items[at]))
        at++;
    for (size_t i = 0; at < plain.count && i < ARRAY_LEN(programs); i++) {
        const char *name = path_base(plain.items[at]);
        if (!is_listed(programs[i].names, name, strlen(name)) ||
            !has_its_files(&programs[i], plain.items + at + 1, plain.count - at - 1))
            continue;
        error_note(err, "nothing says where the input goes, and '%s' already has its files", name);
        error_hint(err,
                   "write %s where it belongs\n"
                   "if it is not needed, quote the command as one word that begins with: : %s;",
                   placeholder, placeholder);
        return error_set(err, "'%s' would %s the input if that were appended", name,
                         programs[i].does);
    }
    return true;
}
