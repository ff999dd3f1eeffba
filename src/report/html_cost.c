/* The report's second section: what did it cost, and how much was wasted? */
#include "report/cost.h"
#include "report/html_parts.h"
#include "report/phrase.h"

struct share {
    const char *fill, *name;
    double amount;
};

static void open_card(FILE *stream, const char *title, const char *amount)
{
    fprintf(stream, "<div class=card><h4>%s</h4><p class=amount>", title);
    html_text(stream, "%s", amount);
    fputs("</p>\n", stream);
}

/* Whole percentages that sum to 100: each point goes to the share that lacks the most. */
static void round_shares(const struct share *shares, size_t count, double total, int *percents)
{
    for (int point = 0; point < 100; point++) {
        size_t best = 0;
        for (size_t i = 1; i < count; i++)
            if (100 * shares[i].amount / total - percents[i] >
                100 * shares[best].amount / total - percents[best])
                best = i;
        percents[best]++;
    }
}

/* A bar, and the same in words. */
static void write_shares(FILE *stream, const struct share *shares, size_t count)
{
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += MAX(shares[i].amount, 0);
    fputs("<div class=bar aria-hidden=true>", stream);
    for (size_t i = 0; i < count; i++)
        if (shares[i].amount > 0)
            fprintf(stream, "<i class=fill-%s style=flex-grow:%.0f></i>", shares[i].fill,
                    1000 * shares[i].amount / total);
    fputs("</div><ul>", stream);
    int percents[COST_PART_COUNT] = {0};
    round_shares(shares, count, total, percents);
    for (size_t i = 0; i < count; i++)
        if (shares[i].amount > 0)
            fprintf(stream, "<li><i class='key fill-%s'></i>%s %s", shares[i].fill,
                    percents[i] ? show_printf("%d%%", percents[i]).text : "under 1%",
                    shares[i].name);
    fputs("</ul>", stream);
}

static void write_resource(FILE *stream, const struct cost *cost, enum budget_kind kind)
{
    static const struct {
        const char *title, *used;
    } words[BUDGET_COUNT] = {
        [BUDGET_CORE_HOURS] = {"Cores reserved", "used"},
        [BUDGET_GIB_HOURS] = {"Memory reserved", "used, at each task's peak"},
        [BUDGET_GPU_HOURS] = {"GPUs reserved", "on attempts that succeeded"},
        [BUDGET_COST] = {"At the site's prices", "on attempts that succeeded"},
    };
    if (!(cost_reserved(cost, kind) > 0))
        return;
    const struct share shares[] = {
        {"used", words[kind].used, cost->parts[COST_USED].amount[kind]},
        {"open", "reserved and not used", cost->parts[COST_UNUSED].amount[kind]},
        {"good", "on attempts that are running", cost->parts[COST_RUNNING].amount[kind]},
        {"warn", "on results since replaced, stale or withdrawn",
         cost->parts[COST_REPLACED].amount[kind]},
        {"bad", "on attempts that gave no result", cost->parts[COST_LOST].amount[kind]},
        {"spare", "idle in allocations", cost->parts[COST_UNASSIGNED].amount[kind]},
    };
    bool no_limit = kind == BUDGET_GIB_HOURS && cost->unlimited == cost->attempts;
    open_card(stream, no_limit ? "Memory, with no limit set" : words[kind].title,
              phrase_spending(kind, cost_reserved(cost, kind)).text);
    write_shares(stream, shares, ARRAY_LEN(shares));
    fputs("</div>\n", stream);
}

static void write_budget(FILE *stream, const struct ledger *ledger, enum budget_kind kind)
{
    double limit = ledger_latest(ledger) ? ledger_latest(ledger)->caps.budget.amount[kind] : 0;
    if (!(limit > 0))
        return;
    double spent = cost_spent(ledger, (struct shard){0}).amount[kind];
    const struct share shares[] = {{"used", "spent", spent}, {"open", "left", limit - spent}};
    open_card(stream, "Budget", phrase_spending(kind, limit).text);
    write_shares(stream, shares, ARRAY_LEN(shares));
    fputs("</div>\n", stream);
}

/* "12% less memory", or NULL if they are about equal. */
static char *saving_text(const struct cost *cost, enum budget_kind kind, const char *noun)
{
    double percent = 100 * (1 - cost->since_redo.amount[kind] / cost->flat.amount[kind]);
    return percent >= 0.5    ? str_printf("%.0f%% less %s", MIN(percent, 99), noun)
           : percent <= -0.5 ? str_printf("%.0f%% more %s", -percent, noun)
                             : NULL;
}

