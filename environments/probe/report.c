/* One JSON line for each connection, written after its timers have stopped. Times are in nanoseconds. */
#include "probe.h"

#include <openssl/provider.h>
#include <stdlib.h>
#include <string.h>

static const char *const sides[] = {"client", "server"};
static const char *const messages[MESSAGES] = {"hello",       "extensions",         "certificate_request",
                                               "certificate", "certificate_verify", "finished"};
static const char *const operations[OPERATIONS] = {"keygen", "derive", "encaps",      "decaps",
                                                   "sign",   "verify", "verify_chain"};

static const char *const phases[] = {[CONNECTING] = "connect", [HANDSHAKING] = "handshake", [REQUESTING] = "request",
                                     [READING] = "response",   [CLOSING] = "response"};

static void named_number(const char *first, const char *second, const char *unit, int64_t value)
{
    char key[64];
    if (!value)
        return;
    snprintf(key, sizeof key, "%s_%s_%s", first, second, unit);
    json_number(key, value);
}

static void negotiated(const struct connection *c)
{
    SSL *ssl = c->ssl;
    EVP_PKEY *key = NULL;
    const char *scheme = NULL;
    X509 *peer = SSL_get0_peer_certificate(ssl);
    json_text("group", SSL_get0_group_name(ssl));
    json_text("cipher", SSL_get_cipher_name(ssl));
    if (SSL_get_tmp_key(ssl, &key) || SSL_get_peer_tmp_key(ssl, &key))
        json_text("provider", OSSL_PROVIDER_get0_name(EVP_PKEY_get0_provider(key)));
    EVP_PKEY_free(key);
    if (SSL_get0_peer_signature_name(ssl, &scheme))
        json_text("scheme", scheme);
    if (peer && X509_get0_pubkey(peer))
        json_number("peer_bits", EVP_PKEY_get_bits(X509_get0_pubkey(peer)));
    json_number("verified", peer && SSL_get_verify_result(ssl) == X509_V_OK);
    json_number("resumed", SSL_session_reused(ssl));
    json_number("offered_session", c->offered_session);
    json_number("hello_retries", c->wire.client_hellos - 1);
}

static void bytes(const struct wire *wire)
{
    json_number("code_point", wire->code_point);
    for (int side = CLIENT; side <= SERVER; side++) {
        json_number(side == CLIENT ? "client_bytes" : "server_bytes", wire->records[side]);
        named_number(sides[side], "share", "bytes", wire->share[side]);
        for (int i = 0; i < MESSAGES; i++)
            named_number(sides[side], messages[i], "bytes", wire->messages[side][i]);
    }
}

static void steps(const struct trace *trace)
{
    named_number("step", "setup", "ns", trace->steps[SETUP]);
    named_number("step", "finish", "ns", trace->steps[FINISH]);
    for (int i = 0; i < MESSAGES; i++) {
        named_number("step_read", messages[i], "ns", trace->steps[READ + i]);
        named_number("step_write", messages[i], "ns", trace->steps[WRITE + i]);
    }
    for (int i = 0; i < OPERATIONS; i++) {
        named_number("op", operations[i], "ns", trace->operation_ns[i]);
        named_number("op", operations[i], "count", trace->operation_count[i]);
    }
}

static void response(const struct connection *c)
{
    const struct response *r = &c->response;
    json_number("hello_ns", c->hello - c->started);
    json_number("request_ns", r->requested - c->started);
    json_number("first_byte_ns", r->first_byte - c->started);
    json_number("last_byte_ns", r->last_byte - c->started);
    json_number("response_bytes", r->bytes);
    if (strncmp(r->head, "HTTP/1.", 7))
        return;
    json_number("http_status", strtol(r->head + 8, NULL, 10));
    const char *end = strstr(r->head, "\r\n\r\n"), *length = strcasestr(r->head, "\r\nContent-Length:");
    if (end)
        json_number("body_bytes", r->bytes - (end + 4 - r->head));
    if (end && length && length < end)
        json_number("content_length", strtoll(length + strlen("\r\nContent-Length:"), NULL, 10));
}

void report(const struct connection *c)
{
    bool client = !c->ssl || !SSL_is_server(c->ssl);
    char random[2 * SSL3_RANDOM_SIZE + 1];
    OPENSSL_buf2hexstr_ex(random, sizeof random, NULL, c->wire.random, SSL3_RANDOM_SIZE, 0);
    json_number("index", c->index);
    if (c->wire.client_hellos)
        json_text("random", random);
    if (*c->error) {
        json_text("error", c->error);
        json_number("timed_out", c->timed_out);
        json_text("phase", client ? phases[c->state] : "handshake");
        json_number("system_error", c->system_error);
        json_number("unsupported", c->unsupported);
    }
    if (client) {
        json_number("started_ns", c->started);
        json_number("started_at_ns", c->started_at);
        json_number("late_ns", c->late);
        json_number("port", c->port);
        json_number("rtt_us", c->rtt_us);
        if (c->state != CONNECTING)
            json_number("connect_ns", c->connected - c->started);
    }
    json_number("retransmissions", c->retransmissions);
    if (c->finished) {
        json_number("handshake_ns", c->finished - c->connected);
        json_number("cpu_ns", c->cpu);
        json_number("busy_ns", client ? c->busy : c->busy_to_reply);
        negotiated(c);
        if (client)
            bytes(&c->wire);
        if (c->config->trace)
            steps(&c->trace);
        if (c->response.bytes)
            response(c);
    }
    if (c->config->path)
        json_number("process_cpu_ns", clock_ns(CLOCK_PROCESS_CPUTIME_ID));
    json_end();
}

void report_refused(size_t index, const struct config *config)
{
    json_number("refused", index);
    json_text("error", config->error);
    json_end();
}
