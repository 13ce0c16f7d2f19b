// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The calls that look up bags. */
#include "job.h"

static bool is_done(const void *request)
{
	return request_done(request);
}

/* If it succeeds, it leaves the call's driver locked. */
static int submit(struct call *call, const struct xg_bags *lookups, size_t count, bool background,
		  struct xg_request **request)
{
	struct crew *crew = &call->job->crew;
	int err = request_prepare(&crew->engine->catalog, lookups, count, background, request);

	if (err)
		return err;
	(*request)->job = call->job;
	call->driver = crew_submit(crew, *request);
	return 0;
}

/* Frees the request, and returns its result unless there is an error already. */
static int take_result(struct xg_request *request, int err)
{
	err = err ?: request_result(request);
	request_free(request);
	return err;
}

/* Unlocks the call's driver, and frees the request. */
static int finish(struct call *call, struct xg_request *request)
{
	int err;

	call_wait(call, is_done, request, request);
	err = request_done(request) ? 0 : call_failure(call);
	driver_unlock(call->driver);
	return take_result(request, err);
}

int xg_lookup(struct xg_job *job, const struct xg_bags *lookups, size_t count)
{
	struct xg_request *request = NULL;
	struct call call;
	int err = call_begin(&call, job, "xg_lookup()");

	err = err ?: submit(&call, lookups, count, false, &request);
	return call_end(&call, err ?: finish(&call, request));
}

int xg_lookup_start(struct xg_job *job, const struct xg_bags *lookups, size_t count,
		    struct xg_request **request)
{
	struct call call;
	int err = call_begin(&call, job, "xg_lookup_start()");

	*request = NULL;
	err = err ?: submit(&call, lookups, count, true, request);
	if (!err)
		driver_unlock(call.driver);
	return call_end(&call, err);
}

bool xg_done(struct xg_request *request)
{
	struct call call;
	bool done = call_begin(&call, request->job, "xg_done()") || request_done(request) ||
		    request->job->crew.engine->workers->channel.failure;

	call_end(&call, 0);
	return done;
}

int xg_wait(struct xg_request *request)
{
	struct call call;
	int err = call_begin(&call, request->job, "xg_wait()");

	if (err || request_done(request))
		return call_end(&call, take_result(request, err));
	call.driver = &request->job->crew.drivers[request->channel];
	driver_lock(call.driver);
	return call_end(&call, finish(&call, request));
}
