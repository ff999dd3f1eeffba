/* fingerprint: tells whether a file, a directory or a glob is what it was.
 *
 * Links are followed. A file is hashed only when its mark is new, and a shared one only once. Above
 * FINGERPRINT_WHOLE_BYTES only a sample is. On NFS the server is asked, not the client's cache.
 * Any number of threads may share a fingerprinter. */
#pragma once

#include "base/arena.h"
#include "model/deps.h"

#define FINGERPRINT_WHOLE_BYTES (INT64_C(1) << 30)

struct fingerprinter;

/* Relative paths start at `work_dir`. `run_dir` is no part of a directory that holds it. With
 * `once`, files are taken not to change meanwhile, so a shared one is also examined only once. */
struct fingerprinter *fingerprinter_new(const char *work_dir, const char *run_dir, bool once);
void fingerprinter_free(struct fingerprinter *self); /* accepts NULL */
/* Takes over the hashes of files that were fingerprinted elsewhere. */
void fingerprinter_seed(struct fingerprinter *self, const struct dep_list *known);
/* A large shared directory is walked only now and then. This makes the next look a new walk. */
void fingerprinter_look_afresh(struct fingerprinter *self);
/* Where a dependency is, from our working directory. The caller frees it. */
char *fingerprinter_path(const struct fingerprinter *self, const struct dependency *dep);

/* A hash for each file of a directory, of its name and content. */
struct file_hashes {
    uint64_t *items;
    size_t count;
};

/* Of the dependency's path, as it is now. `files` may be NULL; the caller frees its items. */
struct fingerprint fingerprint_take(struct fingerprinter *self, const struct dependency *dep,
                                    struct file_hashes *files);
/* The same, but the dependency's own fingerprint stands if the mark does. */
struct fingerprint fingerprint_update(struct fingerprinter *self, const struct dependency *dep,
                                      struct file_hashes *files);
/* The same, unless that might take long: then false, and nothing is set. */
bool fingerprint_if_quick(struct fingerprinter *self, const struct dependency *dep,
                          struct fingerprint *print);
/* Fills a zeroed list with each file of a directory. The caller frees its items. */
void fingerprint_list_files(struct fingerprinter *self, const struct dependency *dir,
                            struct dep_list *files, struct arena *arena);
/* Without reading anything: only the size, the time and the mark are set. */
struct fingerprint fingerprint_peek(struct fingerprinter *self, const struct dependency *dep);
enum file_state fingerprint_compare(struct fingerprinter *self, const struct dependency *dep);
/* Whether the file now begins with what the dependency's fingerprint was taken of. */
bool fingerprint_is_prefix(struct fingerprinter *self, const struct dependency *dep);
