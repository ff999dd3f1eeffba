#include <signal.h>

#include "base/map.h"
#include "model/exit_status.h"
#include "scheduler/kubernetes/kubernetes.h"
#include "scheduler/parse.h"

#define ONE_JOB_QUOTA "limited: count/jobs.batch=1\n"

enum { MAX_INDEXES = 100000, SILENT_NODE_S = 120 };

const struct job_advice kubernetes_advice[] = {
    {"must specify", "the namespace's quota wants every pod to state its memory: give --mem"},
    {ONE_JOB_QUOTA,
     "have the quota raised: snug needs room for a Job and its lease, which is one too"},
    {"exceeded quota", "ask for less, or have the quota raised: 'kubectl describe quota' shows it"},
    {" usage per ", "ask for what the LimitRange allows: 'kubectl describe limitrange' shows it"},
    {"PodSecurity", "snug's pods meet the 'restricted' level: ask what this namespace adds to it"},
    {"service account", "create it, or name another with --submit-arg=--service-account=NAME"},
    {"persistentvolumeclaim \"", "'kubectl get pvc' lists the claims that --volume can name"},
    {"its image", "check --image; a private one needs --submit-arg=--pull-secret=NAME"},
    {"its container could not start",
     "a pod must find the run directory at the same path as this host: in --volume CLAIM:PATH, "
     "PATH is the claim's top folder here, and it must not be mounted noexec"},
    {"cannot list resource \"nodes\"", "describe the nodes in a site file, and give it as --site"},
    {" cannot ",
     "check --namespace and --context, or ask for the role that snug needs; " SEE_MANIFEST},
    {"namespaces \"", "check --namespace and --context"},
    {"Unauthorized", "log in to the cluster again, so that 'kubectl get jobs' works"},
    {0},
};

/* The first that matches counts. Where none does, a Job may have been made. */
static const struct {
    const char *fragment;
    enum submit_result result;
} refusals[] = {
    {"status unknown for quota", SUBMIT_DOWN},
    {"limited: count/jobs.batch=0", SUBMIT_REFUSED},
    {ONE_JOB_QUOTA, SUBMIT_REFUSED},
    {"exceeded quota", SUBMIT_FULL},
    {"(Forbidden)", SUBMIT_REFUSED},
    {"(NotFound)", SUBMIT_REFUSED},
    {"(BadRequest)", SUBMIT_REFUSED},
    {"Unauthorized", SUBMIT_REFUSED},
    {" is invalid", SUBMIT_REFUSED},
    {"denied the request", SUBMIT_REFUSED},
    {"does not exist", SUBMIT_REFUSED},
    {"(TooManyRequests)", SUBMIT_DOWN},
    {"was refused", SUBMIT_DOWN},
    {"connection refused", SUBMIT_DOWN},
    {"no such host", SUBMIT_DOWN},
    {"TLS handshake timeout", SUBMIT_DOWN},
};

/* Names are unique, so a Job that exists already is the one that an earlier try made. */
enum submit_result kubernetes_read_submission(int status, const char *out, const char *errors,
                                              char **id)
{
    static const char made[] = "job.batch/", exists[] = "jobs.batch \"";
    const char *name = strstr(out, made);
    if (name)
        name += strlen(made);
    else if (strstr(errors, "(AlreadyExists)") && (name = strstr(errors, exists)))
        name += strlen(exists);
    if (name) {
        *id = str_ndup(name, strcspn(name, "\" \n"));
        return SUBMIT_ACCEPTED;
    }
    for (size_t i = 0; status > 0 && i < ARRAY_LEN(refusals); i++)
        if (strstr(errors, refusals[i].fragment))
            return refusals[i].result;
    return SUBMIT_UNCERTAIN;
}

static bool has(const char *text, const char *fragment)
{
    return text && strstr(text, fragment);
}

static bool is_kind(const struct json *item, const char *kind)
{
    return str_equal(TEXT_OF(item, "kind"), kind);
}

/* Whether a list such as 0,2-5 has the index. */
static bool has_index(const char *list, int64_t index)
{
    for (char *end; list && *list; list = *end == ',' ? end + 1 : NULL) {
        int64_t from = strtoll(list, &end, 10),
                to = *end == '-' ? strtoll(end + 1, &end, 10) : from;
        if (index >= from && index <= to)
            return true;
    }
    return false;
}

static bool is_indexed(const struct json *job)
{
    return str_equal(TEXT_OF(job, "spec", "completionMode"), "Indexed");
}

