/* The pods and messages are in the forms seen on Kubernetes 1.34. */
#include "unit.h"

#include "base/show.h"
#include "scheduler/kubernetes/kubernetes.h"

/* JSON, written with ' for " and ` for \". */
static struct json *parse(const char *text)
{
    AUTO(strbuf_free) struct strbuf json = {0};
    AUTO(error_clear) struct error err = {0};
    struct json *root = NULL;
    for (const char *at = text; *at; at++)
        if (*at == '`')
            strbuf_puts(&json, "\\\"");
        else
            strbuf_putc(&json, (char)(*at == '\'' ? '"' : *at));
    if (!json_parse(json.data, json.length, &root, &err))
        fail_msg("%s: %s", err.what, json.data);
    return root;
}

#define ENDED(phase, reason, code)                                                                 \
    "'phase':'" phase "','containerStatuses':[{'state':{'terminated':{'reason':'" reason           \
    "','exitCode':" #code                                                                          \
    ",'startedAt':'2026-01-01T00:00:00Z','finishedAt':'2026-01-01T00:00:09Z'}}}]"
#define WAITING(reason, message)                                                                   \
    "'phase':'Pending','containerStatuses':[{'state':{'waiting':{'reason':'" reason                \
    "','message':'" message "'}}}]"
#define DISRUPTED(reason)                                                                          \
    ",'conditions':[{'type':'DisruptionTarget','status':'True','reason':'" reason "'}]"
#define UNSCHEDULED(message)                                                                       \
    "'phase':'Pending','conditions':[{'type':'PodScheduled','status':'False','message':'" message  \
    "'}]"

TEST(a_pod_says_how_it_ended)
{
    static const struct {
        const char *why, *status;
        enum job_phase phase;
        enum job_outcome outcome;
        bool may_still_run, blocks_all;
    } cases[] = {
        {"running", "'phase':'Running'", .phase = JOB_ACTIVE},
        {"done", ENDED("Succeeded", "Completed", 0), JOB_ENDED, .outcome = JOB_COMPLETED},
        {"failed", ENDED("Failed", "Error", 3), JOB_ENDED, .outcome = JOB_FAILED},
        {"group kill", ENDED("Failed", "OOMKilled", 137), JOB_ENDED, .outcome = JOB_OOM},
        {"child killed", ENDED("Succeeded", "OOMKilled", 0), JOB_ENDED, .outcome = JOB_OOM},
        {"reason lost", ENDED("Failed", "Error", 137), JOB_ENDED, .outcome = JOB_OOM},
        {"preempted after a child's kill",
         ENDED("Failed", "OOMKilled", 143) DISRUPTED("PreemptionByScheduler"), JOB_ENDED,
         .outcome = JOB_PREEMPTED},
        {"node short of memory",
         ENDED("Failed", "Error", 137) ",'reason':'Evicted','message':'low on resource: memory'",
         JOB_ENDED, .outcome = JOB_PREEMPTED},
        {"disk",
         ENDED("Failed", "Error",
               137) ",'reason':'Evicted','message':'Pod ephemeral local storage'",
         JOB_ENDED, .outcome = JOB_OUT_OF_STORAGE},
        {"deadline", ENDED("Failed", "Completed", 0) ",'reason':'DeadlineExceeded'", JOB_ENDED,
         .outcome = JOB_TIMEOUT},
        {"deadline while pulling", "'phase':'Failed','reason':'DeadlineExceeded'", JOB_ENDED,
         .outcome = JOB_NEVER_STARTED},
        {"rebooted", ENDED("Failed", "Unknown", 255), JOB_ENDED, .outcome = JOB_NODE_FAILED},
        {"cut off", "'phase':'Running'" DISRUPTED("DeletionByTaintManager"), JOB_ENDED,
         JOB_NODE_FAILED, .may_still_run = true},
        {"in its grace", "'phase':'Running'" DISRUPTED("EvictionByEvictionAPI"),
         .phase = JOB_ACTIVE},
        {"no program", ENDED("Failed", "StartError", 128), JOB_ENDED, JOB_NEVER_STARTED,
         .blocks_all = true},
        {"bad image", WAITING("ImagePullBackOff", "not found"), .blocks_all = true},
        {"busy registry", WAITING("ImagePullBackOff", "toomanyrequests"), .phase = JOB_PENDING},
        {"no node", UNSCHEDULED("0/3 nodes are available: 2 Insufficient memory"),
         .phase = JOB_PENDING},
        {"no claim", UNSCHEDULED("persistentvolumeclaim `nope` not found"), .blocks_all = true},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(str_free)
        char *text = str_printf("[{'kind':'Job','metadata':{'name':'j'}},{'kind':'Pod','metadata':{"
                                "'labels':{'batch.kubernetes.io/job-name':'j','" LABEL_OWNER
                                "':'snug'}},'status':{%s}}]",
                                cases[i].status);
        AUTO(json_free) struct json *items = parse(text);
        AUTO(job_rows_free) struct job_rows rows = {0};
        kubernetes_read_jobs(&(struct kubernetes_objects){.jobs = items, .pods = items}, &rows);
        assert_int_equal(rows.count, 1);
        const struct job_row *row = rows.items;
        if (row->phase != cases[i].phase || row->outcome != cases[i].outcome ||
            row->may_still_run != cases[i].may_still_run || row->blocks_all != cases[i].blocks_all)
            fail_msg("%s: phase %d, outcome %d", cases[i].why, row->phase, row->outcome);
    }
}

