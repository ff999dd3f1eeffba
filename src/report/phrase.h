/* phrase: wording that the terminal and the page share. */
#pragma once

#include "base/show.h"
#include "report/totals.h"

struct shown phrase_count(size_t count, const char *noun); /* 1 task, 1,200 tasks */
struct shown phrase_number(double value); /* about three digits: 0.25, 12.5, 1,200 */
/* `amount` as in struct spending: 12.5 core-hours, 40 GiB-seconds, a cost of 3.20. */
struct shown phrase_spending(enum budget_kind kind, double amount);
struct shown phrase_moment(double since_1970_s); /* local time, to the second */
/* The order in which statuses are listed: ok, the other ends, running, queued, pending. */
enum status phrase_status_at(int position);

/* These append text that may hold control characters. */
void phrase_add_request(struct strbuf *out, const struct request *request); /* mem 2 GiB, 4 cpus */
/* "done", "running on node7", "stopped by Ctrl-C", and so on. */
void phrase_add_state(struct strbuf *out, const struct totals *totals);
/* What else there is to know of the tasks that did not fail, a line each. */
void phrase_add_remarks(struct strvec *lines, const struct totals *totals);
/* The command of the latest run as the user gave it; nothing if it is not known. */
void phrase_add_command(struct strbuf *out, const struct ledger *ledger);
