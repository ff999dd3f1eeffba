#include "engine/job_file.h"

#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/emit.h"
#include "base/file.h"
#include "base/show.h"
#include "base/text.h"
#include "store/private_files.h"

#define MOST_PROGRAM_BYTES (1024 * MIB)
#define MOST_TEXT_BYTES (16 * MIB)

static char *kept_path(const struct ledger *ledger, const char *name)
{
    AUTO(str_free) char *path = private_file_path(ledger->rundir, name);
    return path_absolute(path);
}

char *job_file_packs_name(uint32_t runner, uint32_t first)
{
    return str_printf("%u.%u.packs", runner, first);
}

char *job_file_log_stem(const struct ledger *ledger, uint32_t runner, uint32_t first)
{
    AUTO(str_free) char *name = str_printf("%u.%u", runner, first);
    return kept_path(ledger, name);
}

bool shipment_read_setup(const char *setup, struct strbuf *text, struct error *err)
{
    if (access(setup, F_OK) != 0 && strpbrk(setup, " \n;=")) {
        strbuf_printf(text, "%s\n", setup);
        return true;
    }
    if (!file_read(setup, text, MOST_TEXT_BYTES, err)) {
        error_where(err, "--setup");
        error_hint(err, "give a shell script, or the commands themselves: --setup 'module load x'");
        return false;
    }
    /* A script that finds its neighbours by its own path cannot be moved. */
    if (strstr(strbuf_text(text), "BASH_SOURCE")) {
        AUTO(str_free) char *path = path_absolute(setup);
        strbuf_resize(text, 0);
        strbuf_puts(text, ". ");
        text_add_quoted(text, path);
        strbuf_putc(text, '\n');
    }
    return true;
}

static bool keep(const struct session *session, const char *kind, const struct strbuf *text,
                 struct error *err)
{
    AUTO(str_free)
    char *name = str_printf("%u.%s", journal_origin(session->journal)->run_number, kind);
    return private_file_write(session->plan->ledger->rundir, name, strbuf_text(text), text->length,
                              false, err);
}

/* /proc/self/exe is this very binary, even after its file was replaced. */
static bool ship_program(struct shipment *shipment, const struct ledger *ledger,
                         struct journal *journal, struct error *err)
{
    AUTO(strbuf_free) struct strbuf bytes = {0};
    if (!file_read("/proc/self/exe", &bytes, MOST_PROGRAM_BYTES, err))
        return false;
    AUTO(str_free)
    char *name =
        str_printf("snug-%016llx", (unsigned long long)XXH3_64bits(bytes.data, bytes.length));
    shipment->program = kept_path(ledger, name);
    struct stat status;
    bool there = lstat(shipment->program, &status) == 0 && S_ISREG(status.st_mode) &&
                 status.st_uid == geteuid() && (size_t)status.st_size == bytes.length;
    return !journal || there ||
           private_file_write(ledger->rundir, name, bytes.data, bytes.length, true, err);
}

static bool ship_settings(const struct session *session, struct error *err)
{
    const struct plan *plan = session->plan;
    const struct spec *spec = plan->def->spec;
    AUTO(strbuf_free) struct strbuf setup = {0};
    AUTO(strbuf_free) struct strbuf rules = {0};
    AUTO(strbuf_free) struct strbuf json = {0};
    if (spec->setup &&
        !(shipment_read_setup(spec->setup, &setup, err) && keep(session, "setup.sh", &setup, err)))
        return false;
    if (spec->rules && !(file_read(spec->rules, &rules, MOST_TEXT_BYTES, err) &&
                         keep(session, "rules.yaml", &rules, err)))
        return false;
    emit_object(&json, NULL);
    emit_raw(&json, "spec", session->spec_json ? session->spec_json : "null");
    emit_raw(&json, "sequels", session->sequels_json ? session->sequels_json : "[]");
    emit_strings(&json, "columns", &plan->def->tasks.columns);
    emit_bool(&json, "discovered", plan->def->site->discovered);
    emit_object_end(&json);
    return keep(session, "json", &json, err);
}

