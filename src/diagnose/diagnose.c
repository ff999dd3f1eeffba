#include "diagnose/diagnose.h"

#include <errno.h>
#include <signal.h>

#include "base/show.h"
#include "base/text.h"
#include "diagnose/job_log.h"
#include "diagnose/log_scan.h"
#include "diagnose/pattern.h"

/* Standard output is mostly data, so only its very end is taken for a message. */
enum { LOG_LINES = 2000, OUTPUT_LINES = 25, SHELL_SIGNAL_BASE = 128 };
enum { HANG_S = 60 }; /* idle for so long, or for half its run, a task has hung */

struct diagnoser {
    struct rulebook *book;
};

/* One diagnosis under way. Each check_* function returns whether it set the verdict. */
struct diagnosis {
    const struct evidence *evidence;
    struct finding log;
    const char *log_path; /* of the file that `log` is from; NULL for a standard stream */
    struct verdict *verdict;
};

struct diagnoser *diagnoser_new(const struct log_rules *user, struct error *err)
{
    struct rulebook *book = rulebook_new(user, err);
    if (!book)
        return NULL;
    struct diagnoser *diagnoser = xmalloc(sizeof(*diagnoser));
    diagnoser->book = book;
    return diagnoser;
}

void diagnoser_free(struct diagnoser **diagnoser)
{
    if (*diagnoser)
        rulebook_free((*diagnoser)->book);
    free(STEAL(*diagnoser));
}

/* Takes both strings. */
static bool set_verdict(const struct diagnosis *d, enum status status, enum confidence confidence,
                        char *detail, char *evidence)
{
    verdict_free(d->verdict);
    *d->verdict = (struct verdict){
        .status = status, .confidence = confidence, .detail = detail, .evidence = evidence};
    return true;
}

static const struct known_signal {
    int number;
    bool shell_reports; /* an exit status of 128 more is taken to mean it */
    enum status status;
    const char *name, *words;
} signals[] = {
    {SIGHUP, true, STATUS_UNKNOWN, "SIGHUP", "hangup"},
    {SIGINT, true, STATUS_CANCELLED, "SIGINT", "interrupt"},
    {SIGQUIT, false, STATUS_CRASHED, "SIGQUIT", "quit"},
    {SIGILL, true, STATUS_CRASHED, "SIGILL", "illegal instruction"},
    {SIGTRAP, true, STATUS_CRASHED, "SIGTRAP", "trap"},
    {SIGABRT, true, STATUS_CRASHED, "SIGABRT", "aborted"},
    {SIGBUS, true, STATUS_CRASHED, "SIGBUS", "bus error"},
    {SIGFPE, true, STATUS_CRASHED, "SIGFPE", "arithmetic fault"},
    {SIGKILL, true, STATUS_UNKNOWN, "SIGKILL", "killed"},
    {SIGUSR1, false, STATUS_CRASHED, "SIGUSR1", "user signal 1"},
    {SIGSEGV, true, STATUS_CRASHED, "SIGSEGV", "segmentation fault"},
    {SIGUSR2, false, STATUS_CRASHED, "SIGUSR2", "user signal 2"},
    {SIGPIPE, true, STATUS_CRASHED, "SIGPIPE", "broken pipe"},
    {SIGALRM, false, STATUS_CRASHED, "SIGALRM", "alarm"},
    {SIGTERM, true, STATUS_UNKNOWN, "SIGTERM", "terminated"},
    {SIGXCPU, false, STATUS_CRASHED, "SIGXCPU", "over 'ulimit -t'"},
    {SIGXFSZ, true, STATUS_CRASHED, "SIGXFSZ", "a file over 'ulimit -f'"},
    {SIGSYS, true, STATUS_CRASHED, "SIGSYS", "forbidden system call"},
};

static const struct known_signal *signal_of(const struct evidence *evidence)
{
    for (size_t i = 0; i < ARRAY_LEN(signals); i++)
        if (evidence->signal ? evidence->signal == signals[i].number
                             : signals[i].shell_reports &&
                                   evidence->exit_code == SHELL_SIGNAL_BASE + signals[i].number)
            return &signals[i];
    return NULL;
}

