/* Counts a handshake's bytes through libssl's message callback. */
#include "probe.h"

#include <string.h>

#define KEY_SHARE 51

struct cursor {
    const unsigned char *at;
    size_t left;
};

/* The next `size` bytes, or none if there are not that many. */
static struct cursor take(struct cursor *from, size_t size)
{
    struct cursor part = {from->at, size <= from->left ? size : 0};
    from->at += part.left;
    from->left = size <= from->left ? from->left - size : 0;
    return part;
}

static size_t number(struct cursor *from, size_t size)
{
    struct cursor part = take(from, size);
    size_t value = 0;
    for (size_t i = 0; i < part.left; i++)
        value = value << 8 | part.at[i];
    return value;
}

static struct cursor vector(struct cursor *from, size_t length_size) { return take(from, number(from, length_size)); }

/* Reads the key shares of a hello (RFC 8446, 4.1.2, 4.1.3 and 4.2.8). After a retry, the second hellos count. */
static void read_hello(struct wire *wire, enum side sender, struct cursor hello)
{
    take(&hello, SSL3_HM_HEADER_LENGTH + 2);
    struct cursor random = take(&hello, SSL3_RANDOM_SIZE);
    vector(&hello, 1);
    if (sender == CLIENT) {
        wire->client_hellos++;
        memcpy(wire->random, random.at, random.left);
        vector(&hello, 2);
        vector(&hello, 1);
    } else {
        take(&hello, 3);
    }
    wire->share[sender] = 0;
    for (struct cursor extensions = vector(&hello, 2); extensions.left;) {
        size_t type = number(&extensions, 2);
        struct cursor body = vector(&extensions, 2);
        if (type != KEY_SHARE)
            continue;
        for (struct cursor shares = sender == CLIENT ? vector(&body, 2) : body; shares.left;) {
            size_t group = number(&shares, 2);
            wire->share[sender] += vector(&shares, 2).left;
            if (sender == SERVER)
                wire->code_point = group;
        }
    }
}

/* RFC 8879, 4. */
static void read_compression(struct wire *wire, struct cursor message)
{
    take(&message, SSL3_HM_HEADER_LENGTH);
    wire->compression = number(&message, 2);
}

static int message_of(int type)
{
    switch (type) {
    case SSL3_MT_CLIENT_HELLO:
    case SSL3_MT_SERVER_HELLO: return HELLO;
    case SSL3_MT_ENCRYPTED_EXTENSIONS: return EXTENSIONS;
    case SSL3_MT_CERTIFICATE_REQUEST: return CERTIFICATE_REQUEST;
    case SSL3_MT_COMPRESSED_CERTIFICATE:
    case SSL3_MT_CERTIFICATE: return CERTIFICATE;
    case SSL3_MT_CERTIFICATE_VERIFY: return CERTIFICATE_VERIFY;
    case SSL3_MT_FINISHED: return FINISHED;
    default: return -1;
    }
}

void observe_message(int writing, int version, int type, const void *data, size_t size, SSL *ssl, void *argument)
{
    (void)version;
    struct connection *c = argument;
    const unsigned char *bytes = data;
    enum side sender = !!writing == !!SSL_is_server(ssl) ? SERVER : CLIENT;
    if (c->finished)
        return;
    if (type == SSL3_RT_HEADER && size == SSL3_RT_HEADER_LENGTH) {
        c->wire.records[sender] += SSL3_RT_HEADER_LENGTH + (bytes[3] << 8 | bytes[4]);
        if (c->config->trace && !writing)
            trace_record(c);
    } else if (type == SSL3_RT_HANDSHAKE && size > 0) {
        int message = message_of(bytes[0]);
        if (message >= 0)
            c->wire.messages[sender][message] += size;
        if (message == HELLO && !c->hello)
            c->hello = now();
        if (message == HELLO)
            read_hello(&c->wire, sender, (struct cursor){bytes, size});
        if (bytes[0] == SSL3_MT_COMPRESSED_CERTIFICATE && sender == SERVER)
            read_compression(&c->wire, (struct cursor){bytes, size});
        c->trace.between_messages = true;
    }
}

void observe(struct connection *c)
{
    SSL_set_app_data(c->ssl, c);
    SSL_set_msg_callback(c->ssl, observe_message);
    SSL_set_msg_callback_arg(c->ssl, c);
    if (c->config->trace)
        trace_start(c);
}
