// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <assert.h>

#include "catalog.h"

int catalog_free_index(const struct catalog *catalog)
{
	for (int index = 0; index < XG_MAX_TABLES; index++)
		if (!catalog->tables[index])
			return index;
	return -1;
}

uint64_t catalog_cache_bytes(const struct catalog *catalog, uint64_t more)
{
	const struct job_config *config = catalog->config;
	uint64_t allowed = config->host_cache_bytes == EVEN_SHARE
				   ? (catalog->bytes + more) / config->size
				   : config->host_cache_bytes;

	return allowed - min(allowed, catalog->copied_bytes);
}

/* With a sign of -1, takes the table out of the totals again. */
static void count_table(struct catalog *catalog, const struct xg_table *table, int sign)
{
	if (table->index >= FIRST_SCRATCH)
		return;
	catalog->bytes += sign * table_bytes(table);
	catalog->copied_bytes +=
		sign * layout_copy_bytes(table_bytes(table), table->layout.copied,
					 table->layout.replicas, catalog->config->size);
	catalog->budget.limit = catalog_cache_bytes(catalog, 0);
}

void catalog_put(struct catalog *catalog, struct xg_table *table)
{
	assert(!catalog->tables[table->index]);
	catalog->tables[table->index] = table;
	catalog->scratch_end = max(catalog->scratch_end, table->index + 1U);
	count_table(catalog, table, 1);
}

void catalog_drop(struct catalog *catalog, uint32_t index)
{
	struct xg_table *table = catalog->tables[index];

	if (!table)
		return;
	if (table->closed)
		SLIST_REMOVE(&catalog->closed, table, xg_table, closed_link);
	count_table(catalog, table, -1);
	table_free(table);
	catalog->tables[index] = NULL;
}

void catalog_drop_scratch(struct catalog *catalog)
{
	while (catalog->scratch_end > FIRST_SCRATCH)
		catalog_drop(catalog, --catalog->scratch_end);
}

void catalog_clear(struct catalog *catalog)
{
	for (uint32_t index = 0; index < CATALOG_SIZE; index++)
		catalog_drop(catalog, index);
}

void catalog_close(struct catalog *catalog, struct xg_table *table)
{
	assert(!table->closed);
	table->closed = true;
	SLIST_INSERT_HEAD(&catalog->closed, table, closed_link);
}

bool catalog_drained(const struct catalog *catalog)
{
	const struct xg_table *table;

	SLIST_FOREACH(table, &catalog->closed, closed_link)
		if (table->open_lookups)
			return false;
	return true;
}

void catalog_reopen(struct catalog *catalog)
{
	struct xg_table *table;

	SLIST_FOREACH(table, &catalog->closed, closed_link)
		table->closed = false;
	SLIST_INIT(&catalog->closed);
}

int catalog_check(const struct catalog *catalog, const struct xg_table *table)
{
	if (!table || table->config != catalog->config)
		return error_set(-EINVAL, "the table is not one of this job's");
	return 0;
}

/* Tables that are not copied can expect shares of the budget in proportion to their sizes. */
static uint64_t share_of(const struct catalog *catalog, const struct xg_table *table)
{
	double part =
		(double)table_bytes(table) / (double)max(catalog->bytes - catalog->copied_bytes, 1);

	return (uint64_t)((double)catalog->budget.limit * part) / catalog->config->channels;
}

struct row_cache *catalog_cache(struct catalog *catalog, struct xg_table *table, int channel)
{
	struct row_cache **cache = &table->caches[channel];

	if (!*cache)
		*cache = row_cache_new(&catalog->budget, table->layout.rows, table_dim(table),
				       share_of(catalog, table));
	if (*cache)
		row_cache_follow(*cache, table->version);
	return *cache;
}
