/* Lines that name a shortage without reporting one. They are tried before the rules for causes. */
#include "diagnose/rules.h"

#define SHORTAGE "(?:out.?of.?memory|\\bOOM|memory ?error|bad_alloc|no space left|quota exceeded)"
/* Messages that are called warnings, and are the only word of what proves fatal. */
#define FATAL_WARNING                                                                              \
    "os::commit_memory|system call failed|scheduled cores? .*did not deliver|MPI_ABORT|"           \
    "OP_REQUIRES failed|NCCL WARN (?:Cuda f|.*No space)|Problem closing connection|exceeded "      \
    "\\d+% memory budget"

static const struct rule quoted[] = {
    /* Source, as tracebacks, debuggers, compilers and `set -x` show it. */
    {ROLE_NOISE, 0, NULL,
     "(?-i)^(?:\\++ \\w|-+> +\\d+ |\\s{2,}\\d+ {2,}\\S|\\s*\\d+ +\\| |>{1,3} {1,8}[a-z]|\\s*[~^]+$)"
     "|^│ +(?:❱ +)?\\d+ "},
    {ROLE_NOISE, 0, NULL,
     "(?-i)^\\s*(?:raise \\w|except\\b.*:|throw\\b|catch ?\\(|\\}? ?(?:el)?if\\b.*[:{]$|def \\w|"
     "class \\w|import \\w|from \\S+ import|assert |return |print\\w*\\(|echo |grep )"},
    /* Errors that only repeat a name from the source. */
    {ROLE_FAULT, STATUS_ERROR, NULL,
     "(?-i)^(?:\\[\\w+\\]: ?)?(?:(?:Attribute|Name|Syntax|Key|Type)Error: |ImportError: cannot "
     "import)"
     "|\\.[ch](?:pp|c|u|xx)?:\\d+:\\d+: error: "},
    {ROLE_COMPLAINT, STATUS_ERROR, NULL,
     "(?-i)^(?:\\[\\w+\\]: ?)?(?:FileNotFoundError: |\\w+Error: \\[Errno (?:2|13)\\] )|"
     "^[^:]*: [^:]*: (?:No such file or directory|Permission denied)$"},
    /* Stack frames. */
    {ROLE_NOISE, 0, NULL,
     "(?-i)^(?:\\[\\w+\\]:)?\\s*(?:File \"|at [\\w$.<>/]+ ?\\(|\\.\\.\\. \\d+ more|(?:frame "
     ")?#\\d+:? |"
     "\\d+: 0x[0-9a-f]+ |\\[ ?\\d+\\] \\S+\\(|from \\S+:\\d+:in )"},
    {ROLE_NOISE, 0, NULL,
     "(?-i)^(?:goroutine \\d+ |created by |\\s*\\S+\\.(?:go|s):\\d+|\\s+@ \\S+|\\S+\\(\\S*\\) "
     "?\\[0x|"
     "[\\w./]+\\.[\\w.()*]+\\((?:0x|\\{|\\.\\.\\.|\\)$)|\\s*\\d+ +\\S+ +0x[0-9a-f]{6})"},
    /* Commands and settings. */
    {ROLE_NOISE, 0, NULL,
     "^\\W*(?:usage:|Picked up \\w*JAVA|command ?line:|(?:running|executing):? +\\S*java )"
     "|^\\s+--?[a-z][\\w-]*[ =,].*" SHORTAGE "|^#(?:SBATCH|PBS|BSUB|\\$) "},
    /* Summaries that are printed on the way out. */
    {ROLE_NOISE, 0, NULL, "(?-i)^(?:wandb: |COMET INFO: )"},
    /* Advice, denials and counters at zero. */
    {ROLE_NOISE, 0, NULL,
     "^\\W*(?:hint|tip|note|help|suggestion|possible (?:reasons?|solutions?|causes?))\\b:"
     "|^\\W*(?:if|try|consider|for debugging)\\b[^:]*$"},
    {ROLE_NOISE, 0, NULL,
     "^(?:(?!" SHORTAGE "|alloc).)*?"
     "\\b(?:if (?:you|it|this|the|your)|in case of|(?:to|may|can|will|helps?) "
     "(?:avoid|prevent|cause|"
     "lead to|result in)|risk of|(?:may|might|could) run)\\b[^.:!]{0,60}" SHORTAGE
     "|\\b(?:no|not an?|without) (?:CUDA |GPU )?" SHORTAGE "|" SHORTAGE
     "[\\w ]{0,12}[=:] ?(?:0|false|none)\\b(?!\\.?\\d*[1-9x])"},
};

