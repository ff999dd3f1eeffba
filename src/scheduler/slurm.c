#include <signal.h>

#include "scheduler/slurm.h"

#include <unistd.h>

#include "scheduler/script.h"
#include "scheduler/tool.h"
#include "scheduler/words.h"

enum { IDS_PER_CALL = 500, FEW_IDS = 4 };

static enum submitted submit(struct scheduler *self, const struct order *order, char **id,
                             struct error *err)
{
    return tool_submit(self, order, slurm_read_submission, id, err);
}

/* -a: without it, jobs in hidden partitions are left out. */
static bool list(struct scheduler *self, struct job_rows *rows, struct error *err)
{
    AUTO(reply_free) struct reply reply = {0};
    AUTO(str_free) char *user = str_printf("%u", getuid());
    if (!tool_ask(self, &reply, err, "squeue", "-a", "-h", "-r", "-t", "all", "-u", user, "-o",
                  SLURM_QUEUE_FORMAT, NULL))
        return false;
    slurm_read_queue(strbuf_text(&reply.out), rows);
    return true;
}

static bool ask_accounts(struct scheduler *self, const struct strvec *ids, struct job_rows *rows,
                         struct error *err)
{
    AUTO(reply_free) struct reply reply = {0};
    for (size_t at = 0; at < ids->count && !self->no_history; at += IDS_PER_CALL) {
        struct strvec some = {ids->items + at, MIN(ids->count - at, IDS_PER_CALL)};
        AUTO(str_free) char *joined = strvec_join(&some, ",");
        if (tool_ask(self, &reply, err, "sacct", "-nP", "--noconvert", "-o", SLURM_ACCOUNT_FIELDS,
                     "-j", joined, NULL))
            slurm_read_accounts(strbuf_text(&reply.out), rows);
        else if (!reply.started || reply_says(&reply, "storage is disabled"))
            self->no_history = true;
        else
            return false;
    }
    return true;
}

static bool ask_controller(struct scheduler *self, const char *id, struct job_rows *rows,
                           struct error *err)
{
    AUTO(reply_free) struct reply reply = {0};
    if (!tool_ask(self, &reply, err, "scontrol", "-o", "show", "job", id, NULL))
        return reply_says(&reply, "Invalid job id");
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
        if (words_number(row->id) != words_number(id) ||
            (element && row->index != words_number(element + 1)))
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
    AUTO(reply_free) struct reply reply = {0};
    AUTO(strvec_free) struct strvec lines = {0};
    ask_controller(self, id, &shown, NULL);
    if (!self->no_history && tool_ask(self, &reply, NULL, "sacct", "-nPX", "--delimiter=\n", "-o",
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
    AUTO(reply_free) struct reply reply = {0};
    for (size_t at = 0; at < ids->count; at += IDS_PER_CALL) {
        AUTO(strvec_free) struct strvec argv = {0};
        strvec_push(&argv, "scancel");
        strvec_extend(&argv, &(struct strvec){ids->items + at, MIN(ids->count - at, IDS_PER_CALL)});
        if (!tool_run(self, &argv, NULL, &reply, err))
            return false;
    }
    return true;
}

struct answers {
    struct reply nodes, partitions, config, user, qos, associations;
};

static void answers_free(struct answers *answers)
{
    reply_free(&answers->nodes);
    reply_free(&answers->partitions);
    reply_free(&answers->config);
    reply_free(&answers->user);
    reply_free(&answers->qos);
    reply_free(&answers->associations);
}

/* Limits may be hidden or absent. They are then learned from refusals. */
static void ask_limits(struct scheduler *self, struct answers *answers)
{
    AUTO(str_free) char *user = tool_user();
    AUTO(str_free) char *filter = str_printf("user=%s", user);
    tool_ask(self, &answers->config, NULL, "scontrol", "show", "config", NULL);
    const char *config = strbuf_text(&answers->config.out);
    const char *enforced = strstr(config, "AccountingStorageEnforce");
    if (!enforced || !memmem(enforced, strcspn(enforced, "\n"), "limits", 6) ||
        !tool_ask(self, &answers->user, NULL, "sacctmgr", "-nP", "show", "user", user,
                  "format=DefaultAccount", NULL))
        return;
    tool_ask(self, &answers->qos, NULL, "sacctmgr", "-nP", "show", "qos",
             "format=" SLURM_QOS_FIELDS, NULL);
    tool_ask(self, &answers->associations, NULL, "sacctmgr", "-nP", "show", "assoc", filter,
             "format=" SLURM_ASSOCIATION_FIELDS, NULL);
}

static bool describe(struct scheduler *self, const struct spec *spec, struct site *site,
                     struct site_limits *limits, struct error *err)
{
    AUTO(answers_free) struct answers answers = {0};
    if (site &&
        (!tool_ask(self, &answers.nodes, err, "sinfo", "-ahN", "-o", SLURM_NODE_FORMAT, NULL) ||
         !tool_ask(self, &answers.partitions, err, "scontrol", spec->partition ? "-ao" : "-o",
                   "show", "partition", NULL)))
        return false;
    ask_limits(self, &answers);
    AUTO(str_free) char *usual = strbuf_take(&answers.user.out);
    const char *accounts[] = {spec->account, script_slurm_option(spec, "account", 'A'),
                              getenv("SBATCH_ACCOUNT"), str_trim(usual)};
    const char *qos = script_slurm_option(spec, "qos", 'q');
    struct slurm_survey survey = {
        .nodes = strbuf_text(&answers.nodes.out),
        .partitions = strbuf_text(&answers.partitions.out),
        .config = strbuf_text(&answers.config.out),
        .qos = strbuf_text(&answers.qos.out),
        .associations = strbuf_text(&answers.associations.out),
        .chosen_qos = qos ? qos : getenv("SBATCH_QOS"),
    };
    for (size_t i = 0; i < ARRAY_LEN(accounts) && !survey.account; i++)
        survey.account = accounts[i] && *accounts[i] ? accounts[i] : NULL;
    slurm_read_limits(&survey, limits);
    if (site)
        slurm_read_site(&survey, spec->partition, site);
    return true;
}

const struct scheduler_ops slurm_ops = {
    .submit = submit,
    .list = list,
    .recall = recall,
    .find_logs = find_logs,
    .cancel = cancel,
    .describe = describe,
};
