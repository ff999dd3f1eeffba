#include "os/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/stale_handle.h"

#include "base/clock.h"

enum { SPARE_BYTES = 4096, COPY_BYTES = 1 << 16 };

void fd_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

void stream_close(FILE **file)
{
    if (*file)
        fclose(*file);
    *file = NULL;
}

void dir_close(DIR **dir)
{
    int failure = errno;
    if (*dir)
        closedir(*dir);
    errno = failure;
}

const struct dirent *dir_next(DIR *dir)
{
    const struct dirent *entry = NULL;
    while (dir && (errno = 0, entry = readdir(dir)))
        if (!str_equal(entry->d_name, ".") && !str_equal(entry->d_name, ".."))
            break;
    return entry;
}

bool fd_open_pipe(int *read_fd, int *write_fd)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    *read_fd = ends[0];
    *write_fd = ends[1];
    return true;
}

bool fd_write_all(int fd, const void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t n = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, length - done));
        if (n < 0)
            return false;
        done += (size_t)n;
    }
    return true;
}

/* 0 where only reading can tell. */
static size_t bytes_left(int fd)
{
    struct stat st;
    if (fstat(fd, &st) != 0 || !S_ISREG(st.st_mode) || !st.st_size)
        return 0;
    off_t at = lseek(fd, 0, SEEK_CUR);
    return at >= 0 && at < st.st_size ? (size_t)(st.st_size - at) : 0;
}

bool fd_read_all(int fd, struct strbuf *out, size_t limit_bytes)
{
    size_t start = out->length, left = bytes_left(fd);
    if (left > limit_bytes) {
        errno = EFBIG;
        return false;
    }
    for (strbuf_reserve(out, left + SPARE_BYTES);;) {
        strbuf_reserve(out, SPARE_BYTES);
        size_t room = out->capacity - out->length - 1;
        ssize_t n = TEMP_FAILURE_RETRY(read(fd, out->data + out->length, room));
        if (n <= 0)
            return n == 0;
        strbuf_resize(out, out->length + (size_t)n);
        if (out->length - start > limit_bytes) {
            errno = EFBIG;
            return false;
        }
    }
}

bool fd_copy_all(int from, int to)
{
    AUTO(ptr_free) char *piece = xmalloc(COPY_BYTES);
    for (;;) {
        ssize_t n = TEMP_FAILURE_RETRY(read(from, piece, COPY_BYTES));
        if (n <= 0 || !fd_write_all(to, piece, (size_t)n))
            return n == 0;
    }
}

int file_open_regular(int dir, const char *path, int flags, mode_t mode)
{
    int fd, tries = 0;
    do
        fd = openat(dir, path, flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, mode);
    while (fd < 0 && stale_handle_retry(&tries));
    struct stat st;
    if (fd >= 0 && fstat(fd, &st) == 0 && !S_ISREG(st.st_mode)) {
        fd_close(&fd);
        errno = S_ISDIR(st.st_mode) ? EISDIR : EINVAL;
    }
    return fd;
}

FILE *file_open_own(const char *path)
{
    int fd = file_open_regular(AT_FDCWD, path, O_RDONLY, 0);
    FILE *stream = fd < 0 ? NULL : fdopen(fd, "r");
    if (!stream)
        fd_close(&fd);
    return stream;
}

bool file_read(const char *path, struct strbuf *out, size_t limit_bytes, struct error *err)
{
    AUTO(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || !fd_read_all(fd, out, limit_bytes))
        return error_errno(err, "cannot read '%s'", path);
    return true;
}

static bool make_dir(const char *path)
{
    if (mkdir(path, 0777) == 0)
        return true;
    int why = errno;
    struct stat st;
    bool is_there = why != ENOENT && stat(path, &st) == 0 && S_ISDIR(st.st_mode);
    errno = why;
    return is_there;
}

bool file_make_dirs(const char *path, struct error *err)
{
    if (make_dir(path))
        return true;
    if (errno == ENOENT && strchr(path, '/')) {
        AUTO(str_free) char *parent = path_dir(path);
        if (!file_make_dirs(parent, err))
            return false;
        if (make_dir(path))
            return true;
    }
    return error_errno(err, "cannot create the directory '%s'", path);
}

char *file_temp_name(const char *path)
{
    uint64_t salt = 0;
    if (getrandom(&salt, sizeof salt, GRND_NONBLOCK) != sizeof salt)
        salt = (uint64_t)(clock_wall_s() * 1e6);
    AUTO(str_free) char *dir = path_dir(path);
    return str_printf("%s/.tmp-%d-%016" PRIx64, dir, (int)getpid(), salt);
}

FILE *file_open_nameless(const char *path)
{
    AUTO(str_free) char *temp = file_temp_name(path);
    FILE *file = fopen(temp, "w+xe");
    if (file)
        unlink(temp);
    return file;
}

bool file_refuse_foreign(const char *path, struct error *err)
{
    error_note(err, "the file is as it was");
    return error_set(err, "'%s' would be replaced, but snug did not write it", path);
}

static bool revalidate(int dir, const char *name)
{
    struct statx ignored;
    int flags = AT_STATX_FORCE_SYNC | AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH;
    return statx(dir, name, flags, STATX_BASIC_STATS, &ignored) == 0;
}

void file_revalidate_dir(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir) {
        fd_close(&fd);
        return;
    }
    revalidate(fd, "");
    /* "No such file" is cached too, until something tries to create the name. Linking a directory
     * to it does that, and cannot succeed. */
    for (const struct dirent *entry; (entry = readdir(dir));)
        if (!revalidate(fd, entry->d_name) && errno == ENOENT &&
            linkat(fd, ".", fd, entry->d_name, 0) != 0)
            revalidate(fd, entry->d_name);
    closedir(dir);
}

char *path_join(const char *dir, const char *name)
{
    if (name[0] == '/' || !dir[0])
        return str_dup(name);
    return str_printf("%s%s%s", dir, str_ends(dir, "/") ? "" : "/", name);
}

const char *path_base(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_dir(const char *path)
{
    const char *slash = strrchr(path, '/');
    if (!slash)
        return str_dup(".");
    return str_ndup(path, slash == path ? 1 : (size_t)(slash - path));
}

bool path_is_within(const char *path, const char *dir)
{
    size_t length = dir ? strlen(dir) : 0;
    return length && strncmp(path, dir, length) == 0 && (!path[length] || path[length] == '/');
}

char *path_absolute(const char *path)
{
    AUTO(str_free) char *cwd = path[0] == '/' ? NULL : getcwd(NULL, 0);
    while (cwd && str_starts(path, "./"))
        path += 1 + strspn(path + 1, "/");
    return cwd ? path_join(cwd, path) : str_dup(path);
}

static bool is_program(const char *path)
{
    struct stat st;
    return stat(path, &st) == 0 && S_ISREG(st.st_mode) && access(path, X_OK) == 0;
}

char *path_find_program(const char *name, const char *search)
{
    if (strchr(name, '/'))
        return is_program(name) ? str_dup(name) : NULL;
    if (!search)
        search = getenv("PATH");
    AUTO(strvec_free) struct strvec dirs = {0};
    strvec_split(&dirs, search ? search : "/usr/local/bin:/usr/bin:/bin", ':');
    for (size_t i = 0; i < dirs.count; i++) {
        AUTO(str_free) char *path = path_join(dirs.items[i][0] ? dirs.items[i] : ".", name);
        if (is_program(path))
            return STEAL(path);
    }
    return NULL;
}
