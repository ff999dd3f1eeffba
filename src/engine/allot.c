#include "engine/allot.h"

#include "base/clock.h"
#include "base/show.h"

#define QUIET_WAIT_S 2.0 /* so that a task of ours that is just ending causes no notice */
enum { MOST_NAMED = 3, MOSTLY_FREE_PERCENT = 50, NEARLY_FREE_PERCENT = 80 };

static const char *id_of(const struct allot *allot, const struct due *due)
{
    return allot->session->plan->def->tasks.items[due->task].id;
}

/* NULL where there are none to give. A job that finds too few leaves its variables as they are. */
static const struct cards *cards_for(struct allot *allot, const struct due *due)
{
    if (!due->request.gpus)
        return NULL;
    const struct cards *cards = devices_cards(runner_devices(allot->runner, true));
    size_t least = allot->session->own_job ? (size_t)due->request.gpus : 1;
    return cards->count >= least ? cards : NULL;
}

/* Whether snug raised the request itself, after a share of a card proved too small. */
static bool outgrew_share(const struct allot *allot, const struct due *due)
{
    const struct history *history = ledger_find(allot->session->plan->ledger, id_of(allot, due));
    const struct attempt *last = history && due->why ? history->last : NULL;
    return last && last->status == STATUS_OUT_OF_VRAM && last->notes && last->notes->device_shared;
}

/* A job has its cards to itself, and pays for waiting. Unified memory fills a card. A request that
 * snug raised is a guess: it does not wait for a display to close, or for a site file's card. */
static struct want want_of(const struct allot *allot, const struct cards *cards,
                           const struct due *due)
{
    const struct spec *spec = allot->session->plan->def->spec;
    bool in_job = allot->session->own_job, anyway = spec->infeasible == INFEASIBLE_RUN;
    bool guessed = outgrew_share(allot, due);
    struct want want = {.count = due->request.gpus,
                        .bytes = due->request.vram_bytes,
                        .alone = due->whole_card || in_job || spec->spill.text,
                        .reckless = in_job};
    while (anyway && want.count > 1 && share_largest_bytes(cards, want.count) < 0)
        want.count = (int32_t)MIN((size_t)want.count - 1, cards->count);
    int64_t largest_bytes = share_largest_bytes(cards, want.count);
    bool makes_do = largest_bytes > 0 && want.bytes > largest_bytes &&
                    (guessed || in_job || anyway || spec->spill.text);
    if (makes_do)
        want.bytes = largest_bytes;
    if (guessed || due->whole_card)
        want.least_free_percent = NEARLY_FREE_PERCENT;
    else if (makes_do || !want.bytes)
        want.least_free_percent = MOSTLY_FREE_PERCENT;
    return want;
}

static enum share_outlook choose(struct allot *allot, const struct due *due,
                                 const struct due *ahead, struct portion *portion)
{
    const struct cards *cards = cards_for(allot, due);
    *portion = (struct portion){0};
    if (!cards)
        return SHARE_NOW;
    struct cards rest = *cards;
    if (ahead && ahead->request.gpus) {
        struct want first = want_of(allot, cards, ahead);
        share_set_aside(&rest, &first);
    }
    struct want want = want_of(allot, cards, due);
    return share_choose(&rest, &want, portion);
}

enum share_outlook allot_outlook(struct allot *allot, const struct due *due,
                                 const struct due *ahead)
{
    struct portion portion;
    return choose(allot, due, ahead, &portion);
}

/* It may have got a larger card than the smallest that holds it, and a retry starts from there. */
static void correct_tier(const struct allot *allot, struct ticket *ticket)
{
    const struct plan *plan = allot->session->plan;
    const struct tier *found = NULL;
    for (size_t i = 0; i < plan->def->site->tier_count; i++) {
        const struct tier *tier = &plan->def->site->tiers[i];
        if (tier->gpus >= ticket->request.gpus && tier->vram_bytes == ticket->grant.total_bytes &&
            (!found || str_equal(tier->name, ticket->tier)))
            found = tier;
    }
    if (!found || allot->session->own_job)
        return;
    str_set(&ticket->tier, str_dup(found->name));
    ticket->tier_price = found->price;
    ticket->hourly_cost = route_price(found, &ticket->request, (struct reserve){0});
}

/* Whoever set the variable expects the GPUs to be used. */
static void tell_of_hiding(struct allot *allot)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    const struct spec *spec = allot->session->plan->def->spec;
    allot->told_of_hiding = true;
    if (visible && *visible && *visible != '-' && !str_equal(visible, "NoDevFiles") &&
        !spec->request[RESOURCE_GPUS].text && !spec->request[RESOURCE_VRAM].text &&
        !settings_find(&spec->env, "CUDA_VISIBLE_DEVICES") && !allot->session->own_job)
        session_notice(allot->session, "CUDA_VISIBLE_DEVICES is set, but a task sees no GPU unless "
                                       "it asks for one with --gpus or --vram");
}

