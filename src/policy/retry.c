#include "policy/retry.h"

#include <math.h>

#include "base/show.h"
#include "policy/escalation.h"
#include "policy/own_limit.h"

/* How often one run repeats a request after endings that were not the task's doing. */
enum { REPEATS_IN_A_RUN = 3 };
enum { FIRST_CAP_STEPS = 3, MAX_RETRY_WAIT_S = 300 };

/* What one decision is made from. */
struct retry_context {
    const struct recovery *recovery;
    const struct retry_case *task;
    const struct attempt *last;
    struct routing routing;
    struct decision *decision;
};

static const char *const nouns[RESOURCE_COUNT] = {
    [RESOURCE_MEM] = "memory",
    [RESOURCE_TIME] = "time",
    [RESOURCE_VRAM] = "GPU memory",
};

static struct shown show_limit(enum resource which, int64_t value)
{
    return which == RESOURCE_TIME ? show_seconds((double)value) : show_bytes(value);
}

/* Takes the reason. */
static void decide(struct decision *decision, enum verb verb, char *reason)
{
    decision->verb = verb;
    str_set(&decision->reason, reason);
    str_set(&decision->flag, NULL);
}

/* Adds an obstacle to the decision, with the flag that would remove it. Takes both strings. */
static void propose(struct decision *decision, char *flag, char *obstacle)
{
    if (decision->verb == NEXT_PROPOSE && decision->flag) {
        str_set(&decision->flag, str_printf("%s %s", decision->flag, flag));
        str_set(&decision->reason, str_printf("%s; %s", decision->reason, obstacle));
        free(flag);
        free(obstacle);
        return;
    }
    decide(decision, NEXT_PROPOSE, obstacle);
    decision->flag = flag;
}

/* One resource that ran out. */
struct shortfall {
    enum resource which;
    int64_t failed, need, wanted;
    int64_t most; /* that the site has */
};

/* A round figure for a cap: one step above the present one. A first cap gets room for more steps,
 * since it is only a ceiling, and the user should not be asked again at once. */
static char *cap_flag(const struct retry_context *d, const struct shortfall *s, int64_t cap)
{
    int64_t value = s->wanted;
    for (int step = 1; !cap && step < FIRST_CAP_STEPS; step++)
        value = escalation_step(d->recovery->spec, s->which, value, 0, 0);
    bool is_time = s->which == RESOURCE_TIME;
    int64_t unit = value > 2 * GIB ? GIB : value > 100 * MIB ? 10 * MIB : MIB;
    if (is_time)
        unit = value > 7200 ? 3600 : value > 120 ? 60 : 1;
    value = MIN((value + unit - 1) / unit * unit, s->most);
    return str_printf("--max-%s %s", resource_name(s->which),
                      (is_time ? show_time_flag(value) : show_size_flag(value)).text);
}

static void propose_cap(const struct retry_context *d, const struct shortfall *s, int64_t cap)
{
    const char *name = resource_name(s->which);
    char *reason;
    if (!cap)
        reason = str_printf("to retry it with more %s than %s, give a cap: --max-%s",
                            nouns[s->which], show_limit(s->which, s->failed).text, name);
    else if (cap > s->failed)
        reason =
            str_printf("it needs at least %s, which is above the cap (--max-%s is %s)",
                       show_limit(s->which, s->need).text, name, show_limit(s->which, cap).text);
    else
        reason = str_printf("more %s would exceed the cap (--max-%s is %s)", nouns[s->which], name,
                            show_limit(s->which, cap).text);
    decide(d->decision, NEXT_PROPOSE, reason);
    d->decision->flag = cap_flag(d, s, cap);
}

static void grow(const struct retry_context *d, const struct shortfall *s)
{
    struct decision *decision = d->decision;
    int64_t cap = escalation_cap(d->recovery->caps, s->which);
    int64_t least = MAX(s->failed + 1, s->need);
    if (s->most < least) {
        decide(decision, NEXT_NOTHING,
               str_printf("it needs more %s than %s, and the most that the site has for it is %s",
                          nouns[s->which], show_limit(s->which, least - 1).text,
                          show_limit(s->which, s->most).text));
        return;
    }
    int64_t next = MIN(s->wanted, s->most);
    if (cap >= least)
        next = MIN(next, cap);
    request_set(&decision->request, s->which, next);
    if (cap < least)
        propose_cap(d, s, cap);
    else
        decide(decision, NEXT_RETRY,
               str_printf(
                   "%s grows from %s to %s%s", nouns[s->which],
                   show_limit(s->which, request_get(d->last->request, s->which) ?: s->failed).text,
                   show_limit(s->which, next).text, next == cap ? ", the cap" : ""));
}

