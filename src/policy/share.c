#include "policy/share.h"

#include "base/show.h"

static int64_t room_of(const struct gpu_state *gpu)
{
    return gpu->total_bytes - gpu->others_bytes - gpu->granted_bytes;
}

/* Whether no other program computes on it. The driver keeps some memory, and a display more. */
static bool is_undisturbed(const struct gpu_state *gpu)
{
    return gpu->others_bytes <= MIN(gpu->total_bytes / 10, GIB);
}

/* Whether the card is usable for a request of `count` GPUs. CUDA gives a process one MIG slice at
 * most. */
static bool could_serve(const struct gpu_state *gpu, int32_t count)
{
    return !gpu->faulty && !(gpu->slice && count > 1);
}

static bool could_hold(const struct gpu_state *gpu, const struct gpu_request *want)
{
    return could_serve(gpu, want->count) && (!gpu->total_bytes || gpu->total_bytes >= want->bytes);
}

static bool can_join(const struct gpu_state *gpu, const struct gpu_request *want)
{
    return want->bytes && !want->alone && !gpu->taken && !gpu->exclusive &&
           room_of(gpu) >= want->bytes;
}

static bool fits(const struct gpu_state *gpu, const struct gpu_request *want)
{
    if (!could_hold(gpu, want) || gpu->taken)
        return false;
    if (gpu->tasks)
        return can_join(gpu, want);
    if (want->ignores_others || is_undisturbed(gpu))
        return true;
    return (want->bytes && room_of(gpu) >= want->bytes) ||
           (want->min_free_percent &&
            room_of(gpu) >= gpu->total_bytes / 100 * want->min_free_percent);
}

