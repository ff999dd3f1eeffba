#include "plan/gather.h"

#include <errno.h>
#include <xxhash.h>

#include "input/stamp.h"
#include "os/file.h"
#include "plan/gather_by.h"
#include "store/journal_reader.h"
#include "store/results.h"
#include "store/tasks.h"

enum { MAX_NAMED = 3 };

/* A campaign that is gathered. */
struct gather_source {
    struct ledger *ledger;
    struct tasklist tasks;
    char *placeholder; /* "NAME.out" */
    bool *is_in_doubt; /* for each task, or NULL: it is unlisted, and may not belong */
};

/* One task of one source. Those of a member are next to each other. */
struct gather_entry {
    const struct gather_source *source;
    const struct history *history; /* or NULL */
    uint32_t position, member;     /* in the source's list, and in `members` */
    uint32_t next;                 /* of its group, or MAP_MISSING */
};

struct gather_group {
    uint32_t first, last; /* entries */
    uint64_t hash;
    char *key; /* see gather_by_name */
};

struct gather {
    const struct spec *spec;
    struct gather_source *sources;
    struct tasklist members, tasks;
    struct gather_group *groups; /* one for each task */
    struct gather_entry *entries;
    size_t entry_count;
    struct pairs kept_unlisted;
};

static bool is_ok(const struct gather_entry *entry)
{
    return entry->history && entry->history->status == STATUS_OK;
}

static const struct gather_entry *first_entry(const struct gather *self, const char *id)
{
    const struct task *task = tasklist_find(&self->tasks, id);
    return task ? &self->entries[self->groups[task - self->tasks.items].first] : NULL;
}

static const struct gather_entry *next_entry(const struct gather *self,
                                             const struct gather_entry *entry)
{
    return entry->next == MAP_MISSING ? NULL : &self->entries[entry->next];
}

/* ---- Members ---- */

static bool is_withdrawn(const struct gather_source *source, const char *id)
{
    const struct history *history = ledger_find(source->ledger, id);
    return history && history->status == STATUS_WITHDRAWN;
}

/* A task of several campaigns is one member, with the cells of all. */
static void add_member(struct gather *self, const struct task *given)
{
    const struct strvec *columns = &self->members.columns;
    AUTO(ptr_free) const char **cells = xcalloc(columns->count + 1, sizeof *cells);
    for (size_t i = 0; i < columns->count; i++)
        cells[i] = "";
    for (size_t s = 0; s < self->spec->gather.count; s++) {
        const struct gather_source *source = &self->sources[s];
        const struct task *task = tasklist_find(&source->tasks, given->id);
        if (!task || is_withdrawn(source, given->id))
            continue;
        *ARRAY_PUSH(self->entries, self->entry_count) = (struct gather_entry){
            source, ledger_find(source->ledger, given->id), (uint32_t)(task - source->tasks.items),
            (uint32_t)self->members.count, MAP_MISSING};
        for (size_t i = 0; task->cells && i < source->tasks.columns.count; i++) {
            int column = s ? task_find_column(columns, source->tasks.columns.items[i]) : (int)i;
            if (column >= 0 && !*cells[column])
                cells[column] = task->cells[i];
        }
    }
    bool is_word = given->kind == TASK_GATHER;
    tasklist_add(&self->members, &(struct task){.id = given->id,
                                                .input = is_word ? given->id : given->input,
                                                .cells = columns->count ? cells : NULL,
                                                .size_bytes = -1,
                                                .kind = is_word        ? TASK_WORD
                                                        : given->piece ? TASK_FILE
                                                                       : given->kind});
}

