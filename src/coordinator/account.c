#include "coordinator/account.h"

#include <math.h>

struct account {
    const struct job_def *def;
    bool is_limited;
    struct budget budget;
};

struct account *account_open(const struct plan *plan)
{
    const struct job_def *def = plan->def;
    struct account *account = xmalloc(sizeof *account);
    *account = (struct account){def, caps_have_budget(&def->caps),
                                budget_open(&def->caps, def->spec->shard)};
    for (size_t i = 0; account->is_limited && i < plan->ledger->count; i++)
        budget_charge_history(&account->budget, ledger_at(plan->ledger, i), def->site);
    return account;
}

void account_close(struct account *account)
{
    free(account);
}

const struct budget *account_budget(const struct account *account)
{
    return account->is_limited ? &account->budget : NULL;
}

static double hourly_cost(const struct job_def *def, const struct attempt_spec *attempt,
                          const struct request *request)
{
    AUTO(error_clear) struct error ignored = {0};
    AUTO(sizing_free) struct sizing sizing = {0};
    struct sizer_query query = {.task = attempt->task,
                                .facts = &def->facts,
                                .request = request,
                                .predict_device = true,
                                .shrunk = &attempt->shrunk};
    bool routed = sizer_evaluate(def->sizer, &query, &sizing, &ignored) && sizing.route.tier_count;
    return routed ? sizing.route.price : NAN;
}

/* What the attempt could spend under `request`, a job's reserve included. */
static struct hold worst_case(const struct account *account, const struct attempt_spec *attempt,
                              const struct request *request, bool has_grace)
{
    if (!account->is_limited)
        return (struct hold){.has_grace = true};
    struct reserve reserve = account->def->reserve;
    struct request whole = *request;
    int64_t grace_s = has_grace ? (int64_t)ceil(request_grace_s((double)whole.time_s)) : 0;
    whole.mem_bytes += whole.mem_bytes ? reserve.mem_bytes : 0;
    whole.time_s += whole.time_s ? MAX(reserve.time_s, grace_s) : 0;
    return (struct hold){budget_worst(&whole, hourly_cost(account->def, attempt, request)),
                         has_grace};
}

/* The grace after a time limit is spent like any other time, so it is given only if covered. */
enum budget_answer account_hold(struct account *account, const struct attempt_spec *attempt,
                                struct hold *hold)
{
    *hold = worst_case(account, attempt, &attempt->request, true);
    if (budget_allows(&account->budget, &hold->worst) != BUDGET_YES)
        *hold = worst_case(account, attempt, &attempt->request, false);
    enum budget_answer answer = budget_allows(&account->budget, &hold->worst);
    if (answer == BUDGET_YES)
        budget_hold(&account->budget, &hold->worst);
    return answer;
}

void account_hold_anyway(struct account *account, const struct attempt_spec *attempt,
                         struct hold *hold)
{
    *hold = worst_case(account, attempt, &attempt->request, false);
    budget_hold(&account->budget, &hold->worst);
}

bool account_resize(struct account *account, const struct attempt_spec *attempt,
                    const struct request *request, struct hold *hold)
{
    struct hold wanted = worst_case(account, attempt, request, hold->has_grace);
    budget_release(&account->budget, &hold->worst);
    bool covered = budget_allows(&account->budget, &wanted.worst) == BUDGET_YES;
    if (covered)
        *hold = wanted;
    budget_hold(&account->budget, &hold->worst);
    return covered;
}

void account_release(struct account *account, const struct hold *hold)
{
    budget_release(&account->budget, &hold->worst);
}

void account_charge(struct account *account, const struct attempt *ended)
{
    if (!account->is_limited)
        return;
    struct spending spent = budget_of_attempt(ended, account->def->site);
    budget_charge(&account->budget, &spent);
}
