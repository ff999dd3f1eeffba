#include "host/gauge.h"

#include <fcntl.h>
#include <linux/kcmp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/show.h"

/* Code that a process too brief to be looked at is taken to have had. */
#define UNSEEN_CODE_BYTES (8 * MIB)
/* How far a high-water mark may pass what its page faults explain before it is doubted. */
#define UNEXPLAINED_BYTES (32 * MIB)
/* Exact counting walks page tables, at some 14 ms a GiB. It gets one part in so many of the time.
 */
enum { RATION_NEAR_LIMIT = 4, RATION_FOR_PEAK = 20, MOST_BACKOFF_DOUBLINGS = 5 };

static int64_t read_huge_faults(void)
{
    AUTO(strbuf_free) struct strbuf text = {0};
    AUTO(error_clear) struct error absent = {0};
    file_read("/proc/vmstat", &text, MIB, &absent);
    return proc_field(strbuf_text(&text), "thp_fault_alloc", 0);
}

void gauge_open(struct gauge *gauge)
{
    *gauge = (struct gauge){.tmpfs = tmpfs_open(), .huge_faults = read_huge_faults()};
}

void gauge_close(struct gauge *gauge)
{
    tmpfs_close(gauge->tmpfs);
}

void gauge_begin(struct gauge *gauge)
{
    *gauge = (struct gauge){.tmpfs = gauge->tmpfs, .huge_faults = gauge->huge_faults};
}

static bool huge_pages_were_used(struct gauge *gauge)
{
    if (!gauge->saw_huge_pages) {
        int64_t before = gauge->huge_faults;
        gauge->huge_faults = read_huge_faults();
        gauge->saw_huge_pages = gauge->huge_faults != before;
    }
    return gauge->saw_huge_pages;
}

/* Touching a page takes a fault, while one fault maps many pages of a file. So a mark far above
 * the faults was a file that came and went between looks, unless the pages were huge ones. */
static void add_high_mark(struct gauge *gauge, int64_t bytes, int64_t faults)
{
    if (bytes <= gauge->high_bytes)
        return;
    int64_t explained = faults * getpagesize() + gauge->code_bytes;
    if (faults && bytes > explained + UNEXPLAINED_BYTES && !huge_pages_were_used(gauge))
        bytes = MAX(explained - bytes / 16, 0);
    gauge->high_bytes = MAX(gauge->high_bytes, bytes);
}

void gauge_set(struct gauge *gauge, const struct tree *tree, int64_t use_bytes)
{
    gauge->is_changing = use_bytes > gauge->use_bytes + MIB / 4;
    gauge->saw_children |= tree_task_count(tree) > 1;
    gauge->use_bytes = use_bytes;
    gauge->most_use_bytes = MAX(gauge->most_use_bytes, use_bytes);
    for (size_t i = 0; i < tree->count; i++) {
        const struct member *member = &tree->members[i];
        gauge->is_changing |= member->is_mapping && member->runnable_looks;
        gauge->code_bytes = MAX(gauge->code_bytes, member->code_bytes);
        gauge->mapped_bytes = MAX(gauge->mapped_bytes, member->mapped_bytes);
        add_high_mark(gauge, member->high_bytes - member->most_mapped_bytes, member->stat.faults);
    }
}

void gauge_add_reaped(struct gauge *gauge, const struct tree *tree)
{
    /* Of a process that was still mapping a file, we cannot say how much to take off. */
    if (!tree->left_while_mapping)
        add_high_mark(gauge, tree->reaped_high_bytes - gauge->mapped_bytes, tree->reaped_faults);
}

/* Between vfork and exec, a child shows all of its parent's memory as its own. */
static bool borrows_memory(const struct tree *tree, const struct member *child)
{
    long order = syscall(SYS_kcmp, child->pid, child->stat.parent, KCMP_VM, 0, 0);
    for (size_t i = 0; order < 0 && i < tree->count; i++) {
        const struct member *parent = &tree->members[i];
        if (parent->pid == child->stat.parent)
            return (parent->stat.state == 'D' || parent->stat.threads > 1) &&
                   parent->stat.virtual_bytes == child->stat.virtual_bytes &&
                   parent->stat.resident_bytes == child->stat.resident_bytes;
    }
    return order == 0;
}

/* Its touched memory, with each page divided among those that share it. */
static int64_t share_of(const struct member *member)
{
    char text[PROC_TEXT_BYTES];
    if (!proc_read(member->live_thread, "smaps_rollup", text))
        return member->touched_bytes;
    int64_t all = proc_field(text, "Pss", 0), swapped = proc_field(text, "SwapPss", 0);
    /* Before Linux 5.3 the file pages are not given apart, so the most they can be comes off. */
    int64_t file = proc_field(text, "Pss_File", member->code_bytes + member->mapped_bytes);
    return MAX(all - file, 0) + swapped;
}

static bool has_shrunk(const struct member *member)
{
    struct proc_stat now;
    return member->touched_bytes > MIB &&
           (!proc_stat(member->live_thread, &now) ||
            now.resident_bytes < member->stat.resident_bytes - member->stat.resident_bytes / 32);
}

