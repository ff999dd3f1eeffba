#include "engine/teacher.h"

#include <math.h>
#include <xxhash.h>

#include "base/show.h"
#include "engine/veterans.h"
#include "policy/ladder.h"
#include "policy/relation.h"

enum { KEPT = FORECAST_MAX_SAMPLES, NO_FEATURE = -1, GUESS_FROM = 64, ANSWERS = 4096 };
enum { FEW = 32 }; /* veterans teach until so many listed tasks have ended */

enum { FLOORS = 32 };

#define UNSEEN_STEP 1.5 /* a need that was not measured is taken as this much above what failed */
#define TIME_RISK 0.005
#define LIBRARIES_BYTES (64 * MIB) /* mapped by any program, and shared with the others */
#define X_STEP 0.004               /* in logs: tasks this alike get one answer */
#define BRIEF_S 0.1 /* for tasks this short, a fine answer costs more than it saves */
#define BRIEF_X_STEP 0.064

struct teacher {
    const struct plan *plan;
    enum resource which;
    struct learner *learner;
    struct outcome {
        const struct task *task;
        const struct attempt *attempt;
    } outcomes[KEPT]; /* a ring */
    size_t count, next_choice;
    struct tasklist veterans;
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
        struct advice advice;
    } answers[ANSWERS];
    uint64_t edition;
    size_t unheeded; /* outcomes since then */
    bool is_brief;   /* the kept outcomes were, on average */
};

static size_t feature_count(const struct teacher *teacher)
{
    return sizer_feature_names(teacher->plan->def->sizer)->count;
}

static struct facts facts_of(const struct teacher *teacher, const struct task *task)
{
    bool is_veteran = teacher->veterans.count && tasklist_find(&teacher->veterans, task->id);
    return is_veteran ? veterans_facts(task) : teacher->plan->def->facts;
}

static void read_features(const struct teacher *teacher, const struct task *task, double *values)
{
    struct facts facts = facts_of(teacher, task);
    sizer_features(teacher->plan->def->sizer, task, &facts, values);
}

/* NAN where the task has none. */
static double feature_of(const struct teacher *teacher, const struct task *task)
{
    if (teacher->feature == NO_FEATURE)
        return 1;
    AUTO(ptr_free) double *values = xcalloc(feature_count(teacher), sizeof *values);
    read_features(teacher, task, values);
    return isfinite(values[teacher->feature]) ? values[teacher->feature] : NAN;
}

static double x_of(const struct teacher *teacher, const struct task *task)
{
    double value = feature_of(teacher, task);
    value = isnan(value) ? teacher->typical : value > 0 ? value : 0.5;
    return teacher->falls ? 1 / value : value;
}

double teacher_x(const struct teacher *teacher, uint32_t task)
{
    return x_of(teacher, &teacher->plan->def->tasks.items[task]);
}

static const struct task *task_from_across(const struct teacher *teacher, size_t i)
{
    const struct tasklist *tasks = &teacher->plan->def->tasks;
    return &tasks->items[i * tasks->count / MIN(tasks->count, GUESS_FROM)];
}

static void use_feature(struct teacher *teacher, int feature)
{
    size_t tasks = teacher->plan->def->tasks.count, count = 0;
    double sum = 0;
    teacher->feature = feature;
    for (size_t i = 0; i < MIN(tasks, GUESS_FROM); i++) {
        double value = feature_of(teacher, task_from_across(teacher, i));
        sum += value > 0 ? log(value) : 0;
        count += value > 0;
    }
    teacher->typical = exp(sum / (double)MAX(count, 1));
}

/* The first feature that varies among tasks from across the list. */
static int guess_feature(const struct teacher *teacher)
{
    size_t tasks = teacher->plan->def->tasks.count, count = feature_count(teacher), first = count;
    AUTO(ptr_free) double *before = xcalloc(count, sizeof *before);
    AUTO(ptr_free) double *values = xcalloc(count, sizeof *values);
    for (size_t i = 0; i < MIN(tasks, GUESS_FROM); i++) {
        read_features(teacher, task_from_across(teacher, i), values);
        for (size_t f = 0; f < count; f++) {
            if (f < first && before[f] > 0 && values[f] > 0 && values[f] != before[f])
                first = f;
            before[f] = values[f] > 0 ? values[f] : before[f];
        }
    }
    return first < count ? (int)first : NO_FEATURE;
}

