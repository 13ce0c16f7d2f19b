/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Decides where each id of a batch gets its row, for one table: from this rank's own memory, alone
 * from its owners, or in a sum that they make. It uses no MPI, so the planner can count with it.
 */
#ifndef XG_BENCH_ROUTER_H
#define XG_BENCH_ROUTER_H

#include <stdbool.h>

#include "cache.h"

#define NO_GROUP UINT32_MAX
/* A request is a list of rows of one group, each shifted past this bit, which ends a vector. */
#define ENDS_VECTOR 1

struct scheme {
	uint64_t groups; /* row r is row r / groups of group r % groups */
	/*
	 * A row that has had this many uses is fetched alone, and added by the requester. Owners
	 * sum the others. So 1 is "distinct rows", and 0, which means never, is "row-wise sums".
	 */
	uint64_t alone_from;
	uint64_t cache_lines;
};

/* One of the vectors that a group sends back. */
struct answer {
	uint32_t group;
	uint32_t index;
};

struct router {
	struct scheme scheme;
	uint64_t reciprocal; /* of groups */
	unsigned int id_bits;
	size_t dim;
	/* The group whose whole rows this rank holds, if any. */
	uint32_t own_group;
	float *own_rows;
	struct cache cache;
	float *lines;

	/* What route() makes. Each bag's terms end where the next one's start. */
	struct request {
		uint32_t *words;
		uint32_t word_count;
		uint32_t vectors;
		uint32_t last_bag;
	} requests[MAX_RANKS];
	size_t bag_count;
	float **local_terms;
	uint32_t *local_ends;
	struct answer *remote_terms;
	uint32_t *remote_ends;
	/* Answers to copy into the cache, in this order, once the batch's sums are made. */
	struct fill {
		struct answer answer;
		float *line;
	} *fills;
	size_t fill_count;

	/* The batch's distinct rows, a hash table of them, and which of them each id is. */
	struct distinct_row *distinct;
	uint32_t *slots;
	uint32_t *places;
};

void router_create(struct router *router, const struct inputs *inputs, size_t table,
		   const struct scheme *scheme);
void router_destroy(struct router *router);
void route(struct router *router, const struct bags *bags);

#endif
