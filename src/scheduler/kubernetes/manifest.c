#include <ctype.h>
#include <sys/utsname.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/emit.h"
#include "os/file.h"
#include "scheduler/entry.h"
#include "scheduler/kubernetes/kubernetes.h"
#include "scheduler/parse.h"

#define SCRATCH_PATH "/snug-tmp"
/* Its request. It mostly waits, and with a whole core could keep the pod that it waits for from
 * fitting. */
#define COORDINATOR_CPU "250m"

enum {
    MAX_NAME = 57,         /* a pod's host name is NAME-INDEX, and at most 63 long */
    NAME_TAIL = 30,        /* what makes a name unique is at its end */
    PULL_S = 900,          /* a pod's deadline includes pulling its image */
    NODE_MILLICORES = 950, /* the most that is left to a node's own pods, */
    NODE_BYTES = 1 << 30,  /* and of its memory */
    KEEP_FINISHED_S = 4 * 3600,
    BEST_WEIGHT = 100,
    ONE_LINE = 84, /* the longest list or object that is shown on one */
};

char *kubernetes_job_name(const char *name)
{
    struct strbuf out = {0};
    size_t length = strlen(name);
    for (size_t i = 0; i < length; i++) {
        if (i >= MAX_NAME - NAME_TAIL && i + NAME_TAIL < length)
            continue;
        if (isalnum((unsigned char)name[i]))
            strbuf_putc(&out, (char)tolower((unsigned char)name[i]));
        else if (out.length)
            strbuf_putc(&out, '-');
    }
    return strbuf_take(&out);
}

/* Each shard has its own, so that no coordinator deletes a lease that another is about to use. */
char *kubernetes_lease_name(const struct spec *spec)
{
    AUTO(str_free) char *dir = path_absolute(spec->dir);
    AUTO(str_free)
    char *key = str_printf("%u %u/%u %s/%s", getuid(), spec->shard.index, spec->shard.count, dir,
                           spec->name ?: "");
    AUTO(str_free)
    char *name = str_printf("%s.snug.lease.%08x", spec->name ?: "", XXH32(key, strlen(key), 0));
    return kubernetes_job_name(name);
}

const char *kubernetes_architecture(void)
{
    static struct utsname host;
    uname(&host);
    return str_equal(host.machine, "x86_64")    ? "amd64"
           : str_equal(host.machine, "aarch64") ? "arm64"
                                                : host.machine;
}

static void add_text(struct strbuf *out, const char *key, const char *text)
{
    if (text)
        emit_utf8(out, key, text, strlen(text));
}

static void add_number_text(struct strbuf *out, const char *key, int64_t number)
{
    AUTO(str_free) char *text = str_printf("%lld", (long long)number);
    add_text(out, key, text);
}

/* For a command or a variable, where Kubernetes rewrites $(NAME) and $$. */
static void add_verbatim(struct strbuf *out, const char *key, const char *text)
{
    AUTO(strvec_free) struct strvec parts = {0};
    strvec_split(&parts, text, '$');
    AUTO(str_free) char *doubled = strvec_join(&parts, "$$");
    add_text(out, key, doubled);
}

static void add_labels(struct strbuf *out, const char *name, const char *queue, bool is_lease)
{
    emit_object(out, "labels");
    add_text(out, LABEL_OWNER, "snug");
    add_number_text(out, LABEL_USER, getuid());
    add_text(out, LABEL_JOB, name);
    add_text(out, LABEL_LEASE, is_lease ? "true" : NULL);
    add_text(out, LABEL_QUEUE, queue);
    emit_object_end(out);
}

static void add_variable(struct strbuf *out, const char *name, char *owned)
{
    emit_object(out, NULL);
    add_text(out, "name", name);
    add_verbatim(out, "value", owned);
    emit_object_end(out);
    free(owned);
}

