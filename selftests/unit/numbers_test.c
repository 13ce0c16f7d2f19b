// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The accuracy promise, through the arithmetic of owners, switches and the requester. */
#include "../../bpf/accumulator.h"
#include "cells.h"
#include "kselftest_harness.h"
#include "lib/table/table.h"

#define ROWS 200
#define DIM 127 /* a full segment, and one of odd width */
#define TRIALS 300
#define SWITCHES 3 /* on a row's way */

static float cells[ROWS][DIM];
static uint64_t state = 1;

static struct xg_table *random_table(enum xg_precision precision, enum cell_kind kind)
{
	struct xg_table_opts opts = {
		.rows = ROWS, .dim = DIM, .precision = precision, .shard = *cells
	};
	struct xg_table *table = table_new(&opts, ROWS, 0, 1);

	for (int row = 0; row < ROWS; row++)
		seeded_row(&state, kind, cells[row], DIM);
	table_measure(table);
	for (int j = 0; table_is_scaled(table) && j < DIM; j++)
		table_scale_column(table, j, (int)table->columns[j].exponent);
	return table;
}

/* Adds the others to the first, as a switch does. */
static void merge(struct xg_vector *vectors, uint32_t count)
{
	static struct xg_accumulator accumulator;
	uint32_t words = vectors->head.words;

	if (count == 1 || !(vectors->head.flags & XG_RECORD_FLOATS)) {
		for (uint32_t i = 1; i < count; i++)
			xg_add_words(vectors, &vectors[i]);
		return;
	}
	accumulator_clear(&accumulator, words);
	for (uint32_t i = 0; i < count; i++) {
		accumulator_add(&accumulator, vectors[i].lanes, words);
		vectors->head.count += i ? vectors[i].head.count : 0;
	}
	accumulator_round(&accumulator, vectors->lanes, words);
}

/* Pools the rows in random pieces, and adds those in a random tree of switches. */
static void sum_in_network(struct segment segment, const float *const *rows, uint32_t count,
			   float *out)
{
	struct xg_vector pieces[XG_SLOT_ROWS] = {};
	const float *parts[XG_SLOT_ROWS];
	struct pooled pooled;
	uint32_t made = 0;

	for (uint32_t i = 0; i < count; i++)
		parts[i] = rows[i] + (size_t)segment.index * SEGMENT_LANES;
	for (uint32_t at = 0; at < count; at += pieces[made++].head.count) {
		pieces[made].head.count =
			seeded_below(&state, 4) ? 1 : 1 + seeded_below(&state, count - at);
		pool_into_vector(&pieces[made], segment, parts + at);
	}
	for (int level = 0; level < SWITCHES; level++) {
		uint32_t kept = 0;

		for (uint32_t at = 0, group; at < made; at += group) {
			group = 1 + seeded_below(&state, seeded_below(&state, made - at) + 1);
			merge(&pieces[at], group);
			pieces[kept++] = pieces[at];
		}
		made = kept;
	}
	pooled_clear(&pooled);
	for (uint32_t i = 0; i < made; i++)
		pooled_add_vector(&pooled, segment, &pieces[i]);
	pooled_write(&pooled, segment, 1, out + (size_t)segment.index * SEGMENT_LANES);
}

static void sum_bag(const struct xg_table *table, const float *const *rows, uint32_t count,
		    float *out)
{
	for (uint32_t index = 0; index < table->segments; index++)
		sum_in_network((struct segment){ .table = table, .index = index }, rows, count,
			       out);
}

static uint32_t random_bag(const float **rows)
{
	uint32_t count = seeded_below(&state, 2) ? XG_SLOT_ROWS : 1 + seeded_below(&state, 8);

	for (uint32_t i = 0; i < count; i++)
		rows[i] = cells[seeded_below(&state, ROWS)];
	return count;
}

TEST(auto_keeps_the_promise_on_every_kind_of_table)
{
	for (int trial = 0; trial < TRIALS; trial++) {
		struct xg_table *table = random_table(XG_PRECISION_AUTO, trial % KIND_COUNT);
		const float *rows[XG_SLOT_ROWS];
		uint32_t count = random_bag(rows);
		float out[DIM];

		sum_bag(table, rows, count, out);
		for (int j = 0; j < DIM; j++) {
			struct true_sum truth = {};

			for (uint32_t i = 0; i < count; i++)
				true_sum_add(&truth, rows[i][j]);
			ASSERT_TRUE(keeps_promise(&truth, out[j]));
			ASSERT_TRUE(count > 1 || bits_of(out[j]) == bits_of(rows[0][j]));
		}
		table_free(table);
	}
}

TEST(fixed_ignores_the_order_of_adding)
{
	for (int trial = 0; trial < TRIALS; trial++) {
		struct xg_table *table = random_table(XG_PRECISION_FIXED, trial % KIND_COUNT);
		const float *rows[XG_SLOT_ROWS];
		uint32_t count = random_bag(rows), first[DIM], second[DIM];

		sum_bag(table, rows, count, (float *)first);
		sum_bag(table, rows, count, (float *)second);
		ASSERT_EQ(0, memcmp(first, second, sizeof(first)));
		table_free(table);
	}
}

TEST(the_largest_fixed_cells_do_not_carry_between_lanes)
{
	struct xg_table *table = random_table(XG_PRECISION_FIXED, KIND_ONE_HOT);
	const float *rows[XG_SLOT_ROWS];
	float out[DIM];

	for (int j = 0; j < DIM; j++) {
		cells[0][j] = nextafterf(j % 3 ? 2 : -2, 0);
		table_scale_column(table, j, 1023);
	}
	for (int i = 0; i < XG_SLOT_ROWS; i++)
		rows[i] = cells[0];
	sum_bag(table, rows, XG_SLOT_ROWS, out);
	for (int j = 0; j < DIM; j++)
		EXPECT_EQ(bits_of(cells[0][j] * XG_SLOT_ROWS), bits_of(out[j]));
	table_free(table);
}

TEST(the_checksum_catches_every_pair_of_flipped_bits)
{
	enum {
		WORDS = 24
	};
	uint32_t words[WORDS];
	struct xg_checksum intact = {};

	for (int i = 0; i < WORDS; i++)
		words[i] = seeded_next(&state);
	/* The pair (0, 0) comes first, and flips nothing. */
	for (int first = 0; first < WORDS * 32; first++) {
		for (int second = 0; second < first + !first; second++) {
			struct xg_fletcher sums = {};
			struct xg_checksum checksum;

			for (int i = 0; i < WORDS; i++)
				xg_fletcher_add(
					&sums, words[i] ^
						       (uint32_t)(i == first / 32) << first % 32 ^
						       (uint32_t)(i == second / 32) << second % 32);
			checksum = xg_checksum_of(&sums);
			if (!first)
				intact = checksum;
			else
				ASSERT_NE(0, memcmp(&checksum, &intact, sizeof(checksum)));
		}
	}
}

TEST_HARNESS_MAIN
