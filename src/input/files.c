#include "input/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "base/text.h"
#include "input/fileid.h"
#include "os/file.h"

enum { MAX_ALTERNATIVES = 1024 };

struct match {
    const char *path;
    int64_t size_bytes, mtime_ns;
    bool is_dir;
};

/* The search for one INPUT. */
struct file_search {
    const struct stat *run_dir; /* NULL while there is none */
    own_entry_test *is_own;     /* NULL unless that is the working directory */
    bool takes_dirs, only_dirs;
    struct strbuf path; /* where the walk stands: empty, or ending with a slash */
    struct match *matches;
    size_t count, dirs_passed;
    struct arena arena;
    struct error *err;
};

static bool walk(struct file_search *s, char *const *parts);

static void search_free(struct file_search *s)
{
    strbuf_free(&s->path);
    free(s->matches);
    arena_free(&s->arena);
}

static bool is_glob(const char *text)
{
    return strpbrk(text, "*?[\\");
}

static bool is_run_dir(const struct file_search *s, const struct stat *st)
{
    return s->run_dir && file_is_same(st, s->run_dir);
}

/* st is NULL for a broken link: its task fails in plain sight, where leaving it out would not. */
static void add_match(struct file_search *s, const char *path, const struct stat *st)
{
    bool is_dir = st && S_ISDIR(st->st_mode);
    s->dirs_passed += is_dir;
    if (is_dir ? !s->takes_dirs : s->only_dirs || (st && !S_ISREG(st->st_mode)))
        return;
    *ARRAY_PUSH(s->matches, s->count) = (struct match){
        .path = arena_dup(&s->arena, path),
        .size_bytes = st && !is_dir ? st->st_size : -1,
        .mtime_ns = st ? task_mtime_ns(st) : 0,
        .is_dir = is_dir,
    };
}

static bool is_absent(int code)
{
    return code == ENOENT || code == ENOTDIR || code == ELOOP;
}

/* s->path ends with the entry's name, and parts[0] has matched it. */
static bool visit(struct file_search *s, DIR *dir, const struct dirent *entry, char *const *parts)
{
    bool recurses = str_equal(parts[0], "**");
    if (parts[1] && entry->d_type == DT_REG)
        return true;
    struct stat st;
    bool found = fstatat(dirfd(dir), entry->d_name, &st, recurses ? AT_SYMLINK_NOFOLLOW : 0) == 0;
    if (!found && !is_absent(errno))
        return error_errno(s->err, "cannot examine '%s'", s->path.data);
    if (found ? is_run_dir(s, &st) : entry->d_type == DT_REG)
        return true;
    if (!parts[1])
        add_match(s, s->path.data, found ? &st : NULL);
    if (!parts[1] || !found || !S_ISDIR(st.st_mode))
        return true;
    strbuf_putc(&s->path, '/');
    return walk(s, recurses ? parts : parts + 1);
}

static bool walk_entries(struct file_search *s, char *const *parts)
{
    size_t length = s->path.length;
    AUTO(dir_close) DIR *dir = opendir(length ? s->path.data : ".");
    if (!dir && is_absent(errno))
        return true;
    const struct dirent *entry = NULL;
    while (dir && (entry = dir_next(dir))) {
        const char *name = entry->d_name;
        if (fnmatch(parts[0], name, FNM_PERIOD) != 0 ||
            (!length && s->is_own && s->is_own(".", name)))
            continue;
        strbuf_puts(&s->path, name);
        if (!visit(s, dir, entry, parts))
            return false;
        strbuf_resize(&s->path, length);
    }
    return !errno ||
           error_errno(s->err, "cannot list the directory '%s'", length ? s->path.data : ".");
}

/* Matches the components `parts`, of which the last is never "**", beneath s->path. */
static bool walk(struct file_search *s, char *const *parts)
{
    size_t length = s->path.length;
    if (!parts[0])
        return true;
    if (is_glob(parts[0]))
        return (!str_equal(parts[0], "**") || walk(s, parts + 1)) && walk_entries(s, parts);

    struct stat st;
    strbuf_printf(&s->path, "%s%s", parts[0], parts[1] ? "/" : "");
    if (parts[1] && !walk(s, parts + 1))
        return false;
    if (!parts[1] && stat(s->path.data, &st) == 0)
        add_match(s, s->path.data, &st);
    strbuf_resize(&s->path, length);
    return true;
}

static bool match_glob(struct file_search *s, const char *pattern)
{
    AUTO(str_free) char *clean = fileid_normalise(pattern);
    AUTO(strvec_free) struct strvec written = {0};
    AUTO(strvec_free) struct strvec parts = {0};
    strvec_split(&written, clean, '/');
    for (size_t i = 0; i < written.count; i++)
        if (!i || !str_equal(written.items[i], "**") || !str_equal(written.items[i - 1], "**"))
            strvec_push(&parts, written.items[i]);
    bool names_dirs = str_ends(pattern, "/");
    s->only_dirs = names_dirs && s->takes_dirs;
    if (!parts.count || str_equal(path_base(clean), "**") || (names_dirs && !s->takes_dirs))
        strvec_push(&parts, "*");
    return walk(s, parts.items);
}

