/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the benchmark's programs share, so that all contenders do the same work. */
#ifndef XG_DRIVER_H
#define XG_DRIVER_H

#include "common/files/shard.h"
#include "common/files/spool.h"

#define BATCH_SIZE 128
/* SGD is stable with it while a row occurs under 8,192 times in a step. train.py has it too. */
#define LEARNING_RATE 0x1p-12f

/* Exits with the error's text if result is negative. The launcher ends the other ranks. */
int check(int result);
void *allocate(size_t count, size_t size);

void load_shard(struct shard *shard, const char *path, unsigned int rank, unsigned int ranks);

/* One way to look up and train a shard. All three calls are collective. */
struct contender {
	const char *name;
	struct shard *shard;
	void *context;
	void (*barrier)(void *context);
	void (*forward)(void *context, const struct batch *batch, float *sums);
	void (*backward)(void *context, const struct batch *batch, const float *gradient);
};

/*
 * Times one pass over a file of bags, with the file handling and the timed region of xgather
 * lookup. The sums go to OUT, and the seconds that each call took to OUT.RANK, as doubles.
 */
void look_up(const struct contender *contender, const char *bags_path, size_t batch_size,
	     const char *out);

/* Times one pass over a file of bags, and leaves the shard's floats in the file OUT.RANK. */
void train(const struct contender *contender, const char *bags_path, const char *out);

#endif
