/* A first pass, on several threads, finds most outcomes current. Only for the rest, the suspects,
 * is every attempt read to learn who writes and who shares their files. */
#include "plan/currency.h"

#include <pthread.h>
#include <sched.h>

#include "base/compare.h"
#include "base/workq.h"
#include "command/named_files.h"
#include "input/stamp.h"
#include "plan/batch_currency.h"
#include "plan/piece_check.h"
#include "plan/recorded.h"
#include "plan/renamed.h"
#include "plan/row_check.h"
#include "plan/withdraw.h"
#include "plan/writes.h"
#include "store/journal_reader.h"
#include "store/results.h"
#include "store/tasks.h"

enum { BLOCK_TASKS = 2048, MAX_THREADS = 8, MAX_STAGES_DEEP = 32 };

struct currency_check {
    struct ledger *ledger;
    struct currency_setup setup;
    struct fingerprinter *fingerprinter;
    struct piece_check *pieces; /* NULL unless a run had --id or --chunk */
    struct row_check *row_check;
    uint64_t checks;
    bool is_here; /* relative paths start at our own working directory */

    /* What the setup borrows, where there was none. */
    struct spec spec;
    struct tasklist rows;
    struct ledger **earlier;
    struct gather *gather;
    char *gather_fault;            /* why there is none, although it gathers */
    struct tasklist format1_tasks; /* as recorded, if any journal has that format */
};

static void update_at_depth(struct ledger *ledger, struct shard shard, int depth);

static struct ledger **open_gathered(const char *dir, const struct spec *spec, int depth,
                                     struct error *err)
{
    AUTO(ptr_free) struct ledger **ledgers = xcalloc(spec->gather.count, sizeof(struct ledger *));
    for (size_t i = 0; i < spec->gather.count; i++) {
        if (!(ledgers[i] = ledger_open(dir, spec->gather.items[i], err))) {
            while (i--)
                ledger_close(ledgers[i]);
            return NULL;
        }
        update_at_depth(ledgers[i], (struct shard){0}, depth + 1);
    }
    return STEAL(ledgers);
}

struct ledger **currency_open_gathered(const char *dir, const struct spec *spec, struct error *err)
{
    return open_gathered(dir, spec, 0, err);
}

/* A campaign that was deleted is like any missing dependency, and makes nothing stale. */
static void open_recorded_gather(struct currency_check *check, int depth)
{
    AUTO(error_clear) struct error why = {0};
    struct ledger **ledgers = open_gathered(ledger_dir(check->ledger), &check->spec, depth, &why);
    bool is_there = ledgers != NULL;
    for (size_t i = 0; is_there && i < check->spec.gather.count; i++)
        is_there = ledger_latest(ledgers[i]) != NULL;
    check->setup.gather = check->gather =
        ledgers ? gather_open(&check->spec, ledgers, false, &why) : NULL;
    if (check->gather)
        gather_find_unlisted(check->gather, ledger_latest(check->ledger), false);
    else if (is_there)
        check->gather_fault = STEAL(why.what);
}

static void open_recorded(struct currency_check *check, const char *work_dir, int depth)
{
    struct currency_setup *setup = &check->setup;
    recorded_spec(ledger_latest(check->ledger), &check->spec);
    if (recorded_rows_now(check->ledger, &check->spec, work_dir, &check->rows))
        withdraw_gone_rows(&check->spec, &check->rows, check->ledger);
    if (!check->spec.table && task_id_is_template(check->spec.id))
        tasks_load(check->ledger, &check->rows);
    if (check->spec.gather.count && depth < MAX_STAGES_DEEP)
        open_recorded_gather(check, depth);
    for (size_t i = 0; i < check->spec.after.count && depth < MAX_STAGES_DEEP; i++) {
        if (strvec_has(&check->spec.gather, check->spec.after.items[i]))
            continue;
        AUTO(error_clear) struct error ignored = {0};
        struct ledger *stage =
            ledger_open(ledger_dir(check->ledger), check->spec.after.items[i], &ignored);
        if (!stage)
            continue;
        update_at_depth(stage, (struct shard){0}, depth + 1);
        *ARRAY_PUSH(check->earlier, setup->earlier_count) = stage;
    }
    setup->spec = &check->spec;
    setup->tasks = &check->rows;
    setup->earlier = check->earlier;
}

