#include "input/cuts.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/emit.h"
#include "base/json.h"
#include "base/show.h"
#include "os/atomic_file.h"
#include "os/fingerprint.h"

struct known_cut {
    char *input;
    char *version; /* of the file and the options; NULL if the file was too new to tell */
    struct cut cut;
};

struct cuts {
    char *cache_path, *work_dir;
    struct fingerprinter *fingerprinter;
    struct known_cut *items;
    size_t count;
    struct map by_input;
    bool has_news;
};

/* The entry for that input, emptied. */
static struct known_cut *fresh_entry(struct cuts *cuts, const char *input)
{
    uint32_t at = map_get(&cuts->by_input, input);
    if (at >= cuts->count) {
        char *key = ARRAY_PUSH(cuts->items, cuts->count)->input = str_dup(input);
        at = (uint32_t)cuts->count - 1;
        map_add(&cuts->by_input, key, at);
    }
    struct known_cut *known = &cuts->items[at];
    free(known->version);
    free(known->cut.pieces);
    *known = (struct known_cut){.input = known->input};
    return known;
}

/* A line of the cache has what the file's pieces share, and then a list of numbers for each. */
static void write_entry(FILE *stream, const struct known_cut *known)
{
    const struct piece *first = known->cut.pieces;
    AUTO(strbuf_free) struct strbuf line = {0};
    emit_object(&line, NULL);
    emit_string(&line, "input", known->input);
    emit_string(&line, "version", known->version);
    emit_int(&line, "header", first->header_bytes);
    emit_bool(&line, "packed", first->is_packed);
    emit_list(&line, "pieces");
    fputs(line.data, stream);
    for (const struct piece *piece = first; piece < first + known->cut.count; piece++)
        fprintf(stream, "%s[%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64 ",\"%" PRIx64 "\"]",
                piece == first ? "" : ",", piece->length, piece->records, piece->lines,
                piece->residues, piece->hash);
    fputs("]}\n", stream);
}

static void load_entry(struct cuts *cuts, const struct json *line)
{
    AUTO(str_free) char *input = json_dup_bytes(json_get(line, "input"));
    const struct json *list = json_get(line, "pieces");
    struct piece piece = {.header_bytes = json_int(json_get(line, "header"), -1),
                          .is_packed = json_is_true(json_get(line, "packed"))};
    if (!input || !json_count(list) || piece.header_bytes < 0)
        return;
    struct known_cut *known = fresh_entry(cuts, input);
    piece.offset = piece.header_bytes;
    for (size_t i = 0; i < json_count(list); i++, piece.offset += piece.length) {
        const struct json *numbers = json_at(list, i);
        piece.number++;
        piece.length = json_int(json_at(numbers, 0), -1);
        piece.records = json_int(json_at(numbers, 1), 0);
        piece.lines = json_int(json_at(numbers, 2), 0);
        piece.residues = json_int(json_at(numbers, 3), -1);
        piece.hash = strtoull(json_string(json_at(numbers, 4)) ?: "", NULL, 16);
        if (piece.length < 0 || piece.length > INT64_MAX - piece.offset || !piece.hash)
            return;
        *ARRAY_PUSH(known->cut.pieces, known->cut.count) = piece;
    }
    known->version = json_dup_bytes(json_get(line, "version"));
}

struct cuts *cuts_open(const char *cache_path, const char *work_dir)
{
    struct cuts *cuts = xmalloc(sizeof *cuts);
    *cuts = (struct cuts){str_dup(cache_path), str_dup(work_dir),
                          .fingerprinter = fingerprinter_new(work_dir, cache_path, true)};
    AUTO(stream_close) FILE *stream = file_open_own(cache_path);
    AUTO(str_free) char *text = NULL;
    size_t capacity = 0;
    while (stream && getline(&text, &capacity, stream) > 0) {
        AUTO(json_free) struct json *line = json_try_parse(text);
        if (line)
            load_entry(cuts, line);
    }
    return cuts;
}

