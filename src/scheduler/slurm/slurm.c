#include "scheduler/slurm/slurm.h"

#include <ctype.h>
#include <errno.h>
#include <signal.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "scheduler/client.h"
#include "scheduler/parse.h"

enum { IDS_PER_CALL = 500, FEW_IDS = 4 };

/* A distribution's Slurm package may be installed on a machine that belongs to no cluster. */
static bool is_likely(const char *path)
{
    static const char *const files[] = {"/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf",
                                        "/run/slurm/conf/slurm.conf"};
    bool configured = getenv("SLURM_CONF") || getenv("SLURM_CONF_SERVER");
    for (size_t i = 0; i < ARRAY_LEN(files); i++)
        configured |= access(files[i], F_OK) == 0;
    return configured || !(str_equal(path, "/usr/bin/sbatch") || str_equal(path, "/bin/sbatch"));
}

static char *join_id(const char *id, int32_t index)
{
    return str_printf("%s_%d", id, index);
}

static char *split_id(const char *job_id, int32_t *index)
{
    size_t length = strcspn(job_id, "_");
    *index = job_id[length] ? (int32_t)MIN(parse_number(job_id + length + 1), INT32_MAX) : NO_INDEX;
    return str_ndup(job_id, length);
}

/* A step, such as 66.batch or 66.0, stands for its job. */
static bool read_typed_id(const char *typed, struct strvec *ids)
{
    size_t length = strspn(typed, "0123456789_");
    const char *rest = typed + length;
    bool is_step = str_equal(rest, ".batch") || str_equal(rest, ".extern") ||
                   (*rest == '.' && !rest[1 + strspn(rest + 1, "0123456789")]);
    if (!isdigit((unsigned char)*typed) || (*rest && !is_step && *rest != '+'))
        return false;
    strvec_take(ids, is_step ? str_ndup(typed, length) : str_dup(typed));
    return true;
}

static enum submit_result submit(struct scheduler *self, const struct job_spec *job, char **id,
                                 struct error *err)
{
    return client_submit(self, job, slurm_read_submission, SLURM_RETRYING, id, err);
}

/* Without -a, jobs in hidden partitions are left out; without --federation, those that a sibling
 * cluster has taken. */
static bool list(struct scheduler *self, struct job_rows *rows, struct error *err)
{
    AUTO(process_result_free) struct process_result reply = {0};
    AUTO(str_free) char *user = str_printf("%u", getuid());
    if (!client_ask(self, &reply, err, "squeue", "-a", "--federation", "-h", "-r", "-t", "all",
                    "-u", user, "-o", SLURM_QUEUE_FORMAT, NULL))
        return false;
    slurm_read_queue(strbuf_text(&reply.out), rows);
    return true;
}

/* The option that has sacct ask the cluster that the other commands ask: unlike them, it does not
 * read SLURM_CLUSTERS. The caller frees it. */
static char *sacct_cluster(void)
{
    const char *named = getenv("SLURM_CLUSTERS");
    return named && *named ? str_printf("--clusters=%s", named) : str_dup("--federation");
}

static bool ask_accounts(struct scheduler *self, const struct strvec *ids, struct job_rows *rows,
                         struct error *err)
{
    AUTO(process_result_free) struct process_result reply = {0};
    AUTO(str_free) char *cluster = sacct_cluster();
    for (size_t at = 0; at < ids->count && !self->no_history; at += IDS_PER_CALL) {
        struct strvec some = {ids->items + at, MIN(ids->count - at, IDS_PER_CALL)};
        AUTO(str_free) char *joined = strvec_join(&some, ",");
        if (client_ask(self, &reply, err, "sacct", "-nP", cluster, "--noconvert", "-o",
                       SLURM_ACCOUNT_FIELDS, "-j", joined, NULL))
            slurm_read_accounts(strbuf_text(&reply.out), rows);
        else if (reply.start_errno == ENOENT || client_said(&reply, "storage is disabled"))
            self->no_history = true;
        else
            return false;
    }
    return true;
}

static bool ask_controller(struct scheduler *self, const char *id, struct job_rows *rows,
                           struct error *err)
{
    AUTO(process_result_free) struct process_result reply = {0};
    if (!client_ask(self, &reply, err, "scontrol", "-o", "show", "job", id, NULL))
        return client_said(&reply, "Invalid job id");
    slurm_read_shown(strbuf_text(&reply.out), rows);
    return true;
}

