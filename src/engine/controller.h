/* controller: the state behind engine/cluster.h, shared by the cluster_*.c files.
 *
 * It is driven by controller_step and reads no clock, so a simulation can drive it too. */
#pragma once

#include "engine/job_file.h"
#include "policy/pack.h"
#include "scheduler/placement.h"
#include "scheduler/scheduler.h"

/* Where a job stands for the controller. */
enum job_stage {
    STAGE_LIVE,
    STAGE_GONE, /* the scheduler no longer runs it, by its last answer; not yet concluded */
    STAGE_DONE,
};

/* One job that holds tasks of ours. Times are the controller's own. */
struct job {
    struct batch *batch;
    const struct pack *pack;
    struct due *dues; /* one for each seat; n is 0 once it went back to the agenda */
    uint32_t index;
    uint32_t settled; /* the seats before this one are back with the agenda */
    enum job_stage stage;
    enum job_phase phase; /* by the last listing that showed it */
    bool begun, recalled, running;
    bool seen_live; /* by a listing of ours */
    uint8_t stuck_listings;
    uint32_t listing;    /* the last one that showed it at all */
    double heard_mark_s; /* the journal's last stamp, to tell whether it grew */
    double begun_s, heard_s, alive_s, gone_s, task_since_s;
    struct job_row *end; /* how the scheduler says it ended, or NULL */
};

/* One submission. */
struct batch {
    const struct submission *record;
    struct job *jobs; /* one for each element; those of other shards are done from the start */
    uint32_t open;    /* jobs that are not done */
    uint32_t listing; /* the last one that showed any of them */
    double submitted_s;
    double vanish_wait_s; /* for a waiting job that no listing shows; grows while jobs vanish */
    bool told_held, told_stuck, doubt_settled;
    struct error *doubt; /* what the submit command said, while the job id is not known */
};

/* What is known against a node. */
struct node {
    char *name;
    uint32_t strikes, failures, successes;
};

/* A submission that is recorded, and that the scheduler could not take yet. */
struct unsent {
    struct batch *batch;
    struct placement placement;
    struct strvec after;
    bool
        is_gamble; /* under --infeasible run: a refusal is of its tasks, and does not end the run */
};

struct controller {
    struct session *session;
    struct plan *plan;
    struct scheduler *scheduler;
    uint32_t runner;
    struct shipment shipment;
    double now_s, started_s;

    struct batch **batches; /* with open jobs */
    size_t batch_count, open_jobs;
    size_t next_batch; /* where reading goes on, when there are too many journals for one step */
    uint32_t next_job;
    uint8_t *barren; /* for each task: jobs that ended without getting to it */
    uint32_t barren_streak, barren_rounds;

    /* Submitting. */
    struct site inventory;
    struct site_limits limits;
    bool described, exhausted, fed_all, tasks_kept;
    uint32_t array_most;               /* lowered by refusals; 0: no limit */
    uint32_t probe_most, learned_room; /* from "too many jobs"; 0: none */
    double learned_until_s;
    double fed_s, first_fed_s, retry_s, retry_wait_s, detach_s;
    struct unsent unsent;
    uint32_t doubts_in_a_row;
    const char *trouble; /* what was last said of a scheduler that does not take jobs */
    double ended_sum_s;  /* of the attempts that have ended */
    double ended_limits_s;
    size_t ended_count;

    /* Asking. */
    uint32_t listing; /* how many have succeeded */
    double asked_s, listed_s, recalled_s;
    double urgent_wait_s, failed_wait_s, vanish_wait_s;
    bool urgent, told_vram;
    double file_lag_s; /* how late a node's writes may show here */

    struct node *nodes;
    size_t node_count, successes;
    struct map node_index;
    struct strvec avoid;
    bool must_not_avoid;

    uint32_t wound_down_for; /* the stop cause that was acted on, plus 1 */
    double stopping_s;
};

/* Adopts the jobs that earlier runners left. The scheduler is borrowed. */
struct controller *controller_open(struct session *session, struct scheduler *scheduler,
                                   double now_s);
