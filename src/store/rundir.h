/* rundir: the paths and descriptors of a run directory. A `struct rundir` is one campaign's folder
 * in it, DIR/NAME, which need not exist yet. No link beneath DIR is followed. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "model/event.h"

struct rundir;

/* Creates nothing. NULL on failure. */
struct rundir *rundir_open(const char *dir, const char *name, struct error *err);
void rundir_close(struct rundir *rundir); /* accepts NULL */
/* Opens the folder if it has appeared since; with `create`, makes it. */
bool rundir_attach(struct rundir *rundir, bool create, struct error *err);
int rundir_fd(const struct rundir *rundir);           /* -1 while the folder does not exist */
const char *rundir_root(const struct rundir *rundir); /* DIR/NAME */
bool rundir_is_on_nfs(const struct rundir *rundir);

/* Notes whether attempts/ exists. If not, first attempts need not look for leftovers. */
void rundir_look_for_attempts(struct rundir *rundir);
bool rundir_had_no_attempts(const struct rundir *rundir);

/* Sets err from errno, as "cannot VERB 'ROOT/PATH'" with a hint, and returns false. */
bool rundir_error(struct error *err, const char *verb, const char *root, const char *path);

/* Appends the journals that exist, in order, each as k << 32 | m. False with errno. */
bool rundir_list_journals(int campaign_fd, uint64_t **journals, size_t *count);
/* Reads the header of run k, as an event that points into the arena; EVENT_UNKNOWN if the
 * journal has none. False, with errno, if there is no journal. */
bool rundir_read_header(int campaign_fd, uint32_t run_number, struct event *event,
                        struct arena *arena);

/* A hash that the working directory keeps when it is renamed; 0 if there is none. */
uint64_t rundir_cwd_mark(void);
/* Whether our working directory is that of the run with this header, or is where that went when
 * it was moved together with the run directory. */
bool rundir_is_same_cwd(const struct rundir *rundir, const struct header *then);

/* The campaigns of a run directory, in the order in which they first ran, and which of them ran
 * last (`latest` may be NULL). A missing directory has none. */
bool rundir_campaigns(const char *dir, struct strvec *names, size_t *latest, struct error *err);

/* Whether an entry of the run directory is snug's: a campaign, a table or the report. */
bool rundir_owns(const char *dir, const char *entry);

/* Changes whenever a campaign's journals do. It reads none of them. */
uint64_t rundir_journals_hash(const char *dir, const char *name);