static struct currency_check *open_at_depth(struct ledger *ledger,
                                            const struct currency_setup *setup, int depth)
{
    struct currency_check *check = xcalloc(1, sizeof *check);
    AUTO(str_free) char *work_dir = setup ? str_dup(".") : recorded_work_dir(ledger);
    check->ledger = ledger;
    check->is_here = str_equal(work_dir, ".");
    check->fingerprinter = fingerprinter_new(work_dir, ledger_dir(ledger), true);
    if (setup)
        check->setup = *setup;
    else
        open_recorded(check, work_dir, depth);
    if (ledger_latest(ledger) && renamed_is_possible(ledger))
        check->pieces =
            piece_check_open(ledger, check->setup.spec, setup ? setup->tasks : NULL, work_dir);
    check->row_check = row_check_open(ledger, check->setup.spec, check->setup.tasks);
    check->checks = named_files_checks_hash(check->setup.spec);
    if (ledger_latest(ledger))
        fingerprinter_seed(check->fingerprinter, &ledger_latest(ledger)->known_files);
    if (ledger_run_count(ledger) && ledger_run_at(ledger, 0)->header &&
        ledger_run_at(ledger, 0)->header->format < 2)
        tasks_load(ledger, &check->format1_tasks);
    check->format1_tasks.run_dir = ledger_dir(ledger);
    return check;
}

struct currency_check *currency_open(struct ledger *ledger, const struct currency_setup *setup)
{
    return open_at_depth(ledger, setup, 0);
}

void currency_close(struct currency_check *check)
{
    if (!check)
        return;
    for (size_t i = 0; check->earlier && i < check->setup.earlier_count; i++)
        ledger_close(check->earlier[i]);
    free(check->earlier);
    gather_close(check->gather);
    free(check->gather_fault);
    piece_check_close(check->pieces);
    row_check_close(check->row_check);
    tasklist_free(&check->rows);
    tasklist_free(&check->format1_tasks);
    spec_free(&check->spec);
    fingerprinter_free(check->fingerprinter);
    free(check);
}

struct fingerprinter *currency_fingerprinter(const struct currency_check *check)
{
    return check->fingerprinter;
}

/* Format 1 recorded the input alone, with a timestamp in place of a mark. */
static void observe_format1(const struct currency_check *check, const struct history *history,
                            struct stale_case *task, struct arena *arena)
{
    const struct task *given = tasklist_find(&check->format1_tasks, history->id);
    const struct stamp *then = &history->last->stamp;
    if (!given || !then->hash || (given->kind != TASK_FILE && given->kind != TASK_DIR))
        return;
    struct dependency *input = arena_alloc(arena, sizeof *input);
    *input =
        (struct dependency){given->input, given->kind == TASK_DIR ? ROLE_INPUT_DIR : ROLE_INPUT,
                            .slot = 1, .print = {then->size_bytes, .hash = then->hash}};
    struct fingerprint now = fingerprint_peek(check->fingerprinter, input);
    struct observed_file *file = arena_alloc(arena, sizeof *file);
    *file = (struct observed_file){input, .state = FILE_SAME};
    if (now.size_bytes < 0)
        file->state = FILE_MISSING;
    else if (given->kind == TASK_DIR)
        file->state = check->is_here && stamp_changed(&check->format1_tasks, given, then)
                          ? FILE_DIFFERENT
                          : FILE_SAME;
    else if (now.size_bytes == then->size_bytes && now.large)
        file->state = now.mtime_ns == then->mtime_ns ? FILE_SAME : FILE_UNVERIFIED;
    else if (now.size_bytes != then->size_bytes || now.mtime_ns != then->mtime_ns)
        file->state = fingerprint_compare(check->fingerprinter, input);
    task->files = file;
    task->count = 1;
}

