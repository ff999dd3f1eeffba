#include "plan/writes.h"

#include <math.h>
#include <xxhash.h>

#include "base/arena.h"
#include "base/map.h"

/* The attempts that did one kind of thing to their file. */
struct sightings {
    uint64_t first_path; /* a hash */
    size_t count;
    bool two_paths;
    double first_end_s, last_start_s;
};

/* What attempts did to the files that one word of the command gave them. */
struct slot_evidence {
    uint32_t slot;
    bool left_alone, arriving, created, is_value;
    struct sightings written;
    struct sightings rewritten; /* those, and the ones that wrote the same content again */
    struct sightings grown;
};

struct path_evidence {
    const struct history *user;
    bool shared, created, created_as_input, added_to;
    bool left_alone;            /* by a success, if every task names it */
    struct sightings rewritten; /* with the same content */
    uint64_t *left;             /* the hashes that attempts which wrote to it left it with */
    size_t left_count;
};

struct writes {
    struct slot_evidence *slots;
    size_t slot_count;
    struct path_evidence *paths;
    size_t path_count;
    struct map index;
    struct arena arena;
};

struct writes *writes_new(void)
{
    return xcalloc(1, sizeof(struct writes));
}

void writes_free(struct writes **writes)
{
    for (size_t i = 0; i < (*writes)->path_count; i++)
        free((*writes)->paths[i].left);
    free((*writes)->slots);
    free((*writes)->paths);
    map_free(&(*writes)->index);
    arena_free(&(*writes)->arena);
    free(*writes);
}

static struct path_evidence *find_path(const struct writes *writes, const char *path)
{
    uint32_t at = map_get(&writes->index, path);
    return at == MAP_MISSING ? NULL : &writes->paths[at];
}

static struct slot_evidence *find_slot(const struct writes *writes, uint32_t slot)
{
    for (size_t i = 0; i < writes->slot_count; i++)
        if (writes->slots[i].slot == slot)
            return &writes->slots[i];
    return NULL;
}

void writes_watch(struct writes *writes, const char *path)
{
    if (find_path(writes, path))
        return;
    map_add(&writes->index, arena_dup(&writes->arena, path), (uint32_t)writes->path_count);
    ARRAY_PUSH(writes->paths, writes->path_count);
}

static void add_sighting(struct sightings *seen, const struct attempt *attempt, const char *path)
{
    uint64_t hash = XXH3_64bits(path, strlen(path)) | 1;
    double end_s = attempt->started_s + attempt->usage.elapsed_s;
    seen->first_end_s = seen->first_path ? fmin(seen->first_end_s, end_s) : end_s;
    seen->last_start_s = fmax(seen->last_start_s, attempt->started_s);
    seen->two_paths |= seen->first_path && seen->first_path != hash;
    seen->first_path = seen->first_path ?: hash;
    seen->count++;
}

static void add_to_slot(struct writes *writes, const struct attempt *attempt,
                        const struct dependency *dep)
{
    struct slot_evidence *slot = find_slot(writes, dep->slot);
    if (!slot)
        *(slot = ARRAY_PUSH(writes->slots, writes->slot_count)) =
            (struct slot_evidence){.slot = dep->slot};
    slot->left_alone |= dep->change == DURING_NOTHING && attempt->status == STATUS_OK;
    slot->arriving |= dep->change == DURING_ARRIVING;
    slot->created |= dep->change == DURING_CREATED;
    slot->is_value |= dep->role == ROLE_NAMED && dep_is_value(dep);
    bool wrote = dep->change == DURING_CHANGED || dep->change == DURING_CREATED ||
                 dep->change == DURING_ADDED;
    if (wrote)
        add_sighting(&slot->written, attempt, dep->path);
    if (wrote || dep->change == DURING_TOUCHED || dep->change == DURING_REWRITTEN)
        add_sighting(&slot->rewritten, attempt, dep->path);
    if (dep->change == DURING_GROWN)
        add_sighting(&slot->grown, attempt, dep->path);
}

