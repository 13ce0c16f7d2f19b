// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/error.h"
#include "group.h"

int distinct_find(struct distinct *distinct, const int64_t *ids, size_t count)
{
	int bits = 65 - __builtin_clzll(count | 1);
	size_t mask = (1UL << bits) - 1;
	/* Each is empty, or one more than a place in distinct->ids. */
	uint32_t *buckets = count < UINT32_MAX ? calloc(mask + 1, sizeof(*buckets)) : NULL;

	*distinct = (struct distinct){
		.ids = reallocarray(NULL, count + 1, sizeof(*distinct->ids)),
		.uses = calloc(count + 1, sizeof(*distinct->uses)),
		.index = reallocarray(NULL, count + 1, sizeof(*distinct->index)),
	};
	if (!buckets || !distinct->ids || !distinct->uses || !distinct->index) {
		free(buckets);
		return error_set(-ENOMEM, "out of memory for %zu ids", count);
	}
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
	free(buckets);
	return 0;
}

void distinct_free(struct distinct *distinct)
{
	free(distinct->ids);
	free(distinct->uses);
	free(distinct->index);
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
