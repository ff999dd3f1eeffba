#include "agent/checkpoint_sources.h"

#include "base/map.h"
#include "store/results.h"

/* What an entry of the list is. It is kept as the entry's `change`. */
#define SOURCE_FILE DURING_NOTHING
#define SOURCE_MAY_BE_OUTPUT DURING_CHANGED /* in a directory, and it changed the last time */
#define SOURCE_DIR_AT_FIRST DURING_UNKNOWN
#define SOURCE_DIR_AS_LEFT DURING_ADDED /* an attempt that was killed has none */

struct checkpoint_sources {
    struct fingerprinter *fingerprinter;
    const struct attempt_paths *paths;
    struct dep_list list;
    struct dep_list unchanged; /* the earlier attempt's entries that can be handed on */
    bool has_earlier;
    struct arena arena;
};

struct checkpoint_sources *checkpoint_sources_new(struct fingerprinter *fingerprinter,
                                                  const struct attempt_paths *paths)
{
    struct checkpoint_sources *self = xmalloc(sizeof *self);
    *self = (struct checkpoint_sources){fingerprinter, .paths = paths};
    return self;
}

void checkpoint_sources_free(struct checkpoint_sources *self)
{
    if (!self)
        return;
    free(self->list.items);
    free(self->unchanged.items);
    arena_free(&self->arena);
    free(self);
}

static void add_entry(struct dep_list *list, struct dependency dep, enum dep_change kind)
{
    dep.change = kind;
    dep.word = NULL;
    *ARRAY_PUSH(list->items, list->count) = dep;
}

/* A file that changes in two attempts in a row is the task's own output. */
bool checkpoint_sources_hold(struct checkpoint_sources *self, const struct place *earlier)
{
    struct dep_list then;
    bool holds = results_read_sources(earlier, &then, &self->arena);
    self->has_earlier = then.count > 0;
    for (size_t i = 0; i < then.count; i++) {
        const struct dependency *entry = &then.items[i];
        if (entry->change == SOURCE_DIR_AT_FIRST)
            add_entry(&self->unchanged, *entry, SOURCE_DIR_AT_FIRST);
        else if (fingerprint_compare(self->fingerprinter, entry) > FILE_MISSING)
            holds &= entry->change == SOURCE_MAY_BE_OUTPUT;
        else if (entry->change != SOURCE_DIR_AS_LEFT)
            add_entry(&self->unchanged, *entry, SOURCE_FILE);
    }
    return holds;
}

static bool may_be_written_in(const struct dependency *dep)
{
    return dep->role == ROLE_INPUT_DIR || (dep->role == ROLE_STAGE && dep->change == DURING_EDITED);
}

static void add_directory(struct checkpoint_sources *self, const struct dependency *dir,
                          const struct map *unchanged)
{
    struct dep_list files = {0};
    fingerprint_list_files(self->fingerprinter, dir, &files, &self->arena);
    add_entry(&self->list, *dir, SOURCE_DIR_AT_FIRST);
    for (const struct dependency *file = files.items; file < files.items + files.count; file++) {
        bool has_changed = self->has_earlier && map_get(unchanged, file->path) == MAP_MISSING;
        if (!attempt_paths_writes(self->paths, file->path) && !str_ends(file->path, ".log"))
            add_entry(&self->list, *file, has_changed ? SOURCE_MAY_BE_OUTPUT : SOURCE_FILE);
    }
    free(files.items);
}

/* A declared file counts even while it is missing, and from the attempt that first declares it. */
bool checkpoint_sources_begin(struct checkpoint_sources *self, const struct place *place,
                              bool resumes, struct error *err)
{
    const struct dep_list *reads = &self->paths->reads;
    bool hands_on = resumes && self->has_earlier;
    AUTO(map_free) struct map unchanged = {0};
    for (size_t i = 0; i < self->unchanged.count; i++) {
        map_add(&unchanged, self->unchanged.items[i].path, 0);
        if (hands_on)
            add_entry(&self->list, self->unchanged.items[i], self->unchanged.items[i].change);
    }
    for (const struct dependency *dep = reads->items; dep < reads->items + reads->count; dep++) {
        bool is_declared = dep->role == ROLE_DECLARED;
        if (hands_on ? !is_declared || map_get(&unchanged, dep->path) != MAP_MISSING
                     : !is_declared && dep->print.size_bytes < 0)
            continue;
        if (may_be_written_in(dep))
            add_directory(self, dep, &unchanged);
        else if (dep->role != ROLE_CHECK && !named_files_is_log(dep))
            add_entry(&self->list, *dep, SOURCE_FILE);
    }
    return results_write_sources(place, &self->list, err);
}

/* Whether the attempt may have read other contents than the entry has. */
static bool was_changed(struct checkpoint_sources *self, const struct dependency *entry,
                        const struct dependency *left)
{
    if (str_equal(entry->path, left->path))
        return entry->change == SOURCE_FILE;
    if (!str_starts(entry->path, left->path))
        return false;
    enum file_state state = fingerprint_compare(self->fingerprinter, entry);
    return state > FILE_MISSING ||
           (state == FILE_TOUCHED && entry->print.mark && left->change == DURING_REWRITTEN);
}

static const struct dependency *find_first_state(const struct checkpoint_sources *self,
                                                 const char *path)
{
    for (size_t i = 0; i < self->list.count; i++)
        if (self->list.items[i].change == SOURCE_DIR_AT_FIRST &&
            str_equal(self->list.items[i].path, path))
            return &self->list.items[i];
    return NULL;
}

/* A file that changed is recorded as missing, so that it differs even once it is put back. A list
 * that is only half written holds for no checkpoint. */
void checkpoint_sources_end(struct checkpoint_sources *self, const struct place *place,
                            const struct dep_list *own)
{
    bool has_news = false;
    for (const struct dependency *left = own->items; left < own->items + own->count; left++) {
        for (size_t i = 0; dep_changed_meanwhile(left) && i < self->list.count; i++) {
            if (was_changed(self, &self->list.items[i], left)) {
                self->list.items[i].print = (struct fingerprint){.size_bytes = -1};
                has_news = true;
            }
        }
        if (left->role == ROLE_INPUT_DIR && find_first_state(self, left->path)) {
            add_entry(&self->list, *left, SOURCE_DIR_AS_LEFT);
            has_news = true;
        }
    }
    AUTO(error_clear) struct error ignored = {0};
    if (has_news)
        results_write_sources(place, &self->list, &ignored);
}

bool checkpoint_sources_differed(const struct checkpoint_sources *self,
                                 const struct dependency *dir)
{
    const struct dependency *first =
        dir->role == ROLE_INPUT_DIR ? find_first_state(self, dir->path) : NULL;
    return first && first->print.hash != dir->print.hash;
}
