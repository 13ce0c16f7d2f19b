/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The other way to look up bags: fetch each distinct row once, and pool them here. Weights need it,
 * since a switch can't multiply, and it moves less when there are fewer such rows than bags.
 */
#ifndef XG_GATHER_H
#define XG_GATHER_H

#include "bags.h"
#include "group.h"

struct gather {
	struct bags bags; /* as they were asked for */
	struct distinct distinct;
	float *rows;
};

/* These return -ENOMEM with the thread's text set. Call gather_free() either way. */
int gather_init(struct gather *gather, const struct bags *bags);
/* Describes the lookup that fetches the rows. In XG_MODE_MAX they arrive exact. */
int gather_plan(struct gather *gather, struct bags *fetch);

/* The row that was fetched for the id at this position of the bags. */
static inline const float *gather_row(const struct gather *gather, size_t position)
{
	return gather->rows + (size_t)gather->distinct.index[position] * gather->bags.table->dim;
}

/* Writes the bags' sums. */
void gather_pool(const struct gather *gather);
void gather_free(struct gather *gather);

#endif
