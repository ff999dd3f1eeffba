#include "agent/admission.h"

#include <math.h>

#include "base/clock.h"
#include "base/show.h"
#include "host/machine.h"

#define PAUSE_S 1.0 /* after the host ran short of memory or processes */
enum { BACKOFF = 4 };

struct admission {
    struct session *session;
    bool foreground, in_job;
    int64_t jobs;       /* the -j that the capacity follows */
    int64_t host_tasks; /* the most that admission_limit allows */
    struct load capacity, used;
    uint64_t turn;      /* rises whenever an attempt starts that overtakes none */
    struct load passed; /* by those that overtook in this turn */
    int64_t max_tasks;  /* what capacity.tasks may return to */
    int64_t largest_peak_bytes;
    struct growths growths; /* only in a job */
    double last_start_s, paused_until_s;
    int64_t process_tasks; /* how many the limit on processes is thought to allow */
    int64_t patience;      /* rounds of successes before one more is tried; 0 until it is reached */
    int64_t successes;     /* since process_tasks changed */
};

/* -j alone may exceed the cores, as for tasks that mostly wait. Cores that --cpus asks for are
 * really set aside. */
static struct load host_capacity(const struct spec *spec)
{
    struct machine host;
    machine_read(&host);
    struct load capacity = {host.cpus, host.cpus, host.mem_bytes};
    if (spec->jobs != JOBS_AUTO)
        capacity.tasks = MAX(spec->jobs, 1);
    if (spec->jobs != JOBS_AUTO && !spec->request[RESOURCE_CPUS].text)
        capacity.cpus = capacity.tasks;
    return capacity;
}

struct admission *admission_open(const struct spec *spec, const struct load *share,
                                 struct session *session)
{
    struct load capacity = share ? *share : host_capacity(spec);
    if (capacity.mem_bytes == INT64_MAX)
        capacity.mem_bytes = host_capacity(spec).mem_bytes;
    struct admission *admission = xmalloc(sizeof *admission);
    *admission = (struct admission){.session = session,
                                    .foreground = spec->jobs == 0,
                                    .in_job = share != NULL,
                                    .jobs = spec->jobs,
                                    .host_tasks = INT64_MAX,
                                    .capacity = capacity,
                                    .turn = 1,
                                    .max_tasks = capacity.tasks,
                                    .process_tasks = capacity.tasks};
    return admission;
}

void admission_close(struct admission *admission)
{
    free(admission);
}

static void tell_of_limit(const struct admission *admission, const char *why, int64_t tasks)
{
    session_notice(admission->session, "%s, so at most %s task%s will run at once", why,
                   show_count(tasks).text, plural(tasks));
}

void admission_limit(struct admission *admission, int64_t tasks, const char *why, size_t work)
{
    if (tasks < MIN(admission->capacity.tasks, (int64_t)work))
        tell_of_limit(admission, why, tasks);
    admission->max_tasks = admission->capacity.tasks = MIN(admission->capacity.tasks, tasks);
    admission->host_tasks = tasks;
}

void admission_follow_jobs(struct admission *admission, const struct spec *spec)
{
    if (spec->jobs == admission->jobs)
        return;
    struct load wanted = host_capacity(spec);
    admission->jobs = spec->jobs;
    admission->capacity.cpus = wanted.cpus;
    admission->process_tasks = admission->max_tasks = admission->capacity.tasks =
        MIN(wanted.tasks, admission->host_tasks);
}

/* Until the next attempt may start. */
static double gap_left_s(const struct admission *admission)
{
    if (!admission->growths.count || !admission->used.tasks)
        return 0;
    return admission->last_start_s - clock_now_s() +
           growths_gap_s(&admission->growths, &admission->capacity,
                         admission_free_bytes(admission));
}

int admission_wait_ms(const struct admission *admission, int max_ms)
{
    double left_ms = ceil(gap_left_s(admission) * 1000);
    return left_ms > 0 && left_ms < max_ms ? (int)left_ms : max_ms;
}

bool admission_has_slot(const struct admission *admission, size_t unfinished)
{
    const struct load *used = &admission->used, *capacity = &admission->capacity;
    if ((admission->paused_until_s > 0 && clock_now_s() < admission->paused_until_s) ||
        gap_left_s(admission) > 0)
        return false;
    /* A result is synced while the next task runs; but under -j 1 tasks must end in order. */
    bool in_order = admission->foreground || admission->jobs == 1;
    return used->tasks < capacity->tasks && used->cpus < capacity->cpus &&
           (int64_t)unfinished < (in_order ? 1 : 2 * capacity->tasks);
}

