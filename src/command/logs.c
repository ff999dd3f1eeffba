#include "command/logs.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <time.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/compare.h"
#include "command/shell_split.h"
#include "diagnose/diagnose.h"
#include "os/file.h"

enum {
    MAX_FILES = 8,      /* the latest so many are read */
    MAX_ENTRIES = 2000, /* of {out} are looked at, */
    MAX_DEPTH = 3,      /* down to this level */
    MARK_BYTES = 256,
};

struct log_names {
    struct log_name {
        struct template *path;
        bool is_output;  /* see struct log_file */
        bool is_emptied; /* by `>`, so that none of it is older than the attempt */
    } * items;
    size_t count;
    bool cd_out;
};

struct candidate {
    char *path;
    bool is_output, is_emptied;
    struct stat before, after; /* `before` is zeroed if it was not there */
    uint64_t mark;             /* a hash of the last bytes that it had before */
};

struct logs {
    char *out; /* or NULL */
    struct candidate *candidates;
    size_t count;
    struct log_file files[MAX_FILES];
    size_t file_count;
};

static bool looks_like_log(const char *path)
{
    static const char *const shapes[] = {
        "log", "log[._-]*", "*[._-]log", "*[._-]log.*", "logfile*", "*.err",
        "err", "err.*",     "error*",    "*stderr*",    "*.e",
    };
    for (size_t i = 0; i < ARRAY_LEN(shapes); i++)
        if (fnmatch(shapes[i], path_base(path), FNM_CASEFOLD) == 0)
            return true;
    return false;
}

struct scanner {
    struct log_names *names;
    const struct template_options *options;
    bool runs_alone; /* so a file that all tasks write to has only this one's latest lines */
};

static void add_name(const struct scanner *scanner, const char *word, struct log_name name)
{
    AUTO(error_clear) struct error ignored = {0};
    if (!*word || str_starts(word, "/dev/"))
        return;
    AUTO(template_free)
    struct template *path = template_compile_value(word, scanner->options, &ignored);
    if (!path)
        return;
    bool is_own = template_mentions_input(path) || template_uses_row(path) ||
                  template_uses(path, "out") || (scanner->names->cd_out && word[0] != '/');
    if (!is_own && !scanner->runs_alone)
        return;
    name.path = STEAL(path);
    *ARRAY_PUSH(scanner->names->items, scanner->names->count) = name;
}

/* Adds the targets of redirections, words that look like a log's name, and the files of --log
 * options and of `tee`. A wrong guess names a file that the attempt does not write, and so is
 * never read. */
static void add_names(const struct scanner *scanner, const struct strvec *command)
{
    AUTO(split_command_free) struct split_command split = shell_split(command);
    bool merges = split.merges_errors, after_option = false;
    for (size_t i = 0; i < split.count; i++) {
        const struct split_word *word = &split.words[i];
        const char *text = word->text, *value = strchr(text, '=') ? strchr(text, '=') + 1 : text;
        bool is_log_option = str_starts(text, "--log") || str_starts(text, "-log");
        bool is_output = !word->takes_errors && !merges && !looks_like_log(text);
        if (word->arrows)
            add_name(scanner, text,
                     (struct log_name){.is_output = is_output, .is_emptied = word->arrows == 1});
        else if (*value != '-' && (looks_like_log(value) || after_option || is_log_option))
            add_name(scanner, value, (struct log_name){0});
        after_option = (is_log_option && value == text) || (merges && str_equal(text, "tee")) ||
                       (after_option && *text == '-' && merges);
    }
}

struct log_names *log_names_compile(const struct spec *spec, size_t task_count,
                                    const struct template_options *options)
{
    struct log_names *names = xcalloc(1, sizeof *names);
    names->cd_out = spec->cd_out;
    bool one_at_a_time = task_count == 1 || spec->jobs == 0 || spec->jobs == 1;
    struct scanner scanner = {names, options,
                              one_at_a_time && spec->on == ON_LOCAL && spec->shard.count <= 1};
    if (!spec->worker)
        add_names(&scanner, &spec->command);
    return names;
}

void log_names_free(struct log_names *names)
{
    for (size_t i = 0; names && i < names->count; i++)
        template_free(&names->items[i].path);
    free(names ? names->items : NULL);
    free(names);
}

