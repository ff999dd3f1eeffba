#include "plan/spending.h"

#include <math.h>

#include "policy/route.h"

static struct spending spend(const struct tier *tier, const struct request *request,
                             uint32_t agents, double seconds)
{
    struct request held = tier ? site_charge(tier, request) : *request;
    double price = tier ? route_price(tier, &held, (struct reserve){0}) : NAN;
    double nodes = MAX(MAX(agents, 1), tier ? (uint32_t)tier->min_nodes : 0);
    return budget_spending(&held, price, fmax(nodes / request_nodes(request), 1) * seconds);
}

struct spending spending_worst(const struct tier *tier, const struct request *request,
                               uint32_t agents)
{
    return spend(tier, request, agents, request->time_s ? (double)request->time_s : INFINITY);
}

static const struct tier *tier_of(const struct ledger *ledger, const struct job *job)
{
    const struct header *header = ledger_header(ledger, job->writer.origin.run_number);
    return header ? site_find_tier(&header->site, job->submission->submit.tier) : NULL;
}

struct spending spending_worst_of_job(const struct ledger *ledger, const struct job *job)
{
    const struct submit *submit = &job->submission->submit;
    return spending_worst(tier_of(ledger, job), &submit->request, submit->agents);
}

/* From its first agent's start to its last one's end. An agent whose end nobody saw may have run
 * until its next heartbeat was due. */
static double seconds_held(const struct job *job)
{
    const struct submit *submit = &job->submission->submit;
    struct job *const *agents =
        job->submission->jobs + (size_t)job_element(job) * submit_agents(submit);
    double first_s = INFINITY, last_s = -INFINITY;
    for (uint32_t i = 0; i < submit_agents(submit); i++) {
        const struct writer *writer = agents[i] ? &agents[i]->writer : NULL;
        if (!writer || !writer->header)
            continue;
        bool is_lost = !writer->stopped && !job_is_open(agents[i]);
        first_s = fmin(first_s, writer->started_s);
        last_s = fmax(last_s, writer->heard_s + (is_lost ? BUDGET_UNHEARD_S : 0));
    }
    double seconds = fmax(last_s - first_s, 0);
    return submit->request.time_s ? fmin(seconds, (double)submit->request.time_s) : seconds;
}

struct spending spending_of_job(const struct ledger *ledger, const struct job *job)
{
    const struct submit *submit = &job->submission->submit;
    return spend(tier_of(ledger, job), &submit->request, submit->agents, seconds_held(job));
}

void spending_charge_jobs(struct budget *budget, const struct ledger *ledger)
{
    for (size_t i = 0; i < ledger_job_count(ledger); i++) {
        const struct job *job = ledger_job_at(ledger, i);
        if (!job->writer.origin.is_charged_whole ||
            job_index(job) % submit_agents(&job->submission->submit))
            continue;
        const struct header *header = ledger_header(ledger, job->writer.origin.run_number);
        struct spending spent = spending_of_job(ledger, job);
        bool own = !header || shard_overlaps(header->shard, budget->shard);
        spending_add(own ? &budget->spent : &budget->spent_elsewhere, &spent);
    }
}

void spending_charge_all(struct budget *budget, const struct ledger *ledger,
                         const struct site *site)
{
    spending_charge_jobs(budget, ledger);
    for (size_t i = 0; i < ledger_count(ledger); i++)
        budget_charge_history(budget, ledger_at(ledger, i), site);
}
