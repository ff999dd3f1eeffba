/* The plan for a person. */
#include "report/plan.h"

#include <math.h>

#include "base/compare.h"
#include "base/show.h"
#include "base/text.h"
#include "learn/autosize.h"
#include "policy/budget.h"
#include "policy/escalation.h"
#include "policy/stretch.h"
#include "report/phrase.h"
#include "report/terminal.h"

enum { MAX_GROUPS = 16, MAX_TIERS_NAMED = 4, COLUMN_COUNT = RESOURCE_COUNT + 2 };

/* Tasks are grouped in all three ways at once, and the finest that stays short is shown. */
enum grain { BY_REQUEST, BY_MAGNITUDE, BY_TIER, GRAIN_COUNT };

struct request_group {
    struct request key, least, most;
    struct route route; /* with no tiers for infeasible tasks */
    size_t count;
};

struct grouping {
    struct request_group *groups;
    size_t count;
};

struct tally {
    const struct worklist *plan;
    const struct sizer *sizer;
    struct grouping groupings[GRAIN_COUNT];
    struct request largest;   /* of the tasks that will run, part by part */
    struct routing routing;   /* with the smallest margin */
    struct spending spending; /* a task without a time limit counts for an hour */
    struct spending most;     /* the same, with every limit raised as far as it could be */
    double seconds;           /* of all the tasks */
    double longest_s;         /* the longest that a time limit could become */
    size_t running, untimed;
    bool is_cold;     /* nothing has been learned */
    bool may_rise;    /* some limit could be raised while its task runs */
    bool is_cap_only; /* some request is yet to be learned */
    struct budget budget;
    size_t unaffordable;
    char *hindrance; /* of the first infeasible task */
};

static void tally_free(struct tally *tally)
{
    for (int i = 0; i < GRAIN_COUNT; i++)
        free(tally->groupings[i].groups);
    free(tally->hindrance);
}

static bool will_run(const struct worklist *plan, const struct planned *item)
{
    return item->feasible || plan->spec->infeasible == INFEASIBLE_RUN;
}

static struct request key_of(const struct request *request, enum grain grain)
{
    if (grain == BY_REQUEST)
        return *request;
    if (grain == BY_TIER)
        return (struct request){0};
    int64_t mem_bytes = request->mem_bytes;
    return (struct request){.mem_bytes = mem_bytes ? (int64_t)ceil(log2((double)mem_bytes)) : 0,
                            .gpus = request->gpus};
}

static bool same_route(const struct route *a, const struct route *b)
{
    return a->tier_count == b->tier_count && memcmp(a->tiers, b->tiers, a->tier_count) == 0 &&
           (!a->tier_count || a->spills == b->spills);
}

static void widen(struct request *least, struct request *most, const struct request *request)
{
    for (enum resource i = 0; i < (enum resource)RESOURCE_COUNT; i++) {
        int64_t amount = request_get(request, i);
        request_set(least, i, MIN(amount, request_get(least, i)));
        request_set(most, i, MAX(amount, request_get(most, i)));
    }
}

static void add_to_group(struct grouping *grouping, enum grain grain, const struct sizing *sizing)
{
    if (grain != BY_TIER && grouping->count > MAX_GROUPS)
        return;
    struct request key = key_of(&sizing->request, grain);
    size_t i = 0;
    while (i < grouping->count && !(request_equal(&grouping->groups[i].key, &key) &&
                                    same_route(&grouping->groups[i].route, &sizing->route)))
        i++;
    if (i == grouping->count)
        *ARRAY_PUSH(grouping->groups, grouping->count) =
            (struct request_group){key, sizing->request, sizing->request, sizing->route, 0};
    struct request_group *group = &grouping->groups[i];
    if (!request_equal(&group->most, &sizing->request))
        widen(&group->least, &group->most, &sizing->request);
    group->count++;
}

