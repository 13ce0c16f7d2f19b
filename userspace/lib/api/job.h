/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A job: an engine, with the socket, clock and thread that drive it. */
#ifndef XG_JOB_H
#define XG_JOB_H

#include <pthread.h>

#include "lib/control/life.h"
#include "lib/lookup/request.h"
#include "lib/net/transport.h"

/* A wait calls the program's interrupted() after this long, and sleeps no longer at a time. */
#define INTERRUPT_INTERVAL (40 * MS)
#define REPORT_WAIT_AFTER (30 * SECOND)

struct xg_job {
	pthread_mutex_t lock;	       /* its holder drives the engine */
	pthread_mutex_t tables_steady; /* keeps lookups from starting while rows change */
	struct engine *engine;
	struct transport *transport; /* NULL for a single rank */
	union endpoint *addresses;
	uint64_t tick_at;
	pthread_t thread;
	bool thread_started;
	bool stopping;
	int epoll_fd;
	int timer_fd;
	uint64_t timer_at;
	int (*interrupted)(void *context);
	void *context;
	uint64_t check_at; /* when a waiting caller next calls interrupted() */
};

/* What the options, the environment and the fabric file say about this rank. */
struct placement {
	struct engine_config engine;
	/* For the caller to free and to close, also after a failure. */
	union endpoint *addresses;
	int fd;		   /* a bound socket, or -1 */
	bool may_fragment; /* no switch would drop the pieces */
};

/* placement.c */
int placement_find(const struct xg_job_opts *opts, struct placement *placement);

/* progress.c */
uint64_t clock_now(void);
int progress_start(struct xg_job *job);
void progress_stop(struct xg_job *job);
/* Brackets every use of the engine by a caller. */
void job_enter(struct xg_job *job);
void job_exit(struct xg_job *job);
/* Lets the engine act on what it has just been given. */
void job_kick(struct xg_job *job);
/* Drives the engine until the condition holds. */
void job_drive(struct xg_job *job, bool (*done)(const void *subject), const void *subject);

/* job.c. 0, or why the job has ended, with the thread's text set. */
int job_status(const struct xg_job *job);
/* Waits for the life cycle to be idle, and returns job_status(). */
int job_settle(struct xg_job *job);
/* Ends the job for the cause in the thread's text, and returns job_status(). */
int job_fail(struct xg_job *job, int code);
/* A collective call; data becomes its result. */
int job_collect(struct xg_job *job, enum life_call call, struct life_data *data);

/* expect.c. Returns false if this thread has no description pending, and otherwise uses it up. */
#define DESCRIPTION_SIZE 256
struct expectation {
	uint64_t hash;
	char text[DESCRIPTION_SIZE];
};
bool expectation_take(const struct xg_job *job, struct expectation *taken);
bool expectation_pending(const struct xg_job *job);

/* lookup.c. The first needs the job entered. */
void job_submit(struct xg_job *job, struct xg_request *request);
int job_look_up(struct xg_job *job, const struct bags *bags, enum gathering gathering);

#endif
