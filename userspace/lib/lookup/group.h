/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Finding and gathering equal ids, in time proportional to their number. */
#ifndef XG_GROUP_H
#define XG_GROUP_H

#include <stddef.h>
#include <stdint.h>

struct distinct {
	size_t count;
	int64_t *ids;	 /* in the order of their first appearance */
	uint32_t *uses;	 /* of each of those */
	uint32_t *index; /* for each id given, its place in those */
};

/* Returns -ENOMEM, with the thread's text set. Call distinct_free() either way. */
int distinct_find(struct distinct *distinct, const int64_t *ids, size_t count);
void distinct_free(struct distinct *distinct);

/*
 * A stable counting sort. Sets groups + 1 offsets, and replaces each item's group with its place in
 * the sorted order.
 */
void group_places(uint32_t *group_of, size_t count, int64_t *offsets, size_t groups);

#endif
