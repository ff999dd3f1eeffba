#include "../store/store_bench.h"

#include "agent/deadline.h"

TEST(a_job_starts_only_tasks_whose_whole_limit_it_has_left)
{
    BENCH(b);
    AUTO(session_free) struct session *session = session_new(NULL, NULL);
    struct job_def def = {.spec = &(struct spec){0}};
    struct job_share share = {.time_left_s = 3600, .length_s = 4 * 3600};
    struct deadline *deadline =
        deadline_open(&(struct agent_setup){&def, b.ledger, session, .job = &share});
    assert_true(deadline_allows(deadline, &(struct attempt_spec){.request.time_s = 60}));
    assert_false(deadline_allows(deadline, &(struct attempt_spec){.request.time_s = 3601}));
    assert_true(deadline_allows(deadline, &(struct attempt_spec){.request.time_s = 1800}));
    assert_false(deadline_allows(deadline, &(struct attempt_spec){.cut_off_s = 3000}));
    deadline_close(deadline);
}

TESTS(cmocka_unit_test(a_job_starts_only_tasks_whose_whole_limit_it_has_left))
