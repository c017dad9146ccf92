/* Measures a link with numbered UDP probes. Each side prints what reached it, so no result crosses the lossy link.
 *
 *   pqlab-meter serve TOKEN PORT                   prints "ready", and its log on SIGTERM
 *   pqlab-meter probe TOKEN PORT ADDRESS TRAIN...  TRAIN is count,bytes,gap_ns,replies,reply_bytes,wait_ns
 *
 * The server answers every probe of a train whose `replies` is 1, and otherwise only the first to arrive.
 * A log has one line a datagram: train, probe, reply, arrival_ns, round_trip_ns. Its last line is the number of
 * datagrams that this side's own socket had no room for.
 */
#include <arpa/inet.h>
#include <inttypes.h>
#include <linux/sock_diag.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "punctual.h"

#define TRAINS 8
#define MOST_BYTES 1472

struct header {
    uint64_t token;
    int64_t sent, held; /* the client's clock at sending; how long the server kept the probe */
    uint32_t probe, reply;
    uint16_t train, replies, reply_bytes;
};

static union {
    struct header header;
    char bytes[MOST_BYTES];
} in, out;

static struct pollfd udp = {.events = POLLIN};
static uint64_t token;
static FILE *journal;

/* Reads the next datagram that bears the token into `in`. Returns the kernel's stamp, or 0 if there is none. */
static int64_t receive(struct sockaddr_in *sender) {
    for (;;) {
        _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct timespec))];
        struct iovec data = {&in, sizeof in};
        struct msghdr message = {.msg_name = sender, .msg_namelen = sizeof *sender, .msg_iov = &data,
                                 .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
        ssize_t size = recvmsg(udp.fd, &message, MSG_DONTWAIT);
        if (size < 0) return 0;
        if (size < (ssize_t)sizeof in.header || in.header.token != token || in.header.train >= TRAINS) continue;
        struct timespec stamp;
        if (!CMSG_FIRSTHDR(&message)) return now_ns(CLOCK_REALTIME);
        memcpy(&stamp, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof stamp);
        return stamp.tv_sec * SECOND + stamp.tv_nsec;
    }
}

static void transmit(const struct sockaddr_in *peer, unsigned size) {
    if (size < sizeof out.header || size > sizeof out) errx(2, "a datagram cannot have %u bytes", size);
    if (sendto(udp.fd, &out, size, 0, (const struct sockaddr *)peer, sizeof *peer) < 0) err(1, "sendto");
}

static void note(int64_t arrived, int64_t round_trip) {
    fprintf(journal, "%u %u %u %" PRId64 " %" PRId64 "\n", in.header.train, in.header.probe, in.header.reply, arrived,
            round_trip);
}

static void serve(struct sockaddr_in *address) {
    uint32_t answered[TRAINS] = {0};
    if (bind(udp.fd, (struct sockaddr *)address, sizeof *address)) err(1, "bind");
    puts("ready");
    fflush(stdout);
    while (!stopping) {
        doze(&udp, 1, NEVER);
        struct sockaddr_in client;
        for (int64_t arrived; (arrived = receive(&client)); note(arrived, 0)) {
            uint32_t *count = &answered[in.header.train];
            if (in.header.replies > 1 && *count) continue;
            out.header = in.header;
            for (int i = 0; i < in.header.replies; i++) {
                out.header.reply = (*count)++;
                out.header.held = now_ns(CLOCK_REALTIME) - arrived;
                transmit(&client, in.header.reply_bytes);
            }
        }
    }
}

/* Logs replies until the time comes or `enough` of this train are in. Returns how many of this train it saw. */
static unsigned collect(int train, int64_t until, unsigned enough) {
    unsigned seen = 0;
    do {
        doze(&udp, 1, until);
        struct sockaddr_in server;
        for (int64_t arrived; (arrived = receive(&server)); seen += in.header.train == train)
            note(arrived, arrived - in.header.sent - in.header.held);
    } while (!stopping && seen < enough && now_ns(CLOCK_MONOTONIC) < until);
    return seen;
}

static void probe(const struct sockaddr_in *server, int train, const char *text) {
    unsigned count, bytes, seen = 0;
    int64_t gap, wait;
    out.header = (struct header){.token = token, .train = train};
    if (sscanf(text, "%u,%u,%" SCNd64 ",%hu,%hu,%" SCNd64, &count, &bytes, &gap, &out.header.replies,
               &out.header.reply_bytes, &wait) != 6)
        errx(2, "not a train: %s", text);
    for (unsigned i = 0; i < count && !stopping; i++) {
        int64_t next = now_ns(CLOCK_MONOTONIC) + gap; /* never catches up: a burst could overflow a queue */
        out.header.probe = i;
        out.header.sent = now_ns(CLOCK_REALTIME);
        transmit(server, bytes);
        if (gap) seen += collect(train, next, UINT32_MAX);
    }
    unsigned expected = out.header.replies > 1 ? out.header.replies : count;
    if (wait && seen < expected) collect(train, now_ns(CLOCK_MONOTONIC) + wait, expected - seen);
}

int main(int argc, char **argv) {
    int serving = argc == 4 && !strcmp(argv[1], "serve"), yes = 1, room = 1 << 24;
    if (!serving && (argc < 6 || argc > 5 + TRAINS || strcmp(argv[1], "probe")))
        errx(2, "usage: pqlab-meter serve TOKEN PORT | probe TOKEN PORT ADDRESS TRAIN...");
    token = strtoull(argv[2], NULL, 10);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(atoi(argv[3]))};
    if (!serving && !inet_aton(argv[4], &address.sin_addr)) errx(2, "not an IPv4 address: %s", argv[4]);

    char *log; /* in memory, so that no write holds up a probe */
    size_t log_size;
    if (!(journal = open_memstream(&log, &log_size))) err(1, "open_memstream");
    if ((udp.fd = socket(AF_INET, SOCK_DGRAM, 0)) < 0 ||
        setsockopt(udp.fd, SOL_SOCKET, SO_SNDBUF, &room, sizeof room) ||
        setsockopt(udp.fd, SOL_SOCKET, SO_RCVBUF, &room, sizeof room))
        err(1, "socket");
    setsockopt(udp.fd, SOL_SOCKET, SO_TIMESTAMPNS, &yes, sizeof yes); /* CPU emulators may lack it */
    be_punctual();

    if (serving) serve(&address);
    for (int i = 5; i < argc; i++) probe(&address, i - 5, argv[i]);

    uint32_t memory[SK_MEMINFO_VARS] = {0};
    socklen_t size = sizeof memory;
    getsockopt(udp.fd, SOL_SOCKET, SO_MEMINFO, memory, &size); /* likewise */
    if (fclose(journal)) err(1, "the log");
    printf("%s%u\n", log, memory[SK_MEMINFO_DROPS]);
    free(log);
    return 0;
}
