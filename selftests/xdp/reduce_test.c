// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The reduction table and the outbox of a requester's own switch, with no cache. */
#include <kselftest_harness.h>

#include "check.h"

#define SLOTS 512 /* as in main() */
#define X 9

FRAME_FIXTURE(reduce)

static struct xg_vector holding(float value, struct xg_vector record)
{
	for (int lane = 0; lane < 2 * record.head.words; lane++)
		record.lanes[lane] = bits_of(value);
	return record;
}

/* Rank 0 asks ranks 1 and 2 for the rows of those numbers, in requests of those numbers. */
static bool ask_for_two(int slot, uint16_t generation)
{
	for (int owner = 1; owner <= 2; owner++)
		if (!forwarded(REQUEST(ROUTE(0, owner, owner), { .row = owner,
								 .slot = slot,
								 .generation = generation,
								 .total = 2 }),
			       owner))
			return false;
	return true;
}

static bool sums_two(struct xg_vector first, struct xg_vector second, struct xg_vector sum)
{
	return absorbed(RESPONSE(ROUTE(1, 0), first, ack_record(1, 1))) &&
	       yields(RESPONSE(ROUTE(2, 0), second, ack_record(2, 2)), 0,
		      RESPONSE(ROUTE(2, 0), ack_record(1, 1), sum, ack_record(2, 2)));
}

static bool sums_generation(int generation)
{
	return sums_two(of_generation(generation, SUM(X, 1)), of_generation(generation, SUM(X, 2)),
			of_generation(generation, SUM(X, 1, 2)));
}

/* TRACI's example: two requests for output X; data 5 is absorbed; data 2 releases 7, count 2. */
TEST_F(reduce, traci_walk_through)
{
	ASSERT_TRUE(ask_for_two(X, 0));
	EXPECT_EQ(1, requester_state(0)->open_entries);
	EXPECT_TRUE(
		sums_two(holding(5, SUM(X, 1)), holding(2, SUM(X, 2)), holding(7, SUM(X, 1, 2))));
	EXPECT_EQ(0, requester_state(0)->open_entries);
	EXPECT_COUNT(REQUESTS, 2);
	EXPECT_COUNT(RESPONSES, 2);
	EXPECT_COUNT(VECTORS_MERGED, 1);
	EXPECT_COUNT(VECTORS_EMITTED, 1);
	EXPECT_COUNT(FRAMES_EMITTED, 1);
}

TEST_F(reduce, sums_are_rounded_to_nearest_even)
{
	static const float cases[][3] = {
		{ 0x1p24F, 1, 0x1p24F },
		{ 0x1p24F, 3, 0x1p24F + 4 },
		{ 1e-30F, -5, -5 },
		{ 1e30F, -1e30F, 0 },
		{ 0x1p-149F, 0x1p-148F, 0x3p-149F },
		{ 3e38F, 3e38F, INFINITY },
		{ -INFINITY, 3e38F, -INFINITY },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		ASSERT_TRUE(ask_for_two(X, i));
		EXPECT_TRUE(sums_two(holding(cases[i][0], of_generation(i, SUM(X, 1))),
				     holding(cases[i][1], of_generation(i, SUM(X, 2))),
				     holding(cases[i][2], of_generation(i, SUM(X, 1, 2)))));
	}
	EXPECT_COUNT(VECTORS_MERGED, ARRAY_SIZE(cases));
}

TEST_F(reduce, lone_vector_keeps_every_bit)
{
	struct xg_vector lone = holding(-0.0F, SUM(X, 1));

	lone.lanes[1] = XG_FLOAT_INFINITY + 1; /* a signalling NaN */
	ASSERT_TRUE(forwarded(REQUEST(ROUTE(0, 1, 1), { .row = 1, .slot = X, .total = 1 }), 1));
	EXPECT_TRUE(forwarded(RESPONSE(ROUTE(1, 0), lone, ack_record(1, 1)), 0));
	EXPECT_COUNT(VECTORS_EMITTED, 1);
}

TEST_F(reduce, abandoned_sum_leaves_nothing_in_the_next)
{
	ASSERT_TRUE(ask_for_two(X, 0));
	ASSERT_TRUE(absorbed(RESPONSE(ROUTE(1, 0), holding(NAN, SUM(X, 1)))));
	ASSERT_TRUE(ask_for_two(X, 1));
	EXPECT_TRUE(sums_generation(1));
	EXPECT_COUNT(ENTRIES_ABANDONED, 1);
}

