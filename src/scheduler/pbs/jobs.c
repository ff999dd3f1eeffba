/* Reads what PBS says of jobs. */
#include <ctype.h>
#include <time.h>

#include "scheduler/parse.h"
#include "scheduler/pbs/pbs.h"

enum { MAX_KEYS = 512 };

void pbs_record_free(struct pbs_record *record)
{
    str_set(&record->name, NULL);
    pairs_free(&record->values);
    *record = (struct pbs_record){0};
}

/* One line, with the lines that continue it after a tab. */
static char *take_line(const char **text)
{
    struct strbuf line = {0};
    for (bool more = true; more; *text += more) {
        size_t length = strcspn(*text, "\n");
        strbuf_add(&line, *text, length);
        *text += length + ((*text)[length] == '\n');
        more = **text == '\t';
    }
    return strbuf_take(&line);
}

static void add_value(struct pbs_record *record, char *line)
{
    char *equals = strstr(line, " = ");
    if (!equals || record->values.count >= MAX_KEYS)
        return;
    *equals = '\0';
    const char *key = str_trim(line), *value = str_trim(equals + 3);
    const char *earlier = pairs_get(&record->values, key);
    AUTO(str_free) char *joined = earlier ? str_printf("%s,%s", earlier, value) : NULL;
    pairs_set(&record->values, key, joined ? joined : value);
}

bool pbs_read_record(const char **text, struct pbs_record *record)
{
    pbs_record_free(record);
    while (**text && (!record->name || isspace((unsigned char)**text))) {
        AUTO(str_free) char *line = take_line(text);
        const char *colon = strstr(line, ": ");
        if (record->name)
            add_value(record, line);
        else if (*line && !isspace((unsigned char)*line))
            record->name = str_dup(str_trim(colon ? line + (colon - line) + 2 : line));
    }
    return record->name != NULL;
}

static char *submitted_id(const char *out)
{
    AUTO(strvec_free) struct strvec lines = {0};
    strvec_split(&lines, out, '\n');
    for (size_t i = lines.count; i-- > 0;) {
        const char *line = str_trim(lines.items[i]), *rest = line + strspn(line, "0123456789");
        if (rest > line && !strchr(line, ' ') && (!*rest || *rest == '.' || *rest == '['))
            return str_dup(line);
    }
    return NULL;
}

enum submit_result pbs_read_submission(int status, const char *out, const char *errors, char **id)
{
    static const struct {
        const char *fragment;
        enum submit_result result;
    } refusals[] = {
        {"cannot connect to server", SUBMIT_DOWN},
        {"exceeds server or queue size limit", SUBMIT_TOO_LONG},
        {"would exceed", SUBMIT_FULL},
        {"Maximum number of jobs", SUBMIT_FULL},
        {"violates queue", SUBMIT_UNFIT},
        {"Unknown queue", SUBMIT_FORBIDDEN},
        {"not enabled", SUBMIT_FORBIDDEN},
        {"Unauthorized", SUBMIT_FORBIDDEN},
        {"Access to queue", SUBMIT_FORBIDDEN},
        {"rejected", SUBMIT_UNFIT},
        {"Unknown resource", SUBMIT_REFUSED},
        {"No default queue", SUBMIT_REFUSED},
        {"Access from host", SUBMIT_REFUSED},
        {"llegal", SUBMIT_REFUSED},
        {"nvalid", SUBMIT_REFUSED},
        {"cannot be used", SUBMIT_REFUSED},
        {"cannot send environment", SUBMIT_REFUSED},
        {"Bad UID", SUBMIT_REFUSED},
        {"Bad GID", SUBMIT_REFUSED},
        {"usage:", SUBMIT_REFUSED},
    };
    if (status == 0)
        return (*id = submitted_id(out)) ? SUBMIT_ACCEPTED : SUBMIT_UNCERTAIN;
    for (size_t i = 0; status > 0 && i < ARRAY_LEN(refusals); i++)
        if (strstr(errors, refusals[i].fragment))
            return refusals[i].result;
    /* A site's submit hook refuses in its own words, with this status. */
    enum { HOOK_REFUSAL = 32 };
    return status == HOOK_REFUSAL ? SUBMIT_UNFIT : SUBMIT_UNCERTAIN;
}

const struct job_advice pbs_advice[] = {
    {"No default queue", "add --queue"},
    {"Invalid Account", "check --account and --project"},
    {"Unknown resource", "check --select, and the tier's select"},
    {"resource: mem", "lower --mem, or use another --queue"},
    {"resource mem", "lower --mem, or use another --queue"},
    {"ncpus", "lower --cpus, or use another --queue"},
    {"ngpus", "lower --gpus, or use another --queue"},
    {"violates queue", "change --time, --mem or --cpus, or use another --queue"},
    {"Unauthorized", "use another --queue"},
    {"ueue", "use another --queue"},
    {0},
};

static const char *get(const struct pbs_record *record, const char *key)
{
    const char *value = pairs_get(&record->values, key);
    return value ? value : "";
}

static enum job_outcome outcome_of_negative(int64_t status)
{
    switch (status) {
    case -26:
    case -27:
        return JOB_OOM;
    case -28:
    case -29:
        return JOB_TIMEOUT;
    case -4:
    case -11:
    case -14:
    case -20:
        return JOB_NODE_FAILED;
    case -5:
    case -6:
    case -7:
    case -12:
    case -15:
        return JOB_PREEMPTED;
    case -24:
    case -25:
        return JOB_FAILED;
    default:
        return JOB_NEVER_STARTED;
    }
}