static double seconds_of(const struct request *request, struct reserve reserve)
{
    return request->time_s ? (double)(request->time_s + reserve.time_s) : 3600;
}

static void spend(struct spending *spending, const struct request *request, struct reserve reserve,
                  double price, double times)
{
    struct request job = *request;
    job.mem_bytes += job.mem_bytes ? reserve.mem_bytes : 0;
    struct spending more = budget_spending(&job, price, times * seconds_of(&job, reserve));
    if (isnan(price))
        more.amount[BUDGET_COST] = NAN; /* so that no total claims to be complete */
    spending_add(spending, &more);
}

/* So many tasks' part of the smallest jobs that the site would charge for them. As many as fit
 * share one. */
static void spend_on_route(struct spending *spending, const struct worklist *plan,
                           const struct request *task, const struct routing *routing,
                           const struct route *route, double times)
{
    struct reserve reserve = routing->reserve;
    if (plan->spec->on == ON_LOCAL || !route->tier_count) {
        spend(spending, task, reserve, route->price, times);
        return;
    }
    const struct tier *tier = &routing->site->tiers[route->tiers[0]];
    struct request job = *task;
    job.mem_bytes += job.mem_bytes ? reserve.mem_bytes : 0;
    job = site_charge(tier, &job);
    int64_t fit = MIN(job.cpus / task->cpus, (int64_t)plan->count);
    if (task->mem_bytes)
        fit = MIN(fit, (job.mem_bytes - reserve.mem_bytes) / task->mem_bytes);
    if (task->gpus)
        fit = MIN(fit, job.gpus / task->gpus);
    fit = task->ranks || plan->spec->pack_tasks == 1 ? 1 : MAX(fit, 1);
    reserve.mem_bytes = 0;
    spend(spending, &job, reserve, fmax(route->price, route_price(tier, &job, reserve)),
          times / (double)fit);
}

/* Whether this part of the request is still to be learned. Until something is learned, the plan has
 * the cap, which is only a bound. */
static bool is_yet_to_learn(const struct tally *tally, enum resource which, int64_t amount)
{
    if ((which != RESOURCE_MEM && which != RESOURCE_TIME) || !sizer_is_auto(tally->sizer, which))
        return false;
    int64_t cap = escalation_cap(&tally->plan->caps, which);
    return cap && (tally->is_cold || amount >= cap);
}

struct request plan_ceilings(const struct worklist *plan, const struct sizing *sizing,
                             struct route *route)
{
    struct recovery recovery = {.spec = plan->spec, .caps = &plan->caps, .site = plan->site};
    struct request most = stretch_ceilings(&recovery, &sizing->request);
    *route = sizing->route;
    if (plan->spec->on != ON_LOCAL || request_equal(&most, &sizing->request))
        return sizing->request;
    for (size_t i = 0; i < route->tier_count; i++) /* it stays on its tier */
        route->price = fmax(route->price, route_price(&plan->site->tiers[route->tiers[i]], &most,
                                                      (struct reserve){0}));
    return most;
}

static void count_task(struct tally *tally, const struct planned *item, struct sizing *sizing)
{
    if (!item->feasible)
        sizing->route.tier_count = 0;
    if (!item->feasible && !tally->hindrance)
        tally->hindrance =
            str_printf("'%s': %s", tally->plan->tasks->items[item->task].id, sizing->reason);
    for (enum grain grain = 0; grain < GRAIN_COUNT; grain++)
        add_to_group(&tally->groupings[grain], grain, sizing);
    if (!will_run(tally->plan, item))
        return;
    if (!tally->running++ || sizing->routing.margin_bytes < tally->routing.margin_bytes)
        tally->routing = sizing->routing;
    tally->untimed += !sizing->request.time_s;
    widen(&(struct request){0}, &tally->largest, &sizing->request);
    struct spending worst = {0};
    spend_on_route(&worst, tally->plan, &sizing->request, &sizing->routing, &sizing->route, 1);
    spending_add(&tally->spending, &worst);
    struct route route;
    struct request most = plan_ceilings(tally->plan, sizing, &route);
    spend_on_route(&tally->most, tally->plan, &most, &sizing->routing, &route, 1);
    tally->longest_s = fmax(tally->longest_s, (double)most.time_s);
    tally->may_rise |= !request_equal(&most, &sizing->request);
    tally->is_cap_only |= is_yet_to_learn(tally, RESOURCE_MEM, sizing->request.mem_bytes) ||
                          is_yet_to_learn(tally, RESOURCE_TIME, sizing->request.time_s);
    tally->seconds += seconds_of(&sizing->request, sizing->routing.reserve);
    tally->unaffordable += budget_allows(&tally->budget, &worst) == BUDGET_NO;
}

