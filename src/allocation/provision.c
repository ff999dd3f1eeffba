#include "allocation/provision.h"

#include <math.h>

#include "base/show.h"

enum {
    FEW_TASKS = 16,     /* so many get a job each, */
    LONG_S = 120,       /* and so do tasks this long, */
    MANY_TASKS = 1000,  /* unless there are more than this, */
    VERY_LONG_S = 1800, /* and they are shorter than this */

    MIN_WORK_S = 30,       /* for each slot, to be worth a job's start */
    TURNS = 4,             /* tasks for each slot, so that few slots are idle at the job's end */
    USUAL_SLOTS = 4,       /* in a job, while that makes no more than */
    USUAL_JOBS = 16,       /* this many jobs; then they grow, */
    MAX_CORES = 32,        /* up to a size that a busy cluster can still start */
    MAX_WAITING_JOBS = 64, /* or as many as are running */
    POOLING_CORES = 16,    /* the most that a job gets only so that its tasks' memory evens out */

    BLIND_SLOTS = 16,      /* until a task has ended. They double */
    BLIND_RUNNING_S = 40,  /* whenever tasks have run this much longer, */
    BLIND_WAITING_S = 600, /* or the run has waited this much longer */
    MAX_DOUBLINGS = 6,

    /* How long a job goes on starting tasks. */
    BLIND_WINDOW_S = 600,
    MIN_WINDOW_S = 120,
    MAX_WINDOW_S = 3600,
};

static const double USABLE_VRAM = 0.9, TIME_ALLOWANCE = 3, WINDOW_ALLOWANCE = 1.5;
/* Of the deviation of its tasks' memory together. With less, they mostly wait for each other. Short
 * tasks lose little by a pause or a retry, and get the second. */
static const double SPARE_DEVIATIONS = 0.8, SHORT_SPARE_DEVIATIONS = 0.5;
/* Jobs get more slots until that deviation is this share of their memory. */
static const double POOLED_DEVIATION = 0.15;
/* The memory that a job needs, over what it has. The further from 1, the sooner it is replaced. */
static const double WASTEFUL_SHARE = 0.3, LOOSE_SHARE = 0.78, CLOSE_SHARE = 0.9, TIGHT_SHARE = 1.35;

static size_t divide_up(size_t amount, size_t by)
{
    return amount / by + (amount % by != 0);
}

bool demand_starts_low(const struct demand *demand)
{
    return demand->growth_bytes > demand->mean_bytes / 10;
}

struct request provision_own_request(const struct request *task, struct reserve reserve)
{
    struct request job = *task;
    job.mem_bytes += job.mem_bytes ? reserve.mem_bytes : 0;
    job.time_s += job.time_s ? reserve.time_s : 0;
    return job;
}

struct load provision_capacity(const struct submit *job, struct reserve reserve)
{
    int64_t mem_bytes = job->request.mem_bytes;
    return (struct load){MAX(job->slots, 1), job->request.cpus,
                         mem_bytes ? mem_bytes - reserve.mem_bytes : INT64_MAX};
}

size_t provision_slots(const struct submit *job, const struct demand *demand,
                       struct reserve reserve)
{
    struct load capacity = provision_capacity(job, reserve);
    int64_t slots = MIN(capacity.tasks, capacity.cpus / demand->largest.cpus);
    if (demand->mean_bytes)
        slots = MIN(slots, capacity.mem_bytes / demand->mean_bytes);
    return (size_t)MAX(slots, 1);
}

static int64_t tasks_per_gpu(const struct demand *demand, const struct provision_rules *rules)
{
    int64_t each_bytes = demand->largest.vram_bytes;
    if (!each_bytes || rules->spec->spill.text)
        return 1;
    return MAX((int64_t)((double)rules->tier->vram_bytes * USABLE_VRAM) / each_bytes, 1);
}

/* How many tasks these cores and GPUs run at once. */
static size_t slots_by_devices(const struct request *job, const struct demand *demand,
                               const struct provision_rules *rules)
{
    const struct request *task = &demand->largest;
    int64_t slots = job->cpus / task->cpus;
    if (task->gpus)
        slots = MIN(slots, job->gpus / task->gpus * tasks_per_gpu(demand, rules));
    return (size_t)MAX(slots, 1);
}

