#include "cli/sequence.h"

#include "base/emit.h"
#include "cli/sites.h"
#include "cli/watch.h"
#include "plan/upstream.h"
#include "settings/rules_file.h"
#include "settings/spec_json.h"

static bool wait_for_upstream(const struct spec *spec, struct error *err)
{
    const char *live = NULL;
    if (!upstream_find_live(spec, &live, err))
        return false;
    if (live)
        fprintf(stderr, "%s: waiting for '%s' to end%s\n", spec->name, live,
                spec->detach ? ", and only then detaching; campaigns of one file detach together"
                             : "");
    for (size_t i = 0; live && i < spec->after.count; i++)
        if (!upstream_await(spec, spec->after.items[i], err))
            return false;
    return true;
}

bool sequence_make_ready(struct stage *stage, struct error *err)
{
    return wait_for_upstream(&stage->spec, err) && stage_plan(stage, err) &&
           stage_check(stage, true, err);
}

bool sequence_defers(const struct stage *stages, size_t index)
{
    return index > 0 && stages[index].spec.after.count;
}

static const char *first_of(const struct strvec *wanted, const struct strvec *names)
{
    for (size_t i = 0; i < wanted->count; i++)
        if (strvec_has(names, wanted->items[i]))
            return wanted->items[i];
    return NULL;
}

/* The specs of the later stages that depend on the first, directly or not. */
static char *sequels_of(const struct stage *stages, size_t count)
{
    AUTO(strvec_free) struct strvec names = {0};
    struct strbuf json = {0};
    strvec_push(&names, stages[0].spec.name);
    emit_list(&json, NULL);
    for (size_t i = 1; i < count; i++) {
        if (!first_of(&stages[i].spec.after, &names))
            continue;
        strvec_push(&names, stages[i].spec.name);
        spec_json_write(&json, NULL, &stages[i].spec, SPEC_WHOLE);
    }
    emit_list_end(&json);
    return strbuf_take(&json);
}

struct course {
    bool resumed;
    struct strvec detached, left; /* names: handed to the scheduler, and waiting for one that was */
};

static void course_free(struct course *course)
{
    strvec_free(&course->detached);
    strvec_free(&course->left);
}

/* Whether another campaign's last round will run this one. Each ends its own journal before it
 * looks, so the last of several cannot miss that it is. */
static bool is_left_to_another(struct course *course, const struct spec *spec)
{
    AUTO(error_clear) struct error never_ran = {0};
    const char *before = first_of(&spec->after, &course->left);
    if (!before && (course->resumed || first_of(&spec->after, &course->detached)) &&
        !upstream_find_live(spec, &before, &never_ran))
        before = course->resumed ? spec->after.items[0] : NULL;
    if (!before)
        return false;
    strvec_push(&course->left, spec->name);
    fprintf(stderr, "%s: starts by itself when '%s' has ended\n", spec->name, before);
    return true;
}

static int run_course(struct course *course, struct stage *stages, size_t count,
                      const struct invocation *call, struct error *err)
{
    int worst = EXIT_ALL_OK;
    bool go_on = true;
    for (size_t i = 0; i < count && go_on; i++) {
        struct plan *plan = &stages[i].plan;
        int status = EXIT_REFUSED;
        if (is_left_to_another(course, &stages[i].spec))
            continue;
        go_on = !(course->resumed || sequence_defers(stages, i)) ||
                sequence_make_ready(&stages[i], err);
        AUTO(str_free)
        char *sequels = stages[i].spec.detach ? sequels_of(stages + i, count - i) : NULL;
        bool detached = false;
        if (go_on)
            status = watch_campaign(plan, call, sequels, &go_on, &detached, err);
        if (detached)
            strvec_push(&course->detached, stages[i].spec.name);
        if (status == EXIT_REFUSED && i > 0)
            status = EXIT_SOME_FAILED; /* that status promises that nothing was started */
        worst = MAX(worst, status);
        stage_fresh_plan(&stages[i]);
    }
    return worst;
}

int sequence_run(struct stage *stages, size_t count, const struct invocation *call,
                 struct error *err)
{
    AUTO(course_free) struct course course = {0};
    return run_course(&course, stages, count, call, err);
}

/* The round's job is small and short, so a sequel detaches from it in turn. */
static bool reopen(struct stage *stage, const struct json *spec, struct error *err)
{
    if (!spec_json_read(spec, &stage->spec, err))
        return false;
    stage->spec.detach = stage->spec.on != ON_LOCAL;
    stage->spec.quiet = true;
    return sites_find(&stage->spec, true, &stage->site, err) &&
           rules_file_read(stage->spec.rules, &stage->rules, err);
}

int sequence_resume(const char *sequels_json, const struct invocation *call, struct error *err)
{
    AUTO(course_free) struct course course = {.resumed = true};
    AUTO(json_free) struct json *list = NULL;
    if (!json_parse(sequels_json, strlen(sequels_json), &list, err))
        return EXIT_REFUSED;
    size_t count = json_count(list);
    AUTO(ptr_free) struct stage *stages = xcalloc(count + 1, sizeof *stages);
    bool opened = true;
    for (size_t i = 0; i < count && opened; i++)
        opened = reopen(&stages[i], json_at(list, i), err);
    int status = opened ? run_course(&course, stages, count, call, err) : EXIT_REFUSED;
    for (size_t i = 0; i < count; i++)
        stage_close(&stages[i]);
    return status;
}
