/* session: one process's turn at writing a journal, as a coordinator or as an agent. It knows
 * whether the process should stop and why, and passes notices on to the user. */
#pragma once

#include "store/journal.h"

struct session;

struct session_state {
    bool stopping; /* nothing more may start */
    enum stop_cause cause;
    int signal;         /* that stopped it, or 0 */
    char *why;          /* for the summary, or NULL */
    struct error fault; /* with STOPPED_FAILED and STOPPED_SUPERSEDED */
    bool refused;       /* the fault lies in the command or its options */
};

typedef void notice_sink(void *context, const char *text);

/* `notice` may be NULL. */
struct session *session_new(notice_sink *notice, void *context);
void session_free(struct session **session); /* for AUTO */
const struct session_state *session_state(const struct session *session);
bool session_is_stopping(const struct session *session);

/* Takes a journal that was just claimed. Until session_end, the signals that stop snug are blocked,
 * and whoever waits passes them to session_signal. */
void session_begin(struct session *session, struct journal *journal);
/* Records why it stopped, and closes the journal. */
void session_end(struct session *session);
struct journal *session_journal(const struct session *session);
uint32_t session_run_number(const struct session *session); /* k, of that journal */

/* The first cause stands, unless a later one must end running tasks sooner. `why` may be NULL. */
void session_stop(struct session *session, enum stop_cause cause, const char *why);
/* Both stop it with a copy of the error, unless it has one. The second marks it `refused`. */
void session_fail(struct session *session, const struct error *err);
void session_refuse(struct session *session, const struct error *err);
/* Moves its fault, if it has one, to `err`. Returns whether it had. */
bool session_take_fault(struct session *session, struct error *err);
/* SIGINT cancels, and other signals interrupt. */
void session_signal(struct session *session, int signal);
/* Makes every signal cancel, for a run whose jobs no later run could take over. */
void session_cancel_on_any_signal(struct session *session);

/* Appends to the journal. A failure stops the session. */
bool session_record(struct session *session, const struct event *event);
void session_notice(struct session *session, const char *format, ...) PRINTF(2, 3);
/* Stops the session if `snug cancel` asked, another run took over, or the journal failed. Cheap:
 * call it at least five times a second. */
void session_tick(struct session *session);
