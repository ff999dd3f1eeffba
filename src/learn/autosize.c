#include "learn/autosize.h"

#include <math.h>

#include "base/clock.h"
#include "base/compare.h"
#include "base/show.h"
#include "learn/predictor.h"
#include "learn/samples_file.h"

enum { LEARNED = 2, WARMUP_TASKS = 3, CONFIDENT = 12, MAX_SORTS = 4, REMEMBERED = 256 };
_Static_assert(RESOURCE_MEM == 0 && RESOURCE_TIME == 1, "they index the predictors");

#define COLD_STRETCH_BYTES (32 * MIB) /* the first guess, where a low one costs nothing */
#define TIME_MARGIN 1.2               /* for a busier host than the last */
#define UNCAPPED_MARGIN 2             /* where a low guess cannot be raised */
#define REVIEW_S 5.0

struct autosize {
    const struct plan *plan;
    struct predictor *predictors[LEARNED]; /* NULL where it is not `auto` */
    struct predictor *timer; /* for the order: the predictor of time, or one of its own */
    bool stretches;
    uint32_t *known_at_start; /* for each task */
    double asked_s, reviewed_s;
    double busy_s; /* for how long tasks have been running */
    size_t settled, sorts;
    const char *sorted_by;
    /* Every job asks about the same next tasks, and reading a feature may take a system call. */
    struct remembered {
        uint32_t task;
        uint64_t edition;
        struct final_limit final;
    } finals[REMEMBERED];
    uint64_t edition; /* rises with everything that is learned */
};

/* A program that is told its limit sizes itself by it, so raising the limit later is no help. */
static bool can_stretch(const struct plan *plan)
{
    const struct spec *spec = plan->def->spec;
    return !spec->no_stretch && plan->def->caps.mem_bytes && !job_def_passes_mem(plan->def);
}

static const struct history *history_of(const struct autosize *autosize, uint32_t task)
{
    return ledger_find(autosize->plan->ledger, autosize->plan->def->tasks.items[task].id);
}

/* The most that the task's own attempts have shown to be too little. */
static int64_t shown_too_little(const struct history *history, enum resource which)
{
    enum status ran_out = which == RESOURCE_MEM ? STATUS_OUT_OF_MEMORY : STATUS_TIMEOUT;
    int64_t most = 0;
    for (const struct attempt *at = history ? history->last : NULL;
         at && at->n > history->redo_after; at = at->previous)
        if (at->status == ran_out)
            most = MAX(most, request_get(at->request, which));
    return most;
}

static bool is_last_chance(const struct autosize *autosize, const struct history *history)
{
    int64_t used = 0;
    for (const struct attempt *at = history ? history->last : NULL;
         at && at->n > history->redo_after; at = at->previous)
        used += status_is_failure(at->status);
    return autosize->plan->def->caps.attempts && used + 1 >= autosize->plan->def->caps.attempts;
}

static int64_t cap_of(const struct autosize *autosize, enum resource which)
{
    const struct caps *caps = &autosize->plan->def->caps;
    return which == RESOURCE_MEM ? caps->mem_bytes : caps->time_s;
}

/* Without a cap nothing may grow, so a low guess would be the end of the task. */
static struct prediction advise_uncapped(struct predictor *predictor, uint32_t task)
{
    if (predictor_known(predictor) < CONFIDENT)
        return (struct prediction){0};
    struct learner_query question = {.x = predictor_x(predictor, task), .preset = 1};
    struct prediction advice = predictor_advise(predictor, &question);
    advice.request = UNCAPPED_MARGIN * fmax(advice.request, predictor_largest(predictor));
    return advice;
}

/* A `request` of 0 leaves it to the cap. */
static struct prediction advise(struct autosize *autosize, uint32_t task, enum resource which,
                                int64_t exceeded, bool stretches)
{
    struct predictor *predictor = autosize->predictors[which];
    int64_t cap = cap_of(autosize, which);
    if (cap && !stretches && is_last_chance(autosize, history_of(autosize, task)))
        return (struct prediction){.request = (double)cap};
    struct learner_query question = {.x = predictor_x(predictor, task),
                                     .preset = stretches ? COLD_STRETCH_BYTES : (double)MAX(cap, 1),
                                     .exceeded = (double)exceeded,
                                     .stretches = stretches,
                                     .is_pooled = stretches && !exceeded &&
                                                  autosize->plan->def->spec->on != ON_LOCAL};
    struct prediction advice =
        cap || exceeded ? predictor_advise(predictor, &question) : advise_uncapped(predictor, task);
    if (!advice.expected && !exceeded && !stretches)
        advice.request = 0;
    else if (which == RESOURCE_TIME)
        advice.request =
            fmax(TIME_MARGIN * advice.request, autosize->plan->def->spec->on == ON_LOCAL ? 10 : 60);
    advice.request = fmin(ceil(advice.request), 1e18);
    return advice;
}

