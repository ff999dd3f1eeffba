#include "agent/preemption.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/spawn.h"
#include "os/file.h"
#include "scheduler/scheduler.h"

enum { START_WAIT_MS = 20000, END_WAIT_MS = 3000 };

/* The step prints a line once it listens, and lasts until its input ends. */
static const char listener[] =
    "trap 'kill -TERM $0; exit 0' TERM; trap '' HUP INT USR1 USR2; echo; read -r line; exit 0";

struct preemption_watch {
    pid_t pid;
    int input_fd, output_fd; /* our ends of its standard streams */
};

/* Whether to listen for the scheduler's warning of preemption. A step costs the scheduler some
 * work, so only tasks that can save their state get one, and those whose own steps are signalled:
 * they would otherwise seem to have ended by themselves. */
static bool wants_warning(const struct job_def *def)
{
    const struct spec *spec = def->spec;
    return spec->checkpoint.count || spec->warn_signal || def->starts_steps ||
           spec->request[RESOURCE_RANKS].text || spec->request[RESOURCE_NODES].text;
}

/* Waits for the step's next line, or for its end. */
static void await_output(const struct preemption_watch *watch, int wait_ms)
{
    char line[16];
    if (poll(&(struct pollfd){watch->output_fd, POLLIN, 0}, 1, wait_ms) > 0 &&
        read(watch->output_fd, line, sizeof line) == 0)
        waitpid(watch->pid, NULL, WNOHANG);
}

static bool start_step(struct preemption_watch *watch, char *const *argv)
{
    AUTO(fd_close) int input = -1, output = -1, null = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (!fd_open_pipe(&input, &watch->input_fd) || !fd_open_pipe(&watch->output_fd, &output))
        return false;
    struct spawn spawn = {.argv = argv};
    spawn_add_fd(&spawn, input, STDIN_FILENO);
    spawn_add_fd(&spawn, output, STDOUT_FILENO);
    spawn_add_fd(&spawn, null, STDERR_FILENO);
    watch->pid = spawn_start(&spawn);
    return watch->pid > 0;
}

struct preemption_watch *preemption_watch_open(const struct job_def *def)
{
    const struct scheduler_ops *ops = scheduler_find(def->spec->on);
    AUTO(strvec_free) struct strvec argv = {0};
    if (ops->where_warned && wants_warning(def))
        ops->where_warned(&argv);
    if (!argv.count)
        return NULL;
    strvec_split(&argv, "/bin/sh -c", ' ');
    strvec_push(&argv, listener);
    strvec_take(&argv, str_printf("%d", getpid()));
    struct preemption_watch *watch = xmalloc(sizeof *watch);
    *watch = (struct preemption_watch){.input_fd = -1, .output_fd = -1};
    if (start_step(watch, argv.items))
        await_output(watch, START_WAIT_MS);
    else
        preemption_watch_close(&watch);
    return watch;
}

void preemption_watch_close(struct preemption_watch **watch)
{
    if (!*watch)
        return;
    fd_close(&(*watch)->input_fd);
    if ((*watch)->pid > 0)
        await_output(*watch, END_WAIT_MS);
    fd_close(&(*watch)->output_fd);
    free(STEAL(*watch));
}
