#include "policy/budget.h"

#include <math.h>

#include "base/show.h"
#include "policy/route.h"

/* Sums of hours pick up rounding error, which must not refuse an exact fit. */
static const double TOLERANCE = 1 + 1e-9;

struct spending budget_spending(const struct request *request, double price, double seconds)
{
    double nodes = request_nodes(request);
    const double per_hour[BUDGET_COUNT] = {
        [BUDGET_CORE_HOURS] = (double)request_total_cpus(request),
        [BUDGET_GIB_HOURS] = nodes * (double)request->mem_bytes / (double)GIB,
        [BUDGET_GPU_HOURS] = nodes * request->gpus,
        [BUDGET_COST] = price,
    };
    struct spending spending = {0};
    for (int kind = 0; kind < BUDGET_COUNT; kind++)
        if (per_hour[kind] > 0)
            spending.amount[kind] = per_hour[kind] * seconds / 3600;
    return spending;
}

struct spending budget_worst(const struct request *request, double price)
{
    return budget_spending(request, price, request->time_s ? (double)request->time_s : INFINITY);
}

/* How long an attempt with no recorded end can have run: until its writer's next heartbeat was due.
 * */
static double untimed_seconds(const struct attempt *attempt)
{
    double limit_s = (double)attempt->request->time_s;
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): only a timed attempt may lack an origin.
    double max_s = fmax(attempt->origin->heard_s - attempt->started_s, 0) + BUDGET_UNHEARD_S;
    return limit_s > 0 ? fmin(max_s, limit_s) : max_s;
}

struct spending budget_of_attempt(const struct attempt *attempt, const struct site *site)
{
    if (attempt->is_follower)
        return (struct spending){0};
    bool timed = !attempt->unended && attempt->usage.elapsed_s >= 0;
    bool priced = timed && attempt->cost >= 0;
    struct spending spending =
        budget_spending(attempt->request, priced ? NAN : route_site_price(site, attempt->request),
                        timed ? attempt->usage.elapsed_s : untimed_seconds(attempt));
    if (priced)
        spending.amount[BUDGET_COST] = attempt->cost;
    return spending;
}

void spending_add(struct spending *sum, const struct spending *more)
{
    for (int kind = 0; kind < BUDGET_COUNT; kind++)
        sum->amount[kind] += more->amount[kind];
}

struct budget budget_open(const struct caps *caps, struct shard shard)
{
    return (struct budget){.total = caps->budget, .shard = shard};
}

void budget_charge_history(struct budget *budget, const struct history *history,
                           const struct site *site)
{
    bool own = shard_holds(budget->shard, history->id);
    for (const struct attempt *attempt = history->last; attempt; attempt = attempt->previous) {
        if (attempt->status == STATUS_RUNNING ||
            (attempt->origin && attempt->origin->is_charged_whole))
            continue;
        struct spending spent = budget_of_attempt(attempt, site);
        spending_add(own ? &budget->spent : &budget->spent_elsewhere, &spent);
    }
}

void budget_charge(struct budget *budget, const struct spending *spent)
{
    spending_add(&budget->spent, spent);
}

void budget_hold(struct budget *budget, const struct spending *worst)
{
    spending_add(&budget->live, worst);
    budget->live_count++;
}

void budget_release(struct budget *budget, const struct spending *worst)
{
    budget->live_count -= budget->live_count > 0;
    for (int kind = 0; kind < BUDGET_COUNT; kind++) {
        double *live = &budget->live.amount[kind];
        *live = budget->live_count ? fmax(*live - worst->amount[kind], 0) : 0;
    }
}

/* The least total under which this shard may spend `more` too. Other shards may have spent more
 * than their part, before the campaign was divided this way. */
static double total_needed(const struct budget *budget, int kind, double more)
{
    double own = budget->spent.amount[kind] + more;
    return fmax(own * MAX(budget->shard.count, 1), own + budget->spent_elsewhere.amount[kind]);
}

static bool covers(const struct budget *budget, int kind, double more)
{
    double total = budget->total.amount[kind];
    return total <= 0 || total_needed(budget, kind, more) <= total * TOLERANCE;
}

enum budget_answer budget_allows(const struct budget *budget, const struct spending *worst)
{
    enum budget_answer answer = BUDGET_YES;
    for (int kind = 0; kind < BUDGET_COUNT; kind++) {
        if (!covers(budget, kind, worst->amount[kind]))
            return BUDGET_NO;
        if (!covers(budget, kind, worst->amount[kind] + budget->live.amount[kind]))
            answer = BUDGET_LATER;
    }
    return answer;
}

/* Rounded up to two significant digits, and never with an exponent. */
static void add_amount(struct strbuf *out, double amount)
{
    int decimals = 1 - (int)floor(log10(amount));
    double scale = pow(10, decimals);
    strbuf_printf(out, "%.*f", MAX(decimals, 0), ceil(amount * scale - 1e-12) / scale);
    if (decimals > 0) {
        while (out->data[out->length - 1] == '0')
            strbuf_resize(out, out->length - 1);
        if (out->data[out->length - 1] == '.')
            strbuf_resize(out, out->length - 1);
    }
}

char *budget_flag(const struct budget *budget, const struct spending *more)
{
    struct strbuf flag = {0};
    for (int kind = 0; kind < BUDGET_COUNT; kind++) {
        double amount = more->amount[kind] + budget->live.amount[kind];
        if (covers(budget, kind, amount) || !isfinite(amount))
            continue;
        strbuf_printf(&flag, "%s--budget %s=", flag.length ? " " : "", budget_kind_name(kind));
        add_amount(&flag, total_needed(budget, kind, amount));
    }
    return flag.data;
}

bool budget_check(const struct caps *caps, const struct request *request, double price,
                  struct error *err)
{
    if (caps_have_budget(caps) && !request->time_s) {
        error_note(err, "a task starts only if the budget covers the longest that it may run");
        error_hint(err, "add --time or --max-time");
        return error_set(err, "a budget needs a time limit");
    }
    if (caps->budget.amount[BUDGET_GIB_HOURS] > 0 && !request->mem_bytes) {
        error_hint(err, "add --mem or --max-mem");
        return error_set(err, "a budget of gib-hours needs a memory limit");
    }
    if (caps->budget.amount[BUDGET_COST] > 0 && isnan(price)) {
        error_hint(err, "give each tier a 'price' in a site file (--site), or budget core-hours");
        return error_set(err, "a budget of cost needs prices");
    }
    return true;
}
