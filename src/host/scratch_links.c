#include "host/scratch_links.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "os/file.h"
#include "os/safe_path.h"

enum { MAX_DEPTH = 64 }; /* ends a cycle of links between directories */

struct scratch_paths {
    const char *given;
    char *real;
};

static struct strvec list(const char *path)
{
    struct strvec names = {0};
    AUTO(fd_close) int dir = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (dir >= 0)
        safe_list(dir, &names);
    return names;
}

static bool copy_file(const char *from, const char *to, mode_t mode)
{
    if (link(from, to) == 0)
        return true;
    AUTO(fd_close) int source = open(from, O_RDONLY | O_CLOEXEC);
    AUTO(fd_close)
    int copy = source < 0 ? -1 : open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    return copy >= 0 && fd_copy_all(source, copy);
}

/* Makes `to` what `from` leads to. What lies outside the scratch space is linked, not copied. */
static bool copy(const struct scratch_paths *scratch, const char *from, const char *to, int depth)
{
    AUTO(str_free) char *real = realpath(from, NULL);
    struct stat st;
    if (!real || stat(real, &st) != 0)
        return errno == ENOENT;
    if (!path_is_within(real, scratch->real))
        return symlink(real, to) == 0;
    if (!S_ISDIR(st.st_mode))
        return !S_ISREG(st.st_mode) || copy_file(real, to, st.st_mode & ACCESSPERMS);
    errno = ELOOP;
    if (depth == MAX_DEPTH || mkdir(to, ACCESSPERMS) != 0)
        return false;
    AUTO(strvec_free) struct strvec names = list(real);
    for (size_t i = 0; i < names.count; i++) {
        AUTO(str_free) char *inner_from = path_join(real, names.items[i]);
        AUTO(str_free) char *inner_to = path_join(to, names.items[i]);
        if (!copy(scratch, inner_from, inner_to, depth + 1))
            return false;
    }
    return true;
}

static char *keep_beneath(const struct scratch_paths *scratch, const char *dir)
{
    AUTO(strvec_free) struct strvec names = list(dir);
    char *failure = NULL;
    for (size_t i = 0; i < names.count && !failure; i++) {
        AUTO(str_free) char *path = path_join(dir, names.items[i]);
        AUTO(str_free) char *target = xcalloc(PATH_MAX + 1, 1);
        if (readlink(path, target, PATH_MAX) < 0) {
            failure = keep_beneath(scratch, path);
            continue;
        }
        AUTO(str_free) char *real = realpath(path, NULL);
        if (real &&
            (path_is_within(real, scratch->real) || path_is_within(target, scratch->given)) &&
            (unlink(path) != 0 || !copy(scratch, real, path, 0)))
            failure = str_printf("'%s' in {out} is a link into $TMPDIR, which is removed, and its "
                                 "target cannot be copied: %s",
                                 names.items[i], strerror(errno));
    }
    return failure;
}

char *scratch_links_keep(const char *out, const char *scratch)
{
    AUTO(str_free) char *real = realpath(scratch, NULL);
    return real ? keep_beneath(&(struct scratch_paths){scratch, real}, out) : NULL;
}
