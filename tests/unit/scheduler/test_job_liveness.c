/* Slurm's commands are shell scripts here, so that each can be made to fail or to hide a job. */
#include "unit.h"

#include <unistd.h>

#include "os/file.h"
#include "os/safe_path.h"
#include "scheduler/job_liveness.h"

#define SHOWN(id, state) "echo JobId=" id " JobName=x UserId=y JobState=" state
#define UNKNOWN_ID "echo Invalid job id specified >&2; exit 1"

static char dir[] = "/tmp/snug-liveness-XXXXXX";

static void install(const char *name, const char *body)
{
    AUTO(str_free) char *path = path_join(dir, name);
    AUTO(stream_close) FILE *file = fopen(path, "w");
    assert_non_null(file);
    fprintf(file, "#!/bin/sh\n%s\n", body);
    assert_int_equal(fchmod(fileno(file), 0755), 0);
}

static void install_slurm(const char *squeue, const char *show_job)
{
    AUTO(str_free)
    char *scontrol =
        str_printf("[ $2 = config ] && echo 'ClusterName = here' && exit\n%s", show_job);
    install("squeue", squeue);
    install("scontrol", scontrol);
    install("sacct", "echo Slurm accounting storage is disabled >&2; exit 1");
}

TEST(a_job_is_over_only_if_its_scheduler_would_have_shown_it)
{
    AUTO(str_free) char *us = str_printf("%u", getuid()), *other = str_printf("%u", getuid() + 1);
    const struct {
        const char *why, *squeue, *show_job, *cluster, *user;
        enum liveness want;
    } cases[] = {
        {"listed", "echo '7|N/A|RUNNING|None|n1|p|N/A|x'", "exit 1", "here", us, LIVENESS_LIVE},
        {"ours, and not listed", "", "exit 1", "here", us, LIVENESS_OVER},
        {"no listing", "exit 1", UNKNOWN_ID, "here", us, LIVENESS_UNKNOWN},
        {"another cluster's", "", UNKNOWN_ID, "there", us, LIVENESS_UNKNOWN},
        {"another user's, live", "", SHOWN("7", "RUNNING"), "here", other, LIVENESS_LIVE},
        {"another user's, ended", "", SHOWN("7", "FAILED"), "here", other, LIVENESS_OVER},
        {"another user's, perhaps hidden", "", UNKNOWN_ID, "here", other, LIVENESS_UNKNOWN},
        {"no owner recorded, and no answer", "", "exit 1", NULL, NULL, LIVENESS_UNKNOWN},
        {"no owner recorded, and forgotten", "", UNKNOWN_ID, NULL, NULL, LIVENESS_OVER},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(job_liveness_close) struct job_liveness jobs = job_liveness_open();
        install_slurm(cases[i].squeue, cases[i].show_job);
        struct job_ref job = {"slurm", "7", NO_INDEX, cases[i].cluster, cases[i].user};
        enum liveness got = jobs.ask(jobs.context, &job);
        if (got != cases[i].want)
            fail_msg("%s: got %d", cases[i].why, got);
    }
}

TEST(a_live_job_is_found_after_many_that_are_over)
{
    AUTO(job_liveness_close) struct job_liveness jobs = job_liveness_open();
    install_slurm("", "[ $4 = 9 ] && " SHOWN("9", "RUNNING") " && exit\n" UNKNOWN_ID);
    for (char id[] = "1"; *id <= '9'; id[0]++) {
        struct job_ref job = {.scheduler = "slurm", .id = id, .index = NO_INDEX};
        assert_int_equal(jobs.ask(jobs.context, &job), *id == '9' ? LIVENESS_LIVE : LIVENESS_OVER);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_is_over_only_if_its_scheduler_would_have_shown_it),
        cmocka_unit_test(a_live_job_is_found_after_many_that_are_over),
    };
    if (!mkdtemp(dir) || setenv("PATH", dir, 1) != 0)
        return EXIT_FAILURE;
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    safe_remove(AT_FDCWD, dir);
    return failed;
}
