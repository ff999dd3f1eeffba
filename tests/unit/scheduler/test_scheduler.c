/* The texts are in the forms recorded from Slurm 22.05.8 and OpenPBS 23.06.06. */
#include "unit.h"

#include "base/show.h"
#include "diagnose/diagnose.h"
#include "scheduler/client.h"
#include "scheduler/parse.h"
#include "scheduler/pbs/pbs.h"
#include "scheduler/placement.h"
#include "scheduler/slurm/slurm.h"

TEST(amounts_are_read_in_every_printed_form)
{
    assert_int_equal(parse_size_bytes("412072K", 1), 412072 * KIB);
    assert_int_equal(parse_size_bytes("42Mn", 1), 42 * MIB);
    assert_int_equal(parse_size_bytes("1.5G", 1), 1536 * MIB);
    assert_int_equal(parse_size_bytes("2000+", MIB), 2000 * MIB);
    assert_int_equal(parse_size_bytes("16GB", 1), 16 * GIB);
    assert_int_equal(parse_size_bytes("100b", MIB), 100);
    assert_int_equal(parse_size_bytes("2kw", 1), 16 * KIB);
    assert_int_equal(parse_size_bytes("UNLIMITED", 1), -1);
    assert_int_equal(parse_duration_s("1-00:00:00"), 86400);
    assert_int_equal(parse_duration_s("100:00:00"), 360000);
    assert_int_equal(parse_duration_s("5:00"), 300);
    assert_int_equal(parse_duration_s("01:02.345"), 62);
    assert_int_equal(parse_duration_s("infinite"), -1);
}

TEST(host_lists_fold_and_expand)
{
    AUTO(strvec_free) struct strvec names = {0};
    assert_true(hostlist_expand("gpu[08-10,12],login,r[1-2]n[1]", &names));
    AUTO(str_free) char *all = strvec_join(&names, " ");
    AUTO(str_free) char *folded = hostlist_fold(&names);
    assert_string_equal(all, "gpu08 gpu09 gpu10 gpu12 login r1n1 r2n1");
    assert_string_equal(folded, "gpu[08-10],gpu12,login,r1n1,r2n1");
    assert_false(hostlist_expand("n[1-99999999]", &names));
    assert_false(hostlist_expand("n[3-1", &names));
    assert_false(hostlist_expand("n[0-9][0-9][0-9][0-9][0-9]", &names));
}

TEST(only_a_spelled_out_size_is_taken_for_vram)
{
    assert_int_equal(parse_vram_bytes("cpu,vram80g"), 80 * GIB);
    assert_int_equal(parse_vram_bytes("a100_40gb"), 40 * GIB);
    assert_int_equal(parse_vram_bytes("a100_3g.20gb"), 20 * GIB);
    assert_int_equal(parse_vram_bytes("a100"), 0);
    assert_int_equal(parse_vram_bytes("mem256gb,ib100g"), 0);
}

