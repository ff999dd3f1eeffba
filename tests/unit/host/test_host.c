#include "unit.h"

#include <unistd.h>

#include "base/show.h"
#include "host/oom.h"
#include "host/pressure.h"
#include "os/cgroup.h"
#include "os/proc.h"

#define V1_MOUNTS                                                                                  \
    "37 36 0:33 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"                                       \
    "38 36 0:34 / /cg/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n"                    \
    "40 36 0:36 / /cg/memory rw - cgroup cgroup rw,memory\n"                                       \
    "46 36 0:42 / /cg/unified rw - cgroup2 cgroup2 rw\n"
#define V2_MOUNTS "30 23 0:26 / /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
#define DOCKER_MOUNTS "40 36 0:36 /docker/ab /cg/memory ro - cgroup cgroup rw,memory\n"

TEST(finds_the_cgroups_around_us)
{
    static const struct {
        const char *why, *controller, *cgroups, *mounts, *want;
        bool v2;
    } cases[] = {
        {"v1 beats a unified hierarchy beside it", "memory", "0::/u\n4:memory:/slurm/job_7\n",
         V1_MOUNTS, "/cg/memory/slurm/job_7 /cg/memory/slurm /cg/memory", false},
        {"cpu is not cpuset", "cpu", "3:cpuset:/x\n2:cpu,cpuacct:/y\n", V1_MOUNTS,
         "/cg/cpu,cpuacct/y /cg/cpu,cpuacct", false},
        {"v2", "memory", "0::/a.slice/b:c.scope\n", V2_MOUNTS,
         "/cg/a.slice/b:c.scope /cg/a.slice /cg", true},
        {"a cgroup namespace", "memory", "0::/\n", V2_MOUNTS, "/cg", true},
        {"only a subtree is mounted", "memory", "4:memory:/docker/ab/in\n", DOCKER_MOUNTS,
         "/cg/memory/in /cg/memory", false},
        {"and we are outside it", "memory", "4:memory:/docker/abc\n", DOCKER_MOUNTS, "", false},
        {"no cgroups", "memory", "", "", "", false},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(cgroup_chain_free)
        struct cgroup_chain chain =
            cgroup_locate(cases[i].controller, cases[i].cgroups, cases[i].mounts);
        AUTO(str_free) char *got = strvec_join(&chain.dirs, " ");
        if (!str_equal(got, cases[i].want) || chain.v2 != cases[i].v2)
            fail_msg("%s: got '%s'", cases[i].why, got);
    }
}

TEST(reads_fields_by_their_whole_name)
{
    const char *text = "inactive_file 5\nfile_mapped 6\nfile 7\nPss_File:\t  8 kB\nPss:  9 kB\n";
    assert_int_equal(proc_field(text, "file", -1), 7);
    assert_int_equal(proc_field(text, "Pss", -1), 9 * KIB);
    assert_int_equal(proc_field(text, "active_file", -1), -1);
}

TEST(reads_stat_whatever_the_program_is_called)
{
    struct proc_stat stat;
    assert_true(proc_parse_stat("9 (a) Z 1 (b) S 8 9 7 0 -1 4194304 100 20 3 0 5 6 0 0 20 0 4 0 "
                                "555 8192 2 18446744073709551615",
                                &stat));
    assert_int_equal(stat.state, 'S');
    assert_int_equal(stat.parent, 8);
    assert_int_equal(stat.threads, 4);
    assert_int_equal(stat.faults, 103);
    assert_int_equal(stat.born_ticks, 555);
    assert_int_equal(stat.resident_bytes, 2 * getpagesize());
    assert_false(proc_parse_stat("", &stat));
}

TEST(stops_a_task_only_where_that_helps)
{
    static const struct machine job = {.cpus = 4, .total_bytes = 4 * GIB, .mem_bytes = 3968 * MIB};
    static const struct {
        const char *why;
        struct pressure_facts facts;
        bool want;
    } cases[] = {
        {"room to spare", {GIB, 4 * GIB, 3 * GIB, 4, 4}, false},
        {"unlimited tasks near the end", {200 * MIB, 4 * GIB, 3 * GIB, 4, 4}, true},
        {"limited tasks that fill their requests", {100 * MIB, 4 * GIB, 3968 * MIB, 4, 0}, false},
        {"limited tasks squeezed by others", {30 * MIB, 4 * GIB, GIB, 4, 0}, true},
        {"it was short before, and tasks are tiny", {30 * MIB, 31 * MIB, MIB, 4, 4}, false},
        {"a lone task is left to its own limit", {MIB, 4 * GIB, 4 * GIB - MIB, 1, 0}, false},
        {"a lone task may go nearer the end", {200 * MIB, 4 * GIB, 3 * GIB, 1, 1}, false},
        {"but not to it", {30 * MIB, 4 * GIB, 3 * GIB, 1, 1}, true},
        {"a job's limit that no cgroup shows", {90 * GIB, 94 * GIB, 4000 * MIB, 2, 2}, true},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        if (pressure_judge(&job, &cases[i].facts).is_short != cases[i].want)
            fail_msg("%s", cases[i].why);
}

TEST(a_kill_is_explained_only_by_a_task_that_lost_a_process_to_it)
{
    static const struct {
        const char *why;
        struct oom_kills first, second, suspected;
        bool want;
    } cases[] = {
        {"no kill came near it", {0}, {0}, {0}, true},
        {"nobody else was hit", {0}, {0}, {0, 1}, false},
        {"another task was hit", {3, 4}, {0}, {3, 4}, true},
        {"but only by one of two", {3, 4}, {0}, {3, 5}, false},
        {"two tasks, by one each", {3, 4}, {4, 5}, {3, 5}, true},
        {"reported out of order", {4, 5}, {3, 4}, {3, 5}, true},
        {"a kill between theirs", {3, 4}, {5, 6}, {3, 6}, false},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct oom_kills explained = {0};
        oom_kills_add(&explained, cases[i].first);
        oom_kills_add(&explained, cases[i].second);
        if (oom_kills_include(explained, cases[i].suspected) != cases[i].want)
            fail_msg("%s", cases[i].why);
    }
}

TESTS(cmocka_unit_test(finds_the_cgroups_around_us),
      cmocka_unit_test(reads_fields_by_their_whole_name),
      cmocka_unit_test(reads_stat_whatever_the_program_is_called),
      cmocka_unit_test(a_kill_is_explained_only_by_a_task_that_lost_a_process_to_it),
      cmocka_unit_test(stops_a_task_only_where_that_helps))
