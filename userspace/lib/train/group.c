// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <string.h>

#include "group.h"

bool distinct_find(struct distinct *distinct, struct bump_arena *arena, const int64_t *ids,
		   size_t count)
{
	int bits = 65 - __builtin_clzll(count | 1);
	size_t mask = (1UL << bits) - 1;
	/* Each is empty, or one more than a place in distinct->ids. */
	uint32_t *buckets =
		count < UINT32_MAX ? bump_take_zeros(arena, mask + 1, sizeof(*buckets)) : NULL;

	*distinct = (struct distinct){
		.ids = bump_take(arena, count, sizeof(*distinct->ids)),
		.uses = bump_take_zeros(arena, count, sizeof(*distinct->uses)),
		.index = bump_take(arena, count, sizeof(*distinct->index)),
	};
	if (!buckets || !distinct->ids || !distinct->uses || !distinct->index)
		return false;
	for (size_t i = 0; i < count; i++) {
		size_t at = (uint64_t)ids[i] * 0x9e3779b97f4a7c15 >> (64 - bits);

		while (buckets[at] && distinct->ids[buckets[at] - 1] != ids[i])
			at = (at + 1) & mask;
		if (!buckets[at]) {
			distinct->ids[distinct->count++] = ids[i];
			buckets[at] = distinct->count;
		}
		distinct->index[i] = buckets[at] - 1;
		distinct->uses[buckets[at] - 1]++;
	}
	return true;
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
