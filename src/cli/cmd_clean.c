#include <fcntl.h>
#include <unistd.h>

#include "cli/announce.h"
#include "cli/lookup.h"
#include "cli/subcommand.h"
#include "command/image.h"
#include "os/safe_path.h"
#include "plan/recorded.h"
#include "report/keyed_mark.h"
#include "report/phrase.h"
#include "report/replace.h"
#include "report/suggest.h"
#include "report/tables.h"
#include "report/terminal.h"
#include "store/space.h"

static void print_kind(const struct ledger *ledger, int64_t bytes, const char *what,
                       const char *command)
{
    AUTO(str_free) char *line = suggest_reader(ledger, command, NULL);
    printf("  %10s  %-28s  %s\n", show_bytes(bytes).text, what, line);
}

static void print_name(FILE *stream, const struct ledger *ledger, const char *rest)
{
    AUTO(strbuf_free) struct strbuf line = {0};
    terminal_add(&line, false, TINT_NONE, "%s:%s", ledger_name(ledger), rest);
    fprintf(stream, "%s\n", line.data);
}

static bool shows_only(const struct flags *flags)
{
    return !flags->failed && !flags->withdrawn && !flags->images;
}

/* The campaigns of a run directory share its images. A task that runs may use an older one. */
static bool list_unused_images(const char *dir, struct strvec *paths, struct error *err)
{
    AUTO(strvec_free) struct strvec names = {0};
    AUTO(pairs_free) struct pairs campaigns = {0};
    AUTO(str_free) char *store = path_join(dir, ".images");
    if (access(store, F_OK) != 0)
        return true;
    if (!rundir_campaigns(dir, &names, NULL, err))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        AUTO(ledger_free) struct ledger *ledger = ledger_open(dir, names.items[i], err);
        if (!ledger)
            return false;
        const struct header *latest = ledger_latest(ledger);
        const char *image = latest ? pairs_get(&latest->identity, "--image") : NULL;
        struct activity activity = view_activity(ledger);
        if (image && activity.runs + activity.jobs)
            return true;
        if (image)
            pairs_set(&campaigns, names.items[i], image);
    }
    image_list_unused(dir, &campaigns, paths);
    return true;
}

static bool clean_images(const struct ledger *ledger, bool remove, struct error *err)
{
    AUTO(strvec_free) struct strvec paths = {0};
    AUTO(str_free) char *store = path_join(ledger_dir(ledger), ".images");
    int64_t bytes = 0;
    if (!list_unused_images(ledger_dir(ledger), &paths, err))
        return false;
    for (size_t i = 0; i < paths.count; i++) {
        bytes += space_of_entry(AT_FDCWD, paths.items[i]);
        if (remove && !safe_remove(AT_FDCWD, paths.items[i]))
            return error_errno(err, "cannot remove '%s'", paths.items[i]);
    }
    if (paths.count && remove) {
        rmdir(store);
        fprintf(stderr, "unused images: freed %s\n", show_bytes(bytes).text);
    } else if (paths.count) {
        puts("all campaigns:");
        print_kind(ledger, bytes, "unused images", "clean --images");
    }
    return true;
}

static bool clean(const struct view *view, const struct flags *flags, struct error *err)
{
    struct ledger *ledger = view->ledger;
    bool only_shows = shows_only(flags);
    struct space failed = {0}, withdrawn = {0};
    struct activity activity = view_activity(ledger);
    AUTO(str_free) char *work_dir = recorded_work_dir(ledger);
    struct space_setup setup = {ledger, &view->tasks, work_dir, activity.runs + activity.jobs};
    if (((only_shows || flags->failed) && !space_of_failed(&setup, flags->failed, &failed, err)) ||
        ((only_shows || flags->withdrawn) &&
         !space_of_withdrawn(ledger, flags->withdrawn, &withdrawn, err)))
        return false;
    if (!only_shows) {
        AUTO(str_free)
        char *freed = str_printf(" freed %s", show_bytes(failed.bytes + withdrawn.bytes).text);
        print_name(stderr, ledger, freed);
        return true;
    }
    AUTO(strbuf_free) struct strbuf all = {0};
    strbuf_puts(&all, "clean --all");
    AUTO(str_free) char *plain = suggest_reader(ledger, "clean", NULL);
    if (!strstr(plain, " --name "))
        suggest_add_words(&all, (char *[]){"--name", (char *)ledger_name(ledger)}, 2);
    print_name(stdout, ledger, "");
    print_kind(ledger, failed.bytes, "files of failed attempts", "clean --failed");
    print_kind(ledger, withdrawn.bytes, "results of withdrawn tasks", "clean --withdrawn");
    print_kind(ledger, space_of_campaign(ledger), "everything, with its results", all.data);
    return true;
}