struct teacher *teacher_new(const struct plan *plan, enum resource which)
{
    struct teacher *teacher = xcalloc(1, sizeof *teacher);
    teacher->plan = plan;
    teacher->which = which;
    teacher->learner = learner_new(&learn_defaults);
    use_feature(teacher, guess_feature(teacher));
    teacher->next_choice = 4;
    teacher->edition = 1;
    return teacher;
}

void teacher_free(struct teacher **teacher)
{
    if (!*teacher)
        return;
    learner_free(&(*teacher)->learner);
    tasklist_free(&(*teacher)->veterans);
    free(STEAL(*teacher));
}

static double seconds_of(const struct attempt *attempt)
{
    return fmax(attempt->usage.elapsed_s, 0.001);
}

/* The largest limit under which the attempt, or one that led up to it, ran out of memory. */
static int64_t most_that_failed(const struct attempt *attempt)
{
    int64_t most_bytes = 0;
    for (const struct attempt *at = attempt;
         at && (at == attempt || at->status != STATUS_OK) &&
         at->origin->command_hash == attempt->origin->command_hash &&
         at->origin->program_hash == attempt->origin->program_hash;
         at = at->previous)
        if (at->status == STATUS_OUT_OF_MEMORY && !ladder_notes(at)->used_worker &&
            (at == attempt || at->request.mem_bytes < attempt->request.mem_bytes))
            most_bytes = MAX(most_bytes, at->request.mem_bytes);
    return most_bytes;
}

/* What a task needs if it failed under a limit that its peak does not explain, as with files in
 * tmpfs, a brief spike or a heap that is sized from the limit. Else 0. */
static double unseen_need(const struct attempt *attempt)
{
    int64_t failed_bytes = most_that_failed(attempt);
    if (!failed_bytes || failed_bytes < attempt->usage.peak_mem_bytes)
        return 0;
    double step = UNSEEN_STEP * (double)failed_bytes;
    return attempt->status == STATUS_OK ? fmin(step, (double)attempt->request.mem_bytes) : step;
}

static bool was_killed(const struct attempt *attempt)
{
    return attempt && attempt->status == STATUS_OUT_OF_MEMORY && attempt->request.mem_bytes &&
           ladder_notes(attempt)->confidence == CONFIDENCE_CERTAIN &&
           !ladder_notes(attempt)->used_worker;
}

static double floor_at(const struct teacher *teacher, double x)
{
    double bytes = 0;
    for (size_t i = 0; i < teacher->floor_count; i++)
        if (teacher->floors[i].x <= x)
            bytes = fmax(bytes, teacher->floors[i].bytes);
    return bytes;
}

static void add_floor(struct teacher *teacher, double x, double bytes)
{
    if (teacher->which != RESOURCE_MEM || bytes <= floor_at(teacher, x))
        return;
    size_t kept = 0;
    for (size_t i = 0; i < teacher->floor_count; i++)
        if (teacher->floors[i].x < x || teacher->floors[i].bytes > bytes)
            teacher->floors[kept++] = teacher->floors[i];
    if (kept == FLOORS) { /* one floor then stands for two */
        kept--;
        x = fmin(x, teacher->floors[kept].x);
        bytes = fmax(bytes, teacher->floors[kept].bytes);
    }
    teacher->floors[kept] = (struct floor){x, bytes};
    teacher->floor_count = kept + 1;
}

/* A limit that left no room for a mapped index would have the task read it over and over.
 * Under --spill, what is on the device now may be in host memory on a smaller card. */
static double use_of(const struct teacher *teacher, const struct attempt *attempt)
{
    const struct usage *usage = &attempt->usage;
    if (teacher->which == RESOURCE_TIME)
        return seconds_of(attempt);
    int64_t bytes = MAX(usage->peak_mem_bytes, MIB);
    if (usage->mapped_bytes > LIBRARIES_BYTES)
        bytes += usage->mapped_bytes;
    if (teacher->plan->def->spec->spill.text && attempt->request.gpus)
        bytes += usage->peak_vram_bytes > 0 ? usage->peak_vram_bytes : attempt->request.vram_bytes;
    return fmax((double)bytes, unseen_need(attempt));
}

