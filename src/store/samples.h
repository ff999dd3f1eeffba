/* lesson: DIR/NAME/learned, which a run leaves so that readers can show the learned relation
 * without measuring or probing any input. It is derived, and can always be deleted. */
#pragma once

#include "model/lesson.h"
#include "store/ledger.h"

bool lesson_save(const struct ledger *ledger, const struct lesson *lesson, struct error *err);
/* Leaves the zeroed lesson empty if the file is missing or damaged. */
void lesson_load(const struct ledger *ledger, struct lesson *lesson);
