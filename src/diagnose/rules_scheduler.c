/* What schedulers, container runtimes and the kernel write when they end a job. */
#include "diagnose/rules.h"

const char MEANS_GRID_ENGINE_LIMIT[] = "Grid Engine enforced a limit";
const char MEANS_NODE_FAILURE[] = "its node failed";
const char MEANS_LOST_NODE[] = "a node or its daemon failed";

static const struct rule rules[] = {
    /* Slurm */
    {ROLE_AUTHORITY, STATUS_OUT_OF_MEMORY, NULL,
     "Detected [1-9]\\d* oom.kill event|exceeded (?:job |step |virtual )?memory limit(?! at some)|"
     "tasks? [\\d,-]+: Out Of Memory|(?-i:(?:^|[\\s|=])OUT_OF_ME(?:MORY\\b|M?\\+))"
     "(?![:(]|.*(?:vk|cl|zeMem|gpu|device))"},
    {ROLE_AUTHORITY, STATUS_TIMEOUT, NULL,
     "DUE.TO.TIME.LIMIT|has exceeded its time limit|(?-i:State[:=] ?(?:TIMEOUT|DEADLINE)|"
     "^\\s*\\d[\\d_]*[ |].*[ |]TIMEOUT[ |]+\\d+:\\d+|Run time [\\d:-]+, TIMEOUT)"},
    {ROLE_AUTHORITY, STATUS_INTERRUPTED, MEANS_NODE_FAILURE,
     "DUE.TO.NODE.FAILURE|srun: error: Node failure|(?-i:\\b(?:NODE_FAIL|BOOT_FAIL)\\b)"},
    {ROLE_AUTHORITY, STATUS_INTERRUPTED, NULL,
     "DUE.TO.(?:PREEMPTION|JOB.REQUEUE)|(?-i:(?:State[:=] ?|[ |])PREEMPTED(?:[ |]|$))"},
    {ROLE_AUTHORITY, STATUS_CANCELLED, NULL,
     "(?-i)\\*\\*\\* JOB \\S+ (?:ON \\S+ )?CANCELLED AT|CANCELLED by [1-9]\\d*|State[:=] "
     "?CANCELLED"},
    {ROLE_AFTERMATH, STATUS_CANCELLED, NULL, "(?-i)\\*\\*\\* STEP \\S+ (?:ON \\S+ )?CANCELLED AT"},
    {ROLE_VAGUE, STATUS_OUT_OF_MEMORY, NULL, "Exceeded (?:job|step) memory limit at some point"},

    /* The daemons of Slurm, PBS and MPI lose a node, which is no fault of the task. */
    {ROLE_CAUSE, STATUS_INTERRUPTED, MEANS_LOST_NODE,
     "(?:ORTE|PRTE) has lost communication with|(?:ORTE|PRTE) daemon has unexpectedly failed|"
     "daemon \\(pid \\d+\\) died unexpectedly|lost (?:its )?connection to (?:the )?(?:remote "
     ")?daemon|"
     "srun: error: .*(?:Task launch for .* failed.*(?:Communication|timed out|credential)|"
     "Socket timed out on send/recv|Zero Bytes were transmitted|Unable to confirm allocation|"
     "eio_handle_mainloop|Node \\S+ (?:not responding|failure))|"
     "(?:slurm_receive_msgs?|slurm_load_jobs).*(?:timed out|Zero Bytes)|"
     "Unable to contact slurm controller|Job credential (?:expired|revoked)|"
     "Prolog (?:hung|failure|error) on node|(?:pbs_mom|MOM).*(?:restart|shut ?down|not "
     "responding)"},

    {ROLE_AFTERMATH, STATUS_ERROR, NULL, "Job allocation \\d+ has been revoked"},

    /* PBS, Torque and Moab. The cgroups hook's line with nothing after the colon is also written
     * when page cache alone reached the limit. */
    {ROLE_AUTHORITY, STATUS_OUT_OF_MEMORY, NULL,
     "job killed: (?:p?v?mem|swap)|exceeded (?:a )?memory resource limit|exceeded (?:MEM|SWAP) "
     "usage (?:hard|soft) limit|Cgroup mem(?:ory|sw)? limit exceeded: \\S|exceeded resource v?mem|"
     "exceeded memory allocation|Exit_status ?= ?-2[67]\\b"},
    {ROLE_VAGUE, STATUS_OUT_OF_MEMORY, NULL, "Cgroup mem(?:ory|sw)? limit exceeded"},
    {ROLE_AUTHORITY, STATUS_TIMEOUT, NULL,
     "job violates .*wall ?clock|job killed: (?:walltime|p?cput)|exceeded (?:its |resource "
     ")?(?:wall ?(?:time|clock)|cput)\\b|"
     "Exit[_ ]status ?[=:] ?-2[89]\\b"},
    {ROLE_AUTHORITY, STATUS_OUT_OF_STORAGE, NULL,
     "job killed: (?:jobfs|file|scratch)|exceeding jobfs"},
    {ROLE_AUTHORITY, STATUS_ERROR, "it used more processors than it asked for",
     "job killed: ncpus|exceeded PROC usage"},
    {ROLE_AUTHORITY, STATUS_INTERRUPTED, NULL,
     "job (?:was |is |has been )?preempted|preempting job|Job Rerun at request of Scheduler|job "
     "killed: node \\d+ .*(?:requested job|died)|"
     "sister node.*(?:fail|down)|Job deleted.*node (?:down|fail)|Exit_status ?= ?-(?:14|20)\\b"},
    {ROLE_AUTHORITY, STATUS_CANCELLED, NULL,
     "Job (?:to be )?deleted (?:at request|as requested)|and terminated by \\S+@"},

    /* LSF */
    {ROLE_AUTHORITY, STATUS_OUT_OF_MEMORY, NULL, "(?-i)TERM_(?:MEMLIMIT|SWAP)"},
    {ROLE_AUTHORITY, STATUS_TIMEOUT, NULL, "(?-i)TERM_(?:RUNLIMIT|CPULIMIT|DEADLINE)"},
    {ROLE_AUTHORITY, STATUS_INTERRUPTED, NULL,
     "(?-i)TERM_(?:PREEMPT|REQUEUE|LOAD|WINDOW|ZOMBIE|HOST|RC\\b|REMOVE_HUNG|CHKPNT)"},
    {ROLE_AUTHORITY, STATUS_ERROR, NULL,
     "(?-i)TERM_(?:THREADLIMIT|PROCESSLIMIT|CWD_NOTEXIST|PRE_EXEC)"},
    {ROLE_AUTHORITY, STATUS_CANCELLED, NULL, "(?-i)TERM_(?:FORCE_)?(?:OWNER|ADMIN)"},
    {ROLE_SIGNAL, STATUS_UNKNOWN, "a signal from outside", "(?-i)TERM_(?:EXTERNAL_SIGNAL|UNKNOWN)"},

    /* Grid Engine */
    {ROLE_AUTHORITY, STATUS_UNKNOWN, MEANS_GRID_ENGINE_LIMIT, "enforced h_rt, h_cpu, or h_vmem"},
    {ROLE_AUTHORITY, STATUS_OUT_OF_MEMORY, NULL,
     "exceed(?:s|ed) .{0,25}limit \"?(?:[hs]_(?:vmem|rss|data)|m_mem_free)|"
     "enforced (?:h_vmem|h_rss|m_mem_free) limit"},
    {ROLE_AUTHORITY, STATUS_TIMEOUT, NULL,
     "exceeded (?:hard|soft) wallclock|exceeds .{0,25}limit \"[hs]_(?:rt|cpu)|enforced h_rt limit"},
    {ROLE_AUTHORITY, STATUS_CANCELLED, NULL, "has registered the job \\S+ for deletion"},
    {ROLE_SIGNAL, STATUS_CRASHED, NULL, "died through signal (?:SEGV|BUS|ILL|FPE|ABRT)"},
    {ROLE_SIGNAL, STATUS_UNKNOWN, "a signal", "assumedly after job|died through signal"},

    /* HTCondor, Flux, YARN, Kubernetes, clouds, systemd and the kernel */
    {ROLE_AUTHORITY, STATUS_OUT_OF_MEMORY, NULL,
     "gone over (?:cgroup )?memory limit|memory usage exceeded request_memory|"
     "Memory cgroup out of memory|Out of memory: Kill(?:ed)? process|invoked oom-killer|"
     "oom-kill:constraint|\\bOOMKilled\\b(?!\\W+false)|killed by (?:the )?OOM.killer|result "
     "'oom-kill'|"
     "Container killed (?:due to memory|by YARN for exceeding)|running beyond \\w+ memory limits|"
     "earlyoom.*sending SIG|systemd-oomd killed|oom_reaper: reaped|OOM killer terminated this|"
     "(?:job|task|container) (?:was |has been )?(?:killed|terminated|held) (?:due to|for|because "
     "of) "
     "(?:\\w+ ){0,3}(?:memory|OOM)"},
    {ROLE_AUTHORITY, STATUS_OUT_OF_STORAGE, NULL,
     "low on resource: ephemeral|ephemeral local storage usage exceeds|disk usage exceeded "
     "request"},
    {ROLE_AUTHORITY, STATUS_TIMEOUT, NULL,
     "job\\.exception.*type=timeout|resource allocation expired|longer than specified deadline|"
     "attempt duration exceeded timeout|job .*exceeded the maximum (?:execution|run) "
     "?time|exceeded allowed (?:job|execute) duration|"
     "Process exceeded running time limit"},
    {ROLE_AUTHORITY, STATUS_INTERRUPTED, NULL,
     "Host EC2 .*terminated|spot (?:instance )?(?:interruption|preemption)|"
     "(?:instance|VM|node|pod) (?:was|has been) (?:preempted|evicted|reclaimed)|Job was evicted|"
     "job\\.exception.*(?:node failure|lost contact)"},
    {ROLE_AUTHORITY, STATUS_TIMEOUT, NULL,
     "^(?=.*\\bjob\\b)(?=.*\\b(?:killed|terminated|removed|held)\\b)(?!.*\\b(?:if|will|may|not "
     "be)\\b)"
     ".*\\b(?:due to|because of|for exceeding) (?:the |its )?wall[ -]?(?:clock|time)"},
    {ROLE_AUTHORITY, STATUS_INTERRUPTED, NULL, "node was low on resource: memory"},
    {ROLE_AUTHORITY, STATUS_CANCELLED, NULL, "job\\.exception.*type=cancel|via condor_rm"},
};

const struct rule_family rules_scheduler = {rules, ARRAY_LEN(rules)};
