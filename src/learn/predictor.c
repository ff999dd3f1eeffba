#include "learn/predictor.h"

#include <math.h>
#include <xxhash.h>

#include "base/compare.h"
#include "base/show.h"
#include "learn/features.h"
#include "learn/past_samples.h"
#include "learn/relation.h"
#include "policy/escalation.h"

enum { KEPT = FORECAST_MAX_SAMPLES, NO_FEATURE = -1, GUESS_FROM = 64, ANSWERS = 4096 };
enum { FEW = 32 }; /* past tasks count until so many listed tasks have ended */

enum { FLOORS = 32 };

#define UNSEEN_STEP 1.5 /* a need that was not measured is taken as this much above what failed */
#define TIME_RISK 0.005
#define LIBRARIES_BYTES (64 * MIB) /* mapped by any program, and shared with the others */
#define X_STEP 0.004               /* in logs: tasks this alike get one answer */
#define BRIEF_S 0.1 /* for tasks this short, a fine answer costs more than it saves */
#define BRIEF_X_STEP 0.064

struct predictor {
    const struct plan *plan;
    enum resource which;
    struct learner *learner;
    struct features *features;
    struct observation {
        const struct task *task;
        const struct attempt *attempt;
    } outcomes[KEPT]; /* a ring */
    size_t count, next_choice;
    struct tasklist past_tasks;
    int feature;
    bool falls;     /* use falls as the feature rises */
    double typical; /* of the feature, for a task that lacks it */
    double largest; /* use */
    /* A task of at least this x gets at least this much: one such was killed with less, for memory
     * that its peak did not show. */
    struct floor {
        double x, bytes;
    } floors[FLOORS];
    size_t floor_count;

    /* Answers since the last news, so that a million tasks cost no more than a thousand. */
    struct answer {
        int64_t key;
        uint64_t edition;
        bool stretches; /* was asked */
        struct prediction advice;
    } answers[ANSWERS];
    uint64_t edition;
    size_t unheeded; /* outcomes since then */
    bool is_brief;   /* the kept outcomes were, on average */
};

static size_t feature_count(const struct predictor *predictor)
{
    return features_names(predictor->features)->count;
}

static struct facts facts_of(const struct predictor *predictor, const struct task *task)
{
    bool is_past = predictor->past_tasks.count && tasklist_find(&predictor->past_tasks, task->id);
    return is_past ? past_samples_facts(task) : predictor->plan->def->facts;
}

static void read_features(const struct predictor *predictor, const struct task *task,
                          double *values)
{
    struct facts facts = facts_of(predictor, task);
    features_read(predictor->features, task, &facts, values);
}

/* NAN where the task has none. */
static double feature_of(const struct predictor *predictor, const struct task *task)
{
    if (predictor->feature == NO_FEATURE)
        return 1;
    struct facts facts = facts_of(predictor, task);
    double value = features_read_one(predictor->features, (size_t)predictor->feature, task, &facts);
    return isfinite(value) ? value : NAN;
}

static double x_of(const struct predictor *predictor, const struct task *task)
{
    double value = feature_of(predictor, task);
    value = isnan(value) ? predictor->typical : value > 0 ? value : 0.5;
    return predictor->falls ? 1 / value : value;
}

double predictor_x(const struct predictor *predictor, uint32_t task)
{
    return x_of(predictor, &predictor->plan->def->tasks.items[task]);
}

static const struct task *task_from_across(const struct predictor *predictor, size_t i)
{
    const struct tasklist *tasks = &predictor->plan->def->tasks;
    return &tasks->items[i * tasks->count / MIN(tasks->count, GUESS_FROM)];
}

static void use_feature(struct predictor *predictor, int feature)
{
    size_t tasks = predictor->plan->def->tasks.count, count = 0;
    double sum = 0;
    predictor->feature = feature;
    for (size_t i = 0; i < MIN(tasks, GUESS_FROM); i++) {
        double value = feature_of(predictor, task_from_across(predictor, i));
        sum += value > 0 ? log(value) : 0;
        count += value > 0;
    }
    predictor->typical = exp(sum / (double)MAX(count, 1));
}

