/* bad_nodes: the nodes that get no more work, because jobs or tasks keep failing there. */
#pragma once

#include "store/session.h"

struct bad_nodes;

struct bad_nodes *bad_nodes_open(struct session *session);
void bad_nodes_close(struct bad_nodes *nodes);

/* Counts a job that failed through no fault of its own; `what` completes "2 jobs ... there".
 * Returns whether the node is avoided from now on. Here and below, `host` may be NULL. */
bool bad_nodes_blame(struct bad_nodes *nodes, const char *host, const char *what);
/* Counts how an attempt ended there, after running or seeming to run for so long. */
void bad_nodes_count(struct bad_nodes *nodes, const char *host, enum status status, double took_s);
/* A job there is running attempts, the oldest of them for `age_s`. */
void bad_nodes_note_running(struct bad_nodes *nodes, const char *host, double age_s, double now_s);

enum node_verdict {
    NODE_GOOD,    /* tasks work there, or no better elsewhere */
    NODE_UNTRIED, /* nothing shows yet that they do */
    NODE_SUSPECT, /* they have all failed there, and those that are running will soon show why */
    NODE_BAD,     /* they have all failed there, and work elsewhere: it is avoided */
};

/* For a job that has begun. It was submitted when `avoided_before` nodes were avoided, so it is on
 * one of those only if there is no other. */
enum node_verdict bad_nodes_judge(struct bad_nodes *nodes, const char *host, bool job_is_idle,
                                  size_t avoided_before, double now_s);

/* How many of the avoided nodes have failed so many tasks that no queued job should go there. */
size_t bad_nodes_certain(const struct bad_nodes *nodes);
size_t bad_nodes_successes(const struct bad_nodes *nodes); /* on all nodes */
const struct strvec *bad_nodes_avoided(const struct bad_nodes *nodes);
