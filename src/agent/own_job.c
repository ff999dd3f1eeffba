#include "agent/own_job.h"

#include <errno.h>

#include "base/clock.h"
#include "scheduler/scheduler.h"
#include "scheduler/script.h"
#include "settings/rules_file.h"
#include "store/claim.h"
#include "version.h"

static bool read_numbers(struct own_job *job, const struct strvec *words, size_t *tier)
{
    int64_t numbers[5];
    for (size_t i = 0; i < ARRAY_LEN(numbers); i++)
        if (words->count != 2 + ARRAY_LEN(numbers) ||
            !str_to_int(words->items[2 + i], &numbers[i]) || numbers[i] < 0 ||
            numbers[i] > INT32_MAX)
            return false;
    job->settings_run = (uint32_t)numbers[0];
    job->run_number = (uint32_t)numbers[1];
    job->first = (uint32_t)numbers[3];
    *tier = (size_t)numbers[2];
    job->number = job->first + (uint32_t)numbers[4];
    return true;
}

bool own_job_open(struct own_job *job, const struct strvec *words, struct error *err)
{
    job->started_s = clock_now_s();
    size_t tier = 0;
    if (!read_numbers(job, words, &tier))
        return error_set(err, "this command is for snug's own use");
    job->ledger = ledger_open_for_job(words->items[0], words->items[1], job->run_number, err);
    if (!job->ledger || !staging_read(&job->settings, job->ledger, job->settings_run, err))
        return false;
    job->site = ledger_latest(job->ledger)->site;
    job->tier = tier < job->site.tier_count ? &job->site.tiers[tier] : NULL;
    job->site.discovered = job->settings.site_was_discovered;
    return !job->settings.spec.rules || rules_file_read(job->settings.spec.rules, &job->rules, err);
}

void own_job_close(struct own_job *job)
{
    log_rules_free(&job->rules);
    staged_settings_free(&job->settings);
    ledger_close(job->ledger);
}

struct journal *own_job_claim(struct own_job *job, struct header header, struct error *err)
{
    struct enclosing_job around = scheduler_enclosing_job();
    header.version = SNUG_VERSION;
    enclosing_job_describe(&around, &header);
    return claim_job(job->ledger, job->run_number, job->number, &header, err);
}

int own_job_refusal(struct error *err)
{
    if (err->code != EEXIST)
        return JOB_EXIT_UNFIT;
    error_write_what(
        err, "this job does nothing: snug cancelled it, or another copy of the job has its tasks");
    return JOB_EXIT_SECOND_COPY;
}
