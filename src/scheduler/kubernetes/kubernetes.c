#include "scheduler/kubernetes/kubernetes.h"

#include <errno.h>

#include "base/clock.h"
#include "base/show.h"
#include "scheduler/client.h"
#include "scheduler/parse.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-."

/* ---- Ids: NAME, or NAME_INDEX ---- */

static char *join_id(const char *id, int32_t index)
{
    return str_printf("%s_%d", id, index);
}

static char *split_id(const char *job_id, int32_t *index)
{
    size_t length = strcspn(job_id, "_");
    int64_t number = job_id[length] ? parse_number(job_id + length + 1) : -1;
    *index = number >= 0 && number <= INT32_MAX ? (int32_t)number : NO_INDEX;
    return str_ndup(job_id, length);
}

static bool read_typed_id(const char *typed, struct strvec *ids)
{
    if (strchr(typed, '/') && str_starts(typed, "job"))
        typed = strchr(typed, '/') + 1;
    const char *rest = typed + strspn(typed, NAME_CHARACTERS);
    if (rest == typed || *typed == '-' ||
        (*rest && (*rest != '_' || !rest[1] || rest[1 + strspn(rest + 1, "0123456789")])))
        return false;
    strvec_push(ids, typed);
    return true;
}

/* ---- Following Jobs ---- */

static void read_rows(struct scheduler *self, const struct json *jobs, const struct json *pods,
                      struct job_rows *rows)
{
    AUTO(json_free) struct json *events = NULL;
    AUTO(error_clear) struct error ignored = {0};
    if (kubernetes_lacks_pods(jobs))
        kubectl_json(self, &events, &ignored, "get", "events",
                     "--field-selector=reason=FailedCreate,involvedObject.kind=Job", NULL);
    kubernetes_read_jobs(&(struct kubernetes_objects){jobs, pods, json_get(events, "items"),
                                                      (int64_t)clock_wall_s()},
                         rows);
}

static bool list(struct scheduler *self, struct job_rows *rows, struct error *err)
{
    AUTO(json_free) struct json *root = NULL;
    AUTO(str_free) char *ours = jobs_select_ours();
    if (!kubectl_json(self, &root, err, "get", "jobs,pods", ours, NULL))
        return false;
    read_rows(self, json_get(root, "items"), json_get(root, "items"), rows);
    return true;
}

static bool is_among(const struct strvec *ids, const struct job_row *row)
{
    AUTO(str_free) char *element = join_id(row->id, MAX(row->index, 0));
    return strvec_has(ids, row->id) || strvec_has(ids, element);
}

static void keep_rows(struct job_rows *rows, const struct strvec *ids)
{
    size_t kept = 0;
    for (size_t i = 0; i < rows->count; i++) {
        if (is_among(ids, &rows->items[i]))
            rows->items[kept++] = rows->items[i];
        else
            job_row_free(&rows->items[i]);
    }
    rows->count = kept;
}

static void add_job_names(struct strvec *names, const struct strvec *ids)
{
    for (size_t i = 0; i < ids->count; i++) {
        int32_t index;
        AUTO(str_free) char *name = split_id(ids->items[i], &index);
        if (!strvec_has(names, name))
            strvec_push(names, name);
    }
}

/* One Job, whoever made it. */
static bool recall_one(struct scheduler *self, const char *name, struct job_rows *rows,
                       struct error *err)
{
    AUTO(json_free) struct json *jobs = NULL, *pods = NULL;
    AUTO(str_free) char *named = str_printf("--field-selector=metadata.name=%s", name);
    AUTO(str_free) char *owned = str_printf("--selector=batch.kubernetes.io/job-name=%s", name);
    if (!kubectl_json(self, &jobs, err, "get", "jobs", named, NULL) ||
        (json_count(json_get(jobs, "items")) &&
         !kubectl_json(self, &pods, err, "get", "pods", owned, NULL)))
        return false;
    read_rows(self, json_get(jobs, "items"), json_get(pods, "items"), rows);
    return true;
}

/* Only a coordinator asks about several Jobs, and they are its own. */
static bool recall(struct scheduler *self, const struct strvec *ids, struct job_rows *rows,
                   struct error *err)
{
    AUTO(strvec_free) struct strvec names = {0};
    add_job_names(&names, ids);
    bool answered =
        names.count == 1 ? recall_one(self, names.items[0], rows, err) : list(self, rows, err);
    keep_rows(rows, ids);
    return answered;
}

/* A Job's count changes only together with its parallelism. That must not rise, and in a queue it
 * must not change at all: Kueue would stop the running pods, and admit the Job anew. */
