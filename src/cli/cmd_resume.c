#include "cli/hand_over.h"
#include "cli/lookup.h"
#include "cli/recorded_run.h"
#include "cli/subcommand.h"
#include "plan/piped_inputs.h"
#include "report/suggest.h"
#include "settings/campaigns.h"
#include "settings/option.h"
#include "settings/respell.h"
#include "store/trust.h"

extern const struct subcommand command_run;

static void set_option(struct invocation *line, const char *key, const char *text)
{
    struct flag_name flag = option_flag(key);
    respell_add(line, &(struct layer_entry){option_find(key), {NULL, (char *)text, flag.text}},
                NULL);
}

/* The campaign of a YAML file that --name picks, or NULL. */
static const char *picked_campaign(const struct recorded_run *run, const struct invocation *call)
{
    return run->from_file && !run->line.spec.name ? call->spec.name : NULL;
}

static bool has_any(const struct strvec *names, const struct strvec *wanted)
{
    for (size_t i = 0; i < wanted->count; i++)
        if (strvec_has(names, wanted->items[i]))
            return true;
    return false;
}

/* Leaves the picked campaign and, unless it is to run `alone`, those that follow it or never ran.
 */
static bool narrow_to(struct invocation *line, const char *picked, bool alone, const char *dir,
                      struct error *err)
{
    AUTO(strvec_free) struct strvec begun = {0};
    AUTO(strvec_free) struct strvec kept = {0};
    AUTO(campaigns_close) struct campaigns *campaigns = campaigns_open(line, err);
    if (!campaigns || !rundir_campaigns(dir, &begun, NULL, err))
        return false;
    strvec_push(&kept, picked);
    for (size_t i = 0; !alone && i < campaigns_count(campaigns); i++) {
        AUTO(spec_free) struct spec spec = {0};
        campaigns_spec(campaigns, i, false, &spec);
        if (!strvec_has(&begun, spec.name) || has_any(&kept, &spec.after) ||
            has_any(&kept, &spec.gather))
            strvec_push(&kept, spec.name);
    }
    strvec_free(&line->operands);
    line->operands = kept;
    kept = (struct strvec){0};
    return true;
}

static void add_options(struct recorded_run *run, const struct invocation *call)
{
    struct invocation *line = &run->line;
    const char *campaign = picked_campaign(run, call);
    for (size_t i = 0; i < call->layer.count; i++) {
        const struct layer_entry *entry = &call->layer.items[i];
        if (!str_equal(entry->option->key, "dir") && !str_equal(entry->option->key, "name"))
            respell_add(line, entry, campaign);
    }
    strvec_extend(&line->flags.sets, &call->flags.sets);
    if (call->flags.file)
        str_set(&line->flags.file, str_dup(call->flags.file));
}

/* Whether the run directory is still where the line finds it, from the working directory. */
static bool finds_run_dir(const struct header *header, const char *real_dir)
{
    AUTO(json_free) struct json *settings = view_settings_of(header);
    AUTO(str_free) char *given = json_dup_bytes(json_get(settings, "dir"));
    AUTO(str_free) char *found = realpath(given ?: "snug-run", NULL);
    return str_equal(found, real_dir);
}

/* The line to run, and the one to record for the next resume. */
struct lines_to_use {
    struct strvec to_run, to_record;
};

static void lines_to_use_free(struct lines_to_use *lines)
{
    strvec_free(&lines->to_run);
    strvec_free(&lines->to_record);
}

/* Leaves `lines` empty if there is nothing to run. */
static bool make_lines(struct ledger *ledger, const struct invocation *call,
                       struct lines_to_use *lines, struct error *err)
{
    AUTO(recorded_run_free) struct recorded_run run = {0};
    AUTO(str_free) char *real_dir = realpath(ledger_dir(ledger), NULL);
    bool moved = false;
    if (!real_dir)
        return error_errno(err, "cannot find '%s'", ledger_dir(ledger));
    if (!recorded_run_read(&run, ledger, (uint32_t)call->flags.run_number, err) ||
        !piped_inputs_restore(ledger, run.header, err) ||
        !recorded_run_enter(&run, ledger, real_dir, &moved, err))
        return false;
    if (!recorded_run_drop_consumed(&run, ledger))
        return true;
    if (!run.from_file)
        set_option(&run.line, "name", ledger_name(ledger));
    if (!finds_run_dir(run.header, real_dir))
        set_option(&run.line, "dir", real_dir);
    /* What is done for a few tasks, such as -j 0 to debug one, must not stay for all. */
    if (call->spec.only.count)
        respell_words(&run.line, &lines->to_record);
    add_options(&run, call);
    if (!call->spec.only.count)
        respell_words(&run.line, &lines->to_record);
    const char *picked = picked_campaign(&run, call);
    if (picked && !narrow_to(&run.line, picked, call->spec.only.count, real_dir, err))
        return false;
    if (moved) /* so that the paths and commands that it prints are right where the user is */
        set_option(&run.line, "dir", real_dir);
    AUTO(str_free) char *hidden = respell_find_hidden(&run.line);
    if (hidden) {
        error_hint(err, "give it again: add --env %s=VALUE", hidden);
        return error_set(err, "the value of --env %s is no longer in '%s/jobs'", hidden,
                         rundir_root(ledger_rundir(ledger)));
    }
    respell_words(&run.line, &lines->to_run);
    return true;
}

static int run_line(const struct invocation *call, const struct lines_to_use *lines,
                    struct error *err)
{
    AUTO(invocation_free) struct invocation line = {0};
    if (!lines->to_run.count) {
        fputs("nothing is left to do: every input was done, and is gone\n", stderr);
        return EXIT_ALL_OK;
    }
    if (!args_parse((int)lines->to_run.count, lines->to_run.items, &line, err))
        return EXIT_REFUSED;
    line.recorded = &lines->to_record;
    line.flags.dry_run = call->flags.dry_run;
    line.flags.json = call->flags.json;
    line.flags.script = call->flags.script;
    return command_run.run(&line, err);
}

static int run(const struct invocation *call, struct error *err)
{
    if (call->spec.command.count || call->spec.has_words) {
        error_hint(err, "for another command or other inputs, use 'snug run'");
        error_write_what(err, "'snug resume' takes only options");
        return EXIT_REFUSED;
    }
    AUTO(strvec_free) struct strvec names = {0};
    AUTO(ledger_free) struct ledger *ledger = NULL;
    AUTO(lines_to_use_free) struct lines_to_use lines = {0};
    if (!lookup_names(call, SCOPE_LATEST, &names, err) ||
        !(ledger = ledger_open(call->spec.dir, names.items[0], err)) || !trust_check(ledger, err))
        return EXIT_REFUSED;
    enum hand_over_result handed =
        call->flags.dry_run ? HAND_OVER_NOT_LIVE : hand_over(ledger, call, err);
    suggest_in_hint(call->spec.dir, names.items[0], err);
    if (handed != HAND_OVER_NOT_LIVE)
        return handed == HAND_OVER_DONE ? EXIT_ALL_OK : EXIT_REFUSED;
    if (!make_lines(ledger, call, &lines, err))
        return EXIT_REFUSED;
    ledger_close(STEAL(ledger));
    return run_line(call, &lines, err);
}

const struct subcommand command_resume = {
    .name = "resume",
    .rank = 15,
    .summary = "go on with the latest campaign, adding any options of 'snug run'",
    .usage = "[OPTIONS]",
    .examples = "snug resume\n"
                "snug resume --max-mem 48G\n"
                "snug resume -d /scratch/screen --name embed --retry-failed",
    .run = run,
};
