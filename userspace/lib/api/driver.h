/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The driver gives an engine its socket, its clock and its lock.
 *
 * A caller that waits drives the engine itself, which saves two switches of thread on each call.
 * If several wait, one drives and the others sleep. When none does, the driver's own thread takes
 * over, so that the rank serves its rows while the application computes.
 */
#ifndef XG_DRIVER_H
#define XG_DRIVER_H

#include <pthread.h>

#include "lib/engine/engine.h"
#include "lib/net/transport.h"

typedef bool condition_fn(const void *subject);

struct waiter {
	LIST_ENTRY(waiter) link;
	condition_fn *is_met;
	const void *subject;
	uint64_t deadline;
};

struct driver {
	pthread_mutex_t lock; /* covers the rest; nobody sleeps with it */
	_Atomic int contenders;
	struct engine *engine;
	struct transport *transport;
	uint64_t tick_at;

	struct waiter *poller;	  /* the caller that is driving */
	uint64_t poller_wakes_at; /* 0 while it is awake */
	int poller_fd;		  /* an eventfd that wakes it */
	LIST_HEAD(, waiter) sleepers;
	pthread_cond_t news;

	pthread_t thread;
	bool thread_started;
	bool stopping;
	int epoll_fd;
	int timer_fd;
	uint64_t timer_at;
};

/* It takes the transport over. Call driver_stop() also if this fails. */
int driver_start(struct driver *driver, const struct job_config *config,
		 struct transport *transport);
void driver_stop(struct driver *driver);

void driver_lock(struct driver *driver);
/* Also wakes the waiters whose conditions are now met. */
void driver_unlock(struct driver *driver);

/* These need the lock. The first lets the engine act on what it has just been given. */
void driver_kick(struct driver *driver);
/* Returns whether the condition is met. It gives up at the deadline, or on a signal. */
bool driver_wait(struct driver *driver, condition_fn *is_met, const void *subject,
		 uint64_t deadline);

#endif
