#include "coordinator/run_times.h"

#include <math.h>

#define OVERHEAD_S 0.003 /* of starting and recording an attempt */

enum { RECENT = 48, OFTEN = 4 };

struct run_times {
    double grown_bytes[RECENT];
    double killed_bytes[RECENT]; /* the peak of an attempt that ran out of memory, or 0 */
    size_t grown_count, outcome_count;
    bool has_waited;
    double min_wait_s;
    size_t ended, running;
    double elapsed_sum_s, limit_sum_s, start_sum_s;
};

static void add(struct run_times *times, const struct attempt *attempt)
{
    if (attempt->usage.elapsed_s < 0 || attempt->status == STATUS_INTERRUPTED ||
        attempt->status == STATUS_CANCELLED)
        return;
    times->elapsed_sum_s += attempt->usage.elapsed_s;
    times->limit_sum_s += (double)attempt->request->time_s;
    times->ended++;
}

struct run_times *run_times_open(const struct ledger *ledger)
{
    struct run_times *times = xcalloc(1, sizeof *times);
    for (size_t i = 0; i < ledger_count(ledger); i++)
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
    if (!times->ended)
        return -1;
    /* When the first of many ends, the time of all the others would count against it alone. */
    double most_s = 2 * fmax(run_times_ended_s(times), run_times_running_s(times, now_s));
    return fmin((times->elapsed_sum_s + running_s) / (double)times->ended, most_s) + OVERHEAD_S;
}

double run_times_typical_limit_s(const struct run_times *times)
{
    return times->limit_sum_s / (double)MAX(times->ended, 1);
}

double run_times_ended_s(const struct run_times *times)
{
    return times->ended ? times->elapsed_sum_s / (double)times->ended : -1;
}

double run_times_running_s(const struct run_times *times, double now_s)
{
    return times->running ? now_s - times->start_sum_s / (double)times->running : 0;
}

void run_times_note_memory(struct run_times *times, const struct attempt *attempt, bool was_guess)
{
    int64_t first_bytes = attempt->notes ? attempt->notes->first.mem_bytes : 0;
    times->killed_bytes[times->outcome_count++ % RECENT] =
        attempt->status == STATUS_OUT_OF_MEMORY ? (double)attempt->usage.peak_mem_bytes : 0;
    if (!was_guess && (attempt->status == STATUS_OK || first_bytes))
        times->grown_bytes[times->grown_count++ % RECENT] =
            first_bytes ? (double)(attempt->request->mem_bytes - first_bytes) : 0;
}

struct growth run_times_growth(const struct run_times *times)
{
    size_t count = MIN(times->grown_count, RECENT);
    double mean = 0, square = 0;
    for (size_t i = 0; i < count; i++) {
        mean += times->grown_bytes[i] / (double)count;
        square += times->grown_bytes[i] * times->grown_bytes[i] / (double)count;
    }
    double deviation = sqrt(fmax(square - mean * mean, 0));
    return (struct growth){mean, deviation, .error_bytes = deviation / sqrt((double)MAX(count, 1))};
}

double run_times_often_short_bytes(const struct run_times *times)
{
    double most = 0;
    for (size_t i = 0; i < RECENT; i++) {
        size_t as_large = 0;
        for (size_t k = 0; times->killed_bytes[i] > most && k < RECENT; k++)
            as_large += times->killed_bytes[k] >= times->killed_bytes[i];
        most = as_large >= OFTEN ? times->killed_bytes[i] : most;
    }
    return most;
}

void run_times_note_wait(struct run_times *times, double waited_s)
{
    times->min_wait_s = times->has_waited ? fmin(times->min_wait_s, waited_s) : waited_s;
    times->has_waited = true;
}

double run_times_wait_s(const struct run_times *times)
{
    return times->min_wait_s;
}