TEST(submissions_are_told_apart)
{
#define FAILED "sbatch: error: Batch job submission failed: "
#define POLICY FAILED "Job violates accounting/QOS policy"
    static const struct {
        const char *on;
        int status;
        const char *out, *errors;
        enum submit_result want;
        const char *id;
    } cases[] = {
        {"slurm", 0, "24;lab\n", "", SUBMIT_ACCEPTED, "24"},
        {"slurm", 0, "3 days to maintenance\n77\n", "sbatch: warning", SUBMIT_ACCEPTED, "77"},
        {"slurm", 0, "Submitted batch job 21 on cluster a\n", "", SUBMIT_ACCEPTED, "21"},
        {"slurm", 0, "", "", SUBMIT_UNCERTAIN, NULL},
        {"slurm", -1, "", "Invalid", SUBMIT_UNCERTAIN, NULL},
        {"slurm", 1, "", "Socket timed out on send/recv operation", SUBMIT_UNCERTAIN, NULL},
        {"slurm", 1, "", "Zero Bytes were transmitted or received", SUBMIT_UNCERTAIN, NULL},
        {"slurm", 1, "", "contact slurm controller (connect failure)", SUBMIT_DOWN, NULL},
        {"slurm", 1, "", "QOSMaxSubmitJobPerUserLimit\n" POLICY, SUBMIT_FULL, NULL},
        {"slurm", 1, "", "AssocMaxSubmitJobLimit\n" POLICY, SUBMIT_FULL, NULL},
        {"slurm", 1, "", "QOSMaxMemoryPerJob\n" POLICY, SUBMIT_UNFIT, NULL},
        {"slurm", 1, "", "Invalid job array specification", SUBMIT_TOO_LONG, NULL},
        {"slurm", 1, "", FAILED "Requested node configuration is not available", SUBMIT_UNFIT,
         NULL},
        {"slurm", 1, "", FAILED "More processors requested than permitted", SUBMIT_UNFIT, NULL},
        {"slurm", 1, "", FAILED "Time limit specification required, but not provided",
         SUBMIT_REFUSED, NULL},
        {"slurm", 1, "", FAILED "An error of a later release", SUBMIT_UNFIT, NULL},
        {"slurm", 1, "", "sbatch: error: cli_filter plugin terminated with error", SUBMIT_UNFIT,
         NULL},
        {"slurm", 1, "", FAILED "Access denied to requested reservation", SUBMIT_REFUSED, NULL},
        {"slurm", 1, "", FAILED "System submissions disabled", SUBMIT_REFUSED, NULL},
        {"slurm", 1, "", FAILED "Unable to contact slurm controller (receive failure)",
         SUBMIT_UNCERTAIN, NULL},
        {"slurm", 1, "", FAILED "Connection reset by peer", SUBMIT_UNCERTAIN, NULL},
        {"slurm", -1, "", "Slurm job queue full, sleeping and retrying", SUBMIT_FULL, NULL},
        {"pbs", 184, "", "qsub: Access to queue is denied", SUBMIT_FORBIDDEN, NULL},
        {"pbs", 191, "", "qsub: No default queue specified", SUBMIT_REFUSED, NULL},
        {"pbs", 190, "", "qsub: Bad GID for job execution", SUBMIT_REFUSED, NULL},
        {"pbs", 0, "Note: 5 credits\n12[].pbs01\n", "", SUBMIT_ACCEPTED, "12[].pbs01"},
        {"pbs", 38, "", "qsub: would exceed queue generic's per-user limit", SUBMIT_FULL, NULL},
        {"pbs", 3, "", "Array job exceeds server or queue size limit", SUBMIT_TOO_LONG, NULL},
        {"pbs", 162, "", "cannot connect to server pbs01 (errno=15010)", SUBMIT_DOWN, NULL},
        {"pbs", 188, "", "Job violates queue and/or server resource limits", SUBMIT_UNFIT, NULL},
        {"pbs", 124, "", "", SUBMIT_UNCERTAIN, NULL},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(str_free) char *id = NULL;
        enum submit_result got =
            (str_equal(cases[i].on, "pbs") ? pbs_read_submission : slurm_read_submission)(
                cases[i].status, cases[i].out, cases[i].errors, &id);
        if (got != cases[i].want || !str_equal(id, cases[i].id))
            fail_msg("case %zu: got %d", i, got);
    }
}

TEST(a_listing_gives_each_element_its_phase)
{
    AUTO(job_rows_free) struct job_rows rows = {0};
    slurm_read_queue("CLUSTER: lab\n"
                     "41|3-4,6-8:2%3|PENDING|JobArrayTaskLimit||p|N/A|a|b\n"
                     "59|N/A|PENDING|PartitionTimeLimit||p|N/A|x\n"
                     "63|N/A|PENDING|QOSMaxMemoryPerJob||p|N/A|x\n"
                     "73|2|PENDING|QOSMaxJobsPerUserLimit||p|N/A|x\n"
                     "87|N/A|PENDING|JobHeldAdmin||p|N/A|x\n"
                     "88|N/A|COMPLETING|None|n1|p|N/A|x\n"
                     "89|N/A|EXPEDITING|None||p|N/A|x\n"
                     "90|N/A|NODE_FAIL|NodeDown|g2|p|N/A|x\n",
                     &rows);
    static const enum job_phase want[] = {JOB_PENDING, JOB_PENDING, JOB_PENDING, JOB_PENDING,
                                          JOB_STUCK,   JOB_STUCK,   JOB_PENDING, JOB_HELD,
                                          JOB_ACTIVE,  JOB_ACTIVE,  JOB_ENDED};
    assert_int_equal(rows.count, ARRAY_LEN(want));
    for (size_t i = 0; i < rows.count; i++)
        assert_int_equal(rows.items[i].phase, want[i]);
    assert_int_equal(rows.items[3].index, 8);
    assert_string_equal(rows.items[3].name, "a|b");
    assert_string_equal(rows.items[10].host, "g2");
}

