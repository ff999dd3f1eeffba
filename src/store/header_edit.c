#include "store/header_edit.h"

#include <errno.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "os/atomic_file.h"
#include "os/safe_path.h"
#include "store/lines.h"

static char *path_of(const struct writer *writer)
{
    return str_printf("journal/%s.jsonl", writer->stem);
}

bool header_edit_is_own(const struct ledger *ledger, const struct writer *writer)
{
    AUTO(str_free) char *path = path_of(writer);
    struct stat st;
    return fstatat(rundir_fd(ledger_rundir(ledger)), path, &st, AT_SYMLINK_NOFOLLOW) != 0 ||
           st.st_uid == geteuid();
}

static bool replace_all(char *text, const struct pairs *changes)
{
    bool changed = false;
    for (size_t i = 0; i < changes->count; i++) {
        size_t length = strlen(changes->items[i].name);
        for (char *at = text; (at = strstr(at, changes->items[i].name)); at += length) {
            memcpy(at, changes->items[i].value, length);
            changed = true;
        }
    }
    return changed;
}

/* Copies the journal, with `header` in place of its first bytes. False with errno. */
static bool copy_with(int campaign_fd, const char *path, int fd, const struct strbuf *header)
{
    struct stat st;
    AUTO(fd_close) int dir = safe_dir(campaign_fd, "journal", false);
    AUTO(atomic_file_discard) struct atomic_file copy = {0};
    if (dir < 0 || fstat(fd, &st) != 0 || !atomic_file_open_at(&copy, dir, 0600) ||
        !fd_write_all(copy.fd, header->data, header->length))
        return false;
    for (off_t at = (off_t)header->length; at < st.st_size;)
        if (sendfile(copy.fd, fd, &at, (size_t)(st.st_size - at)) <= 0)
            return false;
    return fchown(copy.fd, (uid_t)-1, st.st_gid) == 0 && fchmod(copy.fd, st.st_mode) == 0 &&
           futimens(copy.fd, (struct timespec[]){st.st_atim, st.st_mtim}) == 0 &&
           atomic_file_commit_at(&copy, path_base(path));
}

bool header_edit(const struct ledger *ledger, const struct writer *writer,
                 const struct pairs *changes, struct error *err)
{
    const struct rundir *rundir = ledger_rundir(ledger);
    AUTO(str_free) char *path = path_of(writer);
    AUTO(fd_close) int fd = safe_file(rundir_fd(rundir), path, O_RDONLY, 0);
    if (fd < 0)
        return errno == ENOENT || rundir_error(err, "read", rundir_root(rundir), path);
    AUTO(lines_free) struct lines lines = {.fd = fd};
    struct line line;
    if (!lines_next(&lines, &line) || line.damaged || line.offset ||
        !replace_all(line.text, changes))
        return true;
    AUTO(strbuf_free) struct strbuf header = {0};
    line_add_again(&header, &line);
    return (int64_t)header.length != lines.offset ||
           copy_with(rundir_fd(rundir), path, fd, &header) ||
           rundir_error(err, "rewrite", rundir_root(rundir), path);
}
