#include "cli/lint.h"

#include "os/file.h"
#include "scheduler/registry.h"

/* Warns of a quoted shell operator such as '>'. Users of GNU parallel write those, since it joins
 * its words into a shell line. */
static void find_operator(const struct strvec *command, struct strvec *warnings)
{
    static const char *const operators[] = {">", ">>", "2>", "2>&1", "<", "|", "&&", "||"};
    static const char *const take_them[] = {"expr", "test", "[", "sh", "bash"};
    for (size_t i = 0; command->count && i < ARRAY_LEN(take_them); i++)
        if (str_equal(path_base(command->items[0]), take_them[i]))
            return;
    for (size_t i = 0; i < ARRAY_LEN(operators); i++) {
        if (!strvec_has(command, operators[i]))
            continue;
        strvec_take(warnings, str_printf("'%s' reaches %s as an argument; for a shell to read it, "
                                         "put the whole command in one pair of quotes",
                                         operators[i], command->items[0]));
        return;
    }
}

/* A quoted '>' before {out} would leave an empty result, and many programs would still exit 0. */
bool lint_check(const struct plan *plan, struct error *err)
{
    const struct spec *spec = plan->def->spec;
    char *const *words = spec->command.items;
    for (size_t i = 1; i + 1 < spec->command.count && !spec->command_as_given; i++) {
        if (!str_list_has("> >> 2> &>", ' ', words[i]) || !str_starts(words[i + 1], "{out}/"))
            continue;
        error_hint(err, "for a shell to read it, put the whole command in one pair of quotes");
        return error_set(err,
                         "'%s' would reach %s as an argument, and nothing would be saved in %s",
                         words[i], words[0], words[i + 1]);
    }
    return true;
}

/* Warns of cluster options that have no effect. Without --on, the tasks would run on the login
 * node. */
static void find_cluster_option(const struct plan *plan, struct strvec *warnings)
{
    const struct spec *spec = plan->def->spec;
    const char *flag = spec->partition           ? "--partition"
                       : spec->account           ? "--account"
                       : spec->project           ? "--project"
                       : spec->select.count      ? "--select"
                       : spec->submit_args.count ? "--submit-arg"
                                                 : NULL;
    if (spec->on != ON_LOCAL)
        return;
    int64_t count = 0;
    if (spec->project && str_to_int(spec->project, &count))
        strvec_take(
            warnings,
            str_printf(
                "-P names a PBS project; for the concurrency that xargs sets with it, write -j %s",
                spec->project));
    else if (flag && !settings_find(&spec->given, "on"))
        strvec_take(warnings, str_printf("%s is for a cluster, but the tasks run on this machine; "
                                         "add " SCHEDULER_FLAGS,
                                         flag));
}

static void find_uncapped(const struct plan *plan, enum resource which, int64_t cap,
                          struct strvec *warnings)
{
    const char *name = resource_name(which);
    if (cap <= 0 && sizer_is_auto(plan->def->sizer, which))
        strvec_take(warnings, str_printf("without --max-%s, a low guess of --%s auto cannot be "
                                         "raised, so it guesses high; give the cap to waste less",
                                         name, name));
}

void lint_command_line(const struct plan *plan, struct strvec *warnings)
{
    find_operator(&plan->def->spec->command, warnings);
    find_cluster_option(plan, warnings);
    find_uncapped(plan, RESOURCE_MEM, plan->def->caps.mem_bytes, warnings);
    find_uncapped(plan, RESOURCE_TIME, plan->def->caps.time_s, warnings);
}
