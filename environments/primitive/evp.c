/* Schemes called through OpenSSL's EVP interface, from a named provider. */
#include "scheme.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/provider.h>
#include <openssl/rsa.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *wanted_provider, *kem_operation;
static char query[128];
static bool plain_dh;
static EVP_PKEY *key;
static EVP_PKEY_CTX *generator, *sender, *receiver;
static EVP_MD_CTX *digest;

/* Listing */

static void list_kem(EVP_KEM *kem, void *) {
    printf("group\t%s\t%s\n", OSSL_PROVIDER_get0_name(EVP_KEM_get0_provider(kem)), EVP_KEM_get0_name(kem));
}

/* A signature with no key type of its name is a mode of another one, such as RSA-SHA256. */
static void list_signature(EVP_SIGNATURE *signature, void *) {
    const char *name = EVP_SIGNATURE_get0_name(signature);
    EVP_KEYMGMT *keys = EVP_KEYMGMT_fetch(NULL, EVP_SIGNATURE_is_a(signature, "ECDSA") ? "EC" : name, NULL);
    const char *provider = OSSL_PROVIDER_get0_name(EVP_SIGNATURE_get0_provider(signature));
    if (keys) printf("signature\t%s\t%s\n", provider, EVP_KEYMGMT_is_a(keys, "EC") ? "EC" : name);
    EVP_KEYMGMT_free(keys);
}

static void list_exchange(EVP_KEYEXCH *exchange, void *) {
    if (EVP_KEYEXCH_is_a(exchange, "DH"))
        printf("group\t%s\tDH\n", OSSL_PROVIDER_get0_name(EVP_KEYEXCH_get0_provider(exchange)));
}

void evp_list(void) {
    EVP_KEM_do_all_provided(NULL, list_kem, NULL);
    EVP_KEYEXCH_do_all_provided(NULL, list_exchange, NULL);
    EVP_SIGNATURE_do_all_provided(NULL, list_signature, NULL);
}

/* The calls */

static bool keygen(struct exchange *) { return EVP_PKEY_keygen(generator, &key) > 0; }

static bool encaps(struct exchange *x) {
    return EVP_PKEY_encapsulate(sender, x->wire.data, &x->wire.length, x->sent_secret.data, &x->sent_secret.length) > 0;
}

static bool decaps(struct exchange *x) {
    struct bytes *secret = &x->received_secret;
    return EVP_PKEY_decapsulate(receiver, secret->data, &secret->length, x->wire.data, x->wire.length) > 0;
}

static bool sign(struct exchange *x) {
    return EVP_DigestSign(digest, x->wire.data, &x->wire.length, x->message.data, x->message.length) > 0;
}

static bool verify(struct exchange *x) {
    return EVP_DigestVerify(digest, x->wire.data, x->wire.length, x->message.data, x->message.length) == 1;
}

/* Plain Diffie-Hellman, as TLS does it. Each share is new, so its context and its validation are part of the work. */
static bool derive(EVP_PKEY *ours, EVP_PKEY *theirs, struct bytes *secret) {
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(NULL, ours, query);
    bool ok = context && EVP_PKEY_derive_init(context) > 0 && EVP_PKEY_derive_set_peer(context, theirs) > 0 &&
              EVP_PKEY_derive(context, secret->data, &secret->length) > 0;
    EVP_PKEY_CTX_free(context);
    return ok;
}

static bool dh_encaps(struct exchange *x) {
    EVP_PKEY *fresh = NULL;
    bool ok = EVP_PKEY_keygen(generator, &fresh) > 0 && derive(fresh, key, &x->sent_secret) &&
              EVP_PKEY_get_octet_string_param(fresh, OSSL_PKEY_PARAM_ENCODED_PUBLIC_KEY, x->wire.data, x->wire.length,
                                              &x->wire.length);
    EVP_PKEY_free(fresh);
    return ok;
}

static bool dh_decaps(struct exchange *x) {
    EVP_PKEY *peer = EVP_PKEY_new();
    bool ok = peer && EVP_PKEY_copy_parameters(peer, key) > 0 &&
              EVP_PKEY_set1_encoded_public_key(peer, x->wire.data, x->wire.length) > 0 &&
              derive(key, peer, &x->received_secret);
    EVP_PKEY_free(peer);
    return ok;
}

/* Preparing them */

static size_t length_of(const char *parameter) {
    size_t length = 0;
    return EVP_PKEY_get_octet_string_param(key, parameter, NULL, 0, &length) ? length : 0;
}

static void note_key_sizes(struct scheme *scheme) {
    if (EVP_PKEY_is_a(key, "RSA")) {
        scheme->public_key_bytes = i2d_PublicKey(key, NULL);
        scheme->secret_key_bytes = i2d_PrivateKey(key, NULL);
    } else {
        scheme->public_key_bytes = length_of(OSSL_PKEY_PARAM_ENCODED_PUBLIC_KEY) ?: length_of(OSSL_PKEY_PARAM_PUB_KEY);
        scheme->secret_key_bytes =
            EVP_PKEY_is_a(key, "EC") ? (size_t)(EVP_PKEY_get_bits(key) + 7) / 8 : length_of(OSSL_PKEY_PARAM_PRIV_KEY);
    }
    ERR_clear_error();
}

/* OpenSSL falls back to another provider without a word; a row must not carry the wrong one's name. */
static void check_provider(const OSSL_PROVIDER *provider) {
    if (!provider || strcmp(OSSL_PROVIDER_get0_name(provider), wanted_provider)) die("another provider took the call");
}

static EVP_PKEY_CTX *kem_context(int (*init)(EVP_PKEY_CTX *, const OSSL_PARAM[])) {
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_pkey(NULL, key, query);
    if (!context || init(context, NULL) <= 0 || (kem_operation && EVP_PKEY_CTX_set_kem_op(context, kem_operation) <= 0))
        die("cannot set up the KEM");
    return context;
}

