// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Sums in a real switch, by whichever adder it has: BPF's, or one of the kernel module's. */
#include <kselftest_harness.h>

#include "check.h"
#include "floats.h"

#define PER_FRAME 5

FRAME_FIXTURE(adder)

static bool slot_opens(int generation, int slots)
{
	struct xg_item items[2 * PER_FRAME];

	for (int i = 0; i < 2 * slots; i++)
		items[i] = (struct xg_item){
			.row = i, .slot = i / 2, .generation = generation, .total = 2
		};
	return forwarded(make_request(&run, ROUTE(0, 1), items, 2 * slots), 1);
}

/* The receipt comes on its own, so that a whole frame of sums leaves with it. */
static bool sums_are(int generation, struct xg_vector *a, struct xg_vector *b,
		     struct xg_vector *sums, int slots)
{
	for (int i = 0; i < slots; i++)
		a[i].head.generation = b[i].head.generation = sums[i].head.generation = generation;
	sums[slots] = receipt_record(1, 0);
	return slot_opens(generation, slots) &&
	       absorbed(make_response(&run, ROUTE(1, 0), a, slots)) &&
	       absorbed(make_response(&run, ROUTE(1, 0), b, slots)) &&
	       yields(RESPONSE(ROUTE(1, 0), sums[slots]), 0,
		      make_response(&run, ROUTE(1, 0), sums, slots + 1));
}

/* The sums of one frame share one claim on the FPU. */
static bool adder_counted(uint64_t frames)
{
	uint64_t adds = rig_count(sw, run.job, XG_COUNT_VECTORS_MERGED);
	uint64_t simd = rig_count(sw, run.job, XG_COUNT_SIMD_ADDS);
	char name[SWITCH_ADDER_SIZE];
	bool module = strcmp(switch_adder(sw, name), "bpf");

	printf("# adder %s: %lu adds, %lu in SIMD\n", switch_adder(sw, name), adds, simd);
	return adds == frames * PER_FRAME &&
	       rig_count(sw, run.job, XG_COUNT_MODULE_ADDS) == (module ? adds : 0) &&
	       rig_count(sw, run.job, XG_COUNT_FPU_SECTIONS) * PER_FRAME == simd;
}

TEST_F(adder, floats_match_the_cpu_bit_for_bit)
{
	uint64_t frames = 0;

	for (uint64_t pair = 0; pair < 2 * EDGE_FLOATS * EDGE_FLOATS; frames++) {
		struct xg_vector a[PER_FRAME], b[PER_FRAME], sums[PER_FRAME + 1];

		for (int i = 0; i < PER_FRAME; i++, pair += 2 * run.words) {
			a[i] = SUM(i, 2 * i);
			b[i] = SUM(i, 2 * i + 1);
			sums[i] = SUM(i, 2 * i, 2 * i + 1);
			float_vectors(pair, &a[i], &b[i], &sums[i]);
		}
		ASSERT_TRUE(sums_are(frames, a, b, sums, PER_FRAME));
	}
	EXPECT_TRUE(adder_counted(frames));
}

TEST_F(adder, blocks_match_the_host_at_every_width)
{
	uint64_t state = 1;

	for (run.words = 1; run.words <= XG_VECTOR_WORDS; run.words++) {
		struct xg_vector a[PER_FRAME], b[PER_FRAME], sums[PER_FRAME + 1];

		for (int i = 0; i < PER_FRAME; i++) {
			a[i] = SUM(i, 2 * i);
			b[i] = SUM(i, 2 * i + 1);
			b[i].head.exponent = i ? (int)seeded_below(&state, 61) - 30 : 0;
			for (int lane = 0; lane < 2 * run.words; lane++)
				b[i].lanes[lane] = seeded_next(&state);
			sums[i] = a[i];
			xg_vector_add(&sums[i], &b[i]);
		}
		ASSERT_TRUE(sums_are(run.words, a, b, sums, PER_FRAME));
	}
	EXPECT_TRUE(adder_counted(XG_VECTOR_WORDS));
}

TEST_F(adder, formats_never_mix)
{
	struct xg_vector block = SUM(0, 0), floats = SUM(0, 1), receipt = receipt_record(1, 0);

	floats.head.flags = XG_RECORD_IEEE;
	ASSERT_TRUE(slot_opens(0, 1));
	EXPECT_TRUE(yields(RESPONSE(ROUTE(1, 0), block, floats, receipt), 0,
			   RESPONSE(ROUTE(1, 0), floats, block, receipt)));
	EXPECT_COUNT(VECTORS_MERGED, 0);
	EXPECT_COUNT(VECTORS_UNMERGED, 1);
}

FRAME_TEST_MAIN(STAR("mode = reduce"))
