#include "os/safe_path.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/stale_handle.h"

enum { MAX_TRIES = 8 };
/* Removal takes a descriptor for each level. What lies deeper is moved up, for the next pass. */
enum { MAX_DEPTH = 6, MAX_IDLE_PASSES = 3 };

static bool look(int dir, const char *name, struct stat *st)
{
    int saved = errno;
    bool found = fstatat(dir, name, st, AT_SYMLINK_NOFOLLOW) == 0;
    errno = saved;
    return found;
}

bool safe_has(int dir, const char *name)
{
    struct stat st;
    return look(dir, name, &st);
}

static int open_existing_dir(int dir, const char *name)
{
    int fd, tries = 0;
    do
        fd = openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    while (fd < 0 && stale_handle_retry(&tries));
    return fd;
}

static int open_dir(int dir, const char *name, bool create)
{
    struct stat st;
    int fd = open_existing_dir(dir, name);
    if (fd < 0 && errno == ENOENT && create &&
        (mkdirat(dir, name, 0777) == 0 || errno == EEXIST || look(dir, name, &st)))
        fd = open_existing_dir(dir, name);
    if (fd < 0 && errno == ENOTDIR && look(dir, name, &st) && S_ISLNK(st.st_mode))
        errno = ELOOP;
    return fd;
}

static int walk(int root, const char *path, bool create)
{
    AUTO(str_free) char *copy = str_dup(path);
    int dir = root;
    errno = ENOENT;
    for (char *rest = copy; rest && dir >= 0;) {
        int next = open_dir(dir, strsep(&rest, "/"), create);
        if (dir != root)
            fd_close(&dir);
        dir = next;
    }
    return dir;
}

int safe_dir(int root, const char *path, bool create)
{
    /* Another writer may remove a parent that it finds empty. */
    int dir = walk(root, path, create);
    for (int tries = 1; dir < 0 && errno == ENOENT && create && tries < MAX_TRIES; tries++)
        dir = walk(root, path, create);
    return dir;
}

int safe_file(int root, const char *path, int flags, mode_t mode)
{
    const char *name = path_base(path);
    AUTO(str_free) char *parent = name == path ? NULL : path_dir(path);
    AUTO(fd_close) int dir = parent ? safe_dir(root, parent, flags & O_CREAT) : -1;
    if (parent && dir < 0)
        return -1;
    return file_open_regular(parent ? dir : root, name, flags, mode);
}

bool safe_list(int dir, struct strvec *names)
{
    int fd = open_dir(dir, ".", false);
    AUTO(dir_close) DIR *stream = fd < 0 ? NULL : fdopendir(fd);
    if (!stream) {
        fd_close(&fd);
        return false;
    }
    for (const struct dirent *entry; (entry = dir_next(stream));)
        strvec_push(names, entry->d_name);
    return !errno;
}

bool safe_is_at(int dir, const char *name, const struct stat *file)
{
    struct stat st;
    return look(dir, name, &st) && file_is_same(&st, file);
}

bool safe_rename(int from_dir, const char *from, int to_dir, const char *to)
{
    struct stat source;
    return fstatat(from_dir, from, &source, AT_SYMLINK_NOFOLLOW) == 0 &&
           (renameat(from_dir, from, to_dir, to) == 0 || safe_is_at(to_dir, to, &source));
}

struct removal {
    int top, error;
    bool moved;
};

/* Returns whether it is a directory with something in it. A mount point fails with EBUSY. */
static bool remove_unless_filled(struct removal *removal, int dir, const char *name)
{
    if (unlinkat(dir, name, 0) == 0 || errno == ENOENT)
        return false;
    int error = errno;
    if (unlinkat(dir, name, AT_REMOVEDIR) == 0)
        return false;
    if (errno == ENOTEMPTY || errno == EEXIST)
        return true;
    removal->error = errno == ENOTDIR ? error : errno;
    return false;
}

/* Gives the owner all rights to a directory. It goes through a descriptor, since chmod by name
 * would follow a link. */
static void unlock_dir(int dir, const char *name)
{
    AUTO(fd_close) int fd = openat(dir, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) != 0 || (st.st_mode & S_IRWXU) == S_IRWXU)
        return;
    AUTO(str_free) char *path = str_printf("/proc/self/fd/%d", fd);
    chmod(path, st.st_mode | S_IRWXU);
}

static void remove_entry(struct removal *removal, int dir, const char *name, int depth)
{
    if (!remove_unless_filled(removal, dir, name))
        return;
    unlock_dir(dir, name);
    if (depth == MAX_DEPTH) {
        AUTO(str_free) char *unique = file_temp_name("");
        removal->moved |= renameat(dir, name, removal->top, unique) == 0;
        return;
    }
    int fd = open_dir(dir, name, false);
    DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    if (!entries) {
        removal->error = errno;
        fd_close(&fd);
        return;
    }
    if (!depth)
        removal->top = fd;
    for (const struct dirent *entry; (entry = dir_next(entries));)
        remove_entry(removal, fd, entry->d_name, depth + 1);
    closedir(entries);
    unlinkat(dir, name, AT_REMOVEDIR);
}

/* A pass is repeated, since a file may come meanwhile, such as the log that PBS delivers. */
bool safe_remove(int dir, const char *name)
{
    struct removal removal = {0};
    struct stat st;
    for (int idle = 0; fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) == 0; idle += !removal.moved) {
        if (idle == MAX_IDLE_PASSES) {
            errno = removal.error;
            return false;
        }
        removal = (struct removal){.error = ENOTEMPTY};
        remove_entry(&removal, dir, name, 0);
    }
    return errno == ENOENT;
}

bool safe_sync(int fd)
{
    return TEMP_FAILURE_RETRY(fsync(fd)) == 0 || errno == EINVAL || errno == ENOTSUP;
}

bool safe_sync_tree(int dir, const char *name)
{
    struct stat st;
    if (!look(dir, name, &st) || !(S_ISDIR(st.st_mode) || S_ISREG(st.st_mode)))
        return true;
    AUTO(fd_close)
    int fd = S_ISDIR(st.st_mode) ? open_dir(dir, name, false) : safe_file(dir, name, O_RDONLY, 0);
    if (fd < 0) /* A task may leave what even its owner cannot read. */
        return errno == EACCES;
    AUTO(strvec_free) struct strvec names = {0};
    bool fine = !S_ISDIR(st.st_mode) || safe_list(fd, &names);
    for (size_t i = 0; fine && i < names.count; i++)
        fine = safe_sync_tree(fd, names.items[i]);
    return fine && safe_sync(fd);
}
