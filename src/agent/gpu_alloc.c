#include "agent/gpu_alloc.h"

#include "base/clock.h"
#include "base/show.h"

#define QUIET_WAIT_S 2.0 /* so that a task of ours that is just ending causes no notice */
enum { MAX_NAMED = 3, MOSTLY_FREE_PERCENT = 50, NEARLY_FREE_PERCENT = 80 };

struct gpu_alloc {
    const struct spec *spec;
    struct session *session;
    struct devices *devices;
    bool in_own_job, is_alone;
    uint64_t told_faulty;   /* a bit for each GPU */
    double waiting_since_s; /* for other programs; 0: nothing is */
    bool told_of_waiting, told_of_hiding;
    size_t refused;
};

struct gpu_alloc *gpu_alloc_open(const struct agent_setup *setup)
{
    struct gpu_alloc *alloc = xmalloc(sizeof *alloc);
    *alloc = (struct gpu_alloc){.spec = setup->def->spec,
                                .session = setup->session,
                                .in_own_job = setup->job != NULL,
                                .is_alone = job_share_is_single(setup->job)};
    return alloc;
}

void gpu_alloc_close(struct gpu_alloc *alloc)
{
    devices_close(alloc->devices);
    free(alloc);
}

struct devices *gpu_alloc_devices(const struct gpu_alloc *alloc)
{
    return alloc->devices;
}

/* The GPUs to choose from, or NULL where there are none to give. A job that finds too few leaves
 * the scheduler's variables as they are. */
static const struct gpu_states *states_for(struct gpu_alloc *alloc, const struct request *request)
{
    if (!request->gpus)
        return NULL;
    if (!alloc->devices)
        alloc->devices = devices_open(alloc->spec->worker || alloc->spec->python);
    const struct gpu_states *gpus = devices_states(alloc->devices);
    return gpus->count >= (alloc->in_own_job ? (size_t)request->gpus : 1) ? gpus : NULL;
}

/* What the attempt asks of the GPUs. Inside a scheduler job it never waits for other programs,
 * since idle time is charged. Under --spill it is alone, since unified memory fills a GPU. A `vram`
 * that is only snug's guess makes do with the largest GPU here. */
static struct gpu_request want_of(const struct gpu_alloc *alloc, const struct gpu_states *gpus,
                                  const struct attempt_spec *attempt)
{
    const struct spec *spec = alloc->spec;
    bool in_job = alloc->in_own_job, anyway = spec->infeasible == INFEASIBLE_RUN;
    struct gpu_request want = {.count = attempt->request.gpus,
                               .bytes = attempt->request.vram_bytes,
                               .alone = attempt->whole_gpu || alloc->is_alone || spec->spill.text,
                               .ignores_others = in_job};
    while (anyway && want.count > 1 && share_largest_bytes(gpus, want.count) < 0)
        want.count = (int32_t)MIN((size_t)want.count - 1, gpus->count);
    int64_t largest_bytes = share_largest_bytes(gpus, want.count);
    bool makes_do = largest_bytes > 0 && want.bytes > largest_bytes &&
                    (attempt->vram_is_guess || in_job || anyway || spec->spill.text);
    if (makes_do)
        want.bytes = largest_bytes;
    if (attempt->vram_is_guess || attempt->whole_gpu)
        want.min_free_percent = NEARLY_FREE_PERCENT;
    else if (makes_do || !want.bytes)
        want.min_free_percent = MOSTLY_FREE_PERCENT;
    return want;
}

static enum share_availability choose(struct gpu_alloc *alloc, const struct attempt_spec *attempt,
                                      const struct attempt_spec *blocked, struct gpu_share *share)
{
    const struct gpu_states *gpus = states_for(alloc, &attempt->request);
    *share = (struct gpu_share){0};
    if (!gpus)
        return SHARE_NOW;
    struct gpu_states rest = *gpus;
    if (blocked && blocked->request.gpus) {
        struct gpu_request first = want_of(alloc, gpus, blocked);
        share_set_aside(&rest, &first);
    }
    struct gpu_request want = want_of(alloc, gpus, attempt);
    return share_choose(&rest, &want, share);
}

enum share_availability gpu_alloc_outlook(struct gpu_alloc *alloc,
                                          const struct attempt_spec *attempt,
                                          const struct attempt_spec *blocked)
{
    struct gpu_share share;
    return choose(alloc, attempt, blocked, &share);
}

/* Warns that tasks see no GPU, since whoever set the variable expects the GPUs to be used. */
static void tell_of_hiding(struct gpu_alloc *alloc)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    const struct spec *spec = alloc->spec;
    alloc->told_of_hiding = true;
    if (visible && *visible && *visible != '-' && !str_equal(visible, "NoDevFiles") &&
        !spec->request[RESOURCE_GPUS].text && !spec->request[RESOURCE_VRAM].text &&
        !settings_find(&spec->env, "CUDA_VISIBLE_DEVICES") && !alloc->in_own_job)
        session_notice(alloc->session, "CUDA_VISIBLE_DEVICES is set, but a task sees no GPU unless "
                                       "it asks for one with --gpus or --vram");
}

