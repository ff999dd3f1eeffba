#include "agent/tracker.h"

#include <pthread.h>
#include <sys/stat.h>

#include "agent/checkpoint_sources.h"
#include "base/clock.h"
#include "base/compare.h"
#include "command/script_files.h"
#include "input/stamp.h"
#include "os/fingerprint.h"
#include "os/path_route.h"
#include "os/write_watch.h"
#include "store/results.h"

struct tracker {
    const struct tasklist *tasks;
    const struct named_files *named;
    struct fingerprinter *fingerprinter;
    uint64_t named_by, checks;
    double run_started_s;
    struct write_watch *watch;

    struct dep_list modules; /* that workers have reported, as they then were */

    pthread_mutex_t lock;  /* guards what follows */
    struct strvec created; /* paths that every task names, and that an attempt has created */
};

struct tracked {
    struct tracker *tracker;
    const struct attempt_spec *attempt;
    const struct task *task;
    struct attempt_paths paths;
    struct file_hashes *dir_files;    /* for each path that is a directory given to the task */
    struct watched_file *watched;     /* for each path */
    struct path_route *routes;        /* for each path */
    size_t before_count, after_count; /* how many paths have been fingerprinted */
    size_t module_count;              /* of the tracker's, when it began */
    double began_s;
    struct stamp input;
    struct checkpoint_sources *sources; /* NULL without --checkpoint */
    struct tracking tracking;
};

struct tracker *tracker_open(const struct job_def *def, const struct ledger *ledger,
                             uint32_t run_number)
{
    const struct spec *spec = def->spec;
    size_t at = 0;
    while (ledger_run_at(ledger, at)->origin.run_number != run_number)
        at++;
    const struct writer *run = ledger_run_at(ledger, at);
    struct tracker *tracker = xmalloc(sizeof *tracker);
    *tracker = (struct tracker){&def->tasks,
                                def->named_files,
                                fingerprinter_new(".", spec->dir, false),
                                named_files_hash(spec, run->header->command_hash),
                                named_files_checks_hash(spec),
                                run->started_s,
                                write_watch_new(),
                                .lock = PTHREAD_MUTEX_INITIALIZER};
    fingerprinter_seed(tracker->fingerprinter, &run->header->known_files);
    return tracker;
}

void tracker_close(struct tracker *tracker)
{
    if (!tracker)
        return;
    fingerprinter_free(tracker->fingerprinter);
    write_watch_free(tracker->watch);
    strvec_free(&tracker->created);
    for (size_t i = 0; i < tracker->modules.count; i++)
        free((char *)tracker->modules.items[i].path);
    free(tracker->modules.items);
    free(tracker);
}

struct tracked *tracked_new(struct tracker *tracker, const struct attempt_spec *attempt,
                            const struct template_values *values)
{
    struct tracked *tracked = xcalloc(1, sizeof *tracked);
    struct dep_list *reads = &tracked->paths.reads;
    tracked->tracker = tracker;
    tracked->attempt = attempt;
    tracked->task = values->task;
    tracked->input.hash = attempt->members_hash;
    named_files_of(tracker->named, values, &tracked->paths);

    tracked->began_s = clock_wall_s();
    for (size_t i = 0; i < tracker->modules.count; i++)
        *ARRAY_PUSH(reads->items, reads->count) =
            (struct dependency){tracker->modules.items[i].path, .role = ROLE_MODULE};
    tracked->module_count = tracker->modules.count;

    size_t kept = 0;
    pthread_mutex_lock(&tracker->lock);
    for (size_t i = 0; i < reads->count; i++)
        if (reads->items[i].slot || !strvec_has(&tracker->created, reads->items[i].path))
            reads->items[kept++] = reads->items[i];
    pthread_mutex_unlock(&tracker->lock);
    reads->count = kept;
    tracked->dir_files = arena_alloc(&tracked->paths.arena, kept * sizeof *tracked->dir_files);
    tracked->watched = arena_alloc(&tracked->paths.arena, kept * sizeof *tracked->watched);
    tracked->routes = arena_alloc(&tracked->paths.arena, kept * sizeof *tracked->routes);
    if (attempt->checkpoint.oldest)
        fingerprinter_look_afresh(tracker->fingerprinter);

    const struct strvec *written = &tracked->paths.declared_writes;
    struct stat st;
    for (size_t i = 0; i < written->count && values->attempt == 1; i++)
        tracked->tracking.edits |= stat(written->items[i], &st) == 0 && S_ISREG(st.st_mode);
    return tracked;
}

