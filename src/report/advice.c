#include "report/advice.h"

#include "base/show.h"
#include "report/phrase.h"

enum { MORE_ATTEMPTS = 9 };

struct advice_builder {
    const struct totals *totals;
    const struct spec *call;
    enum audience audience;
    struct advice advice;
};

PRINTF(3, 4)
static struct step *add_step(struct advice_builder *builder, char *command, const char *format, ...)
{
    struct step *step = ARRAY_PUSH(builder->advice.steps, builder->advice.count);
    va_list args;
    va_start(args, format);
    *step = (struct step){.what = str_vprintf(format, args), .command = command};
    va_end(args);
    return step;
}

static char *run_again(const struct advice_builder *builder, const struct task_view *example,
                       const struct strvec *flags)
{
    const struct spec *call = builder->call;
    AUTO(strvec_free) struct strvec all = {0};
    /* A run's advice, with its counts and costs, is for the tasks that it was given. */
    if (call && call->shard.count > 1) {
        strvec_push(&all, "--shard");
        strvec_take(&all, str_printf("%u/%u", call->shard.index, call->shard.count));
    }
    for (size_t i = 0; call && i < call->only.count; i++) {
        strvec_push(&all, "--only");
        strvec_push(&all, call->only.items[i]);
    }
    if (flags)
        strvec_extend(&all, flags);
    return suggest_recorded_run(builder->totals->ledger, call ? &(struct task_view){0} : example,
                                all.count ? &all : NULL, builder->audience);
}

/* Where the user must add a flag: for the shards of an array job, in the script that starts them.
 * */
static const char *where_to_add_flag(const struct advice_builder *builder)
{
    const struct header *latest = ledger_latest(builder->totals->ledger);
    if (!latest || latest->shard.count < 2 || latest->inside == ON_LOCAL)
        return "";
    return ", here or by adding that to the array script";
}

/* Users of other tools expect --attempts to try an error again. */
static void advise_on_retries(struct advice_builder *builder)
{
    const struct totals *totals = builder->totals;
    const struct header *latest = ledger_latest(totals->ledger);
    if (!latest || latest->caps.attempts < 2 ||
        !(totals->counts[STATUS_ERROR] + totals->counts[STATUS_CRASHED]))
        return;
    AUTO(json_free) struct json *settings = view_settings_of(latest);
    if (json_get(settings, "retries"))
        return;
    AUTO(str_free) char *retries = str_printf("%lld", (long long)latest->caps.attempts - 1);
    const struct strvec flags = {(char *[]){"--retries", retries, "--retry-failed", NULL}, 3};
    add_step(builder, run_again(builder, &totals->unfixable_example, &flags),
             "--attempts does not retry an error or a crash; to have those retried too");
}

static void advise_on_failures(struct advice_builder *builder)
{
    const struct totals *totals = builder->totals;
    const struct task_view *example = &totals->unfixable_example;
    if (builder->audience == FOR_OWNER)
        add_step(builder, suggest_reader(totals->ledger, "explain", example->id),
                 "to look into a failure");
    advise_on_retries(builder);
    const struct header *latest = ledger_latest(totals->ledger);
    AUTO(strvec_free) struct strvec flags = {0};
    strvec_push(&flags, "--retry-failed");
    if (latest && latest->caps.attempts > 0 && totals->max_attempts_used >= latest->caps.attempts) {
        strvec_push(&flags, "--attempts");
        strvec_take(&flags, str_printf("%lld", (long long)totals->max_attempts_used + 1));
    }
    AUTO(str_free) char *added = strvec_join(&flags, " ");
    bool in_script = *where_to_add_flag(builder);
    add_step(builder, run_again(builder, example, &flags), "to retry what failed%s%s%s, once %s",
             in_script ? " with " : "", in_script ? added : "", where_to_add_flag(builder),
             totals->still_short == totals->unfixable ? "the command or its script is changed"
                                                      : "the cause is fixed");
}

/* A task that had no limit met the machine's, beside other tasks, or its scheduler's default. With
 * a cap, snug sets memory aside for it. */
