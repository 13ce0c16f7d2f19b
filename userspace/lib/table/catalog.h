/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The tables that a rank serves. */
#ifndef XG_CATALOG_H
#define XG_CATALOG_H

#include "lib/net/channel.h"
#include "table.h"

#define SCRATCH_TABLES 2 /* which a collective call may use, numbered after the others */

struct catalog {
	const struct job_config *config;
	uint32_t count; /* without the scratch ones */
	struct xg_table *tables[XG_MAX_TABLES + SCRATCH_TABLES];
};

/* Rows of a table that live on a rank. */
static inline uint64_t shard_rows(uint64_t rows, int rank, int size)
{
	return rows / size + ((uint64_t)rank < rows % size);
}

/* Takes ownership, and frees any table that had the same index. */
void catalog_put(struct catalog *catalog, struct xg_table *table);
void catalog_drop(struct catalog *catalog, uint32_t index);
void catalog_clear(struct catalog *catalog);

/* The table that a request names, if its key is that of the current version. */
const struct xg_table *catalog_find(const struct catalog *catalog, const struct xg_section *section,
				    uint8_t pool);
/* Returns -EINVAL unless a caller's table is one of these. */
int catalog_check(const struct catalog *catalog, const struct xg_table *table);

#endif
