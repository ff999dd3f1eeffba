/* Reads what Slurm says of jobs. */
#include <ctype.h>

#include "base/show.h"
#include "os/file.h"
#include "scheduler/parse.h"
#include "scheduler/slurm/slurm.h"

enum { MAX_ELEMENTS = 1 << 17 };

/* What sbatch's errors mean (slurm_errno.c, 22.05 to 26.05). Every failure exits 1, so only the
 * text tells them apart. First match wins; with none, it is uncertain whether there is a job. */
static const struct {
    const char *fragment;
    enum submit_result result;
} refusals[] = {
    {"connect failure", SUBMIT_DOWN},
    {"in standby mode", SUBMIT_DOWN},
    {"Rate limit exceeded", SUBMIT_DOWN},

    /* The answer was lost on its way. */
    {"imed out", SUBMIT_UNCERTAIN},
    {"contact slurm controller", SUBMIT_UNCERTAIN},
    {"Zero Bytes", SUBMIT_UNCERTAIN},
    {"Communication ", SUBMIT_UNCERTAIN},
    {"Connection ", SUBMIT_UNCERTAIN},
    {"Message send", SUBMIT_UNCERTAIN},
    {"Message receive", SUBMIT_UNCERTAIN},
    {"essage received", SUBMIT_UNCERTAIN},
    {"message length", SUBMIT_UNCERTAIN},
    {"Header lengths", SUBMIT_UNCERTAIN},
    {"socket error", SUBMIT_UNCERTAIN},
    {"Transport endpoint", SUBMIT_UNCERTAIN},
    {"Broken pipe", SUBMIT_UNCERTAIN},
    {"Interrupted system call", SUBMIT_UNCERTAIN},
    {"shutting down", SUBMIT_UNCERTAIN},
    {"uthentication", SUBMIT_UNCERTAIN},
    {"internal error", SUBMIT_UNCERTAIN},

    {"MaxSubmitJob", SUBMIT_FULL},
    {"GrpSubmitJob", SUBMIT_FULL},
    {"MaxJobCount", SUBMIT_FULL},
    {"temporarily una", SUBMIT_FULL},
    {"nodes are busy", SUBMIT_FULL},
    {"Invalid job array specification", SUBMIT_TOO_LONG},

    /* These would meet every job of the run. */
    {"Time limit specification required", SUBMIT_REFUSED},
    {"Invalid account", SUBMIT_REFUSED},
    {"Invalid qos", SUBMIT_REFUSED},
    {"Invalid wckey", SUBMIT_REFUSED},
    {"Invalid license", SUBMIT_REFUSED},
    {"Invalid user", SUBMIT_REFUSED},
    {"Invalid --", SUBMIT_REFUSED},
    {"reservation", SUBMIT_REFUSED},
    {"submissions disabled", SUBMIT_REFUSED},
    {"unrecognized option", SUBMIT_REFUSED},
    {"invalid option", SUBMIT_REFUSED},
    {"requires an argument", SUBMIT_REFUSED},
    {"mutually exclusive", SUBMIT_REFUSED},
    {"Unable to open file", SUBMIT_REFUSED},
    {"dependency problem", SUBMIT_REFUSED},

    {"not permitted to use this partition", SUBMIT_FORBIDDEN},
    {"Invalid partition", SUBMIT_FORBIDDEN},
    {"ermission denied", SUBMIT_FORBIDDEN},

    /* Anything else that the controller, or a site's filter, answered. */
    {"submission failed", SUBMIT_UNFIT},
    {"cli_filter", SUBMIT_UNFIT},
    {"nvalid ", SUBMIT_REFUSED}, /* an option's value, which sbatch checked itself */
};

#define OTHER_QOS ", or use another QOS: --submit-arg=--qos=NAME"

