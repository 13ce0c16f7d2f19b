/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Where the peer keeps each table, as planner.py chose. */
#ifndef XG_BENCH_LAYOUT_H
#define XG_BENCH_LAYOUT_H

#include <sys/uio.h>

#include "router.h"

/* A table is cut into groups of rows, and each group into slices of columns. */
struct table {
	struct router router;
	size_t slices; /* 0 if every rank has a copy */
	size_t width;  /* of a slice */
	/* Of each piece, group by group: its owner, and where its answers to this rank lie. */
	unsigned int owners[MAX_RANKS];
	float *answers[MAX_RANKS];
	float *cells;			/* this rank's piece, or its copy */
	struct iovec packed[MAX_RANKS]; /* the request to each group, once it is packed */
};

struct layout {
	struct table *tables;
	/* The ranks of this rank's replica of all the tables. */
	unsigned int first_peer;
	unsigned int peers;
	size_t table_count;
	/* For each rank, its pieces in the order of the tables. It has at most one of each. */
	struct holding {
		struct table *table;
		unsigned int piece;
	} holdings[MAX_RANKS][MAX_TABLES];
	size_t holding_counts[MAX_RANKS];
	/* The copied tables lie side by side, so that one all-reduce steps them all. */
	float *copies;
	size_t copied_floats;
};

/*
 * A plan has the number of replicas, and then these for each table: groups, alone_from,
 * cache_lines, slices, and the owner of each piece within a replica. Makes the tables, with this
 * rank's cells.
 */
void layout_create(struct layout *layout, const struct inputs *inputs, const char *plan);
void layout_destroy(struct layout *layout);

#endif
