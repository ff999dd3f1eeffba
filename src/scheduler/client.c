#include "scheduler/client.h"

#include <errno.h>
#include <fnmatch.h>
#include <pwd.h>
#include <unistd.h>

enum { TIME_LIMIT_S = 60 };

/* A job inherits its submitter's variables, and these describe the submitter's host or job. */
static const struct variable_rule host_variables[] = {
    {"CUDA_VISIBLE_DEVICES=*", VARIABLE_DROP},
    {"ROCR_VISIBLE_DEVICES=*", VARIABLE_DROP},
    {"GPU_DEVICE_ORDINAL=*", VARIABLE_DROP},
    {"TMPDIR=*", VARIABLE_DROP_IN_JOB},
    {0},
};

static bool drops(const struct variable_rule *rule, const char *entry, bool own, bool inside_job)
{
    while (rule->pattern && fnmatch(rule->pattern, entry, 0) != 0)
        rule++;
    return rule->action == VARIABLE_DROP || (rule->action == VARIABLE_DROP_IN_JOB && inside_job) ||
           (rule->action == VARIABLE_DROP_OWN && own);
}

/* Every back end's rules apply, or a job would take another scheduler's job for its own. */
bool client_keeps_variable(const char *entry, const struct scheduler_ops *ops, bool inside_job)
{
    for (size_t i = 0; schedulers[i]; i++)
        if (drops(schedulers[i]->variables, entry, schedulers[i] == ops, inside_job))
            return false;
    return !drops(host_variables, entry, true, inside_job);
}

static void make_environment(const struct scheduler_ops *ops, struct strvec *env)
{
    bool inside_job = scheduler_enclosing_job().ops != NULL;
    for (char **entry = environ; *entry; entry++)
        if (client_keeps_variable(*entry, ops, inside_job))
            strvec_push(env, *entry);
}

static bool run_with(struct subprocess process, const struct strvec *env,
                     struct process_result *result, struct error *err)
{
    static char *const none[] = {NULL};
    process.env = env->count ? env->items : none;
    process.limit_s = TIME_LIMIT_S;
    return subprocess_run(&process, result, err);
}

bool client_run(struct scheduler *scheduler, const struct strvec *argv,
                struct process_result *result, struct error *err)
{
    const struct scheduler_ops *ops = scheduler->ops;
    AUTO(strvec_free) struct strvec env = {0};
    make_environment(ops, &env);
    for (size_t i = 0; i < ARRAY_LEN(ops->query_variables) && ops->query_variables[i]; i++)
        strvec_push(&env, ops->query_variables[i]);
    return run_with((struct subprocess){.argv = argv->items}, &env, result, err);
}

bool client_ask(struct scheduler *scheduler, struct process_result *result, struct error *err, ...)
{
    AUTO(strvec_free) struct strvec argv = {0};
    va_list words;
    va_start(words, err);
    for (const char *word; (word = va_arg(words, const char *));)
        strvec_push(&argv, word);
    va_end(words);
    return argv.count > 0 && client_run(scheduler, &argv, result, err);
}

bool client_said(const struct process_result *result, const char *fragment)
{
    return strstr(strbuf_text(&result->err), fragment) != NULL;
}

char *client_user(void)
{
    const struct passwd *user = getpwuid(getuid());
    return user ? str_dup(user->pw_name) : str_printf("%u", getuid());
}

/* Whether a program that could not be started may start if it is simply tried again. */
static bool start_failure_passes(int code)
{
    return code == EAGAIN || code == ENOMEM || code == EMFILE || code == ENFILE ||
           code == ETXTBSY || code == ESTALE || code == EIO;
}

enum submit_result client_submit(struct scheduler *scheduler, const struct job_spec *job,
                                 submission_reader *read, const char *stop_at, char **id,
                                 struct error *err)
{
    AUTO(strvec_free) struct strvec argv = {0};
    AUTO(strbuf_free) struct strbuf input = {0};
    scheduler->ops->render(job, &argv, &input);
    return client_submit_text(scheduler, &argv, strbuf_text(&input), read, stop_at, id, err);
}

enum submit_result client_submit_text(struct scheduler *scheduler, const struct strvec *argv,
                                      const char *input, submission_reader *read,
                                      const char *stop_at, char **id, struct error *err)
{
    AUTO(process_result_free) struct process_result answer = {0};
    AUTO(strvec_free) struct strvec env = {0};
    make_environment(scheduler->ops, &env);
    run_with((struct subprocess){.argv = argv->items, .input = input, .stop_at = stop_at}, &env,
             &answer, err);
    if (start_failure_passes(answer.start_errno))
        return SUBMIT_DOWN;
    if (answer.start_errno) {
        error_note(err, "%s", err->what); /* where a refusal's own words go */
        return SUBMIT_REFUSED;
    }
    enum submit_result result =
        read(answer.status, strbuf_text(&answer.out), strbuf_text(&answer.err), id);
    if (result != SUBMIT_ACCEPTED && !err->what)
        error_write_what(err, "%s gave no job id", argv->items[0]);
    const char *advice = scheduler_advise(scheduler->ops, strbuf_text(&answer.err));
    if (advice && result != SUBMIT_ACCEPTED)
        error_hint(err, "%s", advice);
    return result;
}