const struct job_advice slurm_advice[] = {
    {"Time limit specification required", "add --time"},
    {"Invalid account", "give an account that you have, with --account"},
    {"InvalidAccount", "this often passes by itself; if it does not, check --account"},
    {"ccount not permitted", "use another --account or --partition"},
    {"QOS not permitted", "use another --partition" OTHER_QOS},
    {"Invalid qos", "give a QOS that you have, with --submit-arg=--qos=NAME"},
    {"QOSMin", "ask for more with --cpus, --mem or --gpus" OTHER_QOS},
    {"PartitionTimeLimit", "lower --time, or use another --partition"},
    {"time limit is invalid", "give a lower --time, or use another --partition"},
    {"WallDuration", "lower --time" OTHER_QOS},
    {"MinutesPerJob", "lower --time or --cpus" OTHER_QOS},
    {"MaxMem", "lower --mem" OTHER_QOS},
    {"emory", "lower --mem, or use another --partition"},
    {"MaxCpu", "lower --cpus" OTHER_QOS},
    {"CPU count", "lower --cpus, or use another --partition"},
    {"More processors", "lower --cpus, or use another --partition"},
    {"MaxGRES", "lower --gpus" OTHER_QOS},
    {"(gres)", "check --gpus, and the tier's gpu_type"},
    {"Invalid feature", "check the tier's constraint, and any in --submit-arg"},
    {"onfiguration", "ask for less with --mem, --cpus or --gpus, or use another --partition"},
    {"PartitionConfig", "ask for less with --mem, --cpus or --gpus, or use another --partition"},
    {"artition", "use another --partition"},
    {0},
};

static char *submitted_id(const char *out)
{
    AUTO(strvec_free) struct strvec lines = {0};
    strvec_split(&lines, out, '\n');
    for (size_t i = lines.count; i-- > 0;) {
        const char *line = str_trim(lines.items[i]);
        static const char plain[] = "Submitted batch job ";
        bool wordy = str_starts(line, plain);
        line += wordy ? strlen(plain) : 0;
        size_t digits = strspn(line, "0123456789");
        if (digits > 0 && (wordy || !line[digits] || line[digits] == ';'))
            return str_ndup(line, digits);
    }
    return NULL;
}

enum submit_result slurm_read_submission(int status, const char *out, const char *errors, char **id)
{
    if (status == 0)
        return (*id = submitted_id(out)) ? SUBMIT_ACCEPTED : SUBMIT_UNCERTAIN;
    if (strstr(errors, SLURM_RETRYING))
        return SUBMIT_FULL;
    for (size_t i = 0; status > 0 && i < ARRAY_LEN(refusals); i++)
        if (strstr(errors, refusals[i].fragment))
            return refusals[i].result;
    return SUBMIT_UNCERTAIN;
}

/* Any other state is taken as live, since the list grows with each release. */
static const struct {
    const char *name;
    enum job_phase phase;
    enum job_outcome outcome;
} states[] = {
    {"PENDING", JOB_PENDING, JOB_NO_OUTCOME},   {"REQUEUED", JOB_PENDING, JOB_NO_OUTCOME},
    {"REQUEUE_HOLD", JOB_HELD, JOB_NO_OUTCOME}, {"RESV_DEL_HOLD", JOB_HELD, JOB_NO_OUTCOME},
    {"SPECIAL_EXIT", JOB_HELD, JOB_NO_OUTCOME}, {"COMPLETED", JOB_ENDED, JOB_COMPLETED},
    {"FAILED", JOB_ENDED, JOB_FAILED},          {"OUT_OF_MEMORY", JOB_ENDED, JOB_OOM},
    {"TIMEOUT", JOB_ENDED, JOB_TIMEOUT},        {"DEADLINE", JOB_ENDED, JOB_CANCELLED},
    {"CANCELLED", JOB_ENDED, JOB_CANCELLED},    {"PREEMPTED", JOB_ENDED, JOB_PREEMPTED},
    {"NODE_FAIL", JOB_ENDED, JOB_NODE_FAILED},  {"BOOT_FAIL", JOB_ENDED, JOB_NODE_FAILED},
};

/* Reasons that only a change to the job or to the site's limits can end. InvalidAccount and
 * InvalidQOS are not among them: Slurm shows them after an outage of its database, and 23.11.4
 * without one, and looks again on its next pass. */
static const char *const endless_reasons[] = {
    "PartitionTimeLimit",
    "PartitionNodeLimit",
    "PartitionConfig",
    "BadConstraints",
    "PerJob",
    "PerNode",
    "QOSMin",
    "QOSNotAllowed",
    "AccountNotAllowed",
    "MaxMemPerLimit",
    "not permitted to use this partition",
    "not_permitted_to_use_this_partition", /* scontrol's */
};

static void set_state(struct job_row *row, const char *state)
{
    str_set(&row->state, str_ndup(state, strcspn(state, " ")));
    row->phase = JOB_ACTIVE;
    for (size_t i = 0; i < ARRAY_LEN(states); i++)
        if (str_equal(row->state, states[i].name)) {
            row->phase = states[i].phase;
            row->outcome = states[i].outcome;
        }
}