const struct rule_family rules_quoted = {quoted, ARRAY_LEN(quoted)};

static const struct rule survived[] = {
    {ROLE_CHAINED, 0, NULL,
     "During handling of the above exception|above exception was the direct cause"
     "|^Exception ignored |Error in atexit|Error in sys\\.excepthook"},
    {ROLE_SURVIVED, 0, NULL,
     "(?<!try |consider |by |or |and |after |not |before |of |stop |despite )\\b(?:"
     "skipping (?:this |the |current )?(?:batch|step|sample|iteration|example|update)|"
     "retrying|trying again|will (?:retry|try again)|attempting to recover|recovered from|"
     "fall(?:ing|s) ?back (?:to|on)|switching to (?:the )?(?:CPU|disk|out-of-core|low)|"
     "(?:reducing|halving|decreasing|lowering) (?:the )?(?:batch|chunk)[ _]?size (?:to|from|and)|"
     "continuing (?:with|on|anyway)|trying (?:with )?(?:a )?(?:smaller|batch))\\b"
     "|this is not a failure|Batch size \\d+ failed, trying"},
    {ROLE_SURVIVED, 0, NULL,
     "[,;:.-] (?:continuing|recovered|ignor(?:ed|ing)(?: it)?|skipp(?:ed|ing))\\W*$|"
     "[,;] (?:using|trying) [\\w -]{1,40} instead|^\\W*(?:recovered|continuing)\\b"},
    {ROLE_WARNING, 0, NULL,
     "(?-i)^(?:In addition: )?Warning (?:messages?:|in )(?!.*(?:" FATAL_WARNING "))|^\\d+: In "},
    {ROLE_WARNING, 0, NULL,
     "^(?!.*(?:" FATAL_WARNING "))(?:(?:(?!error|fatal|exception).){0,160}?"
     "(?:\\bwarn(?:ing)?\\b ?[]:|)-]|(?-i:\\bWARN(?:ING)?\\b|[a-z]Warning: ))"
     "|(?-i:W\\d{4} |.{0,40}: W [\\w./\\\\]+:\\d+\\]|\\[W[]: \\d]))"},
};

const struct rule_family rules_survived = {survived, ARRAY_LEN(survived)};

