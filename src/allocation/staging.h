/* staging: what a coordinator leaves in NAME/jobs/ so that each job runs the binary and settings
 * that it was submitted with. Only that binary reads these files, and none is ever changed.
 *
 *     snug-HASH              the binary
 *     K.json                 run K's settings, with K.setup.sh and K.rules.yaml
 *     K.FIRST.INDEX.log      what a job and the scheduler printed
 */
#pragma once

#include "policy/route.h"
#include "store/ledger.h"

/* What a job is told of its campaign. */
struct job_settings {
    const struct spec *spec;
    const struct site *site;
    const struct strvec *columns;
    const char *later_stages; /* see struct run_setup */
    struct reserve reserve;
};

/* The absolute paths that a job script needs. */
struct staging {
    uint32_t run_number; /* whose settings the jobs read */
    char *cwd, *program, *setup;
    char *image; /* the campaign's pinned one, or NULL */
};

/* Refuses settings that no job could run with. It asks no scheduler. */
bool staging_check(const struct spec *spec, struct error *err);
/* Works out the paths. With `write`, it also copies the binary unless that is there. Free the
 * staging whatever the result. */
bool staging_make(struct staging *staging, const struct spec *spec, const struct ledger *ledger,
                  uint32_t run_number, bool write, struct error *err);
bool staging_write_settings(const struct job_settings *settings, const struct ledger *ledger,
                            uint32_t run_number, struct error *err);
void staging_free(struct staging *staging);

/* The settings, read back by a job. */
struct staged_settings {
    struct spec spec; /* its `rules` is the staged file */
    struct strvec columns;
    struct reserve reserve;
    bool site_was_discovered;
    char *later_stages;
};

/* Fills a zeroed struct, which the caller frees in either case. */
bool staging_read(struct staged_settings *staged, const struct ledger *ledger, uint32_t run_number,
                  struct error *err);
void staged_settings_free(struct staged_settings *staged);

/* Absolute, for the submission whose first job is `first`. The caller frees them. */
char *staging_log_stem(const struct ledger *ledger, uint32_t run_number, uint32_t first);
char *staging_log_path(const struct ledger *ledger, uint32_t run_number, uint32_t first,
                       uint32_t index);
