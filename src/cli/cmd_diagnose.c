/* snug diagnose: why a program or a scheduler job ended. */
#include <errno.h>
#include <unistd.h>

#include "base/emit.h"
#include "base/show.h"
#include "cli/diagnose_job.h"
#include "settings/rules_file.h"

/* Reads to the end of a stream of any size, and keeps only what diagnosis looks at. */
static bool read_tail(int fd, struct strbuf *tail, struct error *err)
{
    const size_t kept = DIAGNOSE_TAIL_BYTES, room = 8 * kept;
    strbuf_reserve(tail, room);
    for (;;) {
        if (tail->length == room) {
            memmove(tail->data, tail->data + room - kept, kept);
            tail->length = kept;
        }
        ssize_t got = read(fd, tail->data + tail->length, room - tail->length);
        if (got == 0)
            return true;
        if (got < 0 && errno != EINTR)
            return error_errno(err, "cannot read the log from standard input");
        tail->length += (size_t)MAX(got, 0);
    }
}

static void print_verdict(const struct verdict *verdict, bool json)
{
    static const char *const confidences[] = {
        [CONFIDENCE_CERTAIN] = "certain",
        [CONFIDENCE_LIKELY] = "likely",
        [CONFIDENCE_LOW] = "low",
    };
    bool is_storage = verdict->status == STATUS_OUT_OF_STORAGE;
    int64_t need_bytes = is_storage ? 0 : verdict->need_bytes;
    AUTO(strbuf_free) struct strbuf out = {0};
    if (json) {
        emit_object(&out, NULL);
        emit_string(&out, "status", status_name(verdict->status));
        emit_string(&out, "detail", verdict->detail);
        emit_string(&out, "confidence", confidences[verdict->confidence]);
        emit_string(&out, "evidence", verdict->evidence);
        emit_limit(&out, "need", need_bytes);
        emit_object_end(&out);
    } else {
        strbuf_puts(&out, status_name(verdict->status));
        if (verdict->detail)
            strbuf_printf(&out, ": %s\n  confidence: %s\n  evidence:   %s", verdict->detail,
                          confidences[verdict->confidence], verdict->evidence);
        if (need_bytes)
            strbuf_printf(&out, "\n  needs:      at least %s", show_bytes(need_bytes).text);
    }
    puts(strbuf_text(&out));
}

static bool diagnose_log(struct diagnoser *diagnoser, const struct flags *flags, struct error *err)
{
    AUTO(strbuf_free) struct strbuf log = {0};
    bool has_log = !isatty(STDIN_FILENO);
    if (!has_log && flags->exit_code < 0 && !flags->signal) {
        error_hint(err, "give a job's id, or its log: snug diagnose < slurm-1234.out");
        return error_set(err, "nothing to diagnose");
    }
    if (has_log && !read_tail(STDIN_FILENO, &log, err))
        return false;
    struct evidence evidence = {
        .exit_code = flags->signal ? -1 : (int)flags->exit_code,
        .signal = flags->signal,
        .usage = {-1, -1, -1, -1, -1},
        /* A job script can exit 0 after the scheduler has killed a part of it. */
        .job_outcome = flags->exit_code == 0 ? JOB_COMPLETED : JOB_NO_OUTCOME,
        .log = log.data,
        .log_length = log.length,
    };
    AUTO(verdict_free) struct verdict verdict = {0};
    diagnose(diagnoser, &evidence, &verdict);
    print_verdict(&verdict, flags->json);
    return true;
}

static int run(const struct invocation *call, struct error *err)
{
    AUTO(log_rules_free) struct log_rules rules = {0};
    if (!rules_file_read(call->spec.rules, &rules, err))
        return EXIT_REFUSED;
    AUTO(diagnoser_free) struct diagnoser *diagnoser = diagnoser_new(&rules, err);
    if (!diagnoser)
        return EXIT_REFUSED;
    bool done = call->operands.count
                    ? diagnose_job_print(diagnoser, call, call->operands.items[0], err)
                    : diagnose_log(diagnoser, &call->flags, err);
    return done ? EXIT_ALL_OK : EXIT_REFUSED;
}

const struct subcommand command_diagnose = {
    .name = "diagnose",
    .rank = 100,
    .summary = "say why a scheduler job, or the program that wrote a log, ended",
    .usage = "[OPTIONS] JOBID\n[--exit N | --signal N] < LOG",
    .examples = "snug diagnose 88213\nsnug diagnose 88213 --max-mem 64G\n"
                "snug diagnose --exit 1 < slurm-88213.out",
    .run = run,
};
