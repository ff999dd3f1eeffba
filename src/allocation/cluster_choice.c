#include "allocation/cluster_choice.h"

#include "scheduler/scheduler.h"
#include "store/rundir.h"

/* That of the latest run which named one, or NULL. The caller frees it. */
static char *read_recorded(const struct spec *spec)
{
    AUTO(error_clear) struct error ignored = {0};
    AUTO(arena_free) struct arena arena = {0};
    AUTO(ptr_free) uint64_t *journals = NULL;
    struct rundir *rundir = rundir_open(spec->dir, spec->name, &ignored);
    const char *cluster = NULL;
    size_t count = 0;
    if (rundir && rundir_fd(rundir) >= 0)
        rundir_list_journals(rundir_fd(rundir), &journals, &count);
    for (struct event event; count-- > 0 && !cluster;)
        if (!(uint32_t)journals[count] &&
            rundir_read_header(rundir_fd(rundir), (uint32_t)(journals[count] >> 32), &event,
                               &arena) &&
            event.kind == EVENT_HEADER)
            cluster = event.header.cluster;
    rundir_close(rundir);
    return str_dup(cluster);
}

void cluster_choice_make(struct spec *spec)
{
    const struct scheduler_ops *ops = scheduler_find(spec->on);
    if (!ops || !ops->locate)
        return;
    AUTO(str_free) char *recorded = read_recorded(spec);
    ops->locate(spec, recorded);
}

static bool check_open_jobs(const struct scheduler *scheduler, const struct ledger *ledger,
                            struct error *err)
{
    const struct scheduler_ops *ops = scheduler->ops;
    for (size_t i = 0; i < ledger_job_count(ledger); i++) {
        const struct job *job = ledger_job_at(ledger, i);
        const char *theirs = job_is_open(job) ? ledger_cluster_of(ledger, job) : NULL;
        if (!theirs || ops->is_same_cluster(theirs, scheduler->cluster))
            continue;
        AUTO(str_free)
        char *then = ops->show_cluster(theirs), *now = ops->show_cluster(scheduler->cluster);
        error_note(err, "they were submitted with %s", then);
        error_note(err, "this run has %s, and started nothing", now);
        error_hint(err, "take them over with %s, or end them with 'snug cancel'", then);
        return error_set(err, "this campaign still has jobs elsewhere in %s", ops->title);
    }
    return true;
}

bool cluster_choice_check(const struct spec *spec, const struct ledger *ledger, struct error *err)
{
    const struct scheduler_ops *ops = scheduler_find(spec->on);
    struct scheduler scheduler;
    return !ops || !ops->locate ||
           (scheduler_open_for(&scheduler, spec, err) && check_open_jobs(&scheduler, ledger, err) &&
            ops->check_cluster(&scheduler, spec, err));
}
