#include "store/beneath.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { NO_REPLACE = 1 /* RENAME_NOREPLACE */, MOST_TRIES = 8 };

static bool look(int dir, const char *name, struct stat *st)
{
    int saved = errno;
    bool found = fstatat(dir, name, st, AT_SYMLINK_NOFOLLOW) == 0;
    errno = saved;
    return found;
}

bool beneath_has(int dir, const char *name)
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

int beneath_dir(int root, const char *path, bool create)
{
    /* Another writer may remove a parent that it finds empty. */
    int dir = walk(root, path, create);
    for (int tries = 1; dir < 0 && errno == ENOENT && create && tries < MOST_TRIES; tries++)
        dir = walk(root, path, create);
    return dir;
}

int beneath_file(int root, const char *path, int flags, mode_t mode)
{
    const char *name = path_base(path);
    AUTO(str_free) char *parent = name == path ? NULL : path_dir(path);
    AUTO(fd_close) int dir = parent ? beneath_dir(root, parent, flags & O_CREAT) : -1;
    if (parent && dir < 0)
        return -1;
    return file_open_regular(parent ? dir : root, name, flags, mode);
}

bool beneath_list(int dir, struct strvec *names)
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

static bool is_at(int dir, const char *name, const struct stat *file)
{
    struct stat st;
    return look(dir, name, &st) && file_is_same(&st, file);
}

bool beneath_rename(int from_dir, const char *from, int to_dir, const char *to)
{
    struct stat source;
    return fstatat(from_dir, from, &source, AT_SYMLINK_NOFOLLOW) == 0 &&
           (renameat(from_dir, from, to_dir, to) == 0 || is_at(to_dir, to, &source));
}

static bool for_each_entry(int dir, bool (*visit)(int dir, const char *name))
{
    AUTO(strvec_free) struct strvec names = {0};
    bool fine = beneath_list(dir, &names);
    for (size_t i = 0; fine && i < names.count; i++)
        fine = visit(dir, names.items[i]);
    return fine;
}

bool beneath_remove(int dir, const char *name)
{
    struct stat st;
    if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT;
    if (S_ISDIR(st.st_mode)) {
        AUTO(fd_close) int inner = open_dir(dir, name, false);
        if (inner >= 0 && !(st.st_mode & S_IWUSR))
            fchmod(inner, st.st_mode | S_IWUSR);
        if (inner < 0 || !for_each_entry(inner, beneath_remove))
            return false;
    }
    return unlinkat(dir, name, S_ISDIR(st.st_mode) ? AT_REMOVEDIR : 0) == 0 ||
           !beneath_has(dir, name);
}

bool beneath_sync(int fd)
{
    return TEMP_FAILURE_RETRY(fsync(fd)) == 0 || errno == EINVAL || errno == ENOTSUP;
}

bool beneath_sync_tree(int dir, const char *name)
{
    struct stat st;
    if (!look(dir, name, &st) || !(S_ISDIR(st.st_mode) || S_ISREG(st.st_mode)))
        return true;
    AUTO(fd_close)
    int fd =
        S_ISDIR(st.st_mode) ? open_dir(dir, name, false) : beneath_file(dir, name, O_RDONLY, 0);
    if (fd < 0) /* A task may leave what even its owner cannot read. */
        return errno == EACCES;
    return (!S_ISDIR(st.st_mode) || for_each_entry(fd, beneath_sync_tree)) && beneath_sync(fd);
}

bool fresh_open(struct fresh *fresh, int dir, mode_t mode)
{
    AUTO(str_free) char *path = file_temp_name("");
    *fresh = (struct fresh){.dir = dir, .temp = str_dup(path_base(path))};
    fresh->fd = beneath_file(dir, fresh->temp, O_RDWR | O_CREAT | O_EXCL, mode);
    return fresh->fd >= 0;
}

static bool fresh_finish(struct fresh *fresh)
{
    bool synced = beneath_sync(fresh->fd);
    fd_close(&fresh->fd);
    return synced;
}

bool fresh_commit(struct fresh *fresh, const char *name)
{
    return fresh_finish(fresh) && beneath_rename(fresh->dir, fresh->temp, fresh->dir, name) &&
           beneath_sync(fresh->dir);
}

void fresh_discard(struct fresh *fresh)
{
    int saved = errno;
    if (fresh->temp) {
        fd_close(&fresh->fd);
        unlinkat(fresh->dir, fresh->temp, 0);
    }
    str_set(&fresh->temp, NULL);
    errno = saved;
}

static bool is_unsupported(int code)
{
    return code == EPERM || code == ENOTSUP || code == ENOSYS || code == EINVAL || code == EMLINK ||
           code == EXDEV;
}

/* The last resort, since others can see the file before its content. */
static bool create_exclusively(int dir, const char *name, const struct strbuf *content)
{
    AUTO(fd_close) int fd = beneath_file(dir, name, O_WRONLY | O_CREAT | O_EXCL, 0666);
    return fd >= 0 && fd_write_all(fd, content->data, content->length) && beneath_sync(fd);
}

bool beneath_claim(int dir, const char *name, const struct strbuf *content)
{
    AUTO(fresh_discard) struct fresh fresh = {0};
    struct stat ours;
    if (!fresh_open(&fresh, dir, 0666) || !fd_write_all(fresh.fd, content->data, content->length) ||
        fstat(fresh.fd, &ours) != 0 || !fresh_finish(&fresh))
        return false;
    bool won = linkat(dir, fresh.temp, dir, name, 0) == 0 || is_at(dir, name, &ours);
    if (!won && is_unsupported(errno))
        won = syscall(SYS_renameat2, dir, fresh.temp, dir, name, NO_REPLACE) == 0 ||
              is_at(dir, name, &ours);
    if (!won && is_unsupported(errno))
        won = create_exclusively(dir, name, content);
    return won && beneath_sync(dir);
}

bool beneath_error(struct error *err, const char *verb, const char *root, const char *path)
{
    int code = errno;
    AUTO(str_free) char *whole = path ? path_join(root, path) : str_dup(root);
    errno = code;
    if (code == ELOOP) {
        error_write_what(err, "cannot %s '%s': it is, or lies behind, a symbolic link", verb,
                         whole);
        error_hint(err, "snug follows no link inside a run directory; remove the link, or give "
                        "the real place with -d");
    } else {
        error_write_errno(err, "cannot %s '%s'", verb, whole);
    }
    if (code == ENOSPC || code == EDQUOT || code == EFBIG)
        error_hint(err, "free some space, then repeat the command: it goes on from here");
    err->code = code;
    return false;
}
