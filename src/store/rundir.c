#include "store/rundir.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <xxhash.h>

#include "base/compare.h"
#include "os/safe_path.h"
#include "store/record.h"

struct rundir {
    char *dir, *name, *root;
    int fd;
    bool is_on_nfs;
    bool had_no_attempts;
};

bool rundir_error(struct error *err, const char *verb, const char *root, const char *path)
{
    int code = errno;
    AUTO(str_free) char *whole = path ? path_join(root, path) : str_dup(root);
    errno = code;
    if (code == ELOOP) {
        error_write_what(err, "cannot %s '%s': it, or a folder above it, is a symbolic link", verb,
                         whole);
        error_hint(err, "snug follows no link inside a run directory; remove the link, or give "
                        "the real place with -d");
    } else {
        error_write_errno(err, "cannot %s '%s'", verb, whole);
    }
    if (code == ENOSPC || code == EDQUOT || code == EFBIG)
        error_hint(err,
                   "free some space; 'snug resume', or the same command, then goes on from here");
    err->code = code;
    return false;
}

bool rundir_attach(struct rundir *rundir, bool create, struct error *err)
{
    if (rundir->fd >= 0)
        return true;
    if (create && !file_make_dirs(rundir->dir, err))
        return false;
    AUTO(fd_close) int dir = open(rundir->dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    rundir->fd = dir < 0 ? -1 : safe_dir(dir, rundir->name, create);
    struct statfs where;
    rundir->is_on_nfs =
        rundir->fd >= 0 && fstatfs(rundir->fd, &where) == 0 && where.f_type == NFS_SUPER_MAGIC;
    if (rundir->fd < 0 ? errno == ENOENT && !create : !create || safe_sync(dir))
        return true;
    return rundir_error(err, create ? "create" : "read", rundir->root, NULL);
}

struct rundir *rundir_open(const char *dir, const char *name, struct error *err)
{
    if (!*name || strchr(name, '/') || str_equal(name, ".") || str_equal(name, "..")) {
        error_write_what(err, "'%s' cannot be the name of a campaign", name);
        error_hint(err, "a campaign's name is that of one folder in the run directory");
        return NULL;
    }
    struct rundir *rundir = xmalloc(sizeof *rundir);
    *rundir = (struct rundir){str_dup(dir), str_dup(name), path_join(dir, name), .fd = -1};
    if (!rundir_attach(rundir, false, err))
        rundir_close(STEAL(rundir));
    return rundir;
}

void rundir_close(struct rundir *rundir)
{
    if (!rundir)
        return;
    fd_close(&rundir->fd);
    free(rundir->dir);
    free(rundir->name);
    free(rundir->root);
    free(rundir);
}

int rundir_fd(const struct rundir *rundir)
{
    return rundir->fd;
}

const char *rundir_root(const struct rundir *rundir)
{
    return rundir->root;
}

bool rundir_is_on_nfs(const struct rundir *rundir)
{
    return rundir->is_on_nfs;
}

void rundir_look_for_attempts(struct rundir *rundir)
{
    rundir->had_no_attempts = !safe_has(rundir->fd, "attempts");
}

bool rundir_had_no_attempts(const struct rundir *rundir)
{
    return rundir->had_no_attempts;
}

static const char *read_number(const char *text, uint64_t *number)
{
    char *end = NULL;
    *number = *text >= '1' && *text <= '9' ? strtoull(text, &end, 10) : 0;
    return *number < UINT32_MAX ? end : NULL;
}

/* k in the high half and m in the low, or 0 for what is not a journal's name. */
static uint64_t parse_name(const char *name)
{
    uint64_t run_number, job = 0;
    const char *rest = read_number(name, &run_number);
    if (rest && *rest == '.' && !str_equal(rest, ".jsonl"))
        rest = read_number(rest + 1, &job);
    return str_equal(rest, ".jsonl") ? run_number << 32 | job : 0;
}

bool rundir_list_journals(int campaign_fd, uint64_t **journals, size_t *count)
{
    AUTO(fd_close) int dir = safe_dir(campaign_fd, "journal", false);
    AUTO(strvec_free) struct strvec names = {0};
    if (dir < 0 || !safe_list(dir, &names))
        return errno == ENOENT;
    for (size_t i = 0; i < names.count; i++) {
        uint64_t numbers = parse_name(names.items[i]);
        if (numbers)
            *ARRAY_PUSH(*journals, *count) = numbers;
    }
    if (*count)
        qsort(*journals, *count, sizeof **journals, compare_uint64);
    return true;
}

bool rundir_read_header(int campaign_fd, uint32_t run_number, struct event *event,
                        struct arena *arena)
{
    AUTO(str_free) char *path = str_printf("journal/%u.jsonl", run_number);
    AUTO(fd_close) int fd = safe_file(campaign_fd, path, O_RDONLY, 0);
    AUTO(lines_free) struct lines lines = {.fd = fd};
    struct line line;
    *event = (struct event){0};
    if (fd >= 0 && lines_next(&lines, &line)) {
        line.text = arena_dup(arena, line.text);
        if (!record_read(&line, event, false, arena) || event->kind != EVENT_HEADER)
            *event = (struct event){0};
    }
    return fd >= 0;
}

struct listed_campaign {
    const char *name;
    double first_s, last_s;
};

static double claimed_at_s(int campaign_fd, uint64_t journal)
{
    AUTO(arena_free) struct arena arena = {0};
    struct event header;
    rundir_read_header(campaign_fd, (uint32_t)(journal >> 32), &header, &arena);
    return header.at_s;
}

/* Whether the entry is a campaign. One that cannot be read counts, so that opening it says why. */
static bool find_campaign(int dir, struct listed_campaign *campaign)
{
    AUTO(fd_close) int fd = safe_dir(dir, campaign->name, false);
    AUTO(ptr_free) uint64_t *journals = NULL;
    size_t count = 0;
    if (fd < 0)
        return errno == EACCES && !str_equal(campaign->name, "lost+found");
    if (!rundir_list_journals(fd, &journals, &count))
        return errno != ENOTDIR;
    if (count) {
        campaign->first_s = claimed_at_s(fd, journals[0]);
        campaign->last_s = claimed_at_s(fd, journals[count - 1]);
    }
    return count;
}

static int compare_campaigns(const void *a, const void *b)
{
    const struct listed_campaign *first = a, *second = b;
    if (first->first_s != second->first_s)
        return first->first_s < second->first_s ? -1 : 1;
    return strcmp(first->name, second->name);
}

static bool has_journals(const char *dir, const char *name, size_t length)
{
    AUTO(str_free) char *path = str_printf("%s/%.*s/journal", dir, (int)length, name);
    struct stat found;
    return lstat(path, &found) == 0 && S_ISDIR(found.st_mode);
}

/* NAME.csv or NAME.KEY.csv, by its content too: the user may have a sales.jan.csv of their own. */
static bool is_table(const char *dir, const char *entry)
{
    static const char header[] = "id,status";
    char start[sizeof header] = "";
    const char *dot = entry;
    while ((dot = strchr(dot + 1, '.')) && !has_journals(dir, entry, (size_t)(dot - entry)))
        continue;
    AUTO(str_free) char *path = dot ? path_join(dir, entry) : NULL;
    AUTO(stream_close) FILE *file = path ? file_open_own(path) : NULL;
    return file && fgets(start, sizeof start, file) && str_equal(start, header);
}

bool rundir_owns(const char *dir, const char *entry)
{
    if (str_equal(entry, "run_status.csv") || str_equal(entry, "report.html") ||
        has_journals(dir, entry, strlen(entry)))
        return true;
    if (!str_ends(entry, ".json") && !str_ends(entry, ".jsonl"))
        return str_ends(entry, ".csv") && is_table(dir, entry);
    size_t stem = (size_t)(strrchr(entry, '.') - entry);
    AUTO(str_free) char *twin = str_printf("%.*s.csv", (int)stem, entry);
    return (has_journals(dir, entry, stem) || str_ends(entry, ".json")) && is_table(dir, twin);
}

bool rundir_campaigns(const char *dir, struct strvec *names, size_t *latest, struct error *err)
{
    AUTO(fd_close) int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO(strvec_free) struct strvec entries = {0};
    if (latest)
        *latest = 0;
    if (fd < 0 || !safe_list(fd, &entries))
        return errno == ENOENT || rundir_error(err, "read", dir, NULL);
    AUTO(ptr_free) struct listed_campaign *found = xcalloc(entries.count + 1, sizeof *found);
    size_t count = 0;
    for (size_t i = 0; i < entries.count; i++) {
        found[count] = (struct listed_campaign){.name = entries.items[i]};
        count += find_campaign(fd, &found[count]);
    }
    qsort(found, count, sizeof *found, compare_campaigns);
    for (size_t i = 0; i < count; i++) {
        strvec_push(names, found[i].name);
        if (latest && found[i].last_s >= found[*latest].last_s)
            *latest = i;
    }
    return true;
}

uint64_t rundir_journals_hash(const char *dir, const char *name)
{
    AUTO(fd_close) int root = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO(str_free) char *path = path_join(name, "journal");
    AUTO(fd_close) int fd = safe_dir(root, path, false);
    AUTO(strvec_free) struct strvec names = {0};
    uint64_t sum = 0;
    if (fd < 0 || !safe_list(fd, &names))
        return 0;
    for (size_t i = 0; i < names.count; i++) {
        struct stat st;
        if (fstatat(fd, names.items[i], &st, AT_SYMLINK_NOFOLLOW) == 0)
            sum += XXH64(names.items[i], strlen(names.items[i]), (uint64_t)st.st_size);
    }
    return sum;
}

/* The way from one absolute directory to another, as text that is equal for equal ways. */
static char *way_between(const char *from, const char *to)
{
    AUTO(str_free) char *a = path_join(from, "");
    AUTO(str_free) char *b = path_join(to, "");
    size_t shared = 0, ups = 0;
    for (size_t i = 0; a[i] && a[i] == b[i]; i++)
        if (a[i] == '/')
            shared = i + 1;
    for (const char *at = a + shared; *at; at++)
        ups += *at == '/';
    return str_printf("%zu %s", ups, b + shared);
}

uint64_t rundir_cwd_mark(void)
{
    struct statx found;
    if (statx(AT_FDCWD, ".", 0, STATX_INO | STATX_BTIME, &found) != 0)
        return 0;
    bool dated = found.stx_mask & STATX_BTIME; /* an inode's number is used again */
    uint64_t parts[] = {found.stx_ino, dated ? (uint64_t)found.stx_btime.tv_sec : 0,
                        dated ? found.stx_btime.tv_nsec : 0};
    return XXH64(parts, sizeof parts, 0);
}

bool rundir_is_same_cwd(const struct rundir *rundir, const struct header *then)
{
    if (!then->cwd || !then->run_dir)
        return true;
    AUTO(str_free) char *cwd = realpath(".", NULL);
    AUTO(str_free) char *run_dir = realpath(rundir->dir, NULL);
    if (!cwd || !run_dir || str_equal(cwd, then->cwd))
        return cwd && run_dir;
    if (then->cwd_mark && then->cwd_mark == rundir_cwd_mark())
        return true;
    /* From a sibling folder, "../snug-run" is the same way to a run directory that stayed put. */
    AUTO(str_free) char *old_way = way_between(then->cwd, then->run_dir);
    AUTO(str_free) char *new_way = way_between(cwd, run_dir);
    return !str_equal(run_dir, then->run_dir) && str_equal(old_way, new_way) &&
           (old_way[0] == '0' || str_equal(path_base(cwd), path_base(then->cwd)));
}
