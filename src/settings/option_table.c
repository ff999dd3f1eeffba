/* A row is: key, value, kind, field, commands, help; then traits, letter and alias. */
#include "scheduler/registry.h"
#include "settings/args.h"
#include "settings/option.h"

#define ROW(key_, shown_, kind_, offset_, commands_, ...)                                          \
    {                                                                                              \
        .key = (key_), .value = (shown_), .kind = &value_##kind_, .offset = (offset_),             \
        .commands = (commands_), .help = __VA_ARGS__                                               \
    }
#define SPEC(field) offsetof(struct spec, field)
#define FLAGS(field) offsetof(struct flags, field)
#define PARTS 0 /* the kind knows its several fields of the spec */

static const struct option_row input_rows[] = {
    ROW("command", "COMMAND", texts, SPEC(command), FOR_TASK,
        "the command: a list of words, or one line for the shell", OPTION_KEY_ONLY),
    ROW("inputs", "INPUT", paths, SPEC(inputs), FOR_CAMPAIGN, "files, directories and globs",
        OPTION_KEY_ONLY),
    ROW("words", "WORD", texts, SPEC(words), FOR_CAMPAIGN,
        "words to run on, as after :::", OPTION_KEY_ONLY),
    ROW("dirs", NULL, switch, SPEC(dirs), FOR_CAMPAIGN,
        "a directory is one task, instead of the files in it"),
    ROW("list", "FILE", paths, SPEC(lists), FOR_CAMPAIGN, "a task for each line of FILE"),
    ROW("null", NULL, switch, SPEC(nul_separated), FOR_CAMPAIGN,
        "lists and standard input are NUL-separated", 0, '0'),
    ROW("table", "FILE", path, SPEC(table), FOR_CAMPAIGN,
        "a task for each row of a CSV, TSV, JSON Lines or JSON file", OPTION_ONCE),
    ROW("table_columns", "A,B,C", columns, SPEC(table_columns), FOR_CAMPAIGN,
        "the names of the columns, for a table that has no header"),
    ROW("id", "TEMPLATE", text, SPEC(id), FOR_CAMPAIGN,
        "what names a task: a column, or a template such as '{/.}' or '{patient}-{lane}'"),
    ROW("vary", "NAME=A,B,C", vary, SPEC(vary), FOR_CAMPAIGN,
        "a parameter sweep: run each task with each value; 1..100 and 0.1..0.5..0.1 are ranges",
        OPTION_ONCE),
    ROW("chunk", "N|SIZE", chunk, PARTS, FOR_CAMPAIGN,
        "a task for each piece of an input: N records of FASTA or FASTQ, rows or lines, or up to "
        "SIZE of them"),
    {0},
};

static const struct option_row member_rows[] = {
    ROW("batch", "N|SIZE", batch, PARTS, FOR_CAMPAIGN,
        "one run of the command takes up to N inputs, or up to SIZE of them"),
    ROW("gather", "NAME", names, SPEC(gather), FOR_CAMPAIGN,
        "run one last task, with the id 'all', over the results of campaign NAME"),
    ROW("by", "TEMPLATE", text, SPEC(by), FOR_CAMPAIGN,
        "group by this value: batches hold one value, and --gather makes a task for each, as in "
        "'{patient}'"),
    ROW("partial", NULL, switch, SPEC(partial), FOR_CAMPAIGN,
        "gather the results that there are, although some tasks are not ok"),
    {0},
};

static const struct option_row where_rows[] = {
    ROW("file", "FILE", path, FLAGS(file), FOR_CAMPAIGN,
        "read campaigns from FILE (default, with no command: snug.yaml)", OPTION_OWN | OPTION_ONCE,
        'f'),
    ROW("dir", "DIR", path, SPEC(dir), FOR_CAMPAIGN | FOR_READERS | FOR_DOCTOR | FOR_DIAGNOSE,
        "the run directory (default: snug-run)", 0, 'd'),
    ROW("name", "NAME", name, SPEC(name), FOR_CAMPAIGN,
        "the campaign's name (default: the program and a hash of the command)"),
    ROW("name", "NAME", text, SPEC(name), FOR_READERS, "only this campaign"),
    ROW("run", "N", count, FLAGS(run_number), FOR_RESUME,
        "repeat the campaign's Nth run, which had other inputs than its latest", OPTION_OWN),
    ROW("set", "NAME:KEY=VALUE", texts, FLAGS(sets), FOR_CAMPAIGN,
        "set a key for one campaign of the file, as in --set fold:max_mem=48G", OPTION_OWN),
    ROW("jobs", "N", jobs, SPEC(jobs), FOR_TASK,
        "concurrency: the most tasks at once (default: as many as fit in the cores and memory); 0 "
        "runs one at a time on the terminal, with no limits, for a debugger",
        0, 'j'),
    ROW("on", SCHEDULER_CHOICES, scheduler, SPEC(on), FOR_TASK | FOR_SITE | FOR_DOCTOR,
        "this machine (the default), or a scheduler"),
    ROW("on", SCHEDULER_CHOICES, scheduler, SPEC(on), FOR_DIAGNOSE,
        "the scheduler to ask (default: the one installed here)"),
    ROW("site", "FILE", path, SPEC(site), FOR_TASK | FOR_DOCTOR,
        "a file that describes the kinds of node, or tiers (default: $SNUG_SITE, else "
        "~/.config/snug/site.yaml, else what is found)"),
    ROW("shard", "I/N", shard, PARTS, FOR_CAMPAIGN,
        "run part I of N, from 0; SCHEDULER/N, as in slurm/4, takes the array index modulo N"),
    {0},
};

