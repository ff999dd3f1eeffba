#include "command/environment_cache.h"

#include <pthread.h>

struct environment_cache {
    const struct surroundings *around;

    pthread_mutex_t lock; /* guards what follows */
    struct pairs given;   /* without SNUG_ID */
    struct runtime_limits limits;
    struct strvec changes; /* that those two gave; empty at first */
};

struct environment_cache *environment_cache_new(const struct surroundings *around)
{
    struct environment_cache *cache = xmalloc(sizeof *cache);
    *cache = (struct environment_cache){around, .lock = PTHREAD_MUTEX_INITIALIZER};
    return cache;
}

void environment_cache_free(struct environment_cache *cache)
{
    if (!cache)
        return;
    pairs_free(&cache->given);
    strvec_free(&cache->changes);
    free(cache);
}

static bool same_limits(const struct runtime_limits *a, const struct runtime_limits *b)
{
    return a->cpus == b->cpus && a->cpus_given == b->cpus_given && a->mem_bytes == b->mem_bytes &&
           a->ceiling_bytes == b->ceiling_bytes && a->ranks == b->ranks &&
           a->shares_host == b->shares_host;
}

/* Unlike pairs_equal, this tells apart variables that are removed. */
static bool same_variables(const struct pairs *a, const struct pairs *b)
{
    for (size_t i = 0; a->count == b->count && i < a->count; i++)
        if (!str_equal(a->items[i].name, b->items[i].name) ||
            !str_equal(a->items[i].value, b->items[i].value))
            return false;
    return a->count == b->count;
}

static void copy_pairs(struct pairs *to, const struct pairs *from)
{
    for (size_t i = 0; i < from->count; i++)
        pairs_set(to, from->items[i].name, from->items[i].value);
}

static void refill(struct environment_cache *cache, const struct pairs *given,
                   const struct runtime_limits *limits)
{
    AUTO(pairs_free) struct pairs whole = {0};
    pairs_free(&cache->given);
    strvec_free(&cache->changes);
    copy_pairs(&cache->given, given);
    copy_pairs(&whole, given);
    cache->limits = *limits;
    /* A value from --env is known, and is copied. Only one that is set later must be left to. */
    runtimes_tell(&whole, limits, cache->around->sets_omp && !pairs_get(given, "OMP_NUM_THREADS"));
    environment_list(&whole, cache->around, &cache->changes);
}

void environment_cache_list(struct environment_cache *cache, const struct pairs *env,
                            const struct runtime_limits *limits, struct strvec *changes)
{
    AUTO(ptr_free) struct pair *others = xcalloc(env->count, sizeof *others);
    struct pairs given = {others, 0};
    for (size_t i = 0; i < env->count; i++) {
        if (str_equal(env->items[i].name, "SNUG_ID"))
            environment_list(&(struct pairs){&env->items[i], 1}, cache->around, changes);
        else
            others[given.count++] = env->items[i];
    }
    pthread_mutex_lock(&cache->lock);
    if (!cache->changes.count || !same_limits(limits, &cache->limits) ||
        !same_variables(&given, &cache->given))
        refill(cache, &given, limits);
    strvec_extend(changes, &cache->changes);
    pthread_mutex_unlock(&cache->lock);
}
