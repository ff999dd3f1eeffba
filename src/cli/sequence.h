/* sequence: the campaigns of one call, in order. Under --detach, those that must wait for a
 * detached one are left with it, and its last round runs them. */
#pragma once

#include "cli/command.h"
#include "cli/stage.h"

/* Waits for the campaigns that it comes after, then plans and checks it. */
bool sequence_make_ready(struct stage *stage, struct error *err);
/* One that may follow an earlier campaign of this call is planned again when its turn comes. */
bool sequence_defers(const struct stage *stages, size_t index);

/* Both return the exit status. The second takes a campaign's `sequels_json`. */
int sequence_run(struct stage *stages, size_t count, const struct invocation *call,
                 struct error *err);
int sequence_resume(const char *sequels_json, const struct invocation *call, struct error *err);