static struct shown show_part(enum resource which, int64_t amount)
{
    if (which > RESOURCE_TIME && which != RESOURCE_VRAM)
        return show_count(amount);
    if (!amount)
        return (struct shown){"-"};
    return which == RESOURCE_TIME ? show_seconds((double)amount) : show_bytes(amount);
}

static char *show_range(enum resource which, const struct request_group *group)
{
    struct shown least = show_part(which, request_get(&group->least, which));
    struct shown most = show_part(which, request_get(&group->most, which));
    return str_equal(least.text, most.text) ? str_dup(most.text)
                                            : str_printf("%s to %s", least.text, most.text);
}

/* On a site that was read off the scheduler, a job goes to the first partition that holds it. */
static struct route narrow_route(const struct worklist *plan, struct route route)
{
    const struct tier *tiers = plan->site->tiers;
    size_t first = SITE_MAX_TIERS, kept = 0;
    if (!plan->site->discovered || plan->spec->partition)
        return route;
    for (size_t i = 0; i < route.tier_count; i++)
        first = MIN(first, route.tiers[i]);
    for (size_t i = 0; i < route.tier_count; i++)
        if (str_equal(tiers[route.tiers[i]].partition, tiers[first].partition))
            route.tiers[kept++] = route.tiers[i];
    route.tier_count = kept;
    return route;
}

static char *show_tiers(const struct site *site, const struct route *route)
{
    struct strbuf out = {0};
    for (size_t i = 0; i < MIN(route->tier_count, MAX_TIERS_NAMED); i++)
        terminal_add(&out, false, TINT_NONE, "%s%s", i ? ", " : "",
                     site->tiers[route->tiers[i]].name);
    if (route->tier_count > MAX_TIERS_NAMED)
        strbuf_printf(&out, " and %zu more", route->tier_count - MAX_TIERS_NAMED);
    strbuf_puts(&out, !route->tier_count ? "infeasible" : route->spills ? " (spills)" : "");
    return strbuf_take(&out);
}

/* Rows of COLUMN_COUNT cells. All but the last are aligned right, and empty ones left out. */
static void print_table(const struct strvec *cells, FILE *stream)
{
    int widths[COLUMN_COUNT] = {0};
    for (size_t i = 0; i < cells->count; i++)
        widths[i % COLUMN_COUNT] = MAX(widths[i % COLUMN_COUNT], (int)strlen(cells->items[i]));
    for (size_t i = 0; i < cells->count; i++) {
        size_t column = i % COLUMN_COUNT;
        if (column + 1 == COLUMN_COUNT)
            fprintf(stream, "%s%s\n", *cells->items[i] ? "  " : "", cells->items[i]);
        else if (widths[column])
            fprintf(stream, "  %*s", widths[column], cells->items[i]);
    }
}

static int by_size(const void *left, const void *right)
{
    static const enum resource order[] = {RESOURCE_GPUS, RESOURCE_VRAM, RESOURCE_MEM, RESOURCE_CPUS,
                                          RESOURCE_TIME};
    const struct request_group *a = left, *b = right;
    if (!a->route.tier_count != !b->route.tier_count)
        return a->route.tier_count ? -1 : 1;
    for (size_t i = 0; i < ARRAY_LEN(order); i++) {
        int64_t x = request_get(&a->least, order[i]), y = request_get(&b->least, order[i]);
        if (x != y)
            return x < y ? -1 : 1;
    }
    return 0;
}

