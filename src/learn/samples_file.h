/* samples_file: DIR/NAME/learned, which a run leaves so that readers can show the learned relation
 * without measuring or probing any input. It is derived, and can always be deleted. */
#pragma once

#include "learn/samples.h"
#include "store/ledger.h"

bool samples_save(const struct ledger *ledger, const struct samples *samples, struct error *err);
/* Leaves the zeroed samples empty if the file is missing or damaged. */
void samples_load(const struct ledger *ledger, struct samples *samples);
