#include "coordinator/preview.h"

#include "allocation/provision.h"
#include "allocation/submission.h"
#include "base/show.h"
#include "base/text.h"
#include "coordinator/demands.h"
#include "coordinator/routing.h"
#include "policy/pack.h"

static void add_array(struct strbuf *out, const struct submission_context *context,
                      const struct array_request *wanted, uint32_t first)
{
    AUTO(submission_draft_free)
    struct submission_draft *draft = submission_draft(context, wanted, first);
    AUTO(strvec_free) struct strvec argv = {0};
    AUTO(strbuf_free) struct strbuf script = {0};
    scheduler_find(context->spec->on)->render(submission_job_spec(draft), &argv, &script);
    AUTO(str_free) char *line = text_command_line(&argv);
    strbuf_printf(out, "%s <<'END_OF_JOB'\n%sEND_OF_JOB\n", line, strbuf_text(&script));
}

/* The largest array that the scheduler takes. No answer is no failure: with a site file, a plan can
 * be made where there is no scheduler to ask. */
static size_t largest_array(const struct spec *spec)
{
    AUTO(error_clear) struct error ignored = {0};
    AUTO(site_free) struct site inventory = {0};
    AUTO(site_limits_free) struct site_limits limits = {0};
    struct scheduler scheduler;
    if (scheduler_open_for(&scheduler, spec, &ignored))
        scheduler.ops->describe(&scheduler, spec, &inventory, &limits, &ignored);
    size_t size = site_limits_array_size(&limits);
    return limits.queued_jobs ? MIN(size, limits.queued_jobs) : size;
}

static bool list_items(const struct plan *plan, struct pack_item *items, size_t *count,
                       struct error *err)
{
    const struct job_def *def = plan->def;
    for (size_t i = 0; i < plan->work.count; i++) {
        const struct planned *item = &plan->work.items[i];
        struct route route;
        if (!item->feasible && def->spec->infeasible != INFEASIBLE_RUN)
            continue;
        if (!routing_find(def, &def->tasks.items[item->task], &item->request, &route, err))
            return false;
        items[(*count)++] = (struct pack_item){item->request, pack_route_key(&route), item->task};
    }
    return true;
}

/* The jobs that a run would submit first for a class, if nothing were known of its tasks yet. */
static bool plan_array(const struct plan *plan, const struct pack_item *items,
                       const struct request_class *class, bool may_share,
                       struct array_request *array, struct error *err)
{
    const struct job_def *def = plan->def;
    struct task_class whole = {.is_solitary =
                                   !may_share || job_def_needs_own_job(def, &class->request),
                               .demand = {.largest = class->request,
                                          .tasks = class->count,
                                          .run_tasks = plan->work.count,
                                          .each_s = -1}};
    for (size_t i = 0; i < class->count; i++)
        whole.demand.mean_bytes +=
            items[class->first + i].request.mem_bytes / (int64_t) class->count;
    if (!demands_route(def, &def->tasks.items[items[class->first].order], &whole, err))
        return false;
    struct provision_rules rules = demands_rules(def, &whole);
    rules.max_jobs = class->count;
    rules.max_slots = def->caps.jobs > 0 ? (size_t)def->caps.jobs : SIZE_MAX;
    struct provision made = provision_make(&whole.demand, &rules);
    size_t throttle = rules.max_slots / MAX(made.slots, 1) / made.agents;
    *array =
        (struct array_request){(uint32_t)made.jobs,   throttle < made.jobs ? (uint32_t)throttle : 0,
                               made.request,          whole.route,
                               .agents = made.agents, .slots = made.slots,
                               .is_fed = made.is_fed};
    return true;
}

static void add_heading(struct strbuf *out, const struct array_request *array, size_t tasks,
                        size_t max_jobs)
{
    strbuf_printf(out, "%s# %s task%s in %s job%s", out->length ? "\n" : "",
                  show_count((int64_t)tasks).text, plural((int64_t)tasks),
                  show_count(array->count).text, plural(array->count));
    if (array->is_fed)
        strbuf_printf(out, " at first, each running up to %u at once; more follow as needed",
                      array->slots * array->agents);
    strbuf_puts(out, array->count > max_jobs ? ", as several arrays like this first one\n" : "\n");
}

struct script_preview {
    const struct plan *plan;
    struct submission_context context;
    size_t max_jobs;
    uint32_t next_job;
    struct strbuf *out;
};

static void show(struct script_preview *self, struct array_request *array, size_t tasks)
{
    uint32_t first = self->next_job;
    add_heading(self->out, array, tasks, self->max_jobs);
    self->next_job += array->count * array->agents;
    array->count = (uint32_t)MIN(array->count, self->max_jobs);
    add_array(self->out, &self->context, array, first);
}

static bool show_own_jobs(struct script_preview *self, struct pack_item *items, size_t count,
                          struct error *err)
{
    size_t class_count;
    AUTO(ptr_free)
    struct request_class *classes = pack_classify(items, count, OWN_JOB_PERCENT, &class_count);
    for (size_t i = 0; i < class_count; i++) {
        struct array_request array;
        if (!plan_array(self->plan, items, &classes[i], false, &array, err))
            return false;
        show(self, &array, classes[i].count);
    }
    return true;
}

bool preview_arrays(const struct plan *plan, struct strbuf *out, struct error *err)
{
    const struct job_def *def = plan->def;
    const struct header *latest = ledger_latest(plan->ledger);
    AUTO(staging_free) struct staging staging = {0};
    AUTO(ptr_free) struct pack_item *items = xcalloc(plan->work.count + 1, sizeof *items);
    struct submission_context context = {
        def->spec, def->site,     plan->ledger,
        &staging,  def->spec->on, .run_number = latest ? latest->run_number + 1 : 1};
    size_t count = 0, class_count;
    if (!staging_make(&staging, def->spec, plan->ledger, context.run_number, false, err) ||
        !list_items(plan, items, &count, err))
        return false;
    AUTO(ptr_free)
    struct request_class *classes = pack_classify(items, count, SHARED_JOB_PERCENT, &class_count);
    struct script_preview self = {plan, context, largest_array(def->spec), 1, out};
    for (size_t i = 0; i < class_count; i++) {
        struct array_request array;
        if (!plan_array(plan, items, &classes[i], true, &array, err))
            return false;
        if (array.slots)
            show(&self, &array, classes[i].count);
        else if (!show_own_jobs(&self, items + classes[i].first, classes[i].count, err))
            return false;
    }
    return true;
}