static bool may_shorten(const struct json *job, int32_t count)
{
    int64_t at_once = json_int(FIELD_OF(job, "spec", "parallelism"), 0);
    return FIELD_OF(job, "metadata", "labels", LABEL_QUEUE) ? at_once == count : at_once >= count;
}

/* Takes the indexes from `count` on off a Job, if it may. */
static void shorten_job(struct scheduler *self, const char *name, int32_t count,
                        const struct json *jobs)
{
    AUTO(process_result_free) struct process_result result = {0};
    AUTO(error_clear) struct error ignored = {0};
    AUTO(str_free)
    char *patch =
        str_printf("--patch={\"spec\":{\"completions\":%d,\"parallelism\":%d}}", count, count);
    for (size_t i = 0; i < json_count(jobs); i++)
        if (str_equal(TEXT_OF(json_at(jobs, i), "metadata", "name"), name) &&
            may_shorten(json_at(jobs, i), count))
            kubectl_run(self, &result, &ignored, "patch", "job", name, "--type=merge", patch, NULL);
}

/* Only its pod says that it ran out of something, and the coordinator may not have read that yet.
 */
static bool is_still_needed(const struct job_row *row)
{
    return row->phase != JOB_ENDED || row->may_still_run || row->outcome == JOB_OOM ||
           row->outcome == JOB_TIMEOUT || row->outcome == JOB_OUT_OF_STORAGE;
}

/* Single indexes cannot be cancelled, but for the last ones. The others were revoked, so their
 * pods end as soon as they start. Adds the Job to `whole` if nothing else of it is needed. */
static void cancel_indexes(struct scheduler *self, const char *name, const struct strvec *ids,
                           const struct json *items, const struct job_rows *rows,
                           struct strvec *whole)
{
    int32_t keep = 0, count = 0;
    bool is_needed = false;
    for (const struct job_row *row = rows->items; row < rows->items + rows->count; row++) {
        if (!str_equal(row->id, name))
            continue;
        count++;
        keep = is_among(ids, row) ? keep : count;
        is_needed |= !is_among(ids, row) && is_still_needed(row);
    }
    if (!is_needed)
        strvec_push(whole, name);
    else if (keep < count)
        shorten_job(self, name, keep, items);
}

/* Whole Jobs are deleted even if they cannot be listed. Their lease then ends by itself. */
static bool cancel(struct scheduler *self, const struct strvec *ids, struct error *err)
{
    AUTO(strvec_free) struct strvec names = {0}, whole = {0};
    AUTO(job_rows_free) struct job_rows rows = {0};
    AUTO(json_free) struct json *root = NULL;
    AUTO(str_free) char *ours = jobs_select_ours();
    if (!ids->count)
        return true;
    bool listed = kubectl_json(self, &root, err, "get", "jobs,pods", ours, NULL);
    const struct json *items = json_get(root, "items");
    kubernetes_read_jobs(&(struct kubernetes_objects){.jobs = items, .pods = items}, &rows);
    add_job_names(&names, ids);
    for (size_t i = 0; i < names.count; i++) {
        if (strvec_has(ids, names.items[i]))
            strvec_push(&whole, names.items[i]);
        else if (listed)
            cancel_indexes(self, names.items[i], ids, items, &rows, &whole);
        else
            return false;
    }
    error_clear(err);
    lease_add_unused(items, false, &whole);
    return jobs_delete(self, &whole, err);
}

static bool renew(struct scheduler *self, const struct job_row *row, struct error *err)
{
    return jobs_set_lease(self, row->lease, row->renewal_s, err);
}

/* ---- What would keep every Job from working. A server that does not answer proves nothing. ----
 */

static bool check_exists(struct scheduler *self, const char *kind, const char *name, bool *answers)
{
    AUTO(process_result_free) struct process_result result = {0};
    AUTO(error_clear) struct error said = {0};
    *answers = kubectl_run(self, &result, &said, "get", kind, "--output=name", "--", name, NULL) ||
               client_said(&result, "from server");
    return !client_said(&result, "(NotFound)");
}

/* A refusal to create a Job speaks for itself. These would show only when it is too late. */
static bool check_permissions(struct scheduler *self, const char *place, struct error *err)
{
    AUTO(process_result_free) struct process_result listing = {0}, deleting = {0};
    AUTO(error_clear) struct error ignored = {0};
    kubectl_run(self, &listing, &ignored, "get", "jobs,pods", "--selector=" LABEL_JOB "=none",
                NULL);
    kubectl_run(self, &deleting, &ignored, "auth", "can-i", "delete", "jobs", NULL);
    const char *lack = client_said(&listing, "cannot list resource \"jobs\"") ? "list jobs"
                       : client_said(&listing, "(Forbidden)")                 ? "list pods"
                       : str_starts(strbuf_text(&deleting.out), "no")         ? "delete jobs"
                                                                              : NULL;
    if (!lack)
        return true;
    error_hint(err, "check the namespace, or ask for the role that snug needs; " SEE_MANIFEST);
    return error_set(err, "you have no permission to %s (%s)", lack, place);
}

