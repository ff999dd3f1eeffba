#include "os/signals.h"

#include <math.h>
#include <stddef.h>
#include <time.h>
#include <unistd.h>

static bool saw_ctrl_c;

sigset_t signals_stopping(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGQUIT);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&set, SIGHUP);
    return set;
}

void signals_survive_failed_writes(void)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

int signals_take(double seconds)
{
    sigset_t set = signals_stopping();
    struct timespec wait = {(time_t)seconds, (long)(fmod(seconds, 1) * 1e9)};
    siginfo_t info;
    if (sigtimedwait(&set, &info, &wait) <= 0)
        return 0;
    signals_note(info.si_signo, info.si_code);
    return info.si_signo;
}

bool signals_note(int number, int code)
{
    saw_ctrl_c |= code == SI_KERNEL && number == SIGINT;
    return code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);
}

void signals_pass_on_ctrl_c(void)
{
    if (!saw_ctrl_c || getsid(0) == getpid()) /* the leader of a session has no shell above it */
        return;
    sigset_t set = signals_stopping();
    signal(SIGINT, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    raise(SIGINT);
}
