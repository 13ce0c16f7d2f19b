/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Lookups that are waited for together. */
#ifndef XG_REQUEST_H
#define XG_REQUEST_H

#include <sys/queue.h>

#include "gather.h"

struct xg_request {
	TAILQ_ENTRY(xg_request) link;
	struct xg_job *job;
	_Atomic bool done;
	size_t open_tasks;
	/* The next task to make. */
	size_t lookup;
	bool in_rest; /* its singles, if it has any, are all made */
	size_t bag;
	uint32_t segment;

	size_t count;
	struct gather lookups[];
};

static inline bool request_done(const struct xg_request *request)
{
	return request->done;
}

/* The bags that the next task comes from. */
static inline const struct bags *request_bags(const struct xg_request *request)
{
	const struct gather *lookup = &request->lookups[request->lookup];

	if (!lookup->singles.count)
		return &lookup->asked;
	return request->in_rest ? &lookup->rest : &lookup->singles;
}

/* On an error, these set the thread's text. */
struct xg_request *request_new(size_t capacity);
/* The request takes over the bags' storage, also on an error. */
int request_add(struct xg_request *request, const struct bags *bags, enum gathering gathering);
/* The best way to look up these bags that keeps their table's promises. */
enum gathering request_gathering(const struct bags *bags);
/* Checks a caller's lookups, and sets *request only if all are good. */
int request_prepare(const struct catalog *catalog, const struct xg_bags *lookups, size_t count,
		    bool background, struct xg_request **request);
/* Writes what outputs remain if the request is done, and frees it. */
void request_close(struct xg_request *request);
/* Only frees it, so its tables need not exist any more. */
void request_free(struct xg_request *request);

bool request_uses(const struct xg_request *request, const struct xg_table *table);

#endif
