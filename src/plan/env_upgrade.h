/* env_upgrade: puts a campaign's key on the hashes of --env values that format 1 recorded without
 * one, so that a reader of its journals can no longer try out guesses. */
#pragma once

#include "base/error.h"
#include "model/spec.h"

/* For a run, before it reads the campaign. It does nothing unless all journals are of format 1,
 * are this user's, and have no writer left. */
bool env_upgrade(const struct spec *spec, struct error *err);