void tracked_free(struct tracked *tracked)
{
    if (!tracked)
        return;
    for (size_t i = 0; i < tracked->paths.reads.count; i++) {
        free(tracked->dir_files[i].items);
        write_watch_end(tracked->tracker->watch, &tracked->watched[i]);
    }
    checkpoint_sources_free(tracked->sources);
    free(tracked->tracking.own.items);
    free(tracked->tracking.shared.items);
    free(tracked->tracking.results.items);
    attempt_paths_free(&tracked->paths);
    free(tracked);
}

/* Whether it matters that files were only added to it. */
static bool compares_files(const struct dependency *dep)
{
    return dep->role == ROLE_INPUT_DIR || dep->role == ROLE_STAGE || dep->role == ROLE_GLOB;
}

static void note_input(struct tracked *tracked, const struct dependency *dep)
{
    if (dep_is_input(dep) && dep->print.size_bytes >= 0)
        tracked->input =
            (struct stamp){dep->print.size_bytes, dep->print.mtime_ns, dep->print.hash};
}

/* Whether it matters that it is written, if it ends with the content that it began with. */
static bool must_stay_unwritten(const struct dependency *dep)
{
    return dep->change != DURING_EDITED && dep->role != ROLE_INDEX && dep->role != ROLE_CHECK &&
           !named_files_is_log(dep);
}

static void begin_watching(struct tracked *tracked, size_t index)
{
    const struct dependency *dep = &tracked->paths.reads.items[index];
    if (dep->print.size_bytes < 0 || !must_stay_unwritten(dep))
        return;
    AUTO(str_free) char *path = fingerprinter_path(tracked->tracker->fingerprinter, dep);
    tracked->watched[index] = write_watch_begin(tracked->tracker->watch, path);
    if (dep->role != ROLE_STAGE)
        tracked->routes[index] = path_route_take(path, &tracked->paths.arena);
}

bool tracked_before(struct tracked *tracked, bool only_quick)
{
    struct fingerprinter *fingerprinter = tracked->tracker->fingerprinter;
    for (size_t i; (i = tracked->before_count) < tracked->paths.reads.count;
         tracked->before_count++) {
        struct dependency *dep = &tracked->paths.reads.items[i];
        if (!only_quick)
            dep->print = fingerprint_take(fingerprinter, dep,
                                          compares_files(dep) ? &tracked->dir_files[i] : NULL);
        else if (!fingerprint_if_quick(fingerprinter, dep, &dep->print))
            return false;
        note_input(tracked, dep);
        begin_watching(tracked, i);
    }
    if (stamp_is_from_list(tracked->task) ||
        (tracked->task->kind == TASK_WORD && !tracked->input.hash))
        tracked->input = stamp_take(tracked->tracker->tasks, tracked->task);
    return true;
}

struct stamp tracked_input(const struct tracked *tracked)
{
    return tracked->input;
}

void tracked_missing(const struct tracked *tracked, struct strvec *tags)
{
    const struct dep_list *reads = &tracked->paths.reads;
    for (const struct dependency *dep = reads->items; dep < reads->items + reads->count; dep++)
        if (dep->print.size_bytes < 0 &&
            !named_files_may_be_private(tracked->tracker->named, dep->path))
            strvec_take(tags, dep_path_tag(dep->path));
}

/* A module counts from when it was reported, so that learning of one replaces no worker. */
uint64_t tracked_shared_content(const struct tracked *tracked)
{
    const struct dep_list *reads = &tracked->paths.reads;
    uint64_t sum = 0;
    for (const struct dependency *dep = reads->items; dep < reads->items + reads->count; dep++)
        sum += dep->slot || dep->role == ROLE_GLOB || dep->role == ROLE_CHECK ? 0 : dep->print.hash;
    for (size_t i = 0; i < tracked->module_count; i++)
        sum -= tracked->tracker->modules.items[i].print.hash;
    return sum;
}