static void grow_limit(const struct retry_context *d, enum resource which, int64_t failed,
                       int64_t need)
{
    if (!request_get(d->last->request, which)) {
        decide(d->decision, NEXT_NOTHING,
               str_printf("it had no --%s to raise, and reached the machine's or the program's own "
                          "limit; with --%s and --max-%s it runs again and may grow",
                          resource_name(which), resource_name(which), resource_name(which)));
        return;
    }
    int64_t learned = which == RESOURCE_MEM ? d->task->learned_mem_bytes : d->task->learned_time_s;
    int64_t wanted = escalation_step(d->recovery->spec, which, failed, need, learned);
    /* A step below what every job adds anyway saves little, and risks one more wait in the queue.
     */
    if (which == RESOURCE_MEM && d->recovery->learns_mem && d->recovery->spec->grow <= 0)
        wanted = MAX(wanted, failed + d->recovery->reserve.mem_bytes);
    grow(d, &(struct shortfall){
                .which = which,
                .failed = failed,
                .need = need,
                .wanted = wanted,
                .most = route_largest(&d->routing, d->last->request, which),
            });
}

/* Whether it ran out of memory in a reused worker, where earlier tasks may have left memory behind.
 * */
static bool blames_worker(const struct attempt *attempt)
{
    return attempt->status == STATUS_OUT_OF_MEMORY && escalation_notes(attempt)->used_worker;
}

/* The largest memory request that proved too small. That is not the last attempt's if a cap was
 * lowered before it. */
static int64_t max_failed_mem(const struct history *history)
{
    const struct attempt *last = history->last;
    int64_t max_bytes = last->request->mem_bytes;
    for (const struct attempt *at = last; escalation_counted(history, at) &&
                                          at->origin->command_hash == last->origin->command_hash &&
                                          at->origin->program_hash == last->origin->program_hash;
         at = at->previous)
        if (at->status == STATUS_OUT_OF_MEMORY && !blames_worker(at))
            max_bytes = MAX(max_bytes, at->request->mem_bytes);
    return max_bytes;
}

bool retry_would_recur(const struct attempt *attempt)
{
    return attempt->status == STATUS_OUT_OF_VRAM ||
           (attempt->status == STATUS_OUT_OF_MEMORY && attempt->request->mem_bytes) ||
           (attempt->status == STATUS_TIMEOUT && attempt->request->time_s);
}

bool retry_is_unchanged(const struct recovery *recovery, const struct attempt *attempt)
{
    return attempt->origin->command_hash == recovery->command_hash &&
           (!recovery->program_hash || attempt->origin->program_hash == recovery->program_hash);
}

/* Whether the attempt before the last met the same limit with less memory, and used about as much.
 */
static bool step_was_useless(const struct retry_context *d, const struct own_limit *limit)
{
    const struct attempt *last = d->last,
                         *before = escalation_counted(d->task->history, last->previous);
    if (!before || before->status != STATUS_OUT_OF_MEMORY ||
        before->request->mem_bytes >= last->request->mem_bytes ||
        escalation_notes(before)->confidence == CONFIDENCE_CERTAIN ||
        !retry_is_unchanged(d->recovery, before))
        return false;
    AUTO(own_limit_free)
    struct own_limit met =
        own_limit_find(escalation_notes(before)->detail, d->recovery->program_text);
    int64_t peak_bytes = before->usage.peak_mem_bytes;
    return str_equal(met.name, limit->name) &&
           (limit->setting || last->usage.peak_mem_bytes <= peak_bytes + peak_bytes / 8 + 16 * MIB);
}

#define OWN_LIMIT_REASON "more memory does not help, since the program's own limit is "

bool retry_met_own_limit(const struct decision *decision)
{
    return decision && decision->reason && str_starts(decision->reason, OWN_LIMIT_REASON);
}