static const struct option_row request_rows[] = {
    ROW("mem", "SIZE", formula, SPEC(request[RESOURCE_MEM]), FOR_TASK,
        "each task's memory: a size such as 4G, a formula, or auto", OPTION_PER_DEVICE),
    ROW("time", "TIME", formula, SPEC(request[RESOURCE_TIME]), FOR_TASK,
        "each task's time limit (walltime): a time such as 30min, a formula, or auto",
        OPTION_PER_DEVICE),
    ROW("cpus", "N", formula, SPEC(request[RESOURCE_CPUS]), FOR_TASK,
        "each task's cores: a number or a formula (default: 1)", OPTION_PER_DEVICE),
    ROW("gpus", "N", formula, SPEC(request[RESOURCE_GPUS]), FOR_TASK,
        "each task's GPUs: a number or a formula", OPTION_PER_DEVICE),
    ROW("vram", "SIZE", formula, SPEC(request[RESOURCE_VRAM]), FOR_TASK,
        "the GPU memory that each task needs: a size or a formula", OPTION_PER_DEVICE),
    ROW("ranks", "N", formula, SPEC(request[RESOURCE_RANKS]), FOR_TASK,
        "each task's MPI ranks: a number or a formula; --cpus is then for each rank",
        OPTION_PER_DEVICE),
    ROW("nodes", "N", formula, SPEC(request[RESOURCE_NODES]), FOR_TASK,
        "the nodes that those ranks are spread over (default: 1); --mem and --gpus are for each",
        OPTION_PER_DEVICE),
    ROW("let", "NAME=FORMULA", named, SPEC(lets), FOR_TASK,
        "define a value for each task, to use in formulas and as {NAME}", OPTION_PER_DEVICE),
    ROW("probe", "NAME=COMMAND", named, SPEC(probes), FOR_TASK,
        "run COMMAND on each input first, and use what it prints as NAME in formulas",
        OPTION_PER_DEVICE),
    ROW("probe_time", "TIME", time, SPEC(probe_time_s), FOR_TASK,
        "each probe's time limit (default: 60s)"),
    {0},
};

static const struct option_row task_rows[] = {
    ROW("env", "NAME=VALUE", env, SPEC(env), FOR_TASK,
        "set a variable for the task; placeholders are allowed", OPTION_PER_DEVICE | OPTION_SECRET),
    ROW("image", "IMAGE", text, SPEC(image), FOR_TASK | FOR_DOCTOR,
        "run each task in this container image: as the pod's image on Kubernetes, and through "
        "Apptainer elsewhere"),
    ROW("shell", "bash|sh", choice, SPEC(shell), FOR_TASK,
        "what runs a one-word command: bash, where a failure in any part fails the task (the "
        "default), or plain /bin/sh"),
    ROW("cd_out", NULL, switch, SPEC(cd_out), FOR_TASK, "run each task in its {out}"),
    ROW("quiet", NULL, switch, SPEC(quiet), FOR_TASK, "do not print the tasks' standard output"),
    ROW("keep_order", NULL, switch, SPEC(keep_order), FOR_CAMPAIGN, "print output in input order",
        0, 'k'),
    ROW("tag", NULL, switch, SPEC(tag), FOR_CAMPAIGN | FOR_CAT,
        "put the task's id before each line of output"),
    {0},
};

