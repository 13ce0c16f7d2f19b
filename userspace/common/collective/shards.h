/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Fills every rank's shard from a table's file. Neighbouring rows live on different ranks, and
 * small scattered reads are slow. So each rank reads whole blocks, and the ranks trade rows.
 */
#ifndef XG_SHARDS_H
#define XG_SHARDS_H

#include "common/files/array.h"
#include "xgather.h"

#define SHARDS_BLOCK_BYTES (4 << 20)

/* Some rows of a shard. */
struct span {
	uint64_t first;
	uint64_t count;
};

/* Those that are among `count` rows of the table, from row `first` on. */
struct span shard_span(const struct xg_shard *shard, uint64_t first, uint64_t count);

struct shards_load {
	struct xg_job *job;
	const struct array_file *file; /* which all ranks have opened and checked */
	const struct xg_shard *shards; /* by rank */
	void *cells;		       /* of this rank's */
	bool halves;		       /* the file and the shards have the same 16-bit type */
	/* If set, this writes a row of a shard, and is false if a value is too large for it. */
	bool (*narrow)(void *context, void *row, const float *values, uint32_t columns);
	/* If set, this is told before each block how many rows are done. An error stops the load.
	 */
	int (*progress)(void *context, uint64_t rows);
	void *context;
};

/* Collective. If any rank fails to read, all get -ECANCELED and its text. */
int shards_load(const struct shards_load *load);

#endif
