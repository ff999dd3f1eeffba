#include "host/scratch.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>
#include <xxhash.h>

#include "os/file.h"
#include "os/fs_info.h"
#include "os/proc.h"
#include "os/safe_path.h"

#define RANDOM_PART "XXXXXX"
#define WORKER_NAME "worker"
enum { MAX_TRIES = 3 };

struct scratch {
    char *base, *root;
    int root_fd; /* locked; -1 until there is a root */
    bool in_memory;
    char *worker;

    unsigned serial;
    char *attempt;  /* the path of this attempt's directory, or of the next one's */
    int attempt_fd; /* -1 while that does not exist */
    struct stat as_made;
};

static struct strvec list_bases(void)
{
    struct strvec bases = {0};
    const char *chosen = getenv("TMPDIR");
    if (chosen && *chosen)
        strvec_take(&bases, path_absolute(chosen));
    strvec_push(&bases, "/tmp");
    strvec_push(&bases, "/var/tmp");
    strvec_push(&bases, "/dev/shm");
    return bases;
}

/* Names this host, since hosts may share a temporary directory without seeing each other's locks.
 */
static char *root_prefix(void)
{
    struct utsname names = {0};
    char machine[PROC_TEXT_BYTES];
    uname(&names);
    proc_read_at(AT_FDCWD, "/etc/machine-id", machine);
    uint32_t hash = XXH32(machine, strlen(machine), 0);
    return str_printf("snug-%08x", XXH32(names.nodename, strlen(names.nodename), hash));
}

