// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <math.h>

#include "common/packing.h"
#include "common/vectorised.h"
#include "touches.h"

/* The distinct rows of the shard that the parcels name. */
static bool find_rows(struct touches *touches, const struct consignment *consignment,
		      struct bump_arena *arena)
{
	const struct parcel *end = consignment->parcels + consignment->table->config->size;
	int64_t *ids, *next;

	for (const struct parcel *parcel = consignment->parcels; parcel < end; parcel++)
		touches->count += parcel->list.id_count;
	next = ids = bump_take(arena, touches->count, sizeof(*ids));
	for (const struct parcel *parcel = consignment->parcels; ids && parcel < end; parcel++)
		for (size_t i = 0, count = parcel->list.id_count; i < count; i++)
			*next++ = parcel->list.indexes[i];
	return ids && distinct_find(&touches->rows, arena, ids, touches->count,
				    consignment->table->shard.rows);
}

/* Sets the rows of the scratch table that each row of the shard needs. Returns the highest. */
static int64_t place_sources(int64_t *sources, const uint32_t *place,
			     const struct consignment *consignment)
{
	int size = consignment->table->config->size;
	int64_t last = 1;

	for (int rank = 0; rank < size; rank++) {
		const struct parcel *parcel = &consignment->parcels[rank];

		for (size_t entry = 0; entry < parcel->list.entry_count; entry++) {
			int64_t source =
				(int64_t)((const uint32_t *)parcel->cargo)[entry] * size + rank;

			last = last > source ? last : source;
			for (uint32_t i = 0; i < parcel->list.lengths[entry]; i++)
				sources[*place++] = source;
		}
	}
	return last;
}

bool touches_request_sums(struct touches *touches, const struct consignment *consignment,
			  struct xg_table *scratch, struct bump_arena *arena,
			  struct xg_request *request)
{
	int64_t *offsets, *sources, last;

	if (!find_rows(touches, consignment, arena))
		return false;
	touches->lanes = table_dim(scratch);
	touches->sums = bump_take(arena, touches->rows.count, touches->lanes * sizeof(float));
	offsets = bump_take(arena, touches->rows.count + 1, sizeof(*offsets));
	sources = bump_take(arena, touches->count, sizeof(*sources));
	if (!touches->sums || !offsets || !sources)
		return false;
	group_places(touches->rows.index, touches->count, offsets, touches->rows.count);
	last = place_sources(sources, touches->rows.index, consignment);
	scratch->index_bits = bits_for(layout_index(&scratch->layout, last) | 1);
	request_add(request, &(struct bags){ .table = scratch,
					     .count = touches->rows.count,
					     .id_count = touches->count,
					     .offsets = offsets,
					     .ids = sources,
					     .out = touches->sums,
					     .stride = touches->lanes });
	return true;
}

XG_INLINE void lanes_add(uint32_t lanes, float *restrict sum, const float *restrict vector)
{
	for (size_t j = 0; j < lanes; j++)
		sum[j] += vector[j];
}

XG_INLINE void spread_floats(uint32_t lanes, float *sums, const uint32_t *place,
			     const struct parcel *parcel)
{
	const float *vector = (const float *)parcel->cargo;

	for (size_t entry = 0; entry < parcel->list.entry_count; entry++, vector += lanes)
		for (const uint32_t *end = place + parcel->list.lengths[entry]; place < end;
		     place++)
			lanes_add(lanes, sums + (size_t)*place * lanes, vector);
}

/* Returns whether all the sums are finite. */
VECTORISED static bool sum_in_floats(const struct touches *touches,
				     const struct consignment *consignment)
{
	const struct parcel *end = consignment->parcels + consignment->table->config->size;
	const uint32_t *place = touches->rows.index;
	uint32_t nonfinite = 0;

	for (const struct parcel *parcel = consignment->parcels; parcel < end; parcel++) {
		WITH_WIDTH(touches->lanes, spread_floats, touches->sums, place, parcel);
		place += parcel->list.id_count;
	}
	for (size_t i = 0; i < touches->rows.count * touches->lanes; i++)
		nonfinite |= !is_finite(touches->sums[i]);
	return !nonfinite;
}

/* Whole numbers of units add exactly, so the result is what a lookup of them would give. */
VECTORISED static void spread_doubles(uint32_t lanes, double *sums, double *restrict terms,
				      const uint32_t *place, const struct parcel *parcel,
				      const struct scales *scales, uint32_t first)
{
	const float *vector = (const float *)parcel->cargo;

	for (size_t entry = 0; entry < parcel->list.entry_count; entry++, vector += lanes) {
		for (size_t j = 0; scales && j < lanes; j++)
			terms[j] = rint(vector[j] * scales->scale[first + j]) *
				   scales->unscale[first + j];
		for (size_t j = 0; !scales && j < lanes; j++)
			terms[j] = vector[j];
		for (uint32_t i = 0; i < parcel->list.lengths[entry]; i++, place++)
			for (size_t j = 0; j < lanes; j++)
				sums[(size_t)*place * lanes + j] += terms[j];
	}
}

static bool sum_in_doubles(const struct touches *touches, const struct consignment *consignment,
			   const struct scales *scales, struct bump_arena *arena)
{
	const struct xg_table *table = consignment->table;
	const struct parcel *end = consignment->parcels + table->config->size;
	uint32_t first = consignment->cargo == CARGO_ALL_COLUMNS ? 0 : table->shard.first_column;
	double *sums = bump_take_zeros(arena, touches->rows.count, touches->lanes * sizeof(*sums));
	double *terms = bump_take(arena, touches->lanes, sizeof(*terms));
	const uint32_t *place = touches->rows.index;

	if (!sums || !terms)
		return false;
	for (const struct parcel *parcel = consignment->parcels; parcel < end; parcel++) {
		spread_doubles(touches->lanes, sums, terms, place, parcel, scales, first);
		place += parcel->list.id_count;
	}
	for (size_t i = 0; i < touches->rows.count * touches->lanes; i++)
		touches->sums[i] = isnan(sums[i]) ? NAN : (float)sums[i];
	return true;
}

bool touches_sum(struct touches *touches, const struct consignment *consignment,
		 const struct scales *scales, struct bump_arena *arena)
{
	DEFAULT_FLOAT_MODE;

	if (!find_rows(touches, consignment, arena))
		return false;
	if (!touches->count)
		return true;
	touches->lanes = consignment_cargo_bytes(consignment) / sizeof(float);
	touches->sums = bump_take_zeros(arena, touches->rows.count, touches->lanes * sizeof(float));
	/* A partial sum of floats may overflow although the whole would not. */
	return touches->sums && ((!scales && sum_in_floats(touches, consignment)) ||
				 sum_in_doubles(touches, consignment, scales, arena));
}
