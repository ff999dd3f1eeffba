#include "report/totals.h"

#include "report/cost.h"

#include <inttypes.h>
#include <math.h>

#include "plan/currency.h"
#include "policy/budget.h"
#include "policy/cause.h"
#include "policy/retry.h"
#include "policy/route.h"
#include "policy/stretch.h"

enum { MAX_CAUSES = 2000, MAX_PROPOSALS = 20 };

static void add_cause(struct totals *totals, const struct task_view *task_view)
{
    AUTO(strbuf_free) struct strbuf key = {0};
    strbuf_printf(&key, "%d %d %" PRIx64, task_view->status,
                  task_view->last ? task_view->last->exit_code : 0,
                  cause_key(task_view->status, task_view->detail, task_view->id));
    if (totals->cause_count >= MAX_CAUSES && map_get(&totals->cause_index, key.data) == MAP_MISSING)
        strbuf_resize(&key, strcspn(key.data, " ")); /* the rest of this status */
    uint32_t index = map_get(&totals->cause_index, key.data);
    if (index < totals->cause_count) {
        totals->causes[index].count++;
        return;
    }
    struct failure_group *cause = ARRAY_PUSH(totals->causes, totals->cause_count);
    *cause = (struct failure_group){.example = *task_view, .count = 1, .key = strbuf_take(&key)};
    map_add(&totals->cause_index, cause->key, (uint32_t)totals->cause_count - 1);
}

/* Orders the values of one flag. */
static double rank_of(const char *name, const char *value, const struct request *request)
{
    for (int which = 0; which < RESOURCE_COUNT; which++)
        if (str_ends(name, resource_name(which)))
            return (double)request_get(request, which);
    return strtod(strchr(value, '=') ? strchr(value, '=') + 1 : value, NULL);
}

/* What the recorded caps have for a flag, in the order of rank_of. */
static double recorded_rank(const struct caps *caps, const char *name, const char *value)
{
    for (int kind = 0; kind < BUDGET_COUNT; kind++)
        if (str_starts(value, budget_kind_name(kind)))
            return caps->budget.amount[kind];
    const struct request most = {
        .mem_bytes = caps->mem_bytes, .time_s = caps->time_s, .vram_bytes = caps->vram_bytes};
    return str_equal(name, "--attempts") ? (double)caps->attempts : rank_of(name, "", &most);
}

/* Whether the recorded caps already allow what the flags ask for. A later run may have raised them
 * without reaching the task, and the flags would then lower them. */
static bool is_allowed(const struct header *latest, const struct strvec *flag,
                       const struct request *request)
{
    if (!latest || flag->count % 2)
        return false;
    for (size_t i = 0; i < flag->count; i += 2) {
        const char *name = flag->items[i], *value = flag->items[i + 1];
        if (recorded_rank(&latest->caps, name, value) < rank_of(name, value, request))
            return false;
    }
    return true;
}

static struct proposal *find_proposal(struct totals *totals, const struct strvec *flag)
{
    AUTO(strbuf_free) struct strbuf key = {0};
    for (size_t i = 0; i < flag->count; i++)
        if (strchr(flag->items[i], '=') || str_starts(flag->items[i], "--"))
            strbuf_add(&key, flag->items[i], strcspn(flag->items[i], "="));
    for (size_t i = 0; i < totals->proposal_count; i++)
        if (str_equal(totals->proposals[i].key, strbuf_text(&key)) &&
            totals->proposals[i].flag.count == flag->count)
            return &totals->proposals[i];
    if (totals->proposal_count == MAX_PROPOSALS)
        return NULL;
    struct proposal *proposal = ARRAY_PUSH(totals->proposals, totals->proposal_count);
    proposal->key = strbuf_take(&key);
    strvec_extend(&proposal->flag, flag);
    return proposal;
}

static double price_of(const struct header *header, const struct request *request)
{
    return route_site_price(header ? &header->site : NULL, request);
}

/* A request that no tier holds is raised no further than the whole of one. */
static double highest_price(const struct header *header, const struct request *request)
{
    double price = price_of(header, request), dearest = NAN;
    for (size_t i = 0; i < header->site.tier_count; i++)
        dearest = fmax(dearest, header->site.tiers[i].price * request_nodes(request));
    return isnan(price) ? dearest : price;
}

static void add_cost(struct proposal *proposal, const struct totals *totals,
                     const struct task_view *task_view)
{
    const struct request *request = &task_view->decision->request;
    double ran_s = task_view->last ? MAX(task_view->last->usage.elapsed_s, 0) : 0;
    double limit_s = (double)request->time_s, grace_s = limit_s ? request_grace_s(limit_s) : 0;
    double price = price_of(ledger_latest(totals->ledger), request);
    struct spending cost = budget_spending(request, price, limit_s ?: ran_s);
    struct spending grace = budget_spending(request, price, grace_s);
    spending_add(&proposal->grace, &grace);
    proposal->seconds += limit_s + grace_s;
    proposal->in_jobs |= ledger_job_count(totals->ledger) > 0;
    spending_add(&proposal->cost, &cost);
    proposal->unlimited |= !request->time_s;
    for (int which = 0; which < RESOURCE_COUNT; which++)
        request_set(&proposal->largest, which,
                    MAX(request_get(&proposal->largest, which), request_get(request, which)));
}

