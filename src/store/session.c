#include "store/session.h"

#include <signal.h>

#include "os/signals.h"

struct session {
    notice_sink *notice;
    void *context;
    bool any_signal_cancels;
    struct journal *journal;
    struct session_state state;
};

struct session *session_new(notice_sink *notice, void *context)
{
    struct session *session = xmalloc(sizeof *session);
    *session = (struct session){.notice = notice, .context = context};
    return session;
}

void session_free(struct session **session)
{
    if (!*session)
        return;
    free((*session)->state.why);
    error_clear(&(*session)->state.fault);
    free(STEAL(*session));
}

const struct session_state *session_state(const struct session *session)
{
    return &session->state;
}

bool session_is_stopping(const struct session *session)
{
    return session->state.stopping;
}

struct journal *session_journal(const struct session *session)
{
    return session->journal;
}

uint32_t session_run_number(const struct session *session)
{
    return journal_origin(session->journal)->run_number;
}

static void mask_signals(int how)
{
    sigset_t set = signals_stopping();
    pthread_sigmask(how, &set, NULL);
}

void session_begin(struct session *session, struct journal *journal)
{
    session->journal = journal;
    mask_signals(SIG_BLOCK);
}

void session_end(struct session *session)
{
    AUTO(error_clear) struct error err = {0};
    const struct session_state *state = &session->state;
    enum stop_cause cause = state->stopping ? state->cause : STOPPED_FINISHED;
    if (!journal_close(STEAL(session->journal), cause, state->why, &err))
        session_fail(session, &err);
    for (int signal; (signal = signals_take(0));)
        session_signal(session, signal);
    mask_signals(SIG_UNBLOCK);
}

/* How soon a cause must end the running tasks. */
static int urgency(enum stop_cause cause)
{
    switch (cause) {
    case STOPPED_SUPERSEDED:
        return 3;
    case STOPPED_FAILED:
        return 2;
    case STOPPED_CANCELLED:
    case STOPPED_SIGNAL:
        return 1;
    default:
        return 0;
    }
}

void session_stop(struct session *session, enum stop_cause cause, const char *why)
{
    struct session_state *state = &session->state;
    if (state->stopping && urgency(cause) <= urgency(state->cause))
        return;
    state->stopping = true;
    state->cause = cause;
    str_set(&state->why, str_dup(why));
}

void session_fail(struct session *session, const struct error *err)
{
    if (session->state.fault.what)
        return;
    session->state.fault = (struct error){str_dup(err->what), str_dup(err->where),
                                          str_dup(err->notes), str_dup(err->hint), err->code};
    bool superseded = session->journal && journal_is_superseded(session->journal);
    session_stop(session, superseded ? STOPPED_SUPERSEDED : STOPPED_FAILED, err->what);
}

void session_refuse(struct session *session, const struct error *err)
{
    session->state.refused |= !session->state.fault.what;
    session_fail(session, err);
}

bool session_take_fault(struct session *session, struct error *err)
{
    if (!session->state.fault.what)
        return false;
    error_clear(err);
    *err = session->state.fault;
    session->state.fault = (struct error){0};
    return true;
}

void session_signal(struct session *session, int signal)
{
    if (session->state.signal)
        return;
    session->state.signal = signal;
    /* `snug cancel` also has the scheduler end a job, whose SIGTERM may be noticed first. */
    if (signal == SIGINT || session->any_signal_cancels ||
        (session->journal && journal_is_cancelled(session->journal))) {
        session_stop(session, STOPPED_CANCELLED, "cancelled");
        return;
    }
    AUTO(str_free) char *why = str_printf("stopped by signal %d (%s)", signal, strsignal(signal));
    session_stop(session, STOPPED_SIGNAL, why);
}

void session_cancel_on_any_signal(struct session *session)
{
    session->any_signal_cancels = true;
}

bool session_record(struct session *session, const struct event *event)
{
    AUTO(error_clear) struct error err = {0};
    if (journal_append(session->journal, event, &err))
        return true;
    session_fail(session, &err);
    return false;
}

void session_notice(struct session *session, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO(str_free) char *text = str_vprintf(format, args);
    va_end(args);
    if (session->notice)
        session->notice(session->context, text);
}

void session_tick(struct session *session)
{
    AUTO(error_clear) struct error err = {0};
    enum journal_news news = journal_tick(session->journal, &err);
    if (news == JOURNAL_CANCELLED)
        session_stop(session, STOPPED_CANCELLED, "cancelled");
    else if (news != JOURNAL_QUIET)
        session_fail(session, &err);
}
