/* Signals, the program's own errors, and signs of ordinary work. */
#include "diagnose/rules.h"
#include "diagnose/translations.h"

const char MEANS_FAILED_RANK[] = "one of its processes failed";

/* How launchers and libraries report a child's signal by number. */
#define BY_SIGNAL(numbers)                                                                         \
    "(?:(?:by|on|with|caught|received|got|fatal|signal number) signal:? ?|(?:^|\\()signal |exit "  \
    "?code "                                                                                       \
    "?[:=]? ?-|"                                                                                   \
    "(?:exit|return|ret)[ _]?(?:code|status|value)[ =:]+-|"                                        \
    "(?:command|process|exception:).{0,60}error code[ =:]+-(?=[69]|11))\\(?(?:" numbers            \
    ")\\b(?!\\.\\d)"
#define BY_STATUS(numbers)                                                                         \
    "(?:exit(?:ed)?(?: with)?(?: exit)?[ _-]?(?:status|code|value)|non-zero code|\\] "             \
    "Error)\\W{1,4}(?:" numbers ")\\b"

static const struct rule rules[] = {
    {ROLE_PLAIN, 0, NULL, "could be caused by a segmentation fault"},
    {ROLE_AFTERMATH, STATUS_ERROR, MEANS_FAILED_RANK, "\\bexitcode *: [1-9]\\d? ?[()]"},
    {ROLE_SIGNAL, STATUS_CRASHED, NULL,
     "segmentation (?:fault|violation)|\\bsegfault|\\bbus error|illegal instruction|"
     "floating.point exception(?!s)|(?-i:\\bSIG(?:SEGV|BUS|ILL|FPE)\\b)|caught (?:illegal "
     "operation|bus)|"
     "Memory access fault by GPU|File size limit exceeded|" BY_SIGNAL("4|7|8|11") "|" BY_STATUS(
         "132|135|136|139") "|" SAYS_FAULT},
    {ROLE_SIGNAL, STATUS_CRASHED, NULL,
     "double free or corruption|(?:free|malloc|realloc|munmap_chunk)\\(\\): "
     "(?:invalid|corrupt|double|"
     "memory corr|unaligned|unsorted)|corrupted (?:size vs|double-linked)|stack smashing detected|"
     "Fatal glibc error|smallbin double linked|malloc_consolidate\\(\\): |buffer overflow "
     "detected|has overflowed its stack|AddressSanitizer: |"
     "(?-i:Assertion [`'].*' failed\\.$)|terminate called"},
    {ROLE_SIGNAL, STATUS_CRASHED, NULL,
     "(?-i:(?:^|\\d +|: )Abort(?:ed| trap)(?:$| {2,}| \\(|: 6)|\\(Aborted\\)|\\bSIGABRT\\b)|core "
     "dumped|" BY_SIGNAL("6") "|" BY_STATUS("134") "|" SAYS_CORE},
    {ROLE_SIGNAL, STATUS_CANCELLED, NULL,
     "(?-i:^(?:\\^C|\\[\\w+\\]: )*KeyboardInterrupt|^\\^C|\\bSIGINT\\b)|control-C "
     "event|InterruptException|"
     "(?:interrupted|cancell?ed|aborted) by (?:the )?user|(?:terminat|stopp|abort)\\w+ "
     ".{0,30}(?:on|at|by) user.{0,2} request|^signal: interrupt|" BY_SIGNAL("2")},
    {ROLE_SIGNAL, STATUS_TIMEOUT, NULL, "CPU ?time limit exceeded|(?-i:\\bSIGXCPU\\b)"},
    {ROLE_AFTERMATH, STATUS_UNKNOWN, "SIGKILL", "srun: error: .*: Killed|KILLED BY SIGNAL: 9"},
    {ROLE_AFTERMATH, STATUS_UNKNOWN, "SIGTERM",
     "(?-i:Terminated(?:$| {2,}|: 15|\\)|\\.)|\\bSIG(?:TERM|HUP)\\b|(?:^|\\d +)Hangup)|" BY_SIGNAL(
         "15") "|" BY_STATUS("143|271")},
    {ROLE_SIGNAL, STATUS_UNKNOWN, "SIGKILL",
     "(?-i:Killed(?:\\.?$| {2,}|: 9|\\)| signal)|\\d Killed |\\bSIGKILL\\b)|signal: killed|signal "
     "\\(?KILL|"
     "terminated abruptly|KilledWorker|did not deliver (?:a )?results?|" BY_SIGNAL(
         "9") "|" BY_STATUS("137") "|(?:^|\\d +)(?:" SAYS_KILLED ")"},

    {ROLE_SIGNAL, STATUS_UNKNOWN, "a signal",
     "^Worker \\d+ terminated\\.|TerminatedWorkerError|WorkerLostError|The kernel (?:appears to "
     "have )?died"},

    /* What wrappers and runtimes add after the message that matters. */
    {ROLE_NOISE, 0, NULL,
     "^Execution halted|^Calls: |^In addition:|^\\W*$|^note: run with|^exit status \\d+$|"
     "^Node\\.js v|^Stacktrace:|^Could not print backtrace|^Error termination\\. Backtrace|^Try .* "
     "--help|^See .*--help"},
    {ROLE_AFTERMATH, STATUS_ERROR, NULL,
     "Traceback \\(most recent call last\\)|^(?:ERROR STOP ?\\d*|STOP [1-9]\\d*)$|^abnormal "
     "termination"},
    {ROLE_AFTERMATH, STATUS_ERROR, NULL,
     "^make(?:\\[\\d+\\])?: \\*\\*\\*|^srun: error: .*Exited with exit code|MPI_ABORT was invoked|"
     "called MPI_Abort|^ERROR conda\\.cli|returned non-zero exit status|exited with non-zero "
     "status"},

    {ROLE_FAULT, STATUS_ERROR, NULL,
     "(?-i)^(?:\\[\\w+\\]: ?|E "
     "+)?(?:Value|Key|Type|Index|Attribute|Assertion|Name|ZeroDivision|Import|"
     "ModuleNotFound|Syntax|Indentation|NotImplemented|FloatingPoint|Permission|Recursion|Overflow|"
     "UnboundLocal|Unicode\\w+|Reference|Range)Error\\b|^ERROR: (?:LoadError: "
     ")?(?:Method|Bounds|UndefVar|Domain)Error"
     "|^[\\w.]*\\b(?:LinAlg|JSONDecode|Parser|Convergence|Validation)Error: "
     "|^Exception in thread \"main\" "
     "java\\.lang\\.(?:IllegalArgument|NumberFormat|ArrayIndex|StackOverflow)"
     "|fatal error: stack overflow|Fortran runtime error: (?:Index|Bad)"},
    {ROLE_FAULT, STATUS_ERROR, NULL, "^There are not enough slots available in the system"},
    {ROLE_COMPLAINT, STATUS_ERROR, NULL,
     "(?-i:[a-z](?:Error|Exception)\\b|^\\[?E[: "
     "\\d])|(?<![\\w-])(?:error|fatal|exception|panic(?:ked)?|"
     "severe|fail(?:ed|ure)|cannot|can't|could ?n.t|unable to|invalid|denied|not found|no such|"
     "timed out|timeout|refused|abort(?:ing|ed)|bad interpreter|unexpected|died)\\b(?![ "
     "=:]+0\\b(?!\\.))"},
    {ROLE_COMPLAINT, STATUS_ERROR, NULL, "(?-i)[A-Z]Error\\b"},
    {ROLE_PROGRESS, 0, NULL,
     "\\b(?:epoch|step|iter(?:ation)?|batch|cycle|frame|chunk|sample)\\W{1,3}\\d+|\\d%\\||\\bit/"
     "s|\\bloss\\W+\\d|"
     "\\b(?:processed|processing|completed|finished|succeeded|successfully|converged|saved|wrote|"
     "loaded)\\b"},
};

const struct rule_family rules_ending = {rules, ARRAY_LEN(rules)};
