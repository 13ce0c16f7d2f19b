// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdlib.h>

#include "request.h"

/*
 * Work is counted in segments of rows and of bags. A batch's plan takes memory in proportion, and
 * other requests wait while it is made. But each batch sends a message to every peer.
 */
#define BATCH_WORK_FOR_A_PEER 4096
#define LEAST_BATCH_WORK 16384
#define MOST_BATCH_WORK 65536
#define LEAST_SHARED_WORK 8192 /* that is worth waking another channel's thread for */

struct xg_request *request_new(size_t capacity)
{
	struct xg_request *request = NULL;

	if (capacity < SIZE_MAX / 2 / sizeof(struct bags))
		request = calloc(1, sizeof(*request) + capacity * sizeof(struct bags));
	if (!request)
		error_describe("out of memory for %zu lookups", capacity);
	return request;
}

void request_add(struct xg_request *request, const struct bags *bags)
{
	if (bags->count)
		request->lookups[request->count++] = *bags;
	else
		free(bags->storage);
}

/* Bags that have storage hold a copy of their weights already. */
static int copy_weights(struct bags *bags)
{
	size_t bytes = bags->id_count * sizeof(*bags->weights);

	if (!bags->weights || bags->storage || !bytes)
		return 0;
	bags->storage = malloc(bytes);
	if (!bags->storage)
		return error_set(-ENOMEM, "out of memory for %zu weights", bags->id_count);
	bags->weights = memcpy(bags->storage, bags->weights, bytes);
	return 0;
}

int request_prepare(const struct catalog *catalog, const struct xg_bags *lookups, size_t count,
		    bool background, struct xg_request **request)
{
	struct xg_request *made = request_new(count);
	int err = made ? 0 : -ENOMEM;

	for (size_t i = 0; i < count && !err; i++) {
		struct bags bags;

		err = bags_prepare(&bags, catalog, lookups, i, count, BAGS_FORWARD);
		if (!err && background)
			err = copy_weights(&bags);
		if (err)
			free(bags.storage);
		else
			request_add(made, &bags);
	}
	if (err)
		request_free(made);
	*request = err ? NULL : made;
	return err;
}

int request_result(const struct xg_request *request)
{
	return request->out_of_memory ? error_set(-ENOMEM, "out of memory for a lookup") : 0;
}

void request_free(struct xg_request *request)
{
	for (size_t i = 0; request && i < request->count; i++)
		free(request->lookups[i].storage);
	free(request);
}

bool request_uses_closed_table(const struct xg_request *request)
{
	for (size_t i = 0; i < request->count; i++)
		if (request->lookups[i].table->closed)
			return true;
	return false;
}

void request_open(struct xg_request *request, int channels)
{
	size_t work = 0, most_bags = 1, batch_work = LEAST_BATCH_WORK, sharers;

	for (size_t i = 0; i < request->count; i++) {
		const struct bags *bags = &request->lookups[i];

		bags->table->open_lookups++;
		work += (bags->count + bags->id_count) * row_segments(table_dim(bags->table));
		most_bags = max(most_bags, bags->count);
		batch_work =
			max(batch_work, BATCH_WORK_FOR_A_PEER * (size_t)bags->table->config->size /
						bags->table->layout.replicas);
	}
	sharers = clamp(min(work / LEAST_SHARED_WORK, most_bags), 1, channels);
	request->batch_count =
		min(howmany(work, min(batch_work, MOST_BATCH_WORK) * sharers) * sharers, most_bags);
	request->holders = request->sharers = (int)sharers;
}

bool request_release(struct xg_request *request)
{
	if (--request->holders)
		return false;
	for (size_t i = 0; i < request->count; i++)
		request->lookups[i].table->open_lookups--;
	request->done = true;
	return true;
}
