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
	void *storage; /* for the user to free, if the arrays aren't the caller's */
};

static inline size_t bag_length(const struct bags *bags, size_t bag)
{
	return bags->offsets[bag + 1] - bags->offsets[bag];
}

enum bags_pass {
	BAGS_FORWARD,
	BAGS_BACKWARD,
};

/* Takes one of an array of `count` lookups. On an error, the thread's text is set. */
int bags_prepare(struct bags *bags, const struct catalog *catalog, const struct xg_bags *lookups,
		 size_t index, size_t count, enum bags_pass pass);

/* `where` starts the text of an error. */
int bags_check_offsets(const struct xg_bags *given, const char *where);

/* Writable arrays in bags->storage, for its count and id_count. */
struct bag_arrays {
	int64_t *offsets;
	int64_t *ids;
	float *weights;
};

int bags_allocate(struct bags *bags, struct bag_arrays *arrays, bool weighted);

/* The index of the first id that isn't a row of the table, or count. */
size_t ids_first_outside(const int64_t *ids, size_t count, uint64_t rows);
/* Checks rows that a caller wants to write. On an error, the thread's text is set. */
int rows_check(const struct xg_table *table, const int64_t *ids, const float *values, size_t count);

#endif
