/* A KEM or a signature, reduced to three calls that the timer and the memory profiler treat alike. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

/* SEND is encapsulation or signing; RECEIVE is decapsulation or verification. */
enum operation { KEYGEN, SEND, RECEIVE, OPERATIONS };

struct bytes {
    unsigned char *data;
    size_t length;
};

/* What one SEND makes and one RECEIVE takes. Before a call, an output's length is the room that it has. */
struct exchange {
    struct bytes message, wire, sent_secret, received_secret;
};

struct scheme {
    bool kem;
    size_t message_bytes;
    /* Known once SEND has been prepared. 0 where the library does not say. */
    size_t public_key_bytes, secret_key_bytes, wire_bytes, secret_bytes;
    /* Everything that is not the operation's own work. Runs before each call, outside the measurement. */
    void (*prepare)(struct scheme *, enum operation);
    bool (*call[OPERATIONS])(struct exchange *);
    /* For exchange.c: the public key's raw bytes (DER for RSA), and taking such bytes in place of the key. */
    struct bytes (*public_key)(void);
    bool (*adopt)(struct bytes);
};

/* Lines of role, provider, name and, if it is only for one curve or size, that parameter. */
void library_list(void);
void library_open(struct scheme *, const char *provider, const char *name, const char *parameter,
                  const char *construction);

void liboqs_list(void);
void liboqs_open(struct scheme *, const char *name);
void evp_list(void);
void evp_open(struct scheme *, const char *provider, const char *type, const char *parameter, const char *construction);

_Noreturn void die(const char *reason);
void *allocate(size_t bytes);
void get_ready(struct scheme *, enum operation, struct exchange *);
bool secrets_agree(const struct exchange *);
void release(struct exchange *);

void time_calls(struct scheme *, long keygens, long keygen_warmups, long pairs, long pair_warmups);
void profile_memory(struct scheme *, bool stack);
void exchange_as_owner(struct scheme *);
void exchange_as_guest(struct scheme *);
