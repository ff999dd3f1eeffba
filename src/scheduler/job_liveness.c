#include "scheduler/job_liveness.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/map.h"
#include "scheduler/scheduler.h"
#include "scheduler/script.h"

enum { FRESH_S = 1, WHOLE_SUBMISSION = -2 };

/* What one scheduler said lately. */
struct listing {
    struct scheduler scheduler;
    double asked_s;
    bool failed;
    struct strvec keys;
    struct map index;     /* a key to what it means, an enum liveness */
    struct pairs reasons; /* why a submission waits, by its id */
    char *cluster;
};

static void listing_free(struct listing *listing)
{
    strvec_free(&listing->keys);
    map_free(&listing->index);
    pairs_free(&listing->reasons);
    free(listing->cluster);
    *listing = (struct listing){0};
}

static char *key_of(const struct scheduler_ops *ops, const char *id, int32_t index)
{
    AUTO(str_free) char *canonical = ops->canonical_id ? ops->canonical_id(id) : str_dup(id);
    return str_printf("%d %s", index, canonical);
}

static void remember(struct listing *listing, const char *id, int32_t index, enum liveness liveness)
{
    strvec_take(&listing->keys, key_of(listing->scheduler.ops, id, index));
    map_add(&listing->index, listing->keys.items[listing->keys.count - 1], liveness);
}

/* An enum liveness, or MAP_MISSING. */
static uint32_t look_up(const struct listing *listing, const char *id, int32_t index)
{
    AUTO(str_free) char *key = key_of(listing->scheduler.ops, id, index);
    return map_get(&listing->index, key);
}

/* The end of a second copy says nothing of the first. */
static bool may_run(const struct listing *listing, const struct job_row *row)
{
    return row->may_still_run ||
           (listing->scheduler.ops->forgets_running_jobs && row->exit_code == JOB_EXIT_SECOND_COPY);
}

/* Ids are reused, so of two rows with one id the live one counts. */
static void remember_rows(struct listing *listing, const struct job_rows *rows)
{
    for (const struct job_row *row = rows->items; row < rows->items + rows->count; row++)
        if (row->phase != JOB_ENDED && !row->may_be_stale)
            remember(listing, row->id, row->index, LIVENESS_LIVE);
    for (const struct job_row *row = rows->items; row < rows->items + rows->count; row++)
        if (row->phase == JOB_ENDED)
            remember(listing, row->id, row->index,
                     may_run(listing, row) ? LIVENESS_UNKNOWN : LIVENESS_OVER);
    for (size_t i = rows->count; i-- > 0;) { /* so that the first element's reason stands */
        AUTO(str_free) char *text = job_row_waiting_text(&rows->items[i]);
        if (text)
            pairs_set(&listing->reasons, rows->items[i].id, text);
    }
    listing->asked_s = clock_now_s();
}

/* `aim` is the cluster to ask, or empty. */
static void refresh(struct listing *listing, const struct scheduler_ops *ops, const char *aim)
{
    AUTO(job_rows_free) struct job_rows rows = {0};
    AUTO(error_clear) struct error ignored = {0};
    if (listing->scheduler.ops == ops && str_equal(listing->scheduler.cluster, aim) &&
        clock_now_s() <= listing->asked_s + FRESH_S)
        return;
    char *cluster = listing->scheduler.ops == ops ? STEAL(listing->cluster) : NULL;
    listing_free(listing);
    *listing = (struct listing){.scheduler = {.ops = ops}, .cluster = cluster};
    snprintf(listing->scheduler.cluster, sizeof listing->scheduler.cluster, "%s", aim);
    listing->failed = !ops->list(&listing->scheduler, &rows, &ignored);
    remember_rows(listing, &rows);
}

/* Asks about a whole submission by its id, once for each listing, since a listing has only our own
 * jobs. False if the scheduler did not answer. */
static bool recall(struct listing *listing, const char *id)
{
    AUTO(strvec_free) struct strvec ids = {0};
    AUTO(job_rows_free) struct job_rows rows = {0};
    AUTO(error_clear) struct error ignored = {0};
    if (look_up(listing, id, WHOLE_SUBMISSION) != MAP_MISSING)
        return true;
    strvec_push(&ids, id);
    listing->failed = !listing->scheduler.ops->recall(&listing->scheduler, &ids, &rows, &ignored);
    remember(listing, id, WHOLE_SUBMISSION, LIVENESS_UNKNOWN);
    remember_rows(listing, &rows);
    return !listing->failed;
}

/* Two clusters may share a file system, and each has a job with any given id. */
static bool is_of_this_cluster(struct listing *listing, const struct job_ref *job)
{
    const struct scheduler_ops *ops = listing->scheduler.ops;
    if (!job->cluster || !ops->cluster_name)
        return true;
    if (!listing->cluster) {
        listing->cluster = ops->cluster_name(&listing->scheduler);
        listing->failed = !listing->cluster;
        listing->asked_s = clock_now_s();
    }
    return str_equal(listing->cluster, job->cluster);
}

static enum liveness ask(void *context, const struct job_ref *job)
{
    struct listing *listing = context;
    const struct scheduler_ops *ops = scheduler_find(job->scheduler);
    if (!ops)
        return LIVENESS_UNKNOWN;
    int32_t index = job->index;
    AUTO(str_free) char *id = index == NO_INDEX ? ops->split_id(job->id, &index) : str_dup(job->id);
    AUTO(str_free) char *us = str_printf("%u", getuid());
    refresh(listing, ops, ops->locate && job->cluster ? job->cluster : "");
    if (listing->failed || !is_of_this_cluster(listing, job))
        return LIVENESS_UNKNOWN;
    bool ours = str_equal(job->user, us);
    if (!ours && look_up(listing, id, index) == MAP_MISSING && !recall(listing, id))
        return LIVENESS_UNKNOWN;
    uint32_t found = look_up(listing, id, index);
    if (found != MAP_MISSING && (found != LIVENESS_UNKNOWN || job->user))
        return (enum liveness)found;
    /* A site may hide other users' jobs, so their absence proves nothing. A job with no user has
     * not begun. */
    return job->user && (!ours || ops->forgets_running_jobs) ? LIVENESS_UNKNOWN : LIVENESS_OVER;
}

static const char *why_pending(void *context, const struct job_ref *job)
{
    return pairs_get(&((struct listing *)context)->reasons, job->id);
}

static void close_listing(void *context)
{
    listing_free(context);
    free(context);
}

struct job_liveness job_liveness_open(void)
{
    return (struct job_liveness){
        .ask = ask, .context = xcalloc(1, sizeof(struct listing)), .close = close_listing};
}

struct job_liveness job_liveness_for_reader(double patience_s)
{
    struct job_liveness jobs = job_liveness_open();
    jobs.asks_unbegun = true;
    jobs.why_pending = why_pending;
    jobs.patience_s = patience_s;
    return jobs;
}
