// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The collective calls. Each runs an operation to its end. */
#include <inttypes.h>
#include <stdio.h>

#include "common/hash.h"
#include "exchanger/exchanger.h"
#include "job.h"
#include "lib/collective/collectives.h"
#include "lib/train/revision.h"

#define QUOTED_BYTES 255

/* What the thread gave xg_expect(). A longer text is cut short, and its hash stands for the rest.
 */
static __thread struct {
	const struct xg_job *job;
	char text[QUOTED_BYTES + sizeof("... (0123456789abcdef)")];
} expectation;

void xg_expect(struct xg_job *job, const char *description)
{
	expectation.job = description ? job : NULL;
	if (description && strlen(description) > QUOTED_BYTES)
		snprintf(expectation.text, sizeof(expectation.text), "%.*s... (%" PRIx64 ")",
			 QUOTED_BYTES, description, hash_text(0, description));
	else if (description)
		strcpy(expectation.text, description);
}

void job_forget_expectation(const struct xg_job *job)
{
	if (expectation.job == job)
		expectation.job = NULL;
}

struct running {
	const struct engine *engine;
	const struct operation *op;
};

static bool is_step_ready(const void *subject)
{
	const struct running *running = subject;

	return engine_step_ready(running->engine, running->op);
}

static void run_step(struct call *call, struct operation *op, struct step step)
{
	struct crew *crew = &call->job->crew;
	bool all_locked = step.exclusive;

	if (step.exclusive) {
		crew_lock_others(crew);
		step.run(op);
	} else {
		driver_unlock(call->driver);
		step.run(op);
		driver_lock(call->driver);
		all_locked = op->orders.request_count || operation_orders_stripes(op);
		if (all_locked)
			crew_lock_others(crew);
	}
	driver_attend(call->driver);
	engine_take_orders(crew->engine, op);
	if (all_locked)
		crew_unlock_others(crew);
	driver_kick(call->driver);
}

static int run_steps(struct call *call, struct operation *op)
{
	struct crew *crew = &call->job->crew;
	struct engine *engine = crew->engine;
	const struct running running = { engine, op };
	struct step step;
	int err;

	driver_lock(call->driver);
	engine_begin_operation(engine, op);
	while ((step = engine_next_step(engine, op)).run) {
		run_step(call, op, step);
		call_wait(call, is_step_ready, &running, NULL);
	}
	if (op->changed_catalog || op->striped)
		crew_lock_others(crew);
	err = engine_end_operation(engine, op);
	if (op->changed_catalog || op->striped)
		crew_unlock_others(crew);
	driver_kick(call->driver);
	if (err && err == engine->workers->channel.failure)
		call_failure(call);
	driver_unlock(call->driver);
	return err;
}

/* With no memory even to refuse the call, the other ranks can only be told by ending the job. */
static int fail_without_memory(struct call *call)
{
	struct driver *driver = call->driver;
	int err;

	driver_lock(driver);
	channel_fail(&driver->worker->channel, -ENOMEM, "out of memory");
	err = call_failure(call);
	driver_unlock(driver);
	return err;
}

int job_run(struct xg_job *job, const char *name, struct operation *op)
{
	struct call call;
	int err = call_begin_collective(&call, job, name);

	if (!op)
		return call_end(&call, err ?: fail_without_memory(&call));
	op->agenda.call = op->agenda.call ?: name;
	if (expectation.job == job)
		op->agenda.expected = expectation.text;
	job_forget_expectation(job);
	err = err ?: run_steps(&call, op);
	op->release(op);
	return call_end(&call, err);
}

int xg_barrier(struct xg_job *job)
{
	return job_run(job, "xg_barrier()", barrier_new(NULL));
}

int xg_agree(struct xg_job *job, const char *failure)
{
	return job_run(job, "xg_agree()", barrier_new(failure));
}

int xg_alltoallv(struct xg_job *job, const struct iovec *send, const struct iovec *receive)
{
	return job_run(job, "xg_alltoallv()", alltoall_new(send, receive));
}

int xg_allreduce(struct xg_job *job, const void *in, void *out, size_t count, enum xg_type type)
{
	return job_run(job, "xg_allreduce()", allreduce_new(in, out, count, type));
}

int xg_allreduce_with(struct xg_job *job, const void *in, void *out, size_t count,
		      enum xg_type type, enum xg_operator operation)
{
	struct reduction_args args = { in, out, count, type, operation, .scatter = false };

	return job_run(job, "xg_allreduce()", reduction_new(args));
}

int xg_reduce_scatter(struct xg_job *job, const void *in, void *out, const size_t *counts,
		      enum xg_type type, enum xg_operator operation)
{
	struct reduction_args args = { in, out, 0, type, operation, .scatter = true, counts };

	return job_run(job, "xg_reduce_scatter()", reduction_new(args));
}

int xg_allgatherv(struct xg_job *job, const void *in, const size_t *sizes, void *out)
{
	return job_run(job, "xg_allgatherv()", allgatherv_new(in, sizes, out));
}

int xg_allgather(struct xg_job *job, const void *in, size_t bytes, void *out)
{
	return job_run(job, "xg_allgather()", allgather_new(in, bytes, out));
}

int xg_broadcast(struct xg_job *job, void *data, size_t bytes, int root)
{
	return job_run(job, "xg_broadcast()", broadcast_new(data, bytes, root));
}

int xg_sort(struct xg_job *job, const struct xg_sort_opts *opts)
{
	struct call call;
	int err = call_begin_collective(&call, job, "xg_sort()");

	return call_end(&call, err ?: exchanger_sort(job, opts, job->config.fabric.rate));
}

int xg_table_create(struct xg_job *job, const struct xg_table_opts *opts, struct xg_table **table)
{
	*table = NULL;
	return job_run(job, "xg_table_create()", create_table_new(opts, table));
}

int xg_table_free(struct xg_job *job, struct xg_table *table)
{
	return job_run(job, "xg_table_free()", free_table_new(table));
}

int xg_update(struct xg_job *job, struct xg_table *table, const struct xg_bags *lookups,
	      size_t count, const struct xg_optimiser *optimiser)
{
	const struct xg_table_step step = { sizeof(step), table, lookups, count, optimiser };

	return xg_update_tables(job, &step, 1);
}

int xg_update_tables(struct xg_job *job, const struct xg_table_step *steps, size_t count)
{
	return job_run(job, "xg_update()", update_new(steps, count));
}

/* It takes this rank's turn, so no rank can be writing the table in a collective call meanwhile. */
int xg_publish(struct xg_job *job, struct xg_table *table, const int64_t *ids, const float *values,
	       size_t count)
{
	return job_run(job, "xg_publish()", publish_new(table, ids, values, count));
}

int xg_replace(struct xg_job *job, struct xg_table *table, const int64_t *ids, const float *values,
	       size_t count)
{
	return job_run(job, "xg_replace()", replace_new(table, ids, values, count));
}
