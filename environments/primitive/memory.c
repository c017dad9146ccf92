/* Has valgrind's massif report the peak of each operation, all in one run.
 *
 * Massif keeps one peak, the highest so far. So each operation runs on top of a larger ballast than the last, which
 * makes its peak the highest; its own use is that peak less a snapshot taken just before the call. */
#include "scheme.h"

#include <alloca.h>
#include <stdio.h>
#include <stdlib.h>
#include <valgrind/valgrind.h>

enum { HEAP_STEP = 64 << 20, STACK_STEP = 16 << 20 };

static __attribute__((noinline)) bool call_on_ballast(struct scheme *scheme, enum operation operation,
                                                      struct exchange *exchange, bool stack) {
    char before[32], after[32];
    snprintf(before, sizeof before, "snapshot before.%d", operation);
    snprintf(after, sizeof after, "all_snapshots after.%d", operation);
    void *volatile ballast = stack ? alloca((operation + 1) * STACK_STEP) : malloc((operation + 1) * HEAP_STEP);
    if (!ballast) die("out of memory");
    VALGRIND_MONITOR_COMMAND(before);
    bool ok = scheme->call[operation](exchange);
    if (!stack) free(ballast); /* massif looks for a peak only when something is freed */
    VALGRIND_MONITOR_COMMAND(after);
    return ok;
}

void profile_memory(struct scheme *scheme, bool stack) {
    if (!RUNNING_ON_VALGRIND) die("not running under valgrind");
    struct exchange exchange = {0};
    /* The first pass takes what the libraries allocate once and keep. */
    for (int pass = 0; pass < 2; pass++) {
        for (enum operation operation = KEYGEN; operation < OPERATIONS; operation++) {
            get_ready(scheme, operation, &exchange);
            if (!(pass ? call_on_ballast(scheme, operation, &exchange, stack) : scheme->call[operation](&exchange)))
                die("a call failed under valgrind");
        }
        if (scheme->kem && !secrets_agree(&exchange)) die("the secrets differ under valgrind");
    }
    release(&exchange);
}
