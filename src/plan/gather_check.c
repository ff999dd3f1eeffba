#include "plan/gather_check.h"

#include "command/member_words.h"
#include "plan/member_values.h"
#include "plan/recorded.h"
#include "store/outputs.h"

bool gather_has_collected(const struct ledger *ledger)
{
    for (size_t i = ledger_run_count(ledger); i--;) {
        AUTO(spec_free) struct spec then = {0};
        recorded_spec(ledger_run_at(ledger, i)->header, &then);
        if (then.collect)
            return true;
    }
    return false;
}

bool gather_check_no_table(const struct command *command, const char *name, struct error *err)
{
    AUTO(str_free) char *table = str_printf("%s.table", name);
    if (!command_mentions(command, table))
        return true;
    error_hint(err, "run '%s' with --collect", name);
    return error_set(err, "{%s} has no value, because '%s' collects no table", table, name);
}

static bool check_source(const struct command *command, const struct ledger *ledger,
                         struct error *err)
{
    AUTO(str_free) char *table = str_printf("%s.table", ledger_name(ledger));
    AUTO(str_free) char *out = str_printf("%s.out", ledger_name(ledger));
    if (!gather_has_collected(ledger) && !gather_check_no_table(command, ledger_name(ledger), err))
        return false;
    for (size_t i = 0; command_mentions(command, out) && i < ledger_count(ledger); i++) {
        const struct history *history = ledger_at(ledger, i);
        if (history->status != STATUS_OK || history->last->has_out)
            continue;
        error_hint(err, "let '%s' write to {out}, or run it with --collect and gather {%s}",
                   ledger_name(ledger), table);
        return error_set(err, "{%s} has no value for '%s', which had no {out}", out, history->id);
    }
    return true;
}

/* A batch's whole {out} would give one task the records of another, and count them twice. */
static bool check_batches(const struct job_def *def, size_t index, struct error *err)
{
    const char *name = def->spec->gather.items[index], *ids[2];
    AUTO(str_free) char *out = str_printf("%s.out", name);
    bool takes_whole =
        template_repeats_alone(command_template_of(def->command, COMMAND_MAIN), out) ||
        (command_adds_name(def->command, "members") && command_mentions(def->command, "members"));
    if (!takes_whole || !gather_find_shared_out(def->gather, index, ids))
        return true;
    error_note(err, "each would get the results of the other too");
    error_hint(err,
               "run '%s' again with --rerun and the same --by, or name each member's own file, as "
               "in {%s}/{/.}.txt",
               name, out);
    return error_set(err, "--by: '%s' and '%s' have members in one batch of '%s', with one {out}",
                     ids[0], ids[1], name);
}

static bool check_members(const struct command *command, const struct template_values *values,
                          struct error *err)
{
    bool lists = command_mentions(command, "members");
    bool needs_input = template_repeats_input(command_template_of(command, COMMAND_MAIN));
    for (size_t i = 0; i < values->member_count; i++) {
        const struct task *task = values->members[i].task;
        if (needs_input && !task->input) {
            error_hint(err, "name a column, or write {%s.out} for its result",
                       command_spec(command)->gather.items[0]);
            return error_set(err, "{} has no value for the member '%s', which is a row", task->id);
        }
        if (lists && !values->members[i].names->count && !member_words_check_listed(task, err))
            return false;
    }
    struct command_length length =
        member_words_measure(command, values, member_words_room(command_spec(command)));
    if (length.shared + length.repeated <= 1)
        return true;
    error_note(err, "nothing was started");
    error_hint(err, "{members} is a file that lists them, as in: xargs -d '\\n' -a {members} ...");
    return error_set(err, "the %s members of '%s' make its command longer than the system allows",
                     show_count((int64_t)values->member_count).text, values->task->id);
}

static bool check_task(const struct job_def *def, const struct ledger *ledger,
                       const struct upstream *upstream, const struct planned *item,
                       struct error *err)
{
    const struct task *task = &def->tasks.items[item->task];
    AUTO(member_values_free) struct member_values members = {0};
    AUTO(pairs_free) struct pairs names = {0};
    AUTO(str_free) char *out = outputs_result_path(ledger, task->id);
    struct template_values values = {task, 1, out, .request = item->request, .names = &names};
    job_def_names(def, task, &item->request, NULL, &names);
    upstream_add_names(upstream, task->id, &names);
    return member_values_apply(&members, def, ledger, &values, &names, err) &&
           check_members(def->command, &values, err);
}

bool gather_check(const struct job_def *def, const struct ledger *ledger,
                  const struct upstream *upstream, const struct worklist *work, struct error *err)
{
    for (size_t i = 0; work->count && i < def->spec->gather.count; i++)
        if (!check_source(def->command, gather_ledger(def->gather, i), err) ||
            !check_batches(def, i, err))
            return false;
    for (size_t i = 0; i < work->count; i++)
        if (!check_task(def, ledger, upstream, &work->items[i], err))
            return false;
    return true;
}

/* The columns are not known yet, but there may be some. */
bool gather_check_early(const struct spec *spec, struct error *err)
{
    struct strvec none = {0};
    struct tasklist tasks = {.columns = {(char *[]){"row", NULL}, 1}};
    struct command *command =
        command_compile(spec, &tasks, &(struct command_names){&none, &none, &none}, NULL, err);
    bool compiled = command != NULL;
    command_free(command);
    return compiled;
}