static int open_dir(int parent, const char *name)
{
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* Whether `path` still names the directory that is open as `fd`. */
static bool is_at(int fd, const char *path)
{
    struct stat held, named;
    return fstat(fd, &held) == 0 && lstat(path, &named) == 0 && file_is_same(&held, &named);
}

/* Until it is locked, another run may take a new root for abandoned and remove it. */
static bool make_root_in(struct scratch *scratch, const char *base)
{
    AUTO(str_free) char *prefix = root_prefix();
    for (int tries = 0; tries < MAX_TRIES; tries++) {
        AUTO(str_free) char *name = str_printf("%s" RANDOM_PART, prefix);
        str_set(&scratch->root, path_join(base, name));
        if (!mkdtemp(scratch->root))
            return false;
        scratch->root_fd = open_dir(AT_FDCWD, scratch->root);
        flock(scratch->root_fd, LOCK_EX); /* where there are no locks, nobody removes it either */
        if (is_at(scratch->root_fd, scratch->root))
            return true;
        fd_close(&scratch->root_fd);
    }
    return false;
}

static bool make_root(struct scratch *scratch)
{
    AUTO(strvec_free) struct strvec bases = list_bases();
    for (size_t i = 0; i < bases.count; i++) {
        struct fs_info storage;
        str_set(&scratch->base, str_dup(bases.items[i]));
        if (make_root_in(scratch, scratch->base)) {
            scratch->in_memory = fs_info_read(scratch->root, &storage) && storage.in_memory;
            return true;
        }
        if (errno == ENOSPC || errno == EDQUOT)
            return false;
    }
    str_set(&scratch->base, str_dup(bases.items[0]));
    errno = EROFS;
    return false;
}

/* Makes the scratch root, or opens it to us again. A task or a cleaner of /tmp may have removed the
 * root, or closed it to us. */
static bool ensure_root(struct scratch *scratch)
{
    if (scratch->root_fd >= 0 && is_at(scratch->root_fd, scratch->root)) {
        fchmod(scratch->root_fd, S_IRWXU);
        return true;
    }
    fd_close(&scratch->root_fd);
    fd_close(&scratch->attempt_fd);
    return make_root(scratch);
}

struct scratch *scratch_open(void)
{
    struct scratch *scratch = xmalloc(sizeof *scratch);
    *scratch = (struct scratch){.root_fd = -1, .attempt_fd = -1, .serial = 1};
    return scratch;
}

void scratch_close(struct scratch *scratch)
{
    fd_close(&scratch->attempt_fd);
    if (scratch->root_fd >= 0)
        safe_remove(AT_FDCWD, scratch->root);
    fd_close(&scratch->root_fd);
    free(scratch->base);
    free(scratch->root);
    free(scratch->worker);
    free(scratch->attempt);
    free(scratch);
}

static char *attempt_path(const struct scratch *scratch)
{
    return str_printf("%s/%u", scratch->root, scratch->serial);
}

static bool make_attempt_dir(struct scratch *scratch)
{
    str_set(&scratch->attempt, attempt_path(scratch));
    if (mkdir(scratch->attempt, S_IRWXU) != 0)
        return false;
    scratch->attempt_fd = open_dir(AT_FDCWD, scratch->attempt);
    return scratch->attempt_fd >= 0 && fstat(scratch->attempt_fd, &scratch->as_made) == 0;
}

static bool is_as_made(const struct scratch *scratch)
{
    struct stat now;
    return scratch->attempt_fd >= 0 && lstat(scratch->attempt, &now) == 0 &&
           file_is_same(&now, &scratch->as_made) && now.st_mode == scratch->as_made.st_mode;
}

const char *scratch_begin_attempt(struct scratch *scratch)
{
    if (is_as_made(scratch))
        return scratch->attempt;
    fd_close(&scratch->attempt_fd);
    if (!ensure_root(scratch))
        return NULL;
    while (!make_attempt_dir(scratch)) {
        if (errno != EEXIST) /* which is what could not be removed */
            return NULL;
        scratch->serial++;
    }
    return scratch->attempt;
}

static bool is_empty(int dir)
{
    struct dirent64 entries[2]; /* room for "." and "..", and then for any name */
    long length =
        lseek(dir, 0, SEEK_SET) ? -1 : syscall(SYS_getdents64, dir, entries, sizeof entries);
    int count = 0;
    for (long at = 0; at < length; count++)
        at += ((struct dirent64 *)((char *)entries + at))->d_reclen;
    return count == 2;
}

bool scratch_is_used(const struct scratch *scratch)
{
    return !is_as_made(scratch) || !is_empty(scratch->attempt_fd);
}

/* Most tasks leave their directory empty. Renaming it for the next costs a fraction of removing
 * it and making another. */
void scratch_end_attempt(struct scratch *scratch, enum scratch_reuse reuse)
{
    if (scratch->attempt_fd < 0)
        return;
    bool is_used = scratch_is_used(scratch);
    if (!is_used && reuse != SCRATCH_NEW_PATH)
        return;
    scratch->serial += reuse != SCRATCH_SAME_PATH;
    AUTO(str_free) char *next = attempt_path(scratch);
    if (!is_used && rename(scratch->attempt, next) == 0) {
        str_set(&scratch->attempt, STEAL(next));
        return;
    }
    fd_close(&scratch->attempt_fd);
    fchmod(scratch->root_fd, S_IRWXU);
    safe_remove(AT_FDCWD, scratch->attempt);
}

const char *scratch_begin_worker(struct scratch *scratch)
{
    if (!ensure_root(scratch))
        return NULL;
    str_set(&scratch->worker, path_join(scratch->root, WORKER_NAME));
    return mkdir(scratch->worker, S_IRWXU) == 0 || errno == EEXIST ? scratch->worker : NULL;
}

void scratch_end_worker(struct scratch *scratch)
{
    if (scratch->worker)
        safe_remove(AT_FDCWD, scratch->worker);
    str_set(&scratch->worker, NULL);
}

const char *scratch_base(const struct scratch *scratch)
{
    return scratch->base;
}

const char *scratch_in_memory(const struct scratch *scratch)
{
    return scratch->in_memory ? scratch->root : NULL;
}

static void remove_if_abandoned(const char *root)
{
    struct stat st;
    AUTO(fd_close) int fd = open_dir(AT_FDCWD, root);
    if (fd >= 0 && fstat(fd, &st) == 0 && st.st_uid == geteuid() &&
        flock(fd, LOCK_EX | LOCK_NB) == 0)
        safe_remove(AT_FDCWD, root);
}

void scratch_remove_abandoned(void)
{
    AUTO(strvec_free) struct strvec bases = list_bases();
    AUTO(str_free) char *prefix = root_prefix();
    for (size_t i = 0; i < bases.count; i++) {
        AUTO(dir_close) DIR *dir = opendir(bases.items[i]);
        for (const struct dirent *entry; (entry = dir_next(dir));) {
            if (!str_starts(entry->d_name, prefix) ||
                strlen(entry->d_name) != strlen(prefix) + strlen(RANDOM_PART))
                continue;
            AUTO(str_free) char *root = path_join(bases.items[i], entry->d_name);
            remove_if_abandoned(root);
        }
    }
}
