#include "report/digest.h"

#include <inttypes.h>
#include <math.h>

#include "model/cause.h"
#include "policy/budget.h"
#include "policy/retry.h"
#include "policy/route.h"

enum { MAX_CAUSES = 2000, MAX_PROPOSALS = 20 };

static void add_cause(struct digest *digest, const struct standing *standing)
{
    AUTO(strbuf_free) struct strbuf key = {0};
    strbuf_printf(&key, "%d %d %" PRIx64, standing->status,
                  standing->last ? standing->last->exit_code : 0,
                  cause_key(standing->status, standing->detail, standing->id));
    if (digest->cause_count >= MAX_CAUSES && map_get(&digest->cause_index, key.data) == MAP_MISSING)
        strbuf_resize(&key, strcspn(key.data, " ")); /* the rest of this status */
    uint32_t index = map_get(&digest->cause_index, key.data);
    if (index < digest->cause_count) {
        digest->causes[index].count++;
        return;
    }
    struct cause *cause = ARRAY_PUSH(digest->causes, digest->cause_count);
    *cause = (struct cause){.example = *standing, .count = 1, .key = strbuf_take(&key)};
    map_add(&digest->cause_index, cause->key, (uint32_t)digest->cause_count - 1);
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

/* A later run may have raised the caps and not come to the task: asking again would lower them. */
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

static struct proposal *find_proposal(struct digest *digest, const struct strvec *flag)
{
    AUTO(strbuf_free) struct strbuf key = {0};
    for (size_t i = 0; i < flag->count; i++)
        if (strchr(flag->items[i], '=') || str_starts(flag->items[i], "--"))
            strbuf_add(&key, flag->items[i], strcspn(flag->items[i], "="));
    for (size_t i = 0; i < digest->proposal_count; i++)
        if (str_equal(digest->proposals[i].key, strbuf_text(&key)) &&
            digest->proposals[i].flag.count == flag->count)
            return &digest->proposals[i];
    if (digest->proposal_count == MAX_PROPOSALS)
        return NULL;
    struct proposal *proposal = ARRAY_PUSH(digest->proposals, digest->proposal_count);
    proposal->key = strbuf_take(&key);
    strvec_extend(&proposal->flag, flag);
    return proposal;
}

static double price_of(const struct header *header, const struct request *request)
{
    struct route route;
    if (!header || !route_find(&(struct routing){.site = &header->site}, request, &route))
        return NAN;
    return route.price;
}

static void add_cost(struct proposal *proposal, const struct digest *digest,
                     const struct standing *standing)
{
    const struct request *request = &standing->decision->request;
    double ran_s = standing->last ? MAX(standing->last->usage.elapsed_s, 0) : 0;
    struct spending cost = budget_spending(request, price_of(digest->ledger->latest, request),
                                           request->time_s ? (double)request->time_s : ran_s);
    spending_add(&proposal->cost, &cost);
    proposal->unlimited |= !request->time_s;
}

static bool add_proposal(struct digest *digest, const struct standing *standing,
                         const struct strvec *flag)
{
    struct proposal *proposal = find_proposal(digest, flag);
    if (!proposal)
        return false;
    if (!proposal->count++)
        proposal->example = *standing;
    for (size_t i = 1; i < MIN(flag->count, ARRAY_LEN(proposal->rank)); i++) {
        double rank = rank_of(flag->items[i - 1], flag->items[i], &standing->decision->request);
        if (rank > proposal->rank[i])
            str_set(&proposal->flag.items[i], str_dup(flag->items[i]));
        proposal->rank[i] = MAX(proposal->rank[i], rank);
    }
    add_cost(proposal, digest, standing);
    return true;
}

static void tally(size_t *count, struct standing *example, const struct standing *standing)
{
    if (!(*count)++)
        *example = *standing;
}

static void add_success(struct digest *digest, const struct standing *standing)
{
    const struct attempt *last = standing->last;
    if (!last)
        return;
    const struct attempt *before = last->previous;
    digest->recovered +=
        before && before->n > standing->history->redo_after && status_is_failure(before->status);
    const struct header *latest = digest->ledger->latest;
    digest->outdated += latest && last->origin->program_hash != latest->program_hash;
    digest->published += last->has_out;
    digest->shrunk += last->notes && last->notes->shrunk.count;
    if (standing->analysis_errors)
        tally(&digest->with_errors, &digest->with_errors_example, standing);
}

static void add_hopeless(struct digest *digest, const struct standing *standing)
{
    tally(&digest->hopeless, &digest->hopeless_example, standing);
    digest->still_short += standing->last && retry_would_recur(standing->last);
    if (standing->history)
        digest->most_attempts = MAX(digest->most_attempts, retry_attempts_used(standing->history));
}

static void add_outlook(struct digest *digest, const struct standing *standing)
{
    const struct decision *decision = standing->decision;
    /* A job records an end, and a runner decides later what follows it. */
    enum verb undecided = standing_ran_short(standing) ? NEXT_RETRY : NEXT_NOTHING;
    enum verb verb = decision ? decision->verb : undecided;
    AUTO(strvec_free) struct strvec flag = {0};
    if (verb == NEXT_PROPOSE && decision->flag)
        strvec_split(&flag, decision->flag, ' ');
    if (flag.count && is_allowed(digest->ledger->latest, &flag, &decision->request))
        verb = NEXT_RETRY;
    else if (flag.count && add_proposal(digest, standing, &flag))
        return;
    if (standing->status == STATUS_PENDING && standing->detail)
        tally(&digest->waiting, &digest->waiting_example, standing);
    else if (verb == NEXT_RETRY || verb == NEXT_WAIT || !status_is_failure(standing->status))
        tally(&digest->left, &digest->left_example, standing);
    else
        add_hopeless(digest, standing);
    digest->short_of_room += verb == NEXT_WAIT;
}

void digest_add(struct digest *digest, const char *id)
{
    struct standing standing = standing_of(digest->ledger, id);
    digest->total++;
    digest->counts[standing.status]++;
    if (standing.status > STATUS_OK && standing.status != STATUS_CANCELLED)
        add_cause(digest, &standing);
    if (standing.status == STATUS_OK)
        add_success(digest, &standing);
    else if (standing.status != STATUS_RUNNING && standing.status != STATUS_QUEUED &&
             standing.status != STATUS_INFEASIBLE)
        add_outlook(digest, &standing);
}

static int compare_causes(const void *left, const void *right)
{
    const struct cause *a = left, *b = right;
    if (a->example.status != b->example.status)
        return a->example.status < b->example.status ? -1 : 1;
    return a->count != b->count ? (a->count > b->count ? -1 : 1) : strcmp(a->key, b->key);
}

/* Each task's own proposal asks for a budget that covers only itself. */
static void widen_budget(struct proposal *proposal, const struct ledger *ledger)
{
    struct budget budget = budget_open(&ledger->latest->caps, (struct shard){0});
    budget.spent = ledger_spent(ledger, (struct shard){0});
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

void digest_finish(struct digest *digest)
{
    for (size_t i = 0; i < digest->proposal_count && digest->ledger->latest; i++)
        if (strstr(digest->proposals[i].key, "--budget"))
            widen_budget(&digest->proposals[i], digest->ledger);
    if (digest->cause_count)
        qsort(digest->causes, digest->cause_count, sizeof *digest->causes, compare_causes);
}

struct digest digest_of(const struct view *view)
{
    struct digest digest = {.ledger = view->ledger};
    for (size_t i = 0; i < view->tasks.count; i++)
        digest_add(&digest, view->tasks.items[i].id);
    digest_finish(&digest);
    return digest;
}

void digest_free(struct digest *digest)
{
    for (size_t i = 0; i < digest->cause_count; i++)
        free(digest->causes[i].key);
    for (size_t i = 0; i < digest->proposal_count; i++) {
        free(digest->proposals[i].key);
        strvec_free(&digest->proposals[i].flag);
    }
    free(digest->causes);
    free(digest->proposals);
    map_free(&digest->cause_index);
}
