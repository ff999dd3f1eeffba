/* coordinator: one run of a campaign. It claims the next journal, records the plan, and opens the
 * queue. A back end then has the attempts made, here or in scheduler jobs. */
#pragma once

#include "coordinator/completion.h"
#include "coordinator/steering.h"

/* How the command hears of the run. Any function may be NULL. */
struct observer {
    /* The journal is claimed and the plan is final. False fails the run. */
    bool (*begun)(void *context, struct error *err);
    /* Called after each event, and a few times a second when there is none. */
    void (*progress)(void *context, const struct progress *progress);
    settled_sink *settled;
    void *context;
};

/* All is borrowed. */
struct run_setup {
    struct stage *stage; /* planned */
    struct session *session;
    struct observer observer;
    const struct strvec *command_line;         /* without --env values */
    const struct strvec *private_command_line; /* with them, or NULL if there are none */
    const char *later_stages; /* with --detach, a JSON list of the specs to run next; or NULL */
    bool pass_stdin;          /* tasks may read snug's standard input */
};

/* The parts of a run, for its back end. */
struct coordinator {
    const struct run_setup *setup;
    const struct plan *plan;
    struct session *session;
    struct autosize *autosize;
    struct queue *queue;
    struct completion *completion;
    struct steering *steering;
    double started_s;
};

/* Takes attempts from the queue until none is left or outstanding, or the session is stopping. */
typedef void backend_run(const struct coordinator *run);

/* False means that the run was refused, and nothing was started. Otherwise the session says how it
 * ended, and `progress` how far it got. */
bool coordinator_run(const struct run_setup *setup, backend_run *backend, struct progress *progress,
                     struct error *err);
/* Takes what the user has asked of the run, and passes the progress on to the observer. A negative
 * amount of memory is not known. */
void coordinator_report(const struct coordinator *run, int64_t mem_in_use_bytes,
                        const char *waiting_for);
