#include "coordinator/backlog.h"

#include <math.h>

#include "policy/halt.h"

enum {
    TRIAL_ABOVE_TASKS = 32, /* a larger run first tries enough tasks for a halt, */
    TRIAL_RUNNING_S = 20,   /* until they have run this long */
    TRIAL_WAITING_S = 600,  /* or waited this long */
    KNOWN_LONG_S = 120,     /* tasks that have run this long need not end to be called long */
    FIRST_SIZES = 3,
    NEXT_IN_TURN = 32,
};

static const double MIN_DEVIATION = 0.05; /* of a task's memory, so that one can always grow */

struct backlog {
    const struct coordinator *run;
    const struct run_times *run_times;
    const struct poll_times *times;
    struct attempt_spec **attempts;
    size_t count, limit;
    bool is_growth_risky;
};

/* The first tasks start together and span the range of sizes. Jobs that were sized by only the
 * first of them to end would be wrong, so the others are given a little longer. */
static bool awaits_first_sizes(const struct backlog *self)
{
    const struct job_def *def = self->run->plan->def;
    size_t ended = run_times_count(self->run_times);
    double running_s = run_times_running_s(self->run_times, self->times->now_s);
    double ended_s = run_times_ended_s(self->run_times);
    return def->spec->on != ON_LOCAL && sizer_is_auto(def->sizer, RESOURCE_MEM) && ended &&
           ended < FIRST_SIZES && running_s > ended_s / 2 &&
           running_s < ended_s + fmin(ended_s, TRIAL_RUNNING_S);
}

/* How many more attempts jobs may be given for now. */
static size_t find_limit(const struct backlog *self)
{
    const struct spec *spec = self->run->plan->def->spec;
    const struct progress *progress = queue_progress(self->run->queue);
    size_t out = progress->counts[STATUS_QUEUED] + progress->counts[STATUS_RUNNING];
    bool is_unproven = !run_times_count(self->run_times)
                           ? self->times->now_s < self->times->started_s + TRIAL_WAITING_S
                           : completion_may_halt(self->run->completion);
    /* A trial costs a wait in the queue, and could neither halt nor size these jobs. */
    bool is_pointless = spec->halt == HALT_NEVER && spec->pack_tasks;
    if (awaits_first_sizes(self))
        return 0;
    if (!is_unproven || is_pointless || spec->on == ON_LOCAL ||
        self->run->plan->work.count <= TRIAL_ABOVE_TASKS ||
        run_times_running_s(self->run_times, self->times->now_s) >= TRIAL_RUNNING_S)
        return SIZE_MAX;
    size_t given = MIN(out + progress->ended, HALT_FIRST_TASKS);
    return given == HALT_FIRST_TASKS && !out ? 1 : HALT_FIRST_TASKS - given;
}

struct backlog *backlog_open(const struct coordinator *run, const struct dispatch *dispatch)
{
    struct backlog *self = xmalloc(sizeof *self);
    *self = (struct backlog){.run = run,
                             .run_times = dispatch_run_times(dispatch),
                             .times = fleet_times(dispatch_fleet(dispatch))};
    self->limit = find_limit(self);
    /* A job has little room to spare, and a task that finds none loses an attempt and its work. */
    self->is_growth_risky = run->plan->def->spec->on != ON_LOCAL &&
                            !autosize_guesses_memory(run->autosize) &&
                            (run_times_ended_s(self->run_times) >= PROVISION_SHORT_S ||
                             run->plan->def->caps.attempts > 0);
    queue_set_growth_risky(run->queue, self->is_growth_risky);
    return self;
}

void backlog_close(struct backlog **self)
{
    for (size_t i = (*self)->count; i-- > 0;)
        if ((*self)->attempts[i])
            queue_give_back((*self)->run->queue, (*self)->attempts[i]);
    free((*self)->attempts);
    free(STEAL(*self));
}

bool backlog_reach(struct backlog *self, size_t position)
{
    struct attempt_spec *attempt;
    while (self->count <= position && self->count < self->limit) {
        if (queue_take(self->run->queue, &attempt) == SUPPLY_READY)
            *ARRAY_PUSH(self->attempts, self->count) = attempt;
        else
            self->limit = self->count;
    }
    return position < self->count;
}

struct attempt_spec *backlog_peek(const struct backlog *self, size_t position)
{
    return self->attempts[position];
}

struct attempt_spec *backlog_take(struct backlog *self, size_t position)
{
    return STEAL(self->attempts[position]);
}

static const struct attempt *last_attempt(const struct backlog *self,
                                          const struct attempt_spec *attempt)
{
    return attempt->n > 1 ? history_outcome(ledger_find(self->run->plan->ledger, attempt->task->id))
                          : NULL;
}

bool backlog_is_retry(const struct backlog *self, const struct attempt_spec *attempt)
{
    return last_attempt(self, attempt) != NULL;
}

/* When the scheduler kills a shared job, or the kernel a task in it, nothing shows which task was
 * at fault. Each is then tried alone, where a second kill can only be its own. */
static bool is_suspect(const struct attempt *last)
{
    const struct job *job = last ? last->origin->writer->job : NULL;
    if (!job || last->status != STATUS_INTERRUPTED || last->unended)
        return false;
    return !job->ended || job->outcome == JOB_OOM || job->outcome == JOB_TIMEOUT ||
           job->outcome == JOB_OUT_OF_STORAGE;
}

