#include "os/proc.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "os/file.h"

struct proc_path {
    char text[96];
};

static struct proc_path path_of(pid_t pid, const char *name)
{
    struct proc_path path;
    snprintf(path.text, sizeof path.text, "/proc/%d/%s", pid, name);
    return path;
}

int proc_open(pid_t pid, const char *name)
{
    return open(path_of(pid, name).text, O_RDONLY | O_CLOEXEC);
}

bool proc_read_fd(int fd, char text[PROC_TEXT_BYTES])
{
    ssize_t length = fd < 0 ? -1 : pread(fd, text, PROC_TEXT_BYTES - 1, 0);
    text[MAX(length, 0)] = '\0';
    return length > 0;
}

bool proc_read_at(int dir_fd, const char *path, char text[PROC_TEXT_BYTES])
{
    AUTO(fd_close) int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
    return proc_read_fd(fd, text);
}

bool proc_read_in(const char *dir, const char *name, char text[PROC_TEXT_BYTES])
{
    AUTO(str_free) char *path = path_join(dir, name);
    return proc_read_at(AT_FDCWD, path, text);
}

bool proc_read(pid_t pid, const char *name, char text[PROC_TEXT_BYTES])
{
    return proc_read_at(AT_FDCWD, path_of(pid, name).text, text);
}

bool proc_read_status(pid_t pid, char text[PROC_TEXT_BYTES])
{
    AUTO(fd_close) int fd = proc_open(pid, "status");
    if (!proc_read_fd(fd, text) || strlen(text) < PROC_TEXT_BYTES - 1)
        return *text;
    AUTO(strbuf_free) struct strbuf whole = {0};
    const char *groups =
        fd_read_all(fd, &whole, SIZE_MAX / 2) ? strstr(strbuf_text(&whole), "\nGroups:") : NULL;
    if (groups)
        snprintf(text, PROC_TEXT_BYTES, "%.*s%s", (int)(groups - whole.data), whole.data,
                 strchrnul(groups + 1, '\n'));
    return true;
}

