/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Gathering a row: fetching it once, on its own, and adding it here to every bag that has it.
 * Weights need that for all rows, since a switch can't multiply. For some rows it also moves less.
 */
#ifndef XG_GATHER_H
#define XG_GATHER_H

#include "bags.h"
#include "group.h"

enum gathering {
	GATHER_NONE,
	GATHER_WHAT_PAYS, /* for sums and means */
	GATHER_ALL,
	GATHER_ROWS_ONLY, /* as GATHER_ALL, but nothing is pooled, so the bags need no output */
};

struct gather {
	struct bags asked;
	/* The two lookups that replace that one, if any row is gathered. */
	struct bags singles;
	struct bags rest; /* the bags without those rows, written to the same place */
	struct distinct distinct;
	uint32_t *places; /* for each distinct id: 0, or one more than its place in the singles */
};

/* Returns -ENOMEM with the thread's text set. Call gather_free() either way. */
int gather_plan(struct gather *gather, const struct bags *bags, enum gathering gathering);

/* The row that was fetched for the id at this position of the bags, or NULL. */
static inline const float *gather_row(const struct gather *gather, size_t position)
{
	uint32_t place = gather->places[gather->distinct.index[position]];

	return place ? gather->singles.out + (place - 1) * gather->singles.stride : NULL;
}

/* Adds the singles to the bags, once both lookups are done. */
void gather_pool(const struct gather *gather);
void gather_free(struct gather *gather);

#endif
