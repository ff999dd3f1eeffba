/* probe: the user's own commands that print a feature of each input, such as its atom count.
 * They run as tasks do: in parallel, isolated, after --setup, and under a time limit. */
#pragma once

#include "base/error.h"
#include "command/container.h"
#include "model/spec.h"
#include "model/task.h"

struct prober;

/* Borrows spec and tasks. `identity` has the digests of the --env values. NULL if a command does
 * not compile. */
struct prober *prober_open(const struct spec *spec, const struct pairs *identity,
                           const struct tasklist *tasks, const struct container *container,
                           const char *spool_dir, struct error *err);
void prober_close(struct prober *prober); /* accepts NULL */

/* Answers are remembered while the command, its scripts and the input stay the same. The file is
 * derived: a missing or damaged one only costs probing again. */
void prober_load(struct prober *prober, const char *path);
bool prober_save(struct prober *prober, const char *path, struct error *err);

/* Runs every probe that has no answer yet for the tasks at these positions. A probe that fails is
 * no failure here. On false, *signal is the one that stopped it, or 0. */
bool prober_run(struct prober *prober, const uint32_t *positions, size_t count, int *signal,
                struct error *err);
/* What a probe printed, trimmed, or why there is nothing. Threads may share the prober. */
bool prober_get(const struct prober *prober, const struct task *task, const char *name,
                const char **text, struct error *err);