static void add_environment(struct strbuf *out, const struct job_spec *job, const char *name)
{
    struct request request = job_spec_request(job);
    emit_list(out, "env");
    add_variable(out, VARIABLE_JOB, str_dup(name));
    add_variable(out, VARIABLE_ARRAY, str_printf("%u", job->count));
    add_variable(out, VARIABLE_CLUSTER, kubectl_cluster_of(job->spec));
    add_variable(out, VARIABLE_CPUS, str_printf("%lld", (long long)request_node_cpus(&request)));
    add_variable(out, "TMPDIR", str_dup(SCRATCH_PATH));
    emit_raw(out, NULL,
             "{\"name\":\"" VARIABLE_NODE
             "\",\"valueFrom\":{\"fieldRef\":{\"fieldPath\":\"spec.nodeName\"}}}");
    emit_list_end(out);
}

/* A tier's gpu_type may name another resource, such as amd.com/gpu or a MIG slice. */
static const char *gpu_resource(const struct tier *tier)
{
    return tier->gpu_type && strchr(tier->gpu_type, '/') ? tier->gpu_type : NVIDIA_GPU;
}

/* Memory is in bytes, since a unit is easily misread: 100M is decimal, and 100m a tenth of one.
 * A pod that requests all of a node never fits beside the node's own small pods, so with
 * `leaves_room` it requests a little less. Its limits are whole. */
static void add_amounts(struct strbuf *out, const char *key, const struct job_spec *job,
                        bool leaves_room)
{
    const struct tier *tier = job->placement->tiers[0];
    struct request request = job_spec_request(job);
    int64_t cpus = request_node_cpus(&request), bytes = request.mem_bytes;
    AUTO(str_free) char *nearly = str_printf("%lldm", (long long)cpus * 1000 - NODE_MILLICORES);
    if (leaves_room && bytes <= tier->mem_bytes)
        bytes = MIN(bytes, tier->mem_bytes - MIN(tier->mem_bytes / 8, NODE_BYTES));
    emit_object(out, key);
    if (leaves_room && job->is_coordinator)
        add_text(out, "cpu", COORDINATOR_CPU);
    else if (leaves_room && cpus > 1 && cpus == tier->cpus)
        add_text(out, "cpu", nearly);
    else
        add_number_text(out, "cpu", cpus);
    if (bytes)
        add_number_text(out, "memory", bytes);
    if (request.gpus)
        add_number_text(out, gpu_resource(tier), request.gpus);
    add_text(out, "ephemeral-storage", kubernetes_submit_arg(job->spec, "ephemeral-storage"));
    emit_object_end(out);
}

/* A claim that is mounted at several paths is one volume, numbered by the first of them. */
static size_t volume_number(const struct pairs *claims, size_t which)
{
    size_t first = 0;
    while (!str_equal(claims->items[first].value, claims->items[which].value))
        first++;
    return first;
}

static void add_volume_name(struct strbuf *out, size_t number)
{
    AUTO(str_free) char *name = str_printf("claim-%zu", number);
    add_text(out, "name", name);
}

static void add_mounts(struct strbuf *out, const struct pairs *claims)
{
    emit_list(out, "volumeMounts");
    for (size_t i = 0; i < claims->count; i++) {
        emit_object(out, NULL);
        add_volume_name(out, volume_number(claims, i));
        add_text(out, "mountPath", claims->items[i].name);
        emit_object_end(out);
    }
    emit_raw(out, NULL, "{\"name\":\"scratch\",\"mountPath\":\"" SCRATCH_PATH "\"}");
    emit_raw(out, NULL, "{\"name\":\"shm\",\"mountPath\":\"/dev/shm\"}");
    emit_list_end(out);
}

/* An image may have no /tmp, and a container's own /dev/shm holds only 64 MiB. */
static void add_volumes(struct strbuf *out, const struct pairs *claims)
{
    emit_list(out, "volumes");
    for (size_t i = 0; i < claims->count; i++) {
        if (volume_number(claims, i) != i)
            continue;
        emit_object(out, NULL);
        add_volume_name(out, i);
        emit_object(out, "persistentVolumeClaim");
        add_text(out, "claimName", claims->items[i].value);
        emit_object_end(out);
        emit_object_end(out);
    }
    emit_raw(out, NULL, "{\"name\":\"scratch\",\"emptyDir\":{}}");
    emit_raw(out, NULL, "{\"name\":\"shm\",\"emptyDir\":{\"medium\":\"Memory\"}}");
    emit_list_end(out);
}

