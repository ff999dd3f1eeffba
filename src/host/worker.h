/* worker: the conversation with a process that takes tasks as lines, and answers each with one.
 * It reads them from descriptor 3 and answers on 4: low numbers, which even dash can name. */
#pragma once

#include <poll.h>

#include "host/pool.h"
#include "host/spawn.h"

/* An answer passes through memory several times over. A longer one is cut one byte past this. */
enum { WORKER_MAX_ANSWER_BYTES = 64 << 20 };

struct worker;

struct worker *worker_new(void); /* release it with worker_close, then free */
bool worker_is_started(const struct worker *worker);
/* Spawns it with its pipes. Here and below, `tmpdir` may be NULL. On -1, errno says why. */
pid_t worker_start(struct worker *worker, const struct launch *launch, struct spawn spawn,
                   const char *tmpdir);
/* Whether it can take this launch. One that spoke out of turn cannot: its next line could be
 * taken for the answer to the wrong task. */
bool worker_suits(const struct worker *worker, const struct launch *launch);
bool worker_is_worn(const struct worker *worker, const struct launch *launch); /* by its uses */

/* The empty message has a forking worker end its child, and starts the count of uses afresh. */
void worker_ask(struct worker *worker, const char *message, const char *tmpdir);
struct pollfd worker_wanted_to_send(const struct worker *worker);
struct pollfd worker_wanted_to_hear(const struct worker *worker);
void worker_send(struct worker *worker);
void worker_hear(struct worker *worker); /* takes what has arrived, without waiting */
const char *worker_answer(const struct worker *worker); /* NULL until the whole line has come */
bool worker_says_error(const char *answer);
/* Whether it has read nothing of the message. */
bool worker_never_looked(const struct worker *worker);

void worker_hang_up(struct worker *worker); /* it will read end of file */
void worker_close(struct worker *worker);
