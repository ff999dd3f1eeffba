#include "engine/adviser.h"

#include <math.h>

#include "base/clock.h"
#include "base/show.h"
#include "engine/teacher.h"
#include "store/lesson.h"

enum { LEARNED = 2, PILOTS = 3, CONFIDENT = 12, MOST_SORTS = 4 };
_Static_assert(RESOURCE_MEM == 0 && RESOURCE_TIME == 1, "they index the teachers");

#define COLD_STRETCH_BYTES (32 * MIB) /* the first guess, where a low one costs nothing */
#define TIME_MARGIN 1.2               /* for a busier host than the last */
#define UNCAPPED_MARGIN 2             /* where a low guess cannot be mended */
#define REVIEW_S 5.0

struct adviser {
    const struct plan *plan;
    struct teacher *teachers[LEARNED]; /* NULL where it is not `auto` */
    struct teacher *timer;             /* for the order: the teacher of time, or one of its own */
    bool stretches;
    uint32_t *known_at_start; /* for each task */
    double opened_s, reviewed_s;
    size_t settled, sorts;
    const char *sorted_by;
};

/* A program that is told its limit sizes itself by it, so raising the limit later is no help. */
static bool can_stretch(const struct plan *plan)
{
    const struct spec *spec = plan->def->spec;
    return spec->on == ON_LOCAL && !spec->no_stretch && plan->def->caps.mem_bytes &&
           !job_def_passes_mem(plan->def);
}

static const struct history *history_of(const struct adviser *adviser, uint32_t task)
{
    return ledger_find(adviser->plan->ledger, adviser->plan->def->tasks.items[task].id);
}

/* The most that the task's own attempts have shown to be too little. */
static int64_t shown_too_little(const struct history *history, enum resource which)
{
    enum status ran_out = which == RESOURCE_MEM ? STATUS_OUT_OF_MEMORY : STATUS_TIMEOUT;
    int64_t most = 0;
    for (const struct attempt *at = history ? history->last : NULL;
         at && at->n > history->redo_after; at = at->previous)
        if (at->status == ran_out)
            most = MAX(most, request_get(&at->request, which));
    return most;
}

static bool is_last_chance(const struct adviser *adviser, const struct history *history)
{
    int64_t used = 0;
    for (const struct attempt *at = history ? history->last : NULL;
         at && at->n > history->redo_after; at = at->previous)
        used += status_is_failure(at->status);
    return adviser->plan->def->caps.attempts && used + 1 >= adviser->plan->def->caps.attempts;
}

static int64_t cap_of(const struct adviser *adviser, enum resource which)
{
    const struct caps *caps = &adviser->plan->def->caps;
    return which == RESOURCE_MEM ? caps->mem_bytes : caps->time_s;
}

/* Without a cap nothing may grow, so a low guess would be the end of the task. */
static struct advice advise_uncapped(struct teacher *teacher, uint32_t task)
{
    if (teacher_known(teacher) < CONFIDENT)
        return (struct advice){0};
    struct question question = {.x = teacher_x(teacher, task), .preset = 1};
    struct advice advice = teacher_advise(teacher, &question);
    advice.request = UNCAPPED_MARGIN * fmax(advice.request, teacher_largest(teacher));
    return advice;
}

/* A `request` of 0 leaves it to the cap. */
static struct advice advise(struct adviser *adviser, uint32_t task, enum resource which,
                            int64_t exceeded, bool stretches)
{
    struct teacher *teacher = adviser->teachers[which];
    int64_t cap = cap_of(adviser, which);
    if (cap && !stretches && is_last_chance(adviser, history_of(adviser, task)))
        return (struct advice){.request = (double)cap};
    struct question question = {.x = teacher_x(teacher, task),
                                .preset = stretches ? COLD_STRETCH_BYTES : (double)MAX(cap, 1),
                                .exceeded = (double)exceeded,
                                .stretches = stretches};
    struct advice advice =
        cap || exceeded ? teacher_advise(teacher, &question) : advise_uncapped(teacher, task);
    if (!advice.expected && !exceeded && !stretches)
        advice.request = 0;
    else if (which == RESOURCE_TIME)
        advice.request =
            fmax(TIME_MARGIN * advice.request, adviser->plan->def->spec->on == ON_LOCAL ? 10 : 60);
    advice.request = fmin(ceil(advice.request), 1e18);
    return advice;
}

