/* Checks one library against another. Two processes, each with the other's output as its input, pass a public key and
 * a ciphertext or a signature. Both exit with 0 only if the secrets agree or the signature verifies. */
#include "scheme.h"

#include <stdio.h>
#include <stdlib.h>

enum { LARGEST = 16 << 20 };

static void put(struct bytes bytes) {
    if (fwrite(&bytes.length, sizeof bytes.length, 1, stdout) != 1 ||
        fwrite(bytes.data, 1, bytes.length, stdout) != bytes.length || fflush(stdout))
        die("cannot write to the other side");
}

static void get(struct bytes *bytes) {
    free(bytes->data);
    if (fread(&bytes->length, sizeof bytes->length, 1, stdin) != 1 || bytes->length > LARGEST)
        die("the other side sent nothing");
    bytes->data = allocate(bytes->length);
    if (fread(bytes->data, 1, bytes->length, stdin) != bytes->length) die("the other side stopped short");
}

static bool run(struct scheme *scheme, enum operation operation, struct exchange *exchange) {
    get_ready(scheme, operation, exchange);
    return scheme->call[operation](exchange);
}

static void make_key(struct scheme *scheme, struct exchange *exchange) {
    if (!run(scheme, KEYGEN, exchange)) die("key generation failed");
    get_ready(scheme, SEND, exchange);
}

/* Has the secret key: decapsulates, or signs. */
void exchange_as_owner(struct scheme *scheme) {
    struct exchange exchange = {0};
    make_key(scheme, &exchange);
    put(scheme->public_key());
    if (scheme->kem) {
        get(&exchange.wire);
        get(&exchange.sent_secret);
        if (!run(scheme, RECEIVE, &exchange) || !secrets_agree(&exchange)) die("the secrets differ");
    } else {
        if (!run(scheme, SEND, &exchange)) die("signing failed");
        put(exchange.message);
        put(exchange.wire);
    }
}

/* Is given the public key: encapsulates, or verifies. */
void exchange_as_guest(struct scheme *scheme) {
    struct exchange exchange = {0};
    struct bytes public_key = {0};
    make_key(scheme, &exchange); /* for its sizes and parameters */
    get(&public_key);
    if (public_key.length != scheme->public_key_bytes || !scheme->adopt(public_key)) die("the public key is refused");
    if (scheme->kem) {
        if (!run(scheme, SEND, &exchange)) die("encapsulation failed");
        put(exchange.wire);
        put(exchange.sent_secret);
    } else {
        get(&exchange.message);
        get(&exchange.wire);
        if (!run(scheme, RECEIVE, &exchange)) die("the signature does not verify");
        exchange.message.data[0] ^= 1;
        if (run(scheme, RECEIVE, &exchange)) die("the signature verifies for another message");
    }
}
