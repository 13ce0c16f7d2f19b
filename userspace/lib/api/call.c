// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Entering a job and waiting in it, for any number of threads at once. */
#include <stdatomic.h>

#include "job.h"
#include "lib/control/patience.h"
#include "lib/net/clock.h"

/* Time in which to find out which ranks are late, before a wait is reported. */
#define ROLL_CALL_TIME SECOND

static __thread struct call *innermost;

/* A job that has no users left has been stopped, and must not get one again. */
static bool job_get(struct xg_job *job)
{
	int users = job->users;

	while (users && !atomic_compare_exchange_weak(&job->users, &users, users + 1))
		;
	return users;
}

static struct call *enclosing_call(const struct call *call)
{
	struct call *outer = call->outer;

	return outer && outer->job == call->job && !outer->in_callback ? outer : NULL;
}

int call_begin(struct call *call, struct xg_job *job, const char *name)
{
	*call = (struct call){
		.job = job, .driver = job->crew.drivers, .name = name, .outer = innermost
	};
	innermost = call;
	if (enclosing_call(call))
		call->name = call->outer->name;
	call->entered = !job->closed && job_get(job);
	return call->entered ? 0
			     : error_set(-ECONNABORTED, "this rank has left or aborted the job");
}

static bool is_turn_free(const void *job)
{
	return !((const struct xg_job *)job)->in_collective;
}

int call_begin_collective(struct call *call, struct xg_job *job, const char *name)
{
	int err = call_begin(call, job, name);

	if (err || enclosing_call(call))
		return err;
	if (call_depth(job) > 1)
		return error_set(-EDEADLK, "%s was called while the same thread waits in the job",
				 name);
	driver_lock(call->driver);
	call_wait(call, is_turn_free, job, NULL);
	if (job->in_collective)
		err = call_failure(call);
	else
		job->in_collective = call->holds_turn = true;
	driver_unlock(call->driver);
	return err;
}

int call_end(struct call *call, int err)
{
	struct xg_job *job = call->job;

	if (call->holds_turn) {
		job_forget_expectation(job);
		driver_lock(call->driver);
		job->in_collective = false;
		driver_unlock(call->driver);
	}
	if (enclosing_call(call))
		call->outer->reported |= call->reported;
	innermost = call->outer;
	if (call->entered)
		job_put(job);
	return err;
}

int call_depth(const struct xg_job *job)
{
	int depth = 0;

	for (const struct call *call = innermost; call; call = call->outer)
		depth += call->job == job && call->entered;
	return depth;
}

/* The application's function may take long, so the driver's thread serves the peers meanwhile. */
static void check_interrupt(struct call *call)
{
	struct xg_job *job = call->job;
	struct driver *driver = call->driver;
	bool interrupted;

	driver_unlock(driver);
	call->in_callback = true;
	interrupted = job->interrupted(job->context);
	call->in_callback = false;
	driver_lock(driver);
	call->check_at = driver->worker->channel.now + INTERRUPT_INTERVAL;
	if (!interrupted)
		return;
	channel_fail(&driver->worker->channel, -EINTR, "rank %d was interrupted", job->config.rank);
	driver_kick(driver);
}

static void report_wait(struct call *call, const struct xg_request *request)
{
	struct driver *driver = call->driver;
	struct rank_set ranks = {};

	worker_list_awaited(driver->worker, request, &ranks);
	call->reported = true;
	driver_unlock(driver);
	report_long_wait(call->job->config.rank, call->name, rank_set_text(&ranks).text, "");
	driver_lock(driver);
}

struct condition {
	const struct channel *channel;
	condition_fn *is_met;
	const void *subject;
};

static bool is_met_or_failed(const void *subject)
{
	const struct condition *condition = subject;

	return condition->channel->failure || condition->is_met(condition->subject);
}

void call_wait(struct call *call, condition_fn *is_met, const void *subject,
	       const struct xg_request *request)
{
	struct xg_job *job = call->job;
	struct channel *channel = &call->driver->worker->channel;
	const struct condition condition = { channel, is_met, subject };
	uint64_t report_at = channel->now + REPORT_WAIT_AFTER - ROLL_CALL_TIME;
	bool roll_called = false;

	if (call->reported || (enclosing_call(call) && call->outer->reported))
		report_at = NEVER;
	if (!call->check_at)
		call->check_at = job->interrupted ? channel->now + INTERRUPT_INTERVAL : NEVER;
	while (!driver_wait(call->driver, is_met_or_failed, &condition,
			    min(report_at, call->check_at))) {
		if (job->interrupted)
			check_interrupt(call);
		if (channel->now < report_at)
			continue;
		if (roll_called)
			report_wait(call, request);
		else if (!channel->number)
			tree_call_roll(job->crew.engine->tree);
		report_at = roll_called ? NEVER : channel->now + ROLL_CALL_TIME;
		roll_called = true;
	}
}

static bool has_ended(const void *membership)
{
	return membership_ended(membership);
}

int call_failure(struct call *call)
{
	struct crew *crew = &call->job->crew;
	struct driver *first = crew->drivers;

	driver_release(call->driver);
	crew_spread_failure(crew);
	driver_lock(first);
	driver_kick(first);
	while (!driver_wait(first, has_ended, crew->engine->membership, NEVER))
		;
	driver_unlock(first);
	driver_lock(call->driver);
	return error_set(first->worker->channel.failure, "%s", first->worker->channel.cause);
}
