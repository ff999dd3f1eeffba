#include "unit.h"

#include "host/leftover_role.h"

#define SERVER .wait = WAITS_FOR_EVENT, .listens = true

TEST(a_leftover_is_idle_only_on_evidence)
{
    static const struct {
        const char *why;
        struct leftover_facts facts;
        enum leftover_role role;
        bool serves_worker;
    } cases[] = {
        {"a server", {"redis", SERVER}, LEFTOVER_IDLE, true},
        {"with a client", {"redis", SERVER, .is_connected = true}, LEFTOVER_BUSY, true},
        {"with a result open", {"nc", SERVER, .may_write_result = true}, LEFTOVER_BUSY, true},
        {"in disk wait", {"redis", .wait = WAITS_NOT, .listens = true}, LEFTOVER_BUSY, false},
        {"an agent", {"gpg-agent", .wait = WAITS_FOR_EVENT}, LEFTOVER_IDLE, true},
        {"a tunnel",
         {"ssh", SERVER, .is_connected = true, .is_detached = true},
         LEFTOVER_IDLE,
         true},
        {"a remote command", {"ssh", SERVER, .is_connected = true}, LEFTOVER_BUSY, true},
        {"a download",
         {"curl", .wait = WAITS_FOR_EVENT, .is_connected = true},
         LEFTOVER_BUSY,
         false},
        {"its reader",
         {"wget", .wait = WAITS_FOR_SOCKET, .is_connected = true},
         LEFTOVER_BUSY,
         false},
        {"a timer", {"node", .wait = WAITS_FOR_EVENT}, LEFTOVER_BUSY, true},
        {"a lock", {"flock", .wait = WAITS_FOR_FILE}, LEFTOVER_BUSY, false},
        {"a bare sleep", {"sleep", .wait = WAITS_FOR_TIME}, LEFTOVER_IDLE, true},
        {"a pause",
         {"sleep", .wait = WAITS_FOR_TIME, .parent_goes_on = true},
         LEFTOVER_BUSY,
         false},
        {"an empty instance", {"appinit", .wait = WAITS_FOR_EVENT}, LEFTOVER_IDLE, true},
        {"tail -f", {"tail", .wait = WAITS_FOR_EVENT}, LEFTOVER_IDLE, true},
        {"the tail of a pipe", {"tail", .wait = WAITS_FOR_PIPE}, LEFTOVER_FOLLOWER, true},
        {"a wrapper",
         {"bash", .wait = WAITS_FOR_EVENT, .has_child = true},
         LEFTOVER_FOLLOWER,
         true},
        {"a sleeping parent",
         {"perl", .wait = WAITS_FOR_TIME, .has_child = true},
         LEFTOVER_BUSY,
         false},
        {"a server's fork",
         {"postgres", .wait = WAITS_FOR_EVENT, .is_fork = true},
         LEFTOVER_FOLLOWER,
         true},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct leftover_facts facts = cases[i].facts;
        if (leftover_role(&facts) != cases[i].role ||
            leftover_serves_worker(&facts) != cases[i].serves_worker)
            fail_msg("%s", cases[i].why);
        facts.writes_out = true;
        assert_int_not_equal(leftover_role(&facts), LEFTOVER_IDLE);
    }
}

TESTS(cmocka_unit_test(a_leftover_is_idle_only_on_evidence))
