/* Writes sbatch's command line. */
#include "base/show.h"
#include "scheduler/parse.h"
#include "scheduler/script.h"
#include "scheduler/slurm/slurm.h"

/* The value of --name=V, --name V, -xV or -x V at words[*at], moving *at to its last word. */
static const char *option_at(const struct strvec *words, size_t *at, const char *name, char letter)
{
    const char *word = words->items[*at], *rest;
    if (name && str_starts(word, "--") && str_starts(word + 2, name)) {
        rest = word + 2 + strlen(name);
        if (*rest && *rest != '=' && *rest != ' ')
            return NULL;
    } else if (letter && word[0] == '-' && word[1] == letter) {
        rest = word + 2;
    } else {
        return NULL;
    }
    if (*rest)
        return rest + (*rest == '=' || *rest == ' ');
    return *at + 1 < words->count ? words->items[++*at] : "";
}

const char *slurm_user_option(const struct spec *spec, const char *name, char letter)
{
    const char *last = NULL;
    for (size_t i = 0; i < spec->submit_args.count; i++) {
        const char *value = option_at(&spec->submit_args, &i, name, letter);
        last = value ? value : last;
    }
    return last;
}

/* One option from snug's value and the user's, either of which may be NULL. */
static void add_merged(struct strvec *argv, const char *name, const char *ours, const char *joint,
                       const char *theirs)
{
    if (ours && theirs)
        strvec_take(argv, str_printf("--%s=%s%s%s", name, ours, joint, theirs));
    else if (ours || theirs)
        strvec_take(argv, str_printf("--%s=%s", name, ours ? ours : theirs));
}

static char *bracketed(const char *constraint, bool needed)
{
    return constraint && needed && strchr(constraint, '|') ? str_printf("(%s)", constraint)
                                                           : str_dup(constraint);
}

static void add_placement(struct strvec *argv, const struct job_spec *job)
{
    const struct placement *place = job->placement;
    add_merged(argv, "partition", place->partition, "", NULL);
    const char *constraint = slurm_user_option(job->spec, "constraint", 'C');
    AUTO(str_free) char *ours = bracketed(place->constraint, constraint != NULL);
    AUTO(str_free) char *theirs = bracketed(constraint, ours != NULL);
    add_merged(argv, "constraint", ours, "&", theirs);
    AUTO(str_free) char *gres = NULL;
    int32_t gpus = job_spec_request(job).gpus;
    if (gpus > 0)
        gres = str_printf("gpu:%s%s%d", place->gpu_type ? place->gpu_type : "",
                          place->gpu_type ? ":" : "", gpus);
    add_merged(argv, "gres", gres, ",", slurm_user_option(job->spec, "gres", 0));
    AUTO(str_free) char *hosts = place->exclude.count ? hostlist_fold(&place->exclude) : NULL;
    add_merged(argv, "exclude", hosts, ",", slurm_user_option(job->spec, "exclude", 'x'));
}

/* Slurm drops a backslash from the path of the log, and then expands nothing in it. */
static bool takes_log_path(const char *path)
{
    return !strchr(path, '\\');
}

static void add_log(struct strvec *argv, const struct job_spec *job)
{
    AUTO(strbuf_free) struct strbuf path = {0};
    for (const char *at = job->log_stem; *at; at++)
        strbuf_add(&path, *at == '%' ? "%%" : at, *at == '%' ? 2 : 1);
    strbuf_puts(&path, job->count > 1 ? ".%a.log" : ".0.log");
    add_merged(argv, "output", takes_log_path(job->log_stem) ? path.data : "/dev/null", "", NULL);
    add_merged(argv, "chdir", job->cwd, "", NULL);
}

static void add_command(struct strvec *argv, const struct job_spec *job)
{
    const struct request asked = job_spec_request(job), *request = &asked;
    strvec_split(argv, "sbatch --parsable --no-requeue --open-mode=append", ' ');
    strvec_take(argv, str_printf("--nodes=%d", job_spec_nodes(job)));
    strvec_take(argv, str_printf("--ntasks=%d", MAX(request->ranks, job_spec_nodes(job))));
    if (request->nodes > 1) /* or one node could get most of the ranks, with the same memory */
        strvec_take(argv, str_printf("--ntasks-per-node=%d", request_node_ranks(request)));
    strvec_take(argv, str_printf("--job-name=%s", job->name));
    AUTO(str_free) char *range = job->count > 1 ? script_index_range(job) : NULL;
    add_merged(argv, "array", range, "", NULL);
    strvec_take(argv, str_printf("--cpus-per-task=%d", request->cpus));
    /* --mem=0 would take the whole node, and --time=0 would wait for ever. */
    if (request->mem_bytes > 0)
        strvec_take(argv,
                    str_printf("--mem=%lldM", (long long)((request->mem_bytes + MIB - 1) / MIB)));
    if (request->time_s > 0)
        strvec_take(argv, str_printf("--time=%lld", (long long)((request->time_s + 59) / 60)));
    add_placement(argv, job);
    add_log(argv, job);
    add_merged(argv, "account", job->spec->account, "", NULL);
    AUTO(str_free) char *after = script_dependency("afterany", job);
    add_merged(argv, "dependency", after, ",", slurm_user_option(job->spec, "dependency", 'd'));
    const struct strvec *words = &job->spec->submit_args;
    for (size_t i = 0; i < words->count; i++) {
        if (job->is_coordinator && str_equal(words->items[i], "--exclusive"))
            continue; /* it runs no task, so it would hold the node idle */
        if (!option_at(words, &i, "constraint", 'C') && !option_at(words, &i, "exclude", 'x') &&
            !option_at(words, &i, "gres", 0) && !option_at(words, &i, "dependency", 'd'))
            script_add_user_word(argv, words->items[i]);
    }
    if (job->delay_s > 0)
        strvec_take(argv, str_printf("--begin=now+%lld", (long long)job->delay_s));
}

