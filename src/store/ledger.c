/* Opening a campaign, and reading its journals. */
#include "store/books.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "store/beneath.h"
#include "store/process.h"
#include "store/snapshot.h"

enum { MOST_WARNINGS = 20 };

struct ledger *ledger_in_memory(const char *name)
{
    struct ledger *ledger = xcalloc(1, sizeof *ledger);
    ledger->name = str_dup(name);
    ledger->books = xcalloc(1, sizeof *ledger->books);
    ledger->books->fd = -1;
    return ledger;
}

static void free_books(struct books *books)
{
    for (size_t i = 0; i < books->writer_count; i++)
        free(books->writers[i]->reading->running);
    for (size_t i = 0; i < books->page_count; i++)
        free(books->pages[i]);
    for (size_t i = 0; i < JOURNALS_CACHED; i++)
        if (books->journals[i].writer)
            close(books->journals[i].fd);
    fd_close(&books->fd);
    free(books->root);
    free(books->pages);
    free(books->writers);
    free(books->texts);
    map_free(&books->ids);
    map_free(&books->stems);
    map_free(&books->text_index);
    map_free(&books->names);
    lines_free(&books->lines);
    arena_free(&books->scratch);
    arena_free(&books->completed);
    arena_free(&books->arena);
    free(books);
}

void ledger_close(struct ledger *ledger)
{
    if (!ledger)
        return;
    free_books(ledger->books);
    for (size_t i = 0; i < ledger->warning_count; i++)
        error_clear(&ledger->warnings[i]);
    free(ledger->warnings);
    free(ledger->runners);
    free(ledger->submissions);
    free(ledger->packs);
    free(ledger->dir);
    free(ledger->name);
    free(ledger);
}

struct error *books_warning(struct ledger *ledger)
{
    if (ledger->warning_count == MOST_WARNINGS)
        return NULL;
    struct error *warning = ARRAY_PUSH(ledger->warnings, ledger->warning_count);
    if (ledger->warning_count == MOST_WARNINGS)
        error_note(warning, "any further damage is not listed");
    return warning;
}

