#include "scheduler/roll.h"

#include "base/clock.h"
#include "scheduler/words.h"

enum { FRESH_S = 1, MOST_DOUBLE_CHECKS = 3 };

/* Without the server's name, which PBS spells in more than one way. */
static char *key_of(const char *id, int64_t index)
{
    return str_printf("%lld_%lld", (long long)words_number(id), (long long)index);
}

static void add_live(struct roll *roll, const struct job_rows *rows)
{
    for (const struct job_row *row = rows->items; row < rows->items + rows->count; row++) {
        if (row->phase == JOB_ENDED || row->may_be_stale)
            continue;
        strvec_take(&roll->keys, key_of(row->id, row->index));
        map_add(&roll->live, roll->keys.items[roll->keys.count - 1], 0);
    }
}

static void call(struct roll *roll, struct scheduler *scheduler)
{
    AUTO(job_rows_free) struct job_rows rows = {0};
    AUTO(error_clear) struct error err = {0};
    roll_free(roll);
    roll->kind = scheduler->kind;
    roll->answered = scheduler->ops->list(scheduler, &rows, &err);
    add_live(roll, &rows);
}

/* The listing lacks the jobs of another user, whose run this may be. */
static void double_check(struct roll *roll, struct scheduler *scheduler, const char *job_id)
{
    AUTO(strvec_free) struct strvec ids = {0};
    AUTO(job_rows_free) struct job_rows rows = {0};
    AUTO(error_clear) struct error err = {0};
    strvec_push(&ids, job_id);
    scheduler->ops->recall(scheduler, &ids, &rows, &err);
    add_live(roll, &rows);
}

enum aliveness roll_ask(struct roll *roll, enum backend kind, const char *job_id)
{
    struct scheduler scheduler = scheduler_of(kind);
    const char *rest = job_id + strspn(job_id, "0123456789");
    if (rest == job_id)
        return ALIVE_CANNOT_TELL;
    AUTO(str_free)
    char *key = key_of(job_id, *rest == '_' || *rest == '[' ? words_number(rest + 1) : NO_INDEX);
    if (roll->kind != kind || clock_now_s() > roll->called_s + FRESH_S) {
        call(roll, &scheduler);
        roll->called_s = clock_now_s();
    }
    if (!roll->answered)
        return ALIVE_CANNOT_TELL;
    if (map_get(&roll->live, key) == MAP_MISSING && roll->double_checks++ < MOST_DOUBLE_CHECKS) {
        double_check(roll, &scheduler, job_id);
        roll->incomplete |= map_get(&roll->live, key) != MAP_MISSING;
    }
    if (map_get(&roll->live, key) != MAP_MISSING)
        return ALIVE_YES;
    return roll->incomplete ? ALIVE_CANNOT_TELL : ALIVE_NO;
}

void roll_free(struct roll *roll)
{
    strvec_free(&roll->keys);
    map_free(&roll->live);
    *roll = (struct roll){0};
}