static bool list_members(struct gather *self, struct error *err)
{
    struct gather_source *end = self->sources + self->spec->gather.count;
    for (struct gather_source *source = self->sources; source < end; source++) {
        if (!ledger_latest(source->ledger)) {
            err->code = ENOENT;
            error_hint(err, "run it first, with --name %s and the same -d",
                       ledger_name(source->ledger));
            return error_set(err, "--gather: campaign '%s' has never run in '%s'",
                             ledger_name(source->ledger), ledger_dir(source->ledger));
        }
        size_t warnings = ledger_warning_count(source->ledger);
        tasks_load(source->ledger, &source->tasks);
        if (ledger_warning_count(source->ledger) > warnings) {
            error_where(err, "%s",
                        ledger_warning_at(source->ledger, warnings)->where
                            ?: ledger_name(source->ledger));
            error_hint(err, "delete the damaged list, and run '%s' again",
                       ledger_name(source->ledger));
            return error_set(err, "--gather: some tasks of '%s' cannot be read",
                             ledger_name(source->ledger));
        }
        for (size_t i = 0; i < source->tasks.columns.count; i++)
            if (source == self->sources ||
                task_find_column(&self->members.columns, source->tasks.columns.items[i]) < 0)
                strvec_push(&self->members.columns, source->tasks.columns.items[i]);
    }
    for (const struct gather_source *source = self->sources; source < end; source++)
        for (size_t i = 0; i < source->tasks.count; i++)
            if (!is_withdrawn(source, source->tasks.items[i].id) &&
                !tasklist_find(&self->members, source->tasks.items[i].id))
                add_member(self, &source->tasks.items[i]);
    if (self->members.count)
        return true;
    err->code = ENOENT;
    return error_set(err, "--gather: every task of '%s' is withdrawn",
                     ledger_name(self->sources->ledger));
}

/* ---- Groups ---- */

static bool join_group(struct gather *self, const struct gather_by *by, uint32_t index,
                       struct error *err)
{
    struct task task = self->members.items[self->entries[index].member];
    AUTO(str_free) char *id = NULL;
    AUTO(str_free) char *key = NULL;
    if (!gather_by_name(by, &task, &id, &key, err))
        return false;
    size_t count = self->tasks.count;
    struct task *group = tasklist_add(&self->tasks, &(struct task){.id = id,
                                                                   .input = task.input ?: id,
                                                                   .cells = task.cells,
                                                                   .kind = TASK_GATHER});
    if (self->tasks.count > count) {
        *ARRAY_PUSH(self->groups, count) = (struct gather_group){index, index, .key = STEAL(key)};
        return true;
    }
    struct gather_group *known = &self->groups[group - self->tasks.items];
    if (!str_equal(known->key, key)) {
        error_hint(err, "put something between its placeholders that no value holds");
        return error_set(err, "--by gives different values the one id '%s'", id);
    }
    self->entries[known->last].next = index;
    known->last = index;
    for (size_t i = 0; task.cells && i < self->tasks.columns.count; i++)
        if (!str_equal(group->cells[i], task.cells[i]))
            ((const char **)group->cells)[i] = "";
    return true;
}

static bool form_groups(struct gather *self, struct error *err)
{
    AUTO(gather_by_free) struct gather_by *by = gather_by_new();
    for (size_t i = 0; i < self->spec->gather.count; i++)
        gather_by_add_lets(by, ledger_latest(self->sources[i].ledger));
    if (self->spec->by && !gather_by_compile(by, self->spec, &self->members, err))
        return false;
    strvec_extend(&self->tasks.columns, &self->members.columns);
    for (uint32_t i = 0; i < self->entry_count; i++)
        if (!join_group(self, by, i, err))
            return false;
    return true;
}

/* ---- Results ---- */

struct result_summary {
    const struct origin *origin; /* with `offset`: the record that it is of */
    int64_t offset;
    uint64_t hash; /* of what it printed or returned, if it has no {out} */
    int64_t size_bytes;
};

static int64_t size_of_out(const struct gather_entry *entry, const struct end *end)
{
    AUTO(arena_free) struct arena arena = {0};
    struct dep_list found = {0};
    AUTO(str_free)
    char *out = end->tracking.named_by
                    ? NULL
                    : outputs_result_path(entry->source->ledger, entry->history->id);
    if (out)
        results_list(out, &found, &arena);
    const struct dep_list *files = out ? &found : &end->tracking.results;
    int64_t size_bytes = 0;
    for (const struct dependency *file = files->items; file != files->items + files->count; file++)
        size_bytes = file->print.size_bytes + (str_equal(file->path, ".") ? 0 : size_bytes);
    free(found.items);
    return size_bytes;
}

