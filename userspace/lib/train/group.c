// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <string.h>

#include "group.h"

#define MOST_ROWS_FOR_AN_ID 16 /* for which clearing a place for each row beats hashing */

/* Whether an id is new is a coin toss, so this has no branch for it. */
static bool find_by_row(struct distinct *distinct, struct bump_arena *arena, const int64_t *ids,
			size_t count, uint64_t rows)
{
	uint32_t *places = bump_take_zeros(arena, rows, sizeof(*places)), found = 0;

	for (size_t i = 0; places && i < count; i++) {
		uint32_t place = places[ids[i]], is_new = !place;

		distinct->ids[found] = ids[i];
		found += is_new;
		place |= found & -is_new;
		places[ids[i]] = place;
		distinct->index[i] = place - 1;
	}
	distinct->count = found;
	return places;
}

static bool find_by_hash(struct distinct *distinct, struct bump_arena *arena, const int64_t *ids,
			 size_t count)
{
	int bits = 66 - __builtin_clzll(count | 1);
	size_t mask = (1UL << bits) - 1, found = 0;
	/* Each is empty, or one more than a place in distinct->ids. */
	uint32_t *buckets = bump_take_zeros(arena, mask + 1, sizeof(*buckets));

	for (size_t i = 0; buckets && i < count; i++) {
		size_t at = (uint64_t)ids[i] * 0x9e3779b97f4a7c15 >> (64 - bits);
		uint32_t place;

		/* An empty bucket then matches, as the next place. */
		distinct->ids[found] = ids[i];
		for (;; at = (at + 1) & mask) {
			place = buckets[at] | ((found + 1) & -(uint32_t)!buckets[at]);
			if (distinct->ids[place - 1] == ids[i])
				break;
		}
		found += !buckets[at];
		buckets[at] = place;
		distinct->index[i] = place - 1;
	}
	distinct->count = found;
	return buckets;
}

bool distinct_find(struct distinct *distinct, struct bump_arena *arena, const int64_t *ids,
		   size_t count, uint64_t rows)
{
	*distinct = (struct distinct){
		.ids = bump_take(arena, count, sizeof(*distinct->ids)),
		.index = bump_take(arena, count, sizeof(*distinct->index)),
	};
	if (count >= UINT32_MAX || !distinct->ids || !distinct->index)
		return false;
	return rows <= MOST_ROWS_FOR_AN_ID * count ? find_by_row(distinct, arena, ids, count, rows)
						   : find_by_hash(distinct, arena, ids, count);
}

void group_places(uint32_t *group_of, size_t count, int64_t *offsets, size_t groups)
{
	memset(offsets, 0, (groups + 1) * sizeof(*offsets));
	for (size_t i = 0; i < count; i++)
		offsets[group_of[i]]++;
	for (size_t group = 1; group <= groups; group++)
		offsets[group] += offsets[group - 1];
	for (size_t i = count; i--;)
		group_of[i] = --offsets[group_of[i]];
}
