/* stale: the one rule for whether an attempt's outcome is current. It is a pure function of what
 * was recorded and what is seen now; plan/currency.h does the looking. */
#pragma once

#include "model/deps.h"

/* Who is known to write a file, from all the campaign's attempts. */
enum file_writer { WRITER_UNKNOWN, TASKS_CREATED_IT, TASKS_EDIT_IT };

struct observed_file {
    const struct dependency *dep;
    enum file_state state;
    enum file_writer writer;
    bool is_shared;       /* by several tasks */
    bool is_edited_value; /* a cell or value names it, and tasks edit such files but create none */
    bool is_rewritten_by_tasks; /* they write it again as it was, as `sed -i` may */
};

struct stale_case {
    struct observed_file *files;
    size_t count;
    bool succeeded;
    bool check_stands;   /* the --check that it was held to is today's, and was not just run */
    bool edits, appends; /* as in struct tracking */
    bool row_changed, piece_changed, members_changed;
    bool result_moved;        /* its earlier stage's is now that of another batch */
    const char *other_input;  /* what its id stands for now, if the attempt had another input */
    bool lacks_record;        /* its dependencies cannot be read */
    const char *result_fault; /* how its result is lost or fails a check, or NULL */
    const char *upstream;     /* why its earlier stage is not ok, or NULL */
    bool upstream_withdrawn;
};

struct staleness {
    enum currency currency;
    char *detail;     /* NULL if it is current; the caller frees it */
    const char *word; /* with STALE_DURING: what to give --writes, if the task made the change */
};

struct staleness stale_judge(const struct stale_case *task);
/* Whether a file counts at all: what tasks write is no dependency. */
bool stale_depends_on(const struct observed_file *file);
/* Whether it did, and tasks are not known to be the cause. */
bool stale_changed_while_running(const struct observed_file *file);

/* Results that a shared change made stale are redone unasked only while that is cheap. */
enum { STALE_CHEAP_CORE_S = 600 };

struct redo_cost {
    size_t count;
    double core_s;
    bool needs_gpu;
};

struct attempt;
void redo_cost_add(struct redo_cost *cost, const struct attempt *attempt);
/* `cost` is that of all the campaign's tasks that stale_is_by_cost. */
bool stale_is_redone_unasked(enum currency currency, const struct redo_cost *cost);

static inline bool stale_is_by_cost(enum currency currency)
{
    return currency == STALE_RESULT || currency == STALE_SHARED;
}
