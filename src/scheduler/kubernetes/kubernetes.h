/* kubernetes: what the files of this back end share. A submission is one Indexed Job, whose id is
 * its name, and each element is a pod. */
#pragma once

#include "base/json.h"
#include "os/subprocess.h"
#include "scheduler/scheduler.h"

/* On every Job and pod of snug's. It lists and deletes no others. */
#define LABEL_OWNER "app.kubernetes.io/managed-by"
#define LABEL_USER "snug/user"
#define LABEL_JOB "snug/job"
#define ANNOTATION_NAME "snug/name"   /* the submission's own name */
#define ANNOTATION_COUNT "snug/count" /* its elements, when it was made */

/* In a pod's environment. */
#define VARIABLE_JOB "SNUG_POD_JOB"
#define VARIABLE_ARRAY "SNUG_POD_COUNT"
#define VARIABLE_CLUSTER "SNUG_POD_CLUSTER"
#define VARIABLE_NODE "SNUG_POD_NODE"
#define VARIABLE_CPUS "SNUG_POD_CPUS"
#define VARIABLE_INDEX "JOB_COMPLETION_INDEX"

/* Nothing of snug's stays for more than a day after its coordinator is gone, beyond its pods' time
 * limit. A Job's deadline is a lease, which the coordinator renews. */
enum { LEASE_S = 20 * 3600, RENEWAL_GAP_S = 3600, KEEP_FINISHED_S = 4 * 3600 };

#define NVIDIA_GPU "nvidia.com/gpu"
#define SEE_MANIFEST "docs/kubernetes.md has a manifest"

/* ---- kubectl.c: running it. A cluster is NAMESPACE@CONTEXT, where empty means the current. ----
 */

char *kubectl_cluster_of(const struct spec *spec);
void kubectl_locate(struct spec *spec, const char *recorded);
bool kubectl_check_config(struct scheduler *self, struct error *err);
bool kubectl_is_same_cluster(const char *a, const char *b);
char *kubectl_show_cluster(const char *cluster); /* as flags; the caller frees it */
bool kubectl_is_staged(void);
void kubectl_begin(struct strvec *argv, const char *cluster);
/* The words end with NULL. On false, err has what kubectl said, and what to do about it. */
bool kubectl_run(struct scheduler *self, struct process_result *result, struct error *err, ...)
    __attribute__((sentinel));
/* The same, for a command that prints JSON; no output gives a NULL root. */
bool kubectl_json(struct scheduler *self, struct json **root, struct error *err, ...)
    __attribute__((sentinel));
bool kubectl_error_has(const struct error *err, const char *fragment);
/* The member at the end of a path of keys, which ends with NULL. */
const struct json *kubectl_field(const struct json *object, ...) __attribute__((sentinel));
#define FIELD_OF(...) kubectl_field(__VA_ARGS__, NULL)
#define TEXT_OF(...) json_string(FIELD_OF(__VA_ARGS__))
/* The value of a quantity such as 1536Mi, 100M or 3920m; -1 if it is none. */
double kubectl_quantity(const char *text);

/* ---- settings.c: the user's options ---- */

bool kubernetes_check_spec(const struct spec *spec, struct error *err);
bool kubernetes_check_visible(const struct spec *spec, const char *path, bool is_given,
                              struct error *err);
/* The value of --submit-arg=--KEY=VALUE, or NULL. */
const char *kubernetes_submit_arg(const struct spec *spec, const char *key);
/* Each claim, under the absolute path at which pods mount it. */
void kubernetes_volumes(const struct spec *spec, struct pairs *claims);

/* ---- manifest.c: the Job. Pure. ---- */

char *kubernetes_job_name(const char *name); /* the caller frees it */
const char *kubernetes_architecture(void);   /* this host's, as nodes are labelled */
/* `account` is the service account of a coordinator, and NULL for agents. */
void kubernetes_write_job(struct strbuf *out, const struct job_spec *job, const char *account);
void kubernetes_indent(struct strbuf *out, const char *json); /* for people to read */

/* ---- pods.c: reading the answers. Pure. ---- */

extern const struct job_advice kubernetes_advice[];
enum submit_result kubernetes_read_submission(int status, const char *out, const char *errors,
                                              char **id);

struct kubernetes_objects {
    const struct json *jobs, *pods, *events; /* lists of items, in which other kinds may be */
    int64_t now_s;                           /* since 1970 */
};

/* Adds a row for each index of each Job. */
void kubernetes_read_jobs(const struct kubernetes_objects *objects, struct job_rows *rows);
/* Whether a Job has fewer pods than it should, which only its events explain. */
bool kubernetes_lacks_pods(const struct json *items);
/* When it finished, since 1970; 0 if it has not. */
int64_t kubernetes_finished_s(const struct json *job);

/* ---- site.c: nodes and limits. Pure. ---- */

void kubernetes_read_nodes(const struct json *items, struct site *site);
/* Cuts the tiers down to what the LimitRanges and ResourceQuotas allow one pod. */
void kubernetes_apply_limits(const struct json *items, struct site *site,
                             struct site_limits *limits);
