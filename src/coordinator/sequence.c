#include "coordinator/sequence.h"

#include <errno.h>

#include "allocation/image_lookup.h"
#include "base/emit.h"
#include "command/image.h"
#include "learn/autosize.h"
#include "plan/env_upgrade.h"
#include "plan/sites.h"
#include "plan/upstream.h"
#include "plan/visible.h"
#include "scheduler/job_liveness.h"
#include "settings/rules_file.h"
#include "settings/site_file.h"
#include "settings/spec_json.h"

struct sequence {
    const struct presenter *presenter;
    struct stage *stages;
    size_t count;
    /* Once an earlier, detached campaign has ended: the list that it was left. Else NULL. */
    const struct json *resumed;
    struct strvec detached;      /* the names of those that were handed to the scheduler */
    struct strvec left;          /* and of those that wait for one that was */
    struct image_lookup *images; /* NULL until a stage is about to run */
};

static void sequence_free(struct sequence *sequence)
{
    for (size_t i = 0; i < sequence->count; i++)
        stage_close(&sequence->stages[i]);
    free(sequence->stages);
    strvec_free(&sequence->detached);
    strvec_free(&sequence->left);
    image_lookup_free(sequence->images);
}

/* Takes `text`. */
static void tell(const struct sequence *sequence, char *text)
{
    sequence->presenter->notice(sequence->presenter->context, text);
    free(text);
}

static bool can_run(const struct sequence *sequence, const struct stage *stage, struct error *err)
{
    return sequence->presenter->check_files(stage->plan, err) && stage_check(stage, true, err);
}

/* This takes a job, so it comes after every check. Another image makes another plan. */
static bool pin_image(struct sequence *sequence, struct stage *stage, struct error *err)
{
    const struct presenter *presenter = sequence->presenter;
    const struct ledger *ledger = stage->plan->ledger;
    bool is_new = false;
    if (!sequence->images)
        sequence->images = image_lookup_new(presenter->notice, presenter->context);
    if (!image_lookup_pin(sequence->images, &stage->spec, &stage->site, ledger, &is_new, err)) {
        stage->signal = image_lookup_signal(sequence->images);
        return false;
    }
    return !is_new || !ledger_count(ledger) ||
           (autosize_make_plan(stage->planner, err) && can_run(sequence, stage, err));
}

/* Waits for the campaigns that it comes after, then plans and checks it. */
static bool make_ready(struct sequence *sequence, struct stage *stage, struct error *err)
{
    const struct spec *spec = &stage->spec;
    const char *live = NULL;
    if (!upstream_find_live(spec, &live, err))
        return false;
    if (live)
        tell(sequence,
             str_printf("%s: waiting for '%s' to end%s", spec->name, live,
                        spec->detach
                            ? ", and only then detaching; campaigns of one file detach together"
                            : ""));
    for (size_t i = 0; live && i < spec->after.count; i++)
        if (!upstream_await(spec, spec->after.items[i], err))
            return false;
    if (image_needs_apptainer(spec) && !image_is_stored(spec))
        tell(sequence, str_printf("%s: preparing the image '%s', once", spec->name, spec->image));
    stage->will_run = true;
    return env_upgrade(spec, err) && stage_plan(stage, err) && can_run(sequence, stage, err) &&
           pin_image(sequence, stage, err);
}

/* One that may follow an earlier campaign of this call is planned again when its turn comes. */
static bool is_planned_later(const struct sequence *sequence, size_t index)
{
    return sequence->resumed || (index > 0 && sequence->stages[index].spec.after.count);
}

static const char *first_of(const struct strvec *wanted, const struct strvec *names)
{
    for (size_t i = 0; i < wanted->count; i++)
        if (strvec_has(names, wanted->items[i]))
            return wanted->items[i];
    return NULL;
}

static struct ledger *read_ledger(const struct spec *spec)
{
    AUTO(error_clear) struct error ignored = {0}; /* planning tells of it */
    return ledger_open(spec->dir, spec->name, &ignored);
}

