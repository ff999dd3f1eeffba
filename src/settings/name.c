#include "settings/name.h"

#include <ctype.h>
#include <strings.h>
#include <xxhash.h>

#include "base/text.h"
#include "model/interpreter.h"
#include "os/file.h"

enum { NAME_MAX_BYTES = 128, STEM_MAX_BYTES = 40 };

static bool ends_like_a_table(const char *name)
{
    const char *suffix = strrchr(name, '.');
    return suffix && (!strcasecmp(suffix, ".csv") || !strcasecmp(suffix, ".json") ||
                      !strcasecmp(name, "report.html"));
}

static const char *name_fault(const char *name)
{
    AUTO(str_free) char *printable = text_printable(name);
    if (!*name)
        return "it is empty";
    if (strlen(name) > NAME_MAX_BYTES)
        return "it is longer than 128 bytes";
    if (strchr(name, '/'))
        return "it has a slash";
    if (*name == '.')
        return "it begins with a dot";
    if (!str_equal(printable, name) || strchr(name, '\\'))
        return "it has a backslash, a control character, or bytes that are not UTF-8";
    if (!strcasecmp(name, "run_status"))
        return "its table would replace run_status.csv";
    if (ends_like_a_table(name))
        return "snug's own files in the run directory end in that way";
    return NULL;
}

bool name_check(const char *name, struct error *err)
{
    const char *fault = name_fault(name);
    if (!fault)
        return true;
    error_hint(err, "a name becomes a directory and tables, so keep it plain, as in align-2");
    return error_set(err, "a campaign cannot be named '%s': %s", name, fault);
}

/* The program's rules, if it runs what a later word names. */
static const struct interpreter *find_launcher(const char *program)
{
    static const struct interpreter env = {"env", "", "uC", true};
    const struct interpreter *found = strcmp(program, env.name) ? interpreter_find(program) : &env;
    return found && found->takes_script ? found : NULL;
}

static bool is_assignment(const char *word)
{
    return word[strcspn(word, "=/")] == '=';
}

/* The position of the script among the interpreter's arguments, or `count` if it has none. */
static size_t script_position(const struct interpreter *interpreter, char **words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *word = words[i];
        if (*word != '-')
            return i;
        bool letters = word[1] && word[1] != '-' && strlen(word) <= 5;
        if (letters && strpbrk(word + 1, interpreter->code_flags))
            break;
        if (letters && strchr(interpreter->value_flags, word[strlen(word) - 1]))
            i++;
    }
    return count;
}

static const char *program_word(char **words, size_t count)
{
    const char *program = "";
    for (size_t i = 0; i < count;) {
        const char *word = words[i++];
        if (is_assignment(word))
            continue;
        if (strchr(path_base(word), '{'))
            break;
        program = path_base(word);
        const struct interpreter *interpreter = find_launcher(program);
        if (!interpreter)
            break;
        i += script_position(interpreter, words + i, count - i);
    }
    return program;
}

/* Good enough to find a program's name in: quotes are dropped, and operators end a word. */
static void split_shell_line(struct strvec *words, const char *line)
{
    static const char separators[] = " \t\r\n;&|()<>'\"";
    while (*(line += strspn(line, separators))) {
        size_t length = strcspn(line, separators);
        strvec_take(words, str_ndup(line, length));
        line += length;
    }
}

static void add_stem(struct strbuf *name, const char *word)
{
    for (; *word && name->length < STEM_MAX_BYTES; word++)
        if (isalnum((unsigned char)*word) || *word == '_' || (name->length && strchr(".-+", *word)))
            strbuf_putc(name, *word);
    if (!name->length)
        strbuf_puts(name, "command");
}

char *name_default(const struct spec *spec)
{
    AUTO(strvec_free) struct strvec words = {0};
    AUTO(strbuf_free) struct strbuf hashed = {0};
    if (spec->python) {
        size_t length = (size_t)(strrchr(spec->python, ':') - spec->python);
        strvec_take(&words, str_ndup(spec->python, length));
        strbuf_puts(&hashed, spec->python);
    } else if (spec->command.count == 1) {
        split_shell_line(&words, spec->command.items[0]);
    } else {
        strvec_extend(&words, &spec->command);
    }
    for (size_t i = 0; i < spec->command.count; i++)
        strbuf_add(&hashed, spec->command.items[i], strlen(spec->command.items[i]) + 1);

    struct strbuf name = {0};
    add_stem(&name, program_word(words.items, words.count));
    strbuf_printf(&name, "-%08x", (unsigned)XXH64(strbuf_text(&hashed), hashed.length, 0));
    return strbuf_take(&name);
}
