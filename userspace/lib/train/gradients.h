/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One rank's side of a backward pass: a matrix of gradients, and which of its rows each id gets. */
#ifndef XG_GRADIENTS_H
#define XG_GRADIENTS_H

#include "lib/api/job.h"

struct gradients {
	float *matrix;
	size_t rows;
	size_t room; /* for rows */
	int64_t *ids;
	uint32_t *row_of; /* for each id */
	size_t id_count;
};

/* On an error, the thread's text is set. Call gradients_free() either way. */
int gradients_collect(struct gradients *gradients, struct xg_job *job, const struct xg_table *table,
		      const struct xg_bags *lookups, size_t count);
void gradients_free(struct gradients *gradients);

#endif
