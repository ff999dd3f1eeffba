/* clock: the two clocks, in seconds. */
#pragma once

#include <time.h>

static inline double clock_read_s(clockid_t which)
{
    struct timespec now;
    clock_gettime(which, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* For intervals: never steps. */
static inline double clock_now_s(void)
{
    return clock_read_s(CLOCK_MONOTONIC);
}

/* Since 1970: for showing to people, never for ordering. */
static inline double clock_wall_s(void)
{
    return clock_read_s(CLOCK_REALTIME);
}

static inline void clock_sleep_s(double seconds)
{
    time_t whole = (time_t)seconds;
    nanosleep(&(struct timespec){whole, (long)((seconds - (double)whole) * 1e9)}, NULL);
}