/* The first feature that varies among tasks from across the list. */
static int guess_feature(const struct predictor *predictor)
{
    size_t tasks = predictor->plan->def->tasks.count, count = feature_count(predictor),
           first = count;
    AUTO(ptr_free) double *before = xcalloc(count, sizeof *before);
    AUTO(ptr_free) double *values = xcalloc(count, sizeof *values);
    for (size_t i = 0; i < MIN(tasks, GUESS_FROM); i++) {
        read_features(predictor, task_from_across(predictor, i), values);
        for (size_t f = 0; f < count; f++) {
            if (f < first && before[f] > 0 && values[f] > 0 && values[f] != before[f])
                first = f;
            before[f] = values[f] > 0 ? values[f] : before[f];
        }
    }
    return first < count ? (int)first : NO_FEATURE;
}

struct predictor *predictor_new(const struct plan *plan, enum resource which)
{
    struct predictor *predictor = xcalloc(1, sizeof *predictor);
    predictor->plan = plan;
    predictor->which = which;
    predictor->learner = learner_new(&learn_defaults);
    predictor->features = features_new(plan->def);
    use_feature(predictor, guess_feature(predictor));
    predictor->next_choice = 4;
    predictor->edition = 1;
    return predictor;
}

void predictor_free(struct predictor **predictor)
{
    if (!*predictor)
        return;
    learner_free(&(*predictor)->learner);
    features_free(&(*predictor)->features);
    tasklist_free(&(*predictor)->past_tasks);
    free(STEAL(*predictor));
}

static double seconds_of(const struct attempt *attempt)
{
    return fmax(attempt->usage.elapsed_s, 0.001);
}

/* The largest limit under which the attempt, or one that led up to it, ran out of memory. */
static int64_t largest_failed_bytes(const struct attempt *attempt)
{
    int64_t max_bytes = 0;
    for (const struct attempt *at = attempt;
         at && (at == attempt || at->status != STATUS_OK) &&
         at->origin->command_hash == attempt->origin->command_hash &&
         at->origin->program_hash == attempt->origin->program_hash;
         at = at->previous)
        if (at->status == STATUS_OUT_OF_MEMORY && !escalation_notes(at)->used_worker &&
            (at == attempt || at->request->mem_bytes < attempt->request->mem_bytes))
            max_bytes = MAX(max_bytes, at->request->mem_bytes);
    return max_bytes;
}

/* What a task needs if it failed under a limit that its peak does not explain, as with files in
 * tmpfs, a brief spike or a heap that is sized from the limit. Else 0. */
static double unseen_need(const struct attempt *attempt)
{
    int64_t failed_bytes = largest_failed_bytes(attempt);
    if (!failed_bytes || failed_bytes < attempt->usage.peak_mem_bytes)
        return 0;
    double step = UNSEEN_STEP * (double)failed_bytes;
    return attempt->status == STATUS_OK ? fmin(step, (double)attempt->request->mem_bytes) : step;
}

static bool was_killed(const struct attempt *attempt)
{
    return attempt && attempt->status == STATUS_OUT_OF_MEMORY && attempt->request->mem_bytes &&
           escalation_notes(attempt)->confidence == CONFIDENCE_CERTAIN &&
           !escalation_notes(attempt)->used_worker;
}

static double floor_at(const struct predictor *predictor, double x)
{
    double bytes = 0;
    for (size_t i = 0; i < predictor->floor_count; i++)
        if (predictor->floors[i].x <= x)
            bytes = fmax(bytes, predictor->floors[i].bytes);
    return bytes;
}

static void add_floor(struct predictor *predictor, double x, double bytes)
{
    if (predictor->which != RESOURCE_MEM || bytes <= floor_at(predictor, x))
        return;
    size_t kept = 0;
    for (size_t i = 0; i < predictor->floor_count; i++)
        if (predictor->floors[i].x < x || predictor->floors[i].bytes > bytes)
            predictor->floors[kept++] = predictor->floors[i];
    if (kept == FLOORS) { /* one floor then stands for two */
        kept--;
        x = fmin(x, predictor->floors[kept].x);
        bytes = fmax(bytes, predictor->floors[kept].bytes);
    }
    predictor->floors[kept] = (struct floor){x, bytes};
    predictor->floor_count = kept + 1;
}

/* What the attempt used of the predictor's resource. A limit that left no room for a mapped index
 * would have the task read it over and over. Under --spill, what is on the device now may be in
 * host memory on a smaller card. */
static double use_of(const struct predictor *predictor, const struct attempt *attempt)
{
    const struct usage *usage = &attempt->usage;
    if (predictor->which == RESOURCE_TIME)
        return seconds_of(attempt);
    int64_t bytes = MAX(usage->peak_mem_bytes, MIB);
    if (usage->mapped_bytes > LIBRARIES_BYTES)
        bytes += usage->mapped_bytes;
    if (predictor->plan->def->spec->spill.text && attempt->request->gpus)
        bytes += usage->peak_vram_bytes > 0 ? usage->peak_vram_bytes : attempt->request->vram_bytes;
    return fmax((double)bytes, unseen_need(attempt));
}

