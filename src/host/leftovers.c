#include "host/leftovers.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "host/leftover_role.h"
#include "os/file.h"
#include "os/open_files.h"

enum { MAX_COMMAND_BYTES = 8 << 20 };

/* Whether the word names a file in {out} that is yet to be made. */
static bool names_output(const char *word, const char *out)
{
    const char *path = strstr(word, out);
    return path && access(path, F_OK) != 0;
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

/* The first of a server's files that may be a result, or NULL. Its standard error is its log,
 * whatever that is called, and what snug was given is not the task's. */
static char *find_result(const struct open_files *files, pid_t server, const char *tmpdir)
{
    AUTO(open_files_free) struct open_files harmless = {0};
    open_files_add_open(&harmless, getpid());
    if (server)
        open_files_add_descriptor(&harmless, server, STDERR_FILENO);
    for (size_t i = 0; i < files->count; i++) {
        const struct open_file *file = &files->items[i];
        if (!file->writable || has_file(&harmless, file) || !may_be_result(file->path, tmpdir))
            continue;
        const char *in_project = beneath(file->path, ".");
        return str_dup(in_project ? in_project + 1 : file->path);
    }
    return NULL;
}

static void add_files(struct open_files *files, pid_t pid)
{
    open_files_add_open(files, pid);
    open_files_add_mapped(files, pid, false);
}

static bool is_leftover(const struct tree *tree, const struct tree_member *member)
{
    bool has_ended = member->stat.state == 'Z' && member->stat.threads <= 1;
    return !has_ended && !(tree_root(tree) && tree_is_launched(tree, member));
}

static bool is_peer(const struct proc_sockets *sockets, struct tcp_ports ports)
{
    for (size_t i = 0; i < sockets->count; i++)
        if (sockets->connections[i].local == ports.remote &&
            sockets->connections[i].remote == ports.local)
            return true;
    return false;
}

static bool leads_to_worker(const struct tree *tree, struct tcp_ports ports)
{
    for (size_t i = 0; tree_root(tree) && i < tree_count(tree); i++) {
        if (!tree_is_launched(tree, tree_at(tree, i)))
            continue;
        AUTO(proc_sockets_free)
        struct proc_sockets sockets = proc_sockets_of(tree_at(tree, i)->live_thread);
        if (is_peer(&sockets, ports))
            return true;
    }
    return false;
}

/* Whether it is a shell whose whole script is one `sleep`. Some shells fork even for that. */
static bool only_sleeps(pid_t pid)
{
    char words[PROC_TEXT_BYTES] = {0};
    proc_read(pid, "cmdline", words);
    const char *flag = words + strnlen(words, sizeof words / 2) + 1;
    return str_equal(flag, "-c") && str_starts(flag + sizeof "-c", "sleep ") &&
           !strpbrk(flag + sizeof "-c", ";&|\n");
}

/* All but those about files. */
static struct leftover_facts read_facts(const struct tree *tree, const struct tree_member *member)
{
    struct leftover_facts facts = {.name = member->stat.name,
                                   .wait = proc_wait_of(member->pid, member->live_thread),
                                   .is_detached = member->stat.session == member->pid};
    for (size_t i = 0; i < tree_count(tree); i++) {
        const struct tree_member *other = tree_at(tree, i);
        if (!is_leftover(tree, other))
            continue;
        facts.has_child |= other->stat.parent == member->pid;
        if (other->pid == member->stat.parent) {
            facts.parent_goes_on = !only_sleeps(other->pid);
            facts.is_fork = str_equal(other->stat.name, facts.name);
        }
    }
    if (facts.wait != WAITS_FOR_EVENT && facts.wait != WAITS_FOR_SOCKET)
        return facts; /* the kernel's tables of sockets are slow to read */
    AUTO(proc_sockets_free) struct proc_sockets sockets = proc_sockets_of(member->live_thread);
    facts.listens = sockets.listens;
    for (size_t i = 0; i < sockets.count && !facts.is_connected; i++)
        facts.is_connected = !leads_to_worker(tree, sockets.connections[i]);
    return facts;
}

static const char *describe_wait(const struct leftover_facts *facts)
{
    if (facts->wait == WAITS_NOT)
        return "was still working";
    if (facts->wait == WAITS_FOR_TIME)
        return "slept before its next step";
    if (facts->is_connected || facts->wait == WAITS_FOR_SOCKET)
        return "had a connection open";
    if (facts->wait != WAITS_FOR_EVENT)
        return "waited for a pipe or a lock";
    return "may have had more to do";
}

struct judged {
    enum leftover_role role;
    bool writes;
    char *how;
};

static struct judged judge(const struct tree *tree, const struct tree_member *member,
                           const char *out, const char *tmpdir)
{
    pid_t pid = member->live_thread;
    struct leftover_facts facts = read_facts(tree, member);
    AUTO(open_files_free) struct open_files files = {0};
    add_files(&files, pid);
    AUTO(str_free) char *written = out ? open_files_find_written(&files, out) : NULL;
    facts.writes_out = written != NULL;
    written = written ?: find_result(&files, facts.listens ? pid : 0, tmpdir);
    facts.may_write_result = written || (out && was_given(pid, out));

    AUTO(str_free) char *name = text_printable(facts.name);
    AUTO(str_free) char *file = written ? text_printable(written) : NULL;
    return (struct judged){leftover_role(&facts), written != NULL,
                           file ? str_printf("('%s') while it was writing '%s'", name, file)
                                : str_printf("('%s') while it %s", name, describe_wait(&facts))};
}

/* The process to name is one that writes, or else the last of the busiest: a program, and not the
 * shell that waits for it. */
static bool says_more(const struct judged *next, const struct judged *best)
{
    if (next->role == LEFTOVER_IDLE)
        return false;
    return next->writes != best->writes ? next->writes : next->role >= best->role;
}

char *leftovers_end_idle(struct tree *tree, const char *out, const char *tmpdir, bool working,
                         bool *killed)
{
    AUTO(pids_free) struct pids idle = {0};
    struct judged named = {0};
    bool any_busy = working;
    tree_look(tree, LOOK_WHOLE, clock_now_s());
    uint64_t changes = tree_changes(tree);
    for (size_t i = 0; i < tree_count(tree); i++) {
        if (!is_leftover(tree, tree_at(tree, i)))
            continue;
        struct judged judged = judge(tree, tree_at(tree, i), out, tmpdir);
        any_busy |= judged.role == LEFTOVER_BUSY;
        if (judged.role == LEFTOVER_IDLE)
            *ARRAY_PUSH(idle.items, idle.count) = tree_at(tree, i)->pid;
        if (says_more(&judged, &named)) {
            free(named.how);
            named = judged;
        } else {
            free(judged.how);
        }
    }
    /* A process that came or went meanwhile has not been judged, or has changed another's facts. */
    tree_look(tree, LOOK_WHOLE, clock_now_s());
    if (any_busy || tree_changes(tree) != changes)
        return named.how ?: str_dup("while it was still working");
    for (size_t i = 0; i < idle.count; i++)
        *killed |= kill(idle.items[i], SIGKILL) == 0;
    return named.how;
}

static bool may_write_in(const struct tree_member *member, const char *out)
{
    pid_t pid = member->live_thread;
    AUTO(open_files_free) struct open_files files = {0};
    add_files(&files, pid);
    AUTO(str_free) char *written = open_files_find_written(&files, out);
    return written ||
           (!str_equal(member->stat.name, "sleep") && (was_given(pid, out) || works_in(pid, out)));
}

enum worker_helpers leftovers_of_worker(struct tree *tree, const char *out)
{
    enum worker_helpers helpers = HELPERS_WAIT;
    tree_look(tree, out ? LOOK_WHOLE : LOOK_BORN, clock_now_s());
    for (size_t i = 0; i < tree_count(tree); i++) {
        const struct tree_member *member = tree_at(tree, i);
        if (!is_leftover(tree, member))
            continue;
        if (out && may_write_in(member, out))
            return HELPERS_WRITE;
        struct leftover_facts facts = read_facts(tree, member);
        if (!leftover_serves_worker(&facts))
            helpers = HELPERS_WORK;
    }
    return helpers;
}
