/* What the probe asks of OpenSSL alone. */
#include "probe.h"

#include <openssl/core_names.h>
#include <openssl/provider.h>
#include <string.h>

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
    sk_OPENSSL_CSTRING_free(groups);
    SSL_CTX_free(context);
}
