#include <math.h>
#include <time.h>
#include <unistd.h>

#include "os/file.h"
#include "scheduler/client.h"
#include "scheduler/entry.h"
#include "scheduler/kubernetes/kubernetes.h"

#define POD_NAMESPACE_FILE "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

enum { MAX_NAME_BYTES = 4096 };

char *kubectl_cluster_of(const struct spec *spec)
{
    return str_printf("%s@%s", spec->namespace ?: "", spec->context ?: "");
}

static const char *context_of(const char *cluster)
{
    const char *at = strchr(cluster, '@');
    return at ? at + 1 : "";
}

/* From inside a pod, the cluster is reached by no context. */
bool kubectl_is_same_cluster(const char *a, const char *b)
{
    return strncmp(a, b, strcspn(a, "@") + 1) == 0 &&
           (str_equal(context_of(a), context_of(b)) || !*context_of(a) || !*context_of(b));
}

char *kubectl_show_cluster(const char *cluster)
{
    if (!strcspn(cluster, "@"))
        return str_dup("in the current namespace");
    return str_printf("--namespace %.*s%s%s", (int)strcspn(cluster, "@"), cluster,
                      *context_of(cluster) ? " --context " : "", context_of(cluster));
}

bool kubectl_is_staged(void)
{
    AUTO(strvec_free) struct strvec argv = {0};
    return entry_add_helper(&argv, "kubectl");
}

/* In a pod with no kubeconfig, kubectl acts as the pod's service account, and knows no context. */
static bool uses_service_account(void)
{
    AUTO(str_free) char *config = str_printf("%s/.kube/config", getenv("HOME") ?: "");
    return getenv("KUBERNETES_SERVICE_HOST") && !getenv("KUBECONFIG") && access(config, R_OK) != 0;
}

/* There is no --request-timeout, with which kubectl in a pod forgets its service account. */
void kubectl_begin(struct strvec *argv, const char *cluster)
{
    size_t length = strcspn(cluster, "@");
    if (!entry_add_helper(argv, "kubectl"))
        strvec_push(argv, "kubectl");
    else /* the image may have no home that can be written */
        strvec_take(argv, str_printf("--cache-dir=%s/kubectl", getenv("TMPDIR") ?: "/tmp"));
    if (*context_of(cluster) && !uses_service_account())
        strvec_take(argv, str_printf("--context=%s", context_of(cluster)));
    if (length)
        strvec_take(argv, str_printf("--namespace=%.*s", (int)length, cluster));
}

static bool run_words(struct scheduler *self, struct strvec *argv, struct process_result *result,
                      struct error *err)
{
    if (client_run(self, argv, result, err))
        return true;
    const char *advice = scheduler_advise(self->ops, strbuf_text(&result->err));
    if (advice)
        error_hint(err, "%s", advice);
    return false;
}

#define ADD_WORDS(argv, last)                                                                      \
    va_list words;                                                                                 \
    va_start(words, last);                                                                         \
    for (const char *word; (word = va_arg(words, const char *));)                                  \
        strvec_push(argv, word);                                                                   \
    va_end(words)

bool kubectl_run(struct scheduler *self, struct process_result *result, struct error *err, ...)
{
    AUTO(strvec_free) struct strvec argv = {0};
    kubectl_begin(&argv, self->cluster);
    ADD_WORDS(&argv, err);
    return run_words(self, &argv, result, err);
}

bool kubectl_json(struct scheduler *self, struct json **root, struct error *err, ...)
{
    AUTO(strvec_free) struct strvec argv = {0};
    AUTO(process_result_free) struct process_result result = {0};
    kubectl_begin(&argv, self->cluster);
    ADD_WORDS(&argv, err);
    strvec_push(&argv, "--output=json");
    if (!run_words(self, &argv, &result, err))
        return false;
    return !result.out.length || json_parse(result.out.data, result.out.length, root, err) ||
           error_set(err, "kubectl's answer is not JSON");
}

bool kubectl_error_has(const struct error *err, const char *fragment)
{
    return err->notes && strstr(err->notes, fragment);
}