static struct shown show_amount(enum resource which, double amount)
{
    return which == RESOURCE_MEM ? show_bytes((int64_t)amount) : show_seconds(amount);
}

static void explain(const struct autosize *autosize, enum resource which,
                    const struct prediction *advice, int64_t too_little, bool stretches,
                    struct strbuf *why)
{
    const struct predictor *predictor = autosize->predictors[which];
    const char *feature = predictor_feature(predictor);
    int64_t known = (int64_t)predictor_known(predictor);
    strbuf_printf(why, "%s%s auto: ", why->length ? "; " : "", resource_name(which));
    if (!advice->expected) {
        strbuf_puts(why, stretches ? "a low first guess, to be raised while the task runs"
                         : advice->request
                             ? "as much as is allowed, for its last attempt"
                             : "as much as is allowed, since few tasks have finished");
        return;
    }
    if (!cap_of(autosize, which)) {
        strbuf_printf(why,
                      "twice the most that %s tasks suggest, since without a cap it cannot grow",
                      show_count(known).text);
        return;
    }
    if (advice->expected <= (double)too_little) {
        strbuf_printf(
            why, "%s, since it has needed more than %s, which other tasks did not suggest",
            show_amount(which, fmin(advice->request, (double)cap_of(autosize, which))).text,
            show_amount(which, (double)too_little).text);
        return;
    }
    strbuf_printf(why,
                  "from %s task%s%s%s, it should need about %s, with a %.2g%% chance of needing "
                  "more than its request",
                  show_count(known).text, plural(known), feature ? ", by " : "",
                  feature ? feature : "", show_amount(which, advice->expected).text,
                  100 * advice->risk);
}

/* Other parts of the request may follow from these two, so the formulas are asked again. What
 * would be infeasible, as under --spill with too little memory, keeps the request that it has. */
static bool apply(struct autosize *autosize, uint32_t task, bool may_grow, struct request *request,
                  struct strbuf *why)
{
    const struct plan *plan = autosize->plan;
    const struct history *history = history_of(autosize, task);
    int64_t amounts[LEARNED] = {0};
    for (int which = 0; which < LEARNED; which++) {
        if (!autosize->predictors[which])
            continue;
        bool stretches = which == RESOURCE_MEM && autosize->stretches && may_grow;
        int64_t too_little = shown_too_little(history, which);
        struct prediction advice = advise(autosize, task, which, too_little, stretches);
        amounts[which] = (int64_t)advice.request;
        if (why)
            explain(autosize, which, &advice, too_little, stretches, why);
    }
    struct sizer_query query = {.task = &plan->def->tasks.items[task],
                                .facts = &plan->def->facts,
                                .auto_mem_bytes = amounts[RESOURCE_MEM],
                                .auto_time_s = amounts[RESOURCE_TIME]};
    AUTO(error_clear) struct error ignored = {0};
    struct planned planned = {0};
    if (!sizer_plan(plan->def->sizer, &query, &planned, &ignored) || !planned.feasible)
        return false;
    if (!spec_has_batches(plan->def->spec))
        *request = planned.request;
    for (int which = 0; which < LEARNED; which++) /* a batch is learned of as its leader */
        if (autosize->predictors[which])
            request_set(request, which, request_get(&planned.request, which));
    return true;
}

static size_t min_sample_count(const struct autosize *autosize)
{
    size_t known = SIZE_MAX;
    for (int which = 0; which < LEARNED; which++)
        if (autosize->predictors[which])
            known = MIN(known, predictor_known(autosize->predictors[which]));
    return known;
}

static void review(struct autosize *autosize)
{
    if (autosize->predictors[RESOURCE_MEM])
        predictor_review(autosize->predictors[RESOURCE_MEM]);
    predictor_review(autosize->timer);
    autosize->edition++;
    autosize->reviewed_s = clock_now_s();
}