bool shipment_make(struct shipment *shipment, const struct plan *plan, uint32_t runner,
                   const struct session *session, struct error *err)
{
    struct journal *journal = session ? session->journal : NULL;
    shipment->runner = plan->first_runner ? plan->first_runner : runner;
    shipment->cwd = getcwd(NULL, 0);
    if (!shipment->cwd)
        return error_errno(err, "cannot find the working directory");
    AUTO(str_free) char *setup = str_printf("%u.setup.sh", shipment->runner);
    shipment->setup = plan->def->spec->setup ? kept_path(plan->ledger, setup) : NULL;
    return ship_program(shipment, plan->ledger, journal, err) &&
           (!journal || plan->first_runner || ship_settings(session, err));
}

void shipment_free(struct shipment *shipment)
{
    free(shipment->cwd);
    free(shipment->program);
    free(shipment->setup);
    *shipment = (struct shipment){0};
}

static void write_task(struct strbuf *out, const struct tasklist *list, const struct task *task)
{
    emit_string(out, "id", task->id);
    if (!str_equal(task->input, task->id) && task->input)
        emit_string(out, "input", task->input);
    if (task->cells)
        emit_strings(out, "cells", &(struct strvec){(char **)task->cells, list->columns.count});
    if (task->json)
        emit_string(out, "json", task->json);
    emit_int(out, "kind", task->kind);
    emit_int(out, "size", task->size_bytes);
    emit_int(out, "mtime", task->mtime_ns);
    emit_int(out, "line", task->line);
}

static void read_strings(const struct json *list, struct strvec *strings)
{
    for (size_t i = 0; i < json_count(list); i++)
        strvec_take(strings, json_dup_bytes(json_at(list, i)));
}

static void read_pairs(const struct json *object, struct pairs *pairs)
{
    for (struct json_member member = {0}; json_next(object, &member);) {
        AUTO(str_free) char *value = json_dup_bytes(member.value);
        pairs_set(pairs, member.key, value ? value : "");
    }
}

static bool read_task(const struct json *object, struct tasklist *list, struct error *err)
{
    AUTO(str_free) char *id = json_dup_bytes(json_get(object, "id"));
    AUTO(str_free) char *input = json_dup_bytes(json_get(object, "input"));
    AUTO(str_free) char *json = json_dup_bytes(json_get(object, "json"));
    AUTO(strvec_free) struct strvec cells = {0};
    read_strings(json_get(object, "cells"), &cells);
    if (!id || cells.count != list->columns.count || tasklist_find(list, id))
        return error_set(err, "a task in the job's files is damaged");
    struct task task = {
        .id = id,
        .cells = (const char *const *)cells.items,
        .json = json,
        .kind = (uint8_t)json_int(json_get(object, "kind"), TASK_WORD),
        .size_bytes = json_int(json_get(object, "size"), -1),
        .mtime_ns = json_int(json_get(object, "mtime"), 0),
        .line = (uint32_t)json_int(json_get(object, "line"), 0),
    };
    task.input = input ? input : task.kind == TASK_ROW ? NULL : id;
    tasklist_add(list, &task);
    return true;
}

/* The answers go along, so that no job runs a probe again and gets another. */
static void write_probes(struct strbuf *out, const struct plan *plan, const struct task *task)
{
    const struct settings *probes = &plan->def->spec->probes;
    emit_object(out, "probes");
    for (size_t i = 0; i < probes->count; i++) {
        AUTO(error_clear) struct error err = {0};
        const char *text;
        if (plan->def->facts.probe(plan->def->facts.context, task, probes->items[i].name, &text,
                                   &err))
            emit_string(out, probes->items[i].name, text);
    }
    emit_object_end(out);
}