/* What mpirun needs to know. Open MPI starts one daemon on each node with srun, and that must get
 * the cores of all the ranks there. Where the ranks do not divide evenly, Slurm reports as many on
 * every node as on the fullest, and mpirun would start them all. */
static void add_mpi_variables(struct strbuf *out, const struct request *request)
{
    int32_t nodes = request->nodes, fuller = request->ranks % nodes, each = request->ranks / nodes;
    strbuf_puts(out, "export OMPI_MCA_plm_slurm_args=\"${OMPI_MCA_plm_slurm_args---whole}\"\n");
    if (fuller)
        strbuf_printf(out, "export SLURM_TASKS_PER_NODE='%d(x%d),%d(x%d)'\n", each + 1, fuller,
                      each, nodes - fuller);
}

void slurm_render(const struct job_spec *job, struct strvec *argv, struct strbuf *input)
{
    AUTO(strbuf_free) struct strbuf preamble = {0};
    if (job->request.ranks && job->request.nodes > 1)
        add_mpi_variables(&preamble, &job->request);
    add_command(argv, job);
    script_write(input, job,
                 &(struct script_style){.index_variable = "SLURM_ARRAY_TASK_ID",
                                        .opens_log = !takes_log_path(job->log_stem),
                                        .preamble = preamble.data});
}

void slurm_suggest(struct strbuf *out, enum resource resource, const struct request *request,
                   int32_t nodes)
{
    long long mib = (request->mem_bytes + MIB - 1) / MIB, minutes = (request->time_s + 59) / 60;
    if (resource == RESOURCE_MEM)
        strbuf_printf(out, "--mem=%lldM%s", (mib + nodes - 1) / nodes,
                      nodes > 1 ? " on each node" : "");
    else
        strbuf_printf(out, "--time=%02lld:%02lld:00", minutes / 60, minutes % 60);
}

/* The options that snug sets itself, and what to do instead of passing each. */
static const struct sbatch_option {
    const char *name;
    char letter;
    const char *instead;
} sbatch_options[] = {
    {"mem", 0, "use --mem"},
    {"mem-per-cpu", 0, "use --mem, as in --mem 'cpus * 2G'"},
    {"mem-per-gpu", 0, "use --mem, as in --mem 'gpus * 16G'"},
    {"time", 't', "use --time"},
    {"time-min", 0, "use --time"},
    {"cpus-per-task", 'c', "use --cpus"},
    {"cpus-per-gpu", 0, "use --cpus, as in --cpus 'gpus * 4'"},
    {"gpus", 'G', "use --gpus"},
    {"gpus-per-node", 0, "use --gpus"},
    {"gpus-per-task", 0, "use --gpus"},
    {"gpus-per-socket", 0, "use --gpus"},
    {"nodes", 'N', INSTEAD_MPI},
    {"ntasks", 'n', INSTEAD_MPI},
    {"ntasks-per-node", 0, INSTEAD_MPI},
    {"array", 'a', INSTEAD_ARRAYS},
    {"partition", 'p', "use --partition"},
    {"clusters", 'M', "set SLURM_CLUSTERS, so that every Slurm command asks the same cluster"},
    {"job-name", 'J', INSTEAD_NAMES},
    {"output", 'o', INSTEAD_LOGS},
    {"error", 'e', INSTEAD_LOGS},
    {"chdir", 'D', "start snug in that directory"},
    {"signal", 0, "use --warn"},
    {"requeue", 0, INSTEAD_LIFE},
    {"wait", 'W', INSTEAD_LIFE},
    {"test-only", 0, "use 'snug plan --script'"},
    {"wrap", 0, "put the command after --, and what prepares it in --setup"},
};

/* sbatch also takes any unambiguous beginning of a long option. */
const char *slurm_submit_arg_conflict(const char *arg, const char *next)
{
    size_t length = strcspn(arg, "= ");
    if (length == strlen("--gres") && str_starts(arg, "--gres"))
        return strstr(arg[length] ? arg : next, "gpu") ? "use --gpus, and a tier's gpu_type" : NULL;
    for (size_t i = 0; i < ARRAY_LEN(sbatch_options); i++) {
        const struct sbatch_option *option = &sbatch_options[i];
        if (str_starts(arg, "--") ? length > 4 && !strncmp(arg + 2, option->name, length - 2)
                                  : arg[0] == '-' && arg[1] && arg[1] == option->letter)
            return option->instead;
    }
    return NULL;
}

bool slurm_check_spec(const struct spec *spec, struct error *err)
{
    if (!spec->project && !spec->select.count)
        return true;
    error_hint(err, spec->project ? "on Slurm, use --account"
                                  : "on Slurm, use --submit-arg=--constraint=FEATURE");
    return error_set(err, "%s is for PBS", spec->project ? "--project" : "--select");
}