struct autosize *autosize_open(const struct plan *plan)
{
    struct autosize *autosize = xmalloc(sizeof *autosize);
    *autosize = (struct autosize){.plan = plan, .asked_s = clock_now_s()};
    for (int which = 0; which < LEARNED && plan->work.count; which++)
        if (sizer_is_auto(plan->def->sizer, which))
            autosize->predictors[which] = predictor_new(plan, which);
    if (min_sample_count(autosize) == SIZE_MAX)
        return autosize;
    autosize->timer = autosize->predictors[RESOURCE_TIME] ?: predictor_new(plan, RESOURCE_TIME);
    autosize->stretches = can_stretch(plan);
    autosize->known_at_start = xcalloc(plan->def->tasks.count, sizeof *autosize->known_at_start);
    review(autosize);
    return autosize;
}

static struct request learned_request(void *context, uint32_t task, const struct request *planned)
{
    struct request request = *planned;
    const struct autosize *autosize = context;
    apply(context, task, autosize->plan->def->spec->on == ON_LOCAL, &request, NULL);
    return request;
}

bool autosize_make_plan(struct planner *planner, struct error *err)
{
    if (!planner_make(planner, err))
        return false;
    struct autosize *autosize = autosize_open(planner_plan(planner));
    if (autosize->timer && min_sample_count(autosize))
        planner_set_requests(planner, learned_request, autosize);
    autosize_close(autosize);
    return true;
}

bool autosize_is_cold(const struct autosize *autosize)
{
    return autosize->timer && !min_sample_count(autosize);
}

struct request autosize_request_now(struct autosize *autosize, const struct planned *item)
{
    bool is_cap = autosize_is_cold(autosize) && item->feasible && !item->resumed;
    return is_cap ? learned_request(autosize, item->task, &item->request) : item->request;
}

void autosize_close(struct autosize *autosize)
{
    if (!autosize)
        return;
    predictor_free(&autosize->predictors[RESOURCE_MEM]);
    predictor_free(&autosize->timer);
    free(autosize->known_at_start);
    free(autosize);
}

struct ranked {
    float x;
    uint32_t position;
};

static int compare_longest(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    return a->x != b->x ? (a->x < b->x) - (a->x > b->x) : COMPARE(a->position, b->position);
}

static void move_to_front(uint32_t *order, size_t from)
{
    uint32_t moved = order[from];
    memmove(order + 1, order, from * sizeof *order);
    order[0] = moved;
}

void autosize_order(struct autosize *autosize, uint32_t *order, size_t count)
{
    const char *feature = autosize->timer ? predictor_feature(autosize->timer) : NULL;
    if (!feature || feature == autosize->sorted_by || autosize->sorts == MAX_SORTS)
        return;
    AUTO(ptr_free) struct ranked *ranks = xcalloc(count, sizeof *ranks);
    for (size_t i = 0; i < count; i++) {
        uint32_t task = autosize->plan->work.items[order[i]].task;
        ranks[i] = (struct ranked){(float)predictor_x(autosize->timer, task), order[i]};
    }
    qsort(ranks, count, sizeof *ranks, compare_longest);
    for (size_t i = 0; i < count; i++)
        order[i] = ranks[i].position;
    /* With no samples yet, start the smallest, the median and the largest task first: the smallest
     * gives a sample soonest, and together they span the sizes. */
    if (!autosize->sorts++ && !min_sample_count(autosize) && count > WARMUP_TASKS) {
        move_to_front(order, count / 2);
        move_to_front(order, count - 1);
    }
    autosize->sorted_by = feature;
}

/* Other shards have often learned what this one is still finding out. */
static void hear_other_shards(struct autosize *autosize)
{
    AUTO(error_clear) struct error ignored = {0};
    struct ledger *ledger = autosize->plan->ledger;
    uint64_t changes = ledger_changes(ledger);
    if (autosize->plan->def->spec->shard.count <= 1 || autosize->plan->def->spec->on != ON_LOCAL ||
        min_sample_count(autosize) >= FORECAST_MAX_SAMPLES / 4 ||
        clock_now_s() - autosize->reviewed_s < REVIEW_S)
        return;
    autosize->reviewed_s = clock_now_s();
    if (ledger_refresh(ledger, &ignored) && ledger_changes(ledger) != changes)
        review(autosize);
}

/* The width doubles with each outcome, and with time too: a machine must not stand idle for hours
 * because its first three tasks are long. Time in a queue teaches nothing, and does not count. */
