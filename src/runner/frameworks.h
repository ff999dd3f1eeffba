/* frameworks: the variables by which GPU runtimes and frameworks learn what a task was given.
 * Each function adds to the grant's `env`. */
#pragma once

#include "model/grant.h"

void frameworks_show_devices(struct grant *grant, bool is_amd);
/* Asks each to keep to the grant's portion, except where the user has told it something else. */
void frameworks_confine(struct grant *grant);