bool backlog_is_solitary(const struct backlog *self, const struct attempt_spec *attempt)
{
    const struct job_def *def = self->run->plan->def;
    return def->spec->on != ON_LOCAL && (job_def_needs_own_job(def, &attempt->request) ||
                                         is_suspect(last_attempt(self, attempt)));
}

bool backlog_suits(const struct backlog *self, const struct job_view *job,
                   const struct request *request)
{
    const struct submit *submit = &job->job->submission->submit;
    const struct request *has = &submit->request;
    if (!submit->tier) /* the user's own job is all that there is */
        return true;
    struct reserve reserve = self->run->plan->def->reserve;
    double spent_s = job->job->begun ? self->times->now_s - job->begun_s : 0;
    double expected_s = run_times_typical_s(self->run_times, self->times->now_s);
    bool has_time = !has->time_s ||
                    spent_s + (double)reserve.time_s / 2 +
                            admit_time_needed_s(request->time_s, expected_s, (double)has->time_s) <=
                        (double)has->time_s;
    /* A task must not keep a job going on far larger cards than it needs. */
    bool has_gpus = request->gpus <= has->gpus && !request->gpus == !has->gpus &&
                    request->vram_bytes <= has->vram_bytes &&
                    2 * request->vram_bytes >= has->vram_bytes;
    return has_time && has_gpus && request->cpus <= has->cpus &&
           request->mem_bytes <= provision_capacity(submit, reserve).mem_bytes;
}

/* The typical time says little of tasks that were given more, or have shown that they take longer.
 */
static double time_of(const struct backlog *self, const struct attempt_spec *const *attempts,
                      size_t count, int64_t limit_s)
{
    double each_s = run_times_typical_s(self->run_times, self->times->now_s);
    double running_s = run_times_running_s(self->run_times, self->times->now_s);
    double usual_limit_s = run_times_typical_limit_s(self->run_times), sum_s = 0;
    if (each_s < 0)
        return running_s >= KNOWN_LONG_S ? running_s : -1;
    if (usual_limit_s > 0)
        each_s *= fmax((double)limit_s / usual_limit_s, 1);
    for (size_t i = 0; i < count; i++) {
        const struct attempt *last = last_attempt(self, attempts[i]);
        sum_s += fmax(each_s, last ? last->usage.elapsed_s : 0);
    }
    return sum_s / (double)count;
}

/* What the attempts will gain in place. Low learned limits are judged by the forecast that they
 * came from, and others by how the latest attempts grew. */
static struct growth expected_growth(const struct backlog *self,
                                     const struct attempt_spec *const *attempts, size_t count)
{
    struct growth sum = {0};
    for (size_t i = 0; i < count; i++) {
        uint32_t task = queue_task_of(self->run->queue, attempts[i]);
        struct final_limit final = self->is_growth_risky
                                       ? (struct final_limit){0}
                                       : autosize_final_limit(self->run->autosize, task);
        if (!final.mean)
            return run_times_growth(self->run_times);
        double gain_bytes = final.mean - (double)attempts[i]->request.mem_bytes;
        if (gain_bytes < -final.deviation) /* as for a retry */
            continue;
        sum.mean_bytes += fmax(gain_bytes, 0) / (double)count;
        sum.deviation_bytes += final.deviation * final.deviation / (double)count;
        sum.high_bytes = fmax(sum.high_bytes, final.high);
        sum.error_bytes += final.error / (double)count;
    }
    sum.deviation_bytes = sqrt(sum.deviation_bytes);
    /* A task that is too large for the jobs teaches little until it has succeeded. */
    sum.high_bytes = fmax(sum.high_bytes, 2 * run_times_often_short_bytes(self->run_times));
    return sum;
}

/* Raises the demand for memory by what the tasks are likely to grow. Until a task has succeeded,
 * learned memory is only a low guess, so one job gets the cap. */
static void allow_for_growth(const struct backlog *self, const struct attempt_spec *const *attempts,
                             size_t count, struct demand *demand)
{
    const struct attempt_spec *sample = attempts[0];
    if (sample->ceiling.mem_bytes <= sample->request.mem_bytes)
        return;
    if (autosize_guesses_memory(self->run->autosize)) {
        demand->largest.mem_bytes = MAX(demand->largest.mem_bytes, sample->ceiling.mem_bytes);
        return;
    }
    struct growth growth = expected_growth(self, attempts, count);
    demand->growth_bytes = (int64_t)growth.mean_bytes;
    demand->high_bytes = MIN((int64_t)growth.high_bytes, sample->ceiling.mem_bytes);
    demand->error_bytes = (int64_t)growth.error_bytes;
    demand->mean_bytes += demand->growth_bytes;
    demand->deviation_bytes =
        (int64_t)fmax(growth.deviation_bytes, MIN_DEVIATION * (double)demand->mean_bytes);
}

struct demand backlog_demand(const struct backlog *self, const struct attempt_spec *const *attempts,
                             size_t count)
{
    struct demand demand = {
        .run_tasks = self->run->plan->work.count,
        .waited_s = self->times->now_s - self->times->started_s,
        .running_s = run_times_running_s(self->run_times, self->times->now_s),
    };
    size_t next = MIN(count, NEXT_IN_TURN);
    for (size_t i = 0; i < count; i++) {
        request_widen(&demand.largest, &attempts[i]->request);
        demand.mean_bytes += i < next ? attempts[i]->request.mem_bytes / (int64_t)next : 0;
    }
    demand.each_s = time_of(self, attempts, count, demand.largest.time_s);
    allow_for_growth(self, attempts, next, &demand);
    return demand;
}