/* The smallest, median and largest of one part, over the tasks that will run. */
static void find_spread(const struct tally *tally, enum resource which, int64_t spread[3])
{
    AUTO(ptr_free) int64_t *amounts = xcalloc(tally->running, sizeof *amounts);
    size_t count = 0;
    bool varies = false;
    for (size_t i = 0; i < tally->plan->count; i++) {
        if (will_run(tally->plan, &tally->plan->items[i])) {
            amounts[count] = request_get(&tally->plan->items[i].request, which);
            varies |= amounts[count++] != amounts[0];
        }
    }
    if (varies)
        qsort(amounts, count, sizeof *amounts, compare_int64);
    spread[0] = amounts[0];
    spread[1] = amounts[count / 2];
    spread[2] = amounts[count - 1];
}

static void add_spread(const struct tally *tally, const bool *shown, struct strvec *cells)
{
    static const char *const labels[] = {"smallest", "median", "largest"};
    int64_t spreads[RESOURCE_COUNT][ARRAY_LEN(labels)];
    for (enum resource i = 0; i < (enum resource)RESOURCE_COUNT; i++)
        find_spread(tally, i, spreads[i]);
    for (size_t row = 0; row < ARRAY_LEN(labels); row++) {
        strvec_push(cells, labels[row]);
        for (enum resource i = 0; i < (enum resource)RESOURCE_COUNT; i++)
            strvec_push(cells, !shown[i] ? ""
                               : is_yet_to_learn(tally, i, spreads[i][row])
                                   ? "learned"
                                   : show_part(i, spreads[i][row]).text);
        strvec_push(cells, "");
    }
}

static char *show_request(const struct tally *tally, enum resource which,
                          const struct request_group *group)
{
    AUTO(str_free) char *range = show_range(which, group);
    return str_printf(
        "%s%s",
        is_yet_to_learn(tally, which, request_get(&group->least, which)) ? "learned, up to " : "",
        range);
}

static void print_groups(struct tally *tally, FILE *stream)
{
    struct grouping *grouping = tally->groupings;
    while (grouping->count > MAX_GROUPS && grouping < &tally->groupings[BY_TIER])
        grouping++;
    qsort(grouping->groups, grouping->count, sizeof *grouping->groups, by_size);
    bool shown[RESOURCE_COUNT] = {[RESOURCE_MEM] = true, [RESOURCE_TIME] = true};
    AUTO(strvec_free) struct strvec cells = {0};
    strvec_push(&cells, tally->plan->next_member ? "batches" : "tasks");
    for (enum resource i = 0; i < (enum resource)RESOURCE_COUNT; i++) {
        for (size_t g = 0; g < grouping->count; g++)
            shown[i] |= request_get(&grouping->groups[g].most, i) > 0;
        strvec_push(&cells, shown[i] ? resource_name(i) : "");
    }
    strvec_push(&cells, "tier");
    for (const struct request_group *g = grouping->groups; g < grouping->groups + grouping->count;
         g++) {
        strvec_push(&cells, show_count((int64_t)g->count).text);
        for (enum resource i = 0; i < (enum resource)RESOURCE_COUNT; i++)
            strvec_take(&cells, shown[i] ? show_request(tally, i, g) : str_dup(""));
        struct route route = narrow_route(tally->plan, g->route);
        strvec_take(&cells, show_tiers(tally->plan->site, &route));
    }
    if (tally->running > 1 && tally->groupings[BY_REQUEST].count > 1)
        add_spread(tally, shown, &cells);
    print_table(&cells, stream);
}

