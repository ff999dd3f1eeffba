/* summary: how a campaign stands, in words: at the end of a run, and for `status`. Counts come
 * first, then the failures by cause, and last what to type next. */
#pragma once

#include "report/view.h"

struct summary {
    const struct spec *spec;
    const struct tasklist *tasks; /* as listed for this call */
    /* Whether --only lets a task through: list_selects. The spec's shard is applied here. */
    bool (*selects)(const struct spec *spec, const struct task *task);
    struct ledger *ledger;
    size_t ended; /* tasks that this run brought to an end */
    double elapsed_s;
    const char *stopped; /* why it stopped early ("stopped by Ctrl-C"), or NULL */
    bool detached;       /* it left the rest to the scheduler */
};

void summary_add_run(struct strbuf *out, const struct summary *summary, bool colour);

/* Appends the text of `status`. */
void summary_add_status(struct strbuf *out, const struct views *views, bool colour);
