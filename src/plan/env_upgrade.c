#include "plan/env_upgrade.h"

#include <inttypes.h>
#include <unistd.h>

#include "plan/identity.h"
#include "scheduler/job_liveness.h"
#include "store/header_edit.h"

/* Reads one header, so that other campaigns are not read twice. */
static bool is_of_format1(const struct spec *spec)
{
    AUTO(error_clear) struct error ignored = {0};
    AUTO(arena_free) struct arena arena = {0};
    AUTO(ptr_free) uint64_t *journals = NULL;
    size_t count = 0;
    struct event last;
    struct rundir *rundir = rundir_open(spec->dir, spec->name, &ignored);
    int fd = rundir ? rundir_fd(rundir) : -1;
    bool is_old = fd >= 0 && rundir_list_journals(fd, &journals, &count) && count &&
                  rundir_read_header(fd, (uint32_t)(journals[count - 1] >> 32), &last, &arena) &&
                  last.kind == EVENT_HEADER && last.header.format < 2;
    rundir_close(rundir);
    return is_old;
}

static bool may_edit(const struct ledger *ledger, const struct writer *writer)
{
    return writer->liveness == LIVENESS_OVER && header_edit_is_own(ledger, writer);
}

static bool is_due(const struct ledger *ledger)
{
    bool has_hashes = false;
    for (size_t i = 0; i < ledger_run_count(ledger); i++) {
        const struct writer *run = ledger_run_at(ledger, i);
        if (!may_edit(ledger, run) || (run->header && run->header->format >= 2))
            return false;
        has_hashes |= run->header && identity_has_env(&run->header->identity);
    }
    for (size_t i = 0; i < ledger_job_count(ledger); i++)
        if (!may_edit(ledger, &ledger_job_at(ledger, i)->writer))
            return false;
    return has_hashes;
}

/* The run's own journal comes last, since only it tells what its jobs' hash is to become. */
static bool upgrade_run(const struct ledger *ledger, const struct writer *run,
                        const struct env_key *key, struct error *err)
{
    AUTO(pairs_free) struct pairs changes = {0};
    uint64_t hash = identity_add_key(&run->header->identity, key, &changes);
    if (!changes.count)
        return true;
    AUTO(str_free) char *before = str_printf("\"%016" PRIx64 "\"", run->header->command_hash);
    AUTO(str_free) char *after = str_printf("\"%016" PRIx64 "\"", hash);
    pairs_set(&changes, before, after);
    for (size_t i = 0; i < ledger_job_count(ledger); i++) {
        const struct writer *job = &ledger_job_at(ledger, i)->writer;
        if (job->origin.run_number == run->origin.run_number &&
            !header_edit(ledger, job, &changes, err))
            return false;
    }
    return header_edit(ledger, run, &changes, err);
}

bool env_upgrade(const struct spec *spec, struct error *err)
{
    if (!is_of_format1(spec))
        return true;
    AUTO(job_liveness_close) struct job_liveness jobs = job_liveness_open();
    AUTO(ledger_free) struct ledger *ledger = ledger_open(spec->dir, spec->name, err);
    if (!ledger)
        return false;
    ledger_judge(ledger, &jobs);
    if (!is_due(ledger))
        return true;
    struct rundir *rundir = ledger_rundir(ledger);
    struct env_key key;
    if (!env_key_read(rundir, &key, err) || !env_key_store(rundir, &key, err))
        return false;
    unlinkat(rundir_fd(rundir), "probes.cache", 0); /* its entries are named by those hashes */
    for (size_t i = 0; i < ledger_run_count(ledger); i++)
        if (ledger_run_at(ledger, i)->header &&
            !upgrade_run(ledger, ledger_run_at(ledger, i), &key, err))
            return false;
    return true;
}
