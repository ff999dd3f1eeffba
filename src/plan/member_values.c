#include "plan/member_values.h"

#include "command/member_words.h"
#include "os/file.h"
#include "store/outputs.h"

bool member_values_add(struct member_values *self, const struct job_def *def,
                       const struct upstream *upstream, const struct task *task,
                       const struct request *request, const struct pairs *shrunk)
{
    struct member *member = ARRAY_PUSH(self->members.items, self->members.count);
    member->task = task;
    upstream_add_names(upstream, task->id, &member->upstream);
    return job_def_names(def, task, request, shrunk, &member->upstream);
}

bool member_values_apply(struct member_values *self, const struct job_def *def,
                         const struct ledger *ledger, struct template_values *values,
                         struct pairs *names, struct error *err)
{
    if (def->gather)
        gather_members(def->gather, values->task->id, &self->members);
    self->items = xcalloc(self->members.count + 1, sizeof *self->items);
    for (size_t i = 0; i < self->members.count; i++)
        self->items[i] =
            (struct template_member){self->members.items[i].task, &self->members.items[i].upstream};
    values->members = self->items;
    values->member_count = self->members.count;
    AUTO(str_free) char *path = NULL;
    if (command_adds_name(def->command, "members")) {
        AUTO(place_free)
        struct place place = outputs_place(ledger, values->task->id, values->attempt);
        path = outputs_members_path(&place);
    }
    return member_words_add_names(def->command, values, path, names, err);
}

void member_values_free(struct member_values *self)
{
    members_free(&self->members);
    free(self->items);
}
