#include "plan/known_files.h"

#include "plan/currency.h"

enum { MAX_SAMPLED_TASKS = 5000, MAX_KNOWN = 1000, WORTH_SHARING_BYTES = 1 << 16 };

struct file_gatherer {
    struct known_files *known;
    struct fingerprinter *fingerprinter;
    struct map added, seen;
};

static void add(struct file_gatherer *self, struct dependency dep, int64_t min_bytes)
{
    struct known_files *known = self->known;
    if (known->list.count == MAX_KNOWN || map_get(&self->added, dep.path) != MAP_MISSING)
        return;
    dep = (struct dependency){arena_dup(&known->arena, dep.path), .role = dep.role};
    map_add(&self->added, dep.path, 0);
    if (fingerprint_peek(self->fingerprinter, &dep).size_bytes < min_bytes)
        return;
    dep.print = fingerprint_take(self->fingerprinter, &dep, NULL);
    *ARRAY_PUSH(known->list.items, known->list.count) = dep;
}

/* Adds the large files that several tasks name, such as a reference in a column. A sample of the
 * tasks shows those that matter. */
static void add_named_by_several(struct file_gatherer *self, const struct plan *plan)
{
    const struct worklist *work = &plan->work;
    AUTO(arena_free) struct arena arena = {0};
    for (size_t i = 0; i < work->count; i += 1 + work->count / MAX_SAMPLED_TASKS) {
        const struct task *task = &plan->def->tasks.items[work->items[i].task];
        AUTO(pairs_free) struct pairs names = {0};
        AUTO(attempt_paths_free) struct attempt_paths paths = {0};
        job_def_names(plan->def, task, &work->items[i].request, NULL, &names);
        named_files_of(plan->def->named_files, &(struct template_values){task, .names = &names},
                       &paths);
        for (const struct dependency *dep = paths.reads.items;
             dep < paths.reads.items + paths.reads.count; dep++)
            if (dep->slot && map_add(&self->seen, arena_dup(&arena, dep->path), (uint32_t)i) != i)
                add(self, *dep, WORTH_SHARING_BYTES);
    }
    map_free(&self->seen);
}

/* Readers list the table again unless it is as recorded here, so this must be the state that the
 * tasks came from. A later round of a detached run has the tasks of the round before. */
static void add_table(struct file_gatherer *self, const struct plan *plan)
{
    struct dependency table = {.path = plan->def->spec->table};
    struct dep_list *known = &self->known->list;
    const struct header *before = plan->orders ? ledger_latest(plan->ledger) : NULL;
    for (size_t i = 0; before && i < before->known_files.count; i++) {
        table.print = before->known_files.items[i].print;
        if (str_equal(before->known_files.items[i].path, table.path))
            *ARRAY_PUSH(known->items, known->count) = table;
    }
    if ((double)fingerprint_peek(self->fingerprinter, &table).ctime_ns / 1e9 < plan->def->listed_s)
        add(self, table, 0);
}

void known_files_take(const struct plan *plan, struct fingerprinter *fingerprinter,
                      struct known_files *known)
{
    const struct spec *spec = plan->def->spec;
    AUTO(attempt_paths_free) struct attempt_paths paths = {0};
    struct file_gatherer self = {known, .fingerprinter = fingerprinter};
    if (plan->def->tasks.count)
        named_files_of(plan->def->named_files,
                       &(struct template_values){.task = plan->def->tasks.items}, &paths);
    for (const struct dependency *dep = paths.reads.items;
         dep < paths.reads.items + paths.reads.count; dep++)
        if (!dep->slot && !named_files_is_log(dep))
            add(&self, *dep, 0);
    if (spec->table && !str_starts(spec->table, "/dev/"))
        add_table(&self, plan);
    if (spec->on != ON_LOCAL || spec->shard.count > 1)
        add_named_by_several(&self, plan);
    map_free(&self.added);
}

void known_files_free(struct known_files *known)
{
    free(known->list.items);
    arena_free(&known->arena);
}
