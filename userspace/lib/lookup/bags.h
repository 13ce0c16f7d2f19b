/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A caller's bags, checked and in one form: 64-bit ids, with the padding taken out. */
#ifndef XG_BAGS_H
#define XG_BAGS_H

#include "lib/table/catalog.h"

struct bags {
	struct xg_table *table;
	enum xg_mode mode;
	size_t count;
	size_t id_count;
	const int64_t *offsets;
	const int64_t *ids;
	const float *weights;
	float *out;
	const float *gradient;
	size_t stride;
	/* In parts of sums: for each bag and segment, the lanes that were scaled so as to fit. */
	uint64_t *scaled_lanes;
	uint8_t request_flags; /* if not the table's */
	void *storage;	       /* for the user to free, if the arrays aren't the caller's */
};

static inline size_t bag_length(const struct bags *bags, size_t bag)
{
	return bags->offsets[bag + 1] - bags->offsets[bag];
}

static inline double bag_divisor(const struct bags *bags, size_t bag)
{
	return bags->mode == XG_MODE_MEAN ? (double)(bag_length(bags, bag) ?: 1) : 1;
}

static inline uint64_t *bag_scaled_lanes(const struct bags *bags, size_t bag, uint32_t segment)
{
	return bags->scaled_lanes ? &bags->scaled_lanes[bag * bags->table->segments + segment]
				  : NULL;
}

enum bags_pass {
	BAGS_FORWARD,
	BAGS_BACKWARD,
};

/* Takes one of an array of `count` lookups. On an error, the thread's text is set. */
int bags_prepare(struct bags *bags, const struct catalog *catalog, const struct xg_bags *lookups,
		 size_t index, size_t count, enum bags_pass pass);

/* Writable arrays in bags->storage, for its count and id_count. */
struct bag_arrays {
	int64_t *offsets;
	int64_t *ids;
	float *weights;
};

int bags_allocate(struct bags *bags, struct bag_arrays *arrays, bool weighted);

/* Moves the bags to storage of their own, in which each one's ids are in the order of their owners.
 */
int bags_sort_by_owner(struct bags *bags);

/* The index of the first id that isn't a row of the table, or count. */
size_t ids_first_outside(const int64_t *ids, size_t count, uint64_t rows);

#endif