static void read_range(const char *path, off_t from, off_t to, struct strbuf *bytes)
{
    AUTO(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    strbuf_reserve(bytes, (size_t)(to - from));
    ssize_t got = fd < 0 ? 0 : pread(fd, bytes->data, (size_t)(to - from), from);
    bytes->length = (size_t)MAX(got, 0);
    bytes->data[bytes->length] = '\0';
}

static uint64_t mark_of(const char *path, off_t end)
{
    AUTO(strbuf_free) struct strbuf bytes = {0};
    read_range(path, MAX(end - MARK_BYTES, 0), end, &bytes);
    return XXH3_64bits(bytes.data, bytes.length);
}

/* Takes the path. NULL if it is there already. */
static struct candidate *add_candidate(struct logs *logs, char *path)
{
    for (size_t i = 0; i < logs->count; i++) {
        if (str_equal(logs->candidates[i].path, path)) {
            free(path);
            return NULL;
        }
    }
    struct candidate *candidate = ARRAY_PUSH(logs->candidates, logs->count);
    *candidate = (struct candidate){.path = path};
    return candidate;
}

/* A file that was written in this tick of the file system's clock could be written again, with the
 * same size, and look untouched. If the command empties it, it is taken as new. */
static void note_contents(struct candidate *file)
{
    struct stat st;
    struct timespec now;
    if (stat(file->path, &st) != 0 || !S_ISREG(st.st_mode))
        return;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    bool is_this_tick = st.st_mtim.tv_sec == now.tv_sec &&
                        (!st.st_mtim.tv_nsec || st.st_mtim.tv_nsec == now.tv_nsec);
    if (!file->is_emptied)
        file->mark = mark_of(file->path, st.st_size);
    if (!file->is_emptied || !is_this_tick)
        file->before = st;
}

struct logs *logs_open(const struct log_names *names, const struct template_values *values)
{
    if (!names->count && !values->out)
        return NULL;
    struct logs *logs = xcalloc(1, sizeof *logs);
    logs->out = str_dup(values->out);
    for (const struct log_name *name = names->items; name && name < names->items + names->count;
         name++) {
        AUTO(error_clear) struct error ignored = {0};
        AUTO(str_free) char *path = template_expand_value(name->path, values, &ignored);
        if (path && names->cd_out)
            str_set(&path, path_join(values->out, path));
        struct candidate *file = path ? add_candidate(logs, STEAL(path)) : NULL;
        if (!file)
            continue;
        file->is_output = name->is_output;
        file->is_emptied = name->is_emptied;
        if (!logs->out || !str_starts(file->path, logs->out))
            note_contents(file);
    }
    return logs;
}

/* Many programs write their standard output to NAME.out. */
static void search_directory(struct logs *logs, const char *path, int depth, size_t *entries_left)
{
    AUTO(dir_close) DIR *dir = opendir(path);
    for (struct dirent *entry; dir && *entries_left && (entry = readdir(dir)); --*entries_left) {
        if (entry->d_name[0] == '.')
            continue;
        AUTO(str_free) char *inner = path_join(path, entry->d_name);
        bool is_log = looks_like_log(inner) || str_equal(path_base(path), "logs");
        if ((entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) && depth < MAX_DEPTH) {
            size_t inner_left = *entries_left / 2;
            *entries_left -= inner_left;
            search_directory(logs, inner, depth + 1, &inner_left);
            *entries_left += inner_left;
        }
        if (entry->d_type == DT_LNK || !(is_log || str_ends(inner, ".out")))
            continue;
        struct candidate *file = add_candidate(logs, STEAL(inner));
        if (file)
            file->is_output = !is_log;
    }
}

static int compare_times(struct timespec a, struct timespec b)
{
    return a.tv_sec != b.tv_sec ? COMPARE(a.tv_sec, b.tv_sec) : COMPARE(a.tv_nsec, b.tv_nsec);
}

static int latest_first(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return compare_times(b->after.st_mtim, a->after.st_mtim) ?: strcmp(a->path, b->path);
}

/* The offset at which what this attempt wrote begins; the file's size if it wrote nothing. */
static off_t start_of_news(const struct candidate *file)
{
    const struct stat *before = &file->before, *after = &file->after;
    if (!file_is_same(before, after))
        return 0;
    if (after->st_size == before->st_size)
        return compare_times(before->st_mtim, after->st_mtim) ? 0 : after->st_size;
    bool was_appended_to = !file->is_emptied && after->st_size > before->st_size &&
                           mark_of(file->path, before->st_size) == file->mark;
    return was_appended_to ? before->st_size : 0;
}

static void read_candidate(struct logs *logs, const struct candidate *file)
{
    off_t end = file->after.st_size;
    if (!S_ISREG(file->after.st_mode))
        return;
    off_t start = start_of_news(file);
    AUTO(strbuf_free) struct strbuf tail = {0};
    read_range(file->path, MAX(start, end - DIAGNOSE_TAIL_BYTES), end, &tail);
    if (!tail.length || (file->is_output && memchr(tail.data, '\0', tail.length)))
        return;
    bool in_out = logs->out && str_starts(file->path, logs->out);
    char *shown =
        in_out ? str_printf("{out}%s", file->path + strlen(logs->out)) : str_dup(file->path);
    logs->files[logs->file_count++] = (struct log_file){shown, tail, file->is_output};
    tail = (struct strbuf){0};
}

void logs_read(struct logs *logs, struct evidence *evidence)
{
    if (!logs)
        return;
    if (!logs->file_count) {
        size_t entries_left = MAX_ENTRIES;
        if (logs->out)
            search_directory(logs, logs->out, 1, &entries_left);
        for (size_t i = 0; i < logs->count; i++)
            if (stat(logs->candidates[i].path, &logs->candidates[i].after) != 0)
                logs->candidates[i].after = (struct stat){0};
        if (logs->count)
            qsort(logs->candidates, logs->count, sizeof *logs->candidates, latest_first);
        for (size_t i = 0; i < logs->count && logs->file_count < MAX_FILES; i++)
            read_candidate(logs, &logs->candidates[i]);
    }
    evidence->files = logs->files;
    evidence->file_count = logs->file_count;
}

void logs_close(struct logs *logs)
{
    if (!logs)
        return;
    for (size_t i = 0; i < logs->count; i++)
        free(logs->candidates[i].path);
    for (size_t i = 0; i < logs->file_count; i++) {
        free(logs->files[i].path);
        strbuf_free(&logs->files[i].tail);
    }
    free(logs->candidates);
    free(logs->out);
    free(logs);
}
