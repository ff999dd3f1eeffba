#include "os/atomic_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "os/safe_path.h"

enum { NO_REPLACE = 1 /* RENAME_NOREPLACE */ };

bool atomic_file_open_at(struct atomic_file *file, int dir, mode_t mode)
{
    AUTO(str_free) char *path = file_temp_name("");
    *file = (struct atomic_file){.dir = dir, .temp = str_dup(path_base(path))};
    file->fd = safe_file(dir, file->temp, O_RDWR | O_CREAT | O_EXCL, mode);
    return file->fd >= 0;
}

static bool finish(struct atomic_file *file)
{
    bool synced = safe_sync(file->fd);
    fd_close(&file->fd);
    return synced;
}

bool atomic_file_commit_at(struct atomic_file *file, const char *name)
{
    return finish(file) && safe_rename(file->dir, file->temp, file->dir, name) &&
           safe_sync(file->dir);
}

void atomic_file_discard(struct atomic_file *file)
{
    int saved = errno;
    if (file->temp) {
        fd_close(&file->fd);
        unlinkat(file->dir, file->temp, 0);
    }
    str_set(&file->temp, NULL);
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
    AUTO(fd_close) int fd = safe_file(dir, name, O_WRONLY | O_CREAT | O_EXCL, 0666);
    return fd >= 0 && fd_write_all(fd, content->data, content->length) && safe_sync(fd);
}

bool atomic_file_claim(int dir, const char *name, const struct strbuf *content)
{
    AUTO(atomic_file_discard) struct atomic_file file = {0};
    struct stat ours;
    if (!atomic_file_open_at(&file, dir, 0666) ||
        !fd_write_all(file.fd, content->data, content->length) || fstat(file.fd, &ours) != 0 ||
        !finish(&file))
        return false;
    bool won = linkat(dir, file.temp, dir, name, 0) == 0 || safe_is_at(dir, name, &ours);
    if (!won && is_unsupported(errno))
        won = syscall(SYS_renameat2, dir, file.temp, dir, name, NO_REPLACE) == 0 ||
              safe_is_at(dir, name, &ours);
    if (!won && is_unsupported(errno))
        won = create_exclusively(dir, name, content);
    return won && safe_sync(dir);
}