/* Where a result cannot be compared cheaply, or there is none, each attempt counts as a new one. */
static void summarise_streams(const struct gather_entry *entry, const struct end *end,
                              struct result_summary *summary)
{
    const struct attempt *last = entry->history->last;
    enum stream_kind which = last->has_result ? STREAM_RESULT : STREAM_STDOUT;
    const struct stream *stream = &end->streams[which];
    summary->size_bytes = (int64_t)stream->length;
    summary->hash = stream->length ? XXH3_64bits(stream->bytes, stream->length) : last->n;
    if (!stream->in_file)
        return;
    AUTO(place_free)
    struct place place = outputs_place(entry->source->ledger, entry->history->id, last->n);
    AUTO(str_free) char *path = outputs_stream_path(&place, which);
    struct stat st;
    summary->size_bytes = stat(path, &st) == 0 ? st.st_size : 0;
}

/* `summary` is that of the entry before, which stands if they were in one batch. */
static void summarise(const struct gather_entry *entry, bool sized, struct record_cache *cache,
                      struct result_summary *summary)
{
    const struct attempt *last = entry->history->last;
    struct end end;
    if (summary->origin == attempt_recorder(last) && summary->offset == last->offset)
        return;
    *summary = (struct result_summary){attempt_recorder(last), .offset = last->offset};
    if ((last->has_out && !sized) || !ledger_read_end(entry->source->ledger, cache, last, &end))
        return;
    if (last->has_out)
        summary->size_bytes = size_of_out(entry, &end);
    else
        summarise_streams(entry, &end, summary);
}

static uint64_t hash_text(uint64_t seed, const char *text)
{
    return XXH3_64bits_withSeed(text ?: "", strlen(text ?: ""), seed);
}

static uint64_t hash_member(const struct gather *self, const struct gather_entry *entry,
                            uint64_t result)
{
    const struct task *member = &self->members.items[entry->member];
    struct task row = {.cells = member->cells, .kind = TASK_ROW};
    uint64_t hash = hash_text(result ^ stamp_take(&self->members, &row).hash, member->id);
    hash = hash_text(hash_text(hash, member->input), entry->source->placeholder);
    return hash_text(hash, attempt_owner(entry->history->last, member->id));
}

/* The members of a batch each count for a part of its result's size. */
static void sum_results(struct gather *self, bool sized)
{
    for (size_t s = 0; s < self->spec->gather.count; s++) {
        struct record_cache *cache = record_cache_new();
        struct result_summary summary = {0};
        for (size_t i = 0; i < self->tasks.count; i++) {
            double size_bytes = 0;
            for (const struct gather_entry *entry = &self->entries[self->groups[i].first]; entry;
                 entry = next_entry(self, entry)) {
                if (entry->source != &self->sources[s] || !is_ok(entry))
                    continue;
                summarise(entry, sized, cache, &summary);
                self->groups[i].hash += hash_member(self, entry, summary.hash);
                size_bytes += (double)summary.size_bytes /
                              (double)MAX(attempt_batch(entry->history->last).count, 1);
            }
            self->tasks.items[i].size_bytes += (int64_t)(size_bytes + 0.5);
        }
        record_cache_free(cache);
    }
}

struct gather *gather_open(const struct spec *spec, struct ledger **ledgers, bool sized,
                           struct error *err)
{
    struct gather *self = xmalloc(sizeof *self);
    *self = (struct gather){spec, .sources = xcalloc(spec->gather.count, sizeof *self->sources)};
    for (size_t i = 0; i < spec->gather.count; i++)
        self->sources[i] = (struct gather_source){
            ledgers[i], .placeholder = str_printf("%s.out", spec->gather.items[i])};
    free(ledgers);
    if (list_members(self, err) && form_groups(self, err))
        sum_results(self, sized);
    else
        gather_close(STEAL(self));
    return self;
}

