/* replay: the histories of tasks, built from their records. It reads no file. The result depends
 * neither on the order in which journals are read nor on reading a record twice. A history keeps
 * its address until replay_free. */
#pragma once

#include "store/writer.h"

struct replay;

struct replay *replay_new(void);
void replay_free(struct replay *replay);

size_t replay_count(const struct replay *replay);
uint64_t replay_changes(const struct replay *replay); /* rises whenever a history changes */
const struct history *replay_at(const struct replay *replay, size_t index);
const struct history *replay_find(const struct replay *replay, const char *id); /* or NULL */
/* What was decided after attempt n, or NULL. */
const struct decision *replay_decision(const struct history *history, uint32_t n);
/* What the attempt's end says of its dependencies, without the shared list. NULL where only the
 * record can tell. It lasts until the next record is applied. */
const struct tracking *replay_tracking(const struct replay *replay, const struct attempt *attempt);

/* Applies a record of a task, which is at `offset` in the writer's journal. `starter` wrote the
 * attempt's start, and differs from `writer` where a coordinator ends it for a dead job. */
void replay_record(struct replay *replay, const struct writer *writer, const struct writer *starter,
                   const struct event *event, int64_t offset);
/* Sets the assignment's history, and makes it the task's assignment unless a later job has the
 * task. */
void replay_assign(struct replay *replay, const struct packed *packed,
                   struct assignment *assignment);
/* Its queued tasks are free. */
void replay_chunk_closed(struct replay *replay, const struct job_chunk *chunk);
/* The writer is over: its running attempts are interrupted, and its queued tasks are free. */
void replay_writer_over(struct replay *replay, const struct writer *writer);

/* What this process has found out, and no record says. The first holds until the task's next
 * start, end or redo. Both strings may be NULL. */
void replay_set_currency(struct replay *replay, const char *id, enum currency currency,
                         const char *detail, const char *written_word);
void replay_set_listed(struct replay *replay, const char *id);
/* Why it is not current, and the word for --writes that might make it so; or NULL. */
const char *replay_currency_detail(const struct history *history);
const char *replay_written_word(const struct history *history);
