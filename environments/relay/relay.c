/* Forwards Ethernet frames between two interfaces as netem would, for kernels that lack it.
 *
 *   pqlab-relay SEED INTERFACE WAY INTERFACE WAY
 *
 * Each WAY applies to frames that arrive on the interface before it:
 *   delay_ns,jitter_ns,good_to_bad,bad_to_good,bad_loss,good_loss,bits_per_s,limit
 * It prints "ready", and on SIGTERM a JSON list of each way's counters.
 */
#include <arpa/inet.h>
#include <inttypes.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "punctual.h"

#define SLOT_BYTES 2048
#define SLOTS 4096
#define BLOCK_BYTES 65536 /* a multiple of every page size */
#define BATCH 32          /* frames handled before the other way gets its turn */
#define LATE_NS 1000000

struct frame {
    int64_t due;
    uint64_t number;
    unsigned size;
    unsigned char bytes[];
};

struct way {
    int64_t delay, jitter;
    double to_bad, to_good, bad_loss, good_loss, bits_per_s;
    unsigned limit;

    int from, to;
    unsigned char *ring;
    unsigned slot;
    uint64_t loss_dice, jitter_dice; /* apart, so that adding jitter loses the same packets */
    bool bad;
    struct frame **heap;
    unsigned held;
    int64_t last_due;

    uint64_t received, lost, queue_drops, sent, overruns, late;
    int64_t lateness, worst_lateness;
    unsigned largest;
};

