/* What a process inside a PBS job can learn of it, and how it reaches the job's other nodes. */
#include "base/map.h"
#include "base/show.h"
#include "os/file.h"
#include "scheduler/client.h"
#include "scheduler/parse.h"
#include "scheduler/pbs/pbs.h"

static const int64_t MAX_AMOUNT = INT64_C(1) << 60;

/* Appends each of the job's hosts once, as the number of its first line in $PBS_NODEFILE. That
 * file has a line for each rank, and pbsdsh counts by it. */
static void find_hosts(struct strvec *positions)
{
    AUTO(error_clear) struct error ignored = {0};
    AUTO(strbuf_free) struct strbuf text = {0};
    AUTO(map_free) struct map seen = {0};
    const char *path = getenv("PBS_NODEFILE");
    if (!path || !file_read(path, &text, 64 * MIB, &ignored))
        return;
    uint32_t position = 0;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n")); position++)
        if (*line && map_add(&seen, line, position) == position)
            strvec_take(positions, str_printf("%u", position));
}

bool pbs_enclosing(struct enclosing_job *job)
{
    AUTO(strvec_free) struct strvec hosts = {0};
    if (parse_number(getenv("PBS_JOBID")) < 0)
        return false;
    snprintf(job->id, sizeof job->id, "%s", getenv("PBS_JOBID"));
    find_hosts(&hosts);
    job->nodes = (int32_t)MAX(hosts.count, 1);
    int32_t cpus = parse_variable("NCPUS"), torque_cpus = parse_variable("PBS_NUM_PPN");
    job->cpus = cpus && torque_cpus ? MIN(cpus, torque_cpus) : MAX(cpus, torque_cpus);
    job->thread_count = getenv("NCPUS");
    job->is_step = getenv("PBS_TASKNUM") && !str_equal(getenv("PBS_TASKNUM"), "1");
    return true;
}

/* Sums a resource over the vnodes of one chunk, such as (a:ncpus=2:mem=1kb+b:ncpus=1). */
static int64_t chunk_amount(const char *chunk, const char *resource)
{
    int64_t sum = 0;
    for (const char *at = chunk; (at = strstr(at, resource)); at++) {
        int64_t amount = parse_size_bytes(at + strlen(resource), 1);
        sum = MIN(sum + MIN(MAX(amount, 0), MAX_AMOUNT), MAX_AMOUNT);
    }
    return sum;
}

/* exec_host and exec_vnode each have an entry for each chunk, in the same order. */
struct request pbs_read_node_share(const char *text, uint32_t node)
{
    AUTO(pbs_record_free) struct pbs_record job = {0};
    AUTO(map_free) struct map seen = {0};
    pbs_read_record(&text, &job);
    AUTO(str_free) char *hosts = str_dup(pairs_get(&job.values, "exec_host"));
    AUTO(str_free) char *chunks = str_dup(pairs_get(&job.values, "exec_vnode"));
    int64_t cpus = 0, mem_bytes = 0;
    bool all_have_mem = true;
    for (char *hosts_left = hosts, *chunks_left = chunks; hosts_left && chunks_left;) {
        char *host = strsep(&hosts_left, "+"), *chunk = strsep(&chunks_left, ")");
        if (map_add(&seen, strsep(&host, "/"), (uint32_t)seen.count) != node)
            continue;
        cpus = MIN(cpus + chunk_amount(chunk, ":ncpus="), INT32_MAX);
        mem_bytes = MIN(mem_bytes + chunk_amount(chunk, ":mem="), MAX_AMOUNT);
        all_have_mem &= strstr(chunk, ":mem=") != NULL;
    }
    return (struct request){.cpus = (int32_t)cpus, .mem_bytes = all_have_mem ? mem_bytes : 0};
}

/* NCPUS is the thread count of one chunk, of which a node may hold several, and no variable gives
 * the memory. The server is asked once. A step has only its own chunk, and a job of snug's own is
 * told its size through the run directory. */
void pbs_ask_share(struct scheduler *self, struct enclosing_job *job)
{
    static struct request share;
    static bool asked;
    const char *name = getenv("PBS_JOBNAME");
    if (!asked && !job->is_step && !(name && strstr(name, ".snug."))) {
        AUTO(process_result_free) struct process_result reply = {0};
        client_ask(self, &reply, NULL, "qstat", "-f", "-w", job->id, NULL);
        share =
            pbs_read_node_share(strbuf_text(&reply.out), (uint32_t)parse_variable("PBS_NODENUM"));
    }
    asked = true;
    job->cpus = share.cpus ?: job->cpus;
    job->mem_bytes = share.mem_bytes;
}

void pbs_time_left(struct scheduler *self, const struct enclosing_job *job, double *left_s,
                   double *length_s)
{
    AUTO(process_result_free) struct process_result reply = {0};
    AUTO(job_rows_free) struct job_rows rows = {0};
    client_ask(self, &reply, NULL, "qstat", "-f", "-w", job->id, NULL);
    pbs_read_jobs(strbuf_text(&reply.out), &rows);
    if (rows.count != 1)
        return;
    *length_s = (double)rows.items[0].request.time_s;
    *left_s = MAX(*length_s - MAX(rows.items[0].usage.elapsed_s, 0), 0);
}

/* A bare pbsdsh would start the command once for each rank, so each host gets a call of its own. */
void pbs_on_each_node(const struct enclosing_job *job, struct strvec *argv)
{
    AUTO(strvec_free) struct strvec hosts = {0};
    find_hosts(&hosts);
    AUTO(str_free) char *positions = hosts.count ? strvec_join(&hosts, " ") : str_dup("0");
    strvec_split(argv, "/bin/sh -c", ' ');
    strvec_take(argv, str_printf("for n in %s; do pbsdsh -n $n -- \"$@\" & done; wait", positions));
    /* The command has the whole node, not a step's one chunk. It gets our OMP_NUM_THREADS later,
     * and needs our NCPUS to tell whether PBS or the user has set that. */
    strvec_split(argv, "sh /usr/bin/env -u PBS_TASKNUM -u OMP_NUM_THREADS", ' ');
    strvec_take(argv, str_printf("NCPUS=%s", job->thread_count ?: ""));
}