/* Appends the patterns that the braces of *.{fa,fasta} stand for. */
static void expand_braces(const char *pattern, struct strvec *out)
{
    const char *close = strchr(pattern, '}');
    const char *open = close ? memrchr(pattern, '{', (size_t)(close - pattern)) : NULL;
    if (!open || !memchr(open, ',', (size_t)(close - open))) {
        strvec_push(out, pattern);
        return;
    }
    for (const char *at = open; at < close && out->count <= MAX_ALTERNATIVES;) {
        int length = (int)strcspn(++at, ",}");
        AUTO(str_free)
        char *one = str_printf("%.*s%.*s%s", (int)(open - pattern), pattern, length, at, close + 1);
        expand_braces(one, out);
        at += length;
    }
}

static void suggest_neighbour(const char *input, struct error *err)
{
    AUTO(str_free) char *parent = path_dir(input);
    AUTO(dir_close) DIR *dir = opendir(parent);
    AUTO(str_free) char *best = NULL;
    struct nearest search = {.typed = path_base(input)};
    for (const struct dirent *entry = NULL; dir && (entry = readdir(dir));) {
        nearest_offer(&search, entry->d_name);
        if (search.best == entry->d_name)
            str_set(&best, str_dup(entry->d_name));
        search.best = best;
    }
    if (best)
        error_hint(err, "did you mean '%.*s%s'?", (int)(search.typed - input), input, best);
    else
        error_hint(err, "words that are not files go after the command, as in ::: A B C");
}

static bool match_pattern(struct file_search *s, const char *input, const char *path)
{
    AUTO(strvec_free) struct strvec patterns = {0};
    expand_braces(path, &patterns);
    if (patterns.count > MAX_ALTERNATIVES)
        return error_set(s->err, "the braces in '%s' stand for more than %d patterns", input,
                         MAX_ALTERNATIVES);
    if (patterns.count == 1 && !is_glob(path)) {
        suggest_neighbour(input, s->err);
        return error_set(s->err, "the input '%s' does not exist", input);
    }
    for (size_t i = 0; i < patterns.count; i++)
        if (!match_glob(s, patterns.items[i]))
            return false;
    if (s->count)
        return true;
    if (s->dirs_passed)
        error_hint(s->err, "it matches only directories: add --dirs to make a task of each");
    return error_set(s->err, "the input '%s' matches no file", input);
}

static bool match_directory(struct file_search *s, const char *input, const char *path)
{
    if (!str_equal(path, "."))
        strbuf_printf(&s->path, "%s%s", path, str_ends(path, "/") ? "" : "/");
    if (!walk(s, (char *[]){"*", NULL}))
        return false;
    if (s->count)
        return true;
    if (s->dirs_passed)
        error_hint(s->err, "'%s**' takes the files beneath it; --dirs '%s*/' takes its directories",
                   strbuf_text(&s->path), strbuf_text(&s->path));
    return error_set(s->err, "there is no file in the directory '%s'", input);
}

/* A name that exists is never a pattern, whatever it holds. */
static bool match_input(struct file_search *s, const char *input)
{
    struct stat st;
    const char *home = getenv("HOME");
    bool from_home = home && str_starts(input, "~/") && lstat("~", &st) != 0;
    AUTO(str_free) char *path = from_home ? path_join(home, input + 2) : str_dup(input);
    if (stat(path, &st) != 0) {
        if (!is_absent(errno) && errno != ENAMETOOLONG)
            return error_errno(s->err, "cannot examine the input '%s'", input);
        if (lstat(path, &st) == 0)
            return error_set(s->err, "the input '%s' is a broken link", input);
        return match_pattern(s, input, path);
    }
    AUTO(str_free) char *clean = fileid_normalise(path);
    if (S_ISDIR(st.st_mode) && !s->takes_dirs)
        return match_directory(s, input, clean);
    add_match(s, clean, &st);
    if (s->count)
        return true;
    error_hint(s->err, "to make a task of each line in it, use --list");
    return error_set(s->err, "the input '%s' is neither a file nor a directory", input);
}

static int compare_matches(const void *a, const void *b)
{
    return strcmp(((const struct match *)a)->path, ((const struct match *)b)->path);
}

static void add_task(struct tasklist *tasks, const struct fileid_base *base,
                     const struct match *match)
{
    AUTO(str_free) char *tidied = strstr(match->path, "/..") ? fileid_normalise(match->path) : NULL;
    const char *path = tidied ? tidied : match->path;
    AUTO(str_free) char *shielded = path[0] == '-' ? path_join(".", path) : NULL;
    tasklist_add(tasks, &(struct task){.id = fileid_of(base, path),
                                       .input = shielded ? shielded : path,
                                       .size_bytes = match->size_bytes,
                                       .mtime_ns = match->mtime_ns,
                                       .kind = match->is_dir ? TASK_DIR : TASK_FILE});
}

bool files_list(const struct spec *spec, own_entry_test *is_own, struct tasklist *tasks,
                struct error *err)
{
    AUTO(fileid_base_free) struct fileid_base base = fileid_base_here();
    struct stat run_dir, here;
    bool has_run_dir = spec->dir && stat(spec->dir, &run_dir) == 0;
    for (size_t i = 0; i < spec->inputs.count; i++) {
        AUTO(search_free)
        struct file_search s = {
            .run_dir = has_run_dir ? &run_dir : NULL, .takes_dirs = spec->dirs, .err = err};
        s.is_own = stat(".", &here) == 0 && is_run_dir(&s, &here) ? is_own : NULL;
        if (!match_input(&s, spec->inputs.items[i]))
            return false;
        qsort(s.matches, s.count, sizeof *s.matches, compare_matches);
        if (s.count > tasks->count)
            map_reserve(&tasks->index, tasks->count + s.count);
        for (size_t k = 0; k < s.count; k++)
            add_task(tasks, &base, &s.matches[k]);
    }
    return true;
}
