#include "allocation/image_lookup.h"

#include "allocation/job_ids.h"
#include "allocation/trial_job.h"

void image_lookup_cache_free(struct image_lookup_cache *cache)
{
    free(cache->question);
    image_pin_free(&cache->answer);
}

static bool is_in_use(const struct spec *spec, const struct ledger *ledger)
{
    AUTO(error_clear) struct error ignored = {0};
    struct scheduler scheduler;
    for (size_t i = 0; i < ledger_run_count(ledger); i++)
        if (ledger_run_at(ledger, i)->liveness != LIVENESS_OVER)
            return true;
    return scheduler_open_for(&scheduler, spec, &ignored) &&
           job_ids_any_may_run(&scheduler, ledger);
}

/* A node's own copy may be older than what the registry gave before, so it comes last. */
static bool look_up(const struct spec *spec, const struct site *site,
                    const struct image_pin *pinned, struct image_pin *found,
                    struct image_lookup_result *result, struct error *err)
{
    AUTO(trial_image_free) struct trial_image pulled = {.asks_registry = true}, kept = {0};
    bool answered =
        trial_job_find_image(spec, site, &pulled, err) &&
        (pulled.id || pinned->is_from_registry || trial_job_find_image(spec, site, &kept, err));
    result->signal = pulled.signal ?: kept.signal;
    if (!answered)
        return false;
    *found = (struct image_pin){str_dup(pulled.id ?: kept.id ?: pinned->id), !kept.id};
    if (!pulled.id)
        result->notice = str_printf("warning: the cluster cannot ask the registry about '%s', so "
                                    "tasks run in the image that %s",
                                    spec->image, kept.id ? "a node has" : "it named last time");
    return true;
}

bool image_lookup_pin(const struct spec *spec, const struct site *site, const struct ledger *ledger,
                      struct image_lookup_cache *cache, struct image_lookup_result *result,
                      struct error *err)
{
    AUTO(image_pin_free) struct image_pin pinned = image_pin_read(spec);
    AUTO(str_free) char *cluster = scheduler_cluster_of(spec);
    AUTO(str_free) char *question = str_printf("%s %s", spec->image, cluster ?: "");
    if (!image_pin_is_needed(spec) || (pinned.id && is_in_use(spec, ledger)))
        return true;
    if (!str_equal(question, cache->question)) {
        image_pin_free(&cache->answer);
        str_set(&cache->question, NULL);
        if (!look_up(spec, site, &pinned, &cache->answer, result, err))
            return false;
        if (!result->notice || !cache->answer.is_from_registry) /* it is not this campaign's own */
            cache->question = STEAL(question);
    }
    result->is_new = !str_equal(cache->answer.id, pinned.id);
    if (result->is_new && pinned.id)
        str_set(
            &result->notice,
            str_printf("the image '%s' has changed, so earlier results are stale", spec->image));
    return !result->is_new || image_pin_write(spec, &cache->answer, err);
}
