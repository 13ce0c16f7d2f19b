/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One rank's rows of a .npy table, as row-major float32: every ranks'th row, starting at rank. */
#ifndef XG_SHARD_H
#define XG_SHARD_H

#include "npy.h"

struct shard {
	uint64_t table_rows;
	uint32_t dim;
	uint64_t rows;
	uint64_t loaded; /* rows */
	float *values;

	struct npy file;
	unsigned int rank;
	unsigned int ranks;
	void *window;
};

int shard_open(struct shard *shard, const char *path, unsigned int rank, unsigned int ranks);

/* Loads some more rows. Returns 1 while others remain, then 0. */
int shard_load_more(struct shard *shard);

/* Whether a file holds a table. */
int shard_check_shape(const struct npy *file);

/* Reads a whole shard of a file that is open and checked, into the caller's memory. */
int shard_read(const struct npy *file, unsigned int rank, unsigned int ranks, float *values);

/* Safe on a zeroed struct, and needed after a failed open. */
void shard_free(struct shard *shard);

#endif
