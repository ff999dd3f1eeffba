#include "plan/amend.h"

#include <pthread.h>

#include "command/script_files.h"
#include "input/stamp.h"
#include "os/file.h"
#include "plan/member_values.h"
#include "plan/recheck.h"
#include "plan/recorded.h"
#include "plan/renamed.h"
#include "plan/upstream.h"
#include "store/journal_reader.h"
#include "store/results.h"

struct amender {
    const struct job_def *def;
    struct ledger *ledger;
    const struct upstream *upstream;
    uint64_t named_by, checks;
    uint64_t *format1_checks; /* for each run, by its position */
    size_t run_count;
    struct record_cache *records;
    struct fingerprinter *fingerprinter; /* for the files of --check */

    pthread_mutex_t lock; /* guards what follows, and the ledger's streams */
    struct map rechecked; /* ids, to positions in `rejections` */
    char **rejections;    /* NULL where it passed */
    size_t rechecked_count;
};

struct amender *amender_open(const struct job_def *def, struct ledger *ledger,
                             const struct upstream *upstream)
{
    struct amender *amender = xmalloc(sizeof *amender);
    *amender = (struct amender){def,
                                ledger,
                                upstream,
                                named_files_hash(def->spec, def->command_hash),
                                named_files_checks_hash(def->spec),
                                xcalloc(ledger_run_count(ledger) + 1, sizeof(uint64_t)),
                                ledger_run_count(ledger),
                                record_cache_new(),
                                fingerprinter_new(".", def->spec->dir, true),
                                .lock = PTHREAD_MUTEX_INITIALIZER};
    for (size_t i = 0; i < ledger_run_count(ledger); i++) {
        const struct header *header = ledger_run_at(ledger, i)->header;
        AUTO(spec_free) struct spec then = {0};
        recorded_spec(header && header->format < 2 ? header : NULL, &then);
        amender->format1_checks[i] = named_files_checks_hash(&then);
    }
    return amender;
}

void amender_close(struct amender *amender)
{
    if (!amender)
        return;
    for (size_t i = 0; i < amender->rechecked_count; i++)
        free(amender->rejections[i]);
    free(amender->rejections);
    free(amender->format1_checks);
    map_free(&amender->rechecked);
    record_cache_free(amender->records);
    fingerprinter_free(amender->fingerprinter);
    free(amender);
}

/* The placeholders' values as the attempt had them. */
struct past_values {
    struct template_values values;
    struct pairs names;
    struct member_values members;
    char *out;
    bool is_whole; /* else a let or a probe cannot be had now */
};

static void past_values_free(struct past_values *past)
{
    pairs_free(&past->names);
    member_values_free(&past->members);
    free(past->out);
}

static void recall_members(struct amender *amender, const struct attempt *attempt,
                           struct past_values *past)
{
    AUTO(error_clear) struct error ignored = {0};
    struct batch batch = attempt_batch(attempt);
    for (size_t i = 0; i < batch.count; i++) {
        const struct task *task = tasklist_find(&amender->def->tasks, batch.items[i].id);
        past->is_whole &=
            task && member_values_add(&past->members, amender->def, amender->upstream, task,
                                      attempt->request, &attempt->notes->shrunk);
    }
    if (batch.count || amender->def->gather)
        past->is_whole &= member_values_apply(&past->members, amender->def, amender->ledger,
                                              &past->values, &past->names, &ignored);
}

static void recall_values(struct amender *amender, const struct task *task,
                          const struct attempt *attempt, struct past_values *past)
{
    pthread_mutex_lock(&amender->lock);
    fact_cache_load(amender->def->fact_cache);
    pthread_mutex_unlock(&amender->lock);
    past->is_whole = job_def_names(amender->def, task, attempt->request,
                                   attempt->notes ? &attempt->notes->shrunk : NULL, &past->names);
    upstream_add_names(amender->upstream, task->id, &past->names);
    AUTO(str_free) char *out = outputs_result_path(amender->ledger, task->id);
    past->out = path_absolute(out);
    past->values = (struct template_values){.task = task,
                                            .attempt = attempt->n,
                                            .out = past->out,
                                            .request = *attempt->request,
                                            .names = &past->names};
    recall_members(amender, attempt, past);
}

/* Adds the position of each path. */
static void index_deps(struct map *index, const struct dep_list *list)
{
    for (uint32_t i = 0; i < list->count; i++)
        map_add(index, list->items[i].path, i);
}

