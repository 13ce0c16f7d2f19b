// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Drives the engine. A caller that waits does so itself, which saves two switches of thread on each
 * call. At other times a thread does, so that the shard is served while the caller computes.
 */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#include "job.h"

/* Batches of frames between two ticks, so that a flood can't stop the timers. */
#define BATCHES_PER_TICK 16

uint64_t clock_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

static struct timespec timespec_of(uint64_t time)
{
	return (struct timespec){ (time_t)(time / SECOND), (long)(time % SECOND) };
}

static void take_frame(void *context, const union endpoint *from, const void *payload, size_t bytes)
{
	const struct xg_header *header = payload;
	struct xg_job *job = context;
	struct engine *engine = job->engine;

	if (bytes >= sizeof(*header) && header->source < engine->config.size &&
	    endpoint_same_host(from, &job->addresses[header->source]))
		engine_receive(engine, payload, bytes);
	else
		engine->stats.frames_rejected++;
}

static void flush(struct xg_job *job)
{
	int err = job->transport ? transport_flush(job->transport) : 0;

	if (err)
		engine_fail(job->engine, err,
			    "cannot send packets of the fabric's MTU, %u bytes: %s",
			    job->engine->config.mtu, strerror(-err));
}

void job_kick(struct xg_job *job)
{
	bool failed;

	job->tick_at = engine_tick(job->engine);
	failed = job->engine->failure;
	flush(job);
	if (!failed && job->engine->failure)
		job->tick_at = job->engine->now;
}

static void step(struct xg_job *job)
{
	job->engine->now = clock_now();
	for (int batch = 0; job->transport && batch < BATCHES_PER_TICK; batch++) {
		if (!transport_receive(job->transport, take_frame, job))
			break;
		flush(job);
		job->engine->now = clock_now();
	}
	job_kick(job);
}

static void arm_timer(struct xg_job *job, uint64_t at)
{
	struct itimerspec setting = { .it_value = timespec_of(at == NEVER ? 0 : at) };

	job->timer_at = at;
	timerfd_settime(job->timer_fd, TFD_TIMER_ABSTIME, &setting, NULL);
}

static int watch_socket(struct xg_job *job, int operation, uint32_t events)
{
	struct epoll_event event = { .events = events };

	return job->transport
		       ? epoll_ctl(job->epoll_fd, operation, transport_fd(job->transport), &event)
		       : 0;
}

void job_enter(struct xg_job *job)
{
	pthread_mutex_lock(&job->lock);
	job->engine->now = clock_now();
}

void job_exit(struct xg_job *job)
{
	if (job->tick_at < job->timer_at)
		arm_timer(job, job->tick_at);
	pthread_mutex_unlock(&job->lock);
}

static void wait_for_work(struct xg_job *job)
{
	struct pollfd socket = { job->transport ? transport_fd(job->transport) : -1, POLLIN, 0 };
	uint64_t now = clock_now();
	uint64_t until = earlier(job->tick_at, job->interrupted ? now + INTERRUPT_INTERVAL : NEVER);
	struct timespec timeout = timespec_of(until - now);

	if (until > now && ppoll(&socket, 1, until == NEVER ? NULL : &timeout, NULL) < 0)
		job->check_at = 0;
}

/* The program's function may take long, so the thread serves the other ranks meanwhile. */
static void check_interrupt(struct xg_job *job)
{
	bool interrupted;

	if (!job->interrupted || job->engine->failure || clock_now() < job->check_at)
		return;
	watch_socket(job, EPOLL_CTL_MOD, EPOLLIN);
	job_exit(job);
	interrupted = job->interrupted(job->context);
	job_enter(job);
	watch_socket(job, EPOLL_CTL_MOD, 0);
	job->check_at = job->engine->now + INTERRUPT_INTERVAL;
	if (interrupted)
		engine_fail(job->engine, -EINTR, "rank %d was interrupted", xg_rank(job));
}

void job_drive(struct xg_job *job, bool (*done)(const void *subject), const void *subject)
{
	if (done(subject))
		return;
	watch_socket(job, EPOLL_CTL_MOD, 0);
	job_kick(job);
	while (!done(subject)) {
		wait_for_work(job);
		check_interrupt(job);
		step(job);
	}
	watch_socket(job, EPOLL_CTL_MOD, EPOLLIN);
}

static void *serve(void *argument)
{
	struct xg_job *job = argument;
	bool stopping = false;

	while (!stopping) {
		struct epoll_event event;

		epoll_wait(job->epoll_fd, &event, 1, -1);
		job_enter(job);
		stopping = job->stopping;
		step(job);
		/* Setting a timer also clears its expiry. */
		if (job->timer_at <= job->engine->now)
			arm_timer(job, job->tick_at);
		job_exit(job);
	}
	return NULL;
}

int progress_start(struct xg_job *job)
{
	struct epoll_event event = { .events = EPOLLIN };
	sigset_t all, previous;
	int err;

	job->tick_at = job->engine->now;
	job->timer_at = NEVER;
	job->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	job->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	if (job->epoll_fd < 0 || job->timer_fd < 0 ||
	    epoll_ctl(job->epoll_fd, EPOLL_CTL_ADD, job->timer_fd, &event) ||
	    watch_socket(job, EPOLL_CTL_ADD, EPOLLIN))
		return -errno;
	/* Signals are the application's. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &previous);
	err = pthread_create(&job->thread, NULL, serve, job);
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	job->thread_started = !err;
	return -err;
}

void progress_stop(struct xg_job *job)
{
	if (job->thread_started) {
		job_enter(job);
		job->stopping = true;
		arm_timer(job, job->engine->now);
		job_exit(job);
		pthread_join(job->thread, NULL);
	}
	if (job->timer_fd >= 0)
		close(job->timer_fd);
	if (job->epoll_fd >= 0)
		close(job->epoll_fd);
}