/* The stages that depend on the first, directly or not, as a JSON list. Each has its name, its
 * spec, how many runs it has had, and the default site file: a job may lack the variables that name
 * that. */
static char *later_stages_of(const struct stage *stages, size_t count)
{
    AUTO(strvec_free) struct strvec names = {0};
    struct strbuf json = {0};
    AUTO(str_free) char *site_file = site_file_find(NULL);
    strvec_push(&names, stages[0].spec.name);
    emit_list(&json, NULL);
    for (size_t i = 1; i < count; i++) {
        if (!first_of(&stages[i].spec.after, &names))
            continue;
        strvec_push(&names, stages[i].spec.name);
        AUTO(ledger_free) struct ledger *ledger = read_ledger(&stages[i].spec);
        emit_object(&json, NULL);
        emit_string(&json, "name", stages[i].spec.name);
        spec_json_write(&json, "spec", &stages[i].spec, SPEC_WHOLE);
        emit_int(&json, "runs", ledger ? (int64_t)ledger_run_count(ledger) : 0);
        emit_string(&json, "site_file", site_file ?: "");
        emit_object_end(&json);
    }
    emit_list_end(&json);
    return strbuf_take(&json);
}

/* Whether this one will be started when another has ended. Each campaign has ended before its
 * backstop looks, so the last of several cannot miss that it is the last. */
static bool is_left_to_another(struct sequence *sequence, const struct spec *spec)
{
    AUTO(error_clear) struct error never_ran = {0};
    const char *before = first_of(&spec->after, &sequence->left);
    if (!before && (sequence->resumed || first_of(&spec->after, &sequence->detached)) &&
        !upstream_find_live(spec, &before, &never_ran))
        before = sequence->resumed ? spec->after.items[0] : NULL;
    if (!before)
        return false;
    strvec_push(&sequence->left, spec->name);
    tell(sequence, str_printf("%s: starts by itself when '%s' has ended", spec->name, before));
    return true;
}

/* Whether a resumed stage is under way or over: several backstops may get to it. One whose start
 * was cut short is to be started again, and has then been given its --rerun already. */
static bool was_started(const struct sequence *sequence, size_t index)
{
    struct spec *spec = &sequence->stages[index].spec;
    AUTO(ledger_free) struct ledger *ledger = sequence->resumed ? read_ledger(spec) : NULL;
    if (!ledger)
        return false;
    AUTO(job_liveness_close) struct job_liveness jobs = job_liveness_open();
    size_t runs_before = (size_t)json_int(json_get(json_at(sequence->resumed, index), "runs"), 0);
    ledger_judge(ledger, &jobs);
    for (size_t i = runs_before; i < ledger_run_count(ledger); i++) {
        const struct writer *run = ledger_run_at(ledger, i);
        if (!run->header || !shard_overlaps(run->header->shard, spec->shard))
            continue;
        if (run->stopped ? run->stop != STOPPED_SIGNAL : run->liveness == LIVENESS_LIVE)
            return true;
        spec->rerun &= !run->last_submitted;
    }
    return false;
}

static int refusal_of(const struct sequence *sequence, const struct stage *stage, struct error *err)
{
    sequence->presenter->place_hint(stage->spec.dir, stage->spec.name, err);
    return stage_refusal_status(stage);
}

static struct stage_result run_stage(struct sequence *sequence, size_t index, struct error *err)
{
    struct stage *stage = &sequence->stages[index];
    if (!(is_planned_later(sequence, index) ? make_ready(sequence, stage, err)
                                            : stage_enter(stage, err)))
        return (struct stage_result){.status = refusal_of(sequence, stage, err)};
    if (was_started(sequence, index)) /* while we planned */
        return (struct stage_result){.go_on = true};
    for (size_t i = index + 1; i < sequence->count; i++)
        strvec_push(&stage->later, sequence->stages[i].spec.name);
    AUTO(str_free)
    char *later = stage->spec.detach ? later_stages_of(stage, sequence->count - index) : NULL;
    return sequence->presenter->run(sequence->presenter->context, stage, later, err);
}