static void observe_files(const struct currency_check *check, const struct tracking *tracking,
                          struct stale_case *task, struct arena *arena)
{
    size_t count = tracking->own.count + tracking->shared.count;
    struct observed_file *files = arena_alloc(arena, count * sizeof *files);
    for (size_t i = 0; i < count; i++) {
        const struct dependency *dep = i < tracking->own.count
                                           ? &tracking->own.items[i]
                                           : &tracking->shared.items[i - tracking->own.count];
        files[i] = (struct observed_file){dep, FILE_SAME, .is_shared = !dep->slot};
        if (dep->change != DURING_CREATED)
            files[i].state = fingerprint_compare(check->fingerprinter, dep);
    }
    task->files = files;
    task->count = count;
}

static void observe_upstream(const struct currency_check *check, const char *id,
                             struct stale_case *task, struct arena *arena)
{
    for (size_t i = 0; i < check->setup.earlier_count && !task->upstream_withdrawn; i++) {
        const struct history *earlier = ledger_find(check->setup.earlier[i], id);
        if (!earlier || earlier->status == STATUS_OK)
            continue;
        AUTO(str_free)
        char *why = str_printf("it is %s in the earlier stage '%s'", status_name(earlier->status),
                               ledger_name(check->setup.earlier[i]));
        task->upstream = arena_dup(arena, why);
        task->upstream_withdrawn = earlier->status == STATUS_WITHDRAWN;
    }
}

static void observe_members(const struct currency_check *check, const struct history *history,
                            struct stale_case *task, struct arena *arena)
{
    const struct gather *gather = check->setup.gather;
    AUTO(str_free) char *why = gather ? gather_hindrance(gather, history->id) : NULL;
    uint64_t then = history->last->stamp.hash;
    task->upstream = task->upstream ?: arena_dup(arena, why ?: check->gather_fault);
    task->members_changed = gather && then && gather_hash(gather, history->id) != then;
}

/* Under --id, the input that a member's id now stands for, if the batch had another; else NULL. */
static const char *find_other_input(const struct currency_check *check,
                                    const struct history *history, const struct end *end)
{
    struct batch batch = attempt_batch(history->last);
    if (batch.count > 1)
        return renamed_find_other_member(check->setup.tasks, batch, end);
    const struct task *listed = tasklist_find(check->setup.tasks, history->id);
    return listed && renamed_input_differs(listed, end) ? listed->input : NULL;
}

/* Returns whether its record should be brought up to date. The case lasts until the cache's next
 * record is read, or the arena is freed. */
static bool observe(const struct currency_check *check, struct record_cache *cache,
                    const struct history *history, struct stale_case *task, struct arena *arena)
{
    struct end end;
    enum row_state row = row_check_compare(check->row_check, history);
    *task = (struct stale_case){.succeeded = history_succeeded(history),
                                .row_changed = row == ROW_CHANGED};
    observe_upstream(check, history->id, task, arena);
    observe_members(check, history, task, arena);
    task->piece_changed = check->pieces && piece_check_differs(check->pieces, history);
    if (history->last->is_follower) /* the batch's files are judged with its leader */
        return false;
    task->lacks_record = !ledger_recall_end(check->ledger, cache, history->last, &end) ||
                         (end.tracking.shared_hash && !end.tracking.shared.count);
    if (task->lacks_record)
        return false;
    task->other_input = check->pieces ? find_other_input(check, history, &end) : NULL;
    for (size_t i = 0; i < check->setup.earlier_count; i++)
        task->result_moved |= batch_currency_result_moved(check->setup.earlier[i], history, &end);
    bool was_tracked = end.tracking.named_by;
    bool revised =
        check->setup.revise && check->setup.revise(check->setup.context, history, &end, arena);
    if (was_tracked)
        observe_files(check, &end.tracking, task, arena);
    else
        observe_format1(check, history, task, arena);
    task->check_stands = end.tracking.checks == check->checks && !revised;
    task->edits = end.tracking.edits;
    task->appends = end.tracking.appends;
    AUTO(str_free)
    char *loss =
        task->succeeded ? results_find_loss(check->ledger, history, &end.tracking.results) : NULL;
    bool is_rejected = end.tracking.checks == check->checks && end.tracking.rejected;
    task->result_fault = arena_dup(arena, is_rejected && !loss ? end.tracking.rejected : loss);
    return revised || row == ROW_HAS_MORE_COLUMNS;
}

