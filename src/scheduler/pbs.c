#include "scheduler/pbs.h"

#include "scheduler/tool.h"
#include "scheduler/words.h"

enum { IDS_PER_CALL = 500, EXIT_FINISHED = 35, EXIT_UNKNOWN_JOB = 153, EXIT_WRONG_STATE = 168 };

static enum submitted submit(struct scheduler *self, const struct order *order, char **id,
                             struct error *err)
{
    return tool_submit(self, order, pbs_read_submission, id, err);
}

/* A job that has just ended makes qstat fail, but the others are still printed. */
static bool only_lacks_jobs(const struct reply *reply)
{
    return (reply->status == EXIT_FINISHED || reply->status == EXIT_UNKNOWN_JOB) &&
           !reply_says(reply, "cannot connect");
}

static bool ask_jobs(struct scheduler *self, const struct strvec *ids, bool history,
                     struct job_rows *rows, struct error *err)
{
    AUTO(reply_free) struct reply reply = {0};
    for (size_t at = 0; at < ids->count; at += IDS_PER_CALL) {
        AUTO(strvec_free) struct strvec argv = {0};
        strvec_split(&argv, history ? "qstat -x -f -w -t" : "qstat -f -w -t", ' ');
        strvec_extend(&argv, &(struct strvec){ids->items + at, MIN(ids->count - at, IDS_PER_CALL)});
        if (!tool_run(self, &argv, NULL, &reply, err) && !only_lacks_jobs(&reply))
            return false;
        error_clear(err);
        /* With history off, -x exits 0 and shows no job at all, even a live one. */
        if (reply_says(&reply, "not configured to maintain job history")) {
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
    AUTO(reply_free) struct reply reply = {0};
    AUTO(str_free) char *user = tool_user();
    if (!tool_ask(self, &reply, err, "qselect", "-u", user, NULL))
        return false;
    AUTO(strvec_free) struct strvec ids = {0};
    for (char *rest = reply.out.data, *line; (line = strsep(&rest, "\n"));)
        if (words_number(line) >= 0)
            strvec_push(&ids, str_trim(line));
    return ask_jobs(self, &ids, false, rows, err);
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
    AUTO(reply_free) struct reply reply = {0};
    for (size_t i = 0; i < ids->count; i++) {
        if (!tool_ask(self, &reply, err, "qdel", ids->items[i], NULL) && !only_lacks_jobs(&reply) &&
            reply.status != EXIT_WRONG_STATE)
            return false;
        error_clear(err);
    }
    return true;
}

static bool describe(struct scheduler *self, const struct spec *spec, struct site *site,
                     struct site_limits *limits, struct error *err)
{
    AUTO(reply_free) struct reply server = {0};
    AUTO(reply_free) struct reply queues = {0};
    AUTO(reply_free) struct reply nodes = {0};
    if (!tool_ask(self, &server, err, "qstat", "-Bf", NULL) ||
        !tool_ask(self, &queues, err, "qstat", "-Qf", NULL) ||
        (site && !tool_ask(self, &nodes, err, "pbsnodes", "-a", NULL)))
        return false;
    AUTO(str_free) char *user = tool_user();
    struct pbs_survey survey = {strbuf_text(&server.out), strbuf_text(&queues.out),
                                strbuf_text(&nodes.out), user, spec->partition};
    pbs_read_limits(&survey, limits);
    if (site)
        pbs_read_site(&survey, site);
    return true;
}

const struct scheduler_ops pbs_ops = {
    .submit = submit,
    .list = list,
    .recall = recall,
    .cancel = cancel,
    .describe = describe,
};