static void advise_on_first_cap(struct advice_builder *builder)
{
    const struct task_view *example = &builder->totals->unlimited_example;
    const struct header *latest = ledger_latest(builder->totals->ledger);
    int64_t max_bytes = 0;
    for (size_t i = 0; example->id && latest && i < latest->site.tier_count; i++)
        max_bytes = MAX(max_bytes, latest->site.tiers[i].mem_bytes);
    max_bytes -= max_bytes % (max_bytes > GIB ? GIB : MIB);
    if (!max_bytes)
        return;
    struct shown cap = show_size_flag(max_bytes);
    const struct strvec flags = {(char *[]){"--max-mem", cap.text, NULL}, 2};
    add_step(builder, run_again(builder, example, &flags),
             "to retry what ran out of memory with --max-mem %s, the most that a node has",
             cap.text);
}

static char *cost_text(const struct proposal *proposal)
{
    struct strbuf text = {0};
    strbuf_puts(&text, proposal->unlimited ? "probably over "
                       : proposal->in_jobs ? "up to "
                                           : "at most ");
    size_t start = text.length;
    for (int kind = 0; kind < BUDGET_COUNT; kind++)
        if (proposal->cost.amount[kind] > 0)
            strbuf_printf(&text, "%s%s", text.length > start ? ", " : "",
                          phrase_spending(kind, proposal->cost.amount[kind]).text);
    if (text.length == start)
        strbuf_free(&text);
    else
        strbuf_printf(&text, " for the next attempt%s",
                      proposal->in_jobs && !proposal->unlimited ? ", plus what jobs hold beyond it"
                                                                : "");
    return text.data;
}

/* Advises on a task that timed out with a checkpoint. A task that saves checkpoints needs no more
 * time, only leave to go on. */
static void advise_on_checkpoints(struct advice_builder *builder, const struct proposal *proposal)
{
    const struct attempt *last = proposal->example.last;
    const struct header *latest = ledger_latest(builder->totals->ledger);
    if (!last || last->status != STATUS_TIMEOUT || !last->notes || !last->notes->checkpoint ||
        last->notes->checkpoint == last->notes->resumed_from || !latest ||
        latest->caps.attempts > 0 || !str_equal(proposal->key, "--max-time"))
        return;
    AUTO(str_free) char *attempts = str_printf("%u", last->n + MORE_ATTEMPTS);
    const struct strvec flags = {(char *[]){"--attempts", attempts, NULL}, 2};
    add_step(builder, run_again(builder, &proposal->example, &flags),
             "to go on from checkpoints, with the same time limit and --attempts %s%s", attempts,
             where_to_add_flag(builder));
}

static void advise_on_proposal(struct advice_builder *builder, const struct proposal *proposal)
{
    AUTO(str_free) char *flag = strvec_join(&proposal->flag, " ");
    bool tried = proposal->example.last != NULL;
    struct step *step =
        add_step(builder, run_again(builder, &proposal->example, &proposal->flag),
                 "to %s %s with %s%s", tried ? "retry" : "run",
                 phrase_count(proposal->count, "task").text, flag, where_to_add_flag(builder));
    step->cost = cost_text(proposal);
}

/* "0, 3-7". */
static char *range_text(const uint32_t *numbers, size_t count)
{
    struct strbuf text = {0};
    for (size_t first = 0, last = 0; first < count; first = ++last) {
        while (last + 1 < count && numbers[last + 1] == numbers[last] + 1)
            last++;
        strbuf_printf(&text, "%s%u", first ? ", " : "", numbers[first]);
        if (last > first)
            strbuf_printf(&text, "%s%u", last == first + 1 ? ", " : "-", numbers[last]);
    }
    return strbuf_take(&text);
}

static void advise_on_shards(struct advice_builder *builder)
{
    const struct ledger *ledger = builder->totals->ledger;
    size_t count = 0;
    AUTO(ptr_free) uint32_t *missing = view_missing_shards(ledger, &count);
    if (!count)
        return;
    uint32_t shards = ledger_latest(ledger)->shard.count;
    AUTO(str_free) char *list = range_text(missing, count);
    AUTO(str_free) char *first = str_printf("%u/%u", missing[0], shards);
    const struct strvec flags = {(char *[]){"--shard", first, NULL}, 2};
    add_step(builder, run_again(builder, &(struct task_view){0}, &flags),
             "shard%s %s of %u never ran; to run %s", plural((int64_t)count), list, shards,
             count == 1 ? "it" : "the first");
}