/* Of a job's several partitions, Slurm keeps the reason of any one, while another may yet run it.
 */
static void set_reason(struct job_row *row, const char *reason, const char *partitions)
{
    if (!reason || (row->phase != JOB_PENDING && row->phase != JOB_HELD))
        return;
    row->reason = str_equal(reason, "None") ? NULL : str_dup(reason);
    if (strcasestr(reason, "held") || str_starts(reason, "JobHold"))
        row->phase = JOB_HELD;
    bool endless = str_equal(reason, "DependencyNeverSatisfied");
    for (size_t i = 0; i < ARRAY_LEN(endless_reasons); i++)
        endless |= strstr(reason, endless_reasons[i]) && !(partitions && strchr(partitions, ','));
    row->phase = endless ? JOB_STUCK : row->phase;
}

static void set_host(struct job_row *row, const char *host)
{
    if (host && isalnum((unsigned char)*host) && !str_starts(host, "None"))
        row->host = str_dup(host);
}

/* STATUS:SIGNAL, where two "signals" are Slurm's own codes. */
static void set_exit(struct job_row *row, const char *text)
{
    enum { OUT_OF_MEMORY = 125, NO_OUTPUT_FILE = 53 };
    const char *colon = text ? strchr(text, ':') : NULL;
    if (!colon || row->phase != JOB_ENDED)
        return;
    int64_t signal = parse_number(colon + 1);
    if (signal == NO_OUTPUT_FILE && row->outcome == JOB_FAILED)
        row->outcome = JOB_NEVER_STARTED;
    else if (signal > 0 && signal < OUT_OF_MEMORY)
        row->signal = (int)signal;
    else if (signal == 0 && (row->outcome == JOB_COMPLETED || row->outcome == JOB_FAILED))
        row->exit_code = (int)(parse_number(text) % 256);
}

/* Cuts a line at its first count - 1 bars. */
static bool split_fields(char *line, char **fields, size_t count)
{
    for (size_t i = 0; i + 1 < count; i++)
        if (!(fields[i] = strsep(&line, "|")) || !line)
            return false;
    fields[count - 1] = line;
    return true;
}

static int32_t index_of(const char *text)
{
    int64_t index = parse_number(text);
    return index >= 0 && index < INT32_MAX ? (int32_t)index : NO_INDEX;
}

static char *id_of(const char *text)
{
    return str_ndup(text, strspn(text, "0123456789"));
}

/* Elements that have not started share a row, as in 3-4,6-12:3%2. Makes one of each. */
static void spread_last_row(struct job_rows *rows, const char *indices)
{
    struct job_row shared = rows->items[--rows->count];
    AUTO(strvec_free) struct strvec ranges = {0};
    strvec_split(&ranges, indices, ',');
    for (size_t i = 0; i < ranges.count; i++) {
        const char *dash = strchr(ranges.items[i], '-'), *colon = strchr(ranges.items[i], ':');
        int64_t first = index_of(ranges.items[i]), last = dash ? index_of(dash + 1) : first;
        int64_t step = colon ? MAX(parse_number(colon + 1), 1) : 1;
        for (int64_t k = first; first >= 0 && k <= last && rows->count < MAX_ELEMENTS; k += step) {
            struct job_row *row = job_rows_add(rows);
            *row = shared;
            row->index = (int32_t)k;
            char **texts[] = {&row->id,     &row->name, &row->state,
                              &row->reason, &row->host, &row->log_path};
            for (size_t t = 0; t < ARRAY_LEN(texts); t++)
                *texts[t] = str_dup(*texts[t]);
        }
    }
    job_row_free(&shared);
}

void slurm_read_queue(const char *text, struct job_rows *rows)
{
    enum { ID, INDEX, STATE, REASON, HOST, PARTITIONS, START, NAME, FIELDS };
    AUTO(str_free) char *copy = str_dup(text);
    char *fields[FIELDS];
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        /* In a federation, a REVOKED row stands in for the job that a sibling cluster has. */
        if (parse_number(line) < 0 || !split_fields(line, fields, FIELDS) ||
            str_equal(fields[STATE], "REVOKED"))
            continue;
        struct job_row *row = job_rows_add(rows);
        row->id = id_of(fields[ID]);
        row->index = index_of(fields[INDEX]);
        row->name = str_dup(fields[NAME]);
        set_state(row, fields[STATE]);
        set_reason(row, fields[REASON], fields[PARTITIONS]);
        if (row->phase == JOB_PENDING)
            row->start_s = MAX(parse_number(fields[START]), 0);
        set_host(row, fields[HOST]);
        if (strpbrk(fields[INDEX], ",-"))
            spread_last_row(rows, fields[INDEX]);
    }
}

