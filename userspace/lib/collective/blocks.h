/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * All-reduce, all-gather and broadcast as lookups, so that switches add and multiply the data. A
 * rank's buffer is the shard of a scratch table, in blocks of one vector: block i of rank r is row
 * i * N + r. Large buffers go a slab at a time.
 */
#ifndef XG_BLOCKS_H
#define XG_BLOCKS_H

#include "common/limits.h"
#include "operation.h"

#define BLOCK_BYTES (XG_VECTOR_WORDS * sizeof(uint64_t))
/* Bounds the scratch memory, and keeps the rows of XG_MAX_RANKS slabs within 32 bits. */
#define SLAB_BYTES (32UL << 20)
#define SLICES_IN_FLIGHT 3
#define BLOCK_TABLES 2

/* Where one rank's finished blocks go. */
struct block_part {
	char *data;
	size_t bytes;
	_Alignas(8) char last[BLOCK_BYTES]; /* takes a last block that isn't whole */
};

/* Requests for consecutive slices of a slab. */
struct stream {
	struct xg_request *requests[SLICES_IN_FLIGHT];
	size_t started;
	size_t finished;
};

struct block_move {
	struct operation op;
	/*
	 * The operation describes each slab in these fields. If there are terms, this rank first
	 * sums them over all ranks for its own part. Then it fetches the other ranks' parts.
	 */
	struct block_part *parts; /* by rank */
	struct iovec terms;
	enum xg_precision precision; /* of the terms */
	size_t first_own_block;	     /* among the terms */
	char *own_part;		     /* where other ranks read it, in whole blocks if it is a sum */
	step_fn *after_slab;

	struct xg_table *tables[BLOCK_TABLES]; /* of the terms and of the parts */
	bool tables_served;
	_Alignas(8) char last_rows[BLOCK_TABLES][BLOCK_BYTES];
	size_t slice_blocks;
	size_t slices;
	struct stream sums;
	struct stream copies;
	uint64_t summed_by_all; /* slices */
	uint64_t reported;
	bool reporting;
};

static inline size_t blocks_in(size_t bytes)
{
	return (bytes + BLOCK_BYTES - 1) / BLOCK_BYTES;
}

/* Returns -ENOMEM with the thread's text set. */
int block_move_init(struct block_move *move);
void block_move_free(struct block_move *move);

/* Moves one slab. When after_slab runs, no rank reads this one's buffers any more. */
void block_move_slab(struct block_move *move);

#endif