/* NAME.json keeps the records of other programs. */
static bool has_foreign_records(const char *path)
{
    AUTO(stream_close) FILE *file = file_open_own(path);
    AUTO(str_free) char *line = NULL;
    for (size_t size = 0; file && getline(&line, &size, file) > 0;)
        if (line[strspn(line, "{}\n")] && !str_ends(line, KEYED_MARK))
            return true;
    return false;
}

/* NAME.csv and the like. Those of a campaign NAME.x look like NAME's split tables, and stay. */
static void list_tables(const struct ledger *ledger, const struct strvec *campaigns,
                        struct strvec *paths, struct strvec *edited)
{
    AUTO(fd_close) int dir = open(ledger_dir(ledger), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO(strvec_free) struct strvec entries = {0};
    safe_list(dir, &entries);
    for (size_t i = 0; i < entries.count; i++) {
        const char *entry = entries.items[i], *owner = "";
        for (size_t k = 0; k < campaigns->count; k++) {
            const char *name = campaigns->items[k];
            if (str_starts(entry, name) && entry[strlen(name)] == '.' &&
                strlen(name) > strlen(owner))
                owner = name;
        }
        AUTO(str_free) char *path = path_join(ledger_dir(ledger), entry);
        AUTO(str_free) char *keyed = str_printf("%s.json", ledger_name(ledger));
        if (str_equal(owner, ledger_name(ledger)) && !strvec_has(campaigns, entry) &&
            !str_equal(entry, "report.html") && rundir_owns(ledger_dir(ledger), entry) &&
            !(str_equal(entry, keyed) && has_foreign_records(path)))
            strvec_push(replace_was_edited(ledger, path) ? edited : paths, path);
    }
}

static bool remove_all(const struct view *view, struct error *err)
{
    struct ledger *ledger = view->ledger;
    struct activity activity = view_activity(ledger);
    if (activity.runs + activity.jobs) {
        AUTO(str_free) char *cancel = suggest_reader(ledger, "cancel", NULL);
        error_hint(err, "stop it first: %s", cancel);
        return error_set(err, "the campaign '%s' is running, so nothing was removed",
                         ledger_name(ledger));
    }
    AUTO(strvec_free) struct strvec campaigns = {0};
    AUTO(strvec_free) struct strvec tables = {0};
    AUTO(strvec_free) struct strvec edited = {0};
    bool is_gone = false;
    if (!rundir_campaigns(ledger_dir(ledger), &campaigns, NULL, err))
        return false;
    list_tables(ledger, &campaigns, &tables, &edited);
    if (campaigns.count == 1)
        strvec_take(&tables, path_join(ledger_dir(ledger), "run_status.csv"));
    if (!space_remove_campaign(ledger, &view->tasks, &is_gone, err))
        return false;
    for (size_t i = 0; i < tables.count; i++)
        unlink(tables.items[i]);
    print_name(stderr, ledger,
               is_gone ? " removed" : " removed; its folder stays, with files that are not snug's");
    for (size_t i = 0; i < edited.count; i++)
        announce_line("  '%s' stays, since it was edited", edited.items[i]);
    AUTO(merged_free) struct merged merged = {0};
    return campaigns.count == 1 || tables_merge(ledger_dir(ledger), NULL, false, &merged, err);
}

static int run(const struct invocation *call, struct error *err)
{
    if (call->flags.all && !call->spec.name) {
        error_hint(err, "add --name NAME; 'snug clean' lists the campaigns");
        error_write_what(err, "--all removes a campaign with its results, so it must be named");
        return EXIT_REFUSED;
    }
    AUTO(views_close) struct views views = {0};
    if (!lookup_open(call, SCOPE_ALL, &views, err))
        return EXIT_REFUSED;
    const struct flags *flags = &call->flags;
    if (flags->all && !remove_all(views.items, err))
        return EXIT_REFUSED;
    bool of_tasks = !flags->all && (flags->failed || flags->withdrawn || !flags->images);
    for (size_t i = 0; of_tasks && i < views.count; i++)
        if (!clean(&views.items[i], flags, err))
            return EXIT_CANNOT_GO_ON;
    if ((flags->all || flags->images || shows_only(flags)) &&
        !clean_images(views.items[0].ledger, flags->all || flags->images, err))
        return EXIT_CANNOT_GO_ON;
    return EXIT_ALL_OK;
}

const struct subcommand command_clean = {
    .name = "clean",
    .rank = 85,
    .summary = "show the disk space that could be freed, or free it",
    .usage = "[OPTIONS]",
    .examples = "snug clean\n"
                "snug clean --failed\n"
                "snug clean --all --name trial",
    .run = run,
};
