#include "allocation/trial_job.h"

#include <unistd.h>

#include "allocation/job_ids.h"
#include "allocation/staging.h"
#include "base/clock.h"
#include "base/show.h"
#include "os/atomic_file.h"
#include "os/fs_info.h"
#include "os/own_program.h"
#include "os/safe_path.h"
#include "os/signals.h"
#include "policy/route.h"
#include "scheduler/placement.h"
#include "scheduler/script.h"
#include "settings/setup_script.h"

enum { LASTING_S = 10, MAX_LOST_JOBS = 3 };
enum { MAX_FILE_BYTES = 1 << 30, CONFIRM_WAIT_S = 10, MAX_GAP_S = 15, LOG_LINES = 5 };

struct trial_run {
    const struct spec *spec;
    struct scheduler scheduler;
    char *folder, *name, *log_stem; /* the folder is hidden, and absolute */
    struct strbuf log;
    char *told_reason;
    struct trial_image *image; /* where only that is wanted; else NULL */
    bool is_answered;
};

static void trial_run_free(struct trial_run *run)
{
    if (run->folder)
        safe_remove(AT_FDCWD, run->folder);
    free(run->folder);
    free(run->name);
    free(run->log_stem);
    free(run->told_reason);
    strbuf_free(&run->log);
}

void trial_job_free(struct trial_job *trial)
{
    free(trial->job_id);
    free(trial->own_program);
    json_free(&trial->report);
}

static bool write_file(const char *path, const struct strbuf *bytes, struct error *err)
{
    AUTO(atomic_file_discard) struct atomic_file file = {0};
    if (!atomic_file_open(&file, path, err))
        return false;
    fwrite(bytes->data, 1, bytes->length, file.stream);
    return atomic_file_commit(&file, err) &&
           (chmod(path, 0700) == 0 || error_errno(err, "cannot write '%s'", path));
}

static bool make_folder(struct trial_run *run, struct error *err)
{
    AUTO(str_free) char *near = fs_nearest_existing(run->spec->dir), *whole = path_absolute(near);
    AUTO(str_free) char *beside = path_join(whole, "snug-doctor");
    run->folder = file_temp_name(beside);
    run->log_stem = path_join(run->folder, "job");
    run->name = str_printf("snug.%s.%d.%lld", run->image ? "image" : "doctor", getpid(),
                           (long long)(clock_wall_s() * 1000));
    return file_make_dirs(run->folder, err);
}

/* False if a signal came. */
static bool pause_for(const struct trial_run *run, double waited_s, struct error *err)
{
    int signal = signals_take(MIN(0.5 + waited_s / 10, MAX_GAP_S));
    if (run->image)
        run->image->signal = signal;
    return !signal || error_set(err, "the job was cancelled on request");
}

static void tell_once(struct trial_run *run, const char *reason, const char *text)
{
    AUTO(error_clear) struct error note = {0};
    if (str_equal(reason, run->told_reason))
        return;
    error_write_what(&note, "%s", text);
    error_print_as(&note, "note", stderr);
    str_set(&run->told_reason, str_dup(reason));
}

static void tell_trouble(struct trial_run *run, struct error *err)
{
    const char *said = err->notes ?: err->what;
    AUTO(str_free)
    char *text =
        str_printf("snug keeps trying to look up the image: %.*s", (int)strcspn(said, "\n"), said);
    tell_once(run, "trouble", text);
    error_clear(err);
}

/* A scheduler that runs images takes one name only once, so a try that was in doubt is repeated. */
static bool hand_over(struct trial_run *run, const struct job_spec *job, char **id,
                      struct error *err)
{
    const struct scheduler_ops *ops = run->scheduler.ops;
    for (double started_s = clock_now_s();;) {
        enum submit_result result = ops->submit(&run->scheduler, job, id, err);
        if (result == SUBMIT_ACCEPTED)
            return true;
        if (!run->image ||
            (result != SUBMIT_FULL && result != SUBMIT_DOWN && result != SUBMIT_UNCERTAIN))
            return error_set(err, "%s %s", ops->title,
                             result == SUBMIT_UNCERTAIN ? "did not say whether it took the job"
                                                        : "did not take the job");
        tell_trouble(run, err);
        if (!pause_for(run, clock_now_s() - started_s, err))
            return false;
    }
}