/* More memory, time or disk would not help with any of these. */
static const struct rule lookalike[] = {
    {ROLE_CAUSE, STATUS_ERROR, NULL,
     "psycopg.*out of shared memory|ERROR: +out of shared memory|driver version is insufficient"},
    {ROLE_CAUSE, STATUS_ERROR, "a limit on threads or processes",
     "unable to create (?:new )?native thread|pthread_create.*(?:fail|Resource temp)|"
     "can't start new thread|thread creation failed|failed to create new OS thread|"
     "(?:fork|spawn|thread).{0,40}Resource temporarily unavailable|RLIMIT_NPROC|"
     "Failed to start (?:the native )?thread|OMP: Error #34|fatal error: newosproc|"
     "tried to allocate too many memory regions"},
    {ROLE_CAUSE, STATUS_ERROR, "a limit on open files", "too many open files|\\bEMFILE\\b"},
    {ROLE_CAUSE, STATUS_ERROR, "a limit on file watches, not a full disk",
     "inotify.*(?:limit|no space|ENOSPC)|watch\\w*\\W+ENOSPC|ENOSPC.*\\bwatch|"
     "(?:watch|fsnotify).*no space left"},
    {ROLE_CAUSE, STATUS_ERROR, "a kernel table is full, not a disk",
     "(?:semget|shmget|msgget|sem_open|mq_open|cgroup(?!.*\\bfile)|cpuset|bpf|keyring|session "
     "key|keyctl|unshare|user namespace|create semaphores)"
     ".*(?:no space left|quota exceeded)|max_map_count"},
    {ROLE_CAUSE, STATUS_ERROR, "a service's quota, not this machine's",
     "\\b429\\b.*(?:quota|exhausted|rate.?limit|too many)|RateLimit(?:Error|Exceeded)|"
     "quota exceeded for|exceeded your (?:current )?quota|(?-i:quotaExceeded)|insufficient_quota|"
     "RESOURCE_?EXHAUSTED.*(?:quota|larger than max|message)|api_core\\.exceptions\\.ResourceExh|"
     "exceeded quota: "},
    {ROLE_CAUSE, STATUS_ERROR, "a server's memory, not this task's",
     "(?:HTTPError|\\b5\\d\\d (?:Internal )?Server Error).*" SHORTAGE
     "|redis\\.exceptions\\.OutOfMemory|"
     "OOM command not allowed"},
    {ROLE_WARNING, 0, NULL, "(?:MAP|SHM)_HUGETLB.*Cannot allocate memory"},
    {ROLE_CAUSE, STATUS_ERROR, "a size that no amount of memory allows",
     "Requested array size exceeds VM limit|Required array (?:length|size).*too large|"
     "array is too big|Maximum allowed (?:size|dimension) exceeded|negative (?:dimensions|length "
     "vectors)|alloc\\w*[^:;\\d]{0,25} -\\d{3,}|capacity overflow|integer overflow when "
     "calculating|Storage size calculation overflowed|more than 1EB|long vectors not supported|"
     "makeslice: \\w+ out of range|invalid Array (?:size|dimensions)|bad_array_new_length|"
     "std::length_error|larger than max_size|NegativeArraySize|Invalid (?:typed )?array length|"
     "Cannot create a string longer|cannot fit 'int' into|vector size (?:specified is too|cannot "
     "be)|"
     "exceeds maximum (?:supported|object) size|alloc\\w*\\b.{0,40}\\b1844674\\d{13}\\b|"
     "invalid memory alloc request size|Invalid buffer size: [\\d.]+ [PE]"},
    {ROLE_CAUSE, STATUS_ERROR, "a limit in ImageMagick's policy.xml", "cache resources exhausted"},
    {ROLE_CAUSE, STATUS_ERROR, "a limit of the GPU's design, not its memory",
     "out of resource: shared memory|too many resources requested for launch|"
     "uses too much shared (?:data|memory)|Shared memory size limit exceeded"},
    {ROLE_CAUSE, STATUS_ERROR, "a limit on static or locked memory",
     "cannot allocate memory in static TLS|RLIMIT_MEMLOCK|ulimit -l|max locked memory|"
     "ibv_(?:reg_mr|create_[cq][qp]).*(?:failed|allocate)|mlock.*Cannot allocate"},
    {ROLE_FAULT, STATUS_ERROR, NULL,
     "Invalid (?:maximum|initial) heap size|Initial heap size set to a larger|Unrecognized VM "
     "option|unrecognized (?:arguments?|option)|unknown (?:option|flag)|invalid option|"
     "(?:sbatch|salloc|qsub|bsub): (?:error|fatal|Job)|srun: fatal|"
     "srun: error: Unable to (?:allocate resources|create step)|No space left in (?:the )?table"},
};

const struct rule_family rules_lookalike = {lookalike, ARRAY_LEN(lookalike)};
