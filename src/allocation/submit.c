#include "allocation/submit.h"

#include <math.h>

#include "store/chunks.h"

enum { MAX_OPEN_JOBS = 10000, MAX_BACKOFF_S = 60, LEARNED_LIMIT_S = 300, MAX_TOLD_REFUSALS = 8 };

struct submitter {
    struct submitter_setup setup;
    const struct poll_times *times;
    uint32_t run_number, next_job;
    bool prepared;
    struct staging staging;
    struct site inventory;
    struct site_limits limits;

    /* Learned from refusals; 0: no limit. */
    uint32_t max_array;     /* from "too long" */
    uint32_t trial_array;   /* from "too many jobs", while smaller arrays are tried */
    uint32_t max_open_jobs; /* from where that ended, until: */
    double max_open_until_s;
    bool must_use_bad_nodes;

    struct submission_draft *draft; /* of the last array, until the scheduler has taken it */
    const struct submission *submission;
    bool is_round;
    double retry_at_s, backoff_s;
    const char *told_trouble;
    struct strvec told_refusals;
};

struct submitter *submitter_open(const struct submitter_setup *setup)
{
    struct submitter *self = xmalloc(sizeof *self);
    *self = (struct submitter){
        .setup = *setup,
        .times = fleet_times(setup->fleet),
        .run_number = session_run_number(setup->session),
        .next_job = 1,
    };
    return self;
}

void submitter_close(struct submitter *self)
{
    submission_draft_free(&self->draft);
    staging_free(&self->staging);
    site_free(&self->inventory);
    site_limits_free(&self->limits);
    strvec_free(&self->told_refusals);
    free(self);
}

bool submitter_prepare(struct submitter *self)
{
    AUTO(error_clear) struct error hidden = {0}, err = {0};
    const struct submitter_setup *setup = &self->setup;
    if (self->prepared)
        return true;
    self->prepared = true;
    setup->scheduler->ops->describe(setup->scheduler, setup->settings.spec, &self->inventory,
                                    &self->limits, &hidden);
    if (staging_make(&self->staging, setup->settings.spec, setup->ledger,
                     setup->first_run ?: self->run_number, true, &err) &&
        (setup->first_run ||
         staging_write_settings(&setup->settings, setup->ledger, self->run_number, &err)))
        return true;
    session_fail(setup->session, &err);
    return false;
}

uint32_t submitter_next_job(const struct submitter *self)
{
    return self->next_job;
}

static const struct strvec *nodes_to_avoid(const struct submitter *self)
{
    const struct strvec *avoided = bad_nodes_avoided(self->setup.bad_nodes);
    return avoided->count && !self->must_use_bad_nodes ? avoided : NULL;
}

bool submitter_record(struct submitter *self, const struct array_request *wanted)
{
    const struct ledger *ledger = self->setup.ledger;
    struct submission_context context = {.spec = self->setup.settings.spec,
                                         .site = self->setup.settings.site,
                                         .ledger = ledger,
                                         .staging = &self->staging,
                                         .on = self->setup.scheduler->ops->name,
                                         .run_number = self->run_number,
                                         .inventory = &self->inventory,
                                         .avoid = nodes_to_avoid(self)};
    submission_draft_free(&self->draft);
    struct refusals *refusals = fleet_refusals(self->setup.fleet);
    struct array_request routed = *wanted;
    refusals_reroute(refusals, &routed);
    self->draft = submission_draft(&context, &routed, self->next_job);
    self->next_job += submission_record(self->draft)->count;
    self->is_round = wanted->after != NULL;
    bool recorded = session_record(
        self->setup.session,
        &(struct event){.kind = EVENT_SUBMIT, .submit = *submission_record(self->draft)});
    self->submission =
        recorded ? ledger_submission_at(ledger, ledger_submission_count(ledger) - 1) : NULL;
    if (recorded)
        refusals_note_recorded(refusals, self->submission, wanted);
    return recorded;
}

/* Ends the jobs of an array that the scheduler refused. Without their file they could do nothing
 * even if it had taken them. */
static void abandon(struct submitter *self, struct job_array *array, enum job_end_kind kind,
                    const char *why)
{
    chunks_remove(ledger_rundir(self->setup.ledger), self->run_number,
                  self->submission->submit.first);
    array_abandon(array, kind, why);
}

static void withdraw(struct submitter *self, struct job_array *array, const struct error *err)
{
    AUTO(str_free)
    char *why = str_printf("not submitted: %.*s", (int)strcspn(err->what, "\n"), err->what);
    abandon(self, array, JOB_END_WITHDRAWN, why);
}

static void back_off(struct submitter *self, const char *trouble, const struct error *err)
{
    self->backoff_s = fmin(fmax(self->backoff_s * 2, 0.5), MAX_BACKOFF_S);
    self->retry_at_s = self->times->now_s + self->backoff_s;
    const char *said = err->notes ? err->notes : err->what;
    if (self->told_trouble != trouble)
        session_notice(self->setup.session, "%s %s (%.*s)", self->setup.scheduler->ops->title,
                       trouble, (int)strcspn(said, "\n"), said);
    self->told_trouble = trouble;
}

/* An array is refused whole, so smaller ones are tried until not even one job fits. */
static void on_full(struct submitter *self, struct job_array *array, const struct error *err)
{
    self->trial_array = self->is_round ? 0 : submit_elements(&self->submission->submit) / 2;
    if (self->trial_array) {
        withdraw(self, array, err);
        return;
    }
    self->max_open_jobs = (uint32_t)MAX(fleet_open_count(self->setup.fleet) - 1, 1);
    self->max_open_until_s = self->times->now_s + LEARNED_LIMIT_S;
    back_off(self, "takes no more jobs for now; the rest will be submitted when the queue has room",
             err);
}

