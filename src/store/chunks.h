/* chunks: the work that a coordinator leaves in jobs/ for scheduler jobs. Only the binary that
 * wrote these files reads them, and none is ever changed.
 *
 *     K.FIRST.chunks     the first chunk of attempts for each job of one submission
 *     K.M/C.chunk        chunk C of job M, from 1
 *     K.M/C.claim        says whether the job has claimed that, or a coordinator has revoked it
 *
 * A job's first chunk is claimed or revoked with the job's journal: see store/claim.h. A job asks
 * only for its next chunk, by name and in a folder of its own, so nothing is listed or cached. */
#pragma once

#include "model/attempt_spec.h"
#include "store/rundir.h"

enum {
    CHUNK_STALE_S = 15, /* attempts that a job has not got to in this time go to other jobs */
    CHUNK_WAIT_S = 45,  /* a job that has had nothing to do for this long takes its coordinator for
                         * dead, and ends */
};

/* Attempts for one job. All is borrowed. */
struct chunk {
    uint32_t job;
    struct request size; /* in a first chunk: what the job asked for, as in its `submit` */
    uint32_t slots;      /* the same */
    bool more;           /* the job should wait for another chunk */
    struct attempt_spec *const *attempts;
    size_t count;
};

/* The first chunks of one submission, in the order of its jobs. The attempts are of tasks in the
 * list. */
bool chunks_write(const struct rundir *rundir, uint32_t run_number, const struct tasklist *tasks,
                  const struct chunk *chunks, size_t count, struct error *err);
void chunks_remove(const struct rundir *rundir, uint32_t run_number, uint32_t first);

/* A chunk that was read back, and owns its attempts. */
struct loaded_chunk {
    struct request size;
    uint32_t slots;
    bool more;
    struct attempt_spec *attempts;
    size_t count;
    struct tasklist tasks, members; /* its arena holds the attempts' strings too */
};

/* Fills a zeroed chunk, which the caller frees in either case. */
bool chunks_read(const struct rundir *rundir, uint32_t run_number, uint32_t first, uint32_t job,
                 const struct strvec *columns, struct loaded_chunk *chunk, struct error *err);
void loaded_chunk_free(struct loaded_chunk *chunk);

/* A later chunk of a job. */
struct chunk_address {
    uint32_t run_number, job, number;
};

enum chunk_claim {
    CLAIM_WON,
    CLAIM_LOST,   /* the other side was first */
    CLAIM_ABSENT, /* for a job: it has not been offered yet */
    CLAIM_FAILED, /* `err` says why; the chunk must be taken to be the other side's */
};

/* Its `pack` record must be on the disk first, or a later run would not know that the job has it.
 */
bool chunks_offer(const struct rundir *rundir, struct chunk_address at,
                  const struct tasklist *tasks, const struct chunk *chunk, struct error *err);
/* For the job. On CLAIM_WON it fills a zeroed chunk, which the caller frees in any case. */
enum chunk_claim chunks_claim(const struct rundir *rundir, struct chunk_address at,
                              const struct strvec *columns, struct loaded_chunk *chunk,
                              struct error *err);
/* For a coordinator, whether or not the offer was completed. On CLAIM_WON the job will never run
 * it, and the caller records a `release`. Revoking it twice wins twice. */
enum chunk_claim chunks_revoke(const struct rundir *rundir, struct chunk_address at,
                               struct error *err);

/* Removes the later chunks of a job that has stopped. */
void chunks_remove_later(const struct rundir *rundir, uint32_t run_number, uint32_t job);
