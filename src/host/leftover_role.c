#include "host/leftover_role.h"

/* These hide their descriptors, or serve without listening. */
static bool is_agent(const char *name)
{
    static const char *const names[] = {"ssh-agent", "gpg-agent", "scdaemon",
                                        "dirmngr",   "keyboxd",   "dbus-launch"};
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        if (str_equal(name, names[i]))
            return true;
    return false;
}

static bool has_no_next_step(const struct leftover_facts *facts)
{
    if (str_equal(facts->name, "sleep"))
        return !facts->parent_goes_on;
    if (str_equal(facts->name, "appinit")) /* it holds an Apptainer instance open */
        return facts->wait == WAITS_FOR_EVENT && !facts->has_child;
    bool follows = facts->wait == WAITS_FOR_EVENT || facts->wait == WAITS_FOR_TIME;
    return str_equal(facts->name, "tail") && follows;
}

static bool waits_for_clients(const struct leftover_facts *facts)
{
    /* A tunnel, or the master that ControlPersist leaves, is connected even when it is idle. */
    bool is_tunnel = str_equal(facts->name, "ssh") && facts->is_detached;
    return facts->wait == WAITS_FOR_EVENT && !facts->may_write_result &&
           (is_agent(facts->name) || (facts->listens && (!facts->is_connected || is_tunnel)));
}

static bool waits_for_relative(const struct leftover_facts *facts)
{
    return facts->wait == WAITS_FOR_PIPE ||
           (facts->wait == WAITS_FOR_EVENT && !facts->listens && !facts->is_connected &&
            (facts->has_child || facts->is_fork));
}

enum leftover_role leftover_role(const struct leftover_facts *facts)
{
    if (!facts->writes_out && (has_no_next_step(facts) || waits_for_clients(facts)))
        return LEFTOVER_IDLE;
    return waits_for_relative(facts) ? LEFTOVER_FOLLOWER : LEFTOVER_BUSY;
}

bool leftover_serves_worker(const struct leftover_facts *facts)
{
    bool takes_requests = facts->wait == WAITS_FOR_EVENT || facts->wait == WAITS_FOR_SOCKET;
    return has_no_next_step(facts) || facts->wait == WAITS_FOR_PIPE ||
           (takes_requests && (facts->listens || !facts->is_connected));
}
