#include "plan/recheck.h"

#include "command/verify.h"
#include "input/result.h"
#include "os/file.h"
#include "os/subprocess.h"
#include "store/outputs.h"
#include "store/streams.h"

enum { INLINE_BYTES = 4096, CHECK_LIMIT_S = 3600 };

/* `env` puts the task's variables on top of ours, and changes the directory. */
static void add_launcher(struct strvec *argv, const struct strvec *env, const char *cwd)
{
    strvec_push(argv, "env");
    if (cwd) {
        strvec_push(argv, "-C");
        strvec_push(argv, cwd);
    }
    for (size_t i = 0; i < env->count; i++)
        if (!strchr(env->items[i], '='))
            strvec_take(argv, str_printf("-u%s", env->items[i]));
    for (size_t i = 0; i < env->count; i++)
        if (strchr(env->items[i], '='))
            strvec_push(argv, env->items[i]);
}

static char *run_check(const struct job_def *def, const struct template_values *values)
{
    AUTO(error_clear) struct error err = {0};
    AUTO(expansion_free) struct expansion check = {0};
    if (!expander_expand(def->expander, COMMAND_CHECK,
                         &(struct command_values){.template = *values}, &check, &err))
        return str_dup(err.what);
    AUTO(strvec_free) struct strvec argv = {0};
    add_launcher(&argv, &check.env, def->spec->cd_out ? values->out : NULL);
    strvec_extend(&argv, check.shown.count ? &check.shown : &check.argv);
    AUTO(process_result_free) struct process_result result = {0};
    struct subprocess process = {argv.items,
                                 .limit_s = MAX((double)values->request.time_s, CHECK_LIMIT_S)};
    if (subprocess_run(&process, &result, NULL))
        return NULL;
    const char *said = strbuf_text(&result.err);
    return str_printf("it fails the new --check%s%.*s", *said ? ": " : "",
                      (int)MIN(strcspn(said, "\n"), 200), said);
}

char *recheck_files(const struct job_def *def, const struct template_values *values)
{
    AUTO(error_clear) struct error err = {0};
    if (!verify_expected(def->command, values, &err))
        return str_printf("it fails the new %s", err.what);
    return def->spec->check ? run_check(def, values) : NULL;
}

static bool read_result_file(const struct job_def *def, const struct template_values *values,
                             struct strbuf *text, struct error *err)
{
    int64_t size_bytes;
    AUTO(fd_close) int fd = verify_open_result(def->command, values, &size_bytes, err);
    return fd >= 0 &&
           (fd_read_all(fd, text, RESULT_MAX_BYTES) || error_errno(err, "cannot read the result"));
}

char *recheck_collect(const struct job_def *def, struct ledger *ledger,
                      const struct history *history, const struct template_values *values)
{
    const struct spec *spec = def->spec;
    const struct attempt *last = history->last;
    if (!spec->collect)
        return NULL;
    if (!spec->collect_file && last->has_result && !spec->worker && !spec->python)
        return str_dup("its result was collected from a file, and --collect now names none");
    AUTO(error_clear) struct error err = {0};
    AUTO(strbuf_free) struct strbuf text = {0};
    AUTO(str_free) char *errors = NULL;
    bool was_read =
        spec->collect_file
            ? read_result_file(def, values, &text, &err)
            : streams_tail(ledger, history, last, last->has_result ? STREAM_RESULT : STREAM_STDOUT,
                           RESULT_MAX_BYTES, &text, &err);
    if (was_read && result_check(spec->collect, spec->collect_columns, command_text(def->command),
                                 strbuf_text(&text), text.length, &errors, &err))
        return NULL;
    return str_printf("it fails the new %s%s",
                      str_starts(err.what, "--") ? "" : "--collect: ", err.what);
}

bool recheck_take_result(const struct job_def *def, const struct ledger *ledger,
                         const struct history *history, const struct template_values *values,
                         struct strbuf *text, struct end *end, struct error *err)
{
    AUTO(error_clear) struct error missing = {0};
    if (!def->spec->collect_file || !read_result_file(def, values, text, &missing))
        return true;
    AUTO(place_free) struct place place = outputs_place(ledger, history->id, history->last->n);
    end->streams[STREAM_RESULT] =
        (struct stream){text->data, text->length, text->length > INLINE_BYTES};
    return text->length <= INLINE_BYTES ||
           (outputs_write_stream(&place, STREAM_RESULT, text->data, text->length, err) &&
            outputs_sync(&place, err));
}
