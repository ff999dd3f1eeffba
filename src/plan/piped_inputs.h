/* piped_inputs: keeps the inputs that came through a pipe, and gives them to `snug resume`.
 * Plain words from standard input are in the task list already, and need no file. */
#pragma once

#include "model/spec.h"
#include "store/ledger.h"

/* For the run that has just been claimed. If it fails, that run is only harder to resume. */
void piped_inputs_save(const struct ledger *ledger, const struct header *header);
/* Makes this process read that run's inputs in place of its pipes. Refuses if they are lost. */
bool piped_inputs_restore(struct ledger *ledger, const struct header *header, struct error *err);