void gather_close(struct gather *self)
{
    if (!self)
        return;
    for (size_t i = 0; i < self->spec->gather.count; i++) {
        ledger_close(self->sources[i].ledger);
        tasklist_free(&self->sources[i].tasks);
        free(self->sources[i].placeholder);
        free(self->sources[i].is_in_doubt);
    }
    for (size_t i = 0; i < self->tasks.count; i++)
        free(self->groups[i].key);
    free(self->sources);
    free(self->groups);
    free(self->entries);
    tasklist_free(&self->members);
    tasklist_free(&self->tasks);
    pairs_free(&self->kept_unlisted);
    free(self);
}

const struct tasklist *gather_tasks(const struct gather *self)
{
    return &self->tasks;
}

const struct ledger *gather_ledger(const struct gather *self, size_t index)
{
    return self->sources[index].ledger;
}

/* ---- Members that are no longer listed ---- */

static void mark_list(struct gather_source *source, const char *digest, bool doubted)
{
    AUTO(tasklist_free) struct tasklist listed = {0};
    tasks_load_list(source->ledger, digest, &listed);
    for (size_t i = 0; i < listed.count; i++) {
        const struct task *task = tasklist_find(&source->tasks, listed.items[i].id);
        const struct history *history = task ? ledger_find(source->ledger, task->id) : NULL;
        bool is_back_in_table = history && history->listed;
        if (task)
            source->is_in_doubt[task - source->tasks.items] =
                doubted && !is_back_in_table && !is_withdrawn(source, task->id);
    }
}

/* A task is in doubt if a run since `kept_run` listed it, and the latest did not. */
static bool find_doubts(struct gather_source *source, int64_t kept_run)
{
    const struct ledger *ledger = source->ledger;
    AUTO(map_free) struct map read = {0};
    source->is_in_doubt = xcalloc(source->tasks.count + 1, sizeof(bool));
    for (uint32_t i = 0; i < ledger_run_count(ledger); i++) {
        const struct header *header = ledger_run_at(ledger, i)->header;
        if (header && header->tasks && header->run_number >= kept_run &&
            !str_equal(header->tasks, ledger_latest(ledger)->tasks) &&
            map_add(&read, header->tasks, i) == i)
            mark_list(source, header->tasks, true);
    }
    if (read.count)
        mark_list(source, ledger_latest(ledger)->tasks, false);
    return memchr(source->is_in_doubt, true, source->tasks.count) != NULL;
}

bool gather_find_unlisted(struct gather *self, const struct header *latest, bool keep)
{
    bool answered = false;
    for (size_t i = 0; i < self->spec->gather.count; i++) {
        struct gather_source *source = &self->sources[i];
        const char *name = ledger_name(source->ledger);
        const char *kept = latest ? pairs_get(&latest->kept_unlisted, name) : NULL;
        int64_t kept_run = 0, last_run = ledger_latest(source->ledger)->run_number;
        if (kept && str_to_int(kept, &kept_run) && kept_run <= last_run)
            pairs_set(&self->kept_unlisted, name, kept);
        else
            kept_run = 0;
        if (!find_doubts(source, kept_run) || !keep)
            continue;
        free(STEAL(source->is_in_doubt));
        pairs_set(&self->kept_unlisted, name, show_printf("%lld", (long long)last_run).text);
        answered = true;
    }
    return answered;
}

struct pairs gather_kept_unlisted(const struct gather *self)
{
    return self->kept_unlisted;
}

/* ---- One task ---- */

static bool is_in_doubt(const struct gather_entry *entry)
{
    return entry->source->is_in_doubt && entry->source->is_in_doubt[entry->position];
}

static bool is_not_ok(const struct gather_entry *entry)
{
    return !is_ok(entry);
}

/* Some of a group's entries. */
struct named_entries {
    size_t count, total;
    const char *campaign; /* of the first */
    struct strbuf names;
};

