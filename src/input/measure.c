#include "input/measure.h"

#include <errno.h>
#include <fts.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/emit.h"
#include "base/json.h"
#include "base/text.h"
#include "input/scan.h"
#include "os/atomic_file.h"
#include "os/file.h"

static const char *const kind_names[] = {
    [MEASURE_SIZE] = "size",         [MEASURE_LINES] = "lines", [MEASURE_RECORDS] = "records",
    [MEASURE_RESIDUES] = "residues", [MEASURE_COUNT] = "count", [MEASURE_DISK_SIZE] = "size",
};

struct wanted {
    enum measure_kind kind;
    const char *key; /* "lines", or "count:" and the pattern */
    struct scan_pattern *pattern;
};

struct measured_value {
    struct measured_value *next;
    const char *key, *problem;
    int64_t value;
};

struct file_version {
    int64_t size_bytes, mtime_ns;
};

struct measured_file {
    const char *path;
    struct file_version version;
    struct measured_value *readings;
    bool is_being_read, was_read;
};

struct measurer {
    const struct tasklist *tasks;
    struct map by_input;     /* the files whose input is not their id */
    struct map first_pieces; /* by input */
    char *spool_dir;
    pthread_mutex_t piece_lock; /* held while pieces are read, so that none is read twice */

    pthread_mutex_t lock; /* for all that follows */
    pthread_cond_t file_read;
    struct wanted *wanted;
    struct measured_file *entries;
    size_t wanted_count, entry_count;
    struct map by_path;
    struct arena arena;
    bool has_news;
};

struct measurer *measurer_new(const struct tasklist *tasks, const char *spool_dir)
{
    struct measurer *m = xcalloc(1, sizeof *m);
    m->tasks = tasks;
    pthread_mutex_init(&m->lock, NULL);
    m->spool_dir = str_dup(spool_dir);
    pthread_mutex_init(&m->piece_lock, NULL);
    pthread_cond_init(&m->file_read, NULL);
    for (size_t i = 0; tasks && i < tasks->count; i++)
        if (tasks->items[i].kind == TASK_FILE && tasks->items[i].input != tasks->items[i].id)
            map_add(&m->by_input, tasks->items[i].input, (uint32_t)i);
        else if (tasks->items[i].piece)
            map_add(&m->first_pieces, tasks->items[i].input, (uint32_t)i);
    return m;
}

void measurer_free(struct measurer **measurer)
{
    struct measurer *m = STEAL(*measurer);
    if (!m)
        return;
    for (size_t i = 0; i < m->wanted_count; i++)
        scan_pattern_free(m->wanted[i].pattern);
    free(m->wanted);
    free(m->entries);
    map_free(&m->by_input);
    map_free(&m->by_path);
    map_free(&m->first_pieces);
    free(m->spool_dir);
    pthread_mutex_destroy(&m->piece_lock);
    arena_free(&m->arena);
    pthread_mutex_destroy(&m->lock);
    pthread_cond_destroy(&m->file_read);
    free(m);
}

/* Returns the measure's key, or NULL on failure. */
static const char *want(struct measurer *m, struct measure what, struct error *err)
{
    bool has_pattern = what.kind == MEASURE_COUNT;
    for (const struct wanted *w = m->wanted; w && w < m->wanted + m->wanted_count; w++)
        if (w->kind == what.kind &&
            (!has_pattern || str_equal(strchr(w->key, ':') + 1, what.pattern)))
            return w->key;
    struct wanted added = {.kind = what.kind, .key = kind_names[what.kind]};
    if (has_pattern) {
        if (!(added.pattern = scan_pattern_new(what.pattern, err)))
            return NULL;
        AUTO(str_free) char *key = str_printf("count:%s", what.pattern);
        added.key = arena_dup(&m->arena, key);
    }
    *ARRAY_PUSH(m->wanted, m->wanted_count) = added;
    return added.key;
}

bool measurer_want(struct measurer *measurer, struct measure what, struct error *err)
{
    return want(measurer, what, err);
}

static uint32_t entry_for(struct measurer *m, const char *path)
{
    uint32_t position = map_get(&m->by_path, path);
    if (position != MAP_MISSING)
        return position;
    struct measured_file *entry = ARRAY_PUSH(m->entries, m->entry_count);
    entry->path = arena_dup(&m->arena, path);
    return map_add(&m->by_path, entry->path, (uint32_t)m->entry_count - 1);
}

static const struct measured_value *find_reading(const struct measured_file *entry, const char *key)
{
    const struct measured_value *reading = entry->readings;
    while (reading && !str_equal(reading->key, key))
        reading = reading->next;
    return reading;
}

static void add_reading(struct measurer *m, struct measured_file *entry,
                        struct measured_value reading)
{
    if (find_reading(entry, reading.key))
        return;
    reading.next = entry->readings;
    entry->readings = memcpy(arena_alloc(&m->arena, sizeof reading), &reading, sizeof reading);
}

/* What is read in place of the file that an entry names. */
struct piece_source {
    struct piece_reader *reader;
    const char *input;
    const struct piece *piece;
};