/* A limit may be raised to its cap while the task runs, and a grace follows the time limit. */
static void allow_for_stretching(struct proposal *proposal, const struct header *latest)
{
    if (proposal->unlimited || !latest)
        return;
    struct request most = stretch_most(&proposal->largest, &latest->caps, &proposal->flag);
    struct request caps = stretch_most(&(struct request){.mem_bytes = 1, .time_s = 1},
                                       &latest->caps, &proposal->flag);
    double limit_s = (double)most.time_s;
    double seconds = caps.time_s > 1
                         ? (double)proposal->count * (limit_s + request_grace_s(limit_s))
                         : proposal->seconds;
    spending_add(&proposal->cost, &proposal->grace);
    if (caps.mem_bytes > 1 || caps.time_s > 1)
        proposal->cost = budget_spending(&most, highest_price(latest, &most), seconds);
}

static bool add_proposal(struct totals *totals, const struct task_view *task_view,
                         const struct strvec *flag)
{
    struct proposal *proposal = find_proposal(totals, flag);
    if (!proposal)
        return false;
    if (!proposal->count++)
        proposal->example = *task_view;
    for (size_t i = 1; i < MIN(flag->count, ARRAY_LEN(proposal->rank)); i++) {
        double rank = rank_of(flag->items[i - 1], flag->items[i], &task_view->decision->request);
        if (rank > proposal->rank[i])
            str_set(&proposal->flag.items[i], str_dup(flag->items[i]));
        proposal->rank[i] = MAX(proposal->rank[i], rank);
    }
    add_cost(proposal, totals, task_view);
    return true;
}

static void tally(size_t *count, struct task_view *example, const struct task_view *task_view)
{
    if (!(*count)++)
        *example = *task_view;
}

static void add_success(struct totals *totals, const struct task_view *task_view)
{
    const struct attempt *last = task_view->last;
    if (!last)
        return;
    const struct attempt *before = last->previous;
    totals->recovered +=
        before && before->n > task_view->history->redo_after && status_is_failure(before->status);
    const struct header *latest = ledger_latest(totals->ledger);
    totals->outdated += latest && last->origin->installed_hash &&
                        last->origin->installed_hash != latest->installed_hash;
    totals->published += last->has_out;
    totals->shrunk += last->notes && last->notes->shrunk.count;
    if (task_view->analysis_errors)
        tally(&totals->with_errors, &totals->with_errors_example, task_view);
}

static void add_unfixable(struct totals *totals, const struct task_view *task_view)
{
    tally(&totals->unfixable, &totals->unfixable_example, task_view);
    if (task_view->status == STATUS_OUT_OF_MEMORY && task_view->last &&
        !task_view->last->request->mem_bytes && !retry_met_own_limit(task_view->history->decision))
        totals->unlimited_example = *task_view;
    totals->still_short += task_view->last && retry_would_recur(task_view->last);
    if (task_view->history)
        totals->max_attempts_used =
            MAX(totals->max_attempts_used, retry_attempts_used(task_view->history));
}

static void add_outlook(struct totals *totals, const struct task_view *task_view)
{
    const struct decision *decision = task_view->decision;
    /* A job records an end, and a coordinator decides later what follows it. */
    enum verb undecided = task_view_ran_short(task_view) ? NEXT_RETRY : NEXT_NOTHING;
    enum verb verb = decision ? decision->verb : undecided;
    AUTO(strvec_free) struct strvec flag = {0};
    if (verb == NEXT_PROPOSE && decision->flag)
        strvec_split(&flag, decision->flag, ' ');
    if (flag.count && is_allowed(ledger_latest(totals->ledger), &flag, &decision->request))
        verb = NEXT_RETRY;
    else if (flag.count && add_proposal(totals, task_view, &flag))
        return;
    if (task_view->status == STATUS_PENDING && task_view->detail)
        tally(&totals->waiting, &totals->waiting_example, task_view);
    else if (verb == NEXT_RETRY || verb == NEXT_WAIT || !status_is_failure(task_view->status))
        tally(&totals->left, &totals->left_example, task_view);
    else
        add_unfixable(totals, task_view);
    totals->retried +=
        (verb == NEXT_RETRY || verb == NEXT_WAIT) && status_is_failure(task_view->status);
    totals->out_of_storage += verb == NEXT_WAIT;
}