static bool holds_all(struct file_hashes *after, const struct file_hashes *before)
{
    if (after->count <= before->count)
        return false;
    qsort(after->items, after->count, sizeof *after->items, compare_uint64);
    for (size_t i = 0; i < before->count; i++)
        if (!bsearch(&before->items[i], after->items, after->count, sizeof *after->items,
                     compare_uint64))
            return false;
    return true;
}

static bool has_new_mtime_or_inode(const struct fingerprint *before,
                                   const struct fingerprint *after)
{
    return before->mtime_ns != after->mtime_ns || before->inode != after->inode;
}

/* For a file that has the same content as before. Any write gives it a new ctime, so one that is
 * not explained by a touch that was seen, or by a new mode, owner or link, may have been a write.
 * What is seen in a directory may be a temporary file's. */
static bool may_have_been_written(const struct fingerprint *before, const struct fingerprint *after,
                                  enum watch_result seen)
{
    if (seen == WATCH_SAW_WRITE && after->inode)
        return true;
    bool was_touched = seen == WATCH_SAW_TOUCH && before->inode == after->inode;
    bool got_attributes =
        before->attributes != after->attributes && !has_new_mtime_or_inode(before, after);
    return before->ctime_ns != after->ctime_ns && !was_touched && !got_attributes;
}

/* `dep` still has its fingerprint from before. */
static enum dep_change change_of(const struct tracker *tracker, const struct dependency *dep,
                                 const struct fingerprint *after, bool only_added,
                                 enum watch_result seen)
{
    const struct fingerprint *before = &dep->print;
    if (before->size_bytes < 0)
        return DURING_CREATED;
    if (after->size_bytes < 0)
        return DURING_REMOVED;
    bool was_written = has_new_mtime_or_inode(before, after);
    if (before->size_bytes == after->size_bytes && before->hash == after->hash &&
        !(was_written && after->large))
        return must_stay_unwritten(dep) && may_have_been_written(before, after, seen)
                   ? DURING_REWRITTEN
               : was_written ? DURING_TOUCHED
                             : DURING_NOTHING;
    if (only_added)
        return DURING_ADDED;
    if (dep->change == DURING_EDITED)
        return DURING_EDITED;
    if (!after->inode || after->inode != before->inode || after->size_bytes <= before->size_bytes ||
        !fingerprint_is_prefix(tracker->fingerprinter, dep))
        return DURING_CHANGED;
    return (double)before->mtime_ns / 1e9 > tracker->run_started_s ? DURING_ARRIVING : DURING_GROWN;
}

/* An index that was built anew, a log that grew, or a pattern that came to match other files, is as
 * much the tasks' own as a new file. */
static bool is_by_product(const struct dependency *dep, enum dep_change change)
{
    bool grew = change == DURING_GROWN || change == DURING_ARRIVING;
    return (dep->role == ROLE_INDEX && change > DURING_TOUCHED && change != DURING_REMOVED) ||
           (grew && named_files_is_log(dep)) || (dep->role == ROLE_GLOB && change == DURING_ADDED);
}

static void add_to_record(struct tracked *tracked, struct dependency dep, enum dep_change change,
                          const struct fingerprint *after)
{
    struct tracker *tracker = tracked->tracker;
    if (is_by_product(&dep, change)) {
        tracked->tracking.appends |= named_files_is_log(&dep);
        change = DURING_CREATED;
    }
    if (change == DURING_REMOVED && (!dep.slot || dep.role == ROLE_INDEX))
        change = DURING_NOTHING;
    else if (change != DURING_REMOVED)
        dep.print = change == DURING_CREATED ? (struct fingerprint){0} : *after;
    if (change == DURING_CREATED && !dep.slot) {
        pthread_mutex_lock(&tracker->lock);
        strvec_push(&tracker->created, dep.path);
        pthread_mutex_unlock(&tracker->lock);
    }
    bool is_shared = !dep.slot && change <= DURING_TOUCHED;
    dep.change = is_shared ? DURING_NOTHING : change;
    dep.word = dep_changed_meanwhile(&dep) ? dep.word : NULL;
    struct dep_list *list = is_shared ? &tracked->tracking.shared : &tracked->tracking.own;
    *ARRAY_PUSH(list->items, list->count) = dep;
    if (!stamp_is_from_list(tracked->task) && change != DURING_CREATED)
        note_input(tracked, &dep);
}