static void named_entries_free(struct named_entries *named)
{
    strbuf_free(&named->names);
}

static struct named_entries name_entries(const struct gather *self, const char *id,
                                         bool (*wanted)(const struct gather_entry *))
{
    struct named_entries named = {0};
    for (const struct gather_entry *at = first_entry(self, id); at; at = next_entry(self, at)) {
        named.total++;
        if (!wanted(at) || named.count++ >= MAX_NAMED)
            continue;
        named.campaign = named.campaign ?: ledger_name(at->source->ledger);
        strbuf_printf(&named.names, "%s'%s' (%s in '%s')", named.names.length ? ", " : "",
                      self->members.items[at->member].id,
                      status_name(at->history ? at->history->status : STATUS_PENDING),
                      ledger_name(at->source->ledger));
    }
    if (named.count > MAX_NAMED)
        strbuf_printf(&named.names, " and %s more",
                      show_count((int64_t)named.count - MAX_NAMED).text);
    return named;
}

char *gather_hindrance(const struct gather *self, const char *id)
{
    AUTO(named_entries_free) struct named_entries doubted = name_entries(self, id, is_in_doubt);
    if (doubted.count)
        return str_printf("%s %s no longer listed: %s; to gather %s too, add --keep-results; to "
                          "leave %s out, run '%s' with --withdraw-unlisted",
                          show_count((int64_t)doubted.count).text,
                          doubted.count == 1 ? "member is" : "members are", doubted.names.data,
                          doubted.count == 1 ? "it" : "them", doubted.count == 1 ? "it" : "them",
                          doubted.campaign);
    AUTO(named_entries_free) struct named_entries lacking = name_entries(self, id, is_not_ok);
    if (!lacking.count || (self->spec->partial && lacking.count < lacking.total))
        return NULL;
    return str_printf("waits for %s of %s member%s: %s%s", show_count((int64_t)lacking.count).text,
                      show_count((int64_t)lacking.total).text, plural((int64_t)lacking.total),
                      lacking.names.data,
                      lacking.count < lacking.total ? "; --partial gathers the others" : "");
}

uint64_t gather_hash(const struct gather *self, const char *id)
{
    const struct task *task = tasklist_find(&self->tasks, id);
    return task ? self->groups[task - self->tasks.items].hash | 1 : 0;
}

void gather_members(const struct gather *self, const char *id, struct members *members)
{
    for (const struct gather_entry *at = first_entry(self, id); at; at = next_entry(self, at)) {
        const struct task *task = &self->members.items[at->member];
        if (!is_ok(at))
            continue;
        if (!members->count || members->items[members->count - 1].task != task)
            ARRAY_PUSH(members->items, members->count)->task = task;
        if (!at->history->last->has_out)
            continue;
        AUTO(str_free) char *path = outputs_result_path(at->source->ledger, task->id);
        AUTO(str_free) char *absolute = path_absolute(path);
        pairs_set(&members->items[members->count - 1].upstream, at->source->placeholder, absolute);
    }
}

bool gather_find_shared_out(const struct gather *self, size_t index, const char *ids[2])
{
    AUTO(map_free) struct map users = {0};
    for (uint32_t i = 0; i < self->tasks.count; i++) {
        for (const struct gather_entry *at = &self->entries[self->groups[i].first]; at;
             at = next_entry(self, at)) {
            if (at->source != &self->sources[index] || !is_ok(at) || !at->history->last->has_out ||
                attempt_batch(at->history->last).count < 2)
                continue;
            uint32_t first = map_add(&users, attempt_owner(at->history->last, at->history->id), i);
            ids[0] = self->tasks.items[first].id;
            ids[1] = self->tasks.items[i].id;
            if (first != i)
                return true;
        }
    }
    return false;
}

size_t gather_left_out(const struct gather *self)
{
    size_t count = 0;
    for (size_t i = 0; i < self->entry_count; i++)
        count += !is_ok(&self->entries[i]);
    return count;
}
