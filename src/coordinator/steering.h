/* steering: what the user asks of a live run from another process. `snug resume` hands over caps, a
 * budget, -j and --retry-failed; `snug cancel TASK` takes tasks out of the queue. */
#pragma once

#include "coordinator/queue.h"
#include "coordinator/stage.h"

struct steering;

/* Borrows all. It changes the stage's caps and its -j. */
struct steering *steering_open(struct stage *stage, struct queue *queue, struct session *session);
void steering_close(struct steering *steering); /* accepts NULL */
/* Cheap: it looks at the disk at most twice a second. */
void steering_poll(struct steering *steering);