static size_t kept_count(const struct predictor *predictor)
{
    return MIN(predictor->count, KEPT);
}

static const struct observation *outcome_at(const struct predictor *predictor, size_t i)
{
    return &predictor->outcomes[(predictor->count - kept_count(predictor) + i) % KEPT];
}

static struct sample sample_for(const struct predictor *predictor,
                                const struct observation *outcome)
{
    return sample_of(x_of(predictor, outcome->task), use_of(predictor, outcome->attempt),
                     seconds_of(outcome->attempt));
}

/* Returns whether it changed. The one in use keeps its place unless another leaves clearly less
 * unexplained, since among a few tasks some column always fits by chance. */
static bool choose_feature(struct predictor *predictor)
{
    size_t count = kept_count(predictor), features = feature_count(predictor);
    AUTO(ptr_free) double *table = xcalloc(count * features, sizeof *table);
    double x[KEPT], y[KEPT], least = INFINITY;
    for (size_t i = 0; i < count; i++) {
        read_features(predictor, outcome_at(predictor, i)->task, table + i * features);
        y[i] = use_of(predictor, outcome_at(predictor, i)->attempt);
    }
    int before = predictor->feature;
    bool fell = predictor->falls;
    for (size_t f = 0; f < features; f++) {
        for (size_t i = 0; i < count; i++)
            x[i] = table[i * features + f];
        double exponent, strength = relation_strength(x, y, count, &exponent);
        double unexplained = (1.001 - strength) * ((int)f == before ? 1 : 1.1 + 4 / (double)count);
        if (unexplained < least && (strength > 0 || (int)f == before)) {
            least = unexplained;
            predictor->feature = (int)f;
            predictor->falls = exponent < 0 && strength > 0.5;
        }
    }
    if (predictor->feature != before)
        use_feature(predictor, predictor->feature);
    return predictor->feature != before || predictor->falls != fell;
}

static void learn(struct predictor *predictor, const struct observation *outcome,
                  size_t known_at_start)
{
    struct sample sample = sample_for(predictor, outcome);
    predictor->largest = fmax(predictor->largest, sample.y);
    add_floor(predictor, sample.x, unseen_need(outcome->attempt));
    learner_add(predictor->learner, sample, known_at_start);
}

static void renew_answers(struct predictor *predictor)
{
    predictor->edition++;
    predictor->unheeded = 0;
    double seconds = 0;
    for (size_t i = 0; i < kept_count(predictor); i++)
        seconds += seconds_of(predictor->outcomes[i].attempt);
    predictor->is_brief = predictor->count >= KEPT && seconds < KEPT * BRIEF_S;
}

/* Of a task that has not succeeded, only a kill is believed: a message may speak of a limit of the
 * program's own. One that was measured near its limit is a large task, and no sign of a blind spot.
 */
static void heed_kill(struct predictor *predictor, const struct task *task,
                      const struct attempt *last)
{
    if (task && was_killed(last) && last->usage.peak_mem_bytes < last->request->mem_bytes / 2 &&
        last->origin->command_hash == predictor->plan->def->command_hash)
        add_floor(predictor, x_of(predictor, task), unseen_need(last));
}

static void relearn(struct predictor *predictor)
{
    const struct plan *plan = predictor->plan;
    predictor->floor_count = 0;
    for (uint32_t i = 0; i < ledger_count(plan->ledger); i++) {
        const struct history *history = ledger_at(plan->ledger, i);
        if (history->status == STATUS_OUT_OF_MEMORY)
            heed_kill(predictor, tasklist_find(&plan->def->tasks, history->id), history->last);
    }
    learner_free(&predictor->learner);
    predictor->learner = learner_new(&learn_defaults);
    for (size_t i = 0; i < kept_count(predictor); i++)
        learn(predictor, outcome_at(predictor, i), i);
    renew_answers(predictor);
}

/* Whether the attempt can serve as a sample. One that went on from a checkpoint, or ran in the
 * foreground unmeasured, shows too little. */
