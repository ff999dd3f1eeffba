#include "host/leftovers.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "os/file.h"
#include "os/open_files.h"

enum { MAX_COMMAND_BYTES = 8 << 20 };

/* Whether the word names a file in {out} that is yet to be written. A file that is there already,
 * and not open for writing, is one that the program reads. */
static bool names_output(const char *word, const char *out)
{
    const char *path = strstr(word, out);
    struct stat st;
    return path && (stat(path, &st) != 0 || !S_ISREG(st.st_mode));
}

/* A subshell has the whole script among its arguments. */
static bool was_given(pid_t pid, const char *out)
{
    AUTO(fd_close) int fd = proc_open(pid, "cmdline");
    AUTO(strbuf_free) struct strbuf words = {0};
    if (fd < 0 || !fd_read_all(fd, &words, MAX_COMMAND_BYTES))
        return false;
    for (size_t at = 0; at < words.length; at += strlen(words.data + at) + 1)
        if (names_output(words.data + at, out))
            return true;
    return false;
}

static bool works_in(pid_t pid, const char *out)
{
    AUTO(str_free) char *link = str_printf("/proc/%d/cwd", pid);
    char cwd[PATH_MAX] = "";
    AUTO(str_free) char *real = realpath(out, NULL);
    return real && readlink(link, cwd, sizeof cwd - 1) > 0 && str_starts(cwd, real) &&
           (!cwd[strlen(real)] || cwd[strlen(real)] == '/');
}

static char *find_late_writer(pid_t pid, const char *out)
{
    char text[PROC_TEXT_BYTES];
    proc_read(pid, "comm", text);
    const char *name = str_trim(text);
    if (str_equal(name, "sleep") || !(was_given(pid, out) || works_in(pid, out)))
        return NULL;
    struct strbuf how = {0};
    strbuf_puts(&how, "('");
    text_add_printable(&how, name, strlen(name));
    strbuf_puts(&how, "') while it could still write in {out}");
    return strbuf_take(&how);
}

char *leftovers_find_unfinished(struct tree *tree, const char *out, bool but_worker)
{
    AUTO(open_files_free) struct open_files files = {0};
    AUTO(str_free) char *late = NULL;
    tree_look(tree, LOOK_WHOLE, clock_now_s());
    for (size_t i = 0; i < tree_count(tree); i++) {
        const struct tree_member *member = tree_at(tree, i);
        if (but_worker && tree_is_launched(tree, member))
            continue;
        open_files_add_open(&files, member->live_thread);
        open_files_add_mapped(&files, member->live_thread, false);
        late = late ?: find_late_writer(member->live_thread, out);
    }
    AUTO(str_free) char *written = files.count ? open_files_find_written(&files, out) : NULL;
    return written ? str_printf("while writing '%s'", written) : STEAL(late);
}

/* The rest of the path if it is beneath `dir`, which may be NULL; else NULL. */
static const char *beneath(const char *path, const char *dir)
{
    AUTO(str_free) char *real = dir ? realpath(dir, NULL) : NULL;
    return real && str_starts(path, real) && path[strlen(real)] == '/' ? path + strlen(real) : NULL;
}

/* Servers and agents keep logs, locks and caches open, and lose nothing when they are killed. */
static bool may_be_result(const char *path, const char *tmpdir)
{
    static const char *const endings[] = {" (deleted)", ".log", ".err", ".pid", ".lock"};
    static const char *const system_dirs[] = {"/dev/", "/proc/", "/sys/", "/run/"};
    const char *in_project = beneath(path, ".");
    for (size_t i = 0; i < ARRAY_LEN(endings); i++)
        if (str_ends(path, endings[i]))
            return false;
    for (size_t i = 0; !in_project && i < ARRAY_LEN(system_dirs); i++)
        if (str_starts(path, system_dirs[i]))
            return false;
    const char *hidden = strstr(in_project ?: path, "/.");
    return *path == '/' && !(hidden && strchr(hidden + 1, '/')) && !strstr(path, "/hsperfdata_") &&
           !beneath(path, tmpdir);
}

static bool has_file(const struct open_files *files, const struct open_file *file)
{
    for (size_t i = 0; i < files->count; i++)
        if (files->items[i].inode == file->inode && files->items[i].device == file->device)
            return true;
    return false;
}

static bool has_socket(pid_t pid)
{
    AUTO(pids_free) struct pids fds = proc_fds(pid);
    for (size_t i = 0; i < fds.count; i++) {
        AUTO(str_free) char *link = str_printf("/proc/%d/fd/%d", pid, fds.items[i]);
        char target[16] = "";
        if (readlink(link, target, sizeof target - 1) > 0 && str_starts(target, "socket:"))
            return true;
    }
    return false;
}

/* Adds the standard error of a server, which is its log whatever it is called. */
static void add_server_log(struct open_files *logs, pid_t pid)
{
    if (has_socket(pid))
        open_files_add_descriptor(logs, pid, STDERR_FILENO);
}

bool leftovers_have_next_step(const struct tree *tree)
{
    for (size_t i = 0; i < tree_count(tree); i++) {
        const struct proc_stat *stat = &tree_at(tree, i)->stat;
        if (str_equal(stat->name, "sleep") && stat->parent != getpid())
            return true;
    }
    return false;
}

char *leftovers_find_written(struct tree *tree, const char *tmpdir)
{
    AUTO(open_files_free) struct open_files files = {0}, harmless = {0};
    open_files_add_open(&harmless, getpid());
    tree_look(tree, LOOK_WHOLE, clock_now_s());
    for (size_t i = 0; i < tree_count(tree); i++) {
        add_server_log(&harmless, tree_at(tree, i)->live_thread);
        open_files_add_open(&files, tree_at(tree, i)->live_thread);
        open_files_add_mapped(&files, tree_at(tree, i)->live_thread, false);
    }
    for (size_t i = 0; i < files.count; i++) {
        const struct open_file *file = &files.items[i];
        if (!file->writable || has_file(&harmless, file) || !may_be_result(file->path, tmpdir))
            continue;
        const char *in_project = beneath(file->path, ".");
        AUTO(str_free) char *shown = text_printable(in_project ? in_project + 1 : file->path);
        return str_printf("while writing '%s'", shown);
    }
    return NULL;
}
