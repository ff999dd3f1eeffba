/* identity: what makes a campaign's results comparable, and the refusals that keep results of
 * different commands, or of different files under one id, from mixing. */
#pragma once

#include "plan/job_def.h"
#include "store/env_key.h"
#include "store/ledger.h"

/* Puts the digests of the --env values in the identity. It comes before identity_take. */
void identity_take_env(struct job_def *def, const struct ledger *ledger, const struct env_key *key);
/* Fills in the campaign's identity and both hashes: the command, --env, --setup, and each let and
 * probe that reaches them. Values of --env appear only as digests. */
void identity_take(struct job_def *def);
/* Refuses a changed command that the flags do not explain, and another working directory. */
bool identity_check(const struct job_def *def, struct ledger *ledger, struct error *err);

/* Whether a recorded identity has digests of --env values in the form of format 1. */
bool identity_has_env(const struct pairs *identity);
/* Maps each of those to its keyed form in `changes`, and returns the command's hash with them. */
uint64_t identity_add_key(const struct pairs *identity, const struct env_key *key,
                          struct pairs *changes);