static bool is_telling(const struct predictor *predictor, const struct attempt *attempt)
{
    if (attempt->is_follower)
        return false;
    return attempt->origin->command_hash == predictor->plan->def->command_hash &&
           (predictor->which == RESOURCE_MEM ? attempt->usage.peak_mem_bytes >= 0
                                             : !(attempt->notes && attempt->notes->resumed_from));
}

static int compare_starts(const void *left, const void *right)
{
    const struct observation *a = left, *b = right;
    return (a->attempt->started_s > b->attempt->started_s) -
           (a->attempt->started_s < b->attempt->started_s);
}

/* Keeps `most` of the positions, evenly spread. Returns how many that is. */
static size_t thin_out(uint32_t *positions, size_t count, size_t most)
{
    size_t kept = MIN(count, most);
    for (size_t i = 0; i < kept; i++)
        positions[i] = positions[i * count / kept];
    return kept;
}

static void recall_past_tasks(struct predictor *predictor, uint32_t *positions, size_t count)
{
    count = thin_out(positions, count, KEPT - FEW);
    past_samples_list(predictor->plan, positions, count, &predictor->past_tasks);
    for (size_t i = 0; i < count; i++)
        predictor->outcomes[predictor->count++] =
            (struct observation){&predictor->past_tasks.items[i],
                                 ledger_at(predictor->plan->ledger, positions[i])->last};
}

/* A run starts with its largest tasks, so the latest alone would not span the range of sizes. */
void predictor_recall(struct predictor *predictor)
{
    const struct plan *plan = predictor->plan;
    AUTO(ptr_free) uint32_t *listed = NULL;
    AUTO(ptr_free) uint32_t *unlisted = NULL;
    size_t count = 0, unlisted_count = 0;
    for (uint32_t i = 0; i < ledger_count(plan->ledger); i++) {
        const struct history *history = ledger_at(plan->ledger, i);
        if (!history_succeeded(history) || history->status == STATUS_STALE ||
            !is_telling(predictor, history->last))
            continue;
        if (tasklist_find(&plan->def->tasks, history->id))
            *ARRAY_PUSH(listed, count) = i;
        else
            *ARRAY_PUSH(unlisted, unlisted_count) = i;
    }
    predictor->count = thin_out(listed, count, KEPT);
    for (size_t i = 0; i < predictor->count; i++) {
        const struct history *history = ledger_at(plan->ledger, listed[i]);
        predictor->outcomes[i] =
            (struct observation){tasklist_find(&plan->def->tasks, history->id), history->last};
    }
    tasklist_free(&predictor->past_tasks);
    predictor->past_tasks = (struct tasklist){0};
    if (count < FEW && unlisted_count)
        recall_past_tasks(predictor, unlisted, unlisted_count);
    qsort(predictor->outcomes, predictor->count, sizeof(struct observation), compare_starts);
    if (predictor->count >= 4)
        choose_feature(predictor);
    predictor->next_choice = MAX(predictor->count * 3 / 2, 4);
}

static int compare_hashes(const void *left, const void *right)
{
    const char *a = ((const struct observation *)left)->task->id;
    const char *b = ((const struct observation *)right)->task->id;
    uint64_t first = XXH3_64bits(a, strlen(a)), second = XXH3_64bits(b, strlen(b));
    return COMPARE(first, second);
}

/* Shuffled: in the order that they ran, largest first, the latest few would seem to foretell any
 * task, and a large new one would be sized like the smallest. */
void predictor_review(struct predictor *predictor)
{
    predictor_recall(predictor);
    qsort(predictor->outcomes, predictor->count, sizeof(struct observation), compare_hashes);
    relearn(predictor);
}

void predictor_add(struct predictor *predictor, uint32_t task, const struct attempt *success,
                   size_t known_at_start)
{
    if (!is_telling(predictor, success))
        return;
    if (predictor->past_tasks.count && predictor->count - predictor->past_tasks.count >= FEW - 1) {
        predictor_review(predictor);
        return;
    }
    struct observation *outcome = &predictor->outcomes[predictor->count++ % KEPT];
    *outcome = (struct observation){&predictor->plan->def->tasks.items[task], success};
    learn(predictor, outcome, known_at_start);
    /* Among hundreds of outcomes, one more that fitted its request changes little. */
    bool stays_brief = predictor->is_brief && seconds_of(success) < 10 * BRIEF_S;
    if (++predictor->unheeded > (stays_brief ? 4 * KEPT : kept_count(predictor) / 32))
        renew_answers(predictor);
    if (predictor->count < predictor->next_choice)
        return;
    predictor->next_choice = predictor->count + MIN(predictor->count / 2, 4 * KEPT);
    if (choose_feature(predictor))
        relearn(predictor);
}

