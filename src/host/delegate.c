#include "host/delegate.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "host/spawn.h"
#include "os/cgroup.h"
#include "os/file.h"
#include "os/proc.h"
#include "os/subprocess.h"
#include "scheduler/scheduler.h"

#define REST "snug.rest"
#define SCOPE_WAIT_S 2.0
enum { MAX_MOVE_ROUNDS = 5 };

static bool offers_memory(const char *dir)
{
    char text[PROC_TEXT_BYTES];
    return proc_read_in(dir, "cgroup.controllers", text) && strstr(text, "memory");
}

static bool is_ours(const char *dir)
{
    struct stat info;
    return stat(dir, &info) == 0 && info.st_uid == geteuid() && access(dir, W_OK) == 0 &&
           offers_memory(dir);
}

static bool holds_only_us(const char *dir)
{
    char text[PROC_TEXT_BYTES];
    AUTO(str_free) char *us = str_printf("%d\n", getpid());
    return proc_read_in(dir, "cgroup.procs", text) && str_equal(text, us);
}

static void move_processes(const char *from, const char *to)
{
    char text[PROC_TEXT_BYTES], *position;
    for (int round = 0; round < MAX_MOVE_ROUNDS && proc_read_in(from, "cgroup.procs", text);
         round++)
        for (char *pid = strtok_r(text, "\n", &position); pid;
             pid = strtok_r(NULL, "\n", &position))
            proc_write_in(to, "cgroup.procs", pid);
}

/* Undoes subdivide. The kernel refuses while another pool still has the controller on. */
static void restore_home(const char *home)
{
    AUTO(str_free) char *rest = path_join(home, REST);
    if (!proc_write_in(home, "cgroup.subtree_control", "-memory"))
        return;
    move_processes(rest, home);
    rmdir(rest);
}

/* Kills the tasks of pools that were killed together with their supervisors. */
static void clear_dead_pools(const char *home)
{
    AUTO(dir_close) DIR *dir = opendir(home);
    for (const struct dirent *entry; (entry = dir_next(dir));) {
        if (!str_starts(entry->d_name, "snug.") || str_equal(entry->d_name, REST))
            continue;
        AUTO(str_free) char *path = path_join(home, entry->d_name);
        AUTO(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC);
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
            cgroup_destroy(path);
    }
}

/* Keeps other pools from arranging the same home at the same time. */
static int lock_home(const char *home)
{
    int fd = open(home, O_RDONLY | O_CLOEXEC);
    if (fd >= 0)
        flock(fd, LOCK_EX);
    return fd;
}

static struct delegation polling(const char *reason)
{
    return (struct delegation){.reason = reason, .lock_fd = -1};
}

static struct delegation subdivide(const char *home, const char *reason)
{
    AUTO(str_free) char *rest = path_join(home, REST);
    AUTO(str_free) char *path = str_printf("%s/snug.%d", home, getpid());
    clear_dead_pools(home);
    if (mkdir(rest, 0755) == 0 || errno == EEXIST)
        move_processes(home, rest);
    if (proc_write_in(home, "cgroup.subtree_control", "+memory") && mkdir(path, 0755) == 0) {
        int lock_fd = open(path, O_RDONLY | O_CLOEXEC);
        if (lock_fd >= 0 && flock(lock_fd, LOCK_EX | LOCK_NB) == 0 &&
            proc_write_in(path, "cgroup.subtree_control", "+memory"))
            return (struct delegation){.path = STEAL(path), .reason = reason, .lock_fd = lock_fd};
        fd_close(&lock_fd);
        rmdir(path);
    }
    restore_home(home);
    return polling("snug's cgroup could not be subdivided");
}

static struct delegation subdivide_locked(const char *home, const char *reason)
{
    int home_fd = lock_home(home);
    struct delegation delegation = subdivide(home, reason);
    fd_close(&home_fd);
    return delegation;
}

static bool has_user_systemd(void)
{
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    AUTO(str_free) char *manager = runtime ? path_join(runtime, "systemd/private") : NULL;
    return manager && access(manager, F_OK) == 0;
}

/* Whether systemd has handed over the unit's cgroup, and lets the unit go on after an OOM kill in
 * it. Otherwise the first task that passed its limit would stop snug (systemd.service(5)). */
static bool unit_is_delegated(const char *dir)
{
    char *manager = geteuid() || strstr(dir, "/user@") ? "--user" : "--system";
    char *unit = (char *)path_base(dir);
    char *argv[] = {"systemctl", manager, "show", "-pDelegate", "-pOOMPolicy", "--", unit, NULL};
    AUTO(process_result_free) struct process_result result = {0};
    subprocess_run(&(struct subprocess){.argv = argv, .limit_s = 10}, &result, NULL);
    const char *shown = strbuf_text(&result.out);
    return strstr(shown, "Delegate=yes") &&
           (!strstr(shown, "OOMPolicy=") || strstr(shown, "OOMPolicy=continue"));
}

/* Whether snug may subdivide the cgroup that it is in. Owning it proves that only where nothing
 * else does: root owns every cgroup, and a user all those of their own systemd. */
static bool may_subdivide(const char *dir)
{
    if (!is_ours(dir))
        return false;
    if (geteuid() != 0 && !has_user_systemd() && !strstr(dir, "/user@"))
        return true;
    bool is_unit = str_ends(dir, ".service") || str_ends(dir, ".scope");
    return holds_only_us(dir) && (!is_unit || unit_is_delegated(dir));
}

