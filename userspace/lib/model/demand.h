/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What is asked of a table: how long its bags are, and how often its rows come up again. */
#ifndef XG_DEMAND_H
#define XG_DEMAND_H

#include <stdbool.h>
#include <stdint.h>

#define DEMAND_CLASSES 64

struct demand {
	double bags; /* of all ranks, in a run that starts with empty caches */
	double mean_length;
	double length_variance;
	/* Rows that are used about equally often in the run. The least used come first. */
	struct row_class {
		double rows;
		double uses; /* of each */
	} classes[DEMAND_CLASSES];
};

/* Bags of one length, with Meta's skew. A length or a count of 0 stands for a usual one. */
void demand_assume(struct demand *demand, uint64_t rows, double bag_length, uint64_t bags);

/* Adds a row that the run uses so many times. */
void demand_add_row(struct demand *demand, uint64_t uses);

/* The chance that a bag has any id of a kind that makes up this share of all ids. */
double demand_chance_of_any(const struct demand *demand, double share);

/*
 * The share of all ids that falls to the busiest of some row groups, once the most used rows have
 * been taken out, up to a share of `cached`.
 */
double demand_busiest_share(const struct demand *demand, uint32_t row_groups, double cached);

struct cache_terms {
	double part; /* of the run's bags that the cache sees before it is emptied */
	double lines;
	uint32_t uses_to_fill;
	bool sees_ahead; /* it counts all the uses before it serves any */
};

/* Each is a share of the ids that a cache sees. */
struct cache_effect {
	double served; /* which includes the use that brings a row in */
	double fills;
};

/* For a cache that keeps the most used rows. */
struct cache_effect demand_cache_effect(const struct demand *demand, struct cache_terms terms);

#endif