static void write_due(struct strbuf *out, const struct plan *plan, const struct due *due)
{
    const struct task *task = &plan->def->tasks.items[due->task];
    emit_object(out, NULL);
    write_task(out, &plan->def->tasks, task);
    emit_int(out, "n", due->n);
    for (int part = 0; part < RESOURCE_COUNT; part++)
        if (request_get(&due->request, part))
            emit_int(out, resource_name(part), request_get(&due->request, part));
    if (due->checkpoint_from)
        emit_int(out, "checkpoint_from", due->checkpoint_from);
    if (due->fresh_worker)
        emit_bool(out, "fresh_worker", true);
    if (due->whole_card)
        emit_bool(out, "whole_card", true);
    if (due->shrunk)
        emit_pairs(out, "shrunk", due->shrunk);
    if (due->why)
        emit_string(out, "why", due->why);
    if (plan->def->spec->probes.count)
        write_probes(out, plan, task);
    emit_object_end(out);
}

static void read_due(const struct json *object, struct job_file *file, size_t position)
{
    struct due *due = &file->dues[position];
    read_pairs(json_get(object, "shrunk"), &file->shrunk[position]);
    read_pairs(json_get(object, "probes"), &file->probes[position]);
    *due = (struct due){
        .task = (uint32_t)position,
        .n = (uint32_t)json_int(json_get(object, "n"), 1),
        .checkpoint_from = (uint32_t)json_int(json_get(object, "checkpoint_from"), 0),
        .fresh_worker = json_is_true(json_get(object, "fresh_worker")),
        .whole_card = json_is_true(json_get(object, "whole_card")),
        .shrunk = file->shrunk[position].count ? &file->shrunk[position] : NULL,
        .why = json_dup_bytes(json_get(object, "why")),
    };
    for (int part = 0; part < RESOURCE_COUNT; part++)
        request_set(&due->request, part, json_int(json_get(object, resource_name(part)), 0));
}

/* emit puts a comma after whatever precedes it, so each line is made by itself. */
static void add_line(struct strbuf *out, struct strbuf *line)
{
    emit_object_end(line);
    strbuf_add(out, line->data, line->length);
    strbuf_putc(out, '\n');
    strbuf_free(line);
}

void job_file_add_pack(struct strbuf *out, const struct plan *plan, uint32_t settings_runner,
                       int64_t time_s, const struct due *dues, size_t count)
{
    struct strbuf line = {0};
    emit_object(&line, NULL);
    emit_int(&line, "settings", settings_runner);
    emit_int(&line, "time", time_s);
    emit_list(&line, "tasks");
    for (size_t i = 0; i < count; i++)
        write_due(&line, plan, &dues[i]);
    emit_list_end(&line);
    add_line(out, &line);
}

void job_file_add_round(struct strbuf *out, uint32_t settings_runner, const uint8_t *choices,
                        size_t count)
{
    AUTO(str_free) char *letters = xcalloc(count + 1, 1);
    for (size_t i = 0; i < count; i++)
        letters[i] = (char)('a' + choices[i]);
    struct strbuf line = {0};
    emit_object(&line, NULL);
    emit_int(&line, "settings", settings_runner);
    emit_string(&line, "choices", letters);
    add_line(out, &line);
}

bool job_file_keep_tasks(const struct session *session, const struct tasklist *tasks,
                         struct error *err)
{
    AUTO(strbuf_free) struct strbuf text = {0};
    for (size_t i = 0; i < tasks->count; i++) {
        struct strbuf line = {0};
        emit_object(&line, NULL);
        write_task(&line, tasks, &tasks->items[i]);
        add_line(&text, &line);
    }
    return keep(session, "tasks", &text, err);
}

static bool read_kept(const struct ledger *ledger, uint32_t runner, const char *kind,
                      struct strbuf *text, struct error *err)
{
    AUTO(str_free) char *name = str_printf("%u.%s", runner, kind);
    return private_file_read(ledger->rundir, name, text, err);
}

