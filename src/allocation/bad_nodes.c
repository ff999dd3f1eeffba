#include "allocation/bad_nodes.h"

#include <math.h>

enum {
    MAX_STRIKES = 2,
    SUSPECT_FAILURES = 5,
    CERTAIN_FAILURES = 20,
    OUTLAST_S = 5, /* beyond twice a failure's time, after which a task is taken to be working */
    STILL_RUNNING_S = 3,
};

struct node_record {
    char *name;
    uint32_t strikes, failures, successes;
    size_t avoided_as; /* its place among the avoided, from 1; or 0 */
    bool is_certain;
    double longest_failure_s, longest_running_s;
    double running_at_s; /* when it was last seen to run an attempt */
};

struct bad_nodes {
    struct session *session;
    struct node_record *items;
    size_t count, successes, certain;
    struct map index;
    struct strvec avoided;
};

struct bad_nodes *bad_nodes_open(struct session *session)
{
    struct bad_nodes *nodes = xcalloc(1, sizeof *nodes);
    nodes->session = session;
    return nodes;
}

void bad_nodes_close(struct bad_nodes *nodes)
{
    for (size_t i = 0; i < nodes->count; i++)
        free(nodes->items[i].name);
    free(nodes->items);
    map_free(&nodes->index);
    strvec_free(&nodes->avoided);
    free(nodes);
}

static struct node_record *find_node(struct bad_nodes *nodes, const char *host)
{
    AUTO(str_free) char *name = str_ndup(host, strcspn(host, "."));
    uint32_t found = map_add(&nodes->index, name, (uint32_t)nodes->count);
    if (found == nodes->count)
        *ARRAY_PUSH(nodes->items, nodes->count) =
            (struct node_record){.name = STEAL(name), .running_at_s = -INFINITY};
    return &nodes->items[found];
}

static bool avoid(struct bad_nodes *nodes, struct node_record *node, const char *why)
{
    if (node->avoided_as)
        return false;
    strvec_push(&nodes->avoided, node->name);
    node->avoided_as = nodes->avoided.count;
    session_notice(nodes->session, "avoiding node %s while other nodes can be used: %s", node->name,
                   why);
    return true;
}

bool bad_nodes_blame(struct bad_nodes *nodes, const char *host, const char *what)
{
    struct node_record *node = host ? find_node(nodes, host) : NULL;
    if (!node || ++node->strikes < MAX_STRIKES)
        return false;
    AUTO(str_free) char *why = str_printf("%u jobs %s there", node->strikes, what);
    return avoid(nodes, node, why);
}

/* Failures are often quicker than successes, so a task that runs far longer counts as one. */
static bool does_better(const struct node_record *node, const struct node_record *than)
{
    double failure_s = fmax(node->longest_failure_s, than->longest_failure_s);
    return node->successes || node->longest_running_s > 2 * failure_s + OUTLAST_S;
}

static bool only_fails(const struct node_record *node)
{
    return node->failures >= SUSPECT_FAILURES && !does_better(node, node);
}

static bool works_elsewhere(const struct bad_nodes *nodes, const struct node_record *node)
{
    for (const struct node_record *at = nodes->items; at < nodes->items + nodes->count; at++)
        if (does_better(at, node))
            return true;
    return false;
}

static bool may_work_elsewhere(const struct bad_nodes *nodes, double now_s)
{
    for (const struct node_record *at = nodes->items; at < nodes->items + nodes->count; at++)
        if (!only_fails(at) && now_s < at->running_at_s + STILL_RUNNING_S)
            return true;
    return false;
}

static void avoid_failing(struct bad_nodes *nodes, struct node_record *node)
{
    avoid(nodes, node, "every task there has failed");
}

/* A node on which every task fails, while they succeed elsewhere, would use up the whole queue. */
void bad_nodes_count(struct bad_nodes *nodes, const char *host, enum status status, double took_s)
{
    nodes->successes += status == STATUS_OK;
    if (!host)
        return;
    struct node_record *node = find_node(nodes, host);
    node->successes += status == STATUS_OK;
    if (status == STATUS_ERROR || status == STATUS_CRASHED || status == STATUS_UNKNOWN) {
        node->failures++;
        node->longest_failure_s = fmax(node->longest_failure_s, took_s);
    }
    if (!only_fails(node) || node->is_certain)
        return;
    node->is_certain = node->failures >= CERTAIN_FAILURES && works_elsewhere(nodes, node);
    nodes->certain += node->is_certain;
    if (node->is_certain || nodes->successes >= SUSPECT_FAILURES)
        avoid_failing(nodes, node);
}

void bad_nodes_note_running(struct bad_nodes *nodes, const char *host, double age_s, double now_s)
{
    if (!host)
        return;
    struct node_record *node = find_node(nodes, host);
    node->longest_running_s = fmax(node->longest_running_s, age_s);
    node->running_at_s = now_s;
}

enum node_verdict bad_nodes_judge(struct bad_nodes *nodes, const char *host, bool job_is_idle,
                                  size_t avoided_before, double now_s)
{
    struct node_record *node = host ? find_node(nodes, host) : NULL;
    if (!node || does_better(node, node))
        return NODE_GOOD;
    if (!only_fails(node))
        return NODE_UNTRIED;
    if (node->avoided_as)
        return node->avoided_as > avoided_before ? NODE_BAD : NODE_GOOD;
    if (!works_elsewhere(nodes, node))
        return may_work_elsewhere(nodes, now_s) ? NODE_SUSPECT : NODE_GOOD;
    if (!job_is_idle)
        return NODE_SUSPECT;
    avoid_failing(nodes, node);
    return NODE_BAD;
}

size_t bad_nodes_certain(const struct bad_nodes *nodes)
{
    return nodes->certain;
}

size_t bad_nodes_successes(const struct bad_nodes *nodes)
{
    return nodes->successes;
}

const struct strvec *bad_nodes_avoided(const struct bad_nodes *nodes)
{
    return &nodes->avoided;
}
