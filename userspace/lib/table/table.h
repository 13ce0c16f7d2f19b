/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A table as one rank holds it. */
#ifndef XG_TABLE_H
#define XG_TABLE_H

#include <sys/queue.h>

#include "common/limits.h"
#include "layout.h"
#include "lib/net/channel.h"
#include "memos.h"
#include "pool.h"
#include "scales.h"

/* For collectives: rows of 64-bit integers, which travel bit for bit and wrap when added. */
#define PRECISION_WORDS ((enum xg_precision)15)

struct xg_table {
	const struct job_config *config;
	uint16_t index;
	enum xg_precision precision;
	struct layout layout;
	uint32_t index_bits; /* of the indexes that this rank asks for */
	bool switched;	     /* its sums take the switched route */
	uint8_t request_flags;

	struct place own;
	struct xg_shard shard;
	struct rows rows;      /* of that shard */
	struct scales *scales; /* at fixed precision; otherwise NULL */
	struct memos *memos;   /* if they pay in this layout; otherwise NULL */

	uint64_t nonce;
	uint64_t version; /* changes with every collective write */
	uint64_t key;	  /* stands for the run, the table and its version */
	uint32_t first_address;
	/* For a hash of each row, the publication that last replaced it; NULL before the first. */
	uint32_t *epochs;
	uint32_t epoch_mask;

	struct row_cache *caches[XG_MAX_CHANNELS];
	_Atomic size_t open_lookups; /* that this rank has submitted and not finished */
	bool closed;		     /* new lookups wait until the operation is over */
	SLIST_ENTRY(xg_table) closed_link;
};

/* Checks what a rank can check alone, except the shard. These set the thread's text on an error. */
int table_check_options(const struct xg_table_opts *opts, int ranks, struct layout *layout);
int table_new(const struct job_config *config, const struct xg_table_opts *opts, uint16_t index,
	      uint64_t nonce, struct xg_table **made);
void table_free(struct xg_table *table);
void table_set_version(struct xg_table *table, uint64_t version);

static inline uint32_t table_dim(const struct xg_table *table)
{
	return table->layout.dim;
}

/* The rank that this one asks for the first columns of a row group. */
static inline int table_row_owner(const struct xg_table *table, uint32_t row_group)
{
	return layout_owner(&table->layout, (struct place){ row_group, 0 }, table->config->rank);
}

/* A switch adds in the order of arrival, so replicas that each used it would drift apart. */
static inline bool table_pulls_gradients(const struct xg_table *table)
{
	return table->switched && table->layout.replicas == 1;
}

/* Of the whole table, as it is stored. */
static inline uint64_t table_bytes(const struct xg_table *table)
{
	return table->layout.rows * cells_row_bytes(table->rows.storage, table_dim(table));
}

static inline enum lane_type table_lanes(const struct xg_table *table, bool maximum)
{
	if (table->precision == PRECISION_WORDS)
		return LANES_WORDS;
	if (maximum)
		return LANES_MAXIMUM;
	if (table->precision == XG_PRECISION_HALF)
		return LANES_HALF;
	return table->scales ? LANES_UNITS : LANES_FLOAT;
}

/* For some columns of the table, all of which are in this rank's shard. */
static inline struct pooling table_pooling(const struct xg_table *table, enum lane_type type,
					   uint32_t column, uint32_t lanes)
{
	return (struct pooling){ &table->rows,
				 column - table->shard.first_column,
				 lanes,
				 type,
				 table->scales ? table->scales->scale + column : NULL,
				 NULL };
}

/* On the switched route, a row travels in segments, and switches know each by an address. */
static inline uint32_t table_address(const struct xg_table *table, uint32_t row, uint32_t segment)
{
	return table->first_address + row * row_segments(table_dim(table)) + segment;
}

static inline uint32_t table_segment_lanes(const struct xg_table *table, uint32_t segment)
{
	return min(table_dim(table) - segment * SEGMENT_COLUMNS, SEGMENT_COLUMNS);
}

static inline uint32_t table_epoch(const struct xg_table *table, uint32_t row)
{
	return table->epochs ? table->epochs[row & table->epoch_mask] : 0;
}

/* Whether a publication after `since`, and no later than `until`, may have replaced the row. */
static inline bool table_row_changed(const struct xg_table *table, uint32_t row, uint32_t since,
				     uint32_t until)
{
	return table->epochs && table_epoch(table, row) - since - 1 < until - since;
}

static inline uint64_t table_proof(const struct xg_table *table, uint32_t row, uint32_t segment)
{
	return xg_proof_at_epoch(xg_row_proof(table->key, table_address(table, row, segment)),
				 table_epoch(table, row));
}

/* These take the shard's own columns of one of its rows. They need DEFAULT_FLOAT_MODE. */
void table_read_row(const struct xg_table *table, uint64_t index, float *cells);
void table_write_row(struct xg_table *table, uint64_t index, const float *cells);
/* Brings the scales' counts up to date after table_write_row(). */
void table_settle(struct xg_table *table);
/* The same after the shard has been written in any other way. */
void table_measure(struct xg_table *table);

#endif