TEST(only_a_reason_that_cannot_pass_makes_a_job_stuck)
{
#define QUEUED(reason, partitions) "7|N/A|PENDING|" reason "||" partitions "|1800000000|x"
#define NEVER(comment) "Job Id: 7.h\n    job_state = Q\n    comment = Can Never Run: " comment
    static const struct {
        const char *listing;
        enum job_phase want;
    } cases[] = {
        {QUEUED("PartitionTimeLimit", "long,short"), JOB_PENDING},
        {QUEUED("DependencyNeverSatisfied", "long,short"), JOB_STUCK},
        {QUEUED("InvalidQOS", "short"), JOB_PENDING},
        {QUEUED("QOSMaxMemoryPerUser", "short"), JOB_PENDING},
        {QUEUED("Job's account not permitted to use this partition (a allows b not c)", "a"),
         JOB_STUCK},
        {NEVER("Insufficient amount of resource: mem (R: 900gb A: 16gb T: 16gb)"), JOB_PENDING},
        {NEVER("Insufficient amount of queue resource: ncpus (R: 9 A: 4 T: 4)"), JOB_STUCK},
        {NEVER("Insufficient amount of resource: ncpus (R: 1 A: 0 T: 0)"), JOB_PENDING},
        {NEVER("Insufficient amount of resource: gpu_model (a100 != t4)"), JOB_PENDING},
        {NEVER("Not enough total nodes available"), JOB_PENDING},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(job_rows_free) struct job_rows rows = {0};
        (*cases[i].listing == '7' ? slurm_read_queue : pbs_read_jobs)(cases[i].listing, &rows);
        if (rows.count != 1 || rows.items->phase != cases[i].want)
            fail_msg("%s", cases[i].listing);
    }
}

TEST(a_listing_has_expected_starts_and_no_revoked_siblings)
{
    AUTO(job_rows_free) struct job_rows rows = {0};
    assert_int_equal(setenv("TZ", "UTC", 1), 0);
    slurm_read_queue("6|N/A|REVOKED|None||p|N/A|x\n" QUEUED("Priority", "p"), &rows);
    pbs_read_jobs(
        "Job Id: 7.h\n    job_state = Q\n    estimated.start_time = Fri Jan 15 08:00:00 2027\n",
        &rows);
    assert_int_equal(rows.count, 2);
    assert_int_equal(rows.items[0].start_s, 1800000000);
    assert_int_equal(rows.items[1].start_s, 1800000000);
}

static void read_log(struct job_row *row, const char *text)
{
    AUTO(error_clear) struct error err = {0};
    AUTO(diagnoser_free) struct diagnoser *diagnoser = diagnoser_new(NULL, &err);
    AUTO(strbuf_free) struct strbuf log = {0};
    strbuf_puts(&log, text);
    struct evidence evidence = job_row_evidence(row, NULL, &log);
    row->outcome = diagnose_job_outcome(diagnoser, &evidence);
}

