#include "command/shell_paths.h"

#include <limits.h>

#include "command/shell_reader.h"
#include "os/file.h"

enum { MAX_BRACE_WORDS = 1000 };

static bool has_unit(const struct shell_text *text, shell_unit unit)
{
    for (size_t i = 0; i < text->count; i++)
        if (text->units[i] == unit)
            return true;
    return false;
}

static bool is_known(const struct shell_paths *paths, const struct shell_text *text,
                     enum path_use use)
{
    for (const struct shell_path *path = paths->items; path < paths->items + paths->count; path++)
        if (path->use == use && path->text.count == text->count &&
            (!text->count ||
             memcmp(path->text.units, text->units, text->count * sizeof(shell_unit)) == 0))
            return true;
    return false;
}

static void add_path(struct shell_paths *paths, const struct shell_text *text, enum path_use use)
{
    bool is_unknown = has_unit(text, SHELL_EXPANSION) || has_unit(text, SHELL_ESCAPE);
    if (!text->count || (is_unknown && use != PATH_APPEND))
        return;
    struct shell_text copy = {0};
    bool from_home =
        text->count > 1 && text->units[0] == '~' && text->units[1] == '/' && getenv("HOME");
    if (from_home && !is_unknown)
        shell_text_puts(&copy, getenv("HOME"));
    for (size_t i = from_home; i < text->count && !is_unknown; i++)
        shell_text_add(&copy, text->units[i]);
    if (is_known(paths, &copy, use))
        shell_text_free(&copy);
    else
        *ARRAY_PUSH(paths->items, paths->count) = (struct shell_path){copy, use};
}

static void add_units(struct shell_text *to, const struct shell_text *from, size_t start,
                      size_t end)
{
    for (size_t i = start; i < end; i++)
        shell_text_add(to, from->units[i]);
}

static struct shell_text part_of(const struct shell_text *text, size_t start, size_t end)
{
    return (struct shell_text){text->units + start, end - start};
}

static struct shell_text without_unknown_folder(const struct shell_text *text)
{
    for (size_t end = text->count; end > 1; end--)
        if (text->units[end - 2] == SHELL_EXPANSION && text->units[end - 1] == '/')
            return part_of(text, end, text->count);
    return *text;
}

/* After a cd a path counts from both places, since the cd may have been in a subshell. A target
 * that starts with a placeholder is most often in {out}. */
void shell_paths_add(struct shell_paths *paths, const struct shell_text *text, enum path_use use)
{
    struct shell_text known = paths->of_file ? without_unknown_folder(text) : *text;
    AUTO(shell_text_free) struct shell_text relative = {0};
    if (known.count < text->count && use == PATH_PROGRAM) /* it is not looked for on PATH */
        shell_text_puts(&relative, "./");
    add_units(&relative, &known, 0, known.count);
    add_path(paths, &relative, use);
    if (!paths->dir.count || !text->count || text->units[0] == '/' || text->units[0] == '~' ||
        (use == PATH_PROGRAM && !has_unit(text, '/')) || (use >= PATH_WRITE && text->units[0] < 0))
        return;
    AUTO(shell_text_free) struct shell_text beneath = {0};
    bool starts_here = text->count > 2 && text->units[0] == '.' && text->units[1] == '/';
    add_units(&beneath, &paths->dir, 0, paths->dir.count);
    if (beneath.units[beneath.count - 1] != '/')
        shell_text_add(&beneath, '/');
    add_units(&beneath, text, starts_here ? 2 : 0, text->count);
    add_path(paths, &beneath, use);
}

static bool is_gap(shell_unit unit)
{
    return unit > 0 && unit < 128 && strchr(" \t\n'\"(),;=:@<>|", unit);
}

/* Within other text, a bare word is far more often code or an option's value than a file. */
static bool looks_like_path(const struct shell_text *part)
{
    for (size_t i = 0; i < part->count; i++)
        if (part->units[i] < 0 || part->units[i] == '.' || part->units[i] == '/')
            return part->units[0] != '-';
    return false;
}

