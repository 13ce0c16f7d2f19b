// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>

#include "catalog.h"

void catalog_put(struct catalog *catalog, struct xg_table *table)
{
	catalog_drop(catalog, table->index);
	table->config = catalog->config;
	catalog->tables[table->index] = table;
}

void catalog_drop(struct catalog *catalog, uint32_t index)
{
	table_free(catalog->tables[index]);
	catalog->tables[index] = NULL;
}

void catalog_clear(struct catalog *catalog)
{
	for (uint32_t index = 0; index < XG_MAX_TABLES + SCRATCH_TABLES; index++)
		catalog_drop(catalog, index);
}

const struct xg_table *catalog_find(const struct catalog *catalog, const struct xg_section *section,
				    uint8_t pool)
{
	const struct xg_table *table = section->table < XG_MAX_TABLES + SCRATCH_TABLES
					       ? catalog->tables[section->table]
					       : NULL;

	return table && pool < POOL_COUNT && section->key == table->keys[pool] ? table : NULL;
}

int catalog_check(const struct catalog *catalog, const struct xg_table *table)
{
	if (!table || table->config != catalog->config)
		return error_set(-EINVAL, "the table is not one of this job's");
	return 0;
}
