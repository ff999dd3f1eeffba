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
    for (size_t i = 0; i < count; i++) {
        double percent = 100 * shares[i].amount / total;
        if (shares[i].amount > 0)
            fprintf(stream, "<li><i class='key fill-%s'></i>%s%.0f%% %s", shares[i].fill,
                    percent < 0.5 ? "under " : "", MAX(percent, 1), shares[i].name);
    }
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
        {"used", words[kind].used, cost->used.amount[kind]},
        {"open", "reserved and not used", cost->idle.amount[kind]},
        {"bad", "on attempts that gave no result", cost->lost.amount[kind]},
    };
    bool no_limit = kind == BUDGET_GIB_HOURS && cost->unlimited == cost->attempts;
    open_card(stream, no_limit ? "Memory, with no limit set" : words[kind].title,
              phrase_spending(kind, cost_reserved(cost, kind)).text);
    write_shares(stream, shares, ARRAY_LEN(shares));
    fputs("</div>\n", stream);
}

static void write_budget(FILE *stream, const struct ledger *ledger, enum budget_kind kind)
{
    double limit = ledger->latest ? ledger->latest->caps.budget.amount[kind] : 0;
    if (!(limit > 0))
        return;
    double spent = cost_spent(ledger, (struct shard){0}).amount[kind];
    const struct share shares[] = {{"used", "spent", spent}, {"open", "left", limit - spent}};
    open_card(stream, "Budget", phrase_spending(kind, limit).text);
    write_shares(stream, shares, ARRAY_LEN(shares));
    fputs("</div>\n", stream);
}

static void write_saving(FILE *stream, const struct cost *cost)
{
    if (cost->unlimited || !(cost->flat_gib_hours > 0))
        return;
    double percent = 100 * (1 - cost_reserved(cost, BUDGET_GIB_HOURS) / cost->flat_gib_hours);
    AUTO(str_free)
    char *amount = percent >= 0.5    ? str_printf("%.0f%% less memory", MIN(percent, 99))
                   : percent <= -0.5 ? str_printf("%.0f%% more memory", -percent)
                                     : str_dup("No saving");
    open_card(stream, "Against one flat request", amount);
    fputs("<p>", stream);
    html_text(
        stream,
        "The largest request, %s, for every task would have reserved %s. The largest peak was %s.",
        show_bytes(cost->flat_bytes).text,
        phrase_spending(BUDGET_GIB_HOURS, cost->flat_gib_hours).text,
        show_bytes(cost->largest_peak_bytes).text);
    fputs("</p></div>\n", stream);
}

static void write_tier_saving(FILE *stream, const struct cost *cost)
{
    double percent = 100 * (1 - cost->routed_price / cost->dearest_price);
    if (!(cost->routed_price > 0 && percent >= 0.5))
        return;
    open_card(stream, "Against the dearest tier",
              show_printf("%.0f%% cheaper", MIN(percent, 99)).text);
    fputs("<p>", stream);
    html_text(stream,
              "The same requests, for the same time, on '%s' would have cost %.1f times as much.",
              cost->dearest->name, cost->dearest_price / cost->routed_price);
    fputs("</p></div>\n", stream);
}

static void write_campaign(const struct view *view, FILE *stream)
{
    static const enum budget_kind order[] = {BUDGET_COST, BUDGET_GIB_HOURS, BUDGET_CORE_HOURS,
                                             BUDGET_GPU_HOURS};
    struct cost cost = cost_of(view);
    fputs("<div class=cards>\n", stream);
    for (size_t i = 0; i < ARRAY_LEN(order); i++)
        write_resource(stream, &cost, order[i]);
    for (size_t i = 0; i < ARRAY_LEN(order); i++)
        write_budget(stream, view->ledger, order[i]);
    write_saving(stream, &cost);
    write_tier_saving(stream, &cost);
    fprintf(stream,
            "</div>\n<p class=quiet>Request times elapsed time, over %s; %s gave no result.</p>\n",
            phrase_count(cost.attempts, "attempt").text,
            cost.lost_attempts ? show_count((int64_t)cost.lost_attempts).text : "none");
}

void html_write_cost(const struct views *views, FILE *stream)
{
    for (size_t i = 0; i < views->count; i++) {
        if (views->count > 1) {
            fputs("<h3>", stream);
            html_text(stream, "%s", views->items[i].ledger->name);
            fputs("</h3>\n", stream);
        }
        write_campaign(&views->items[i], stream);
    }
}
