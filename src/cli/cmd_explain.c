#include "cli/lookup.h"
#include "cli/subcommand.h"
#include "report/explain.h"
#include "report/records.h"
#include "report/suggest.h"
#include "report/terminal.h"

/* The same id in several campaigns is explained in each. */
static bool explain(const struct views *views, const char *operand, bool json, struct strbuf *out)
{
    size_t start = out->length;
    for (const struct view *view = views->items; view != views->items + views->count; view++) {
        const struct task *task = lookup_task(view, operand);
        if (!task)
            continue;
        if (json) {
            struct task_view task_view = task_view_of(view->ledger, task->id);
            AUTO(str_free)
            char *place = suggest_place(ledger_dir(view->ledger), ledger_name(view->ledger));
            records_add_json(out, view->ledger, &task_view, place);
        } else {
            strbuf_puts(out, out->length ? "\n" : "");
            explain_add(out, view, task->id, terminal_of(stdout).colour);
        }
    }
    return out->length > start;
}

static int run(const struct invocation *call, struct error *err)
{
    AUTO(views_close) struct views views = {0};
    AUTO(strbuf_free) struct strbuf text = {0};
    if (!lookup_open(call, SCOPE_ALL, &views, err))
        return EXIT_REFUSED;
    for (size_t i = 0; i < call->operands.count; i++) {
        if (!explain(&views, call->operands.items[i], call->flags.json, &text)) {
            lookup_no_such_task(&views, call->operands.items[i], err);
            return EXIT_REFUSED;
        }
    }
    fputs(strbuf_text(&text), stdout);
    return EXIT_ALL_OK;
}

const struct subcommand command_explain = {
    .name = "explain",
    .rank = 40,
    .summary = "show each attempt of a task: request, use, cause, and how to repeat it",
    .usage = "[OPTIONS] TASK",
    .examples = "snug explain cifs/ABAVIJ.cif",
    .run = run,
};
