#include "scheduler/tool.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <math.h>
#include <poll.h>
#include <pwd.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "scheduler/script.h"

enum { TIME_LIMIT_S = 60, STOPPING_LIMIT_S = 3, MOST_OUTPUT_BYTES = 1 << 29, MOST_NOTES = 6 };

enum passing { PASS_ALWAYS, PASS_NEVER, PASS_OUTSIDE_JOBS, PASS_TO_SLURM };

/* First match wins. A job inherits its submitter's variables, and the commands read their own as
 * options: SQUEUE_STATES hides jobs, and SBATCH_ARRAY_INX makes an array of a plain job. */
static const struct {
    const char *pattern;
    enum passing passing;
} variables[] = {
    {"SLURM_CONF*=*", PASS_ALWAYS},
    {"SLURM_CLUSTERS=*", PASS_ALWAYS},
    {"SLURM_JWT=*", PASS_ALWAYS},
    {"SBATCH_ACCOUNT=*", PASS_ALWAYS},
    {"SBATCH_QOS=*", PASS_ALWAYS},
    {"SBATCH_RESERVATION=*", PASS_ALWAYS},
    {"SBATCH_WCKEY=*", PASS_ALWAYS},
    {"SLURM_*", PASS_NEVER},
    {"SLURMD_*", PASS_NEVER},
    {"SBATCH_*", PASS_NEVER},
    {"SQUEUE_*", PASS_NEVER},
    {"SCANCEL_*", PASS_NEVER},
    {"SACCT_*", PASS_NEVER},
    {"SINFO_*", PASS_NEVER},
    {"SCONTROL_*", PASS_NEVER},
    {"PBS_JOB*", PASS_NEVER},
    {"PBS_ARRAY*", PASS_NEVER},
    {"PBS_O_*", PASS_NEVER},
    {"PBS_NODE*", PASS_NEVER},
    {"PBS_DPREFIX=*", PASS_NEVER},
    {"PBS_ENVIRONMENT=*", PASS_NEVER},
    {"CUDA_VISIBLE_DEVICES=*", PASS_NEVER},
    {"ROCR_VISIBLE_DEVICES=*", PASS_NEVER},
    {"GPU_DEVICE_ORDINAL=*", PASS_NEVER},
    {"TMPDIR=*", PASS_OUTSIDE_JOBS},
    {"NCPUS=*", PASS_OUTSIDE_JOBS},
    {"BASH_FUNC_*", PASS_TO_SLURM}, /* qsub -V mangles exported functions */
};

bool tool_keeps_variable(const char *entry, enum backend kind, bool inside_job)
{
    for (size_t i = 0; i < ARRAY_LEN(variables); i++) {
        enum passing passing = variables[i].passing;
        if (fnmatch(variables[i].pattern, entry, 0) == 0)
            return passing == PASS_ALWAYS || (passing == PASS_OUTSIDE_JOBS && !inside_job) ||
                   (passing == PASS_TO_SLURM && kind == ON_SLURM);
    }
    return true;
}

static void make_environment(struct strvec *env, enum backend kind)
{
    bool inside_job = scheduler_enclosing_job().kind != ON_LOCAL;
    for (char **entry = environ; *entry; entry++)
        if (tool_keeps_variable(*entry, kind, inside_job))
            strvec_push(env, *entry);
    /* Without this, long lists of array indices are cut short with no mark. */
    if (kind == ON_SLURM)
        strvec_push(env, "SLURM_BITSTR_LEN=0");
}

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

/* In a process group of its own, so that Ctrl-C does not cut a submission in half. */
static int spawn(const struct strvec *argv, enum backend kind, struct streams *streams, pid_t *pid)
{
    AUTO(strvec_free) struct strvec env = {0};
    make_environment(&env, kind);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < 3; i++)
        posix_spawn_file_actions_adddup2(&actions, streams->theirs[i], i);
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK |
                                              POSIX_SPAWN_SETSIGDEF);
    int failure = posix_spawnp(pid, argv->items[0], &actions, &attributes, argv->items, env.items);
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
    if (got == 0 || (got < 0 && errno != EINTR) || out->length > MOST_OUTPUT_BYTES)
        fd_close(fd);
}

/* Moves what is ready within timeout_ms. False if nothing was. */
static bool exchange(struct streams *streams, const char **input, struct reply *reply,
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
        drain(&streams->ours[1], &reply->out);
    if (fds[2].revents)
        drain(&streams->ours[2], &reply->err);
    return true;
}

