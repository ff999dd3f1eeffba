/* The data behind the report's plots and table, which page/page_data.js reads. Tasks and attempts
 * are lists, not objects, to keep a large run's page small. */
#include <math.h>

#include "base/emit.h"
#include "base/text.h"
#include "report/cost.h"
#include "report/html_parts.h"
#include "report/html_sample.h"
#include "report/phrase.h"
#include "report/records.h"
#include "report/suggest.h"

/* Logs are carried for this many tasks of each status. */
enum { MAX_LOGS = 200, FLUSH_BYTES = 1 << 16 };

struct html_data {
    FILE *stream;
    const struct secrets *secrets;
    struct html_sample *sample;
    const char *place; /* of the campaign that is being written, or NULL */
    struct strbuf json;
    struct strvec hosts;
    struct map host_index;
    size_t logs[STATUS_COUNT];
    double epoch_s;
};

/* Writes out the JSON so far, with each '<' escaped. No '<' may reach a script element. The last
 * `keep` bytes stay, for emit to see what came before. */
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
    AUTO(str_free) char *printable = text_printable(text);
    AUTO(str_free) char *shown = html_visible(printable);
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

static void emit_notes(struct html_data *data, const struct attempt *attempt)
{
    const struct attempt_notes *notes = attempt->notes;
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
    if (notes->batch.count > 1) {
        int64_t bytes = 0;
        for (size_t i = 0; !attempt->is_follower && i < notes->batch.count; i++)
            bytes += MAX(notes->batch.items[i].stamp.size_bytes, 0);
        emit_int(out, "batch", (int64_t)notes->batch.count);
        if (attempt->is_follower)
            emit_masked(data, "leader", notes->batch.items[0].id);
        else
            emit_limit(out, "batch_size", bytes);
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
    emit_limit(out, NULL, attempt->request->mem_bytes);
    emit_limit(out, NULL, attempt->request->time_s);
    emit_int(out, NULL, attempt->request->cpus);
    emit_int(out, NULL, attempt->request->gpus);
    records_emit_known(out, NULL, (double)attempt->usage.peak_mem_bytes, 0);
    records_emit_known(out, NULL, cost_elapsed_s(attempt), 3);
    records_emit_known(out, NULL, attempt->usage.cpu_s, 3);
    emit_double(out, NULL, attempt->started_s > 0 ? attempt->started_s - data->epoch_s : NAN, 3);
    emit_host(data, attempt->origin->host);
    if (attempt->notes)
        emit_notes(data, attempt);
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
    emit_masked(data, "note",
                task_view->status == STATUS_QUEUED ? task_view->detail : task_view->history->note);
    AUTO(str_free) char *placed = next.length ? suggest_with_place(next.data, data->place) : NULL;
    emit_masked(data, "next", placed);
    AUTO(str_free) char *shown = log ? html_visible(log) : NULL;
    if (shown)
        emit_utf8(&data->json, "log", shown, strlen(shown));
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
    emit_int(out, NULL, (int64_t)index);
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

/* What the JSON from `start` on takes in the page. */
static size_t bytes_since(const struct html_data *data, size_t start)
{
    size_t bytes = 0;
    for (size_t at = start; at < data->json.length; at++)
        bytes += data->json.data[at] == '<' ? strlen("\\u003c") : 1;
    return bytes;
}

static void emit_campaign(struct html_data *data, const struct view *view, size_t campaign)
{
    AUTO(str_free) char *place = suggest_place_within(view->ledger);
    data->place = place;
    memset(data->logs, 0, sizeof data->logs);
    emit_object(&data->json, NULL);
    emit_shown(&data->json, "name", ledger_name(view->ledger));
    emit_list(&data->json, "tasks");
    for (size_t i = 0; i < view->tasks.count; i++) {
        enum status status = view_task(view, i).status;
        size_t start = data->json.length;
        if (!sample_wants(data->sample, campaign, i, status))
            continue;
        emit_task(data, view, i);
        sample_took(data->sample, campaign, status, bytes_since(data, start));
        if (data->json.length > FLUSH_BYTES)
            flush(data, 1);
    }
    emit_list_end(&data->json);
    emit_list(&data->json,
              "weights"); /* for each status, how many tasks one in the page stands for */
    for (int status = 0; status < STATUS_COUNT; status++) {
        struct sample_count count = sample_count(data->sample, campaign, status);
        emit_double(&data->json, NULL, count.kept ? (double)count.all / (double)count.kept : 1, 4);
    }
    emit_list_end(&data->json);
    emit_object_end(&data->json);
}

static void write_left_out(const struct html_sample *sample, const struct views *views,
                           FILE *stream)
{
    AUTO(strvec_free) struct strvec parts = {0};
    for (int status = 0; status < STATUS_COUNT; status++) {
        size_t left_out = 0, all = 0;
        for (size_t i = 0; i < views->count; i++) {
            struct sample_count count = sample_count(sample, i, status);
            left_out += count.all - count.kept;
            all += count.all;
        }
        if (left_out)
            strvec_take(&parts,
                        str_printf("%s of the %s %s tasks", show_count((int64_t)left_out).text,
                                   show_count((int64_t)all).text, status_name(status)));
    }
    AUTO(str_free) char *list = strvec_join(&parts, ", and ");
    if (parts.count)
        fprintf(stream,
                "<p id=left-out class=decision>To keep this page small, %s are left out of the "
                "plots and the table. The rest are an even sample, with the largest peak and the "
                "longest time. The counts and costs above cover every task, and "
                "<code>run_status.csv</code> lists them all.</p>\n",
                list);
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
    AUTO(sample_free) struct html_sample *sample = sample_new(views);
    struct html_data data = {.stream = stream, .secrets = secrets, .sample = sample};
    fputs("<script type=\"application/json\" id=\"data\">", stream);
    emit_object(&data.json, NULL);
    emit_statuses(&data.json);
    emit_list(&data.json, "campaigns");
    for (size_t i = 0; i < views->count; i++)
        emit_campaign(&data, &views->items[i], i);
    emit_list_end(&data.json);
    emit_strings(&data.json, "hosts", &data.hosts);
    emit_object_end(&data.json);
    flush(&data, 0);
    fputs("</script>\n", stream);
    write_left_out(sample, views, stream);
    strbuf_free(&data.json);
    strvec_free(&data.hosts);
    map_free(&data.host_index);
}
