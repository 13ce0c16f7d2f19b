/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One rank's side of a backward pass on one table: gradient vectors, and the ids that each is for.
 */
#ifndef XG_GRADIENTS_H
#define XG_GRADIENTS_H

#include "common/bump_arena.h"
#include "lib/lookup/request.h"
#include "recall.h"

struct gradients {
	struct xg_table *table;
	struct bump_arena *arena;
	struct bags *lookups;
	size_t lookup_count;
	struct target *targets; /* each one's sum is its vector */
	size_t count;
	size_t id_count;
	struct recall recall; /* of the first targets */
};

/* Set the first two fields. On an error, these set the thread's text. */

/* Checks a caller's lookups. A maximum's gradient depends on its rows, so they join the request. */
int gradients_prepare(struct gradients *gradients, const struct catalog *catalog,
		      const struct xg_bags *lookups, size_t count, struct xg_request *maxima);
/* Makes the targets, once that request is done. */
int gradients_compute(struct gradients *gradients);
void gradients_free(struct gradients *gradients);

/* hot_rows.c. Gives each row that is touched often one vector of its own, where that saves bytes.
 */
int gradients_sum_for_hot_rows(struct gradients *gradients);

#endif
