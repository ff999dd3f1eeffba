#include <errno.h>

#include "allocation/trial_job.h"
#include "base/emit.h"
#include "base/show.h"
#include "base/text.h"
#include "cli/subcommand.h"
#include "host/delegate.h"
#include "host/gpu.h"
#include "host/machine.h"
#include "os/fs_check.h"
#include "os/fs_info.h"
#include "plan/sites.h"
#include "scheduler/registry.h"
#include "scheduler/scheduler.h"
#include "settings/site_file.h"

/* Each check writes both forms, and the command prints one. */
struct findings {
    const struct spec *spec;
    bool submits;
    bool failed; /* the job that was asked for found a problem */
    struct strbuf text, json;
};

/* A line of the text. With an empty topic, it goes on with the one above. */
PRINTF(3, 4) static void say(struct findings *out, const char *topic, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO(str_free) char *line = str_vprintf(format, args);
    va_end(args);
    strbuf_printf(&out->text, "%-11s", topic);
    text_add_printable(&out->text, line, strlen(line));
    strbuf_putc(&out->text, '\n');
}

static void check_limits(struct findings *out)
{
    struct delegation delegation = delegate_acquire();
    if (delegation.path) {
        say(out, "limits", "cgroup v2: %s", delegation.reason);
        say(out, "", "the kernel enforces --mem on every peak");
    } else {
        say(out, "limits", "polling: %s", delegation.reason);
        say(out, "", "a peak too brief to stop is reported afterwards; files in tmpfs are missed");
    }
    emit_string(&out->json, "enforcement", delegation.path ? "cgroup2" : "polling");
    emit_string(&out->json, "enforcement_reason", delegation.reason);
    delegate_release(&delegation);
}

static void check_machine(struct findings *out)
{
    struct machine machine;
    machine_read(&machine);
    int64_t available = machine_available_bytes();
    available = MIN(available, machine.total_bytes);
    say(out, "cores", "%d, from %s", machine.cpus, machine.cpus_source);
    say(out, "memory", "%s, from %s", show_bytes(machine.total_bytes).text, machine.mem_source);
    say(out, "", "tasks may ask for %s together; %s is available now",
        show_bytes(machine.mem_bytes).text, show_bytes(available).text);
    emit_int(&out->json, "cpus", machine.cpus);
    emit_limit(&out->json, "job_cpus", scheduler_sized_job().cpus);
    emit_string(&out->json, "cpus_source", machine.cpus_source);
    emit_int(&out->json, "mem", machine.total_bytes);
    emit_string(&out->json, "mem_source", machine.mem_source);
    emit_int(&out->json, "mem_for_tasks", machine.mem_bytes);
    emit_int(&out->json, "mem_available", available);
}

static void say_problem(struct findings *out, const char *key, const struct error *problem)
{
    if (problem->what)
        say(out, "", "problem: %s%s%s", problem->what, problem->where ? ", at " : "",
            problem->where ? problem->where : "");
    emit_string(&out->json, key, problem->what);
}

/* A problem, with its notes and what to do. */
static void say_error(struct findings *out, const struct error *problem)
{
    AUTO(strvec_free) struct strvec notes = {0};
    say(out, "", "problem: %s", problem->what);
    strvec_split(&notes, problem->notes ? problem->notes : "", '\n');
    for (size_t i = 0; i < notes.count; i++)
        if (*notes.items[i])
            say(out, "", "  %s", notes.items[i]);
    if (problem->hint)
        say(out, "", "help: %s", problem->hint);
}

static void say_no_scheduler(struct findings *out)
{
    AUTO(strvec_free) struct strvec programs = {0};
    for (size_t i = 0; schedulers[i]; i++)
        if (schedulers[i]->is_likely)
            strvec_push(&programs, schedulers[i]->program);
    AUTO(str_free) char *list = strvec_join(&programs, " nor ");
    say(out, "scheduler", "none: neither %s is on PATH", list);
}