static bool ended_by(const struct evidence *evidence, int signal)
{
    return signal_of(evidence) && signal_of(evidence)->number == signal;
}

static char *how_it_ended(const struct evidence *evidence)
{
    const struct known_signal *signal = signal_of(evidence);
    if (signal && evidence->signal)
        return str_printf("it was ended by %s", signal->name);
    if (signal)
        return str_printf("exit %d, which is how a shell reports %s", evidence->exit_code,
                          signal->name);
    if (evidence->signal)
        return str_printf("it was ended by signal %d", evidence->signal);
    return evidence->exit_code < 0 ? str_dup("no exit status is known")
                                   : str_printf("exit %d", evidence->exit_code);
}

static char *quote_log(const struct diagnosis *d)
{
    AUTO(str_free) char *ending = how_it_ended(d->evidence);
    if (!d->log.line)
        return STEAL(ending);
    if (!d->log_path)
        return str_printf("%s; the log says: %s", ending, d->log.line);
    AUTO(str_free) char *path = text_printable(d->log_path);
    return str_printf("%s; '%s' says: %s", ending, path, d->log.line);
}

static char *limit_words(const char *words, enum resource which, const struct request *limits)
{
    if (!request_get(limits, which))
        return str_dup(words);
    return str_printf("%s of %s", words,
                      which == RESOURCE_MEM ? show_bytes(limits->mem_bytes).text
                                            : show_seconds((double)limits->time_s).text);
}

static bool out_of_time(const struct diagnosis *d, char *evidence)
{
    const struct evidence *e = d->evidence;
    if (evidence_is_stall(e->idle_s, e->usage.elapsed_s))
        return set_verdict(d, STATUS_STALLED, CONFIDENCE_CERTAIN,
                           str_printf("no CPU, I/O or output for the last %s before its time limit",
                                      show_seconds(e->idle_s).text),
                           evidence);
    return set_verdict(d, STATUS_TIMEOUT, CONFIDENCE_CERTAIN,
                       limit_words("reached its time limit", RESOURCE_TIME, &e->limits), evidence);
}

static bool check_stop(const struct diagnosis *d)
{
    static const struct {
        enum status status;
        const char *detail;
    } stops[] = {
        [STOP_MEMORY] = {STATUS_OUT_OF_MEMORY, "killed at its memory limit"},
        [STOP_STALL] = {STATUS_STALLED, "no CPU, I/O or output for as long as --stall allows"},
        [STOP_TERMINAL] = {STATUS_STALLED, "it waited for a terminal, which a task does not have"},
        [STOP_PRESSURE] = {STATUS_INTERRUPTED,
                           "stopped because memory ran short on its machine or in its job"},
        [STOP_LOG_WRITE] = {STATUS_OUT_OF_STORAGE, "its output could not be stored"},
        [STOP_CANCEL] = {STATUS_CANCELLED, "cancelled by the user"},
        [STOP_SHUTDOWN] = {STATUS_INTERRUPTED, "snug ended while it ran"},
        [STOP_JOB_ENDS] = {STATUS_INTERRUPTED, "its job was told to end"},
    };
    const struct evidence *e = d->evidence;
    if (e->stop == STOP_NONE)
        return false;
    char *evidence = text_printable(e->stop_detail ? e->stop_detail : "snug stopped it");
    if (e->stop == STOP_TIME)
        return out_of_time(d, evidence);
    bool names_cause = e->stop == STOP_LOG_WRITE && e->stop_detail;
    const char *detail = names_cause ? evidence : stops[e->stop].detail;
    return set_verdict(d, stops[e->stop].status, CONFIDENCE_CERTAIN,
                       e->stop == STOP_MEMORY ? limit_words(detail, RESOURCE_MEM, &e->limits)
                                              : str_dup(detail),
                       evidence);
}

