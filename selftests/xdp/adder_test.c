// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Sums in a real switch, by whichever adder it has: BPF's, or one of the kernel module's. */
#include <kselftest_harness.h>

#include "check.h"
#include "floats.h"

#define PER_FRAME 5

FRAME_FIXTURE(adder)

static struct xg_vector terms[XG_SLOT_ROWS][PER_FRAME], sums[PER_FRAME];
static uint64_t state = 1, adds;

static bool slots_open(int generation, int slots, int rows)
{
	for (int slot = 0; slot < slots; slot++)
		if (!forwarded(REQUEST(ROUTE(0, 1),
				       { .slot = slot, .generation = generation, .total = rows }),
			       1))
			return false;
	return true;
}

/* Sends each slot so many of the terms. The ack comes on its own, and brings out the sums. */
static bool add_in_switch(int rows, int flags)
{
	struct packet ack = RESPONSE(ROUTE(1, 0), ack_record(1, 0));
	static struct rig_output out;
	static uint16_t generation;
	size_t offset = 0;

	if (!slots_open(++generation, PER_FRAME, rows))
		return false;
	for (int row = 0; row < rows; row++) {
		for (int slot = 0; slot < PER_FRAME; slot++) {
			terms[row][slot].head = of_generation(generation, SUM(slot, row)).head;
			terms[row][slot].head.flags = flags;
		}
		if (!absorbed(make_response(&run, ROUTE(1, 0), terms[row], PER_FRAME)))
			return false;
	}
	adds += (rows - 1UL) * PER_FRAME;
	rig_run(sw, &ack, &out);
	for (int slot = 0; slot < PER_FRAME; slot++)
		if (out.count != 1 || !next_record(out.packets, &offset, &sums[slot]) ||
		    sums[slot].head.count != rows || sums[slot].head.slot != slot)
			return false;
	return true;
}

static bool adds_floats(int rows)
{
	if (!add_in_switch(rows, XG_RECORD_FLOATS))
		return false;
	for (int at = 0; at < PER_FRAME * 2 * run.words; at++) {
		int slot = at % PER_FRAME, lane = at / PER_FRAME;
		struct true_sum truth = {};

		for (int row = 0; row < rows; row++)
			true_sum_add(&truth, float_of(terms[row][slot].lanes[lane]));
		if (!keeps_promise(&truth, float_of(sums[slot].lanes[lane])))
			return false;
	}
	return true;
}

/* The sums of one frame share one claim on the FPU. */
static bool adder_counted(void)
{
	uint64_t simd = rig_count(sw, run.job, XG_COUNT_SIMD_ADDS);
	char name[SWITCH_ADDER_SIZE];
	bool module = strcmp(switch_adder(sw, name), "bpf");

	printf("# adder %s: %lu adds, %lu in SIMD\n", switch_adder(sw, name), adds, simd);
	return adds == rig_count(sw, run.job, XG_COUNT_VECTORS_MERGED) &&
	       rig_count(sw, run.job, XG_COUNT_MODULE_ADDS) == (module ? adds : 0) &&
	       rig_count(sw, run.job, XG_COUNT_FPU_SECTIONS) * PER_FRAME == simd;
}

TEST_F(adder, pairs_at_the_edges_keep_the_promise)
{
	for (uint64_t pair = 0; pair < 2 * EDGE_FLOATS * EDGE_FLOATS;) {
		for (int slot = 0; slot < PER_FRAME; slot++)
			for (int lane = 0; lane < XG_VECTOR_LANES; lane++)
				float_pair(pair++, &terms[0][slot].lanes[lane],
					   &terms[1][slot].lanes[lane]);
		ASSERT_TRUE(adds_floats(2));
	}
	EXPECT_TRUE(adder_counted());
}

TEST_F(adder, every_kind_of_row_keeps_the_promise_at_every_width)
{
	for (int trial = 0; trial < 2 * XG_VECTOR_WORDS; trial++) {
		int rows = trial % 16 ? 2 + (int)seeded_below(&state, 8) : XG_SLOT_ROWS;

		run.words = XG_VECTOR_WORDS - trial % XG_VECTOR_WORDS;
		for (int slot = 0; slot < PER_FRAME; slot++) {
			enum cell_kind kind = seeded_below(&state, KIND_COUNT);

			for (int row = 0; row < rows; row++)
				seeded_row(&state, kind, (float *)terms[row][slot].lanes,
					   XG_VECTOR_LANES);
		}
		ASSERT_TRUE(adds_floats(rows));
	}
	EXPECT_TRUE(adder_counted());
}