static bool read_settings(struct job_file *file, const struct ledger *ledger, struct error *err)
{
    AUTO(strbuf_free) struct strbuf text = {0};
    AUTO(json_free) struct json *root = NULL;
    if (!read_kept(ledger, file->settings_runner, "json", &text, err) ||
        !json_parse(strbuf_text(&text), text.length, &root, err) ||
        !file->read_spec(json_get(root, "spec"), &file->spec, err))
        return false;
    file->sequels_json = str_dup(json_source(json_get(root, "sequels")));
    read_strings(json_get(root, "columns"), &file->tasks.columns);
    file->discovered_site = json_is_true(json_get(root, "discovered"));
    AUTO(str_free) char *rules = str_printf("%u.rules.yaml", file->settings_runner);
    if (file->spec.rules)
        str_set(&file->spec.rules, private_file_path(ledger->rundir, rules));
    return true;
}

static bool read_round(struct job_file *file, const struct ledger *ledger, const char *letters,
                       struct error *err)
{
    AUTO(strbuf_free) struct strbuf text = {0};
    if (!read_kept(ledger, file->settings_runner, "tasks", &text, err))
        return false;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n")) && *line;) {
        AUTO(json_free) struct json *task = NULL;
        if (!json_parse(line, strlen(line), &task, err) || !read_task(task, &file->tasks, err))
            return false;
    }
    if (strlen(letters) != file->tasks.count)
        return error_set(err, "the job's list of tasks is damaged");
    file->choices = xcalloc(file->tasks.count + 1, 1);
    for (size_t i = 0; i < file->tasks.count; i++)
        file->choices[i] = (uint8_t)(letters[i] - 'a');
    return true;
}

static bool read_pack(struct job_file *file, const struct json *line, struct error *err)
{
    const struct json *tasks = json_get(line, "tasks");
    size_t count = file->count = json_count(tasks);
    file->time_s = json_int(json_get(line, "time"), 0);
    file->dues = xcalloc(count + 1, sizeof *file->dues);
    file->shrunk = xcalloc(count + 1, sizeof *file->shrunk);
    file->probes = xcalloc(count + 1, sizeof *file->probes);
    for (size_t i = 0; i < count; i++) {
        if (!read_task(json_at(tasks, i), &file->tasks, err))
            return false;
        read_due(json_at(tasks, i), file, i);
    }
    return true;
}

static bool read_line(const struct ledger *ledger, const char *name, uint32_t index,
                      struct json **line, struct error *err)
{
    AUTO(strbuf_free) struct strbuf text = {0};
    if (!private_file_read(ledger->rundir, name, &text, err))
        return false;
    const char *at = strbuf_text(&text);
    for (uint32_t i = 0; i < index && *at; i++)
        at += strcspn(at, "\n") + (strchr(at, '\n') != NULL);
    if (!*at)
        return error_set(err, "'%s' has no job with index %u", name, index);
    return json_parse(at, strcspn(at, "\n"), line, err);
}

bool job_file_read(struct job_file *file, const struct ledger *ledger, uint32_t runner,
                   uint32_t first, uint32_t index, struct error *err)
{
    AUTO(str_free) char *name = job_file_packs_name(runner, first);
    AUTO(json_free) struct json *line = NULL;
    if (!read_line(ledger, name, index, &line, err))
        return false;
    file->settings_runner = (uint32_t)json_int(json_get(line, "settings"), runner);
    if (!read_settings(file, ledger, err))
        return false;
    const char *choices = json_string(json_get(line, "choices"));
    return choices ? read_round(file, ledger, choices, err) : read_pack(file, line, err);
}

void job_file_free(struct job_file *file)
{
    for (size_t i = 0; i < file->count; i++) {
        free(file->dues[i].why);
        pairs_free(&file->shrunk[i]);
        pairs_free(&file->probes[i]);
    }
    free(file->dues);
    free(file->shrunk);
    free(file->probes);
    free(file->choices);
    free(file->sequels_json);
    tasklist_free(&file->tasks);
    spec_free(&file->spec);
}
