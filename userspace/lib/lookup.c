// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The calls that look up bags. */
#include <stdlib.h>

#include "job.h"
#include "requester.h"

static bool is_over(const void *subject)
{
	const struct xg_request *request = subject;

	return request_done(request) || request->job->engine->failure;
}

/* Returns with the job entered, unless it fails. */
static int submit(struct xg_job *job, const struct xg_bags *lookups, size_t count,
		  struct xg_request **request)
{
	int err;

	*request = request_new(job->engine, lookups, count, &err);
	if (!*request)
		return err;
	(*request)->job = job;
	job_enter(job);
	if (!job->engine->failure)
		requester_submit(job->engine->requester, *request);
	return 0;
}

/* Exits the job, and frees the request. */
static int finish(struct xg_request *request)
{
	struct xg_job *job = request->job;
	int err;

	job_drive(job, is_over, request);
	err = request_done(request) ? 0 : job_settle(job);
	job_exit(job);
	free(request);
	return err;
}

int xg_lookup(struct xg_job *job, const struct xg_bags *lookups, size_t count)
{
	struct xg_request *request;
	int err = submit(job, lookups, count, &request);

	return request ? finish(request) : err;
}

int xg_lookup_start(struct xg_job *job, const struct xg_bags *lookups, size_t count,
		    struct xg_request **request)
{
	int err = submit(job, lookups, count, request);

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
