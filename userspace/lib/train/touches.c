// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <math.h>

#include "common/vectorised.h"
#include "gradients.h"
#include "lib/lookup/packing.h"
#include "touches.h"

#define BLOCK_LANES 16
#define ROWS_AHEAD 8 /* of the one being stepped, to prefetch */

static int64_t source_of(const struct consignment *consignment, int rank, const char *cargo)
{
	if (consignment->cargo == CARGO_NUMBER)
		return (int64_t)*(const uint32_t *)cargo * consignment->table->config->size + rank;
	return (intptr_t)cargo;
}

static void place_sources(struct touches *touches, const struct consignment *consignment)
{
	size_t bytes = consignment_cargo_bytes(consignment);
	const uint32_t *place = touches->rows.index;

	for (int rank = 0; rank < consignment->table->config->size; rank++) {
		const struct parcel *parcel = &consignment->parcels[rank];

		for (size_t entry = 0; entry < parcel->list.entry_count; entry++) {
			int64_t source =
				source_of(consignment, rank, parcel->cargo + entry * bytes);

			for (uint32_t i = 0; i < parcel->list.lengths[entry]; i++)
				touches->sources[*place++] = source;
		}
	}
}

/* The sources first hold the rows, in the order of arrival. */
bool touches_group(struct touches *touches, const struct consignment *consignment,
		   struct bump_arena *arena)
{
	const struct parcel *end = consignment->parcels + consignment->table->config->size;
	size_t count = 0, at = 0;

	for (const struct parcel *parcel = consignment->parcels; parcel < end; parcel++)
		count += parcel->list.id_count;
	if (!count)
		return true;
	touches->sources = bump_take(arena, count, sizeof(*touches->sources));
	if (!touches->sources)
		return false;
	for (const struct parcel *parcel = consignment->parcels; parcel < end; parcel++)
		for (uint32_t i = 0; i < parcel->list.id_count; i++)
			touches->sources[at++] = parcel->list.indexes[i];
	if (!distinct_find(&touches->rows, arena, touches->sources, count,
			   consignment->table->shard.rows))
		return false;
	touches->offsets = bump_take(arena, touches->rows.count + 1, sizeof(*touches->offsets));
	if (!touches->offsets)
		return false;
	group_places(touches->rows.index, count, touches->offsets, touches->rows.count);
	place_sources(touches, consignment);
	return true;
}

bool touches_request_sums(struct touches *touches, struct xg_table *scratch,
			  struct bump_arena *arena, struct xg_request *request)
{
	size_t rows = touches->rows.count, count = rows ? touches->offsets[rows] : 0;
	int64_t last = 1;

	for (size_t i = 0; i < count; i++)
		last = last > touches->sources[i] ? last : touches->sources[i];
	scratch->index_bits = bits_for(layout_index(&scratch->layout, last) | 1);
	touches->sums = bump_take(arena, rows, table_dim(scratch) * sizeof(*touches->sums));
	request_add(request, &(struct bags){ .table = scratch,
					     .count = rows,
					     .id_count = count,
					     .offsets = touches->offsets,
					     .ids = touches->sources,
					     .out = touches->sums,
					     .stride = table_dim(scratch) });
	return touches->sums;
}

/* Room for the work on one row. */
struct adder {
	uint32_t lanes;
	const double *scale; /* by lane, or NULL */
	const double *unscale;
	float *gradient;
};

static const float *vector_at(int64_t source)
{
	return (const float *)source; // NOLINT(performance-no-int-to-ptr): see struct touches
}

/*
 * Sums some lanes of a row's gradients, in registers. Whole numbers of units add exactly, so at
 * fixed precision the result is what a lookup of them would give.
 */
XG_INLINE void sum_block(size_t width, size_t at, const struct adder *adder, const int64_t *source,
			 const int64_t *end)
{
	double sum[BLOCK_LANES] = {};

	for (; source < end; source++) {
		const float *vector = vector_at(*source) + at;

		for (size_t j = 0; adder->scale && j < width; j++)
			sum[j] += rint(vector[j] * adder->scale[at + j]) * adder->unscale[at + j];
		for (size_t j = 0; !adder->scale && j < width; j++)
			sum[j] += vector[j];
	}
	for (size_t j = 0; j < width; j++)
		adder->gradient[at + j] = sum[j] == sum[j] ? (float)sum[j] : NAN;
}

VECTORISED static const float *sum_of(const struct adder *adder, const int64_t *source,
				      const int64_t *end)
{
	size_t at = 0;

	if (end - source == 1 && !adder->scale)
		return vector_at(*source);
	for (; at + BLOCK_LANES <= adder->lanes; at += BLOCK_LANES)
		sum_block(BLOCK_LANES, at, adder, source, end);
	if (at + BLOCK_LANES / 2 <= adder->lanes) {
		sum_block(BLOCK_LANES / 2, at, adder, source, end);
		at += BLOCK_LANES / 2;
	}
	if (at < adder->lanes)
		sum_block((adder->lanes - at) % (BLOCK_LANES / 2), at, adder, source, end);
	return adder->gradient;
}

bool touches_apply(const struct touches *touches, struct xg_table *table,
		   const struct xg_optimiser *optimiser, const struct scales *scales,
		   struct bump_arena *arena)
{
	bool whole = optimiser_needs_whole_rows(optimiser);
	uint32_t first = whole ? 0 : table->shard.first_column, dim = table_dim(table);
	float *cells = bump_take(arena, dim, sizeof(*cells));
	struct adder adder = { .lanes = whole ? dim : table->shard.columns,
			       .scale = scales ? scales->scale + first : NULL,
			       .unscale = scales ? scales->unscale + first : NULL,
			       .gradient = bump_take(arena, dim, sizeof(*adder.gradient)) };
	DEFAULT_FLOAT_MODE;

	if (!cells || !adder.gradient)
		return false;
	for (size_t i = 0; i < touches->rows.count; i++) {
		rows_prefetch(&table->rows,
			      touches->rows.ids[min(i + ROWS_AHEAD, touches->rows.count - 1)]);
		optimiser_step(optimiser, table, touches->rows.ids[i],
			       touches->sums
				       ? touches->sums + i * dim
				       : sum_of(&adder, touches->sources + touches->offsets[i],
						touches->sources + touches->offsets[i + 1]),
			       cells);
	}
	return true;
}
