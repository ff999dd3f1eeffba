#include "host/mem_usage.h"

#include <fcntl.h>
#include <linux/kcmp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/show.h"
#include "host/tmpfs.h"
#include "os/file.h"

/* Code that a process too brief to be looked at is taken to have had. */
#define UNSEEN_CODE_BYTES (8 * MIB)
/* How far a high-water mark may pass what its page faults explain before it is doubted. */
#define UNEXPLAINED_BYTES (32 * MIB)
/* Exact counting walks page tables, at some 14 ms a GiB. It gets one part in so many of the time.
 */
enum { RATION_NEAR_LIMIT = 4, RATION_FOR_PEAK = 20, MAX_BACKOFF_DOUBLINGS = 5 };

struct mem_usage {
    int64_t use_bytes, max_use_bytes;
    int64_t high_bytes;               /* the best figure from high-water marks */
    int64_t code_bytes, mapped_bytes; /* the most of one process */
    bool is_changing, saw_children;
    bool may_be_low; /* use_bytes is a lower bound, and a later update will count exactly */

    /* The last exact count of a tree that shares pages, and how things stood then. */
    struct exact_count {
        int64_t bytes, sum_bytes, faults;
        uint64_t changes;
        double done_s, cost_s;
        int repeats; /* in a row, that found nothing new */
    } exact;

    struct tmpfs *tmpfs;
    int64_t huge_faults; /* the host's count of huge-page faults, when last read */
    bool saw_huge_pages;
};

static int64_t read_huge_faults(void)
{
    AUTO(strbuf_free) struct strbuf text = {0};
    AUTO(error_clear) struct error absent = {0};
    file_read("/proc/vmstat", &text, MIB, &absent);
    return proc_field(strbuf_text(&text), "thp_fault_alloc", 0);
}

struct mem_usage *mem_usage_open(void)
{
    struct mem_usage *self = xmalloc(sizeof *self);
    *self = (struct mem_usage){.tmpfs = tmpfs_open(), .huge_faults = read_huge_faults()};
    return self;
}

void mem_usage_close(struct mem_usage *self)
{
    tmpfs_close(self->tmpfs);
    free(self);
}

void mem_usage_begin(struct mem_usage *self, bool used_worker)
{
    *self = (struct mem_usage){.tmpfs = self->tmpfs, .huge_faults = self->huge_faults};
    tmpfs_begin(self->tmpfs, used_worker);
}

void mem_usage_add_scratch(struct mem_usage *self, const char *scratch)
{
    tmpfs_add_scratch(self->tmpfs, scratch);
}

static bool huge_pages_were_used(struct mem_usage *self)
{
    if (!self->saw_huge_pages) {
        int64_t before = self->huge_faults;
        self->huge_faults = read_huge_faults();
        self->saw_huge_pages = self->huge_faults != before;
    }
    return self->saw_huge_pages;
}

/* Raises the peak to a high-water mark, as far as page faults explain it. Touching a page takes a
 * fault, while one fault maps many pages of a file. So a mark far above the faults was a file that
 * came and went between looks, unless the pages were huge ones. */
static void add_high_mark(struct mem_usage *self, int64_t bytes, int64_t faults)
{
    if (bytes <= self->high_bytes)
        return;
    int64_t explained = faults * getpagesize() + self->code_bytes;
    if (faults && bytes > explained + UNEXPLAINED_BYTES && !huge_pages_were_used(self))
        bytes = MAX(explained - bytes / 16, 0);
    self->high_bytes = MAX(self->high_bytes, bytes);
}

