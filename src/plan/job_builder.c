#include "plan/job_builder.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "command/task_ids.h"
#include "host/launchers.h"
#include "input/cuts.h"
#include "input/list.h"
#include "os/file.h"
#include "plan/identity.h"
#include "plan/upstream.h"
#include "policy/pack.h"
#include "store/rundir.h"

struct job_builder {
    struct job_setup setup;
    struct job_def def;
    struct env_key env_key;
    struct cuts *cuts; /* NULL unless it cut the inputs itself */
};

struct job_builder *job_builder_new(const struct job_setup *setup)
{
    struct job_builder *self = xmalloc(sizeof *self);
    *self = (struct job_builder){
        *setup, .def = {setup->spec, setup->site, setup->reserve, .job_tier = setup->job_tier}};
    return self;
}

const struct job_def *job_builder_def(const struct job_builder *self)
{
    return &self->def;
}

struct tasklist *job_builder_tasks(struct job_builder *self)
{
    return &self->def.tasks;
}

void job_builder_set_caps(struct job_builder *self, const struct caps *caps)
{
    self->def.caps = *caps;
}

void job_builder_save_caches(struct job_builder *self)
{
    fact_cache_save(self->def.fact_cache);
    if (self->cuts)
        cuts_save(self->cuts);
}

static char *cache_path(const struct job_def *def, const char *name)
{
    return str_printf("%s/%s/%s", def->spec->dir, def->spec->name, name);
}

static void open_spool(struct job_def *def)
{
    AUTO(str_free) char *dir = cache_path(def, "pieces");
    def->spool = def->spool ?: piece_spool_new(dir);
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

/* How the image is needed. A plan starts no task, but it does run probes and a new --check. */
static enum container_use container_use_of(const struct job_setup *setup)
{
    const struct spec *spec = setup->spec;
    if (setup->in_job)
        return CONTAINER_STORED;
    bool runs = setup->will_run || spec->command_as_given || spec->probes.count || spec->check;
    return runs ? CONTAINER_LATEST : CONTAINER_PLANNED;
}

bool job_builder_compile(struct job_builder *self, const struct ledger *ledger, struct error *err)
{
    struct job_def *def = &self->def;
    const struct spec *spec = def->spec;
    def->caps =
        caps_merge(&spec->caps, ledger_latest(ledger) ? &ledger_latest(ledger)->caps : NULL);
    def->tasks.run_dir = spec->dir;
    def->reserve.mem_bytes += pack_coordinator_bytes(spec, def->tasks.count);
    open_spool(def);
    struct sizer_setup setup = {spec, &def->tasks.columns, def->site, def->caps, def->reserve};
    if (!(def->sizer = sizer_open(&setup, err)) ||
        !container_open(&def->container, spec, container_use_of(&self->setup), err) ||
        !(def->command = compile_command(def, err)) ||
        !(def->named_files = named_files_compile(spec, &def->tasks, def->command, err)) ||
        !(def->diagnoser = diagnoser_new(self->setup.rules, err)) ||
        (spec->env.count && !env_key_read(ledger_rundir(ledger), &self->env_key, err)))
        return false;
    identity_take_env(def, ledger, &self->env_key);
    def->fact_cache = fact_cache_open(spec, &def->identity, &def->tasks, def->sizer, def->container,
                                      piece_spool_dir(def->spool), err);
    if (!def->fact_cache)
        return false;
    def->expander = expander_new(def->command, def->container);
    def->facts = fact_cache_facts(def->fact_cache);
    identity_take(def);
    def->starts_steps = launchers_named_in(command_text(def->command));
    return true;
}

bool job_builder_store_env_key(struct job_builder *self, const struct ledger *ledger,
                               struct error *err)
{
    if (!self->def.spec->env.count)
        return true;
    if (!env_key_store(ledger_rundir(ledger), &self->env_key, err))
        return false;
    identity_take_env(&self->def, ledger, &self->env_key);
    identity_take(&self->def);
    return true;
}

/* Makes the terminal our standard input. A debugger needs the terminal, also when a pipe brought
 * the inputs. */
static void regain_terminal(void)
{
    AUTO(fd_close) int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
    if (terminal >= 0)
        dup2(terminal, STDIN_FILENO);
}

/* Replaces each input by its pieces. A run of only some tasks would spool many pieces in vain, so
 * it spools its own later. */
static bool cut_into_pieces(struct job_builder *self, struct error *err)
{
    struct job_def *def = &self->def;
    const struct spec *spec = def->spec;
    AUTO(str_free) char *cache = cache_path(def, CUTS_CACHE_NAME);
    bool runs_all = self->setup.will_run && !spec->only.count && spec->shard.count <= 1;
    open_spool(def);
    self->cuts = cuts_open(cache, ".");
    struct cutter_options options = {spec->chunk, spec->table_columns,
                                     runs_all ? def->spool : NULL};
    return cuts_apply(self->cuts, &options, &def->tasks, err);
}

static bool list_gathers(struct job_def *def, struct error *err)
{
    const struct tasklist *tasks = gather_tasks(def->gather);
    strvec_extend(&def->tasks.columns, &tasks->columns);
    for (size_t i = 0; i < tasks->count; i++)
        tasklist_add(&def->tasks, &tasks->items[i]);
    return list_check_only(def->spec, &def->tasks, err);
}

bool job_builder_open_gather(struct job_builder *self, struct error *err)
{
    struct job_def *def = &self->def;
    return !def->spec->gather.count || def->gather ||
           (def->gather = upstream_gather(def->spec, err));
}

bool job_builder_list(struct job_builder *self, struct error *err)
{
    struct job_def *def = &self->def;
    const struct spec *spec = def->spec;
    if (spec->gather.count)
        return job_builder_open_gather(self, err) && list_gathers(def, err);
    def->listed_s = clock_wall_s();
    if (!list_tasks(spec, rundir_owns, &def->tasks, err) || !task_ids_apply(spec, &def->tasks, err))
        return false;
    if (spec->jobs == 0 && list_reads_stdin(spec))
        regain_terminal();
    return (!piece_size_is_set(spec->chunk) || cut_into_pieces(self, err)) &&
           list_check_only(spec, &def->tasks, err);
}

void job_builder_free(struct job_builder **builder)
{
    struct job_builder *self = STEAL(*builder);
    if (!self)
        return;
    struct job_def *def = &self->def;
    pairs_free(&def->identity);
    gather_close(def->gather);
    fact_cache_close(def->fact_cache);
    cuts_close(self->cuts);
    piece_spool_free(def->spool);
    diagnoser_free(&def->diagnoser);
    named_files_free(def->named_files);
    expander_free(def->expander);
    command_free(def->command);
    container_free(def->container);
    sizer_close(def->sizer);
    tasklist_free(&def->tasks);
    free(self);
}