void predictor_exceeded(struct predictor *predictor, uint32_t task, double amount, double seconds)
{
    const struct task *item = &predictor->plan->def->tasks.items[task];
    const struct history *history = ledger_find(predictor->plan->ledger, item->id);
    heed_kill(predictor, item, history ? history->last : NULL);
    learner_exceeded(predictor->learner, task,
                     sample_of(predictor_x(predictor, task), amount, fmax(seconds, 0.001)));
    predictor->edition++;
}

void predictor_settle(struct predictor *predictor, uint32_t task)
{
    learner_settle(predictor->learner, task);
}

size_t predictor_known(const struct predictor *predictor)
{
    return learner_known(predictor->learner);
}

double predictor_largest(const struct predictor *predictor)
{
    return predictor->largest;
}

const char *predictor_feature(const struct predictor *predictor)
{
    const struct strvec *names = features_names(predictor->features);
    return predictor->feature == NO_FEATURE ? NULL : names->items[predictor->feature];
}

static struct prediction ask(const struct predictor *predictor,
                             const struct learner_query *question)
{
    return predictor->which == RESOURCE_MEM
               ? learner_least_waste(predictor->learner, question)
               : learner_within_risk(predictor->learner, question, TIME_RISK);
}

static struct prediction ask_or_recall(struct predictor *predictor,
                                       const struct learner_query *question)
{
    if (question->exceeded > 0)
        return ask(predictor, question);
    double step = predictor->is_brief ? BRIEF_X_STEP : X_STEP;
    int64_t key = (int64_t)ceil(log(question->x) / step);
    struct answer *answer = &predictor->answers[(uint64_t)key % ANSWERS];
    if (answer->edition != predictor->edition || answer->key != key ||
        answer->stretches != question->stretches) {
        struct learner_query rounded = *question;
        rounded.x = exp((double)key * step);
        *answer =
            (struct answer){key, predictor->edition, question->stretches, ask(predictor, &rounded)};
    }
    return answer->advice;
}

struct prediction predictor_advise(struct predictor *predictor,
                                   const struct learner_query *question)
{
    struct prediction advice = ask_or_recall(predictor, question);
    advice.request = fmax(advice.request, floor_at(predictor, question->x));
    return advice;
}

/* A task that shows the feature's unit. NULL if no formula could follow the feature. */
static const struct task *task_with_feature(const struct predictor *predictor)
{
    const struct task *task = NULL;
    for (size_t i = 0; predictor->feature != NO_FEATURE && i < kept_count(predictor); i++) {
        double value = feature_of(predictor, outcome_at(predictor, i)->task);
        if (value < 0)
            return NULL;
        if (value > 0)
            task = outcome_at(predictor, i)->task;
    }
    return task;
}

static void add_example(const struct predictor *predictor, const struct observation *outcome,
                        bool has_feature, struct samples *samples)
{
    double x = has_feature ? feature_of(predictor, outcome->task) : 1;
    *ARRAY_PUSH(samples->examples, samples->count) = (struct example){
        isnan(x) ? EXAMPLE_NO_X : x, use_of(predictor, outcome->attempt),
        seconds_of(outcome->attempt), (double)outcome->attempt->request->mem_bytes};
}

void predictor_samples(const struct predictor *predictor, struct samples *samples)
{
    const struct plan *plan = predictor->plan;
    const struct task *task = task_with_feature(predictor);
    samples->is_auto = sizer_is_auto(plan->def->sizer, RESOURCE_MEM);
    if (task) {
        struct facts facts = facts_of(predictor, task);
        samples->feature =
            features_as_number(predictor->features, (size_t)predictor->feature, task, &facts);
    }
    for (size_t i = 0; i < kept_count(predictor); i++)
        add_example(predictor, outcome_at(predictor, i), task != NULL, samples);
    /* A formula from the survivors alone would advise what the others were killed with. */
    for (uint32_t i = 0;
         samples->count && samples->count < 2 * KEPT && i < ledger_count(plan->ledger); i++) {
        const struct history *history = ledger_at(plan->ledger, i);
        if (!was_killed(history->last) ||
            history->last->origin->command_hash != plan->def->command_hash)
            continue;
        struct observation killed = {tasklist_find(&plan->def->tasks, history->id), history->last};
        if (killed.task)
            add_example(predictor, &killed, task != NULL, samples);
    }
}
