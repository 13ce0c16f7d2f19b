/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One rank's side of a backward pass: a matrix of gradients, and which of its rows each id gets. */
#ifndef XG_GRADIENTS_H
#define XG_GRADIENTS_H

#include "lib/lookup/request.h"

struct gradients {
	struct bags *lookups;
	size_t lookup_count;
	float *matrix;
	size_t rows;
	size_t room; /* for rows */
	int64_t *ids;
	uint32_t *row_of; /* for each id */
	size_t id_count;
};

/* On an error, these set the thread's text. Call gradients_free() either way. */

/*
 * Checks a caller's lookups. A maximum's gradient depends on the rows, so this makes a request for
 * those, or else sets it to NULL. The caller frees it, also on an error.
 */
int gradients_prepare(struct gradients *gradients, const struct catalog *catalog,
		      const struct xg_table *table, const struct xg_bags *lookups, size_t count,
		      struct xg_request **maxima);
/* Fills the matrix, once that request is done. */
int gradients_compute(struct gradients *gradients, const struct xg_table *table,
		      const struct xg_request *maxima);
void gradients_free(struct gradients *gradients);

#endif