/* The scheduler is asked only on request, since one that is down takes long to say so. */
static void check_scheduler(struct findings *out)
{
    const struct scheduler_ops *ops =
        out->spec->on ? scheduler_find(out->spec->on) : scheduler_detect();
    AUTO(error_clear) struct error problem = {0};
    AUTO(site_free) struct site site = {0};
    AUTO(str_free) char *cluster = scheduler_cluster_of(out->spec);
    struct scheduler scheduler;
    emit_string(&out->json, "scheduler", ops ? ops->name : NULL);
    if (!ops)
        say_no_scheduler(out);
    else if (!scheduler_open(&scheduler, ops->name, cluster, &problem))
        say(out, "scheduler", "%s cannot be used", ops->title);
    else if (out->spec->on == ON_LOCAL)
        say(out, "scheduler", "%s is on PATH; 'snug doctor --on %s' asks whether it answers",
            ops->title, ops->name);
    else if (scheduler_site(out->spec, &site, &problem))
        say(out, "scheduler", "%s answers, with %zu tier%s of node; 'snug site' lists them",
            ops->title, site.tier_count, plural(site.tier_count));
    else
        say(out, "scheduler", "%s did not describe its nodes", ops->title);
    AUTO(str_free) char *site_file = site_file_find(out->spec->site);
    if (site_file && problem.code == EACCES) /* the file serves instead */
        error_clear(&problem);
    if (ops && ops->check_cluster && !problem.what)
        ops->check_cluster(&scheduler, out->spec, &problem);
    say_problem(out, "scheduler_problem", &problem);
}

static void check_site_file(struct findings *out)
{
    AUTO(str_free) char *path = site_file_find(out->spec->site);
    AUTO(error_clear) struct error problem = {0};
    AUTO(site_free) struct site site = {0};
    emit_string(&out->json, "site_file", path);
    if (path && site_file_read(path, &site, &problem))
        say(out, "site file", "'%s', with %zu tier%s", path, site.tier_count,
            plural(site.tier_count));
    else if (path)
        say(out, "site file", "'%s' cannot be used", path);
    say_problem(out, "site_file_problem", &problem);
}

static void emit_count(struct strbuf *json, const char *key, int64_t count)
{
    if (count < 0)
        emit_raw(json, key, "null");
    else
        emit_int(json, key, count);
}

static void describe_gpu(struct findings *out, const struct gpu_device *gpu,
                         const struct gpu_reading *reading)
{
    if (gpu->total_bytes && reading->free_bytes >= 0)
        say(out, "", "%s: %s, %s free of %s", gpu->id, gpu->name,
            show_bytes(reading->free_bytes).text, show_bytes(gpu->total_bytes).text);
    else
        say(out, "", "%s: %s, %s", gpu->id, gpu->name,
            gpu->total_bytes ? show_bytes(gpu->total_bytes).text : "of unknown size");
    emit_object(&out->json, NULL);
    emit_string(&out->json, "id", gpu->id);
    emit_string(&out->json, "name", gpu->name);
    emit_limit(&out->json, "vram", gpu->total_bytes);
    emit_count(&out->json, "vram_free", reading->free_bytes);
    emit_bool(&out->json, "mig", gpu->parent_id != NULL);
    emit_object_end(&out->json);
}

static void check_gpus(struct findings *out)
{
    AUTO(gpu_list_free) struct gpu_list gpus = {0};
    gpu_find(&gpus);
    struct gpu_reading *readings = gpu_read(&gpus);
    if (gpus.driver)
        say(out, "GPUs", "%zu visible, through %s", gpus.count, gpus.driver->name);
    else
        say(out, "GPUs", "none found through NVML, nvidia-smi or sysfs");
    emit_string(&out->json, "gpus_source", gpus.driver ? gpus.driver->name : NULL);
    emit_list(&out->json, "gpus");
    for (size_t i = 0; i < gpus.count; i++)
        describe_gpu(out, &gpus.items[i], &readings[i]);
    emit_list_end(&out->json);
    gpu_free_readings(&gpus, readings);
    if (gpus.count && !gpu_share_our_pids())
        say(out, "", "in this pid namespace, the GPU memory of each task may not be seen");
    say_problem(out, "gpus_problem", &(struct error){.what = gpus.problem});
}