static int64_t at_most(int64_t amount, int64_t limit)
{
    return limit > 0 ? MIN(amount, limit) : amount;
}

/* The cores and GPUs that the site gives a job for so many tasks at once. */
static struct request devices_for(size_t slots, const struct demand *demand,
                                  const struct provision_rules *rules)
{
    const struct request *task = &demand->largest;
    const struct allocation_size *fixed = &rules->spec->allocation;
    int64_t needed_gpus = (int64_t)divide_up(slots, (size_t)tasks_per_gpu(demand, rules));
    int64_t cpus = fixed->cpus ?: at_most((int64_t)slots * task->cpus, rules->tier->cpus);
    int64_t gpus = fixed->gpus ?: at_most(needed_gpus * task->gpus, rules->tier->gpus);
    struct request job = {.cpus = (int32_t)MAX(cpus, task->cpus),
                          .gpus = task->gpus ? (int32_t)MAX(gpus, task->gpus) : 0,
                          .vram_bytes = task->vram_bytes};
    struct request charge = site_charge(rules->tier, &job);
    job.cpus = charge.cpus;
    job.gpus = job.gpus ? charge.gpus : 0;
    return job;
}

/* With the reserve. Tasks without a limit get the site's default. */
static int64_t memory_for(size_t slots, const struct demand *demand,
                          const struct provision_rules *rules)
{
    const struct tier *tier = rules->tier;
    int64_t largest_bytes = demand->largest.mem_bytes, reserve_bytes = rules->reserve.mem_bytes;
    if (rules->spec->allocation.mem_bytes || !largest_bytes)
        return rules->spec->allocation.mem_bytes;
    bool is_short = demand->each_s >= 0 && demand->each_s < PROVISION_SHORT_S;
    double deviations = is_short ? SHORT_SPARE_DEVIATIONS : SPARE_DEVIATIONS;
    int64_t spare_bytes =
        (int64_t)(deviations * sqrt((double)slots) * (double)demand->deviation_bytes);
    int64_t bytes = MAX((int64_t)slots * demand->mean_bytes + spare_bytes, largest_bytes);
    bytes = MAX(bytes, demand->high_bytes);
    bytes = (bytes + reserve_bytes + MIB - 1) / MIB * MIB;
    if (tier->whole_node || bytes < tier->least.mem_bytes)
        bytes = MAX(bytes, tier->whole_node ? tier->mem_bytes : tier->least.mem_bytes);
    bytes = at_most(at_most(bytes, tier->mem_bytes), tier->mem_per_cpu_bytes * tier->cpus);
    return MAX(bytes, largest_bytes + reserve_bytes);
}

/* All of a job but its time. It takes what the site would charge for anyway. */
static struct submit size_for(size_t slots, const struct demand *demand,
                              const struct provision_rules *rules)
{
    if (demand->mean_bytes && rules->tier->mem_bytes)
        slots = (size_t)MAX(MIN((int64_t)slots, rules->tier->mem_bytes / demand->mean_bytes), 1);
    struct submit job = {.request = devices_for(slots, demand, rules)};
    size_t most = MAX(rules->max_slots, 1);
    job.request.mem_bytes =
        memory_for(MIN(slots_by_devices(&job.request, demand, rules), most), demand, rules);
    job.request.cpus = site_charge(rules->tier, &job.request).cpus;
    job.slots = (uint32_t)MIN(slots_by_devices(&job.request, demand, rules), most);
    /* A slot that memory leaves idle would still count for -j. In a job that is not fed, it would
     * take a task that starts low. */
    if (rules->max_slots != SIZE_MAX || (rules->spec->pack_tasks && demand_starts_low(demand)))
        job.slots = (uint32_t)provision_slots(&job, demand, rules->reserve);
    return job;
}

double provision_needed_share(const struct submit *job, const struct demand *demand,
                              const struct provision_rules *rules)
{
    struct demand low = *demand, high = *demand;
    low.mean_bytes -= demand->error_bytes;
    high.mean_bytes += demand->error_bytes;
    int64_t has_bytes = job->request.mem_bytes;
    int64_t needed_bytes = MIN(MAX(has_bytes, memory_for(job->slots, &low, rules)),
                               memory_for(job->slots, &high, rules));
    return needed_bytes && has_bytes ? (double)needed_bytes / (double)has_bytes : 1;
}