static void prepare_kem(struct scheme *scheme) {
    sender = kem_context(EVP_PKEY_encapsulate_init);
    receiver = kem_context(EVP_PKEY_decapsulate_init);
    if (EVP_PKEY_encapsulate(sender, NULL, &scheme->wire_bytes, NULL, &scheme->secret_bytes) <= 0)
        die("cannot set up the KEM");
    check_provider(EVP_PKEY_CTX_get0_provider(sender));
}

/* As in TLS 1.3: RSA with PSS, ECDSA with the hash of its size, and the others on the message itself. */
static void prepare_signature(enum operation operation) {
    bool rsa = EVP_PKEY_is_a(key, "RSA");
    const char *hash = rsa ? "SHA256" : NULL;
    int bits = EVP_PKEY_get_bits(key);
    if (EVP_PKEY_is_a(key, "EC")) hash = bits <= 256 ? "SHA256" : bits <= 384 ? "SHA384" : "SHA512";
    EVP_PKEY_CTX *context = NULL;
    if (!(digest = EVP_MD_CTX_new())) die("out of memory");
    EVP_MD_CTX_set_flags(digest, EVP_MD_CTX_FLAG_FINALISE); /* used once, so OpenSSL need not copy it */
    if ((operation == SEND ? EVP_DigestSignInit_ex : EVP_DigestVerifyInit_ex)(digest, &context, hash, NULL, query, key,
                                                                              NULL) <= 0 ||
        (rsa && (EVP_PKEY_CTX_set_rsa_padding(context, RSA_PKCS1_PSS_PADDING) <= 0 ||
                 EVP_PKEY_CTX_set_rsa_pss_saltlen(context, RSA_PSS_SALTLEN_DIGEST) <= 0)))
        die("cannot set up the signature");
    check_provider(EVP_PKEY_CTX_get0_provider(context));
}

static void prepare(struct scheme *scheme, enum operation operation) {
    EVP_MD_CTX_free(digest);
    digest = NULL;
    if (operation == KEYGEN) {
        EVP_PKEY_CTX_free(sender);
        EVP_PKEY_CTX_free(receiver);
        EVP_PKEY_free(key);
        sender = receiver = NULL;
        key = NULL;
        return;
    }
    if (!key) die("key generation failed");
    if (!scheme->wire_bytes) {
        check_provider(EVP_PKEY_get0_provider(key));
        note_key_sizes(scheme);
        scheme->wire_bytes = plain_dh ? scheme->public_key_bytes : (size_t)EVP_PKEY_get_size(key);
        scheme->secret_bytes = plain_dh ? (size_t)(EVP_PKEY_get_bits(key) + 7) / 8 : 0;
    }
    if (!scheme->kem)
        prepare_signature(operation);
    else if (!plain_dh && !sender)
        prepare_kem(scheme);
}

/* Exchanging keys */

static struct bytes own_public_key(void) {
    struct bytes raw = {0};
    if (EVP_PKEY_is_a(key, "RSA") || EVP_PKEY_is_a(key, "EC")) {
        raw.length = i2d_PublicKey(key, &raw.data);
    } else if (EVP_PKEY_get_raw_public_key(key, NULL, &raw.length)) {
        raw.data = allocate(raw.length);
        EVP_PKEY_get_raw_public_key(key, raw.data, &raw.length);
    }
    return raw;
}

static bool adopt(struct bytes raw) {
    EVP_PKEY *other = NULL;
    if (EVP_PKEY_is_a(key, "RSA")) {
        other = d2i_PublicKey(EVP_PKEY_RSA, NULL, &(const unsigned char *){raw.data}, raw.length);
    } else if (EVP_PKEY_is_a(key, "EC")) {
        if (!(other = EVP_PKEY_new()) || EVP_PKEY_copy_parameters(other, key) <= 0 ||
            EVP_PKEY_set1_encoded_public_key(other, raw.data, raw.length) <= 0)
            return false;
    } else {
        other = EVP_PKEY_new_raw_public_key_ex(NULL, EVP_PKEY_get0_type_name(key), query, raw.data, raw.length);
    }
    EVP_PKEY_free(key);
    key = other;
    if (key && sender) {
        EVP_PKEY_CTX_free(sender);
        sender = kem_context(EVP_PKEY_encapsulate_init);
    }
    return key;
}

void evp_open(struct scheme *scheme, const char *provider, const char *type, const char *parameter,
              const char *construction) {
    wanted_provider = provider;
    /* A preference and not a demand, because a hybrid takes its curve and hashes from another provider. */
    snprintf(query, sizeof query, "?provider=%s", provider);
    plain_dh = !strcmp(construction, "DH");
    kem_operation = *construction ? construction : NULL;
    generator = EVP_PKEY_CTX_new_from_name(NULL, type, query);
    if (!generator || EVP_PKEY_keygen_init(generator) <= 0) die("OpenSSL cannot make such keys");
    if (*parameter && (strcmp(type, "RSA") ? EVP_PKEY_CTX_set_group_name(generator, parameter)
                                           : EVP_PKEY_CTX_set_rsa_keygen_bits(generator, atoi(parameter))) <= 0)
        die("OpenSSL refuses the key's size or curve");
    scheme->prepare = prepare;
    scheme->public_key = own_public_key;
    scheme->adopt = adopt;
    scheme->call[KEYGEN] = keygen;
    scheme->call[SEND] = plain_dh ? dh_encaps : scheme->kem ? encaps : sign;
    scheme->call[RECEIVE] = plain_dh ? dh_decaps : scheme->kem ? decaps : verify;
}
