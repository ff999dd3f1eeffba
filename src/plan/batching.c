#include "plan/batching.h"

#include "command/member_words.h"
#include "plan/batch_currency.h"
#include "plan/member_values.h"
#include "store/outputs.h"

/* A batch that more tasks may join. */
struct open_batch {
    uint32_t item, last_task; /* in the new items; in the task list */
    int64_t count, bytes;
    struct command_length length;
};

struct batcher {
    const struct job_def *def;
    const struct ledger *ledger;
    const struct upstream *upstream;
    struct worklist *work;
    size_t room_bytes;
    bool lists_members;
    struct open_batch *open;
    size_t open_count;
    struct map by_key;
    struct arena keys;
};

static void batcher_free(struct batcher *self)
{
    free(self->open);
    map_free(&self->by_key);
    arena_free(&self->keys);
}

/* What a task brings to a batch. */
struct batch_candidate {
    char *key; /* only tasks with equal ones go together */
    int64_t most, bytes;
    struct command_length length;
};

static void candidate_free(struct batch_candidate *candidate)
{
    free(candidate->key);
}

/* A cap, or what is learned, limits a run of the command however many members it has. Returns
 * whether the sum of the times was lowered to the cap. */
static bool add_request(const struct job_def *def, struct request *sum, const struct request *more)
{
    bool adds_time =
        def->spec->request[RESOURCE_TIME].text && !sizer_is_auto(def->sizer, RESOURCE_TIME);
    int64_t time_s = sum->time_s + more->time_s, cap_s = def->caps.time_s;
    for (int which = 0; which < RESOURCE_COUNT; which++)
        request_set(sum, which, MAX(request_get(sum, which), request_get(more, which)));
    bool is_lowered = adds_time && cap_s > 0 && time_s > cap_s;
    if (adds_time)
        sum->time_s = is_lowered ? cap_s : time_s;
    return is_lowered;
}

/* The batch whose failure is still being traced to one of its members, or NULL. */
static const struct attempt *failed_batch(const struct history *history)
{
    const struct attempt *attempt = history ? history->last : NULL;
    while (attempt && attempt->status != STATUS_OK && !status_is_failure(attempt->status))
        attempt = attempt->previous;
    if (attempt_batch(attempt).count < 2 || attempt->status == STATUS_OK)
        return NULL;
    bool may_grow = attempt->status == STATUS_OUT_OF_MEMORY ||
                    attempt->status == STATUS_OUT_OF_VRAM ||
                    attempt->status == STATUS_OUT_OF_STORAGE;
    return may_grow && attempt->n > history->redo_after ? NULL : attempt;
}

static bool find_bytes(const struct job_def *def, const struct task *task, int64_t *bytes,
                       struct error *err)
{
    double size = (double)task->size_bytes;
    if (size < 0 &&
        (!task->input ||
         !def->facts.measure(def->facts.context, task->input,
                             (struct measure){.kind = MEASURE_DISK_SIZE}, &size, err))) {
        error_hint(err, "give --batch a number of inputs, such as 16");
        return error_set(err, "--batch has a size, and '%s' is no file or directory", task->id);
    }
    *bytes = (int64_t)size;
    return true;
}

static bool examine(const struct batcher *self, const struct planned *item,
                    struct batch_candidate *candidate, struct error *err)
{
    const struct job_def *def = self->def;
    const struct task *task = &def->tasks.items[item->task];
    const struct template *by = command_options(def->command)->by;
    AUTO(member_values_free) struct member_values members = {0};
    member_values_add(&members, def, self->upstream, task, &item->request, NULL);
    struct pairs *names = &members.members.items->upstream;
    AUTO(place_free) struct place place = outputs_place(self->ledger, task->id, 0);
    AUTO(str_free) char *out = outputs_members_path(&place); /* about as long as {out} */
    struct template_values values = {task, 1, out, .request = item->request, .names = names};
    if (!member_values_apply(&members, def, self->ledger, &values, names, err) ||
        (self->lists_members && !member_words_check_listed(task, err)) ||
        (def->spec->batch_bytes && !find_bytes(def, task, &candidate->bytes, err)))
        return false;
    AUTO(str_free) char *value = by ? template_expand_key(by, &values, err) : str_dup("");
    const struct attempt *failed =
        def->spec->rerun ? NULL : failed_batch(ledger_find(self->ledger, task->id));
    candidate->most = def->spec->batch_tasks ?: INT32_MAX;
    if (failed)
        candidate->most = MIN(candidate->most, (int64_t)(attempt_batch(failed).count + 1) / 2);
    candidate->length = member_words_measure(def->command, &values, self->room_bytes);
    candidate->key = str_printf("%s %u %s", value ?: "", failed ? failed->n : 0,
                                failed ? attempt_owner(failed, task->id) : "");
    return value != NULL;
}

static bool has_room(const struct spec *spec, const struct open_batch *batch,
                     const struct batch_candidate *more)
{
    return batch->count < more->most &&
           (!spec->batch_bytes || batch->bytes + more->bytes <= spec->batch_bytes) &&
           batch->length.shared + batch->length.repeated + more->length.repeated <= 1;
}