static void explain(const struct adviser *adviser, enum resource which, const struct advice *advice,
                    struct strbuf *why)
{
    const struct teacher *teacher = adviser->teachers[which];
    const char *feature = teacher_feature(teacher);
    int64_t known = (int64_t)teacher_known(teacher);
    strbuf_printf(why, "%s%s auto: ", why->length ? "; " : "", resource_name(which));
    if (!advice->expected) {
        strbuf_puts(why, which == RESOURCE_MEM && adviser->stretches
                             ? "a low first guess, to be stretched as needed"
                         : advice->request ? "as much as is allowed, for its last attempt"
                                           : "as much as is allowed, while little is known");
        return;
    }
    if (!cap_of(adviser, which)) {
        strbuf_printf(why,
                      "twice the most that %s tasks suggest, since without a cap it cannot grow",
                      show_count(known).text);
        return;
    }
    strbuf_printf(
        why,
        "from %s task%s%s%s, it should need about %s, with a %.2g%% chance of more than it got",
        show_count(known).text, plural(known), feature ? ", by " : "", feature ? feature : "",
        which == RESOURCE_MEM ? show_bytes((int64_t)advice->expected).text
                              : show_seconds(advice->expected).text,
        100 * advice->risk);
}

/* Other parts of the request may follow from these two, so the formulas are asked again. What
 * would be infeasible, as under --spill with too little memory, keeps the request that it has. */
static bool apply(struct adviser *adviser, uint32_t task, struct request *request,
                  struct strbuf *why)
{
    const struct plan *plan = adviser->plan;
    const struct history *history = history_of(adviser, task);
    int64_t amounts[LEARNED] = {0};
    for (int which = 0; which < LEARNED; which++) {
        if (!adviser->teachers[which])
            continue;
        struct advice advice = advise(adviser, task, which, shown_too_little(history, which),
                                      which == RESOURCE_MEM && adviser->stretches);
        amounts[which] = (int64_t)advice.request;
        if (why)
            explain(adviser, which, &advice, why);
    }
    struct sizer_query query = {.task = &plan->def->tasks.items[task],
                                .facts = &plan->def->facts,
                                .auto_mem_bytes = amounts[RESOURCE_MEM],
                                .auto_time_s = amounts[RESOURCE_TIME]};
    AUTO(error_clear) struct error ignored = {0};
    struct planned planned = {0};
    if (!sizer_plan(plan->def->sizer, &query, &planned, &ignored) || !planned.feasible)
        return false;
    *request = planned.request;
    return true;
}

static size_t least_known(const struct adviser *adviser)
{
    size_t known = SIZE_MAX;
    for (int which = 0; which < LEARNED; which++)
        if (adviser->teachers[which])
            known = MIN(known, teacher_known(adviser->teachers[which]));
    return known;
}

static void review(struct adviser *adviser)
{
    if (adviser->teachers[RESOURCE_MEM])
        teacher_review(adviser->teachers[RESOURCE_MEM]);
    teacher_review(adviser->timer);
    adviser->reviewed_s = clock_now_s();
}

struct adviser *adviser_open(const struct plan *plan)
{
    struct adviser *adviser = xmalloc(sizeof *adviser);
    *adviser = (struct adviser){.plan = plan, .opened_s = clock_now_s()};
    for (int which = 0; which < LEARNED && plan->work.count; which++)
        if (sizer_is_auto(plan->def->sizer, which))
            adviser->teachers[which] = teacher_new(plan, which);
    if (least_known(adviser) == SIZE_MAX)
        return adviser;
    adviser->timer = adviser->teachers[RESOURCE_TIME] ?: teacher_new(plan, RESOURCE_TIME);
    adviser->stretches = can_stretch(plan);
    adviser->known_at_start = xcalloc(plan->def->tasks.count, sizeof *adviser->known_at_start);
    review(adviser);
    return adviser;
}

static struct request learned_request(void *context, uint32_t task, const struct request *planned)
{
    struct request request = *planned;
    apply(context, task, &request, NULL);
    return request;
}

bool adviser_make_plan(struct plan *plan, struct error *err)
{
    if (!plan_make(plan, err))
        return false;
    struct adviser *adviser = adviser_open(plan);
    if (adviser->timer && least_known(adviser))
        plan_set_requests(plan, learned_request, adviser);
    adviser_close(adviser);
    return true;
}

void adviser_close(struct adviser *adviser)
{
    if (!adviser)
        return;
    teacher_free(&adviser->teachers[RESOURCE_MEM]);
    teacher_free(&adviser->timer);
    free(adviser->known_at_start);
    free(adviser);
}

struct ranked {
    float x;
    uint32_t position;
};

static int compare_longest(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    return a->x != b->x ? (a->x < b->x) - (a->x > b->x)
                        : (a->position > b->position) - (a->position < b->position);
}

static void move_to_front(uint32_t *order, size_t from)
{
    uint32_t moved = order[from];
    memmove(order + 1, order, from * sizeof *order);
    order[0] = moved;
}

