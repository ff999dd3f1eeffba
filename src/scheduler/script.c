#include "scheduler/script.h"

#include <sys/utsname.h>

#include "base/text.h"
#include "version.h"

void script_add_user_word(struct strvec *argv, const char *word)
{
    size_t length = strcspn(word, " =");
    if (word[0] == '-' && word[length] == ' ') {
        strvec_take(argv, str_ndup(word, length));
        word += length + 1;
    }
    strvec_push(argv, word);
}

char *script_dependency(const char *kind, const struct job_spec *job)
{
    if (!job->after || !job->after->count)
        return NULL;
    AUTO(str_free) char *list = strvec_join(job->after, ":");
    return str_printf("%s:%s", kind, list);
}

char *script_index_range(const struct job_spec *job)
{
    if (job->throttle > 0 && job->throttle < job->count)
        return str_printf("0-%u%%%u", job->count - 1, job->throttle);
    return str_printf("0-%u", job->count - 1);
}

char *script_log_path(const char *log_stem, uint32_t index)
{
    return str_printf("%s.%u.log", log_stem, index);
}

static void add_line(struct strbuf *out, const char *before, const char *word, const char *after)
{
    strbuf_puts(out, before);
    text_add_quoted(out, word);
    strbuf_printf(out, "%s\n", after);
}

/* The staged binary does not run on a node of another architecture, or from a mount with noexec.
 * The job then looks for the same version where we were started, and on its PATH, which --setup
 * may have changed. */
static void add_fallback(struct strbuf *out)
{
    struct utsname host = {0};
    uname(&host);
    AUTO(str_free) char *own = realpath("/proc/self/exe", NULL);
    strbuf_puts(out, "snug_runs() { [ \"$(\"$1\" --version 2>/dev/null)\" = 'snug " SNUG_VERSION
                     "' ]; }\n"
                     "snug_runs \"$snug_program\" || {\n");
    add_line(out, "    snug_program=", own ? own : "snug", "");
    strbuf_printf(out,
                  "    snug_runs \"$snug_program\" || snug_program=$(command -v snug)\n"
                  "    snug_runs \"$snug_program\" || { echo \"" SCRIPT_CANNOT_RUN
                  ": it is $(uname -m), and the copy is for %s, or on a noexec mount. Have --setup "
                  "put snug " SNUG_VERSION " on PATH\" >&2; exit %d; }\n"
                  "    echo \"" SCRIPT_RUNS_OTHER "$snug_program\" >&2\n}\n",
                  host.machine, JOB_EXIT_UNFIT);
}

/* Whoever can write to the run directory can put other files in the place of the staged ones. */
static void add_owner_check(struct strbuf *out, const struct job_spec *job)
{
    strbuf_printf(out,
                  "own() { [ -O \"$1\" ] || { printf 'snug: %%s is not yours, so it is not run\\n' "
                  "\"$1\" >&2; exit %d; }; }\nown \"$snug_program\"\n",
                  JOB_EXIT_UNFIT);
    if (job->setup)
        add_line(out, "own ", job->setup, "");
}

void script_write(struct strbuf *out, const struct job_spec *job, const struct script_style *style)
{
    AUTO(str_free)
    char *index = job->count == 1 ? str_dup("0") : str_printf("$%s", style->index_variable);
    /* Directives are read only up to the first command, so no user's text can become one. */
    strbuf_printf(out, "#!%s\nsnug_index=%s\n", job->setup ? "/bin/bash -l" : "/bin/sh", index);
    strbuf_printf(out,
                  "unseen() { printf 'snug: this node cannot see %%s\\n' \"$1\" >&2; exit %d; }\n",
                  JOB_EXIT_UNSEEN);
    add_line(out, "snug_program=", job->command->items[0], "");
    add_line(out, "snug_cwd=", job->cwd, "");
    strbuf_puts(out, "[ -e \"$snug_program\" ] || unseen \"$snug_program\"\n");
    if (job->is_staged)
        add_owner_check(out, job);
    if (style->opens_log)
        add_line(out, "exec >>", job->log_stem, ".\"$snug_index\".log 2>&1");
    if (getenv("PATH") && (style->restores_path || job->setup)) /* a login shell resets it too */
        add_line(out, "export PATH=", getenv("PATH"), ":\"$PATH\"");
    strbuf_puts(out, style->preamble ? style->preamble : "");
    static const char enter[] = "cd \"$snug_cwd\" || unseen \"$snug_cwd\"\n";
    strbuf_puts(out, enter);
    if (job->setup) {
        add_line(out, ". ", job->setup, " ||");
        strbuf_puts(out, "    { echo \"snug: --setup ended with status $?\" >&2; ");
        if (!job->after || !job->after->count) /* a follow-up goes on, to report it */
            strbuf_printf(out, "exit %d; ", JOB_EXIT_SETUP);
        strbuf_printf(out, "}\n%s", enter);
    }
    add_fallback(out);
    strbuf_puts(out, "exec \"$snug_program\"");
    for (size_t i = 1; i < job->command->count; i++) {
        strbuf_putc(out, ' ');
        text_add_quoted(out, job->command->items[i]);
    }
    strbuf_puts(out, " \"$snug_index\"\n");
}