static const struct option_row feasibility_rows[] = {
    ROW("require", "FORMULA", formulas, SPEC(require), FOR_TASK,
        "a condition that a task must meet, or it is infeasible"),
    ROW("spill", "MARGIN", formula, SPEC(spill), FOR_TASK,
        "let a task that fits no GPU spill into host memory, keeping MARGIN of --mem for itself"),
    ROW("infeasible", "refuse|skip|run", choice, SPEC(infeasible), FOR_TASK,
        "what to do when a task cannot fit (default: refuse)"),
    {0},
};

static const struct option_row cap_rows[] = {
    ROW("max_mem", "SIZE", size, SPEC(caps.mem_bytes), FOR_TASK | FOR_DIAGNOSE | FOR_REPLAY,
        "retry tasks that run out of memory with more, up to SIZE; without --mem, memory is "
        "learned; none removes the cap"),
    ROW("max_time", "TIME", time, SPEC(caps.time_s), FOR_TASK | FOR_DIAGNOSE,
        "retry tasks that run out of walltime with more, up to TIME"),
    ROW("max_vram", "SIZE", size, SPEC(caps.vram_bytes), FOR_TASK | FOR_DIAGNOSE,
        "retry tasks that run out of GPU memory with more, up to SIZE"),
    ROW("attempts", "N", limit, SPEC(caps.attempts), FOR_TASK,
        "the most attempts that a task gets while its limits grow (default: until the cap); to "
        "retry errors, use --retries"),
    ROW("retries", "N", limit, SPEC(retries), FOR_TASK,
        "try an error or a crash again, up to N times, waiting longer each time"),
    ROW("grow", "FACTOR", factor, SPEC(grow), FOR_TASK | FOR_DIAGNOSE | FOR_REPLAY,
        "multiply the limit that ran out by FACTOR for each retry (default: 1.5)"),
    ROW("budget", "KIND=N", budget, PARTS, FOR_TASK,
        "the most to spend, in core-hours, gib-hours, gpu-hours or cost"),
    ROW("shrink", "NAME=FLOOR", named, SPEC(shrink), FOR_TASK,
        "when GPU memory runs out and cannot grow, halve the --let value NAME, such as a batch "
        "size, down to FLOOR"),
    ROW("no_stretch", NULL, switch, SPEC(no_stretch), FOR_TASK,
        "restart a task that outgrows its limit, instead of raising the limit as it runs"),
    ROW("rules", "FILE", path, SPEC(rules), FOR_TASK | FOR_DIAGNOSE,
        "your own rules for finding a failure's cause in its log", OPTION_ONCE),
    {0},
};

static const struct option_row completeness_rows[] = {
    ROW("expect", "PATH", paths, SPEC(expect), FOR_TASK,
        "a task is incomplete unless PATH is in its {out}, and not empty"),
    ROW("check", "COMMAND", text, SPEC(check), FOR_TASK,
        "a task is incomplete unless COMMAND then succeeds", OPTION_ONCE),
    ROW("collect", "json|csv|tsv[:FILE]", collect, PARTS, FOR_TASK,
        "put results into one table, from standard output or from FILE in {out}", OPTION_ONCE),
    ROW("collect_columns", "A,B,C", columns, SPEC(collect_columns), FOR_TASK,
        "the names of the columns, for a CSV or TSV result that has no header"),
    {0},
};

static const struct option_row liveness_rows[] = {
    ROW("stall", "TIME", time, SPEC(stall_s), FOR_TASK,
        "stop a task that shows no CPU, I/O or output for TIME"),
    ROW("checkpoint", "GLOB", paths, SPEC(checkpoint), FOR_TASK,
        "files in {out} that the next attempt starts from; {checkpoint} is the newest"),
    ROW("checkpoint_check", "COMMAND", text, SPEC(checkpoint_check), FOR_TASK,
        "a checkpoint is used only if COMMAND succeeds on it", OPTION_ONCE),
    ROW("warn", "SIGNAL@TIME", warn, PARTS, FOR_TASK,
        "send SIGNAL this long before the time limit, as in USR1@5min"),
    {0},
};

