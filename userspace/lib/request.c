// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <stdlib.h>

#include "request.h"

struct xg_request *request_new(size_t capacity)
{
	/* One more lookup's room holds the head, and calloc() checks the product. */
	struct xg_request *request =
		capacity < SIZE_MAX ? calloc(capacity + 1, sizeof(struct lookup)) : NULL;

	_Static_assert(sizeof(*request) <= sizeof(struct lookup), "room for the head");
	if (!request)
		error_describe("out of memory for %zu lookups", capacity);
	return request;
}

int request_add(struct xg_request *request, const struct bags *bags, enum gathering gathering)
{
	struct lookup *lookup = &request->lookups[request->count];
	int err;

	if (!bags->count) {
		free(bags->storage);
		return 0;
	}
	request->count++;
	lookup->bags = *bags;
	if (!bags->id_count || (!bags->weights && gathering == GATHER_IF_WEIGHTED))
		return 0;
	err = gather_init(&lookup->gather, bags);
	lookup->gathered = !err && (bags->weights || lookup->gather.distinct.count < bags->count);
	return lookup->gathered ? gather_plan(&lookup->gather, &lookup->bags) : err;
}

int request_prepare(const struct engine *engine, const struct xg_bags *lookups, size_t count,
		    struct xg_request **request)
{
	struct xg_request *made = request_new(count);
	int err = made ? 0 : -ENOMEM;

	for (size_t i = 0; i < count && !err; i++) {
		struct bags bags;

		err = bags_prepare(&bags, engine, lookups, i, count, BAGS_FORWARD);
		if (err)
			free(bags.storage);
		else
			err = request_add(made, &bags, GATHER_IF_WEIGHTED);
	}
	if (err)
		request_close(made);
	*request = err ? NULL : made;
	return err;
}

void request_close(struct xg_request *request)
{
	for (size_t i = 0; request && i < request->count; i++) {
		struct lookup *lookup = &request->lookups[i];

		if (lookup->gathered && request_done(request))
			gather_pool(&lookup->gather);
		if (lookup->gathered)
			free(lookup->gather.bags.storage);
		gather_free(&lookup->gather);
		free(lookup->bags.storage);
	}
	free(request);
}