/* Called with the lock, which it lets go while it reads. Entries may move meanwhile. */
static void read_file(struct measurer *m, uint32_t position, const struct piece_source *source)
{
    size_t count = m->wanted_count;
    const char *path = m->entries[position].path;
    AUTO(ptr_free) struct scan_item *items = xcalloc(count, sizeof *items);
    for (size_t i = 0; i < count; i++)
        items[i] = (struct scan_item){.kind = m->wanted[i].kind, .pattern = m->wanted[i].pattern};
    m->entries[position].is_being_read = true;
    pthread_mutex_unlock(&m->lock);
    if (source)
        scan_piece(source->reader, source->input, source->piece, items, count);
    else
        scan_file(path, items, count);
    pthread_mutex_lock(&m->lock);

    struct measured_file *entry = &m->entries[position];
    for (size_t i = 0; i < count; i++) {
        add_reading(m, entry,
                    (struct measured_value){.key = m->wanted[i].key,
                                            .value = items[i].value,
                                            .problem = arena_dup(&m->arena, items[i].problem)});
        free(items[i].problem);
    }
    entry->is_being_read = false;
    entry->was_read = m->has_news = true;
    pthread_cond_broadcast(&m->file_read);
}

static const struct measured_value *recall_or_read(struct measurer *m, const char *path,
                                                   struct file_version version, const char *key,
                                                   const struct piece_source *source)
{
    uint32_t position = entry_for(m, path);
    while (m->entries[position].is_being_read)
        pthread_cond_wait(&m->file_read, &m->lock);
    struct measured_file *entry = &m->entries[position];
    if (entry->version.size_bytes != version.size_bytes ||
        entry->version.mtime_ns != version.mtime_ns)
        *entry = (struct measured_file){.path = entry->path, .version = version};
    if (!find_reading(entry, key))
        read_file(m, position, source);
    return find_reading(&m->entries[position], key);
}

static const struct task *listed_file(const struct measurer *m, const char *path)
{
    uint32_t position = map_get(&m->by_input, path);
    if (position == MAP_MISSING && m->tasks)
        position = map_get(&m->tasks->index, path);
    const struct task *task = position == MAP_MISSING ? NULL : &m->tasks->items[position];
    return task && !task->piece && task->size_bytes >= 0 && str_equal(task->input, path) ? task
                                                                                         : NULL;
}

static bool refuse(const char *path, struct measure what, const char *why, struct error *err)
{
    return error_set(err, "cannot take the %s of '%s': %s", kind_names[what.kind], path, why);
}

static bool add_up_directory(const char *path, double *bytes, struct error *err)
{
    AUTO(str_free) char *root = str_dup(path);
    FTS *tree = fts_open((char *[]){root, NULL}, FTS_LOGICAL | FTS_NOCHDIR, NULL);
    if (!tree)
        return error_errno(err, "cannot list '%s'", path);
    const FTSENT *node = NULL;
    for (*bytes = 0;
         (node = fts_read(tree)) && node->fts_info != FTS_DNR && node->fts_info != FTS_NS;)
        *bytes += node->fts_info == FTS_F ? (double)node->fts_statp->st_size : 0;
    if (node)
        refuse(node->fts_path, (struct measure){.kind = MEASURE_SIZE}, strerror(node->fts_errno),
               err);
    bool whole = !node;
    fts_close(tree);
    return whole;
}

static bool use_reading(const struct measured_value *reading, const char *path, struct measure what,
                        double *value, struct error *err)
{
    if (!reading)
        return false;
    *value = (double)reading->value;
    return !reading->problem || refuse(path, what, reading->problem, err);
}

static bool measure_file(struct measurer *m, const char *path, struct file_version version,
                         struct measure what, double *value, struct error *err)
{
    if (what.kind == MEASURE_DISK_SIZE || (what.kind == MEASURE_SIZE && !measure_unpacks(path))) {
        *value = (double)version.size_bytes;
        return true;
    }
    pthread_mutex_lock(&m->lock);
    const char *key = want(m, what, err);
    const struct measured_value *reading = key ? recall_or_read(m, path, version, key, NULL) : NULL;
    pthread_mutex_unlock(&m->lock);
    return use_reading(reading, path, what, value, err);
}

/* A piece is remembered under the name that it has in the spool, which stands for its content. */
static const struct measured_value *read_piece(struct measurer *m, struct piece_source source,
                                               const char *key)
{
    AUTO(str_free) char *name = piece_path_in_spool(m->spool_dir, source.piece->hash);
    return recall_or_read(m, name, (struct file_version){piece_bytes(source.piece), 0}, key,
                          &source);
}

/* Without the spool, a packed file's pieces are all read at once, in one pass. */
static const struct measured_value *count_in_piece(struct measurer *m, const char *input,
                                                   const struct piece *piece, const char *key)
{
    AUTO(piece_reader_free) struct piece_reader *reader = piece_reader_new(m->spool_dir);
    AUTO(str_free) char *name = piece_path_in_spool(m->spool_dir, piece->hash);
    uint32_t position = entry_for(m, name);
    if (piece->is_packed && !find_reading(&m->entries[position], key) && access(name, F_OK) != 0)
        for (size_t i = map_get(&m->first_pieces, input);
             m->tasks && i < m->tasks->count && str_equal(m->tasks->items[i].input, input); i++)
            read_piece(m, (struct piece_source){reader, input, m->tasks->items[i].piece}, key);
    return read_piece(m, (struct piece_source){reader, input, piece}, key);
}

