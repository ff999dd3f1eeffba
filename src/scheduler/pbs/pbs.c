#include "scheduler/pbs/pbs.h"

#include <grp.h>
#include <unistd.h>

#include "base/map.h"
#include "scheduler/client.h"
#include "scheduler/parse.h"

enum { IDS_PER_CALL = 500, EXIT_FINISHED = 35, EXIT_UNKNOWN_JOB = 153, EXIT_WRONG_STATE = 168 };

static bool is_likely(const char *path)
{
    (void)path;
    return true;
}

/* Torque and Grid Engine have a qsub too, whose flags and exit codes mean other things. */
static bool check_commands(struct scheduler *scheduler, struct error *err)
{
    AUTO(process_result_free) struct process_result reply = {0};
    client_ask(scheduler, &reply, NULL, "qstat", "--version", NULL);
    AUTO(str_free)
    char *text = str_printf("%s%s", strbuf_text(&reply.out), strbuf_text(&reply.err));
    const char *version = strstr(text, "pbs_version");
    if (version) {
        /* -J 0-9%2 came with OpenPBS 22.05 and PBS Professional 2021.1. */
        int64_t major = parse_number(version + strcspn(version, "0123456789"));
        scheduler->no_throttle = major >= 0 && major % 2000 < 21;
        return true;
    }
    if (*text)
        error_note(err, "qstat --version says: %.*s", (int)MIN(strcspn(text, "\n"), 200), text);
    error_hint(err, "run snug inside your own array job, with --shard INDEX/N");
    if (!strcasestr(text, "version: "))
        return error_set(err, "this qstat is not that of OpenPBS or PBS Professional");
    error_note(err, "its flags and exit codes mean other things than those of OpenPBS and PBS "
                    "Professional");
    return error_set(err, "this cluster runs Torque, which --on pbs does not support");
}

static char *join_id(const char *id, int32_t index)
{
    const char *brackets = strstr(id, "[]");
    return brackets ? str_printf("%.*s[%d]%s", (int)(brackets - id), id, index, brackets + 2)
                    : str_dup(id);
}

/* The id without the server's name, which PBS spells in more than one way. */
static char *canonical_id(const char *id)
{
    return str_ndup(id, strcspn(id, ".@"));
}

/* PBS knows an array only with its brackets, which a shell makes awkward to type. */
static bool read_typed_id(const char *typed, struct strvec *ids)
{
    int digits = (int)strspn(typed, "0123456789");
    if (!digits || strpbrk(typed, ", \n"))
        return false;
    strvec_push(ids, typed);
    if (!strchr(typed, '['))
        strvec_take(ids, str_printf("%.*s[]%s", digits, typed, typed + digits));
    return true;
}

/* A job that has just ended makes qstat fail, but the others are still printed. */
static bool only_lacks_jobs(const struct process_result *reply)
{
    return (reply->status == EXIT_FINISHED || reply->status == EXIT_UNKNOWN_JOB) &&
           !client_said(reply, "cannot connect");
}

static bool ask_jobs(struct scheduler *self, const struct strvec *ids, bool history,
                     struct job_rows *rows, struct error *err)
{
    AUTO(process_result_free) struct process_result reply = {0};
    for (size_t at = 0; at < ids->count; at += IDS_PER_CALL) {
        AUTO(strvec_free) struct strvec argv = {0};
        strvec_split(&argv, history ? "qstat -x -f -w -t" : "qstat -f -w -t", ' ');
        strvec_extend(&argv, &(struct strvec){ids->items + at, MIN(ids->count - at, IDS_PER_CALL)});
        if (!client_run(self, &argv, &reply, err) && !only_lacks_jobs(&reply))
            return false;
        error_clear(err);
        /* With history off, -x exits 0 and shows no job at all, even a live one. */
        if (client_said(&reply, "not configured to maintain job history")) {
            self->no_history = true;
            return true;
        }
        pbs_read_jobs(strbuf_text(&reply.out), rows);
    }
    return true;
}

