/* job_file: what a controller leaves in NAME/jobs/ for its jobs, so that each runs the binary and
 * settings that it was submitted with. Only that binary reads them, and none is ever changed.
 *
 *     snug-HASH                   the binary
 *     K.json                      runner K's settings, with K.setup.sh and K.rules.yaml
 *     K.tasks                     every task, for the later rounds of --detach
 *     K.FIRST.packs               a line for each job of one submission
 *     K.FIRST.INDEX.log           what the job and the scheduler printed
 */
#pragma once

#include "base/json.h"
#include "engine/agenda.h"

/* The absolute paths that a job script needs. */
struct shipment {
    uint32_t runner; /* whose settings the jobs read */
    char *cwd, *program, *setup;
};

/* Works out the paths, and with a session also writes the files that are not there yet. */
bool shipment_make(struct shipment *shipment, const struct plan *plan, uint32_t runner,
                   const struct session *session, struct error *err);
void shipment_free(struct shipment *shipment);
/* Appends what --setup has a job source: a file's text, or else the option's own. */
bool shipment_read_setup(const char *setup, struct strbuf *text, struct error *err);

/* The caller frees these. The second is absolute. */
char *job_file_packs_name(uint32_t runner, uint32_t first);
char *job_file_log_stem(const struct ledger *ledger, uint32_t runner, uint32_t first);

/* Each appends one job's line. */
void job_file_add_pack(struct strbuf *out, const struct plan *plan, uint32_t settings_runner,
                       int64_t time_s, const struct due *dues, size_t count);
/* `choices` is an enum choice for each task. */
void job_file_add_round(struct strbuf *out, uint32_t settings_runner, const uint8_t *choices,
                        size_t count);
bool job_file_keep_tasks(const struct session *session, const struct tasklist *tasks,
                         struct error *err);

/* One job's orders, read back. */
struct job_file {
    bool (*read_spec)(const struct json *, struct spec *, struct error *); /* the caller's to set */
    struct spec spec;
    char *sequels_json;
    bool discovered_site;
    uint32_t settings_runner;
    struct tasklist tasks;
    /* A pack's, with one of each for every task: */
    int64_t time_s;
    size_t count;
    struct due *dues;
    struct pairs *shrunk, *probes;
    /* A later round's, or NULL: */
    uint8_t *choices;
};

/* Fills a file that is zeroed but for read_spec, which the caller frees in either case. */
bool job_file_read(struct job_file *file, const struct ledger *ledger, uint32_t runner,
                   uint32_t first, uint32_t index, struct error *err);
void job_file_free(struct job_file *file);
