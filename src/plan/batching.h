/* batching: puts a plan's tasks into batches, and says when a batch that failed is halved. */
#pragma once

#include "plan/job_def.h"
#include "plan/upstream.h"

/* Replaces the sized tasks of `work` by one item for each batch, with the batch's request. A task
 * that is infeasible by itself stays alone. */
bool batching_form(const struct job_def *def, const struct ledger *ledger,
                   const struct upstream *upstream, struct worklist *work, struct error *err);

/* The request for some of the tasks of a batch that failed. `whole` are all of them. A limit that
 * had grown or proved too small is kept, and any other follows from the formulas again. */
struct request batching_request_of_half(const struct job_def *def, const struct attempt *failed,
                                        const uint32_t *whole, size_t whole_count,
                                        const uint32_t *half, size_t half_count);

enum batch_fate {
    BATCH_AS_ONE_TASK, /* it is no batch that failed, so the usual rules hold */
    BATCH_GROWS,       /* if the usual rules give it more memory; else it is halved */
    BATCH_HALVED,
    BATCH_EDITED, /* it has changed its inputs, so running any part again could do that twice */
};

#define BATCH_EDITED_REASON "its batch is not halved, since it has changed some of its inputs"

/* Of the task's last attempt. */
enum batch_fate batching_fate(struct ledger *ledger, const struct history *history);
/* Why the members of that attempt's batch start afresh. The caller frees it. */
char *batching_why_halved(const struct attempt *failed);