/* A file of --check is recorded as it was before, so that a later edit calls for a new check. One
 * that is no code, and changed meanwhile, is also noted as the tasks' own output. */
static void add_check_file(struct tracked *tracked, const struct dependency *dep)
{
    if (dep->print.size_bytes < 0)
        return;
    add_to_record(tracked, *dep, DURING_NOTHING, &dep->print);
    struct fingerprint now = fingerprint_peek(tracked->tracker->fingerprinter, dep);
    struct dep_list *own = &tracked->tracking.own;
    if ((now.size_bytes != dep->print.size_bytes || now.mtime_ns != dep->print.mtime_ns) &&
        !script_files_is_code(dep->path))
        *ARRAY_PUSH(own->items, own->count) =
            (struct dependency){dep->path, ROLE_CHECK, .change = DURING_CREATED};
}

static bool look_after(struct tracked *tracked, size_t index, bool only_quick)
{
    struct fingerprinter *fingerprinter = tracked->tracker->fingerprinter;
    const struct dependency *dep = &tracked->paths.reads.items[index];
    struct file_hashes files = {0};
    struct fingerprint after;
    if (dep->role == ROLE_CHECK) {
        add_check_file(tracked, dep);
        return true;
    }
    if (dep->print.size_bytes < 0) /* what it created is not hashed */
        after = fingerprint_peek(fingerprinter, dep);
    else if (!only_quick)
        after = fingerprint_update(fingerprinter, dep, compares_files(dep) ? &files : NULL);
    else if (!fingerprint_if_quick(fingerprinter, dep, &after))
        return false;
    bool only_added = holds_all(&files, &tracked->dir_files[index]) ||
                      (dep->role == ROLE_GLOB && holds_all(&tracked->dir_files[index], &files));
    free(files.items);
    enum watch_result seen = write_watch_end(tracked->tracker->watch, &tracked->watched[index]);
    if (seen == WATCH_SAW_WRITE && dep->role == ROLE_DECLARED && !after.inode) {
        fingerprinter_look_afresh(fingerprinter); /* that was perhaps an earlier walk's answer */
        after = fingerprint_update(fingerprinter, dep, NULL);
    }
    if (dep->print.size_bytes >= 0 || after.size_bytes >= 0) {
        enum dep_change change = change_of(tracked->tracker, dep, &after, only_added, seen);
        if (change <= DURING_TOUCHED &&
            path_route_was_changed(&tracked->routes[index], dep->path,
                                   after.ctime_ns != dep->print.ctime_ns))
            change = DURING_REWRITTEN;
        add_to_record(tracked, *dep, change, &after);
    } else if (dep->role == ROLE_DECLARED || dep_is_value(dep)) {
        add_to_record(tracked, *dep, DURING_NOTHING, &after);
    }
    return true;
}

bool tracked_after(struct tracked *tracked, const char *out, bool only_quick)
{
    for (; tracked->after_count < tracked->before_count; tracked->after_count++)
        if (!look_after(tracked, tracked->after_count, only_quick))
            return false;
    if (out && only_quick)
        return false;
    if (out)
        results_list(out, &tracked->tracking.results, &tracked->paths.arena);
    return true;
}

/* It was not fingerprinted before the attempt, so its timestamp must tell whether it changed. */
void tracked_add_module(struct tracked *tracked, const char *path)
{
    struct tracker *tracker = tracked->tracker;
    struct dependency module = {arena_dup(&tracked->paths.arena, path), .role = ROLE_MODULE};
    if (dep_list_has(&tracked->paths.reads, path))
        return;
    module.print = fingerprint_take(tracker->fingerprinter, &module, NULL);
    double written_s = (double)module.print.mtime_ns / 1e9;
    if (module.print.size_bytes < 0)
        return;
    bool changed = written_s > tracked->began_s && written_s < clock_wall_s();
    add_to_record(tracked, module, changed ? DURING_CHANGED : DURING_NOTHING, &module.print);
    module.print.hash = changed ? 0 : module.print.hash; /* so that its worker is replaced */
    if (!dep_list_has(&tracker->modules, path))
        *ARRAY_PUSH(tracker->modules.items, tracker->modules.count) =
            (struct dependency){str_dup(path), .print = module.print};
}