/* "12 core-hours, 40 GiB-hours, cost 3.20", with what each saves of `flat` if that is given. */
static void add_spending(struct strbuf *out, const struct spending *spending,
                         const struct spending *flat)
{
    static const char *const units[] = {"core-hour", "GiB-hour", "GPU-hour"};
    const char *separator = "";
    for (int i = 0; i < BUDGET_COUNT; i++) {
        double amount = (flat ? flat : spending)->amount[i];
        double saved = flat ? 100 * (1 - spending->amount[i] / amount) : 0;
        if (isnan(amount) || (amount == 0 && i != BUDGET_COST) || (flat && !(fabs(saved) >= 0.5)))
            continue;
        if (i == BUDGET_COST)
            strbuf_printf(out, amount > 0 && amount < 0.1 ? "%scost %.2g" : "%scost %.2f",
                          separator, amount);
        else
            strbuf_printf(out, "%s%s %s%s", separator, phrase_number(amount).text, units[i],
                          str_equal(phrase_number(amount).text, "1") ? "" : "s");
        if (flat && saved > 0)
            strbuf_printf(out, " (%.0f%% saved)", fmin(saved, 99));
        else if (flat)
            strbuf_printf(out, " (this plan is %.0f%% more)", -saved);
        separator = ", ";
    }
}

static void print_spending(FILE *stream, const char *label, const struct spending *spending)
{
    AUTO(strbuf_free) struct strbuf text = {0};
    add_spending(&text, spending, NULL);
    fprintf(stream, "%s: %s\n", label, strbuf_text(&text));
}

/* A task is charged for as long as it runs, so a flat time limit would cost nothing more. */
static void print_saving(const struct tally *tally, FILE *stream)
{
    AUTO(strbuf_free) struct strbuf saving = {0};
    struct spending flat = {0};
    struct route route;
    route_find(&tally->routing, &tally->largest, &route);
    spend_on_route(&flat, tally->plan, &tally->largest, &tally->routing, &route,
                   tally->seconds / seconds_of(&tally->largest, tally->routing.reserve));
    add_spending(&saving, &tally->spending, &flat);
    if (saving.length)
        fprintf(stream,
                "against giving every task the largest request: %s\n"
                "that holds if each task takes %s, and needs no more than its request\n",
                saving.data, tally->untimed ? "as long" : "its whole time limit");
}

/* Only on this machine is there a bound: a scheduler also charges for idle time. */
static void print_totals(const struct tally *tally, FILE *stream)
{
    struct reserve reserve = tally->routing.reserve;
    bool is_local = tally->plan->spec->on == ON_LOCAL;
    if (reserve.mem_bytes || reserve.time_s)
        fprintf(stream, "each job also asks for a reserve of %s and %s, which is counted below\n",
                show_bytes(reserve.mem_bytes).text, show_seconds((double)reserve.time_s).text);
    if (tally->untimed)
        print_spending(stream,
                       tally->is_cap_only ? "no time limit; if each task takes an hour, at the cap"
                                          : "no time limit; if each task takes an hour",
                       &tally->spending);
    else if (!is_local || (tally->may_rise && !tally->is_cap_only))
        print_spending(stream,
                       tally->is_cap_only ? "if each task takes all that the caps allow"
                                          : "if each task takes all that it asks for",
                       &tally->spending);
    if (is_local && !tally->untimed)
        print_spending(stream,
                       tally->may_rise ? "at most, for first attempts, if raised to the caps"
                                       : "at most, for first attempts",
                       &tally->most);
    if (!is_local)
        fputs("not counted: retries, raised limits and idle time in jobs; --budget limits all\n",
              stream);
    else if (!tally->untimed)
        fprintf(stream,
                "not counted: retries, %sand up to %s for a task to stop at its time limit\n",
                tally->plan->spec->check ? "--check, " : "",
                show_seconds(ceil(request_grace_s(tally->longest_s))).text);
    if (!tally->is_cap_only)
        print_saving(tally, stream);
}

