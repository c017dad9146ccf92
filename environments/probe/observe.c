/* Watches a handshake through libssl's callbacks: bytes always, and the CPU time of each step when tracing. */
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

static int message_of(int type)
{
    switch (type) {
    case SSL3_MT_CLIENT_HELLO:
    case SSL3_MT_SERVER_HELLO: return HELLO;
    case SSL3_MT_ENCRYPTED_EXTENSIONS: return EXTENSIONS;
    case SSL3_MT_CERTIFICATE_REQUEST: return CERTIFICATE_REQUEST;
    case SSL3_MT_CERTIFICATE: return CERTIFICATE;
    case SSL3_MT_CERTIFICATE_VERIFY: return CERTIFICATE_VERIFY;
    case SSL3_MT_FINISHED: return FINISHED;
    default: return -1;
    }
}

/* States that are no step of their own, such as the dummy ChangeCipherSpec, go with the step before. */
static int step_of(OSSL_HANDSHAKE_STATE state, int before)
{
    switch (state) {
    case TLS_ST_BEFORE: return SETUP;
    case TLS_ST_CW_CLNT_HELLO:
    case TLS_ST_SW_SRVR_HELLO: return WRITE + HELLO;
    case TLS_ST_CR_SRVR_HELLO:
    case TLS_ST_SR_CLNT_HELLO: return READ + HELLO;
    case TLS_ST_SW_ENCRYPTED_EXTENSIONS: return WRITE + EXTENSIONS;
    case TLS_ST_CR_ENCRYPTED_EXTENSIONS: return READ + EXTENSIONS;
    case TLS_ST_SW_CERT_REQ: return WRITE + CERTIFICATE_REQUEST;
    case TLS_ST_CR_CERT_REQ: return READ + CERTIFICATE_REQUEST;
    case TLS_ST_CW_CERT:
    case TLS_ST_SW_CERT: return WRITE + CERTIFICATE;
    case TLS_ST_CR_CERT:
    case TLS_ST_SR_CERT: return READ + CERTIFICATE;
    case TLS_ST_CW_CERT_VRFY:
    case TLS_ST_SW_CERT_VRFY: return WRITE + CERTIFICATE_VERIFY;
    case TLS_ST_CR_CERT_VRFY:
    case TLS_ST_SR_CERT_VRFY: return READ + CERTIFICATE_VERIFY;
    case TLS_ST_CW_FINISHED:
    case TLS_ST_SW_FINISHED: return WRITE + FINISHED;
    case TLS_ST_CR_FINISHED:
    case TLS_ST_SR_FINISHED: return READ + FINISHED;
    case TLS_ST_OK: return FINISH;
    default: return before;
    }
}

/* Books the CPU time since the last mark to the current step. */
static void book(struct connection *c, int64_t cpu)
{
    struct trace *trace = &c->trace;
    trace->step = step_of(SSL_get_state(c->ssl), trace->step);
    trace->steps[trace->step] += trace->carried + cpu - trace->mark;
    trace->carried = 0;
    trace->mark = cpu;
}

/* libssl calls this just before it leaves a state. It has by then decrypted the next message's first record: that
 * time is carried over to the step that reads the message. */
static void on_state(const SSL *ssl, int where, int value)
{
    (void)value;
    struct connection *c = SSL_get_app_data(ssl);
    if (!(where & SSL_CB_LOOP) || c->finished)
        return;
    if (!c->trace.carrying)
        book(c, cpu_now());
    c->trace.carrying = false;
}

static void on_message(int writing, int version, int type, const void *data, size_t size, SSL *ssl, void *argument)
{
    (void)version;
    struct connection *c = argument;
    const unsigned char *bytes = data;
    enum side sender = !!writing == !!SSL_is_server(ssl) ? SERVER : CLIENT;
    if (c->finished)
        return;
    if (type == SSL3_RT_HEADER && size == SSL3_RT_HEADER_LENGTH) {
        c->wire.records[sender] += SSL3_RT_HEADER_LENGTH + (bytes[3] << 8 | bytes[4]);
        if (c->config->trace && !writing && c->trace.between_messages) {
            book(c, cpu_now());
            c->trace.carrying = true;
            c->trace.between_messages = false;
        }
    } else if (type == SSL3_RT_HANDSHAKE && size > 0) {
        int message = message_of(bytes[0]);
        if (message >= 0)
            c->wire.messages[sender][message] += size;
        if (message == HELLO && !c->hello)
            c->hello = now();
        if (message == HELLO)
            read_hello(&c->wire, sender, (struct cursor){bytes, size});
        c->trace.between_messages = true;
    }
}

void observe(struct connection *c)
{
    SSL_set_msg_callback(c->ssl, on_message);
    SSL_set_msg_callback_arg(c->ssl, c);
    if (c->config->trace) {
        c->trace.between_messages = true;
        SSL_set_app_data(c->ssl, c);
        SSL_set_info_callback(c->ssl, on_state);
    }
}

void trace_enter(struct connection *c, int64_t cpu)
{
    c->trace.mark = cpu;
    tracing = c->config->trace ? &c->trace : NULL;
}

void trace_leave(struct connection *c, int64_t cpu)
{
    if (tracing && tracing->carrying)
        tracing->carried += cpu - tracing->mark;
    else if (tracing)
        book(c, cpu);
    tracing = NULL;
}
