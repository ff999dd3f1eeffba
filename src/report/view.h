/* view: one campaign, opened for reading, and where each of its tasks stands. */
#pragma once

#include "base/json.h"
#include "store/ledger.h"

struct view {
    struct ledger *ledger;
    struct tasklist tasks; /* every task that any run was given, in input order */
    bool is_loaded, borrows_tasks;
    double judge_at_s; /* when to look again whether its results are current */
    enum collect collect;
    char *collect_columns; /* or NULL */
    bool result_is_stdout; /* not a file or a worker's answer */
};

/* Several campaigns of one run directory, in the order in which they first ran. */
struct views {
    struct view *items;
    size_t count;
    struct ledger *lent; /* if set, a ledger that is open already, and need not be read again */
    const struct tasklist *lent_tasks; /* if set, the list that one of its runs was given */
    struct job_liveness jobs; /* if it has an `ask`, that is asked about jobs now and then */
    double asked_s;
};

/* Refreshes the campaigns that are open, and opens the others that `names` has.
 * Close the views whether or not this succeeds. */
bool views_catch_up(struct views *views, const char *dir, const struct strvec *names,
                    struct error *err);
void views_close(struct views *views); /* for AUTO */

/* What a table says of one task. Strings are borrowed, and NULL where there is nothing to say. */
struct task_view {
    const char *id;
    const struct history *history;   /* NULL if nothing is recorded */
    const struct attempt *last;      /* NULL if it has none that still counts */
    const struct decision *decision; /* what follows, or NULL */
    enum status status;
    const char *detail, *analysis_errors;
};

struct task_view task_view_of(const struct ledger *ledger, const char *id);
/* Appends what follows for the task, in words; nothing if it is done or simply waits its turn. */
void task_view_add_next(struct strbuf *out, const struct task_view *task_view);
/* Its attempts, oldest first, superseded ones too. The caller frees the array. */
const struct attempt **task_view_attempts(const struct task_view *task_view, size_t *count);
/* Appends the last lines of one of an attempt's streams, at most `most`, safe on a terminal. */
void task_view_log_lines(struct ledger *ledger, const struct task_view *task_view,
                         const struct attempt *attempt, enum stream_kind which, size_t most,
                         struct strvec *lines);

static inline struct task_view view_task(const struct view *view, size_t index)
{
    return task_view_of(view->ledger, view->tasks.items[index].id);
}

bool view_has_collected(const struct ledger *ledger); /* some run of it had --collect */
/* The options that a run was given, under their YAML keys, or NULL. The caller frees them. */
struct json *view_settings_of(const struct header *header);
/* One of a ledger's warnings as one line, with its place. The caller frees it. */
char *view_warning_text(const struct error *warning);

/* Who works on a campaign now. */
struct activity {
    size_t runs, jobs;           /* that are not known to be over */
    const struct writer *newest; /* of those runs, or NULL */
    double silent_s;             /* since any of them was heard, if none is known to live; else 0 */
    bool live;                   /* there are some, and they have not been silent for long */
};

struct activity view_activity(const struct ledger *ledger);
/* Among the ledger's jobs from that position on. A backstop's spare elements are not counted. */
size_t view_count_open_jobs(const struct ledger *ledger, size_t from);

/* It ran out of something that a request can give more of. */
static inline bool task_view_ran_short(const struct task_view *task_view)
{
    enum status status = task_view->status;
    return status == STATUS_OUT_OF_MEMORY || status == STATUS_OUT_OF_VRAM ||
           status == STATUS_TIMEOUT;
}
/* Of the last run's N shards, those that never ran. The caller frees the array. */
uint32_t *view_missing_shards(const struct ledger *ledger, size_t *count);