/* Leaves out the files that are no longer named, or are now known to be written. */
static void keep_named(struct dep_list *list, const struct attempt_paths *named, bool is_whole,
                       struct tracking *tracking, struct arena *arena)
{
    struct dep_list kept = {.items = arena_alloc(arena, list->count * sizeof *list->items)};
    AUTO(map_free) struct map index = {0};
    index_deps(&index, &named->reads);
    for (size_t i = 0; i < list->count; i++) {
        struct dependency dep = list->items[i];
        uint32_t at = map_get(&index, dep.path);
        const struct dependency *now = at == MAP_MISSING ? NULL : &named->reads.items[at];
        bool was_written = dep.change > DURING_TOUCHED && dep.change != DURING_CREATED;
        if (now && now->change == DURING_EDITED && was_written && dep.change != DURING_REMOVED)
            dep.change = DURING_EDITED;
        if (now || dep.change == DURING_CREATED || dep.role == ROLE_MODULE ||
            !(is_whole || strvec_has(&named->declared_writes, dep.path)))
            kept.items[kept.count++] = dep;
        else
            tracking->edits |= was_written;
    }
    *list = kept;
}

static const char *recheck_once(struct amender *amender, const struct history *history,
                                const struct template_values *values)
{
    pthread_mutex_lock(&amender->lock);
    uint32_t at = map_get(&amender->rechecked, history->id);
    char *rejection = at == MAP_MISSING ? NULL : amender->rejections[at];
    pthread_mutex_unlock(&amender->lock);
    if (at != MAP_MISSING)
        return rejection;
    rejection = recheck_files(amender->def, values);
    pthread_mutex_lock(&amender->lock);
    if (!rejection)
        rejection = recheck_collect(amender->def, amender->ledger, history, values);
    map_add(&amender->rechecked, history->id, (uint32_t)amender->rechecked_count);
    *ARRAY_PUSH(amender->rejections, amender->rechecked_count) = rejection;
    pthread_mutex_unlock(&amender->lock);
    return rejection;
}

/* Format 1 has an attempt's checks only in its run's settings. Its input's timestamp is from the
 * attempt's end, so it shows whether the task wrote to it. */
static void complete_format1(const struct amender *amender, const struct history *history,
                             struct end *end)
{
    for (size_t i = 0; i < amender->run_count; i++)
        if (ledger_run_at(amender->ledger, i)->origin.run_number ==
            history->last->origin->run_number)
            end->tracking.checks = amender->format1_checks[i];
    double written_s = (double)end->stamp.mtime_ns / 1e9;
    end->tracking.edits =
        written_s > end->started_s && written_s < end->started_s + end->usage.elapsed_s + 1;
}

static bool check_was_edited(const struct amender *amender, const struct dep_list *shared)
{
    for (size_t i = 0; i < shared->count; i++)
        if (shared->items[i].role == ROLE_CHECK &&
            fingerprint_compare(amender->fingerprinter, &shared->items[i]) > FILE_MISSING)
            return true;
    return false;
}

/* Replaces the files of the check that was run before with those of this one. */
static void renew_check_files(const struct amender *amender, const struct dep_list *named,
                              struct dep_list *shared, struct arena *arena)
{
    struct dep_list all = {
        .items = arena_alloc(arena, (shared->count + named->count) * sizeof *all.items)};
    for (size_t i = 0; i < shared->count; i++)
        if (shared->items[i].role != ROLE_CHECK)
            all.items[all.count++] = shared->items[i];
    for (size_t i = 0; i < named->count; i++) {
        struct dependency dep = named->items[i];
        if (dep.role != ROLE_CHECK)
            continue;
        dep.path = arena_dup(arena, dep.path);
        dep.print = fingerprint_take(amender->fingerprinter, &dep, NULL);
        if (dep.print.size_bytes >= 0)
            all.items[all.count++] = dep;
    }
    *shared = all;
}

bool amender_revise(void *context, const struct history *history, struct end *end,
                    struct arena *arena)
{
    struct amender *amender = context;
    struct tracking *tracking = &end->tracking;
    if (!tracking->named_by)
        complete_format1(amender, history, end);
    bool renames = tracking->named_by != amender->named_by;
    bool rechecks =
        end->status == STATUS_OK && amender->checks &&
        (tracking->checks != amender->checks || check_was_edited(amender, &tracking->shared));
    const struct task *task =
        renames || rechecks ? job_def_find_selected(amender->def, history->id) : NULL;
    if (!task)
        return false;
    AUTO(past_values_free) struct past_values past = {0};
    recall_values(amender, task, history->last, &past);
    AUTO(attempt_paths_free) struct attempt_paths named = {0};
    named_files_of(amender->def->named_files, &past.values, &named);
    if (renames) {
        keep_named(&tracking->own, &named, past.is_whole, tracking, arena);
        keep_named(&tracking->shared, &named, past.is_whole, tracking, arena);
        tracking->appends |= named.appends;
    }
    if (rechecks) {
        tracking->checks = amender->checks;
        renew_check_files(amender, &named.reads, &tracking->shared, arena);
        tracking->rejected =
            amender->def->spec->keep_results ? NULL : recheck_once(amender, history, &past.values);
    }
    return true;
}