bool books_open_root(struct ledger *ledger, bool create, struct error *err)
{
    struct books *books = ledger->books;
    if (books->fd >= 0 || !books->root)
        return true;
    if (create && !file_make_dirs(ledger->dir, err))
        return false;
    AUTO(fd_close) int dir = open(ledger->dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    books->fd = dir < 0 ? -1 : beneath_dir(dir, ledger->name, create);
    if (books->fd < 0 ? errno == ENOENT && !create : !create || beneath_sync(dir))
        return true;
    return beneath_error(err, create ? "create" : "read", books->root, NULL);
}

static char *journal_path(const struct writer *writer)
{
    return str_printf("journal/%s.jsonl", writer->reading->stem);
}

int books_open_journal(const struct ledger *ledger, const struct writer *writer)
{
    AUTO(str_free) char *path = journal_path(writer);
    return beneath_file(ledger->books->fd, path, O_RDONLY, 0);
}

static bool check_format(const struct ledger *ledger, const char *path, int64_t format,
                         struct error *err)
{
    if (format <= RECORD_FORMAT)
        return true;
    error_where(err, "%s/%s:1", ledger->books->root, path);
    error_note(err, "nothing was changed");
    error_hint(err, "use the newer snug that wrote it, or another run directory (-d)");
    return error_set(err, "the campaign '%s' is in format %" PRId64 ", and this snug reads only %d",
                     ledger->name, format, RECORD_FORMAT);
}

static void note_damage(struct ledger *ledger, struct writer *writer, const char *path,
                        const struct line *line, size_t number)
{
    struct reading *reading = writer->reading;
    const char *nul = line->damaged ? memchr(line->text, '\0', line->length) : NULL;
    if (nul && !reading->hole_line) {
        reading->hole_offset = line->offset + (nul - line->text);
        reading->hole_line_offset = line->offset;
        reading->hole_line = number;
    }
    struct error *warning = books_warning(ledger);
    if (!warning)
        return;
    error_write_what(warning, "a line of a journal is damaged, and is left out");
    error_where(warning, "%s/%s:%zu", ledger->books->root, path, number);
    error_note(warning, "the other records stand; a task whose end is lost runs again");
}

/* An NFS client can see NULs where data has yet to arrive. */
static void revisit_hole(struct reading *reading, int fd)
{
    char byte = '\0';
    if (!reading->hole_line || pread(fd, &byte, 1, reading->hole_offset) != 1 || !byte)
        return;
    reading->offset = reading->hole_line_offset;
    reading->line = reading->hole_line - 1;
    reading->hole_line = 0;
}

static bool fold_lines(struct ledger *ledger, struct writer *writer, const char *path,
                       struct lines *lines, struct error *err)
{
    struct event event;
    for (struct line line; lines_next(lines, &line);) {
        AUTO(arena_free) struct arena lists = {0};
        if (line.offset == 0 && !check_format(ledger, path, record_format(&line), err))
            return false;
        if (record_read(&line, &event, false, &lists))
            books_fold(ledger, writer, &event, line.offset);
        else
            note_damage(ledger, writer, path, &line, lines->number);
    }
    errno = lines->error;
    return !lines->error || beneath_error(err, "read", ledger->books->root, path);
}

static bool is_complete(const struct writer *writer)
{
    bool revoked = writer->origin.job && ((const struct pack *)writer)->revoked;
    return (writer->stopped || revoked) && !writer->reading->hole_line;
}

bool books_read(struct ledger *ledger, struct writer *writer, struct error *err)
{
    struct reading *reading = writer->reading;
    if (reading->ours || is_complete(writer) || ledger->books->fd < 0)
        return true;
    AUTO(str_free) char *path = journal_path(writer);
    AUTO(fd_close) int fd = books_open_journal(ledger, writer);
    if (fd < 0)
        return errno == ENOENT || beneath_error(err, "read", ledger->books->root, path);
    if (!reading->offset && !writer->origin.job)
        snapshot_fold(ledger, writer, fd);
    revisit_hole(reading, fd);
    AUTO(lines_free)
    struct lines lines = {.fd = fd, .offset = reading->offset, .number = reading->line};
    bool fine = fold_lines(ledger, writer, path, &lines, err);
    if (fine && lines.offset != reading->offset) {
        reading->offset = lines.offset;
        reading->line = lines.number;
        reading->grew_s = clock_now_s();
    }
    if (writer->origin.job) /* its name is taken, whatever has become of its header */
        ((struct pack *)writer)->begun = !((struct pack *)writer)->revoked;
    return fine;
}

static const char *read_number(const char *text, uint64_t *number)
{
    char *end = NULL;
    *number = *text >= '1' && *text <= '9' ? strtoull(text, &end, 10) : 0;
    return *number < UINT32_MAX ? end : NULL;
}

/* k in the high half and m in the low, or 0 for what is not a journal's name. */
static uint64_t parse_name(const char *name)
{
    uint64_t runner, job = 0;
    const char *rest = read_number(name, &runner);
    if (rest && *rest == '.' && !str_equal(rest, ".jsonl"))
        rest = read_number(rest + 1, &job);
    return str_equal(rest, ".jsonl") ? runner << 32 | job : 0;
}

static int compare_numbers(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

bool books_list(int campaign_fd, uint64_t **journals, size_t *count)
{
    AUTO(fd_close) int dir = beneath_dir(campaign_fd, "journal", false);
    AUTO(strvec_free) struct strvec names = {0};
    if (dir < 0 || !beneath_list(dir, &names))
        return errno == ENOENT;
    for (size_t i = 0; i < names.count; i++) {
        uint64_t numbers = parse_name(names.items[i]);
        if (numbers)
            *ARRAY_PUSH(*journals, *count) = numbers;
    }
    if (*count)
        qsort(*journals, *count, sizeof **journals, compare_numbers);
    return true;
}

bool ledger_refresh(struct ledger *ledger, struct error *err)
{
    AUTO(ptr_free) uint64_t *journals = NULL;
    size_t count = 0;
    if (!books_open_root(ledger, false, err))
        return false;
    if (!books_list(ledger->books->fd, &journals, &count))
        return beneath_error(err, "read", ledger->books->root, "journal");
    for (size_t i = 0; i < count; i++)
        if (!books_read(ledger, books_writer(ledger, journals[i] >> 32, (uint32_t)journals[i]),
                        err))
            return false;
    return true;
}

bool ledger_refresh_job(struct ledger *ledger, uint32_t runner, uint32_t job, struct error *err)
{
    return books_read(ledger, books_writer(ledger, runner, job), err);
}

bool books_peek(int campaign_fd, uint32_t runner, struct event *event, struct arena *arena)
{
    AUTO(str_free) char *path = str_printf("journal/%u.jsonl", runner);
    AUTO(fd_close) int fd = beneath_file(campaign_fd, path, O_RDONLY, 0);
    AUTO(lines_free) struct lines lines = {.fd = fd};
    struct line line;
    *event = (struct event){0};
    if (fd >= 0 && lines_next(&lines, &line)) {
        line.text = arena_dup(arena, line.text);
        if (!record_read(&line, event, false, arena) || event->kind != EVENT_HEADER)
            *event = (struct event){0};
    }
    return fd >= 0;
}

static struct ledger *open_empty(const char *dir, const char *name, struct error *err)
{
    if (!*name || strchr(name, '/') || str_equal(name, ".") || str_equal(name, "..")) {
        error_write_what(err, "'%s' cannot be the name of a campaign", name);
        error_hint(err, "a campaign's name is that of one folder in the run directory");
        return NULL;
    }
    AUTO(ledger_free) struct ledger *ledger = ledger_in_memory(name);
    ledger->dir = str_dup(dir);
    ledger->books->root = path_join(dir, name);
    ledger->books->self = process_self(&ledger->books->arena);
    return books_open_root(ledger, false, err) ? STEAL(ledger) : NULL;
}

struct ledger *ledger_open(const char *dir, const char *name, struct error *err)
{
    AUTO(ledger_free) struct ledger *ledger = open_empty(dir, name, err);
    if (!ledger || !ledger_refresh(ledger, err))
        return NULL;
    ledger_judge(ledger, NULL);
    return STEAL(ledger);
}

struct ledger *ledger_open_for_job(const char *dir, const char *name, uint32_t runner,
                                   struct error *err)
{
    AUTO(ledger_free) struct ledger *ledger = open_empty(dir, name, err);
    AUTO(arena_free) struct arena arena = {0};
    AUTO(str_free) char *path = str_printf("journal/%u.jsonl", runner);
    struct event event;
    if (!ledger)
        return NULL;
    if (!books_peek(ledger->books->fd, runner, &event, &arena)) {
        beneath_error(err, "read", ledger->books->root, path);
        error_hint(err, "put the run directory (-d) on a file system that the nodes share");
        return NULL;
    }
    if (event.kind != EVENT_HEADER) {
        error_write_what(err, "the header of '%s/%s' is damaged", ledger->books->root, path);
        return NULL;
    }
    if (!check_format(ledger, path, event.header.format, err))
        return NULL;
    books_fold(ledger, books_writer(ledger, runner, 0), &event, 0);
    return STEAL(ledger);
}
