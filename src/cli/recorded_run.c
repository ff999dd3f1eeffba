#include "cli/recorded_run.h"

#include <errno.h>
#include <unistd.h>

#include "input/list.h"
#include "os/file.h"
#include "report/view.h"
#include "settings/respell.h"
#include "store/command_line.h"
#include "store/handovers.h"

static void add_handover(struct recorded_run *run, const struct ledger *ledger, uint32_t number)
{
    AUTO(strvec_free) struct strvec words = {0};
    AUTO(invocation_free) struct invocation handed = {0};
    AUTO(error_clear) struct error ignored = {0};
    strvec_split(&words, "snug resume", ' ');
    if (!handovers_read(ledger_rundir(ledger), run->header->run_number, number, &words) ||
        !args_parse((int)words.count, words.items, &handed, &ignored))
        return;
    bool is_scoped = run->from_file && !run->line.spec.name;
    for (size_t i = 0; i < handed.layer.count; i++)
        respell_add(&run->line, &handed.layer.items[i], is_scoped ? ledger_name(ledger) : NULL);
}

static void add_handovers(struct recorded_run *run, const struct ledger *ledger)
{
    for (size_t i = 0; i < ledger_run_count(ledger); i++) {
        const struct writer *writer = ledger_run_at(ledger, i);
        for (uint32_t at = 0; writer->header == run->header && at < writer->handover_count; at++)
            if (!writer->handovers[at].refused)
                add_handover(run, ledger, at + 1);
    }
}

bool recorded_run_read(struct recorded_run *run, const struct ledger *ledger, uint32_t run_number,
                       struct error *err)
{
    run->header = run_number ? ledger_header(ledger, run_number) : ledger_latest(ledger);
    if (!run->header && run_number)
        return error_set(err, "the campaign '%s' has no run %u", ledger_name(ledger), run_number);
    if (!run->header || !command_line_read(ledger, run->header, true, &run->words) ||
        !str_equal(run->words.items[1], "run")) {
        error_hint(err, "repeat the 'snug run' command");
        return error_set(err, "the command line of '%s' is not on record, or is damaged",
                         ledger_name(ledger));
    }
    if (!args_parse((int)run->words.count, run->words.items, &run->line, err)) {
        error_note(err, "in the recorded command line of '%s'", ledger_name(ledger));
        return false;
    }
    run->from_file = !run->line.spec.command.count && !run->line.spec.python;
    add_handovers(run, ledger);
    respell_drop_unrepeated(&run->line);
    /* The index of an array job is not ours, so the shards run as one. */
    const struct layer_entry *shard = layer_find(&run->line.layer, "shard");
    if (shard && !strchr("0123456789", *shard->value.text))
        respell_drop(&run->line, "shard");
    return true;
}

/* Where the run's working directory is now. A run directory that was moved or copied from inside
 * its project took the project along. */
static char *working_dir_of(const struct header *header, const char *real_dir)
{
    const char *then = header->run_dir;
    size_t length = strlen(header->cwd);
    if (then && str_starts(then, header->cwd) && (!then[length] || then[length] == '/') &&
        str_ends(real_dir, then + length))
        return str_ndup(real_dir, MAX(strlen(real_dir) - strlen(then + length), 1));
    return str_dup(header->cwd);
}

bool recorded_run_enter(const struct recorded_run *run, const struct ledger *ledger,
                        const char *real_dir, bool *moved, struct error *err)
{
    *moved = !rundir_is_same_cwd(ledger_rundir(ledger), run->header);
    if (!*moved)
        return true;
    AUTO(str_free) char *path = working_dir_of(run->header, real_dir);
    if (chdir(path) == 0 && setenv("PWD", path, true) == 0)
        return true;
    error_write_errno(err, "cannot enter '%s', where the run was started", path);
    error_hint(err, "if that folder has moved, resume from where it is now");
    return false;
}

static bool was_consumed(const struct ledger *ledger, const char *path)
{
    struct stat st;
    if (lstat(path, &st) == 0 || errno != ENOENT)
        return false;
    AUTO(str_free) char *id = list_file_id(path);
    return history_succeeded(ledger_find(ledger, id));
}

bool recorded_run_drop_consumed(struct recorded_run *run, const struct ledger *ledger)
{
    struct invocation *line = &run->line;
    if (run->from_file || !line->operands.count)
        return true;
    AUTO(strvec_free) struct strvec all = line->operands;
    line->operands = (struct strvec){0};
    for (size_t i = 0; i < all.count; i++)
        if (!was_consumed(ledger, all.items[i]))
            strvec_push(&line->operands, all.items[i]);
    return line->operands.count || line->spec.has_words || line->spec.lists.count;
}

void recorded_run_free(struct recorded_run *run)
{
    invocation_free(&run->line);
    strvec_free(&run->words);
}