static bool submit(struct trial_run *run, const struct site *site, struct trial_job *trial,
                   struct error *err)
{
    AUTO(strbuf_free) struct strbuf binary = {0}, script = {0};
    AUTO(strvec_free) struct strvec command = {0};
    AUTO(placement_free) struct placement placement = {0};
    AUTO(str_free)
    char *cwd = path_absolute("."),
         *setup = run->spec->setup && !run->image ? path_join(run->folder, "setup.sh") : NULL;
    strvec_take(&command, path_join(run->folder, "snug"));
    strvec_push(&command, "_doctor");
    if (!file_read(own_program_path(), &binary, MAX_FILE_BYTES, err) ||
        !write_file(command.items[0], &binary, err) ||
        (setup &&
         !(setup_script_read(run->spec->setup, &script, err) && write_file(setup, &script, err))))
        return false;
    struct route route;
    if (!route_find(&(struct routing){.site = site}, &trial->request, &route))
        route.tiers[route.tier_count++] = route.nearest;
    struct placement_query query = {run->spec,      site,
                                    route.tiers,    route.tier_count,
                                    trial->request, .discovered = site->discovered};
    trial->tier = &site->tiers[placement_make(&query, &placement)];
    struct job_spec job = {.name = run->name,
                           .count = 1,
                           .request = trial->request,
                           .placement = &placement,
                           .spec = run->spec,
                           .image = run->image ? run->spec->image : NULL,
                           .asks_registry = run->image && run->image->asks_registry,
                           .setup = setup,
                           .command = &command,
                           .cwd = cwd,
                           .log_stem = run->log_stem};
    return hand_over(run, &job, &trial->job_id, err);
}

static const struct job_row *find_row(const struct trial_run *run, const struct job_rows *rows)
{
    for (size_t i = 0; i < rows->count; i++)
        if (str_equal(rows->items[i].name, run->name))
            return &rows->items[i];
    return NULL;
}

/* Reads the log again. Returns whether it has the whole report, which is then in the trial. */
static bool read_report(struct trial_run *run, struct trial_job *trial)
{
    AUTO(error_clear) struct error ignored = {0};
    AUTO(str_free) char *path = script_log_path(run->log_stem, 0);
    strbuf_free(&run->log);
    file_revalidate_dir(run->folder);
    file_read(path, &run->log, MAX_FILE_BYTES, &ignored);
    const char *line = strstr(strbuf_text(&run->log), TRIAL_REPORT_MARK);
    line = line ? line + strlen(TRIAL_REPORT_MARK) : NULL;
    return line && json_parse(line, strcspn(line, "\n"), &trial->report, &ignored);
}

static void tell_reason(struct trial_run *run, const char *id, const struct job_row *row)
{
    AUTO(str_free) char *reason = job_row_waiting_text(row);
    AUTO(str_free) char *text = reason ? str_printf("job %s is pending: %s", id, reason) : NULL;
    if (text)
        tell_once(run, row->reason, text);
}

/* Keeps what the row says of the image. Returns whether the job has no more to tell. */
static bool read_image(struct trial_image *image, const struct job_row *row)
{
    if (row->image_id)
        str_set(&image->id, str_dup(row->image_id));
    return image->id ? row->phase == JOB_ENDED : image->asks_registry && row->lacks_image;
}

/* The wait may be longer than the job's lease, or than that of the job that we run in. */
static void renew_leases(struct trial_run *run, const struct job_rows *rows)
{
    AUTO(error_clear) struct error ignored = {0};
    for (const struct job_row *row = rows->items; row < rows->items + rows->count; row++)
        if (row->renewal_s && row->index <= 0 &&
            (str_equal(row->name, run->name) || job_ids_is_around_us(&run->scheduler, row)))
            run->scheduler.ops->renew(&run->scheduler, row, &ignored);
}