/* SplitMix64 (Steele, Lea and Flood). */
static uint64_t roll(uint64_t *dice) {
    uint64_t z = *dice += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

static double uniform(uint64_t *dice) { return (roll(dice) >> 11) * 0x1p-53; }

/* As in netem, a packet meets the loss of the present state, and then the state may change. */
static bool is_lost(struct way *way) {
    bool lost = uniform(&way->loss_dice) < (way->bad ? way->bad_loss : way->good_loss);
    if (uniform(&way->loss_dice) < (way->bad ? way->to_good : way->to_bad)) way->bad = !way->bad;
    return lost;
}

static bool earlier(const struct frame *a, const struct frame *b) {
    return a->due != b->due ? a->due < b->due : a->number < b->number;
}

static void push(struct way *way, struct frame *frame) {
    unsigned at = way->held++;
    for (; at && earlier(frame, way->heap[(at - 1) / 2]); at = (at - 1) / 2) way->heap[at] = way->heap[(at - 1) / 2];
    way->heap[at] = frame;
}

static struct frame *pop(struct way *way) {
    struct frame *first = way->heap[0], *last = way->heap[--way->held];
    unsigned at = 0;
    for (unsigned child = 1; child < way->held; at = child, child = 2 * at + 1) {
        if (child + 1 < way->held && earlier(way->heap[child + 1], way->heap[child])) child++;
        if (!earlier(way->heap[child], last)) break;
        way->heap[at] = way->heap[child];
    }
    way->heap[at] = last;
    return first;
}

static void forward(struct way *way, const void *bytes, unsigned size) {
    if (send(way->to, bytes, size, MSG_DONTWAIT) < 0) way->overruns++;
}

static void release_first(struct way *way) {
    struct frame *frame = pop(way);
    int64_t lateness = now_ns(CLOCK_MONOTONIC) - frame->due;
    forward(way, frame->bytes, frame->size);
    free(frame);
    way->sent++;
    way->lateness += lateness;
    way->late += lateness > LATE_NS;
    if (lateness > way->worst_lateness) way->worst_lateness = lateness;
}

static void admit(struct way *way, const unsigned char *bytes, unsigned size, int64_t arrived) {
    if (size >= ETH_HLEN && (bytes[12] << 8 | bytes[13]) == ETH_P_ARP) {
        forward(way, bytes, size);
        return;
    }
    way->received++;
    if (size > way->largest) way->largest = size;
    if (is_lost(way)) {
        way->lost++;
        return;
    }
    /* Frames that a punctual relay would have sent by now take no room in the queue. */
    if (way->held == way->limit && way->heap[0]->due <= arrived) release_first(way);
    if (way->held == way->limit) {
        *(way->bits_per_s ? &way->queue_drops : &way->overruns) += 1;
        return;
    }
    struct frame *frame = malloc(sizeof *frame + size);
    if (!frame) err(1, "malloc");
    frame->due = arrived + way->delay + (int64_t)((2 * uniform(&way->jitter_dice) - 1) * way->jitter);
    if (way->bits_per_s) {
        if (frame->due < way->last_due) frame->due = way->last_due;
        way->last_due = frame->due += (int64_t)(8.0 * size * SECOND / way->bits_per_s);
    }
    frame->number = way->received;
    frame->size = size;
    memcpy(frame->bytes, bytes, size);
    push(way, frame);
}

static void receive(struct way *way) {
    for (int i = 0; i < BATCH; i++, way->slot = (way->slot + 1) % SLOTS) {
        unsigned char *slot = way->ring + way->slot * SLOT_BYTES;
        struct tpacket2_hdr *header = (void *)slot;
        if (!(__atomic_load_n(&header->tp_status, __ATOMIC_ACQUIRE) & TP_STATUS_USER)) return;
        /* The delay runs from the kernel's stamp, so the time it took us to wake is not added to it. */
        int64_t age = now_ns(CLOCK_REALTIME) - (header->tp_sec * SECOND + header->tp_nsec);
        if (header->tp_snaplen < header->tp_len)
            way->overruns++;
        else
            admit(way, slot + header->tp_mac, header->tp_len, now_ns(CLOCK_MONOTONIC) - (age > 0 ? age : 0));
        __atomic_store_n(&header->tp_status, TP_STATUS_KERNEL, __ATOMIC_RELEASE);
    }
}

/* A ring, because an unprivileged socket's buffer holds under 200 full frames. */
static void listen_on(struct way *way, const char *interface) {
    int version = TPACKET_V2, yes = 1;
    struct tpacket_req ring = {BLOCK_BYTES, SLOTS * SLOT_BYTES / BLOCK_BYTES, SLOT_BYTES, SLOTS};
    struct sockaddr_ll address = {
        .sll_family = AF_PACKET, .sll_protocol = htons(ETH_P_ALL), .sll_ifindex = if_nametoindex(interface)};
    if (!address.sll_ifindex || (way->from = socket(AF_PACKET, SOCK_RAW, 0)) < 0 ||
        setsockopt(way->from, SOL_PACKET, PACKET_IGNORE_OUTGOING, &yes, sizeof yes) ||
        setsockopt(way->from, SOL_PACKET, PACKET_VERSION, &version, sizeof version) ||
        setsockopt(way->from, SOL_PACKET, PACKET_RX_RING, &ring, sizeof ring) ||
        (way->ring = mmap(NULL, SLOTS * SLOT_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, way->from, 0)) == MAP_FAILED ||
        bind(way->from, (struct sockaddr *)&address, sizeof address))
        err(1, "cannot listen on %s", interface);
}

static void configure(struct way *way, const char *text, uint64_t *seed) {
    if (sscanf(text, "%" SCNd64 ",%" SCNd64 ",%lf,%lf,%lf,%lf,%lf,%u", &way->delay, &way->jitter, &way->to_bad,
               &way->to_good, &way->bad_loss, &way->good_loss, &way->bits_per_s, &way->limit) != 8 ||
        !way->limit)
        errx(2, "not a way: %s", text);
    if (!(way->heap = calloc(way->limit, sizeof *way->heap))) err(1, "calloc");
    way->loss_dice = roll(seed);
    way->jitter_dice = roll(seed);
}

static void report(struct way *way, const char *before, const char *after) {
    struct tpacket_stats kernel;
    socklen_t size = sizeof kernel;
    if (getsockopt(way->from, SOL_PACKET, PACKET_STATISTICS, &kernel, &size)) err(1, "PACKET_STATISTICS");
    printf("%s{\"packets\": %" PRIu64 ", \"lost\": %" PRIu64 ", \"queue_drops\": %" PRIu64 ", \"sent\": %" PRIu64
           ", \"overruns\": %" PRIu64 ", \"late\": %" PRIu64
           ", \"mean_lateness_ms\": %.4f, \"worst_lateness_ms\": %.4f, \"largest_frame_bytes\": %u}%s",
           before, way->received, way->lost, way->queue_drops, way->sent, way->overruns + kernel.tp_drops, way->late,
           way->sent ? way->lateness / 1e6 / way->sent : 0, way->worst_lateness / 1e6, way->largest, after);
}

int main(int argc, char **argv) {
    static struct way ways[2];
    struct pollfd sockets[2];
    if (argc != 6) errx(2, "usage: pqlab-relay SEED INTERFACE WAY INTERFACE WAY");
    uint64_t seed = strtoull(argv[1], NULL, 10);
    for (int i = 0; i < 2; i++) {
        configure(&ways[i], argv[3 + 2 * i], &seed);
        listen_on(&ways[i], argv[2 + 2 * i]);
        ways[1 - i].to = ways[i].from;
        sockets[i] = (struct pollfd){.fd = ways[i].from, .events = POLLIN};
    }
    be_punctual();
    puts("ready");
    fflush(stdout);

    while (!stopping) {
        int64_t next = NEVER;
        for (struct way *way = ways; way < ways + 2; way++) {
            receive(way);
            for (int i = 0; i < BATCH && way->held && way->heap[0]->due <= now_ns(CLOCK_MONOTONIC); i++)
                release_first(way);
            if (way->held && way->heap[0]->due < next) next = way->heap[0]->due;
        }
        doze(sockets, 2, next);
        if ((sockets[0].revents | sockets[1].revents) & POLLERR) errx(1, "an interface went down");
    }
    report(&ways[0], "[", ", ");
    report(&ways[1], "", "]\n");
    return 0;
}
