/* The cause of an end, from what snug itself saw. Logs are not read yet. */
#include "diagnose/diagnose.h"

#define WEAK __attribute__((weak))

WEAK struct diagnoser *diagnoser_new(const struct log_rules *user, struct error *err)
{
    (void)user, (void)err;
    return xmalloc(1);
}

WEAK void diagnoser_free(struct diagnoser **diagnoser)
{
    free(STEAL(*diagnoser));
}

WEAK char *diagnose_storage_path(const struct verdict *verdict)
{
    (void)verdict;
    return NULL;
}

WEAK void diagnose(struct diagnoser *diagnoser, const struct evidence *seen,
                   struct verdict *verdict)
{
    static const enum status stops[] = {
        [STOP_MEMORY] = STATUS_OUT_OF_MEMORY, [STOP_TIME] = STATUS_TIMEOUT,
        [STOP_STALL] = STATUS_STALLED,        [STOP_TERMINAL] = STATUS_STALLED,
        [STOP_PRESSURE] = STATUS_INTERRUPTED, [STOP_LOG_WRITE] = STATUS_OUT_OF_STORAGE,
        [STOP_CANCEL] = STATUS_CANCELLED,     [STOP_SHUTDOWN] = STATUS_INTERRUPTED};
    (void)diagnoser;
    *verdict = (struct verdict){.status = STATUS_OK};
    if (seen->stop)
        *verdict =
            (struct verdict){.status = stops[seen->stop], .detail = str_dup(seen->stop_detail)};
    else if (seen->signal)
        *verdict =
            (struct verdict){.status = STATUS_CRASHED, .detail = str_dup(strsignal(seen->signal))};
    else if (seen->exit_code)
        *verdict = (struct verdict){.status = STATUS_ERROR,
                                    .detail = str_printf("exit %d", seen->exit_code)};
}