static bool check_start(const struct diagnosis *d)
{
    const struct evidence *e = d->evidence;
    if (!e->start_errno)
        return false;
    bool passing = e->start_errno == EAGAIN || e->start_errno == ENOMEM;
    bool full = e->start_errno == ENOSPC || e->start_errno == EDQUOT;
    enum status status = passing ? STATUS_INTERRUPTED : full ? STATUS_OUT_OF_STORAGE : STATUS_ERROR;
    return set_verdict(d, status, CONFIDENCE_CERTAIN,
                       e->stop_detail
                           ? text_printable(e->stop_detail)
                           : str_printf("cannot start the program: %s", strerror(e->start_errno)),
                       str_printf("starting it failed: %s", strerror(e->start_errno)));
}

static bool check_kernel(const struct diagnosis *d)
{
    const struct evidence *e = d->evidence;
    if (e->oom_kill_outside)
        return set_verdict(d, STATUS_INTERRUPTED, CONFIDENCE_CERTAIN,
                           str_dup("killed because memory ran short on its machine or in its job"),
                           str_dup("the kernel's OOM killer ended one of its processes, for a "
                                   "memory limit other than the task's"));
    bool killed = ended_by(e, SIGKILL) || (e->exit_code != 0 && d->log.role == ROLE_SIGNAL &&
                                           d->log.status == STATUS_UNKNOWN);
    if (!killed || !(e->oom_kill_nearby || e->brief_excess))
        return false;
    return set_verdict(
        d, STATUS_OUT_OF_MEMORY, CONFIDENCE_LIKELY, str_dup("killed for lack of memory"),
        str_dup(
            e->oom_kill_nearby
                ? "it was killed, and the kernel counted an out-of-memory (OOM) kill at that time"
                : "it was killed after passing its memory limit"));
}

static bool follow_log(const struct diagnosis *d, enum confidence confidence)
{
    const struct finding *log = &d->log;
    const struct evidence *e = d->evidence;
    char *detail;
    if (log->role == ROLE_USER && log->means)
        detail = text_printable(log->means);
    else
        detail = log->means ? str_printf("%s: %s", log->means, log->line) : str_dup(log->line);
    set_verdict(d, log->status, confidence, detail, quote_log(d));
    d->verdict->need_bytes = log->need_bytes;
    d->verdict->faulty_device = log->means == MEANS_FAULTY_DEVICE;
    if (log->status == STATUS_OUT_OF_VRAM && e->device_total_bytes > 0)
        str_set(&d->verdict->evidence,
                str_printf("%s; the device had %s free of %s", d->verdict->evidence,
                           show_bytes(e->device_free_bytes).text,
                           show_bytes(e->device_total_bytes).text));
    return true;
}

/* Finds a program that reported a fatal shortage and then waited for ever, as for a thread that
 * died. */
static bool check_hang(const struct diagnosis *d)
{
    const struct evidence *e = d->evidence;
    enum status status = d->log.status;
    bool at_time_limit = e->stop == STOP_TIME || (!e->stop && e->job_outcome == JOB_TIMEOUT);
    bool was_idle = e->idle_s > 0 && e->idle_s >= MIN(HANG_S, e->usage.elapsed_s / 2);
    bool is_shortage = status == STATUS_OUT_OF_MEMORY || status == STATUS_OUT_OF_VRAM ||
                       status == STATUS_OUT_OF_STORAGE;
    if (!(e->stop == STOP_STALL || (at_time_limit && was_idle)) ||
        !(is_shortage || d->log.means == MEANS_FAULTY_DEVICE))
        return false;
    follow_log(d, CONFIDENCE_LIKELY);
    str_set(&d->verdict->evidence,
            str_printf("it hung and was stopped, after this message: %s", d->log.line));
    return true;
}

