#include "os/safe_path.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_TRIES = 8 };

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

static int open_dir(int dir, const char *name, bool create)
{
    const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    struct stat st;
    int fd = openat(dir, name, flags);
    if (fd < 0 && errno == ENOENT && create &&
        (mkdirat(dir, name, 0777) == 0 || errno == EEXIST || look(dir, name, &st)))
        fd = openat(dir, name, flags);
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
    DIR *stream = fd < 0 ? NULL : fdopendir(fd);
    if (!stream) {
        fd_close(&fd);
        return false;
    }
    for (struct dirent *entry; errno = 0, (entry = readdir(stream));)
        if (!str_equal(entry->d_name, ".") && !str_equal(entry->d_name, ".."))
            strvec_push(names, entry->d_name);
    int failure = errno;
    closedir(stream);
    errno = failure;
    return !failure;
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

static bool for_each_entry(int dir, bool (*visit)(int dir, const char *name))
{
    AUTO(strvec_free) struct strvec names = {0};
    bool fine = safe_list(dir, &names);
    for (size_t i = 0; fine && i < names.count; i++)
        fine = visit(dir, names.items[i]);
    return fine;
}

bool safe_remove(int dir, const char *name)
{
    struct stat st;
    if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT;
    if (S_ISDIR(st.st_mode)) {
        AUTO(fd_close) int inner = open_dir(dir, name, false);
        if (inner >= 0 && !(st.st_mode & S_IWUSR))
            fchmod(inner, st.st_mode | S_IWUSR);
        if (inner < 0 || !for_each_entry(inner, safe_remove))
            return false;
    }
    return unlinkat(dir, name, S_ISDIR(st.st_mode) ? AT_REMOVEDIR : 0) == 0 || !safe_has(dir, name);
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
    return (!S_ISDIR(st.st_mode) || for_each_entry(fd, safe_sync_tree)) && safe_sync(fd);
}
