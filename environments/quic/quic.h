/* The QUIC peer: OpenSSL's own QUIC, on the probe's plans, contexts and records.
 * The library reads and writes datagrams in memory. The sockets are ours, so every datagram is seen and none is
 * bundled with another. */
#ifndef QUIC_H
#define QUIC_H

#include "../probe/probe.h"

#include <netdb.h>
#include <sys/param.h>

#define LARGEST_DATAGRAM 1472
#define BATCH 32 /* datagrams that OpenSSL takes in at once */
#define RECEIVE_BUFFER (1 << 22) /* or as much of it as the kernel allows */

struct datagram {
    bool sent;
    uint16_t size;
    uint32_t mark; /* its last four bytes, which are part of an authentication tag and so tell it from the others */
};

/* A connection, with what QUIC adds to it. */
struct flow {
    TAILQ_ENTRY(flow) queue;
    struct connection *c;
    SSL *listener;            /* a server's; see server.c */
    BIO *inbox, *outbox;      /* the library's */
    struct sockaddr_in peer;  /* of a server; a client's socket is connected */
    int64_t wake;             /* when the library's next timer fires */
    int64_t answered;         /* when the client read the server's hello, or 0 */
    int64_t confirmed;        /* when it read HANDSHAKE_DONE, or 0 */
    void *http;               /* pqlab-fetch's */
    bool logging;
    struct datagram *log;
    size_t logged, finished_after;
};
TAILQ_HEAD(flows, flow);

/* flow.c */
int about_openssl(const char *const *features); /* the list ends in NULL */
void flow_contexts(struct plan *plan, enum side side);
void flow_attach(struct flow *f, SSL *ssl);
void flow_take(struct flow *f, const unsigned char *datagram, size_t size, const BIO_ADDR *from);
void flow_tick(struct flow *f);
void flow_send(struct flow *f);
enum progress flow_handshake(struct flow *f);
bool flow_closed(struct flow *f);
void flow_report(const struct flow *f);
void flow_free(struct flow *f);

/* dial.c */
void offer_protocol(SSL *ssl, const char *name);
void flow_dial(struct flow *f, const struct addrinfo *server, int epoll);
bool flow_receive(struct flow *f);
void flow_hang_up(struct flow *f, uint64_t code);

/* alarm.c */
struct epoll_event;
int alarm_wait(int epoll, struct epoll_event *events, int size, int64_t spin_ns, int64_t until);

/* attempts.c runs a client's plan. The program that links it says what an attempt is. */
int run_attempts(struct plan *plan);
int64_t attempt_deadline(const struct connection *c);
struct flow *attempt_new(struct config *config);
enum progress attempt_start(struct flow *f, const struct addrinfo *server, int epoll);
enum progress attempt_advance(struct flow *f, uint32_t events);
void attempt_end(struct flow *f);

#endif
