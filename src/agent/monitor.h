/* monitor: makes running attempts visible from other hosts. Every few seconds it writes down their
 * memory (store/live.h), and waits for their logs to reach the disk, on a thread of its own. An
 * agent whose attempts are all short does neither. */
#pragma once

#include "store/live.h"
#include "store/outputs.h"

struct monitor;

/* Borrows both. The writer is the agent's own. */
struct monitor *monitor_open(const struct ledger *ledger, const struct writer *writer);
void monitor_close(struct monitor *monitor); /* removes its file */

/* When it is due, note each running attempt, and then flush. */
bool monitor_is_due(struct monitor *monitor);
void monitor_note(struct monitor *monitor, const struct live_row *row, const struct place *place,
                  double elapsed_s);
void monitor_flush(struct monitor *monitor);
