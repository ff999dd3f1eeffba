#include "policy/halt.h"

#include "base/compare.h"
#include "base/show.h"
#include "policy/cause.h"

struct halt halt_open(const struct spec *spec, bool proven)
{
    return (struct halt){.limit = spec->halt, .cleared = proven || spec->halt != 0};
}

/* Whether the first tasks to start have all failed in one way. The first to end would mislead,
 * since failures are often quicker than successes. */
static bool first_tasks_failed_alike(struct halt *halt, const struct halt_ending *ending)
{
    if (ending->status == STATUS_OK)
        halt->cleared = true;
    if (halt->cleared || !ending->is_among_first)
        return false;
    uint64_t key = cause_key(ending->status, ending->detail, ending->id);
    halt->cleared = !status_is_failure(ending->status) || (halt->key && key != halt->key);
    halt->key = key;
    return !halt->cleared && ++halt->alike == HALT_FIRST_TASKS;
}

bool halt_note(struct halt *halt, const struct halt_ending *ending, struct error *why)
{
    bool failed = status_is_failure(ending->status);
    halt->failures += failed;
    if (first_tasks_failed_alike(halt, ending))
        error_write_what(why, "stopped: the first %d tasks all failed in the same way",
                         HALT_FIRST_TASKS);
    else if (failed && halt->failures == halt->limit)
        error_write_what(why, "stopped after %s failure%s, as --halt asks",
                         show_count(halt->limit).text, plural(halt->limit));
    else
        return false;
    error_note(why, "'%s': %s%s%s", ending->id, status_name(ending->status),
               ending->detail ? ": " : "", ending->detail ? ending->detail : "");
    bool ran_out = ending->status == STATUS_OUT_OF_MEMORY || ending->status == STATUS_TIMEOUT;
    error_hint(why, "%s, or add --halt never to go on in spite of failures",
               ran_out ? "raise the request or its cap"
                       : "fix the cause, then 'snug resume --retry-failed'");
    return true;
}

struct sized_position {
    int64_t size;
    size_t position;
};

static int by_size(const void *left, const void *right)
{
    const struct sized_position *a = left, *b = right;
    if (a->size != b->size)
        return a->size < b->size ? -1 : 1;
    return COMPARE(a->position, b->position);
}

size_t halt_pick_canaries(const int64_t *sizes, size_t count, size_t wanted, size_t *picked)
{
    wanted = MIN(wanted, count);
    if (!wanted)
        return 0;
    AUTO(ptr_free) struct sized_position *ranked = xcalloc(count, sizeof(*ranked));
    for (size_t i = 0; i < count; i++)
        ranked[i] = (struct sized_position){sizes[i], i};
    qsort(ranked, count, sizeof(*ranked), by_size);
    if (wanted == 1) { /* the largest is the likeliest to fail */
        picked[0] = ranked[ranked[0].size == ranked[count - 1].size ? 0 : count - 1].position;
        return 1;
    }
    for (size_t i = 0; i < wanted; i++)
        picked[i] = ranked[i * (count - 1) / (wanted - 1)].position;
    return wanted;
}
