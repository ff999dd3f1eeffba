#include "allocation/bad_nodes.h"

enum { MAX_STRIKES = 2, SUSPECT_FAILURES = 5 };

struct node_record {
    char *name;
    uint32_t strikes, failures, successes;
};

struct bad_nodes {
    struct session *session;
    struct node_record *items;
    size_t count, successes;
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
        ARRAY_PUSH(nodes->items, nodes->count)->name = STEAL(name);
    return &nodes->items[found];
}

static bool avoid(struct bad_nodes *nodes, const struct node_record *node, const char *why)
{
    if (strvec_has(&nodes->avoided, node->name))
        return false;
    strvec_push(&nodes->avoided, node->name);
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

/* Counts an attempt's success or failure for its node. A node on which every task fails, while they
 * succeed elsewhere, would use up the whole queue. */
void bad_nodes_count(struct bad_nodes *nodes, const char *host, enum status status)
{
    nodes->successes += status == STATUS_OK;
    if (!host)
        return;
    struct node_record *node = find_node(nodes, host);
    node->successes += status == STATUS_OK;
    node->failures +=
        status == STATUS_ERROR || status == STATUS_CRASHED || status == STATUS_UNKNOWN;
    if (!node->successes && node->failures >= SUSPECT_FAILURES &&
        nodes->successes >= SUSPECT_FAILURES)
        avoid(nodes, node, "every task there has failed");
}

size_t bad_nodes_successes(const struct bad_nodes *nodes)
{
    return nodes->successes;
}

const struct strvec *bad_nodes_avoided(const struct bad_nodes *nodes)
{
    return &nodes->avoided;
}
