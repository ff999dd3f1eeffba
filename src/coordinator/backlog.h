/* backlog: the attempts that are next in the queue, for one pass that matches them to jobs. It
 * takes them from the queue only as they are looked at, and gives back those that no job got. */
#pragma once

#include "allocation/provision.h"
#include "coordinator/dispatch.h"

struct backlog;

/* Until the first tasks have shown that the command works, it holds only enough for a halt. */
struct backlog *backlog_open(const struct coordinator *run, const struct dispatch *dispatch);
void backlog_close(struct backlog **backlog); /* for AUTO */

/* Whether there is such a position. */
bool backlog_reach(struct backlog *backlog, size_t position);
/* Of a position that was reached; NULL once it is taken. */
struct attempt_spec *backlog_peek(const struct backlog *backlog, size_t position);
struct attempt_spec *backlog_take(struct backlog *backlog, size_t position);

bool backlog_is_retry(const struct backlog *backlog, const struct attempt_spec *attempt);
/* Whether the attempt must have a job to itself. */
bool backlog_is_solitary(const struct backlog *backlog, const struct attempt_spec *attempt);
/* Whether a shared job could run such a request, once it had room, before its time is up. */
bool backlog_suits(const struct backlog *backlog, const struct job_view *job,
                   const struct request *request);
/* What these attempts need of shared jobs, less the counts of tasks and jobs. */
struct demand backlog_demand(const struct backlog *backlog,
                             const struct attempt_spec *const *attempts, size_t count);