bool autosize_allows(struct autosize *autosize, size_t out, bool any_running)
{
    if (!autosize->timer)
        return true;
    hear_other_shards(autosize);
    double now_s = clock_now_s();
    autosize->busy_s += any_running ? now_s - autosize->asked_s : 0;
    autosize->asked_s = now_s;
    double patience_s = autosize->plan->def->spec->on == ON_LOCAL ? 10 : 600;
    double doublings = (double)MAX(min_sample_count(autosize), autosize->settled) +
                       floor(autosize->busy_s / patience_s);
    return doublings >= CONFIDENT || (double)out < WARMUP_TASKS * exp2(doublings);
}

void autosize_first_request(struct autosize *autosize, uint32_t task, bool may_grow,
                            struct attempt_spec *attempt)
{
    if (!autosize->timer)
        return;
    AUTO(strbuf_free) struct strbuf why = {0};
    strbuf_puts(&why, attempt->why ? attempt->why : "");
    autosize->known_at_start[task] = (uint32_t)min_sample_count(autosize);
    if (apply(autosize, task, may_grow, &attempt->request, &why))
        str_set(&attempt->why, strbuf_take(&why));
}

bool autosize_guesses_memory(const struct autosize *autosize)
{
    const struct predictor *predictor = autosize->predictors[RESOURCE_MEM];
    return predictor && autosize->stretches && !predictor_known(predictor);
}

static struct final_limit within_cap(struct final_limit final, double cap)
{
    double part = cap / fmax(final.mean, cap);
    return (struct final_limit){part * final.mean, fmin(part * final.deviation, cap / 2),
                                fmin(part * final.error, cap / 2), fmin(final.high, cap)};
}

struct final_limit autosize_final_limit(struct autosize *autosize, uint32_t task)
{
    if (!autosize->predictors[RESOURCE_MEM] || !autosize->stretches)
        return (struct final_limit){0};
    struct remembered *known = &autosize->finals[task % REMEMBERED];
    if (known->task != task || known->edition != autosize->edition)
        *known = (struct remembered){task, autosize->edition,
                                     within_cap(advise(autosize, task, RESOURCE_MEM, 0, true).final,
                                                (double)cap_of(autosize, RESOURCE_MEM))};
    return known->final;
}

int64_t autosize_next(struct autosize *autosize, uint32_t task, enum resource which, int64_t amount,
                      double elapsed_s, bool in_place)
{
    if (!autosize->predictors[which] || amount <= 0)
        return 0;
    bool stretches = in_place && which == RESOURCE_MEM;
    predictor_settle(autosize->predictors[which],
                     task); /* its own earlier excess is no second opinion */
    struct prediction advice = advise(autosize, task, which, amount, stretches);
    predictor_exceeded(autosize->predictors[which], task, (double)amount, elapsed_s);
    autosize->edition++;
    return (int64_t)advice.request;
}

static void teach(const struct autosize *autosize, struct predictor *predictor, uint32_t task)
{
    const struct history *history = history_of(autosize, task);
    if (!predictor)
        return;
    predictor_settle(predictor, task);
    if (history && history->status == STATUS_OK)
        predictor_add(predictor, task, history->last, autosize->known_at_start[task]);
}

void autosize_settled(struct autosize *autosize, uint32_t task)
{
    if (!autosize->timer)
        return;
    autosize->settled++;
    autosize->edition++;
    teach(autosize, autosize->predictors[RESOURCE_MEM], task);
    /* For the order alone, the first outcomes are enough. */
    if (autosize->predictors[RESOURCE_TIME] ||
        predictor_known(autosize->timer) < FORECAST_MAX_SAMPLES / 4)
        teach(autosize, autosize->timer, task);
}

void autosize_samples(const struct plan *plan, struct samples *samples)
{
    if (!ledger_count(plan->ledger))
        return;
    AUTO(predictor_free) struct predictor *predictor = predictor_new(plan, RESOURCE_MEM);
    predictor_recall(predictor);
    predictor_samples(predictor, samples);
}

void autosize_save_samples(const struct plan *plan)
{
    AUTO(error_clear) struct error ignored = {0};
    AUTO(samples_free) struct samples samples = {0};
    autosize_samples(plan, &samples);
    if (samples_are_worth_showing(&samples))
        samples_save(plan->ledger, &samples, &ignored);
}
