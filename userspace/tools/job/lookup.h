/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One rank's run of xgather lookup. */
#ifndef XG_LOOKUP_H
#define XG_LOOKUP_H

#include "common/files/array.h"
#include "common/files/sums.h"
#include "lookup_options.h"
#include "member.h"

/* A table with its bags and its output. */
struct lookup_table {
	struct array_file file;
	uint64_t version; /* for snapshot_check() */
	struct input bag_inputs[BAG_INPUTS];
	struct spool spool;
	struct sums sums;
};

struct lookup {
	struct member self;
	struct lookup_options options;
	struct fixed_layouts fixed;
	struct xg_plan *plan;

	/* These have an element for each table. */
	size_t count;
	struct lookup_table *tables;
	struct xg_table_opts *opts;
	struct output *outputs;
	struct xg_bags *lookups;

	uint64_t samples; /* of all ranks */
	double seconds;
	struct xg_acceleration acceleration; /* its size is 0 unless it is to be printed */
};

/* Collective: reads the inputs, creates the outputs, and plans, loads and creates the tables. */
enum outcome lookup_prepare(struct lookup *run);

/* Discards the outputs that were not committed. The shards may still be in use. */
void lookup_discard_outputs(struct lookup *run);
void lookup_free(struct lookup *run);

#endif