void mem_usage_set(struct mem_usage *self, const struct tree *tree, int64_t use_bytes)
{
    self->is_changing = use_bytes > self->use_bytes + MIB / 4;
    self->saw_children |= tree_task_count(tree) > 1;
    self->use_bytes = use_bytes;
    self->max_use_bytes = MAX(self->max_use_bytes, use_bytes);
    for (size_t i = 0; i < tree_count(tree); i++) {
        const struct tree_member *member = tree_at(tree, i);
        self->is_changing |= member->is_mapping && member->runnable_looks;
        self->code_bytes = MAX(self->code_bytes, member->code_bytes);
        self->mapped_bytes = MAX(self->mapped_bytes, member->mapped_bytes);
        add_high_mark(self, member->high_bytes - member->max_mapped_bytes, member->stat.faults);
    }
}

void mem_usage_note_reached(struct mem_usage *self, int64_t bytes)
{
    self->max_use_bytes = MAX(self->max_use_bytes, bytes);
}

void mem_usage_add_final(struct mem_usage *self, const struct tree *tree, int64_t peak_bytes)
{
    /* Of a process that was still mapping a file, we cannot say how much to take off. */
    if (!tree_reaped(tree).left_while_mapping)
        add_high_mark(self, tree_reaped(tree).high_bytes - self->mapped_bytes,
                      tree_reaped(tree).faults);
    self->high_bytes = MAX(self->high_bytes, peak_bytes);
}

/* Whether the child is between vfork and exec, when it shows its parent's memory as its own. */
static bool borrows_memory(const struct tree *tree, const struct tree_member *child)
{
    long order = syscall(SYS_kcmp, child->pid, child->stat.parent, KCMP_VM, 0, 0);
    for (size_t i = 0; order < 0 && i < tree_count(tree); i++) {
        const struct tree_member *parent = tree_at(tree, i);
        if (parent->pid == child->stat.parent)
            return (parent->stat.state == 'D' || parent->stat.threads > 1) &&
                   parent->stat.virtual_bytes == child->stat.virtual_bytes &&
                   parent->stat.resident_bytes == child->stat.resident_bytes;
    }
    return order == 0;
}

/* Its touched memory, with each page divided among those that share it. */
static int64_t share_of(const struct tree_member *member)
{
    char text[PROC_TEXT_BYTES];
    if (!proc_read(member->live_thread, "smaps_rollup", text))
        return member->touched_bytes;
    int64_t all = proc_field(text, "Pss", 0), swapped = proc_field(text, "SwapPss", 0);
    /* Before Linux 5.3 the file pages are not given apart, so the most they can be comes off. */
    int64_t file = proc_field(text, "Pss_File", member->code_bytes + member->mapped_bytes);
    return MAX(all - file, 0) + swapped;
}

static bool has_shrunk(const struct tree_member *member)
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
    for (size_t i = 0; i < tree_count(tree); i++)
        if (tree_at(tree, i)->touched_bytes && !borrows_memory(tree, tree_at(tree, i)))
            total += share_of(tree_at(tree, i));
    for (size_t i = 0; i < tree_count(tree); i++)
        if (has_shrunk(tree_at(tree, i)))
            return -1;
    return total;
}

struct sums {
    int64_t bytes, largest_bytes, faults;
};

static struct sums add_up(const struct tree *tree)
{
    struct sums sums = {0};
    for (size_t i = 0; i < tree_count(tree); i++) {
        sums.bytes += tree_at(tree, i)->touched_bytes;
        sums.largest_bytes = MAX(sums.largest_bytes, tree_at(tree, i)->touched_bytes);
        sums.faults += tree_at(tree, i)->stat.faults;
    }
    return sums;
}

/* Since the last exact count, use can have risen only by growth, or by faults that copy a page. */
static int64_t max_possible(const struct exact_count *exact, const struct tree *tree,
                            struct sums sums)
{
    if (!exact->bytes || exact->changes != tree_changes(tree))
        return sums.bytes;
    int64_t grown = MAX(sums.bytes - exact->sum_bytes, 0);
    return MIN(sums.bytes, exact->bytes + grown + (sums.faults - exact->faults) * getpagesize());
}

