/* Shared by the two halves of the primitive timer on AWS-LC. */
#pragma once
#include "scheme.h"

#include <openssl/evp.h>

extern EVP_PKEY *key;
extern EVP_PKEY_CTX *generator;

/* Sets the scheme's sizes and calls, for the construction DH, DHKEM or RSASVE over `key`. */
void classical_kem(struct scheme *, const char *construction);
/* A public key on the curve of `key`, or NULL. */
EVP_PKEY *peer_key(struct bytes raw);
