/* The probe's calls that are particular to OpenSSL 3.5 and later. So are trace.c and operations.c. */
#include "probe.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/provider.h>
#include <string.h>

const char library_name[] = "OpenSSL";

static int add_scheme(const OSSL_PARAM facts[], void *schemes)
{
    const char *name;
    if (OSSL_PARAM_get_utf8_string_ptr(OSSL_PARAM_locate_const(facts, OSSL_CAPABILITY_TLS_SIGALG_IANA_NAME), &name))
        names_add(schemes, name);
    return 1;
}

static int add_schemes_of(OSSL_PROVIDER *provider, void *schemes)
{
    OSSL_PROVIDER_get_capabilities(provider, "TLS-SIGALG", add_scheme, schemes); /* fails if it has none */
    return 1;
}

/* libssl lists its own schemes with those that TLS 1.3 forbids in a handshake (RFC 8446, 4.4.3). */
static void add_built_in_schemes(struct names *schemes)
{
    char *all = need(SSL_get1_builtin_sigalgs(NULL));
    for (char *name = strtok(all, ":"); name; name = strtok(NULL, ":")) {
        bool curve_named = strstr(name, "r1_") || strstr(name, "tls13_");
        if (curve_named || !strncmp(name, "rsa_pss_", 8) || !strncmp(name, "ed", 2))
            names_add(schemes, name);
    }
    OPENSSL_free(all);
}

void library_about(struct about *about)
{
    static const char *const ciphers[] = {"TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384",
                                          "TLS_CHACHA20_POLY1305_SHA256", "TLS_AES_128_CCM_SHA256",
                                          "TLS_AES_128_CCM_8_SHA256"};
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    STACK_OF(OPENSSL_CSTRING) *groups = need(sk_OPENSSL_CSTRING_new_null());
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
        !SSL_CTX_get0_implemented_groups(context, 0, groups))
        die("OpenSSL cannot set up TLS 1.3. Check its configuration file");
    about->name = "openssl";
    about->version = OpenSSL_version(OPENSSL_FULL_VERSION_STRING);
    about->build = OpenSSL_version(OPENSSL_CFLAGS);
    for (int i = 0; i < sk_OPENSSL_CSTRING_num(groups); i++)
        names_add(&about->groups, sk_OPENSSL_CSTRING_value(groups, i));
    add_built_in_schemes(&about->schemes);
    OSSL_PROVIDER_do_all(NULL, add_schemes_of, &about->schemes);
    for (size_t i = 0; i < COUNT(ciphers); i++)
        if (SSL_CTX_set_ciphersuites(context, ciphers[i]))
            names_add(&about->ciphers, ciphers[i]);
    names_add(&about->features, "provider");
    names_add(&about->features, "trace");
    if (SSL_CTX_set1_cert_comp_preference(context, &(int){BY_ZLIB}, 1))
        names_add(&about->features, "compress=zlib");
    if (SSL_CTX_set1_cert_comp_preference(context, &(int){BY_BROTLI}, 1))
        names_add(&about->features, "compress=brotli");
    if (SSL_CTX_set1_cert_comp_preference(context, &(int){BY_ZSTD}, 1))
        names_add(&about->features, "compress=zstd");
    sk_OPENSSL_CSTRING_free(groups);
    SSL_CTX_free(context);
}

SSL_CTX *library_context(const struct config *config, const SSL_METHOD *method)
{
    char preference[128];
    snprintf(preference, sizeof preference, "?provider=%s", config->provider ? config->provider : "");
    SSL_CTX *context = SSL_CTX_new_ex(NULL, config->provider ? preference : NULL, method);
    if (context && config->cipher && strstr(config->cipher, "CCM_8"))
        SSL_CTX_set_security_level(context, 0); /* every other level forbids its short tag */
    return context;
}

