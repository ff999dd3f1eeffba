/* Which evidence outranks which. */
#include "unit.h"

#include <errno.h>
#include <signal.h>

#include "diagnose/diagnose.h"

#define LOG(text) .log = (text), .log_length = sizeof(text) - 1
#define OUTPUT(text) .output = (text), .output_length = sizeof(text) - 1
#define KILLED .exit_code = -1, .signal = SIGKILL

TEST(stronger_evidence_outranks_weaker)
{
    static const struct {
        const char *why;
        struct evidence evidence;
        enum status want;
    } cases[] = {
        {"a log cannot fail a success", {LOG("CUDA out of memory")}, STATUS_OK},
        {"nor can a brief peak", {.brief_excess = true, .oom_kill_nearby = true}, STATUS_OK},
        {"a child killed at the limit", {.stop = STOP_MEMORY}, STATUS_OUT_OF_MEMORY},
        {"a trapped time limit", {.stop = STOP_TIME}, STATUS_TIMEOUT},
        {"snug over the scheduler", {.stop = STOP_TIME, .job_outcome = JOB_OOM}, STATUS_TIMEOUT},
        {"the scheduler over the log",
         {KILLED, .job_outcome = JOB_PREEMPTED, LOG("MemoryError")},
         STATUS_INTERRUPTED},
        {"the scheduler over exit 0", {.job_outcome = JOB_OOM}, STATUS_OUT_OF_MEMORY},
        {"a polled kill reads as cancelled",
         {KILLED, .job_outcome = JOB_CANCELLED, LOG("Exceeded job memory limit")},
         STATUS_OUT_OF_MEMORY},
        {"idle for half, and a minute",
         {.stop = STOP_TIME, .idle_s = 60, .usage.elapsed_s = 120},
         STATUS_STALLED},
        {"idle for less than half",
         {.stop = STOP_TIME, .idle_s = 60, .usage.elapsed_s = 121},
         STATUS_TIMEOUT},
        {"idle for less than a minute",
         {.stop = STOP_TIME, .idle_s = 59, .usage.elapsed_s = 59},
         STATUS_TIMEOUT},
        {"a hang after a shortage",
         {.stop = STOP_TIME, .idle_s = 60, .usage.elapsed_s = 9000, LOG("CUDA out of memory")},
         STATUS_OUT_OF_VRAM},
        {"work after a shortage",
         {.stop = STOP_TIME, .idle_s = 1, .usage.elapsed_s = 9000, LOG("CUDA out of memory")},
         STATUS_TIMEOUT},
        {"the user's stop over the log",
         {.stop = STOP_CANCEL, LOG("MemoryError")},
         STATUS_CANCELLED},
        {"a cancellation after a fatal shortage",
         {KILLED, .job_outcome = JOB_CANCELLED,
          LOG("MemoryError\n*** JOB 7 ON n1 CANCELLED AT 9:00 ***")},
         STATUS_OUT_OF_MEMORY},
        {"others' memory", {KILLED, .oom_kill_outside = true}, STATUS_INTERRUPTED},
        {"a bare kill", {KILLED}, STATUS_UNKNOWN},
        {"a kill after a vague remark", {KILLED, LOG("not enough memory")}, STATUS_UNKNOWN},
        {"a corroborated kill", {.exit_code = 137, .oom_kill_nearby = true}, STATUS_OUT_OF_MEMORY},
        {"a neighbour's kill", {.exit_code = 1, .oom_kill_nearby = true}, STATUS_ERROR},
        {"leaving when warned", {.exit_code = 85, .warned = true}, STATUS_TIMEOUT},
        {"dying of the warning",
         {.exit_code = -1, .signal = SIGUSR1, .warned = true},
         STATUS_TIMEOUT},
        {"a crash after it", {.exit_code = 139, .warned = true}, STATUS_CRASHED},
        {"a silent failure on a full disk",
         {.exit_code = 1, .shortage = SHORT_OF_QUOTA},
         STATUS_OUT_OF_STORAGE},
        {"a bug on a full disk",
         {.exit_code = 1, .shortage = SHORT_OF_BYTES, LOG("KeyError: 'x'")},
         STATUS_ERROR},
        {"a message on standard output",
         {.exit_code = 1,
          LOG("STOP 1"),
          OUTPUT("forrtl: severe (41): insufficient virtual memory")},
         STATUS_OUT_OF_MEMORY},
        {"data on standard output",
         {.exit_code = 1, LOG("bad row"), OUTPUT("title: Out of memory")},
         STATUS_ERROR},
        {"no process to be had", {.exit_code = -1, .start_errno = EAGAIN}, STATUS_INTERRUPTED},
        {"no such program", {.exit_code = -1, .start_errno = ENOENT}, STATUS_ERROR},
    };
    AUTO(diagnoser_free) struct diagnoser *diagnoser = diagnoser_new(NULL, NULL);
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(verdict_free) struct verdict verdict = {0};
        diagnose(diagnoser, &cases[i].evidence, &verdict);
        bool explained = verdict.detail && verdict.evidence;
        if (verdict.status != cases[i].want || explained == (verdict.status == STATUS_OK))
            fail_msg("%s: %s", cases[i].why, status_name(verdict.status));
    }
}

TEST(a_bare_stop_gives_way_to_the_error_on_standard_output)
{
    AUTO(diagnoser_free) struct diagnoser *diagnoser = diagnoser_new(NULL, NULL);
    AUTO(verdict_free) struct verdict verdict = {0};
    struct evidence evidence = {
        .exit_code = 1,
        LOG("ERROR STOP \n\nError termination. Backtrace:\n#0  0x7f in ???"),
        OUTPUT("reading\n-1- Error: no such element\n#####\n")};
    diagnose(diagnoser, &evidence, &verdict);
    assert_string_equal(verdict.detail, "exit 1: -1- Error: no such element");
}

TEST(the_path_in_a_storage_message_is_found)
{
    static const char *const cases[][2] = {
        {"OSError: [Errno 28] No space left on device: '/scratch/a b/c'", "/scratch/a b/c"},
        {"/usr/bin/sort: write failed: /tmp/sortX: No space left on device", "/tmp/sortX"},
        {"out of inodes on the file system of 'run'", "run"},
        {"/usr/bin/gzip: stdout: No space left on device", NULL},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(verdict_free) struct verdict verdict = {.detail = str_dup(cases[i][0])};
        AUTO(str_free) char *path = diagnose_storage_path(&verdict);
        if (!str_equal(path, cases[i][1]))
            fail_msg("%s: %s", cases[i][0], path ? path : "none");
    }
}

TESTS(cmocka_unit_test(a_bare_stop_gives_way_to_the_error_on_standard_output),
      cmocka_unit_test(stronger_evidence_outranks_weaker),
      cmocka_unit_test(the_path_in_a_storage_message_is_found))