static const struct option_row which_rows[] = {
    ROW("dry_run", NULL, switch, FLAGS(dry_run), FOR_CAMPAIGN, "only show the plan, as snug plan",
        OPTION_OWN),
    ROW("retry_failed", NULL, switch, SPEC(retry_failed), FOR_CAMPAIGN,
        "also run the tasks that failed, from their last request"),
    ROW("rerun", NULL, switch, SPEC(rerun), FOR_CAMPAIGN, "run every task again"),
    ROW("rerun_stale", NULL, switch, SPEC(rerun_stale), FOR_CAMPAIGN,
        "run the stale tasks again, whatever that costs"),
    ROW("keep_results", NULL, switch, SPEC(keep_results), FOR_CAMPAIGN,
        "accept the results as current, although the command or their files changed"),
    ROW("withdraw_unlisted", NULL, switch, SPEC(withdraw_unlisted), FOR_CAMPAIGN,
        "take earlier tasks that are not among these inputs out of the campaign"),
    ROW("depends", "PATH", paths, SPEC(depends), FOR_CAMPAIGN,
        "a further file, directory or glob that results depend on"),
    ROW("writes", "PATH", paths, SPEC(writes), FOR_CAMPAIGN,
        "a file that tasks write, so that a change to it makes no result stale"),
    ROW("only", "GLOB", paths, SPEC(only), FOR_CAMPAIGN,
        "run only the tasks whose id matches GLOB"),
    ROW("after", "NAME", names, SPEC(after), FOR_CAMPAIGN,
        "start when campaign NAME has ended; {NAME.out} is its result for the same id"),
    ROW("canary", "N", limit, SPEC(canary), FOR_CAMPAIGN,
        "run N tasks first, and go on only if they succeed"),
    ROW("halt", "N|never", halt, SPEC(halt), FOR_CAMPAIGN,
        "stop after N failures (default: if the first 20 all fail in the same way)"),
    {0},
};

static const struct option_row long_run_rows[] = {
    ROW("worker", NULL, switch, SPEC(worker), FOR_CAMPAIGN,
        "start the command once per slot, and hand it tasks as JSON lines"),
    ROW("python", "FILE_OR_MODULE:FUNCTION", python, SPEC(python), FOR_CAMPAIGN,
        "instead of a command, call a Python function with each input or row", OPTION_ONCE),
    ROW("recycle", "N", limit, SPEC(recycle), FOR_CAMPAIGN,
        "replace a worker after N tasks (default: 50)"),
    ROW("delay", "TIME", pause, SPEC(delay_s), FOR_CAMPAIGN,
        "at least this long between two starts, as in 0.2s"),
    ROW("on_end", "COMMAND", text, SPEC(on_end), FOR_CAMPAIGN,
        "run COMMAND when the campaign ends, with the summary as its input and $SNUG_EXIT set",
        OPTION_ONCE),
    ROW("merge_every", "TIME", time, SPEC(merge_every_s), FOR_CAMPAIGN,
        "how often the tables are rebuilt during a run (default: 60min)"),
    {0},
};

static const struct option_row cluster_rows[] = {
    ROW("partition", "NAME", text, SPEC(partition), FOR_TASK | FOR_DOCTOR | FOR_SITE,
        "Slurm's partition, PBS's queue, or a Kueue queue", 0, 0, "queue"),
    ROW("account", "NAME", text, SPEC(account), FOR_TASK | FOR_DOCTOR | FOR_SITE,
        "the account to charge", 0, 'A'),
    ROW("project", "NAME", text, SPEC(project), FOR_TASK | FOR_DOCTOR, "PBS's project", 0, 'P'),
    ROW("select", "KEY=VALUE", select, SPEC(select), FOR_TASK | FOR_DOCTOR,
        "a resource to add to PBS's select statement"),
    ROW("pack", "N|TIME", pack, PARTS, FOR_CAMPAIGN,
        "the most that one job takes: N tasks, or tasks for TIME; 1 gives each task its own job"),
    ROW("allocation", "PART=AMOUNT,...", allocation, PARTS, FOR_CAMPAIGN,
        "set the cpus, mem, time, gpus or nodes of the scheduler jobs that tasks share"),
    ROW("submit_arg", "ARG", texts, SPEC(submit_args), FOR_TASK | FOR_DOCTOR | FOR_SITE,
        "passed to sbatch or qsub; not for a resource that snug sets", OPTION_VERBATIM),
    ROW("setup", "SCRIPT", text, SPEC(setup), FOR_TASK | FOR_DOCTOR,
        "commands, or a file of them, to source before the tasks and probes, as in 'module load x'",
        OPTION_ONCE),
    ROW("detach", NULL, switch, SPEC(detach), FOR_CAMPAIGN,
        "submit and exit, so that you can log out; the run goes on inside its own jobs"),
    {0},
};