/* One end while it is amended. */
struct amendment {
    struct event event;
    struct dep_list own, shared, results;
    struct strbuf collected;
    struct arena arena;
};

static void amendment_free(struct amendment *amendment)
{
    free(amendment->own.items);
    free(amendment->shared.items);
    free(amendment->results.items);
    strbuf_free(&amendment->collected);
    arena_free(&amendment->arena);
}

static void add_dep(struct amendment *amendment, struct dependency dep)
{
    struct dep_list *list =
        !dep.slot && dep.change <= DURING_TOUCHED ? &amendment->shared : &amendment->own;
    dep.change = list == &amendment->shared ? DURING_NOTHING : dep.change;
    dep.path = arena_dup(&amendment->arena, dep.path);
    *ARRAY_PUSH(list->items, list->count) = dep;
    if (dep_is_input(&dep) && dep.print.mtime_ns)
        amendment->event.end.stamp =
            (struct stamp){dep.print.size_bytes, dep.print.mtime_ns, dep.print.hash};
}

/* An accepted change is recorded as a touch, which says nothing of whether tasks write. */
static void renew(struct amendment *amendment, struct fingerprinter *fingerprinter,
                  const struct dep_list *list, bool accepts)
{
    for (size_t i = 0; i < list->count; i++) {
        struct dependency dep = list->items[i];
        enum file_state state =
            dep.change == DURING_CREATED ? FILE_SAME : fingerprint_compare(fingerprinter, &dep);
        if (state == FILE_TOUCHED || (accepts && state > FILE_MISSING)) {
            struct fingerprint now = fingerprint_take(fingerprinter, &dep, NULL);
            dep.print =
                now.size_bytes >= 0 && (accepts || now.hash == dep.print.hash) ? now : dep.print;
        }
        if (accepts && dep_changed_meanwhile(&dep)) {
            amendment->event.end.tracking.edits |=
                dep.slot && dep.change != DURING_ADDED && dep.change != DURING_REWRITTEN;
            dep.change = DURING_UNKNOWN;
        }
        add_dep(amendment, dep);
    }
}

/* Files that were not tracked are taken as they are now. */
static void adopt(struct amendment *amendment, struct fingerprinter *fingerprinter,
                  const struct attempt_paths *named, bool is_file_task)
{
    const struct stamp input = amendment->event.end.stamp;
    AUTO(map_free) struct map known = {0};
    index_deps(&known, &amendment->own);
    index_deps(&known, &amendment->shared);
    for (size_t i = 0; i < named->reads.count; i++) {
        struct dependency dep = named->reads.items[i];
        if (map_get(&known, dep.path) != MAP_MISSING || named_files_is_log(&dep))
            continue;
        dep.print = fingerprint_peek(fingerprinter, &dep);
        amendment->event.end.tracking.edits |=
            dep.change == DURING_EDITED || (dep.role == ROLE_INPUT && is_file_task && !input.hash);
        if (dep.role == ROLE_INPUT && dep.print.size_bytes == input.size_bytes &&
            dep.print.mtime_ns == input.mtime_ns && !dep.print.large)
            dep.print.hash = input.hash;
        else if (dep.print.size_bytes >= 0)
            dep.print = fingerprint_take(fingerprinter, &dep, NULL);
        dep.change = dep.change == DURING_EDITED ? DURING_EDITED : DURING_UNKNOWN;
        dep.word = NULL;
        if (dep.print.size_bytes >= 0)
            add_dep(amendment, dep);
    }
}

/* Drops the files that an old input led to, and earlier stages' results, for those that the task
 * has now to be adopted. */
static void forget(struct amendment *amendment, bool input, bool results)
{
    size_t kept = 0;
    for (size_t i = 0; i < amendment->own.count; i++) {
        const struct dependency *dep = &amendment->own.items[i];
        if (!(dep->role == ROLE_STAGE ? results : dep->slot && input))
            amendment->own.items[kept++] = *dep;
    }
    amendment->own.count = kept;
}

static void renew_members(const struct job_def *def, struct amendment *amendment, bool accepts)
{
    struct batch *batch = &amendment->event.end.notes.batch;
    AUTO(map_free) struct map index = {0};
    if (batch->count)
        index_deps(&index, &amendment->own);
    for (struct batch_entry *member = batch->items; member != batch->items + batch->count;
         member++) {
        const struct task *task = tasklist_find(&def->tasks, member->id);
        uint32_t at = task && task->input ? map_get(&index, task->input) : MAP_MISSING;
        const struct fingerprint *input =
            at == MAP_MISSING ? NULL : &amendment->own.items[at].print;
        if (task && (task->kind == TASK_ROW || (accepts && task->piece)))
            member->stamp = stamp_take(&def->tasks, task);
        else if (input && input->mtime_ns && !task->piece)
            member->stamp = (struct stamp){input->size_bytes, input->mtime_ns, input->hash};
    }
}

