/* Writes qsub's command line. */
#include <ctype.h>
#include <sys/stat.h>
#include <time.h>

#include "base/show.h"
#include "base/text.h"
#include "scheduler/pbs/pbs.h"
#include "scheduler/script.h"

/* PBS reads a colon in the log's path as a host's name, and may hand the path to a shell when it
 * copies the file. */
static bool takes_log_path(const char *path)
{
    while (*path && (isalnum((unsigned char)*path) || strchr("/._-+", *path)))
        path++;
    return !*path;
}

static void add_pair(struct strvec *argv, const char *flag, char *owned)
{
    if (owned) {
        strvec_push(argv, flag);
        strvec_take(argv, owned);
    }
}

/* Appends `count` chunks of `ranks` ranks each. */
static void add_chunks(struct strbuf *out, int32_t count, int32_t ranks,
                       const struct request *request, const struct pairs *extra)
{
    strbuf_printf(out, "%d:ncpus=%lld", count, (long long)request->cpus * ranks);
    if (request->ranks)
        strbuf_printf(out, ":mpiprocs=%d:ompthreads=%d", ranks, request->cpus);
    if (request->mem_bytes > 0)
        strbuf_printf(out, ":mem=%lldmb", (long long)((request->mem_bytes + MIB - 1) / MIB));
    if (request->gpus > 0)
        strbuf_printf(out, ":ngpus=%d", request->gpus);
    for (size_t i = 0; i < extra->count; i++)
        strbuf_printf(out, ":%s=%s", extra->items[i].name, extra->items[i].value);
}

/* Each chunk names a host of its own, if the placement has enough of them. Two chunks that name
 * the same host could never be scattered. */
static char *select_statement(const struct job_spec *job)
{
    const struct placement *place = job->placement;
    struct request request = job_spec_request(job);
    int32_t nodes = job_spec_nodes(job), ranks = MAX(request.ranks, nodes), fuller = ranks % nodes;
    bool names_hosts = place->hosts.count >= (size_t)nodes;
    struct strbuf out = {0};
    for (int32_t node = 0, alike; node < nodes; node += alike) {
        AUTO(pairs_free) struct pairs extra = {0};
        for (size_t i = 0; i < place->select.count; i++)
            pairs_set(&extra, place->select.items[i].name, place->select.items[i].value);
        if (names_hosts)
            pairs_set(&extra, "host", place->hosts.items[node]);
        for (size_t i = 0; i < job->spec->select.count; i++)
            pairs_set(&extra, job->spec->select.items[i].name, job->spec->select.items[i].text);
        alike = names_hosts ? 1 : node < fuller ? fuller : nodes - fuller;
        strbuf_puts(&out, node ? "+" : "select=");
        add_chunks(&out, alike, ranks / nodes + (node < fuller), &request, &extra);
    }
    return strbuf_take(&out);
}

static mode_t current_umask(void)
{
    mode_t mask = umask(022);
    umask(mask);
    return mask;
}

static void add_command(struct strvec *argv, const struct job_spec *job)
{
    /* -f: no copy of qsub stays behind to finish a submission that was given up. */
    strvec_split(argv, "qsub -f -V -j oe -m n", ' ');
    add_pair(argv, "-N", str_dup(job->name));
    if (job->count > 1)
        add_pair(argv, "-J", script_index_range(job));
    else
        add_pair(argv, "-r", str_dup("n")); /* which PBS refuses for an array */
    add_pair(argv, "-l", select_statement(job));
    /* Or chunks may share a node. The user's own -l place comes later, and wins. */
    if (job_spec_nodes(job) > 1)
        add_pair(argv, "-l", str_dup("place=scatter"));
    long long seconds = job_spec_request(job).time_s;
    if (seconds > 0)
        add_pair(argv, "-l",
                 str_printf("walltime=%02lld:%02lld:%02lld", seconds / 3600, seconds / 60 % 60,
                            seconds % 60));
    add_pair(argv, "-q", str_dup(job->placement->partition));
    add_pair(argv, "-A", str_dup(job->spec->account));
    add_pair(argv, "-P", str_dup(job->spec->project));
    add_pair(argv, "-o",
             takes_log_path(job->log_stem)
                 ? str_printf("%s.%s.log", job->log_stem, job->count > 1 ? "^array_index^" : "0")
                 : str_dup("/dev/null"));
    add_pair(argv, "-W", str_printf("umask=%04o", current_umask()));
    add_pair(argv, "-W", script_dependency("depend=afterany", job));
    for (size_t i = 0; i < job->spec->submit_args.count; i++)
        script_add_user_word(argv, job->spec->submit_args.items[i]);
    if (job->delay_s > 0) {
        char when[32];
        struct tm parts;
        strftime(when, sizeof when, "%Y%m%d%H%M.%S",
                 localtime_r(&(time_t){time(NULL) + job->delay_s}, &parts));
        add_pair(argv, "-a", str_dup(when));
    }
}

void pbs_render(const struct job_spec *job, struct strvec *argv, struct strbuf *input)
{
    /* PBS overrides the thread count, so the script restores the user's own. */
    AUTO(strbuf_free) struct strbuf preamble = {0};
    const char *threads = getenv("OMP_NUM_THREADS");
    if (threads && scheduler_enclosing_job().ops != &pbs_ops) {
        strbuf_puts(&preamble, "export OMP_NUM_THREADS=");
        text_add_quoted(&preamble, threads);
        strbuf_putc(&preamble, '\n');
    } else {
        strbuf_puts(&preamble, "unset OMP_NUM_THREADS\n");
    }
    add_command(argv, job);
    script_write(input, job,
                 &(struct script_style){.index_variable = "PBS_ARRAY_INDEX",
                                        .opens_log = !takes_log_path(job->log_stem),
                                        .restores_path = true,
                                        .preamble = preamble.data});
}

void pbs_suggest(struct strbuf *out, enum resource resource, const struct request *request,
                 int32_t nodes)
{
    (void)nodes;
    long long minutes = (request->time_s + 59) / 60;
    if (resource == RESOURCE_MEM)
        strbuf_printf(out, "mem=%lldmb in all", (long long)((request->mem_bytes + MIB - 1) / MIB));
    else
        strbuf_printf(out, "walltime=%02lld:%02lld:00", minutes / 60, minutes % 60);
}

/* The options and resources that snug sets itself, and what to do instead of passing each. */
static const struct {
    char letter;
    const char *instead;
} qsub_options[] = {
    {'J', INSTEAD_ARRAYS}, {'q', "use --queue"}, {'N', INSTEAD_NAMES},
    {'o', INSTEAD_LOGS},   {'e', INSTEAD_LOGS},  {'j', INSTEAD_LOGS},
    {'I', INSTEAD_LIFE},   {'z', INSTEAD_LIFE},  {'r', INSTEAD_LIFE},
};

static const struct {
    const char *name, *instead;
} pbs_resources[] = {
    {"select", "use --mem, --cpus and --gpus, and --select KEY=VALUE for the rest"},
    {"mem", "use --mem"},
    {"walltime", "use --time"},
    {"ncpus", "use --cpus"},
    {"ngpus", "use --gpus"},
    {"nodes", INSTEAD_MPI},
};

static const char *resource_conflict(const char *name, size_t length)
{
    for (size_t i = 0; i < ARRAY_LEN(pbs_resources); i++)
        if (strlen(pbs_resources[i].name) == length && str_starts(name, pbs_resources[i].name))
            return pbs_resources[i].instead;
    return NULL;
}

const char *pbs_submit_arg_conflict(const char *arg, const char *next)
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

bool pbs_check_select(const char *key, const char *text, struct error *err)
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
