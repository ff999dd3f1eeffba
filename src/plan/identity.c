#include "plan/identity.h"

#include <inttypes.h>
#include <xxhash.h>

#include "base/text.h"
#include "command/program.h"
#include "input/stamp.h"
#include "store/tasks.h"

static void add_named(struct pairs *identity, const char *flag, const char *name, const char *text)
{
    AUTO(str_free) char *key = str_printf("%s %s", flag, name);
    pairs_set(identity, key, text);
}

static void add_reached_names(struct job_def *def)
{
    const struct spec *spec = def->spec;
    const struct strvec *names = sizer_names(def->sizer);
    AUTO(strvec_free) struct strvec reached = {0};
    for (size_t i = 0; i < names->count; i++)
        if (command_uses(def->command, names->items[i]))
            sizer_reach(def->sizer, names->items[i], &reached);
    for (size_t i = 0; i < reached.count; i++) {
        const struct setting *let = settings_find(&spec->lets, reached.items[i]);
        const struct setting *probe = settings_find(&spec->probes, reached.items[i]);
        if (let || probe)
            add_named(&def->identity, let ? "--let" : "--probe", reached.items[i],
                      let ? let->text : probe->text);
    }
}

static char *show_digest(uint32_t digest)
{
    return str_printf("(a value with digest %08" PRIx32 ")", digest);
}

/* What stands for a digest of format 1 once it has the key. It is as long as what it replaces. */
static char *show_with_key(const char *shown, const struct env_key *key)
{
    return str_printf("(a value, keyed hash %08" PRIx32 ")", env_key_digest(key, shown));
}

static bool is_env_digest(const struct pair *part)
{
    return str_starts(part->name, "--env ") && str_starts(part->value, "(a value with digest ") &&
           strlen(part->value) == strlen("(a value with digest 01234567)");
}

/* A sum, so that the order of the options does not matter. */
static uint64_t hash_identity(const struct pairs *identity)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < identity->count; i++) {
        const struct pair *part = &identity->items[i];
        sum += XXH64(part->value, strlen(part->value), XXH64(part->name, strlen(part->name), 0));
    }
    return sum | 1;
}

bool identity_has_env(const struct pairs *identity)
{
    for (size_t i = 0; i < identity->count; i++)
        if (is_env_digest(&identity->items[i]))
            return true;
    return false;
}

uint64_t identity_add_key(const struct pairs *identity, const struct env_key *key,
                          struct pairs *changes)
{
    AUTO(pairs_free) struct pairs keyed = {0};
    for (size_t i = 0; i < identity->count; i++) {
        const struct pair *part = &identity->items[i];
        AUTO(str_free) char *shown = is_env_digest(part) ? show_with_key(part->value, key) : NULL;
        if (shown)
            pairs_set(changes, part->value, shown);
        pairs_set(&keyed, part->name, shown ?: part->value);
    }
    return hash_identity(&keyed);
}

/* A digest that goes back to format 1 keeps its form for as long as its value stays. */
void identity_take_env(struct job_def *def, const struct ledger *ledger, const struct env_key *key)
{
    const struct settings *env = &def->spec->env;
    const struct header *before = ledger_latest(ledger);
    for (size_t i = 0; i < env->count; i++) {
        const char *value = env->items[i].text;
        AUTO(str_free) char *name = str_printf("--env %s", env->items[i].name);
        AUTO(str_free) char *plain = show_digest(XXH64(value, strlen(value), 0) >> 32);
        AUTO(str_free) char *upgraded = show_with_key(plain, key);
        AUTO(str_free) char *fresh = show_digest(env_key_digest(key, value));
        const char *was = before ? pairs_get(&before->identity, name) : NULL;
        pairs_set(&def->identity, name,
                  str_equal(was, plain) || str_equal(was, upgraded) ? was : fresh);
    }
}

void identity_take(struct job_def *def)
{
    const struct spec *spec = def->spec;
    struct pairs *identity = &def->identity;
    AUTO(str_free) char *command = text_command_line(&spec->command);
    pairs_set(identity, spec->python ? "--python" : "command", spec->python ?: command);
    if (command_input_remark(def->command))
        pairs_set(identity, "the input", command_input_remark(def->command));
    if (spec->by && command_adds_name(def->command, "by") && spec_has_batches(spec) &&
        command_uses(def->command, "by"))
        pairs_set(identity, "--by", spec->by);
    if (spec->image)
        pairs_set(identity, "--image", spec->image);
    if (spec->setup)
        pairs_set(identity, "--setup", spec->setup);
    add_reached_names(def);
    def->command_hash = hash_identity(identity);
    def->program_hash = program_hash(spec);
    def->installed_hash = program_installed_hash(spec);
}

