/* Schemes called straight from liboqs. */
#include "scheme.h"

#include <oqs/oqs.h>
#include <stdio.h>
#include <string.h>

static OQS_KEM *kem;
static OQS_SIG *sig;
static uint8_t *public_key, *secret_key;

void liboqs_list(void) {
    for (int i = 0; i < OQS_KEM_alg_count(); i++)
        if (OQS_KEM_alg_is_enabled(OQS_KEM_alg_identifier(i))) printf("group\t\t%s\n", OQS_KEM_alg_identifier(i));
    for (int i = 0; i < OQS_SIG_alg_count(); i++)
        if (OQS_SIG_alg_is_enabled(OQS_SIG_alg_identifier(i))) printf("signature\t\t%s\n", OQS_SIG_alg_identifier(i));
}

static void nothing_to_prepare(struct scheme *, enum operation) {}

static bool kem_keygen(struct exchange *) { return OQS_KEM_keypair(kem, public_key, secret_key) == OQS_SUCCESS; }

static bool encaps(struct exchange *x) {
    return OQS_KEM_encaps(kem, x->wire.data, x->sent_secret.data, public_key) == OQS_SUCCESS;
}

static bool decaps(struct exchange *x) {
    return OQS_KEM_decaps(kem, x->received_secret.data, x->wire.data, secret_key) == OQS_SUCCESS;
}

static bool sig_keygen(struct exchange *) { return OQS_SIG_keypair(sig, public_key, secret_key) == OQS_SUCCESS; }

static bool sign(struct exchange *x) {
    return OQS_SIG_sign(sig, x->wire.data, &x->wire.length, x->message.data, x->message.length, secret_key) ==
           OQS_SUCCESS;
}

static bool verify(struct exchange *x) {
    return OQS_SIG_verify(sig, x->message.data, x->message.length, x->wire.data, x->wire.length, public_key) ==
           OQS_SUCCESS;
}

static struct bytes own_public_key(void) {
    return (struct bytes){public_key, kem ? kem->length_public_key : sig->length_public_key};
}

static bool adopt(struct bytes other) {
    memcpy(public_key, other.data, other.length);
    return true;
}

void liboqs_open(struct scheme *scheme, const char *name) {
    OQS_init();
    /* The generator that OpenSSL's own algorithms use, and liboqs's speed programs too. The default is a system call. */
    if (OQS_randombytes_switch_algorithm(OQS_RAND_alg_openssl) != OQS_SUCCESS) die("liboqs was built without OpenSSL");
    if (scheme->kem) {
        if (!(kem = OQS_KEM_new(name))) die("liboqs has no such KEM");
        *scheme = (struct scheme){.kem = true,
                                  .public_key_bytes = kem->length_public_key,
                                  .secret_key_bytes = kem->length_secret_key,
                                  .wire_bytes = kem->length_ciphertext,
                                  .secret_bytes = kem->length_shared_secret,
                                  .call = {kem_keygen, encaps, decaps}};
    } else {
        if (!(sig = OQS_SIG_new(name))) die("liboqs has no such signature");
        *scheme = (struct scheme){.message_bytes = scheme->message_bytes,
                                  .public_key_bytes = sig->length_public_key,
                                  .secret_key_bytes = sig->length_secret_key,
                                  .wire_bytes = sig->length_signature,
                                  .call = {sig_keygen, sign, verify}};
    }
    scheme->prepare = nothing_to_prepare;
    scheme->public_key = own_public_key;
    scheme->adopt = adopt;
    public_key = allocate(scheme->public_key_bytes);
    secret_key = allocate(scheme->secret_key_bytes);
}
