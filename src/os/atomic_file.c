#include "os/atomic_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "os/safe_path.h"

enum { NO_REPLACE = 1 /* RENAME_NOREPLACE */ };

static bool open_beside(struct atomic_file *file, int dir, const char *path, mode_t mode)
{
    *file = (struct atomic_file){.dir = dir, .temp = file_temp_name(path)};
    file->fd = file_open_regular(dir, file->temp, O_RDWR | O_CREAT | O_EXCL, mode);
    return file->fd >= 0;
}

bool atomic_file_open_at(struct atomic_file *file, int dir, mode_t mode)
{
    return open_beside(file, dir, "", mode);
}

bool atomic_file_open(struct atomic_file *file, const char *path, struct error *err)
{
    if (open_beside(file, AT_FDCWD, path, 0666))
        file->stream = fdopen(file->fd, "w");
    file->path = str_dup(path);
    return file->stream || error_errno(err, "cannot write '%s'", path);
}

static void close_file(struct atomic_file *file)
{
    int saved = errno;
    if (file->stream)
        file->fd = -1;
    stream_close(&file->stream);
    fd_close(&file->fd);
    errno = saved;
}

/* Syncs and closes it. On NFS a full quota may show only at fsync, so it comes before the rename.
 */
static bool finish(struct atomic_file *file)
{
    bool synced = (!file->stream || (fflush(file->stream) == 0 && !ferror(file->stream))) &&
                  safe_sync(file->fd);
    close_file(file);
    return synced;
}

static bool put_in_place(struct atomic_file *file, const char *name)
{
    if (!safe_rename(file->dir, file->temp, file->dir, name))
        return false;
    str_set(&file->temp, NULL);
    return true;
}

bool atomic_file_commit(struct atomic_file *file, struct error *err)
{
    if (!finish(file))
        return error_errno(err, "cannot write '%s'", file->path);
    return put_in_place(file, file->path) || error_errno(err, "cannot replace '%s'", file->path);
}

bool atomic_file_commit_at(struct atomic_file *file, const char *name)
{
    return finish(file) && put_in_place(file, name) && safe_sync(file->dir);
}

void atomic_file_discard(struct atomic_file *file)
{
    int saved = errno;
    if (file->temp) {
        close_file(file);
        unlinkat(file->dir, file->temp, 0);
    }
    str_set(&file->temp, NULL);
    str_set(&file->path, NULL);
    errno = saved;
}

static bool is_unsupported(int code)
{
    return code == EPERM || code == ENOTSUP || code == ENOSYS || code == EINVAL || code == EMLINK ||
           code == EXDEV;
}

/* The last resort, since others can see the file before its content. */
static bool create_exclusively(int dir, const char *name, const struct strbuf *content, mode_t mode)
{
    AUTO(fd_close) int fd = safe_file(dir, name, O_WRONLY | O_CREAT | O_EXCL, mode);
    return fd >= 0 && fd_write_all(fd, content->data, content->length) && safe_sync(fd);
}

bool atomic_file_claim(int dir, const char *name, const struct strbuf *content, mode_t mode)
{
    AUTO(atomic_file_discard) struct atomic_file file = {0};
    struct stat ours;
    if (!atomic_file_open_at(&file, dir, mode) ||
        !fd_write_all(file.fd, content->data, content->length) || fstat(file.fd, &ours) != 0 ||
        !finish(&file))
        return false;
    bool won = linkat(dir, file.temp, dir, name, 0) == 0 || safe_is_at(dir, name, &ours);
    if (!won && is_unsupported(errno))
        won = syscall(SYS_renameat2, dir, file.temp, dir, name, NO_REPLACE) == 0 ||
              safe_is_at(dir, name, &ours);
    if (!won && is_unsupported(errno))
        won = create_exclusively(dir, name, content, mode);
    return won && safe_sync(dir);
}
