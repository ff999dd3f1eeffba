#include "cli/drive.h"

#include <signal.h>

#include "coordinator/cluster_run.h"
#include "coordinator/local.h"
#include "settings/respell.h"

bool drive_run(struct run_setup setup, const struct invocation *call, struct progress *progress,
               struct error *err)
{
    AUTO(strvec_free) struct strvec whole = {0}, public = {0};
    strvec_push(&whole, "snug");
    char *const *words = call->recorded ? call->recorded->items : call->argv;
    for (size_t i = 1; i < (call->recorded ? call->recorded->count : (size_t)call->argc); i++)
        strvec_push(&whole, words[i]);
    strvec_extend(&public, &whole);
    setup.command_line = &public;
    setup.private_command_line = respell_hide_env(&public) ? &whole : NULL;
    return coordinator_run(&setup, setup.stage->spec.on == ON_LOCAL ? local_run : cluster_run,
                           progress, err);
}

bool drive_was_refused(const struct session *session, const struct progress *progress)
{
    return session_state(session)->refused && !progress->ended;
}

int drive_status(struct session *session, const struct progress *progress, struct error *err)
{
    const struct session_state *state = session_state(session);
    if (session_take_fault(session, err) && !err->hint)
        error_hint(err, "once that is fixed, 'snug resume' goes on from here");
    if (state->signal)
        return EXIT_SIGNAL_BASE + state->signal;
    if (state->stopping && state->cause == STOPPED_CANCELLED)
        return EXIT_SIGNAL_BASE + SIGINT; /* alike, whichever host `snug cancel` ran on */
    if (err->what)
        return drive_was_refused(session, progress) ? EXIT_REFUSED : EXIT_CANNOT_GO_ON;
    if (state->stopping && state->cause == STOPPED_DETACHED)
        return EXIT_ALL_OK;
    return progress->counts[STATUS_OK] == progress->total ? EXIT_ALL_OK : EXIT_SOME_FAILED;
}
