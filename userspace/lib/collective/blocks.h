/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * All-reduce, all-gather and broadcast as lookups. A rank's buffer is the shard of a scratch table,
 * in blocks of one vector: block i of rank r is row i * N + r.
 */
#ifndef XG_BLOCKS_H
#define XG_BLOCKS_H

#include "lib/api/job.h"

#define BLOCK_BYTES (XG_VECTOR_WORDS * sizeof(uint64_t))

/* Where one rank's blocks go. */
struct part {
	char *data;
	size_t bytes;
	_Alignas(8) char last[BLOCK_BYTES]; /* takes a last block that isn't whole */
};

struct block_plan {
	/* If set, this rank first sums its share of these blocks over all ranks, into `share`. */
	struct xg_table *terms;
	size_t share_first;
	size_t share_blocks;
	char *share;
	/* The switches' caches multiply these, which every rank fetches from every other. */
	struct xg_table *results;
	struct part *parts; /* by rank */
};

static inline size_t blocks_in(size_t bytes)
{
	return (bytes + BLOCK_BYTES - 1) / BLOCK_BYTES;
}

/* Collective. Returns when this rank has all parts but its own; others may still be fetching. */
int blocks_move(struct xg_job *job, const struct block_plan *plan);

#endif