static bool check_scheduler(const struct diagnosis *d)
{
    static const struct {
        enum status status;
        const char *detail;
    } words[] = {
        [JOB_OOM] = {STATUS_OUT_OF_MEMORY, "the scheduler killed it for exceeding its memory"},
        [JOB_TIMEOUT] = {STATUS_TIMEOUT, "the scheduler killed it for exceeding its walltime"},
        [JOB_CANCELLED] = {STATUS_CANCELLED, "its job was cancelled"},
        [JOB_PREEMPTED] = {STATUS_INTERRUPTED, "its job was preempted"},
        [JOB_NODE_FAILED] = {STATUS_INTERRUPTED, "its node failed"},
        [JOB_OUT_OF_STORAGE] = {STATUS_OUT_OF_STORAGE, "its job's disk on the node was full"},
        [JOB_NEVER_STARTED] = {STATUS_ERROR, "its job could not start"},
    };
    const struct evidence *e = d->evidence;
    bool in_log = d->log.role == ROLE_AUTHORITY;
    /* A state hides what came first: a kill for memory reads TIMEOUT if the job then hung, and
     * CANCELLED where memory is polled. */
    bool log_knows_more = in_log && e->job_outcome != JOB_OOM &&
                          (d->log.status == STATUS_OUT_OF_MEMORY ||
                           (e->job_outcome == JOB_CANCELLED && d->log.status != STATUS_CANCELLED));
    if (!words[e->job_outcome].detail || log_knows_more)
        return in_log &&
               follow_log(d, d->log.status == STATUS_UNKNOWN ? CONFIDENCE_LOW : CONFIDENCE_LIKELY);
    char *evidence = text_printable(e->job_detail ? e->job_detail : words[e->job_outcome].detail);
    if (e->job_outcome == JOB_TIMEOUT)
        return out_of_time(d, evidence);
    set_verdict(d, words[e->job_outcome].status, CONFIDENCE_CERTAIN,
                str_dup(words[e->job_outcome].detail), evidence);
    d->verdict->need_bytes = d->log.status == STATUS_OUT_OF_MEMORY ? d->log.need_bytes : 0;
    return true;
}

static bool check_success(const struct diagnosis *d)
{
    const struct evidence *e = d->evidence;
    bool untold = e->exit_code < 0 && e->job_outcome == JOB_COMPLETED;
    const char *caveat =
        e->left_running
            ? "it left a process running, which was killed; if that had work to do, add 'wait'"
            : NULL;
    return !e->signal && (e->exit_code == 0 || untold) &&
           set_verdict(d, STATUS_OK, CONFIDENCE_CERTAIN, str_dup(caveat), NULL);
}

static bool check_message(const struct diagnosis *d)
{
    enum line_role role = d->log.role;
    /* A program that fails to allocate says so in its own way; SIGKILL comes from outside. */
    if (role == ROLE_VAGUE && ended_by(d->evidence, SIGKILL) && d->evidence->signal)
        return false;
    return (role == ROLE_USER || role == ROLE_CAUSE || role == ROLE_VAGUE) &&
           follow_log(d, CONFIDENCE_LIKELY);
}

static bool check_warning(const struct diagnosis *d)
{
    const struct known_signal *signal = signal_of(d->evidence);
    bool faulted = signal && signal->status == STATUS_CRASHED && signal->shell_reports;
    return d->evidence->warned && !faulted &&
           out_of_time(d, str_dup("it ended after the --warn signal, just before its limit"));
}

static bool unexplained_kill(const struct diagnosis *d, const char *name)
{
    AUTO(str_free) char *seen = quote_log(d);
    return set_verdict(
        d, STATUS_UNKNOWN, CONFIDENCE_LOW,
        str_printf("ended by %s, with nothing to show who sent it or why", name),
        str_printf("%s; missing: a kill at one of snug's limits, an out-of-memory kill by the "
                   "kernel (see dmesg), a reason from the scheduler, or a fatal message",
                   seen));
}

