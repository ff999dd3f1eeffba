/* drive: a planned campaign through a session, for run and exec. */
#pragma once

#include "cli/command.h"
#include "engine/session.h"

/* Fills in what the journal's header needs, and runs the session on the campaign's back end.
 * The caller sets the observer first, and frees the session. False: refused. */
bool drive_session(struct session *session, struct plan *plan, const struct invocation *call,
                   struct error *err);

/* The exit status for how the session ended, moving its fault to `err`. */
int drive_status(struct session *session, struct error *err);

/* The call's words from "snug" on. The values of --env may be secrets. */
void drive_command_line(const struct invocation *call, bool with_secrets, struct strvec *words);
