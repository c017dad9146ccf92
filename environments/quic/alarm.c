/* Waiting, to the microsecond: QUIC's timers on a short link are about a millisecond long. */
#include "quic.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

/* Waits for events, a signal or the time `until`. The alarm's own event points at nothing. */
int alarm_wait(int epoll, struct epoll_event *events, int size, int64_t spin_ns, int64_t until)
{
    static const struct connections none = TAILQ_HEAD_INITIALIZER(*(struct connections *)&none);
    static int alarm = -1;
    static int64_t set_for;
    if (alarm < 0) {
        alarm = timerfd_create(CLOCK_MONOTONIC, 0);
        if (alarm < 0 || epoll_ctl(epoll, EPOLL_CTL_ADD, alarm, &(struct epoll_event){.events = EPOLLIN | EPOLLET}))
            die("cannot make a timer: %s", strerror(errno));
    }
    if (until != NEVER && (until != set_for || until <= now())) {
        struct itimerspec time = {.it_value = {until / (1000 * MS), until % (1000 * MS)}};
        timerfd_settime(alarm, TFD_TIMER_ABSTIME, &time, NULL);
        set_for = until;
    }
    return events_wait(epoll, events, size, spin_ns, &none);
}