/* Stops raising memory where the program's own limit makes more useless. */
static void stop_at_own_limit(const struct retry_context *d)
{
    const struct recovery *recovery = d->recovery;
    const struct attempt_notes *notes = escalation_notes(d->last);
    struct decision *decision = d->decision;
    if (notes->confidence == CONFIDENCE_CERTAIN || d->task->forced ||
        !retry_is_unchanged(recovery, d->last))
        return;
    AUTO(own_limit_free)
    struct own_limit limit = own_limit_find(notes->detail, recovery->program_text);
    bool gets_mem = recovery->command_gets_mem ||
                    (recovery->program_text && strstr(recovery->program_text, "SNUG_MEM"));
    if (!limit.name || (gets_mem && !limit.setting))
        return;
    bool may_grow = decision->verb == NEXT_RETRY;
    if (!step_was_useless(d, &limit) && (may_grow || !limit.setting))
        return;
    if (limit.setting || !limit.follows_mem) {
        decision->request = *d->last->request;
        decide(decision, NEXT_NOTHING,
               str_printf(OWN_LIMIT_REASON "%s: %s", limit.setting ? limit.setting : limit.name,
                          limit.remedy));
    } else if (may_grow) {
        /* Either the limit is set out of sight, or one allocation is far larger than the heap. */
        int64_t max_bytes = route_largest(&d->routing, d->last->request, RESOURCE_MEM);
        decision->request.mem_bytes = MIN(recovery->caps->mem_bytes, max_bytes);
        str_set(
            &decision->reason,
            str_printf("its peak did not rise with its limit, so it gets one last attempt, with %s",
                       show_bytes(decision->request.mem_bytes).text));
    } else {
        decide(decision, NEXT_NOTHING,
               str_printf("more memory did not help: either %s is set for it, or it asked for more "
                          "than --max-mem in one piece",
                          limit.name));
    }
}

static void after_memory(const struct retry_context *d)
{
    const struct spec *spec = d->recovery->spec;
    d->decision->fresh_worker = spec->worker || spec->python;
    if (blames_worker(d->last)) {
        d->decision->fresh_worker = true;
        decide(d->decision, NEXT_RETRY,
               str_dup("its worker had run other tasks, so it is tried in a fresh one"));
        return;
    }
    int64_t need = MAX(escalation_notes(d->last)->need_bytes, d->last->usage.peak_mem_bytes);
    grow_limit(d, RESOURCE_MEM, max_failed_mem(d->task->history), need);
    stop_at_own_limit(d);
}

/* Raises the VRAM: to a larger share, then the whole card, then a larger card. */
static void grow_device(const struct retry_context *d)
{
    struct escalation_device device = escalation_device(&d->routing, d->last);
    int64_t need = escalation_notes(d->last)->need_bytes;
    if (!device.had || !d->last->request->gpus)
        return;
    /* Nothing holds a program to its share, so it may have had more. */
    device.had = MAX(device.had, d->last->usage.peak_vram_bytes);
    int64_t wanted = escalation_step(d->recovery->spec, RESOURCE_VRAM, device.had, need, 0);
    if (device.had < device.gpu_bytes && need <= device.gpu_bytes)
        wanted = MIN(wanted, device.gpu_bytes);
    grow(d, &(struct shortfall){RESOURCE_VRAM, device.had, need, wanted, device.largest});
    d->decision->whole_gpu = d->decision->request.vram_bytes == device.gpu_bytes ||
                             !d->recovery->spec->request[RESOURCE_VRAM].text;
}

static void grow_spill(const struct retry_context *d)
{
    if (d->routing.may_spill)
        grow_limit(d, RESOURCE_MEM, d->last->request->mem_bytes, 0);
}

static void shrink(const struct retry_context *d)
{
    const struct sizing *sizing = d->task->sizing;
    for (size_t i = 0; sizing && i < sizing->value_count; i++) {
        const struct sized_value *value = &sizing->values[i];
        if (!value->may_shrink || !value->is_number || value->number <= value->floor)
            continue;
        bool whole = value->number == floor(value->number) && value->floor == floor(value->floor);
        double half = fmax(whole ? floor(value->number / 2) : value->number / 2, value->floor);
        AUTO(str_free) char *text = str_printf("%.15g", half);
        pairs_set(&d->decision->shrunk, value->name, text);
        decide(d->decision, NEXT_RETRY,
               str_printf("%s shrinks from %.15g to %s", value->name, value->number, text));
        return;
    }
}

/* A decision to repeat the last request. What was shrunk stays so, unless its floor has been raised
 * since. */
