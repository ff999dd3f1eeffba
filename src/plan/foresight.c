#include "plan/foresight.h"

#include "plan/gather_check.h"

void foresight_free(struct foresight *foresight)
{
    for (size_t i = 0; i < foresight->count; i++) {
        free(foresight->items[i].name);
        strvec_free(&foresight->items[i].columns);
    }
    free(foresight->items);
}

void foresight_add(struct foresight *foresight, const struct plan *plan)
{
    if (!plan || !plan->def->command)
        return;
    const struct spec *spec = plan->def->spec;
    struct foreseen_campaign *added = ARRAY_PUSH(foresight->items, foresight->count);
    added->name = str_dup(spec->name);
    added->collects = spec->collect || (plan->ledger && gather_has_collected(plan->ledger));
    strvec_extend(&added->columns, &plan->def->tasks.columns);
}

static const struct foreseen_campaign *find(const struct foresight *foresight, const char *name)
{
    for (size_t i = 0; i < foresight->count; i++)
        if (str_equal(foresight->items[i].name, name))
            return &foresight->items[i];
    return NULL;
}

bool foresight_check_gather(const struct foresight *foresight, struct job_builder *builder,
                            struct error *err)
{
    const struct job_def *def = job_builder_def(builder);
    const struct strvec *gathered = &def->spec->gather;
    struct strvec *columns = &job_builder_tasks(builder)->columns;
    for (size_t i = 0; i < gathered->count; i++) {
        const struct foreseen_campaign *source = find(foresight, gathered->items[i]);
        if (!source)
            return true;
        for (size_t k = 0; k < source->columns.count; k++)
            if (!i || task_find_column(columns, source->columns.items[k]) < 0)
                strvec_push(columns, source->columns.items[k]);
    }
    AUTO(ledger_free) struct ledger *ledger = ledger_open(def->spec->dir, def->spec->name, err);
    if (!ledger || !job_builder_compile(builder, ledger, err))
        return false;
    for (size_t i = 0; i < gathered->count; i++)
        if (!find(foresight, gathered->items[i])->collects &&
            !gather_check_no_table(def->command, gathered->items[i], err))
            return false;
    return command_check_braces(def->command, err);
}
