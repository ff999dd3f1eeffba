#include <unistd.h>

#include "base/clock.h"
#include "scheduler/client.h"
#include "scheduler/entry.h"
#include "scheduler/kubernetes/kubernetes.h"

#define USUAL_ACCOUNT "snug"

enum {
    EVIDENCE_S = 180, /* by when a coordinator has read how a failed Job's pods ended */
    IDS_PER_CALL = 200,
};

char *jobs_select_ours(void)
{
    return str_printf("--selector=" LABEL_OWNER "=snug," LABEL_USER "=%u", getuid());
}

/* By label, so that no Job but snug's own can be meant. */
static bool delete_named(struct scheduler *self, const struct strvec *names, const char *cascade,
                         struct error *err)
{
    for (size_t from = 0; from < names->count; from += IDS_PER_CALL) {
        AUTO(process_result_free) struct process_result result = {0};
        struct strvec some = {names->items + from, MIN(names->count - from, IDS_PER_CALL)};
        AUTO(str_free) char *ours = jobs_select_ours(), *joined = strvec_join(&some, ",");
        AUTO(str_free) char *selector = str_printf("%s," LABEL_JOB " in (%s)", ours, joined);
        if (!kubectl_run(self, &result, err, "delete", "jobs", selector, "--wait=false",
                         "--ignore-not-found", cascade, NULL))
            return false;
    }
    return true;
}

bool jobs_delete(struct scheduler *self, const struct strvec *names, struct error *err)
{
    return delete_named(self, names, "--cascade=background", err);
}

bool jobs_set_lease(struct scheduler *self, const char *name, int64_t ttl_s, struct error *err)
{
    AUTO(process_result_free) struct process_result result = {0};
    AUTO(str_free)
    char *patch =
        str_printf("--patch={\"spec\":{\"ttlSecondsAfterFinished\":%lld}}", (long long)ttl_s);
    return kubectl_run(self, &result, err, "patch", "job", name, "--type=merge", patch, NULL) ||
           client_said(&result, "(NotFound)") ||
           error_set(err, "cannot patch job %s to renew that lease", name);
}

static void add_create(struct strvec *argv, const struct job_spec *job, const char *output)
{
    AUTO(str_free) char *cluster = kubectl_cluster_of(job->spec);
    kubectl_begin(argv, cluster);
    strvec_split(argv, "create --filename=- --validate=false", ' ');
    strvec_take(argv, str_printf("--output=%s", output));
}

void jobs_render(const struct job_spec *job, struct strvec *argv, struct strbuf *input)
{
    AUTO(strbuf_free) struct strbuf manifest = {0};
    add_create(argv, job, "name");
    kubernetes_write_job(&manifest, job, NULL, NULL);
    kubernetes_indent(input, manifest.data);
}

/* The service account as which a detached coordinator runs: the user's choice, else the one that we
 * are, else the manifest's. The user's own credentials never go to a pod. */
char *jobs_coordinator_account(struct scheduler *self, const struct spec *spec)
{
    AUTO(json_free) struct json *us = NULL;
    AUTO(error_clear) struct error ignored = {0};
    AUTO(str_free) char *prefix = str_printf("system:serviceaccount:%s:", spec->namespace ?: "");
    const char *chosen = kubernetes_submit_arg(spec, "service-account");
    if (chosen)
        return str_dup(chosen);
    kubectl_json(self, &us, &ignored, "auth", "whoami", NULL);
    const char *user = TEXT_OF(us, "status", "userInfo", "username") ?: "";
    return str_dup(str_starts(user, prefix) ? user + strlen(prefix) : USUAL_ACCOUNT);
}

/* A quota on Jobs counts the finished ones too. Deletes those of ours, and unused leases. Another
 * campaign may have given its lease a Job since the listing, so a lease takes none with it. */
static void make_room(struct scheduler *self)
{
    AUTO(json_free) struct json *root = NULL;
    AUTO(strvec_free) struct strvec names = {0};
    AUTO(error_clear) struct error ignored = {0};
    AUTO(str_free) char *ours = jobs_select_ours();
    kubectl_json(self, &root, &ignored, "get", "jobs", ours, NULL);
    const struct json *jobs = json_get(root, "items");
    for (size_t i = 0; i < json_count(jobs); i++) {
        const struct json *job = json_at(jobs, i);
        int64_t finished_s = kubectl_finished_s(job);
        if (finished_s && !lease_is_one(job) &&
            (!FIELD_OF(job, "status", "failed") ||
             clock_wall_s() > (double)finished_s + EVIDENCE_S))
            strvec_push(&names, TEXT_OF(job, "metadata", "name"));
    }
    size_t finished = names.count;
    if (!jobs_delete(self, &names, &ignored))
        return;
    lease_add_unused(jobs, true, &names);
    if (names.count > finished)
        delete_named(self, &(struct strvec){names.items + finished, names.count - finished},
                     "--cascade=orphan", &ignored);
}