static void check_directory(struct findings *out)
{
    const char *dir = out->spec->dir;
    struct fs_info storage = {.type = "unknown", .free_bytes = -1, .free_inodes = -1};
    fs_info_read(dir, &storage);
    enum shortage shortage = fs_probe(dir);
    say(out, "directory", "'%s' is on %s (%s)", dir, storage.type,
        storage.shared ? "shared between hosts" : "not known to be shared between hosts");
    if (storage.free_bytes >= 0 && storage.free_inodes >= 0)
        say(out, "", "%s and %s inodes are free", show_bytes(storage.free_bytes).text,
            show_count(storage.free_inodes).text);
    else if (storage.free_bytes >= 0)
        say(out, "", "%s is free", show_bytes(storage.free_bytes).text);
    if (storage.in_memory)
        say(out, "", "it is kept in memory, so results use memory and will not outlive the host");
    if (!storage.writable)
        say(out, "", "problem: it cannot be written; choose another with -d");
    if (shortage != SHORT_OF_NOTHING)
        say(out, "", "problem: it is out of %s", fs_shortage_name(shortage));

    AUTO(error_clear) struct error unfit = {0};
    if (!fs_check(dir, out->spec->on != ON_LOCAL, &unfit))
        say_error(out, &unfit);

    emit_object(&out->json, "dir");
    emit_string(&out->json, "problem", unfit.what);
    emit_string(&out->json, "path", dir);
    emit_string(&out->json, "file_system", storage.type);
    emit_bool(&out->json, "shared", storage.shared);
    emit_bool(&out->json, "writable", storage.writable);
    emit_count(&out->json, "free_bytes", storage.free_bytes);
    emit_count(&out->json, "free_inodes", storage.free_inodes);
    emit_string(&out->json, "out_of", shortage ? fs_shortage_name(shortage) : NULL);
    emit_object_end(&out->json);
}

/* What the job's own cgroup shows outranks the scheduler's settings. */
static void say_job_memory(struct findings *out, const struct trial_job *trial,
                           const struct request *charge)
{
    AUTO(site_free) struct site site = {0};
    AUTO(site_limits_free) struct site_limits limits = {0};
    AUTO(error_clear) struct error ignored = {0};
    const struct scheduler_ops *ops = scheduler_find(out->spec->on);
    struct scheduler scheduler;
    if (scheduler_open_for(&scheduler, out->spec, &ignored))
        ops->describe(&scheduler, out->spec, &site, &limits, &ignored);
    int64_t limit = json_int(json_get(trial->report, "cgroup_mem"), 0);
    const char *how =
        limit > 0 && limit <= 2 * charge->mem_bytes ? "cgroup" : limits.memory_enforcement;
    if (str_equal(how, "cgroup"))
        say(out, "", "memory: the kernel holds each job to its request, by a cgroup");
    else if (str_equal(how, "polling"))
        say(out, "", "memory: %s samples each job, and ends one that is over its request",
            ops->title);
    else
        say(out, "", "memory: %s, so snug itself enforces --mem",
            how ? "the site does not enforce it" : "the job had no cgroup limit");
    emit_string(&out->json, "memory_enforcement", how);
}

static void say_job_tmpdir(struct findings *out, const struct json *report)
{
    const char *path = json_string(json_get(report, "tmpdir")),
               *problem = json_string(json_get(report, "tmpdir_problem"));
    if (problem)
        say(out, "", "problem: $TMPDIR is '%s', and %s; set another in --setup", path, problem);
    else
        say(out, "", "$TMPDIR is '%s', with %s free%s", path,
            show_bytes(json_int(json_get(report, "tmpdir_free_bytes"), 0)).text,
            json_is_true(json_get(report, "tmpdir_in_memory"))
                ? "; it is in memory, so its files count against --mem"
                : "");
    out->failed |= problem != NULL;
}

