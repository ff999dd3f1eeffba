#include "input/list.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <unistd.h>

#include "base/decode.h"
#include "base/show.h"
#include "input/fileid.h"
#include "input/piped.h"
#include "input/table.h"
#include "input/vary.h"
#include "os/file.h"

#define MAX_SOURCE_BYTES GIB
#define MAX_WORD_BYTES (100 * KIB) /* Linux takes 128 KiB in one argument */

static const char *source_name(const char *path)
{
    return str_equal(path, "-") ? "standard input" : path;
}

static bool read_source(const char *path, const char *what, struct strbuf *text, struct error *err)
{
    bool is_stdin = str_equal(path, "-");
    if (piped_get(path, text))
        return true;
    if (is_stdin && isatty(STDIN_FILENO)) {
        error_hint(err, "name files before '--', or give ::: WORD..., --list FILE or --table FILE");
        return error_set(err, "there are no inputs, and standard input is a terminal");
    }
    AUTO(fd_close) int fd = is_stdin ? -1 : open(path, O_RDONLY | O_CLOEXEC);
    if ((is_stdin || fd >= 0) &&
        fd_read_all(is_stdin ? STDIN_FILENO : fd, text, MAX_SOURCE_BYTES)) {
        piped_keep(path, text);
        return true;
    }
    if (errno == EFBIG)
        return error_set(err, "the %s '%s' is larger than the limit of 1 GiB", what,
                         source_name(path));
    return error_errno(err, "cannot read the %s '%s'", what, source_name(path));
}

static void add_word(struct tasklist *tasks, const char *word)
{
    tasklist_add(tasks,
                 &(struct task){.id = word, .input = word, .size_bytes = -1, .kind = TASK_WORD});
}

static bool split_words(struct strbuf *text, bool nul_separated, struct tasklist *tasks,
                        struct error *err)
{
    if (!text->length)
        return true;
    if (!nul_separated && strlen(text->data) < text->length) {
        error_hint(err, "if NUL bytes separate the words, as from find -print0, add -0");
        return error_set(err, "the list has a NUL byte");
    }
    char separator = nul_separated ? '\0' : strchr(text->data, '\n') ? '\n' : '\r';
    char *end = NULL;
    for (char *word = text->data; word < text->data + text->length; word = end + 1) {
        end = strchrnul(word, separator);
        if (end - word > MAX_WORD_BYTES)
            return error_set(err, "the word that starts '%.20s' is longer than the limit of %s",
                             word, show_bytes(MAX_WORD_BYTES).text);
        *end = '\0';
        for (char *last = end; !nul_separated && last > word && last[-1] == '\r'; last--)
            last[-1] = '\0';
        if (word[nul_separated ? 0 : strspn(word, " \t")])
            add_word(tasks, word);
    }
    return true;
}

static bool add_list(const struct spec *spec, const char *path, struct tasklist *tasks,
                     struct error *err)
{
    AUTO(strbuf_free) struct strbuf text = {0};
    if (!read_source(path, "list", &text, err))
        return false;
    if ((spec->nul_separated || decode_marked(&text, err)) &&
        split_words(&text, spec->nul_separated, tasks, err))
        return true;
    error_where(err, "in %s", source_name(path));
    return false;
}

static bool has_files_or_words(const struct spec *spec)
{
    return spec->inputs.count || spec->has_words || spec->words.count || spec->lists.count;
}

static bool add_table(const struct spec *spec, struct tasklist *tasks, struct error *err)
{
    if (has_files_or_words(spec)) {
        error_hint(err, "put the paths or words in a column of the table, or use --vary");
        return error_set(err, "--table cannot be combined with other inputs");
    }
    AUTO(strbuf_free) struct strbuf text = {0};
    if (!read_source(spec->table, "table", &text, err))
        return false;
    if (table_read(&text, spec->table, spec->table_columns, spec->id, tasks, err))
        return true;
    error_where(err, "in %s", source_name(spec->table));
    return false;
}

