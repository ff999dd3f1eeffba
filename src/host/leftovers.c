#include "host/leftovers.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "os/file.h"
#include "os/open_files.h"

enum { MAX_COMMAND_BYTES = 8 << 20 };

/* A file that is there already, and not open for writing, is one that the program reads. */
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
    for (size_t i = 0; i < tree->count; i++) {
        const struct tree_member *member = &tree->members[i];
        if (but_worker && tree_is_launched(tree, member))
            continue;
        open_files_add_open(&files, member->live_thread);
        open_files_add_mapped(&files, member->live_thread, false);
        late = late ?: find_late_writer(member->live_thread, out);
    }
    AUTO(str_free) char *written = files.count ? open_files_find_written(&files, out) : NULL;
    return written ? str_printf("while writing '%s'", written) : STEAL(late);
}
