/* announce: warnings about a plan, and what it leaves out and why, on standard error. */
#pragma once

#include "engine/campaign.h"

void announce_plan(const struct campaign *campaign);