/* --vary can make tasks by itself, so it waits for standard input only if the command has a {}. */
static bool falls_back_on_stdin(const struct spec *spec)
{
    if (spec->table || spec->gather.count || has_files_or_words(spec))
        return false;
    for (size_t i = 0; i < spec->command.count; i++)
        for (const char *at = spec->command.items[i]; (at = strchr(at, '{')); at++)
            if (at[1 + strspn(at + 1, "./")] == '}' &&
                (at == spec->command.items[i] || at[-1] != '{'))
                return true;
    return !spec->vary.count;
}

bool list_reads_stdin(const struct spec *spec)
{
    return falls_back_on_stdin(spec) || str_equal(spec->table, "-") ||
           strvec_has(&spec->lists, "-");
}

static bool add_files_and_words(const struct spec *spec, own_entry_test *is_own,
                                struct tasklist *tasks, struct error *err)
{
    if (!files_list(spec, is_own, tasks, err))
        return false;
    for (size_t i = 0; i < spec->words.count; i++) {
        if (!spec->words.items[i][0])
            return error_set(err, "word %zu after ::: is empty, and a task needs an id", i + 1);
        add_word(tasks, spec->words.items[i]);
    }
    for (size_t i = 0; i < spec->lists.count; i++)
        if (!add_list(spec, spec->lists.items[i], tasks, err))
            return false;
    return !falls_back_on_stdin(spec) || add_list(spec, "-", tasks, err);
}

static bool refuse_empty(const struct spec *spec, struct error *err)
{
    if (spec->lists.count)
        return error_set(err, "there is no task: the list '%s' is empty",
                         source_name(spec->lists.items[0]));
    if (has_files_or_words(spec))
        return error_set(err, "there is no task: no word follows :::");
    error_hint(err, "name files before '--', or give ::: WORD..., --list FILE or --table FILE; "
                    "'snug exec' runs a command once");
    return error_set(err, "there is no task: no input was given, and standard input is empty");
}

bool list_tasks(const struct spec *spec, own_entry_test *is_own, struct tasklist *tasks,
                struct error *err)
{
    if (spec->table ? !add_table(spec, tasks, err) : !add_files_and_words(spec, is_own, tasks, err))
        return false;
    if (!tasks->count && (has_files_or_words(spec) || falls_back_on_stdin(spec)))
        return refuse_empty(spec, err);
    return !spec->vary.count || vary_tasks(&spec->vary, tasks, err);
}

static bool matches(const char *glob, const char *text)
{
    return text && (str_equal(glob, text) || fnmatch(glob, text, 0) == 0 ||
                    fnmatch(glob, path_base(text), 0) == 0);
}

static bool selects(const char *glob, const struct task *task)
{
    return matches(glob, task->id) || matches(glob, task->input) ||
           (str_starts(glob, "./") &&
            (str_equal(glob + 2, task->id) || fnmatch(glob + 2, task->id, 0) == 0));
}

bool list_selects(const struct spec *spec, const struct task *task)
{
    for (size_t i = 0; i < spec->only.count; i++)
        if (selects(spec->only.items[i], task))
            return true;
    return !spec->only.count;
}

bool list_check_only(const struct spec *spec, const struct tasklist *tasks, struct error *err)
{
    for (size_t i = 0; i < spec->only.count && tasks->count; i++) {
        size_t at = 0;
        while (at < tasks->count && !selects(spec->only.items[i], &tasks->items[at]))
            at++;
        if (at < tasks->count)
            continue;
        error_hint(err, "it is matched against ids, such as '%s'", tasks->items[0].id);
        return error_set(err, "--only '%s' matches no task of '%s'", spec->only.items[i],
                         spec->name);
    }
    return true;
}

char *list_file_id(const char *path)
{
    AUTO(fileid_base_free) struct fileid_base base = fileid_base_here();
    AUTO(str_free) char *clean = fileid_normalise(path);
    return str_dup(fileid_of(&base, clean));
}