/* A Job that is not indexed is one row, of its last pod. */
static size_t count_rows(const struct json *job)
{
    int64_t count = is_indexed(job) ? json_int(FIELD_OF(job, "spec", "completions"), 1) : 1;
    return (size_t)MIN(MAX(count, 1), MAX_INDEXES);
}

bool kubernetes_lacks_pods(const struct json *items)
{
    for (size_t i = 0; i < json_count(items); i++) {
        const struct json *job = json_at(items, i), *status = json_get(job, "status");
        int64_t left = (int64_t)count_rows(job) - json_int(json_get(status, "succeeded"), 0) -
                       json_int(json_get(status, "failed"), 0);
        if (is_kind(job, "Job") && !kubectl_finished_s(job) &&
            !json_is_true(FIELD_OF(job, "spec", "suspend")) &&
            json_int(json_get(status, "active"), 0) <
                MIN(left, json_int(FIELD_OF(job, "spec", "parallelism"), 1)))
            return true;
    }
    return false;
}

static void end_row(struct job_row *row, enum job_outcome outcome, const char *state,
                    const char *message)
{
    row->phase = JOB_ENDED;
    row->outcome = outcome;
    int length = message ? (int)strcspn(message, "\n") : 0;
    while (length && strchr(". ", message[length - 1]))
        length--;
    row->state =
        str_printf("%s%s%.*s", state ?: "Failed", length ? ": " : "", length, message ?: "");
}

/* ---- A pod that has not started ---- */

/* A registry that limits its rate gives the image later. */
static bool is_bad_image(const char *reason, const char *message)
{
    return str_equal(reason, "InvalidImageName") || str_equal(reason, "ErrImageNeverPull") ||
           (str_equal(reason, "ImagePullBackOff") && !has(message, "QPS") &&
            !has(message, "toomanyrequests") && !has(message, "Too Many Requests"));
}

static void read_unscheduled(struct job_row *row, const struct json *condition)
{
    const char *message = TEXT_OF(condition, "message") ?: TEXT_OF(condition, "reason") ?: "";
    const char *rest = strstr(message, ". no new claims") ?: strstr(message, ". preemption:");
    row->blocks_all = has(message, "persistentvolumeclaim \"") && has(message, "not found");
    row->reason = str_printf(
        "%s%.*s", row->blocks_all ? "" : "no node has room for it until one is freed or added: ",
        (int)(rest ? (size_t)(rest - message) : strlen(message)), message);
}

static void read_waiting(struct job_row *row, const struct json *pod, const struct json *waiting)
{
    const struct json *unscheduled = kubectl_condition(pod, "PodScheduled", "False");
    const char *reason = TEXT_OF(waiting, "reason"), *message = TEXT_OF(waiting, "message");
    row->phase = JOB_PENDING;
    row->state = str_dup("Pending");
    row->may_have_begun = row->host != NULL;
    if (unscheduled) {
        read_unscheduled(row, unscheduled);
    } else if (has(reason, "Image")) {
        row->blocks_all = is_bad_image(reason, message);
        row->lacks_image = !has(message, "QPS"); /* which is only the node's own pace */
        row->reason = str_printf("its image cannot be pulled: %s", message ?: reason);
    } else if (has(reason, "Error")) {
        row->blocks_all = str_equal(reason, "CreateContainerConfigError");
        row->reason = str_printf("%s: %s", reason, message ?: "");
    } else if (row->host) {
        row->reason = str_dup("its node is mounting the volumes and pulling the image");
    }
}

/* ---- A pod that has ---- */

static void read_exit(struct job_row *row, const struct json *ended)
{
    int64_t code = json_int(json_get(ended, "exitCode"), -1);
    int64_t from_s = kubectl_time_s(TEXT_OF(ended, "startedAt")),
            to_s = kubectl_time_s(TEXT_OF(ended, "finishedAt"));
    bool signalled = code > EXIT_SIGNAL_BASE && code < EXIT_SIGNAL_BASE + NSIG;
    row->exit_code = signalled ? -1 : (int)code;
    row->signal = signalled ? (int)code - EXIT_SIGNAL_BASE : 0;
    row->usage.elapsed_s = from_s > 0 && to_s >= from_s ? (float)(to_s - from_s) : -1;
    row->messages = str_dup(TEXT_OF(ended, "message"));
}

static bool is_node_loss(const char *reason)
{
    return str_equal(reason, "DeletionByTaintManager") || str_equal(reason, "DeletionByPodGC") ||
           str_equal(reason, "NodeLost");
}

/* Something outside the container ended it. This comes first, since a container keeps the reason
 * OOMKilled from any earlier kill of one of its processes. */
