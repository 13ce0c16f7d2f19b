/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The maps that a switch inherits from the one that it replaces. A table that is laid out and
 * divided as before is shared, so that both programs work on it during the swap. Any other is built
 * afresh, and takes a copy of what still applies.
 */
#ifndef XG_TABLES_H
#define XG_TABLES_H

#include "switch.h"

enum table_map {
	MAP_MEMBERS,
	MAP_REQUESTERS,
	MAP_ENTRIES,
	MAP_PAGES,
	MAP_SETS,
	MAP_SKETCHES,
	MAP_LINES,
	MAP_COUNTERS,
	MAP_PORT_COUNTERS,
	MAP_COUNT
};

enum table {
	TABLE_SUMS,
	TABLE_CACHE,
	TABLE_COUNTERS,
	TABLE_PORT_COUNTERS,
	TABLE_COUNT
};

/* What a set of maps holds. It is pinned with them. */
struct manifest {
	uint64_t layout[TABLE_COUNT];	  /* hashes of the value types */
	uint64_t allocation[TABLE_COUNT]; /* hashes of which job or port owns each element */
	char job_names[XG_MAX_JOBS][FABRIC_NAME_SIZE];
	char port_names[XG_MAX_PORTS][IF_NAMESIZE];
	struct {
		uint32_t first_set;
		uint32_t set_count;
	} caches[XG_MAX_JOBS];
};

struct tables {
	struct manifest manifest;
	int maps[MAP_COUNT]; /* descriptors, or -1 */
};

extern const char *const table_map_names[MAP_COUNT];

/* The descriptors stay the switch's own. */
void tables_of(const struct xdp_switch *sw, struct tables *tables);

/* Steps of loading a switch, before and after the kernel has it. They return a negative errno. */
int tables_share(struct xdp_switch *sw, const struct tables *old);
int tables_copy(const struct xdp_switch *sw, const struct tables *old);

/* rehash.c: moves the valid rows of an old job's cache into a job's new one. */
int rehash_rows(const struct tables *old, int old_job, const struct tables *new,
		const struct xg_job_config *job);

#endif
