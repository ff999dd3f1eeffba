/* The private files in jobs/: --env values, and what scheduler jobs run. */
#include "store/books.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "store/beneath.h"

/* The scheduler writes its logs there too, so the directory itself is closed to others. Its owner
 * could swap what jobs run. Ownership is judged by a new file's, since some mounts map users. */
static bool make_private(int dir, int new_file)
{
    struct stat folder, file;
    if (fstat(dir, &folder) != 0 || fstat(new_file, &file) != 0)
        return false;
    if (folder.st_uid != file.st_uid) {
        errno = EPERM;
        return false;
    }
    if (folder.st_mode & (S_IRWXG | S_IRWXO))
        fchmod(dir, folder.st_mode & (S_ISGID | S_IRWXU));
    return true;
}

bool books_keep_file(const struct books *books, const char *name, const void *bytes, size_t length,
                     bool executable, struct error *err)
{
    if (!books->root)
        return true;
    AUTO(str_free) char *path = path_join("jobs", name);
    mkdirat(books->fd, "jobs", 0700);
    AUTO(fd_close) int dir = beneath_dir(books->fd, "jobs", true);
    AUTO(fresh_discard) struct fresh file = {0};
    if (dir >= 0 && fresh_open(&file, dir, executable ? 0700 : 0600) &&
        make_private(dir, file.fd) && fd_write_all(file.fd, bytes, length) &&
        fresh_commit(&file, name))
        return true;
    beneath_error(err, "write", books->root, path);
    if (err->code == EPERM || err->code == EACCES)
        error_hint(err,
                   "'%s/jobs' holds --env values and what jobs run, so it must be yours.\n"
                   "If it belongs to another user, rename it once their jobs have ended",
                   books->root);
    return false;
}

char *ledger_kept_path(const struct ledger *ledger, const char *name)
{
    return str_printf("%s/jobs/%s", ledger->books->root ? ledger->books->root : "", name);
}

bool ledger_read_kept(const struct ledger *ledger, const char *name, struct strbuf *out,
                      struct error *err)
{
    AUTO(str_free) char *path = path_join("jobs", name);
    AUTO(fd_close) int fd = beneath_file(ledger->books->fd, path, O_RDONLY, 0);
    struct stat st;
    bool found = fd >= 0 && fstat(fd, &st) == 0;
    if (found && st.st_uid != geteuid())
        return error_set(err, "'%s/%s' belongs to another user, so it is not used",
                         ledger->books->root, path);
    return (found && fd_read_all(fd, out, SIZE_MAX)) ||
           beneath_error(err, "read", ledger->books->root ? ledger->books->root : "", path);
}
