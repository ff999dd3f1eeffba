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
#define LABEL_LEASE "snug/lease" /* only on a lease */
#define LABEL_QUEUE "kueue.x-k8s.io/queue-name"
#define ANNOTATION_NAME "snug/name"   /* the submission's own name */
#define ANNOTATION_COUNT "snug/count" /* its elements, when it was made */

/* In a pod's environment. */
#define VARIABLE_JOB "SNUG_POD_JOB"
#define VARIABLE_ARRAY "SNUG_POD_COUNT"
#define VARIABLE_CLUSTER "SNUG_POD_CLUSTER"
#define VARIABLE_NODE "SNUG_POD_NODE"
#define VARIABLE_CPUS "SNUG_POD_CPUS"
#define VARIABLE_INDEX "JOB_COMPLETION_INDEX"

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
int64_t kubectl_time_s(const char *text); /* since 1970; 0 if it is no time */
const struct json *kubectl_condition(const struct json *item, const char *type, const char *status);
/* When it finished, since 1970; 0 if it has not. */
int64_t kubectl_finished_s(const struct json *job);

/* ---- jobs.c: creating, changing and deleting Jobs ---- */

char *jobs_select_ours(void); /* as a flag; the caller frees it */
bool jobs_delete(struct scheduler *self, const struct strvec *names, struct error *err);
bool jobs_set_lease(struct scheduler *self, const char *name, int64_t ttl_s, struct error *err);
char *jobs_coordinator_account(struct scheduler *self, const struct spec *spec); /* owned */
void jobs_render(const struct job_spec *job, struct strvec *argv, struct strbuf *input);
enum submit_result jobs_submit(struct scheduler *self, const struct job_spec *job, char **id,
                               struct error *err);

/* ---- settings.c: the user's options ---- */

bool kubernetes_check_spec(const struct spec *spec, struct error *err);
bool kubernetes_check_visible(const struct spec *spec, const char *path, bool is_given,
                              struct error *err);
/* The value of --submit-arg=--KEY=VALUE, or NULL. */
const char *kubernetes_submit_arg(const struct spec *spec, const char *key);
/* Each claim, under the absolute path at which pods mount it. */
void kubernetes_volumes(const struct spec *spec, struct pairs *claims);

/* ---- manifest.c: the Job. Pure. ---- */

char *kubernetes_job_name(const char *name);               /* the caller frees it */
char *kubernetes_lease_name(const struct spec *spec);      /* likewise */
const char *kubernetes_architecture(void);                 /* this host's, as nodes are labelled */
int64_t kubernetes_pod_life_s(const struct job_spec *job); /* on a node; 0: no limit */
/* `account` is the service account of a coordinator, and NULL for agents. Without `lease_uid` the
 * Job has no owner, and is only for showing. */
void kubernetes_write_job(struct strbuf *out, const struct job_spec *job, const char *account,
                          const char *lease_uid);
void kubernetes_write_lease(struct strbuf *out, const struct job_spec *job);
void kubernetes_indent(struct strbuf *out, const char *json); /* for people to read */

/* ---- lease.c: what removes the Jobs that nobody follows. Pure.
 *
 * A Job's own deadline stops while it is suspended. So a campaign's Jobs are owned by its lease: a
 * Job with no pods, which is complete at once, and whose time to live (TTL) a coordinator keeps
 * raising. When that runs out, Kubernetes' garbage collector deletes them all. ---- */

bool lease_is_one(const struct json *item);
const char *lease_of(const struct json *job); /* its name, or NULL */
/* The TTL with which a lease lasts nearly a day from now, or `life_s` if that is longer. `lease` is
 * NULL for a new one. */
int64_t lease_ttl_s(const struct json *lease, int64_t life_s, int64_t now_s);
bool lease_is_too_short(const struct json *lease, int64_t ttl_s); /* by enough to change it */
/* Sets `renewal_s` in the rows whose lease would end too soon, or too late. */
void lease_note_renewals(const struct json *jobs, int64_t now_s, struct job_rows *rows);
/* Adds to the names of Jobs that are to be deleted their leases, where those own no other. */
void lease_add_unused(const struct json *jobs, bool of_any_campaign, struct strvec *deleted);

/* ---- pods.c: reading the answers. Pure. ---- */

extern const struct job_advice kubernetes_advice[];
enum submit_result kubernetes_read_submission(int status, const char *out, const char *errors,
                                              char **id);

struct kubernetes_objects {
    const struct json *jobs, *pods, *events; /* lists of items, in which other kinds may be */
    int64_t now_s;                           /* since 1970 */
};

/* Adds a row for each index of each Job that is no lease. */
void kubernetes_read_jobs(const struct kubernetes_objects *objects, struct job_rows *rows);
/* Whether a Job has fewer pods than it should, which only its events explain. */
bool kubernetes_lacks_pods(const struct json *items);

/* ---- site.c: nodes and limits. Pure. ---- */

void kubernetes_read_nodes(const struct json *items, struct site *site);
/* Cuts the tiers down to what the LimitRanges and ResourceQuotas allow one pod. */
void kubernetes_apply_limits(const struct json *items, struct site *site,
                             struct site_limits *limits);