static bool check_signal(const struct diagnosis *d)
{
    const struct known_signal *signal = signal_of(d->evidence);
    bool in_log = d->log.role == ROLE_SIGNAL;
    if (in_log && d->log.status != STATUS_UNKNOWN && (!signal || signal->status == STATUS_UNKNOWN))
        return follow_log(d, CONFIDENCE_LIKELY);
    if (!signal && d->evidence->signal)
        return set_verdict(d, STATUS_CRASHED, CONFIDENCE_CERTAIN,
                           str_printf("signal %d", d->evidence->signal), quote_log(d));
    if (!signal)
        return in_log && unexplained_kill(d, d->log.means);
    if (signal->status == STATUS_UNKNOWN && d->log.role == ROLE_AFTERMATH &&
        d->log.status == STATUS_CANCELLED)
        return follow_log(d, CONFIDENCE_LOW);
    if (signal->status == STATUS_UNKNOWN)
        return unexplained_kill(d, signal->name);
    bool telling = d->log.role == ROLE_FAULT || d->log.role == ROLE_COMPLAINT ||
                   (in_log && signal->number == SIGABRT);
    return set_verdict(d, signal->status,
                       d->evidence->signal ? CONFIDENCE_CERTAIN : CONFIDENCE_LIKELY,
                       str_printf("%s (%s)%s%s", signal->name, signal->words, telling ? ": " : "",
                                  telling ? d->log.line : ""),
                       quote_log(d));
}

static bool check_exit(const struct diagnosis *d)
{
    const struct finding *log = &d->log;
    int code = d->evidence->exit_code;
    if (log->role == ROLE_AFTERMATH && log->status == STATUS_UNKNOWN)
        return unexplained_kill(d, log->means);
    if (log->role == ROLE_AFTERMATH && log->status == STATUS_CANCELLED)
        return follow_log(d, CONFIDENCE_LOW);
    if (code > 0)
        return set_verdict(d, STATUS_ERROR, CONFIDENCE_CERTAIN,
                           log->line ? str_printf("exit %d: %s", code, log->line)
                                     : str_printf("exit %d, with no message", code),
                           quote_log(d));
    if (log->role != ROLE_PLAIN)
        return follow_log(d, CONFIDENCE_LIKELY);
    return set_verdict(d, STATUS_UNKNOWN, CONFIDENCE_LOW, str_dup("nothing shows how it ended"),
                       str_dup("missing: an exit status or signal, a reason from the scheduler, or "
                               "a fatal message in the log"));
}

/* A program need not say that its write failed, so a full file system explains any plain error.
 * Only a shortage that was seen is certain. */
static void check_storage(const struct diagnosis *d)
{
    static const char *const shortages[] = {
        [SHORT_OF_BYTES] = "out of bytes",
        [SHORT_OF_INODES] = "out of inodes",
        [SHORT_OF_QUOTA] = "over quota",
    };
    const struct evidence *e = d->evidence;
    struct verdict *verdict = d->verdict;
    bool said = verdict->status == STATUS_OUT_OF_STORAGE;
    bool unexplained = verdict->status == STATUS_ERROR && !e->start_errno &&
                       (d->log.role == ROLE_PLAIN || d->log.role == ROLE_COMPLAINT);
    if (e->shortage && (said || unexplained || ended_by(e, SIGBUS))) {
        AUTO(str_free) char *path = text_printable(e->shortage_path ? e->shortage_path : ".");
        set_verdict(d, STATUS_OUT_OF_STORAGE, CONFIDENCE_CERTAIN,
                    str_printf("%s on the file system of '%s'", shortages[e->shortage], path),
                    str_printf("the file system showed it afterwards; %s", verdict->evidence));
    } else if (said) {
        verdict->confidence = CONFIDENCE_LIKELY;
        verdict->need_bytes = e->disk_free_bytes;
    }
}

static void read_tail(struct diagnoser *diagnoser, const char *bytes, size_t length, size_t lines,
                      struct finding *finding)
{
    size_t skipped = length > DIAGNOSE_TAIL_BYTES ? length - DIAGNOSE_TAIL_BYTES : 0;
    if (length)
        log_scan(diagnoser->book, bytes + skipped, length - skipped, lines, finding);
}

static bool is_decisive(enum line_role role)
{
    return role == ROLE_USER || role == ROLE_AUTHORITY || role == ROLE_CAUSE || role == ROLE_FAULT;
}

