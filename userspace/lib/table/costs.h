/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What a lookup costs, for choosing its route and the rows that are worth caching. */
#ifndef XG_COSTS_H
#define XG_COSTS_H

#include "lib/model/cost.h"
#include "table.h"

struct cluster costs_cluster(const struct job_config *config);

/* Whether a table's sums should take the switched route. All ranks get the same answer. */
bool costs_prefer_switch(const struct job_config *config, const struct layout *layout,
			 const struct xg_table_opts *opts);

/* Whether an all-reduce, all-gather or broadcast should use the switch, on links of this rate. */
bool costs_prefer_switch_for_blocks(const struct job_config *config, uint64_t rate);

/*
 * What a rank saves by having a row itself for one use in a bag of this length, in 128ths of what
 * it costs to move the row on its own. It is 0 where the saving doesn't repay the bookkeeping.
 */
uint32_t costs_points_of_a_use(const struct xg_table *table, bool switched, double bag_length);

bool costs_keep_memos(const struct layout *layout);

#endif
