/* submissions: replays the records of what was sent to a scheduler: each submission, and the chunks
 * of its jobs. It reads no file. All keeps its address until it is freed. */
#pragma once

#include "store/replay.h"

struct submissions;

/* Borrows the replay, which it tells of each task that a job is given. */
struct submissions *submissions_new(struct replay *replay);
void submissions_free(struct submissions *submissions);

/* Each applies one kind of record. `writer` wrote it, and `job` is the one that it names. */
void submissions_apply_submit(struct submissions *submissions, struct writer *writer,
                              const struct event *event);
void submissions_apply_accepted(struct submissions *submissions,
                                const struct event *event); /* or `pending` */
void submissions_apply_pack(struct submissions *submissions, const struct writer *writer,
                            struct job *job, const struct event *event, int64_t offset);
void submissions_apply_release(struct submissions *submissions, struct job *job,
                               const struct event *event);

/* As in store/ledger.h. */
size_t submissions_count(const struct submissions *submissions);
const struct submission *submissions_at(const struct submissions *submissions, size_t index);
