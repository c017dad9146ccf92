/* Certificate compression (RFC 8879). AWS-LC leaves the algorithms to its caller: these are the libraries and the
 * default levels that OpenSSL uses. As in nginx, a server compresses its chain once, in its first handshake. */
#include "probe.h"

#include <openssl/bytestring.h>
#include <openssl/pool.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>

/* A context's latest Certificate message, which differs between clients that ask for a staple and those that do not. */
struct memo {
    uint8_t *plain, *packed;
    size_t plain_size, packed_size;
};
static int memo_index = -1;

static bool pack(struct memo *memo, int code, const uint8_t *plain, size_t size)
{
    OPENSSL_free(memo->plain);
    free(memo->packed);
    size_t room = code == BY_ZLIB ? compressBound(size) : ZSTD_compressBound(size);
    *memo = (struct memo){need(OPENSSL_memdup(plain, size)), need(malloc(room)), size, room};
    if (code == BY_ZLIB)
        return compress(memo->packed, &memo->packed_size, plain, size) == Z_OK;
    memo->packed_size = ZSTD_compress(memo->packed, room, plain, size, ZSTD_CLEVEL_DEFAULT);
    return !ZSTD_isError(memo->packed_size);
}

static int code_of(const SSL *ssl)
{
    const struct connection *c = SSL_get_app_data(ssl);
    return compression_code(c->config->compress);
}

static int on_compress(SSL *ssl, CBB *out, const uint8_t *plain, size_t size)
{
    struct memo *memo = SSL_CTX_get_ex_data(SSL_get_SSL_CTX(ssl), memo_index);
    bool known = memo->plain_size == size && !memcmp(memo->plain, plain, size);
    return (known || pack(memo, code_of(ssl), plain, size)) && CBB_add_bytes(out, memo->packed, memo->packed_size);
}

static int on_decompress(SSL *ssl, CRYPTO_BUFFER **out, size_t size, const uint8_t *packed, size_t packed_size)
{
    uint8_t *plain;
    CRYPTO_BUFFER *buffer = need(CRYPTO_BUFFER_alloc(&plain, size));
    size_t made = size;
    if (code_of(ssl) == BY_ZSTD)
        made = ZSTD_decompress(plain, size, packed, packed_size);
    else if (uncompress(plain, &made, packed, packed_size) != Z_OK)
        made = SIZE_MAX;
    if (made == size)
        *out = buffer;
    else
        CRYPTO_BUFFER_free(buffer);
    return made == size;
}

bool compression_add(SSL_CTX *context, int code, enum side side)
{
    if (code != BY_ZLIB && code != BY_ZSTD)
        return false;
    if (side == CLIENT)
        return SSL_CTX_add_cert_compression_alg(context, code, NULL, on_decompress);
    if (memo_index < 0)
        memo_index = SSL_CTX_get_ex_new_index(0, NULL, NULL, NULL, NULL);
    return SSL_CTX_set_ex_data(context, memo_index, need(calloc(1, sizeof(struct memo)))) &&
           SSL_CTX_add_cert_compression_alg(context, code, on_compress, NULL);
}