static bool is_better(const struct gpu_state *a, const struct gpu_state *b,
                      const struct gpu_request *want)
{
    bool whole = want->alone || !want->bytes;
    const int64_t keys[][2] = {
        {whole && !is_undisturbed(a), whole && !is_undisturbed(b)},
        {want->bytes ? a->total_bytes : -a->total_bytes,
         want->bytes ? b->total_bytes : -b->total_bytes},
        {a->tasks, b->tasks},
        {whole ? room_of(b) : room_of(a), whole ? room_of(a) : room_of(b)},
    };
    for (size_t i = 0; i < ARRAY_LEN(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1];
    return false;
}

static bool fits_once_empty(const struct gpu_state *gpu, const struct gpu_request *want)
{
    struct gpu_state empty = *gpu;
    empty.granted_bytes = empty.tasks = 0;
    empty.taken = false;
    return fits(&empty, want);
}

/* Orders cards by how many tasks must end first. No task joins a card that is waited for, so that
 * number only falls. */
static bool is_sooner(const struct gpu_state *a, const struct gpu_state *b,
                      const struct gpu_request *want)
{
    return (fits(a, want) ? 0 : a->tasks) < (fits(b, want) ? 0 : b->tasks);
}

typedef bool gpu_test(const struct gpu_state *gpu, const struct gpu_request *want);
typedef bool gpu_order(const struct gpu_state *a, const struct gpu_state *b,
                       const struct gpu_request *want);

/* The best so many of the cards that pass, or none. */
static uint64_t pick(const struct gpu_states *gpus, const struct gpu_request *want,
                     gpu_test *passes, gpu_order *precedes)
{
    uint64_t picked = 0;
    for (int32_t n = 0; n < want->count; n++) {
        const struct gpu_state *best = NULL;
        for (size_t i = 0; i < gpus->count; i++) {
            const struct gpu_state *gpu = &gpus->items[i];
            if (!gpu_set_has(picked, i) && passes(gpu, want) &&
                (!best || precedes(gpu, best, want)))
                best = gpu;
        }
        if (!best)
            return 0;
        picked |= UINT64_C(1) << (best - gpus->items);
    }
    return picked;
}

static void size_share(const struct gpu_states *gpus, const struct gpu_request *want,
                       struct gpu_share *share)
{
    int64_t min_bytes = INT64_MAX;
    bool joins = true, disturbed = false;
    for (size_t i = 0; i < gpus->count; i++) {
        const struct gpu_state *gpu = &gpus->items[i];
        if (!gpu_set_has(share->gpus, i))
            continue;
        min_bytes = MIN(min_bytes, MAX(room_of(gpu), 0));
        joins &= can_join(gpu, want);
        disturbed |= gpu->others_bytes > gpu->total_bytes / 5;
    }
    share->bytes = joins ? want->bytes : min_bytes / MIB * MIB;
    share->alone = !joins;
    share->partial = joins || (disturbed && !want->bytes && !want->ignores_others);
}

/* Marks the display adapters as unusable for a request of no size, unless it needs them to make up
 * its count. */
static struct gpu_states without_displays(const struct gpu_states *all,
                                          const struct gpu_request *want)
{
    struct gpu_states gpus = *all;
    int32_t others = 0;
    for (size_t i = 0; i < gpus.count; i++)
        others += !gpus.items[i].display && !(gpus.items[i].slice && want->count > 1);
    for (size_t i = 0; !want->bytes && others >= want->count && i < gpus.count; i++)
        gpus.items[i].faulty |= gpus.items[i].display;
    return gpus;
}

enum share_availability share_choose(const struct gpu_states *all, const struct gpu_request *want,
                                     struct gpu_share *share)
{
    const struct gpu_states usable = without_displays(all, want), *gpus = &usable;
    *share = (struct gpu_share){.gpus = pick(gpus, want, fits, is_better)};
    if (share->gpus) {
        size_share(gpus, want, share);
        return SHARE_NOW;
    }
    share->gpus = pick(gpus, want, fits_once_empty, is_sooner);
    share->alone = true;
    if (share->gpus)
        return SHARE_AFTER_OURS;
    return pick(gpus, want, could_hold, is_better) ? SHARE_AFTER_OTHERS : SHARE_NEVER;
}

void share_set_aside(struct gpu_states *gpus, const struct gpu_request *ahead)
{
    struct gpu_share share;
    share_choose(gpus, ahead, &share);
    gpu_states_add(gpus, &share, 1);
}

static bool is_larger(const struct gpu_state *a, const struct gpu_state *b,
                      const struct gpu_request *want)
{
    (void)want;
    return a->total_bytes > b->total_bytes;
}

int64_t share_largest_bytes(const struct gpu_states *gpus, int32_t count)
{
    uint64_t largest = pick(gpus, &(struct gpu_request){.count = count}, could_hold, is_larger);
    int64_t min_bytes = largest ? INT64_MAX : -1;
    for (size_t i = 0; i < gpus->count; i++)
        if (gpu_set_has(largest, i))
            min_bytes = MIN(min_bytes, gpus->items[i].total_bytes);
    return min_bytes;
}

/* The smallest size of card above `bytes`, or -1. */
static int64_t next_size(const struct gpu_states *gpus, int64_t bytes)
{
    int64_t next = -1;
    for (size_t i = 0; i < gpus->count; i++) {
        int64_t size = gpus->items[i].total_bytes;
        if (size > bytes && (next < 0 || size < next))
            next = size;
    }
    return next;
}

void share_add_tiers(const struct gpu_states *gpus, struct site *site)
{
    if (!gpus->count)
        return;
    struct tier host = site->tiers[--site->tier_count];
    AUTO(str_free) char *name = host.name;
    bool unequal = next_size(gpus, next_size(gpus, -1)) >= 0;
    for (int64_t size = next_size(gpus, -1); size >= 0; size = next_size(gpus, size)) {
        struct tier *tier = ARRAY_PUSH(site->tiers, site->tier_count);
        *tier = host;
        tier->name = unequal ? str_printf("%s-%s", name, show_size_flag(size).text) : str_dup(name);
        tier->vram_bytes = size;
        for (size_t i = 0; i < gpus->count; i++)
            tier->display |= gpus->items[i].total_bytes == size && gpus->items[i].display;
        while (share_largest_bytes(gpus, tier->gpus + 1) >= size)
            tier->gpus++;
    }
}
