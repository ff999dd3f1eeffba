#include "store/private_files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/atomic_file.h"
#include "os/safe_path.h"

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

/* The owner of the journal of the run whose number `name` begins with; else this user. */
static uid_t find_owner(const struct rundir *rundir, const char *name)
{
    AUTO(str_free) char *journal = str_printf("%.*s.jsonl", (int)strspn(name, "0123456789"), name);
    AUTO(fd_close) int folder = safe_dir(rundir_fd(rundir), "journal", false);
    struct stat st;
    return fstatat(folder, journal, &st, AT_SYMLINK_NOFOLLOW) == 0 ? st.st_uid : geteuid();
}

char *private_file_place(const struct rundir *rundir, const char *name)
{
    uid_t owner = find_owner(rundir, name);
    struct stat first;
    if (fstatat(rundir_fd(rundir), "jobs", &first, AT_SYMLINK_NOFOLLOW) != 0 ||
        first.st_uid == owner || !S_ISDIR(first.st_mode))
        return path_join("jobs", name);
    return str_printf("jobs.%u/%s", owner, name);
}

/* Returns the name of the user's folder that `name` lies in, which it makes if need be. */
static char *make_user_folder(const struct rundir *rundir, const char *name)
{
    AUTO(str_free) char *place = private_file_place(rundir, name);
    char *folder = str_ndup(place, strcspn(place, "/"));
    mkdirat(rundir_fd(rundir), folder, 0700);
    return folder;
}

bool private_file_write(const struct rundir *rundir, const char *name, const void *bytes,
                        size_t length, bool executable, struct error *err)
{
    AUTO(str_free) char *users = make_user_folder(rundir, name);
    AUTO(str_free) char *path = path_join(users, name);
    AUTO(str_free) char *folder = path_dir(path);
    AUTO(fd_close) int dir = safe_dir(rundir_fd(rundir), folder, true);
    AUTO(atomic_file_discard) struct atomic_file file = {0};
    if (dir >= 0 && atomic_file_open_at(&file, dir, executable ? 0700 : 0600) &&
        make_private(dir, file.fd) && fd_write_all(file.fd, bytes, length) &&
        atomic_file_commit_at(&file, path_base(path)))
        return true;
    rundir_error(err, "write", rundir_root(rundir), path);
    if (err->code == EPERM || err->code == EACCES)
        error_hint(err,
                   "'%s/%s' holds --env values and what jobs run, so it must be yours.\n"
                   "If it belongs to another user, rename it once their jobs have ended",
                   rundir_root(rundir), users);
    return false;
}

char *private_file_path(const struct rundir *rundir, const char *name)
{
    AUTO(str_free) char *place = private_file_place(rundir, name);
    return path_join(rundir_root(rundir), place);
}

int private_file_open(const struct rundir *rundir, const char *name, struct error *err)
{
    AUTO(str_free) char *path = private_file_place(rundir, name);
    int fd = safe_file(rundir_fd(rundir), path, O_RDONLY, 0);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) != 0)
        rundir_error(err, "read", rundir_root(rundir), path);
    else if (st.st_uid != geteuid())
        error_write_what(err, "'%s/%s' belongs to another user, so it is not used",
                         rundir_root(rundir), path);
    else
        return fd;
    fd_close(&fd);
    return -1;
}

bool private_file_read(const struct rundir *rundir, const char *name, struct strbuf *out,
                       struct error *err)
{
    AUTO(str_free) char *path = private_file_place(rundir, name);
    AUTO(fd_close) int fd = private_file_open(rundir, name, err);
    return fd >= 0 &&
           (fd_read_all(fd, out, SIZE_MAX) || rundir_error(err, "read", rundir_root(rundir), path));
}

void private_file_read_words(const struct rundir *rundir, uint32_t run_number, const char *suffix,
                             struct strvec *words)
{
    AUTO(str_free) char *name = str_printf("%u.%s", run_number, suffix);
    AUTO(strbuf_free) struct strbuf text = {0};
    AUTO(error_clear) struct error ignored = {0};
    if (!private_file_read(rundir, name, &text, &ignored))
        return;
    for (size_t at = 0; at < text.length; at += strlen(text.data + at) + 1)
        strvec_push(words, text.data + at);
}

bool private_file_damaged(const struct rundir *rundir, const char *name, struct error *err)
{
    AUTO(str_free) char *path = private_file_path(rundir, name);
    return error_set(err, "'%s' is damaged", path);
}

bool private_file_write_words(const struct rundir *rundir, uint32_t run_number, const char *suffix,
                              char *const *words, struct error *err)
{
    AUTO(strbuf_free) struct strbuf bytes = {0};
    for (; *words; words++)
        strbuf_add(&bytes, *words, strlen(*words) + 1);
    AUTO(str_free) char *name = str_printf("%u.%s", run_number, suffix);
    return private_file_write(rundir, name, bytes.data, bytes.length, false, err);
}