static void read_pod_namespace(struct spec *spec)
{
    AUTO(strbuf_free) struct strbuf text = {0};
    AUTO(error_clear) struct error ignored = {0};
    if (!spec->namespace && file_read(POD_NAMESPACE_FILE, &text, MAX_NAME_BYTES, &ignored) &&
        text.length)
        spec->namespace = str_dup(str_trim(text.data));
}

/* This reads the kubeconfig, and asks no server. */
static bool read_config(struct scheduler *self, struct json **config, struct error *err)
{
    if (kubectl_json(self, config, err, "config", "view", "--minify", NULL))
        return true;
    error_hint(err, "'kubectl config get-contexts' lists the clusters; name one with --context");
    return error_set(err, "kubectl does not know which cluster to use");
}

/* With no configuration, kubectl would try a server on this host. */
bool kubectl_check_config(struct scheduler *self, struct error *err)
{
    AUTO(json_free) struct json *config = NULL;
    return uses_service_account() || *context_of(self->cluster) || read_config(self, &config, err);
}

static void read_current_context(struct spec *spec)
{
    AUTO(json_free) struct json *config = NULL;
    AUTO(error_clear) struct error ignored = {0};
    AUTO(str_free) char *cluster = kubectl_cluster_of(spec);
    struct scheduler scheduler = {.ops = scheduler_find(spec->on)};
    snprintf(scheduler.cluster, sizeof scheduler.cluster, "%s", cluster);
    if (!read_config(&scheduler, &config, &ignored))
        return;
    const struct json *context = json_at(json_get(config, "contexts"), 0);
    if (!spec->context)
        spec->context = str_dup(TEXT_OF(context, "name"));
    if (!spec->namespace)
        spec->namespace = str_dup(TEXT_OF(context, "context", "namespace") ?: "default");
}

void kubectl_locate(struct spec *spec, const char *recorded)
{
    if (recorded && (!spec->context || str_equal(spec->context, context_of(recorded)))) {
        if (!spec->context && *context_of(recorded))
            spec->context = str_dup(context_of(recorded));
        if (!spec->namespace && strcspn(recorded, "@"))
            spec->namespace = str_ndup(recorded, strcspn(recorded, "@"));
    }
    if (uses_service_account())
        read_pod_namespace(spec);
    else if (!spec->context || !spec->namespace)
        read_current_context(spec);
}

const struct json *kubectl_field(const struct json *object, ...)
{
    va_list keys;
    va_start(keys, object);
    for (const char *key; (key = va_arg(keys, const char *));)
        object = json_get(object, key);
    va_end(keys);
    return object;
}

double kubectl_quantity(const char *text)
{
    static const char prefixes[] = "KMGTPE";
    char *unit = NULL;
    double number = text ? strtod(text, &unit) : -1;
    if (!text || unit == text || !isfinite(number) || number < 0)
        return -1;
    if (!*unit || str_equal(unit, "m"))
        return *unit ? number / 1000 : number;
    const char *prefix = strchr(prefixes, str_equal(unit, "k") ? 'K' : *unit);
    if (!prefix || str_equal(unit, "K") || (unit[1] && !str_equal(unit + 1, "i")))
        return -1;
    return fmin(number * pow(unit[1] ? 1024 : 1000, (double)(prefix - prefixes + 1)), 0x1p62);
}

int64_t kubectl_time_s(const char *text)
{
    struct tm parts = {0};
    return text && strptime(text, "%Y-%m-%dT%H:%M:%S", &parts) ? timegm(&parts) : 0;
}

const struct json *kubectl_condition(const struct json *item, const char *type, const char *status)
{
    const struct json *conditions = FIELD_OF(item, "status", "conditions");
    for (size_t i = 0; i < json_count(conditions); i++)
        if (str_equal(TEXT_OF(json_at(conditions, i), "type"), type) &&
            str_equal(TEXT_OF(json_at(conditions, i), "status"), status))
            return json_at(conditions, i);
    return NULL;
}

int64_t kubectl_finished_s(const struct json *job)
{
    const struct json *end =
        kubectl_condition(job, "Complete", "True") ?: kubectl_condition(job, "Failed", "True");
    return kubectl_time_s(TEXT_OF(end, "lastTransitionTime"));
}