static struct decision same_request(const struct retry_case *task)
{
    const struct attempt *last = task->history->last;
    struct decision decision = {.request = *last->request};
    const struct pairs *shrunk = &escalation_notes(last)->shrunk;
    for (size_t i = 0; i < shrunk->count; i++)
        pairs_set(&decision.shrunk, shrunk->items[i].name, shrunk->items[i].value);
    for (size_t i = 0; task->sizing && i < task->sizing->value_count; i++) {
        const struct sized_value *value = &task->sizing->values[i];
        if (!value->may_shrink || value->number >= value->floor || !pairs_get(shrunk, value->name))
            continue;
        AUTO(str_free) char *text = str_printf("%.15g", value->floor);
        pairs_set(&decision.shrunk, value->name, text);
    }
    return decision;
}

/* The first remedy that snug may take, else the first that the user could allow. */
static void after_vram(const struct retry_context *d)
{
    static void (*const remedies[])(const struct retry_context *) = {grow_device, grow_spill,
                                                                     shrink};
    for (size_t i = 0; i < ARRAY_LEN(remedies) && d->decision->verb != NEXT_RETRY; i++) {
        struct decision tried = same_request(d->task);
        struct retry_context trial = *d;
        trial.decision = &tried;
        remedies[i](&trial);
        if (tried.verb == NEXT_RETRY || (tried.verb == NEXT_PROPOSE && !d->decision->flag)) {
            retry_decision_free(d->decision);
            *d->decision = tried;
        } else {
            retry_decision_free(&tried);
        }
    }
    if (d->decision->verb != NEXT_NOTHING)
        return;
    decide(d->decision, NEXT_NOTHING,
           str_printf("no larger card is known: choose between a site with one, %s%s",
                      d->routing.may_spill ? "" : "--spill to use host memory, ",
                      d->recovery->spec->shrink.count
                          ? "or a lower --shrink floor"
                          : "or a smaller batch (--shrink NAME=FLOOR)"));
}

/* How long the work had run in all, over the attempts that carried it on from a checkpoint. */
static int64_t time_from_scratch_s(const struct history *history)
{
    double total_s = (double)history->last->request->time_s;
    for (const struct attempt *at = history->last;
         escalation_notes(at)->resumed_from && escalation_counted(history, at->previous);) {
        at = at->previous;
        total_s += fmax(at->usage.elapsed_s, 0);
    }
    return (int64_t)ceil(total_s);
}

/* Whether something ends a task that goes on from checkpoint to checkpoint. */
static bool is_bounded(const struct retry_context *d)
{
    const struct caps *caps = d->recovery->caps;
    struct spending worst = escalation_worst(&d->routing, d->last->request);
    for (int kind = 0; kind < BUDGET_COUNT; kind++)
        if (caps->budget.amount[kind] > 0 && worst.amount[kind] > 0)
            return true;
    return caps->attempts > 0;
}

static void after_timeout(const struct retry_context *d)
{
    const struct history *history = d->task->history;
    const struct attempt_notes *notes = escalation_notes(d->last);
    struct decision *decision = d->decision;
    const struct attempt *source = retry_checkpoint_source(d->recovery, history, &decision->shrunk);
    grow_limit(d, RESOURCE_TIME, source ? d->last->request->time_s : time_from_scratch_s(history),
               0);
    bool advanced = source && source == d->last && notes->checkpoint != notes->resumed_from;
    if (decision->verb == NEXT_RETRY || !advanced)
        return;
    int64_t cap = escalation_cap(d->recovery->caps, RESOURCE_TIME);
    if (is_bounded(d)) {
        decision->request.time_s = MIN(d->last->request->time_s, cap ? cap : INT64_MAX);
        decide(decision, NEXT_RETRY, str_dup("its checkpoint advanced, so it goes on from there"));
    } else {
        str_set(&decision->reason,
                str_printf("%s; with --attempts or --budget it would go on from its checkpoint",
                           decision->reason));
    }
}

static int count_in_this_run(const struct retry_context *d)
{
    int count = 0;
    enum status status = d->last->status;
    for (const struct attempt *at = d->last; at && at->origin->run_number >= d->recovery->first_run;
         at = at->previous)
        count += at->status == status;
    return count;
}

/* The interruptions in this run since the task's checkpoint last advanced. What an attempt left
 * when it was killed is known only from the start of the next, so the last is not counted yet. */
