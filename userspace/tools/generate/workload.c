// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Picture all the ids sorted: first the rows that are used once, then those used twice, and so on.
 * A keyed permutation shuffles that list, and a second one scatters its rows over the table.
 */
#include "workload.h"

#include <math.h>

enum stream {
	LENGTHS,
	UNIFORM_IDS,
	SHUFFLE,
	SCATTER,
	VALUES
};

/* The finaliser of SplitMix64. */
static uint64_t mix(uint64_t x)
{
	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
	x = (x ^ x >> 27) * 0x94d049bb133111eb;
	return x ^ x >> 31;
}

static uint64_t draw(const struct workload *workload, enum stream stream, uint64_t position)
{
	return mix(mix(mix(workload->seed) + stream) + (position + 1) * 0x9e3779b97f4a7c15);
}

/* A Feistel network on just enough bits, applied until the result is below size. */
static uint64_t permute(uint64_t x, uint64_t size, uint64_t key)
{
	unsigned int bits = 64 - __builtin_clzll(size | 2), half = bits / 2;
	uint64_t low_mask = (1ULL << half) - 1, high_mask = (1ULL << (bits - half)) - 1;

	do {
		uint64_t low = x & low_mask, high = x >> half;

		for (uint64_t round = 0; round < 4; round += 2) {
			high ^= mix(key + (low << 2) + round) & high_mask;
			low ^= mix(key + (high << 2) + round + 1) & low_mask;
		}
		x = high << half | low;
	} while (x >= size);
	return x;
}

uint64_t workload_length(const struct workload *workload, uint64_t bag)
{
	double chance = ((draw(workload, LENGTHS, bag) >> 11) + 1) * 0x1p-53;

	if (workload->mean_length == 1)
		return 1;
	return 1 + (uint64_t)(log(chance) / log1p(-1.0 / workload->mean_length));
}

void workload_plan(struct workload *workload)
{
	uint64_t id = 0, row = 0;

	workload->id_count = 0;
	for (uint64_t bag = 0; bag < workload->bags; bag++)
		workload->id_count += workload_length(workload, bag);
	for (int i = 0; i < META_CLASSES; i++) {
		uint64_t ids = meta_reuse[i].share * workload->id_count;

		workload->classes[i].first_id = id;
		workload->classes[i].first_row = row;
		id += ids;
		row += ceil(ids / meta_reuse[i].uses);
	}
}

uint64_t workload_id(const struct workload *workload, uint64_t position)
{
	uint64_t sorted, row;
	int class = 0;

	if (workload->ids == WORKLOAD_IDS_UNIFORM)
		return draw(workload, UNIFORM_IDS, position) % workload->rows;
	sorted = permute(position, workload->id_count, draw(workload, SHUFFLE, 0));
	for (int i = 1; i < META_CLASSES; i++)
		class += sorted >= workload->classes[i].first_id;
	row = workload->classes[class].first_row +
	      (uint64_t)((sorted - workload->classes[class].first_id) / meta_reuse[class].uses);
	return permute(row % workload->rows, workload->rows, draw(workload, SCATTER, 0));
}

float workload_value(const struct workload *workload, uint64_t cell)
{
	return (int64_t)draw(workload, VALUES, cell) * 0x1p-63f;
}
