#include "store/trust.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/text.h"
#include "os/safe_path.h"

/* Many systems give each user a group of their own, and a umask that lets it write. */
static bool is_private_group(gid_t id)
{
    const struct passwd *user = getpwuid(geteuid());
    const struct group *group = user && user->pw_gid == id ? getgrgid(id) : NULL;
    if (!group || !str_equal(group->gr_name, user->pw_name))
        return false;
    for (char **member = group->gr_mem; *member; member++)
        if (!str_equal(*member, user->pw_name))
            return false;
    return true;
}

/* Whether another user can change the file, or replace entries of the directory. With an access
 * list, the group's bits stand for all the users that it names. In a sticky directory others can
 * add entries, which are then theirs, but replace none. */
static bool others_can_write(int fd, const struct stat *st)
{
    if (S_ISDIR(st->st_mode) && (st->st_mode & S_ISVTX))
        return false;
    return (st->st_mode & S_IWOTH) ||
           ((st->st_mode & S_IWGRP) && (!is_private_group(st->st_gid) ||
                                        fgetxattr(fd, "system.posix_acl_access", NULL, 0) > 0));
}

static bool check_open(const struct ledger *ledger, int fd, const char *shown, struct error *err)
{
    struct stat st;
    if (fd < 0 || fstat(fd, &st) != 0)
        return rundir_error(err, "read", shown, NULL);
    if (st.st_uid != geteuid()) {
        error_note(err, "'snug resume' runs a recorded command, so only its owner may");
        error_hint(err, "to take the run over, type its 'snug run' command yourself");
        return error_set(err, "'%s' belongs to another user", shown);
    }
    if (!others_can_write(fd, &st))
        return true;
    AUTO(strbuf_free) struct strbuf dir = {0};
    AUTO(strbuf_free) struct strbuf root = {0};
    text_add_quoted(&dir, ledger_dir(ledger));
    text_add_quoted(&root, rundir_root(ledger_rundir(ledger)));
    error_note(err, "they could have changed the recorded command, so nothing was run");
    error_hint(err,
               "repeat your 'snug run' command; or, if 'snug status' shows the right command:\n"
               "chmod go-w %s %s %s/journal %s/tasks %s/journal/* %s/tasks/*",
               dir.data, root.data, root.data, root.data, root.data, root.data);
    return error_set(err, "other users can write to '%s'", shown);
}

/* Whether the file is a run's journal. A job's journal and a request to cancel say nothing of what
 * to run. */
static bool names_what_to_run(const char *name)
{
    return str_equal(strchr(name, '.'), ".jsonl");
}

static bool check_folder(const struct ledger *ledger, const char *name, struct error *err)
{
    AUTO(str_free) char *shown = path_join(rundir_root(ledger_rundir(ledger)), name);
    AUTO(fd_close) int dir = safe_dir(rundir_fd(ledger_rundir(ledger)), name, false);
    AUTO(strvec_free) struct strvec entries = {0};
    if (dir < 0 && errno == ENOENT)
        return true;
    if (!check_open(ledger, dir, shown, err))
        return false;
    if (!safe_list(dir, &entries))
        return rundir_error(err, "read", shown, NULL);
    for (size_t i = 0; i < entries.count; i++) {
        if (!names_what_to_run(entries.items[i]))
            continue;
        AUTO(str_free) char *path = path_join(shown, entries.items[i]);
        AUTO(fd_close) int fd = safe_file(dir, entries.items[i], O_RDONLY, 0);
        if (!check_open(ledger, fd, path, err))
            return false;
    }
    return true;
}

bool trust_check(const struct ledger *ledger, struct error *err)
{
    int campaign = rundir_fd(ledger_rundir(ledger));
    AUTO(fd_close) int dir = openat(campaign, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return check_open(ledger, dir, ledger_dir(ledger), err) &&
           check_open(ledger, campaign, rundir_root(ledger_rundir(ledger)), err) &&
           check_folder(ledger, "journal", err) && check_folder(ledger, "tasks", err);
}