/* qstat -u prints only a table, with names cut short, so qselect picks the jobs. */
static bool list(struct scheduler *self, struct job_rows *rows, struct error *err)
{
    AUTO(process_result_free) struct process_result reply = {0};
    AUTO(str_free) char *user = client_user();
    if (!client_ask(self, &reply, err, "qselect", "-u", user, NULL))
        return false;
    AUTO(strvec_free) struct strvec ids = {0};
    for (char *rest = reply.out.data, *line; (line = strsep(&rest, "\n"));)
        if (parse_number(line) >= 0)
            strvec_push(&ids, str_trim(line));
    return ask_jobs(self, &ids, false, rows, err);
}

static bool has_no_job(struct scheduler *self)
{
    AUTO(job_rows_free) struct job_rows rows = {0};
    AUTO(error_clear) struct error ignored = {0};
    return list(self, &rows, &ignored) && !rows.count;
}

/* Whether the refusal is for a resource that one tier adds, and not the user to every job. */
static bool blames_the_tier(const struct job_spec *job, const char *words)
{
    const struct pairs *select = &job->placement->select;
    bool blames = strstr(words, "ngpus") != NULL;
    for (size_t i = 0; i < select->count; i++)
        blames |= strstr(words, select->items[i].name) != NULL;
    return blames && strstr(words, "Unknown resource");
}

/* Appends those of the hosts that are neither down nor offline. A job that names one of those would
 * wait until it is back. */
static void find_hosts_that_are_up(struct scheduler *self, const struct strvec *hosts,
                                   struct strvec *up)
{
    AUTO(process_result_free) struct process_result reply = {0};
    AUTO(map_free) struct map unusable = {0};
    if (!hosts->count || !client_ask(self, &reply, NULL, "pbsnodes", "-l", NULL))
        return;
    for (char *rest = reply.out.data, *line; (line = strsep(&rest, "\n"));)
        map_add(&unusable, strsep(&line, " "), 0);
    for (size_t i = 0; i < hosts->count; i++)
        if (map_get(&unusable, hosts->items[i]) == MAP_MISSING)
            strvec_push(up, hosts->items[i]);
}

static enum submit_result submit(struct scheduler *self, const struct job_spec *wanted, char **id,
                                 struct error *err)
{
    AUTO(strvec_free) struct strvec hosts = {0};
    find_hosts_that_are_up(self, &wanted->placement->hosts, &hosts);
    struct placement placement = *wanted->placement;
    placement.hosts = hosts;
    struct job_spec job = *wanted;
    job.placement = &placement;
    job.throttle = self->no_throttle ? 0 : job.throttle;
    enum submit_result result = client_submit(self, &job, pbs_read_submission, NULL, id, err);
    const char *words = err->notes ? err->notes : "";
    if (result == SUBMIT_REFUSED && blames_the_tier(&job, words))
        return SUBMIT_UNFIT;
    if (result != SUBMIT_FULL || job.count > 1 || !strstr(words, "user") ||
        !strstr(words, "limit on resource") || !has_no_job(self))
        return result;
    /* With nothing else of the user's queued, a job that still exceeds their max_queued_res does
     * so alone. The second try is for jobs that ended just before the listing. */
    error_clear(err);
    result = client_submit(self, &job, pbs_read_submission, NULL, id, err);
    return result == SUBMIT_FULL ? SUBMIT_UNFIT : result;
}

static bool recall(struct scheduler *self, const struct strvec *ids, struct job_rows *rows,
                   struct error *err)
{
    if (!self->no_history && !ask_jobs(self, ids, true, rows, err))
        return false;
    return !self->no_history || ask_jobs(self, ids, false, rows, err);
}

/* One call for each, since qdel skips some subjobs when it is given several. */
static bool cancel(struct scheduler *self, const struct strvec *ids, struct error *err)
{
    AUTO(process_result_free) struct process_result reply = {0};
    for (size_t i = 0; i < ids->count; i++) {
        if (!client_ask(self, &reply, err, "qdel", ids->items[i], NULL) &&
            !only_lacks_jobs(&reply) && reply.status != EXIT_WRONG_STATE)
            return false;
        error_clear(err);
    }
    return true;
}

