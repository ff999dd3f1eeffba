#include "scheduler/entry.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "model/exit_status.h"
#include "os/file.h"
#include "os/own_program.h"
#include "scheduler/parse.h"
#include "scheduler/scheduler.h"
#include "scheduler/script.h"

enum { WORD_CWD, WORD_LOG_STEM, WORD_UMASK, WORD_SETUP, WORD_COMMAND };

/* A job that is a coordinator passes on the copy that it was given. */
static char *find_helper(const char *helper)
{
    AUTO(str_free) char *folder = own_program_library_folder(own_program_path());
    char *staged = path_join(folder, helper);
    if (access(staged, X_OK) != 0)
        str_set(&staged, path_find_program(helper, NULL));
    return staged;
}

bool entry_stage(const struct job_spec *job, const char *helper, struct error *err)
{
    AUTO(str_free) char *folder = own_program_library_folder(job->command->items[0]);
    AUTO(str_free) char *path = helper ? find_helper(helper) : NULL;
    return own_program_copy_libraries(folder, err) &&
           (!path || own_program_copy_helper(path, folder, helper, err));
}

/* The search path is relative to the program, since it could not hold a ':' or '$' of the user's.
 * Its second folder is where some clusters put NVIDIA's driver. */
static void add_loader(struct strvec *argv, const char *folder, const char *from_program)
{
    if (!own_program_loader())
        return;
    strvec_take(argv, path_join(folder, own_program_loader()));
    strvec_push(argv, "--library-path");
    strvec_take(argv, str_printf("$ORIGIN/%s:/usr/local/nvidia/lib64", from_program));
#ifdef __GLIBC__
    strvec_push(argv, "--inhibit-rpath"); /* of the program, which names this host's folders */
    strvec_push(argv, "");
#endif
}

void entry_add_command(struct strvec *argv, const struct job_spec *job)
{
    AUTO(str_free) char *folder = own_program_library_folder(job->command->items[0]);
    mode_t mask = umask(077);
    umask(mask);
    add_loader(argv, folder, path_base(folder));
    strvec_push(argv, job->command->items[0]);
    strvec_push(argv, "_entry");
    strvec_push(argv, job->cwd);
    strvec_push(argv, job->log_stem);
    strvec_take(argv, str_printf("%03o", mask));
    strvec_push(argv, job->setup ? job->setup : "");
    for (size_t i = 1; i < job->command->count; i++)
        strvec_push(argv, job->command->items[i]);
}

bool entry_add_helper(struct strvec *argv, const char *helper)
{
    AUTO(str_free) char *folder = own_program_library_folder(own_program_path());
    AUTO(str_free) char *path = path_join(folder, helper);
    enum linkage linkage = own_program_linkage_of(path);
    if (linkage == LINKAGE_NOT_BINARY)
        return false;
    if (linkage == LINKAGE_DYNAMIC)
        add_loader(argv, folder, ".");
    strvec_push(argv, path);
    return true;
}

/* No login shell, which would replace the image's PATH. */
static void add_setup_shell(struct strvec *argv, const char *setup)
{
    char *bash = path_find_program("bash", NULL);
    strvec_take(argv, bash ? bash : str_dup("/bin/sh"));
    strvec_push(argv, "-c");
    strvec_take(argv, str_printf("snug_cwd=$PWD; snug_setup() { . \"$0\"; }\n"
                                 "snug_setup || { echo \"snug: --setup ended with status $?\" >&2; "
                                 "exit %d; }\ncd \"$snug_cwd\" && exec \"$@\"",
                                 JOB_EXIT_SETUP));
    strvec_push(argv, setup);
}

static void make_command(struct strvec *argv, const struct strvec *words, int32_t index)
{
    AUTO(str_free) char *self = realpath("/proc/self/exe", NULL);
    if (*words->items[WORD_SETUP])
        add_setup_shell(argv, words->items[WORD_SETUP]);
    own_program_add_words(argv, self ? self : program_invocation_name);
    for (size_t i = WORD_COMMAND; i < words->count; i++)
        strvec_push(argv, words->items[i]);
    strvec_take(argv, str_printf("%d", index));
}

/* Process 1 gets no signal that it does not ask for, and inherits every orphan. A job that was told
 * to end does not exit 0, which would count as completed. */
static int watch(pid_t child, const sigset_t *signals)
{
    for (int stopped_by = 0;;) {
        int signal = sigwaitinfo(signals, NULL), status;
        if (signal > 0 && signal != SIGCHLD)
            kill(child, stopped_by = signal);
        for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
            if (ended != child)
                continue;
            if (WIFSIGNALED(status))
                return EXIT_SIGNAL_BASE + WTERMSIG(status);
            return stopped_by ? EXIT_SIGNAL_BASE + stopped_by : WEXITSTATUS(status);
        }
    }
}

static int run_child(const struct strvec *argv, struct error *err)
{
    sigset_t signals, before;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, &before);
    pid_t child = fork();
    if (child > 0)
        return watch(child, &signals);
    sigprocmask(SIG_SETMASK, &before, NULL);
    if (child == 0)
        execv(argv->items[0], argv->items);
    error_write_errno(err, "cannot run '%s' in this image", argv->items[0]);
    return JOB_EXIT_UNFIT;
}

int entry_run(const struct strvec *words, struct error *err)
{
    struct enclosing_job job = scheduler_enclosing_job();
    if (words->count <= WORD_COMMAND || !job.ops) {
        error_write_what(err, "'_entry' is for snug's own use");
        return EXIT_REFUSED;
    }
    int32_t index = parse_variable(job.ops->index_variables[0]);
    AUTO(str_free) char *path = script_log_path(words->items[WORD_LOG_STEM], (uint32_t)index);
    umask((mode_t)strtol(words->items[WORD_UMASK], NULL, 8));
    AUTO(fd_close) int log = file_open_regular(AT_FDCWD, path, O_WRONLY | O_CREAT | O_APPEND, 0600);
    if (log < 0 || chdir(words->items[WORD_CWD]) != 0) {
        error_write_errno(err, "this node cannot see '%s'",
                          log < 0 ? path : words->items[WORD_CWD]);
        return JOB_EXIT_UNSEEN;
    }
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    setenv("PWD", words->items[WORD_CWD], 1);
    AUTO(strvec_free) struct strvec argv = {0};
    make_command(&argv, words, index);
    return run_child(&argv, err);
}