/* One call of currency_judge. */
struct currency_survey {
    struct currency_check *check;
    struct shard shard;
    uint8_t *found; /* enum currency for each history, where that is known after the first pass */
    struct writes *writes;
    bool needs_writes;
    pthread_mutex_t lock; /* guards the two above */
};

enum { NOT_JUDGED = UINT8_MAX, SUSPECT = NOT_JUDGED - 1 };

static bool is_to_be_judged(const struct history *history, struct shard shard)
{
    const struct attempt *last = history_outcome(history);
    return last && (last->status == STATUS_OK || status_is_failure(last->status)) &&
           history->status != STATUS_WITHDRAWN && history->status != STATUS_QUEUED &&
           (shard_holds(shard, history->id) || attempt_batch(last).count > 1);
}

static void watch_files(struct currency_survey *survey, const struct stale_case *task)
{
    pthread_mutex_lock(&survey->lock);
    for (const struct observed_file *file = task->files; file < task->files + task->count; file++) {
        if (file->state <= FILE_MISSING && file->dep->change <= DURING_TOUCHED)
            continue;
        writes_watch(survey->writes, file->dep->path);
        survey->needs_writes = true;
    }
    pthread_mutex_unlock(&survey->lock);
}

struct end_position {
    size_t history;
    uint32_t journal;
    int64_t offset;
};

static int by_position(const void *first, const void *second)
{
    const struct end_position *a = first, *b = second;
    return COMPARE(a->journal, b->journal) ?: COMPARE(a->offset, b->offset);
}

/* Takes the tasks in the order in which they ended, so that each journal is only read forwards. */
static bool sift_block(void *context, size_t block)
{
    struct currency_survey *survey = context;
    const struct ledger *ledger = survey->check->ledger;
    AUTO(ptr_free) struct end_position *ends = xmalloc(BLOCK_TASKS * sizeof *ends);
    size_t count = 0;
    for (size_t i = block * BLOCK_TASKS; i < MIN((block + 1) * BLOCK_TASKS, ledger_count(ledger));
         i++) {
        const struct attempt *last = ledger_at(ledger, i)->last;
        survey->found[i] = NOT_JUDGED;
        if (is_to_be_judged(ledger_at(ledger, i), survey->shard))
            ends[count++] = (struct end_position){i, attempt_recorder(last)->index, last->offset};
    }
    qsort(ends, count, sizeof *ends, by_position);

    struct record_cache *cache = record_cache_new();
    AUTO(arena_free) struct arena arena = {0};
    for (const struct end_position *end = ends; end < ends + count; end++) {
        size_t i = end->history;
        struct stale_case task;
        bool revised = observe(survey->check, cache, ledger_at(ledger, i), &task, &arena);
        struct staleness verdict = stale_judge(&task);
        survey->found[i] = verdict.detail ? SUSPECT
                           : revised      ? CURRENT_TOUCHED
                                          : (uint8_t)verdict.currency;
        if (verdict.detail)
            watch_files(survey, &task);
        free(verdict.detail);
    }
    record_cache_free(cache);
    return true;
}

/* An attempt that was killed left no record of what it created. That is taken to be what it found
 * missing, and the attempt after it wrote to. `files` are that later attempt's. */
static void learn_from_killed(struct ledger *ledger, const struct history *history,
                              const struct attempt *later, const struct dep_list *files,
                              struct writes *writes)
{
    for (const struct attempt *killed = later->previous;
         killed && (killed->unended || attempt_recorder(killed) != killed->origin);
         killed = killed->previous) {
        const struct event *start = ledger_start_record(ledger, killed);
        for (size_t i = 0; start && i < files->count; i++) {
            struct dependency dep = files->items[i];
            AUTO(str_free) char *tag = dep_path_tag(dep.path);
            if (dep.change == DURING_NOTHING || !strvec_has(&start->start.missing, tag))
                continue;
            dep.change = DURING_CREATED;
            writes_add(writes, history, killed, &(struct dep_list){&dep, 1});
        }
    }
}