/* It has no workingDir, which the runtime would create, as root, where it is missing. */
static void add_container(struct strbuf *out, const struct job_spec *job, const char *name,
                          const struct pairs *claims)
{
    AUTO(strvec_free) struct strvec command = {0};
    entry_add_command(&command, job);
    emit_object(out, NULL);
    add_text(out, "name", "snug");
    add_text(out, "image", job->image ?: job->spec->image ?: "");
    if (job->image)
        add_text(out, "imagePullPolicy", job->asks_registry ? "Always" : "IfNotPresent");
    emit_list(out, "command");
    for (size_t i = 0; i < command.count; i++)
        add_verbatim(out, NULL, command.items[i]);
    emit_list_end(out);
    add_environment(out, job, name);
    emit_object(out, "resources");
    add_amounts(out, "requests", job, true);
    add_amounts(out, "limits", job, false);
    emit_object_end(out);
    add_mounts(out, claims);
    add_text(out, "terminationMessagePolicy", "FallbackToLogsOnError");
    emit_raw(out, "securityContext",
             "{\"allowPrivilegeEscalation\":false,\"capabilities\":{\"drop\":[\"ALL\"]}}");
    emit_object_end(out);
}

/* There is no fsGroup, which would change the group of every file on the volume. */
static void add_user(struct strbuf *out)
{
    int count = MAX(getgroups(0, NULL), 0);
    AUTO(ptr_free) gid_t *groups = xcalloc((size_t)count + 1, sizeof *groups);
    count = getgroups(count, groups);
    emit_object(out, "securityContext");
    emit_bool(out, "runAsNonRoot", true);
    emit_int(out, "runAsUser", geteuid());
    emit_int(out, "runAsGroup", getegid());
    emit_list(out, "supplementalGroups");
    for (int i = 0; i < count; i++)
        if (groups[i] <= INT32_MAX)
            emit_int(out, NULL, groups[i]);
    emit_list_end(out);
    emit_raw(out, "seccompProfile", "{\"type\":\"RuntimeDefault\"}");
    emit_object_end(out);
}

static void add_match(struct strbuf *out, const char *key, const char *test, const char *value)
{
    emit_object(out, NULL);
    add_text(out, "key", key);
    add_text(out, "operator", test);
    emit_list(out, "values");
    add_text(out, NULL, value);
    emit_list_end(out);
    emit_object_end(out);
}

/* The nodes of a tier that can run our binary; with `node`, that one alone. */
static void add_term(struct strbuf *out, const char *key, const struct tier *tier, const char *node)
{
    emit_object(out, key);
    emit_list(out, "matchExpressions");
    add_match(out, "kubernetes.io/os", "In", "linux");
    add_match(out, "kubernetes.io/arch", "In", kubernetes_architecture());
    for (size_t i = 0; i < tier->selector.count; i++)
        add_match(out, tier->selector.items[i].name, "In", tier->selector.items[i].value);
    emit_list_end(out);
    if (node) {
        emit_list(out, "matchFields");
        add_match(out, "metadata.name", "In", node);
        emit_list_end(out);
    }
    emit_object_end(out);
}

static void add_required(struct strbuf *out, const struct placement *place)
{
    emit_object(out, "requiredDuringSchedulingIgnoredDuringExecution");
    emit_list(out, "nodeSelectorTerms");
    for (size_t i = 0; i < place->tier_count; i++) {
        AUTO(strvec_free) struct strvec nodes = {0};
        hostlist_expand(place->tiers[i]->nodes ?: "", &nodes);
        for (size_t k = 0; k < MAX(nodes.count, 1); k++)
            add_term(out, NULL, place->tiers[i], nodes.count ? nodes.items[k] : NULL);
    }
    emit_list_end(out);
    emit_object_end(out);
}

