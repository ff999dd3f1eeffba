/* Thousands of seeded campaigns over the real policy and the real replay. Tasks have hidden needs
 * and faults, the coordinator dies at random, and the user repeats the command with other caps. */
#include "unit.h"

#include <math.h>

#include "base/show.h"
#include "policy/resume.h"
#include "policy/stretch.h"
#include "store/event_defaults.h"
#include "store/replay.h"

enum { CAMPAIGNS = 4000, TASKS = 6, RUNS = 5, SLOTS = 3, MAX_STEPS = 5000 };

struct task_state {
    char id[8];
    struct request first, need;
    enum status fault; /* how it ends once it has all that it needs */
    double saved_s;    /* work in its checkpoint */
    unsigned ran_out;  /* a bit for each resource that it has exhausted */
    bool due, live;
    struct request request;
    struct spending held;
    double started_s, price;
};

struct world {
    uint64_t seed, number;
    struct spec spec;
    struct caps caps;
    struct site site;
    struct replay *replay;
    struct writer writers[RUNS + 1];
    struct budget budget;
    struct recovery recovery;
    struct task_state tasks[TASKS];
    struct spending spent; /* the truth, kept apart from the policy's account */
    double now_s;
    uint32_t run_number;
};

/* How often each branch was met, to show that the checks were not idle. */
static struct {
    size_t grown[RESOURCE_COUNT], stretched, held_by_budget, deaths, checkpoints, ok;
} seen;

static void check(const struct world *w, bool holds, const char *condition)
{
    if (!holds)
        fail_msg("campaign %d, run %d: %s", (int)w->number, (int)w->run_number, condition);
}

#define CHECK(w, condition) check(w, condition, #condition)

static int64_t between(struct world *w, int64_t low, int64_t high)
{
    return low + (int64_t)random_below(&w->seed, (uint64_t)(high - low + 1));
}

static bool one_in(struct world *w, int64_t n)
{
    return between(w, 1, n) == 1;
}

static void record(struct world *w, struct event event)
{
    event.at_s = w->now_s;
    struct writer *writer = &w->writers[w->run_number];
    writer->origin =
        (struct origin){.run_number = w->run_number, .index = w->run_number, .heard_s = w->now_s};
    if (event.kind == EVENT_STOP) {
        replay_writer_over(w->replay, writer);
        return;
    }
    event_defaults_fill(&event, replay_find(w->replay, event.id), &writer->origin);
    replay_record(w->replay, writer, writer, &event, 0);
}

static void invent(struct world *w)
{
    static struct tier tiers[] = {
        {"small", .cpus = 8, .gpus = 1, .mem_bytes = 16 * GIB, .vram_bytes = 16 * GIB, .price = 1},
        {"large", .cpus = 8, .gpus = 1, .mem_bytes = 48 * GIB, .vram_bytes = 40 * GIB, .price = 4},
    };
    static char *globs[] = {"*.ckpt", NULL};
    static const enum status faults[] = {STATUS_ERROR, STATUS_CRASHED, STATUS_STALLED,
                                         STATUS_UNKNOWN, STATUS_INTERRUPTED};
    w->site = (struct site){.tiers = tiers, .tier_count = one_in(w, 3) ? 1 : 2};
    w->spec.grow = one_in(w, 2) ? 0 : (double)between(w, 11, 30) / 10;
    w->spec.no_stretch = one_in(w, 2);
    w->spec.request[RESOURCE_MEM].text = "size";
    w->spec.checkpoint = (struct strvec){globs, one_in(w, 3)};
    for (int i = 0; i < TASKS; i++) {
        struct task_state *t = &w->tasks[i];
        bool gpu = one_in(w, 3);
        snprintf(t->id, sizeof t->id, "t%d", i);
        t->first = (struct request){between(w, 1, 8) * GIB, between(w, 60, 900), gpu ? 4 * GIB : 0,
                                    (int32_t)between(w, 1, 4), .gpus = gpu};
        t->need = (struct request){.mem_bytes = between(w, 1, one_in(w, 3) ? 60 : 6) * GIB,
                                   .time_s = between(w, 10, one_in(w, 3) ? 5000 : 300),
                                   .vram_bytes = gpu ? between(w, 1, 50) * GIB : 0};
        t->fault = one_in(w, 4) ? faults[between(w, 0, ARRAY_LEN(faults) - 1)] : STATUS_OK;
    }
}

