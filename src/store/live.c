#include "store/live.h"

#include <unistd.h>

#include "base/clock.h"
#include "os/safe_path.h"
#include "store/lines.h"

#define FOLDER "live"

static const struct codec_field row_fields[] = {
    FIELD(struct live_row, "id", id, TEXT),
    FIELD(struct live_row, "n", n, UINT32),
    FIELD(struct live_row, "mem", mem_bytes, INT64),
    FIELD(struct live_row, "peak_mem", peak_mem_bytes, INT64),
};
static const struct codec row_codec = CODEC(struct live_row, row_fields, NULL);

void live_add_row(struct strbuf *text, const struct live_row *row)
{
    line_add(text, "live", &row_codec, row);
}

/* Rewrites the writer's file in place, which costs a shared file system least. A reader drops a
 * torn line. */
void live_write(int campaign_fd, const char *stem, const struct strbuf *text)
{
    AUTO(fd_close) int dir = safe_dir(campaign_fd, FOLDER, true);
    AUTO(fd_close) int fd = safe_file(dir, stem, O_WRONLY | O_CREAT, 0644);
    if (fd >= 0 &&
        !(fd_write_all(fd, text->data, text->length) && ftruncate(fd, (off_t)text->length) == 0))
        unlinkat(dir, stem, 0);
}

void live_remove(int campaign_fd, const char *stem)
{
    AUTO(fd_close) int dir = safe_dir(campaign_fd, FOLDER, false);
    if (dir >= 0)
        unlinkat(dir, stem, 0);
    unlinkat(campaign_fd, FOLDER, AT_REMOVEDIR);
}

static void read_writer(int dir, const struct writer *writer, struct live_rows *rows)
{
    if (!writer->header || writer->liveness == LIVENESS_OVER)
        return;
    AUTO(fd_close) int fd = safe_file(dir, writer->stem, O_RDONLY, 0);
    AUTO(lines_free) struct lines lines = {.fd = fd};
    for (struct line line; fd >= 0 && lines_next(&lines, &line);) {
        struct live_row row = {0};
        if (!line.damaged &&
            codec_read(arena_dup(&rows->arena, line.text), &row_codec, &row, false, &rows->arena) &&
            row.id)
            *ARRAY_PUSH(rows->items, rows->count) = row;
    }
}

void live_read(const struct ledger *ledger, struct live_rows *rows)
{
    AUTO(fd_close) int dir = safe_dir(rundir_fd(ledger_rundir(ledger)), FOLDER, false);
    for (size_t i = 0; dir >= 0 && i < ledger_run_count(ledger); i++)
        read_writer(dir, ledger_run_at(ledger, i), rows);
    for (size_t i = 0; dir >= 0 && i < ledger_job_count(ledger); i++)
        read_writer(dir, &ledger_job_at(ledger, i)->writer, rows);
}

void live_rows_free(struct live_rows *rows)
{
    free(rows->items);
    arena_free(&rows->arena);
}

void live_update_usage(struct ledger *ledger)
{
    double now_s = clock_wall_s();
    bool any = false;
    for (size_t i = 0; i < ledger_count(ledger); i++) {
        const struct history *history = ledger_at(ledger, i);
        if (history->status != STATUS_RUNNING)
            continue;
        history->last->usage.elapsed_s = (float)MAX(now_s - history->last->started_s, 0);
        any = true;
    }
    AUTO(live_rows_free) struct live_rows rows = {0};
    if (any)
        live_read(ledger, &rows);
    for (size_t i = 0; i < rows.count; i++) {
        const struct live_row *row = &rows.items[i];
        const struct history *history = ledger_find(ledger, row->id);
        if (history && history->status == STATUS_RUNNING && history->last->n == row->n &&
            row->peak_mem_bytes)
            history->last->usage.peak_mem_bytes = row->peak_mem_bytes;
    }
}