/* Ends the run: no job with its settings would be taken. */
static void on_refused(struct submitter *self, struct job_array *array, struct error *err)
{
    withdraw(self, array, err);
    error_write_what(err, "%s refused a job", self->setup.scheduler->ops->title);
    if (!err->hint)
        error_hint(err, "'snug plan --script' with the same options shows what was submitted");
    (fleet_open_count(self->setup.fleet) ? session_fail : session_refuse)(self->setup.session, err);
}

/* A job of this size is not taken on this tier, which concerns only its own tasks. */
static void on_unfit(struct submitter *self, struct job_array *array, struct error *err)
{
    if (nodes_to_avoid(self)) { /* the user's own options may leave only those nodes */
        self->must_use_bad_nodes = true;
        withdraw(self, array, err);
        return;
    }
    bool tries_again = refusals_add(fleet_refusals(self->setup.fleet), self->submission);
    if (!tries_again && self->is_round) {
        on_refused(self, array, err);
        return;
    }
    AUTO(str_free)
    char *why =
        job_obstacle_text(self->setup.scheduler->ops, "refused a job for tier",
                          self->submission->submit.tier, err->notes ? err->notes : err->what);
    if (self->told_refusals.count < MAX_TOLD_REFUSALS && !strvec_has(&self->told_refusals, why)) {
        session_notice(self->setup.session, "%s%s", why,
                       tries_again ? "; its tasks are tried in another job" : "");
        strvec_push(&self->told_refusals, why);
    }
    AUTO(str_free) char *detail = str_printf("not submitted: %s", why);
    abandon(self, array, tries_again ? JOB_END_WITHDRAWN : JOB_END_IMPOSSIBLE, detail);
}

static bool try_to_send(struct submitter *self, struct job_array *array)
{
    AUTO(error_clear) struct error err = {0};
    AUTO(str_free) char *id = NULL;
    struct scheduler *scheduler = self->setup.scheduler;
    switch (scheduler->ops->submit(scheduler, submission_job_spec(self->draft), &id, &err)) {
    case SUBMIT_ACCEPTED:
        array_note_sent(array, id);
        self->backoff_s = 0;
        return true;
    case SUBMIT_FULL:
        on_full(self, array, &err);
        break;
    case SUBMIT_DOWN:
        back_off(self, "does not answer; snug keeps trying", &err);
        break;
    case SUBMIT_TOO_LONG:
        self->max_array = submit_elements(&self->submission->submit) / 2;
        if (self->max_array)
            withdraw(self, array, &err);
        else
            on_refused(self, array, &err);
        break;
    case SUBMIT_FORBIDDEN:
        if (refusals_forbid(fleet_refusals(self->setup.fleet), self->submission))
            on_unfit(self, array, &err);
        else
            on_refused(self, array, &err);
        break;
    case SUBMIT_UNFIT:
        on_unfit(self, array, &err);
        break;
    case SUBMIT_REFUSED:
        on_refused(self, array, &err);
        break;
    case SUBMIT_UNCERTAIN:
        session_notice(self->setup.session, "%s, so snug is finding out whether the job exists",
                       err.what);
        fleet_note_unconfirmed(self->setup.fleet, array, &err);
        break;
    }
    return false;
}

/* The last array, if it still has jobs that the scheduler has not taken. */
static struct job_array *find_unsent(const struct submitter *self)
{
    struct job_array *array = fleet_find(self->setup.fleet, self->submission);
    return array && array_state(array) == ARRAY_UNSENT ? array : NULL;
}

bool submitter_send(struct submitter *self)
{
    AUTO(error_clear) struct error err = {0};
    if (!journal_sync(session_journal(self->setup.session), &err))
        session_fail(self->setup.session, &err);
    const struct session_state *state = session_state(self->setup.session);
    /* A run that has halted still queues the backstop that starts the later stages. */
    bool may_send = !state->stopping || (self->is_round && stop_ends_campaign(state->cause));
    return may_send && try_to_send(self, find_unsent(self));
}

bool submitter_is_ready(struct submitter *self)
{
    struct job_array *unsent = find_unsent(self);
    if (unsent && self->times->now_s >= self->retry_at_s)
        try_to_send(self, unsent);
    return !find_unsent(self) && !fleet_has_unconfirmed(self->setup.fleet) &&
           !session_is_stopping(self->setup.session);
}

void submitter_note_room(struct submitter *self)
{
    static const double noticed_s = 0.3; /* by when the scheduler knows of that end too */
    self->trial_array = 0;
    if (self->retry_at_s <= self->times->now_s)
        return;
    self->retry_at_s = fmin(self->retry_at_s, self->times->now_s + noticed_s);
    self->backoff_s = 0;
}

double submitter_backoff_s(const struct submitter *self)
{
    return self->backoff_s;
}

static size_t at_most(size_t amount, size_t limit)
{
    return limit ? MIN(amount, limit) : amount;
}

struct submit_limits submitter_limits(const struct submitter *self)
{
    size_t open_jobs = at_most(MAX_OPEN_JOBS, self->limits.queued_jobs);
    if (self->times->now_s < self->max_open_until_s)
        open_jobs = at_most(open_jobs, self->max_open_jobs);
    /* A detached run keeps a place for its next round, and for the one that it runs in. */
    size_t rounds = self->setup.settings.spec->detach ? 1 + (self->setup.first_run != 0) : 0;
    size_t array = at_most(site_limits_array_size(&self->limits), self->max_array);
    return (struct submit_limits){open_jobs > rounds ? open_jobs - rounds : 1,
                                  at_most(array, self->trial_array)};
}