static int count_fruitless_interruptions(const struct retry_context *d)
{
    int count = 0;
    for (const struct attempt *at = d->last, *next = NULL;
         at && at->origin->run_number >= d->recovery->first_run; next = at, at = at->previous) {
        const struct attempt_notes *notes = escalation_notes(at);
        uint64_t left = notes->checkpoint ?: next ? escalation_notes(next)->resumed_from : 0;
        if (left && left != notes->resumed_from)
            break;
        bool unknown = !left && !next && d->recovery->spec->checkpoint.count &&
                       (at->unended || notes->ended_by);
        count += at->status == STATUS_INTERRUPTED && !unknown;
    }
    return count;
}

static void after_interruption(const struct retry_context *d)
{
    int count = count_fruitless_interruptions(d);
    if (count > REPEATS_IN_A_RUN)
        decide(d->decision, NEXT_NOTHING,
               str_printf("interrupted %d times in this run; it runs with 'snug resume'", count));
    else
        decide(d->decision, NEXT_RETRY, str_dup("it was interrupted, so it runs again as it was"));
}

/* Decides after a full disk. It retries only if a file system was seen to be full, since only then
 * can snug see that there is room again. */
static void after_storage(const struct retry_context *d)
{
    if (escalation_notes(d->last)->confidence != CONFIDENCE_CERTAIN)
        decide(d->decision, NEXT_NOTHING,
               str_dup("no file system was seen to be full: make room where it writes, then add "
                       "--retry-failed"));
    else if (count_in_this_run(d) > REPEATS_IN_A_RUN)
        decide(d->decision, NEXT_NOTHING,
               str_dup("it keeps filling the disk; make more room, then 'snug resume'"));
    else
        decide(d->decision, NEXT_WAIT, str_dup("it runs again as it was, once there is room"));
}

static bool is_for_retries(const struct attempt *attempt)
{
    return attempt->status == STATUS_ERROR || attempt->status == STATUS_CRASHED;
}

/* Counts the task's errors and crashes since it began, or since --retry-failed gave it a new
 * start. */
static int64_t count_errors(const struct history *history)
{
    int64_t count = 0;
    for (const struct attempt *at = history->last; escalation_counted(history, at);
         at = at->previous) {
        count += is_for_retries(at);
        if (str_equal(escalation_notes(at)->why, RETRY_FAILED_REASON))
            break;
    }
    return count;
}

double retry_wait_s(const struct spec *spec, const struct history *history, double now_s)
{
    if (!spec->retries || !history_outcome(history) || !is_for_retries(history->last) ||
        count_errors(history) > spec->retries)
        return 0;
    double wait_s = fmin(exp2((double)count_errors(history) - 1), MAX_RETRY_WAIT_S);
    double since_s = now_s - history->last->started_s - fmax(history->last->usage.elapsed_s, 0);
    return fmax(wait_s - fmax(since_s, 0), 0);
}

static void after_error(const struct retry_context *d)
{
    long long allowed = d->recovery->spec->retries, errors = count_errors(d->task->history);
    if (errors <= allowed)
        decide(d->decision, NEXT_RETRY, str_printf("retry %lld of %lld", errors, allowed));
    else if (allowed)
        decide(d->decision, NEXT_NOTHING,
               str_printf("it has used all the retries that --retries %lld allows", allowed));
    else
        decide(
            d->decision, NEXT_NOTHING,
            str_printf(
                "more memory or time would not fix %s; if it may pass by itself, add --retries N",
                d->last->status == STATUS_ERROR ? "the program's own error" : "a crash"));
}

bool retry_check_timed_out(const struct attempt *attempt)
{
    return attempt->status == STATUS_INCOMPLETE &&
           str_starts(escalation_notes(attempt)->detail ?: "", RETRY_CHECK_TIMED_OUT);
}

/* A check has had all the time that the task may get, so only the user can give it more. */
static void after_incomplete(const struct retry_context *d)
{
    const char *flag = escalation_cap(d->recovery->caps, RESOURCE_TIME) ? "--max-time" : "--time";
    decide(
        d->decision, NEXT_NOTHING,
        retry_check_timed_out(d->last)
            ? str_printf("to give its --check more time, add --retry-failed and a larger %s", flag)
            : str_dup("more memory or time would not complete its result"));
}

