/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A driver gives a worker its socket, its clock and its lock.
 *
 * A caller that waits drives the worker itself, which saves two switches of thread on each call.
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

struct spinner {
	uint64_t resume_at;
	uint64_t rest; /* after a long yield, in multiples of its length */
};

struct driver {
	pthread_mutex_t lock; /* covers the rest; nobody sleeps with it */
	_Atomic int contenders;
	struct crew *crew;
	struct worker *worker;
	struct transport *transport;
	uint64_t tick_at;

	_Atomic int waiters;
	_Atomic bool attended;	  /* by a caller, so frames don't wake the driver's thread */
	struct waiter *poller;	  /* the caller that is driving */
	uint64_t poller_wakes_at; /* 0 while it is awake */
	struct spinner spinner;	  /* only the poller uses it, and needs no lock */
	int poller_fd;		  /* an eventfd that wakes it */
	LIST_HEAD(, waiter) sleepers;
	pthread_cond_t news;

	pthread_t thread;
	bool thread_started;
	bool stopping;
	bool failure_spread;
	int epoll_fd;
	int timer_fd;
	uint64_t timer_at;
};

/* A rank's drivers. Their locks are taken in rising order. */
struct crew {
	struct engine *engine;
	_Atomic int count;
	struct driver drivers[XG_MAX_CHANNELS];
};

/* driver.c. It takes the transport over. Call the next two also if this fails. */
int driver_start(struct driver *driver, struct crew *crew, struct worker *worker,
		 struct transport *transport);
/* Every driver's thread must have stopped before any driver is closed. */
void driver_stop(struct driver *driver);
void driver_close(struct driver *driver);

void driver_lock(struct driver *driver);
/* Also wakes the waiters whose conditions are now met. */
void driver_release(struct driver *driver);
/* The same for a thread that holds no other lock. It stops the other workers if this has failed. */
void driver_unlock(struct driver *driver);

/* These need the lock. The first lets the worker act on what it has just been given. */
void driver_kick(struct driver *driver);
/* The same, but on the thread that is driving it. */
void driver_rouse(struct driver *driver);
/* Until the lock is let go, frames wait for this caller. A thread woken now would only block. */
void driver_attend(struct driver *driver);
/* Returns whether the condition is met. It gives up at the deadline, or on a signal. */
bool driver_wait(struct driver *driver, condition_fn *is_met, const void *subject,
		 uint64_t deadline);

/* crew.c. The first adds a channel. It takes the transport over, also on an error. */
int crew_add(struct crew *crew, const struct job_config *config, struct transport *transport);
void crew_stop(struct crew *crew);

/* These two are for the holder of the first lock. The second lets the workers act. */
void crew_lock_others(struct crew *crew);
void crew_unlock_others(struct crew *crew);

/* These need no lock to be held. */
void crew_spread_failure(struct crew *crew);
/*
 * Starts a caller's lookups, on the calling thread's own channel and on others if they are many.
 * Returns its own driver, locked.
 */
struct driver *crew_submit(struct crew *crew, struct xg_request *request);
struct xg_stats crew_stats(struct crew *crew);

#endif