/* A budget only ever rises, since money that is spent cannot be taken back. */
static void choose_caps(struct world *w)
{
    struct caps given = {
        .mem_bytes = one_in(w, 2)   ? CAP_UNSET
                     : one_in(w, 5) ? 0
                                    : between(w, 2, 64) * GIB,
        .time_s = one_in(w, 2)   ? CAP_UNSET
                  : one_in(w, 5) ? 0
                                 : between(w, 100, 6000),
        .vram_bytes = one_in(w, 2) ? CAP_UNSET : between(w, 4, 48) * GIB,
        .attempts = one_in(w, 3) ? between(w, 0, 8) : CAP_UNSET,
    };
    for (int kind = 0; kind < BUDGET_COUNT; kind++) {
        double before = w->caps.budget.amount[kind];
        bool raises = w->run_number == 1 ? one_in(w, 5) : before > 0 && one_in(w, 2);
        given.budget.amount[kind] = raises ? before + (double)between(w, 1, 40) / 10 : CAP_UNSET;
    }
    w->caps = caps_merge(&given, w->run_number > 1 ? &w->caps : NULL);
}

static struct request lowered(const struct world *w, struct request request)
{
    request.mem_bytes = MIN(request.mem_bytes, w->caps.mem_bytes ? w->caps.mem_bytes : INT64_MAX);
    request.time_s = MIN(request.time_s, w->caps.time_s ? w->caps.time_s : INT64_MAX);
    return request;
}

static void begin_run(struct world *w)
{
    w->run_number++;
    choose_caps(w);
    w->spec.retry_failed = one_in(w, 5);
    w->budget = budget_open(&w->caps, (struct shard){0});
    for (size_t i = 0; i < replay_count(w->replay); i++)
        budget_charge_history(&w->budget, replay_at(w->replay, i), &w->site);
    w->recovery =
        (struct recovery){&w->spec, &w->caps, &w->site, &w->budget, .first_run = w->run_number};
    for (struct task_state *t = w->tasks; t < w->tasks + TASKS; t++) {
        const struct history *history = replay_find(w->replay, t->id);
        t->due = t->live = false;
        if (history_succeeded(history))
            continue;
        struct resumption next;
        resume_decide(&w->recovery,
                      &(struct resume_case){.task.history = history, .first = lowered(w, t->first)},
                      &next);
        t->due = next.run;
        t->request = next.decision.request;
        bool has_attempts =
            !history || w->caps.attempts <= 0 || retry_attempts_used(history) < w->caps.attempts;
        if (history && history->status == t->fault && status_is_failure(t->fault))
            CHECK(w, t->due == (w->spec.retry_failed && has_attempts));
        if (history && status_is_failure(history->status))
            CHECK(w, has_attempts || !t->due);
        retry_decision_free(&next.decision);
    }
}

/* The promises about any limits that a task is given, at its start or by a stretch. */
static void check_limits(struct world *w, struct task_state *t)
{
    const struct request caps = {w->caps.mem_bytes, w->caps.time_s,
                                 .vram_bytes = w->caps.vram_bytes};
    const struct history *history = replay_find(w->replay, t->id);
    for (int which = 0; which < RESOURCE_COUNT; which++) {
        int64_t value = request_get(&t->request, which), cap = request_get(&caps, which);
        int64_t highest = request_get(&t->first, which);
        CHECK(w, !cap || value <= cap);
        CHECK(w, value <= highest || t->ran_out & (1U << which));
        for (const struct attempt *at = history ? history->last : NULL; at; at = at->previous)
            highest = MAX(highest, request_get(at->request, which));
        CHECK(w, value <= highest || cap);
        seen.grown[which] += value > highest;
    }
    struct route route;
    CHECK(w, route_find(&(struct routing){.site = &w->site}, &t->request, &route));
    t->price = route.price;
}