/* A job's end may reach accounting before its start does. */
static bool is_whole(const struct job_row *row)
{
    return row->phase == JOB_ENDED && row->request.cpus > 0;
}

/* Whether accounting has an end for the job, or for every element that it knows of. */
static bool is_settled(const struct job_rows *rows, const char *id)
{
    const char *element = strchr(id, '_');
    bool any = false;
    for (size_t i = 0; i < rows->count; i++) {
        const struct job_row *row = &rows->items[i];
        if (parse_number(row->id) != parse_number(id) ||
            (element && row->index != parse_number(element + 1)))
            continue;
        if (!is_whole(row))
            return false;
        any = true;
    }
    return any;
}

/* The row for the same job and index, or NULL. */
static struct job_row *find_twin(const struct job_rows *rows, const struct job_row *row)
{
    for (size_t i = 0; i < rows->count; i++)
        if (rows->items[i].index == row->index && str_equal(rows->items[i].id, row->id))
            return &rows->items[i];
    return NULL;
}

/* Leaves in `shown` whatever is not kept. Only accounting has the steps, so its row stands if it is
 * whole. */
static void merge_row(struct job_rows *rows, struct job_row *shown)
{
    struct job_row *twin = find_twin(rows, shown);
    /* At first, accounting may know an array only as the plain job that has its id. */
    if (!twin)
        twin = find_twin(rows, &(struct job_row){.id = shown->id, .index = NO_INDEX});
    if (twin && is_whole(twin) && twin->index == shown->index && str_equal(twin->name, shown->name))
        return;
    twin = twin ? twin : job_rows_add(rows);
    struct job_row older = *twin;
    *twin = *shown;
    *shown = older;
}

/* Accounting lags and may be off; the controller is current but forgets within minutes. */
static bool recall(struct scheduler *self, const struct strvec *ids, struct job_rows *rows,
                   struct error *err)
{
    bool answered = ask_accounts(self, ids, rows, err) && !self->no_history;
    AUTO(strvec_free) struct strvec open = {0};
    for (size_t i = 0; i < ids->count; i++) {
        /* Of many elements, ask once for each whole array. */
        const char *id = ids->items[i];
        AUTO(str_free) char *asked = str_ndup(id, strcspn(id, ids->count > FEW_IDS ? "_" : ""));
        if ((ids->count == 1 || !is_settled(rows, id)) && !strvec_has(&open, asked))
            strvec_push(&open, asked);
    }
    for (size_t i = 0; i < open.count; i++) {
        AUTO(job_rows_free) struct job_rows shown = {0};
        error_clear(err);
        if (!ask_controller(self, open.items[i], &shown, err))
            return answered && rows->count > 0;
        for (size_t k = 0; k < shown.count; k++)
            merge_row(rows, &shown.items[k]);
    }
    error_clear(err);
    return true;
}

/* Accounting drops the high bit of an exit status, which the controller knows for a few minutes.
 * After that, a 9 is far more often a shell's word for a kill. */
static void restore_exit(struct job_row *row, const struct job_row *shown)
{
    if (shown && row->exit_code >= 0 && shown->exit_code == row->exit_code + 128) {
        row->exit_code = shown->exit_code;
    } else if (!shown && row->exit_code == SIGKILL) {
        row->exit_code += 128;
        str_set(
            &row->state,
            str_printf("%s, with exit 137 or 9, which accounting does not tell apart", row->state));
    }
}

static void find_logs(struct scheduler *self, const char *id, struct job_rows *rows)
{
    AUTO(job_rows_free) struct job_rows shown = {0};
    AUTO(process_result_free) struct process_result reply = {0};
    AUTO(strvec_free) struct strvec lines = {0};
    AUTO(str_free) char *cluster = sacct_cluster();
    ask_controller(self, id, &shown, NULL);
    if (!self->no_history &&
        client_ask(self, &reply, NULL, "sacct", "-nPX", cluster, "--delimiter=\n", "-o",
                   "WorkDir,SubmitLine", "-j", id, NULL))
        strvec_split(&lines, strbuf_text(&reply.out), '\n');
    for (size_t i = 0; i < rows->count; i++) {
        struct job_row *row = &rows->items[i], *twin = find_twin(&shown, row);
        restore_exit(row, twin);
        if (!row->log_path && twin)
            row->log_path = str_dup(twin->log_path);
        if (!row->log_path && lines.count >= 2)
            row->log_path = slurm_read_log_path(row, lines.items[1], lines.items[0]);
    }
}

