#include "report/records.h"

#include "base/emit.h"
#include "report/cell.h"
#include "report/suggest.h"
#include "report/terminal.h"
#include "store/outputs.h"

enum { FLUSH_BYTES = 1 << 16 };
/* As many as a journal keeps, so that a coordinator and a later reader print the same figure. */
enum { TIME_DECIMALS = 4 };

void records_emit_known(struct strbuf *out, const char *key, double value, int decimals)
{
    if (value >= 0)
        emit_double(out, key, value, decimals);
    else
        emit_raw(out, key, "null");
}

static void emit_notes(struct strbuf *out, const struct attempt_notes *given)
{
    const struct attempt_notes *notes = given ? given : &(struct attempt_notes){0};
    emit_string(out, "detail", notes->detail);
    emit_string(out, "evidence", notes->evidence);
    emit_pairs(out, "shrunk", &notes->shrunk);
}

static void emit_attempt(struct strbuf *out, const struct attempt *attempt)
{
    emit_object(out, NULL);
    emit_int(out, "n", attempt->n);
    emit_string(out, "status", status_name(attempt->status));
    emit_limit(out, "mem", attempt->request->mem_bytes);
    emit_limit(out, "time", attempt->request->time_s);
    emit_int(out, "cpus", attempt->request->cpus);
    emit_int(out, "ranks", MAX(attempt->request->ranks, 1));
    emit_int(out, "nodes", request_nodes(attempt->request));
    emit_int(out, "gpus", attempt->request->gpus);
    emit_limit(out, "vram", attempt->request->vram_bytes);
    records_emit_known(out, "peak_mem", (double)attempt->usage.peak_mem_bytes, 0);
    records_emit_known(out, "peak_vram", (double)attempt->usage.peak_vram_bytes, 0);
    records_emit_known(out, "elapsed_s", attempt->usage.elapsed_s, TIME_DECIMALS);
    records_emit_known(out, "cpu_s", attempt->usage.cpu_s, TIME_DECIMALS);
    records_emit_known(out, "exit", attempt->exit_code, 0);
    emit_limit(out, "signal", attempt->signal);
    emit_string(out, "host", attempt->origin->host);
    emit_string(out, "job", attempt->origin->job_id);
    emit_string(out, "tier", attempt->tier);
    records_emit_known(out, "cost", attempt->cost, 9);
    emit_notes(out, attempt->notes);
    if (attempt_batch(attempt).count) {
        emit_string(out, "batch", attempt_batch(attempt).items[0].id);
        emit_int(out, "batch_size", (int64_t)attempt_batch(attempt).count);
    }
    emit_object_end(out);
}

static void add_next(struct strbuf *next, const struct task_view *task_view, const char *place)
{
    strbuf_resize(next, 0);
    task_view_add_next(next, task_view);
    if (!place || !next->length)
        return;
    AUTO(str_free) char *placed = suggest_with_place(next->data, place);
    strbuf_resize(next, 0);
    strbuf_puts(next, placed);
}

void records_add_json(struct strbuf *out, const struct ledger *ledger,
                      const struct task_view *task_view, const char *place)
{
    bool published = task_view->status == STATUS_OK && task_view->last && task_view->last->has_out;
    AUTO(str_free) char *path = published ? outputs_result_path(ledger, task_view->id) : NULL;
    AUTO(strbuf_free) struct strbuf next = {0};
    add_next(&next, task_view, place);
    size_t count = 0;
    AUTO(ptr_free) const struct attempt **attempts = task_view_attempts(task_view, &count);

    emit_object(out, NULL);
    emit_string(out, "campaign", ledger_name(ledger));
    emit_string(out, "id", task_view->id);
    emit_string(out, "status", status_name(task_view->status));
    emit_string(out, "detail", task_view->detail);
    emit_string(out, "next", next.length ? next.data : NULL);
    emit_string(out, "out", path);
    emit_string(out, "analysis_errors", task_view->analysis_errors);
    emit_list(out, "attempts");
    for (size_t i = 0; i < count; i++)
        emit_attempt(out, attempts[i]);
    emit_list_end(out);
    emit_object_end(out);
    strbuf_putc(out, '\n');
}