/* Left alone, the scheduler takes the emptiest node, which is usually the largest. */
static void add_preferred(struct strbuf *out, const struct placement *place)
{
    emit_list(out, "preferredDuringSchedulingIgnoredDuringExecution");
    for (size_t i = 0; i + 1 < place->tier_count; i++) {
        emit_object(out, NULL);
        emit_int(out, "weight", MAX(BEST_WEIGHT / (int64_t)(2 + 2 * i), 1));
        add_term(out, "preference", place->tiers[i], NULL);
        emit_object_end(out);
    }
    if (place->exclude.count) {
        emit_object(out, NULL);
        emit_int(out, "weight", BEST_WEIGHT);
        emit_object(out, "preference");
        emit_list(out, "matchFields");
        for (size_t i = 0; i < place->exclude.count; i++)
            add_match(out, "metadata.name", "NotIn", place->exclude.items[i]);
        emit_list_end(out);
        emit_object_end(out);
        emit_object_end(out);
    }
    emit_list_end(out);
}

static void add_once(struct strvec *list, const char *text)
{
    if (!strvec_has(list, text))
        strvec_push(list, text);
}

static void add_placement(struct strbuf *out, const struct placement *place)
{
    AUTO(strvec_free) struct strvec taints = {0};
    emit_object(out, "affinity");
    emit_object(out, "nodeAffinity");
    add_required(out, place);
    add_preferred(out, place);
    emit_object_end(out);
    emit_object_end(out);
    for (size_t i = 0; i < place->tier_count; i++) {
        const struct tier *tier = place->tiers[i];
        if (tier->gpus)
            add_once(&taints, str_starts(gpu_resource(tier), "nvidia.com/") ? NVIDIA_GPU
                                                                            : gpu_resource(tier));
        for (size_t k = 0; k < tier->tolerations.count; k++)
            add_once(&taints, tier->tolerations.items[k]);
    }
    emit_list(out, "tolerations");
    for (size_t i = 0; i < taints.count; i++) {
        emit_object(out, NULL);
        add_text(out, "key", taints.items[i]);
        add_text(out, "operator", "Exists");
        emit_object_end(out);
    }
    emit_list_end(out);
}

int64_t kubernetes_pod_life_s(const struct job_spec *job)
{
    int64_t time_s = job_spec_request(job).time_s;
    return time_s ? MIN(time_s + PULL_S, INT32_MAX) : 0;
}

static void add_pod(struct strbuf *out, const struct job_spec *job, const char *name,
                    const char *account)
{
    int64_t life_s = kubernetes_pod_life_s(job);
    AUTO(pairs_free) struct pairs claims = {0};
    const char *secret = kubernetes_submit_arg(job->spec, "pull-secret");
    kubernetes_volumes(job->spec, &claims);
    emit_object(out, "metadata");
    add_labels(out, name, NULL, false);
    emit_raw(out, "annotations", /* an autoscaler must not end tasks to empty a node */
             "{\"cluster-autoscaler.kubernetes.io/safe-to-evict\":\"false\","
             "\"karpenter.sh/do-not-disrupt\":\"true\"}");
    emit_object_end(out);
    emit_object(out, "spec");
    add_text(out, "restartPolicy", "Never");
    if (life_s)
        emit_int(out, "activeDeadlineSeconds", life_s);
    add_text(out, "serviceAccountName",
             account ?: kubernetes_submit_arg(job->spec, "service-account"));
    emit_bool(out, "automountServiceAccountToken", account != NULL);
    emit_bool(out, "enableServiceLinks", false);
    add_text(out, "priorityClassName", kubernetes_submit_arg(job->spec, "priority-class"));
    if (secret) {
        emit_list(out, "imagePullSecrets");
        emit_object(out, NULL);
        add_text(out, "name", secret);
        emit_object_end(out);
        emit_list_end(out);
    }
    add_user(out);
    add_placement(out, job->placement);
    emit_list(out, "containers");
    add_container(out, job, name, &claims);
    emit_list_end(out);
    add_volumes(out, &claims);
    emit_object_end(out);
}

