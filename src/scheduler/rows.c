/* Rows of jobs, and what the schedulers write into a job's standard error. */
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "scheduler/scheduler.h"

enum { LOG_TAIL_BYTES = 16384 };

struct job_row *job_rows_add(struct job_rows *rows)
{
    struct job_row *row = ARRAY_PUSH(rows->items, rows->count);
    *row = (struct job_row){.index = NO_INDEX, .exit_code = -1, .usage = {-1, -1, -1, -1, -1}};
    return row;
}

void job_row_free(struct job_row *row)
{
    free(row->id);
    free(row->name);
    free(row->state);
    free(row->reason);
    free(row->host);
    free(row->log_path);
}

void job_rows_free(struct job_rows *rows)
{
    for (size_t i = 0; i < rows->count; i++)
        job_row_free(&rows->items[i]);
    free(rows->items);
    *rows = (struct job_rows){0};
}

/* First match wins: a kill for memory is often followed by a cancellation or a time limit.
 * Only fragments are matched, since prefixes and endings change between versions. */
static const struct {
    const char *fragment;
    enum job_word word;
} log_lines[] = {
    {"oom-kill event", JOB_SAID_MEMORY},           {"oom_kill event", JOB_SAID_MEMORY},
    {"exceeded memory limit (", JOB_SAID_MEMORY},  {"Exceeded job memory limit", JOB_SAID_MEMORY},
    {"PBS: job killed: mem ", JOB_SAID_MEMORY},    {"PBS: job killed: vmem ", JOB_SAID_MEMORY},
    {"limit exceeded: oom-kill", JOB_SAID_MEMORY}, {"DUE TO TIME LIMIT", JOB_SAID_TIME},
    {"PBS: job killed: walltime ", JOB_SAID_TIME}, {"PBS: job killed: cput ", JOB_SAID_TIME},
    {"DUE TO PREEMPTION", JOB_SAID_PREEMPTED},     {"DUE TO JOB REQUEUE", JOB_SAID_PREEMPTED},
    {"DUE TO NODE FAILURE", JOB_SAID_NODE_FAILED},
};

static const char *find(const char *log, size_t length, const char *fragment)
{
    return length ? memmem(log, length, fragment, strlen(fragment)) : NULL;
}

static enum job_word word_in_log(const struct job_row *row, const char *log, size_t length)
{
    /* PBS's hook also prints this when page cache filled the limit, so it needs a kill. */
    if (find(log, length, "Cgroup mem limit exceeded") &&
        (row->signal == SIGKILL || row->exit_code == 128 + SIGKILL) &&
        row->word != JOB_SAID_CANCELLED)
        return JOB_SAID_MEMORY;
    for (size_t i = 0; i < ARRAY_LEN(log_lines); i++)
        if (find(log, length, log_lines[i].fragment))
            return log_lines[i].word;
    if (row->word == JOB_SAID_NOTHING && find(log, length, "*** JOB ") &&
        find(log, length, " CANCELLED AT "))
        return JOB_SAID_CANCELLED;
    return row->word;
}

void job_row_read_log(struct job_row *row, const char *log, size_t length)
{
    if (row->word != JOB_SAID_MEMORY)
        row->word = word_in_log(row, log, length);
}

void job_log_tail(const char *path, struct strbuf *out)
{
    AUTO(fd_close) int fd = path ? file_open_regular(AT_FDCWD, path, O_RDONLY, 0) : -1;
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return;
    strbuf_reserve(out, LOG_TAIL_BYTES);
    ssize_t got =
        pread(fd, out->data + out->length, LOG_TAIL_BYTES, MAX(status.st_size - LOG_TAIL_BYTES, 0));
    strbuf_resize(out, out->length + (size_t)MAX(got, 0));
}
