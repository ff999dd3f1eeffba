/* chunk_source: the source of an agent in a scheduler job: the chunks that the coordinator
 * publishes for that job. It claims the next only when all of the last were taken, so that the
 * coordinator can still revoke what the agent has no room for.
 *
 * The agent's journal tells the coordinator of each end, and the coordinator decides
 * what follows, so an attempt that the agent leaves simply goes to another job. */
#pragma once

#include "agent/own_job.h"
#include "agent/source.h"
#include "store/chunks.h"
#include "store/session.h"

struct chunk_source;

/* Reads the job's first chunk, and borrows both. NULL on failure. */
struct chunk_source *chunk_source_open(const struct own_job *job, struct session *session,
                                       struct error *err);
void chunk_source_close(struct chunk_source **chunks); /* for AUTO */

/* It lasts until its attempts have all been taken and passed back. */
const struct loaded_chunk *chunk_source_first(const struct chunk_source *chunks);
/* Nothing may be taken from it until the job's journal is claimed. */
struct source chunk_source_get(struct chunk_source *chunks);
