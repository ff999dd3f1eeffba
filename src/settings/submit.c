#include "settings/submit.h"

#define ONE_HOST "a task runs on one host: use --cpus for its cores"
#define ARRAYS "snug makes the arrays itself: -j limits them, and --pack fills each job"

#define NAMES "snug finds its jobs by their names: name the campaign with --name"
#define LOGS "snug keeps each task's output: see 'snug cat'"
#define LIFE "leave it out: snug submits the jobs, waits for them and retries them itself"

struct owned {
    const char *name;
    char letter;
    const char *instead;
};

static const struct owned sbatch_options[] = {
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
    {"nodes", 'N', ONE_HOST},
    {"ntasks", 'n', ONE_HOST},
    {"ntasks-per-node", 0, ONE_HOST},
    {"array", 'a', ARRAYS},
    {"partition", 'p', "use --partition"},
    {"clusters", 'M', "set SLURM_CLUSTERS, so that every Slurm command asks the same cluster"},
    {"job-name", 'J', NAMES},
    {"output", 'o', LOGS},
    {"error", 'e', LOGS},
    {"chdir", 'D', "start snug in that directory"},
    {"signal", 0, "use --warn"},
    {"requeue", 0, LIFE},
    {"wait", 'W', LIFE},
    {"test-only", 0, "use 'snug plan --script'"},
    {"wrap", 0, "put the command after --, and what prepares it in --setup"},
};

static const struct owned qsub_options[] = {
    {NULL, 'J', ARRAYS}, {NULL, 'q', "use --queue"}, {NULL, 'N', NAMES},
    {NULL, 'o', LOGS},   {NULL, 'e', LOGS},          {NULL, 'j', LOGS},
    {NULL, 'I', LIFE},   {NULL, 'z', LIFE},          {NULL, 'r', LIFE},
};

static const struct owned pbs_resources[] = {
    {"select", 0, "use --mem, --cpus and --gpus, and --select KEY=VALUE for the rest"},
    {"mem", 0, "use --mem"},
    {"walltime", 0, "use --time"},
    {"ncpus", 0, "use --cpus"},
    {"ngpus", 0, "use --gpus"},
    {"nodes", 0, ONE_HOST},
};

/* sbatch also takes any unambiguous beginning of a long option. */
static const char *sbatch_conflict(const char *arg, const char *next)
{
    size_t length = strcspn(arg, "= ");
    if (length == strlen("--gres") && str_starts(arg, "--gres"))
        return strstr(arg[length] ? arg : next, "gpu") ? "use --gpus, and a tier's gpu_type" : NULL;
    for (size_t i = 0; i < ARRAY_LEN(sbatch_options); i++) {
        const struct owned *option = &sbatch_options[i];
        if (str_starts(arg, "--") ? length > 4 && !strncmp(arg + 2, option->name, length - 2)
                                  : arg[0] == '-' && arg[1] && arg[1] == option->letter)
            return option->instead;
    }
    return NULL;
}

static const char *resource_conflict(const char *name, size_t length)
{
    for (size_t i = 0; i < ARRAY_LEN(pbs_resources); i++)
        if (strlen(pbs_resources[i].name) == length && str_starts(name, pbs_resources[i].name))
            return pbs_resources[i].instead;
    return NULL;
}

static const char *qsub_conflict(const char *arg, const char *next)
{
    for (size_t i = 0; arg[0] == '-' && i < ARRAY_LEN(qsub_options); i++)
        if (arg[1] == qsub_options[i].letter)
            return qsub_options[i].instead;
    if (!str_starts(arg, "-l"))
        return NULL;
    const char *instead = NULL;
    for (const char *list = arg[2] ? arg + 2 : next; *list && !instead;) {
        list += strspn(list, ", ");
        instead = resource_conflict(list, strcspn(list, "=,"));
        list += strcspn(list, ",");
    }
    return instead;
}

bool submit_check_args(const struct strvec *args, enum backend on, struct error *err)
{
    if (args->count && args->items[0][0] != '-') {
        error_hint(err, "write the option with its dashes, as in --submit-arg=--qos=long");
        return error_set(err, "--submit-arg '%s' is not an option", args->items[0]);
    }
    for (size_t i = 0; i < args->count; i++) {
        const char *arg = args->items[i], *next = i + 1 < args->count ? args->items[i + 1] : "";
        const char *instead = on == ON_SLURM ? NULL : qsub_conflict(arg, next);
        if (!instead && (on == ON_SLURM || str_starts(arg, "--")))
            instead = sbatch_conflict(arg, next);
        if (instead) {
            error_hint(err, "%s", instead);
            return error_set(err, "--submit-arg '%s' sets what snug sets for each job", arg);
        }
    }
    return true;
}

bool submit_check_select(const char *key, const char *text, struct error *err)
{
    const char *instead = resource_conflict(key, strlen(key));
    if (instead) {
        error_hint(err, "%s", instead);
        return error_set(err, "snug sets '%s' itself for each job", key);
    }
    if (!*key || !*text || strpbrk(key, ":+,= \t\r\n") || strpbrk(text, ":+\r\n")) {
        error_hint(err, "give each KEY=VALUE on its own, without ':' or '+'");
        return error_set(err, "'%s=%s' is not one resource of a chunk", key, text);
    }
    return true;
}