static bool read_disruption(struct job_row *row, const struct json *pod)
{
    const struct json *target = kubectl_condition(pod, "DisruptionTarget", "True");
    const char *reason = TEXT_OF(pod, "status", "reason") ?: TEXT_OF(target, "reason");
    const char *message = TEXT_OF(pod, "status", "message") ?: TEXT_OF(target, "message");
    bool is_evicted = str_equal(reason, "Evicted"), has_run = row->usage.elapsed_s >= 0;
    row->may_still_run = is_node_loss(TEXT_OF(target, "reason")) || is_node_loss(reason);
    if (row->may_still_run)
        end_row(row, JOB_NODE_FAILED, reason, NULL);
    else if (is_evicted && (has(message, "ephemeral") || has(message, "EmptyDir")))
        end_row(row, JOB_OUT_OF_STORAGE, reason, message);
    else if (str_equal(reason, "DeadlineExceeded"))
        end_row(row, has_run ? JOB_TIMEOUT : JOB_NEVER_STARTED, reason, NULL);
    else if (is_evicted || target)
        end_row(row, JOB_PREEMPTED, reason, message);
    else if (reason) /* the node turned it away */
        end_row(row, has_run ? JOB_PREEMPTED : JOB_NEVER_STARTED, reason, message);
    else if (TEXT_OF(pod, "metadata", "deletionTimestamp"))
        end_row(row, JOB_PREEMPTED, "its pod was deleted", NULL);
    return row->phase == JOB_ENDED;
}

/* The runtime sometimes loses OOMKilled. Nothing else kills an agent with no word on why. */
static void read_ended(struct job_row *row, const struct json *pod, const struct json *ended)
{
    const char *reason = TEXT_OF(ended, "reason");
    bool is_ours = str_equal(TEXT_OF(pod, "metadata", "labels", LABEL_OWNER), "snug");
    read_exit(row, ended);
    if (read_disruption(row, pod))
        return;
    if (has(reason, "Unknown")) {
        end_row(row, JOB_NODE_FAILED, reason, NULL);
    } else if (str_equal(reason, "OOMKilled") || (is_ours && row->signal == SIGKILL)) {
        end_row(row, JOB_OOM, str_equal(reason, "OOMKilled") ? reason : "killed", NULL);
    } else if (str_equal(reason, "StartError") || has(reason, "CannotRun") ||
               (is_ours && has(row->messages, "exec ") && row->exit_code > 0)) {
        end_row(row, JOB_NEVER_STARTED, reason, NULL);
        row->blocks_all = true;
        row->reason = str_printf("its container could not start: %s", row->messages ?: "");
    } else {
        bool fine = row->exit_code == 0;
        end_row(row, fine ? JOB_COMPLETED : JOB_FAILED, reason, NULL);
    }
}

/* On a node that is cut off, a pod stays Running, and may really go on. */
static void read_running(struct job_row *row, const struct json *pod, int64_t now_s)
{
    const char *reason = TEXT_OF(kubectl_condition(pod, "DisruptionTarget", "True"), "reason");
    int64_t deleted_s = kubectl_time_s(TEXT_OF(pod, "metadata", "deletionTimestamp"));
    row->may_still_run = is_node_loss(reason) || (deleted_s && now_s > deleted_s + SILENT_NODE_S);
    if (row->may_still_run) {
        end_row(row, JOB_NODE_FAILED, reason ?: "its node does not answer", NULL);
        return;
    }
    row->phase = JOB_ACTIVE;
    row->state = str_dup("Running");
}

/* Of its first container. The statuses are in another order, in which a sidecar may come first. */
static const struct json *find_status(const struct json *pod)
{
    const char *name = TEXT_OF(json_at(FIELD_OF(pod, "spec", "containers"), 0), "name");
    const struct json *statuses = FIELD_OF(pod, "status", "containerStatuses");
    size_t i = json_count(statuses);
    while (i > 1 && !str_equal(TEXT_OF(json_at(statuses, i - 1), "name"), name))
        i--;
    return i ? json_at(statuses, i - 1) : NULL;
}

static bool has_ended(const struct json *pod)
{
    const char *phase = TEXT_OF(pod, "status", "phase");
    return str_equal(phase, "Succeeded") || str_equal(phase, "Failed");
}

