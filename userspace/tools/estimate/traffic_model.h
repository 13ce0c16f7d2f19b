/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Counts the bytes that lookups would put on each link of a fabric that loses nothing. */
#ifndef XG_TRAFFIC_MODEL_H
#define XG_TRAFFIC_MODEL_H

#include "common/fabric/routes.h"
#include "common/files/bags.h"

enum setting {
	SETTING_PER_ROW,    /* each row travels on its own */
	SETTING_NO_SWITCH,  /* owners pool their rows */
	SETTING_HOST_CACHE, /* and each host has a cache as large as a switch's */
	SETTING_SWITCH,
	SETTING_COUNT,
};

struct traffic_model;

struct traffic_totals {
	double busiest_link; /* bytes, one way */
	double all_links;
	uint64_t remote_rows;
	uint64_t cache_hits;
};

/* Host i is rank i. Returns NULL when out of memory. The fabric and routes must outlive it. */
struct traffic_model *traffic_model_new(const struct fabric *fabric, const struct routes *routes,
					uint32_t dim, enum setting setting);
void traffic_model_free(struct traffic_model *model);

uint64_t traffic_model_most_rows(uint32_t dim);

int traffic_model_look_up(struct traffic_model *model, int rank, const struct bag_list *batch);
struct traffic_totals traffic_model_totals(const struct traffic_model *model);

#endif
