/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Lays a set of tables out over a job's ranks. It needs no job, so that estimates can use it too.
 */
#ifndef XG_PLANNER_H
#define XG_PLANNER_H

#include <stdio.h>

#include "lib/model/cost.h"

struct plan_request {
	struct scenario scenario;
	const struct table_model *tables;
	const struct xg_table_opts *opts; /* of the same tables; a layout here is kept */
	uint64_t memory_bytes;		  /* for a rank's shards and copies; 0 for the default */
	uint64_t cache_bytes;		  /* for a rank's copies and cached rows */
	bool no_row_cache;		  /* those bytes only serve for copies on every rank */
};

struct planned_table {
	double bag_length;
	struct shape shape;
	struct xg_layout layout; /* the same, with its owners */
	struct cost cost;
};

/* It is one block, which can be copied to another rank, apart from its pointers. */
struct xg_plan {
	uint32_t table_count;
	uint32_t ranks;
	struct load busiest; /* for each sample of a rank */
	struct times times;
	double switch_cpu;     /* nanoseconds for a sample */
	uint64_t most_bytes;   /* of shards and copies on any rank */
	uint64_t copied_bytes; /* of those, in copies and further replicas */
	char *text;
	struct planned_table tables[]; /* and then each one's owners, with room for all the ranks */
};

static inline int *plan_owners(struct xg_plan *plan, size_t table)
{
	return (int *)(plan->tables + plan->table_count) + table * plan->ranks;
}

static inline size_t plan_bytes(uint32_t table_count, uint32_t ranks)
{
	return sizeof(struct xg_plan) +
	       table_count * (sizeof(struct planned_table) + ranks * sizeof(int));
}

/* These return NULL with the thread's text set. Free a plan with xg_plan_free(). */
struct xg_plan *plan_new(uint32_t table_count, uint32_t ranks);
struct xg_plan *planner_plan(const struct plan_request *request);

/* Of a table as it is stored. */
uint64_t planner_table_bytes(const struct table_model *table);

/* plan_text.c */
struct size_text {
	char text[16];
};

struct size_text size_text(double bytes);
/* Sets the plan's text. */
int plan_describe(struct xg_plan *plan, const struct table_model *tables);

#endif
