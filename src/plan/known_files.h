/* known_files: the fingerprints that a run's header offers to its jobs and to later runs, so that a
 * file which tasks share is hashed once. */
#pragma once

#include "plan/plan.h"

struct known_files {
    struct dep_list list;
    struct arena arena;
};

/* Fills a zeroed `known`, for a plan that is made. It hashes the files that are new. */
void known_files_take(const struct plan *plan, struct fingerprinter *fingerprinter,
                      struct known_files *known);
void known_files_free(struct known_files *known);