/* cpu=1,mem=50M,node=1,gres/gpu=2 */
static void set_request(struct job_row *row, const char *list)
{
    row->request.cpus = MAX(index_of(list_value(list, "cpu")), 0);
    row->request.mem_bytes = MAX(parse_size_bytes(list_value(list, "mem"), MIB), 0);
    row->request.gpus = MAX(index_of(list_value(list, "gres/gpu")), 0);
    row->nodes = MAX(index_of(list_value(list, "node")), 0);
}

enum account_field {
    ACCOUNT_ID,
    ACCOUNT_NUMBER,
    ACCOUNT_STATE,
    ACCOUNT_EXIT,
    ACCOUNT_REQUEST,
    ACCOUNT_MINUTES,
    ACCOUNT_ELAPSED,
    ACCOUNT_CPU,
    ACCOUNT_RSS,
    ACCOUNT_HOST,
    ACCOUNT_NAME,
    ACCOUNT_FIELDS,
};

/* A kill for memory may show only on a step, whatever the job's own row says. Where Slurm polls,
 * the step is cancelled by root with a sample above the limit. */
static void fold_step(struct job_row *row, char **fields)
{
    int64_t rss_bytes = parse_size_bytes(fields[ACCOUNT_RSS], 1);
    if (rss_bytes > 0)
        row->usage.peak_mem_bytes = MAX(row->usage.peak_mem_bytes, rss_bytes);
    bool polled = str_equal(fields[ACCOUNT_STATE], "CANCELLED by 0") &&
                  row->request.mem_bytes > 0 && rss_bytes > row->request.mem_bytes;
    if (row->phase != JOB_ENDED || row->outcome == JOB_OOM ||
        !(polled || str_starts(fields[ACCOUNT_STATE], "OUT_OF_ME")))
        return;
    row->outcome = JOB_OOM;
    str_set(&row->state, str_printf("%s, with step %s %s", row->state, fields[ACCOUNT_ID],
                                    polled ? "killed above its memory limit" : "OUT_OF_MEMORY"));
}

static void add_account(struct job_rows *rows, char **fields)
{
    const char *element = strchr(fields[ACCOUNT_ID], '_');
    struct job_row *row = job_rows_add(rows);
    row->id = id_of(fields[ACCOUNT_ID]);
    row->index = element ? index_of(element + 1) : NO_INDEX;
    row->number = MAX(parse_number(fields[ACCOUNT_NUMBER]), 0);
    row->name = str_dup(fields[ACCOUNT_NAME]);
    set_state(row, fields[ACCOUNT_STATE]);
    row->may_be_stale = row->phase != JOB_ENDED;
    set_exit(row, fields[ACCOUNT_EXIT]);
    set_host(row, fields[ACCOUNT_HOST]);
    set_request(row, fields[ACCOUNT_REQUEST]);
    row->request.time_s = MAX(parse_number(fields[ACCOUNT_MINUTES]), 0) * 60;
    row->usage.elapsed_s = (float)parse_number(fields[ACCOUNT_ELAPSED]);
    row->usage.cpu_s = (float)parse_duration_s(fields[ACCOUNT_CPU]);
    if (element && element[1] == '[')
        spread_last_row(rows, element + 2);
}

void slurm_read_accounts(const char *text, struct job_rows *rows)
{
    AUTO(str_free) char *copy = str_dup(text);
    char *fields[ACCOUNT_FIELDS];
    size_t before = rows->count;
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        if (parse_number(line) < 0 || !split_fields(line, fields, ACCOUNT_FIELDS))
            continue;
        if (!strchr(fields[ACCOUNT_ID], '.'))
            add_account(rows, fields);
        else if (rows->count > before)
            fold_step(&rows->items[rows->count - 1], fields);
    }
}

static const char *find_field(const char *line, const char *key)
{
    size_t length = strlen(key);
    for (const char *at = line; (at = strstr(at, key)); at++)
        if ((at == line || at[-1] == ' ') && at[length] == '=')
            return at + length + 1;
    return NULL;
}