/* Returns how long to wait before the next step, or a negative number when the session is over. */
double controller_step(struct controller *self, double now_s);
void controller_close(struct controller *self);

/* ---- Between the controller's files ---- */

struct batch *batch_add(struct controller *self, const struct submission *record);
/* Makes the job one of ours. Its dues are zeroed, for the caller to fill in. */
struct job *batch_open_job(struct controller *self, struct batch *batch, uint32_t index);
void batch_accept(struct controller *self, struct batch *batch, const char *job_id);
void batch_forget_doubt(struct batch *batch);
/* As the user would type it; NULL while it is not known. The caller frees it. */
char *pack_job_id(const struct pack *pack);

void feed_learn(struct controller *self, const struct attempt *ended);
void feed_step(struct controller *self);
bool feed_prepare(struct controller *self);
void detach_step(struct controller *self);
/* Revokes the follow-up jobs of earlier runners, whose work is now ours. */
void detach_take_over(struct controller *self);

/* One array, ready to be recorded and sent. */
struct array {
    struct request request;
    int64_t patience_s;
    struct route route;
    struct due *dues; /* taken over by send_array */
    size_t due_count, pack_size;
    uint32_t count, throttle;
    const struct strbuf *lines; /* NULL: a line for each pack */
    const struct strvec *after;
};

/* False if the scheduler has not accepted it, at least for now. */
bool send_array(struct controller *self, struct array *array);
bool send_again(struct controller *self);
void unsent_free(struct unsent *unsent);
/* Fills in an order for job `first` of `runner`, and what it borrows. */
struct order_parts {
    struct job_spec order;
    struct strvec command;
    char *log_stem;
};

void order_make(struct order_parts *parts, const struct plan *plan, const struct shipment *shipment,
                uint32_t runner, const struct submit *submit);
void order_parts_free(struct order_parts *parts);
/* Unique among all of the user's jobs, even if this run directory is deleted and made again. The
 * caller frees it. */
char *order_name(const char *plan, uint32_t runner, uint32_t first);
struct placement_query order_placement_query(const struct plan *plan, const struct route *route,
                                             const struct request *request);
/* The tiers of a task under a request. */
bool order_route(const struct plan *plan, uint32_t task, const struct request *request,
                 struct route *route, struct error *err);
/* The longest job that the tier that the route prefers allows; 0: no limit. */
int64_t order_max_time_s(const struct plan *plan, const struct route *route);

void watch_step(struct controller *self);
/* Cancels those of the ids that the scheduler lists under the name that the ledger has for them:
 * an id that was reused belongs to another job. */
bool cluster_cancel_listed(struct scheduler *scheduler, const struct ledger *ledger,
                           const struct strvec *ids, struct error *err);

/* Reads the job's journal, and tells the agenda of the attempts that have ended. */
void follow_job(struct controller *self, struct job *job);
/* Ends the job for us if what is known of it allows that. */
void conclude_job(struct controller *self, struct job *job);
/* Makes sure that the job never begins. False if it has begun. */
bool revoke_job(struct controller *self, struct job *job, bool cancelled);
/* Records the job's end, unless `why` is NULL, and hands its remaining tasks back. */
void retire_job(struct controller *self, struct job *job, enum job_outcome word, const char *why);
/* Lets go of a job that goes on without us. */
void leave_job(struct controller *self, struct job *job);
/* Gives up a job that would wait for ever. False if it has begun after all. */
bool give_up_job(struct controller *self, struct job *job, const char *reason);
/* For one that will never begin: records its end, and its tasks as infeasible. */
void retire_as_infeasible(struct controller *self, struct job *job, const char *why);

/* The attempt that the job made of a seat's task, or NULL. */
const struct attempt *job_attempt(const struct job *job, size_t position);
void job_record_end(struct controller *self, const struct job *job, enum job_outcome word,
                    const char *why);
void job_close(struct controller *self, struct job *job);

void blame_node(struct controller *self, const char *host, const char *what);