/* Removes the values that name no file, unless they were declared. A failure keeps them, since the
 * file's arrival may fix it. */
static void drop_missing_values(struct dep_list *list)
{
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].print.size_bytes >= 0 || list->items[i].role == ROLE_DECLARED)
            list->items[kept++] = list->items[i];
    list->count = kept;
}

/* Each member of a batch has the stamp that it would have had alone. */
static struct batch stamp_members(struct tracked *tracked)
{
    const struct attempt_spec *attempt = tracked->attempt;
    const struct dep_list *files = &tracked->tracking.own;
    struct batch batch = {
        arena_alloc(&tracked->paths.arena, attempt->batch.count * sizeof *batch.items),
        attempt->batch.count};
    AUTO(map_free) struct map inputs = {0};
    for (uint32_t i = 0; i < files->count; i++)
        if (dep_is_input(&files->items[i]) && files->items[i].change != DURING_CREATED)
            map_add(&inputs, files->items[i].path, i);
    for (size_t i = 0; i < batch.count; i++) {
        const struct task *task = attempt->members.items[i].task;
        uint32_t at = stamp_is_from_list(task)
                          ? MAP_MISSING
                          : map_get(&inputs, task->input + (str_starts(task->input, "./") ? 2 : 0));
        const struct fingerprint *input = at == MAP_MISSING ? NULL : &files->items[at].print;
        batch.items[i].id = task->id;
        if (input)
            batch.items[i].stamp = (struct stamp){input->size_bytes, input->mtime_ns, input->hash};
        else if (stamp_is_from_list(task) || task->kind == TASK_WORD)
            batch.items[i].stamp = stamp_take(tracked->tracker->tasks, task);
    }
    return batch;
}

/* If the attempt that succeeded left its directory alone, then what changed there since the first
 * checkpoint's attempt began was probably not the task's doing. */
static void doubt_resumed_directories(struct tracked *tracked)
{
    const struct dep_list *reads = &tracked->paths.reads, *own = &tracked->tracking.own;
    for (const struct dependency *dir = reads->items; dir < reads->items + reads->count; dir++) {
        if (dir->change == DURING_EDITED || !checkpoint_sources_differed(tracked->sources, dir))
            continue;
        for (struct dependency *left = own->items; left < own->items + own->count; left++) {
            if (str_equal(left->path, dir->path) && left->change == DURING_NOTHING) {
                left->change = DURING_ARRIVING;
                left->word = dir->word;
            }
        }
    }
}

void tracked_fill(struct tracked *tracked, struct end *end)
{
    if (end->status == STATUS_OK)
        drop_missing_values(&tracked->tracking.own);
    if (end->status == STATUS_OK && tracked->sources)
        doubt_resumed_directories(tracked);
    if (tracked->attempt->batch.count)
        end->notes.batch = stamp_members(tracked);
    end->stamp = tracked->input;
    end->tracking = tracked->tracking;
    end->tracking.appends |= tracked->paths.appends;
    end->tracking.named_by = tracked->tracker->named_by;
    end->tracking.checks = tracked->tracker->checks;
}

static struct checkpoint_sources *sources_of(struct tracked *tracked)
{
    if (!tracked->sources)
        tracked->sources = checkpoint_sources_new(tracked->tracker->fingerprinter, &tracked->paths);
    return tracked->sources;
}

bool tracked_may_resume(struct tracked *tracked, const struct place *earlier)
{
    return checkpoint_sources_hold(sources_of(tracked), earlier);
}

bool tracked_keep_for_checkpoints(struct tracked *tracked, const struct place *place, bool resumes,
                                  struct error *err)
{
    return checkpoint_sources_begin(sources_of(tracked), place, resumes, err);
}

void tracked_left_checkpoints(struct tracked *tracked, const struct place *place)
{
    checkpoint_sources_end(sources_of(tracked), place, &tracked->tracking.own);
}
