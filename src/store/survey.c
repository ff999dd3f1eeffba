/* Questions about a whole run directory or campaign. */
#include "store/books.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/show.h"
#include "store/beneath.h"

enum { MOST_SHARDS_LISTED = 1 << 22 };

struct campaign {
    const char *name;
    double first_s, last_s;
};

static double claimed_at_s(int campaign_fd, uint64_t journal)
{
    AUTO(arena_free) struct arena arena = {0};
    struct event header;
    books_peek(campaign_fd, (uint32_t)(journal >> 32), &header, &arena);
    return header.at_s;
}

/* One that cannot be read is listed, so that opening it says why. */
static bool find_campaign(int dir, struct campaign *campaign)
{
    AUTO(fd_close) int fd = beneath_dir(dir, campaign->name, false);
    AUTO(ptr_free) uint64_t *journals = NULL;
    size_t count = 0;
    if (fd < 0)
        return errno == EACCES && !str_equal(campaign->name, "lost+found");
    if (!books_list(fd, &journals, &count))
        return errno != ENOTDIR;
    if (count) {
        campaign->first_s = claimed_at_s(fd, journals[0]);
        campaign->last_s = claimed_at_s(fd, journals[count - 1]);
    }
    return count;
}

static int compare_campaigns(const void *a, const void *b)
{
    const struct campaign *first = a, *second = b;
    if (first->first_s != second->first_s)
        return first->first_s < second->first_s ? -1 : 1;
    return strcmp(first->name, second->name);
}

static bool has_journals(const char *dir, const char *name, size_t length)
{
    AUTO(str_free) char *path = str_printf("%s/%.*s/journal", dir, (int)length, name);
    struct stat found;
    return lstat(path, &found) == 0 && S_ISDIR(found.st_mode);
}

/* NAME.csv or NAME.KEY.csv, by its content too: the user may have a sales.jan.csv of their own. */
static bool is_table(const char *dir, const char *entry)
{
    static const char header[] = "id,status";
    char start[sizeof header] = "";
    const char *dot = entry;
    while ((dot = strchr(dot + 1, '.')) && !has_journals(dir, entry, (size_t)(dot - entry)))
        continue;
    AUTO(str_free) char *path = dot ? path_join(dir, entry) : NULL;
    AUTO(stream_close) FILE *file = path ? file_open_own(path) : NULL;
    return file && fgets(start, sizeof start, file) && str_equal(start, header);
}

bool ledger_owns(const char *dir, const char *entry)
{
    if (str_equal(entry, "run_status.csv") || str_equal(entry, "report.html") ||
        has_journals(dir, entry, strlen(entry)))
        return true;
    if (!str_ends(entry, ".json") && !str_ends(entry, ".jsonl"))
        return str_ends(entry, ".csv") && is_table(dir, entry);
    size_t stem = (size_t)(strrchr(entry, '.') - entry);
    AUTO(str_free) char *twin = str_printf("%.*s.csv", (int)stem, entry);
    return has_journals(dir, entry, stem) && is_table(dir, twin);
}

bool ledger_list(const char *dir, struct strvec *names, size_t *latest, struct error *err)
{
    AUTO(fd_close) int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO(strvec_free) struct strvec entries = {0};
    if (latest)
        *latest = 0;
    if (fd < 0 || !beneath_list(fd, &entries))
        return errno == ENOENT || beneath_error(err, "read", dir, NULL);
    AUTO(ptr_free) struct campaign *found = xcalloc(entries.count + 1, sizeof *found);
    size_t count = 0;
    for (size_t i = 0; i < entries.count; i++) {
        found[count] = (struct campaign){.name = entries.items[i]};
        count += find_campaign(fd, &found[count]);
    }
    qsort(found, count, sizeof *found, compare_campaigns);
    for (size_t i = 0; i < count; i++) {
        strvec_push(names, found[i].name);
        if (latest && found[i].last_s >= found[*latest].last_s)
            *latest = i;
    }
    return true;
}

uint64_t ledger_fingerprint(const char *dir, const char *name)
{
    AUTO(fd_close) int root = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO(str_free) char *path = path_join(name, "journal");
    AUTO(fd_close) int fd = beneath_dir(root, path, false);
    AUTO(strvec_free) struct strvec names = {0};
    uint64_t sum = 0;
    if (fd < 0 || !beneath_list(fd, &names))
        return 0;
    for (size_t i = 0; i < names.count; i++) {
        struct stat st;
        if (fstatat(fd, names.items[i], &st, AT_SYMLINK_NOFOLLOW) == 0)
            sum += XXH64(names.items[i], strlen(names.items[i]), (uint64_t)st.st_size);
    }
    return sum;
}

