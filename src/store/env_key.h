/* env_key: the random key under which a campaign's --env values are hashed. Only those who may
 * write to the campaign's folder can read it, so no mere reader can try out guesses. */
#pragma once

#include "store/rundir.h"

struct env_key {
    unsigned char bytes[192];
};

/* Reads the key, or makes one up where there is none. It writes nothing. */
bool env_key_read(struct rundir *rundir, struct env_key *key, struct error *err);
/* Stores the key. If another run stored one first, *key becomes that one. */
bool env_key_store(struct rundir *rundir, struct env_key *key, struct error *err);
uint32_t env_key_digest(const struct env_key *key, const char *value);