static void read_pod(struct job_row *row, const struct json *pod, int64_t now_s)
{
    const char *phase = TEXT_OF(pod, "status", "phase");
    const struct json *status = find_status(pod), *state = json_get(status, "state");
    const char *image = TEXT_OF(status, "imageID") ?: "", *scheme = strstr(image, "://");
    row->image_id = str_dup(scheme ? scheme + strlen("://") : *image ? image : NULL);
    row->host = str_dup(TEXT_OF(pod, "spec", "nodeName"));
    if (has_ended(pod))
        read_ended(row, pod, json_get(state, "terminated"));
    else if (str_equal(phase, "Pending") && !kubectl_condition(pod, "DisruptionTarget", "True"))
        read_waiting(row, pod, json_get(state, "waiting"));
    else
        read_running(row, pod, now_s);
}

/* ---- An index with no pod ---- */

/* The Job's latest complaint that it cannot make a pod, without the pod's random name. */
static const char *find_complaint(const struct json *job, const struct json *events)
{
    const char *message = NULL;
    int64_t latest_s = -1;
    for (size_t i = 0; i < json_count(events); i++) {
        const struct json *event = json_at(events, i);
        int64_t at_s = kubectl_time_s(TEXT_OF(event, "lastTimestamp"));
        if (at_s < latest_s ||
            !str_equal(TEXT_OF(event, "involvedObject", "uid"), TEXT_OF(job, "metadata", "uid")))
            continue;
        latest_s = at_s;
        message = TEXT_OF(event, "message");
    }
    static const char lead[] = "is forbidden: ";
    return has(message, lead) ? strstr(message, lead) + strlen(lead) : message;
}

/* Whether one pod alone is over the quota, as in "requested: cpu=2, used: cpu=0, limited: cpu=1".
 */
static bool outgrows_quota(const char *message)
{
    const char *asked = strstr(message, "requested: "), *most = strstr(message, "limited: ");
    if (!asked || !most)
        return false;
    AUTO(strvec_free) struct strvec amounts = {0};
    AUTO(str_free) char *list = str_dup(asked + strlen("requested: "));
    list[strcspn(list, " ")] = '\0';
    strvec_split(&amounts, list, ',');
    for (size_t i = 0; i < amounts.count; i++) {
        char *amount = strchr(amounts.items[i], '=');
        if (!amount)
            continue;
        *amount++ = '\0';
        const char *at = list_value(most + strlen("limited: "), amounts.items[i]);
        AUTO(str_free) char *limit = at ? str_ndup(at, strcspn(at, ", ")) : NULL;
        if (limit && kubectl_quantity(amount) > kubectl_quantity(limit))
            return true;
    }
    return false;
}

static void read_complaint(struct job_row *row, const char *message)
{
    bool of_quota = has(message, "exceeded quota");
    row->reason = str_dup(message);
    if (of_quota ? outgrows_quota(message) : has(message, " usage per "))
        row->phase = JOB_STUCK;
    else
        row->blocks_all = has(message, "must specify") || has(message, "PodSecurity") ||
                          has(message, "service account") || has(message, "PriorityClass") ||
                          has(message, " is invalid") || has(message, "denied the request");
}

/* A pod that was deleted, evicted or preempted is gone within seconds, and its reason with it. */
static void read_podless(struct job_row *row, const struct json *job, size_t index,
                         const char *complaint)
{
    const struct json *status = json_get(job, "status");
    const struct json *failure =
        kubectl_condition(job, "Failed", "True") ?: kubectl_condition(job, "FailureTarget", "True");
    if (kubectl_condition(job, "Complete", "True") ||
        has_index(TEXT_OF(status, "completedIndexes"), (int64_t)index)) {
        end_row(row, JOB_COMPLETED, "Completed", NULL);
        row->exit_code = 0;
    } else if (failure || has_index(TEXT_OF(status, "failedIndexes"), (int64_t)index)) {
        bool is_late = str_equal(TEXT_OF(failure, "reason"), "DeadlineExceeded");
        end_row(row, is_late ? JOB_TIMEOUT : JOB_PREEMPTED,
                is_late ? "DeadlineExceeded" : "its pod was deleted or evicted", NULL);
        row->may_still_run = true;
    } else {
        row->phase = JOB_PENDING;
        row->state = str_dup("Pending");
        if (json_is_true(FIELD_OF(job, "spec", "suspend")))
            row->reason = str_dup("it is suspended, as Kueue keeps a Job until its turn");
        else if (complaint)
            read_complaint(row, complaint);
    }
}

/* ---- A Job ---- */

static int64_t read_amount(const struct json *resources, const char *name)
{
    const char *text = TEXT_OF(resources, "limits", name) ?: TEXT_OF(resources, "requests", name);
    return (int64_t)MAX(kubectl_quantity(text), 0);
}

