#include "os/subprocess.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "os/file.h"

enum { STOPPING_LIMIT_S = 3, KILL_WAIT_S = 1, MAX_OUTPUT_BYTES = 1 << 29, MAX_NOTES = 6 };

/* The three streams of a child. Its input is a socket, so that writing raises no SIGPIPE. */
struct streams {
    int ours[3], theirs[3];
};

static void streams_close(struct streams *streams)
{
    for (int i = 0; i < 3; i++) {
        fd_close(&streams->ours[i]);
        fd_close(&streams->theirs[i]);
    }
}

static bool streams_open(struct streams *streams)
{
    for (int i = 0; i < 3; i++) {
        int pair[2];
        int failed = i == 0 ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair)
                            : pipe2(pair, O_CLOEXEC);
        if (failed)
            return false;
        streams->ours[i] = pair[0];
        streams->theirs[i] = pair[1];
    }
    return true;
}

/* Starts the program on `streams`. Returns 0, or an errno. */
static int spawn(const struct subprocess *process, struct streams *streams, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < 3; i++)
        posix_spawn_file_actions_adddup2(
            &actions, streams->theirs[process->merge_streams ? MIN(i, 1) : i], i);
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK |
                                              POSIX_SPAWN_SETSIGDEF);
    int failure = posix_spawnp(pid, process->argv[0], &actions, &attributes, process->argv,
                               process->env ? process->env : environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    for (int i = 0; i < 3; i++)
        fd_close(&streams->theirs[i]);
    return failure;
}

static void feed(int *fd, const char **input)
{
    ssize_t sent = send(*fd, *input, strlen(*input), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent > 0)
        *input += sent;
    if (!**input || (sent < 0 && errno != EAGAIN && errno != EINTR))
        fd_close(fd);
}

static void drain(int *fd, struct strbuf *out)
{
    strbuf_reserve(out, 65536);
    ssize_t got = read(*fd, out->data + out->length, 65536);
    strbuf_resize(out, out->length + (size_t)MAX(got, 0));
    if (got == 0 || (got < 0 && errno != EINTR) || out->length > MAX_OUTPUT_BYTES)
        fd_close(fd);
}

/* Moves what is ready within timeout_ms. False if nothing was. */
static bool exchange(struct streams *streams, const char **input, struct process_result *result,
                     int timeout_ms)
{
    struct pollfd fds[] = {{streams->ours[0], POLLOUT, 0},
                           {streams->ours[1], POLLIN, 0},
                           {streams->ours[2], POLLIN, 0}};
    if (poll(fds, 3, timeout_ms) <= 0)
        return false;
    if (fds[0].revents)
        feed(&streams->ours[0], input);
    if (fds[1].revents)
        drain(&streams->ours[1], &result->out);
    if (fds[2].revents)
        drain(&streams->ours[2], &result->err);
    return true;
}

static bool stop_is_pending(void)
{
    sigset_t pending;
    return sigpending(&pending) == 0 &&
           (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM));
}

/* Kills the child's group, and waits only briefly: a hung driver or mount may never let it die. */
static void kill_child(pid_t pid)
{
    kill(-pid, SIGKILL);
    double deadline_s = clock_now_s() + KILL_WAIT_S;
    while (waitpid(pid, NULL, WNOHANG) == 0 && clock_now_s() < deadline_s)
        usleep(1000);
}

/* Feeds and reads the child until it exits. End of file is no sign of that, since the child may
 * leave a daemon that holds its streams. */
static void communicate(const struct subprocess *process, pid_t pid, struct streams *streams,
                        struct process_result *result)
{
    const char *input = process->input ? process->input : "";
    double deadline_s = clock_now_s() + process->limit_s;
    int status = 0;
    pid_t ended;
    while ((ended = waitpid(pid, &status, WNOHANG)) == 0) {
        if (stop_is_pending())
            deadline_s = fmin(deadline_s, clock_now_s() + STOPPING_LIMIT_S);
        result->timed_out = clock_now_s() > deadline_s;
        if (result->timed_out ||
            (process->stop_at && strstr(strbuf_text(&result->err), process->stop_at))) {
            kill_child(pid);
            return;
        }
        exchange(streams, &input, result, streams->ours[1] < 0 ? 1 : 100);
    }
    fd_close(&streams->ours[0]);
    while (clock_now_s() < deadline_s && exchange(streams, &input, result, 0))
        continue;
    if (ended == pid && WIFEXITED(status))
        result->status = WEXITSTATUS(status);
}

static void explain(const char *program, const struct process_result *result, struct error *err)
{
    if (result->timed_out)
        error_write_what(err, "%s did not answer in time", program);
    else if (result->status < 0)
        error_write_what(err, "%s was killed", program);
    else
        error_write_what(err, "%s failed with exit status %d", program, result->status);
    AUTO(strvec_free) struct strvec lines = {0};
    strvec_split(&lines, strbuf_text(&result->err), '\n');
    for (size_t i = 0; i < MIN(lines.count, MAX_NOTES); i++)
        if (*lines.items[i])
            error_note(err, "%.300s", lines.items[i]);
}

bool subprocess_run(const struct subprocess *process, struct process_result *result,
                    struct error *err)
{
    AUTO(streams_close) struct streams streams = {{-1, -1, -1}, {-1, -1, -1}};
    pid_t pid = 0;
    process_result_free(result);
    result->status = -1;
    result->start_errno = streams_open(&streams) ? spawn(process, &streams, &pid) : errno;
    if (result->start_errno) {
        errno = result->start_errno;
        return err && error_errno(err, "cannot run %s", process->argv[0]);
    }
    communicate(process, pid, &streams, result);
    if (result->status != 0 && err)
        explain(process->argv[0], result, err);
    return result->status == 0;
}

void process_result_free(struct process_result *result)
{
    strbuf_free(&result->out);
    strbuf_free(&result->err);
    *result = (struct process_result){0};
}
