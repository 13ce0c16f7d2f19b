/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Seeded synthetic lookups. Each value is a function of its position, so none need be stored. */
#ifndef XG_WORKLOAD_H
#define XG_WORKLOAD_H

#include <stdint.h>

#include "common/meta_reuse.h"

enum workload_ids {
	WORKLOAD_IDS_META,
	WORKLOAD_IDS_UNIFORM,
};

struct workload {
	uint64_t seed;
	uint64_t rows;
	uint64_t bags;
	uint64_t mean_length;
	enum workload_ids ids;

	/* Set by workload_plan(). */
	uint64_t id_count;
	struct {
		uint64_t first_id;
		uint64_t first_row;
	} classes[META_CLASSES];
};

void workload_plan(struct workload *workload);

/* Geometrically distributed, and at least 1. */
uint64_t workload_length(const struct workload *workload, uint64_t bag);

/* Positions count through all bags, up to id_count. */
uint64_t workload_id(const struct workload *workload, uint64_t position);

/* A cell of the table, uniform from -1 to 1. */
float workload_value(const struct workload *workload, uint64_t cell);

#endif