static void join(struct batcher *self, struct open_batch *batch, const struct planned *item)
{
    struct planned *leader = &self->work->items[batch->item];
    leader->time_lowered |=
        add_request(self->def, &leader->request, &item->request) || item->time_lowered;
    leader->mem_lowered |= item->mem_lowered;
    leader->resumed |= item->resumed;
    leader->is_combined = true;
    self->work->next_member[batch->last_task] = item->task;
}

/* The open batch with this key, which is added empty if there is none. */
static struct open_batch *find_open(struct batcher *self, const char *key)
{
    uint32_t at = map_get(&self->by_key, key);
    if (at < self->open_count)
        return &self->open[at];
    map_add(&self->by_key, arena_dup(&self->keys, key), (uint32_t)self->open_count);
    return ARRAY_PUSH(self->open, self->open_count);
}

/* The new items take the place of the old, and are never more. */
static bool place_task(struct batcher *self, struct planned item, struct error *err)
{
    struct worklist *work = self->work;
    AUTO(candidate_free) struct batch_candidate candidate = {0};
    work->next_member[item.task] = NO_MEMBER;
    if (!item.feasible) {
        work->items[work->count++] = item;
        return true;
    }
    if (!examine(self, &item, &candidate, err))
        return false;
    struct open_batch *batch = find_open(self, candidate.key);
    if (batch->count && has_room(self->def->spec, batch, &candidate)) {
        join(self, batch, &item);
    } else {
        *batch =
            (struct open_batch){(uint32_t)work->count, .length.shared = candidate.length.shared};
        work->items[work->count++] = item;
    }
    batch->last_task = item.task;
    batch->count++;
    batch->bytes += candidate.bytes;
    batch->length.repeated += candidate.length.repeated;
    return true;
}

static bool judge_batch(const struct job_def *def, struct planned *item, struct error *err)
{
    struct sizer_query query = {
        .task = &def->tasks.items[item->task], .facts = &def->facts, .request = &item->request};
    struct planned judged = {0};
    if (!sizer_plan(def->sizer, &query, &judged, err))
        return false;
    item->feasible = judged.feasible;
    return true;
}

bool batching_form(const struct job_def *def, const struct ledger *ledger,
                   const struct upstream *upstream, struct worklist *work, struct error *err)
{
    AUTO(batcher_free)
    struct batcher self = {def,
                           ledger,
                           upstream,
                           work,
                           member_words_room(def->spec),
                           .lists_members = command_adds_name(def->command, "members") &&
                                            command_mentions(def->command, "members")};
    size_t count = work->count;
    work->next_member = xcalloc(def->tasks.count + 1, sizeof *work->next_member);
    work->count = work->infeasible_count = 0;
    for (size_t i = 0; i < count; i++)
        if (!place_task(&self, work->items[i], err))
            return false;
    for (struct planned *item = work->items; item != work->items + work->count; item++) {
        if (item->is_combined && !judge_batch(def, item, err))
            return false;
        work->infeasible_count += !item->feasible;
    }
    return true;
}

/* By the formulas. Its cpus are 0 if they cannot tell. */
static struct request request_of(const struct job_def *def, const uint32_t *tasks, size_t count)
{
    struct request sum = {0};
    for (size_t i = 0; i < count; i++) {
        AUTO(error_clear) struct error ignored = {0};
        struct sizer_query query = {.task = &def->tasks.items[tasks[i]], .facts = &def->facts};
        struct planned member = {0};
        if (!sizer_plan(def->sizer, &query, &member, &ignored))
            return (struct request){0};
        add_request(def, &sum, &member.request);
    }
    return sum;
}

struct request batching_request_of_half(const struct job_def *def, const struct attempt *failed,
                                        const uint32_t *whole, size_t whole_count,
                                        const uint32_t *half, size_t half_count)
{
    static const enum status ran_out[RESOURCE_COUNT] = {[RESOURCE_MEM] = STATUS_OUT_OF_MEMORY,
                                                        [RESOURCE_TIME] = STATUS_TIMEOUT,
                                                        [RESOURCE_VRAM] = STATUS_OUT_OF_VRAM};
    struct request first = request_of(def, whole, whole_count);
    struct request request = request_of(def, half, half_count);
    for (int which = 0; which < RESOURCE_COUNT; which++) {
        int64_t had = request_get(failed->request, which);
        if (!first.cpus || failed->status == ran_out[which] || had != request_get(&first, which))
            request_set(&request, which, had);
    }
    return request;
}

enum batch_fate batching_fate(struct ledger *ledger, const struct history *history)
{
    const struct attempt *last = history_outcome(history);
    if (attempt_batch(last).count < 2 || !status_is_failure(last->status) ||
        last->status == STATUS_OUT_OF_STORAGE)
        return BATCH_AS_ONE_TASK;
    if (batch_currency_has_edited(ledger, last))
        return BATCH_EDITED;
    return last->status == STATUS_OUT_OF_MEMORY || last->status == STATUS_OUT_OF_VRAM
               ? BATCH_GROWS
               : BATCH_HALVED;
}

char *batching_why_halved(const struct attempt *failed)
{
    return str_printf("its batch of %s ended as %s, and is retried in two halves",
                      show_count((int64_t)attempt_batch(failed).count).text,
                      status_name(failed->status));
}
