/* session: one runner's turn at a campaign, and what a back end is handed for it.
 *
 * A back end loops: it takes from the agenda, has the attempts made, tells the agenda when they
 * are recorded, and calls session_tick. It returns when nothing is out and the agenda has no more
 * or the session is stopping. */
#pragma once

#include "model/progress.h"
#include "plan/plan.h"

/* How the command that started the session hears of it. Any function may be NULL. */
struct observer {
    void (*notice)(void *context, const char *text);
    /* Often: after each event, and a few times a second when there is none. */
    void (*progress)(void *context, const struct progress *progress);
    /* The task at this position will not run again in this session. False stops the session. */
    bool (*settled)(void *context, uint32_t task, struct error *err);
    /* The journal is claimed and the plan is final. False stops the session. */
    bool (*begun)(void *context, struct error *err);
    void *context;
};

struct session {
    /* Filled in by the caller. */
    struct plan *plan;
    struct observer observer;
    /* For a cluster's jobs, as JSON: the whole spec, and a list of the specs that come after it. */
    const char *spec_json, *sequels_json;
    bool pass_stdin;
    bool signals_cancel; /* any of them, since no later run could take its jobs over */
    /* In a job that snug submitted, which was sized for one task at a time. */
    bool own_job;
    double job_left_s; /* negative: no limit */

    struct journal *journal;
    struct agenda *agenda;
    struct progress progress;
    double started_s;

    /* Once `stopping`, nothing more starts. */
    bool stopping;
    enum stop_cause cause;
    int signal;         /* that stopped it, or 0 */
    char *why;          /* for the summary, or NULL */
    struct error fault; /* with STOPPED_FAILED */
    bool refused;       /* the fault is the user's to mend, and no task got anywhere */
};

/* What the journal records of the call. */
struct signature {
    const struct strvec *command_line;         /* without secrets */
    const struct strvec *private_command_line; /* with them, or NULL if there are none */
    const char *settings_json, *version;
};

typedef void backend_run(struct session *session);

/* Claims the campaign's next journal, runs its plan through the back end and closes the journal.
 * False means that it was refused, and nothing was started. */
bool session_run(struct session *session, const struct signature *signature, backend_run *backend,
                 struct error *err);
void session_free(struct session *session);

/* The first cause stands, except that a fault replaces any other. `why` may be NULL. */
void session_stop(struct session *session, enum stop_cause cause, const char *why);
void session_fail(struct session *session, const struct error *err);
/* SIGINT cancels; other signals interrupt. */
void session_signal(struct session *session, int signal);
/* Appends to the journal; a failure stops the session. */
bool session_record(struct session *session, const struct event *event);
void session_notice(struct session *session, const char *format, ...) PRINTF(2, 3);
/* Looks for `snug cancel` and for a successor, either of which stops the session, and reports
 * progress. Cheap: call it after every event, and at least five times a second. */
void session_tick(struct session *session);