static void print_budget(const struct tally *tally, FILE *stream)
{
    AUTO(str_free) char *for_all = budget_flag(&tally->budget, &tally->spending);
    if (!for_all || tally->untimed)
        return;
    if (tally->unaffordable)
        fprintf(stream, "the budget is too small for %s of these tasks to start",
                show_count((int64_t)tally->unaffordable).text);
    else
        fputs("the budget is less, so it may run out", stream);
    fprintf(stream, "; %s covers every first request\n", for_all);
}

/* Prints why the first infeasible task is so, unless the plan is refused: the refusal says more. */
static void print_first_infeasible(const struct tally *tally, FILE *stream)
{
    if (!tally->hindrance || tally->plan->spec->infeasible == INFEASIBLE_REFUSE)
        return;
    AUTO(str_free) char *line = text_printable(tally->hindrance);
    fprintf(stream, "\nthe first infeasible task is %s\n", line);
}

static void print_head(const struct worklist *plan, FILE *stream)
{
    const struct {
        size_t count;
        const char *what;
    } others[] = {
        {plan->skipped.ok, "already ok"},
        {plan->skipped.failed, "failed before"},
        {plan->skipped.stale, "stale"},
        {plan->skipped.withdrawn, "withdrawn"},
        {plan->skipped.waiting, "waiting"},
        {plan->skipped.under_way, "queued or running"},
        {plan->skipped.other_shards, "in other shards"},
        {plan->skipped.not_selected, "left out by --only"},
    };
    AUTO(strbuf_free) struct strbuf line = {0};
    struct terminal terminal = terminal_of(stream);
    terminal_add(&line, terminal.colour, TINT_BOLD, "%s", plan->spec->name);
    int64_t tasks = (int64_t)worklist_task_count(plan, false);
    terminal_add(&line, false, TINT_NONE, ": %s task%s", show_count(tasks).text, plural(tasks));
    if (plan->next_member)
        strbuf_printf(&line, " in %s batch%s", show_count((int64_t)plan->count).text,
                      plan->count == 1 ? "" : "es");
    terminal_add(&line, false, TINT_NONE, " for %s",
                 plan->site->source ? plan->site->source : "the site");
    if (plan->infeasible_count)
        terminal_add(&line, terminal.colour, TINT_BAD, ", %s of them infeasible",
                     show_count((int64_t)plan->infeasible_count).text);
    for (size_t i = 0; i < ARRAY_LEN(others); i++)
        if (others[i].count)
            strbuf_printf(&line, "; %s %s", show_count((int64_t)others[i].count).text,
                          others[i].what);
    fprintf(stream, "%s\n", line.data);
}

bool plan_print(const struct plan *whole, const struct spending *spent, FILE *stream,
                struct error *err)
{
    const struct worklist *plan = &whole->work;
    const struct sizer *sizer = whole->def->sizer;
    const struct facts *facts = &whole->def->facts;
    AUTO(tally_free)
    struct tally tally = {
        .plan = plan, .sizer = sizer, .budget = budget_open(&plan->caps, plan->spec->shard)};
    struct autosize *autosize = autosize_open(whole);
    tally.is_cold = autosize_is_cold(autosize);
    autosize_close(autosize);
    budget_charge(&tally.budget, spent);
    for (size_t i = 0; i < plan->count; i++) {
        struct sizer_query query = sizer_query_of(plan, &plan->items[i], facts);
        AUTO(sizing_free) struct sizing sizing = {0};
        if (!sizer_evaluate(sizer, &query, &sizing, err))
            return false;
        count_task(&tally, &plan->items[i], &sizing);
    }
    print_head(plan, stream);
    plan_print_settings(plan, sizer, stream);
    if (plan->count) {
        fputc('\n', stream);
        print_groups(&tally, stream);
        print_first_infeasible(&tally, stream);
    }
    if (tally.running) {
        fputc('\n', stream);
        print_totals(&tally, stream);
        print_budget(&tally, stream);
    }
    return true;
}
