#include "coordinator/run_times.h"

#define OVERHEAD_S 0.003 /* of starting and recording an attempt */

struct run_times {
    size_t ended, running;
    double elapsed_sum_s, limit_sum_s, start_sum_s;
};

static void add(struct run_times *times, const struct attempt *attempt)
{
    if (attempt->usage.elapsed_s < 0 || attempt->status == STATUS_INTERRUPTED ||
        attempt->status == STATUS_CANCELLED)
        return;
    times->elapsed_sum_s += attempt->usage.elapsed_s;
    times->limit_sum_s += (double)attempt->request.time_s;
    times->ended++;
}

struct run_times *run_times_open(const struct ledger *ledger)
{
    struct run_times *times = xcalloc(1, sizeof *times);
    for (size_t i = 0; i < ledger->count; i++)
        if (ledger_at(ledger, i)->status == STATUS_OK)
            add(times, ledger_at(ledger, i)->last);
    return times;
}

void run_times_close(struct run_times *times)
{
    free(times);
}

void run_times_note_start(struct run_times *times, double now_s)
{
    times->running++;
    times->start_sum_s += now_s;
}

void run_times_note_end(struct run_times *times, const struct attempt *attempt, double started_s)
{
    times->start_sum_s = --times->running ? times->start_sum_s - started_s : 0;
    add(times, attempt);
}

size_t run_times_count(const struct run_times *times)
{
    return times->ended;
}

double run_times_typical_s(const struct run_times *times, double now_s)
{
    double running_s = MAX((double)times->running * now_s - times->start_sum_s, 0);
    return times->ended ? (times->elapsed_sum_s + running_s) / (double)times->ended + OVERHEAD_S
                        : -1;
}

double run_times_typical_limit_s(const struct run_times *times)
{
    return times->limit_sum_s / (double)MAX(times->ended, 1);
}