static int send_staple(SSL *ssl, void *argument)
{
    const struct config *config = argument;
    SSL_set_tlsext_status_ocsp_resp(ssl, need(OPENSSL_memdup(config->staple_data, config->staple_size)),
                                    config->staple_size);
    return SSL_TLSEXT_ERR_OK;
}

/* SSL_CTX_compress_certs looks only at the key types that are built into libssl, so it misses ML-DSA, and it fails
 * on a QUIC server's context. These calls take the certificate in use. As there, a chain that would grow is left. */
static bool compress_chain(SSL_CTX *context, const char *chain, int code)
{
    SSL_CTX *plain = need(SSL_CTX_new(TLS_server_method()));
    SSL_CTX_set_security_level(plain, SSL_CTX_get_security_level(context));
    unsigned char *data = NULL;
    size_t size = 0, plain_size = 0;
    if (chain && SSL_CTX_use_certificate_chain_file(plain, chain) == 1)
        size = SSL_CTX_get1_compressed_cert(plain, code, &data, &plain_size);
    SSL_CTX_free(plain);
    bool done = size && (size >= plain_size || SSL_CTX_set1_compressed_cert(context, code, data, size, plain_size));
    OPENSSL_free(data);
    return done;
}

const char *library_configure(SSL_CTX *context, struct config *config, enum side side)
{
    if (config->groups && !SSL_CTX_set1_groups_list(context, config->groups))
        return "the group";
    if (config->schemes && !SSL_CTX_set1_sigalgs_list(context, config->schemes))
        return "the signature algorithm";
    if (config->staple) {
        SSL_CTX_set_tlsext_status_cb(context, send_staple);
        SSL_CTX_set_tlsext_status_arg(context, config);
    }
    SSL_CTX_set_options(context, SSL_OP_NO_TX_CERTIFICATE_COMPRESSION | SSL_OP_NO_RX_CERTIFICATE_COMPRESSION);
    if (!config->compress)
        return NULL;
    if (config->staple)
        return "a staple with compression: it leaves the staple out of a compressed chain";
    int code = compression_code(config->compress);
    SSL_CTX_clear_options(context, side == SERVER ? SSL_OP_NO_TX_CERTIFICATE_COMPRESSION
                                                  : SSL_OP_NO_RX_CERTIFICATE_COMPRESSION);
    if (!SSL_CTX_set1_cert_comp_preference(context, &code, 1) ||
        (side == SERVER && !compress_chain(context, config->chain, code)))
        return "that compression";
    return NULL;
}

/* The first reason, and the last if that differs. */
void library_reason(char *text, size_t size)
{
    unsigned long first = ERR_peek_error(), last = ERR_peek_last_error();
    const char *cause = ERR_SYSTEM_ERROR(first) ? strerror(ERR_GET_REASON(first)) : ERR_reason_error_string(first);
    const char *effect = ERR_GET_REASON(last) == ERR_GET_REASON(first) ? NULL : ERR_reason_error_string(last);
    snprintf(text, size, "%s%s%s", effect ? effect : "", effect ? ": " : "", cause ? cause : "no reason given");
    ERR_clear_error();
}

void library_report(SSL *ssl)
{
    EVP_PKEY *key = NULL;
    const char *scheme = NULL;
    json_text("group", SSL_get0_group_name(ssl));
    if (SSL_get_tmp_key(ssl, &key) || SSL_get_peer_tmp_key(ssl, &key))
        json_text("provider", OSSL_PROVIDER_get0_name(EVP_PKEY_get0_provider(key)));
    EVP_PKEY_free(key);
    if (SSL_get0_peer_signature_name(ssl, &scheme))
        json_text("scheme", scheme);
}

/* libssl spoils a session that it has used. */
SSL_SESSION *library_copy_session(SSL_SESSION *session) { return need(SSL_SESSION_dup(session)); }

void library_queue_ticket(SSL *ssl) { SSL_new_session_ticket(ssl); }

int library_send_ticket(SSL *ssl) { return SSL_do_handshake(ssl); }
