/* private_files: the files in jobs/, which only their owner can read. They are the one place for
 * --env values, and for what a scheduler's job runs.
 *
 * jobs/ is the first user's who needed it, and any other's is jobs.UID/. A `name` that begins with
 * a run's number lies with the user who made that run, so all users agree on its path. */
#pragma once

#include "store/rundir.h"

/* Its path within the campaign's folder: jobs/`name`. The caller frees it. */
char *private_file_place(const struct rundir *rundir, const char *name);
/* Stores jobs/`name`, whole and synced. */
bool private_file_write(const struct rundir *rundir, const char *name, const void *bytes,
                        size_t length, bool executable, struct error *err);
/* Opens it, or returns -1. It must belong to the user, since it says what to run. */
int private_file_open(const struct rundir *rundir, const char *name, struct error *err);
/* The same, and appends it. */
bool private_file_read(const struct rundir *rundir, const char *name, struct strbuf *out,
                       struct error *err);
/* Appends the words of jobs/<run_number>.`suffix`, each ended by NUL there; none if it is
 * unreadable. */
void private_file_read_words(const struct rundir *rundir, uint32_t run_number, const char *suffix,
                             struct strvec *words);
char *private_file_path(const struct rundir *rundir, const char *name); /* the caller frees it */
/* Sets err to say that its content is not as it was written, and returns false. */
bool private_file_damaged(const struct rundir *rundir, const char *name, struct error *err);
/* Writes the file that private_file_read_words reads. */
bool private_file_write_words(const struct rundir *rundir, uint32_t run_number, const char *suffix,
                              char *const *words, struct error *err);
