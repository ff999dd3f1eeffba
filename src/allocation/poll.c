#include "allocation/poll.h"

#include <math.h>

enum {
    MIN_GAP_S = 3,
    MAX_GAP_S = 60,
    MAX_HURRIED_GAP_S = 30,
    MIN_VANISH_WAIT_S = 10,
    MAX_VANISH_WAIT_S = 600,
};

struct poller {
    struct scheduler *scheduler;
    struct session *session;
    struct poll_times times;
    bool hurried;
    double hurried_gap_s, failed_gap_s; /* each grows while its cause lasts */
};

struct poller *poller_open(struct scheduler *scheduler, struct session *session, double now_s)
{
    struct poller *poller = xmalloc(sizeof *poller);
    *poller = (struct poller){
        .scheduler = scheduler,
        .session = session,
        .times = {now_s, now_s, now_s, now_s, .vanish_wait_s = MIN_VANISH_WAIT_S},
    };
    return poller;
}

void poller_close(struct poller *poller)
{
    free(poller);
}

const struct poll_times *poller_times(const struct poller *poller)
{
    return &poller->times;
}

void poller_set_time(struct poller *poller, double now_s)
{
    poller->times.now_s = now_s;
}

void poller_hurry(struct poller *poller)
{
    poller->hurried = true;
}

void poller_hurry_anew(struct poller *poller)
{
    poller->hurried = true;
    poller->hurried_gap_s = 0;
}

static bool is_time_to_list(const struct poller *poller)
{
    const struct poll_times *times = &poller->times;
    double gap_s = fmin(fmax((times->now_s - times->started_s) / 5, MIN_GAP_S), MAX_GAP_S);
    if (poller->hurried)
        gap_s = fmin(gap_s, times->listing ? fmax(poller->hurried_gap_s, 1) : 0);
    return times->now_s >= times->asked_s + fmax(gap_s, poller->failed_gap_s);
}

bool poller_list(struct poller *poller, struct job_rows *rows)
{
    AUTO(error_clear) struct error err = {0};
    struct poll_times *times = &poller->times;
    if (!is_time_to_list(poller))
        return false;
    times->asked_s = times->now_s;
    poller->hurried_gap_s =
        poller->hurried ? fmin(poller->hurried_gap_s * 1.5 + 0.5, MAX_HURRIED_GAP_S) : 0;
    poller->hurried = false;
    if (!poller->scheduler->ops->list(poller->scheduler, rows, &err)) {
        if (poller->failed_gap_s == 0)
            session_notice(poller->session,
                           "warning: %s; snug goes on following the jobs through the run directory",
                           err.what);
        poller->failed_gap_s = fmin(poller->failed_gap_s * 1.5 + 1, MAX_GAP_S);
        return false;
    }
    poller->failed_gap_s = 0;
    times->listing++;
    times->listed_s = times->now_s;
    return true;
}

void poller_recall(struct poller *poller, const struct strvec *ids, struct job_rows *rows)
{
    AUTO(error_clear) struct error ignored = {0};
    if (ids->count)
        poller->scheduler->ops->recall(poller->scheduler, ids, rows, &ignored);
    poller->times.recalled_s = poller->times.now_s;
}

void poller_note_vanished(struct poller *poller, double waited_s)
{
    poller->times.vanish_wait_s = fmin(waited_s * 2, MAX_VANISH_WAIT_S);
}

void poller_note_begun(struct poller *poller)
{
    poller->times.vanish_wait_s = MIN_VANISH_WAIT_S;
}
