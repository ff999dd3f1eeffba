/* slots: the table of a pool's supervisor processes, which are known by their index. An index lasts
 * as long as the table; its supervisor is started when needed, and replaced if it dies. */
#pragma once

#include <sys/types.h>

#include "host/wire.h"

struct slots;

/* A slot's socket is added to epoll_fd, with its index as the data. With `max_slots` slots, an idle
 * worker makes way for any launch. */
struct slots *slots_open(int epoll_fd, int suspend_fd, size_t max_slots);
void slots_close(struct slots *self); /* accepts NULL */

/* Sends the launch to the idle slot that suits it best, or to a new one, whose supervisor makes its
 * tasks' cgroups in `cgroup` unless that is NULL. Returns the index, or -1 with errno. */
ssize_t slots_assign(struct slots *self, const struct launch *launch, const char *cgroup);
void slots_release(struct slots *self, size_t index, bool has_worker); /* it is idle again */

size_t slots_count(const struct slots *self);
size_t slots_busy_count(const struct slots *self);
pid_t slots_pid(const struct slots *self, size_t index); /* 0 while it has no supervisor */
struct wire *slots_wire(const struct slots *self, size_t index);

/* Ends the supervisor and waits for it. If it was killed, removes what it left. */
void slots_end_supervisor(struct slots *self, size_t index);
void slots_end_idle_supervisors(struct slots *self);
/* These two end the workers of idle slots, and return whether there was one. */
bool slots_retire_worker(struct slots *self, size_t index);
bool slots_retire_idle_workers(struct slots *self);
