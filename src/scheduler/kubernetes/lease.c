#include "base/map.h"
#include "scheduler/kubernetes/kubernetes.h"

/* With the gap either way, a lease that is not renewed ends within a day. */
enum { LEASE_S = 23 * 3600, RENEWAL_GAP_S = 1800 };

bool lease_is_one(const struct json *item)
{
    return FIELD_OF(item, "metadata", "labels", LABEL_LEASE) != NULL;
}

const char *lease_of(const struct json *job)
{
    const struct json *owner = json_at(FIELD_OF(job, "metadata", "ownerReferences"), 0);
    return str_equal(TEXT_OF(job, "kind"), "Job") ? TEXT_OF(owner, "name") : NULL;
}

static int64_t ttl_of(const struct json *lease)
{
    return MIN(json_int(FIELD_OF(lease, "spec", "ttlSecondsAfterFinished"), 0), INT32_MAX);
}

int64_t lease_ttl_s(const struct json *lease, int64_t life_s, int64_t now_s)
{
    int64_t finished_s = kubectl_finished_s(lease);
    int64_t age_s = finished_s ? MAX(now_s - finished_s, 0) : 0;
    return MIN(age_s + MAX(LEASE_S, life_s + RENEWAL_GAP_S), INT32_MAX);
}

bool lease_is_too_short(const struct json *lease, int64_t ttl_s)
{
    return ttl_s > ttl_of(lease) + RENEWAL_GAP_S;
}

/* Only a coordinator's pod has a token. */
static bool awaits_coordinator(const struct json *jobs, const char *lease)
{
    for (size_t i = 0; i < json_count(jobs); i++) {
        const struct json *job = json_at(jobs, i), *pod = FIELD_OF(job, "spec", "template", "spec");
        if (str_equal(lease_of(job), lease) && !kubectl_finished_s(job) &&
            json_is_true(json_get(pod, "automountServiceAccountToken")) &&
            !json_int(FIELD_OF(job, "status", "ready"), 0))
            return true;
    }
    return false;
}

/* How long the lease's pods may still need. Those that wait get nothing, unless their coordinator
 * waits too: it could not renew the lease when they start. */
static int64_t longest_life_s(const struct json *jobs, const struct job_rows *rows,
                              const char *lease)
{
    bool may_start_unseen = awaits_coordinator(jobs, lease);
    int64_t life_s = 0;
    for (const struct job_row *row = rows->items; row < rows->items + rows->count; row++)
        if (str_equal(row->lease, lease) && row->phase != JOB_ENDED && row->request.time_s &&
            (row->host || may_start_unseen))
            life_s = MAX(life_s, MIN(row->request.time_s, INT32_MAX) + (row->host ? 0 : LEASE_S));
    return life_s;
}

void lease_note_renewals(const struct json *jobs, int64_t now_s, struct job_rows *rows)
{
    for (size_t i = 0; i < json_count(jobs); i++) {
        const struct json *lease = json_at(jobs, i);
        const char *name = TEXT_OF(lease, "metadata", "name");
        if (!name || !lease_is_one(lease))
            continue;
        int64_t ttl_s = lease_ttl_s(lease, longest_life_s(jobs, rows, name), now_s);
        if (!lease_is_too_short(lease, ttl_s) && ttl_s + RENEWAL_GAP_S >= ttl_of(lease))
            continue;
        for (struct job_row *row = rows->items; row < rows->items + rows->count; row++)
            if (str_equal(row->lease, name))
                row->renewal_s = ttl_s;
    }
}

void lease_add_unused(const struct json *jobs, bool of_any_campaign, struct strvec *deleted)
{
    AUTO(map_free) struct map kept = {0}, touched = {0};
    for (size_t i = 0; i < json_count(jobs); i++) {
        const char *lease = lease_of(json_at(jobs, i));
        const char *name = TEXT_OF(json_at(jobs, i), "metadata", "name");
        if (lease && name)
            map_add(strvec_has(deleted, name) ? &touched : &kept, lease, 0);
    }
    for (size_t i = 0; i < json_count(jobs); i++) {
        const char *name = TEXT_OF(json_at(jobs, i), "metadata", "name");
        if (name && lease_is_one(json_at(jobs, i)) && map_get(&kept, name) == MAP_MISSING &&
            (of_any_campaign || map_get(&touched, name) != MAP_MISSING))
            strvec_push(deleted, name);
    }
}
