/* One SSL_CTX for each configuration of the plan. */
#include "probe.h"

#include <errno.h>
#include <openssl/err.h>
#include <string.h>

#define LARGEST_CHAIN (1 << 24) /* all that TLS can carry; OpenSSL's own limit is 100 KiB */

static FILE *keylog;

/* Called inside the timer, so it only copies into stdio's buffer. */
static void log_key(const SSL *ssl, const char *line)
{
    (void)ssl;
    fprintf(keylog, "%s\n", line);
}

void keylog_flush(void)
{
    if (keylog && fflush(keylog))
        die("cannot write the key log: %s", strerror(errno));
}

/* Empties OpenSSL's error queue into `text`: the first reason, and the last if that differs. */
bool openssl_reason(char *text, size_t size)
{
    unsigned long first = ERR_peek_error(), last = ERR_peek_last_error();
    const char *cause = ERR_SYSTEM_ERROR(first) ? strerror(ERR_GET_REASON(first)) : ERR_reason_error_string(first);
    const char *effect = ERR_GET_REASON(last) == ERR_GET_REASON(first) ? NULL : ERR_reason_error_string(last);
    snprintf(text, size, "%s%s%s", effect ? effect : "", effect ? ": " : "", cause ? cause : "no reason given");
    ERR_clear_error();
    return first != 0;
}

/* Returns what OpenSSL refused, or NULL. */
static const char *configure(SSL_CTX *context, const struct config *config, enum side side)
{
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION))
        return "TLS 1.3";
    SSL_CTX_set_options(context, SSL_OP_NO_TX_CERTIFICATE_COMPRESSION | SSL_OP_NO_RX_CERTIFICATE_COMPRESSION);
    SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN); /* send the chain file and nothing else */
    SSL_CTX_set_read_ahead(context, 1);
    SSL_CTX_set_max_cert_list(context, LARGEST_CHAIN);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0); /* server.c sends one after its timer, when asked to */
    SSL_CTX_set_session_id_context(context, (const unsigned char *)"pqlab", 5);
    if (keylog)
        SSL_CTX_set_keylog_callback(context, log_key);
    if (config->cipher && strstr(config->cipher, "CCM_8"))
        SSL_CTX_set_security_level(context, 0); /* every other level forbids its short tag */

    if (config->cipher && !SSL_CTX_set_ciphersuites(context, config->cipher))
        return "the cipher suite";
    if (config->groups && !SSL_CTX_set1_groups_list(context, config->groups))
        return "the group";
    if (config->schemes && !SSL_CTX_set1_sigalgs_list(context, config->schemes))
        return "the signature algorithm";
    if (config->chain && SSL_CTX_use_certificate_chain_file(context, config->chain) != 1)
        return "the certificate";
    if (config->key && SSL_CTX_use_PrivateKey_file(context, config->key, SSL_FILETYPE_PEM) != 1)
        return "the private key";
    if (side == SERVER && !config->verify)
        return NULL;

    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    if (!(config->ca ? SSL_CTX_load_verify_file(context, config->ca) : SSL_CTX_set_default_verify_paths(context)))
        return "the CA file";
    X509_VERIFY_PARAM *checks = SSL_CTX_get0_param(context);
    if (config->verify_root)
        X509_VERIFY_PARAM_set_flags(checks, X509_V_FLAG_CHECK_SS_SIGNATURE);
    if (config->name && !X509_VERIFY_PARAM_set1_ip_asc(checks, config->name) &&
        !X509_VERIFY_PARAM_set1_host(checks, config->name, 0))
        return "the server name";
    return NULL;
}

void contexts_make(struct plan *plan, enum side side)
{
    static char buffer[1 << 16];
    if (plan->keylog && !((keylog = fopen(plan->keylog, "a")) && setvbuf(keylog, buffer, _IOFBF, sizeof buffer) == 0))
        die("cannot write %s: %s", plan->keylog, strerror(errno));
    for (size_t i = 0; i < plan->config_count; i++) {
        struct config *config = &plan->configs[i];
        const SSL_METHOD *method = side == SERVER ? TLS_server_method() : TLS_client_method();
        char preference[128];
        snprintf(preference, sizeof preference, "?provider=%s", config->provider ? config->provider : "");
        config->context = SSL_CTX_new_ex(NULL, config->provider ? preference : config->properties, method);
        const char *refused = configure(config->context, config, side);
        if (refused) {
            char reason[160];
            openssl_reason(reason, sizeof reason);
            snprintf(config->error, sizeof config->error, "OpenSSL cannot use %s: %s", refused, reason);
            SSL_CTX_free(config->context);
            config->context = NULL;
            report_refused(i, config);
        }
        ERR_clear_error();
    }
}