static void try_start(struct world *w, struct task_state *t)
{
    check_limits(w, t);
    t->held = budget_worst(&t->request, t->price);
    enum budget_answer answer = budget_allows(&w->budget, &t->held);
    t->due = answer == BUDGET_LATER;
    seen.held_by_budget += answer == BUDGET_NO;
    if (answer != BUDGET_YES)
        return;
    budget_hold(&w->budget, &t->held);
    t->live = true;
    t->started_s = w->now_s;
    record(w, (struct event){.kind = EVENT_START,
                             .id = t->id,
                             .start = {.request = t->request,
                                       .device_bytes = t->request.vram_bytes,
                                       .resumed_from = (uint64_t)t->saved_s}});
}

/* What a live task meets next, and when. */
static enum status outcome(const struct task_state *t, double *at_s)
{
    double work_s = (double)t->need.time_s - t->saved_s, limit_s = (double)t->request.time_s;
    bool short_of_mem = t->need.mem_bytes > t->request.mem_bytes;
    if (short_of_mem || t->need.vram_bytes > t->request.vram_bytes) {
        *at_s = t->started_s + 5;
        return short_of_mem ? STATUS_OUT_OF_MEMORY : STATUS_OUT_OF_VRAM;
    }
    *at_s = t->started_s + fmin(work_s, limit_s);
    return work_s > limit_s ? STATUS_TIMEOUT : t->fault;
}

static bool try_stretch(struct world *w, struct task_state *t, enum resource which)
{
    struct stretch_case at_limit = {.limits = t->request,
                                    .resource = which,
                                    .in_use_bytes = t->request.mem_bytes,
                                    .elapsed_s = w->now_s - t->started_s,
                                    .room = one_in(w, 4) ? 0 : INT64_MAX};
    if (!stretch_decide(&w->recovery, &at_limit, &t->request))
        return false;
    seen.stretched++;
    check_limits(w, t);
    budget_release(&w->budget, &t->held);
    t->held = budget_worst(&t->request, t->price);
    budget_hold(&w->budget, &t->held);
    record(w, (struct event){.kind = EVENT_STRETCH, .id = t->id, .stretch = t->request});
    return true;
}

static void pay(struct world *w, const struct task_state *t)
{
    const double per_hour[BUDGET_COUNT] = {t->request.cpus, (double)t->request.mem_bytes / GIB,
                                           t->request.gpus, t->price};
    for (int kind = 0; kind < BUDGET_COUNT; kind++) {
        double budget = w->caps.budget.amount[kind];
        w->spent.amount[kind] += per_hour[kind] * (w->now_s - t->started_s) / 3600;
        CHECK(w, budget == 0 || w->spent.amount[kind] <= budget * 1.000001);
    }
}

static void end_attempt(struct world *w, struct task_state *t, enum status status)
{
    double elapsed_s = w->now_s - t->started_s;
    if (status == STATUS_TIMEOUT && w->spec.checkpoint.count && !one_in(w, 4)) {
        t->saved_s += floor(elapsed_s / 2);
        seen.checkpoints++;
    }
    pay(w, t);
    record(w, (struct event){.kind = EVENT_END,
                             .id = t->id,
                             .end = {.status = status,
                                     .usage = {-1, -1, -1, (float)elapsed_s, -1},
                                     .cost = (float)(t->price * elapsed_s / 3600),
                                     .notes.checkpoint = (uint64_t)t->saved_s}});
    const struct history *history = replay_find(w->replay, t->id);
    struct spending spent = budget_of_attempt(history->last, &w->site);
    budget_release(&w->budget, &t->held);
    budget_charge(&w->budget, &spent);

    AUTO(retry_decision_free) struct decision decision = {0};
    retry_decide(&w->recovery, &(struct retry_case){.history = history}, &decision);
    CHECK(w, status == STATUS_OK || decision.reason);
    CHECK(w, (decision.verb == NEXT_PROPOSE) == (decision.flag != NULL));
    record(w, (struct event){.kind = EVENT_DECISION, .id = t->id, .decided.decision = decision});
    seen.ok += status == STATUS_OK;
    t->live = false;
    t->due = decision.verb == NEXT_RETRY;
    t->request = decision.request;
}

