#include "plan/upstream.h"

#include <unistd.h>

#include "os/file.h"
#include "os/fs_info.h"
#include "plan/currency.h"
#include "scheduler/job_liveness.h"
#include "store/detach_files.h"
#include "store/outputs.h"
#include "store/tasks.h"

struct upstream {
    struct upstream_stage {
        struct ledger *ledger;
        char *placeholder; /* "NAME.out" */
        bool needs_out;
        struct tasklist tasks;
    } * stages;
    size_t count;
    struct ledger **ledgers; /* the stages' */
};

static bool is_live(const struct ledger *ledger, struct shard shard)
{
    for (size_t i = 0; i < ledger_run_count(ledger); i++) {
        const struct writer *run = ledger_run_at(ledger, i);
        if (run->header && run->liveness != LIVENESS_OVER &&
            shard_overlaps(run->header->shard, shard))
            return true;
    }
    for (size_t i = 0; i < ledger_job_count(ledger); i++) {
        const struct job *job = ledger_job_at(ledger, i);
        if (job_is_round(job) && job_is_open(job) &&
            !detach_files_final_run(ledger, job->writer.origin.run_number))
            return true;
    }
    for (size_t i = 0; i < ledger_count(ledger); i++) {
        const struct history *history = ledger_at(ledger, i);
        if ((history->status == STATUS_QUEUED || history->status == STATUS_RUNNING) &&
            history->assignment && shard_holds(shard, history->id))
            return true;
    }
    return false;
}

/* A gather's members are in every shard. */
static struct shard awaited_shard(const struct spec *spec, const char *name)
{
    return strvec_has(&spec->gather, name) ? (struct shard){0} : spec->shard;
}

static struct ledger *open_earlier(const struct spec *spec, const char *name, struct error *err)
{
    AUTO(ledger_free) struct ledger *ledger = ledger_open(spec->dir, name, err);
    if (!ledger || ledger_latest(ledger))
        return STEAL(ledger);
    error_hint(err, "run it first, with --name %s and the same -d", name);
    error_write_what(err, "--%s: campaign '%s' has never run in '%s'",
                     strvec_has(&spec->gather, name) ? "gather" : "after", name, spec->dir);
    return NULL;
}

bool upstream_find_live(const struct spec *spec, const char **name, struct error *err)
{
    AUTO(job_liveness_close) struct job_liveness jobs = job_liveness_open();
    *name = NULL;
    for (size_t i = 0; i < spec->after.count && !*name; i++) {
        AUTO(ledger_free) struct ledger *ledger = open_earlier(spec, spec->after.items[i], err);
        if (!ledger)
            return false;
        ledger_judge(ledger, &jobs);
        *name =
            is_live(ledger, awaited_shard(spec, ledger_name(ledger))) ? spec->after.items[i] : NULL;
    }
    return true;
}

bool upstream_await(const struct spec *spec, const char *name, struct error *err)
{
    AUTO(job_liveness_close)
    struct job_liveness jobs = job_liveness_for_reader(fs_lag_s(spec->dir));
    AUTO(ledger_free) struct ledger *ledger = open_earlier(spec, name, err);
    for (unsigned round = 0; ledger && ledger_refresh(ledger, err); round++) {
        ledger_judge(ledger, &jobs);
        if (!is_live(ledger, awaited_shard(spec, name)))
            return true;
        sleep(MIN(1 + round / 10, 30));
    }
    return false;
}

struct gather *upstream_gather(const struct spec *spec, struct error *err)
{
    struct ledger **ledgers = currency_open_gathered(spec->dir, spec, err);
    return ledgers ? gather_open(spec, ledgers, true, err) : NULL;
}

struct upstream *upstream_open(const struct spec *spec, const struct command *command,
                               struct error *err)
{
    struct upstream *upstream = xcalloc(1, sizeof *upstream);
    upstream->ledgers = xcalloc(spec->after.count + 1, sizeof(struct ledger *));
    for (size_t i = 0; i < spec->after.count; i++) {
        if (strvec_has(&spec->gather, spec->after.items[i]))
            continue;
        struct upstream_stage *stage = ARRAY_PUSH(upstream->stages, upstream->count);
        stage->placeholder = str_printf("%s.out", spec->after.items[i]);
        stage->needs_out = command_uses(command, stage->placeholder);
        stage->ledger = ledger_open(spec->dir, spec->after.items[i], err);
        if (!stage->ledger) {
            upstream_close(upstream);
            return NULL;
        }
        upstream->ledgers[upstream->count - 1] = stage->ledger;
        currency_update(stage->ledger, spec->shard);
        if (!stage->needs_out)
            tasks_load(stage->ledger, &stage->tasks);
    }
    return upstream;
}

void upstream_close(struct upstream *upstream)
{
    if (!upstream)
        return;
    for (size_t i = 0; i < upstream->count; i++) {
        ledger_close(upstream->stages[i].ledger);
        tasklist_free(&upstream->stages[i].tasks);
        free(upstream->stages[i].placeholder);
    }
    free(upstream->stages);
    free(upstream->ledgers);
    free(upstream);
}

char *upstream_hindrance(const struct upstream *upstream, const char *id)
{
    for (size_t i = 0; i < upstream->count; i++) {
        const struct upstream_stage *stage = &upstream->stages[i];
        const char *name = ledger_name(stage->ledger);
        const struct history *history = ledger_find(stage->ledger, id);
        if (!history && (stage->needs_out || tasklist_find(&stage->tasks, id)))
            return str_printf("waits for '%s', which has no result with this id", name);
        if (history && history->status != STATUS_OK)
            return str_printf("waits for '%s', where its status is %s", name,
                              status_name(history->status));
        if (history && stage->needs_out && !history->last->has_out)
            return str_printf("waits for '%s', whose command has no {out}", name);
    }
    return NULL;
}

void upstream_add_names(const struct upstream *upstream, const char *id, struct pairs *names)
{
    for (size_t i = 0; i < upstream->count; i++) {
        const struct upstream_stage *stage = &upstream->stages[i];
        AUTO(str_free) char *path = outputs_result_path(stage->ledger, id);
        AUTO(str_free) char *absolute = path_absolute(path);
        pairs_set(names, stage->placeholder, absolute);
    }
}

struct ledger *const *upstream_ledgers(const struct upstream *upstream)
{
    return upstream->ledgers;
}

size_t upstream_count(const struct upstream *upstream)
{
    return upstream->count;
}