static size_t kept_count(const struct teacher *teacher)
{
    return MIN(teacher->count, KEPT);
}

static const struct outcome *outcome_at(const struct teacher *teacher, size_t i)
{
    return &teacher->outcomes[(teacher->count - kept_count(teacher) + i) % KEPT];
}

static struct sample sample_for(const struct teacher *teacher, const struct outcome *outcome)
{
    return sample_of(x_of(teacher, outcome->task), use_of(teacher, outcome->attempt),
                     seconds_of(outcome->attempt));
}

/* Returns whether it changed. The one in use keeps its place unless another leaves clearly less
 * unexplained, since among a few tasks some column always fits by chance. */
static bool choose_feature(struct teacher *teacher)
{
    size_t count = kept_count(teacher), features = feature_count(teacher);
    AUTO(ptr_free) double *table = xcalloc(count * features, sizeof *table);
    double x[KEPT], y[KEPT], least = INFINITY;
    for (size_t i = 0; i < count; i++) {
        read_features(teacher, outcome_at(teacher, i)->task, table + i * features);
        y[i] = use_of(teacher, outcome_at(teacher, i)->attempt);
    }
    int before = teacher->feature;
    bool fell = teacher->falls;
    for (size_t f = 0; f < features; f++) {
        for (size_t i = 0; i < count; i++)
            x[i] = table[i * features + f];
        double exponent, strength = relation_strength(x, y, count, &exponent);
        double unexplained = (1.001 - strength) * ((int)f == before ? 1 : 1.1 + 4 / (double)count);
        if (unexplained < least && (strength > 0 || (int)f == before)) {
            least = unexplained;
            teacher->feature = (int)f;
            teacher->falls = exponent < 0 && strength > 0.5;
        }
    }
    if (teacher->feature != before)
        use_feature(teacher, teacher->feature);
    return teacher->feature != before || teacher->falls != fell;
}

static void learn(struct teacher *teacher, const struct outcome *outcome, size_t known_at_start)
{
    struct sample sample = sample_for(teacher, outcome);
    teacher->largest = fmax(teacher->largest, sample.y);
    add_floor(teacher, sample.x, unseen_need(outcome->attempt));
    learner_add(teacher->learner, sample, known_at_start);
}

static void renew_answers(struct teacher *teacher)
{
    teacher->edition++;
    teacher->unheeded = 0;
    double seconds = 0;
    for (size_t i = 0; i < kept_count(teacher); i++)
        seconds += seconds_of(teacher->outcomes[i].attempt);
    teacher->is_brief = teacher->count >= KEPT && seconds < KEPT * BRIEF_S;
}

/* Of a task that has not succeeded, only a kill is believed: a message may speak of a limit of the
 * program's own. One that was measured near its limit is a large task, and no sign of a blind spot.
 */
static void heed_kill(struct teacher *teacher, const struct task *task, const struct attempt *last)
{
    if (task && was_killed(last) && last->usage.peak_mem_bytes < last->request.mem_bytes / 2 &&
        last->origin->command_hash == teacher->plan->def->command_hash)
        add_floor(teacher, x_of(teacher, task), unseen_need(last));
}

static void relearn(struct teacher *teacher)
{
    const struct plan *plan = teacher->plan;
    teacher->floor_count = 0;
    for (uint32_t i = 0; i < plan->ledger->count; i++) {
        const struct history *history = ledger_at(plan->ledger, i);
        if (history->status == STATUS_OUT_OF_MEMORY)
            heed_kill(teacher, tasklist_find(&plan->def->tasks, history->id), history->last);
    }
    learner_free(&teacher->learner);
    teacher->learner = learner_new(&learn_defaults);
    for (size_t i = 0; i < kept_count(teacher); i++)
        learn(teacher, outcome_at(teacher, i), i);
    renew_answers(teacher);
}

