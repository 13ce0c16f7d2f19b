// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Seeded properties of the sort's local passes and of its blocks, against qsort(). */
#include <kselftest_harness.h>
#include <sys/param.h>

#include "exchanger/block.h"
#include "seeded.h"

#define MOST_RECORDS (1 << 17)

static const struct passes *const kinds[] = { &passes_32, &passes_64, &passes_32_ties,
					      &passes_64_ties };
static const size_t value_sizes[] = { 0, 0, 0, 0, 1, 4, 8, 12, 32, 33, 5000 };

struct trial {
	uint64_t random;
	struct arena arena;
	struct sorter sorter;
	size_t count;
	uint64_t base;
	struct records given;
	struct records result;
	uint8_t *body;
	uint32_t *order;
};

static uint64_t low_bits(uint64_t number, unsigned int bits)
{
	return bits < 64 ? number & ((1ULL << bits) - 1) : number;
}

/* Even, heaped at the bottom, in clusters that differ only far down, or rising. */
static uint64_t draw_offset(struct trial *trial, unsigned int shape, unsigned int bits, size_t i)
{
	uint64_t noise = seeded_next(&trial->random);

	if (shape == 1)
		noise = low_bits(noise, seeded_below(&trial->random, bits + 1));
	else if (shape == 2)
		noise = xg_mix(noise % (trial->count / 40 + 1)) ^ noise >> 58;
	else if (shape == 3)
		noise = i;
	return low_bits(noise, bits);
}

static void fill_records(struct trial *trial)
{
	const struct passes *passes = trial->sorter.passes;
	unsigned int width = 8 * passes->key_bytes, shape = seeded_below(&trial->random, 4);
	unsigned int bits = MIN(seeded_below(&trial->random, width + 8), width);
	uint64_t first = seeded_next(&trial->random);

	/* Converted floats start at 0, and have their ties in the middle and at the top. */
	trial->base = passes->ties ? 0 : first;
	if (passes->ties)
		first = first % 2 ? -(1ULL << 21)
				  : (1ULL << (width - 1)) - (1ULL << (width == 32 ? 23 : 52));
	for (size_t i = 0; i < trial->count; i++)
		passes->fill(records_at(&trial->sorter, trial->given, i).keys, 1,
			     first + draw_offset(trial, shape, bits, i));
	for (size_t i = 0; i < trial->count * trial->sorter.value_bytes; i++)
		trial->given.values[i] = seeded_next(&trial->random);
}

static void reserve(struct trial *trial, const struct passes *passes, size_t value_bytes)
{
	struct records *arrays[] = { &trial->given, &trial->result };

	sorter_init(&trial->sorter, passes, value_bytes, &trial->arena);
	trial->body = arena_take(&trial->arena, trial->count, passes->key_bytes + value_bytes);
	trial->order = arena_take(&trial->arena, trial->count, sizeof(*trial->order));
	for (int i = 0; i < 2; i++) {
		arrays[i]->keys = arena_take(&trial->arena, trial->count, passes->key_bytes);
		arrays[i]->values = arena_take(&trial->arena, trial->count, value_bytes);
	}
}

static int start_trial(struct trial *trial, uint64_t seed, size_t most_records)
{
	const struct passes *passes = kinds[seed % 8 < 6 ? seed % 2 : 2 + seed % 2];
	size_t value_bytes = value_sizes[seed % ARRAY_SIZE(value_sizes)];

	*trial = (struct trial){ .random = seed };
	sorter_init(&trial->sorter, passes, value_bytes, &(struct arena){});
	most_records = MIN(most_records, trial->sorter.capacity);
	/* Often the largest, and otherwise as likely to be tiny as large. */
	trial->count =
		seed % 13 ? pow(most_records, seeded_fraction(&trial->random)) : most_records;
	reserve(trial, passes, value_bytes);
	if (arena_map(&trial->arena))
		return -1;
	reserve(trial, passes, value_bytes);
	fill_records(trial);
	return 0;
}

static int compare(const void *left, const void *right, void *context)
{
	const struct trial *trial = context;
	const struct sorter *sorter = &trial->sorter;
	uint32_t i = *(const uint32_t *)left, j = *(const uint32_t *)right;
	uint64_t a = sorter->passes->offset(records_at(sorter, trial->given, i).keys, trial->base);
	uint64_t b = sorter->passes->offset(records_at(sorter, trial->given, j).keys, trial->base);

	return a != b ? (a > b) - (a < b) : (i > j) - (i < j);
}

/* Whether the result is the given records, bit for bit, in stable order. */
static bool is_in_order(struct trial *trial)
{
	struct sorter *sorter = &trial->sorter;

	for (size_t i = 0; i < trial->count; i++)
		trial->order[i] = i;
	qsort_r(trial->order, trial->count, sizeof(*trial->order), compare, trial);
	for (size_t i = 0; i < trial->count; i++) {
		struct records found = records_at(sorter, trial->result, i);
		struct records expected = records_at(sorter, trial->given, trial->order[i]);

		if (memcmp(found.keys, expected.keys, sorter->passes->key_bytes) ||
		    memcmp(found.values, expected.values, sorter->value_bytes))
			return false;
	}
	return true;
}

static bool sorts_stably(struct trial *trial)
{
	local_sort(&trial->sorter, trial->result, trial->result, trial->count, trial->base);
	return is_in_order(trial);
}

TEST(sorting_is_stable)
{
	for (int seed = 0; seed < 400; seed++) {
		struct trial trial;

		ASSERT_EQ(0, start_trial(&trial, seed, MOST_RECORDS));
		records_copy(&trial.sorter, trial.result, trial.given, trial.count);
		ASSERT_TRUE(sorts_stably(&trial))
		TH_LOG("seed %d", seed);
		arena_free(&trial.arena);
	}
}

/* Returns the size of the body. */
static size_t send_block(struct trial *trial)
{
	const struct sorter *sorter = &trial->sorter;
	struct extremes keys =
		sorter->passes->extremes(trial->given.keys, trial->count, trial->base);
	struct block block = { { trial->base + keys.min, keys.max - keys.min }, trial->count };
	size_t bytes = block_bytes(sorter, block);

	block_encode(sorter, block, trial->given, trial->body);
	/* Nothing past the body's stated end may matter. */
	for (size_t at = bytes;
	     at < trial->count * (sorter->passes->key_bytes + sorter->value_bytes); at++)
		trial->body[at] ^= 0xff;
	block_decode(sorter, block, trial->body, trial->result);
	return bytes;
}

TEST(blocks_lose_nothing_and_never_grow)
{
	for (int seed = 0; seed < 800; seed++) {
		struct trial trial;
		size_t bytes;

		ASSERT_EQ(0, start_trial(&trial, seed, MOST_RECORDS));
		bytes = send_block(&trial);
		ASSERT_LE(bytes, trial.count * (trial.sorter.passes->key_bytes +
						trial.sorter.value_bytes));
		ASSERT_TRUE(sorts_stably(&trial))
		TH_LOG("seed %d", seed);
		arena_free(&trial.arena);
	}
}

/* 2^13 keys among 2^21 have 9.44 bits of entropy each, once their order is given up. */
TEST(even_keys_cost_little_more_than_their_entropy)
{
	struct trial trial;

	ASSERT_EQ(0, start_trial(&trial, 0, 1 << 13));
	for (size_t i = 0; i < trial.count; i++)
		((uint32_t *)trial.given.keys)[i] = trial.base + draw_offset(&trial, 0, 21, i);
	EXPECT_GE(10 << 13, 8 * send_block(&trial));
	arena_free(&trial.arena);
}

TEST_HARNESS_MAIN
