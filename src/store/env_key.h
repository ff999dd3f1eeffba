/* env_key: the random key under which a campaign's --env values are hashed. Only those who may
 * write to the campaign's folder can read it, so no mere reader can try out guesses. */
#pragma once

#include "store/rundir.h"

struct env_key {
    unsigned char bytes[192];
};

/* Reads the key. Where there is none, makes one, and with `keeps` stores it. */
bool env_key_get(struct rundir *rundir, bool keeps, struct env_key *key, struct error *err);
uint32_t env_key_digest(const struct env_key *key, const char *value);