static bool stop_is_pending(void)
{
    sigset_t pending;
    return sigpending(&pending) == 0 &&
           (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM));
}

/* The child's exit ends the wait, not end of file: it may leave a daemon that holds its streams. */
static void converse(pid_t pid, struct streams *streams, const char *input, struct reply *reply)
{
    double deadline_s = clock_now_s() + TIME_LIMIT_S;
    int status = 0;
    pid_t ended;
    while ((ended = waitpid(pid, &status, WNOHANG)) == 0) {
        if (stop_is_pending())
            deadline_s = fmin(deadline_s, clock_now_s() + STOPPING_LIMIT_S);
        if (clock_now_s() > deadline_s) {
            reply->timed_out = true;
            kill(-pid, SIGKILL);
            waitpid(pid, NULL, 0);
            return;
        }
        exchange(streams, &input, reply, streams->ours[1] < 0 ? 1 : 100);
    }
    fd_close(&streams->ours[0]);
    while (clock_now_s() < deadline_s && exchange(streams, &input, reply, 0))
        continue;
    if (ended == pid && WIFEXITED(status))
        reply->status = WEXITSTATUS(status);
}

static void explain(const char *program, const struct reply *reply, struct error *err)
{
    if (reply->timed_out)
        error_write_what(err, "%s did not answer in time", program);
    else if (reply->status < 0)
        error_write_what(err, "%s was killed", program);
    else
        error_write_what(err, "%s failed with exit status %d", program, reply->status);
    AUTO(strvec_free) struct strvec lines = {0};
    strvec_split(&lines, strbuf_text(&reply->err), '\n');
    for (size_t i = 0; i < MIN(lines.count, MOST_NOTES); i++)
        if (*lines.items[i])
            error_note(err, "%.300s", lines.items[i]);
}

bool tool_run(struct scheduler *scheduler, const struct strvec *argv, const char *input,
              struct reply *reply, struct error *err)
{
    AUTO(streams_close) struct streams streams = {{-1, -1, -1}, {-1, -1, -1}};
    reply_free(reply);
    reply->status = -1;
    scheduler->calls++;
    pid_t pid = 0;
    int failure = streams_open(&streams) ? spawn(argv, scheduler->kind, &streams, &pid) : errno;
    if (failure) {
        errno = failure;
        return err && error_errno(err, "cannot run %s", argv->items[0]);
    }
    reply->started = true;
    converse(pid, &streams, input ? input : "", reply);
    if (reply->status != 0 && err)
        explain(argv->items[0], reply, err);
    return reply->status == 0;
}

bool tool_ask(struct scheduler *scheduler, struct reply *reply, struct error *err, ...)
{
    AUTO(strvec_free) struct strvec argv = {0};
    va_list words;
    va_start(words, err);
    for (const char *word; (word = va_arg(words, const char *));)
        strvec_push(&argv, word);
    va_end(words);
    return argv.count > 0 && tool_run(scheduler, &argv, NULL, reply, err);
}

bool reply_says(const struct reply *reply, const char *fragment)
{
    return strstr(strbuf_text(&reply->err), fragment) != NULL;
}

void reply_free(struct reply *reply)
{
    strbuf_free(&reply->out);
    strbuf_free(&reply->err);
    *reply = (struct reply){0};
}

char *tool_user(void)
{
    const struct passwd *user = getpwuid(getuid());
    return user ? str_dup(user->pw_name) : str_printf("%u", getuid());
}

enum submitted tool_submit(struct scheduler *scheduler, const struct order *order,
                           enum submitted (*read)(int status, const char *out, const char *errors,
                                                  char **id),
                           char **id, struct error *err)
{
    AUTO(strvec_free) struct strvec argv = {0};
    AUTO(strbuf_free) struct strbuf script = {0};
    AUTO(reply_free) struct reply reply = {0};
    script_submit_command(&argv, scheduler->kind, order);
    script_write(&script, scheduler->kind, order);
    tool_run(scheduler, &argv, strbuf_text(&script), &reply, err);
    if (!reply.started)
        return SUBMIT_DOWN;
    enum submitted result =
        read(reply.status, strbuf_text(&reply.out), strbuf_text(&reply.err), id);
    if (result != SUBMIT_ACCEPTED && !err->what)
        error_write_what(err, "%s gave no job id", argv.items[0]);
    return result;
}