static void add_python_dirs(struct shell_paths *paths, const struct shell_text *list)
{
    for (size_t start = 0, end = 0; start < list->count; start = ++end) {
        while (end < list->count && list->units[end] != ':')
            end++;
        struct shell_text dir = part_of(list, start, end);
        shell_paths_add(paths, &dir, PATH_PYTHON_DIR);
    }
}

/* The word, what follows its first = or its short option, and its parts, as in a.fq,b.fq. */
static void add_argument(struct shell_paths *paths, const struct shell_text *word)
{
    size_t equals = 0;
    while (equals < word->count && word->units[equals] != '=')
        equals++;
    if (word->count && word->units[0] != '-')
        shell_paths_add(paths, word, PATH_READ);
    struct shell_text value =
        equals < word->count ? part_of(word, equals + 1, word->count) : (struct shell_text){0};
    struct shell_text name = part_of(word, 0, equals);
    shell_paths_add(paths, &value, PATH_READ);
    if (shell_text_is(&name, "PYTHONPATH"))
        add_python_dirs(paths, &value);
    if (word->count > 2 && word->units[0] == '-' && word->units[1] != '-') {
        value = part_of(word, 2, word->count);
        if (looks_like_path(&value))
            shell_paths_add(paths, &value, PATH_READ);
    }
    for (size_t start = 0, end = 0; start < word->count; start = ++end) {
        while (end < word->count && !is_gap(word->units[end]))
            end++;
        struct shell_text part = part_of(word, start, end);
        if (looks_like_path(&part))
            shell_paths_add(paths, &part, PATH_READ);
    }
}

/* What may stand for the text between a pair of braces: a,b or 1..22. Empty if it is neither. */
static void list_choices(const struct shell_text *inside, struct shell_text **choices,
                         size_t *count)
{
    AUTO(str_free) char *text = shell_text_outline(inside);
    char *dots, *rest = NULL;
    long first = strtol(text, &dots, 10);
    long last = dots > text && str_starts(dots, "..") ? strtol(dots + 2, &rest, 10) : -1;
    for (long n = first; rest && !*rest && n < last + (last < LONG_MAX) && *count < MAX_BRACE_WORDS;
         n++) {
        AUTO(str_free) char *number = str_printf("%0*ld", *text == '0' ? (int)(dots - text) : 0, n);
        shell_text_puts(ARRAY_PUSH(*choices, *count), number);
    }
    for (size_t start = 0; strchr(text, ',') && start <= inside->count;) {
        size_t end = start + strcspn(text + start, ",");
        add_units(ARRAY_PUSH(*choices, *count), inside, start, end);
        start = end + 1;
    }
}

/* Each word that bash makes of one such as s_R{1,2}.fq. `room` is how many more may be made. */
static void add_expansions(struct shell_paths *paths, const struct shell_text *word, size_t *room)
{
    AUTO(str_free) char *text = shell_text_outline(word);
    AUTO(ptr_free) struct shell_text *choices = NULL;
    size_t count = 0, open = 0, close = 0;
    for (; !count && close < word->count; close++) {
        open = text[close] == '{' ? close : open;
        struct shell_text inside = part_of(word, MIN(open + 1, close), close);
        if (text[close] == '}' && text[open] == '{')
            list_choices(&inside, &choices, &count);
    }
    if (!count) {
        add_argument(paths, word);
        --*room;
    }
    for (size_t i = 0; i < count; i++) {
        AUTO(shell_text_free) struct shell_text made = {0};
        add_units(&made, word, 0, open);
        add_units(&made, &choices[i], 0, choices[i].count);
        add_units(&made, word, close, word->count);
        if (*room)
            add_expansions(paths, &made, room);
        shell_text_free(&choices[i]);
    }
}

