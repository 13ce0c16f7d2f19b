// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "costs.h"

#include "row_cache.h"

struct cluster costs_cluster(const struct job_config *config)
{
	return (struct cluster){ .ranks = config->size,
				 .channels = config->channels,
				 .mtu = config->mtu,
				 .rate = config->fabric.rate,
				 .switch_cores = config->fabric.switch_cores,
				 .switch_lines = config->fabric.switch_lines,
				 .rank_cores = config->cores };
}

static struct shape shape_of(const struct layout *layout, bool switched)
{
	return (struct shape){ .switched = switched,
			       .row_groups = layout->row_groups,
			       .column_groups = layout->column_groups,
			       .replicas = layout->replicas };
}

bool costs_keep_memos(const struct layout *layout)
{
	return shape_keeps_memos(shape_of(layout, false));
}

/* The ranks' own caches may differ, so the answer can't depend on them. */
bool costs_prefer_switch(const struct job_config *config, const struct layout *layout,
			 const struct xg_table_opts *opts)
{
	struct scenario scenario = { costs_cluster(config), .table_count = 1, .batch = USUAL_BATCH,
				     .warm = true };
	struct table_model table;

	if (layout->copied || config->per_row)
		return false;
	if (layout->route != XG_ROUTE_AUTO)
		return layout->route == XG_ROUTE_SWITCHED;
	table_model_assume(&table, opts, 0);
	return cost_prefers_switch(
		&scenario, &table, shape_of(layout, false),
		(struct cache_room){ .in_switch = config->fabric.switch_lines /
						  (double)row_segments(layout->dim) });
}

bool costs_prefer_switch_for_blocks(const struct job_config *config, uint64_t rate)
{
	return cost_prefers_switch_for_sums(config->size, config->fabric.switch_cores,
					    (double)rate);
}

uint32_t costs_points_of_a_use(const struct xg_table *table, bool switched, double bag_length)
{
	const struct layout *layout = &table->layout;
	struct cluster cluster = costs_cluster(table->config);
	struct row_use use = { layout->rows,	 layout->dim,
			       table->precision, shape_of(layout, switched),
			       bag_length,	 table->memos && table->memos->batches_of_a_step };

	return (uint32_t)(FILL_POINTS * cost_worth_of_a_use(&cluster, &use));
}
