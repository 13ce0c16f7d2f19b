/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Finding and gathering equal ids, in time proportional to their number. */
#ifndef XG_GROUP_H
#define XG_GROUP_H

#include <stdint.h>

#include "common/bump_arena.h"

struct distinct {
	size_t count;
	int64_t *ids;	 /* in the order of their first appearance */
	uint32_t *index; /* for each id given, its place in those */
};

/* The ids are below `rows`. Returns false if there is no memory. */
bool distinct_find(struct distinct *distinct, struct bump_arena *arena, const int64_t *ids,
		   size_t count, uint64_t rows);

/*
 * A stable counting sort. Sets groups + 1 offsets, and replaces each item's group with its place in
 * the sorted order.
 */
void group_places(uint32_t *group_of, size_t count, int64_t *offsets, size_t groups);

#endif