static bool cancel(struct scheduler *self, const struct strvec *ids, struct error *err)
{
    AUTO(process_result_free) struct process_result reply = {0};
    for (size_t at = 0; at < ids->count; at += IDS_PER_CALL) {
        AUTO(strvec_free) struct strvec argv = {0};
        strvec_push(&argv, "scancel");
        strvec_extend(&argv, &(struct strvec){ids->items + at, MIN(ids->count - at, IDS_PER_CALL)});
        if (!client_run(self, &argv, &reply, err))
            return false;
    }
    return true;
}

/* The places of what the site's commands printed. */
enum { NODES, PARTITIONS, NODE_DETAILS, CONFIG, USER, QOS, ASSOCIATIONS, REPLIES };

/* Limits may be hidden or absent. They are then learned from refusals. One database may serve
 * several clusters, each with its own associations and default account. */
static void ask_accounting(struct scheduler *self, struct process_result *replies)
{
    const char *config = strbuf_text(&replies[CONFIG].out);
    AUTO(str_free) char *enforced = slurm_read_setting(config, "AccountingStorageEnforce");
    AUTO(str_free) char *cluster = slurm_read_setting(config, "ClusterName");
    if (!str_list_has(enforced, ',', "associations") || !cluster)
        return;
    AUTO(str_free) char *name = client_user();
    AUTO(str_free)
    char *user = str_printf("user=%s", name), *here = str_printf("cluster=%s", cluster);
    if (!client_ask(self, &replies[USER], NULL, "sacctmgr", "-nP", "show", "assoc", "onlydefaults",
                    user, here, "format=Account", NULL))
        return;
    client_ask(self, &replies[QOS], NULL, "sacctmgr", "-nP", "show", "qos",
               "format=" SLURM_QOS_FIELDS, NULL);
    client_ask(self, &replies[ASSOCIATIONS], NULL, "sacctmgr", "-nP", "show", "assoc", user, here,
               "format=" SLURM_ASSOCIATION_FIELDS, NULL);
}

/* One of sbatch's options, from --submit-arg or else from its variable; NULL if it is not set. */
static const char *chosen(const struct spec *spec, const char *name, char letter,
                          const char *variable)
{
    const char *given = slurm_user_option(spec, name, letter), *set = getenv(variable);
    return given ? given : set && *set ? set : NULL;
}

static void read_replies(const struct spec *spec, const struct process_result *replies,
                         struct site *site, struct site_limits *limits)
{
    struct utsname host = {0};
    uname(&host);
    const char *defaults = strbuf_text(&replies[USER].out);
    AUTO(str_free) char *usual = *defaults ? str_ndup(defaults, strcspn(defaults, "\n")) : NULL;
    const char *account =
        spec->account ? spec->account : chosen(spec, "account", 'A', "SBATCH_ACCOUNT");
    struct slurm_answers answers = {
        .nodes = strbuf_text(&replies[NODES].out),
        .node_details = strbuf_text(&replies[NODE_DETAILS].out),
        .partitions = strbuf_text(&replies[PARTITIONS].out),
        .config = strbuf_text(&replies[CONFIG].out),
        .qos = strbuf_text(&replies[QOS].out),
        .associations = strbuf_text(&replies[ASSOCIATIONS].out),
        .account = account ? account : usual,
        .chosen_qos = chosen(spec, "qos", 'q', "SBATCH_QOS"),
        .usual_partitions = chosen(spec, "partition", 'p', "SBATCH_PARTITION"),
        .exclusive = strvec_has(&spec->submit_args, "--exclusive"),
        .reserved = chosen(spec, "reservation", 0, "SBATCH_RESERVATION") != NULL,
        .arch = host.machine,
    };
    slurm_read_site(&answers, spec->partition, site, limits);
}

