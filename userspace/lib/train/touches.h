/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* An owner's side of a backward pass on one table: which gradients have come for each of its rows.
 */
#ifndef XG_TOUCHES_H
#define XG_TOUCHES_H

#include "group.h"
#include "lib/lookup/request.h"
#include "optimiser.h"
#include "parcels.h"

struct touches {
	struct distinct rows; /* of the shard */
	int64_t *offsets;     /* by row */
	/* Row after row. Each is a row of the scratch table, or the address of a vector in a
	 * parcel. */
	int64_t *sources;
	float *sums; /* by row, if they are looked up in the scratch table */
};

/* These return false if there is no memory. */
bool touches_group(struct touches *touches, const struct consignment *consignment,
		   struct bump_arena *arena);
bool touches_request_sums(struct touches *touches, struct xg_table *scratch,
			  struct bump_arena *arena, struct xg_request *request);
/* `scales` are those of the gradients, at fixed precision. */
bool touches_apply(const struct touches *touches, struct xg_table *table,
		   const struct xg_optimiser *optimiser, const struct scales *scales,
		   struct bump_arena *arena);

#endif