/* Leaves its metadata open. */
static void begin_job(struct strbuf *out, const struct job_spec *job, const char *name,
                      bool is_lease)
{
    emit_object(out, NULL);
    add_text(out, "apiVersion", "batch/v1");
    add_text(out, "kind", "Job");
    emit_object(out, "metadata");
    add_text(out, "name", name);
    add_labels(out, name, job->placement->partition, is_lease);
}

/* Closes its spec too. */
static void end_job(struct strbuf *out, const struct job_spec *job, const char *name,
                    const char *account)
{
    emit_object(out, "template");
    add_pod(out, job, name, account);
    emit_object_end(out);
    emit_object_end(out);
    emit_object_end(out);
    strbuf_putc(out, '\n');
}

/* The lease is not marked as the controller, or Kueue would admit the Job as a part of it. */
static void add_owner(struct strbuf *out, const struct job_spec *job, const char *uid)
{
    AUTO(str_free) char *name = kubernetes_lease_name(job->spec);
    emit_list(out, "ownerReferences");
    emit_object(out, NULL);
    add_text(out, "apiVersion", "batch/v1");
    add_text(out, "kind", "Job");
    add_text(out, "name", name);
    add_text(out, "uid", uid);
    emit_object_end(out);
    emit_list_end(out);
}

/* Kubernetes retries nothing, and one pod's failure leaves the others alone. */
void kubernetes_write_job(struct strbuf *out, const struct job_spec *job, const char *account,
                          const char *lease_uid)
{
    AUTO(str_free) char *name = kubernetes_job_name(job->name);
    uint32_t at_once = job->throttle ? MIN(job->throttle, job->count) : job->count;
    begin_job(out, job, name, false);
    if (lease_uid)
        add_owner(out, job, lease_uid);
    emit_object(out, "annotations");
    add_text(out, ANNOTATION_NAME, job->name);
    add_number_text(out, ANNOTATION_COUNT, job->count);
    emit_object_end(out);
    emit_object_end(out);
    emit_object(out, "spec");
    add_text(out, "completionMode", "Indexed");
    emit_int(out, "completions", job->count);
    emit_int(out, "parallelism", at_once);
    emit_int(out, "backoffLimitPerIndex", 0);
    add_text(out, "podReplacementPolicy", "Failed");
    emit_int(out, "ttlSecondsAfterFinished", KEEP_FINISHED_S);
    end_job(out, job, name, account);
}

/* It has the queue and the pod of the Job that it is made for, so that a policy which admits that
 * admits this. It completes even while Kueue keeps it suspended. */
void kubernetes_write_lease(struct strbuf *out, const struct job_spec *job)
{
    AUTO(str_free) char *name = kubernetes_lease_name(job->spec);
    begin_job(out, job, name, true);
    emit_object_end(out);
    emit_object(out, "spec");
    emit_int(out, "completions", 0);
    emit_int(out, "parallelism", 0);
    emit_int(out, "ttlSecondsAfterFinished", lease_ttl_s(NULL, kubernetes_pod_life_s(job), 0));
    end_job(out, job, name, NULL);
}

/* Where the string, list or object at `text` ends. */
static const char *skip_value(const char *text)
{
    int depth = 0;
    bool quoted = false;
    do {
        if (quoted && *text == '\\')
            text++;
        else if (*text == '"')
            quoted = !quoted;
        else if (!quoted)
            depth += (*text == '{' || *text == '[') - (*text == '}' || *text == ']');
        text++;
    } while (quoted || depth);
    return text;
}

void kubernetes_indent(struct strbuf *out, const char *json)
{
    for (int indent = 0; *json;) {
        bool opens = *json == '{' || *json == '[';
        size_t length = opens || *json == '"' ? (size_t)(skip_value(json) - json) : 1;
        bool splits = opens && length > ONE_LINE;
        if (*json == '}' || *json == ']')
            strbuf_printf(out, "\n%*s", indent -= 2, "");
        strbuf_add(out, json, splits ? 1 : length);
        if (splits || *json == ',')
            strbuf_printf(out, "\n%*s", indent += splits ? 2 : 0, "");
        else if (*json == ':')
            strbuf_putc(out, ' ');
        json += splits ? 1 : length;
    }
}