static void flush(struct strbuf *text, size_t min_bytes, FILE *stream)
{
    if (text->length < min_bytes)
        return;
    fwrite(text->data, 1, text->length, stream);
    strbuf_resize(text, 0);
}

void records_write_json(const struct view *view, FILE *stream)
{
    AUTO(strbuf_free) struct strbuf text = {0};
    AUTO(str_free) char *place = suggest_place(ledger_dir(view->ledger), ledger_name(view->ledger));
    for (size_t i = 0; i < view->tasks.count && !ferror(stream); i++) {
        struct task_view task_view = view_task(view, i);
        records_add_json(&text, view->ledger, &task_view, place);
        flush(&text, FLUSH_BYTES, stream);
    }
    flush(&text, 1, stream);
}

void records_write_csv_header(FILE *stream)
{
    fputs("campaign,id,status,detail,elapsed_s,analysis_errors,attempts,mem,peak_mem,time,next\n",
          stream);
}

struct row {
    struct strbuf text, next, number;
    const char *place;
    bool one_line;
};

static void add_name(struct row *row, const char *name)
{
    strbuf_putc(&row->text, ',');
    cell_add_name(&row->text, name, row->one_line);
}

/* Below `least` it is not known, or no limit. emit is several times quicker than printf. */
static void add_amount(struct row *row, double value, int decimals, double least)
{
    strbuf_resize(&row->number, 0);
    if (value >= least)
        emit_double(&row->number, NULL, value, decimals);
    strbuf_putc(&row->text, ',');
    strbuf_add(&row->text, row->number.data, row->number.length);
}

/* A result that came from a changed command must say so. */
static void add_detail(struct row *row, const struct task_view *task_view)
{
    const struct attempt_notes *notes = task_view->last ? task_view->last->notes : NULL;
    if (!notes || !notes->shrunk.count) {
        add_name(row, task_view->detail);
        return;
    }
    AUTO(strbuf_free) struct strbuf detail = {0};
    strbuf_puts(&detail, task_view->detail ? task_view->detail : "");
    for (size_t i = 0; i < notes->shrunk.count; i++)
        strbuf_printf(&detail, "%s%s shrunk to %s", detail.length ? "; " : "",
                      notes->shrunk.items[i].name, notes->shrunk.items[i].value);
    add_name(row, detail.data);
}

static void add_row(struct row *row, const char *campaign, const struct task_view *task_view)
{
    static const struct request unlimited;
    static const struct attempt none = {.request = &unlimited,
                                        .usage = {.peak_mem_bytes = -1, .elapsed_s = -1}};
    const struct attempt *last = task_view->last ? task_view->last : &none;
    size_t attempts = 0;
    for (const struct attempt *a = task_view->history ? task_view->history->last : NULL; a;
         a = a->previous)
        attempts++;
    add_next(&row->next, task_view, row->place);

    cell_add_name(&row->text, campaign, row->one_line);
    add_name(row, task_view->id);
    add_name(row, status_name(task_view->status));
    add_detail(row, task_view);
    add_amount(row, last->usage.elapsed_s, TIME_DECIMALS, 0);
    add_name(row, task_view->analysis_errors);
    add_amount(row, (double)attempts, 0, 0);
    add_amount(row, (double)last->request->mem_bytes, 0, 1);
    add_amount(row, (double)last->usage.peak_mem_bytes, 0, 0);
    add_amount(row, (double)last->request->time_s, 0, 1);
    add_name(row, row->next.data);
    strbuf_putc(&row->text, '\n');
}

void records_write_csv(const struct view *view, FILE *stream)
{
    AUTO(str_free) char *place = suggest_place_within(view->ledger);
    struct row row = {.place = place, .one_line = terminal_of(stream).columns > 0};
    strbuf_reserve(&row.next, 1);
    strbuf_reserve(&row.number, 1);
    for (size_t i = 0; i < view->tasks.count && !ferror(stream); i++) {
        struct task_view task_view = view_task(view, i);
        add_row(&row, ledger_name(view->ledger), &task_view);
        flush(&row.text, FLUSH_BYTES, stream);
    }
    flush(&row.text, 1, stream);
    strbuf_free(&row.text);
    strbuf_free(&row.next);
    strbuf_free(&row.number);
}
