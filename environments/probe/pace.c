/* When the client's next attempt may start. */
#include "probe.h"

int64_t next_due(const struct plan *plan, size_t started_count, bool any_open, int64_t first_start, int64_t last_start)
{
    if (started_count == plan->attempt_count)
        return NEVER;
    const struct config *coming = &plan->configs[plan->attempts[started_count].config];
    if (any_open && coming->resume && !coming->session)
        return NEVER; /* its ticket may be on the way */
    if (plan->open_loop)
        return first_start + plan->attempts[started_count].at_ns;
    if (!any_open)
        return last_start + plan->gap_ns;
    if (!plan->overlap)
        return NEVER;
    /* Let an unhindered handshake end, then idle nine times as long as it computes: a stalled one that wakes will
     * find the CPU free nine times in ten or more. */
    const struct config *last = &plan->configs[plan->attempts[started_count - 1].config];
    if (!last->best_whole)
        return last_start + 250 * MS;
    int64_t idle = 9 * last->best_computing;
    return last_start + last->best_whole + (idle > 10 * MS ? idle : 10 * MS);
}

static void keep_least(int64_t *least, int64_t value)
{
    if (!*least || value < *least)
        *least = value;
}

/* Learns from a finished handshake how long an unhindered one takes. */
void pace_note(const struct connection *c)
{
    if (c->retransmissions)
        return;
    struct config *config = c->config;
    keep_least(&config->best_connect, c->connected - c->started);
    keep_least(&config->best_handshake, c->finished - c->connected);
    config->best_whole = config->best_connect + config->best_handshake;
    config->best_computing = config->best_handshake - config->best_connect;
}
