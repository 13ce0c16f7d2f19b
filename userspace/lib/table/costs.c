// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <math.h>

#include "costs.h"
#include "row_cache.h"

/* Nanoseconds of CPU, measured on one core. Only their proportions matter. */
#define HOST_BYTE 1.5	  /* to send a byte and to receive it, kernel included */
#define OWNER_ID 4.0	  /* for an owner to find a row */
#define CELL 0.25	  /* to add a cell */
#define ENTRY 10.0	  /* for a vector, at both ends, beyond its cells */
#define SLOT_ITEM 15.0	  /* for the requester to ask for a row through the switch */
#define SWITCH_ITEM 180.0 /* for the switch to serve a segment, or to merge one */
#define CACHED_USE 8.0	  /* to find a row in the host's cache, beyond adding its cells */

/* What is assumed where nobody has said. */
#define USUAL_BAG_LENGTH 16
#define USUAL_MISSES 0.15
#define RATE_WITH_A_SWITCH 1e8 /* whoever installs one has links that are the limit */
#define RATE_WITHOUT 1e10

#define ITEM_BYTES 5

/* Per bag, on a rank that asks and serves alike. The three overlap only in part, so they add. */
struct cost {
	double link_bytes;
	double host;
	double in_switch;
};

static double time_of(const struct job_config *config, struct cost cost)
{
	const struct fabric_facts *fabric = &config->fabric;
	double rate = fabric->rate	     ? (double)fabric->rate
		      : fabric->switch_cores ? RATE_WITH_A_SWITCH
					     : RATE_WITHOUT;

	return cost.link_bytes * 8e9 / rate + cost.host / config->channels +
	       cost.in_switch * config->size / fmax(fabric->switch_cores, 1);
}

static double row_bytes(const struct layout *layout, enum xg_precision precision)
{
	return layout->dim * (precision == XG_PRECISION_HALF ? 2.0 : 4.0);
}

/* Owners of so many ids, which are spread evenly over the row groups. */
static double groups_asked(const struct layout *layout, double ids)
{
	return layout->row_groups * (1 - pow(1 - 1.0 / layout->row_groups, ids));
}

static struct cost direct_cost(const struct layout *layout, enum xg_precision precision, double ids)
{
	double entries = ids > 0 ? groups_asked(layout, fmax(ids, 1)) * fmin(ids, 1) : 0;
	double bytes = layout->column_groups * ids * layout_index_bits(layout) / 8 +
		       entries * row_bytes(layout, precision);

	return (struct cost){
		.link_bytes = bytes,
		.host = bytes * HOST_BYTE +
			layout->column_groups * (ids * OWNER_ID + entries * ENTRY) +
			(ids + entries) * layout->dim * CELL,
	};
}

static struct cost switched_cost(const struct layout *layout, enum xg_precision precision,
				 double ids)
{
	double segments = row_segments(layout->dim), items = ids * segments;
	double vector = row_bytes(layout, precision) + segments * sizeof(struct xg_record);
	double up = items * ITEM_BYTES + ids * USUAL_MISSES * vector, down = fmin(ids, 1) * vector;

	return (struct cost){
		.link_bytes = fmax(up, down),
		.host = (up + down) * HOST_BYTE / 2 + items * SLOT_ITEM,
		.in_switch = (items + 2 * fmin(ids, 1) * segments) * SWITCH_ITEM,
	};
}

bool costs_prefer_switch(const struct job_config *config, const struct layout *layout,
			 const struct xg_table_opts *opts)
{
	double ids = opts->bag_length > 0 ? opts->bag_length : USUAL_BAG_LENGTH;

	if (layout->copied || layout->column_groups > 1 || config->per_row)
		return false;
	if (layout->route != XG_ROUTE_AUTO)
		return layout->route == XG_ROUTE_SWITCHED;
	if (!config->fabric.switch_cores || layout->row_groups == 1)
		return false;
	return !config->fabric.rate ||
	       time_of(config, switched_cost(layout, opts->precision, ids)) <
		       time_of(config, direct_cost(layout, opts->precision, ids));
}

static double bag_time(const struct xg_table *table, bool switched, double ids)
{
	return time_of(table->config, (switched ? switched_cost : direct_cost)(
					      &table->layout, table->precision, ids));
}

uint32_t costs_points_of_a_use(const struct xg_table *table, bool switched, double bag_length)
{
	double ids = fmax(bag_length, 1);
	double local = time_of(table->config,
			       (struct cost){ .host = CACHED_USE + table_dim(table) * CELL });
	double saved = bag_time(table, switched, ids) - bag_time(table, switched, ids - 1) - local;

	/* A row that is used once is never worth a line, even where fetching it is free. */
	return (uint32_t)fmin(fmax(FILL_POINTS * saved / bag_time(table, switched, 1), 0),
			      FILL_POINTS * 0.75);
}