TEST(a_suspended_job_waits_though_its_old_pod_is_still_listed)
{
    AUTO(json_free)
    struct json *items =
        parse("[{'kind':'Job','metadata':{'name':'j'},'spec':{'suspend':true}},{'kind':'Pod',"
              "'metadata':{'deletionTimestamp':'2026-01-01T00:00:39Z','labels':{'batch.kubernetes."
              "io/job-name':'j'}},'status':{" ENDED("Failed", "Error", 143) "}}]");
    AUTO(job_rows_free) struct job_rows rows = {0};
    kubernetes_read_jobs(&(struct kubernetes_objects){.jobs = items, .pods = items}, &rows);
    assert_int_equal(rows.items->phase, JOB_PENDING);
    assert_false(rows.items->may_have_begun);
}

TEST(an_index_with_no_pod_is_read_from_its_job)
{
    static const struct {
        const char *complaint;
        enum job_phase phase;
        bool blocks_all;
    } cases[] = {
        {"exceeded quota: q, requested: limits.cpu=1,requests.memory=1Gi, used: limits.cpu=0,"
         "requests.memory=0, limited: limits.cpu=4,requests.memory=900Mi",
         JOB_STUCK, false},
        {"exceeded quota: q, requested: cpu=950m, used: cpu=2, limited: cpu=2", JOB_PENDING, false},
        {"maximum memory usage per Container is 100Mi, but limit is 200Mi", JOB_STUCK, false},
        {"failed quota: q: must specify limits.memory for: snug", JOB_PENDING, true},
    };
    AUTO(json_free)
    struct json *jobs =
        parse("[{'kind':'Job','metadata':{'name':'j','uid':'u'},'spec':{"
              "'completionMode':'Indexed','completions':5,'parallelism':5},'status':"
              "{'completedIndexes':'0,2-3','failedIndexes':'1','succeeded':3}}]");
    assert_true(kubernetes_lacks_pods(jobs));
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(str_free)
        char *text = str_printf("[{'involvedObject':{'uid':'u'},'message':'Error creating: pods "
                                "`j-x` is forbidden: %s'}]",
                                cases[i].complaint);
        AUTO(json_free) struct json *events = parse(text);
        AUTO(job_rows_free) struct job_rows rows = {0};
        kubernetes_read_jobs(&(struct kubernetes_objects){.jobs = jobs, .events = events}, &rows);
        assert_int_equal(rows.count, 5);
        assert_true(rows.items[1].may_still_run);
        assert_int_equal(rows.items[3].outcome, JOB_COMPLETED);
        assert_string_equal(rows.items[4].reason, cases[i].complaint);
        assert_int_equal(rows.items[4].phase, cases[i].phase);
        assert_int_equal(rows.items[4].blocks_all, cases[i].blocks_all);
    }
}

#define LEASE(name, ttl)                                                                           \
    "{'kind':'Job','metadata':{'name':'" name "','labels':{'" LABEL_LEASE "':'true'}},'spec':{"    \
    "'ttlSecondsAfterFinished':" ttl "},'status':{'conditions':[{'type':'Complete','status':"      \
    "'True','lastTransitionTime':'1970-01-01T01:00:00Z'}]}}"
#define OWNED(name, lease, pod)                                                                    \
    "{'kind':'Job','metadata':{'name':'" name "','ownerReferences':[{'name':'" lease "'}]},"       \
    "'spec':{'template':{'spec':{" pod "}}}}"

