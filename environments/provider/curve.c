/* The classical half of a hybrid, done by OpenSSL's default provider.
 * `like` is a key on the same curve, or NULL: copying its parameters is cheaper than building them by name. */
#include "provider.h"

static EVP_PKEY_CTX *context(const Group *group, EVP_PKEY *like)
{
    return like ? EVP_PKEY_CTX_new_from_pkey(group->library, like, CURVE_PROVIDER)
                : EVP_PKEY_CTX_new_from_name(group->library, group->curve->type, CURVE_PROVIDER);
}

/* Makes a key pair and writes its public share. */
EVP_PKEY *curve_generate(const Group *group, EVP_PKEY *like, unsigned char *share)
{
    const Curve *curve = group->curve;
    EVP_PKEY_CTX *ctx = context(group, like);
    EVP_PKEY *key = NULL;
    size_t size = 0;
    int ok = ctx && EVP_PKEY_keygen_init(ctx) > 0
             && (like || !curve->name || EVP_PKEY_CTX_set_group_name(ctx, curve->name) > 0)
             && EVP_PKEY_keygen(ctx, &key) > 0
             && EVP_PKEY_get_octet_string_param(key, OSSL_PKEY_PARAM_ENCODED_PUBLIC_KEY, share, curve->share, &size)
             && size == curve->share;
    EVP_PKEY_CTX_free(ctx);
    if (ok)
        return key;
    EVP_PKEY_free(key);
    return NULL;
}

/* Reads a peer's share; OpenSSL refuses a point that is not on the curve. */
EVP_PKEY *curve_read(const Group *group, EVP_PKEY *like, const unsigned char *share)
{
    const Curve *curve = group->curve;
    if (!curve->name)
        return EVP_PKEY_new_raw_public_key_ex(group->library, curve->type, CURVE_PROVIDER, share, curve->share);
    if (share[0] != 4) { /* RFC 8446, 4.2.8.2 */
        ERR_raise_data(ERR_LIB_PROV, PROV_R_INVALID_KEY, "%s: the point is not in uncompressed form", group->name);
        return NULL;
    }
    EVP_PKEY *key = NULL;
    int ok;
    if (like) {
        ok = (key = EVP_PKEY_new()) && EVP_PKEY_copy_parameters(key, like) > 0
             && EVP_PKEY_set1_encoded_public_key(key, share, curve->share) > 0;
    } else {
        OSSL_PARAM params[] = {
            OSSL_PARAM_utf8_string(OSSL_PKEY_PARAM_GROUP_NAME, (char *)curve->name, strlen(curve->name)),
            OSSL_PARAM_octet_string(OSSL_PKEY_PARAM_PUB_KEY, (void *)share, curve->share),
            OSSL_PARAM_END,
        };
        EVP_PKEY_CTX *ctx = context(group, NULL);
        ok = ctx && EVP_PKEY_fromdata_init(ctx) > 0 && EVP_PKEY_fromdata(ctx, &key, EVP_PKEY_PUBLIC_KEY, params) > 0;
        EVP_PKEY_CTX_free(ctx);
    }
    if (ok)
        return key;
    EVP_PKEY_free(key);
    return NULL;
}

/* Validates the peer in full, as libssl and OpenSSL's own hybrids do. Skipping that would make a curve look
 * cheaper here than in the groups that these are compared with. */
int curve_derive(const Group *group, EVP_PKEY *own, EVP_PKEY *peer, unsigned char *secret)
{
    EVP_PKEY_CTX *ctx = context(group, own);
    size_t size = group->curve->secret;
    int ok = ctx && EVP_PKEY_derive_init(ctx) > 0 && EVP_PKEY_derive_set_peer(ctx, peer) > 0
             && EVP_PKEY_derive(ctx, secret, &size) > 0 && size == group->curve->secret;
    EVP_PKEY_CTX_free(ctx);
    return ok;
}
