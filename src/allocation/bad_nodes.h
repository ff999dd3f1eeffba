/* bad_nodes: the nodes that later jobs should avoid, because jobs or tasks keep failing there. */
#pragma once

#include "store/session.h"

struct bad_nodes;

struct bad_nodes *bad_nodes_open(struct session *session);
void bad_nodes_close(struct bad_nodes *nodes);

/* Counts a job that failed through no fault of its own; `what` completes "2 jobs ... there".
 * Returns whether the node is avoided from now on. Here and below, `host` may be NULL. */
bool bad_nodes_blame(struct bad_nodes *nodes, const char *host, const char *what);
/* Counts how an attempt ended there. */
void bad_nodes_count(struct bad_nodes *nodes, const char *host, enum status status);
size_t bad_nodes_successes(const struct bad_nodes *nodes); /* on all nodes */
const struct strvec *bad_nodes_avoided(const struct bad_nodes *nodes);