static bool measure_piece(struct measurer *m, const char *path, struct measure what, double *value,
                          struct error *err)
{
    const struct piece *piece = what.piece;
    if (what.kind != MEASURE_COUNT) {
        *value = (double)(what.kind == MEASURE_LINES      ? piece->lines
                          : what.kind == MEASURE_RECORDS  ? piece->records
                          : what.kind == MEASURE_RESIDUES ? piece->residues
                                                          : piece_bytes(piece));
        return *value >= 0 || refuse(path, what, "it is neither FASTA nor FASTQ", err);
    }
    pthread_mutex_lock(&m->piece_lock);
    pthread_mutex_lock(&m->lock);
    const char *key = want(m, what, err);
    const struct measured_value *reading = key ? count_in_piece(m, path, piece, key) : NULL;
    pthread_mutex_unlock(&m->lock);
    pthread_mutex_unlock(&m->piece_lock);
    return use_reading(reading, path, what, value, err);
}

bool measurer_get(void *context, const char *path, struct measure what, double *value,
                  struct error *err)
{
    if (what.piece)
        return measure_piece(context, path, what, value, err);
    const struct task *task = listed_file(context, path);
    if (task)
        return measure_file(context, path, (struct file_version){task->size_bytes, task->mtime_ns},
                            what, value, err);
    struct stat st;
    if (stat(path, &st) != 0)
        return refuse(path, what, strerror(errno), err);
    if (S_ISDIR(st.st_mode) && measure_is_bytes(what.kind))
        return add_up_directory(path, value, err);
    if (!S_ISREG(st.st_mode))
        return refuse(path, what, "it is not a regular file", err);
    return measure_file(context, path, (struct file_version){st.st_size, task_mtime_ns(&st)}, what,
                        value, err);
}

static const char *lasting_key(struct measurer *m, const char *key)
{
    for (size_t i = 0; i < m->wanted_count; i++)
        if (str_equal(m->wanted[i].key, key))
            return m->wanted[i].key;
    return arena_dup(&m->arena, key);
}

/* Takes one line of the cache.
 * What this process has read itself is never replaced. */
static void load_entry(struct measurer *m, const struct json *line)
{
    AUTO(str_free) char *path = json_dup_bytes(json_get(line, "path"));
    if (!path)
        return;
    uint32_t position = entry_for(m, path);
    struct measured_file *entry = &m->entries[position];
    if (entry->was_read || entry->is_being_read)
        return;
    entry->version.size_bytes = json_int(json_get(line, "size"), -1);
    entry->version.mtime_ns = json_int(json_get(line, "mtime_ns"), 0);
    entry->readings = NULL;
    for (struct json_member member = {0}; json_next(json_get(line, "measures"), &member);) {
        AUTO(strbuf_free) struct strbuf key = {0};
        text_add_unescaped(&key, member.key, strlen(member.key));
        int64_t value = json_int(member.value, -1);
        if (value >= 0)
            add_reading(
                m, entry,
                (struct measured_value){.key = lasting_key(m, strbuf_text(&key)), .value = value});
    }
}

void measurer_load(struct measurer *measurer, const char *path)
{
    AUTO(stream_close) FILE *stream = file_open_own(path);
    AUTO(str_free) char *text = NULL;
    size_t capacity = 0;
    pthread_mutex_lock(&measurer->lock);
    while (stream && getline(&text, &capacity, stream) > 0) {
        AUTO(json_free) struct json *line = json_try_parse(text);
        if (line)
            load_entry(measurer, line);
    }
    pthread_mutex_unlock(&measurer->lock);
}

static void write_entry(FILE *stream, const struct measured_file *entry)
{
    AUTO(strbuf_free) struct strbuf line = {0};
    emit_object(&line, NULL);
    emit_string(&line, "path", entry->path);
    emit_int(&line, "size", entry->version.size_bytes);
    emit_int(&line, "mtime_ns", entry->version.mtime_ns);
    emit_object(&line, "measures");
    for (const struct measured_value *reading = entry->readings; reading; reading = reading->next)
        if (!reading->problem)
            emit_int(&line, reading->key, reading->value);
    fprintf(stream, "%s}}\n", line.data);
}

bool measurer_save(struct measurer *measurer, const char *path, struct error *err)
{
    if (!measurer->has_news)
        return true;
    measurer_load(measurer, path);
    AUTO(atomic_file_discard) struct atomic_file output = {0};
    if (!atomic_file_open(&output, path, err))
        return false;
    for (size_t i = 0; i < measurer->entry_count; i++)
        write_entry(output.stream, &measurer->entries[i]);
    measurer->has_news = !atomic_file_commit(&output, err);
    return !measurer->has_news;
}