struct gpu_assignment gpu_alloc_assign(struct gpu_alloc *alloc, const struct attempt_spec *attempt,
                                       const struct attempt_spec *blocked)
{
    struct gpu_assignment assignment = {0};
    struct gpu_share share;
    if (!alloc->told_of_hiding)
        tell_of_hiding(alloc);
    choose(alloc, attempt, blocked, &share);
    /* Alone on its GPU, a task that had a share before must not fall back to a lower default. */
    bool confine = share.partial || (attempt->request.vram_bytes && !alloc->is_alone);
    if (share.gpus)
        devices_assign(alloc->devices, &share, confine && !alloc->spec->spill.text, &assignment);
    return assignment;
}

static char *describe_need(const struct request *request)
{
    if (!request->vram_bytes)
        return str_printf("%d whole GPU%s", request->gpus, plural(request->gpus));
    return str_printf("%s on %d GPU%s", show_bytes(request->vram_bytes).text, request->gpus,
                      plural(request->gpus));
}

static void fail_for_faults(struct gpu_alloc *alloc, const struct devices *devices)
{
    AUTO(error_clear) struct error err = {0};
    error_write_what(&err, "every GPU here is faulty, so no task can start");
    for (size_t i = 0; i < devices_states(devices)->count; i++)
        error_note(&err, "%s (%s)", devices_id(devices, i), devices_name(devices, i));
    error_hint(&err, "have them reset, or move to another host; then 'snug resume'");
    session_fail(alloc->session, &err);
}

void gpu_alloc_refuse(struct gpu_alloc *alloc, const struct attempt_spec *attempt)
{
    const struct devices *devices = alloc->devices;
    gpu_alloc_report(alloc, NULL);
    if (share_largest_bytes(devices_states(devices), 1) < 0 || alloc->in_own_job) {
        fail_for_faults(alloc, devices);
        return;
    }
    AUTO(str_free) char *need = describe_need(&attempt->request);
    if (++alloc->refused <= MAX_NAMED)
        session_notice(alloc->session,
                       "warning: '%s' is left for another run: it needs %s, more than %s here%s",
                       attempt->task->id, need,
                       alloc->told_faulty ? "the working GPUs have" : "there is",
                       alloc->refused == MAX_NAMED ? "; others like it will not be named" : "");
}

static void tell_of_waiting(struct gpu_alloc *alloc, const struct gpu_states *gpus,
                            const struct attempt_spec *attempt)
{
    int64_t max_bytes = 0;
    const char *note =
        attempt->request.vram_bytes ? "" : "; with --vram, a task can share one with them";
    for (const struct gpu_state *gpu = gpus->items; gpu < gpus->items + gpus->count; gpu++) {
        if (gpu->faulty || (gpu->display && !attempt->request.vram_bytes))
            continue;
        max_bytes = MAX(max_bytes, gpu->total_bytes - gpu->others_bytes);
        if (gpu->exclusive && gpu->others_bytes == gpu->total_bytes)
            note = "; a card in exclusive mode takes no second process";
    }
    AUTO(str_free) char *need = describe_need(&attempt->request);
    session_notice(
        alloc->session,
        "'%s' waits for %s: other programs hold GPU memory, and leave at most %s on a card%s",
        attempt->task->id, need, show_bytes(max_bytes).text, note);
    alloc->told_of_waiting = true;
}

const char *gpu_alloc_wait_reason(const struct gpu_alloc *alloc)
{
    bool waits =
        alloc->waiting_since_s > 0 && clock_now_s() - alloc->waiting_since_s > QUIET_WAIT_S;
    return waits ? "GPU memory that other programs hold" : NULL;
}

void gpu_alloc_report(struct gpu_alloc *alloc, const struct attempt_spec *waiting)
{
    const struct devices *devices = alloc->devices;
    if (!devices)
        return;
    const struct gpu_states *gpus = devices_states(devices);
    for (size_t i = 0; i < gpus->count; i++) {
        if (!gpus->items[i].faulty || gpu_set_has(alloc->told_faulty, i))
            continue;
        alloc->told_faulty |= UINT64_C(1) << i;
        session_notice(alloc->session, "warning: %s (%s) is faulty, and gets no more tasks",
                       devices_id(devices, i), devices_name(devices, i));
    }
    if (!waiting)
        alloc->waiting_since_s = 0;
    else if (alloc->waiting_since_s <= 0)
        alloc->waiting_since_s = clock_now_s();
    else if (!alloc->told_of_waiting && gpu_alloc_wait_reason(alloc))
        tell_of_waiting(alloc, gpus, waiting);
}