static struct request read_request(const struct json *job)
{
    const struct json *pod = FIELD_OF(job, "spec", "template", "spec");
    const struct json *resources = json_get(json_at(json_get(pod, "containers"), 0), "resources");
    int64_t deadline_s = json_int(FIELD_OF(job, "spec", "activeDeadlineSeconds"), 0);
    int64_t cpus = read_amount(resources, "cpu"), gpus = read_amount(resources, NVIDIA_GPU);
    return (struct request){.mem_bytes = read_amount(resources, "memory"),
                            .cpus = (int32_t)MIN(cpus, INT32_MAX),
                            .gpus = (int32_t)MIN(gpus, INT32_MAX),
                            .time_s = json_int(json_get(pod, "activeDeadlineSeconds"), deadline_s)};
}

struct pod_index {
    struct strvec keys;
    struct map positions; /* "JOB INDEX" to the position of the latest such pod */
};

static void pod_index_free(struct pod_index *index)
{
    strvec_free(&index->keys);
    map_free(&index->positions);
}

static int by_age(const void *left, const void *right, void *pods)
{
    int64_t a = kubectl_time_s(
                TEXT_OF(json_at(pods, *(const uint32_t *)left), "metadata", "creationTimestamp")),
            b = kubectl_time_s(
                TEXT_OF(json_at(pods, *(const uint32_t *)right), "metadata", "creationTimestamp"));
    return (a < b) - (a > b);
}

static void index_pods(struct pod_index *index, const struct json *pods)
{
    size_t count = json_count(pods);
    AUTO(ptr_free) uint32_t *order = xcalloc(count + 1, sizeof *order);
    for (uint32_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, by_age, (void *)pods);
    for (size_t i = 0; i < count; i++) {
        const struct json *pod = json_at(pods, order[i]), *about = json_get(pod, "metadata");
        const char *job = TEXT_OF(about, "labels", "batch.kubernetes.io/job-name");
        if (!job || !is_kind(pod, "Pod"))
            continue;
        strvec_take(&index->keys, str_printf("%s %s", job,
                                             TEXT_OF(about, "annotations",
                                                     "batch.kubernetes.io/job-completion-index")
                                                 ?: "0"));
        map_add(&index->positions, index->keys.items[index->keys.count - 1], order[i]);
    }
}

/* snug's own Job keeps its indexes even when all but one were taken off its end. */
static bool is_array(const struct json *job)
{
    const char *count = TEXT_OF(job, "metadata", "annotations", ANNOTATION_COUNT);
    return (count ? parse_number(count) : (int64_t)count_rows(job)) > 1;
}

/* A Job that is suspended deletes its pods, and will make them again however they ended. */
static bool was_put_back(const struct json *job, const struct json *pod)
{
    return json_is_true(FIELD_OF(job, "spec", "suspend")) &&
           TEXT_OF(pod, "metadata", "deletionTimestamp") && has_ended(pod);
}

static void read_job(const struct kubernetes_objects *objects, const struct pod_index *pods,
                     const struct json *job, struct job_rows *rows)
{
    const char *id = TEXT_OF(job, "metadata", "name");
    const char *complaint = find_complaint(job, objects->events);
    struct request request = read_request(job);
    for (size_t i = 0; id && i < count_rows(job); i++) {
        AUTO(str_free) char *key = str_printf("%s %zu", id, i);
        uint32_t found = map_get(&pods->positions, key);
        struct job_row *row = job_rows_add(rows);
        row->id = str_dup(id);
        row->name = str_dup(TEXT_OF(job, "metadata", "annotations", ANNOTATION_NAME) ?: id);
        row->index = is_array(job) ? (int32_t)i : NO_INDEX;
        row->request = request;
        row->nodes = 1;
        row->lease = str_dup(lease_of(job));
        const struct json *pod = found == MAP_MISSING ? NULL : json_at(objects->pods, found);
        if (!pod || was_put_back(job, pod))
            read_podless(row, job, i, complaint);
        else
            read_pod(row, pod, objects->now_s);
    }
}

void kubernetes_read_jobs(const struct kubernetes_objects *objects, struct job_rows *rows)
{
    AUTO(pod_index_free) struct pod_index pods = {0};
    index_pods(&pods, objects->pods);
    for (size_t i = 0; i < json_count(objects->jobs); i++)
        if (is_kind(json_at(objects->jobs, i), "Job") && !lease_is_one(json_at(objects->jobs, i)))
            read_job(objects, &pods, json_at(objects->jobs, i), rows);
    lease_note_renewals(objects->jobs, objects->now_s, rows);
}
