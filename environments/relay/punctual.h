/* Clocks, sleeping and stopping, for programs that must wake on time. */
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define SECOND INT64_C(1000000000)
#define NEVER INT64_MAX

static volatile sig_atomic_t stopping;
static sigset_t while_asleep;

static int64_t now_ns(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

static void on_stop(int number) { stopping = number; }

static void be_punctual(void) {
    /* A short slice lets a waking task preempt a busy one (Linux 6.12), and needs no privilege. */
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {.size = sizeof attributes, .nice = nice(0), .runtime = 100000};
    syscall(SYS_sched_setattr, 0, &attributes, 0);
    prctl(PR_SET_TIMERSLACK, 1);

    /* SIGTERM arrives only inside ppoll, so it cannot slip in between a check and the sleep. */
    sigset_t term;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    sigprocmask(SIG_BLOCK, &term, &while_asleep);
    sigdelset(&while_asleep, SIGTERM);
    signal(SIGTERM, on_stop);
}

/* Sleeps until a socket is readable, SIGTERM comes or the monotonic clock reaches `until`. */
static void doze(struct pollfd *sockets, int count, int64_t until) {
    int64_t left = until - now_ns(CLOCK_MONOTONIC);
    if (left < 0) left = 0;
    struct timespec timeout = {left / SECOND, left % SECOND};
    if (ppoll(sockets, count, until == NEVER ? NULL : &timeout, &while_asleep) < 0 && errno != EINTR) err(1, "ppoll");
}