bool admission_fits(const struct admission *admission, const struct request *request,
                    const struct request *blocked)
{
    return admit_fits(&admission->capacity, &admission->used, request) &&
           (!blocked || admit_passes(&admission->capacity, &admission->passed, blocked, request));
}

static void count(struct admission *admission, const struct reservation *reservation, int sign)
{
    load_add(&admission->used, &reservation->request, sign);
    if (reservation->overtook == admission->turn)
        load_add(&admission->passed, &reservation->request, sign);
}

struct reservation admission_reserve(struct admission *admission, const struct request *request,
                                     bool overtakes)
{
    if (!overtakes) {
        admission->turn++;
        admission->passed = (struct load){0};
    }
    admission->last_start_s = clock_now_s();
    struct reservation reservation = {*request, true, overtakes ? admission->turn : 0,
                                      request->mem_bytes, admission->last_start_s};
    count(admission, &reservation, 1);
    return reservation;
}

void admission_resize(struct admission *admission, struct reservation *reservation,
                      const struct request *request)
{
    count(admission, reservation, -1);
    reservation->request = *request;
    count(admission, reservation, 1);
}

void admission_release(struct admission *admission, struct reservation *reservation)
{
    if (!reservation->held)
        return;
    count(admission, reservation, -1);
    if (admission->in_job)
        growths_add(&admission->growths, reservation->request.mem_bytes - reservation->first_bytes,
                    clock_now_s() - reservation->started_s);
    reservation->held = false;
}

int64_t admission_free_bytes(const struct admission *admission)
{
    return admission->capacity.mem_bytes - admission->used.mem_bytes;
}

void admission_note_end(struct admission *admission, int64_t peak_bytes, bool succeeded)
{
    int64_t largest_bytes = MAX(admission->largest_peak_bytes, peak_bytes);
    admission->largest_peak_bytes = largest_bytes;
    if (succeeded && admission->patience &&
        ++admission->successes >= admission->patience * admission->capacity.tasks) {
        admission->process_tasks = admission->capacity.tasks + 1;
        admission->successes = 0;
    }
    int64_t most = MIN(admission->max_tasks, admission->process_tasks);
    /* One more at a time, and only with room for two more of the largest task seen. */
    if (succeeded && admission->capacity.tasks < most && largest_bytes > 0 &&
        machine_available_bytes() / (admission->capacity.tasks + 2) > largest_bytes)
        admission->capacity.tasks++;
}

static void run_fewer(struct admission *admission, const char *shortage)
{
    int64_t tasks = MAX(admission->used.tasks - 1, 1);
    if (tasks < admission->capacity.tasks)
        tell_of_limit(admission, shortage, tasks);
    admission->capacity.tasks = MIN(admission->capacity.tasks, tasks);
    admission->paused_until_s = clock_now_s() + PAUSE_S;
}

bool admission_note_pressure(struct admission *admission, int64_t in_use_bytes)
{
    int64_t tasks = MAX(admission->used.tasks, 1);
    admission->largest_peak_bytes = MAX(admission->largest_peak_bytes, in_use_bytes / tasks);
    run_fewer(admission, "memory ran short");
    return tasks == 1 && in_use_bytes > admission->capacity.mem_bytes / 2;
}

/* Several tasks usually reach the limit together, so this is said once. What used up the processes
 * may pass, so more are tried later: less often each time that this fails, as it costs an attempt.
 */
void admission_note_process_limit(struct admission *admission)
{
    if (!admission->patience)
        session_notice(admission->session, "the limit on processes ('ulimit -u' or pids.max) was "
                                           "reached, so fewer tasks will run at once");
    if (clock_now_s() >= admission->paused_until_s || !admission->patience)
        admission->patience = MIN(MAX(admission->patience, 1) * BACKOFF, INT32_MAX);
    admission->successes = 0;
    admission->process_tasks = admission->capacity.tasks =
        MAX(MIN(admission->capacity.tasks, admission->used.tasks * 3 / 4), 1);
    admission->paused_until_s = clock_now_s() + PAUSE_S;
}

bool admission_note_shortage(struct admission *admission, const char *what)
{
    if (!admission->used.tasks)
        return false;
    admission->max_tasks = admission->used.tasks;
    run_fewer(admission, what);
    return true;
}