TEST(a_lease_lasts_a_day_or_as_long_as_its_running_pods_may)
{
    enum { HOUR = 3600, LEASE_S = 23 * HOUR, LIMIT_S = 72 * HOUR, GAP_S = 1800 };
    static const char running[] = ",{'kind':'Pod','metadata':{'labels':{'batch.kubernetes.io/"
                                  "job-name':'j'}},'spec':{'nodeName':'n'}}";
    static const char coordinator[] = "," OWNED("c", "l", "'automountServiceAccountToken':true");
    static const struct {
        const char *others;
        int ttl_s, age_s, renewal_s;
    } cases[] = {
        {"", LEASE_S, 60, 0},
        {"", LEASE_S, HOUR, HOUR + LEASE_S},
        {"", LEASE_S, -HOUR, 0}, /* our clock is behind */
        {"", LIMIT_S, 60, 60 + LEASE_S},
        {running, LEASE_S, 60, 60 + LIMIT_S + GAP_S},
        {running, LIMIT_S + GAP_S, 60, 0},
        {coordinator, LEASE_S, 60, 60 + LEASE_S + LIMIT_S + GAP_S},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(str_free)
        char *text =
            str_printf("[" LEASE("l", "%d") "," OWNED("j", "l", "'activeDeadlineSeconds':%d") "%s]",
                       cases[i].ttl_s, LIMIT_S, cases[i].others);
        AUTO(json_free) struct json *items = parse(text);
        AUTO(job_rows_free) struct job_rows rows = {0};
        kubernetes_read_jobs(
            &(struct kubernetes_objects){items, items, .now_s = HOUR + cases[i].age_s}, &rows);
        assert_string_equal(rows.items->id, "j");
        assert_int_equal(rows.items->renewal_s, cases[i].renewal_s);
    }
}

TEST(a_lease_is_deleted_only_with_its_last_job)
{
    static const struct {
        const char *jobs;
        bool of_any_campaign;
        const char *deleted;
    } cases[] = {{"a", false, "a"}, {"a b", false, "a b l"}, {"a", true, "a unused"}};
    AUTO(json_free)
    struct json *items = parse("[" LEASE("l", "1") "," LEASE("unused", "1") "," OWNED(
        "a", "l", "") "," OWNED("b", "l", "") "]");
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(strvec_free) struct strvec names = {0};
        strvec_split(&names, cases[i].jobs, ' ');
        lease_add_unused(items, cases[i].of_any_campaign, &names);
        AUTO(str_free) char *deleted = strvec_join(&names, " ");
        assert_string_equal(deleted, cases[i].deleted);
    }
}

TEST(quantities_are_read_as_kubernetes_means_them)
{
    static const struct {
        const char *text;
        double value;
    } cases[] = {{"100M", 1e8},
                 {"1536Mi", 1536. * MIB},
                 {"1.5Gi", 1536. * MIB},
                 {"500m", 0.5},
                 {"2k", 2000},
                 {"1e3", 1000},
                 {"1GB", -1},
                 {"100K", -1},
                 {"", -1},
                 {NULL, -1}};
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        if (kubectl_quantity(cases[i].text) != cases[i].value)
            fail_msg("%s: got %g", cases[i].text, kubectl_quantity(cases[i].text));
}

TEST(only_a_clear_answer_settles_a_create)
{
    static const struct {
        const char *errors;
        enum submit_result result;
    } cases[] = {
        {"Error from server (AlreadyExists): jobs.batch \"j\" already exists", SUBMIT_ACCEPTED},
        {"Error from server (Forbidden): exceeded quota: q", SUBMIT_FULL},
        {"Error from server (Forbidden): User \"u\" cannot create resource", SUBMIT_REFUSED},
        {"The connection to the server 127.0.0.1:1 was refused", SUBMIT_DOWN},
        {"Error from server: etcdserver: request timed out", SUBMIT_UNCERTAIN},
        {"error: unexpected EOF", SUBMIT_UNCERTAIN},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(str_free) char *id = NULL;
        assert_int_equal(kubernetes_read_submission(1, "", cases[i].errors, &id), cases[i].result);
        assert_true(str_equal(id, cases[i].result == SUBMIT_ACCEPTED ? "j" : NULL));
    }
}

TEST(a_name_fits_a_host_name_and_keeps_its_end)
{
    AUTO(str_free)
    char *name =
        kubernetes_job_name("_A_Very_Long_Campaign_Na.snug.1234567.123456789.0a1b2c3d4e5f6a7b");
    assert_true(strlen(name) <= 57 && str_starts(name, "a-very") &&
                str_ends(name, "-123456789-0a1b2c3d4e5f6a7b"));
}

TESTS(cmocka_unit_test(a_pod_says_how_it_ended),
      cmocka_unit_test(a_suspended_job_waits_though_its_old_pod_is_still_listed),
      cmocka_unit_test(an_index_with_no_pod_is_read_from_its_job),
      cmocka_unit_test(a_lease_lasts_a_day_or_as_long_as_its_running_pods_may),
      cmocka_unit_test(a_lease_is_deleted_only_with_its_last_job),
      cmocka_unit_test(quantities_are_read_as_kubernetes_means_them),
      cmocka_unit_test(only_a_clear_answer_settles_a_create),
      cmocka_unit_test(a_name_fits_a_host_name_and_keeps_its_end))
