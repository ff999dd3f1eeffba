#include "allocation/staging.h"

#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/emit.h"
#include "base/json.h"
#include "base/show.h"
#include "os/file.h"
#include "os/own_program.h"
#include "scheduler/image_pin.h"
#include "scheduler/scheduler.h"
#include "scheduler/script.h"
#include "settings/setup_script.h"
#include "settings/spec_json.h"
#include "store/private_files.h"

#define MAX_PROGRAM_BYTES (1024 * MIB)
#define MAX_TEXT_BYTES (16 * MIB)

static char *absolute_path(const struct ledger *ledger, const char *name)
{
    AUTO(str_free) char *path = private_file_path(ledger_rundir(ledger), name);
    return path_absolute(path);
}

char *staging_log_stem(const struct ledger *ledger, uint32_t run_number, uint32_t first)
{
    AUTO(str_free) char *name = str_printf("%u.%u", run_number, first);
    return absolute_path(ledger, name);
}

char *staging_log_path(const struct ledger *ledger, uint32_t run_number, uint32_t first,
                       uint32_t index)
{
    AUTO(str_free) char *stem = staging_log_stem(ledger, run_number, first);
    return script_log_path(stem, index);
}

bool staging_check(const struct spec *spec, struct error *err)
{
    const struct scheduler_ops *ops = scheduler_find(spec->on);
    AUTO(strbuf_free) struct strbuf setup = {0};
    if (spec->allocation.nodes > 1 && !ops->on_each_node) {
        error_hint(err, "leave 'nodes' out of --allocation: snug then submits more jobs");
        return error_set(err, "%s has no jobs of several nodes", ops->title);
    }
    if (spec->jobs == 0) {
        error_hint(err, "leave out --on to debug a task here, or give -j 1");
        return error_set(err, "-j 0 runs tasks on this terminal, which a job does not have");
    }
    return (!ops->check_spec || ops->check_spec(spec, err)) &&
           (!spec->setup || setup_script_read(spec->setup, &setup, err));
}

static bool keep(const struct ledger *ledger, uint32_t run_number, const char *kind,
                 const struct strbuf *text, struct error *err)
{
    AUTO(str_free) char *name = str_printf("%u.%s", run_number, kind);
    return private_file_write(ledger_rundir(ledger), name, strbuf_text(text), text->length, false,
                              err);
}

static bool stage_program(struct staging *staging, const struct ledger *ledger, bool write,
                          struct error *err)
{
    AUTO(strbuf_free) struct strbuf bytes = {0};
    if (!file_read(own_program_path(), &bytes, MAX_PROGRAM_BYTES, err))
        return false;
    AUTO(str_free)
    char *name =
        str_printf("snug-%016llx", (unsigned long long)XXH3_64bits(bytes.data, bytes.length));
    staging->program = absolute_path(ledger, name);
    struct stat status;
    bool there = lstat(staging->program, &status) == 0 && S_ISREG(status.st_mode) &&
                 status.st_uid == geteuid() && (size_t)status.st_size == bytes.length;
    return !write || there ||
           private_file_write(ledger_rundir(ledger), name, bytes.data, bytes.length, true, err);
}

bool staging_write_settings(const struct job_settings *settings, const struct ledger *ledger,
                            uint32_t run_number, struct error *err)
{
    const struct spec *spec = settings->spec;
    AUTO(strbuf_free) struct strbuf setup = {0}, rules = {0}, json = {0};
    if (spec->setup && !(setup_script_read(spec->setup, &setup, err) &&
                         keep(ledger, run_number, "setup.sh", &setup, err)))
        return false;
    if (spec->rules && !(file_read(spec->rules, &rules, MAX_TEXT_BYTES, err) &&
                         keep(ledger, run_number, "rules.yaml", &rules, err)))
        return false;
    emit_object(&json, NULL);
    spec_json_write(&json, "spec", spec, SPEC_WHOLE);
    emit_raw(&json, "later_stages", settings->later_stages ? settings->later_stages : "[]");
    emit_strings(&json, "columns", settings->columns);
    emit_int(&json, "reserve_bytes", settings->reserve.mem_bytes);
    emit_int(&json, "reserve_s", settings->reserve.time_s);
    emit_bool(&json, "discovered", settings->site->discovered);
    emit_object_end(&json);
    return keep(ledger, run_number, "json", &json, err);
}

bool staging_make(struct staging *staging, const struct spec *spec, const struct ledger *ledger,
                  uint32_t run_number, bool write, struct error *err)
{
    staging->run_number = run_number;
    staging->cwd = getcwd(NULL, 0);
    if (!staging->cwd)
        return error_errno(err, "cannot find the working directory");
    AUTO(str_free) char *setup = str_printf("%u.setup.sh", run_number);
    staging->setup = spec->setup ? absolute_path(ledger, setup) : NULL;
    staging->image = image_pin_read(spec).id;
    return stage_program(staging, ledger, write, err);
}

void staging_free(struct staging *staging)
{
    free(staging->cwd);
    free(staging->program);
    free(staging->setup);
    free(staging->image);
}

bool staging_read(struct staged_settings *staged, const struct ledger *ledger, uint32_t run_number,
                  struct error *err)
{
    AUTO(strbuf_free) struct strbuf text = {0};
    AUTO(json_free) struct json *root = NULL;
    AUTO(str_free) char *name = str_printf("%u.json", run_number);
    if (!private_file_read(ledger_rundir(ledger), name, &text, err) ||
        !json_parse(strbuf_text(&text), text.length, &root, err) ||
        !spec_json_read(json_get(root, "spec"), &staged->spec, err))
        return false;
    staged->later_stages = str_dup(json_source(json_get(root, "later_stages")));
    staged->site_was_discovered = json_is_true(json_get(root, "discovered"));
    staged->reserve.mem_bytes = json_int(json_get(root, "reserve_bytes"), 0);
    staged->reserve.time_s = json_int(json_get(root, "reserve_s"), 0);
    const struct json *columns = json_get(root, "columns");
    for (size_t i = 0; i < json_count(columns); i++)
        strvec_take(&staged->columns, json_dup_bytes(json_at(columns, i)));
    AUTO(str_free) char *rules = str_printf("%u.rules.yaml", run_number);
    if (staged->spec.rules)
        str_set(&staged->spec.rules, private_file_path(ledger_rundir(ledger), rules));
    return true;
}

void staged_settings_free(struct staged_settings *staged)
{
    spec_free(&staged->spec);
    strvec_free(&staged->columns);
    free(staged->later_stages);
}
