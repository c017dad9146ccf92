/* A client peer for HTTP/1.1, 2 and 3. All three share one loop and one clock, so their times can be compared. */
#ifndef FETCH_H
#define FETCH_H

#include "../quic/quic.h"

#define HEADERS 4

struct header {
    const char *name, *value;
};

/* response.c: what HTTP/2 and HTTP/3 have in common. */
void request_headers(struct connection *c, struct header headers[HEADERS]);
void response_arrived(struct connection *c, int64_t time, size_t bytes);
void response_header(struct connection *c, const uint8_t *name, const uint8_t *value);
enum progress response_ended(struct connection *c);
enum progress response_fault(struct connection *c, const char *why);

/* Each `new` is called before the timer starts, and each `advance` after the handshake. */
void http2_new(struct flow *f);
enum progress http2_advance(struct flow *f);
void http2_end(struct flow *f);

void http3_new(struct flow *f);
enum progress http3_advance(struct flow *f);
void http3_end(struct flow *f);

#endif
