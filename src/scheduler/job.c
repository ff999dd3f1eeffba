#include "scheduler/job.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "model/site.h"
#include "os/file.h"

enum { LOG_TAIL_BYTES = 16384 };

struct request job_spec_request(const struct job_spec *job)
{
    struct request request =
        site_fit(&(struct tier){.least = job->placement->least}, &job->request);
    request.mem_bytes = job->placement->omit_mem ? 0 : request.mem_bytes;
    return request;
}

int32_t job_spec_nodes(const struct job_spec *job)
{
    return MAX(MAX(job->nodes, job->placement->min_nodes), request_nodes(&job->request));
}

struct job_row *job_rows_add(struct job_rows *rows)
{
    struct job_row *row = ARRAY_PUSH(rows->items, rows->count);
    *row = (struct job_row){.index = NO_INDEX, .exit_code = -1, .usage = {-1, -1, -1, -1, -1}};
    return row;
}

char *job_row_waiting_text(const struct job_row *row)
{
    char start[64];
    struct tm local;
    time_t start_s = (time_t)row->start_s;
    if (row->phase >= JOB_ACTIVE)
        return NULL;
    if (!start_s || !localtime_r(&start_s, &local) ||
        !strftime(start, sizeof start, "%F %R %Z", &local))
        return str_dup(row->reason);
    return str_printf("%s%sexpected to start %s", row->reason ? row->reason : "",
                      row->reason ? "; " : "", start);
}

struct job_row job_row_copy(const struct job_row *row)
{
    struct job_row copy = *row;
    char **texts[] = {&copy.id,       &copy.name,     &copy.state,    &copy.reason, &copy.host,
                      &copy.log_path, &copy.messages, &copy.image_id, &copy.lease};
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        *texts[i] = str_dup(*texts[i]);
    return copy;
}

void job_row_free(struct job_row *row)
{
    free(row->id);
    free(row->name);
    free(row->state);
    free(row->reason);
    free(row->host);
    free(row->image_id);
    free(row->lease);
    free(row->log_path);
    free(row->messages);
}

void job_rows_free(struct job_rows *rows)
{
    for (size_t i = 0; i < rows->count; i++)
        job_row_free(&rows->items[i]);
    free(rows->items);
    *rows = (struct job_rows){0};
}

static void read_tail(const char *path, struct strbuf *out)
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

struct evidence job_row_evidence(const struct job_row *row, const char *log_path,
                                 struct strbuf *log)
{
    read_tail(log_path, log);
    if (row->messages)
        strbuf_printf(log, "\n%s\n", row->messages);
    return (struct evidence){
        .exit_code = row->exit_code,
        .signal = row->signal,
        .limits = row->request,
        .usage = row->usage,
        .job_outcome = row->outcome,
        .log = log->data,
        .log_length = log->length,
    };
}