static int run_stages(struct sequence *sequence, struct error *err)
{
    int worst = EXIT_ALL_OK;
    struct stage_result result = {.go_on = true};
    for (size_t i = 0; i < sequence->count && result.go_on; i++) {
        struct stage *stage = &sequence->stages[i];
        if (was_started(sequence, i) || is_left_to_another(sequence, &stage->spec))
            continue;
        result = run_stage(sequence, i, err);
        if (sequence->resumed && result.status == EXIT_REFUSED && err->code == EBUSY) {
            error_clear(err); /* another backstop was quicker */
            result = (struct stage_result){.go_on = true};
        }
        if (result.detached)
            strvec_push(&sequence->detached, stage->spec.name);
        if (result.status == EXIT_REFUSED && i > 0)
            result.status = EXIT_SOME_FAILED; /* that status promises that nothing was started */
        worst = MAX(worst, result.status);
        stage_fresh_plan(stage, &stage->site); /* frees its memory for the next */
    }
    return worst;
}

static bool check_stage(struct sequence *sequence, size_t index, const struct foresight *earlier,
                        struct error *err)
{
    struct stage *stage = &sequence->stages[index];
    bool planned = false;
    if (!is_planned_later(sequence, index))
        return make_ready(sequence, stage, err);
    return stage_foresee(stage, earlier, &planned, err) &&
           (!planned || can_run(sequence, stage, err)) &&
           (!stage->spec.detach || visible_check_settings(&stage->spec, err));
}

int sequence_run(const struct campaigns *campaigns, const struct presenter *presenter,
                 struct error *err)
{
    size_t count = campaigns_count(campaigns);
    AUTO(sequence_free)
    struct sequence sequence = {presenter, xcalloc(count, sizeof(struct stage)), .count = count};
    AUTO(foresight_free) struct foresight earlier = {0};
    for (size_t i = 0; i < count; i++) {
        struct stage *stage = &sequence.stages[i];
        if (!stage_open(stage, campaigns, i, err) || !check_stage(&sequence, i, &earlier, err))
            return refusal_of(&sequence, stage, err);
        foresight_add(&earlier, stage->plan);
    }
    return run_stages(&sequence, err);
}

/* A backstop is small and short, so a later stage detaches from it in turn. */
static bool reopen(struct stage *stage, const struct json *spec, struct error *err)
{
    if (!spec_json_read(spec, &stage->spec, err))
        return false;
    stage->spec.detach = stage->spec.on != ON_LOCAL;
    stage->spec.quiet = true;
    return sites_find(&stage->spec, true, &stage->site, err) &&
           rules_file_read(stage->spec.rules, &stage->rules, err);
}

void sequence_list_names(const char *later_stages, struct strvec *names)
{
    AUTO(json_free) struct json *list = json_try_parse(later_stages);
    for (size_t i = 0; i < json_count(list); i++)
        strvec_take(names, json_dup_bytes(json_get(json_at(list, i), "name")));
}

int sequence_resume(const char *later_stages, const struct presenter *presenter, struct error *err)
{
    AUTO(json_free) struct json *list = NULL;
    if (!json_parse(later_stages, strlen(later_stages), &list, err))
        return EXIT_REFUSED;
    size_t count = json_count(list);
    AUTO(sequence_free)
    struct sequence sequence = {presenter, xcalloc(count + 1, sizeof(struct stage)), count,
                                .resumed = list};
    AUTO(str_free) char *site_file = json_dup_bytes(json_get(json_at(list, 0), "site_file"));
    if (site_file && *site_file)
        setenv("SNUG_SITE", site_file, 1);
    for (size_t i = 0; i < count; i++)
        if (!reopen(&sequence.stages[i], json_get(json_at(list, i), "spec"), err))
            return EXIT_REFUSED;
    return run_stages(&sequence, err);
}
