/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A .npy file of a float32 row per bag, of which each rank writes its own batches. */
#ifndef XG_SUMS_H
#define XG_SUMS_H

#include "output.h"
#include "spool.h"

#define SUMS_WINDOW (8 << 20)

struct sums {
	struct output *output;

	struct deal deal;
	size_t dim;
	float *window;
	size_t capacity; /* rows */
	size_t buffered; /* rows */
	uint64_t batches_written;
};

/*
 * Set the output, and name it, first. Rank 0 creates the file, so its call must return before the
 * others make theirs.
 */
int sums_open(struct sums *sums, const struct spool *spool, uint64_t bags, size_t dim);

/* Returns room for the sums of this rank's next batch. Fill it before the next call. */
float *sums_next(struct sums *sums, size_t count);

/* Writes the rest. When every rank has, one calls output_commit(). */
int sums_close(struct sums *sums);

void sums_free(struct sums *sums);

#endif
