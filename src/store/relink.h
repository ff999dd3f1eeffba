/* relink: makes a finished {out} fit for its move to out/<task>. */
#pragma once

#include "store/outputs.h"

/* Rewrites the symbolic links in {out} that the move would break, so that afterwards they lead to
 * the same things: those that name {out} by its path, and relative ones that leave it. Both become
 * relative. Call it once, before outputs_sync. Safe on any thread.
 *
 * Sets *mentions_out if one of its small files holds the path of {out}: see outputs_forward. */
bool relink_out(const struct place *place, bool *mentions_out, struct error *err);
