/* The primitive timer. */
#include "scheme.h"

#include <openssl/rand.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

static const char usage[] = "usage: pqlab-primitive list\n"
                            "       pqlab-primitive time SCHEME KEYGENS WARMUPS PAIRS WARMUPS\n"
                            "       pqlab-primitive heap|stack SCHEME      (under massif)\n"
                            "       pqlab-primitive owner|guest SCHEME     (piped to each other)\n"
                            "SCHEME is: group|signature PROVIDER NAME PARAMETER CONSTRUCTION MESSAGE_BYTES";

static long number(const char *text) {
    char *end;
    long value = strtol(text, &end, 10);
    if (end == text || *end || value < 0 || value > 100000000) die(usage);
    return value;
}

/* Some of liboqs's schemes keep megabytes on the stack. */
static void raise_stack_limit(void) {
    const rlim_t wanted = 64 << 20;
    struct rlimit limit;
    if (getrlimit(RLIMIT_STACK, &limit) || limit.rlim_cur >= wanted) return;
    limit.rlim_cur = limit.rlim_max < wanted ? limit.rlim_max : wanted;
    if (setrlimit(RLIMIT_STACK, &limit)) die("cannot raise the stack limit");
}

int main(int argc, char **argv) {
    if (argc == 2 && !strcmp(argv[1], "list")) {
        library_list();
        return 0;
    }
    bool timing = argc == 12 && !strcmp(argv[1], "time");
    if (!timing && argc != 8) die(usage);
    if (timing && number(argv[8]) == 0) die("there must be a key: KEYGENS is at least 1");
    if (timing) raise_stack_limit();

    /* Both generators are seeded on first use, which is no part of any operation. */
    unsigned char byte;
    if (RAND_bytes(&byte, 1) != 1 || RAND_priv_bytes(&byte, 1) != 1) die("no random bytes");

    struct scheme scheme = {.kem = !strcmp(argv[2], "group"), .message_bytes = number(argv[7])};
    library_open(&scheme, argv[3], argv[4], argv[5], argv[6]);

    if (timing)
        time_calls(&scheme, number(argv[8]), number(argv[9]), number(argv[10]), number(argv[11]));
    else if (!strcmp(argv[1], "heap") || !strcmp(argv[1], "stack"))
        profile_memory(&scheme, !strcmp(argv[1], "stack"));
    else if (!strcmp(argv[1], "owner"))
        exchange_as_owner(&scheme);
    else if (!strcmp(argv[1], "guest"))
        exchange_as_guest(&scheme);
    else
        die(usage);
    return 0;
}
