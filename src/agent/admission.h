/* admission: the cores and memory of an agent's host, and which attempts fit in them.
 *
 * A small attempt may overtake one that is blocked, but only with what that one will not need.
 * When memory or processes run short, fewer attempts run at once. In a shared job, attempts that
 * are likely to grow start one after another. */
#pragma once

#include "policy/admit.h"
#include "store/session.h"

struct admission;

/* An attempt's part of the host. Zeroed: it holds nothing. */
struct reservation {
    struct request request;
    bool held;
    uint64_t overtook; /* which blocked attempt it went ahead of, or 0 */
    int64_t first_bytes;
    double started_s;
};

/* `share` is what a job of snug's own was sized for, or NULL for all of the host. */
struct admission *admission_open(const struct spec *spec, const struct load *share,
                                 struct session *session);
void admission_close(struct admission *admission);

/* Never more than so many at once, for this reason. It is said if that holds back any of the
 * `work`. */
void admission_limit(struct admission *admission, int64_t tasks, const char *why, size_t work);

/* Whether to look for another attempt at all. `unfinished` includes those that only wait to be
 * published. */
bool admission_has_slot(const struct admission *admission, size_t unfinished);
/* How long to wait before asking that again; at most `max_ms`. */
int admission_wait_ms(const struct admission *admission, int max_ms);
/* `blocked` is the request that it would overtake, or NULL. */
bool admission_fits(const struct admission *admission, const struct request *request,
                    const struct request *blocked);
struct reservation admission_reserve(struct admission *admission, const struct request *request,
                                     bool overtakes);
void admission_resize(struct admission *admission, struct reservation *reservation,
                      const struct request *request);
void admission_release(struct admission *admission, struct reservation *reservation); /* once */
/* That no attempt has reserved. Negative if they have reserved more than there is. */
int64_t admission_free_bytes(const struct admission *admission);

/* An attempt has ended. After a success, one more may run at once if memory allows. */
void admission_note_end(struct admission *admission, int64_t peak_bytes, bool succeeded);
/* The host is short of memory. Returns whether a single attempt fills it. */
bool admission_note_pressure(struct admission *admission, int64_t in_use_bytes);
/* A task has reached the limit on processes. */
void admission_note_process_limit(struct admission *admission);
/* An attempt could not start, for want of processes or descriptors. False if no running attempt
 * could free any. */
bool admission_note_shortage(struct admission *admission, const char *what);
/* Follows a -j that has changed since. Running tasks above a lower one finish. */
void admission_follow_jobs(struct admission *admission, const struct spec *spec);