TEST_F(reduce, every_width)
{
	for (run.words = 1; run.words <= XG_VECTOR_WORDS; run.words++) {
		ASSERT_TRUE(ask_for_two(X, run.words));
		ASSERT_TRUE(sums_generation(run.words));
	}
	EXPECT_COUNT(VECTORS_MERGED, XG_VECTOR_WORDS);
}

TEST_F(reduce, nonfinite_mark_survives_a_merge)
{
	struct xg_vector second = integer_record(SUM(X, 2)), sum = integer_record(SUM(X, 1, 2));

	second.head.flags = sum.head.flags = XG_RECORD_NONFINITE;
	ASSERT_TRUE(ask_for_two(X, 0));
	EXPECT_TRUE(sums_two(integer_record(SUM(X, 1)), second, sum));
	EXPECT_COUNT(VECTORS_MERGED, 1);
}

TEST_F(reduce, own_switch_waits_for_rows_not_yet_asked_for)
{
	ASSERT_TRUE(forwarded(REQUEST(ROUTE(0, 1, 1), { .row = 1, .slot = X, .total = 2 }), 1));
	EXPECT_TRUE(absorbed(RESPONSE(ROUTE(1, 0), SUM(X, 1), ack_record(1, 1))));
	EXPECT_EQ(1, requester_state(0)->open_entries);
	EXPECT_COUNT(VECTORS_EMITTED, 0);
}

TEST_F(reduce, requesters_have_their_own_slots)
{
	ASSERT_TRUE(ask_for_two(X, 0));
	EXPECT_EQ(1, ask_owner(REQUEST(ROUTE(3, 1, 1), { .row = 5, .slot = X, .total = 1 })));
	EXPECT_TRUE(sums_generation(0));
	EXPECT_COUNT(VECTORS_MERGED, 1);
}

TEST_F(reduce, slot_beyond_the_table_is_passed_on)
{
	ASSERT_TRUE(ask_for_two(SLOTS, 0));
	EXPECT_TRUE(forwarded(RESPONSE(ROUTE(1, 0), SUM(SLOTS, 1), ack_record(1, 1)), 0));
	EXPECT_COUNT(VECTORS_UNMERGED, 1);
}

TEST_F(reduce, vectors_of_two_widths_are_not_added)
{
	struct xg_vector narrow = SUM(X, 2);

	narrow.head.words = 1;
	ASSERT_TRUE(ask_for_two(X, 0));
	EXPECT_TRUE(yields(RESPONSE(ROUTE(1, 0), SUM(X, 1), narrow, ack_record(1, 1)), 0,
			   RESPONSE(ROUTE(1, 0), narrow, SUM(X, 1), ack_record(1, 1))));
	EXPECT_COUNT(VECTORS_MERGED, 0);
}

TEST_F(reduce, duplicate_that_would_overflow_a_lane_is_not_added)
{
	struct xg_vector part = SUM(X, 1);

	part.head.count = XG_SLOT_ROWS - 1;
	ASSERT_TRUE(forwarded(REQUEST(ROUTE(0, 1, 1), { .slot = X, .total = XG_SLOT_ROWS }), 1));
	EXPECT_TRUE(forwarded(RESPONSE(ROUTE(1, 0), part, part, ack_record(1, 1)), 0));
	EXPECT_COUNT(VECTORS_MERGED, 0);
}

TEST_F(reduce, newer_generation_takes_the_slot)
{
	ASSERT_TRUE(ask_for_two(X, UINT16_MAX));
	ASSERT_TRUE(absorbed(RESPONSE(ROUTE(1, 0), of_generation(UINT16_MAX, SUM(X, 1)))));
	ASSERT_TRUE(ask_for_two(X, 0));
	EXPECT_TRUE(sums_generation(0));
	EXPECT_COUNT(ENTRIES_ABANDONED, 1);
	EXPECT_EQ(0, requester_state(0)->open_entries);
}

TEST_F(reduce, older_generation_neither_resets_nor_joins)
{
	struct xg_vector late = of_generation(UINT16_MAX - 100, SUM(X, 1)), ack = ack_record(1, 1);

	ack.head.flags = XG_RECORD_URGENT;
	ASSERT_TRUE(ask_for_two(X, 1));
	ASSERT_TRUE(ask_for_two(X, UINT16_MAX - 100));
	EXPECT_TRUE(forwarded(RESPONSE(ROUTE(1, 0), late, ack), 0));
	EXPECT_TRUE(sums_generation(1));
	EXPECT_COUNT(ENTRIES_ABANDONED, 0);
	EXPECT_COUNT(VECTORS_UNMERGED, 1);
}

TEST_F(reduce, duplicate_request_reopens_nothing)
{
	ASSERT_TRUE(ask_for_two(X, 0));
	ASSERT_TRUE(sums_generation(0));
	ASSERT_TRUE(ask_for_two(X, 0));
	EXPECT_EQ(0, requester_state(0)->open_entries);
	EXPECT_COUNT(REQUESTS, 4);
}

