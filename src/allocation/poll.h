/* poll: when to ask the scheduler about jobs, and how recent its answers are.
 *
 * It asks often while the run is young, since that is when mistakes show, and later once a minute.
 * It reads no clock, so a simulation can drive it. */
#pragma once

#include "scheduler/scheduler.h"
#include "store/session.h"

struct poller;

struct poll_times {
    double started_s, now_s;
    double asked_s, listed_s; /* the last listing that was tried, and the last that succeeded */
    double recalled_s;        /* when ended jobs were last asked about */
    uint32_t listing;         /* how many listings have succeeded */
    /* How long a pending job may be missing from listings. It grows while jobs keep vanishing. */
    double vanish_wait_s;
};

/* Borrows both. */
struct poller *poller_open(struct scheduler *scheduler, struct session *session, double now_s);
void poller_close(struct poller *poller);
const struct poll_times *poller_times(const struct poller *poller);
void poller_set_time(struct poller *poller, double now_s);

/* Something waits for the next listing, which should come soon. */
void poller_hurry(struct poller *poller);
/* The same, where the last listing told something new, so that the gap need not grow. */
void poller_hurry_anew(struct poller *poller);
/* Lists the user's jobs, if it is time to. False if it is not, or the scheduler failed. */
bool poller_list(struct poller *poller, struct job_rows *rows);
/* Asks how these jobs ended; with no ids, only notes that there were none to ask about. */
void poller_recall(struct poller *poller, const struct strvec *ids, struct job_rows *rows);

/* A job vanished without beginning, after a wait of `waited_s`; or one has begun. */
void poller_note_vanished(struct poller *poller, double waited_s);
void poller_note_begun(struct poller *poller);