void adviser_order(struct adviser *adviser, uint32_t *order, size_t count)
{
    const char *feature = adviser->timer ? teacher_feature(adviser->timer) : NULL;
    if (!feature || feature == adviser->sorted_by || adviser->sorts == MOST_SORTS)
        return;
    AUTO(ptr_free) struct ranked *ranks = xcalloc(count, sizeof *ranks);
    for (size_t i = 0; i < count; i++) {
        uint32_t task = adviser->plan->work.items[order[i]].task;
        ranks[i] = (struct ranked){(float)teacher_x(adviser->timer, task), order[i]};
    }
    qsort(ranks, count, sizeof *ranks, compare_longest);
    for (size_t i = 0; i < count; i++)
        order[i] = ranks[i].position;
    /* The smallest teaches soonest, and the largest is next in any case. */
    if (!adviser->sorts++ && !least_known(adviser) && count > PILOTS) {
        move_to_front(order, count / 2);
        move_to_front(order, count - 1);
    }
    adviser->sorted_by = feature;
}

/* Other shards have often learned what this one is still finding out. */
static void hear_other_shards(struct adviser *adviser)
{
    AUTO(error_clear) struct error ignored = {0};
    struct ledger *ledger = adviser->plan->ledger;
    uint64_t changes = ledger->changes;
    if (adviser->plan->def->spec->shard.count <= 1 || adviser->plan->def->spec->on != ON_LOCAL ||
        least_known(adviser) >= FORECAST_MAX_SAMPLES / 4 ||
        clock_now_s() - adviser->reviewed_s < REVIEW_S)
        return;
    adviser->reviewed_s = clock_now_s();
    if (ledger_refresh(ledger, &ignored) && ledger->changes != changes)
        review(adviser);
}

/* The width doubles with each outcome, and with time too: a machine must not stand idle for hours
 * because its first three tasks are long. */
bool adviser_allows(struct adviser *adviser, size_t out)
{
    if (!adviser->timer)
        return true;
    hear_other_shards(adviser);
    double patience_s = adviser->plan->def->spec->on == ON_LOCAL ? 10 : 600;
    double doublings = (double)MAX(least_known(adviser), adviser->settled) +
                       floor((clock_now_s() - adviser->opened_s) / patience_s);
    return doublings >= CONFIDENT || (double)out < PILOTS * exp2(doublings);
}

void adviser_size(struct adviser *adviser, struct due *due)
{
    if (!adviser->timer)
        return;
    AUTO(strbuf_free) struct strbuf why = {0};
    strbuf_puts(&why, due->why ? due->why : "");
    adviser->known_at_start[due->task] = (uint32_t)least_known(adviser);
    if (apply(adviser, due->task, &due->request, &why))
        str_set(&due->why, strbuf_take(&why));
}

int64_t adviser_next(struct adviser *adviser, uint32_t task, enum resource which, int64_t amount,
                     double elapsed_s, bool in_place)
{
    if (!adviser->teachers[which] || amount <= 0)
        return 0;
    bool stretches = in_place && which == RESOURCE_MEM;
    teacher_settle(adviser->teachers[which],
                   task); /* its own earlier excess is no second opinion */
    struct advice advice = advise(adviser, task, which, amount, stretches);
    teacher_exceeded(adviser->teachers[which], task, (double)amount, elapsed_s);
    return (int64_t)advice.request;
}

static void teach(const struct adviser *adviser, struct teacher *teacher, uint32_t task)
{
    const struct history *history = history_of(adviser, task);
    if (!teacher)
        return;
    teacher_settle(teacher, task);
    if (history && history->status == STATUS_OK)
        teacher_add(teacher, task, history->last, adviser->known_at_start[task]);
}

void adviser_settled(struct adviser *adviser, uint32_t task)
{
    if (!adviser->timer)
        return;
    adviser->settled++;
    teach(adviser, adviser->teachers[RESOURCE_MEM], task);
    /* For the order alone, the first outcomes are enough. */
    if (adviser->teachers[RESOURCE_TIME] ||
        teacher_known(adviser->timer) < FORECAST_MAX_SAMPLES / 4)
        teach(adviser, adviser->timer, task);
}

void adviser_lesson(const struct plan *plan, struct lesson *lesson)
{
    if (!plan->ledger->count)
        return;
    AUTO(teacher_free) struct teacher *teacher = teacher_new(plan, RESOURCE_MEM);
    teacher_recall(teacher);
    teacher_lesson(teacher, lesson);
}

void adviser_save_lesson(const struct plan *plan)
{
    AUTO(error_clear) struct error ignored = {0};
    AUTO(lesson_free) struct lesson lesson = {0};
    adviser_lesson(plan, &lesson);
    if (lesson_is_worth_telling(&lesson))
        lesson_save(plan->ledger, &lesson, &ignored);
}
