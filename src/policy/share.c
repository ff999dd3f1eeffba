#include "policy/share.h"

#include "base/show.h"

static int64_t room_of(const struct card *card)
{
    return card->total_bytes - card->others_bytes - card->granted_bytes;
}

/* The driver keeps some of every card, and a display a little more. */
static bool is_undisturbed(const struct card *card)
{
    return card->others_bytes <= MIN(card->total_bytes / 10, GIB);
}

/* CUDA gives a process one MIG slice at most. */
static bool could_serve(const struct card *card, int32_t count)
{
    return !card->faulty && !(card->slice && count > 1);
}

static bool could_hold(const struct card *card, const struct want *want)
{
    return could_serve(card, want->count) &&
           (!card->total_bytes || card->total_bytes >= want->bytes);
}

static bool can_join(const struct card *card, const struct want *want)
{
    return want->bytes && !want->alone && !card->taken && room_of(card) >= want->bytes;
}

static bool fits(const struct card *card, const struct want *want)
{
    if (!could_hold(card, want) || card->taken)
        return false;
    if (card->tasks)
        return can_join(card, want);
    if (want->ignores_others || is_undisturbed(card))
        return true;
    return (want->bytes && room_of(card) >= want->bytes) ||
           (want->least_free_percent &&
            room_of(card) >= card->total_bytes / 100 * want->least_free_percent);
}

static bool is_better(const struct card *a, const struct card *b, const struct want *want)
{
    bool whole = want->alone || !want->bytes;
    const int64_t keys[][2] = {
        {whole && !is_undisturbed(a), whole && !is_undisturbed(b)},
        {a->total_bytes, b->total_bytes},
        {a->tasks, b->tasks},
        {whole ? room_of(b) : room_of(a), whole ? room_of(a) : room_of(b)},
    };
    for (size_t i = 0; i < ARRAY_LEN(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1];
    return false;
}

static bool fits_once_empty(const struct card *card, const struct want *want)
{
    struct card empty = *card;
    empty.granted_bytes = empty.tasks = 0;
    empty.taken = false;
    return fits(&empty, want);
}

/* Nothing joins the cards that are waited for, so the least that any has to lose only falls. */
static bool is_sooner(const struct card *a, const struct card *b, const struct want *want)
{
    return (fits(a, want) ? 0 : a->tasks) < (fits(b, want) ? 0 : b->tasks);
}

typedef bool card_test(const struct card *card, const struct want *want);
typedef bool card_order(const struct card *a, const struct card *b, const struct want *want);

/* The best so many of the cards that pass, or none. */
static uint64_t pick(const struct cards *cards, const struct want *want, card_test *passes,
                     card_order *precedes)
{
    uint64_t picked = 0;
    for (int32_t n = 0; n < want->count; n++) {
        const struct card *best = NULL;
        for (size_t i = 0; i < cards->count; i++) {
            const struct card *card = &cards->items[i];
            if (!cards_include(picked, i) && passes(card, want) &&
                (!best || precedes(card, best, want)))
                best = card;
        }
        if (!best)
            return 0;
        picked |= UINT64_C(1) << (best - cards->items);
    }
    return picked;
}

static void measure_out(const struct cards *cards, const struct want *want, struct portion *portion)
{
    int64_t least_bytes = INT64_MAX;
    bool joins = true, disturbed = false;
    for (size_t i = 0; i < cards->count; i++) {
        const struct card *card = &cards->items[i];
        if (!cards_include(portion->cards, i))
            continue;
        least_bytes = MIN(least_bytes, MAX(room_of(card), 0));
        joins &= can_join(card, want);
        disturbed |= card->others_bytes > card->total_bytes / 5;
    }
    portion->bytes = joins ? want->bytes : least_bytes / MIB * MIB;
    portion->alone = !joins;
    portion->partial = joins || (disturbed && !want->bytes && !want->ignores_others);
}

enum share_availability share_choose(const struct cards *cards, const struct want *want,
                                     struct portion *portion)
{
    *portion = (struct portion){.cards = pick(cards, want, fits, is_better)};
    if (portion->cards) {
        measure_out(cards, want, portion);
        return SHARE_NOW;
    }
    portion->cards = pick(cards, want, fits_once_empty, is_sooner);
    portion->alone = true;
    if (portion->cards)
        return SHARE_AFTER_OURS;
    return pick(cards, want, could_hold, is_better) ? SHARE_AFTER_OTHERS : SHARE_NEVER;
}

void share_set_aside(struct cards *cards, const struct want *ahead)
{
    struct portion portion;
    share_choose(cards, ahead, &portion);
    cards_add(cards, &portion, 1);
}

static bool is_larger(const struct card *a, const struct card *b, const struct want *want)
{
    (void)want;
    return a->total_bytes > b->total_bytes;
}

int64_t share_largest_bytes(const struct cards *cards, int32_t count)
{
    uint64_t largest = pick(cards, &(struct want){.count = count}, could_hold, is_larger);
    int64_t least_bytes = largest ? INT64_MAX : -1;
    for (size_t i = 0; i < cards->count; i++)
        if (cards_include(largest, i))
            least_bytes = MIN(least_bytes, cards->items[i].total_bytes);
    return least_bytes;
}

/* The smallest size of card above `bytes`, or -1. */
static int64_t next_size(const struct cards *cards, int64_t bytes)
{
    int64_t next = -1;
    for (size_t i = 0; i < cards->count; i++) {
        int64_t size = cards->items[i].total_bytes;
        if (size > bytes && (next < 0 || size < next))
            next = size;
    }
    return next;
}

void share_add_tiers(const struct cards *cards, struct site *site)
{
    if (!cards->count)
        return;
    struct tier host = site->tiers[--site->tier_count];
    AUTO(str_free) char *name = host.name;
    bool unequal = next_size(cards, next_size(cards, -1)) >= 0;
    for (int64_t size = next_size(cards, -1); size >= 0; size = next_size(cards, size)) {
        struct tier *tier = ARRAY_PUSH(site->tiers, site->tier_count);
        *tier = host;
        tier->name = unequal ? str_printf("%s-%s", name, show_size_flag(size).text) : str_dup(name);
        tier->vram_bytes = size;
        while (share_largest_bytes(cards, tier->gpus + 1) >= size)
            tier->gpus++;
    }
}
