/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* An owner's side of a backward pass on one table: which gradients have come for each of its rows.
 */
#ifndef XG_TOUCHES_H
#define XG_TOUCHES_H

#include "group.h"
#include "lib/lookup/request.h"
#include "parcels.h"

struct touches {
	size_t count;
	struct distinct rows; /* of the shard */
	uint32_t lanes;
	float *sums; /* by row */
};

/* These two return false if there is no memory. */

/* Adds up the vectors in the parcels. `scales` are those of the gradients, at fixed precision. */
bool touches_sum(struct touches *touches, const struct consignment *consignment,
		 const struct scales *scales, struct bump_arena *arena);
/* For parcels with only the vectors' numbers. The sums are there once the request is done. */
bool touches_request_sums(struct touches *touches, const struct consignment *consignment,
			  struct xg_table *scratch, struct bump_arena *arena,
			  struct xg_request *request);

#endif
