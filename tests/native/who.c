/* who PEM QUERY GROUP...: a handshake in memory for each group; prints whose keys the client and the server used.
 * QUERY is a property query, or empty to leave the choice to the configuration. */
#include <openssl/err.h>
#include <openssl/provider.h>
#include <openssl/ssl.h>

static const char *owner(EVP_PKEY *key)
{
    const char *name = key ? OSSL_PROVIDER_get0_name(EVP_PKEY_get0_provider(key)) : "none";
    EVP_PKEY_free(key);
    return name;
}

int main(int argc, char **argv)
{
    SSL_CTX *ctx = SSL_CTX_new_ex(NULL, *argv[2] ? argv[2] : NULL, TLS_method());
    int ok = ctx && SSL_CTX_use_certificate_chain_file(ctx, argv[1])
             && SSL_CTX_use_PrivateKey_file(ctx, argv[1], SSL_FILETYPE_PEM);
    for (int i = 3; ok && i < argc; i++) {
        BIO *one, *other;
        if (!(ok = SSL_CTX_set1_groups_list(ctx, argv[i]) && BIO_new_bio_pair(&one, 1 << 16, &other, 1 << 16)))
            break;
        SSL *client = SSL_new(ctx), *server = SSL_new(ctx);
        SSL_set_bio(client, one, one);
        SSL_set_bio(server, other, other);
        SSL_connect(client);
        SSL_accept(server);
        ok = SSL_connect(client) == 1 && SSL_accept(server) == 1;
        EVP_PKEY *own = NULL, *received = NULL;
        SSL_get_tmp_key(client, &own);
        SSL_get_peer_tmp_key(server, &received);
        printf("%s %s\n", owner(own), owner(received));
        SSL_free(client);
        SSL_free(server);
    }
    ERR_print_errors_fp(stderr);
    SSL_CTX_free(ctx);
    return !ok;
}
