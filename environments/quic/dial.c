/* A client's side of a flow: a connected socket of its own. */
#include "quic.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#define FIRST_PORT 32768
#define PORTS 28000

/* Ports are taken in turn. The kernel picks at random, and would soon repeat one that the server still remembers. */
static int bind_next_port(int fd, int family)
{
    static int turn = -1;
    if (turn < 0)
        turn = now() % PORTS;
    for (int tried = 0; tried < PORTS; tried++) {
        int port = FIRST_PORT + (turn = (turn + 1) % PORTS);
        struct sockaddr_in6 own = {.sin6_family = family, .sin6_port = htons(port)}; /* fits both families */
        if (bind(fd, (struct sockaddr *)&own, sizeof own) == 0)
            return port;
    }
    die("cannot bind a UDP port: %s", strerror(errno));
}

void offer_protocol(SSL *ssl, const char *name)
{
    char list[16];
    int size = snprintf(list, sizeof list, "%c%s", (int)strlen(name), name);
    if (SSL_set_alpn_protos(ssl, (unsigned char *)list, size))
        die("OpenSSL cannot offer the protocol %s", name);
}

/* Sends nothing yet. */
void flow_dial(struct flow *f, const struct addrinfo *server, int epoll)
{
    struct connection *c = f->c;
    c->fd = socket(server->ai_family, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    if (c->fd < 0 || epoll_ctl(epoll, EPOLL_CTL_ADD, c->fd, &(struct epoll_event){.events = EPOLLIN, .data.ptr = f}))
        die("cannot open a socket: %s", strerror(errno));
    setsockopt(c->fd, SOL_SOCKET, SO_RCVBUF, &(int){RECEIVE_BUFFER}, sizeof(int));
    c->port = bind_next_port(c->fd, server->ai_family);
    if (connect(c->fd, server->ai_addr, server->ai_addrlen))
        connection_fail(c, "connect", errno);
    c->state = HANDSHAKING;
}

/* Queues one batch of the datagrams that have come. False if the socket failed. */
bool flow_receive(struct flow *f)
{
    unsigned char datagram[LARGEST_DATAGRAM];
    for (int i = 0; i < BATCH; i++) {
        ssize_t size = recv(f->c->fd, datagram, sizeof datagram, 0);
        if (size < 0 && errno == EAGAIN)
            break;
        if (size < 0) {
            connection_fail(f->c, "UDP", errno);
            return false;
        }
        flow_take(f, datagram, size, NULL);
    }
    return true;
}

/* Sends one CONNECTION_CLOSE, and waits for nothing. */
void flow_hang_up(struct flow *f, uint64_t code)
{
    SSL_SHUTDOWN_EX_ARGS why = {.quic_error_code = code};
    if (f->c->fd < 0)
        return;
    SSL_shutdown_ex(f->c->ssl, SSL_SHUTDOWN_FLAG_RAPID | SSL_SHUTDOWN_FLAG_NO_STREAM_FLUSH, &why, sizeof why);
    flow_tick(f);
    flow_send(f);
}
