#include "plan/job_def.h"

#include <fcntl.h>
#include <unistd.h>

#include "command/task_ids.h"
#include "host/launchers.h"
#include "input/list.h"
#include "os/file.h"
#include "plan/identity.h"
#include "plan/upstream.h"
#include "policy/pack.h"
#include "store/rundir.h"

static const char measures_cache[] = "measures.cache", probes_cache[] = "probes.cache";

static char *cache_path(const struct job_def *def, const char *name)
{
    return str_printf("%s/%s/%s", def->spec->dir, def->spec->name, name);
}

static void open_spool(struct job_def *def)
{
    AUTO(str_free) char *dir = cache_path(def, "pieces");
    def->spool = def->spool ?: piece_spool_new(dir);
}

static bool get_measure(void *context, const char *path, struct measure what, double *value,
                        struct error *err)
{
    const struct job_def *def = context;
    return measurer_get(def->measurer, path, what, value, err);
}

static bool get_probe(void *context, const struct task *task, const char *name, const char **text,
                      struct error *err)
{
    const struct job_def *def = context;
    return prober_get(def->prober, task, name, text, err);
}

static bool open_facts(struct job_def *def, struct error *err)
{
    size_t count = 0;
    const struct measure *wanted = sizer_measures(def->sizer, &count);
    def->facts = (struct facts){get_measure, get_probe, def};
    def->measurer = measurer_new(&def->tasks, piece_spool_dir(def->spool));
    for (size_t i = 0; i < count; i++)
        if (!measurer_want(def->measurer, wanted[i], err))
            return false;
    def->prober =
        prober_open(def->spec, &def->tasks, def->container, piece_spool_dir(def->spool), err);
    return def->prober != NULL;
}

void job_def_load_caches(struct job_def *def)
{
    if (def->caches_loaded)
        return;
    AUTO(str_free) char *measures = cache_path(def, measures_cache);
    AUTO(str_free) char *probes = cache_path(def, probes_cache);
    measurer_load(def->measurer, measures);
    prober_load(def->prober, probes);
    def->caches_loaded = true;
}

void job_def_save_caches(struct job_def *def)
{
    AUTO(error_clear) struct error ignored = {0};
    AUTO(str_free) char *measures = cache_path(def, measures_cache);
    AUTO(str_free) char *probes = cache_path(def, probes_cache);
    measurer_save(def->measurer, measures, &ignored);
    prober_save(def->prober, probes, &ignored);
    if (def->cuts)
        cuts_save(def->cuts);
}

static struct command *compile_command(const struct job_def *def, struct error *err)
{
    AUTO(strvec_free) struct strvec from_input = {0};
    AUTO(strvec_free) struct strvec of_members = {0};
    sizer_names_from_input(def->sizer, &from_input);
    sizer_names_of_members(def->sizer, &of_members);
    struct command_names names = {sizer_names(def->sizer), &from_input, &of_members};
    return command_compile(def->spec, &def->tasks, &names, def->container, err);
}

/* A plan starts no task, but it does run probes and a new --check. */
static enum container_use container_use_of(const struct job_def *def)
{
    const struct spec *spec = def->spec;
    if (def->in_job)
        return CONTAINER_STORED;
    bool runs = def->will_run || spec->command_as_given || spec->probes.count || spec->check;
    return runs ? CONTAINER_LATEST : CONTAINER_PLANNED;
}

bool job_def_compile(struct job_def *def, const struct caps *recorded, struct error *err)
{
    const struct spec *spec = def->spec;
    def->caps = caps_merge(&spec->caps, recorded);
    def->tasks.run_dir = spec->dir;
    def->reserve.mem_bytes += pack_coordinator_bytes(spec, def->tasks.count);
    open_spool(def);
    struct sizer_setup setup = {spec, &def->tasks.columns, def->site, def->caps, def->reserve};
    if (!(def->sizer = sizer_open(&setup, err)) ||
        !container_open(&def->container, spec, container_use_of(def), err) ||
        !(def->command = compile_command(def, err)) ||
        !(def->named_files = named_files_compile(spec, &def->tasks, def->command, err)) ||
        !(def->diagnoser = diagnoser_new(def->rules, err)) || !open_facts(def, err))
        return false;
    identity_take(def);
    def->starts_steps = launchers_named_in(command_text(def->command));
    return true;
}

