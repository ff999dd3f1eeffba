#include "policy/admit.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/compare.h"

enum {
    RECENT_GROWTHS = 16,
    AMPLE_GROWTHS = 12, /* with room for so many, even the largest attempts can grow together */
    MAX_GAP_S = 10,
};

void load_add(struct load *load, const struct request *request, int sign)
{
    load->tasks += sign;
    load->cpus += sign * request_total_cpus(request);
    load->mem_bytes += sign * request->mem_bytes;
}

bool admit_fits(const struct load *capacity, const struct load *used, const struct request *request)
{
    return used->tasks == 0 || (used->tasks < capacity->tasks &&
                                request_total_cpus(request) <= capacity->cpus - used->cpus &&
                                request->mem_bytes <= capacity->mem_bytes - used->mem_bytes);
}

bool admit_passes(const struct load *capacity, const struct load *passed,
                  const struct request *blocked, const struct request *request)
{
    struct load set_aside = *passed;
    load_add(&set_aside, blocked, 1);
    return admit_fits(capacity, &set_aside, request);
}

void growths_add(struct growths *growths, int64_t grown_bytes, double elapsed_s)
{
    growths->count++;
    double weight = 1 / (double)MIN(growths->count, RECENT_GROWTHS);
    growths->bytes += weight * ((double)grown_bytes - growths->bytes);
    growths->seconds += weight * (elapsed_s - growths->seconds);
}

double growths_gap_s(const struct growths *growths, const struct load *capacity, int64_t free_bytes)
{
    double slots = (double)capacity->tasks, room_bytes = (double)MAX(free_bytes, 0);
    if (room_bytes < fmin(growths->bytes, (double)capacity->mem_bytes / slots / 2))
        return INFINITY;
    /* Half the mean time between two ends, so that the starts keep up with them. */
    return room_bytes < AMPLE_GROWTHS * growths->bytes
               ? fmin(growths->seconds / slots / 2, MAX_GAP_S)
               : 0;
}

void durations_add(struct durations *durations, double elapsed_s, int64_t limit_s)
{
    size_t kept = ARRAY_LEN(durations->seconds);
    durations->seconds[durations->count++ % kept] = (float)elapsed_s;
    if (limit_s)
        durations->share_of_limit[durations->limited_count++ % kept] =
            (float)(elapsed_s / (double)limit_s);
}

static double ninth_decile(const float *values, size_t count)
{
    float sorted[ARRAY_LEN(((struct durations *)NULL)->seconds)];
    count = MIN(count, ARRAY_LEN(sorted));
    memcpy(sorted, values, count * sizeof *values);
    qsort(sorted, count, sizeof *sorted, compare_float);
    return sorted[count * 9 / 10];
}

double durations_expect_s(const struct durations *durations, int64_t limit_s, double cut_off_s)
{
    double usual_s = (double)limit_s;
    if (limit_s && durations->limited_count)
        usual_s *= ninth_decile(durations->share_of_limit, durations->limited_count);
    else if (durations->count)
        usual_s = ninth_decile(durations->seconds, durations->count);
    double expected_s = MAX(usual_s, cut_off_s);
    return limit_s ? MIN(expected_s, (double)limit_s) : expected_s;
}

double admit_time_needed_s(int64_t limit_s, double expected_s, double length_s)
{
    if (!limit_s)
        return MAX(2 * expected_s, 0);
    double enough_s = expected_s > 0 ? MAX(0.9 * length_s, 2 * expected_s) : (double)limit_s;
    return MIN((double)limit_s, enough_s);
}
