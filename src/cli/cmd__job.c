/* snug _job DIR NAME RUNNER FIRST INDEX: the last line of every job script. */
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/sequence.h"
#include "cli/watch.h"
#include "engine/job.h"
#include "host/gpu.h"
#include "scheduler/script.h"
#include "settings/rules_file.h"
#include "settings/spec_json.h"
#include "store/private_files.h"
#include "version.h"

static bool read_address(const struct strvec *words, struct job_address *address)
{
    int64_t numbers[3];
    for (size_t i = 0; i < ARRAY_LEN(numbers); i++)
        if (words->count != 2 + ARRAY_LEN(numbers) ||
            !str_to_int(words->items[2 + i], &numbers[i]) || numbers[i] < 0 ||
            numbers[i] > INT32_MAX)
            return false;
    *address = (struct job_address){words->items[0], words->items[1], (uint32_t)numbers[0],
                                    (uint32_t)numbers[1], (uint32_t)numbers[2]};
    return true;
}

/* The round speaks as the command that began the run, so its summary repeats that command. */
static int run_round(struct own_job *job, struct error *err)
{
    AUTO(error_clear) struct error none = {0};
    AUTO(strbuf_free) struct strbuf private = {0};
    AUTO(strvec_free) struct strvec words = {0};
    AUTO(str_free) char *name = str_printf("%u.command", job->address.runner);
    if (!private_file_read(job->runner->rundir, name, &private, &none))
        strvec_extend(&words, &job->runner->latest->command_line);
    for (size_t at = 0; at < private.length; at += strlen(private.data + at) + 1)
        strvec_push(&words, private.data + at);
    struct invocation call = {
        .argc = (int)words.count, .argv = words.items, .spec = job->file.spec};
    bool go_on, detached;
    int status = watch_campaign(&job->plan, &call, NULL, &go_on, &detached, err);
    own_job_end_round(job);
    if (!go_on || detached)
        return status;
    int later = sequence_resume(job->file.sequels_json, &call, err);
    return MAX(status, later);
}

/* Most jobs print nothing, and need leave no file. */
static void drop_empty_log(const struct own_job *job)
{
    AUTO(str_free)
    char *stem = job_file_log_stem(job->runner, job->address.runner, job->address.first);
    AUTO(str_free) char *path = script_log_path(stem, job->address.index);
    struct stat status;
    if (lstat(path, &status) == 0 && status.st_size == 0)
        unlink(path);
}

static void note_gpu(const struct job_file *file, struct gpus *gpus, struct header *found)
{
    if (file->choices || !file->count || !file->dues[0].request.gpus)
        return;
    gpus_find(gpus);
    if (!gpus->count)
        return;
    found->gpu_name = gpus->items[0].name;
    found->gpu_bytes = gpus->items[0].total_bytes;
}

static int run(const struct invocation *call, struct error *err)
{
    struct job_address address;
    AUTO(log_rules_free) struct log_rules rules = {0};
    AUTO(own_job_close) struct own_job job = {.file.read_spec = spec_json_read};
    if (!read_address(&call->operands, &address)) {
        error_write_what(err, "'_job' is for snug's own use");
        return EXIT_REFUSED;
    }
    if (!own_job_open(&job, &address, err) ||
        (job.file.spec.rules && !rules_file_read(job.file.spec.rules, &rules, err)))
        return JOB_EXIT_UNFIT;
    job.def.rules = &rules;
    struct header found = {.version = SNUG_VERSION};
    AUTO(gpus_free) struct gpus gpus = {0};
    note_gpu(&job.file, &gpus, &found);
    if (!(job.file.choices ? own_job_begin_round : own_job_run_pack)(&job, found, err)) {
        if (err->code != EEXIST)
            return JOB_EXIT_UNFIT;
        error_write_what(
            err, "this job does nothing: it was revoked, or another copy has claimed its tasks");
        return JOB_EXIT_SECOND_COPY;
    }
    if (job.file.choices)
        return run_round(&job, err);
    if (ledger_pack(job.runner, address.runner, address.first + address.index)->writer.stop ==
        STOPPED_FINISHED)
        drop_empty_log(&job);
    return EXIT_ALL_OK;
}

const struct command command__job = {.name = "_job", .run = run};
