/* announce: warnings about a plan, and what it leaves out and why, on standard error. */
#pragma once

#include "engine/campaign.h"

void announce_plan(const struct campaign *campaign);
/* How many tasks are about to run, where, and under which settings; nothing for a plain local run.
 */
void announce_start(const struct campaign *campaign);
