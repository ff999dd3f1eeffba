#include "command/worker_protocol.h"

#include "base/emit.h"
#include "base/json.h"
#include "base/show.h"
#include "base/text.h"
#include "host/worker.h"

static void emit_values(struct strbuf *out, const struct command_values *values)
{
    const struct pairs *names = values->template.names;
    emit_object(out, "values");
    for (size_t i = 0; names && i < names->count; i++) {
        const struct pair *value = &names->items[i];
        if (values->numbers && pairs_get(values->numbers, value->name))
            emit_raw(out, value->name, value->value);
        else
            emit_string(out, value->name, value->value);
    }
    emit_object_end(out);
}

/* The cells that are numbers, by column. A decimal range gives floats throughout, even for 1. */
static void emit_numbers(struct strbuf *out, const struct task *task, const struct strvec *columns,
                         const enum vary_type *types)
{
    emit_object(out, "numbers");
    for (size_t i = 0; i < columns->count; i++) {
        if (types[i] == VARY_TEXT)
            continue;
        emit_raw(out, columns->items[i], task->cells[i]);
        if (types[i] == VARY_DECIMAL && !strpbrk(task->cells[i], ".eE"))
            strbuf_puts(out, ".0");
    }
    emit_object_end(out);
}

char *protocol_message(const struct command_values *values, const struct strvec *columns,
                       const enum vary_type *column_types, const struct pairs *env, const char *cwd)
{
    const struct template_values *attempt = &values->template;
    struct strbuf out = {0};
    emit_object(&out, NULL);
    emit_string(&out, "id", attempt->task->id);
    emit_string(&out, "input", attempt->task->input);
    emit_raw(&out, "row", columns->count ? "" : "null");
    if (columns->count)
        task_add_row(&out, attempt->task, columns);
    emit_int(&out, "attempt", attempt->attempt);
    emit_string(&out, "out", attempt->out);
    emit_string(&out, "checkpoint", attempt->checkpoint);
    emit_string(&out, "cwd", cwd);
    emit_limit(&out, "mem", attempt->request.mem_bytes);
    emit_limit(&out, "time", attempt->request.time_s);
    emit_int(&out, "cpus", attempt->request.cpus);
    emit_values(&out, values);
    if (column_types)
        emit_numbers(&out, attempt->task, columns, column_types);
    emit_object(&out, "env");
    for (size_t i = 0; i < env->count; i++)
        if (env->items[i].value)
            emit_string(&out, env->items[i].name, env->items[i].value);
    emit_object_end(&out);
    emit_object_end(&out);
    return strbuf_take(&out);
}

/* A string's text, or any other value as JSON; NULL for null. */
static char *text_of(struct json_span value)
{
    struct strbuf text = {0};
    if (json_span_kind(value) == JSON_NULL)
        return NULL;
    if (json_span_kind(value) == JSON_STRING)
        json_span_add_string(&text, value);
    else
        json_span_add_compact(&text, value, SIZE_MAX);
    return strbuf_take(&text);
}

/* Whether an answer is for this task. An answer need not name its task. */
static bool is_for(const char *named, const char *id)
{
    AUTO(strbuf_free) struct strbuf escaped = {0};
    if (!named || str_equal(named, id))
        return true;
    text_add_escaped(&escaped, id, strlen(id));
    return str_equal(named, escaped.data);
}

void protocol_read_answer(const char *line, const char *id, struct worker_answer *answer)
{
    AUTO(error_clear) struct error err = {0};
    struct json_span root;
    if (strlen(line) > WORKER_MAX_ANSWER_BYTES) {
        answer->fault = str_printf("the worker's answer is larger than the limit of %s; write the "
                                   "result to a file in {out}, and use --collect json:FILE",
                                   show_bytes(WORKER_MAX_ANSWER_BYTES).text);
        return;
    }
    if (!json_check(line, strlen(line), &root, &err)) {
        answer->fault = str_printf("the worker's answer is %s", err.what);
        return;
    }
    struct json_span error = json_span_get(root, "error"), fatal = json_span_get(root, "fatal");
    struct json_span result = json_span_get(root, "result"), task = json_span_get(root, "id");
    AUTO(str_free)
    char *modules = json_span_kind(json_span_get(root, "modules")) == JSON_STRING
                        ? text_of(json_span_get(root, "modules"))
                        : NULL;
    if (modules)
        strvec_split(&answer->modules, modules, '\n');
    AUTO(str_free) char *named = json_span_kind(task) == JSON_STRING ? text_of(task) : NULL;
    if (!is_for(named, id)) {
        answer->fault = str_printf("the worker's answer is for another task, '%.200s'", named);
    } else if (json_span_kind(error) != JSON_NULL) {
        answer->error = text_of(error);
        answer->fatal = fatal.start && *fatal.start == 't';
    } else if (result.start) {
        struct strbuf text = {0};
        json_span_add_compact(&text, result, SIZE_MAX);
        answer->result = strbuf_take(&text);
    } else {
        answer->fault = str_dup("the worker's answer has neither \"result\" nor \"error\"");
    }
}

void worker_answer_free(struct worker_answer *answer)
{
    strvec_free(&answer->modules);
    free(answer->result);
    free(answer->error);
    free(answer->fault);
    *answer = (struct worker_answer){0};
}
