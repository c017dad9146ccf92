/* What HTTP/2 and HTTP/3 have in common: the request's fields, and the bookkeeping of each response. */
#include "fetch.h"

#include <stdlib.h>
#include <string.h>

/* Starts a request. The texts last until the next call. */
void request_headers(struct connection *c, struct header headers[HEADERS])
{
    static char authority[512];
    const char *name = c->config->name ? c->config->name : "pqlab";
    snprintf(authority, sizeof authority, strchr(name, ':') ? "[%s]" : "%s", name);
    headers[0] = (struct header){":method", "GET"};
    headers[1] = (struct header){":scheme", "https"};
    headers[2] = (struct header){":authority", authority};
    headers[3] = (struct header){":path", c->config->path};

    struct response *r = &c->response;
    if (!r->count)
        r->requested = now();
    r->status = r->body_bytes = r->content_length = 0;
    r->has_length = false;
    c->state = READING;
}

/* Counts bytes of the response's own frames. The server's settings, which come sooner, are no part of it. */
void response_arrived(struct connection *c, int64_t time, size_t bytes)
{
    struct response *r = &c->response;
    if (!r->bytes)
        r->first_byte = time;
    r->last_byte = time;
    r->bytes += bytes;
}

/* Both libraries end their texts with a zero. */
void response_header(struct connection *c, const uint8_t *name, const uint8_t *value)
{
    struct response *r = &c->response;
    if (!strcmp((const char *)name, ":status")) {
        r->status = strtol((const char *)value, NULL, 10);
    } else if (!strcmp((const char *)name, "content-length")) {
        r->content_length = strtoll((const char *)value, NULL, 10);
        r->has_length = true;
    }
}

/* DONE, or WAITING if the connection is to be REQUESTING again. */
enum progress response_ended(struct connection *c)
{
    struct response *r = &c->response;
    if (r->status != 200 || ++r->count >= c->config->requests)
        return DONE;
    c->state = REQUESTING;
    return WAITING;
}

enum progress response_fault(struct connection *c, const char *why)
{
    snprintf(c->error, sizeof c->error, "response %lld failed: %s", (long long)c->response.count + 1, why);
    return FAILED;
}
