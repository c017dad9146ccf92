/* Times single calls, in batches of one operation so that caches and predictors are warm. */
#include "scheme.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifdef __x86_64__
#include <x86intrin.h>

/* The time-stamp counter ticks at a fixed rate, whatever the core's clock does. */
static const char *open_counter(void) { return "tsc reference cycles"; }

static uint64_t cycles(void) {
    _mm_lfence();
    uint64_t count = __rdtsc();
    _mm_lfence();
    return count;
}
#else
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

static int counter = -1;

static const char *open_counter(void) {
    struct perf_event_attr event = {.type = PERF_TYPE_HARDWARE, .size = sizeof event,
                                    .config = PERF_COUNT_HW_CPU_CYCLES, .pinned = 1, .exclude_kernel = 1,
                                    .exclude_hv = 1};
    counter = syscall(SYS_perf_event_open, &event, 0, -1, -1, 0);
    return counter < 0 ? "unsupported" : "perf core cycles";
}

static uint64_t cycles(void) {
    uint64_t count;
    return counter >= 0 && read(counter, &count, sizeof count) == sizeof count ? count : 0;
}
#endif

enum { BATCH = 100 }; /* timed calls of one operation in a row */

struct sample {
    uint64_t ns, cpu_ns, cycles;
    bool ok;
};

static uint64_t now_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

static struct sample time_one(struct scheme *scheme, enum operation operation, struct exchange *exchange) {
    get_ready(scheme, operation, exchange);
    /* The dearer a clock is to read, the further out it stands. */
    uint64_t cpu_start = now_ns(CLOCK_THREAD_CPUTIME_ID), first = cycles(), start = now_ns(CLOCK_MONOTONIC);
    bool ok = scheme->call[operation](exchange);
    uint64_t end = now_ns(CLOCK_MONOTONIC), last = cycles(), cpu_end = now_ns(CLOCK_THREAD_CPUTIME_ID);
    return (struct sample){end - start, cpu_end - cpu_start, first && last ? last - first : 0, ok};
}

static void print(enum operation operation, bool warmup, struct sample sample, size_t wire_bytes) {
    printf("[%d,%d,%d,%" PRIu64 ",%" PRIu64 ",%zu,%" PRIu64 "]\n", operation, warmup, sample.ok, sample.ns,
           sample.cycles, wire_bytes, sample.cpu_ns);
}

static void time_keygens(struct scheme *scheme, long count, long warmups) {
    struct sample *samples = allocate((warmups + count) * sizeof *samples);
    for (long i = 0; i < warmups + count; i++) samples[i] = time_one(scheme, KEYGEN, NULL);
    for (long i = 0; i < warmups + count; i++) print(KEYGEN, i < warmups, samples[i], 0);
    free(samples);
}

/* Each RECEIVE takes the output of a SEND of its own, and neither is ok unless the pair works. */
static void time_pairs(struct scheme *scheme, long count, long warmups) {
    long total = warmups + count;
    struct pair {
        struct exchange exchange;
        struct sample sent, received;
    } *pairs = allocate(total * sizeof *pairs);
    for (long i = 0; i < total; i++) pairs[i] = (struct pair){0};
    for (long i = 0; i < total; i++) pairs[i].sent = time_one(scheme, SEND, &pairs[i].exchange);
    for (long i = 0; i < total; i++) pairs[i].received = time_one(scheme, RECEIVE, &pairs[i].exchange);
    for (long i = 0; i < total; i++) {
        struct pair *pair = &pairs[i];
        pair->sent.ok = pair->received.ok =
            pair->sent.ok && pair->received.ok && (!scheme->kem || secrets_agree(&pair->exchange));
        print(SEND, i < warmups, pair->sent, pair->exchange.wire.length);
        print(RECEIVE, i < warmups, pair->received, pair->exchange.wire.length);
        release(&pair->exchange);
    }
    free(pairs);
}

/* Prints a JSON line for each call, [operation, warm-up, ok, ns, cycles, bytes sent, CPU ns], then one of sizes. */
void time_calls(struct scheme *scheme, long keygens, long keygen_warmups, long pairs, long pair_warmups) {
    const char *counter_name = open_counter();
    while (keygens > 0 || pairs > 0) {
        if (keygens > 0) time_keygens(scheme, keygens < BATCH ? keygens : BATCH, keygen_warmups);
        if (pairs > 0) time_pairs(scheme, pairs < BATCH ? pairs : BATCH, pair_warmups);
        keygens -= BATCH;
        pairs -= BATCH;
    }
    printf("{\"counter\":\"%s\",\"public\":%zu,\"secret\":%zu,\"wire\":%zu,\"shared\":%zu}\n", counter_name,
           scheme->public_key_bytes, scheme->secret_key_bytes, scheme->wire_bytes, scheme->secret_bytes);
}