static void add_stale(struct totals *totals, const struct task_view *task_view)
{
    enum currency currency = task_view->history->currency;
    if (stale_is_by_cost(currency) && !totals->by_cost[1].count)
        currency_redo_costs(totals->ledger, totals->by_cost);
    if (currency == STALE_UPSTREAM) {
        tally(&totals->waiting, &totals->waiting_example, task_view);
    } else if (currency == STALE_UNCHECKED) {
        tally(&totals->unchecked, &totals->unchecked_example, task_view);
    } else if (currency == STALE_UNPUBLISHED ||
               stale_is_redone_unasked(currency, &totals->by_cost[1])) {
        tally(&totals->left, &totals->left_example, task_view);
    } else {
        if (!totals->asked.count)
            totals->asked_example = *task_view;
        redo_cost_add(&totals->asked, task_view->last);
        totals->written_word = totals->written_word ?: replay_written_word(task_view->history);
    }
}

void totals_add(struct totals *totals, const char *id)
{
    struct task_view task_view = task_view_of(totals->ledger, id);
    totals->counts[task_view.status]++;
    if (task_view.status == STATUS_WITHDRAWN)
        return;
    totals->total++;
    if (task_view.status >= STATUS_STALE && task_view.status != STATUS_OK &&
        task_view.status != STATUS_CANCELLED)
        add_cause(totals, &task_view);
    if (task_view.status == STATUS_OK)
        add_success(totals, &task_view);
    else if (task_view.status == STATUS_STALE)
        add_stale(totals, &task_view);
    else if (task_view.status != STATUS_RUNNING && task_view.status != STATUS_QUEUED &&
             task_view.status != STATUS_INFEASIBLE)
        add_outlook(totals, &task_view);
}

static int compare_causes(const void *left, const void *right)
{
    const struct failure_group *a = left, *b = right;
    if (a->example.status != b->example.status)
        return a->example.status < b->example.status ? -1 : 1;
    return a->count != b->count ? (a->count > b->count ? -1 : 1) : strcmp(a->key, b->key);
}

/* Raises the proposed budget to cover all the proposal's tasks, since each task's own figure covers
 * only itself. */
static void widen_budget(struct proposal *proposal, const struct ledger *ledger)
{
    struct budget budget = budget_open(&ledger_latest(ledger)->caps, (struct shard){0});
    budget.spent = cost_spent(ledger, (struct shard){0});
    AUTO(str_free) char *for_all = budget_flag(&budget, &proposal->cost);
    AUTO(strvec_free) struct strvec words = {0};
    strvec_split(&words, for_all ? for_all : "", ' ');
    for (size_t i = 0; i < proposal->flag.count; i++) {
        char **value = &proposal->flag.items[i];
        size_t kind = strcspn(*value, "=") + 1;
        for (size_t w = 0; w < words.count && (*value)[kind - 1]; w++)
            if (strncmp(words.items[w], *value, kind) == 0 &&
                strtod(words.items[w] + kind, NULL) > strtod(*value + kind, NULL))
                str_set(value, str_dup(words.items[w]));
    }
}

/* What a waiting task is said to wait for is as of its own campaign's last run. */
static bool has_become_ready(const struct ledger *ledger, const struct task_view *waiting)
{
    const char *id = waiting->id;
    AUTO(json_free) struct json *settings = view_settings_of(ledger_latest(ledger));
    const struct json *after = json_get(settings, "after");
    for (size_t i = 0; json_string(json_at(after, i)); i++) {
        AUTO(error_clear) struct error ignored = {0};
        AUTO(ledger_free)
        struct ledger *earlier =
            ledger_open(ledger_dir(ledger), json_string(json_at(after, i)), &ignored);
        if (!earlier || !history_succeeded(ledger_find(earlier, id)))
            return false;
        currency_update(earlier, (struct shard){0});
        const struct history *result = ledger_find(earlier, id);
        bool lacks_out = !result->last->has_out && strstr(waiting->detail, "{out}");
        if (result->status != STATUS_OK || lacks_out)
            return false;
    }
    return json_count(after) > 0;
}

void totals_finish(struct totals *totals)
{
    totals->example_is_ready = totals->waiting &&
                               totals->waiting_example.status == STATUS_PENDING &&
                               has_become_ready(totals->ledger, &totals->waiting_example);
    for (size_t i = 0; i < totals->proposal_count && ledger_latest(totals->ledger); i++)
        if (strstr(totals->proposals[i].key, "--budget"))
            widen_budget(&totals->proposals[i], totals->ledger);
    if (totals->cause_count)
        qsort(totals->causes, totals->cause_count, sizeof *totals->causes, compare_causes);
    for (size_t i = 0; i < totals->proposal_count; i++)
        allow_for_stretching(&totals->proposals[i], ledger_latest(totals->ledger));
}

struct totals totals_of(const struct view *view)
{
    struct totals totals = {.ledger = view->ledger};
    for (size_t i = 0; i < view->tasks.count; i++)
        totals_add(&totals, view->tasks.items[i].id);
    totals_finish(&totals);
    return totals;
}

void totals_free(struct totals *totals)
{
    for (size_t i = 0; i < totals->cause_count; i++)
        free(totals->causes[i].key);
    for (size_t i = 0; i < totals->proposal_count; i++) {
        free(totals->proposals[i].key);
        strvec_free(&totals->proposals[i].flag);
    }
    free(totals->causes);
    free(totals->proposals);
    map_free(&totals->cause_index);
}
