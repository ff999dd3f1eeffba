#include "coordinator/demands.h"

#include "coordinator/routing.h"
#include "policy/pack.h"

/* The parts that --allocation fixes decide the tier too. */
static struct request raise_to_fixed(const struct job_def *def, struct request request)
{
    const struct allocation_size *fixed = &def->spec->allocation;
    request_widen(&request,
                  &(struct request){.mem_bytes = fixed->mem_bytes - def->reserve.mem_bytes,
                                    .time_s = fixed->time_s - def->reserve.time_s,
                                    .cpus = (int32_t)fixed->cpus,
                                    .gpus = request.gpus ? (int32_t)fixed->gpus : 0});
    return request;
}

bool demands_route(const struct job_def *def, const struct task *task, struct task_class *class,
                   struct error *err)
{
    struct request request = class->demand.largest;
    request = class->is_solitary ? request : raise_to_fixed(def, request);
    struct request grown = request;
    grown.mem_bytes = class->demand.high_bytes;
    bool has_room_to_grow =
        grown.mem_bytes > request.mem_bytes &&
        route_find(&(struct routing){.site = def->site, .reserve = def->reserve}, &grown,
                   &(struct route){0});
    return routing_find(def, task, has_room_to_grow ? &grown : &request, &class->route, err);
}

static void describe(struct task_class *class, const struct coordinator *run,
                     const struct backlog *backlog, bool may_share)
{
    AUTO(error_clear) struct error ignored = {0};
    const struct job_def *def = run->plan->def;
    AUTO(ptr_free)
    const struct attempt_spec **attempts = xcalloc(class->count, sizeof(struct attempt_spec *));
    for (size_t i = 0; i < class->count; i++)
        attempts[i] = backlog_peek(backlog, class->positions[i]);
    class->is_solitary = !may_share || backlog_is_solitary(backlog, attempts[0]);
    class->demand = backlog_demand(backlog, attempts, class->count);
    class->demand.tasks = class->count;
    demands_route(def, attempts[0]->task, class, &ignored);
}

static void classify(struct demands *demands, const struct coordinator *run,
                     struct backlog *backlog, const size_t *positions, size_t count, bool may_share)
{
    AUTO(error_clear) struct error err = {0};
    AUTO(ptr_free) struct pack_item *items = xcalloc(count + 1, sizeof *items);
    for (size_t i = 0; i < count; i++) {
        const struct attempt_spec *attempt = backlog_peek(backlog, positions[i]);
        struct route route = {0};
        if (!routing_find(run->plan->def, attempt->task, &attempt->request, &route, &err)) {
            session_fail(run->session, &err);
            return;
        }
        uint64_t key = pack_route_key(&route) + backlog_is_solitary(backlog, attempt);
        items[i] = (struct pack_item){attempt->request, key, (uint32_t)positions[i]};
    }
    AUTO(ptr_free)
    struct request_class *found = pack_classify(
        items, count, may_share ? SHARED_JOB_PERCENT : OWN_JOB_PERCENT, &demands->count);
    demands->classes = xcalloc(demands->count + 1, sizeof *demands->classes);
    demands->sampled = count;
    for (size_t i = 0; i < demands->count; i++) {
        struct task_class *class = &demands->classes[i];
        class->count = found[i].count;
        class->positions = xcalloc(class->count, sizeof *class->positions);
        for (size_t k = 0; k < class->count; k++)
            class->positions[k] = items[found[i].first + k].order;
        describe(class, run, backlog, may_share);
    }
}

/* Retries come first in the queue, and say nothing of what follows them. */
static size_t count_first_tries(const struct backlog *backlog, const size_t *positions,
                                size_t count)
{
    size_t first = 0;
    for (size_t i = 0; i < count; i++)
        first += !backlog_is_retry(backlog, backlog_peek(backlog, positions[i]));
    return first;
}

void demands_find(struct demands *demands, const struct coordinator *run, struct backlog *backlog,
                  size_t most)
{
    AUTO(ptr_free) size_t *positions = NULL;
    size_t count = 0;
    for (size_t at = 0; at < most && backlog_reach(backlog, at); at++)
        *ARRAY_PUSH(positions, count) = at;
    classify(demands, run, backlog, positions, count, true);
    size_t all = count_first_tries(backlog, positions, count);
    for (struct task_class *at = demands->classes; at < demands->classes + demands->count; at++)
        at->demand.tasks +=
            queue_left(run->queue) *
            (all ? count_first_tries(backlog, at->positions, at->count) : at->count) /
            MAX(all ?: count, 1);
}

void demands_find_own(struct demands *demands, const struct coordinator *run,
                      struct backlog *backlog, const size_t *positions, size_t count)
{
    for (size_t i = 0; i < count; i++)
        queue_forbid_growth(run->queue, backlog_peek(backlog, positions[i]));
    classify(demands, run, backlog, positions, count, false);
}

void demands_free(struct demands *demands)
{
    for (size_t i = 0; i < demands->count; i++)
        free(demands->classes[i].positions);
    free(demands->classes);
    *demands = (struct demands){0};
}

struct provision_rules demands_rules(const struct job_def *def, const struct task_class *class)
{
    return (struct provision_rules){
        .spec = def->spec,
        .tier = submission_tier(def->site, &class->route),
        .reserve = def->reserve,
        .max_time_s = submission_max_time_s(def->site, &class->route),
        .halvings = class->is_solitary ? PROVISION_MAX_HALVINGS + 1 : 0,
    };
}