/* Without -a, scontrol leaves out hidden partitions and those of other groups. */
static bool describe(struct scheduler *self, const struct spec *spec, struct site *site,
                     struct site_limits *limits, struct error *err)
{
    struct process_result replies[REPLIES] = {0};
    bool answered =
        client_ask(self, &replies[NODES], err, "sinfo", "-ahN", "-o", SLURM_NODE_FORMAT, NULL) &&
        client_ask(self, &replies[PARTITIONS], err, "scontrol", spec->partition ? "-ao" : "-o",
                   "show", "partition", NULL);
    if (answered) {
        client_ask(self, &replies[NODE_DETAILS], NULL, "scontrol", "-ao", "show", "node", NULL);
        client_ask(self, &replies[CONFIG], NULL, "scontrol", "show", "config", NULL);
        ask_accounting(self, replies);
        read_replies(spec, replies, site, limits);
    }
    for (size_t i = 0; i < REPLIES; i++)
        process_result_free(&replies[i]);
    return answered;
}

static char *cluster_name(struct scheduler *self)
{
    AUTO(process_result_free) struct process_result reply = {0};
    client_ask(self, &reply, NULL, "scontrol", "show", "config", NULL);
    return slurm_read_setting(strbuf_text(&reply.out), "ClusterName");
}

/* A job inherits its submitter's variables, and the commands read their own as options:
 * SQUEUE_STATES hides jobs, and SBATCH_ARRAY_INX makes an array of a plain job. Other SLURM_*
 * variables are the user's own, such as SLURM_MPI_TYPE, unless an enclosing job may have set them.
 * From 25.05, SLURM_SACK_* locate authentication. */
static const struct variable_rule variables[] = {
    {"SLURM_CONF*=*", VARIABLE_KEEP},
    {"SLURM_CLUSTERS=*", VARIABLE_KEEP},
    {"SLURM_JWT=*", VARIABLE_KEEP},
    {"SLURM_SACK_*", VARIABLE_KEEP},
    {"SLURM_MPI_TYPE=*", VARIABLE_KEEP},
    {"SLURM_HINT=*", VARIABLE_KEEP},
    {"SBATCH_ACCOUNT=*", VARIABLE_KEEP},
    {"SBATCH_QOS=*", VARIABLE_KEEP},
    {"SBATCH_RESERVATION=*", VARIABLE_KEEP},
    {"SBATCH_WCKEY=*", VARIABLE_KEEP},
    {"SLURM_JOB*", VARIABLE_DROP},
    {"SLURM_ARRAY_*", VARIABLE_DROP},
    {"SLURM_STEP*", VARIABLE_DROP},
    {"SLURM_MEM_PER_*", VARIABLE_DROP},
    {"SLURM_EXIT_*", VARIABLE_DROP},
    {"SLURM_TIME_FORMAT=*", VARIABLE_DROP},
    {"SLURM_BITSTR_LEN=*", VARIABLE_DROP},
    {"SLURM_*", VARIABLE_DROP_IN_JOB},
    {"SLURMD_*", VARIABLE_DROP},
    {"SBATCH_*", VARIABLE_DROP},
    {"SQUEUE_*", VARIABLE_DROP},
    {"SCANCEL_*", VARIABLE_DROP},
    {"SACCT_*", VARIABLE_DROP},
    {"SINFO_*", VARIABLE_DROP},
    {"SCONTROL_*", VARIABLE_DROP},
    {0},
};

const struct scheduler_ops slurm_ops = {
    .name = "slurm",
    .title = "Slurm",
    .job_title = "the Slurm job",
    .queue_noun = "partition",
    .program = "sbatch",
    .is_likely = is_likely,
    .check_spec = slurm_check_spec,
    .submit_arg_conflict = slurm_submit_arg_conflict,
    .suggest = slurm_suggest,
    .join_id = join_id,
    .split_id = split_id,
    .read_typed_id = read_typed_id,
    .takes_several_partitions = true,
    .excludes_nodes = true,
    .variables = variables,
    /* Without the first, long lists of array indices are cut short with no mark. */
    .query_variables = {"SLURM_BITSTR_LEN=0", "SLURM_TIME_FORMAT=%s"},
    .advice = slurm_advice,
    .render = slurm_render,
    .submit = submit,
    .list = list,
    .recall = recall,
    .find_logs = find_logs,
    .cancel = cancel,
    .describe = describe,
    .cluster_name = cluster_name,
    .index_variables = {"SLURM_ARRAY_TASK_ID"},
    .array_example = "sbatch --array=0-",
    .enclosing = slurm_enclosing,
    .is_job_cgroup = slurm_is_job_cgroup,
    .time_left = slurm_time_left,
    .on_each_node = slurm_on_each_node,
    .where_warned = slurm_where_warned,
};
