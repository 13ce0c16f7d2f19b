/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Runs numbered tasks on several threads, which last only as long as the tasks do. */
#ifndef XG_SORT_TEAM_H
#define XG_SORT_TEAM_H

#include <pthread.h>
#include <stddef.h>
#include <stdint.h>

#define MAX_THREADS 64

/* No two tasks run at once with the same thread number. */
typedef void task_fn(void *context, size_t task, unsigned int thread);

struct team {
	task_fn *run;
	void *context;
	size_t tasks;

	_Atomic size_t next_task;
	_Atomic unsigned int next_thread;
	unsigned int started;
	pthread_t threads[MAX_THREADS];
};

/* With the first three fields set and the rest zero. The caller is free until team_finish(). */
void team_start(struct team *team, unsigned int threads);
/* If no thread was started, the caller runs the tasks. */
void team_finish(struct team *team);

/* Returns when all the tasks are done. The caller is one of the threads. */
void team_run(unsigned int threads, size_t tasks, task_fn *run, void *context);

/* Where a part starts, when some items are divided evenly. */
static inline size_t part_start(size_t items, size_t part, size_t parts)
{
	return items * part / parts;
}

#endif
