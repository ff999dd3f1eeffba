/* drive: a planned campaign through its coordinator, for run and exec. */
#pragma once

#include "cli/subcommand.h"
#include "coordinator/coordinator.h"

/* As coordinator_run on the campaign's back end, with the call's command line filled in. */
bool drive_run(struct run_setup setup, const struct invocation *call, struct progress *progress,
               struct error *err);

/* Whether the run failed for a fault in the command or its options, before any task ended. */
bool drive_was_refused(const struct session *session, const struct progress *progress);
/* The exit status for how the run ended, moving its fault to `err`. */
int drive_status(struct session *session, const struct progress *progress, struct error *err);
