#include "cli/drive.h"

#include "base/signals.h"
#include "engine/cluster.h"
#include "engine/local.h"
#include "settings/spec_json.h"
#include "version.h"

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

bool drive_session(struct session *session, struct plan *plan, const struct invocation *call,
                   struct error *err)
{
    AUTO(strvec_free) struct strvec whole = {0}, public = {0};
    AUTO(strbuf_free) struct strbuf settings = {0};
    drive_command_line(call, true, &whole);
    drive_command_line(call, false, &public);
    spec_json_write(&settings, NULL, plan->def->spec, SPEC_PUBLIC);
    signals_survive_failed_writes();

    AUTO(strbuf_free) struct strbuf shipped = {0};
    if (plan->def->spec->on != ON_LOCAL)
        spec_json_write(&shipped, NULL, plan->def->spec, SPEC_WHOLE);
    session->spec_json = shipped.data;
    session->plan = plan;
    struct signature signature = {.command_line = &public,
                                  .private_command_line = call->spec.env.count ? &whole : NULL,
                                  .settings_json = settings.data,
                                  .version = SNUG_VERSION};
    bool ran = session_run(session, &signature,
                           plan->def->spec->on == ON_LOCAL ? local_run : cluster_run, err);
    session->spec_json = NULL;
    return ran;
}

int drive_status(struct session *session, struct error *err)
{
    if (session->fault.what) {
        error_clear(err);
        *err = session->fault;
        session->fault = (struct error){0};
        if (!err->hint)
            error_hint(err, "once that is mended, the same command goes on from here");
    }
    if (session->signal)
        return EXIT_SIGNAL_BASE + session->signal;
    if (session->stopping && session->cause == STOPPED_CANCELLED)
        return EXIT_SIGNAL_BASE + SIGINT; /* alike, whichever host `snug cancel` ran on */
    if (err->what)
        return session->refused ? EXIT_REFUSED : EXIT_CANNOT_GO_ON;
    if (session->stopping && session->cause == STOPPED_DETACHED)
        return EXIT_ALL_OK;
    return session->progress.counts[STATUS_OK] == session->progress.total ? EXIT_ALL_OK
                                                                          : EXIT_SOME_FAILED;
}