static void say_trial(struct findings *out, const struct trial_job *trial)
{
    const struct json *report = trial->report;
    struct request charge = site_charge(trial->tier, &trial->request);
    charge.cpus = (int32_t)json_int(json_get(report, "cpus"), charge.cpus);
    int64_t nodes = json_int(json_get(report, "nodes"), 1);
    say(out, "", "%s ran on %s (%s), in tier '%s'", trial->job_id,
        json_string(json_get(report, "host")), json_string(json_get(report, "arch")),
        trial->tier->name);
    say(out, "", "the node sees the run directory and the working directory");
    if (trial->own_program)
        say(out, "",
            "it cannot run a copy of snug from there (noexec, or another architecture), so jobs "
            "run %s",
            trial->own_program);
    else
        say(out, "", "it can run a copy of snug from there");
    say_job_tmpdir(out, report);
    say_job_memory(out, trial, &charge);
    say(out, "", "charged: for 1 core and %s, it held %d core%s and %s on %s%s",
        show_bytes(trial->request.mem_bytes).text, charge.cpus, plural(charge.cpus),
        show_bytes(charge.mem_bytes).text, nodes > 1 ? "each of several nodes" : "one node",
        trial->tier->whole_node ? ": jobs get whole nodes here" : "");
    emit_string(&out->json, "tier", trial->tier->name);
    emit_string(&out->json, "program", trial->own_program);
    emit_int(&out->json, "charged_cpus", charge.cpus * nodes);
    emit_int(&out->json, "charged_mem", charge.mem_bytes * nodes);
    emit_raw(&out->json, "node", json_source(report));
}

static void check_job(struct findings *out)
{
    AUTO(site_free) struct site site = {0};
    AUTO(trial_job_free) struct trial_job trial = {0};
    AUTO(error_clear) struct error problem = {0};
    if (!out->submits) {
        if (out->spec->on != ON_LOCAL)
            say(out, "job", "add --submit to see, with one tiny job, what the nodes find");
        return;
    }
    bool ran = sites_find(out->spec, false, &site, &problem) &&
               trial_job_run(out->spec, &site, &trial, &problem);
    emit_object(&out->json, "job");
    emit_string(&out->json, "id", trial.job_id);
    emit_string(&out->json, "problem", problem.what);
    say(out, "job", "%s", ran ? "one tiny job was submitted" : "one tiny job did not work");
    if (ran)
        say_trial(out, &trial);
    else
        say_error(out, &problem);
    out->failed |= !ran;
    emit_object_end(&out->json);
}

/* In the order printed. A new topic is one function and one entry. */
static void (*const checks[])(struct findings *out) = {
    check_limits,    check_machine,   check_gpus, check_scheduler,
    check_site_file, check_directory, check_job,
};

static int run(const struct invocation *call, struct error *err)
{
    if (call->flags.submit && call->spec.on == ON_LOCAL) {
        error_hint(err, "add " SCHEDULER_FLAGS);
        error_write_what(err, "--submit needs a scheduler");
        return EXIT_REFUSED;
    }
    struct findings findings = {.spec = &call->spec, .submits = call->flags.submit};
    emit_object(&findings.json, NULL);
    for (size_t i = 0; i < ARRAY_LEN(checks); i++)
        checks[i](&findings);
    emit_object_end(&findings.json);
    strbuf_putc(&findings.json, '\n');
    fputs(strbuf_text(call->flags.json ? &findings.json : &findings.text), stdout);
    strbuf_free(&findings.text);
    strbuf_free(&findings.json);
    return findings.failed ? EXIT_SOME_FAILED : EXIT_ALL_OK;
}

const struct subcommand command_doctor = {
    .name = "doctor",
    .rank = 130,
    .summary = "say what works here: memory limits, cores, GPUs, scheduler, file system",
    .usage = "[OPTIONS]",
    .examples = "snug doctor\nsnug doctor --on slurm -d /scratch/me/snug-run\nsnug doctor --on "
                "slurm --submit",
    .run = run,
};