TEST_F(adder, integers_add_as_wrapping_words_at_every_width)
{
	for (run.words = 1; run.words <= XG_VECTOR_WORDS; run.words++) {
		xg_word *a = (xg_word *)terms[0][0].lanes, *b = (xg_word *)terms[1][0].lanes;

		for (int i = 0; i < run.words; i++) {
			a[i] = seeded_next(&state);
			b[i] = seeded_next(&state);
		}
		ASSERT_TRUE(add_in_switch(2, 0));
		for (int i = 0; i < run.words; i++)
			ASSERT_EQ(a[i] + b[i], ((xg_word *)sums[0].lanes)[i]);
	}
	EXPECT_TRUE(adder_counted());
}

static float half_at(const struct xg_vector *vector, int lane)
{
	return float_of((uint32_t)((const uint16_t *)vector->lanes)[lane] << 16);
}

/* These sums are exact in FP32, so every adder has only the last rounding to get right. */
TEST_F(adder, halves_are_rounded_once_at_every_width)
{
	const int rows = 5;

	for (run.words = 1; run.words <= XG_HALF_WORDS; run.words++) {
		for (int at = 0; at < rows * PER_FRAME * XG_VECTOR_LANES; at++)
			((uint16_t *)terms[at % rows][at / rows % PER_FRAME]
				 .lanes)[at / rows / PER_FRAME] =
				(bits_of(1) >> 16) + (seeded_next(&state) & 0x83ff);
		ASSERT_TRUE(add_in_switch(rows, XG_RECORD_HALF));
		for (int at = 0; at < PER_FRAME * 4 * run.words; at++) {
			const struct xg_vector *sum = &sums[at % PER_FRAME];
			float exact = 0, fraction;
			int exponent;

			for (int row = 0; row < rows; row++)
				exact += half_at(&terms[row][at % PER_FRAME], at / PER_FRAME);
			fraction = frexpf(exact, &exponent);
			ASSERT_TRUE(sum->head.flags == XG_RECORD_HALF &&
				    sum->head.words == run.words);
			ASSERT_TRUE(ldexpf(rintf(256 * fraction), exponent - 8) ==
				    half_at(sum, at / PER_FRAME));
		}
	}
	EXPECT_TRUE(adder_counted());
}

TEST_F(adder, halves_at_the_edges)
{
	/* Two terms and their sum: infinities, an overflow, denormals and a tie. */
	static const uint16_t cases[4][3] = { { 0x7f80, 0xff7f, 0x7f80 },
					      { 0xff7f, 0xff7f, 0xff80 },
					      { 0x0001, 0x007f, 0x0080 },
					      { 0x3f81, 0x3b80, 0x3f82 } };
	uint16_t *a = (uint16_t *)terms[0][0].lanes, *b = (uint16_t *)terms[1][0].lanes;

	run.words = 2;
	for (int i = 0; i < 4; i++) {
		a[i] = cases[i][0];
		b[i] = cases[i][1];
	}
	a[4] = 0x7f81;
	a[5] = 0x7f80;
	b[5] = 0xff80;
	ASSERT_TRUE(add_in_switch(2, XG_RECORD_HALF));
	for (int i = 0; i < 4; i++)
		EXPECT_EQ(cases[i][2], ((uint16_t *)sums->lanes)[i]);
	EXPECT_TRUE(isnan(half_at(sums, 4)) && isnan(half_at(sums, 5)));
}

TEST_F(adder, formats_never_mix)
{
	struct xg_vector floats = SUM(0, 0), integers = integer_record(SUM(0, 1));
	struct xg_vector ack = ack_record(1, 0);

	ASSERT_TRUE(slots_open(0, 1, 2));
	EXPECT_TRUE(yields(RESPONSE(ROUTE(1, 0), floats, integers, ack), 0,
			   RESPONSE(ROUTE(1, 0), integers, floats, ack)));
	EXPECT_COUNT(VECTORS_MERGED, 0);
	EXPECT_COUNT(VECTORS_UNMERGED, 1);
}

FRAME_TEST_MAIN(STAR("mode = reduce"))