TEST_F(reduce, new_run_starts_afresh)
{
	struct packet stale = RESPONSE(ROUTE(2, 0), SUM(X, 2), ack_record(2, 2));

	ASSERT_TRUE(ask_for_two(X, 0));
	ASSERT_TRUE(absorbed(RESPONSE(ROUTE(1, 0), SUM(X, 1), ack_record(1, 1))));
	run.nonce++;
	run.key++;
	ASSERT_TRUE(ask_for_two(X, 0));
	EXPECT_TRUE(forwarded(stale, 0));
	EXPECT_TRUE(sums_generation(0));
	EXPECT_COUNT(FORWARDED, 1);
}

TEST_F(reduce, wiped_switch_forwards_what_it_awaited)
{
	run.channel = 1;
	ASSERT_TRUE(ask_for_two(X, 0));
	ASSERT_EQ(0, switch_wipe(sw));
	EXPECT_EQ(0, requester_state(0)->open_entries);
	EXPECT_TRUE(forwarded(RESPONSE(ROUTE(1, 0), SUM(X, 1), ack_record(1, 1)), 0));
	EXPECT_COUNT(FORWARDED, 1);
}

TEST_F(reduce, bypass_is_only_forwarded)
{
	uint64_t before;

	ASSERT_TRUE(ask_for_two(X, 0));
	before = state_digest();
	EXPECT_TRUE(
		forwarded(REQUEST(ROUTE(0, 1, 3, XG_FLAG_BYPASS), { .row = 1, .total = 1 }), 1));
	EXPECT_TRUE(forwarded(RESPONSE(ROUTE(1, 0, 0, XG_FLAG_BYPASS), SUM(X, 1)), 0));
	EXPECT_EQ(before, state_digest());
	EXPECT_COUNT(FORWARDED, 2);
}

TEST_F(reduce, cancellation_closes_the_entry)
{
	ASSERT_TRUE(ask_for_two(X, 0));
	EXPECT_TRUE(forwarded(REQUEST(ROUTE(0, 1, 3, XG_FLAG_BYPASS | XG_FLAG_CANCEL),
				      { .row = 1, .slot = X, .generation = 1, .total = 2 }),
			      1));
	EXPECT_EQ(0, requester_state(0)->open_entries);
	EXPECT_COUNT(ENTRIES_ABANDONED, 1);
}

TEST_F(reduce, results_are_held_while_more_must_follow)
{
	struct xg_vector urgent = ack_record(3, 4);

	urgent.head.flags = XG_RECORD_URGENT;
	ASSERT_TRUE(ask_for_two(X, 0));
	ASSERT_TRUE(forwarded(REQUEST(ROUTE(0, 3, 3), { .row = 3, .total = 1 }), 3));
	EXPECT_TRUE(absorbed(RESPONSE(ROUTE(3, 0), SUM(0, 3), ack_record(3, 3))));
	EXPECT_COUNT(FRAMES_EMITTED, 0);
	EXPECT_TRUE(yields(make_request(&run, ROUTE(0, 3, 4, XG_FLAG_URGENT), NO_ITEMS), 0,
			   RESPONSE(ROUTE(3, 0), SUM(0, 3), ack_record(3, 3), urgent)));
	EXPECT_TRUE(sums_generation(0));
}

TEST_F(reduce, fence_reaches_the_owner_with_no_items)
{
	EXPECT_TRUE(forwarded(make_request(&run, ROUTE(0, 1, 1, XG_FLAG_FENCE), NO_ITEMS), 1));
	EXPECT_COUNT(REQUESTS_SERVED, 0);
}

TEST_F(reduce, full_page_leaves_without_an_ack)
{
	struct plain_item items[6];

	for (int slot = 0; slot < 6; slot++)
		items[slot] = (struct plain_item){ .row = slot, .slot = slot, .total = 1 };
	ASSERT_TRUE(forwarded(make_request(&run, ROUTE(0, 1, 1), items, 6), 1));
	EXPECT_TRUE(absorbed(RESPONSE(ROUTE(1, 0), SUM(0, 0), SUM(1, 1), SUM(2, 2))));
	EXPECT_TRUE(yields(
		RESPONSE(ROUTE(1, 0), SUM(3, 3), SUM(4, 4), SUM(5, 5)), 0,
		RESPONSE(ROUTE(1, 0), SUM(0, 0), SUM(1, 1), SUM(2, 2), SUM(3, 3), SUM(4, 4))));
	EXPECT_COUNT(FRAMES_EMITTED, 1);
}

