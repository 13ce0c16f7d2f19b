// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The calls that look up bags. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "job.h"
#include "lib/lookup/requester.h"

static bool is_over(const void *subject)
{
	const struct xg_request *request = subject;

	return request_done(request) || request->job->engine->failure;
}

void job_submit(struct xg_job *job, struct xg_request *request)
{
	request->job = job;
	if (!job->engine->failure)
		requester_submit(job->engine->requester, request);
}

/* Exits the job, and frees the request. */
static int finish(struct xg_request *request)
{
	struct xg_job *job = request->job;
	int err;

	job_drive(job, is_over, request);
	err = request_done(request) ? 0 : job_settle(job);
	job_exit(job);
	request_close(request);
	return err;
}

int job_look_up(struct xg_job *job, const struct bags *bags, enum gathering gathering)
{
	struct xg_request *request = request_new(1);
	struct bags borrowed = *bags;

	borrowed.storage = NULL;
	if (!request || request_add(request, &borrowed, gathering)) {
		request_close(request);
		return -ENOMEM;
	}
	job_enter(job);
	job_submit(job, request);
	return finish(request);
}

/* Weights are applied last, in xg_wait(). Bags that have storage hold a copy of them already. */
static int copy_weights(struct xg_request *request)
{
	for (size_t i = 0; i < request->count; i++) {
		struct bags *bags = &request->lookups[i].asked;
		size_t bytes = bags->id_count * sizeof(*bags->weights);

		if (!bags->weights || bags->storage || !bytes)
			continue;
		bags->storage = malloc(bytes);
		if (!bags->storage)
			return error_set(-ENOMEM, "out of memory for %zu weights", bags->id_count);
		bags->weights = memcpy(bags->storage, bags->weights, bytes);
	}
	return 0;
}

/* Returns with the job entered, if it sets the request. */
static int submit(struct xg_job *job, const struct xg_bags *lookups, size_t count, bool background,
		  struct xg_request **request)
{
	int err = request_prepare(job->engine, lookups, count, request);

	if (*request && background && copy_weights(*request)) {
		request_close(*request);
		*request = NULL;
		return -ENOMEM;
	}
	if (!*request)
		return err;
	pthread_mutex_lock(&job->tables_steady);
	job_enter(job);
	pthread_mutex_unlock(&job->tables_steady);
	job_submit(job, *request);
	return 0;
}

int xg_lookup(struct xg_job *job, const struct xg_bags *lookups, size_t count)
{
	struct xg_request *request;
	int err = submit(job, lookups, count, false, &request);

	return request ? finish(request) : err;
}

int xg_lookup_start(struct xg_job *job, const struct xg_bags *lookups, size_t count,
		    struct xg_request **request)
{
	int err = submit(job, lookups, count, true, request);

	if (!*request)
		return err;
	job_kick(job);
	job_exit(job);
	return 0;
}

bool xg_done(struct xg_request *request)
{
	bool over;

	job_enter(request->job);
	over = is_over(request);
	job_exit(request->job);
	return over;
}

int xg_wait(struct xg_request *request)
{
	job_enter(request->job);
	return finish(request);
}
