/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The tables that a rank serves. Changing it takes the locks of all the channels. */
#ifndef XG_CATALOG_H
#define XG_CATALOG_H

#include "row_cache.h"
#include "table.h"

/* A collective call may add as many scratch tables again, numbered from here. */
#define FIRST_SCRATCH XG_MAX_TABLES
#define CATALOG_SIZE (2 * XG_MAX_TABLES)

struct catalog {
	const struct job_config *config;
	struct xg_table *tables[CATALOG_SIZE];
	uint32_t scratch_end; /* no scratch table has this index or a higher one */
	SLIST_HEAD(, xg_table) closed;
	uint32_t publication; /* the number of the latest that this rank has applied */
	int publisher;	      /* of that one */

	uint64_t bytes;	       /* of all the tables but the scratch ones */
	uint64_t copied_bytes; /* of those that every rank has whole */
	struct cache_budget budget;
};

/* The lowest index that a new table can take, or -1. */
int catalog_free_index(const struct catalog *catalog);
/* Takes ownership. */
void catalog_put(struct catalog *catalog, struct xg_table *table);
void catalog_drop(struct catalog *catalog, uint32_t index);
void catalog_drop_scratch(struct catalog *catalog);
void catalog_clear(struct catalog *catalog);

void catalog_close(struct catalog *catalog, struct xg_table *table);
/* Whether every closed table is free of lookups. */
bool catalog_drained(const struct catalog *catalog);
void catalog_reopen(struct catalog *catalog);

/* The table that a frame names, or NULL. */
static inline const struct xg_table *catalog_find(const struct catalog *catalog, uint32_t index)
{
	return index < CATALOG_SIZE ? catalog->tables[index] : NULL;
}

/* What this rank could spend on further copies and on cached rows, with so many more bytes of
 * tables. */
uint64_t catalog_cache_bytes(const struct catalog *catalog, uint64_t more);

/* Returns -EINVAL unless a caller's table is one of these. */
int catalog_check(const struct catalog *catalog, const struct xg_table *table);

/* A channel's cache of the table, up to date. It is NULL if the table has none. */
struct row_cache *catalog_cache(struct catalog *catalog, struct xg_table *table, int channel);

#endif
