/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Predicts the traffic of lookups. This header is all of the library's insides that a tool may use.
 */
#ifndef XG_MODEL_H
#define XG_MODEL_H

#include "common/fabric/fabric.h"
#include "common/files/bags.h"

enum setting {
	SETTING_PER_ROW,    /* each row travels on its own */
	SETTING_NO_SWITCH,  /* owners pool their rows */
	SETTING_HOST_CACHE, /* and each host has a cache as large as a switch's */
	SETTING_SWITCH,
	SETTING_COUNT,
};

struct traffic_totals {
	double busiest_link; /* bytes, one way */
	double all_links;
	uint64_t remote_rows;
	uint64_t cache_hits;
};

struct model_result {
	uint64_t ids;
	struct traffic_totals totals[SETTING_COUNT];
};

/* Reads all the bags, and deals them out to the fabric's hosts in batches. Host i is rank i. */
int model_replay(const struct fabric *fabric, uint32_t dim, size_t batch_size,
		 struct bag_reader *reader, struct model_result *result);

#endif
