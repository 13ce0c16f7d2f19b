// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "driver.h"
#include "lib/net/clock.h"

/* Batches of frames between two ticks, so that a flood can't stop the timers. */
#define BATCHES_PER_TICK 16

/* Waking a thread costs more than a short call's frames do, so it looks for them. */
#define SHORT_WAIT MS
#define SPIN_TIME (50 * US)
/* A thread that computes keeps a CPU that it is yielded. Spinning may lose 1% of the time so. */
#define LONG_YIELD MS
#define LONGEST_REST 100 /* times as long as the yield */

enum {
	TIMER_EVENT,
	FRAME_EVENT,
};

static void take_frame(void *context, const struct datagram *datagram)
{
	const struct xg_header *header = datagram->payload;
	struct worker *worker = context;
	const struct job_config *config = worker->channel.config;

	if (datagram->bytes >= sizeof(*header) && header->source < config->size &&
	    endpoint_same_host(datagram->from, &config->addresses[header->source]))
		worker_receive(worker, datagram->payload, datagram->bytes, datagram->marked);
	else
		worker->channel.stats.frames_rejected++;
}

static void flush(struct driver *driver)
{
	struct channel *channel = &driver->worker->channel;
	int err = transport_flush(driver->transport);

	if (!err || channel->failure)
		return;
	channel_fail(channel, err, "cannot send packets of the fabric's MTU, %u bytes: %s",
		     channel->config->mtu, strerror(-err));
	driver->tick_at = channel->now;
}

void driver_kick(struct driver *driver)
{
	struct crew *crew = driver->crew;

	if (driver == crew->drivers && engine_has_publication_due(crew->engine)) {
		crew_lock_others(crew);
		engine_serve_publication(crew->engine);
		crew_unlock_others(crew);
	}
	driver->tick_at = worker_tick(driver->worker);
	flush(driver);
}

void driver_rouse(struct driver *driver)
{
	driver->tick_at = driver->worker->channel.now;
}

static void receive_and_tick(struct driver *driver)
{
	for (int batch = 0; batch < BATCHES_PER_TICK; batch++) {
		if (!transport_receive(driver->transport, take_frame, driver->worker))
			break;
		flush(driver);
		driver->worker->channel.now = clock_now();
	}
	driver_kick(driver);
}

/* Setting a timer also clears its expiry. */
static void arm_timer(struct driver *driver, uint64_t at)
{
	struct itimerspec setting = { .it_value = timespec_of(at == NEVER ? 0 : at) };

	driver->timer_at = at;
	timerfd_settime(driver->timer_fd, TFD_TIMER_ABSTIME, &setting, NULL);
}

static int watch_socket(struct driver *driver, int operation, uint32_t events)
{
	int fd = transport_fd(driver->transport);
	struct epoll_event event = { .events = events, .data.u32 = FRAME_EVENT };

	return fd < 0 ? 0 : epoll_ctl(driver->epoll_fd, operation, fd, &event);
}

void driver_attend(struct driver *driver)
{
	if (!driver->attended)
		watch_socket(driver, EPOLL_CTL_MOD, 0);
	driver->attended = true;
}

static void stop_attending(struct driver *driver)
{
	driver->attended = false;
	watch_socket(driver, EPOLL_CTL_MOD, EPOLLIN);
}

void driver_lock(struct driver *driver)
{
	if (pthread_mutex_trylock(&driver->lock)) {
		driver->contenders++;
		pthread_mutex_lock(&driver->lock);
		driver->contenders--;
	}
	driver->worker->channel.now = clock_now();
}

/* A waiter counts itself before it looks at its condition, so it sees the news or is woken. */
static void tell_other_drivers(struct driver *driver)
{
	for (uint32_t *news = &driver->worker->channel.news; *news; *news &= *news - 1) {
		const struct driver *other = &driver->crew->drivers[__builtin_ctz(*news)];

		if (other->waiters)
			eventfd_write(other->poller_fd, 1);
	}
}

/* Passes on the news, and the duty to drive the worker, before this thread lets go of the lock. */
static void hand_over(struct driver *driver)
{
	const struct waiter *waiter, *poller = driver->poller;

	tell_other_drivers(driver);
	LIST_FOREACH(waiter, &driver->sleepers, link) {
		if (poller && !waiter->is_met(waiter->subject))
			continue;
		pthread_cond_broadcast(&driver->news);
		break;
	}
	if (!poller && driver->attended)
		stop_attending(driver);
	if (!poller && driver->tick_at < driver->timer_at)
		arm_timer(driver, driver->tick_at);
	if (poller && driver->poller_wakes_at &&
	    (driver->tick_at < driver->poller_wakes_at || poller->is_met(poller->subject))) {
		driver->poller_wakes_at = 0;
		eventfd_write(driver->poller_fd, 1);
	}
}

void driver_release(struct driver *driver)
{
	hand_over(driver);
	pthread_mutex_unlock(&driver->lock);
}

void driver_unlock(struct driver *driver)
{
	bool newly_failed = driver->worker->channel.failure && !driver->failure_spread;

	driver->failure_spread |= newly_failed;
	driver_release(driver);
	if (newly_failed)
		crew_spread_failure(driver->crew);
}