void cuts_close(struct cuts *cuts)
{
    if (!cuts)
        return;
    for (size_t i = 0; i < cuts->count; i++) {
        free(cuts->items[i].input);
        free(cuts->items[i].version);
        free(cuts->items[i].cut.pieces);
    }
    free(cuts->items);
    map_free(&cuts->by_input);
    fingerprinter_free(cuts->fingerprinter);
    free(cuts->cache_path);
    free(cuts->work_dir);
    free(cuts);
}

void cuts_save(struct cuts *cuts)
{
    AUTO(error_clear) struct error ignored = {0};
    AUTO(atomic_file_discard) struct atomic_file file = {0};
    if (!cuts->has_news || !atomic_file_open(&file, cuts->cache_path, &ignored))
        return;
    for (size_t i = 0; i < cuts->count; i++)
        if (cuts->items[i].version)
            write_entry(file.stream, &cuts->items[i]);
    cuts->has_news = !atomic_file_commit(&file, &ignored);
}

static bool check_is_file(const char *path, struct error *err)
{
    struct stat st;
    if (stat(path, &st) == 0 && S_ISREG(st.st_mode))
        return true;
    error_hint(err, "--chunk cuts regular files; save a pipe's data to one, and name that");
    return error_set(err, "%s", access(path, F_OK) ? strerror(errno) : "it is not a regular file");
}

const struct cut *cuts_get(struct cuts *cuts, const char *input,
                           const struct cutter_options *options, struct error *err)
{
    struct fingerprint file =
        fingerprint_peek(cuts->fingerprinter, &(struct dependency){input, ROLE_INPUT, .slot = 1});
    AUTO(str_free)
    char *version = str_printf("%" PRIx64 " %" PRId64 " %" PRId64 " %s", file.mark,
                               options->size.records, options->size.bytes, options->columns ?: "");
    uint32_t at = map_get(&cuts->by_input, input);
    if (at < cuts->count && str_equal(cuts->items[at].version, version)) {
        struct cut *cut = &cuts->items[at].cut;
        for (size_t i = 0; i < cut->count; i++)
            cut->pieces[i].cut_by = options->size;
        return cut;
    }
    AUTO(str_free) char *path = path_join(cuts->work_dir, input);
    struct known_cut *known = fresh_entry(cuts, input);
    if (!check_is_file(path, err) || !cutter_cut(path, options, &known->cut, err)) {
        AUTO(str_free) char *why = STEAL(err->what);
        error_write_what(err, "cannot cut '%.200s' into pieces: %s", input, why);
        return NULL;
    }
    known->version = file.mark ? STEAL(version) : NULL;
    cuts->has_news = true;
    return &known->cut;
}

static bool add_pieces(const struct task *whole, const struct cut *cut, struct tasklist *tasks,
                       struct error *err)
{
    if (tasks->count + cut->count > CUTTER_MAX_PIECES)
        return error_set(err, "--chunk would make more than the limit of %s tasks",
                         show_count(CUTTER_MAX_PIECES).text);
    for (const struct piece *piece = cut->pieces; piece < cut->pieces + cut->count; piece++) {
        AUTO(str_free) char *id = str_printf("%s#%06u", whole->id, piece->number);
        struct task task = *whole;
        task.id = id;
        task.kind = TASK_PIECE;
        task.piece = piece;
        task.size_bytes = piece_bytes(piece);
        task.mtime_ns = 0;
        tasklist_add(tasks, &task);
    }
    return true;
}

bool cuts_apply(struct cuts *cuts, const struct cutter_options *options, struct tasklist *tasks,
                struct error *err)
{
    AUTO(tasklist_free) struct tasklist whole = *tasks;
    *tasks = (struct tasklist){0};
    strvec_extend(&tasks->columns, &whole.columns);
    for (const struct task *task = whole.items; task < whole.items + whole.count; task++) {
        if (!task->input) {
            error_hint(err,
                       "to cut a table into groups of rows, name it as an input, not by --table");
            return error_set(err, "--chunk cuts input files, but these tasks are rows");
        }
        const struct cut *cut = cuts_get(cuts, task->input, options, err);
        if (!cut || !add_pieces(task, cut, tasks, err))
            return false;
    }
    return true;
}
