/* checkpoint_sources: the files that a task's checkpoints were made from, so that none is resumed
 * after they have changed. Each attempt keeps the list beside its {out}. One that resumes hands on
 * the list of the first, in which what the attempts wrote was missing.
 *
 * A task may write in a directory that it was given. So between attempts nothing may change there,
 * and during one only the files that it first held must stay. */
#pragma once

#include "command/named_files.h"
#include "os/fingerprint.h"
#include "store/outputs.h"

struct checkpoint_sources;

/* Borrows both. The paths must have their fingerprints before any function below is called. */
struct checkpoint_sources *checkpoint_sources_new(struct fingerprinter *fingerprinter,
                                                  const struct attempt_paths *paths);
void checkpoint_sources_free(struct checkpoint_sources *self); /* accepts NULL */

/* Whether those of an earlier attempt are as they were. */
bool checkpoint_sources_hold(struct checkpoint_sources *self, const struct place *earlier);
/* Writes the list, before the attempt starts. */
bool checkpoint_sources_begin(struct checkpoint_sources *self, const struct place *place,
                              bool resumes, struct error *err);
/* Writes it again, if `own`, the files as the attempt left them, show that some changed. */
void checkpoint_sources_end(struct checkpoint_sources *self, const struct place *place,
                            const struct dep_list *own);
/* Whether a directory that the task was given began this attempt with other files than it began the
 * first. Only the attempts' own writing there would explain that. */
bool checkpoint_sources_differed(const struct checkpoint_sources *self,
                                 const struct dependency *dir);
