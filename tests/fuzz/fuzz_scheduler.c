/* Whatever a scheduler's commands print, reading it must not crash, hang or leak. */
#include "scheduler/kubernetes/kubernetes.h"
#include "scheduler/parse.h"
#include "scheduler/pbs/pbs.h"
#include "scheduler/slurm/slurm.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_jobs(const char *text, size_t size)
{
    AUTO(job_rows_free) struct job_rows rows = {0};
    AUTO(str_free) char *slurm_id = NULL, *pbs_id = NULL;
    slurm_read_submission((int)(size % 2), text, text, &slurm_id);
    pbs_read_submission((int)(size % 2), text, text, &pbs_id);
    slurm_read_queue(text, &rows);
    slurm_read_accounts(text, &rows);
    slurm_read_shown(text, &rows);
    pbs_read_jobs(text, &rows);
    pbs_read_node_share(text, (uint32_t)(size % 2));
    if (rows.count)
        free(slurm_read_log_path(rows.items, text, "/"));
}

static void read_sites(const char *text)
{
    AUTO(site_free) struct site slurm = {0}, pbs = {0};
    AUTO(site_limits_free) struct site_limits limits = {0};
    AUTO(strvec_free) struct strvec hosts = {0};
    struct slurm_answers slurm_answers = {text, text, text, text, text, text, .account = "lab"};
    struct pbs_answers pbs_answers = {text, text, text, .user = "alice"};
    slurm_read_site(&slurm_answers, NULL, &slurm, &limits);
    pbs_read_site(&pbs_answers, &pbs);
    pbs_read_limits(&pbs_answers, &limits);
    if (hostlist_expand(text, &hosts))
        free(hostlist_fold(&hosts));
}

static void read_objects(const char *text)
{
    AUTO(json_free) struct json *items = NULL;
    AUTO(error_clear) struct error ignored = {0};
    AUTO(job_rows_free) struct job_rows rows = {0};
    AUTO(site_free) struct site site = {0};
    AUTO(site_limits_free) struct site_limits limits = {0};
    AUTO(str_free) char *id = NULL;
    kubernetes_read_submission(1, text, text, &id);
    if (!json_parse(text, strlen(text), &items, &ignored))
        return;
    kubernetes_read_jobs(&(struct kubernetes_objects){items, items, items, 0}, &rows);
    kubernetes_read_nodes(items, &site);
    kubernetes_apply_limits(items, &site, &limits);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO(str_free) char *text = str_ndup((const char *)data, size);
    read_jobs(text, size);
    read_sites(text);
    read_objects(text);
    return 0;
}
