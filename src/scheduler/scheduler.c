#include "scheduler/scheduler.h"

#include <unistd.h>

#include "os/file.h"
#include "scheduler/registry.h"

#define DECLARE(name) extern const struct scheduler_ops name##_ops;
#define ADDRESS(name) &name##_ops,

SCHEDULERS(DECLARE, )
const struct scheduler_ops *const schedulers[] = {SCHEDULERS(ADDRESS, ) NULL};

const struct scheduler_ops *scheduler_find(const char *name)
{
    for (size_t i = 0; schedulers[i]; i++)
        if (str_equal(schedulers[i]->name, name))
            return schedulers[i];
    return NULL;
}

const char *scheduler_title(const char *name)
{
    const struct scheduler_ops *ops = scheduler_find(name);
    return ops ? ops->title : name ? name : "this machine";
}

const struct scheduler_ops *scheduler_detect(void)
{
    for (size_t i = 0; schedulers[i]; i++) {
        AUTO(str_free) char *path = path_find_program(schedulers[i]->program, NULL);
        if (path && schedulers[i]->is_likely && schedulers[i]->is_likely(path))
            return schedulers[i];
    }
    return NULL;
}

bool scheduler_open(struct scheduler *scheduler, const char *name, const char *cluster,
                    struct error *err)
{
    const struct scheduler_ops *ops = scheduler_find(name);
    *scheduler = (struct scheduler){.ops = ops};
    snprintf(scheduler->cluster, sizeof scheduler->cluster, "%s", cluster ? cluster : "");
    if (!ops)
        return error_set(err, "this snug cannot submit to %s", scheduler_title(name));
    AUTO(str_free) char *path = path_find_program(ops->program, NULL);
    if (path || (ops->has_own_program && ops->has_own_program()))
        return !ops->check_commands || ops->check_commands(scheduler, err);
    const struct scheduler_ops *present = scheduler_detect();
    if (present)
        error_hint(err, "this host has %s: use --on %s", present->title, present->name);
    else if (ops->locate)
        error_hint(err, "install %s, and have it reach your cluster", ops->program);
    else
        error_hint(err, "run this on the cluster's login node, with the scheduler's module loaded");
    return error_set(err, "cannot reach %s: there is no '%s' on PATH", ops->title, ops->program);
}

char *scheduler_cluster_of(const struct spec *spec)
{
    const struct scheduler_ops *ops = scheduler_find(spec->on);
    return ops && ops->cluster_of ? ops->cluster_of(spec) : NULL;
}

bool scheduler_open_for(struct scheduler *scheduler, const struct spec *spec, struct error *err)
{
    AUTO(str_free) char *cluster = scheduler_cluster_of(spec);
    return scheduler_open(scheduler, spec->on, cluster, err);
}

bool scheduler_site(const struct spec *spec, struct site *site, struct error *err)
{
    struct scheduler scheduler;
    AUTO(site_limits_free) struct site_limits limits = {0};
    if (!scheduler_open_for(&scheduler, spec, err))
        return false;
    const char *title = scheduler.ops->title;
    if (!scheduler.ops->describe(&scheduler, spec, site, &limits, err)) {
        if (!err->hint)
            error_hint(err, "try again when %s answers, or describe the nodes with --site", title);
        return false;
    }
    site->discovered = true;
    site->source =
        limits.source ? str_printf("%s, under %s", title, limits.source) : str_dup(title);
    if (site->tier_count > 0)
        return true;
    error_hint(err, "'snug site' lists what you can use; --site describes it by hand");
    if (spec->partition && !scheduler.ops->places_by_selector)
        return error_set(err, "%s has no %s '%s', or no node in it that your limits allow", title,
                         scheduler.ops->queue_noun, spec->partition);
    return error_set(err, "%s reports no node that you can use", title);
}

const char *scheduler_advise(const struct scheduler_ops *ops, const char *words)
{
    for (const struct job_advice *row = ops->advice; words && row && row->fragment; row++)
        if (strstr(words, row->fragment))
            return row->advice;
    return NULL;
}

char *scheduler_job_id(const char *name, const char *id, int32_t index)
{
    const struct scheduler_ops *ops = scheduler_find(name);
    return ops && index != NO_INDEX ? ops->join_id(id, index) : str_dup(id);
}

/* A letter means different things to different schedulers, so only the chosen one judges it. A
 * long option such as --mem is a mistake whichever is chosen. */
static const char *find_conflict(const char *on, const char *arg, const char *next)
{
    const char *instead = NULL;
    for (size_t i = 0; schedulers[i] && !instead; i++)
        if (schedulers[i]->submit_arg_conflict &&
            (str_equal(schedulers[i]->name, on) || str_starts(arg, "--")))
            instead = schedulers[i]->submit_arg_conflict(arg, next);
    return instead;
}

bool scheduler_check_args(const struct spec *spec, struct error *err)
{
    const struct strvec *args = &spec->submit_args;
    if (args->count && args->items[0][0] != '-') {
        error_hint(err, "write the option with its dashes, as in --submit-arg=--qos=long");
        return error_set(err, "--submit-arg '%s' is not an option", args->items[0]);
    }
    for (size_t i = 0; i < args->count; i++) {
        const char *arg = args->items[i], *next = i + 1 < args->count ? args->items[i + 1] : "";
        const char *instead = find_conflict(spec->on, arg, next);
        if (instead) {
            error_hint(err, "%s", instead);
            return error_set(err, "--submit-arg '%s' sets what snug sets for each job", arg);
        }
    }
    return true;
}

bool scheduler_check_select(const char *key, const char *value, struct error *err)
{
    for (size_t i = 0; schedulers[i]; i++)
        if (schedulers[i]->check_select && !schedulers[i]->check_select(key, value, err))
            return false;
    return true;
}

struct enclosing_job scheduler_enclosing_job(void)
{
    struct enclosing_job job = {.nodes = 1};
    for (size_t i = 0; schedulers[i] && !job.ops; i++)
        job.ops = schedulers[i]->enclosing(&job) ? schedulers[i] : NULL;
    if (job.ops)
        snprintf(job.user, sizeof job.user, "%u", getuid());
    return job;
}

struct enclosing_job scheduler_sized_job(void)
{
    struct enclosing_job job = scheduler_enclosing_job();
    if (job.ops && job.ops->ask_share)
        job.ops->ask_share(&(struct scheduler){.ops = job.ops}, &job);
    return job;
}

void enclosing_job_describe(const struct enclosing_job *job, struct header *header)
{
    if (!job->ops)
        return;
    header->inside = job->ops->name;
    header->job_id = job->id;
    header->job_cluster = job->cluster;
    header->job_user = job->user;
    header->process.host = job->host;
}

bool scheduler_job_time(const struct enclosing_job *job, double *left_s, double *length_s)
{
    *left_s = *length_s = -1;
    if (job->ops && job->ops->time_left)
        job->ops->time_left(&(struct scheduler){.ops = job->ops}, job, left_s, length_s);
    return *left_s >= 0 && *length_s > 0;
}

size_t site_limits_array_size(const struct site_limits *limits)
{
    return limits->array_size ? limits->array_size : 1000;
}

void site_limits_free(struct site_limits *limits)
{
    str_set(&limits->source, NULL);
}
