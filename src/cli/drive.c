#include "cli/drive.h"

#include <signal.h>

#include "coordinator/cluster.h"
#include "coordinator/local.h"

static void hide_env_values(struct strvec *words)
{
    for (size_t i = 1; i < words->count && !str_equal(words->items[i], "--"); i++) {
        char *word = words->items[i];
        bool joined = str_starts(word, "--env=");
        const char *equals = strchr(word + (joined ? strlen("--env=") : 0), '=');
        if (equals && (joined || str_equal(words->items[i - 1], "--env")))
            str_set(&words->items[i], str_printf("%.*s=...", (int)(equals - word), word));
    }
}

void drive_command_line(const struct invocation *call, bool with_secrets, struct strvec *words)
{
    strvec_push(words, "snug");
    for (int i = 1; i < call->argc; i++)
        strvec_push(words, call->argv[i]);
    if (!with_secrets)
        hide_env_values(words);
}

bool drive_run(struct run_setup setup, const struct invocation *call, struct progress *progress,
               struct error *err)
{
    AUTO(strvec_free) struct strvec whole = {0}, public = {0};
    drive_command_line(call, true, &whole);
    drive_command_line(call, false, &public);
    setup.command_line = &public;
    setup.private_command_line = call->spec.env.count ? &whole : NULL;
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
        error_hint(err, "once that is fixed, the same command goes on from here");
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