static void note_differences(const struct pairs *before, const struct pairs *now, struct error *err)
{
    for (size_t i = 0; i < before->count; i++) {
        const struct pair *old = &before->items[i];
        if (!str_equal(old->value, pairs_get(now, old->name)))
            error_note(err, "was: %s %s", old->name, old->value);
    }
    for (size_t i = 0; i < now->count; i++) {
        const struct pair *new = &now->items[i];
        if (!str_equal(new->value, pairs_get(before, new->name)))
            error_note(err, "now: %s %s", new->name, new->value);
    }
}

static bool has_attempts(const struct ledger *ledger)
{
    for (size_t i = 0; i < ledger_count(ledger); i++)
        if (ledger_at(ledger, i)->last || ledger_at(ledger, i)->assignment)
            return true;
    return false;
}

static bool check_command(const struct job_def *def, const struct ledger *ledger, struct error *err)
{
    const struct spec *spec = def->spec;
    const struct header *before = ledger_latest(ledger);
    if (before->command_hash == def->command_hash || spec->rerun || spec->keep_results)
        return true;
    note_differences(&before->identity, &def->identity, err);
    error_note(err, "nothing was started");
    error_hint(err, "add --rerun to redo every task, or --keep-results to keep those that are ok;\n"
                    "another --name keeps both");
    return error_set(err, "the command of campaign '%s' has changed", spec->name);
}

/* Whether any task's id is not an absolute path. A word may be a relative path too, and so may a
 * cell, or the command's own arguments. */
static bool depends_on_directory(const struct tasklist *tasks)
{
    for (size_t i = 0; i < tasks->count; i++)
        if (tasks->items[i].id[0] != '/')
            return true;
    return false;
}

static bool check_directory(const struct job_def *def, const struct ledger *ledger,
                            struct error *err)
{
    const char *before = ledger_latest(ledger)->cwd;
    if (ledger_started_here(ledger) || !depends_on_directory(&def->tasks))
        return true;
    error_note(err, "its ids are relative to '%s', and could mean other files from here", before);
    error_note(err, "nothing was started");
    error_hint(err, "run it from that directory, or use another -d or --name");
    return error_set(err, "campaign '%s' was started from another directory", def->spec->name);
}

static bool is_with_a_job(const struct history *history)
{
    return history && history->assignment && chunk_is_open(history->assignment->chunk) &&
           (history->status == STATUS_QUEUED || history->status == STATUS_RUNNING);
}

static uint64_t submitted_hash(const struct ledger *ledger, const struct job *job)
{
    const struct header *header = ledger_header(ledger, job->writer.origin.run_number);
    return header ? header->command_hash : 0;
}

/* A job runs what it was submitted with, and its result would pass for that of today's task. */
static bool check_jobs(const struct job_def *def, struct ledger *ledger, struct error *err)
{
    const struct spec *spec = def->spec;
    AUTO(tasklist_free) struct tasklist before = {0};
    for (size_t i = 0; ledger_job_count(ledger) && i < def->tasks.count; i++) {
        const struct task *task = &def->tasks.items[i], *was = NULL;
        const struct history *history = ledger_find(ledger, task->id);
        if (!is_with_a_job(history) || !shard_holds(spec->shard, task->id))
            continue;
        if (stamp_is_from_list(task) && !before.count)
            tasks_load(ledger, &before);
        if (stamp_is_from_list(task))
            was = tasklist_find(&before, task->id);
        bool same_row = !was || stamp_take(&before, was).hash == stamp_take(&def->tasks, task).hash;
        if (same_row &&
            submitted_hash(ledger, history->assignment->chunk->job) == def->command_hash)
            continue;
        error_note(err, "nothing was started");
        error_hint(err, "end the jobs with 'snug cancel' and repeat this command, or add "
                        "--keep-results to accept their results");
        return error_set(err, "'%s' was given to a job with the earlier %s, which may yet run",
                         task->id,
                         same_row      ? "command"
                         : task->piece ? "piece"
                                       : "row");
    }
    return true;
}

bool identity_check(const struct job_def *def, struct ledger *ledger, struct error *err)
{
    if (!ledger_latest(ledger) || !has_attempts(ledger))
        return true;
    return check_directory(def, ledger, err) && check_command(def, ledger, err) &&
           (def->spec->keep_results || check_jobs(def, ledger, err));
}
