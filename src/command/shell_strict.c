#include "command/shell_strict.h"

#include "host/jvm.h"

enum { XARGS_SAYS_NO = 123 };

enum helper {
    HELPER_CUT = 1,
    HELPER_PAUSE = 2,
    HELPER_WATCH = 4,
    HELPER_REPORT = 8,
    HELPER_AND = 16,
    HELPER_TELL = 32,
    HELPER_JVM = 64,
    HELPER_UNTRAP = 128,
    HELPER_JOBS = 256,
};

/* Shell functions, defined where they are used. Each passes on the status that it found. */
static const struct {
    enum helper helper;
    const char *exported, *text;
} helpers[] = {
    /* 141 is no failure if the reader has left, which one more write shows. */
    {HELPER_CUT, "snug_cut",
     "snug_cut() { set -- $?; [[ $1 = 141 ]] && ! (echo) || return $1; }; "},
    /* Turns the two options off, and puts them back. The states are a stack. */
    {HELPER_PAUSE, "snug_off snug_on",
     "snug_off() { set -- $?; snug_was=\"$SHELLOPTS ${snug_was-}\"; set +eo pipefail; return $1; "
     "}; "
     "snug_on() { set -- $? \"${snug_was%% *}\"; snug_was=${snug_was#* }; "
     "[[ $2 != *errexit* ]] || set -e; [[ $2 != *pipefail* ]] || set -o pipefail; return $1; }; "},
    /* A sourced file that ends with a test that was false, as in [ -f x ] && . x, has not failed.
     */
    {HELPER_WATCH, "snug_watch snug_sourced",
     "snug_watch() { snug_last=; set -T; "
     "trap '[[ $BASH_COMMAND = *snug_* ]] || snug_last=$BASH_COMMAND' DEBUG; }; "
     "snug_sourced() { snug_status=$?; case $snug_last in '['*|'test '*) snug_status=0;; esac; "
     "trap - DEBUG; set +T; return $snug_status; }; "},
    {HELPER_AND, "snug_and", "snug_and() { return $?; }; "},
    /* Tells the script's own shell of a failure in a subshell, unless the status is SIGPIPE's or
     * the first argument. The others are what stands before and after the status in the report.
     * SIGURG is harmless to any other process that has that pid. */
    {HELPER_TELL, "snug_tell",
     "snug_tell() { set -- $? \"$@\"; [[ $1 = 141 || $1 = $2 ]] && return $1; "
     "[[ $# = 2 ]] || echo \"" SHELL_FAILURE_MARK "$3 $1$4\" >&2; kill -s URG $$ 2>&- || :; "
     "return $1; }; trap 'exit 1' URG; "},
    {HELPER_UNTRAP, "snug_untrap", "snug_untrap() { set -- $?; trap - EXIT; return $1; }; "},
    /* The first notes a background job, with what stands before its status in the report. The
     * second ends the script if such a job has failed, other than with the status given or by a
     * request to stop. Unlike snug_tell, they leave no subshell beside a job that outlives the
     * script. */
    {HELPER_JOBS, "snug_job snug_reap",
     "snug_jobs=(); snug_job() { snug_jobs+=(\"$! $1\"); }; "
     "snug_reap() { set -- $? $1; [[ $BASH_SUBSHELL = 0 ]] || return $1; "
     "for snug_each in ${snug_jobs+\"${snug_jobs[@]}\"}; do "
     "kill -0 ${snug_each%% *} 2>&- || wait ${snug_each%% *} 2>&- || { snug_status=$?; "
     "case $snug_status in $2|129|130|141|143) continue;; esac; [[ $snug_each = *' ' ]] || "
     "echo \"" SHELL_FAILURE_MARK "${snug_each#* } $snug_status\" >&2; exit $snug_status; }; "
     "done; return $1; }; "},
    /* Moves the JVM's options from the environment into an array, if all of them are snug's. */
    {HELPER_JVM, "snug_jvm",
     "snug_jvm() { set -- $?; local IFS=' '; snug_options=(); "
     "[[ ${JAVA_TOOL_OPTIONS-} = *'" JVM_OPTIONS_END "' ]] || return $1; "
     "snug_options=($JAVA_TOOL_OPTIONS); unset JAVA_TOOL_OPTIONS; return $1; }; "},
    /* A signal's status wins over that of a later command, which only found its input cut short. */
    {HELPER_REPORT, NULL,
     "snug_end() { set -- $? \"${PIPESTATUS[@]}\"; snug_status=$1; shift; "
     "[[ $snug_status = 0 ]] && exit 0; [[ \" $(printf '%s ' \"$@\")\" = *\" $snug_status \"* ]] "
     "|| "
     "exit $snug_status; echo \"" SHELL_FAILURE_MARK "${snug_at-}:\" \"$@\" >&2 || :; "
     "for snug_each; do ((snug_each < 129 || snug_each > 159)) || exit $snug_each; done; "
     "exit $snug_status; }; "
     "trap 'case $BASH_SUBSHELL$- in 0*e*) snug_end; esac' ERR; "},
};