bool provision_should_replace(const struct replacement *job)
{
    if (job->share < WASTEFUL_SHARE)
        return job->could_refill || job->left_s > job->queued_s;
    /* A job's first tasks keep it going for a while anyway, so it may as well be full. */
    if (job->age_s < job->each_s / 4 || job->left_s <= job->queued_s + 2 * job->each_s)
        return false;
    if (job->share < LOOSE_SHARE * LOOSE_SHARE || job->share > TIGHT_SHARE * TIGHT_SHARE)
        return true;
    if (job->share < LOOSE_SHARE || job->share > TIGHT_SHARE)
        return job->age_s > job->queued_s;
    /* A change of jobs costs a wait, and about a task's time in which the old one empties. */
    double fit = job->tasks_grow ? fmin(job->share, 1 / job->share) : job->share;
    return fit < CLOSE_SHARE &&
           (1 - fit) * fmin(job->age_s, job->left_s) > job->queued_s + job->each_s;
}

static uint32_t agents_of(const struct provision_rules *rules)
{
    int64_t wanted = MAX(rules->spec->allocation.nodes, rules->tier->min_nodes);
    return (uint32_t)MAX(wanted, 1);
}

static bool fits_fixed_size(const struct demand *demand, const struct provision_rules *rules)
{
    const struct allocation_size *fixed = &rules->spec->allocation;
    struct request task = demand->largest;
    task.mem_bytes = MAX(task.mem_bytes, demand->mean_bytes);
    struct request own = provision_own_request(&task, rules->reserve);
    return own.cpus == at_most(own.cpus, fixed->cpus) &&
           own.gpus == at_most(own.gpus, fixed->gpus) &&
           own.mem_bytes == at_most(own.mem_bytes, fixed->mem_bytes) &&
           own.time_s == at_most(own.time_s, fixed->time_s);
}

static bool is_long(const struct demand *demand, const struct provision_rules *rules)
{
    return demand->each_s >= VERY_LONG_S ||
           (demand->each_s >= LONG_S &&
            demand->run_tasks <= MIN(MANY_TASKS, rules->max_jobs + demand->running_jobs));
}

/* Whether the smallest job that the site gives would hold more than one of the tasks. */
static bool leaves_room(const struct demand *demand, const struct provision_rules *rules)
{
    struct submit least = size_for(1, demand, rules);
    size_t slots = provision_slots(&least, demand, rules->reserve) * agents_of(rules);
    bool shares_gpu = demand->largest.gpus && tasks_per_gpu(demand, rules) > 1;
    return demand->tasks > 1 && rules->max_slots > 1 && (slots > 1 || shares_gpu);
}

static bool should_share(const struct demand *demand, const struct provision_rules *rules)
{
    const struct spec *spec = rules->spec;
    if (spec->pack_tasks == 1 || rules->halvings > PROVISION_MAX_HALVINGS ||
        !fits_fixed_size(demand, rules))
        return false;
    if (spec->pack_tasks || spec->pack_s || allocation_size_is_given(&spec->allocation) ||
        leaves_room(demand, rules))
        return true;
    if (is_long(demand, rules))
        return false;
    return demand->tasks > FEW_TASKS || demand->open_slots;
}

/* How many of the tasks should run at once. */
static size_t width_for(const struct demand *demand, const struct provision_rules *rules)
{
    double tasks = (double)demand->tasks, width = tasks;
    if (demand->each_s < 0) {
        double doublings =
            floor(demand->running_s / BLIND_RUNNING_S) + floor(demand->waited_s / BLIND_WAITING_S);
        width = BLIND_SLOTS * exp2(fmin(doublings, MAX_DOUBLINGS));
    } else if (!is_long(demand, rules)) {
        width = ceil(tasks * demand->each_s / fmax(MIN_WORK_S, TURNS * demand->each_s));
    }
    return (size_t)fmax(fmin(width, tasks + (double)demand->open_slots), 1);
}