/* A lease that may or may not exist is looked for at the next try. No Job was made meanwhile. */
static enum submit_result read_new_lease(int status, const char *out, const char *errors,
                                         char **uid)
{
    AUTO(str_free) char *name = NULL;
    if (status == 0 && *out) {
        *uid = str_dup(out);
        return SUBMIT_ACCEPTED;
    }
    enum submit_result result = kubernetes_read_submission(status, "", errors, &name);
    return result == SUBMIT_ACCEPTED || result == SUBMIT_UNCERTAIN ? SUBMIT_DOWN : result;
}

static enum submit_result create_lease(struct scheduler *self, const struct job_spec *job,
                                       char **uid, struct error *err)
{
    AUTO(strvec_free) struct strvec argv = {0};
    AUTO(strbuf_free) struct strbuf manifest = {0};
    add_create(&argv, job, "jsonpath={.metadata.uid}");
    kubernetes_write_lease(&manifest, job);
    return client_submit_text(self, &argv, manifest.data, read_new_lease, NULL, uid, err);
}

/* Finds the campaign's lease and makes it last for this Job, or creates it. A renewal that fails is
 * tried again, and told of, at the next listing. */
static enum submit_result take_lease(struct scheduler *self, const struct job_spec *job, char **uid,
                                     struct error *err)
{
    AUTO(json_free) struct json *root = NULL;
    AUTO(error_clear) struct error ignored = {0};
    AUTO(str_free) char *name = kubernetes_lease_name(job->spec), *ours = jobs_select_ours();
    AUTO(str_free) char *selector = str_printf("%s," LABEL_JOB "=%s", ours, name);
    if (!kubectl_json(self, &root, err, "get", "jobs", selector, NULL))
        return read_new_lease(1, "", err->notes ?: "", uid);
    const struct json *lease = json_at(json_get(root, "items"), 0);
    if (!TEXT_OF(lease, "metadata", "uid") || TEXT_OF(lease, "metadata", "deletionTimestamp"))
        return create_lease(self, job, uid, err);
    int64_t ttl_s = lease_ttl_s(lease, kubernetes_pod_life_s(job), (int64_t)clock_wall_s());
    if (lease_is_too_short(lease, ttl_s))
        jobs_set_lease(self, name, ttl_s, &ignored);
    *uid = str_dup(TEXT_OF(lease, "metadata", "uid"));
    return SUBMIT_ACCEPTED;
}

static enum submit_result create_job(struct scheduler *self, const struct job_spec *job, char **id,
                                     struct error *err)
{
    AUTO(strvec_free) struct strvec argv = {0};
    AUTO(strbuf_free) struct strbuf manifest = {0};
    AUTO(str_free) char *lease_uid = NULL;
    AUTO(str_free)
    char *account = job->is_coordinator ? jobs_coordinator_account(self, job->spec) : NULL;
    enum submit_result leased = take_lease(self, job, &lease_uid, err);
    if (leased != SUBMIT_ACCEPTED)
        return leased;
    add_create(&argv, job, "name");
    kubernetes_write_job(&manifest, job, account, lease_uid);
    return client_submit_text(self, &argv, manifest.data, kubernetes_read_submission, NULL, id,
                              err);
}

enum submit_result jobs_submit(struct scheduler *self, const struct job_spec *job, char **id,
                               struct error *err)
{
    if (job_spec_nodes(job) > 1) {
        error_note(err, "a pod is on one node, and this job is for %d", job_spec_nodes(job));
        error_hint(err, "leave out --nodes; --ranks runs MPI within one pod");
        error_write_what(err, "a job has several nodes");
        return SUBMIT_REFUSED;
    }
    if (!entry_stage(job, job->is_coordinator ? "kubectl" : NULL, err)) {
        error_note(err, "%s", err->what);
        return SUBMIT_REFUSED;
    }
    enum submit_result result = create_job(self, job, id, err);
    if (result == SUBMIT_FULL)
        make_room(self);
    return result;
}