bool allot_ticket(struct allot *allot, const struct due *due, const struct due *ahead,
                  struct ticket *ticket, struct error *err)
{
    struct session *session = allot->session;
    struct portion portion;
    if (!allot->told_of_hiding)
        tell_of_hiding(allot);
    choose(allot, due, ahead, &portion);
    if (!portion.cards)
        return agenda_ticket(session->agenda, due, NULL, ticket, err);
    /* Alone on its card, a task that had a share before must not fall back to a lower default. */
    bool confine = portion.partial || (due->request.vram_bytes && !session->own_job);
    struct grant grant = {0};
    devices_grant(runner_devices(allot->runner, true), &portion,
                  confine && !session->plan->def->spec->spill.text, &grant);
    if (!agenda_ticket(session->agenda, due, &grant, ticket, err))
        return false;
    correct_tier(allot, ticket);
    return true;
}

static char *describe_need(const struct request *request)
{
    if (!request->vram_bytes)
        return str_printf("%d whole GPU%s", request->gpus, plural(request->gpus));
    return str_printf("%s on %d GPU%s", show_bytes(request->vram_bytes).text, request->gpus,
                      plural(request->gpus));
}

static void stop_for_faults(struct allot *allot, const struct devices *devices)
{
    AUTO(error_clear) struct error err = {0};
    error_write_what(&err, "every GPU here is faulty, so no task can start");
    for (size_t i = 0; i < devices_cards(devices)->count; i++)
        error_note(&err, "%s (%s)", devices_id(devices, i), devices_name(devices, i));
    error_hint(&err, "have them reset, or move to another host; then repeat the command");
    session_fail(allot->session, &err);
}

void allot_give_up(struct allot *allot, struct due *due)
{
    const struct devices *devices = runner_devices(allot->runner, true);
    allot_report(allot, NULL);
    if (share_largest_bytes(devices_cards(devices), 1) < 0 || allot->session->own_job) {
        agenda_give_back(allot->session->agenda, due);
        stop_for_faults(allot, devices);
        return;
    }
    AUTO(str_free) char *need = describe_need(&due->request);
    if (++allot->left_out <= MOST_NAMED)
        session_notice(allot->session,
                       "warning: '%s' is left for another run: it needs %s, more than %s here%s",
                       id_of(allot, due), need,
                       allot->told_faulty ? "the sound GPUs have" : "there is",
                       allot->left_out == MOST_NAMED ? "; others like it will not be named" : "");
    agenda_drop(allot->session->agenda, due);
}

static void tell_of_waiting(struct allot *allot, const struct cards *cards, const struct due *due)
{
    int64_t most_bytes = 0;
    for (size_t i = 0; i < cards->count; i++)
        if (!cards->items[i].faulty)
            most_bytes =
                MAX(most_bytes, cards->items[i].total_bytes - cards->items[i].others_bytes);
    AUTO(str_free) char *need = describe_need(&due->request);
    session_notice(allot->session,
                   "'%s' waits for %s: other programs hold GPU memory, and leave at most %s on a "
                   "card%s",
                   id_of(allot, due), need, show_bytes(most_bytes).text,
                   due->request.vram_bytes ? "" : "; with --vram, a task can share one with them");
    allot->told_of_waiting = true;
}

static void report_waiting(struct allot *allot, const struct cards *cards, const struct due *due)
{
    static const char reason[] = "GPU memory that other programs hold";
    const char **shown = &allot->session->progress.waiting_for;
    if (!due) {
        allot->waiting_since_s = 0;
        *shown = *shown == reason ? NULL : *shown;
    } else if (allot->waiting_since_s <= 0) {
        allot->waiting_since_s = clock_now_s();
    } else if (clock_now_s() - allot->waiting_since_s > QUIET_WAIT_S) {
        *shown = *shown ? *shown : reason;
        if (!allot->told_of_waiting)
            tell_of_waiting(allot, cards, due);
    }
}

void allot_report(struct allot *allot, const struct due *waiting)
{
    const struct devices *devices = runner_devices(allot->runner, false);
    if (!devices)
        return;
    const struct cards *cards = devices_cards(devices);
    for (size_t i = 0; i < cards->count; i++) {
        if (!cards->items[i].faulty || cards_include(allot->told_faulty, i))
            continue;
        allot->told_faulty |= UINT64_C(1) << i;
        session_notice(allot->session, "warning: %s (%s) is faulty, and gets no more tasks",
                       devices_id(devices, i), devices_name(devices, i));
    }
    report_waiting(allot, cards, waiting);
}
