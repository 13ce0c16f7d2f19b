// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The switch's accumulator in user space. As in an entry, its scales outlast each sum. */
#include <kselftest_harness.h>

#include "../../bpf/accumulator.h"
#include "cells.h"
#include "floats.h"

static struct xg_accumulator accumulator;
static uint32_t terms[XG_SLOT_ROWS][XG_VECTOR_LANES], results[XG_VECTOR_LANES];
static uint64_t state = 1;

static void add_up(int count, int words)
{
	accumulator_clear(&accumulator, words);
	for (int i = 0; i < count; i++)
		accumulator_add(&accumulator, terms[i], words);
	accumulator_round(&accumulator, results, words);
}

/* One rounding, and less than 2^-29 for each term. */
static bool adds_accurately(int count, int words)
{
	add_up(count, words);
	for (int lane = 0; lane < 2 * words; lane++) {
		struct true_sum truth = {};

		for (int i = 0; i < count; i++)
			true_sum_add(&truth, float_of(terms[i][lane]));
		if (within_roundings(&truth, float_of(results[lane]), 1 + (count - 1) / 32.0))
			continue;
		printf("# %d terms from %08x gave %a, not %La\n", count, terms[0][lane],
		       float_of(results[lane]), truth.sum);
		return false;
	}
	return true;
}

TEST(every_kind_of_row_after_every_other)
{
	for (int trial = 0; trial < 4000; trial++) {
		int count = 1 + seeded_below(&state, trial % 8 ? 8 : XG_SLOT_ROWS);
		enum cell_kind kind = seeded_below(&state, KIND_COUNT);

		for (int i = 0; i < count; i++)
			seeded_row(&state, kind, (float *)terms[i], XG_VECTOR_LANES);
		ASSERT_TRUE(adds_accurately(count, 1 + seeded_below(&state, XG_VECTOR_WORDS)));
	}
}

TEST(pairs_at_the_edges_with_infinities_and_nans)
{
	for (uint64_t pair = 0; pair < 8 * EDGE_FLOATS * EDGE_FLOATS;) {
		for (int lane = 0; lane < XG_VECTOR_LANES; lane++)
			float_pair(pair++, &terms[0][lane], &terms[1][lane]);
		ASSERT_TRUE(adds_accurately(2, XG_VECTOR_WORDS));
	}
}

TEST(one_term_of_any_exponent_survives_any_scale)
{
	for (int scale = 0; scale < MAX_UNIT; scale++) {
		for (uint32_t top = 0; top < 512; top++) {
			terms[0][0] = top << XG_FRACTION_BITS | (top % 256 == 255 ? 0 : 0x2aaaab);
			accumulator.scales[0] = scale;
			add_up(1, 1);
			ASSERT_EQ(terms[0][0], results[0]);
		}
	}
}

TEST(a_full_slot_at_the_top_of_the_window_fits)
{
	for (int i = 0; i < XG_SLOT_ROWS; i++) {
		terms[i][0] = (100 + MAX_SHIFT + 1) * XG_HIDDEN_BIT - 1;
		terms[i][1] = terms[i][0] | XG_FLOAT_SIGN;
	}
	memset(accumulator.scales, MAX_UNIT - 100, 2);
	EXPECT_TRUE(adds_accurately(XG_SLOT_ROWS, 1));
	EXPECT_EQ(MAX_UNIT - 100, accumulator.scales[0]);
}

/* Runs of ones and of zeros make ties and carries. */
TEST(values_of_every_size_round_as_the_cpu_does)
{
	for (int trial = 0; trial < 1000000; trial++) {
		int64_t value = (int64_t)(seeded_next(&state) >> (1 + seeded_below(&state, 63)));
		int64_t low = (1LL << seeded_below(&state, 63)) - 1;
		int scale = (int)seeded_below(&state, MAX_UNIT);

		value = (trial % 3 ? value & ~low : value | low) * (trial % 2 ? 1 : -1);
		ASSERT_EQ(bits_of((float)ldexpl(value, MAX_UNIT - scale - 150)),
			  round_lane(value, scale,
				     leading_zeros(&float_tables, magnitude_of(value)), 0));
	}
}

TEST_HARNESS_MAIN