static const struct {
    void (*remedy)(const struct retry_context *);
    const char *why_not;
} responses[STATUS_COUNT] = {
    [STATUS_OUT_OF_MEMORY] = {.remedy = after_memory},
    [STATUS_OUT_OF_VRAM] = {.remedy = after_vram},
    [STATUS_TIMEOUT] = {.remedy = after_timeout},
    [STATUS_OUT_OF_STORAGE] = {.remedy = after_storage},
    [STATUS_INTERRUPTED] = {.remedy = after_interruption},
    [STATUS_STALLED] = {.why_not = "it made no progress, so more time would not help"},
    [STATUS_CRASHED] = {.remedy = after_error},
    [STATUS_ERROR] = {.remedy = after_error},
    [STATUS_INCOMPLETE] = {.remedy = after_incomplete},
    [STATUS_CANCELLED] = {.why_not = "it runs with 'snug resume'"},
    [STATUS_UNKNOWN] =
        {.why_not = "nothing shows that it ran out of memory or time, so it is not retried"},
};

static bool uses_an_attempt(const struct attempt *attempt)
{
    return status_is_failure(attempt->status) && !blames_worker(attempt);
}

int64_t retry_attempts_used(const struct history *history)
{
    int64_t used = 0;
    for (const struct attempt *at = history->last; escalation_counted(history, at);
         at = at->previous)
        used += uses_an_attempt(at);
    return used;
}

static void hold_to_attempts(const struct retry_context *d)
{
    int64_t allowed = d->recovery->caps->attempts, used = retry_attempts_used(d->task->history);
    if (allowed > 0 && used >= allowed && uses_an_attempt(d->last))
        propose(d->decision, str_printf("--attempts %lld", (long long)used + 1),
                str_printf("it has used all the attempts that --attempts %lld allows",
                           (long long)allowed));
}

static void propose_budget(const struct budget *budget, const struct spending *worst,
                           struct decision *decision)
{
    char *flag = budget_flag(budget, worst);
    char *reason = str_dup("what is left of the budget does not cover its whole time limit");
    if (flag)
        propose(decision, flag, reason);
    else
        decide(decision, NEXT_NOTHING, reason);
}

static void hold_to_budget(const struct retry_context *d)
{
    const struct budget *budget = d->recovery->budget;
    struct spending worst = escalation_worst(&d->routing, &d->decision->request);
    if (budget && budget_allows(budget, &worst) == BUDGET_NO)
        propose_budget(budget, &worst, d->decision);
}

void retry_decide(const struct recovery *recovery, const struct retry_case *task,
                  struct decision *decision)
{
    const struct attempt *last = task->history->last;
    struct retry_context d = {recovery, task, last, escalation_routing(recovery, task->sizing),
                              decision};
    *decision = same_request(task);
    if (!responses[last->status].remedy) {
        decision->reason = str_dup(responses[last->status].why_not);
        return;
    }
    responses[last->status].remedy(&d);
    if (decision->verb == NEXT_NOTHING)
        return;
    decision->from_checkpoint =
        retry_checkpoint_source(recovery, task->history, &decision->shrunk) != NULL;
    hold_to_attempts(&d);
    hold_to_budget(&d);
}

void retry_over_budget(const struct recovery *recovery, const struct request *request,
                       struct decision *decision)
{
    struct routing routing = escalation_routing(recovery, NULL);
    struct spending worst = escalation_worst(&routing, request);
    *decision = (struct decision){.request = *request};
    propose_budget(recovery->budget, &worst, decision);
}

void retry_job_over_budget(const struct recovery *recovery, const struct request *request,
                           const struct spending *worst, struct decision *decision)
{
    *decision = (struct decision){.request = *request};
    propose_budget(recovery->budget, worst, decision);
}

void retry_decision_free(struct decision *decision)
{
    pairs_free(&decision->shrunk);
    str_set(&decision->flag, NULL);
    str_set(&decision->reason, NULL);
}

const struct attempt *retry_checkpoint_source(const struct recovery *recovery,
                                              const struct history *history,
                                              const struct pairs *shrunk)
{
    if (!history || !recovery->spec->checkpoint.count)
        return NULL;
    for (const struct attempt *at = history->last;
         escalation_counted(history, at) && at->origin->command_hash == recovery->command_hash &&
         pairs_equal(&escalation_notes(at)->shrunk, shrunk);
         at = at->previous) {
        bool unchecked = at->unended || escalation_notes(at)->ended_by;
        if (escalation_notes(at)->checkpoint || (unchecked && at->status != STATUS_RUNNING))
            return at;
    }
    return NULL;
}
