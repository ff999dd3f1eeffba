#include "cli/file_check.h"

#include "report/replace.h"
#include "store/foreign.h"

static bool check_by(const struct plan *plan, struct ledger *ledger, struct error *err)
{
    size_t count = command_wants_out(plan->def->command) ? plan->work.count : 0;
    AUTO(ptr_free) uint32_t *positions = xcalloc(count + 1, sizeof *positions);
    for (size_t i = 0; i < count; i++)
        positions[i] = plan->work.items[i].task;
    return replace_check_tables(ledger, plan->def->spec->collect, err) &&
           foreign_check_folder(ledger, err) &&
           foreign_check_results(ledger, &plan->def->tasks, positions, count, err);
}

/* Reads the journals again before it refuses, since the file may be the work of a run that began
 * after they were read. */
bool file_check(const struct plan *plan, struct error *err)
{
    if (check_by(plan, plan->ledger, err))
        return true;
    error_clear(err);
    const struct spec *spec = plan->def->spec;
    AUTO(ledger_free) struct ledger *ledger = ledger_open(spec->dir, spec->name, err);
    return ledger && check_by(plan, ledger, err);
}