/* Waits until the job has left the queue. On false it is still there, and err says why. */
static bool await_end(struct trial_run *run, const struct trial_job *trial, struct error *err)
{
    const struct scheduler_ops *ops = run->scheduler.ops;
    double started_s = clock_now_s();
    for (bool seen = false;;) {
        AUTO(job_rows_free) struct job_rows rows = {0};
        double waited_s = clock_now_s() - started_s;
        if (!pause_for(run, waited_s, err))
            return false;
        if (!ops->list(&run->scheduler, &rows, err)) {
            if (!run->image)
                return false;
            tell_trouble(run, err);
            continue;
        }
        renew_leases(run, &rows);
        const struct job_row *row = find_row(run, &rows);
        if (row && run->image && (run->is_answered = read_image(run->image, row)))
            return true;
        AUTO(str_free) char *log = script_log_path(run->log_stem, 0);
        if (row ? row->phase == JOB_ENDED && !row->blocks_all
                : seen || waited_s > CONFIRM_WAIT_S || access(log, F_OK) == 0)
            return true;
        seen |= row != NULL;
        if (row && (row->phase == JOB_STUCK || row->blocks_all)) {
            const char *advice = scheduler_advise(ops, row->reason);
            if (advice)
                error_hint(err, "%s", advice);
            return error_set(err, "%s would never start the job: %s", ops->title, row->reason);
        }
        if (row && (!run->image || waited_s > LASTING_S))
            tell_reason(run, trial->job_id, row);
    }
}

static bool explain_silence(const struct trial_run *run, struct error *err)
{
    const char *log = strbuf_text(&run->log);
    AUTO(strvec_free) struct strvec lines = {0};
    strvec_split(&lines, log, '\n');
    for (size_t i = lines.count - MIN(lines.count, LOG_LINES + 1); i < lines.count; i++)
        if (*lines.items[i])
            error_note(err, "%.300s", lines.items[i]);
    if (strstr(log, SCRIPT_CANNOT_RUN))
        return error_set(err, "the nodes cannot run this snug");
    if (*log && !strstr(log, "cannot see"))
        return error_set(err, "the job ended before snug could run in it");
    error_hint(err, "both must be on a file system that the nodes share: move there, or give -d");
    return error_set(err, "the nodes cannot see the run directory '%s', or the working directory",
                     run->spec->dir);
}

static bool follow(struct trial_run *run, struct trial_job *trial, struct error *err)
{
    AUTO(error_clear) struct error ignored = {0};
    if (!await_end(run, trial, err)) {
        run->scheduler.ops->cancel(&run->scheduler, &(struct strvec){&trial->job_id, 1}, &ignored);
        return false;
    }
    double until_s = clock_now_s() + fs_lag_s(run->folder) + 2;
    while (!read_report(run, trial))
        if (clock_now_s() > until_s || signals_take(0.5))
            return explain_silence(run, err);
    const char *other = strstr(strbuf_text(&run->log), SCRIPT_RUNS_OTHER);
    other = other ? other + strlen(SCRIPT_RUNS_OTHER) : NULL;
    trial->own_program = other ? str_ndup(other, strcspn(other, "\n")) : NULL;
    return true;
}

static bool follow_for_image(struct trial_run *run, struct trial_job *trial, struct error *err)
{
    AUTO(error_clear) struct error ignored = {0};
    bool ended = await_end(run, trial, err);
    run->scheduler.ops->cancel(&run->scheduler, &(struct strvec){&trial->job_id, 1}, &ignored);
    return ended;
}

static bool run_trial(struct trial_run *run, const struct site *site, struct trial_job *trial,
                      struct error *err)
{
    sigset_t before, stops = signals_stopping();
    trial->request = (struct request){.cpus = 1, .mem_bytes = 128 * MIB, .time_s = 60};
    sigprocmask(SIG_BLOCK, &stops, &before);
    bool done = staging_check(run->spec, err) &&
                scheduler_open_for(&run->scheduler, run->spec, err) && make_folder(run, err) &&
                submit(run, site, trial, err) &&
                (run->image ? follow_for_image : follow)(run, trial, err);
    trial_run_free(run);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return done;
}

bool trial_job_run(const struct spec *spec, const struct site *site, struct trial_job *trial,
                   struct error *err)
{
    return run_trial(&(struct trial_run){.spec = spec}, site, trial, err);
}

void trial_image_free(struct trial_image *image)
{
    free(image->id);
}

bool trial_job_find_image(const struct spec *spec, const struct site *site,
                          struct trial_image *image, struct error *err)
{
    for (int tries = 0; tries < MAX_LOST_JOBS; tries++) {
        AUTO(trial_job_free) struct trial_job trial = {0};
        struct trial_run run = {.spec = spec, .image = image};
        if (!run_trial(&run, site, &trial, err))
            return false;
        if (run.is_answered || image->id)
            return true;
    }
    error_hint(err, "'snug doctor --submit' may say why; an --image that is named by its digest "
                    "needs no such job");
    return error_set(err, "%d jobs that were to look up the image '%s' ended without an answer",
                     MAX_LOST_JOBS, spec->image);
}