/* What is to be added before and after each position of the script. */
struct additions {
    char **opening, **closing;
    unsigned helpers;
    const char *reap; /* what looks at the background jobs as the script ends, or NULL */
    bool reports;
    bool silences_jvm;
    bool reads_status; /* the script has $? or PIPESTATUS */
};

/* Puts text before and after a part of the script. A later call goes around an earlier one. */
static void wrap(struct additions *a, size_t start, size_t end, const char *open, const char *close,
                 unsigned uses)
{
    str_set(&a->opening[start], str_printf("%s%s", open, a->opening[start] ?: ""));
    str_set(&a->closing[end], str_printf("%s%s", a->closing[end] ?: "", close));
    a->helpers |= uses;
}

/* `x && :` keeps the status of x, and keeps set -e from acting on it or within it. */
static void wrap_setup(struct additions *a, const struct judged_command *c)
{
    if (c->sources)
        wrap(a, c->syntax->start, c->syntax->end, "snug_watch; ", " && :; snug_sourced",
             HELPER_WATCH);
    wrap(a, c->syntax->start, c->syntax->end, "{ snug_off && :; ", " && :; snug_on; }",
         HELPER_PAUSE);
}

/* The subshell is what SIGPIPE ends if a builtin writes. A script cannot stand before ||, which
 * would turn set -e off within it. */
static void wrap_writer(struct additions *a, const struct judged_command *c)
{
    if (c->may_be_script)
        wrap(a, c->syntax->start, c->syntax->end, "{ snug_off && :; (snug_on && :; ",
             "); snug_cut; }", HELPER_CUT | HELPER_PAUSE);
    else
        wrap(a, c->syntax->start, c->syntax->end, "{ (", ") || snug_cut; }", HELPER_CUT);
}

static bool runs_java(const struct judged_command *c)
{
    return c->syntax->program &&
           (str_equal(c->syntax->program, "java") || str_ends(c->syntax->program, "/java") ||
            str_ends(c->syntax->program, "/java\""));
}

/* A JVM that finds options in its environment says so on standard error. So `java` gets them as
 * arguments, and another program whose standard error the script reads gets none. Such a program is
 * in a subshell already. */
static void silence_jvm(struct additions *a, const struct judged_pipeline *pipeline,
                        const struct judged_command *c)
{
    bool is_piped = c < &pipeline->commands[pipeline->count - 1];
    bool is_read =
        is_piped ? !str_equal(c[1].syntax->program, "tee") : pipeline->syntax->in_substitution;
    if (runs_java(c)) {
        wrap(a, c->syntax->start, c->syntax->program_end, "",
             " ${snug_options+\"${snug_options[@]}\"}", 0);
        wrap(a, c->syntax->start, c->syntax->end, " (snug_jvm && :; ", ")", HELPER_JVM);
    } else if (is_read && c->syntax->errors == SHELL_ERRORS_MERGED) {
        wrap(a, c->syntax->start, c->syntax->end, "{ snug_jvm && :; ", "; }", HELPER_JVM);
    }
}

/* For a command whose status bash would drop. One that sends its errors to /dev/null is expected
 * to fail. */