/* Among more tasks, one that needs much is likelier to find one that needs little. */
static size_t slots_for_pooling(const struct demand *demand)
{
    double spread = (double)demand->deviation_bytes / (double)MAX(demand->mean_bytes, 1);
    size_t most = POOLING_CORES / (size_t)demand->largest.cpus;
    return (size_t)fmin(pow(spread / POOLED_DEVIATION, 2), (double)most);
}

static size_t slots_wanted(size_t width, const struct demand *demand,
                           const struct provision_rules *rules)
{
    size_t slots = MIN(width / USUAL_JOBS, MAX_CORES / (size_t)demand->largest.cpus);
    slots = MAX(slots, divide_up(USUAL_SLOTS, (size_t)demand->largest.cpus));
    slots = MAX(slots, slots_for_pooling(demand));
    if (rules->spec->pack_tasks)
        slots = MIN(slots, (size_t)rules->spec->pack_tasks / TURNS);
    else if (is_long(demand, rules))
        slots = 1;
    else if (rules->max_jobs < USUAL_JOBS && !demand->open_slots)
        slots = MAX(slots, MIN(width / MAX(rules->max_jobs, 1), MAX_CORES));
    if (demand->largest.gpus) /* a job for one card starts soonest */
        slots = (size_t)tasks_per_gpu(demand, rules);
    return MAX(MIN(slots >> rules->halvings, MIN(width, rules->max_slots)), 1);
}

/* How long a job should go on starting tasks, when so many slots share the work. */
static double window_s(size_t slots, const struct demand *demand,
                       const struct provision_rules *rules)
{
    if (rules->spec->pack_s)
        return (double)rules->spec->pack_s;
    if (demand->each_s < 0)
        return BLIND_WINDOW_S;
    double work_s = (double)demand->tasks * demand->each_s / (double)slots;
    return fmin(fmax(WINDOW_ALLOWANCE * work_s, MIN_WINDOW_S),
                fmax(MAX_WINDOW_S, 2 * TURNS * demand->each_s));
}

/* The last task to start still has its whole limit. */
static int64_t time_for(double window_s, const struct demand *demand,
                        const struct provision_rules *rules)
{
    int64_t own_s = provision_own_request(&demand->largest, rules->reserve).time_s;
    if (rules->spec->allocation.time_s || !own_s)
        return rules->spec->allocation.time_s;
    window_s = fmin(ceil(ldexp(window_s, -(int)rules->halvings)), INT32_MAX);
    return MAX(at_most(own_s + (int64_t)window_s, rules->max_time_s), own_s);
}

/* Jobs that get all their tasks at once. */
static void divide_work(struct provision *made, size_t slots, size_t width,
                        const struct demand *demand, const struct provision_rules *rules)
{
    double limit_s = (double)demand->largest.time_s;
    double each_s = demand->each_s < 0 ? limit_s : demand->each_s;
    size_t each = divide_up((size_t)rules->spec->pack_tasks, made->agents);
    if (!each) {
        double turns = each_s > 0 ? floor(window_s(width, demand, rules) / each_s) : 1;
        each = slots * (size_t)fmin(fmax(turns, 1), (double)demand->tasks);
        if (!rules->spec->pack_s)
            each = MIN(each, MAX(divide_up(demand->tasks * slots, width), slots));
    }
    made->tasks_each = MIN(each, divide_up(demand->tasks, made->agents));
    made->jobs = MIN(divide_up(demand->tasks, made->tasks_each * made->agents), rules->max_jobs);
    double later_turns = (double)(divide_up(made->tasks_each, slots) - 1);
    made->request.time_s =
        time_for(later_turns * fmin(TIME_ALLOWANCE * each_s, limit_s), demand, rules);
}

