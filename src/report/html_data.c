/* The data behind the report's plots and table, which page/page_data.js reads. Tasks and attempts
 * are lists, not objects, to keep a large run's page small. */
#include <math.h>

#include "base/emit.h"
#include "base/text.h"
#include "report/html_parts.h"
#include "report/records.h"

/* Logs are carried for this many tasks of each status. */
enum { MAX_LOGS = 200, FLUSH_BYTES = 1 << 16 };

struct html_data {
    FILE *stream;
    const struct secrets *secrets;
    struct strbuf json;
    struct strvec hosts;
    struct map host_index;
    size_t logs[STATUS_COUNT];
    double epoch_s;
};

/* No '<' may reach a script element. The last `keep` bytes stay, for emit to see what came before.
 */
static void flush(struct html_data *data, size_t keep)
{
    const char *at = data->json.data, *end = at + data->json.length - keep;
    for (const char *angle; (angle = memchr(at, '<', (size_t)(end - at))); at = angle + 1) {
        fwrite(at, 1, (size_t)(angle - at), data->stream);
        fputs("\\u003c", data->stream);
    }
    fwrite(at, 1, (size_t)(end - at), data->stream);
    memmove(data->json.data, end, keep);
    strbuf_resize(&data->json, keep);
}

/* As it would be shown on a terminal. A member with nothing to say is left out. */
static void emit_shown(struct strbuf *out, const char *key, const char *text)
{
    if (!text || (key && !*text))
        return;
    AUTO(str_free) char *shown = text_printable(text);
    emit_utf8(out, key, shown, strlen(shown));
}

static void emit_masked(struct html_data *data, const char *key, const char *text)
{
    AUTO(str_free) char *masked = secrets_mask(data->secrets, text);
    emit_shown(&data->json, key, masked);
}

static void emit_output(struct html_data *data, const char *key, const char *text)
{
    AUTO(str_free) char *masked = secrets_mask_output(data->secrets, text);
    emit_shown(&data->json, key, masked);
}

static void emit_host(struct html_data *data, const char *host)
{
    host = host ? host : "";
    uint32_t index = map_add(&data->host_index, host, (uint32_t)data->hosts.count);
    if (index == data->hosts.count)
        strvec_push(&data->hosts, host);
    emit_int(&data->json, NULL, index);
}

static void emit_notes(struct html_data *data, const struct attempt_notes *notes)
{
    struct strbuf *out = &data->json;
    emit_object(out, NULL);
    emit_output(data, "detail", notes->detail);
    emit_output(data, "evidence", notes->evidence);
    emit_masked(data, "why", notes->why);
    emit_output(data, "errors", notes->analysis_errors);
    if (notes->first.cpus) {
        emit_limit(out, "first_mem", notes->first.mem_bytes);
        emit_limit(out, "first_time", notes->first.time_s);
    }
    emit_object_end(out);
}

static void emit_attempt(struct html_data *data, const struct attempt *attempt)
{
    struct strbuf *out = &data->json;
    if (!data->epoch_s)
        data->epoch_s = attempt->started_s;
    emit_list(out, NULL);
    emit_int(out, NULL, attempt->n);
    emit_int(out, NULL, attempt->status);
    emit_limit(out, NULL, attempt->request.mem_bytes);
    emit_limit(out, NULL, attempt->request.time_s);
    emit_int(out, NULL, attempt->request.cpus);
    emit_int(out, NULL, attempt->request.gpus);
    records_emit_known(out, NULL, (double)attempt->usage.peak_mem_bytes, 0);
    records_emit_known(out, NULL, attempt->usage.elapsed_s, 3);
    records_emit_known(out, NULL, attempt->usage.cpu_s, 3);
    emit_double(out, NULL, attempt->started_s > 0 ? attempt->started_s - data->epoch_s : NAN, 3);
    emit_host(data, attempt->origin->host);
    if (attempt->notes)
        emit_notes(data, attempt->notes);
    emit_list_end(out);
}

static void emit_outlook(struct html_data *data, struct ledger *ledger,
                         const struct task_view *task_view)
{
    AUTO(strbuf_free) struct strbuf next = {0};
    task_view_add_next(&next, task_view);
    AUTO(str_free)
    char *log = data->logs[task_view->status]++ < MAX_LOGS
                    ? html_log(ledger, task_view, data->secrets)
                    : NULL;
    emit_object(&data->json, NULL);
    emit_masked(data, "note", task_view->history->note);
    emit_masked(data, "next", next.data);
    if (log)
        emit_utf8(&data->json, "log", log, strlen(log));
    emit_object_end(&data->json);
}

static void emit_task(struct html_data *data, const struct view *view, size_t index)
{
    struct strbuf *out = &data->json;
    struct task_view task_view = view_task(view, index);
    size_t count = 0;
    AUTO(ptr_free) const struct attempt **attempts = task_view_attempts(&task_view, &count);
    double size_bytes = -1;
    for (size_t i = 0; i < count && view->tasks.items[index].kind == TASK_FILE; i++)
        size_bytes = attempts[i]->stamp.hash ? (double)attempts[i]->stamp.size_bytes : size_bytes;
    emit_list(out, NULL);
    emit_masked(data, NULL, task_view.id);
    emit_int(out, NULL, task_view.status);
    records_emit_known(out, NULL, size_bytes, 0);
    emit_list(out, NULL);
    for (size_t i = 0; i < count; i++)
        emit_attempt(data, attempts[i]);
    emit_list_end(out);
    if (task_view.history && task_view.status != STATUS_OK)
        emit_outlook(data, view->ledger, &task_view);
    emit_list_end(out);
}

static void emit_campaign(struct html_data *data, const struct view *view)
{
    memset(data->logs, 0, sizeof data->logs);
    emit_object(&data->json, NULL);
    emit_shown(&data->json, "name", view->ledger->name);
    emit_list(&data->json, "tasks");
    for (size_t i = 0; i < view->tasks.count; i++) {
        emit_task(data, view, i);
        if (data->json.length > FLUSH_BYTES)
            flush(data, 1);
    }
    emit_list_end(&data->json);
    emit_object_end(&data->json);
}

static void emit_statuses(struct strbuf *out)
{
    emit_list(out, "statuses");
    for (int status = 0; status < STATUS_COUNT; status++) {
        emit_object(out, NULL);
        emit_string(out, "name", status_name(status));
        emit_string(out, "kind", html_kind(status));
        emit_object_end(out);
    }
    emit_list_end(out);
}

void html_write_data(const struct views *views, FILE *stream)
{
    AUTO(secrets_free) struct secrets *secrets = secrets_of(views);
    struct html_data data = {.stream = stream, .secrets = secrets};
    emit_object(&data.json, NULL);
    emit_statuses(&data.json);
    emit_list(&data.json, "campaigns");
    for (size_t i = 0; i < views->count; i++)
        emit_campaign(&data, &views->items[i]);
    emit_list_end(&data.json);
    emit_strings(&data.json, "hosts", &data.hosts);
    emit_object_end(&data.json);
    flush(&data, 0);
    strbuf_free(&data.json);
    strvec_free(&data.hosts);
    map_free(&data.host_index);
}
