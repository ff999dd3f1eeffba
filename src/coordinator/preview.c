#include "coordinator/preview.h"

#include "allocation/submission.h"
#include "base/show.h"
#include "base/text.h"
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

/* With a site file, a plan can be made where there is no scheduler to ask. */
static size_t largest_array(const struct spec *spec)
{
    AUTO(error_clear) struct error ignored = {0};
    AUTO(site_free) struct site inventory = {0};
    AUTO(site_limits_free) struct site_limits limits = {0};
    struct scheduler scheduler;
    if (scheduler_open(&scheduler, spec->on, &ignored))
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

bool preview_arrays(const struct plan *plan, struct strbuf *out, struct error *err)
{
    const struct job_def *def = plan->def;
    const struct header *latest = plan->ledger->latest;
    AUTO(staging_free) struct staging staging = {0};
    AUTO(ptr_free) struct pack_item *items = xcalloc(plan->work.count + 1, sizeof *items);
    struct submission_context context = {def->spec, def->site, plan->ledger, &staging,
                                         .run_number = latest ? latest->run_number + 1 : 1};
    size_t count = 0, class_count;
    if (!staging_make(&staging, def->spec, plan->ledger, context.run_number, false, err) ||
        !list_items(plan, items, &count, err))
        return false;
    AUTO(ptr_free) struct request_class *classes = pack_classify(items, count, &class_count);
    size_t max_jobs = largest_array(def->spec);
    uint32_t first = 1;
    for (size_t i = 0; i < class_count; i++) {
        const struct pack_item *sample = &items[classes[i].first];
        struct array_request array = {.throttle = (uint32_t)MAX(def->caps.jobs, 0)};
        if (!routing_find(def, &def->tasks.items[sample->order], &sample->request, &array.route,
                          err))
            return false;
        struct pack_query query = {.spec = def->spec,
                                   .request = classes[i].request,
                                   .reserve = def->reserve,
                                   .typical_s = -1,
                                   .waiting = count,
                                   .width = def->caps.jobs,
                                   .max_time_s = submission_max_time_s(def->site, &array.route)};
        size_t tasks = classes[i].count, size = MIN(pack_size(&query), tasks);
        size_t jobs = (tasks + size - 1) / size;
        array.count = (uint32_t)MIN(jobs, max_jobs);
        array.request = pack_request(&query, size);
        strbuf_printf(out, "%s# %s task%s in %s job%s%s\n", i ? "\n" : "",
                      show_count((int64_t)tasks).text, plural((int64_t)tasks),
                      show_count((int64_t)jobs).text, plural((int64_t)jobs),
                      jobs > max_jobs ? ", as several arrays like this first one" : "");
        add_array(out, &context, &array, first);
        first += (uint32_t)jobs;
    }
    return true;
}
