// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Joining, meeting and leaving. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/options.h"
#include "job.h"
#include "lib/collective/collective.h"
#include "lib/control/trace.h"
#include "stats.h"

static void send_frame(void *context, int rank, const void *payload, size_t bytes)
{
	struct xg_job *job = context;

	transport_queue(job->transport, rank, payload, bytes);
}

static void free_job(struct xg_job *job)
{
	expectation_take(job, &(struct expectation){});
	progress_stop(job);
	if (job->engine)
		stats_log(job->engine->config.rank, &job->engine->stats);
	transport_close(job->transport);
	engine_free(job->engine);
	free(job->addresses);
	free(job);
}

static int start_job(struct xg_job *job, const struct xg_job_opts *opts)
{
	struct placement placement;
	int err = placement_find(opts, &placement);

	job->addresses = placement.addresses;
	if (!err && placement.fd >= 0)
		err = transport_open(placement.fd, job->addresses, placement.may_fragment,
				     &job->transport);
	if (err) {
		if (placement.fd >= 0)
			close(placement.fd);
		return err;
	}
	placement.engine.send = send_frame;
	placement.engine.context = job;
	job->engine = engine_new(&placement.engine, clock_now());
	err = job->engine ? progress_start(job) : -ENOMEM;
	return err ? error_set(err, "cannot start the job: %s", strerror(-err)) : 0;
}

int job_status(const struct xg_job *job)
{
	const struct engine *engine = job->engine;

	return engine->failure ? error_set(engine->failure, "%s", engine->cause) : 0;
}

static bool is_settled(const void *life)
{
	return !life_busy(life);
}

/* Also waits until the other ranks have been told of a failure, in case the caller exits. */
int job_settle(struct xg_job *job)
{
	job_drive(job, is_settled, job->engine->life);
	return job_status(job);
}

int job_fail(struct xg_job *job, int code)
{
	job_enter(job);
	engine_fail(job->engine, code, "%s", xg_error());
	code = job_settle(job);
	job_exit(job);
	return code;
}

/* Exits the job. */
static int finish_call(struct xg_job *job, struct life_data *data)
{
	int err = job_settle(job);
	const struct life_data *result = life_result(job->engine->life);

	if (result)
		*data = *result;
	job_exit(job);
	return result ? 0 : err;
}

int job_collect(struct xg_job *job, enum life_call call, struct life_data *data)
{
	job_enter(job);
	life_call(job->engine->life, call, data);
	job_kick(job);
	return finish_call(job, data);
}

int xg_join(const struct xg_job_opts *opts, struct xg_job **joined)
{
	struct xg_job_opts options = {};
	struct xg_job *job;
	int err = opts ? OPTIONS_COPY(&options, opts, per_row) : 0;

	*joined = NULL;
	if (err)
		return err;
	job = malloc(sizeof(*job));
	if (!job)
		return error_set(-ENOMEM, "out of memory");
	*job = (struct xg_job){ .lock = PTHREAD_MUTEX_INITIALIZER,
				.tables_steady = PTHREAD_MUTEX_INITIALIZER,
				.interrupted = options.interrupted,
				.context = options.context,
				.epoll_fd = -1,
				.timer_fd = -1 };
	err = start_job(job, &options);
	if (!err) {
		job_enter(job);
		err = finish_call(job, &(struct life_data){});
	}
	if (err)
		free_job(job);
	else
		*joined = job;
	return err;
}

int xg_leave(struct xg_job *job)
{
	struct life_data nothing = {};
	int err;

	if (!job)
		return 0;
	err = job_collect(job, CALL_LEAVE, &nothing);
	free_job(job);
	return err;
}

void xg_abort(struct xg_job *job, const char *cause)
{
	if (!job)
		return;
	/* The cause may be this thread's own error text. */
	if (cause != xg_error())
		error_describe("%s", cause ?: "no cause given");
	job_fail(job, -ECANCELED);
	free_job(job);
}

int xg_agree(struct xg_job *job, const char *failure)
{
	struct life_data data = {};
	int err;

	if (failure) {
		failure = *failure ? failure : "no cause given";
		data.bytes = strnlen(failure, life_capacity(job->engine->life));
		memcpy(data.text, failure, data.bytes);
	}
	err = expectation_pending(job)
		      ? collective_meet(job, &(struct terms){ .subject = "a barrier" }, NULL)
		      : 0;
	err = err ?: job_collect(job, CALL_AGREE, &data);
	if (!err && data.bytes)
		err = error_set(-ECANCELED, "%.*s", data.bytes, data.text);
	return err;
}

int xg_barrier(struct xg_job *job)
{
	return xg_agree(job, NULL);
}

int xg_rank(const struct xg_job *job)
{
	return job->engine->config.rank;
}

int xg_world_size(const struct xg_job *job)
{
	return job->engine->config.size;
}

uint64_t xg_run_id(const struct xg_job *job)
{
	return job->engine->nonce;
}

void xg_get_stats(struct xg_job *job, struct xg_stats *stats)
{
	size_t size = stats->size;

	job_enter(job);
	memcpy(stats, &job->engine->stats, earlier(size, sizeof(*stats)));
	job_exit(job);
	stats->size = size;
}

static bool is_traced(const void *tracer)
{
	return !tracer_busy(tracer);
}

int xg_get_acceleration(struct xg_job *job, struct xg_acceleration *result)
{
	struct xg_acceleration found;
	int err;

	job_enter(job);
	tracer_start(job->engine->tracer);
	job_drive(job, is_traced, job->engine->tracer);
	tracer_conclude(job->engine->tracer, &found);
	err = job->engine->failure ? job_settle(job) : 0;
	job_exit(job);
	found.size = result->size;
	if (!err)
		memcpy(result, &found, earlier(found.size, sizeof(found)));
	return err;
}