/* Jobs that take tasks as they get to them. Less than a job's worth is not added to others. */
static void add_width(struct provision *made, size_t slots, size_t width,
                      const struct demand *demand, const struct provision_rules *rules)
{
    size_t per_job = slots * made->agents, may_wait = MAX(demand->running_jobs, MAX_WAITING_JOBS);
    size_t missing = width - MIN(width, demand->open_slots);
    size_t jobs = demand->open_slots && !is_long(demand, rules) ? missing / per_job
                                                                : divide_up(missing, per_job);
    jobs = MIN(jobs, may_wait - MIN(may_wait, demand->waiting_jobs));
    made->jobs = MIN(MIN(jobs, rules->max_jobs), rules->max_slots / made->slots / made->agents);
    /* Learned sizes differ widely, and a first chunk must start all at once. */
    int64_t room_bytes = made->request.mem_bytes - rules->reserve.mem_bytes;
    made->tasks_each = demand->deviation_bytes
                           ? MIN(slots, (size_t)MAX(room_bytes / demand->largest.mem_bytes, 1))
                           : slots;
    made->request.time_s =
        time_for(window_s(MAX(demand->running_slots + made->jobs * per_job, 1), demand, rules),
                 demand, rules);
}

struct provision provision_make(const struct demand *demand, const struct provision_rules *rules)
{
    if (!should_share(demand, rules))
        return (struct provision){.jobs = MIN(demand->tasks, rules->max_jobs),
                                  .request =
                                      provision_own_request(&demand->largest, rules->reserve),
                                  .agents = 1,
                                  .tasks_each = 1};
    uint32_t agents = agents_of(rules);
    struct provision_rules of_node = *rules;
    if (rules->max_slots != SIZE_MAX) {
        agents = (uint32_t)MAX(MIN(agents, rules->max_slots), 1);
        of_node.max_slots /= agents;
    }
    size_t width = width_for(demand, rules);
    struct submit job = size_for(slots_wanted(width, demand, &of_node), demand, &of_node);
    struct provision made = {.request = job.request,
                             .agents = agents,
                             .slots = job.slots,
                             .is_fed = !rules->spec->pack_tasks};
    size_t slots = provision_slots(&job, demand, rules->reserve);
    (made.is_fed ? add_width : divide_work)(&made, slots, width, demand, rules);
    return made;
}

struct provision provision_on_nodes(struct request node, uint32_t nodes,
                                    const struct demand *demand,
                                    const struct provision_rules *rules)
{
    const struct spec *spec = rules->spec;
    size_t slots = spec->jobs > 0 ? (size_t)spec->jobs / nodes : (size_t)node.cpus;
    if (spec->jobs > 0 && !spec->request[RESOURCE_CPUS].text) /* -j alone may exceed the cores */
        node.cpus = (int32_t)MIN(slots, INT32_MAX);
    node.gpus = demand->largest.gpus ? node.gpus : 0;
    if (node.gpus)
        slots = MIN(slots, slots_by_devices(&node, demand, rules));
    struct submit job = {.request = node, .slots = (uint32_t)MIN(slots, INT32_MAX)};
    return (struct provision){
        1, node, nodes, job.slots, provision_slots(&job, demand, rules->reserve), .is_fed = true};
}

bool provision_check(const struct spec *spec, const struct site *site, struct reserve reserve,
                     struct error *err)
{
    const struct allocation_size *fixed = &spec->allocation;
    struct request job = {fixed->mem_bytes, fixed->time_s, .cpus = (int32_t)MAX(fixed->cpus, 1),
                          .gpus = (int32_t)fixed->gpus};
    struct route route;
    if ((fixed->mem_bytes && fixed->mem_bytes <= reserve.mem_bytes) ||
        (fixed->time_s && fixed->time_s <= reserve.time_s)) {
        error_where(err, "--allocation");
        error_hint(err, "a job keeps %s and %s for snug itself: give it more",
                   show_bytes(reserve.mem_bytes).text, show_seconds((double)reserve.time_s).text);
        return error_set(err, "a job of that size leaves no memory or walltime for its tasks");
    }
    if (!allocation_size_is_given(fixed) ||
        route_find(&(struct routing){.site = site}, &job, &route))
        return true;
    enum resource part = route.short_of;
    struct shown most = part == RESOURCE_MEM    ? show_bytes(route.most)
                        : part == RESOURCE_TIME ? show_seconds((double)route.most)
                                                : show_count(MAX(route.most, 0));
    error_where(err, "--allocation");
    error_note(err, "the most is %s, on '%s'", most.text, site->tiers[route.nearest].name);
    error_hint(err, "its cpus, mem and gpus are for each node; 'snug site' shows what they have");
    return error_set(err, "no tier has the %s for such a job", resource_name(part));
}
