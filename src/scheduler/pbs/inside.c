/* What a process inside a PBS job can learn of it, and how it reaches the job's other nodes. */
#include "base/map.h"
#include "base/show.h"
#include "os/file.h"
#include "scheduler/client.h"
#include "scheduler/parse.h"
#include "scheduler/pbs/pbs.h"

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
    return true;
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
    (void)job;
    AUTO(strvec_free) struct strvec hosts = {0};
    find_hosts(&hosts);
    AUTO(str_free) char *positions = hosts.count ? strvec_join(&hosts, " ") : str_dup("0");
    strvec_split(argv, "/bin/sh -c", ' ');
    strvec_take(argv, str_printf("for n in %s; do pbsdsh -n $n -- \"$@\" & done; wait", positions));
    strvec_push(argv, "sh");
}
