/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Lookups that are waited for together. */
#ifndef XG_REQUEST_H
#define XG_REQUEST_H

#include <sys/queue.h>

#include "gather.h"

struct lookup {
	struct bags bags; /* what the network is asked for */
	bool gathered;
	struct gather gather;
};

struct xg_request {
	TAILQ_ENTRY(xg_request) link;
	struct xg_job *job;
	size_t open_tasks;
	/* The next task to make. */
	size_t lookup;
	size_t bag;
	uint32_t segment;
	size_t count;
	struct lookup lookups[];
};

enum gathering {
	GATHER_IF_WEIGHTED,
	GATHER_IF_FEWER, /* for sums: also when there are fewer distinct rows than bags */
};

static inline bool request_done(const struct xg_request *request)
{
	return request->lookup == request->count && !request->open_tasks;
}

/* On an error, these set the thread's text. */
struct xg_request *request_new(size_t capacity);
/* The request takes over the bags' storage, also on an error. */
int request_add(struct xg_request *request, const struct bags *bags, enum gathering gathering);
/* Checks a caller's lookups, and sets *request only if all are good. */
int request_prepare(const struct engine *engine, const struct xg_bags *lookups, size_t count,
		    struct xg_request **request);

/* Writes what outputs remain if the request is done, and frees it. */
void request_close(struct xg_request *request);

#endif