static void add_spending(struct spending *spent, const struct attempt *attempt)
{
    struct request held = attempt_held(attempt);
    double elapsed_s = attempt->usage.elapsed_s;
    if (elapsed_s < 0 && attempt->started_s > 0)
        elapsed_s = attempt->origin->heard_s - attempt->started_s;
    double hours = MAX(elapsed_s, 0) / 3600;
    spent->amount[BUDGET_CORE_HOURS] += hours * held.cpus;
    spent->amount[BUDGET_GIB_HOURS] += hours * (double)held.mem_bytes / GIB;
    spent->amount[BUDGET_GPU_HOURS] += hours * held.gpus;
    spent->amount[BUDGET_COST] += isnan(attempt->cost) ? 0 : attempt->cost;
}

struct spending ledger_spent(const struct ledger *ledger, struct shard shard)
{
    struct spending spent = {0};
    for (size_t i = 0; i < ledger->count; i++) {
        const struct history *history = ledger_at(ledger, i);
        if (!shard_holds(shard, history->id))
            continue;
        for (const struct attempt *attempt = history->last; attempt; attempt = attempt->previous)
            if (attempt->status != STATUS_RUNNING)
                add_spending(&spent, attempt);
    }
    return spent;
}

/* The way from one absolute directory to another, as text that is equal for equal ways. */
static char *way_between(const char *from, const char *to)
{
    AUTO(str_free) char *a = path_join(from, "");
    AUTO(str_free) char *b = path_join(to, "");
    size_t shared = 0, ups = 0;
    for (size_t i = 0; a[i] && a[i] == b[i]; i++)
        if (a[i] == '/')
            shared = i + 1;
    for (const char *at = a + shared; *at; at++)
        ups += *at == '/';
    return str_printf("%zu %s", ups, b + shared);
}

uint64_t books_cwd_mark(void)
{
    struct statx found;
    if (statx(AT_FDCWD, ".", 0, STATX_INO | STATX_BTIME, &found) != 0)
        return 0;
    bool dated = found.stx_mask & STATX_BTIME; /* an inode's number is used again */
    uint64_t parts[] = {found.stx_ino, dated ? (uint64_t)found.stx_btime.tv_sec : 0,
                        dated ? found.stx_btime.tv_nsec : 0};
    return XXH64(parts, sizeof parts, 0);
}

bool ledger_started_here(const struct ledger *ledger)
{
    const struct header *then = ledger->latest;
    if (!then || !then->cwd || !then->run_dir || !ledger->dir)
        return true;
    AUTO(str_free) char *cwd = realpath(".", NULL);
    AUTO(str_free) char *run_dir = realpath(ledger->dir, NULL);
    if (!cwd || !run_dir || str_equal(cwd, then->cwd))
        return cwd && run_dir;
    if (then->cwd_mark && then->cwd_mark == books_cwd_mark())
        return true;
    /* From a sibling folder, "../snug-run" is the same way to a run directory that stayed put. */
    AUTO(str_free) char *old_way = way_between(then->cwd, then->run_dir);
    AUTO(str_free) char *new_way = way_between(cwd, run_dir);
    return !str_equal(run_dir, then->run_dir) && str_equal(old_way, new_way) &&
           (old_way[0] == '0' || str_equal(path_base(cwd), path_base(then->cwd)));
}

uint32_t *ledger_missing_shards(const struct ledger *ledger, size_t *count)
{
    uint32_t shards = ledger->latest ? ledger->latest->shard.count : 0, *missing = NULL;
    *count = 0;
    if (shards <= 1 || shards > MOST_SHARDS_LISTED)
        return NULL;
    AUTO(ptr_free) bool *ran = xcalloc(shards, sizeof *ran);
    for (size_t i = 0; i < ledger->runner_count; i++) {
        const struct header *header = ledger->runners[i]->header;
        if (header && header->shard.count == shards && header->shard.index < shards)
            ran[header->shard.index] = true;
    }
    for (uint32_t index = 0; index < shards; index++)
        if (!ran[index])
            *ARRAY_PUSH(missing, *count) = index;
    return missing;
}
