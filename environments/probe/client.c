/* The client: makes the plan's attempts one after another, overlapping stalled ones, or on a schedule. */
#include "probe.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define NEVER INT64_MAX

static struct plan *plan;
static struct connections open_ones = TAILQ_HEAD_INITIALIZER(open_ones);
static struct addrinfo *server;
static struct connection *next; /* made ahead, while the server is busy with the attempt before */
static size_t started_count;
static int64_t first_start, last_start;
static int epoll;

static void prepare(void)
{
    if (next || started_count == plan->attempt_count)
        return;
    next = connection_new(&plan->configs[plan->attempts[started_count].config], CLIENT);
    next->index = started_count;
}

static void set_deadline(struct connection *c)
{
    c->deadline = now() + plan->timeout_ms * MS;
    TAILQ_INSERT_TAIL(&open_ones, c, queue);
}

static void tcp_facts(struct connection *c)
{
    struct sockaddr_in6 own = {0}; /* the port is at the same place in both families */
    getsockname(c->fd, (struct sockaddr *)&own, &(socklen_t){sizeof own});
    c->port = ntohs(own.sin6_port);
    connection_tcp_facts(c);
}

static void finish(struct connection *c)
{
    TAILQ_REMOVE(&open_ones, c, queue);
    if (c->state != CLOSING) {
        if (!c->finished)
            tcp_facts(c);
        report(c);
        keylog_flush();
    }
    if (c->state == READING && c->config->resume && SSL_SESSION_has_ticket(SSL_get0_session(c->ssl)) && !*c->error) {
        SSL_SESSION_free(c->config->session);
        c->config->session = need(SSL_SESSION_dup(SSL_get0_session(c->ssl)));
    }
    if (!plan->polite) /* a reset leaves no TIME_WAIT entry to slow later connects */
        setsockopt(c->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    connection_free(c);
}

static void start(int64_t due)
{
    prepare();
    struct connection *c = next;
    struct config *config = c->config;
    next = NULL;
    started_count++;
    set_deadline(c);
    if (!c->ssl) {
        strcpy(c->error, config->error);
        c->unsupported = true;
        return finish(c);
    }
    int fd = socket(server->ai_family, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (fd < 0)
        die("cannot open a socket: %s", strerror(errno));
    connection_attach(c, fd, epoll);
    if (config->session) {
        SSL_SESSION *copy = need(SSL_SESSION_dup(config->session)); /* libssl spoils a session that it has used */
        c->offered_session = SSL_set_session(c->ssl, copy);
        SSL_SESSION_free(copy);
    }
    ((struct sockaddr_in *)server->ai_addr)->sin_port = htons(config->port);
    c->started_at = clock_ns(CLOCK_REALTIME);
    c->started = last_start = now();
    c->late = plan->open_loop ? c->started - due : 0;
    if (connect(fd, server->ai_addr, server->ai_addrlen) && errno != EINPROGRESS) {
        connection_fail(c, "connect", errno);
        finish(c);
    }
}

static void keep_best(int64_t *best, int64_t value)
{
    if (!*best || value < *best)
        *best = value;
}

/* When the next attempt may start. */
static int64_t next_due(void)
{
    if (started_count == plan->attempt_count)
        return NEVER;
    if (plan->open_loop)
        return first_start + plan->attempts[started_count].at_ns;
    if (TAILQ_EMPTY(&open_ones))
        return last_start + plan->gap_ns;
    const struct config *coming = &plan->configs[plan->attempts[started_count].config];
    if (!plan->overlap || (coming->resume && !coming->session))
        return NEVER;
    /* Let an unhindered handshake end, then idle nine times as long as it computes: a stalled one that wakes will
     * find the CPU free nine times in ten or more. */
    const struct config *last = &plan->configs[plan->attempts[started_count - 1].config];
    if (!last->best_handshake)
        return last_start + 250 * MS;
    int64_t idle = 9 * (last->best_handshake - last->best_connect);
    return last_start + last->best_connect + last->best_handshake + (idle > 10 * MS ? idle : 10 * MS);
}

static void after_handshake(struct connection *c)
{
    struct config *config = c->config;
    tcp_facts(c);
    if (!c->retransmissions) {
        keep_best(&config->best_connect, c->connected - c->started);
        keep_best(&config->best_handshake, c->finished - c->connected);
    }
    TAILQ_REMOVE(&open_ones, c, queue);
    set_deadline(c);
    SSL_set_options(c->ssl, SSL_OP_IGNORE_UNEXPECTED_EOF);
    c->state = REQUESTING;
    if (config->path || config->goodbye || (config->resume && !SSL_session_reused(c->ssl)))
        return;
    /* There is nothing to read: tidy up while the server checks the Finished message, then wait for its close. */
    report(c);
    keylog_flush();
    SSL_free(c->ssl);
    c->ssl = NULL;
    c->state = CLOSING;
    prepare();
}

static enum progress request(struct connection *c)
{
    const struct config *config = c->config;
    if (config->path) {
        static char text[4096];
        const char *name = config->name ? config->name : "pqlab";
        bool ipv6 = strchr(name, ':');
        int size = snprintf(text, sizeof text, "GET %s HTTP/1.1\r\nHost: %s%s%s\r\nConnection: close\r\n\r\n",
                            config->path, ipv6 ? "[" : "", name, ipv6 ? "]" : "");
        if (size >= (int)sizeof text)
            die("the request is longer than %zu bytes", sizeof text);
        c->response.requested = now();
        int result = SSL_write(c->ssl, text, size);
        if (result <= 0 && connection_outcome(c, result) == WAITING)
            return WAITING;
    }
    if (config->goodbye)
        SSL_shutdown(c->ssl);
    return DONE; /* even if writing failed: an alert that says why may be waiting to be read */
}

static enum progress read_to_end(struct connection *c)
{
    static char buffer[1 << 14];
    struct response *r = &c->response;
    int size;
    while ((size = SSL_read(c->ssl, buffer, sizeof buffer)) > 0) {
        r->last_byte = now();
        if (!r->bytes)
            r->first_byte = r->last_byte;
        int64_t room = (int64_t)sizeof r->head - 1 - r->bytes;
        if (room > 0)
            memcpy(r->head + r->bytes, buffer, size < room ? size : room);
        r->bytes += size;
        if (r->last_byte > c->deadline)
            return WAITING;
    }
    return connection_outcome(c, size);
}

static void advance(struct connection *c, uint32_t events)
{
    enum progress progress = DONE;
    if (c->state == CONNECTING) {
        c->connected = now();
        int error = 0;
        if (events & (EPOLLERR | EPOLLHUP)) {
            getsockopt(c->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
            connection_fail(c, "connect", error);
            return finish(c);
        }
        c->state = HANDSHAKING;
    }
    if (c->state == HANDSHAKING && (progress = connection_handshake(c)) == DONE)
        after_handshake(c);
    if (c->state == REQUESTING && (progress = request(c)) == DONE)
        c->state = READING;
    if (c->state == READING)
        progress = read_to_end(c);
    if (c->state == CLOSING)
        progress = read(c->fd, &(char){0}, 1) < 0 && errno == EAGAIN ? WAITING : DONE;
    if (progress != WAITING)
        finish(c);
}

static void expire(void)
{
    static const char *const doing[] = {"connect", "handshake", "request", "waiting for the server's answer", "close"};
    for (struct connection *c; (c = TAILQ_FIRST(&open_ones)) && c->deadline <= now();) {
        c->timed_out = true;
        snprintf(c->error, sizeof c->error, "%s: timed out after %lld ms", doing[c->state], (long long)plan->timeout_ms);
        finish(c);
    }
}

int run_client(struct plan *the_plan)
{
    plan = the_plan;
    int error = getaddrinfo(plan->address, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &server);
    if (error)
        die("cannot find the server's address: %s", gai_strerror(error));
    contexts_make(plan, CLIENT);
    epoll = epoll_create1(0);
    int alarm = timerfd_create(CLOCK_MONOTONIC, 0);
    if (alarm < 0 || epoll_ctl(epoll, EPOLL_CTL_ADD, alarm, &(struct epoll_event){.events = EPOLLIN | EPOLLET}))
        die("cannot make a timer: %s", strerror(errno));

    first_start = last_start = now(); /* so the gap holds from one process to the next too */
    for (int64_t alarm_at = 0; started_count < plan->attempt_count || !TAILQ_EMPTY(&open_ones);) {
        int64_t due = next_due();
        if (due <= now()) {
            start(due);
            continue;
        }
        if (due != NEVER && due != alarm_at) {
            struct itimerspec time = {.it_value = {due / (1000 * MS), due % (1000 * MS)}};
            timerfd_settime(alarm, TFD_TIMER_ABSTIME, &time, NULL);
            alarm_at = due;
        }
        struct epoll_event events[64];
        int count = events_wait(epoll, events, COUNT(events), plan->spin_ns, &open_ones);
        for (int i = 0; i < count; i++)
            if (events[i].data.ptr)
                advance(events[i].data.ptr, events[i].events);
        expire();
    }
    json_number("ended_ns", now());
    json_end();
    freeaddrinfo(server);
    return 0;
}