static void advise_on_rest(struct advice_builder *builder)
{
    const struct totals *totals = builder->totals;
    const struct header *latest = ledger_latest(totals->ledger);
    bool sharded = !builder->call && latest && latest->shard.count > 1;
    AUTO(strbuf_free) struct strbuf what = {0};
    if (totals->left > totals->retried)
        strbuf_printf(&what, "run the %s left%s",
                      phrase_count(totals->left - totals->retried, "task").text,
                      totals->retried ? ", and " : "");
    if (totals->retried)
        strbuf_printf(&what, "retry %s that failed", phrase_count(totals->retried, "task").text);
    add_step(builder, run_again(builder, &totals->left_example, NULL), "to %s%s", what.data,
             totals->out_of_storage ? ", once there is room on the disk"
             : sharded              ? ", start the shards again, or all in one"
                                    : "");
}

/* The question that snug asks where a redo would be costly, or may not be needed. */
static void advise_on_stale(struct advice_builder *builder)
{
    const struct totals *totals = builder->totals;
    const struct task_view *example = &totals->asked_example;
    bool is_one = totals->asked.count == 1;
    if (totals->written_word) {
        struct strvec flags = {(char *[]){"--writes", (char *)totals->written_word, NULL}, 2};
        add_step(builder, run_again(builder, example, &flags),
                 "if the task%s made that change, to declare the file as output",
                 is_one ? " itself" : "s themselves");
    }
    add_step(builder,
             run_again(builder, example, &(struct strvec){(char *[]){"--keep-results", NULL}, 1}),
             "to accept %s as %s", is_one ? "the stale result" : "the stale results",
             is_one ? "it is" : "they are");
    add_step(builder,
             run_again(builder, example, &(struct strvec){(char *[]){"--rerun-stale", NULL}, 1}),
             "to redo %s, since %s", phrase_count(totals->asked.count, "stale task").text,
             example->detail)
        ->cost = str_printf("about %s%s",
                            phrase_spending(BUDGET_CORE_HOURS, totals->asked.core_s / 3600).text,
                            totals->asked.needs_gpu ? ", with a GPU" : "");
}

struct advice advice_for(const struct totals *totals, const struct spec *call,
                         enum audience audience)
{
    struct advice_builder builder = {.totals = totals, .call = call, .audience = audience};
    bool on_its_way =
        call ? totals->detached || totals->counts[STATUS_QUEUED] || totals->counts[STATUS_RUNNING]
             : view_activity(totals->ledger).live;
    if (totals->unfixable)
        advise_on_failures(&builder);
    advise_on_first_cap(&builder);
    for (size_t i = 0; i < totals->proposal_count; i++) {
        advise_on_checkpoints(&builder, &totals->proposals[i]);
        advise_on_proposal(&builder, &totals->proposals[i]);
    }
    if (totals->left && !on_its_way)
        advise_on_rest(&builder);
    else if (!call && !on_its_way && totals->example_is_ready)
        add_step(&builder, run_again(&builder, &totals->waiting_example, NULL),
                 "to run the tasks whose earlier stage has succeeded since");
    if (totals->unchecked && !on_its_way)
        add_step(&builder, run_again(&builder, &totals->unchecked_example, NULL),
                 "to check %s again", phrase_count(totals->unchecked, "result").text);
    if (totals->asked.count)
        advise_on_stale(&builder);
    if (totals->left && !call)
        advise_on_shards(&builder);
    if (on_its_way && call)
        add_step(&builder, suggest_reader(totals->ledger, "status --watch", NULL), "to follow it");
    return builder.advice;
}

void advice_free(struct advice *advice)
{
    for (size_t i = 0; i < advice->count; i++) {
        free(advice->steps[i].what);
        free(advice->steps[i].cost);
        free(advice->steps[i].command);
    }
    free(advice->steps);
}
