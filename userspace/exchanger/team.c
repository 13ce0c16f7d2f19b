// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "team.h"

#include <signal.h>
#include <sys/param.h>

static void *work(void *argument)
{
	struct team *team = argument;
	unsigned int thread = team->next_thread++;

	for (size_t task; (task = team->next_task++) < team->tasks;)
		team->run(team->context, task, thread);
	return NULL;
}

void team_start(struct team *team, unsigned int threads)
{
	sigset_t all, old;

	if (!threads || !team->tasks)
		return;
	/* Signals belong to the application's threads. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	while (team->started < MIN(threads, team->tasks) &&
	       !pthread_create(&team->threads[team->started], NULL, work, team))
		team->started++;
	pthread_sigmask(SIG_SETMASK, &old, NULL);
}

static void join(struct team *team)
{
	while (team->started)
		pthread_join(team->threads[--team->started], NULL);
}

void team_finish(struct team *team)
{
	if (!team->started)
		work(team);
	join(team);
}

void team_run(unsigned int threads, size_t tasks, task_fn *run, void *context)
{
	struct team team = { .run = run, .context = context, .tasks = tasks };

	if (!tasks)
		return;
	team_start(&team, MIN(threads, tasks) - 1);
	work(&team);
	join(&team);
}