TEST(slurm_ends_come_from_steps_and_log_together)
{
#define JOB(state, exit) "9|9|" state "|" exit "|cpu=1,mem=42M,node=1|5|31|00:01.2||n1|name\n"
#define STEP(id, state, rss) "9." id "|9." id "|" state "|0:9|||31|00:01.2|" rss "|n1|batch\n"
    static const struct {
        const char *why, *rows, *log;
        enum job_outcome want;
    } cases[] = {
        {"cgroup", JOB("OUT_OF_MEMORY", "0:125"), "", JOB_OOM},
        {"in srun", JOB("COMPLETED", "0:0") STEP("0", "OUT_OF_MEMORY", "0"), "", JOB_OOM},
        {"then time", JOB("TIMEOUT", "0:0") STEP("batch", "OUT_OF_MEMORY", ""),
         "*** JOB 9 ON n1 CANCELLED AT x DUE TO TIME LIMIT ***", JOB_OOM},
        {"polled", JOB("FAILED", "0:9") STEP("batch", "CANCELLED by 0", "412072K"), "", JOB_OOM},
        {"polled, by its log", JOB("FAILED", "0:9"),
         "StepId=9.batch exceeded memory limit (421961728 > 44040192), being killed", JOB_OOM},
        {"23.02's wording", JOB("FAILED", "1:0"), "Detected 1 oom_kill event in StepId=9.batch.",
         JOB_OOM},
        {"kill -9", JOB("FAILED", "0:9") STEP("batch", "CANCELLED", "200K"), "", JOB_FAILED},
        {"scancel", JOB("CANCELLED by 65534", "0:0"), "*** JOB 9 ON n1 CANCELLED AT x ***",
         JOB_CANCELLED},
        {"preempted", JOB("PREEMPTED", "0:0"), "", JOB_PREEMPTED},
        {"node failure, by its log", JOB("CANCELLED", "0:0"),
         "*** JOB 9 ON n1 CANCELLED AT x DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS ***",
         JOB_NODE_FAILED},
        {"a program's own words", JOB("FAILED", "0:9"), "MemoryError: out of memory", JOB_FAILED},
        {"no output directory", JOB("FAILED", "0:53"), "", JOB_NEVER_STARTED},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(job_rows_free) struct job_rows rows = {0};
        slurm_read_accounts(cases[i].rows, &rows);
        assert_int_equal(rows.count, 1);
        read_log(rows.items, cases[i].log);
        if (rows.items->outcome != cases[i].want)
            fail_msg("%s: got %d", cases[i].why, rows.items->outcome);
        assert_int_equal(rows.items->request.mem_bytes, 42 * MIB);
        assert_int_equal(rows.items->request.time_s, 300);
    }
}

TEST(the_controller_still_knows_a_job_without_accounting)
{
    AUTO(job_rows_free) struct job_rows rows = {0};
    slurm_read_shown("JobId=86 ArrayJobId=84 ArrayTaskId=1 JobName=my job UserId=nobody(65534) "
                     "JobState=FAILED Reason=NonZeroExitCode Restarts=0 ExitCode=137:0 "
                     "RunTime=00:00:04 TimeLimit=00:05:00 BatchHost=n1 TRES=cpu=2,mem=50M,node=1 "
                     "StdErr=/a b/86.err StdIn=/dev/null StdOut=/a b/86.out Power=\n",
                     &rows);
    assert_int_equal(rows.count, 1);
    assert_string_equal(rows.items->id, "84");
    assert_int_equal(rows.items->index, 1);
    assert_int_equal(rows.items->exit_code, 137);
    assert_int_equal(rows.items->request.cpus, 2);
    assert_string_equal(rows.items->log_path, "/a b/86.err");
    AUTO(str_free) char *path = slurm_read_log_path(rows.items, "sbatch -e %x-%A_%3a.%j x", "/w");
    assert_string_equal(path, "/w/my job-84_001.86");
}

