/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Lookups that are waited for together. */
#ifndef XG_REQUEST_H
#define XG_REQUEST_H

#include "bags.h"

/* One channel's hold on a request, from which it takes batches until none is left. */
struct claim {
	TAILQ_ENTRY(claim) link;
	struct xg_request *request;
	uint32_t open_batches;
	bool exhausted;
};

struct xg_request {
	TAILQ_ENTRY(xg_request) link; /* while it waits for a closed table */
	struct xg_job *job;
	int channel; /* on which its caller waits */
	int sharers; /* that channel and the next ones, which claim it */

	size_t batch_count;
	_Atomic size_t next_batch;
	_Atomic int holders;
	struct claim claims[XG_MAX_CHANNELS];
	_Atomic bool out_of_memory;
	_Atomic bool done;

	size_t count;
	struct bags lookups[];
};

static inline bool request_done(const struct xg_request *request)
{
	return request->done;
}

/* On an error, these set the thread's text. */
struct xg_request *request_new(size_t capacity);
/* Checks a caller's lookups, and sets *request only if all are good. */
int request_prepare(const struct catalog *catalog, const struct xg_bags *lookups, size_t count,
		    bool background, struct xg_request **request);
/* Of a request that is done. */
int request_result(const struct xg_request *request);

/* The request takes over the bags' storage. */
void request_add(struct xg_request *request, const struct bags *bags);
/* Its tables need not exist any more. */
void request_free(struct xg_request *request);

bool request_uses_closed_table(const struct xg_request *request);
/* Cuts it into batches, and chooses its sharers. */
void request_open(struct xg_request *request, int channels);
/* Returns whether that was the last claim. The request may then be gone at any moment. */
bool request_release(struct xg_request *request);

#endif
