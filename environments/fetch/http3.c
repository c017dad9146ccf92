/* GETs over HTTP/3, one after another, by nghttp3 on OpenSSL's streams. */
#include "fetch.h"

#include <nghttp3/nghttp3.h>
#include <openssl/err.h>
#include <stdlib.h>
#include <string.h>

/* The request's stream, our three one-way streams, then the server's. */
enum { REQUEST, CONTROL, ENCODER, DECODER, THEIRS, STREAMS = THEIRS + 8 };

struct http3 {
    nghttp3_conn *session;
    SSL *streams[STREAMS];
};

static int on_header(nghttp3_conn *session, int64_t stream, int32_t token, nghttp3_rcbuf *name, nghttp3_rcbuf *value,
                     uint8_t flags, void *c, void *unused)
{
    (void)session, (void)stream, (void)token, (void)flags, (void)unused;
    response_header(c, nghttp3_rcbuf_get_buf(name).base, nghttp3_rcbuf_get_buf(value).base);
    return 0;
}

static int on_body(nghttp3_conn *session, int64_t stream, const uint8_t *bytes, size_t size, void *c, void *unused)
{
    (void)session, (void)stream, (void)bytes, (void)unused;
    ((struct connection *)c)->response.body_bytes += size;
    return 0;
}

void http3_new(struct flow *f)
{
    static const nghttp3_callbacks callbacks = {.recv_header = on_header, .recv_data = on_body};
    struct http3 *h = f->http = need(calloc(1, sizeof *h));
    nghttp3_settings settings;
    nghttp3_settings_default(&settings);
    flow_attach(f, f->c->ssl);
    offer_protocol(f->c->ssl, "h3");
    if (nghttp3_conn_client_new(&h->session, &callbacks, &settings, NULL, f->c) ||
        !SSL_set_default_stream_mode(f->c->ssl, SSL_DEFAULT_STREAM_MODE_NONE) ||
        !SSL_set_incoming_stream_policy(f->c->ssl, SSL_INCOMING_STREAM_POLICY_ACCEPT, 0))
        die("cannot make an HTTP/3 session");
}

static bool open_own_streams(struct http3 *h, SSL *ssl)
{
    for (int i = CONTROL; i < THEIRS; i++)
        if (!(h->streams[i] = SSL_new_stream(ssl, SSL_STREAM_FLAG_UNI | SSL_STREAM_FLAG_NO_BLOCK)))
            return false;
    return !nghttp3_conn_bind_control_stream(h->session, SSL_get_stream_id(h->streams[CONTROL])) &&
           !nghttp3_conn_bind_qpack_streams(h->session, SSL_get_stream_id(h->streams[ENCODER]),
                                            SSL_get_stream_id(h->streams[DECODER]));
}

static enum progress request(struct http3 *h, struct connection *c)
{
    struct header headers[HEADERS];
    nghttp3_nv fields[HEADERS];
    if (!h->streams[CONTROL] && !open_own_streams(h, c->ssl))
        return response_fault(c, "the server allows too few streams");
    if (!(h->streams[REQUEST] = SSL_new_stream(c->ssl, SSL_STREAM_FLAG_NO_BLOCK)))
        return WAITING; /* until the server allows another */
    request_headers(c, headers);
    for (int i = 0; i < HEADERS; i++)
        fields[i] = (nghttp3_nv){(uint8_t *)headers[i].name, (uint8_t *)headers[i].value, strlen(headers[i].name),
                                 strlen(headers[i].value), NGHTTP3_NV_FLAG_NONE};
    int error = nghttp3_conn_submit_request(h->session, SSL_get_stream_id(h->streams[REQUEST]), fields, HEADERS, NULL, NULL);
    return error ? response_fault(c, nghttp3_strerror(error)) : WAITING;
}

/* OpenSSL copies what it is given and resends it itself, so to nghttp3 it is acknowledged at once. */
static bool write_streams(struct http3 *h)
{
    for (;;) {
        nghttp3_vec parts[8];
        int64_t id;
        int last;
        nghttp3_ssize count = nghttp3_conn_writev_stream(h->session, &id, &last, parts, COUNT(parts));
        if (count < 0 || id < 0)
            return count >= 0;
        SSL **stream = h->streams;
        while (!*stream || (int64_t)SSL_get_stream_id(*stream) != id)
            stream++;
        for (int i = 0; i < count; i++)
            if (SSL_write(*stream, parts[i].base, parts[i].len) <= 0)
                return false;
        size_t size = nghttp3_vec_len(parts, count);
        if ((last && !SSL_stream_conclude(*stream, 0)) || nghttp3_conn_add_write_offset(h->session, id, size) ||
            nghttp3_conn_add_ack_offset(h->session, id, size))
            return false;
    }
}

/* DONE means that the stream has ended. */
static enum progress read_stream(struct http3 *h, struct connection *c, int which)
{
    static uint8_t buffer[1 << 14];
    SSL *stream = h->streams[which];
    for (;;) {
        int size = SSL_read(stream, buffer, sizeof buffer);
        int kind = SSL_get_error(stream, size);
        if (kind == SSL_ERROR_WANT_READ)
            return WAITING;
        if (kind != SSL_ERROR_NONE && kind != SSL_ERROR_ZERO_RETURN)
            return response_fault(c, "the server reset a stream");
        if (which == REQUEST && size > 0)
            response_arrived(c, now(), size);
        bool ended = kind == SSL_ERROR_ZERO_RETURN;
        nghttp3_ssize taken = nghttp3_conn_read_stream(h->session, SSL_get_stream_id(stream), buffer, ended ? 0 : size, ended);
        if (taken < 0)
            return response_fault(c, nghttp3_strerror(taken));
        if (ended)
            return DONE;
    }
}

static enum progress read_streams(struct http3 *h, struct connection *c)
{
    for (int i = THEIRS; i < STREAMS; i++) {
        if (!h->streams[i] && !(h->streams[i] = SSL_accept_stream(c->ssl, SSL_ACCEPT_STREAM_NO_BLOCK)))
            break;
        if (SSL_get_stream_read_state(h->streams[i]) == SSL_STREAM_STATE_OK && read_stream(h, c, i) == FAILED)
            return FAILED;
    }
    enum progress progress = h->streams[REQUEST] ? read_stream(h, c, REQUEST) : WAITING;
    if (progress != DONE)
        return progress;
    nghttp3_conn_close_stream(h->session, SSL_get_stream_id(h->streams[REQUEST]), NGHTTP3_H3_NO_ERROR);
    SSL_free(h->streams[REQUEST]);
    h->streams[REQUEST] = NULL;
    return response_ended(c);
}

enum progress http3_advance(struct flow *f)
{
    struct http3 *h = f->http;
    struct connection *c = f->c;
    flow_tick(f);
    if (flow_closed(f))
        return FAILED;
    enum progress progress = read_streams(h, c);
    if (progress == WAITING && c->state == REQUESTING)
        progress = request(h, c);
    if (progress == WAITING && !write_streams(h))
        progress = response_fault(c, "the request could not be written");
    ERR_clear_error();
    flow_tick(f); /* for the request, and the room that reading has made */
    flow_send(f);
    return progress;
}

void http3_end(struct flow *f)
{
    struct http3 *h = f->http;
    flow_hang_up(f, NGHTTP3_H3_NO_ERROR);
    for (int i = 0; i < STREAMS; i++)
        SSL_free(h->streams[i]);
    nghttp3_conn_del(h->session);
    free(h);
}