TEST(pbs_ends_come_from_status_substate_and_log_together)
{
#define ENDED(id, rest) "Job Id: " id "\n    job_state = F\n" rest
#define EXIT(status, substate)                                                                     \
    ENDED("1.h", "    Exit_status = " #status "\n    substate = " #substate "\n")
    static const struct {
        const char *why, *record, *log;
        enum job_outcome want;
    } cases[] = {
        {"walltime", EXIT(-29, 93), "", JOB_TIMEOUT},
        {"walltime before 22.05", EXIT(271, 93),
         "=>> PBS: job killed: walltime 12 exceeded limit 5", JOB_TIMEOUT},
        {"polled memory", EXIT(-27, 93), "", JOB_OOM},
        {"hook", EXIT(137, 93), "Cgroup mem limit exceeded: \n", JOB_OOM},
        {"hook, wrapper survives", EXIT(0, 92), "Cgroup mem limit exceeded: oom-kill:constraint",
         JOB_OOM},
        {"hook's false alarm", EXIT(0, 92), "Cgroup mem limit exceeded: \n", JOB_COMPLETED},
        {"hook, in the record",
         EXIT(1, 93) "    resources_used.diag_messages = Cgroup mem limit exceeded: oom-kill\n", "",
         JOB_OOM},
        {"bare kill", EXIT(265, 93), "", JOB_FAILED},
        {"qdel", EXIT(271, 91), "", JOB_CANCELLED},
        {"node lost", EXIT(-20, 93), "", JOB_NODE_FAILED},
        {"unmet dependency", ENDED("1.h", "    substate = 92\n"), "", JOB_NEVER_STARTED},
        {"a subjob that shows its parent's status", ENDED("1[5].h", "    Exit_status = 0\n"), "",
         JOB_NO_OUTCOME},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(job_rows_free) struct job_rows rows = {0};
        pbs_read_jobs(cases[i].record, &rows);
        assert_int_equal(rows.count, 1);
        read_log(rows.items, cases[i].log);
        if (rows.items->outcome != cases[i].want || rows.items->phase != JOB_ENDED)
            fail_msg("%s: got %d", cases[i].why, rows.items->outcome);
    }
}

TEST(a_waiting_subjob_shares_its_arrays_fate)
{
    AUTO(job_rows_free) struct job_rows rows = {0};
    pbs_read_jobs(
        "Job Id: 7[].h\n    job_state = H\n\nJob Id: 7[0].h\n    job_state = Q\n\n"
        "Job Id: 8[].h\n    job_state = Q\n    comment = Can Never Run: Insuff\n\ticient\n\n"
        "Job Id: 8[3].h\n    job_state = Q\n    Resource_List.mem = 600mb\n\n"
        "Job Id: 9.h\n    job_state = M\n\nJob Id: 10.h\n    job_state = E\n",
        &rows);
    assert_int_equal(rows.count, 4);
    assert_int_equal(rows.items[0].phase, JOB_HELD);
    assert_int_equal(rows.items[1].phase, JOB_STUCK);
    assert_string_equal(rows.items[1].reason, "Can Never Run: Insufficient");
    assert_string_equal(rows.items[1].id, "8[].h");
    assert_int_equal(rows.items[1].index, 3);
    assert_int_equal(rows.items[1].request.mem_bytes, 600 * MIB);
    assert_int_equal(rows.items[2].phase, JOB_ACTIVE);
    assert_int_equal(rows.items[3].phase, JOB_ACTIVE);
}

TEST(slurm_nodes_become_tiers)
{
#define PARTITION(name, rest) "PartitionName=" name " AllowGroups=ALL State=UP " rest "\n"
    struct slurm_answers survey = {
        .nodes = "n1|cheap|4|2000|(null)|cpu|idle\nn1|short|4|2000|(null)|cpu|idle\n"
                 "n2|short|4|1990|(null)|cpu|idle\ng1|gpu|2|4000|gpu:a100:1(S:0-1)|vram80g|idle\n",
        .partitions = PARTITION("cheap", "PreemptMode=REQUEUE MaxTime=UNLIMITED")
            PARTITION("gpu", "PreemptMode=OFF MaxTime=01:00:00 QoS=tight")
                PARTITION("short", "PreemptMode=OFF MaxTime=00:05:00 Default=YES"),
        .node_details = "",
        .config = "AccountingStorageEnforce = associations,limits\nMaxArraySize            = "
                  "1001\nSchedulerParameters = max_array_tasks=200\n",
        .qos = "normal|||||||||||\ntight||00:04:00|mem=1000M|||5|||||\n",
        .associations = "lab||||||||normal|\ncapped|||cpu=2|||3||normal|\n",
        .account = "capped",
    };
    AUTO(site_free) struct site site = {0};
    AUTO(site_limits_free) struct site_limits limits = {0};
    slurm_read_site(&survey, NULL, &site, &limits);
    assert_int_equal(site.tier_count, 3);
    assert_string_equal(site.tiers[0].nodes, "n[1-2]");
    assert_int_equal(site.tiers[0].mem_bytes, 1990 * MIB);
    assert_string_equal(site.tiers[1].gpu_type, "a100");
    assert_int_equal(site.tiers[1].vram_bytes, 80 * GIB);
    assert_int_equal(site.tiers[1].max_time_s, 240);
    assert_string_equal(site.tiers[2].name, "cheap");
    assert_int_equal(limits.array_size, 200);
    assert_int_equal(limits.queued_jobs, 3);
    assert_int_equal(site.tiers[0].cpus, 2);
}

TEST(pbs_queues_become_tiers)
{
#define QUEUE(name, rest)                                                                          \
    "Queue: " name "\n    queue_type = Execution\n    enabled = True\n    started = True\n" rest   \
    "\n"
    struct pbs_answers survey = {
        .server = "Server: h\n    default_queue = few\n    max_array_size = 10000\n",
        .queues = QUEUE("small",
                        "    resources_max.mem = 2gb\n    resources_max.walltime = 01:00:00\n")
            QUEUE("few", "    max_queued = [o:PBS_ALL=100]\n    max_queued = [u:PBS_GENERIC=3]\n")
                QUEUE("private", "    acl_user_enable = True\n    acl_users = bob\n"),
        .nodes = "h\n     resources_available.gpu_mem = 40gb\n     resources_available.mem = 16gb\n"
                 "     resources_available.ncpus = 32\n     resources_available.ngpus = 2\n",
        .user = "alice",
    };
    AUTO(site_free) struct site site = {0};
    struct site_limits limits = {0};
    pbs_read_site(&survey, &site);
    pbs_read_limits(&survey, &limits);
    assert_int_equal(site.tier_count, 2);
    assert_string_equal(site.tiers[0].partition, "few");
    assert_int_equal(site.tiers[0].vram_bytes, 40 * GIB);
    assert_int_equal(site.tiers[1].mem_bytes, 2 * GIB);
    assert_int_equal(site.tiers[1].max_time_s, 3600);
    assert_int_equal(limits.queued_jobs, 3);
}

TEST(pbs_queues_keep_their_minimums_totals_nodes_and_access_lists)
{
#define NODE(name, list)                                                                           \
    name "\n     resources_available.mem = 16gb\n     resources_available.ncpus = 8\n"             \
         "     resources_available.Qlist = " list "\n     sharing = force_excl\n\n"
    struct pbs_answers answers = {
        .server = "Server: h\n    max_queued_res.ncpus = [u:PBS_GENERIC=6]\n",
        .queues = QUEUE("long", "    default_chunk.Qlist = long\n    resources_min.ncpus = 4\n    "
                                "resources_min.walltime = 01:00:00\n")
            QUEUE("wide", "    resources_min.nodect = 16\n")
                QUEUE("theirs", "    acl_group_enable = True\n    acl_groups = physics\n")
                    QUEUE("banned", "    acl_user_enable = True\n    acl_users = -alice@h,+\n")
                        QUEUE("ours",
                              "    acl_group_enable = True\n    acl_groups = physics,biology\n"),
        .nodes = NODE("a1", "short") NODE("a2", "short,long"),
        .user = "alice",
        .groups = {(char *[]){"biology"}, 1},
    };
    AUTO(site_free) struct site site = {0};
    pbs_read_site(&answers, &site);
    assert_int_equal(site.tier_count, 2);
    assert_string_equal(site.tiers[0].nodes, "a2");
    assert_string_equal(site.tiers[1].partition, "ours");
    struct request small = {.cpus = 1, .time_s = 60}, job = site_fit(site.tiers, &small);
    assert_true(job.cpus == 4 && job.time_s == 3600);
    assert_true(site.tiers[1].cpus == 6 && site.tiers[1].whole_node);
}

TEST(a_charge_counts_whole_cores_and_the_cores_that_memory_takes)
{
    struct slurm_answers answers = {
        .nodes = "n1|p|8|8000|(null)|x|idle\nn1|all|8|8000|(null)|x|idle\narm|other|8|8000|(null)|"
                 "x|idle\n",
        .node_details = "NodeName=n1 Arch=x86_64 CoresPerSocket=4 CPUTot=8 Sockets=1\nNodeName=arm "
                        "Arch=aarch64\n",
        .partitions =
            PARTITION("p", "Default=YES") PARTITION("all", "Exclusive=NODE") PARTITION("other", ""),
        .config = "MaxMemPerCPU = 500\nSelectTypeParameters = CR_CORE_MEMORY\n",
        .qos = "",
        .associations = "",
        .arch = "x86_64",
    };
    AUTO(site_free) struct site site = {0};
    AUTO(site_limits_free) struct site_limits limits = {0};
    slurm_read_site(&answers, NULL, &site, &limits);
    struct request request = {.cpus = 1, .mem_bytes = 1200 * MIB};
    assert_int_equal(site.tier_count, 2);
    assert_int_equal(site.tiers[0].mem_bytes, 4000 * MIB);
    assert_int_equal(site_fit(&site.tiers[0], &request).cpus, 3);
    assert_int_equal(site_charge(&site.tiers[0], &request).cpus, 4);
    assert_int_equal(site_charge(&site.tiers[1], &request).cpus, 8);
}

TEST(several_nodes_and_ranks_are_asked_for_in_each_schedulers_terms)
{
    struct job_spec job = {.name = "n",
                           .count = 1,
                           .request = {.cpus = 2, .mem_bytes = GIB, .ranks = 8, .nodes = 2},
                           .placement = &(struct placement){0},
                           .spec = &(struct spec){0},
                           .command = &(struct strvec){(char *[]){"snug"}, 1},
                           .cwd = "/w",
                           .log_stem = "/w/j"};
    const char *const cases[][2] = {
        {"slurm",
         "--nodes=2 --ntasks=8 --ntasks-per-node=4 --job-name=n --cpus-per-task=2 --mem=1024M"},
        {"pbs", "select=2:ncpus=8:mpiprocs=4:ompthreads=2:mem=1024mb -l place=scatter"}};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(strvec_free) struct strvec argv = {0};
        AUTO(strbuf_free) struct strbuf script = {0};
        scheduler_find(cases[i][0])->render(&job, &argv, &script);
        AUTO(str_free) char *line = strvec_join(&argv, " ");
        assert_non_null(strstr(line, cases[i][1]));
    }
}

