/* writer: who writes a journal, and the scheduler jobs that runners submitted. These are plain
 * structs, which only the ledger changes. */
#pragma once

#include "model/event.h"
#include "model/liveness.h"

struct pack;

/* The one process that writes a journal: a runner or a job. */
struct writer {
    struct origin origin;
    const struct header *header; /* NULL if it is damaged, or not written yet */
    enum liveness liveness;      /* as last judged; OVER is final */
    bool stopped;                /* it said that it is over, for this cause: */
    enum stop_cause stop;
    const char *stop_why;
    double started_s, heard_s; /* its first and last record, by its own clock */
    bool cancelled;            /* so are the tasks that it had not begun */
    bool ours;                 /* this process writes it */
    const char *stem;          /* "k" or "k.m" */
    struct pack *pack;         /* of a job; NULL for a runner */
    struct journal_reader *reader;
    uint32_t last_submitted; /* the highest first job of its submissions */
};

/* A task's place in a pack. It is `queued` while the pack is open and attempt n has not begun. */
struct seat {
    struct history *history;
    const struct pack *pack;
    const struct request *request;
    uint32_t n;
};

/* One scheduler job. It is open until it is revoked or ended, or its writer is over. */
struct pack {
    struct writer writer;
    const struct submission *submission; /* NULL only if that record is damaged */
    struct seat *seats;
    size_t count;
    bool begun, revoked;
    bool ended; /* a job_end is recorded, with: */
    enum job_outcome outcome;
    const char *detail;
    double missing_s; /* since when it is unlisted without having begun, on our clock; or 0 */
};

struct submission {
    uint32_t run_number;
    struct submit submit;
    const char *job_id; /* NULL until accepted */
    double at_s;
    struct pack **packs; /* submit.count of them; NULL where its record was never written */
};

static inline bool pack_is_open(const struct pack *pack)
{
    return pack->writer.liveness != LIVENESS_OVER;
}
