#include "diagnose/job_log.h"

#include <signal.h>

/* A kill for memory is often followed by a cancellation or a time limit, so the higher rank wins.
 */
static const int ranks[JOB_NEVER_STARTED + 1] = {
    [JOB_CANCELLED] = 1, [JOB_NODE_FAILED] = 2, [JOB_PREEMPTED] = 3,
    [JOB_TIMEOUT] = 4,   [JOB_OOM] = 5,         [JOB_OUT_OF_STORAGE] = 6,
};

static bool is_a_schedulers(const struct rule *rule)
{
    for (size_t i = 0; i < rules_scheduler.count; i++)
        if (rules_scheduler.rules[i].pattern == rule->pattern)
            return true;
    return false;
}

static enum job_outcome outcome_of_line(const struct rule *rule, const struct evidence *job)
{
    bool killed = job->signal == SIGKILL || job->exit_code == 128 + SIGKILL;
    if (!is_a_schedulers(rule))
        return JOB_NO_OUTCOME;
    /* A vague line is also written when page cache filled the limit, so it needs a kill. */
    if (rule->role == ROLE_VAGUE)
        return killed && job->job_outcome != JOB_CANCELLED ? JOB_OOM : JOB_NO_OUTCOME;
    switch (rule->role == ROLE_AUTHORITY ? rule->status : STATUS_UNKNOWN) {
    case STATUS_OUT_OF_MEMORY:
        return JOB_OOM;
    case STATUS_TIMEOUT:
        return JOB_TIMEOUT;
    case STATUS_INTERRUPTED:
        return rule->means == MEANS_NODE_FAILURE ? JOB_NODE_FAILED : JOB_PREEMPTED;
    case STATUS_CANCELLED: /* such a line follows most kills */
        return job->job_outcome == JOB_NO_OUTCOME ? JOB_CANCELLED : JOB_NO_OUTCOME;
    default:
        return JOB_NO_OUTCOME;
    }
}

enum job_outcome job_log_outcome(struct rulebook *book, const struct evidence *job)
{
    enum job_outcome found = job->job_outcome == JOB_OOM ? JOB_OOM : JOB_NO_OUTCOME;
    for (size_t at = 0; at < job->log_length;) {
        const char *start = job->log + at, *end = memchr(start, '\n', job->log_length - at);
        size_t length = end ? (size_t)(end - start) : job->log_length - at;
        AUTO(str_free) char *line = str_ndup(start, length);
        enum job_outcome outcome = outcome_of_line(rulebook_match(book, line), job);
        found = ranks[outcome] > ranks[found] ? outcome : found;
        at += length + 1;
    }
    return found == JOB_NO_OUTCOME ? job->job_outcome : found;
}