/* The submit command for a job with one GPU on the tiers that `chosen` marks. */
static char *command_for(const struct spec *spec, struct tier *tiers, const char *chosen,
                         const struct strvec *avoid)
{
    struct site site = {.tiers = tiers, .tier_count = strlen(chosen)};
    uint8_t positions[4];
    struct placement_query query = {
        .spec = spec, .site = &site, .tiers = positions, .avoid = avoid};
    query.request = (struct request){.mem_bytes = GIB + 1, .time_s = 61, .cpus = 1, .gpus = 1};
    for (uint8_t i = 0; chosen[i]; i++)
        if (chosen[i] == 'x')
            positions[query.tier_count++] = i;
    AUTO(placement_free) struct placement placement = {0};
    AUTO(strvec_free) struct strvec argv = {0};
    placement_make(&query, &placement);
    struct job_spec job = {.name = "n",
                           .count = 3,
                           .throttle = 2,
                           .request = query.request,
                           .placement = &placement,
                           .spec = spec,
                           .cwd = "/w",
                           .command = &(struct strvec){(char *[]){"snug"}, 1},
                           .log_stem = "/w/%j"};
    AUTO(strbuf_free) struct strbuf script = {0};
    scheduler_find(spec->on)->render(&job, &argv, &script);
    return strvec_join(&argv, " ");
}

