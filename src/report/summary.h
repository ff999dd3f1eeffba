/* summary: the end of a run. How it went, the failures by cause, and what to type next. */
#pragma once

#include "base/error.h"
#include "model/plan.h"

struct ledger;

struct summary {
    const struct spec *spec;      /* its shard and `only` pick this call's tasks out of `tasks` */
    const struct tasklist *tasks; /* as listed for this call */
    const struct ledger *ledger;
    const struct strvec *argv; /* this call's command line, from "snug" on */
    size_t ended;              /* tasks that this run brought to an end */
    double elapsed_s;
    const char *stopped; /* why it stopped early ("stopped by Ctrl-C"), or NULL */
};

void summary_print(const struct summary *summary, FILE *stream);