void writes_add(struct writes *writes, const struct history *history, const struct attempt *attempt,
                const struct dep_list *files)
{
    for (const struct dependency *dep = files->items; dep < files->items + files->count; dep++) {
        struct path_evidence *path = find_path(writes, dep->path);
        if (dep->slot && dep->role != ROLE_INDEX)
            add_to_slot(writes, attempt, dep);
        if (!path)
            continue;
        path->shared |= path->user && path->user != history;
        path->user = history;
        path->created |= dep->change == DURING_CREATED;
        path->created_as_input |= dep->change == DURING_CREATED && dep_is_input(dep);
        path->added_to |= dep->change == DURING_ADDED;
        if (dep->change == DURING_REWRITTEN)
            add_sighting(&path->rewritten, attempt, dep->path);
        if (dep->change > DURING_TOUCHED && attempt == history->last &&
            (dep_is_input(dep) || dep->role == ROLE_STAGE))
            *ARRAY_PUSH(path->left, path->left_count) = dep->print.hash;
    }
}

void writes_add_left_alone(struct writes *writes, const struct dep_list *shared)
{
    for (size_t i = 0; i < shared->count; i++) {
        struct path_evidence *path = find_path(writes, shared->items[i].path);
        if (path)
            path->left_alone = true;
    }
}

static bool one_followed_another(const struct sightings *seen)
{
    return seen->first_end_s <= seen->last_start_s + 0.001;
}

/* Files that are being copied in grow, or are written anew, too. But they do so together, and also
 * outside their attempts. */
static bool came_in_turn(const struct sightings *seen)
{
    return seen->two_paths && one_followed_another(seen);
}

static enum file_writer writer_of(const struct writes *writes, const struct dependency *dep)
{
    const struct path_evidence *path = find_path(writes, dep->path);
    const struct slot_evidence *slot = dep->slot ? find_slot(writes, dep->slot) : NULL;
    if (dep->change == DURING_EDITED)
        return TASKS_EDIT_IT;
    if (path && (dep_is_input(dep) ? path->created_as_input : path->created))
        return TASKS_CREATED_IT;
    if (dep->role == ROLE_STAGE && dep->change == DURING_ADDED)
        return TASKS_CREATED_IT;
    if (!slot || slot->left_alone || dep->role == ROLE_INDEX || dep->change == DURING_ARRIVING)
        return WRITER_UNKNOWN;
    if (dep->role == ROLE_INPUT_DIR && path && path->added_to)
        return TASKS_CREATED_IT;
    bool by_tasks = !slot->arriving && (slot->written.two_paths || came_in_turn(&slot->grown) ||
                                        (dep_is_input(dep) && came_in_turn(&slot->rewritten)));
    return by_tasks ? TASKS_EDIT_IT : WRITER_UNKNOWN;
}

void writes_explain(const struct writes *writes, struct observed_file *file)
{
    const struct path_evidence *path = find_path(writes, file->dep->path);
    file->writer = writer_of(writes, file->dep);
    file->is_shared = !file->dep->slot || (path && path->shared);
    const struct slot_evidence *slot = find_slot(writes, file->dep->slot);
    file->is_edited_value = file->writer == TASKS_EDIT_IT && file->dep->role == ROLE_NAMED &&
                            !file->is_shared && slot && slot->is_value && !slot->created;
    file->is_rewritten_by_tasks = slot ? !slot->left_alone && slot->rewritten.two_paths
                                       : path && !path->left_alone && path->rewritten.count > 1 &&
                                             one_followed_another(&path->rewritten);
}

bool writes_left(const struct writes *writes, const char *path, uint64_t hash)
{
    const struct path_evidence *evidence = find_path(writes, path);
    for (size_t i = 0; evidence && i < evidence->left_count; i++)
        if (evidence->left[i] == hash)
            return true;
    return false;
}
