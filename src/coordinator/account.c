#include "coordinator/account.h"

#include <math.h>

#include "base/clock.h"
#include "plan/spending.h"

enum { PAID_AHEAD_S = 60 };

struct account {
    const struct job_def *def;
    const struct ledger *ledger;
    bool is_limited;
    bool tracks_spending; /* also on any cluster, where a later budget could not count the open jobs
                           */
    struct budget budget;
    struct spending coordinator_per_s;
    double paid_until_s;
};

struct account *account_open(const struct plan *plan)
{
    const struct job_def *def = plan->def;
    struct account *account = xmalloc(sizeof *account);
    *account = (struct account){def,
                                plan->ledger,
                                caps_have_budget(&def->caps),
                                caps_have_budget(&def->caps) || def->spec->on != ON_LOCAL,
                                budget_open(&def->caps, def->spec->shard),
                                .paid_until_s = clock_now_s()};
    if (account->tracks_spending)
        spending_charge_all(&account->budget, plan->ledger, def->site);
    return account;
}

void account_follow_caps(struct account *account)
{
    account->is_limited = caps_have_budget(&account->def->caps);
    account->budget.total = account->def->caps.budget;
    if (account->is_limited && !account->tracks_spending)
        spending_charge_all(&account->budget, account->ledger, account->def->site);
    account->tracks_spending |= account->is_limited;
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

/* What the attempt could spend under `request`: nothing, where its job is charged instead. */
static struct hold worst_case(const struct account *account, const struct attempt_spec *attempt,
                              const struct request *request, bool has_grace)
{
    if (!account->is_limited || account->def->spec->on != ON_LOCAL)
        return (struct hold){.has_grace = true};
    struct request whole = *request;
    whole.time_s +=
        whole.time_s && has_grace ? (int64_t)ceil(request_grace_s((double)whole.time_s)) : 0;
    return (struct hold){budget_worst(&whole, hourly_cost(account->def, attempt, request)),
                         has_grace};
}

/* The grace after a time limit is spent like any other time, so it is given only if covered. */
enum budget_answer account_hold(struct account *account, const struct attempt_spec *attempt,
                                struct hold *hold)
{
    *hold = worst_case(account, attempt, &attempt->request, true);
    if (account->def->spec->on != ON_LOCAL) {
        budget_hold(&account->budget, &hold->worst);
        return BUDGET_YES;
    }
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
    if (!account->tracks_spending || ended->origin->is_charged_whole)
        return;
    struct spending spent = budget_of_attempt(ended, account->def->site);
    budget_charge(&account->budget, &spent);
}

static struct spending times(struct spending spending, double factor)
{
    for (int kind = 0; kind < BUDGET_COUNT; kind++)
        spending.amount[kind] *= factor;
    return spending;
}

int64_t account_covers_jobs(const struct account *account, const struct spending *worst,
                            int64_t wanted)
{
    if (!account->is_limited || account->def->spec->on == ON_LOCAL)
        return wanted;
    if (budget_allows(&account->budget, worst) == BUDGET_NO)
        return -1;
    int64_t covered = 0;
    while (covered < wanted) {
        int64_t middle = (covered + wanted + 1) / 2;
        struct spending all = times(*worst, (double)middle);
        if (budget_allows(&account->budget, &all) == BUDGET_YES)
            covered = middle;
        else
            wanted = middle - 1;
    }
    return covered;
}

bool account_is_overdrawn(const struct account *account)
{
    return account_covers_jobs(account, &(struct spending){0}, 1) < 1;
}

void account_set_aside(struct account *account, const struct spending *amount)
{
    budget_charge(&account->budget, amount);
}

void account_price_coordinator(struct account *account, struct spending per_s)
{
    account->coordinator_per_s = per_s;
}

static double unpaid_s(const struct account *account, int64_t wanted_s)
{
    return fmax(clock_now_s() + (double)wanted_s + PAID_AHEAD_S - account->paid_until_s, 0);
}

struct spending account_coordinator_due(const struct account *account, int64_t wanted_s)
{
    return times(account->coordinator_per_s, unpaid_s(account, wanted_s));
}

bool account_pay_coordinator(struct account *account, int64_t wanted_s)
{
    double seconds = unpaid_s(account, wanted_s);
    struct spending due = times(account->coordinator_per_s, seconds);
    if (due.amount[BUDGET_CORE_HOURS] > 0 && account_covers_jobs(account, &due, 1) < 1)
        return false;
    budget_charge(&account->budget, &due);
    account->paid_until_s += seconds;
    return true;
}

/* A backstop's part is set aside instead. */
static bool counts_job(const struct account *account, const struct job *job)
{
    return account->tracks_spending && job->writer.origin.is_charged_whole && !job_is_round(job);
}

/* What an earlier run's job has spent so far is part of its worst case, and is charged at its end.
 */
void account_hold_job(struct account *account, const struct job *job)
{
    if (!counts_job(account, job))
        return;
    struct spending worst = spending_worst_of_job(account->ledger, job);
    struct spending refund = times(spending_of_job(account->ledger, job), -1);
    budget_hold(&account->budget, &worst);
    budget_charge(&account->budget, &refund);
    account_pay_coordinator(account, job->submission->submit.request.time_s);
}

void account_charge_job(struct account *account, const struct job *job)
{
    if (!counts_job(account, job))
        return;
    struct spending worst = spending_worst_of_job(account->ledger, job);
    struct spending spent = spending_of_job(account->ledger, job);
    budget_release(&account->budget, &worst);
    budget_charge(&account->budget, &spent);
}