static const struct option_row pod_rows[] = {
    ROW("volume", "CLAIM[:PATH]", texts, SPEC(volumes), FOR_TASK | FOR_DOCTOR,
        "a PersistentVolumeClaim that every pod mounts; PATH is where it is on this host (default: "
        "the working directory)"),
    ROW("namespace", "NAME", text, SPEC(namespace), FOR_TASK | FOR_DOCTOR | FOR_SITE | FOR_DIAGNOSE,
        "as in kubectl (default: the campaign's last, else the current one)"),
    ROW("context", "NAME", text, SPEC(context), FOR_TASK | FOR_DOCTOR | FOR_SITE | FOR_DIAGNOSE,
        "as in kubectl (default: the campaign's last, else the current one)"),
    {0},
};

static const struct option_row own_rows[] = {
    ROW("json", NULL, switch, FLAGS(json),
        FOR_CAMPAIGN | FOR_STATUS | FOR_EXPLAIN | FOR_DIAGNOSE | FOR_DOCTOR,
        "print JSON, an object on each line", OPTION_OWN),
    ROW("script", NULL, switch, FLAGS(script), FOR_CAMPAIGN,
        "print the job scripts that the plan would submit", OPTION_OWN),
    ROW("submit", NULL, switch, FLAGS(submit), FOR_DOCTOR,
        "submit one tiny job, and say what it finds on its node", OPTION_OWN),
    ROW("csv", NULL, switch, FLAGS(csv), FOR_STATUS, "print the rows of run_status.csv",
        OPTION_OWN),
    ROW("watch", NULL, switch, FLAGS(watch), FOR_STATUS, "keep showing it until the run ends",
        OPTION_OWN),
    ROW("follow", NULL, switch, FLAGS(watch), FOR_LOGS,
        "keep printing until the task, or the run, ends", OPTION_OWN, 'f'),
    ROW("stderr", NULL, switch, FLAGS(standard_error), FOR_CAT,
        "print the last attempt's standard error instead", OPTION_OWN),
    ROW("attempt", "N", count, FLAGS(attempt), FOR_CAT,
        "print what attempt N wrote, however it ended", OPTION_OWN),
    ROW("as", "TEMPLATE", text, FLAGS(as), FOR_EXPORT,
        "name each file from its task's placeholders and {file}, as in '{id}.{file}'", OPTION_OWN),
    ROW("link", NULL, switch, FLAGS(link), FOR_EXPORT, "make hard links instead of copies",
        OPTION_OWN),
    ROW("failed", NULL, switch, FLAGS(failed), FOR_CLEAN,
        "remove failed attempts' files, but not their logs", OPTION_OWN),
    ROW("withdrawn", NULL, switch, FLAGS(withdrawn), FOR_CLEAN,
        "remove the results of withdrawn tasks", OPTION_OWN),
    ROW("images", NULL, switch, FLAGS(images), FOR_CLEAN,
        "remove the stored images that no campaign uses", OPTION_OWN),
    ROW("all", NULL, switch, FLAGS(all), FOR_CLEAN,
        "remove the campaign of --name, with its results and tables", OPTION_OWN),
    ROW("split", NULL, switch, FLAGS(split), FOR_MERGE,
        "also write a CSV and a JSON file for each top-level key of the results", OPTION_OWN),
    ROW("output", "FILE", path, FLAGS(output), FOR_REPORT,
        "where to write the page (default: report.html in the run directory)", OPTION_OWN, 'o'),
    ROW("input", "FILE", path, FLAGS(input), FOR_EXEC, "the file that formulas measure",
        OPTION_OWN | OPTION_ONCE),
    ROW("record", "FILE", path, FLAGS(record), FOR_EXEC,
        "write the task's line of status --json to FILE", OPTION_OWN),
    ROW("exit", "N", exit_code, FLAGS(exit_code), FOR_DIAGNOSE,
        "the exit status of the program whose log is on standard input", OPTION_OWN),
    ROW("signal", "N", signal, FLAGS(signal), FOR_DIAGNOSE, "or the signal that ended it",
        OPTION_OWN),
    ROW("parallel", "P", count, FLAGS(parallel), FOR_REPLAY, "the tasks that run at once",
        OPTION_OWN),
    {0},
};

const struct option_group option_groups[] = {
    {"Inputs", input_rows},
    {"Batches and gathering", member_rows},
    {"Where", where_rows},
    {"Memory, walltime, cores and GPUs", request_rows},
    {"Environment and output", task_rows},
    {"Tasks that cannot fit", feasibility_rows},
    {"Retries, caps and budgets", cap_rows},
    {"Checking and collecting results", completeness_rows},
    {"Hangs and checkpoints", liveness_rows},
    {"Which tasks", which_rows},
    {"Long runs", long_run_rows},
    {"Cluster", cluster_rows},
    {"On Kubernetes", pod_rows},
    {"Other options", own_rows},
    {0},
};
