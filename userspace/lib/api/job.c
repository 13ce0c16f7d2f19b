// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Joining and leaving a job, and asking about it. */
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/options.h"
#include "job.h"
#include "stats.h"

/*
 * A thread may still be about to call when another aborts the job. So the small struct of a job
 * outlives it, and refuses such calls, until this many more jobs have ended.
 */
#define KEPT_JOBS 64
#define USERS_POLL_US 1000

static void retire(struct xg_job *job)
{
	static struct xg_job *_Atomic kept[KEPT_JOBS];
	static _Atomic unsigned int next;

	free(atomic_exchange(&kept[next++ % KEPT_JOBS], job));
}

void job_put(struct xg_job *job)
{
	if (--job->users)
		return;
	crew_stop(&job->crew);
	for (int channel = 0; channel < XG_MAX_CHANNELS; channel++)
		free(job->addresses[channel]);
	retire(job);
}

static int start_job(struct xg_job *job, const struct xg_job_opts *opts,
		     struct placement *placement)
{
	struct transport *transport = NULL;
	int err = placement_find(opts, placement);

	job->config = placement->config;
	job->addresses[0] = placement->addresses;
	if (err && placement->fd >= 0)
		close(placement->fd);
	err = err
		      ?: transport_open(placement->fd, placement->addresses,
					placement->may_fragment, &transport);
	if (err)
		return err;
	job->config.buffer_frames = transport_buffer_frames(transport, job->config.mtu);
	return crew_add(&job->crew, &job->config, transport);
}

/* Ends the job for this rank's other threads, and waits for them to return. */
static void close_job(struct call *call)
{
	struct xg_job *job = call->job;
	struct xg_stats stats;

	if (atomic_exchange(&job->closed, true))
		return;
	job_forget_expectation(job);
	driver_lock(call->driver);
	if (!call->driver->worker->channel.failure)
		membership_leave(job->crew.engine->membership);
	driver_unlock(call->driver);
	stats = crew_stats(&job->crew);
	stats_log(job->config.rank, &stats);
	while (job->users > call_depth(job) + 1)
		usleep(USERS_POLL_US);
	job_put(job);
}

static bool has_formed(const void *channel)
{
	return ((const struct channel *)channel)->nonce;
}

static int await_ranks(struct xg_job *job, const struct placement *placement)
{
	struct driver *driver = job->crew.drivers;
	struct call call;
	int err = call_begin(&call, job, "xg_join()");

	driver_lock(driver);
	driver_kick(driver);
	call_wait(&call, has_formed, &driver->worker->channel, NULL);
	job->nonce = driver->worker->channel.nonce;
	if (!job->nonce)
		err = call_failure(&call);
	driver_unlock(driver);
	err = err ?: job_open_channels(job, placement);
	if (err)
		close_job(&call);
	return call_end(&call, err);
}

int xg_join(const struct xg_job_opts *opts, struct xg_job **joined)
{
	struct xg_job_opts options = {};
	struct placement placement;
	struct xg_job *job;
	int err = opts ? OPTIONS_COPY(&options, opts, per_row) : 0;

	*joined = NULL;
	if (err)
		return err;
	job = malloc(sizeof(*job));
	if (!job)
		return error_no_memory();
	*job = (struct xg_job){ .interrupted = options.interrupted,
				.context = options.context,
				.users = 1 };
	err = start_job(job, &options, &placement);
	if (err) {
		job_put(job);
		return err;
	}
	err = await_ranks(job, &placement);
	*joined = err ? NULL : job;
	return err;
}

int xg_leave(struct xg_job *job)
{
	struct call call;
	int err;

	if (!job)
		return 0;
	err = call_begin_collective(&call, job, "xg_leave()") ?: job_run(job, NULL, leave_new());
	if (call.entered)
		close_job(&call);
	return call_end(&call, err);
}

void xg_abort(struct xg_job *job, const char *cause)
{
	struct call call;

	if (!job)
		return;
	if (!call_begin(&call, job, "xg_abort()")) {
		driver_lock(call.driver);
		channel_fail(&call.driver->worker->channel, -ECONNABORTED, "%s",
			     cause ?: "no cause given");
		call_failure(&call);
		driver_unlock(call.driver);
		close_job(&call);
	}
	call_end(&call, 0);
}

int xg_rank(const struct xg_job *job)
{
	return job->config.rank;
}

int xg_world_size(const struct xg_job *job)
{
	return job->config.size;
}

uint64_t xg_run_id(const struct xg_job *job)
{
	return job->nonce;
}

uint64_t xg_shard_rows(const struct xg_job *job, uint64_t rows)
{
	return rows / job->config.size + ((uint64_t)job->config.rank < rows % job->config.size);
}

int xg_table_shard(const struct xg_job *job, const struct xg_table_opts *given, int rank,
		   struct xg_shard *shard)
{
	struct xg_table_opts opts;
	struct xg_shard found;
	struct layout layout;
	int err;

	if (rank < 0 || rank >= job->config.size)
		return error_set(-EINVAL, "there is no rank %d", rank);
	err = OPTIONS_COPY(&opts, given, shard)
		      ?: table_check_options(&opts, job->config.size, &layout);
	if (err)
		return err;
	found = layout_shard(&layout, layout_place_of(&layout, rank), opts.storage);
	layout_destroy(&layout);
	found.size = shard->size;
	memcpy(shard, &found, min(found.size, sizeof(found)));
	return 0;
}

void xg_get_stats(struct xg_job *job, struct xg_stats *stats)
{
	struct xg_stats now = {};
	struct call call;

	if (!call_begin(&call, job, "xg_get_stats()"))
		now = crew_stats(&job->crew);
	call_end(&call, 0);
	now.size = stats->size;
	memcpy(stats, &now, min(now.size, sizeof(now)));
}

static bool is_traced(const void *tracer)
{
	return !tracer_busy(tracer);
}

static int trace_peers(struct call *call, struct xg_acceleration *found)
{
	struct driver *driver = call->driver;
	struct tracer *tracer = driver->crew->engine->tracer;
	int err;

	driver_lock(driver);
	tracer_start(tracer);
	driver_kick(driver);
	call_wait(call, is_traced, tracer, NULL);
	tracer_conclude(tracer, found);
	err = driver->worker->channel.failure ? call_failure(call) : 0;
	driver_unlock(driver);
	return err;
}

int xg_get_acceleration(struct xg_job *job, struct xg_acceleration *result)
{
	struct xg_acceleration found;
	struct call call;
	int err = call_begin(&call, job, "xg_get_acceleration()") ?: trace_peers(&call, &found);

	found.size = result->size;
	if (!err)
		memcpy(result, &found, min(found.size, sizeof(found)));
	return call_end(&call, err);
}