/* Whether what another stream or file says tells more than what has been found so far. */
static bool tells_more(const struct finding *other, bool is_output, const struct finding *found)
{
    enum line_role role = other->role;
    if (role == ROLE_USER || role == ROLE_CAUSE)
        return true;
    if (!is_output && (role == ROLE_AUTHORITY || role == ROLE_VAGUE))
        return true;
    bool says_little = !found->line || (!is_output && found->role == ROLE_PLAIN) ||
                       (found->role == ROLE_AFTERMATH && found->status == STATUS_ERROR);
    if (is_output)
        return says_little && (role == ROLE_FAULT || role == ROLE_COMPLAINT || role == ROLE_VAGUE);
    return other->line && (role == ROLE_PLAIN ? !found->line : says_little);
}

static void read_another(struct diagnoser *diagnoser, struct diagnosis *d, const char *bytes,
                         size_t length, bool is_output, const char *path)
{
    if (is_decisive(d->log.role))
        return;
    struct finding other = {0};
    read_tail(diagnoser, bytes, length, is_output ? OUTPUT_LINES : LOG_LINES, &other);
    bool better = tells_more(&other, is_output, &d->log);
    finding_free(better ? &d->log : &other);
    if (better) {
        d->log = other;
        d->log_path = path;
    }
}

static void read_logs(struct diagnoser *diagnoser, struct diagnosis *d)
{
    const struct evidence *e = d->evidence;
    read_tail(diagnoser, e->log, e->log_length, LOG_LINES, &d->log);
    for (const struct log_file *file = e->files; file && file < e->files + e->file_count; file++)
        read_another(diagnoser, d, file->tail.data, file->tail.length, file->is_output, file->path);
    read_another(diagnoser, d, e->output, e->output_length, true, NULL);
}

/* Adds the log's last error to the detail of a stalled task, as the best clue to why. */
static void add_last_error(const struct diagnosis *d)
{
    if (d->verdict->status == STATUS_STALLED &&
        (is_decisive(d->log.role) || d->log.role == ROLE_COMPLAINT || d->log.role == ROLE_SIGNAL))
        str_set(&d->verdict->detail, str_printf("%s, after: %s", d->verdict->detail, d->log.line));
}

bool diagnose_reads_logs(const struct evidence *evidence)
{
    if (evidence->stop)
        return evidence->stop == STOP_TIME || evidence->stop == STOP_STALL;
    return evidence->exit_code != 0 || evidence->signal || evidence->job_outcome;
}

void diagnose(struct diagnoser *diagnoser, const struct evidence *evidence, struct verdict *verdict)
{
    static bool (*const checks[])(const struct diagnosis *) = {
        check_hang,    check_stop,    check_start,   check_kernel, check_scheduler,
        check_success, check_message, check_warning, check_signal, check_exit,
    };
    struct diagnosis d = {.evidence = evidence, .verdict = verdict};
    *verdict = (struct verdict){0};
    if (diagnose_reads_logs(evidence))
        read_logs(diagnoser, &d);
    for (size_t i = 0; !checks[i](&d);)
        i++;
    check_storage(&d);
    add_last_error(&d);
    finding_free(&d.log);
}

enum job_outcome diagnose_job_outcome(struct diagnoser *diagnoser, const struct evidence *job)
{
    return job_log_outcome(diagnoser->book, job);
}

char *diagnose_storage_path(const struct verdict *verdict)
{
    /* A quoted path, else the last absolute one that is not the program's own name. */
    static const char *const shapes[] = {
        "file system of '(?<path>.+)'$",
        "(?:['\"`]|\xe2\x80\x98)(?<path>[^'\"`\xe2]*/[^'\"`\xe2]*)(?:['\"`]|\xe2\x80\x99)",
        "^.*[ =(](?<path>\\.{0,2}/[^\\s:,;)]*[^\\s:,;).])",
    };
    for (size_t i = 0; verdict->detail && i < ARRAY_LEN(shapes); i++) {
        AUTO(pattern_free) struct pattern *shape = pattern_builtin(shapes[i]);
        char *path = pattern_capture(shape, verdict->detail, "path");
        if (path)
            return path;
    }
    return NULL;
}
