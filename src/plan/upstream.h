/* upstream: the campaigns that --after and --gather name, and their results. */
#pragma once

#include "command/command.h"
#include "model/history.h"
#include "model/spec.h"
#include "plan/gather.h"

struct upstream;

/* Sets *name to one of them that still runs on this call's shard, or to NULL. Fails on one that
 * has never run. */
bool upstream_find_live(const struct spec *spec, const char **name, struct error *err);
/* Returns once that one of them has ended, or its jobs are lost. */
bool upstream_await(const struct spec *spec, const char *name, struct error *err);

/* Opens those that it gathers, and judges their results. NULL on failure. */
struct gather *upstream_gather(const struct spec *spec, struct error *err);

/* The others, which pair with it id by id. Borrows both. NULL on failure. */
struct upstream *upstream_open(const struct spec *spec, const struct command *command,
                               struct error *err);
void upstream_close(struct upstream *upstream); /* accepts NULL */

/* Why the task must wait, or NULL: its id has not succeeded in a campaign before it, or the
 * command needs a result that is not there. The caller frees it. */
char *upstream_hindrance(const struct upstream *upstream, const char *id);
/* Sets each "NAME.out". */
void upstream_add_names(const struct upstream *upstream, const char *id, struct pairs *names);
/* One for each --after, in which tasks that are not current read `stale` or `withdrawn`. */
struct ledger *const *upstream_ledgers(const struct upstream *upstream);
size_t upstream_count(const struct upstream *upstream);