static void expect_words(char *command, const char *words)
{
    if (!strstr(command, words))
        fail_msg("no '%s' in: %s", words, command);
    free(command);
}

TEST(tiers_and_the_users_options_are_merged)
{
    struct tier tiers[] = {
        {.gpus = 1, .partition = "a", .constraint = "l4", .gpu_type = "l4"},
        {.gpus = 1, .partition = "b", .constraint = "l40", .gpu_type = "l40"},
        {.gpus = 1, .partition = "a", .nodes = "g[1-2]"},
    };
    char *words[] = {"-C", "ib", "--exclude=n9", "--gres=tmp:1G", "--qos long"};
    struct spec spec = {.on = "slurm"};
    expect_words(command_for(&spec, tiers, "x-", NULL),
                 "--array=0-2%2 --cpus-per-task=1 --mem=1025M --time=2 --partition=a "
                 "--constraint=l4 --gres=gpu:l4:1 --output=/w/%%j.%a.log");
    spec.submit_args = (struct strvec){words, ARRAY_LEN(words)};
    expect_words(
        command_for(&spec, tiers, "xx-", NULL),
        "--partition=a,b --constraint=(l4|l40)&ib --gres=gpu:1,tmp:1G --exclude=g[1-2],n9");
    expect_words(command_for(&spec, tiers, "xx-", NULL), "--chdir=/w --qos long");
}