static void wrap_unheard(struct additions *a, const struct judged_pipeline *pipeline, size_t index,
                         const struct judged_command *c)
{
    /* As in $(bwa 2>&1 | grep Version), where its complaint is what the script wants. */
    bool is_searched = (!pipeline->syntax->within_background || pipeline->hides_writers) &&
                       c->syntax->errors == SHELL_ERRORS_MERGED &&
                       c < &pipeline->commands[pipeline->count - 1] && c[1].role == SHELL_ANSWERS &&
                       (!c[1].filters || c[1].only_asks);
    if (!c->syntax->program || c->sets_up || c->role == SHELL_JUMPS ||
        c->syntax->errors == SHELL_ERRORS_MUTED || is_searched ||
        str_equal(c->syntax->program, "sleep"))
        return;
    int says_no = str_equal(c->syntax->program, "xargs") ? XARGS_SAYS_NO : 1;
    AUTO(strbuf_free) struct strbuf tell = {0};
    strbuf_printf(&tell, "snug_tell %d", c->role == SHELL_ANSWERS ? says_no : 0);
    if (a->reports) {
        strbuf_printf(&tell, " '%zu:", index);
        for (size_t i = 0; i < pipeline->count; i++)
            strbuf_puts(&tell, &pipeline->commands[i] == c ? "' '" : " 0");
        strbuf_putc(&tell, '\'');
    }
    /* || would turn set -e off within a function. So the status is looked at afterwards, or in the
     * background a trap tells as the subshell ends. */
    bool keeps_errexit =
        c->may_be_script && !pipeline->syntax->in_substitution && !pipeline->syntax->before_and;
    if (keeps_errexit && !pipeline->syntax->within_background) {
        AUTO(str_free) char *close = str_printf("; case $? in (0) ;; (*) %s;; esac; }", tell.data);
        wrap(a, c->syntax->start, c->syntax->end, "{ ", close, HELPER_TELL);
    } else if (keeps_errexit) {
        AUTO(str_free) char *open = str_printf("{ trap \"%s\" EXIT; ", tell.data);
        wrap(a, c->syntax->start, c->syntax->end, open, "; snug_untrap; }",
             HELPER_TELL | HELPER_UNTRAP);
    } else {
        AUTO(str_free) char *close = str_printf(" || %s; }", tell.data);
        wrap(a, c->syntax->start, c->syntax->end, "{ ", close, HELPER_TELL);
    }
}

/* Puts braces around a timed pipeline in a substitution. Straight after "$(", bash does not parse
 * `time` as a keyword, and so would refuse a group after it. */
static void enclose_timed(struct additions *a, const struct judged_pipeline *pipeline)
{
    if (pipeline->syntax->is_timed && pipeline->syntax->in_substitution)
        wrap(a, pipeline->syntax->start, pipeline->commands[pipeline->count - 1].syntax->end, "{ ",
             "; }", 0);
}

static void wrap_pipeline(struct additions *a, const struct judged_pipeline *pipeline, size_t index)
{
    const struct judged_command *last = &pipeline->commands[pipeline->count - 1];
    for (const struct judged_command *c = pipeline->commands; c <= last; c++) {
        if (c->syntax->ampersand)
            wrap(a, c->syntax->start, c->syntax->end, "", " 2>&1", 0);
        if (a->silences_jvm)
            silence_jvm(a, pipeline, c);
        if (pipeline->is_unheard || (pipeline->hides_writers && c < last && c->role == SHELL_WORKS))
            wrap_unheard(a, pipeline, index, c);
        if (c->sets_up)
            wrap_setup(a, c);
        if (c < last && !c->saves_copy)
            wrap_writer(a, c);
        /* Else pipefail would silently turn a yes into a no, as in `if diff a b | grep x` and
         * `if tool 2>&1 | grep -q ERROR`. Any other program's failure still makes it a no. */
        bool is_expected = (c->role == SHELL_ANSWERS && c->syntax->is_simple) ||
                           (last->only_asks && c->syntax->errors == SHELL_ERRORS_MERGED);
        if (c < last && pipeline->is_question && !c->saves_copy && is_expected)
            wrap(a, c->syntax->start, c->syntax->end, "{ ", " || :; }", 0);
    }
    /* Wrapping would overwrite PIPESTATUS, so a longer pipeline has its last command wrapped. */
    if (pipeline->outer_reader != SHELL_GOES_ON || pipeline->syntax->background_end ||
        !last->syntax->program || last->saves_copy)
        return;
    if (pipeline->count > 1)
        wrap_writer(a, last);
    else if (!last->may_be_script)
        wrap(a, last->syntax->start, last->syntax->end, "{ ", " || snug_cut; }", HELPER_CUT);
}

