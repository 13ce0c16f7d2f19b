/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A rank's batches, parsed and checked ahead of the lookups. Batch b belongs to rank b % ranks.
 * What does not fit a fixed window waits in an unnamed file in $TMPDIR, or else /var/tmp.
 */
#ifndef XG_SPOOL_H
#define XG_SPOOL_H

#include "bags.h"

#define SPOOL_WINDOW (4 << 20)

/* How the bags are divided among the ranks. */
struct deal {
	size_t batch_size;
	unsigned int rank;
	unsigned int ranks;
	unsigned int tables; /* whose bags are dealt alike, and which share the windows */
};

struct batch {
	size_t count;
	const int64_t *offsets; /* count + 1 */
	const int64_t *ids;
};

struct spool {
	struct deal deal;
	uint64_t own_bags;
	uint64_t own_ids;

	struct bag_list parsed;
	struct words window; /* batches, each as its count, its offsets and its ids */
	size_t cursor;
	const char *path; /* of the file's directory, or NULL while there is no file */
	int fd;		  /* windows, each after its length */
	uint64_t written;
	uint64_t read;
};

/* Reads a batch for every rank and keeps this one's. Returns 1 while bags may remain, then 0. */
int spool_fill(struct spool *spool, struct bag_reader *reader);

/* After filling: the next batch, valid until the next call. It is empty once there are no more. */
int spool_next(struct spool *spool, struct batch *batch);

void spool_free(struct spool *spool);

/* How many batches the busiest rank has. */
static inline uint64_t deal_rounds(const struct deal *deal, uint64_t bags)
{
	return howmany(bags, deal->batch_size * deal->ranks);
}

#endif
