/* The work around a call: buffers, messages and checks. */
#include "scheme.h"

#include <openssl/err.h>
#include <openssl/rand.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void die(const char *reason) {
    const char *detail = ERR_reason_error_string(ERR_peek_last_error());
    fprintf(stderr, "%s%s%s\n", reason, detail ? ": " : "", detail ? detail : "");
    exit(1);
}

/* Every page is touched, so that no page fault of ours lands inside a timer. */
void *allocate(size_t bytes) {
    void *memory = malloc(bytes + 1);
    if (!memory) die("out of memory");
    return memset(memory, 1, bytes + 1);
}

static void make_room(struct bytes *buffer, size_t length) {
    if (buffer->length != length || !buffer->data) {
        free(buffer->data);
        *buffer = (struct bytes){allocate(length), length};
    }
}

void get_ready(struct scheme *scheme, enum operation operation, struct exchange *exchange) {
    scheme->prepare(scheme, operation);
    if (operation != SEND) return;
    make_room(&exchange->message, scheme->message_bytes);
    make_room(&exchange->wire, scheme->wire_bytes);
    make_room(&exchange->sent_secret, scheme->secret_bytes);
    make_room(&exchange->received_secret, scheme->secret_bytes);
    /* Unlike to begin with, so that two calls that write nothing do not agree. */
    memset(exchange->sent_secret.data, 0, scheme->secret_bytes);
    memset(exchange->received_secret.data, 1, scheme->secret_bytes);
    if (RAND_bytes(exchange->message.data, (int)scheme->message_bytes) != 1) die("no random bytes");
}

bool secrets_agree(const struct exchange *exchange) {
    const struct bytes *sent = &exchange->sent_secret, *received = &exchange->received_secret;
    return sent->length > 0 && sent->length == received->length && !memcmp(sent->data, received->data, sent->length);
}

void release(struct exchange *exchange) {
    free(exchange->message.data);
    free(exchange->wire.data);
    free(exchange->sent_secret.data);
    free(exchange->received_secret.data);
}