TEST_F(reduce, lost_carrier_strands_nothing)
{
	struct packet response = RESPONSE(ROUTE(1, 0), SUM(X, 1), ack_record(1, 1));
	struct packet carrier = response,
		      poll = make_request(&run, ROUTE(0, 1, 2, XG_FLAG_URGENT), NO_ITEMS);
	static struct rig_output out;
	int carriers;

	ASSERT_TRUE(forwarded(REQUEST(ROUTE(0, 1, 1), { .row = 1, .slot = X, .total = 1 }), 1));
	ASSERT_EQ(XDP_REDIRECT, rig_ingress(sw, &carrier, &carriers));
	rig_run(sw, &poll, &out);
	ASSERT_EQ(2, out.count);
	EXPECT_TRUE(same_bytes(&response, &out.packets[0]));
	/* Had it only been late, it would find nothing to carry. */
	EXPECT_FALSE(rig_egress(sw, &carrier));
	EXPECT_COUNT(FRAMES_EMITTED, 2);
}

TEST_F(reduce, uncached_items_open_entries_too)
{
	for (int owner = 1; owner <= 2; owner++)
		EXPECT_TRUE(forwarded(REQUEST(ROUTE(0, owner, owner, XG_FLAG_UNCACHED),
					      { .row = owner, .slot = X, .total = 2 }),
				      owner));
	EXPECT_TRUE(sums_generation(0));
	EXPECT_COUNT(CACHE_MISSES, 2);
	EXPECT_COUNT(VECTORS_MERGED, 1);
}

TEST_F(reduce, channels_have_their_own_slots_and_pages)
{
	for (run.channel = 0; run.channel < STAR_CHANNELS; run.channel++)
		ASSERT_TRUE(ask_for_two(X, run.channel));
	for (run.channel = 0; run.channel < STAR_CHANNELS; run.channel++)
		EXPECT_TRUE(sums_generation(run.channel));
	EXPECT_COUNT(VECTORS_MERGED, STAR_CHANNELS);
	EXPECT_COUNT(ENTRIES_ABANDONED, 0);
}

static struct packet with_ecn(uint8_t ecn, struct packet packet)
{
	packet_ip(&packet)->tos = IPTOS_DSCP_AF41 | ecn;
	packet_fix_ip_checksum(&packet);
	return packet;
}

TEST_F(reduce, congestion_mark_reaches_the_requester_once)
{
	struct packet probe = make_request(&run, ROUTE(0, 1, 3), NO_ITEMS);
	struct packet answer = RESPONSE(ROUTE(1, 0), ack_record(1, 3));

	ASSERT_TRUE(ask_for_two(X, 0));
	ASSERT_TRUE(absorbed(with_ecn(IPTOS_ECN_CE, RESPONSE(ROUTE(1, 0), SUM(X, 1)))));
	EXPECT_TRUE(yields(
		with_ecn(IPTOS_ECN_ECT0, RESPONSE(ROUTE(2, 0), SUM(X, 2), ack_record(2, 2))), 0,
		with_ecn(IPTOS_ECN_CE, RESPONSE(ROUTE(2, 0), SUM(X, 1, 2), ack_record(2, 2)))));
	for (uint8_t ecn = IPTOS_ECN_CE + 1; ecn--;)
		EXPECT_TRUE(yields(with_ecn(ecn, probe), 0, with_ecn(ecn, answer)));
}

static struct packet arrival(int from, uint32_t round, uint32_t count, uint64_t proof)
{
	struct xg_arrival body = { proof, round, count, run.fabric->jobs[0].rank_count - 1 };

	return make_message(&run, XG_OP_ARRIVE, ROUTE(from, 0), &body, sizeof(body));
}

TEST_F(reduce, arrivals_leave_as_one)
{
	int last = run.fabric->jobs[0].rank_count - 1;

	/* What a round that lost an arrival leaves is no part of the next. */
	EXPECT_TRUE(absorbed(arrival(1, 6, 1, 1000)));
	for (int rank = 1; rank < last; rank++)
		EXPECT_TRUE(absorbed(arrival(rank, 7, 1, 10)));
	EXPECT_TRUE(forwarded(arrival(last, 6, 1, 1000), 0));
	EXPECT_TRUE(yields(arrival(last, 7, 1, 10), 0, arrival(last, 7, last, 10UL * last)));
	EXPECT_TRUE(forwarded(arrival(1, 7, 1, 10), 0));
	EXPECT_COUNT(ARRIVALS_MERGED, last - 1);
}

FRAME_TEST_MAIN(STAR("mode = reduce\nslots = 512"))