/* set -e does not act on `a` in `a && b`, nor within it. In `a; snug_and && b` it does, and where
 * it is off, the two mean the same. A plain command in the last list needs none of that. The
 * argument keeps $_. */
static void split_at_and(struct additions *a, const struct judged_pipeline *pipeline)
{
    const struct judged_command *last = &pipeline->commands[pipeline->count - 1];
    bool may_be_script = false;
    for (const struct judged_command *c = pipeline->commands; c <= last; c++)
        may_be_script |= c->may_be_script;
    if (pipeline->syntax->before_and && !pipeline->is_tested &&
        !pipeline->syntax->within_background && !pipeline->syntax->in_substitution &&
        (may_be_script || !pipeline->syntax->is_final))
        wrap(a, last->syntax->start, last->syntax->end, "", "; snug_and \"$_\"", HELPER_AND);
}

/* Drops a status of 1 that means nothing went wrong: that of a counter that was 0, and that of an
 * optional step which was skipped. `test && action` becomes `if test; then : && action; fi`. */
static void drop_idle_status(struct additions *a, const struct judged_pipeline *pipeline)
{
    const struct judged_command *last = &pipeline->commands[pipeline->count - 1];
    if (pipeline->is_tested)
        return;
    if (pipeline->counts_up)
        wrap(a, last->syntax->start, last->syntax->end, "{ ", " || :; }", 0);
    if (pipeline->guard_end && !pipeline->decides && !a->reads_status) {
        wrap(a, pipeline->guard_start, pipeline->guard_end, "if ", "; then :", 0);
        wrap(a, pipeline->guard_start, last->syntax->end, "", "; fi", 0);
    }
}

static void note_job(struct additions *a, const struct judged_pipeline *pipeline, size_t index)
{
    AUTO(strbuf_free) struct strbuf note = {0};
    strbuf_puts(&note, " snug_job '");
    if (a->reports && !pipeline->syntax->is_joined) {
        strbuf_printf(&note, "%zu:", index);
        for (size_t i = 1; i < pipeline->count; i++)
            strbuf_puts(&note, " 0");
    }
    strbuf_puts(&note, "'; ");
    wrap(a, 0, pipeline->syntax->background_end, "", note.data, HELPER_JOBS);
}

/* But not where that could overwrite the PIPESTATUS that `exit` is given. */
static void reap_before_exit(struct additions *a, const struct judged_pipeline *pipeline)
{
    const struct shell_command *first = pipeline->commands->syntax;
    AUTO(str_free) char *open = str_printf("{ %s && :; ", a->reap);
    if (pipeline->count == 1 && str_equal(first->program, "exit") &&
        !(a->reads_status && first->word_count > 1))
        wrap(a, first->start, first->end, open, "; }", HELPER_JOBS);
}

static void reap_at_end(struct additions *a, const struct shell_pipeline *last)
{
    AUTO(str_free) char *close = str_printf(last->background_end ? " %s; " : "; %s", a->reap);
    wrap(a, 0, last->background_end ?: last->commands[last->count - 1].end, "", close, HELPER_JOBS);
}

/* After code that snug has not seen, 127 may mean that a job has been waited for. */
static const char *reaping_command(const struct shell_verdict *verdict)
{
    for (size_t i = 0; i < verdict->count; i++)
        if (verdict->pipelines[i].is_left_running)
            return verdict->runs_unseen_code ? "snug_reap 127" : "snug_reap 0";
    return NULL;
}

/* The trap sees what set -e acts on. A script can also end on a failure that it does not. */
static void add_reporting(struct additions *a, const struct shell_outline *outline)
{
    const struct shell_pipeline *last = shell_outline_last(outline);
    if (last && !last->background_end)
        wrap(a, 0, last->commands[last->count - 1].end, "", "; snug_end", 0);
    a->helpers |= HELPER_REPORT;
}

