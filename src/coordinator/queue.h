/* queue: the attempts that a run has yet to make, and the count of its tasks by status. The budget,
 * canaries and learned sizing are behind it, so they are the same wherever the attempts run.
 *
 * The queue owns each spec. One that was taken is outstanding until it is passed to queue_finish,
 * queue_give_back or queue_drop, or the queue is closed. A task is *settled* when it will not run
 * again in this session. */
#pragma once

#include "coordinator/account.h"
#include "learn/autosize.h"
#include "model/progress.h"
#include "plan/orders.h"
#include "store/cancellations.h"

struct queue;

/* Hears of each task that is settled. False fails the session. */
typedef bool settled_sink(void *context, uint32_t task, struct error *err);

/* Borrows all. `settled` may be NULL. */
struct queue *queue_open(const struct plan *plan, struct autosize *autosize,
                         struct session *session, settled_sink *settled, void *context);
void queue_close(struct queue *queue); /* accepts NULL */

enum supply queue_take(struct queue *queue, struct attempt_spec **attempt);
/* Takes a CHOICE_ADOPT task, which a job of an earlier run has as attempt n. */
struct attempt_spec *queue_adopt(struct queue *queue, uint32_t task, uint32_t n,
                                 const struct request *request);
size_t queue_left(const struct queue *queue); /* attempts that wait to be taken */

/* Counts an outstanding attempt as STATUS_QUEUED or STATUS_RUNNING. */
void queue_mark(struct queue *queue, const struct attempt_spec *attempt, enum status status);
/* Whether the budget covers a larger request for an outstanding attempt. If so, it holds that. */
bool queue_may_grow(struct queue *queue, struct attempt_spec *attempt,
                    const struct request *limits);
/* The attempt did not run. With the first it is the next to be taken; with the second its task is
 * settled. */
void queue_give_back(struct queue *queue, struct attempt_spec *attempt);
void queue_drop(struct queue *queue, struct attempt_spec *attempt);
/* The same as queue_drop, because the budget does not cover this worst case of its job. */
void queue_leave_for_budget(struct queue *queue, struct attempt_spec *attempt,
                            const struct spending *of_job);
/* An outstanding attempt is to have a job of just its size, so a learned request must allow for
 * that. */
void queue_forbid_growth(struct queue *queue, struct attempt_spec *attempt);
/* Whether learned requests from now on should do without growth in place, though it may come. */
void queue_set_growth_risky(struct queue *queue, bool is_risky);
struct account *queue_account(const struct queue *queue);
/* The attempt ran, and is charged. Its task must then be retried or settled. */
void queue_finish(struct queue *queue, struct attempt_spec *attempt);
void queue_retry(struct queue *queue, uint32_t task, const struct request *request);
/* The same for tasks that are to share an attempt. It is the next to be taken. */
void queue_retry_batch(struct queue *queue, const uint32_t *tasks, size_t count,
                       const struct request *request);
void queue_settle(struct queue *queue, uint32_t task, bool ran);

bool queue_has_delayed(const struct queue *queue); /* a retry waits for its time */
/* How long it is until the next task may start, if that must be such a retry; else 0. */
double queue_pause_s(const struct queue *queue);

/* The definition's caps or budget have changed. */
void queue_follow_caps(struct queue *queue);
/* Whether the task was settled because the budget did not cover it. */
bool queue_is_over_budget(const struct queue *queue, uint32_t task);
/* A settled task runs again after all. */
void queue_revive(struct queue *queue, uint32_t task, const struct request *request);
/* Records and settles the cancelled tasks that wait to be taken. */
void queue_cancel(struct queue *queue, const struct cancellations *cancelled, bool has_news);

/* A task is known by its position in the definition's list. */
uint32_t queue_task_of(const struct queue *queue, const struct attempt_spec *attempt);
/* An attempt has one task, or those of its batch. */
size_t queue_task_count(const struct attempt_spec *attempt);
uint32_t queue_task_at(const struct queue *queue, const struct attempt_spec *attempt, size_t index);
uint8_t queue_marks(const struct queue *queue, uint32_t task);      /* enum task_mark */
enum status queue_status(const struct queue *queue, uint32_t task); /* as it is counted */
/* Only the counts are set. */
const struct progress *queue_progress(const struct queue *queue);
/* The campaign as policy/retry.h takes it, with this run's budget. */
const struct recovery *queue_recovery(const struct queue *queue);
