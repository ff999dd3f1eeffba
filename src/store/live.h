/* live: what running attempts have used so far. An agent rewrites its file, live/<stem>, every few
 * seconds while it has an attempt that is not short. The files are derived, and may be deleted. */
#pragma once

#include "store/ledger.h"

struct live_row {
    const char *id;
    uint32_t n;
    int64_t mem_bytes, peak_mem_bytes; /* 0: not measured yet */
};

/* A zeroed one is empty. */
struct live_rows {
    struct live_row *items;
    size_t count;
    struct arena arena;
};

/* Appends a row to the text of a file. */
void live_add_row(struct strbuf *text, const struct live_row *row);
/* These two are safe on any thread. Failing is harmless. */
void live_write(int campaign_fd, const char *stem, const struct strbuf *text);
void live_remove(int campaign_fd, const char *stem);

/* Reads the rows of every writer that is not over. */
void live_read(const struct ledger *ledger, struct live_rows *rows);
void live_rows_free(struct live_rows *rows); /* for AUTO */
/* For a reader: gives each running attempt its time and its peak memory so far. */
void live_update_usage(struct ledger *ledger);