/* Unlike an assignment, `case` changes neither $? nor PIPESTATUS. */
static void mark_part(struct additions *a, const struct judged_pipeline *pipeline, size_t index)
{
    if (pipeline->syntax->within_background || pipeline->syntax->in_condition ||
        pipeline->syntax->in_substitution)
        return;
    AUTO(str_free) char *open = str_printf("case $((snug_at=%zu)) in (*) ", index);
    wrap(a, pipeline->commands[0].syntax->start,
         pipeline->commands[pipeline->count - 1].syntax->end, open, ";; esac", 0);
}

/* The script's functions may be exported to another bash, which then needs the helpers too. */
static void write_prelude(struct shell_text *strict, unsigned used, bool exports)
{
    shell_text_puts(strict, "set -eo pipefail; ");
    for (size_t i = 0; i < ARRAY_LEN(helpers); i++) {
        if (!(used & helpers[i].helper))
            continue;
        shell_text_puts(strict, helpers[i].text);
        if (!exports || !helpers[i].exported)
            continue;
        AUTO(str_free) char *export = str_printf("export -f %s; ", helpers[i].exported);
        shell_text_puts(strict, export);
    }
}

static bool is_pipe_ampersand(const struct shell_outline *outline, size_t at)
{
    for (size_t i = 0; at && i < outline->count; i++)
        for (size_t k = 0; k < outline->pipelines[i].count; k++)
            if (outline->pipelines[i].commands[k].ampersand == at)
                return true;
    return false;
}

bool shell_strict_has_parts(const struct shell_outline *outline,
                            const struct shell_verdict *verdict)
{
    bool has_unheard = false;
    for (size_t i = 0; i < verdict->count; i++)
        has_unheard |= verdict->pipelines[i].is_unheard;
    return outline->count && (!shell_outline_only_command(outline) || has_unheard);
}

void shell_strict_write(struct shell_text *strict, const struct shell_text *script,
                        const struct shell_outline *outline, const struct shell_verdict *verdict,
                        bool reports)
{
    AUTO(str_free) char *text = shell_text_outline(script);
    reports &= shell_strict_has_parts(outline, verdict);
    struct additions a = {.opening = xcalloc(script->count + 1, sizeof(char *)),
                          .closing = xcalloc(script->count + 1, sizeof(char *)),
                          .reap = reaping_command(verdict),
                          .reports = reports,
                          .reads_status = strstr(text, "$?") || strstr(text, "PIPESTATUS"),
                          .silences_jvm =
                              outline->redirects_errors && !strstr(text, "JAVA_TOOL_OPTIONS")};
    for (size_t i = 0; i < outline->count; i++) {
        if (a.reap)
            reap_before_exit(&a, &verdict->pipelines[i]);
        wrap_pipeline(&a, &verdict->pipelines[i], i);
        enclose_timed(&a, &verdict->pipelines[i]);
        if (reports)
            mark_part(&a, &verdict->pipelines[i], i);
        drop_idle_status(&a, &verdict->pipelines[i]);
        split_at_and(&a, &verdict->pipelines[i]);
        if (verdict->pipelines[i].is_left_running)
            note_job(&a, &verdict->pipelines[i], i);
    }
    if (a.reap)
        reap_at_end(&a, shell_outline_last(outline));
    if (reports)
        add_reporting(&a, outline);
    write_prelude(strict, a.helpers, outline->defines_functions);
    for (size_t at = 0; at <= script->count; at++) {
        AUTO(str_free) char *closing = a.closing[at];
        AUTO(str_free) char *opening = a.opening[at];
        shell_text_puts(strict, closing ?: "");
        if (opening && *opening && strict->units[strict->count - 1] != ' ')
            shell_text_add(strict, ' ');
        shell_text_puts(strict, opening ?: "");
        if (at < script->count && !(script->units[at] == '&' && is_pipe_ampersand(outline, at)))
            shell_text_add(strict, script->units[at]);
    }
    free(a.opening);
    free(a.closing);
}
