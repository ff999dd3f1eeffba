/* route: which tiers a request goes to. The plan, the feasibility check, retries and the
 * submitted job all ask here. Pure. */
#pragma once

#include "model/request.h"
#include "model/site.h"

/* What a scheduler job asks for beyond its task's request. Added only to parts that have a limit.
 */
struct reserve {
    int64_t mem_bytes, time_s;
};

/* Everything but the request. With only `site` set: no reserve, no spill and no cap. */
struct routing {
    const struct site *site;
    struct reserve reserve;
    bool may_spill;
    int64_t margin_bytes;   /* host memory that spilled data may not use */
    int64_t max_vram_bytes; /* the cap, or 0 */
    const bool *closed;     /* for each tier, whether to leave it out; or NULL */
};

struct route {
    size_t tier_count;             /* 0: infeasible */
    uint8_t tiers[SITE_MAX_TIERS]; /* positions in the site, smallest first */
    double price;                  /* of the attempt per hour, on the dearest of them; or NAN */
    bool spills;                   /* part of `vram` has to live in host memory */
    /* The smallest routed tier's, or 0. Where `vram` falls short, the largest card's. */
    int64_t tier_vram_bytes;

    /* Where infeasible: */
    enum resource short_of;
    int64_t most;    /* the most of it that can be had, after the reserve and with any spill */
    uint8_t nearest; /* the tier that offers that */
    bool over_cap;   /* it is max_vram_bytes that stands in the way, not the cards */
};

/* The cheapest tiers that hold the whole request; without prices, all that hold it. A request
 * without a GPU takes a GPU tier only if no other holds it. A tier whose size in some dimension
 * is not known (0) holds any amount, and so does any tier for a part without a limit.
 * Returns whether there is a tier. */
bool route_find(const struct routing *routing, const struct request *request, struct route *route);

/* Whether the reserve should come out of the request, whose `route` this is: it asks for about the
 * whole of a tier's memory or time, and no tier as good holds it with the reserve on top. *most is
 * then what is left for the task of each part that does not fit, and 0 for the others. */
bool route_make_room(const struct routing *routing, const struct request *request,
                     const struct route *route, struct request *most);

/* The largest value of one resource that the site holds with the rest of the request as it is:
 * INT64_MAX if nothing bounds it, 0 if no tier holds the rest. For vram it is the largest card,
 * without spill or cap. */
int64_t route_largest(const struct routing *routing, const struct request *request,
                      enum resource which);

/* What the request costs per hour on one tier: its largest share of a node, for each node. NAN if
 * unpriced. */
double route_price(const struct tier *tier, const struct request *request, struct reserve reserve);
/* The host memory that may hold device data: max(0, mem - margin), or 0 without spill. */
int64_t route_spill_bytes(const struct routing *routing, const struct request *request);
/* What an hour of the request costs on the tier that it is routed to. NAN if no price is known, or
 * `site` is NULL. */
double route_site_price(const struct site *site, const struct request *request);
