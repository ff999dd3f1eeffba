#include "agent/devices.h"

#include <unistd.h>

#include "agent/gpu_env.h"
#include "base/clock.h"
#include "base/workq.h"
#include "host/gpu.h"
#include "host/pool.h"
#include "os/proc.h"

enum { WATCH_MS = 50 };

/* What is known of one card beyond `struct gpu_state`. */
struct meter {
    int64_t excess_bytes; /* that our tasks hold beyond their shares; part of granted_bytes */
    int64_t ours_bytes;   /* the most that we may have held since the reading was asked for */
    bool left;            /* and whether a task has left since then */
};

struct devices {
    struct gpu_list gpus;
    struct gpu_states states;
    struct meter meters[MAX_GPUS];
    LIST_HEAD(, gpu_lease) leases;
    bool workers, same_pids;
    bool by_number; /* tasks are told numbers, and not UUIDs */

    struct workq *workq;
    struct work work;
    struct gpu_reading *readings; /* the thread's, while `asked` */
    bool asked;
    double next_s;
};

static bool is_ours(int pid)
{
    for (struct proc_stat stat; pid > 1 && proc_stat(pid, &stat); pid = stat.parent)
        if (stat.parent == getpid())
            return true;
    return false;
}

/* Whether the reading says which processes hold what. In a pid namespace, most drivers still give
 * the host's pids, which name no process here or the wrong one. Those that translate them list only
 * processes that exist here. */
static bool names_users(const struct devices *devices, const struct gpu_reading *reading)
{
    for (size_t i = 0; i < reading->user_count; i++) {
        struct proc_stat stat;
        if (reading->users[i].bytes < 0 ||
            (!devices->same_pids && !proc_stat(reading->users[i].pid, &stat)))
            return false;
    }
    return reading->has_users && (devices->same_pids || reading->user_count);
}

/* Negative if none of its processes is there. */
static int64_t held_by(const struct gpu_lease *lease, const struct gpu_reading *reading)
{
    int64_t bytes = -1;
    for (size_t i = 0; *lease->slot && i < reading->user_count; i++)
        if (pool_slot_has_pid(*lease->slot, reading->users[i].pid))
            bytes = MAX(bytes, 0) + reading->users[i].bytes;
    return bytes;
}

static void note_leases(struct devices *devices, size_t at, bool named)
{
    const struct gpu_reading *reading = &devices->readings[at];
    struct gpu_state *gpu = &devices->states.items[at];
    int64_t excess_bytes = 0;
    struct gpu_lease *lease;
    LIST_FOREACH(lease, &devices->leases, link)
    {
        if (!gpu_set_has(lease->share.gpus, at))
            continue;
        int64_t bytes = named ? held_by(lease, reading) : -1;
        lease->peak_bytes = MAX(lease->peak_bytes, bytes);
        excess_bytes += MAX(bytes - lease->share.bytes, 0);
        if (reading->free_bytes >= 0 &&
            (!lease->total_bytes || reading->free_bytes < lease->free_bytes)) {
            lease->total_bytes = gpu->total_bytes;
            lease->free_bytes = reading->free_bytes;
        }
    }
    gpu->granted_bytes += excess_bytes - devices->meters[at].excess_bytes;
    devices->meters[at].excess_bytes = excess_bytes;
}

/* Whether a process that is not ours is on the card. */
static bool has_stranger(const struct devices *devices, size_t at, bool named)
{
    const struct gpu_reading *reading = &devices->readings[at];
    const struct meter *meter = &devices->meters[at];
    if (!named)
        return reading->user_count && !meter->ours_bytes && !meter->left;
    for (size_t i = 0; i < reading->user_count; i++)
        if (!is_ours(reading->users[i].pid))
            return true;
    return false;
}

/* Updates what other programs hold. Where our own part cannot be told from the rest, the figure
 * moves only as far as it must. */
static void note_others(struct devices *devices, size_t at, bool named)
{
    const struct gpu_reading *reading = &devices->readings[at];
    const struct meter *meter = &devices->meters[at];
    struct gpu_state *gpu = &devices->states.items[at];
    if (reading->free_bytes < 0)
        return;
    int64_t bytes = gpu->total_bytes - MIN(reading->free_bytes, gpu->total_bytes);
    if (named && !meter->left) {
        for (size_t i = 0; i < reading->user_count; i++)
            bytes -= is_ours(reading->users[i].pid) ? reading->users[i].bytes : 0;
    } else {
        bytes = MAX(MIN(gpu->others_bytes, bytes), bytes - meter->ours_bytes);
    }
    bool is_closed = gpu->exclusive && has_stranger(devices, at, named);
    gpu->others_bytes = is_closed ? gpu->total_bytes : MAX(bytes, 0);
}

static void take_in(struct devices *devices)
{
    for (size_t i = 0; i < devices->states.count; i++) {
        bool named = names_users(devices, &devices->readings[i]);
        devices->states.items[i].faulty |= devices->readings[i].lost;
        devices->by_number &= !devices->readings[i].lost; /* CUDA may now number the rest anew */
        note_leases(devices, i, named);
        note_others(devices, i, named);
    }
    gpu_free_readings(&devices->gpus, STEAL(devices->readings));
    devices->asked = false;
    devices->next_s = clock_now_s() + devices->gpus.driver->period_s;
}

