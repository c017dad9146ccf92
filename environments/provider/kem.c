/* Encapsulation and decapsulation, after provider-kem(7). A hybrid's shares and secret are plain concatenations. */
#include "provider.h"

typedef struct {
    const Key *key; /* kept alive by the caller's EVP_PKEY_CTX */
} Operation;

static void *operation_new(void *)
{
    return OPENSSL_zalloc(sizeof(Operation));
}

static void operation_free(void *operation)
{
    OPENSSL_free(operation);
}

static int begin(void *operation, void *key, const OSSL_PARAM[])
{
    ((Operation *)operation)->key = key;
    return key != NULL;
}

static int encapsulate(void *operation, unsigned char *out, size_t *out_size, unsigned char *secret,
                       size_t *secret_size)
{
    const Key *key = ((Operation *)operation)->key;
    const Group *group = key->group;
    if (!key->public)
        return FAIL(PROV_R_MISSING_KEY, "%s needs a public key", group->name);
    if (out) {
        if (!secret || !out_size || !secret_size || *out_size < group->ciphertext.size
            || *secret_size < group->secret.size)
            return FAIL(PROV_R_OUTPUT_BUFFER_TOO_SMALL, "%s", group->name);
        int ok = OQS_KEM_encaps(group->kem, out + group->ciphertext.kem, secret + group->secret.kem,
                                key->public + group->public.kem) == OQS_SUCCESS;
        if (ok && key->curve) {
            EVP_PKEY *own = curve_generate(group, key->curve, out + group->ciphertext.curve);
            ok = own && curve_derive(group, own, key->curve, secret + group->secret.curve);
            EVP_PKEY_free(own);
        }
        if (!ok) {
            OPENSSL_cleanse(secret, group->secret.size);
            return FAIL(PROV_R_INVALID_KEY, "%s cannot encapsulate to this key", group->name);
        }
    }
    if (out_size)
        *out_size = group->ciphertext.size;
    if (secret_size)
        *secret_size = group->secret.size;
    return 1;
}

static int decapsulate(void *operation, unsigned char *secret, size_t *secret_size, const unsigned char *in,
                       size_t in_size)
{
    const Key *key = ((Operation *)operation)->key;
    const Group *group = key->group;
    if (!key->private)
        return FAIL(PROV_R_MISSING_KEY, "%s needs a private key", group->name);
    if (!secret_size || (secret && *secret_size < group->secret.size))
        return FAIL(PROV_R_OUTPUT_BUFFER_TOO_SMALL, "%s", group->name);
    if (secret) {
        if (!in || in_size != group->ciphertext.size)
            return FAIL(PROV_R_BAD_LENGTH, "%s takes a ciphertext of %zu bytes, not %zu", group->name,
                        group->ciphertext.size, in_size);
        int ok = OQS_KEM_decaps(group->kem, secret + group->secret.kem, in + group->ciphertext.kem, key->private)
                 == OQS_SUCCESS;
        if (ok && key->curve) {
            EVP_PKEY *peer = curve_read(group, key->curve, in + group->ciphertext.curve);
            ok = peer && curve_derive(group, key->curve, peer, secret + group->secret.curve);
            EVP_PKEY_free(peer);
        }
        if (!ok) {
            OPENSSL_cleanse(secret, group->secret.size);
            return FAIL(PROV_R_INVALID_DATA, "%s cannot decapsulate this ciphertext", group->name);
        }
    }
    *secret_size = group->secret.size;
    return 1;
}

const OSSL_DISPATCH kem_functions[] = {
    ENTRY(KEM_NEWCTX, kem_newctx, operation_new),
    ENTRY(KEM_FREECTX, kem_freectx, operation_free),
    ENTRY(KEM_ENCAPSULATE_INIT, kem_encapsulate_init, begin),
    ENTRY(KEM_ENCAPSULATE, kem_encapsulate, encapsulate),
    ENTRY(KEM_DECAPSULATE_INIT, kem_decapsulate_init, begin),
    ENTRY(KEM_DECAPSULATE, kem_decapsulate, decapsulate),
    OSSL_DISPATCH_END,
};
