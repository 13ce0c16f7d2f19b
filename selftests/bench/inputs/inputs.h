/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A workload as every contender gets it: facts about the tables, and each rank's bags for each
 * step. workloads.py writes the file. Cells and gradients are computed from their positions, so no
 * table is ever stored. Every function here exits if it fails.
 */
#ifndef XG_BENCH_INPUTS_H
#define XG_BENCH_INPUTS_H

#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>

#define MAX_RANKS 256
#define MAX_TABLES 256
#define LEARNING_RATE 0x1p-7f

struct table_facts {
	uint64_t rows;
	uint64_t most_ids; /* in any one batch */
	double mean_length;
};

struct inputs {
	uint64_t ranks;
	uint64_t table_count;
	uint64_t dim;
	uint64_t batch;	      /* the most samples that a rank has in a step */
	uint64_t warm_steps;  /* these come first, and are not timed */
	uint64_t timed_steps; /* training has one step more, which reads back every changed row */
	uint64_t training;
	uint64_t cache_bytes; /* for a rank's cached rows and copied tables together */
	uint64_t mode;	      /* an enum xg_mode */
	uint64_t weighted;
	uint64_t precision; /* an enum xg_precision */
	double unit;	    /* the relative error that each addition may make */
	double grain;	    /* and the absolute one */
	struct table_facts tables[];
};

/* One table's bags in one rank's batch: a bag for each sample. */
struct bags {
	size_t count;
	size_t first_sample; /* in the whole workload */
	const int32_t *offsets;
	const int32_t *ids;
};

/* Zeroed memory on huge pages, of which only the parts that are touched cost anything. */
void *reserve(size_t count, size_t size);
/* Takes the page faults of some memory now, before the clock starts. */
void *touch(void *data, size_t bytes);
void release(void *data);

const struct inputs *inputs_open(const char *path);
size_t inputs_steps(const struct inputs *inputs);
struct bags inputs_bags(const struct inputs *inputs, size_t step, size_t rank, size_t table);

/* A rectangle of a table: every row_step'th row from first_row on, and some of the columns. */
struct piece {
	uint64_t table;
	uint64_t first_row;
	uint64_t row_step;
	uint64_t rows;
	uint64_t first_column;
	uint64_t columns;
};

void fill_cells(const struct inputs *inputs, const struct piece *piece, float *cells);

/* The gradient of a rank's sums, which is the same in every step. Sums lie sample by sample. */
void fill_gradient(const struct inputs *inputs, size_t rank, float *gradient);

static inline float weight_at(size_t place_in_bag)
{
	return 1 + place_in_bag / 16.0f;
}

#endif