/* Returns whether an event came. Ranks that share the CPU get it meanwhile. */
static bool spin(struct spinner *spinner, struct pollfd events[2], uint64_t now, uint64_t until)
{
	while (now >= spinner->resume_at && now < until) {
		uint64_t before = now;

		sched_yield();
		now = clock_now();
		if (now - before > LONG_YIELD) {
			spinner->rest = min(2 * spinner->rest + 2, LONGEST_REST);
			spinner->resume_at = now + spinner->rest * min(now - before, 10 * MS);
		} else if (spinner->rest) {
			spinner->rest--;
		}
		if (poll(events, 2, 0) > 0)
			return true;
	}
	return false;
}

/* Returns false if a signal came. */
static bool poll_once(struct driver *driver, uint64_t deadline, uint64_t spin_until)
{
	struct pollfd events[] = { { transport_fd(driver->transport), POLLIN, 0 },
				   { driver->poller_fd, POLLIN, 0 } };
	uint64_t now = clock_now(), wake_at = min(driver->tick_at, deadline);
	struct timespec timeout = timespec_of(wake_at - now);
	bool signalled = false;
	eventfd_t count;

	hand_over(driver);
	driver->poller_wakes_at = wake_at;
	pthread_mutex_unlock(&driver->lock);
	spin_until = min(spin_until, min(wake_at, now + SPIN_TIME));
	if (wake_at > now && !spin(&driver->spinner, events, now, spin_until))
		signalled = ppoll(events, 2, wake_at == NEVER ? NULL : &timeout, NULL) < 0;
	else if (wake_at <= now && driver->contenders)
		sched_yield(); /* A mutex isn't fair, and this thread is about to take it again. */
	if (events[1].revents)
		eventfd_read(driver->poller_fd, &count);
	driver_lock(driver);
	driver->poller_wakes_at = 0;
	receive_and_tick(driver);
	return !signalled;
}

static bool is_over(const struct driver *driver, const struct waiter *waiter)
{
	return waiter->is_met(waiter->subject) || driver->worker->channel.now >= waiter->deadline;
}

static void drive(struct driver *driver, struct waiter *waiter)
{
	uint64_t spin_until = driver->worker->channel.now + SHORT_WAIT;

	driver->poller = waiter;
	driver_attend(driver);
	while (poll_once(driver, waiter->deadline, spin_until) && !is_over(driver, waiter))
		;
	driver->poller = NULL;
}

static void sleep_beside_poller(struct driver *driver, struct waiter *waiter)
{
	struct timespec deadline = timespec_of(min(waiter->deadline, INT64_MAX));

	hand_over(driver);
	LIST_INSERT_HEAD(&driver->sleepers, waiter, link);
	pthread_cond_clockwait(&driver->news, &driver->lock, CLOCK_MONOTONIC, &deadline);
	LIST_REMOVE(waiter, link);
	driver->worker->channel.now = clock_now();
}

bool driver_wait(struct driver *driver, condition_fn *is_met, const void *subject,
		 uint64_t deadline)
{
	struct waiter waiter = { .is_met = is_met, .subject = subject, .deadline = deadline };

	driver->waiters++;
	while (driver->poller && !is_over(driver, &waiter))
		sleep_beside_poller(driver, &waiter);
	if (!is_over(driver, &waiter))
		drive(driver, &waiter);
	driver->waiters--;
	return is_met(subject);
}

static void *serve(void *argument)
{
	struct driver *driver = argument;
	bool stopping = false;

	while (!stopping) {
		struct epoll_event event = {};

		epoll_wait(driver->epoll_fd, &event, 1, -1);
		if (event.data.u32 == FRAME_EVENT && driver->attended)
			continue;
		driver_lock(driver);
		stopping = driver->stopping;
		if (!driver->poller)
			receive_and_tick(driver);
		if (driver->timer_at <= driver->worker->channel.now)
			arm_timer(driver, driver->poller ? NEVER : driver->tick_at);
		driver_unlock(driver);
	}
	return NULL;
}

static int start_thread(struct driver *driver)
{
	struct epoll_event event = { .events = EPOLLIN, .data.u32 = TIMER_EVENT };
	sigset_t all, previous;
	int err;

	if (driver->epoll_fd < 0 || driver->timer_fd < 0 || driver->poller_fd < 0 ||
	    epoll_ctl(driver->epoll_fd, EPOLL_CTL_ADD, driver->timer_fd, &event) ||
	    watch_socket(driver, EPOLL_CTL_ADD, EPOLLIN))
		return error_from_errno();
	/* Signals are the application's. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &previous);
	err = pthread_create(&driver->thread, NULL, serve, driver);
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	driver->thread_started = !err;
	return -err;
}

int driver_start(struct driver *driver, struct crew *crew, struct worker *worker,
		 struct transport *transport)
{
	*driver = (struct driver){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.news = PTHREAD_COND_INITIALIZER,
		.crew = crew,
		.worker = worker,
		.transport = transport,
		.poller_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.epoll_fd = epoll_create1(EPOLL_CLOEXEC),
		.timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC),
		.tick_at = clock_now(),
		.timer_at = NEVER,
	};
	crew->count++;
	return start_thread(driver);
}

void driver_stop(struct driver *driver)
{
	if (!driver->thread_started)
		return;
	driver_lock(driver);
	driver->stopping = true;
	arm_timer(driver, driver->worker->channel.now);
	driver_unlock(driver);
	pthread_join(driver->thread, NULL);
}

void driver_close(struct driver *driver)
{
	const int fds[] = { driver->poller_fd, driver->epoll_fd, driver->timer_fd };

	for (size_t i = 0; i < sizeof(fds) / sizeof(*fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);
	transport_close(driver->transport);
}
