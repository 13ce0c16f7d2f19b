/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A job, and what every public call does with it: enter, wait, and leave. */
#ifndef XG_JOB_H
#define XG_JOB_H

#include "driver.h"
#include "lib/control/placement.h"

struct xg_job {
	struct job_config config;
	union endpoint *addresses[XG_MAX_CHANNELS]; /* by channel, and then by rank */
	uint64_t nonce;
	int (*interrupted)(void *context);
	void *context;
	struct crew crew;
	uint64_t saves;	    /* begun so far, which is the same on all ranks */
	bool in_collective; /* some thread is; under the first driver's lock */

	/* Calls under way, and one more until the job is closed. The last stops the drivers. */
	_Atomic int users;
	_Atomic bool closed; /* by xg_leave() or xg_abort() */
};

/* A public call, on its caller's stack. Calls nest, as when a save makes an all-to-all. */
struct call {
	struct xg_job *job;
	struct driver *driver; /* on which it waits */
	const char *name;      /* of the outermost call */
	struct call *outer;
	bool entered;
	bool holds_turn;   /* among this rank's collective calls */
	bool in_callback;  /* it is running the job's interrupted() */
	bool reported;	   /* it has said that it is waiting */
	uint64_t check_at; /* when to call interrupted() next */
};

/* call.c. Each call_begin() needs its call_end(), which returns err. The name is as "xg_sort()". */
int call_begin(struct call *call, struct xg_job *job, const char *name);
int call_begin_collective(struct call *call, struct xg_job *job, const char *name);
int call_end(struct call *call, int err);
/* How many of the job's calls this thread is inside. */
int call_depth(const struct xg_job *job);

/*
 * These need the lock of the call's driver. The wait also ends with the job, so the condition may
 * be unmet. The request is the one that it is for, if any.
 */
void call_wait(struct call *call, condition_fn *is_met, const void *subject,
	       const struct xg_request *request);
/* Returns why the job has ended, once the other ranks have been told, in case the caller exits. */
int call_failure(struct call *call);

/* collective.c. Runs an operation as a collective call, and frees it. NULL is out of memory. */
int job_run(struct xg_job *job, const char *name, struct operation *op);
/* Drops what this thread gave xg_expect() for the job. */
void job_forget_expectation(const struct xg_job *job);

/* channels.c. Collective: starts as many further channels as every rank can have. */
int job_open_channels(struct xg_job *job, const struct placement *placement);

/* job.c */
void job_put(struct xg_job *job);

#endif
