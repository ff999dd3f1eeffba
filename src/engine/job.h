/* job: what runs inside a scheduler job that snug submitted: a pack, or a round of --detach. */
#pragma once

#include "engine/job_file.h"

struct job_address {
    const char *dir, *name;
    uint32_t runner, first, index;
};

struct own_job {
    struct job_address address;
    struct job_file file;
    struct site site;      /* borrows from the ledger that `campaign` owns at first */
    struct ledger *runner; /* holds only the header of the runner that submitted it */
    struct plan plan;
    struct job_def def;    /* its spec, site and tasks are set; `rules` is the caller's to set */
    struct journal *round; /* held while a round runs, so that `snug cancel` finds the job */
    double started_s;
};

/* Reads the job's orders into a struct that is zeroed but for file.read_spec. Close it whatever the
 * result. */
bool own_job_open(struct own_job *job, const struct job_address *address, struct error *err);
void own_job_close(struct own_job *job);

/* Claims the pack and runs it. `found` is the header so far: the version, and the node's GPU.
 * If another copy has the pack, or it was revoked, this fails with err->code EEXIST. */
bool own_job_run_pack(struct own_job *job, struct header found, struct error *err);
/* Claims a later round, failing likewise, and plans it: the campaign is then ready to run. */
bool own_job_begin_round(struct own_job *job, struct header found, struct error *err);
void own_job_end_round(struct own_job *job);