/* A debugger needs the terminal, also when a pipe brought the inputs. */
static void regain_terminal(void)
{
    AUTO(fd_close) int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
    if (terminal >= 0)
        dup2(terminal, STDIN_FILENO);
}

/* A run of only some tasks would spool many pieces in vain, so it spools its own later. */
static bool cut_into_pieces(struct job_def *def, struct error *err)
{
    const struct spec *spec = def->spec;
    AUTO(str_free) char *cache = cache_path(def, CUTS_CACHE_NAME);
    bool runs_all = def->will_run && !spec->only.count && spec->shard.count <= 1;
    open_spool(def);
    def->cuts = cuts_open(cache, ".");
    struct cutter_options options = {spec->chunk, spec->table_columns,
                                     runs_all ? def->spool : NULL};
    return cuts_apply(def->cuts, &options, &def->tasks, err);
}

static bool list_gathers(struct job_def *def, struct error *err)
{
    if (!(def->gather = upstream_gather(def->spec, err)))
        return false;
    const struct tasklist *tasks = gather_tasks(def->gather);
    strvec_extend(&def->tasks.columns, &tasks->columns);
    for (size_t i = 0; i < tasks->count; i++)
        tasklist_add(&def->tasks, &tasks->items[i]);
    return list_check_only(def->spec, &def->tasks, err);
}

bool job_def_list(struct job_def *def, struct error *err)
{
    const struct spec *spec = def->spec;
    if (spec->gather.count)
        return list_gathers(def, err);
    if (!list_tasks(spec, rundir_owns, &def->tasks, err) || !task_ids_apply(spec, &def->tasks, err))
        return false;
    if (spec->jobs == 0 && list_reads_stdin(spec))
        regain_terminal();
    return (!piece_size_is_set(spec->chunk) || cut_into_pieces(def, err)) &&
           list_check_only(spec, &def->tasks, err);
}

void job_def_free(struct job_def *def)
{
    pairs_free(&def->identity);
    gather_close(def->gather);
    prober_close(def->prober);
    measurer_free(&def->measurer);
    cuts_close(def->cuts);
    piece_spool_free(def->spool);
    diagnoser_free(&def->diagnoser);
    named_files_free(def->named_files);
    command_free(def->command);
    container_free(def->container);
    sizer_close(def->sizer);
    tasklist_free(&def->tasks);
    *def = (struct job_def){0};
}

bool job_def_passes_mem(const struct job_def *def)
{
    return command_uses(def->command, "mem") || command_uses(def->command, "mem_mb") ||
           command_uses(def->command, "mem_gb") || (sizer_moves(def->sizer, "mem") & MOVES_COMMAND);
}

bool job_def_needs_own_job(const struct job_def *def, const struct request *request)
{
    return request->ranks || def->starts_steps;
}

bool job_def_selects(const struct job_def *def, const struct task *task)
{
    return shard_holds(def->spec->shard, task->id) && list_selects(def->spec, task);
}

bool job_def_names(const struct job_def *def, const struct task *task,
                   const struct request *request, const struct pairs *shrunk, struct pairs *names)
{
    AUTO(sizing_free) struct sizing sizing = {0};
    AUTO(error_clear) struct error ignored = {0};
    struct sizer_query query = {.task = task,
                                .facts = &def->facts,
                                .request = request,
                                .predict_device = true,
                                .shrunk = shrunk};
    bool whole =
        !sizer_names(def->sizer)->count || sizer_evaluate(def->sizer, &query, &sizing, &ignored);
    for (size_t i = 0; whole && i < sizing.value_count; i++)
        if (sizing.values[i].text)
            pairs_set(names, sizing.values[i].name, sizing.values[i].text);
    return whole;
}

struct recovery job_def_recovery(const struct job_def *def)
{
    return (struct recovery){
        .spec = def->spec,
        .caps = &def->caps,
        .site = def->site,
        .reserve = {.mem_bytes = def->reserve.mem_bytes, .time_s = def->reserve.time_s},
        .command_hash = def->command_hash,
        .program_hash = def->program_hash,
        .program_text = command_text(def->command),
        .command_gets_mem = job_def_passes_mem(def),
        .first_run = UINT32_MAX,
    };
}