/* What `systemd-run --user --scope -p Delegate=yes` asks for, but for a process that is running
 * already: if it fails, nothing is lost. */
static bool call_systemd(const char *unit)
{
    AUTO(str_free)
    char *line = str_printf(
        "busctl --user --quiet --timeout=2 call org.freedesktop.systemd1 /org/freedesktop/systemd1"
        " org.freedesktop.systemd1.Manager StartTransientUnit ssa(sv)a(sa(sv)) %s fail"
        " 3 PIDs au 1 %d Delegate b true CollectMode s inactive-or-failed 0",
        unit, getpid());
    AUTO(strvec_free) struct strvec argv = {0};
    strvec_split(&argv, line, ' ');
    AUTO(process_result_free) struct process_result result = {0};
    return subprocess_run(&(struct subprocess){.argv = argv.items, .limit_s = 10}, &result, NULL);
}

static struct delegation ask_systemd(void)
{
    AUTO(str_free) char *unit = str_printf("snug-%d.scope", getpid());
    if (!call_systemd(unit))
        return polling("systemd (--user) did not create a scope for snug");
    for (double end_s = clock_now_s() + SCOPE_WAIT_S; clock_now_s() < end_s; usleep(2000)) {
        AUTO(cgroup_chain_free) struct cgroup_chain chain = cgroup_find("memory");
        if (!chain.dirs.count || !str_equal(path_base(chain.dirs.items[0]), unit))
            continue;
        if (!is_ours(chain.dirs.items[0]))
            return polling("systemd does not delegate the memory controller to users here");
        return subdivide_locked(chain.dirs.items[0], "a scope from the user's systemd");
    }
    return polling("systemd (--user) did not create a scope for snug");
}

/* Leaves a process in the login session until snug ends. Once a user's last session is empty,
 * logind stops the user's systemd and its scopes, so `nohup snug run` would not outlast a logout.
 */
static bool start_keeper(pid_t *pid, int *fd)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    char *argv[] = {"sh", "-c", "trap '' HUP INT QUIT TSTP; read -r _", "snug-session", NULL};
    struct spawn spawn = {.program = "/bin/sh", .argv = argv};
    spawn_add_fd(&spawn, ends[0], STDIN_FILENO);
    *pid = spawn_start(&spawn);
    *fd = ends[1];
    fd_close(&ends[0]);
    if (*pid < 0)
        fd_close(fd);
    return *pid > 0;
}

static struct delegation leave_session(void)
{
    pid_t keeper;
    int keeper_fd;
    if (!start_keeper(&keeper, &keeper_fd))
        return polling("no process could be started to keep the login session open");
    struct delegation delegation = ask_systemd();
    delegation.keeper = keeper;
    delegation.keeper_fd = keeper_fd;
    return delegation;
}

/* Whether a new scope would leave a limit that we are under. A new scope is made under the user's
 * slice, outside any limit that was set below that. */
static bool would_escape_a_limit(const struct cgroup_chain *chain)
{
    for (size_t i = 0; i < chain->dirs.count; i++) {
        const char *dir = chain->dirs.items[i];
        if (str_starts(path_base(dir), "user-") || str_starts(path_base(dir), "user@"))
            return false;
        if (cgroup_mem_limit_bytes(dir, true) > 0 || cgroup_cpu_quota(dir, true) > 0)
            return true;
    }
    return true; /* a service, which must be able to stop us */
}

struct delegation delegate_acquire(void)
{
    if (str_equal(getenv("SNUG_MEMORY"), "polling"))
        return polling("SNUG_MEMORY asks for it");
    if (scheduler_enclosing_job().ops)
        return polling("a batch job's cgroup belongs to its scheduler");
    AUTO(cgroup_chain_free) struct cgroup_chain chain = cgroup_find("memory");
    if (!chain.v2 || !chain.dirs.count)
        return polling("the memory controller here is not cgroup v2");

    const char *own = chain.dirs.items[0];
    if (str_equal(path_base(own), REST) && chain.dirs.count > 1)
        return subdivide_locked(chain.dirs.items[1], "snug's cgroup is delegated");
    if (strstr(own, "/snug."))
        return polling("snug is running as a task of another snug");
    if (may_subdivide(own))
        return subdivide_locked(own, "snug's cgroup is delegated");
    if (str_ends(own, ".service"))
        return polling("snug is in a systemd service; give it Delegate=yes and OOMPolicy=continue");
    if (!has_user_systemd())
        return polling("no cgroup is delegated to this user, and there is no user systemd to ask");
    if (would_escape_a_limit(&chain))
        return polling("a scope from systemd would be outside the cgroup that limits snug");
    return str_starts(path_base(own), "session-") ? leave_session() : ask_systemd();
}

void delegate_release(struct delegation *delegation)
{
    if (delegation->keeper) {
        fd_close(&delegation->keeper_fd);
        waitpid(delegation->keeper, NULL, 0);
        delegation->keeper = 0;
    }
    if (!delegation->path)
        return;
    AUTO(str_free) char *home = path_dir(delegation->path);
    int home_fd = lock_home(home);
    cgroup_destroy(delegation->path);
    fd_close(&delegation->lock_fd);
    str_set(&delegation->path, NULL);
    restore_home(home);
    fd_close(&home_fd);
}