/* The files that `python -m a.b` may run: a/__init__.py, a/b.py, a/b/__main__.py and the like. */
static void add_python_module(struct shell_paths *paths, const struct shell_text *name)
{
    static const char *const endings[] = {"/__init__.py", ".py", "/__main__.py"};
    for (size_t end = 1; end <= name->count; end++) {
        size_t count = end == name->count ? ARRAY_LEN(endings) : name->units[end] == '.';
        for (size_t i = 0; i < count; i++) {
            AUTO(shell_text_free) struct shell_text path = {0};
            for (size_t k = 0; k < end; k++)
                shell_text_add(&path, name->units[k] == '.' ? '/' : name->units[k]);
            shell_text_puts(&path, endings[i]);
            shell_paths_add(paths, &path, PATH_READ);
        }
    }
}

/* The code of `python -c`, or the imports that `python -m` amounts to. */
static void add_python_code(struct shell_paths *paths, const struct shell_text *word,
                            bool is_module)
{
    AUTO(str_free) char *text = shell_text_outline(word);
    AUTO(shell_text_free) struct shell_text code = {0};
    shell_text_puts(&code, is_module ? "import " : "");
    shell_text_puts(&code, text);
    shell_text_puts(&code, is_module ? ".__main__" : "");
    add_path(paths, &paths->dir, PATH_PYTHON_DIR);
    add_path(paths, &code, PATH_PYTHON_CODE);
}

static bool is_python(const struct shell_word *word)
{
    AUTO(str_free) char *text = shell_text_outline(&word->text);
    return str_starts(path_base(text), "python");
}

static void add_tee(struct shell_paths *paths, const struct shell_word *words, size_t count)
{
    enum path_use use = PATH_WRITE;
    for (size_t i = 0; i < count; i++)
        use = shell_text_is(&words[i].text, "-a --append") ? PATH_APPEND : use;
    for (size_t i = 0; i < count; i++)
        if (words[i].text.count && words[i].text.units[0] != '-')
            shell_paths_add(paths, &words[i].text, use);
}

void shell_paths_add_command(struct shell_paths *paths, const struct shell_word *words,
                             size_t count)
{
    size_t at = shell_count_keywords(words, count);
    for (; at < count && has_unit(&words[at].text, '='); at++)
        add_argument(paths, &words[at].text);
    if (at == count || (paths->of_file && shell_text_is(&words[at].text, "echo printf")))
        return;
    if (shell_text_is(&words[at].text, "source .") && at + 1 < count)
        shell_paths_add(paths, &words[at + 1].text, PATH_SOURCED);
    shell_paths_add(paths, &words[at].text, PATH_PROGRAM);
    if (shell_text_is(&words[at].text, "tee"))
        add_tee(paths, words + at + 1, count - at - 1);
    bool runs_python = false;
    for (size_t i = at + 1; i < count; i++) {
        runs_python |= is_python(&words[i - 1]);
        bool is_module = runs_python && shell_text_is(&words[i - 1].text, "-m");
        if (is_module) /* its name may have a placeholder */
            add_python_module(paths, &words[i].text);
        if (is_module || (runs_python && shell_text_is(&words[i - 1].text, "-c -uc -Bc")))
            add_python_code(paths, &words[i].text, is_module);
        if (words[i].is_glob && !shell_text_is(&words[i].text, "* ./*")) /* that takes in any log */
            shell_paths_add(paths, &words[i].text, PATH_GLOB);
        else if (words[i].has_braces)
            add_expansions(paths, &words[i].text, &(size_t){MAX_BRACE_WORDS});
        else if (!words[i].is_glob)
            add_argument(paths, &words[i].text);
        if (shell_text_is(&words[at].text,
                          "nice time env nohup srun mpirun mpiexec taskset timeout") &&
            words[i].text.count && words[i].text.units[0] != '-')
            shell_paths_add(paths, &words[i].text, PATH_PROGRAM);
    }
    if (shell_text_is(&words[at].text, "cd pushd") && at + 1 < count) {
        shell_text_free(&paths->dir);
        paths->dir = (struct shell_text){0};
        add_units(&paths->dir, &words[count - 1].text, 0, words[count - 1].text.count);
    }
}

void shell_paths_free(struct shell_paths *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        shell_text_free(&paths->items[i].text);
    free(paths->items);
    shell_text_free(&paths->dir);
}
