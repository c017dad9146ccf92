/* Schemes called through AWS-LC's EVP interface, with the same work inside each timer as in primitive/evp.c. */
#include "primitive.h"

#include <openssl/ec.h>
#include <openssl/rsa.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Under OpenSSL's names. `detail` is the parameter set, the curve, or RSA's bits. */
static const struct entry {
    const char *name, *parameter;
    bool kem, signature;
    int type, detail;
} entries[] = {
    {"ML-KEM-512", "", true, false, EVP_PKEY_KEM, NID_MLKEM512},
    {"ML-KEM-768", "", true, false, EVP_PKEY_KEM, NID_MLKEM768},
    {"ML-KEM-1024", "", true, false, EVP_PKEY_KEM, NID_MLKEM1024},
    {"ML-DSA-44", "", false, true, EVP_PKEY_PQDSA, NID_MLDSA44},
    {"ML-DSA-65", "", false, true, EVP_PKEY_PQDSA, NID_MLDSA65},
    {"ML-DSA-87", "", false, true, EVP_PKEY_PQDSA, NID_MLDSA87},
    {"X25519", "", true, false, EVP_PKEY_X25519, 0},
    {"ED25519", "", false, true, EVP_PKEY_ED25519, 0},
    {"EC", "P-256", true, true, EVP_PKEY_EC, NID_X9_62_prime256v1},
    {"EC", "P-384", true, true, EVP_PKEY_EC, NID_secp384r1},
    {"EC", "P-521", true, true, EVP_PKEY_EC, NID_secp521r1},
    {"EC", "brainpoolP256r1", true, true, EVP_PKEY_EC, NID_brainpoolP256r1},
    {"EC", "brainpoolP384r1", true, true, EVP_PKEY_EC, NID_brainpoolP384r1},
    {"EC", "brainpoolP512r1", true, true, EVP_PKEY_EC, NID_brainpoolP512r1},
    {"RSA", "2048", true, true, EVP_PKEY_RSA, 2048},
    {"RSA", "3072", true, true, EVP_PKEY_RSA, 3072},
    {"RSA", "4096", true, true, EVP_PKEY_RSA, 4096},
    {0},
};

EVP_PKEY *key;
EVP_PKEY_CTX *generator;
static const struct entry *entry;
static const char *kem_construction;
static EVP_PKEY_CTX *kem;
static EVP_MD_CTX *digest;

void library_list(void) {
    for (const struct entry *each = entries; each->name; each++) {
        if (each->kem) printf("group\t\t%s\t%s\n", each->name, each->parameter);
        if (each->signature) printf("signature\t\t%s\t%s\n", each->name, each->parameter);
    }
}

/* The calls */

static bool keygen(struct exchange *) { return EVP_PKEY_keygen(generator, &key); }

static bool encaps(struct exchange *x) {
    return EVP_PKEY_encapsulate(kem, x->wire.data, &x->wire.length, x->sent_secret.data, &x->sent_secret.length);
}

static bool decaps(struct exchange *x) {
    return EVP_PKEY_decapsulate(kem, x->received_secret.data, &x->received_secret.length, x->wire.data, x->wire.length);
}

static bool sign(struct exchange *x) {
    return EVP_DigestSign(digest, x->wire.data, &x->wire.length, x->message.data, x->message.length);
}

static bool verify(struct exchange *x) {
    return EVP_DigestVerify(digest, x->wire.data, x->wire.length, x->message.data, x->message.length);
}

/* Preparing them */

static void note_sizes(struct scheme *scheme) {
    scheme->wire_bytes = EVP_PKEY_size(key);
    if (entry->type == EVP_PKEY_RSA || entry->type == EVP_PKEY_EC) {
        scheme->public_key_bytes = i2d_PublicKey(key, NULL);
        scheme->secret_key_bytes = entry->type == EVP_PKEY_RSA ? i2d_PrivateKey(key, NULL) : (EVP_PKEY_bits(key) + 7) / 8;
    } else if (!EVP_PKEY_get_raw_public_key(key, NULL, &scheme->public_key_bytes) ||
               !EVP_PKEY_get_raw_private_key(key, NULL, &scheme->secret_key_bytes)) {
        die("AWS-LC does not give the key's size");
    }
    if (*kem_construction) classical_kem(scheme, kem_construction);
}

