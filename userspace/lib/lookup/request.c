// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <stdlib.h>

#include "request.h"

#define SHORTEST_LONG_RUN 16	    /* ids for one owner, however narrow its vector */
#define MOST_IDS_TO_PLAN (1U << 24) /* since a plan takes some 40 bytes for each */

struct xg_request *request_new(size_t capacity)
{
	/* One more lookup's room holds the head, and calloc() checks the product. */
	struct xg_request *request =
		capacity < SIZE_MAX ? calloc(capacity + 1, sizeof(struct gather)) : NULL;

	_Static_assert(sizeof(*request) <= sizeof(struct gather), "room for the head");
	if (!request)
		error_describe("out of memory for %zu lookups", capacity);
	return request;
}

/* One rank asks nobody, and a per-row get is to ask for every row as it stands. */
static bool may_plan(const struct bags *bags)
{
	const struct job_config *config = bags->table->config;

	return config->size > 1 && !config->per_row && bags->id_count <= MOST_IDS_TO_PLAN;
}

/* An owner's sum is then smaller than the items that ask for it, so a cache has little to save. */
static bool are_long(const struct bags *bags)
{
	return bags->id_count / bags->count / bags->table->config->size >=
	       max(items_per_vector(bags->table), SHORTEST_LONG_RUN);
}

int request_add(struct xg_request *request, const struct bags *bags, enum gathering gathering)
{
	struct gather *lookup = &request->lookups[request->count];

	if (!bags->count) {
		free(bags->storage);
		return 0;
	}
	request->count++;
	if (gathering >= GATHER_ALL || !may_plan(bags) || !are_long(bags))
		return gather_plan(lookup, bags, gathering);
	/* A slot then has few owners, each of which sends one vector for many rows. */
	lookup->asked = *bags;
	lookup->asked.request_flags = XG_FLAG_UNCACHED;
	return bags_sort_by_owner(&lookup->asked);
}

enum gathering request_gathering(const struct bags *bags)
{
	if (bags->weights)
		return GATHER_ALL;
	/* Gathering rounds parts of a sum, and which parts depends on the batch. */
	if (bags->table->precision == XG_PRECISION_FIXED || bags->mode == XG_MODE_MAX ||
	    !may_plan(bags))
		return GATHER_NONE;
	return GATHER_WHAT_PAYS;
}

/* Weights are applied last, in xg_wait(). Bags that have storage hold a copy of them already. */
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
			err = request_add(made, &bags, request_gathering(&bags));
	}
	if (err)
		request_free(made);
	*request = err ? NULL : made;
	return err;
}

void request_close(struct xg_request *request)
{
	for (size_t i = 0; request && request_done(request) && i < request->count; i++)
		gather_pool(&request->lookups[i]);
	request_free(request);
}

void request_free(struct xg_request *request)
{
	for (size_t i = 0; request && i < request->count; i++) {
		gather_free(&request->lookups[i]);
		free(request->lookups[i].asked.storage);
	}
	free(request);
}

bool request_uses(const struct xg_request *request, const struct xg_table *table)
{
	for (size_t i = 0; table && i < request->count; i++)
		if (request->lookups[i].asked.table == table)
			return true;
	return false;
}