TEST(a_job_never_leaks_onto_a_tier_that_was_not_chosen)
{
    struct tier tiers[] = {{.gpus = 1, .gpu_type = "t4"},
                           {.gpus = 1, .gpu_type = "a40"},
                           {.gpus = 1, .gpu_type = "a100"}};
    struct spec spec = {.on = "slurm"};
    expect_words(command_for(&spec, tiers, "-xx", NULL), "--gres=gpu:a40:1");
    expect_words(command_for(&spec, tiers, "xxx", NULL), "--gres=gpu:1");
}

TEST(a_bad_node_is_avoided_while_another_is_left)
{
    struct tier tier = {.gpus = 1, .nodes = "g[1-2]", .partition = "q"};
    char *bad[] = {"g1", "g2"};
    struct spec spec = {.on = "slurm"};
    expect_words(command_for(&spec, &tier, "x", &(struct strvec){bad, 1}), "--exclude=g1 ");
    expect_words(command_for(&spec, &tier, "x", &(struct strvec){bad, 2}), "gpu:1 --output");
    spec.on = "pbs";
    expect_words(
        command_for(&spec, &tier, "x", &(struct strvec){bad, 1}),
        "-J 0-2%2 -l select=1:ncpus=1:mem=1025mb:ngpus=1:host=g2 -l walltime=00:01:01 -q q");
}

TEST(variables_that_change_a_commands_meaning_are_dropped)
{
    assert_false(client_keeps_variable("SQUEUE_STATES=F", &slurm_ops, false));
    assert_false(client_keeps_variable("SLURM_MEM_PER_CPU=1", &slurm_ops, true));
    assert_false(client_keeps_variable("TMPDIR=/job/1", &slurm_ops, true));
    assert_true(client_keeps_variable("TMPDIR=/scratch", &slurm_ops, false));
    assert_true(client_keeps_variable("SLURM_CONF=/x", &slurm_ops, true));
    assert_true(client_keeps_variable("PBS_CONF_FILE=/x", &pbs_ops, true));
}

TESTS(cmocka_unit_test(amounts_are_read_in_every_printed_form),
      cmocka_unit_test(host_lists_fold_and_expand),
      cmocka_unit_test(only_a_spelled_out_size_is_taken_for_vram),
      cmocka_unit_test(submissions_are_told_apart),
      cmocka_unit_test(a_listing_gives_each_element_its_phase),
      cmocka_unit_test(slurm_ends_come_from_steps_and_log_together),
      cmocka_unit_test(the_controller_still_knows_a_job_without_accounting),
      cmocka_unit_test(pbs_ends_come_from_status_substate_and_log_together),
      cmocka_unit_test(a_waiting_subjob_shares_its_arrays_fate),
      cmocka_unit_test(only_a_reason_that_cannot_pass_makes_a_job_stuck),
      cmocka_unit_test(a_listing_has_expected_starts_and_no_revoked_siblings),
      cmocka_unit_test(pbs_queues_keep_their_minimums_totals_nodes_and_access_lists),
      cmocka_unit_test(a_charge_counts_whole_cores_and_the_cores_that_memory_takes),
      cmocka_unit_test(several_nodes_and_ranks_are_asked_for_in_each_schedulers_terms),
      cmocka_unit_test(slurm_nodes_become_tiers), cmocka_unit_test(pbs_queues_become_tiers),
      cmocka_unit_test(tiers_and_the_users_options_are_merged),
      cmocka_unit_test(a_job_never_leaks_onto_a_tier_that_was_not_chosen),
      cmocka_unit_test(a_bad_node_is_avoided_while_another_is_left),
      cmocka_unit_test(variables_that_change_a_commands_meaning_are_dropped))
