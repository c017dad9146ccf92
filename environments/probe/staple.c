/* A stapled OCSP response (RFC 6066 and RFC 6960): the server's file, and the client's check. */
#include "probe.h"

#include <openssl/ocsp.h>
#include <stdlib.h>

#define LARGEST_STAPLE 65527 /* what fits in a certificate's extensions */
#define CLOCK_SKEW_S 300

/* Reads the file as it is: to judge it is the client's job. */
bool staple_load(struct config *config)
{
    BIO *file = BIO_new_file(config->staple, "rb");
    config->staple_data = need(malloc(LARGEST_STAPLE + 1));
    config->staple_size = file ? BIO_read(file, config->staple_data, LARGEST_STAPLE + 1) : 0;
    BIO_free(file);
    return config->staple_size > 0 && config->staple_size <= LARGEST_STAPLE;
}

/* The handshake has just verified the issuer, so a response of its own costs one signature check. */
static bool signed_for(X509 *issuer, OCSP_BASICRESP *response, X509_STORE *roots)
{
    STACK_OF(X509) *trusted = need(sk_X509_new_null());
    bool good = sk_X509_push(trusted, issuer) && OCSP_basic_verify(response, trusted, roots, OCSP_TRUSTOTHER) > 0;
    sk_X509_free(trusted);
    return good;
}

/* Returns what is wrong with the response, or NULL. */
static const char *fault_of(OCSP_BASICRESP *response, X509_STORE_CTX *verified)
{
    STACK_OF(X509) *chain = X509_STORE_CTX_get0_chain(verified);
    if (!response)
        return "is no successful OCSP response";
    if (sk_X509_num(chain) < 2)
        return "is for a certificate with no issuer";
    X509 *leaf = sk_X509_value(chain, 0), *issuer = sk_X509_value(chain, 1);
    if (!signed_for(issuer, response, X509_STORE_CTX_get0_store(verified)))
        return "is not signed for the certificate's issuer";

    const EVP_MD *digests[] = {EVP_sha1(), EVP_sha256()};
    ASN1_GENERALIZEDTIME *made = NULL, *expires = NULL;
    int status = V_OCSP_CERTSTATUS_UNKNOWN;
    bool found = false;
    for (size_t i = 0; i < COUNT(digests) && !found; i++) {
        OCSP_CERTID *id = OCSP_cert_to_id(digests[i], leaf, issuer);
        found = id && OCSP_resp_find_status(response, id, &status, NULL, NULL, &made, &expires);
        OCSP_CERTID_free(id);
    }
    if (!found)
        return "is for another certificate";
    if (status != V_OCSP_CERTSTATUS_GOOD)
        return "says that the certificate is revoked or unknown";
    return OCSP_check_validity(made, expires, CLOCK_SKEW_S, -1) ? NULL : "is out of date";
}

/* Takes the place of libssl's call to X509_verify_cert. A missing staple is no fault. */
int verify_with_staple(X509_STORE_CTX *verifier, void *unused)
{
    (void)unused;
    if (X509_verify_cert(verifier) <= 0)
        return 0;
    SSL *ssl = X509_STORE_CTX_get_ex_data(verifier, SSL_get_ex_data_X509_STORE_CTX_idx());
    struct connection *c = SSL_get_app_data(ssl);
    const unsigned char *data = NULL;
    long size = SSL_get_tlsext_status_ocsp_resp(ssl, &data);
    if (!data)
        return 1;
    c->staple_bytes = size;
    OCSP_RESPONSE *whole = d2i_OCSP_RESPONSE(NULL, &data, size);
    bool successful = whole && OCSP_response_status(whole) == OCSP_RESPONSE_STATUS_SUCCESSFUL;
    OCSP_BASICRESP *response = successful ? OCSP_response_get1_basic(whole) : NULL;
    const char *fault = fault_of(response, verifier);
    if (fault) {
        snprintf(c->error, sizeof c->error, "the stapled OCSP response %s", fault);
        X509_STORE_CTX_set_error(verifier, X509_V_ERR_APPLICATION_VERIFICATION);
    }
    OCSP_BASICRESP_free(response);
    OCSP_RESPONSE_free(whole);
    return !fault;
}
