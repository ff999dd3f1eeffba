/* named_files: the paths that an attempt may read or write, as its command and options name them.
 * Most are no files at all, which only a look at the disk can tell. Threads may share it. */
#pragma once

#include "command/command.h"
#include "model/deps.h"

struct named_files;

/* Borrows all. NULL on failure. */
struct named_files *named_files_compile(const struct spec *spec, const struct tasklist *tasks,
                                        const struct command *command, struct error *err);
void named_files_free(struct named_files *self); /* accepts NULL */

struct attempt_paths {
    struct dep_list
        reads; /* no path is there twice; a given one that is written is DURING_EDITED */
    struct strvec declared_writes;
    struct strvec targets; /* of redirections */
    bool appends;          /* to a file outside {out} */
    struct arena arena;
};

/* Fills a zeroed `paths`. A path whose placeholder has no value is left out. */
void named_files_of(const struct named_files *self, const struct template_values *values,
                    struct attempt_paths *paths);
void attempt_paths_free(struct attempt_paths *paths);
/* Whether a redirection or --writes says that the attempt writes the path. */
bool attempt_paths_writes(const struct attempt_paths *paths, const char *path);

/* Whether it is a log that every task names, by its suffix. */
bool named_files_is_log(const struct dependency *dep);

/* The hashes that struct tracking has for these settings. The second is 0 without any check. */
uint64_t named_files_hash(const struct spec *spec, uint64_t command_hash);
uint64_t named_files_checks_hash(const struct spec *spec);

/* Whether a word that names no file may be a secret, as in command/private_values.h. */
bool named_files_may_be_private(const struct named_files *self, const char *word);