static void learn_writes(struct ledger *ledger, struct record_cache *cache, struct writes *writes)
{
    for (size_t i = 0; i < ledger_count(ledger); i++) {
        const struct history *history = ledger_at(ledger, i);
        struct end end;
        for (const struct attempt *attempt = history->last; attempt; attempt = attempt->previous) {
            if (attempt->unended || attempt->is_follower ||
                !ledger_recall_end(ledger, cache, attempt, &end))
                continue;
            writes_add(writes, history, attempt, &end.tracking.own);
            if (attempt->status == STATUS_OK)
                writes_add_left_alone(writes, &end.tracking.shared);
            learn_from_killed(ledger, history, attempt, &end.tracking.own, writes);
        }
    }
}

/* Where several tasks write to one input, only the last of them left it as it is now. */
static void explain_files(const struct currency_check *check, const struct writes *writes,
                          const struct stale_case *task)
{
    for (size_t i = 0; i < task->count; i++) {
        struct observed_file *file = &task->files[i];
        writes_explain(writes, file);
        if (file->state == FILE_DIFFERENT && file->is_shared && file->dep->slot &&
            file->writer != WRITER_UNKNOWN &&
            writes_left(writes, file->dep->path,
                        fingerprint_take(check->fingerprinter, file->dep, NULL).hash))
            file->state = FILE_SAME;
    }
}

static void judge_suspect(const struct currency_survey *survey, struct record_cache *cache,
                          const struct history *history)
{
    AUTO(arena_free) struct arena arena = {0};
    struct stale_case task;
    bool revised = observe(survey->check, cache, history, &task, &arena);
    explain_files(survey->check, survey->writes, &task);
    struct staleness verdict = stale_judge(&task);
    ledger_set_currency(survey->check->ledger, history->id,
                        MAX(verdict.currency, revised ? CURRENT_TOUCHED : CURRENT), verdict.detail,
                        verdict.word);
    free(verdict.detail);
}

/* Also the tasks that have no outcome. */
static void withdraw_with_earlier(const struct currency_check *check, const struct ledger *earlier)
{
    for (size_t i = 0; i < ledger_count(earlier); i++) {
        const char *id = ledger_at(earlier, i)->id;
        if (ledger_at(earlier, i)->status != STATUS_WITHDRAWN ||
            !(ledger_find(check->ledger, id) || tasklist_find(check->setup.tasks, id)))
            continue;
        AUTO(str_free)
        char *why = str_printf("it is withdrawn in the earlier stage '%s'", ledger_name(earlier));
        ledger_set_currency(check->ledger, id, CURRENCY_WITHDRAWN, why, NULL);
    }
}

static void withdraw_without_members(const struct currency_check *check)
{
    for (size_t i = 0; i < ledger_count(check->ledger); i++) {
        const struct history *history = ledger_at(check->ledger, i);
        if (history->status != STATUS_WITHDRAWN &&
            !tasklist_find(gather_tasks(check->setup.gather), history->id))
            ledger_set_currency(check->ledger, history->id, CURRENCY_WITHDRAWN,
                                "it has no member left", NULL);
    }
}

static int thread_count(void)
{
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? MIN(CPU_COUNT(&cpus), MAX_THREADS) : 1;
}