bool proc_write_at(int dir_fd, const char *path, const char *text)
{
    AUTO(fd_close) int fd = openat(dir_fd, path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && write(fd, text, strlen(text)) >= 0;
}

bool proc_write_in(const char *dir, const char *name, const char *text)
{
    AUTO(str_free) char *path = path_join(dir, name);
    return proc_write_at(AT_FDCWD, path, text);
}

bool proc_write(pid_t pid, const char *name, const char *text)
{
    return proc_write_at(AT_FDCWD, path_of(pid, name).text, text);
}

static const char *find_value(const char *text, const char *key)
{
    size_t length = strlen(key);
    for (const char *at = text; (at = strstr(at, key)); at += length)
        if ((at == text || at[-1] == '\n') && (at[length] == ':' || at[length] == ' '))
            return at + length + 1;
    return NULL;
}

int64_t proc_field(const char *text, const char *key, int64_t fallback)
{
    const char *value = find_value(text, key);
    if (!value)
        return fallback;
    char *end;
    int64_t number = strtoll(value, &end, 10);
    return str_starts(end, " kB") ? number * 1024 : number;
}

/* Positions in /proc/PID/stat, as proc(5) numbers them. */
enum {
    STAT_PARENT = 4,
    STAT_GROUP,
    STAT_SESSION,
    STAT_MINOR_FAULTS = 10,
    STAT_REAPED_MINOR_FAULTS,
    STAT_MAJOR_FAULTS,
    STAT_REAPED_USER_TICKS = 16,
    STAT_REAPED_SYSTEM_TICKS,
    STAT_THREADS = 20,
    STAT_BORN = 22,
    STAT_VIRTUAL_BYTES,
    STAT_RESIDENT_PAGES,
};

bool proc_parse_stat(const char *text, struct proc_stat *stat)
{
    const char *name_end = strrchr(text, ')'); /* the name may hold any character */
    if (!name_end || strlen(name_end) < 4)
        return false;
    int64_t field[STAT_RESIDENT_PAGES + 1];
    char *at = (char *)name_end + 3;
    for (int i = STAT_PARENT; i <= STAT_RESIDENT_PAGES; i++)
        field[i] = strtoll(at, &at, 10);
    int64_t reaped_ticks = field[STAT_REAPED_USER_TICKS] + field[STAT_REAPED_SYSTEM_TICKS];
    *stat = (struct proc_stat){
        .state = name_end[2],
        .parent = field[STAT_PARENT],
        .group = field[STAT_GROUP],
        .session = field[STAT_SESSION],
        .threads = field[STAT_THREADS],
        .faults = field[STAT_MINOR_FAULTS] + field[STAT_MAJOR_FAULTS],
        .reaped_faults = field[STAT_REAPED_MINOR_FAULTS],
        .reaped_cpu_s = (double)reaped_ticks / (double)sysconf(_SC_CLK_TCK),
        .born_ticks = field[STAT_BORN],
        .virtual_bytes = field[STAT_VIRTUAL_BYTES],
        .resident_bytes = field[STAT_RESIDENT_PAGES] * getpagesize(),
    };
    const char *name = strchrnul(text, '(') + 1;
    if (name < name_end)
        memcpy(stat->name, name, MIN((size_t)(name_end - name), sizeof stat->name - 1));
    return true;
}

bool proc_stat(pid_t pid, struct proc_stat *stat)
{
    char text[PROC_TEXT_BYTES];
    return proc_read(pid, "stat", text) && proc_parse_stat(text, stat);
}

int64_t proc_cpu_ns(pid_t pid)
{
    /* The kernel's encoding of a process's CPU clock. clock_getcpuclockid makes the same number,
     * and a system call to check it. */
    clockid_t clock = (clockid_t)(~(unsigned)pid << 3 | 2);
    struct timespec used;
    if (clock_gettime(clock, &used) != 0)
        return -1;
    return used.tv_sec * INT64_C(1000000000) + used.tv_nsec;
}

static bool add_children(struct pids *children, pid_t pid, pid_t thread)
{
    char name[40];
    snprintf(name, sizeof name, "task/%d/children", thread);
    AUTO(fd_close) int fd = proc_open(pid, name);
    AUTO(strbuf_free) struct strbuf list = {0};
    if (fd < 0 || !fd_read_all(fd, &list, SIZE_MAX / 2))
        return false;
    char *at = (char *)strbuf_text(&list);
    for (pid_t child; (child = strtol(at, &at, 10)) > 0;)
        *ARRAY_PUSH(children->items, children->count) = child;
    return true;
}

/* The entries of a directory that are numbers. */
static struct pids numbers_in(const char *path)
{
    struct pids numbers = {0};
    AUTO(dir_close) DIR *dir = opendir(path);
    int64_t number;
    for (const struct dirent *entry; (entry = dir_next(dir));)
        if (str_to_int(entry->d_name, &number))
            *ARRAY_PUSH(numbers.items, numbers.count) = (pid_t)number;
    return numbers;
}

struct pids proc_all(void)
{
    return numbers_in("/proc");
}

struct pids proc_fds(pid_t pid)
{
    return numbers_in(path_of(pid, "fd").text);
}

/* For a kernel built without CONFIG_PROC_CHILDREN. */
static void scan_for_children(pid_t pid, struct pids *children)
{
    AUTO(pids_free) struct pids all = proc_all();
    struct proc_stat stat;
    for (size_t i = 0; i < all.count; i++)
        if (proc_stat(all.items[i], &stat) && stat.parent == pid)
            *ARRAY_PUSH(children->items, children->count) = all.items[i];
}

struct pids proc_threads(pid_t pid)
{
    return numbers_in(path_of(pid, "task").text);
}

struct pids proc_children(pid_t pid, bool one_thread)
{
    struct pids children = {0};
    if (one_thread && add_children(&children, pid, pid))
        return children;
    if (access("/proc/thread-self/children", F_OK) != 0) {
        scan_for_children(pid, &children);
        return children;
    }
    AUTO(pids_free) struct pids threads = proc_threads(pid);
    for (size_t i = 0; i < threads.count; i++)
        add_children(&children, pid, threads.items[i]);
    return children;
}

void pids_free(struct pids *pids)
{
    free(pids->items);
    *pids = (struct pids){0};
}

uint64_t proc_pid_namespace(void)
{
    struct stat link;
    return stat("/proc/self/ns/pid", &link) == 0 ? link.st_ino : 0;
}

bool proc_shows_our_pids(void)
{
    char link[24] = "";
    return readlink("/proc/self", link, sizeof link - 1) > 0 && strtol(link, NULL, 10) == getpid();
}

bool proc_is_ours(pid_t pid)
{
    struct stat dir;
    return stat(path_of(pid, "").text, &dir) == 0 && dir.st_uid == geteuid();
}

static bool mask_has(const char *status, const char *key, int signal)
{
    const char *mask = find_value(status, key);
    return mask && (strtoull(mask, NULL, 16) >> (signal - 1) & 1);
}

bool proc_handles_signal(pid_t pid, int signal)
{
    char status[PROC_TEXT_BYTES];
    proc_read_status(pid, status);
    return mask_has(status, "SigCgt", signal) || mask_has(status, "SigBlk", signal);
}

bool proc_has_pending(pid_t pid, int signal)
{
    char status[PROC_TEXT_BYTES];
    proc_read_status(pid, status);
    return mask_has(status, "ShdPnd", signal);
}

static struct proc_path path_of_fd(pid_t pid, int fd)
{
    char name[24];
    snprintf(name, sizeof name, "fd/%d", fd);
    return path_of(pid, name);
}

bool proc_holds_file(pid_t pid, int fd)
{
    AUTO(pids_free) struct pids fds = proc_fds(pid);
    struct stat ours, theirs;
    if (fstat(fd, &ours) != 0)
        return false;
    for (size_t i = 0; i < fds.count; i++)
        if (stat(path_of_fd(pid, fds.items[i]).text, &theirs) == 0 && file_is_same(&theirs, &ours))
            return true;
    return false;
}

bool proc_reads_device(pid_t pid, dev_t device)
{
    AUTO(pids_free) struct pids fds = proc_fds(pid);
    for (size_t i = 0; i < fds.count; i++) {
        char target[8];
        struct proc_path path = path_of_fd(pid, fds.items[i]);
        /* Only devices are followed: a file on a hung server would hang us too. */
        if (readlink(path.text, target, sizeof target) < 5 || memcmp(target, "/dev/", 5) != 0)
            continue;
        struct stat link, file; /* the link's permissions show how it was opened */
        if (lstat(path.text, &link) == 0 && (link.st_mode & S_IRUSR) &&
            stat(path.text, &file) == 0 && S_ISCHR(file.st_mode) && file.st_rdev == device)
            return true;
    }
    return false;
}
