#include "engine/session.h"

#include <errno.h>
#include <signal.h>

#include "base/clock.h"
#include "base/show.h"
#include "base/signals.h"
#include "engine/adviser.h"
#include "engine/agenda.h"
#include "scheduler/job_liveness.h"
#include "scheduler/scheduler.h"
#include "store/claim.h"
#include "store/outputs.h"
#include "store/private_files.h"

void session_notice(struct session *session, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO(str_free) char *text = str_vprintf(format, args);
    va_end(args);
    if (session->observer.notice)
        session->observer.notice(session->observer.context, text);
}

/* A cause that lets running tasks finish gives way to one that does not. */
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
    if (session->stopping && urgency(cause) <= urgency(session->cause))
        return;
    session->stopping = true;
    session->cause = cause;
    str_set(&session->why, str_dup(why));
}

void session_fail(struct session *session, const struct error *err)
{
    if (session->fault.what)
        return;
    session->fault = (struct error){str_dup(err->what), str_dup(err->where), str_dup(err->notes),
                                    str_dup(err->hint), err->code};
    session_stop(session, err->code == ESTALE ? STOPPED_SUPERSEDED : STOPPED_FAILED, err->what);
}

void session_signal(struct session *session, int signal)
{
    AUTO(str_free) char *why = str_printf("stopped by signal %d (%s)", signal, strsignal(signal));
    if (session->signal)
        return;
    session->signal = signal;
    /* `snug cancel` also has the scheduler end a job, whose SIGTERM may be noticed first. */
    if (signal != SIGINT && !session->signals_cancel &&
        !(session->journal && journal_is_cancelled(session->journal))) {
        session_stop(session, STOPPED_SIGNAL, why);
        return;
    }
    if (!session->stopping && session->progress.counts[STATUS_RUNNING])
        session_notice(session, "stopping; Ctrl-C again stops at once");
    session_stop(session, STOPPED_CANCELLED, "cancelled");
}

bool session_record(struct session *session, const struct event *event)
{
    AUTO(error_clear) struct error err = {0};
    if (journal_append(session->journal, event, &err))
        return true;
    session_fail(session, &err);
    return false;
}

void session_tick(struct session *session)
{
    AUTO(error_clear) struct error err = {0};
    switch (journal_tick(session->journal, &err)) {
    case JOURNAL_QUIET:
        break;
    case JOURNAL_CANCELLED:
        session_stop(session, STOPPED_CANCELLED, "cancelled");
        break;
    case JOURNAL_SUPERSEDED:
        if (!err.what)
            error_write_what(&err, "another snug took this run over, having heard nothing from us");
        err.code = ESTALE;
        session_fail(session, &err);
        break;
    case JOURNAL_FAILED:
        session_fail(session, &err);
        break;
    }
    session->progress.elapsed_s = clock_now_s() - session->started_s;
    if (session->observer.progress)
        session->observer.progress(session->observer.context, &session->progress);
}

struct vigil {
    struct session *session;
    bool told;
};

static bool wait_out_silence(void *context, const struct writer *other, double left_s)
{
    struct vigil *vigil = context;
    if (!vigil->told)
        session_notice(vigil->session,
                       "a run on %s has not said that it is over; if it stays silent for %s, this "
                       "one takes over",
                       other->origin.host ? other->origin.host : "another host",
                       show_seconds(left_s).text);
    vigil->told = true;
    return true;
}

static bool claim(struct session *session, const struct signature *signature, struct error *err)
{
    struct plan *plan = session->plan;
    struct enclosing_job job = scheduler_enclosing_job();
    struct vigil vigil = {.session = session};
    AUTO(job_liveness_close) struct job_liveness jobs = job_liveness_open();
    struct claim claim = {
        .header = {.version = signature->version,
                   .command_hash = plan->def->command_hash,
                   .program_hash = plan->def->program_hash,
                   .shard = plan->def->spec->shard,
                   .settings = signature->settings_json,
                   .identity = plan->def->identity,
                   .command_line = *signature->command_line,
                   .caps = plan->def->caps,
                   .site = *plan->def->site},
        .tasks = &plan->def->tasks,
        .jobs = jobs,
        .waiting = wait_out_silence,
        .context = &vigil,
    };
    enclosing_job_describe(&job, &claim.header);
    session->journal = claim_run(plan->ledger, &claim, err);
    return session->journal != NULL;
}

static bool keep_words(struct session *session, const char *suffix, const struct strvec *words,
                       struct error *err)
{
    if (!words)
        return true;
    AUTO(strbuf_free) struct strbuf bytes = {0};
    for (size_t i = 0; i < words->count; i++)
        strbuf_add(&bytes, words->items[i], strlen(words->items[i]) + 1);
    AUTO(str_free)
    char *name = str_printf("%u.%s", journal_origin(session->journal)->run_number, suffix);
    return private_file_write(session->plan->ledger->rundir, name, bytes.data, bytes.length, false,
                              err);
}

static bool keep_secrets(struct session *session, const struct signature *signature,
                         struct error *err)
{
    const struct settings *env = &session->plan->def->spec->env;
    AUTO(strvec_free) struct strvec words = {0};
    for (size_t i = 0; i < env->count; i++)
        strvec_take(&words, str_printf("%s=%s", env->items[i].name, env->items[i].text));
    return keep_words(session, "command", signature->private_command_line, err) &&
           keep_words(session, "env", words.count ? &words : NULL, err);
}

/* Between planning and claiming, another runner may have done some of the work. */
static bool begin(struct session *session, uint64_t planned_changes, struct error *err)
{
    struct plan *plan = session->plan;
    if (!outputs_recover(plan->ledger, plan->def->spec->shard, err) ||
        (plan->ledger->changes != planned_changes && !adviser_make_plan(plan, err)))
        return false;
    job_def_save_caches(plan->def);
    if (!plan_record(plan, session->journal, err))
        return false;
    session->agenda = agenda_open(session);
    return !session->observer.begun || session->observer.begun(session->observer.context, err);
}

/* While the journal is open they are events, which the back end reads. */
static void mask_signals(int how)
{
    sigset_t set = signals_stopping();
    pthread_sigmask(how, &set, NULL);
}

static void take_pending_signals(struct session *session)
{
    for (int signal; (signal = signals_take(0));)
        session_signal(session, signal);
}

bool session_run(struct session *session, const struct signature *signature, backend_run *backend,
                 struct error *err)
{
    AUTO(error_clear) struct error fault = {0};
    uint64_t planned_changes = session->plan->ledger->changes;
    session->started_s = clock_now_s();
    if (!claim(session, signature, err))
        return false;
    mask_signals(SIG_BLOCK);
    if (!keep_secrets(session, signature, &fault) || !begin(session, planned_changes, &fault))
        session_fail(session, &fault);
    take_pending_signals(session);
    if (!session->stopping)
        backend(session);
    session->progress.elapsed_s = clock_now_s() - session->started_s;

    error_clear(&fault);
    enum stop_cause cause = session->stopping ? session->cause : STOPPED_FINISHED;
    if (!journal_close(STEAL(session->journal), cause, session->why, &fault))
        session_fail(session, &fault);
    take_pending_signals(session);
    mask_signals(SIG_UNBLOCK);
    return true;
}

void session_free(struct session *session)
{
    agenda_close(STEAL(session->agenda));
    str_set(&session->why, NULL);
    error_clear(&session->fault);
}