static void check_attempts(struct world *w, const struct task_state *t)
{
    int64_t used = 0;
    for (const struct attempt *at = replay_find(w->replay, t->id)->last; at; at = at->previous)
        used += status_is_failure(at->status);
    bool interrupted = replay_find(w->replay, t->id)->status == STATUS_INTERRUPTED;
    CHECK(w, !t->due || interrupted || !w->caps.attempts || used < w->caps.attempts);
}

static void advance(struct world *w, struct task_state *t)
{
    double at_s;
    enum status status = outcome(t, &at_s);
    w->now_s = fmax(w->now_s, at_s);
    enum resource which = status == STATUS_TIMEOUT ? RESOURCE_TIME : RESOURCE_MEM;
    bool at_limit = status == STATUS_TIMEOUT || status == STATUS_OUT_OF_MEMORY;
    t->ran_out |= at_limit ? 1U << which : status == STATUS_OUT_OF_VRAM ? 1U << RESOURCE_VRAM : 0;
    if (at_limit && try_stretch(w, t, which))
        return;
    end_attempt(w, t, status);
    check_attempts(w, t);
}

/* Starts what may start, and gives the live task whose turn is next, or NULL. */
static struct task_state *next_turn(struct world *w)
{
    struct task_state *next = NULL;
    double next_s = INFINITY, at_s;
    for (struct task_state *t = w->tasks; t < w->tasks + TASKS; t++) {
        if (t->due && w->budget.live_count < SLOTS)
            try_start(w, t);
        if (t->live && (outcome(t, &at_s), at_s < next_s)) {
            next = t;
            next_s = at_s;
        }
    }
    return next;
}

static void run_once(struct world *w, bool mortal)
{
    begin_run(w);
    int steps = 0;
    for (struct task_state *t; (t = next_turn(w));) {
        CHECK(w, ++steps < MAX_STEPS);
        if (mortal && one_in(w, 15)) {
            seen.deaths++;
            break;
        }
        advance(w, t);
    }
    for (const struct task_state *t = w->tasks; t < w->tasks + TASKS; t++) {
        CHECK(w, mortal || !(t->due || t->live));
        if (t->live)
            pay(w, t);
    }
    record(w, (struct event){.kind = EVENT_STOP, .stop = STOPPED_FAILED});
}

TEST(every_campaign_keeps_the_rules_and_ends)
{
    for (uint64_t number = 0; number < CAMPAIGNS; number++) {
        struct world w = {.seed = number, .number = number, .now_s = 1e9};
        w.replay = replay_new();
        invent(&w);
        for (int run = 1; run <= RUNS; run++)
            run_once(&w, run < RUNS);
        replay_free(w.replay);
    }
    const size_t met[] = {seen.grown[RESOURCE_MEM],  seen.grown[RESOURCE_TIME],
                          seen.grown[RESOURCE_VRAM], seen.stretched,
                          seen.held_by_budget,       seen.deaths,
                          seen.checkpoints,          seen.ok};
    for (size_t i = 0; i < ARRAY_LEN(met); i++)
        assert_true(met[i] > CAMPAIGNS / 10);
}

TESTS(cmocka_unit_test(every_campaign_keeps_the_rules_and_ends))