static void set_exit(struct job_row *row, int64_t status)
{
    if (status < 0) {
        row->outcome = outcome_of_negative(status);
        return;
    }
    row->outcome = status == 0 ? JOB_COMPLETED : JOB_FAILED;
    if (status > 256)
        row->signal = (int)(status % 128);
    else
        row->exit_code = (int)status;
}

static void set_end(struct job_row *row, const struct pbs_record *job)
{
    enum { DELETED = 91 };
    const char *comment = get(job, "comment"), *said = strstr(comment, " and ");
    int64_t status;
    row->phase = JOB_ENDED;
    /* A subjob with no record of its own shows its parent's Exit_status. */
    if (row->index != NO_INDEX && !*get(job, "run_count"))
        return;
    if (str_to_int(get(job, "Exit_status"), &status)) {
        set_exit(row, status);
        str_set(&row->state, str_printf("with Exit_status %lld", (long long)status));
        if (said && str_starts(said, " and exceeded"))
            str_set(&row->state, str_printf("%s (%s)", row->state, said + strlen(" and ")));
    } else {
        row->outcome = JOB_NEVER_STARTED;
    }
    if (parse_number(get(job, "substate")) == DELETED && row->outcome != JOB_OOM &&
        row->outcome != JOB_TIMEOUT) {
        row->outcome = JOB_CANCELLED;
        str_set(&row->state, str_dup(said ? said + strlen(" and ") : "deleted"));
    }
    row->messages = str_dup(pairs_get(&job->values, "resources_used.diag_messages"));
}

/* PBS judges "Can Never Run" by the nodes that exist now. A cluster that scales may yet start
 * others, so only what a queue or the server lacks is final. */
static bool can_never_run(const char *comment)
{
    return str_starts(comment, "Can Never Run") && !strstr(comment, "total nodes") &&
           !strstr(comment, "amount of resource");
}

/* A subjob that has not started shows Q whatever its array's state. */
static void set_phase(struct job_row *row, const struct pbs_record *job,
                      const struct pbs_record *array)
{
    const char *state = get(job, "job_state");
    row->state = str_dup(state);
    if (str_equal(state, "F") || str_equal(state, "X")) {
        set_end(row, job);
        return;
    }
    /* One that was moved to another server (M) may be running there. */
    if (strlen(state) != 1 || !strchr("QWHT", *state)) {
        row->phase = JOB_ACTIVE;
        row->is_exiting = str_equal(state, "E");
        return;
    }
    const struct pbs_record *deciding = array && *state == 'Q' ? array : job;
    const char *comment = get(deciding, "comment");
    bool held = str_equal(get(deciding, "job_state"), "H");
    row->reason = *comment ? str_dup(comment) : NULL;
    row->phase = can_never_run(comment) ? JOB_STUCK : held ? JOB_HELD : JOB_PENDING;
    struct tm start = {.tm_isdst = -1};
    if (strptime(get(deciding, "estimated.start_time"), "%a %b %d %T %Y", &start))
        row->start_s = MAX(mktime(&start), 0);
}

static void set_amounts(struct job_row *row, const struct pbs_record *job)
{
    row->request = (struct request){
        .mem_bytes = MAX(parse_size_bytes(get(job, "Resource_List.mem"), 1), 0),
        .time_s = MAX(parse_duration_s(get(job, "Resource_List.walltime")), 0),
        .cpus = (int32_t)MIN(MAX(parse_number(get(job, "Resource_List.ncpus")), 0), INT32_MAX),
        .gpus = (int32_t)MIN(MAX(parse_number(get(job, "Resource_List.ngpus")), 0), INT32_MAX),
    };
    int64_t used_bytes = parse_size_bytes(get(job, "resources_used.mem"), 1);
    row->usage.peak_mem_bytes = used_bytes > 0 ? used_bytes : -1;
    row->usage.elapsed_s = (float)parse_duration_s(get(job, "resources_used.walltime"));
    row->usage.cpu_s = (float)parse_duration_s(get(job, "resources_used.cput"));
    row->ran_again = parse_number(get(job, "run_count")) > 1;
}

/* 12[3].host is index 3 of 12[].host. */
char *pbs_split_id(const char *id, int32_t *index)
{
    const char *open = strchr(id, '['), *close = open ? strchr(open, ']') : NULL;
    *index = close ? (int32_t)MIN(parse_number(open + 1), INT32_MAX) : NO_INDEX;
    return close ? str_printf("%.*s%s", (int)(open + 1 - id), id, close) : str_dup(id);
}

static void add_job(struct job_rows *rows, const struct pbs_record *job,
                    const struct pbs_record *array)
{
    struct job_row *row = job_rows_add(rows);
    row->id = pbs_split_id(job->name, &row->index);
    row->name = str_dup(get(job, "Job_Name"));
    const char *host = get(job, "exec_host");
    row->host = *host ? str_ndup(host, strcspn(host, "/+")) : NULL;
    bool joined = str_equal(get(job, "Join_Path"), "oe");
    const char *path = strchr(get(job, joined ? "Output_Path" : "Error_Path"), '/');
    row->log_path = str_dup(path);
    set_amounts(row, job);
    set_phase(row, job, str_equal(array->name, row->id) ? array : NULL);
}

void pbs_read_jobs(const char *text, struct job_rows *rows)
{
    AUTO(pbs_record_free) struct pbs_record job = {0};
    AUTO(pbs_record_free) struct pbs_record array = {0};
    while (pbs_read_record(&text, &job)) {
        if (parse_number(job.name) < 0 || !*get(&job, "job_state"))
            continue;
        if (!strstr(job.name, "[]")) {
            add_job(rows, &job, &array);
            continue;
        }
        pbs_record_free(&array);
        array = job;
        job = (struct pbs_record){0};
    }
}