static void recount(struct exact_count *exact, const struct tree *tree, struct sums sums)
{
    double before_s = clock_read_s(CLOCK_THREAD_CPUTIME_ID);
    int64_t bytes = count_exactly(tree);
    exact->cost_s = clock_read_s(CLOCK_THREAD_CPUTIME_ID) - before_s;
    exact->done_s = clock_now_s();
    if (bytes < 0)
        return;
    bool nothing_new = bytes < exact->bytes + MIB && sums.bytes < exact->sum_bytes + MIB;
    exact->repeats = nothing_new ? MIN(exact->repeats + 1, MAX_BACKOFF_DOUBLINGS) : 0;
    exact->bytes = bytes;
    exact->sum_bytes = sums.bytes;
    exact->faults = sums.faults;
    exact->changes = tree_changes(tree);
}

/* The use of a tree whose sum may count pages twice. It errs low, and says so with may_be_low. */
static int64_t shared_use(struct mem_usage *self, const struct tree *tree, struct sums sums,
                          int64_t limit_bytes, double now_s)
{
    struct exact_count *exact = &self->exact;
    int64_t possible = max_possible(exact, tree, sums);
    bool near_limit = limit_bytes && possible > limit_bytes;
    self->may_be_low = near_limit || possible > self->max_use_bytes + possible / 32;
    int ration = near_limit ? RATION_NEAR_LIMIT : RATION_FOR_PEAK;
    if (sums.bytes < exact->sum_bytes + MIB)
        ration <<= exact->repeats;
    if (self->may_be_low && now_s >= exact->done_s + exact->cost_s * ration) {
        recount(exact, tree, sums);
        self->may_be_low = exact->changes != tree_changes(tree) || exact->faults != sums.faults;
    }
    int64_t shrunk = MAX(exact->sum_bytes - sums.bytes, 0);
    return MAX(sums.largest_bytes, exact->bytes - shrunk);
}

static int64_t process_use(struct mem_usage *self, const struct tree *tree, int64_t limit_bytes,
                           double now_s)
{
    struct sums sums = add_up(tree);
    bool over = limit_bytes && sums.bytes > limit_bytes;
    /* A shell around one program shares too little to matter, except at the limit. */
    int64_t negligible = over ? 0 : 2 * MIB + sums.bytes / 50;
    self->may_be_low = false;
    if (tree_task_count(tree) == 1) /* a fork shows all that its waiting parent has */
        return sums.largest_bytes;
    if (sums.bytes - sums.largest_bytes <= negligible)
        return sums.bytes;
    return shared_use(self, tree, sums, limit_bytes, now_s);
}

void mem_usage_update(struct mem_usage *self, const struct tree *tree, int64_t limit_bytes,
                      double now_s)
{
    int64_t room_bytes = limit_bytes ? limit_bytes - add_up(tree).bytes : INT64_MAX;
    int64_t in_files = tmpfs_unmapped_bytes(self->tmpfs, tree, room_bytes, now_s);
    int64_t left_bytes = limit_bytes ? MAX(limit_bytes - in_files, 1) : 0;
    mem_usage_set(self, tree, in_files + process_use(self, tree, left_bytes, now_s));
    self->is_changing |= self->may_be_low && !self->exact.repeats;
}

bool mem_usage_note_idle(struct mem_usage *self, double now_s)
{
    self->is_changing = false;
    return self->may_be_low || tmpfs_is_due(self->tmpfs, now_s);
}

struct mem_figures mem_usage_figures(const struct mem_usage *self)
{
    int64_t code_bytes = MAX(self->code_bytes, UNSEEN_CODE_BYTES);
    return (struct mem_figures){
        .use_bytes = self->use_bytes,
        .peak_bytes = MAX(self->max_use_bytes, self->high_bytes),
        .touched_peak_bytes = MAX(self->max_use_bytes, self->high_bytes - code_bytes),
        .mapped_bytes = self->mapped_bytes,
        .is_changing = self->is_changing,
        .saw_children = self->saw_children,
    };
}
