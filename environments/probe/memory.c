/* The floor that the client and server are judged against: the same handshakes in one thread, through memory. */
#include "probe.h"

#define ROOM (1 << 16)

int run_memory(struct plan *client, struct plan *server)
{
    if (client->config_count != server->config_count)
        die("the two plans have different numbers of configs");
    contexts_make(client, CLIENT);
    contexts_make(server, SERVER);
    for (size_t i = 0; i < client->attempt_count; i++) {
        int64_t config = client->attempts[i].config;
        struct connection *c = connection_new(&client->configs[config], CLIENT);
        struct connection *s = connection_new(&server->configs[config], SERVER);
        BIO *near, *far;
        if (!c->ssl || !s->ssl || !BIO_new_bio_pair(&near, ROOM, &far, ROOM))
            die("cannot set up config %lld", (long long)config);
        SSL_set_bio(c->ssl, near, near);
        SSL_set_bio(s->ssl, far, far);

        c->index = i;
        c->state = HANDSHAKING;
        c->started = c->connected = now();
        enum progress serving = WAITING;
        while (connection_handshake(c) == WAITING && serving == WAITING)
            serving = connection_handshake(s);
        if (serving == WAITING)
            serving = connection_handshake(s);
        if (serving != DONE || !c->finished)
            die("a handshake in memory failed: %s", *c->error ? c->error : s->error);
        report(c);
        connection_free(c);
        connection_free(s);
    }
    return 0;
}
