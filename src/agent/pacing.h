/* pacing: --delay, the least time between two starts. Where several agents share a campaign, they
 * take turns through the run directory: one holds the turn while it waits out the delay and starts.
 * That needs no common clock. */
#pragma once

#include "model/spec.h"
#include "store/ledger.h"

struct pacing;

/* NULL if there is no --delay; every function accepts that. Borrows the ledger. */
struct pacing *pacing_open(const struct spec *spec, const struct ledger *ledger);
void pacing_close(struct pacing *pacing);

/* Whether an attempt may begin now. Ask only when there is one to begin. */
bool pacing_allows(struct pacing *pacing);
/* How long to wait before asking again; at most `max_ms`. */
int pacing_wait_ms(const struct pacing *pacing, int max_ms);
/* An attempt is being prepared; and then, its command has started or never will. */
void pacing_begin(struct pacing *pacing);
void pacing_end(struct pacing *pacing);