static void read_devices(void *context)
{
    struct devices *devices = context;
    devices->readings = gpu_read(&devices->gpus);
}

static void ask(struct devices *devices)
{
    for (size_t i = 0; i < devices->states.count; i++) {
        devices->meters[i].left = false;
        if (!devices->workers) /* an idle one keeps what it has */
            devices->meters[i].ours_bytes = devices->states.items[i].granted_bytes;
    }
    devices->asked = true;
    devices->work = (struct work){.run = read_devices, .context = devices};
    workq_push(devices->workq, &devices->work);
}

int devices_watch(struct devices *devices)
{
    if (!devices->states.count)
        return INT32_MAX;
    if (devices->asked && workq_take(devices->workq))
        take_in(devices);
    if (!devices->asked && clock_now_s() >= devices->next_s)
        ask(devices);
    return WATCH_MS;
}

struct devices *devices_open(bool workers)
{
    struct devices *devices = xcalloc(1, sizeof *devices);
    gpu_find(&devices->gpus);
    gpu_list_describe(&devices->gpus, &devices->states);
    if (!devices->states.count)
        return devices;
    devices->workers = workers;
    devices->by_number = devices->gpus.by_number;
    devices->same_pids = gpu_share_our_pids();
    devices->workq = workq_open(1);
    read_devices(devices);
    take_in(devices);
    return devices;
}

void devices_close(struct devices *devices)
{
    if (!devices)
        return;
    workq_close(devices->workq);
    gpu_free_readings(&devices->gpus, devices->readings);
    gpu_list_free(&devices->gpus);
    free(devices);
}

const struct gpu_states *devices_states(const struct devices *devices)
{
    return &devices->states;
}

const char *devices_id(const struct devices *devices, size_t position)
{
    return devices->gpus.items[position].id;
}

const char *devices_name(const struct devices *devices, size_t position)
{
    return devices->gpus.items[position].name;
}

void devices_assign(const struct devices *devices, const struct gpu_share *share, bool confine,
                    struct gpu_assignment *assignment)
{
    AUTO(strvec_free) struct strvec numbers = {0};
    assignment->share = *share;
    for (size_t i = 0; i < devices->states.count; i++) {
        int64_t total_bytes = devices->states.items[i].total_bytes;
        if (!gpu_set_has(share->gpus, i))
            continue;
        if (!assignment->devices.count || total_bytes < assignment->total_bytes)
            assignment->total_bytes = total_bytes;
        strvec_push(&assignment->devices, devices_id(devices, i));
        strvec_take(&numbers, str_printf("%d", devices->gpus.items[i].number));
    }
    if (devices->gpus.driver->is_amd)
        gpu_env_show_amd(assignment);
    else
        gpu_env_show_nvidia(assignment, devices->by_number ? &numbers : NULL);
    if (confine && share->bytes)
        gpu_env_confine(assignment);
}

void gpu_lease_begin(struct gpu_lease *lease, struct devices *devices,
                     const struct gpu_share *share, struct pool_slot *const *slot)
{
    *lease =
        (struct gpu_lease){.devices = devices, .share = *share, .slot = slot, .peak_bytes = -1};
    LIST_INSERT_HEAD(&devices->leases, lease, link);
    gpu_states_add(&devices->states, share, 1);
    for (size_t i = 0; i < devices->states.count; i++)
        devices->meters[i].ours_bytes =
            MAX(devices->meters[i].ours_bytes, devices->states.items[i].granted_bytes);
}

void gpu_lease_add_evidence(const struct gpu_lease *lease, struct evidence *evidence)
{
    if (!lease->devices)
        return;
    evidence->usage.peak_vram_bytes = lease->peak_bytes;
    evidence->device_total_bytes = lease->total_bytes;
    evidence->device_free_bytes = lease->free_bytes;
}

void gpu_lease_blame(const struct gpu_lease *lease)
{
    struct gpu_states *states = lease->devices ? &lease->devices->states : NULL;
    for (size_t i = 0; states && i < states->count; i++)
        if (gpu_set_has(lease->share.gpus, i) && states->items[i].faulty)
            return;
    for (size_t i = 0; states && i < states->count; i++)
        states->items[i].faulty |= gpu_set_has(lease->share.gpus, i);
}

void gpu_lease_end(struct gpu_lease *lease)
{
    struct devices *devices = STEAL(lease->devices);
    if (!devices)
        return;
    LIST_REMOVE(lease, link);
    gpu_states_add(&devices->states, &lease->share, -1);
    for (size_t i = 0; i < devices->states.count; i++) {
        struct gpu_state *gpu = &devices->states.items[i];
        devices->meters[i].left |= gpu_set_has(lease->share.gpus, i);
        if (!gpu->tasks)
            gpu->granted_bytes = devices->meters[i].excess_bytes = 0;
    }
}
