#include "allocation/refusals.h"

struct refused_size {
    struct request request;
    bool tiers[SITE_MAX_TIERS];
};

struct refusals {
    const struct site *site;
    struct refused_size *sizes;
    size_t count;
    const struct submission **smallest; /* those for which no smaller job could be tried */
    size_t smallest_count;
    bool forbidden[SITE_MAX_TIERS];
};

struct refusals *refusals_open(const struct site *site)
{
    struct refusals *refusals = xcalloc(1, sizeof *refusals);
    refusals->site = site;
    return refusals;
}

void refusals_close(struct refusals *refusals)
{
    free(refusals->sizes);
    free(refusals->smallest);
    free(refusals);
}

static struct refused_size *find(const struct refusals *refusals, const struct request *request)
{
    for (size_t i = 0; i < refusals->count; i++)
        if (request_equal(&refusals->sizes[i].request, request))
            return &refusals->sizes[i];
    return NULL;
}

bool refusals_have(const struct refusals *refusals, const struct request *request)
{
    return find(refusals, request) != NULL;
}

bool refusals_cover(const struct refusals *refusals, const struct request *request)
{
    for (size_t i = 0; i < refusals->count; i++) {
        struct request both = *request;
        request_widen(&both, &refusals->sizes[i].request);
        if (request_equal(&both, request))
            return true;
    }
    return false;
}

/* Routes the job over the tiers that have not refused it. It holds its reserve already. */
static bool route_elsewhere(const struct refusals *refusals, const struct refused_size *size,
                            struct route *route)
{
    return route_find(&(struct routing){.site = refusals->site, .closed = size->tiers},
                      &size->request, route);
}

void refusals_reroute(const struct refusals *refusals, struct array_request *wanted)
{
    const struct refused_size *size = find(refusals, &wanted->request);
    struct route route;
    if (size && route_elsewhere(refusals, size, &route))
        wanted->route = route;
}

void refusals_note_recorded(struct refusals *refusals, const struct submission *submission,
                            const struct array_request *wanted)
{
    /* A size that is sent again after its refusal evidently could not shrink. */
    if (wanted->may_shrink && !refusals_have(refusals, &wanted->request))
        return;
    refusals->smallest = xrealloc(refusals->smallest, refusals->smallest_count + 1,
                                  sizeof(const struct submission *));
    refusals->smallest[refusals->smallest_count++] = submission;
}

static bool is_smallest(const struct refusals *refusals, const struct submission *submission)
{
    for (size_t i = refusals->smallest_count; i-- > 0;)
        if (refusals->smallest[i] == submission)
            return true;
    return false;
}

/* Marks the named tier as closed. A job on a discovered site goes to a whole partition, so all of
 * that has refused it. */
static void close_tiers(const struct site *site, const char *name, bool *closed)
{
    for (size_t i = 0; i < site->tier_count; i++) {
        if (!str_equal(site->tiers[i].name, name))
            continue;
        for (size_t k = 0; k < site->tier_count; k++)
            closed[k] |= k == i || (site->discovered &&
                                    str_equal(site->tiers[k].partition, site->tiers[i].partition));
    }
}

bool refusals_add(struct refusals *refusals, const struct submission *submission)
{
    const struct submit *submit = &submission->submit;
    struct refused_size *size = find(refusals, &submit->request);
    if (!size) {
        size = ARRAY_PUSH(refusals->sizes, refusals->count);
        *size = (struct refused_size){.request = submit->request};
    }
    close_tiers(refusals->site, submit->tier, size->tiers);
    struct route route;
    return !is_smallest(refusals, submission) || route_elsewhere(refusals, size, &route);
}

bool refusals_forbid(struct refusals *refusals, const struct submission *submission)
{
    close_tiers(refusals->site, submission->submit.tier, refusals->forbidden);
    return memchr(refusals->forbidden, false, refusals->site->tier_count) != NULL;
}
