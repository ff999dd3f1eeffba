#include "report/html_sample.h"

#include "report/cost.h"

/* Groups share the first by an estimate of their size. The second holds whatever they really take.
 */
enum { SHARED_BYTES = 14000000, MAX_BYTES = 22000000 };
enum { TASK_BYTES = 15, ATTEMPT_BYTES = 75, NOTES_BYTES = 50, OUTLOOK_BYTES = 100 };

struct sample_group {
    struct sample_count count;
    size_t seen;
    double estimate_bytes, taken_bytes;
};

struct sample_campaign {
    struct sample_group groups[STATUS_COUNT];
    size_t largest, longest; /* positions of tasks */
};

struct html_sample {
    struct sample_campaign *campaigns;
    size_t count;
    double share_bytes, taken_bytes; /* the first is the most for one group */
};

static size_t length_of(const char *text)
{
    return text ? strlen(text) : 0;
}

static void survey(struct sample_campaign *campaign, const struct view *view)
{
    int64_t peak_bytes = 0;
    double elapsed_s = 0;
    for (size_t i = 0; i < view->tasks.count; i++) {
        struct task_view task = view_task(view, i);
        size_t bytes = TASK_BYTES + strlen(task.id) + (task.status != STATUS_OK) * OUTLOOK_BYTES;
        for (const struct attempt *a = task.history ? task.history->last : NULL; a;
             a = a->previous) {
            bytes += ATTEMPT_BYTES;
            if (a->notes)
                bytes += NOTES_BYTES + length_of(a->notes->detail) + length_of(a->notes->evidence) +
                         length_of(a->notes->why) + length_of(a->notes->analysis_errors);
            if (a->is_follower)
                continue;
            campaign->largest = a->usage.peak_mem_bytes > peak_bytes ? i : campaign->largest;
            campaign->longest = cost_elapsed_s(a) > elapsed_s ? i : campaign->longest;
            peak_bytes = MAX(peak_bytes, a->usage.peak_mem_bytes);
            elapsed_s = MAX(elapsed_s, cost_elapsed_s(a));
        }
        campaign->groups[task.status].count.all++;
        campaign->groups[task.status].estimate_bytes += (double)bytes;
    }
}

static double bytes_with_share(const struct html_sample *sample, double share_bytes)
{
    double total = 0;
    for (size_t i = 0; i < sample->count; i++)
        for (int status = 0; status < STATUS_COUNT; status++)
            total += MIN(sample->campaigns[i].groups[status].estimate_bytes, share_bytes);
    return total;
}

struct html_sample *sample_new(const struct views *views)
{
    struct html_sample *sample = xmalloc(sizeof *sample);
    *sample = (struct html_sample){xcalloc(views->count, sizeof *sample->campaigns), views->count,
                                   .share_bytes = SHARED_BYTES};
    for (size_t i = 0; i < views->count; i++)
        survey(&sample->campaigns[i], &views->items[i]);
    while (bytes_with_share(sample, sample->share_bytes) > SHARED_BYTES)
        sample->share_bytes *= 0.95;
    return sample;
}

void sample_free(struct html_sample **sample)
{
    free((*sample)->campaigns);
    free(STEAL(*sample));
}

bool sample_wants(struct html_sample *sample, size_t campaign, size_t task, enum status status)
{
    struct sample_campaign *own = &sample->campaigns[campaign];
    struct sample_group *group = &own->groups[status];
    double due_bytes = sample->share_bytes * (double)group->seen++ / (double)group->count.all;
    return task == own->largest || task == own->longest ||
           (sample->taken_bytes < MAX_BYTES &&
            (group->estimate_bytes <= sample->share_bytes || group->taken_bytes <= due_bytes));
}

void sample_took(struct html_sample *sample, size_t campaign, enum status status, size_t bytes)
{
    struct sample_group *group = &sample->campaigns[campaign].groups[status];
    group->count.kept++;
    group->taken_bytes += (double)bytes;
    sample->taken_bytes += (double)bytes;
}

struct sample_count sample_count(const struct html_sample *sample, size_t campaign,
                                 enum status status)
{
    return sample->campaigns[campaign].groups[status].count;
}
