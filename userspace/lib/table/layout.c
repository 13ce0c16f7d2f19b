// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "cells.h"
#include "common/error.h"
#include "common/options.h"
#include "common/vectorised.h"
#include "layout.h"
#include "lib/net/ranks.h"

static int check_groups(const struct xg_layout *given, uint32_t dim, int ranks)
{
	if ((unsigned int)given->route > XG_ROUTE_DIRECT)
		return error_set(-EINVAL, "there is no route %d", given->route);
	if (given->column_groups > dim)
		return error_set(-EINVAL, "a table of dim %u can't have %u column groups", dim,
				 given->column_groups);
	if ((uint64_t)given->row_groups * given->column_groups > (uint64_t)ranks)
		return error_set(-EINVAL,
				 "a layout of %u x %u shards needs more than the job's %d ranks",
				 given->row_groups, given->column_groups, ranks);
	if ((uint64_t)given->row_groups * given->column_groups * given->replicas > (uint64_t)ranks)
		return error_set(-EINVAL,
				 "%u replicas of %u x %u shards need more than the job's %d ranks",
				 given->replicas, given->row_groups, given->column_groups, ranks);
	if (given->route == XG_ROUTE_SWITCHED && given->column_groups > 1)
		return error_set(-EINVAL,
				 "a table that is split by columns can't take the switched route");
	return 0;
}

static int take_owners(struct layout *layout, const int *owners, int ranks)
{
	uint32_t shards = layout_shards(layout), count = shards * layout->replicas;
	struct rank_set seen = {};

	layout->owners = calloc(count + ranks, sizeof(*layout->owners));
	if (!layout->owners)
		return error_no_memory();
	/* An owner asks its own replica, and the other ranks take the replicas in turn. */
	layout->first_owner = layout->owners + count;
	for (int rank = 0; rank < ranks; rank++)
		layout->first_owner[rank] = rank % layout->replicas * shards;
	for (uint32_t shard = 0; shard < count; shard++) {
		int owner = owners ? owners[shard] : (int)shard;

		if (owner < 0 || owner >= ranks)
			return error_set(-EINVAL,
					 "owner %u of the layout is %d, but the ranks are 0 to %d",
					 shard, owner, ranks - 1);
		if (rank_set_has(&seen, owner))
			return error_set(-EINVAL, "rank %d is an owner of the layout twice", owner);
		rank_set_add(&seen, owner);
		layout->owners[shard] = owner;
		layout->first_owner[owner] = shard - shard % shards;
	}
	return 0;
}

int layout_init(struct layout *layout, const struct xg_layout *given, uint64_t rows, uint32_t dim,
		int ranks)
{
	struct xg_layout wanted = {};
	int err = given ? OPTIONS_COPY(&wanted, given, owners) : 0;

	*layout = (struct layout){};
	if (err)
		return err;
	if (wanted.copied)
		wanted = (struct xg_layout){ .copied = true, .row_groups = 1, .replicas = ranks };
	if (wanted.owners && !wanted.row_groups)
		return error_set(-EINVAL, "the layout names no owner: its row_groups is 0");
	wanted.column_groups = wanted.column_groups ?: 1;
	wanted.replicas = wanted.replicas ?: 1;
	wanted.row_groups = wanted.row_groups ?: ranks / wanted.column_groups / wanted.replicas ?: 1;
	err = check_groups(&wanted, dim, ranks);
	if (err)
		return err;
	*layout = (struct layout){ .rows = rows,
				   .dim = dim,
				   .copied = wanted.copied,
				   .route = wanted.route,
				   .row_groups = wanted.row_groups,
				   .column_groups = wanted.column_groups,
				   .replicas = wanted.replicas,
				   .reciprocal = UINT64_MAX / wanted.row_groups };
	err = take_owners(layout, wanted.owners, ranks);
	if (err)
		layout_destroy(layout);
	return err;
}

void layout_destroy(struct layout *layout)
{
	free(layout->owners);
	layout->owners = NULL;
}

VECTORISED static void split_rows(const struct layout *given, const int64_t *restrict rows,
				  size_t count, uint16_t *restrict groups,
				  uint32_t *restrict indexes)
{
	const struct layout layout = *given; /* which the stores below can't be taken to change */

	for (size_t i = 0; powerof2(layout.row_groups) && i < count; i++) {
		indexes[i] = (uint32_t)rows[i] >> __builtin_ctz(layout.row_groups);
		groups[i] = rows[i] & (layout.row_groups - 1);
	}
	for (size_t i = 0; !powerof2(layout.row_groups) && i < count; i++) {
		indexes[i] = layout_index(&layout, rows[i]);
		groups[i] = layout_row_group(&layout, rows[i]);
	}
}

void layout_split_rows(const struct layout *layout, const int64_t *rows, size_t count,
		       uint16_t *groups, uint32_t *indexes)
{
	split_rows(layout, rows, count, groups, indexes);
}

struct place layout_place_of(const struct layout *layout, int rank)
{
	for (uint32_t shard = 0; shard < layout_shards(layout); shard++)
		if (layout->owners[layout->first_owner[rank] + shard] == rank)
			return (struct place){ shard / layout->column_groups,
					       shard % layout->column_groups };
	return (struct place){ NO_GROUP, NO_GROUP };
}

struct xg_shard layout_shard(const struct layout *layout, struct place place,
			     enum xg_storage storage)
{
	struct xg_shard shard = { .size = sizeof(shard), .row_step = layout->row_groups };

	if (place.row_group == NO_GROUP)
		return shard;
	shard.rows = layout_group_rows(layout, place.row_group);
	shard.first_row = place.row_group;
	shard.first_column = layout_first_column(layout, place.column_group);
	shard.columns = layout_columns(layout, place.column_group);
	shard.row_bytes = cells_row_bytes(storage, shard.columns);
	return shard;
}

struct layout_text layout_text(const struct layout *layout)
{
	static const char *const routes[] = { "", ", switched", ", direct" };
	struct layout_text result = { "copied" };
	uint64_t hash = 0;

	for (uint32_t shard = 0; shard < layout_shards(layout) * layout->replicas; shard++)
		hash = xg_mix(hash + layout->owners[shard] + 1);
	if (!layout->copied)
		snprintf(result.text, sizeof(result.text), "%u x %u shards from rank %u (%016lx)%s",
			 layout->row_groups, layout->column_groups, layout->owners[0], hash,
			 routes[layout->route]);
	return result;
}
