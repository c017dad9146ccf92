/* AWS-LC has no KEM over a curve or RSA, so these are put together from its parts. OpenSSL's give the same secrets. */
#include "primitive.h"

#include <openssl/bn.h>
#include <openssl/bytestring.h>
#include <openssl/hkdf.h>
#include <openssl/mem.h>
#include <openssl/rsa.h>
#include <string.h>

EVP_PKEY *peer_key(struct bytes raw) {
    if (EVP_PKEY_id(key) != EVP_PKEY_EC) return EVP_PKEY_new_raw_public_key(EVP_PKEY_id(key), NULL, raw.data, raw.length);
    EVP_PKEY *peer = EVP_PKEY_new();
    if (peer && EVP_PKEY_copy_parameters(peer, key) && EVP_PKEY_set1_tls_encodedpoint(peer, raw.data, raw.length))
        return peer;
    EVP_PKEY_free(peer);
    return NULL;
}

/* Plain Diffie-Hellman, as TLS does it */

static bool derive(EVP_PKEY *ours, EVP_PKEY *theirs, struct bytes *secret) {
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(ours, NULL);
    bool ok = context && EVP_PKEY_derive_init(context) && EVP_PKEY_derive_set_peer(context, theirs) &&
              EVP_PKEY_derive(context, secret->data, &secret->length);
    EVP_PKEY_CTX_free(context);
    return ok;
}

static bool share_and_derive(struct bytes *wire, struct bytes *secret) {
    EVP_PKEY *fresh = NULL;
    uint8_t *share = NULL;
    bool ok = EVP_PKEY_keygen(generator, &fresh) && derive(fresh, key, secret) &&
              EVP_PKEY_get1_tls_encodedpoint(fresh, &share) == wire->length;
    if (ok) memcpy(wire->data, share, wire->length);
    OPENSSL_free(share);
    EVP_PKEY_free(fresh);
    return ok;
}

static bool derive_from_share(struct bytes wire, struct bytes *secret) {
    EVP_PKEY *peer = peer_key(wire);
    bool ok = peer && derive(key, peer, secret);
    EVP_PKEY_free(peer);
    return ok;
}

static bool dh_encaps(struct exchange *x) { return share_and_derive(&x->wire, &x->sent_secret); }

static bool dh_decaps(struct exchange *x) { return derive_from_share(x->wire, &x->received_secret); }

/* DHKEM: RFC 9180, 4.1 and 7.1 */

enum { LARGEST_DH = 66, LARGEST_INPUT = 320 };
static uint16_t kem_id;
static const EVP_MD *hash;

static bool add_label(CBB *out, const char *label) {
    static const char prefix[] = "HPKE-v1KEM";
    return CBB_add_bytes(out, (const uint8_t *)prefix, strlen(prefix)) && CBB_add_u16(out, kem_id) &&
           CBB_add_bytes(out, (const uint8_t *)label, strlen(label));
}

static bool extract_and_expand(struct bytes dh, struct bytes share, struct bytes secret) {
    uint8_t input[LARGEST_INPUT], prk[EVP_MAX_MD_SIZE], *recipient = NULL;
    size_t prk_size, recipient_size = EVP_PKEY_get1_tls_encodedpoint(key, &recipient);
    CBB out;
    bool ok = CBB_init_fixed(&out, input, sizeof input) && add_label(&out, "eae_prk") &&
              CBB_add_bytes(&out, dh.data, dh.length) &&
              HKDF_extract(prk, &prk_size, hash, input, CBB_len(&out), NULL, 0);
    ok = ok && CBB_init_fixed(&out, input, sizeof input) && CBB_add_u16(&out, secret.length) &&
         add_label(&out, "shared_secret") && CBB_add_bytes(&out, share.data, share.length) &&
         CBB_add_bytes(&out, recipient, recipient_size) &&
         HKDF_expand(secret.data, secret.length, hash, prk, prk_size, input, CBB_len(&out));
    OPENSSL_free(recipient);
    return ok;
}

static bool dhkem_encaps(struct exchange *x) {
    struct bytes dh = {(uint8_t[LARGEST_DH]){0}, LARGEST_DH};
    return share_and_derive(&x->wire, &dh) && extract_and_expand(dh, x->wire, x->sent_secret);
}

static bool dhkem_decaps(struct exchange *x) {
    struct bytes dh = {(uint8_t[LARGEST_DH]){0}, LARGEST_DH};
    return derive_from_share(x->wire, &dh) && extract_and_expand(dh, x->wire, x->received_secret);
}

static void choose_suite(void) {
    switch (EVP_PKEY_bits(key)) {
    case 256: kem_id = 0x10, hash = EVP_sha256(); break;
    case 384: kem_id = 0x11, hash = EVP_sha384(); break;
    case 521: kem_id = 0x12, hash = EVP_sha512(); break;
    default: kem_id = 0x20, hash = EVP_sha256(); /* X25519 */
    }
}

/* RSASVE: NIST SP 800-56B, 7.2.1. The secret is a random number below the modulus. */

static bool rsa_encaps(struct exchange *x) {
    RSA *rsa = EVP_PKEY_get0_RSA(key);
    struct bytes *secret = &x->sent_secret, *wire = &x->wire;
    BIGNUM *number = BN_new();
    bool ok = number && BN_rand_range_ex(number, 2, RSA_get0_n(rsa)) &&
              BN_bn2bin_padded(secret->data, secret->length, number) &&
              RSA_encrypt(rsa, &wire->length, wire->data, wire->length, secret->data, secret->length, RSA_NO_PADDING);
    BN_free(number);
    return ok;
}

static bool rsa_decaps(struct exchange *x) {
    struct bytes *secret = &x->received_secret;
    return RSA_decrypt(EVP_PKEY_get0_RSA(key), &secret->length, secret->data, secret->length, x->wire.data,
                       x->wire.length, RSA_NO_PADDING);
}

void classical_kem(struct scheme *scheme, const char *construction) {
    scheme->wire_bytes = scheme->public_key_bytes;
    scheme->secret_bytes = (EVP_PKEY_bits(key) + 7) / 8;
    if (!strcmp(construction, "RSASVE")) {
        scheme->wire_bytes = scheme->secret_bytes;
        scheme->call[SEND] = rsa_encaps;
        scheme->call[RECEIVE] = rsa_decaps;
    } else if (!strcmp(construction, "DHKEM")) {
        choose_suite();
        scheme->secret_bytes = EVP_MD_size(hash);
        scheme->call[SEND] = dhkem_encaps;
        scheme->call[RECEIVE] = dhkem_decaps;
    } else {
        scheme->call[SEND] = dh_encaps;
        scheme->call[RECEIVE] = dh_decaps;
    }
}