static void find_groups(struct strvec *names)
{
    int count = MAX(getgroups(0, NULL), 0);
    AUTO(ptr_free) gid_t *ids = xcalloc((size_t)count + 1, sizeof *ids);
    count = MAX(getgroups(count, ids), 0);
    ids[count] = getegid();
    for (int i = 0; i <= count; i++) {
        const struct group *group = getgrgid(ids[i]);
        if (group)
            strvec_push(names, group->gr_name);
    }
}

static bool asks_for_whole_nodes(const struct spec *spec)
{
    AUTO(str_free) char *words = strvec_join(&spec->submit_args, " ");
    const char *place = strstr(words, "place=");
    return place && memmem(place, strcspn(place, " ,"), "excl", 4);
}

static bool describe(struct scheduler *self, const struct spec *spec, struct site *site,
                     struct site_limits *limits, struct error *err)
{
    AUTO(process_result_free) struct process_result server = {0};
    AUTO(process_result_free) struct process_result queues = {0};
    AUTO(process_result_free) struct process_result nodes = {0};
    if (!client_ask(self, &server, err, "qstat", "-Bf", NULL) ||
        !client_ask(self, &queues, err, "qstat", "-Qf", NULL) ||
        !client_ask(self, &nodes, err, "pbsnodes", "-a", NULL))
        return false;
    AUTO(str_free) char *user = client_user();
    struct pbs_answers answers = {strbuf_text(&server.out), strbuf_text(&queues.out),
                                  strbuf_text(&nodes.out),  user,
                                  spec->partition,          {0}};
    find_groups(&answers.groups);
    pbs_read_limits(&answers, limits);
    pbs_read_site(&answers, site);
    strvec_free(&answers.groups);
    for (size_t i = 0; i < site->tier_count; i++)
        site->tiers[i].whole_node |= asks_for_whole_nodes(spec);
    /* With no throttle, -j holds only if no more than that are queued. */
    if (self->no_throttle && spec->caps.jobs > 0 &&
        (!limits->queued_jobs || spec->caps.jobs < limits->queued_jobs))
        limits->queued_jobs = (uint32_t)MIN(spec->caps.jobs, INT32_MAX);
    return true;
}

static const struct variable_rule variables[] = {
    {"PBS_JOB*", VARIABLE_DROP},
    {"PBS_ARRAY*", VARIABLE_DROP},
    {"PBS_O_*", VARIABLE_DROP},
    {"PBS_NODE*", VARIABLE_DROP},
    {"PBS_DPREFIX=*", VARIABLE_DROP},
    {"PBS_ENVIRONMENT=*", VARIABLE_DROP},
    {"NCPUS=*", VARIABLE_DROP_IN_JOB},
    {"BASH_FUNC_*", VARIABLE_DROP_OWN}, /* qsub -V mangles exported functions */
    {0},
};

const struct scheduler_ops pbs_ops = {
    .name = "pbs",
    .title = "PBS",
    .job_title = "the PBS job",
    .queue_noun = "queue",
    .program = "qsub",
    .is_likely = is_likely,
    .check_commands = check_commands,
    .submit_arg_conflict = pbs_submit_arg_conflict,
    .check_select = pbs_check_select,
    .suggest = pbs_suggest,
    .join_id = join_id,
    .split_id = pbs_split_id,
    .canonical_id = canonical_id,
    .read_typed_id = read_typed_id,
    .places_by_select = true,
    .drops_late_dependents = true,
    .variables = variables,
    .advice = pbs_advice,
    .render = pbs_render,
    .submit = submit,
    .list = list,
    .recall = recall,
    .cancel = cancel,
    .describe = describe,
    .index_variables = {"PBS_ARRAY_INDEX", "PBS_ARRAYID"}, /* the second is Torque's */
    .array_example = "qsub -J 0-",
    .enclosing = pbs_enclosing,
    .ask_share = pbs_ask_share,
    .time_left = pbs_time_left,
    .on_each_node = pbs_on_each_node,
};