static void update_tracking(struct amender *amender, struct amendment *amendment,
                            struct fingerprinter *fingerprinter, const struct past_values *past,
                            bool accepts)
{
    struct end *end = &amendment->event.end;
    struct tracking *tracking = &end->tracking;
    const struct task *task = past->values.task;
    const struct gather *gather = amender->def->gather;
    bool has_moved = accepts && (gather || renamed_input_differs(task, end));
    renew(amendment, fingerprinter, &tracking->own, accepts);
    bool renews_results = accepts && amender->def->spec->after.count;
    forget(amendment, has_moved, renews_results);
    renew(amendment, fingerprinter, &tracking->shared, accepts);
    if (tracking->named_by != amender->named_by || has_moved || renews_results) {
        AUTO(attempt_paths_free) struct attempt_paths named = {0};
        named_files_of(amender->def->named_files, &past->values, &named);
        adopt(amendment, fingerprinter, &named, past->values.task->kind == TASK_FILE);
    }
    if (end->status == STATUS_OK && end->has_out && (accepts || !tracking->named_by)) {
        results_list(past->out, &amendment->results, &amendment->arena);
        tracking->results = amendment->results;
    }
    if (task->kind == TASK_ROW || (accepts && (task->piece || (has_moved && !end->stamp.mtime_ns))))
        end->stamp = stamp_take(&amender->def->tasks, past->values.task);
    if (accepts && gather)
        end->stamp = (struct stamp){.hash = gather_hash(gather, task->id)};
    renew_members(amender->def, amendment, accepts);
    tracking->rejected = accepts ? NULL : tracking->rejected;
    tracking->own = amendment->own;
    tracking->shared = amendment->shared;
    tracking->named_by = amender->named_by;
}

/* Notes the files that the check itself has just written, which would else call for another. */
static void note_check_outputs(const struct amender *amender, struct tracking *tracking,
                               struct arena *arena)
{
    struct fingerprinter *now = fingerprinter_new(".", amender->def->spec->dir, false);
    const struct dep_list *shared = &tracking->shared;
    struct dep_list own = {
        .items = arena_alloc(arena, (tracking->own.count + shared->count) * sizeof *own.items)};
    for (; own.count < tracking->own.count; own.count++)
        own.items[own.count] = tracking->own.items[own.count];
    for (const struct dependency *dep = shared->items; dep < shared->items + shared->count; dep++)
        if (dep->role == ROLE_CHECK && !dep_list_has(&own, dep->path) &&
            !script_files_is_code(dep->path) && fingerprint_compare(now, dep) > FILE_MISSING)
            own.items[own.count++] =
                (struct dependency){dep->path, ROLE_CHECK, .change = DURING_CREATED};
    tracking->own = own;
    fingerprinter_free(now);
}

bool amender_record(struct amender *amender, struct fingerprinter *fingerprinter,
                    const struct history *history, struct journal *journal, struct error *err)
{
    enum currency currency = history->currency;
    bool accepts =
        amender->def->spec->keep_results && currency > CURRENT_TOUCHED && currency < STALE_UPSTREAM;
    bool rechecked = map_get(&amender->rechecked, history->id) != MAP_MISSING;
    if ((!accepts && !rechecked && currency != CURRENT_TOUCHED) || history->last->is_follower)
        return true;
    AUTO(amendment_free)
    struct amendment amendment = {
        .event = {.kind = EVENT_END, .id = history->id, .n = history->last->n}};
    struct end *end = &amendment.event.end;
    if (!ledger_read_end(amender->ledger, amender->records, history->last, end))
        return true;
    uint64_t checks = end->tracking.checks;
    amender_revise(amender, history, end, &amendment.arena);
    AUTO(past_values_free) struct past_values past = {0};
    recall_values(amender, tasklist_find(&amender->def->tasks, history->id), history->last, &past);
    if (accepts || currency == CURRENT_TOUCHED)
        update_tracking(amender, &amendment, fingerprinter, &past, accepts);
    if (rechecked)
        note_check_outputs(amender, &end->tracking, &amendment.arena);
    if (end->tracking.checks != checks && !end->tracking.rejected &&
        (rechecked || amender->def->spec->keep_results) &&
        !recheck_take_result(amender->def, amender->ledger, history, &past.values,
                             &amendment.collected, end, err))
        return false;

    const char *detail = replay_currency_detail(history), *word = replay_written_word(history);
    if (!journal_append(journal, &amendment.event, err))
        return false;
    if (!accepts && currency > CURRENT_TOUCHED)
        ledger_set_currency(amender->ledger, history->id, currency, detail, word);
    return true;
}
