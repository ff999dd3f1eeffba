#include "report/advice.h"

#include "base/show.h"
#include "report/phrase.h"

enum { MORE_ATTEMPTS = 9 };

struct adviser {
    const struct digest *digest;
    const struct repeat *call;
    enum audience audience;
    struct advice advice;
};

PRINTF(3, 4)
static struct step *add_step(struct adviser *adviser, char *command, const char *format, ...)
{
    struct step *step = ARRAY_PUSH(adviser->advice.steps, adviser->advice.count);
    va_list args;
    va_start(args, format);
    *step = (struct step){.what = str_vprintf(format, args), .command = command};
    va_end(args);
    return step;
}

static char *run_again(const struct adviser *adviser, const struct standing *example,
                       const struct strvec *flags)
{
    if (adviser->call)
        return paste_run(adviser->call, flags);
    return paste_recorded_run(adviser->digest->ledger, example, flags, adviser->audience);
}

/* The shards of an array job are started by a script, which is where a flag must be added. */
static const char *whereabouts(const struct adviser *adviser)
{
    const struct header *latest = adviser->digest->ledger->latest;
    if (!latest || latest->shard.count < 2 || latest->inside == ON_LOCAL)
        return "";
    return adviser->call ? ", in the array script" : ", here or by adding that to the array script";
}

static void advise_on_failures(struct adviser *adviser)
{
    const struct digest *digest = adviser->digest;
    const struct standing *example = &digest->hopeless_example;
    if (adviser->audience == FOR_OWNER)
        add_step(adviser, paste_reader(digest->ledger, "explain", example->id),
                 "to look into a failure");
    const struct header *latest = digest->ledger->latest;
    AUTO(strvec_free) struct strvec flags = {0};
    strvec_push(&flags, "--retry-failed");
    if (latest && latest->caps.attempts > 0 && digest->most_attempts >= latest->caps.attempts) {
        strvec_push(&flags, "--attempts");
        strvec_take(&flags, str_printf("%lld", (long long)digest->most_attempts + 1));
    }
    AUTO(str_free) char *added = strvec_join(&flags, " ");
    bool in_script = *whereabouts(adviser);
    add_step(adviser, run_again(adviser, example, &flags), "to retry what failed%s%s%s, once %s",
             in_script ? " with " : "", in_script ? added : "", whereabouts(adviser),
             digest->still_short == digest->hopeless ? "the command or its script is changed"
                                                     : "the cause is mended");
}

static char *cost_text(const struct proposal *proposal)
{
    struct strbuf text = {0};
    strbuf_puts(&text, proposal->unlimited ? "at least " : "at most ");
    size_t start = text.length;
    for (int kind = 0; kind < BUDGET_COUNT; kind++)
        if (proposal->cost.amount[kind] > 0)
            strbuf_printf(&text, "%s%s", text.length > start ? ", " : "",
                          phrase_spending(kind, proposal->cost.amount[kind]).text);
    if (text.length == start)
        strbuf_free(&text);
    else
        strbuf_puts(&text, " for the next attempt");
    return text.data;
}

/* A task that saves checkpoints needs no more time, only leave to go on. */
static void advise_on_checkpoints(struct adviser *adviser, const struct proposal *proposal)
{
    const struct attempt *last = proposal->example.last;
    const struct header *latest = adviser->digest->ledger->latest;
    if (!last || last->status != STATUS_TIMEOUT || !last->notes || !last->notes->checkpoint ||
        last->notes->checkpoint == last->notes->resumed_from || !latest ||
        latest->caps.attempts > 0 || !str_equal(proposal->key, "--max-time"))
        return;
    AUTO(str_free) char *attempts = str_printf("%u", last->n + MORE_ATTEMPTS);
    const struct strvec flags = {(char *[]){"--attempts", attempts, NULL}, 2};
    add_step(adviser, run_again(adviser, &proposal->example, &flags),
             "to go on from checkpoints, with the same time limit and --attempts %s%s", attempts,
             whereabouts(adviser));
}

static void advise_on_proposal(struct adviser *adviser, const struct proposal *proposal)
{
    AUTO(str_free) char *flag = strvec_join(&proposal->flag, " ");
    bool tried = proposal->example.last != NULL;
    struct step *step =
        add_step(adviser, run_again(adviser, &proposal->example, &proposal->flag),
                 "to %s %s with %s%s", tried ? "retry" : "run",
                 phrase_count(proposal->count, "task").text, flag, whereabouts(adviser));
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

static void advise_on_shards(struct adviser *adviser)
{
    const struct ledger *ledger = adviser->digest->ledger;
    size_t count = 0;
    AUTO(ptr_free) uint32_t *missing = ledger_missing_shards(ledger, &count);
    if (!count)
        return;
    uint32_t shards = ledger->latest->shard.count;
    AUTO(str_free) char *list = range_text(missing, count);
    AUTO(str_free) char *first = str_printf("%u/%u", missing[0], shards);
    const struct strvec flags = {(char *[]){"--shard", first, NULL}, 2};
    add_step(adviser, run_again(adviser, &(struct standing){0}, &flags),
             "shard%s %s of %u never ran; to run %s", plural((int64_t)count), list, shards,
             count == 1 ? "it" : "the first");
}

static void advise_on_rest(struct adviser *adviser)
{
    const struct digest *digest = adviser->digest;
    const struct header *latest = digest->ledger->latest;
    bool sharded = !adviser->call && latest && latest->shard.count > 1;
    add_step(adviser, run_again(adviser, &digest->left_example, NULL), "to run the %s left, %s",
             phrase_count(digest->left, "task").text,
             digest->short_of_room ? "make room on the disk and repeat the command"
             : sharded             ? "start the shards again, or all in one"
                                   : "repeat the command");
}

struct advice advice_for(const struct digest *digest, const struct repeat *call,
                         enum audience audience)
{
    struct adviser adviser = {.digest = digest, .call = call, .audience = audience};
    bool on_its_way = call ? digest->counts[STATUS_QUEUED] + digest->counts[STATUS_RUNNING] > 0
                           : view_activity(digest->ledger).live;
    if (digest->hopeless)
        advise_on_failures(&adviser);
    for (size_t i = 0; i < digest->proposal_count; i++) {
        advise_on_checkpoints(&adviser, &digest->proposals[i]);
        advise_on_proposal(&adviser, &digest->proposals[i]);
    }
    if (digest->left && !on_its_way)
        advise_on_rest(&adviser);
    if (digest->left && !call)
        advise_on_shards(&adviser);
    if (on_its_way && call)
        add_step(&adviser, paste_reader(digest->ledger, "status --watch", NULL), "to follow it");
    return adviser.advice;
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