/* Negative if a process let go of memory meanwhile: its share may then be counted twice. */
static int64_t count_exactly(const struct tree *tree)
{
    int64_t total = 0;
    for (size_t i = 0; i < tree->count; i++)
        if (tree->members[i].touched_bytes && !borrows_memory(tree, &tree->members[i]))
            total += share_of(&tree->members[i]);
    for (size_t i = 0; i < tree->count; i++)
        if (has_shrunk(&tree->members[i]))
            return -1;
    return total;
}

struct sums {
    int64_t bytes, largest_bytes, faults;
};

static struct sums add_up(const struct tree *tree)
{
    struct sums sums = {0};
    for (size_t i = 0; i < tree->count; i++) {
        sums.bytes += tree->members[i].touched_bytes;
        sums.largest_bytes = MAX(sums.largest_bytes, tree->members[i].touched_bytes);
        sums.faults += tree->members[i].stat.faults;
    }
    return sums;
}

/* Since the last exact count, use can have risen only by growth, or by faults that copy a page. */
static int64_t most_possible(const struct exact *exact, const struct tree *tree, struct sums sums)
{
    if (!exact->bytes || exact->changes != tree->changes)
        return sums.bytes;
    int64_t grown = MAX(sums.bytes - exact->sum_bytes, 0);
    return MIN(sums.bytes, exact->bytes + grown + (sums.faults - exact->faults) * getpagesize());
}

static void recount(struct exact *exact, const struct tree *tree, struct sums sums)
{
    double before_s = clock_read_s(CLOCK_THREAD_CPUTIME_ID);
    int64_t bytes = count_exactly(tree);
    exact->cost_s = clock_read_s(CLOCK_THREAD_CPUTIME_ID) - before_s;
    exact->done_s = clock_now_s();
    if (bytes < 0)
        return;
    bool nothing_new = bytes < exact->bytes + MIB && sums.bytes < exact->sum_bytes + MIB;
    exact->repeats = nothing_new ? MIN(exact->repeats + 1, MOST_BACKOFF_DOUBLINGS) : 0;
    exact->bytes = bytes;
    exact->sum_bytes = sums.bytes;
    exact->faults = sums.faults;
    exact->changes = tree->changes;
}

/* The use of a tree whose sum may count pages twice. It errs low, and says so with has_doubt. */
static int64_t shared_use(struct gauge *gauge, const struct tree *tree, struct sums sums,
                          int64_t limit_bytes, double now_s)
{
    struct exact *exact = &gauge->exact;
    int64_t possible = most_possible(exact, tree, sums);
    bool near_limit = limit_bytes && possible > limit_bytes;
    gauge->has_doubt = near_limit || possible > gauge->most_use_bytes + possible / 32;
    int ration = near_limit ? RATION_NEAR_LIMIT : RATION_FOR_PEAK;
    if (sums.bytes < exact->sum_bytes + MIB)
        ration <<= exact->repeats;
    if (gauge->has_doubt && now_s >= exact->done_s + exact->cost_s * ration) {
        recount(exact, tree, sums);
        gauge->has_doubt = exact->changes != tree->changes || exact->faults != sums.faults;
    }
    int64_t shrunk = MAX(exact->sum_bytes - sums.bytes, 0);
    return MAX(sums.largest_bytes, exact->bytes - shrunk);
}

static int64_t process_use(struct gauge *gauge, const struct tree *tree, int64_t limit_bytes,
                           double now_s)
{
    struct sums sums = add_up(tree);
    bool over = limit_bytes && sums.bytes > limit_bytes;
    /* A shell around one program shares too little to matter, except at the limit. */
    int64_t negligible = over ? 0 : 2 * MIB + sums.bytes / 50;
    gauge->has_doubt = false;
    if (tree_task_count(tree) == 1) /* a fork shows all that its waiting parent has */
        return sums.largest_bytes;
    if (sums.bytes - sums.largest_bytes <= negligible)
        return sums.bytes;
    return shared_use(gauge, tree, sums, limit_bytes, now_s);
}

void gauge_update(struct gauge *gauge, const struct tree *tree, int64_t limit_bytes, double now_s)
{
    int64_t room_bytes = limit_bytes ? limit_bytes - add_up(tree).bytes : INT64_MAX;
    int64_t in_files = tmpfs_unmapped_bytes(gauge->tmpfs, tree, room_bytes, now_s);
    int64_t left_bytes = limit_bytes ? MAX(limit_bytes - in_files, 1) : 0;
    gauge_set(gauge, tree, in_files + process_use(gauge, tree, left_bytes, now_s));
    gauge->is_changing |= gauge->has_doubt && !gauge->exact.repeats;
}

bool gauge_is_due(const struct gauge *gauge, double now_s)
{
    return gauge->has_doubt || tmpfs_is_due(gauge->tmpfs, now_s);
}

int64_t gauge_peak_bytes(const struct gauge *gauge)
{
    return MAX(gauge->most_use_bytes, gauge->high_bytes);
}

int64_t gauge_touched_peak_bytes(const struct gauge *gauge)
{
    return MAX(gauge->most_use_bytes,
               gauge->high_bytes - MAX(gauge->code_bytes, UNSEEN_CODE_BYTES));
}
