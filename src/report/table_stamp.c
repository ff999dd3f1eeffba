#include "report/table_stamp.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "os/atomic_file.h"
#include "os/file.h"
#include "report/table_path.h"
#include "version.h"

enum { MAX_BYTES = 4096 };
static const char suffix[] = "/merged";

static uint64_t mix(uint64_t hash, const char *text)
{
    return text ? XXH3_64bits_withSeed(text, strlen(text), hash) : hash + 1;
}

static uint64_t digest_of_history(const struct history *history)
{
    const struct attempt *last = history->last;
    uint32_t facts[] = {history->status,
                        history->redo_after,
                        last ? last->n : 0,
                        last ? last->origin->run_number : 0,
                        last ? last->origin->job : 0,
                        last && last->unended};
    uint64_t hash = mix(mix(0, history->id), history->note);
    if (history->decision)
        hash = mix(mix(hash, history->decision->reason), history->decision->flag);
    return XXH3_64bits_withSeed(facts, sizeof facts, hash);
}

struct table_stamp table_stamp_of(const struct ledger *ledger, const struct strvec *campaigns)
{
    struct table_stamp stamp = {
        .own = mix(mix(0, SNUG_VERSION),
                   ledger_latest(ledger) ? ledger_latest(ledger)->settings : NULL)};
    const char *list = NULL;
    for (size_t i = 0; i < ledger_run_count(ledger); i++) {
        const struct header *header = ledger_run_at(ledger, i)->header;
        if (header && !str_equal(header->tasks, list))
            stamp.own = mix(stamp.own, list = header->tasks);
    }
    for (size_t i = 0; i < ledger_count(ledger); i++)
        stamp.own += digest_of_history(ledger_at(ledger, i));
    for (size_t i = 0; i < campaigns->count; i++)
        if (!str_equal(campaigns->items[i], ledger_name(ledger)))
            stamp.others += mix(rundir_journals_hash(ledger_dir(ledger), campaigns->items[i]),
                                campaigns->items[i]);
    return stamp;
}

/* Takes the path. */
static void add_file(struct strbuf *text, char *path)
{
    struct stat st = {0};
    lstat(path, &st);
    strbuf_printf(text, " %jd %jd.%09ld", (intmax_t)st.st_size, (intmax_t)st.st_mtim.tv_sec,
                  st.st_mtim.tv_nsec);
    free(path);
}

/* A line for the results, then one for run_status.csv. */
static char *text_of(const struct ledger *ledger, struct table_stamp stamp)
{
    struct strbuf text = {0};
    strbuf_printf(&text, "%016" PRIx64, stamp.own);
    add_file(&text, table_path(ledger, ".csv"));
    add_file(&text, table_path(ledger, ".json"));
    add_file(&text, table_path(ledger, ".jsonl"));
    strbuf_printf(&text, "\n%016" PRIx64, stamp.others);
    add_file(&text, path_join(ledger_dir(ledger), "run_status.csv"));
    strbuf_putc(&text, '\n');
    return strbuf_take(&text);
}

struct freshness table_stamp_check(const struct ledger *ledger, struct table_stamp stamp)
{
    AUTO(str_free) char *path = table_path(ledger, suffix);
    AUTO(fd_close) int fd = file_open_regular(AT_FDCWD, path, O_RDONLY, 0);
    AUTO(strbuf_free) struct strbuf stored = {0};
    if (fd < 0 || !fd_read_all(fd, &stored, MAX_BYTES) || !stored.length)
        return (struct freshness){0};
    AUTO(str_free) char *text = text_of(ledger, stamp);
    return (struct freshness){.results = strncmp(stored.data, text, strcspn(text, "\n") + 1) == 0,
                              .run_status = str_equal(stored.data, text)};
}

void table_stamp_write(const struct ledger *ledger, struct table_stamp stamp)
{
    AUTO(str_free) char *path = table_path(ledger, suffix);
    AUTO(str_free) char *text = text_of(ledger, stamp);
    AUTO(error_clear) struct error ignored = {0};
    AUTO(atomic_file_discard) struct atomic_file output = {0};
    if (atomic_file_open(&output, path, &ignored) && fputs(text, output.stream) != EOF)
        atomic_file_commit(&output, &ignored);
}
