/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Which rank owns each cell of a table. Nothing else in the library computes an owner. */
#ifndef XG_LAYOUT_H
#define XG_LAYOUT_H

#include "xgather.h"

#define NO_GROUP UINT32_MAX

struct layout {
	uint64_t rows;
	uint32_t dim;
	bool copied; /* it then has one shard, and a replica on every rank */
	enum xg_route route;
	uint32_t row_groups;
	uint32_t column_groups;
	uint32_t replicas;
	uint64_t reciprocal;   /* of row_groups, in units of 2^-64 */
	uint16_t *owners;      /* by replica, then by row group, and then by column group */
	uint16_t *first_owner; /* by rank: where the replica that it asks starts in `owners` */
};

/* Where a shard is in a layout. */
struct place {
	uint32_t row_group; /* NO_GROUP for none */
	uint32_t column_group;
};

/* `given` may be NULL. Returns a negative errno with the thread's text set. */
int layout_init(struct layout *layout, const struct xg_layout *given, uint64_t rows, uint32_t dim,
		int ranks);
void layout_destroy(struct layout *layout);

/* A row's place in the shards of its row group. */
static inline uint32_t layout_index(const struct layout *layout, uint32_t row)
{
	return (unsigned __int128)layout->reciprocal * (row + 1ULL) >> 64;
}

static inline uint32_t layout_row_group(const struct layout *layout, uint32_t row)
{
	return row - layout_index(layout, row) * layout->row_groups;
}

static inline uint64_t layout_group_rows(const struct layout *layout, uint32_t row_group)
{
	return layout->rows / layout->row_groups + (row_group < layout->rows % layout->row_groups);
}

/* With column_groups as the group, this is the end of the last. */
static inline uint32_t layout_first_column(const struct layout *layout, uint32_t column_group)
{
	return layout->dim * column_group / layout->column_groups;
}

static inline uint32_t layout_columns(const struct layout *layout, uint32_t column_group)
{
	return layout_first_column(layout, column_group + 1) -
	       layout_first_column(layout, column_group);
}

static inline uint32_t layout_shards(const struct layout *layout)
{
	return layout->row_groups * layout->column_groups;
}

/* The rank from which `asker` gets a shard's rows. */
static inline int layout_owner(const struct layout *layout, struct place place, int asker)
{
	return layout->owners[layout->first_owner[asker] + place.row_group * layout->column_groups +
			      place.column_group];
}

/* The bits that any index takes. */
static inline uint32_t layout_index_bits(const struct layout *layout)
{
	uint64_t rows = layout_group_rows(layout, 0);

	return rows > 1 ? 64 - __builtin_clzll(rows - 1) : 1;
}

/* What each rank holds of a table of so many bytes, beyond its share of one replica. */
static inline uint64_t layout_copy_bytes(uint64_t bytes, bool copied, uint32_t replicas, int ranks)
{
	return copied ? bytes : bytes * (replicas - 1) / ranks;
}

/* Gives each row's group, and its place there. */
void layout_split_rows(const struct layout *layout, const int64_t *rows, size_t count,
		       uint16_t *groups, uint32_t *indexes);
struct place layout_place_of(const struct layout *layout, int rank);
struct xg_shard layout_shard(const struct layout *layout, struct place place,
			     enum xg_storage storage);

struct layout_text {
	char text[80];
};

/* Short, and different for different layouts. */
struct layout_text layout_text(const struct layout *layout);

#endif