char *slurm_read_field(const char *line, const char *key)
{
    const char *value = find_field(line, key);
    return value ? str_ndup(value, strcspn(value, " \n")) : NULL;
}

/* A value that may hold spaces, and so runs up to the next key. */
static char *field_before(const char *line, const char *key, const char *next)
{
    const char *value = find_field(line, key), *end = value ? strstr(value, next) : NULL;
    return end ? str_ndup(value, (size_t)(end - value)) : NULL;
}

static void add_shown(struct job_rows *rows, const char *line)
{
    AUTO(str_free) char *state = slurm_read_field(line, "JobState");
    if (!state || str_equal(state, "REVOKED"))
        return;
    AUTO(str_free) char *partitions = slurm_read_field(line, "Partition");
    AUTO(str_free) char *reason = slurm_read_field(line, "Reason");
    AUTO(str_free) char *host = slurm_read_field(line, "BatchHost");
    AUTO(str_free) char *indices = slurm_read_field(line, "ArrayTaskId");
    AUTO(str_free)
    char *asked = slurm_read_field(line, strstr(line, " ReqTRES=") ? "ReqTRES" : "TRES");
    AUTO(str_free) char *limit = slurm_read_field(line, "TimeLimit");
    AUTO(str_free) char *elapsed = slurm_read_field(line, "RunTime");
    const char *number = line + strlen("JobId="), *array = find_field(line, "ArrayJobId");
    struct job_row *row = job_rows_add(rows);
    row->id = id_of(array ? array : number);
    row->number = MAX(parse_number(number), 0);
    row->name = field_before(line, "JobName", " UserId=");
    row->log_path = field_before(line, "StdErr", " StdIn=");
    if (!row->log_path || !*row->log_path)
        str_set(&row->log_path, slurm_read_field(line, "StdOut"));
    set_state(row, state);
    set_reason(row, reason, partitions);
    set_host(row, host);
    set_exit(row, find_field(line, "ExitCode"));
    set_request(row, asked);
    row->request.time_s = MAX(parse_duration_s(limit), 0);
    row->usage.elapsed_s = (float)parse_duration_s(elapsed);
    row->ran_again = parse_number(find_field(line, "Restarts")) > 0;
    if (indices)
        spread_last_row(rows, indices);
}

void slurm_read_shown(const char *text, struct job_rows *rows)
{
    AUTO(str_free) char *copy = str_dup(text);
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));)
        if (str_starts(line, "JobId="))
            add_shown(rows, line);
}

static char *submit_line_option(const char *line, const char *name, const char *letter)
{
    const char *at = strstr(line, name);
    size_t length = strlen(at ? name : letter);
    if (!at && !(at = strstr(line, letter)))
        return NULL;
    at += length + strspn(at + length, "= ");
    return str_ndup(at, strcspn(at, " \n"));
}

static void add_replacement(struct strbuf *out, const struct job_row *row, char letter, int width)
{
    if (letter == 'j' || letter == 'J')
        strbuf_printf(out, "%0*lld", width, (long long)row->number);
    else if (letter == 'A')
        strbuf_printf(out, "%0*lld", width, (long long)parse_number(row->id));
    else if (letter == 'a')
        strbuf_printf(out, "%0*u", width,
                      row->index == NO_INDEX ? UINT32_MAX - 1 : (uint32_t)row->index);
    else if (letter == 'x' && row->name)
        strbuf_puts(out, row->name);
    else if (letter == 'N' && row->host)
        strbuf_puts(out, row->host);
    else
        strbuf_putc(out, letter);
}

char *slurm_read_log_path(const struct job_row *row, const char *submit_line, const char *dir)
{
    AUTO(str_free) char *pattern = submit_line_option(submit_line, " --error", " -e");
    if (!pattern)
        pattern = submit_line_option(submit_line, " --output", " -o");
    if (!pattern)
        pattern = str_dup(row->index == NO_INDEX ? "slurm-%j.out" : "slurm-%A_%a.out");
    AUTO(strbuf_free) struct strbuf name = {0};
    for (const char *at = pattern; *at; at++) {
        size_t digits = strspn(at + 1, "0123456789");
        if (*at != '%' || !at[1 + digits]) {
            strbuf_putc(&name, *at);
            continue;
        }
        add_replacement(&name, row, at[1 + digits], (int)MIN(MAX(parse_number(at + 1), 0), 10));
        at += 1 + digits;
    }
    return path_join(dir, strbuf_text(&name));
}
