#include "runner/protocol.h"

#include "base/emit.h"
#include "base/json.h"
#include "base/text.h"

static void emit_values(struct strbuf *out, const struct recipe_values *values)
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

char *protocol_message(const struct recipe_values *values, const struct strvec *columns,
                       const struct pairs *env, const char *cwd)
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
    emit_object(&out, "env");
    for (size_t i = 0; i < env->count; i++)
        if (env->items[i].value)
            emit_string(&out, env->items[i].name, env->items[i].value);
    emit_object_end(&out);
    emit_object_end(&out);
    return strbuf_take(&out);
}

static bool has_member(const struct json *object, const char *key)
{
    for (struct json_member member = {0}; json_next(object, &member);)
        if (str_equal(member.key, key))
            return true;
    return false;
}

/* An answer need not name its task. */
static bool is_for(const char *named, const char *id)
{
    AUTO(strbuf_free) struct strbuf escaped = {0};
    if (!named || str_equal(named, id))
        return true;
    text_add_escaped(&escaped, id, strlen(id));
    return str_equal(named, escaped.data);
}

void protocol_read_answer(const char *line, const char *id, struct answer *answer)
{
    AUTO(error_clear) struct error err = {0};
    AUTO(json_free) struct json *root = NULL;
    if (!json_parse_exact(line, strlen(line), &root, &err)) {
        answer->fault = str_printf("the worker's answer is %s", err.what);
        return;
    }
    const struct json *error = json_get(root, "error");
    const char *named = json_string(json_get(root, "id"));
    if (!is_for(named, id)) {
        answer->fault = str_printf("the worker's answer is for another task, '%.200s'", named);
    } else if (error) {
        answer->error = str_dup(json_string(error) ? json_string(error) : json_source(error));
        answer->fatal = json_is_true(json_get(root, "fatal"));
    } else if (has_member(root, "result")) {
        answer->result = str_dup(json_source(json_get(root, "result")));
    } else {
        answer->fault = str_dup("the worker's answer has neither \"result\" nor \"error\"");
    }
}

void answer_free(struct answer *answer)
{
    free(answer->result);
    free(answer->error);
    free(answer->fault);
    *answer = (struct answer){0};
}
