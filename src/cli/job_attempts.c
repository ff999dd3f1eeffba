#include "cli/job_attempts.h"

#include "allocation/job_ids.h"
#include "base/compare.h"
#include "os/file.h"

static bool is_from(const struct attempt *attempt, const char *name)
{
    const struct job *job = attempt->origin->writer->job;
    return job && job->submission && attempt->origin->job_id &&
           str_equal(job->submission->submit.name, name);
}

static int by_index_and_start(const void *left, const void *right)
{
    const struct job_attempt *a = left, *b = right;
    double a_s = a->attempt->started_s, b_s = b->attempt->started_s;
    return a->index != b->index ? COMPARE(a->index, b->index) : COMPARE(a_s, b_s);
}

static void gather(struct job_attempts *attempts, const struct scheduler_ops *ops, const char *name)
{
    for (size_t i = 0; i < ledger_count(attempts->ledger); i++) {
        const struct history *history = ledger_at(attempts->ledger, i);
        for (const struct attempt *at = history->last; at; at = at->previous) {
            struct job_attempt found = {history->id, at, NO_INDEX};
            if (!is_from(at, name))
                continue;
            free(ops->split_id(at->origin->job_id, &found.index));
            *ARRAY_PUSH(attempts->items, attempts->count) = found;
        }
    }
    if (attempts->count)
        qsort(attempts->items, attempts->count, sizeof *attempts->items, by_index_and_start);
}

/* The campaign's ledger if it made the submission of that name, else NULL. */
static struct ledger *open_if_submitter(const char *dir, const char *campaign, const char *name)
{
    AUTO(error_clear) struct error ignored = {0};
    AUTO(ledger_free) struct ledger *ledger = ledger_open(dir, campaign, &ignored);
    for (size_t i = 0; ledger && i < ledger_submission_count(ledger); i++)
        if (str_equal(ledger_submission_at(ledger, i)->submit.name, name))
            return STEAL(ledger);
    return NULL;
}

/* Opens the campaign that the job's log lies in, as DIR/NAME/jobs/FILE. */
static struct ledger *open_by_log(const struct job_row *row)
{
    AUTO(str_free) char *jobs = path_dir(row->log_path);
    AUTO(str_free) char *campaign = path_dir(jobs);
    AUTO(str_free) char *dir = path_dir(campaign);
    return open_if_submitter(dir, path_base(campaign), row->name);
}

static void list_campaigns(const char *dir, struct strvec *names)
{
    AUTO(error_clear) struct error ignored = {0};
    rundir_campaigns(dir, names, NULL, &ignored);
}

void job_attempts_find(struct job_attempts *attempts, const struct scheduler_ops *ops,
                       const struct job_row *row, const char *dir)
{
    AUTO(strvec_free) struct strvec campaigns = {0};
    if (!row->name || !strstr(row->name, "snug."))
        return;
    attempts->ledger = row->log_path ? open_by_log(row) : NULL;
    if (!attempts->ledger)
        list_campaigns(dir, &campaigns);
    for (size_t i = 0; i < campaigns.count && !attempts->ledger; i++)
        attempts->ledger = open_if_submitter(dir, campaigns.items[i], row->name);
    if (attempts->ledger)
        gather(attempts, ops, row->name);
}

void job_attempts_free(struct job_attempts *attempts)
{
    ledger_close(attempts->ledger);
    free(attempts->items);
    *attempts = (struct job_attempts){0};
}

const struct job_attempt *job_attempts_of(const struct job_attempts *attempts,
                                          const struct job_row *row, size_t *count)
{
    size_t first = 0;
    while (first < attempts->count && attempts->items[first].index != row->index)
        first++;
    for (*count = 0; first + *count < attempts->count; ++*count)
        if (attempts->items[first + *count].index != row->index)
            break;
    return *count ? &attempts->items[first] : NULL;
}

static char *canonical(const struct scheduler_ops *ops, const char *id)
{
    return ops->canonical_id ? ops->canonical_id(id) : str_dup(id);
}

/* Whether one of the ids names the row's job, or its whole submission. */
static bool is_meant(const struct scheduler_ops *ops, const struct strvec *ids,
                     const struct job_row *row)
{
    AUTO(str_free) char *ours = canonical(ops, row->id);
    for (size_t i = 0; i < ids->count; i++) {
        int32_t index;
        AUTO(str_free) char *submission = ops->split_id(ids->items[i], &index);
        AUTO(str_free) char *theirs = canonical(ops, submission);
        if (str_equal(ours, theirs) && (index == NO_INDEX || index == row->index))
            return true;
    }
    return false;
}

static void add_row(const struct scheduler_ops *ops, const struct strvec *ids,
                    const struct job *job, struct job_rows *rows)
{
    AUTO(str_free) char *id = job_id_of(job);
    struct job_row row = {.phase = JOB_ENDED, .exit_code = -1, .usage = {-1, -1, -1, -1, -1}};
    AUTO(str_free) char *submission = row.id = ops->split_id(id, &row.index);
    if (!is_meant(ops, ids, &row) ||
        (rows->count && rows->items[rows->count - 1].index == row.index))
        return;
    row.id = STEAL(submission);
    row.name = str_dup(job->submission->submit.name);
    row.state = str_dup("by snug's records");
    row.outcome = job->ended ? job->outcome : job->writer.stopped ? JOB_COMPLETED : JOB_NO_OUTCOME;
    row.request = job->submission->submit.request;
    *job_rows_add(rows) = row;
}

static void add_rows(const struct scheduler_ops *ops, const struct strvec *ids,
                     const struct ledger *ledger, struct job_rows *rows, double *latest_s)
{
    for (size_t i = 0; i < ledger_submission_count(ledger); i++) {
        const struct submission *submission = ledger_submission_at(ledger, i);
        AUTO(job_rows_free) struct job_rows found = {0};
        if (!submission->job_id || !str_equal(submission->submit.on, ops->name) ||
            submission->at_s < *latest_s)
            continue;
        for (size_t k = 0; k < submission->submit.count; k++)
            if (submission->jobs[k] && !job_is_open(submission->jobs[k]))
                add_row(ops, ids, submission->jobs[k], &found);
        if (!found.count)
            continue;
        *latest_s = submission->at_s;
        job_rows_free(rows);
        *rows = found;
        found = (struct job_rows){0};
    }
}

void job_attempts_recall(const struct scheduler_ops *ops, const struct strvec *ids, const char *dir,
                         struct job_rows *rows)
{
    AUTO(strvec_free) struct strvec campaigns = {0};
    double latest_s = 0;
    list_campaigns(dir, &campaigns);
    for (size_t i = 0; i < campaigns.count; i++) {
        AUTO(error_clear) struct error ignored = {0};
        AUTO(ledger_free) struct ledger *ledger = ledger_open(dir, campaigns.items[i], &ignored);
        if (ledger)
            add_rows(ops, ids, ledger, rows, &latest_s);
    }
}
