#include "command/shell_paths.h"

#include "command/shell_reader.h"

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

void shell_paths_add(struct shell_paths *paths, const struct shell_text *text, enum path_use use)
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

static bool is_gap(shell_unit unit)
{
    return unit > 0 && unit < 128 && strchr(" \t\n'\"(),;=:@<>|", unit);
}

static struct shell_text part_of(const struct shell_text *text, size_t start, size_t end)
{
    return (struct shell_text){text->units + start, end - start};
}

/* Within other text, a bare word is far more often code or an option's value than a file. */
static bool looks_like_path(const struct shell_text *part)
{
    for (size_t i = 0; i < part->count; i++)
        if (part->units[i] < 0 || part->units[i] == '.' || part->units[i] == '/')
            return part->units[0] != '-';
    return false;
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
    shell_paths_add(paths, &value, PATH_READ);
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
    if (at == count)
        return;
    shell_paths_add(paths, &words[at].text, PATH_PROGRAM);
    if (shell_text_is(&words[at].text, "tee"))
        add_tee(paths, words + at + 1, count - at - 1);
    for (size_t i = at + 1; i < count; i++) {
        if (words[i].is_glob && !shell_text_is(&words[i].text, "* ./*")) /* that takes in any log */
            shell_paths_add(paths, &words[i].text, PATH_GLOB);
        else if (!words[i].is_glob)
            add_argument(paths, &words[i].text);
        if (shell_text_is(&words[at].text,
                          "nice time env nohup srun mpirun mpiexec taskset timeout") &&
            words[i].text.count && words[i].text.units[0] != '-')
            shell_paths_add(paths, &words[i].text, PATH_PROGRAM);
    }
}

void shell_paths_free(struct shell_paths *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        shell_text_free(&paths->items[i].text);
    free(paths->items);
}
