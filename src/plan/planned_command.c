#include "plan/planned_command.h"

#include "base/text.h"
#include "os/file.h"
#include "plan/member_values.h"
#include "store/outputs.h"

static uint32_t attempt_number(const struct plan *plan, const struct planned *item)
{
    uint32_t n = 1;
    FOR_EACH_MEMBER (task, &plan->work, item)
        n = MAX(n, history_next_n(ledger_find(plan->ledger, plan->def->tasks.items[task].id)));
    return n;
}

/* Whether the text needs no quoting anywhere in a script. */
static bool is_plain(const char *text)
{
    AUTO(strbuf_free) struct strbuf quoted = {0};
    text_add_quoted(&quoted, text ?: "");
    return !text || str_equal(quoted.data, text);
}

static bool are_plain(const struct template_values *values, size_t column_count)
{
    bool plain =
        is_plain(values->task->id) && is_plain(values->task->input) && is_plain(values->out);
    for (size_t i = 0; values->task->cells && i < column_count; i++)
        plain &= !*values->task->cells[i] || is_plain(values->task->cells[i]);
    for (size_t i = 0; i < values->names->count; i++)
        plain &= is_plain(values->names->items[i].value);
    return plain;
}

/* A script gets its values through variables, and is wrapped so that any failure counts. That is
 * hard to read, so where it means the same, this gives the user's own text with the values in it.
 */
static char *fill_in_script(const struct job_def *def, const struct template_values *values)
{
    const struct spec *spec = def->spec;
    if (spec->command.count != 1 || values->member_count || spec->cd_out || spec->image ||
        !are_plain(values, def->tasks.columns.count))
        return NULL;
    AUTO(strvec_free) struct strvec names = {0};
    for (size_t i = 0; i < values->names->count; i++)
        strvec_push(&names, values->names->items[i].name);
    AUTO(error_clear) struct error ignored = {0};
    struct template_options options = {
        .columns = &def->tasks.columns, .names = &names, .no_input = !values->task->input};
    AUTO(template_free)
    struct template *script = template_compile_value(spec->command.items[0], &options, &ignored);
    /* Without {}, the input may be appended. */
    bool has_input = !values->task->input || strstr(spec->command.items[0], "{}");
    return script && has_input && !template_uses(script, "row")
               ? template_expand_value(script, values, &ignored)
               : NULL;
}

char *planned_command(const struct plan *plan, const struct planned *item)
{
    const struct job_def *def = plan->def;
    const struct task *task = &def->tasks.items[item->task];
    AUTO(pairs_free) struct pairs names = {0};
    if (def->spec->worker || def->spec->python || task->piece || !item->feasible ||
        !job_def_names(def, task, &item->request, NULL, &names))
        return NULL;
    upstream_add_names(plan->upstream, task->id, &names);
    AUTO(member_values_free) struct member_values members = {0};
    FOR_EACH_MEMBER (member, &plan->work, item)
        if (plan->work.next_member &&
            !member_values_add(&members, def, plan->upstream, &def->tasks.items[member],
                               &item->request, NULL))
            return NULL;
    AUTO(place_free)
    struct place place = outputs_place(plan->ledger, task->id, attempt_number(plan, item));
    AUTO(str_free)
    char *relative = command_wants_out(def->command) ? outputs_out_path(&place) : NULL;
    AUTO(str_free) char *out = relative ? path_absolute(relative) : NULL;
    struct command_values values = {
        .template = {task, place.n, out, .request = item->request, .names = &names}};
    AUTO(error_clear) struct error ignored = {0};
    AUTO(expansion_free) struct expansion command = {0};
    if (!member_values_apply(&members, def, plan->ledger, &values.template, &names, &ignored) ||
        !expander_show(def->expander, &values, &command, &ignored))
        return NULL;
    return fill_in_script(def, &values.template) ?: text_command_line(&command.shown);
}
