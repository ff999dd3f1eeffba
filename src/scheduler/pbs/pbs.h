/* pbs: the commands of OpenPBS and PBS Professional, and pure readers of what they print.
 * Everything is read from the "key = value" form, since released versions print invalid JSON. */
#pragma once

#include "scheduler/scheduler.h"

extern const struct scheduler_ops pbs_ops;

/* Members of the table. */
extern const struct job_advice pbs_advice[];
void pbs_render(const struct job_spec *job, struct strvec *argv, struct strbuf *input);
void pbs_suggest(struct strbuf *out, enum resource resource, const struct request *request,
                 int32_t nodes);
const char *pbs_submit_arg_conflict(const char *arg, const char *next);
bool pbs_check_select(const char *key, const char *text, struct error *err);
char *pbs_split_id(const char *job_id, int32_t *index);
bool pbs_enclosing(struct enclosing_job *job);
void pbs_ask_share(struct scheduler *self, struct enclosing_job *job);
void pbs_time_left(struct scheduler *self, const struct enclosing_job *job, double *left_s,
                   double *length_s);
void pbs_on_each_node(const struct enclosing_job *job, struct strvec *argv);

/* One job, queue, server or node: a heading, and the indented lines under it. */
struct pbs_record {
    char *name;
    struct pairs values; /* a repeated key's values are joined by commas */
};

/* Reads the record at *text and moves past it. False when none is left. */
bool pbs_read_record(const char **text, struct pbs_record *record);
void pbs_record_free(struct pbs_record *record);

/* `status` is qsub's exit status, or -1. */
enum submit_result pbs_read_submission(int status, const char *out, const char *errors, char **id);
/* qstat -f -w -t: a row for each plain job and subjob, and none for an array itself. */
void pbs_read_jobs(const char *text, struct job_rows *rows);
/* qstat -f -w of one running job: the cores and memory of its chunks on one node, counted from 0 as
 * in PBS_NODENUM. 0 where not known. */
struct request pbs_read_node_share(const char *text, uint32_t node);

/* What qstat -Bf, qstat -Qf and pbsnodes -a printed. */
struct pbs_answers {
    const char *server, *queues, *nodes;
    const char *user, *queue; /* queue may be NULL */
    struct strvec groups;     /* the user's */
};

void pbs_read_limits(const struct pbs_answers *answers, struct site_limits *limits);
/* The default queue's tiers come first. */
void pbs_read_site(const struct pbs_answers *answers, struct site *site);