static const EVP_MD *hash_of_tls(void) {
    if (entry->type == EVP_PKEY_RSA) return EVP_sha256();
    if (entry->type != EVP_PKEY_EC) return NULL;
    if (EVP_PKEY_bits(key) <= 256) return EVP_sha256();
    return EVP_PKEY_bits(key) <= 384 ? EVP_sha384() : EVP_sha512();
}

static void prepare_signature(enum operation operation) {
    EVP_PKEY_CTX *context = NULL;
    if (!(digest = EVP_MD_CTX_new()) ||
        !(operation == SEND ? EVP_DigestSignInit : EVP_DigestVerifyInit)(digest, &context, hash_of_tls(), NULL, key) ||
        (entry->type == EVP_PKEY_RSA && (!EVP_PKEY_CTX_set_rsa_padding(context, RSA_PKCS1_PSS_PADDING) ||
                                         !EVP_PKEY_CTX_set_rsa_pss_saltlen(context, RSA_PSS_SALTLEN_DIGEST))))
        die("cannot set up the signature");
}

static void replace_key(EVP_PKEY *other) {
    EVP_PKEY_CTX_free(kem);
    EVP_PKEY_free(key);
    kem = NULL;
    key = other;
}

static void prepare(struct scheme *scheme, enum operation operation) {
    EVP_MD_CTX_free(digest);
    digest = NULL;
    if (operation == KEYGEN) return replace_key(NULL);
    if (!key) die("key generation failed");
    if (!scheme->public_key_bytes) note_sizes(scheme);
    if (!scheme->kem) prepare_signature(operation);
    if (entry->type != EVP_PKEY_KEM || kem) return;
    if (!(kem = EVP_PKEY_CTX_new(key, NULL)) ||
        !EVP_PKEY_encapsulate(kem, NULL, &scheme->wire_bytes, NULL, &scheme->secret_bytes))
        die("cannot set up the KEM");
}

/* Exchanging keys */

static struct bytes own_public_key(void) {
    struct bytes raw = {0};
    if (entry->type == EVP_PKEY_RSA || entry->type == EVP_PKEY_EC) {
        raw.length = i2d_PublicKey(key, &raw.data);
    } else if (EVP_PKEY_get_raw_public_key(key, NULL, &raw.length)) {
        raw.data = allocate(raw.length);
        EVP_PKEY_get_raw_public_key(key, raw.data, &raw.length);
    }
    return raw;
}

static EVP_PKEY *parse_public_key(struct bytes raw) {
    switch (entry->type) {
    case EVP_PKEY_KEM: return EVP_PKEY_kem_new_raw_public_key(entry->detail, raw.data, raw.length);
    case EVP_PKEY_PQDSA: return EVP_PKEY_pqdsa_new_raw_public_key(entry->detail, raw.data, raw.length);
    case EVP_PKEY_RSA: return d2i_PublicKey(EVP_PKEY_RSA, NULL, &(const uint8_t *){raw.data}, raw.length);
    default: return peer_key(raw);
    }
}

static bool adopt(struct bytes raw) {
    replace_key(parse_public_key(raw));
    return key;
}

static bool set_parameters(void) {
    switch (entry->type) {
    case EVP_PKEY_KEM: return EVP_PKEY_CTX_kem_set_params(generator, entry->detail);
    case EVP_PKEY_PQDSA: return EVP_PKEY_CTX_pqdsa_set_params(generator, entry->detail);
    case EVP_PKEY_EC: return EVP_PKEY_CTX_set_ec_paramgen_curve_nid(generator, entry->detail);
    case EVP_PKEY_RSA: return EVP_PKEY_CTX_set_rsa_keygen_bits(generator, entry->detail);
    default: return true;
    }
}

void library_open(struct scheme *scheme, const char *, const char *name, const char *parameter,
                  const char *construction) {
    for (entry = entries; entry->name && (strcmp(entry->name, name) || strcmp(entry->parameter, parameter));) entry++;
    if (!(scheme->kem ? entry->kem : entry->signature)) die("AWS-LC has no such algorithm");
    if (!(generator = EVP_PKEY_CTX_new_id(entry->type, NULL)) || !EVP_PKEY_keygen_init(generator) || !set_parameters())
        die("AWS-LC cannot make such keys");
    kem_construction = construction;
    scheme->prepare = prepare;
    scheme->public_key = own_public_key;
    scheme->adopt = adopt;
    scheme->call[KEYGEN] = keygen;
    scheme->call[SEND] = scheme->kem ? encaps : sign;
    scheme->call[RECEIVE] = scheme->kem ? decaps : verify;
}