/* One that went on from a checkpoint, or ran in the foreground unmeasured, shows too little. */
static bool is_telling(const struct teacher *teacher, const struct attempt *attempt)
{
    return attempt->origin->command_hash == teacher->plan->def->command_hash &&
           (teacher->which == RESOURCE_MEM ? attempt->usage.peak_mem_bytes >= 0
                                           : !(attempt->notes && attempt->notes->resumed_from));
}

static int compare_starts(const void *left, const void *right)
{
    const struct outcome *a = left, *b = right;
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

static void recall_veterans(struct teacher *teacher, uint32_t *positions, size_t count)
{
    count = thin_out(positions, count, KEPT - FEW);
    veterans_list(teacher->plan, positions, count, &teacher->veterans);
    for (size_t i = 0; i < count; i++)
        teacher->outcomes[teacher->count++] = (struct outcome){
            &teacher->veterans.items[i], ledger_at(teacher->plan->ledger, positions[i])->last};
}

/* A run starts with its largest tasks, so the latest alone would not span the range of sizes. */
void teacher_recall(struct teacher *teacher)
{
    const struct plan *plan = teacher->plan;
    AUTO(ptr_free) uint32_t *listed = NULL;
    AUTO(ptr_free) uint32_t *unlisted = NULL;
    size_t count = 0, unlisted_count = 0;
    for (uint32_t i = 0; i < plan->ledger->count; i++) {
        const struct history *history = ledger_at(plan->ledger, i);
        if (history->status != STATUS_OK || !is_telling(teacher, history->last))
            continue;
        if (tasklist_find(&plan->def->tasks, history->id))
            *ARRAY_PUSH(listed, count) = i;
        else
            *ARRAY_PUSH(unlisted, unlisted_count) = i;
    }
    teacher->count = thin_out(listed, count, KEPT);
    for (size_t i = 0; i < teacher->count; i++) {
        const struct history *history = ledger_at(plan->ledger, listed[i]);
        teacher->outcomes[i] =
            (struct outcome){tasklist_find(&plan->def->tasks, history->id), history->last};
    }
    tasklist_free(&teacher->veterans);
    teacher->veterans = (struct tasklist){0};
    if (count < FEW && unlisted_count)
        recall_veterans(teacher, unlisted, unlisted_count);
    qsort(teacher->outcomes, teacher->count, sizeof(struct outcome), compare_starts);
    if (teacher->count >= 4)
        choose_feature(teacher);
    teacher->next_choice = MAX(teacher->count * 3 / 2, 4);
}

static int compare_hashes(const void *left, const void *right)
{
    const char *a = ((const struct outcome *)left)->task->id;
    const char *b = ((const struct outcome *)right)->task->id;
    uint64_t first = XXH3_64bits(a, strlen(a)), second = XXH3_64bits(b, strlen(b));
    return (first > second) - (first < second);
}

/* Shuffled: in the order that they ran, largest first, the latest few would seem to foretell any
 * task, and a large new one would be sized like the smallest. */
void teacher_review(struct teacher *teacher)
{
    teacher_recall(teacher);
    qsort(teacher->outcomes, teacher->count, sizeof(struct outcome), compare_hashes);
    relearn(teacher);
}

void teacher_add(struct teacher *teacher, uint32_t task, const struct attempt *success,
                 size_t known_at_start)
{
    if (!is_telling(teacher, success))
        return;
    if (teacher->veterans.count && teacher->count - teacher->veterans.count >= FEW - 1) {
        teacher_review(teacher);
        return;
    }
    struct outcome *outcome = &teacher->outcomes[teacher->count++ % KEPT];
    *outcome = (struct outcome){&teacher->plan->def->tasks.items[task], success};
    learn(teacher, outcome, known_at_start);
    /* Among hundreds of outcomes, one more that fitted its request changes little. */
    bool stays_brief = teacher->is_brief && seconds_of(success) < 10 * BRIEF_S;
    if (++teacher->unheeded > (stays_brief ? 4 * KEPT : kept_count(teacher) / 32))
        renew_answers(teacher);
    if (teacher->count < teacher->next_choice)
        return;
    teacher->next_choice = teacher->count + MIN(teacher->count / 2, 4 * KEPT);
    if (choose_feature(teacher))
        relearn(teacher);
}

void teacher_exceeded(struct teacher *teacher, uint32_t task, double amount, double seconds)
{
    const struct task *item = &teacher->plan->def->tasks.items[task];
    const struct history *history = ledger_find(teacher->plan->ledger, item->id);
    heed_kill(teacher, item, history ? history->last : NULL);
    learner_exceeded(teacher->learner, task,
                     sample_of(teacher_x(teacher, task), amount, fmax(seconds, 0.001)));
    teacher->edition++;
}

void teacher_settle(struct teacher *teacher, uint32_t task)
{
    learner_settle(teacher->learner, task);
}

size_t teacher_known(const struct teacher *teacher)
{
    return learner_known(teacher->learner);
}

double teacher_largest(const struct teacher *teacher)
{
    return teacher->largest;
}

const char *teacher_feature(const struct teacher *teacher)
{
    const struct strvec *names = sizer_feature_names(teacher->plan->def->sizer);
    return teacher->feature == NO_FEATURE ? NULL : names->items[teacher->feature];
}

static struct advice ask(const struct teacher *teacher, const struct question *question)
{
    return teacher->which == RESOURCE_MEM
               ? learner_least_waste(teacher->learner, question)
               : learner_within_risk(teacher->learner, question, TIME_RISK);
}

static struct advice ask_or_recall(struct teacher *teacher, const struct question *question)
{
    if (question->exceeded > 0)
        return ask(teacher, question);
    double step = teacher->is_brief ? BRIEF_X_STEP : X_STEP;
    int64_t key = (int64_t)ceil(log(question->x) / step);
    struct answer *answer = &teacher->answers[(uint64_t)key % ANSWERS];
    if (answer->edition != teacher->edition || answer->key != key) {
        struct question rounded = *question;
        rounded.x = exp((double)key * step);
        *answer = (struct answer){key, teacher->edition, ask(teacher, &rounded)};
    }
    return answer->advice;
}

struct advice teacher_advise(struct teacher *teacher, const struct question *question)
{
    struct advice advice = ask_or_recall(teacher, question);
    advice.request = fmax(advice.request, floor_at(teacher, question->x));
    return advice;
}

/* A task that shows the feature's unit. NULL if no formula could follow the feature. */
static const struct task *task_with_feature(const struct teacher *teacher)
{
    const struct task *task = NULL;
    for (size_t i = 0; teacher->feature != NO_FEATURE && i < kept_count(teacher); i++) {
        double value = feature_of(teacher, outcome_at(teacher, i)->task);
        if (value < 0)
            return NULL;
        if (value > 0)
            task = outcome_at(teacher, i)->task;
    }
    return task;
}

static void add_example(const struct teacher *teacher, const struct outcome *outcome,
                        bool has_feature, struct lesson *lesson)
{
    double x = has_feature ? feature_of(teacher, outcome->task) : 1;
    *ARRAY_PUSH(lesson->examples, lesson->count) =
        (struct example){isnan(x) ? EXAMPLE_NO_X : x, use_of(teacher, outcome->attempt),
                         seconds_of(outcome->attempt), (double)outcome->attempt->request.mem_bytes};
}

void teacher_lesson(const struct teacher *teacher, struct lesson *lesson)
{
    const struct plan *plan = teacher->plan;
    const struct task *task = task_with_feature(teacher);
    lesson->is_auto = sizer_is_auto(plan->def->sizer, RESOURCE_MEM);
    if (task) {
        struct facts facts = facts_of(teacher, task);
        lesson->feature =
            sizer_feature_as_number(plan->def->sizer, (size_t)teacher->feature, task, &facts);
    }
    for (size_t i = 0; i < kept_count(teacher); i++)
        add_example(teacher, outcome_at(teacher, i), task != NULL, lesson);
    /* A formula from the survivors alone would advise what the others were killed with. */
    for (uint32_t i = 0; lesson->count && lesson->count < 2 * KEPT && i < plan->ledger->count;
         i++) {
        const struct history *history = ledger_at(plan->ledger, i);
        if (!was_killed(history->last) ||
            history->last->origin->command_hash != plan->def->command_hash)
            continue;
        struct outcome killed = {tasklist_find(&plan->def->tasks, history->id), history->last};
        if (killed.task)
            add_example(teacher, &killed, task != NULL, lesson);
    }
}