void currency_judge(struct currency_check *check, struct shard shard)
{
    struct ledger *ledger = check->ledger;
    if (check->pieces)
        piece_check_withdraw(check->pieces, ledger);
    if (check->setup.gather)
        withdraw_without_members(check);
    for (size_t i = 0; i < check->setup.earlier_count; i++)
        withdraw_with_earlier(check, check->setup.earlier[i]);
    AUTO(ptr_free) uint8_t *found = xmalloc(ledger_count(ledger) + 1);
    AUTO(writes_free) struct writes *writes = writes_new();
    struct currency_survey survey = {check, shard, found, writes,
                                     .lock = PTHREAD_MUTEX_INITIALIZER};
    parallel_for((ledger_count(ledger) + BLOCK_TASKS - 1) / BLOCK_TASKS, thread_count(), sift_block,
                 &survey);

    struct record_cache *cache = record_cache_new();
    if (survey.needs_writes)
        learn_writes(ledger, cache, writes);
    for (size_t i = 0; i < ledger_count(ledger); i++) {
        const struct history *history = ledger_at(ledger, i);
        if (found[i] == SUSPECT)
            judge_suspect(&survey, cache, history);
        else if (found[i] != NOT_JUDGED && found[i] != history->currency)
            ledger_set_currency(ledger, history->id, found[i], NULL, NULL);
    }
    record_cache_free(cache);
    batch_currency_spread(ledger);
}

/* A reader that follows a run judges again and again, and a row may come back meanwhile. */
static void forget_unrecorded_withdrawals(struct ledger *ledger)
{
    for (size_t i = 0; i < ledger_count(ledger); i++)
        if (ledger_at(ledger, i)->currency == CURRENCY_WITHDRAWN)
            ledger_set_currency(ledger, ledger_at(ledger, i)->id, CURRENT, NULL, NULL);
}

/* Until the next run finishes the rename, out/ has an older result or none. A campaign's own run
 * does not judge this, so it can never be a reason for a redo. */
static void mark_unpublished(struct ledger *ledger, struct shard shard)
{
    bool found = false;
    for (size_t i = 0; i < ledger_count(ledger); i++) {
        const struct history *history = ledger_at(ledger, i);
        if (history->currency > CURRENT_TOUCHED || !outputs_is_unpublished(ledger, history) ||
            !is_to_be_judged(history, shard))
            continue;
        ledger_set_currency(ledger, history->id, STALE_UNPUBLISHED,
                            "snug stopped before it had moved the result to out/", NULL);
        found = true;
    }
    if (found)
        batch_currency_spread(ledger);
}

static void update_at_depth(struct ledger *ledger, struct shard shard, int depth)
{
    forget_unrecorded_withdrawals(ledger);
    struct currency_check *check = open_at_depth(ledger, NULL, depth);
    currency_judge(check, shard);
    currency_close(check);
    mark_unpublished(ledger, shard);
}

void currency_redo_costs(const struct ledger *ledger, struct redo_cost costs[2])
{
    costs[0] = costs[1] = (struct redo_cost){0};
    for (size_t i = 0; i < ledger_count(ledger); i++) {
        const struct history *history = ledger_at(ledger, i);
        if (stale_is_by_cost(history->currency) && history->status != STATUS_WITHDRAWN)
            redo_cost_add(&costs[history_succeeded(history)], history->last);
    }
}

void currency_update(struct ledger *ledger, struct shard shard)
{
    update_at_depth(ledger, shard, 0);
}

void currency_visit_files(struct ledger *ledger, const struct history *history,
                          void (*visit)(void *context, const struct observed_file *file),
                          void *context)
{
    if (!history_outcome(history) || history->last->unended)
        return;
    const struct history *leader = ledger_find(ledger, attempt_owner(history->last, history->id));
    history = leader->last->n == history->last->n ? leader : history;
    struct currency_check *check = open_at_depth(ledger, NULL, MAX_STAGES_DEEP);
    struct record_cache *own = record_cache_new(), *others = record_cache_new();
    AUTO(writes_free) struct writes *writes = writes_new();
    AUTO(arena_free) struct arena arena = {0};
    struct stale_case task;
    struct currency_survey survey = {check, .writes = writes, .lock = PTHREAD_MUTEX_INITIALIZER};
    observe(check, own, history, &task, &arena);
    watch_files(&survey, &task);
    if (survey.needs_writes)
        learn_writes(ledger, others, writes);
    explain_files(check, writes, &task);
    for (size_t i = 0; i < task.count; i++)
        if (stale_depends_on(&task.files[i]))
            visit(context, &task.files[i]);
    record_cache_free(own);
    record_cache_free(others);
    currency_close(check);
}