static void write_saving(FILE *stream, const struct cost *cost)
{
    const double *flat = cost->flat.amount;
    if (cost->unlimited || !(flat[BUDGET_GIB_HOURS] > 0))
        return;
    AUTO(str_free) char *memory = saving_text(cost, BUDGET_GIB_HOURS, "memory");
    AUTO(str_free)
    char *money = flat[BUDGET_COST] > 0 ? saving_text(cost, BUDGET_COST, "cost") : NULL;
    AUTO(str_free) char *both = memory && money ? str_printf("%s, %s", money, memory) : NULL;
    open_card(stream, "Against one flat request", both ?: money ?: memory ?: "No saving");
    fputs("<p>", stream);
    html_text(stream, "The largest request, %s, for every task would have reserved %s",
              show_bytes(cost->flat_request.mem_bytes).text,
              phrase_spending(BUDGET_GIB_HOURS, flat[BUDGET_GIB_HOURS]).text);
    if (flat[BUDGET_COST] > 0)
        html_text(stream, ", and %s", phrase_spending(BUDGET_COST, flat[BUDGET_COST]).text);
    html_text(stream, ". The largest peak was %s.%s", show_bytes(cost->largest_peak_bytes).text,
              cost->attempts_of[COST_REPLACED] ? " Replaced results are not compared." : "");
    fputs("</p></div>\n", stream);
}

static void write_tier_saving(FILE *stream, const struct cost *cost)
{
    double percent = 100 * (1 - cost->routed_price / cost->dearest_price);
    if (!(cost->routed_price > 0 && percent >= 0.5))
        return;
    open_card(stream, "Against the most expensive tier",
              show_printf("%.0f%% cheaper", MIN(percent, 99)).text);
    fputs("<p>", stream);
    html_text(stream,
              "The same requests, for the same time, on '%s' would have cost %.1f times as much.",
              cost->dearest->name, cost->dearest_price / cost->routed_price);
    fputs("</p></div>\n", stream);
}

static void write_jobs(FILE *stream, const struct cost *cost)
{
    const double *held = cost->job_total.amount, *idle = cost->parts[COST_UNASSIGNED].amount;
    if (!cost->jobs || !(held[BUDGET_CORE_HOURS] > 0))
        return;
    const struct share shares[] = {{"used", "of their cores' time given to tasks",
                                    held[BUDGET_CORE_HOURS] - idle[BUDGET_CORE_HOURS]},
                                   {"spare", "idle", idle[BUDGET_CORE_HOURS]}};
    open_card(stream, "Allocations", phrase_count(cost->jobs, "job").text);
    write_shares(stream, shares, ARRAY_LEN(shares));
    fputs("</div>\n", stream);
}

static void write_attempts(FILE *stream, const struct cost *cost)
{
    const size_t *count = cost->attempts_of;
    fprintf(
        stream,
        "<p class=quiet>Each request multiplied by its elapsed time, over %s; %s gave no result",
        phrase_count(cost->attempts, "attempt").text,
        count[COST_LOST] ? show_count((int64_t)count[COST_LOST]).text : "none");
    if (cost->interrupted)
        fprintf(stream, " (%s interrupted)", show_count((int64_t)cost->interrupted).text);
    if (count[COST_REPLACED])
        fprintf(stream, "; %s replaced, stale or withdrawn",
                phrase_count(count[COST_REPLACED], "result").text);
    if (count[COST_RUNNING])
        fprintf(stream, "; %s still running", show_count((int64_t)count[COST_RUNNING]).text);
    if (cost->batches)
        fprintf(stream, ". %s ran in %s batch%s, which count once each",
                phrase_count(cost->batched_tasks, "task").text,
                show_count((int64_t)cost->batches).text, cost->batches == 1 ? "" : "es");
    fputs(".</p>\n", stream);
}

/* `ledger` is NULL for the sum of several campaigns, and `title` where there is only one. */
static void write_cost(FILE *stream, const char *title, const struct cost *cost,
                       const struct ledger *ledger)
{
    static const enum budget_kind order[] = {BUDGET_COST, BUDGET_GIB_HOURS, BUDGET_CORE_HOURS,
                                             BUDGET_GPU_HOURS};
    if (title) {
        fputs("<h3>", stream);
        html_text(stream, "%s", title);
        fputs("</h3>\n", stream);
    }
    fputs("<div class=cards>\n", stream);
    for (size_t i = 0; i < ARRAY_LEN(order); i++)
        write_resource(stream, cost, order[i]);
    for (size_t i = 0; ledger && i < ARRAY_LEN(order); i++)
        write_budget(stream, ledger, order[i]);
    write_jobs(stream, cost);
    write_saving(stream, cost);
    write_tier_saving(stream, cost);
    fputs("</div>\n", stream);
    write_attempts(stream, cost);
}

void html_write_cost(const struct views *views, FILE *stream)
{
    AUTO(ptr_free) struct cost *costs = xcalloc(views->count, sizeof *costs);
    struct cost sum = {0};
    for (size_t i = 0; i < views->count; i++) {
        costs[i] = cost_of(&views->items[i]);
        cost_add(&sum, &costs[i]);
    }
    if (views->count > 1)
        write_cost(stream, "All campaigns", &sum, NULL);
    for (size_t i = 0; i < views->count; i++) {
        const struct ledger *ledger = views->items[i].ledger;
        write_cost(stream, views->count > 1 ? ledger_name(ledger) : NULL, &costs[i], ledger);
    }
}