static bool check_cluster(struct scheduler *self, const struct spec *spec, struct error *err)
{
    AUTO(pairs_free) struct pairs claims = {0};
    AUTO(str_free) char *place = kubectl_show_cluster(self->cluster);
    bool answers = true;
    kubernetes_volumes(spec, &claims);
    for (size_t i = 0; i < claims.count && answers; i++) {
        if (check_exists(self, "persistentvolumeclaim", claims.items[i].value, &answers))
            continue;
        error_hint(err, "'kubectl get pvc' lists the claims that --volume can name; " SEE_MANIFEST);
        return error_set(err, "there is no claim '%s' (%s)", claims.items[i].value, place);
    }
    AUTO(str_free)
    char *account = answers && spec->detach ? jobs_coordinator_account(self, spec) : NULL;
    if (account && !check_exists(self, "serviceaccount", account, &answers)) {
        error_hint(err, SEE_MANIFEST " for it; --submit-arg=--service-account=NAME names another");
        return error_set(err, "--detach needs the service account '%s' (%s)", account, place);
    }
    return !answers || check_permissions(self, place, err);
}

/* ---- The site, and the inside of a pod ---- */

static bool describe(struct scheduler *self, const struct spec *spec, struct site *site,
                     struct site_limits *limits, struct error *err)
{
    (void)spec;
    AUTO(json_free) struct json *nodes = NULL, *rules = NULL;
    AUTO(error_clear) struct error ignored = {0};
    limits->memory_enforcement = "cgroup";
    if (!kubectl_json(self, &nodes, err, "get", "nodes", NULL)) {
        if (kubectl_error_has(err, "(Forbidden)")) {
            error_write_what(err, "you have no permission to list the cluster's nodes");
            err->code = EACCES;
        }
        return false;
    }
    kubernetes_read_nodes(json_get(nodes, "items"), site);
    kubectl_json(self, &rules, &ignored, "get", "limitranges,resourcequotas", NULL);
    kubernetes_apply_limits(json_get(rules, "items"), site, limits);
    return true;
}

static bool enclosing(struct enclosing_job *job)
{
    const char *name = getenv(VARIABLE_JOB);
    if (!name || !*name)
        return false;
    if (parse_variable(VARIABLE_ARRAY) > 1)
        snprintf(job->id, sizeof job->id, "%s_%d", name, parse_variable(VARIABLE_INDEX));
    else
        snprintf(job->id, sizeof job->id, "%s", name);
    job->cluster = getenv(VARIABLE_CLUSTER);
    job->host = getenv(VARIABLE_NODE);
    job->cpus = parse_variable(VARIABLE_CPUS);
    return true;
}

static void suggest(struct strbuf *out, enum resource resource, const struct request *request,
                    int32_t nodes)
{
    (void)nodes;
    if (resource == RESOURCE_MEM)
        strbuf_printf(out, "memory: %lldMi", (long long)((request->mem_bytes + MIB - 1) / MIB));
    else
        strbuf_printf(out, "activeDeadlineSeconds: %lld", (long long)request->time_s);
}

static const struct variable_rule variables[] = {{"SNUG_POD_*", VARIABLE_DROP}, {0}};

const struct scheduler_ops kubernetes_ops = {
    .name = "kubernetes",
    .title = "Kubernetes",
    .job_title = "the pod",
    .queue_noun = "Kueue queue",
    .program = "kubectl",
    .check_commands = kubectl_check_config,
    .has_own_program = kubectl_is_staged,
    .locate = kubectl_locate,
    .cluster_of = kubectl_cluster_of,
    .is_same_cluster = kubectl_is_same_cluster,
    .show_cluster = kubectl_show_cluster,
    .check_cluster = check_cluster,
    .check_spec = kubernetes_check_spec,
    .check_visible = kubernetes_check_visible,
    .suggest = suggest,
    .join_id = join_id,
    .split_id = split_id,
    .read_typed_id = read_typed_id,
    .places_by_selector = true,
    .runs_images = true,
    .forgets_running_jobs = true,
    .keeps_waiting_jobs = true,
    .coordinator_is_one_job = true,
    .variables = variables,
    .advice = kubernetes_advice,
    .render = jobs_render,
    .submit = jobs_submit,
    .list = list,
    .recall = recall,
    .cancel = cancel,
    .renew = renew,
    .describe = describe,
    .index_variables = {VARIABLE_INDEX},
    .array_example = "an Indexed Job with the indexes 0-",
    .enclosing = enclosing,
};
