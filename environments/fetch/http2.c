/* GETs over HTTP/2, one after another, by nghttp2. */
#include "fetch.h"

#include <nghttp2/nghttp2.h>
#include <stdlib.h>
#include <string.h>

#define WINDOW (1 << 24) /* as wide as browsers open theirs. The protocol's 64 KiB would hold a long body back */
#define FRAME_HEADER_BYTES 9

struct http2 {
    nghttp2_session *session;
    struct connection *c;
    int64_t read_at;
    enum progress progress;
};

static int on_begin_frame(nghttp2_session *session, const nghttp2_frame_hd *frame, void *data)
{
    (void)session;
    struct http2 *h = data;
    if (frame->type == NGHTTP2_HEADERS || frame->type == NGHTTP2_CONTINUATION || frame->type == NGHTTP2_DATA)
        response_arrived(h->c, h->read_at, FRAME_HEADER_BYTES + frame->length);
    return 0;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name, size_t name_size,
                     const uint8_t *value, size_t value_size, uint8_t flags, void *data)
{
    (void)session, (void)frame, (void)name_size, (void)value_size, (void)flags;
    response_header(((struct http2 *)data)->c, name, value);
    return 0;
}

static int on_body(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *bytes, size_t size, void *data)
{
    (void)session, (void)flags, (void)stream, (void)bytes;
    struct http2 *h = data;
    h->c->response.body_bytes += size;
    response_arrived(h->c, h->read_at, 0);
    return 0;
}

static int on_stream_close(nghttp2_session *session, int32_t stream, uint32_t error, void *data)
{
    (void)session, (void)stream;
    struct http2 *h = data;
    h->progress = error ? response_fault(h->c, nghttp2_http2_strerror(error)) : response_ended(h->c);
    return 0;
}

void http2_new(struct flow *f)
{
    static const nghttp2_settings_entry settings[] = {{NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
                                                      {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW}};
    struct http2 *h = f->http = need(calloc(1, sizeof *h));
    nghttp2_session_callbacks *callbacks;
    if (nghttp2_session_callbacks_new(&callbacks))
        die("out of memory");
    nghttp2_session_callbacks_set_on_begin_frame_callback(callbacks, on_begin_frame);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_body);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    if (nghttp2_session_client_new(&h->session, callbacks, h) ||
        nghttp2_submit_settings(h->session, NGHTTP2_FLAG_NONE, settings, COUNT(settings)) ||
        nghttp2_session_set_local_window_size(h->session, NGHTTP2_FLAG_NONE, 0, WINDOW))
        die("nghttp2 cannot make a session");
    nghttp2_session_callbacks_del(callbacks);
    h->c = f->c;
    offer_protocol(f->c->ssl, "h2");
}

static enum progress request(struct http2 *h)
{
    struct header headers[HEADERS];
    nghttp2_nv fields[HEADERS];
    request_headers(h->c, headers);
    for (int i = 0; i < HEADERS; i++)
        fields[i] = (nghttp2_nv){(uint8_t *)headers[i].name, (uint8_t *)headers[i].value, strlen(headers[i].name),
                                 strlen(headers[i].value), NGHTTP2_NV_FLAG_NONE};
    int stream = nghttp2_submit_request2(h->session, NULL, fields, HEADERS, NULL, NULL);
    return stream < 0 ? response_fault(h->c, nghttp2_strerror(stream)) : WAITING;
}

/* Writes all that is due in one record. It is too little to fill a socket, and reading reports a broken one. */
static void send_frames(struct http2 *h)
{
    static uint8_t frames[1 << 14];
    const uint8_t *frame;
    size_t used = 0;
    for (nghttp2_ssize size; (size = nghttp2_session_mem_send2(h->session, &frame)) > 0; used += size) {
        if (used + size > sizeof frames)
            die("the request is longer than %zu bytes", sizeof frames);
        memcpy(frames + used, frame, size);
    }
    if (used)
        SSL_write(h->c->ssl, frames, used);
}

enum progress http2_advance(struct flow *f)
{
    static uint8_t buffer[1 << 14];
    struct http2 *h = f->http;
    struct connection *c = f->c;
    const unsigned char *protocol;
    unsigned protocol_size;
    SSL_get0_alpn_selected(c->ssl, &protocol, &protocol_size);
    if (!protocol_size)
        return response_fault(c, "the server does not speak HTTP/2");
    while (h->progress == WAITING) {
        if (c->state == REQUESTING && request(h) == FAILED)
            return FAILED;
        send_frames(h);
        int size = SSL_read(c->ssl, buffer, sizeof buffer);
        if (size <= 0) {
            enum progress progress = connection_outcome(c, size);
            return progress == DONE ? response_fault(c, "the server closed the connection") : progress;
        }
        h->read_at = now();
        nghttp2_ssize taken = nghttp2_session_mem_recv2(h->session, buffer, size);
        if (taken < 0)
            return response_fault(c, nghttp2_strerror(taken));
        if (h->read_at > c->deadline)
            break;
    }
    return h->progress;
}

void http2_end(struct flow *f)
{
    struct http2 *h = f->http;
    if (h->progress == DONE && nghttp2_session_terminate_session(h->session, NGHTTP2_NO_ERROR) == 0) {
        send_frames(h);
        SSL_shutdown(f->c->ssl);
    }
    nghttp2_session_del(h->session);
    free(h);
}
