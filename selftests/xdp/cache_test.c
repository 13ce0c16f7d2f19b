// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The cache of a switch that also reduces. Rank 1 owns every row. */
#include <bpf/bpf.h>
#include <kselftest_harness.h>
#include <sched.h>

#include "check.h"

#define ROW 77

FRAME_FIXTURE(cache)

/* Slots are never used twice, so generations don't come into it. */
static int next_slot = 100;

/* Asks for a row as a bag of its own, through to the answer. Returns whether the owner saw it. */
static bool misses(uint32_t row)
{
	int slot = next_slot++;

	return ask_owner(REQUEST(ROUTE(0, 1, slot), { .row = row, .slot = slot, .total = 1 }));
}

static bool makes_pending(uint32_t row)
{
	return yields(REQUEST(ROUTE(0, 1, 1), { .row = row, .total = 1 }), 1,
		      REQUEST(ROUTE(0, 1, 1), { .row = row, .fill = 1, .total = 1 }));
}

/* Rank 2's item stays in the switch, and its request goes on to fetch an ack. */
static bool parks(uint32_t row)
{
	return yields(REQUEST(ROUTE(2, 1, 5), { .row = row, .slot = 3, .total = 1 }), 1,
		      make_request(&run, ROUTE(2, 1, 5, XG_FLAG_FENCE), NO_ITEMS));
}

static bool fills(uint32_t row)
{
	return yields(RESPONSE(ROUTE(1, 0), LONE(0, row, 1), ack_record(1, 1)), 0,
		      RESPONSE(ROUTE(1, 0), SUM(0, row), ack_record(1, 1)));
}

TEST_F(cache, invalid_then_pending_then_valid)
{
	ASSERT_TRUE(makes_pending(ROW));
	EXPECT_COUNT(CACHE_MISSES, 1);
	ASSERT_TRUE(fills(ROW));
	EXPECT_COUNT(CACHE_FILLS, 1);
	EXPECT_TRUE(yields(REQUEST(ROUTE(2, 1, 8), { .row = ROW, .slot = 4, .total = 1 }), 2,
			   RESPONSE(ROUTE(1, 2), SUM(4, ROW), ack_record(1, 8))));
	EXPECT_COUNT(CACHE_HITS, 1);
	EXPECT_COUNT(REQUESTS_SERVED, 1);
}

TEST_F(cache, hits_are_stripped_and_join_the_owners_sum)
{
	ASSERT_TRUE(misses(ROW));
	EXPECT_TRUE(yields(
		REQUEST(ROUTE(2, 1, 1), { .row = ROW, .total = 4 }, { .row = 1, .total = 4 },
			{ .row = ROW, .total = 4 }, { .row = 2, .total = 4 }),
		1, REQUEST(ROUTE(2, 1, 1), { .row = 1, .total = 4 }, { .row = 2, .total = 4 })));
	EXPECT_TRUE(yields(RESPONSE(ROUTE(1, 2), SUM(0, 1, 2), ack_record(1, 1)), 2,
			   RESPONSE(ROUTE(1, 2), SUM(0, ROW, ROW, 1, 2), ack_record(1, 1))));
	EXPECT_COUNT(CACHE_HITS, 2);
	EXPECT_COUNT(VECTORS_MERGED, 2);
}

TEST_F(cache, owners_sum_is_broken_up_only_at_the_third_miss)
{
	for (int miss = 1; miss <= 3; miss++) {
		struct plain_item items[] = { { .row = ROW, .slot = miss, .total = 3 },
					      { .row = miss, .slot = miss, .total = 3 },
					      { .row = 10 + miss, .slot = miss, .total = 3 } };
		struct packet request = make_request(&run, ROUTE(0, 1, miss), items, 3);

		items[0].fill = miss == 3;
		EXPECT_TRUE(yields(request, 1, make_request(&run, ROUTE(0, 1, miss), items, 3)));
	}
	EXPECT_COUNT(CACHE_MISSES, 9);
}

TEST_F(cache, hit_on_a_pending_line_is_served_behind_the_fill)
{
	ASSERT_TRUE(makes_pending(ROW));
	ASSERT_TRUE(parks(ROW));
	EXPECT_COUNT(PENDING_HITS, 1);
	ASSERT_TRUE(fills(ROW));
	EXPECT_TRUE(yields(RESPONSE(ROUTE(1, 2), ack_record(1, 5)), 2,
			   RESPONSE(ROUTE(1, 2), SUM(3, ROW), ack_record(1, 5))));
	EXPECT_COUNT(CACHE_HITS, 1);
	EXPECT_EQ(0, requester_state(2)->parked_requests);
}

TEST_F(cache, retry_waits_for_no_pending_line)
{
	struct route retry = ROUTE(2, 1, 5, XG_FLAG_CANCEL);

	ASSERT_TRUE(makes_pending(ROW));
	EXPECT_TRUE(yields(REQUEST(retry, { .row = ROW, .total = 1 }), 1,
			   REQUEST(retry, { .row = ROW, .fill = 1, .total = 1 })));
	EXPECT_COUNT(PENDING_HITS, 0);
}

TEST_F(cache, uncached_rows_take_no_line)
{
	EXPECT_TRUE(forwarded(REQUEST(ROUTE(0, 1, 1, XG_FLAG_UNCACHED), { .row = ROW, .total = 1 }),
			      1));
	EXPECT_TRUE(misses(ROW));
}

TEST_F(cache, stream_rows_are_filled_at_first_sight)
{
	struct route stream = ROUTE(0, 1, 1, XG_FLAG_STREAM);

	EXPECT_TRUE(yields(REQUEST(stream, { .row = 1, .total = 2 }, { .row = 2, .total = 2 }), 1,
			   REQUEST(stream, { .row = 1, .fill = 1, .total = 2 },
				   { .row = 2, .fill = 1, .total = 2 })));
}

TEST_F(cache, duplicate_ack_serves_nothing_twice)
{
	ASSERT_TRUE(makes_pending(ROW) && parks(ROW) && fills(ROW));
	ASSERT_TRUE(yields(RESPONSE(ROUTE(1, 2), ack_record(1, 5)), 2,
			   RESPONSE(ROUTE(1, 2), SUM(3, ROW), ack_record(1, 5))));
	EXPECT_TRUE(forwarded(RESPONSE(ROUTE(1, 2), ack_record(1, 5)), 2));
	EXPECT_COUNT(CACHE_HITS, 1);
}

TEST_F(cache, another_requests_ack_releases_nothing)
{
	ASSERT_TRUE(makes_pending(ROW) && parks(ROW) && fills(ROW));
	EXPECT_TRUE(absorbed(RESPONSE(ROUTE(1, 2), ack_record(1, 5 + XG_PARKED_REQUESTS))));
	EXPECT_COUNT(CACHE_HITS, 0);
}

TEST_F(cache, items_with_no_room_to_wait_go_on_to_the_owner)
{
	struct plain_item items[64];
	int carriers;

	ASSERT_TRUE(makes_pending(ROW));
	for (int slot = 0; slot <= XG_PARKED_ITEMS / ARRAY_SIZE(items); slot++) {
		struct packet request;

		for (size_t i = 0; i < ARRAY_SIZE(items); i++)
			items[i] = (struct plain_item){ .row = ROW,
							.slot = slot,
							.total = ARRAY_SIZE(items) };
		request = make_request(&run, ROUTE(2, 1, slot), items, ARRAY_SIZE(items));
		ASSERT_EQ(XDP_REDIRECT, rig_ingress(sw, &request, &carriers));
	}
	EXPECT_COUNT(PENDING_HITS, XG_PARKED_ITEMS);
	EXPECT_COUNT(CACHE_MISSES, 1 + ARRAY_SIZE(items));
}

TEST_F(cache, ack_that_overtakes_the_fill_goes_back_for_the_row)
{
	ASSERT_TRUE(makes_pending(ROW) && parks(ROW));
	ASSERT_TRUE(yields(RESPONSE(ROUTE(1, 2), ack_record(1, 5)), 1,
			   REQUEST(ROUTE(2, 1, 5, XG_FLAG_FENCE),
				   { .row = ROW, .slot = 3, .fill = 1, .total = 1 })));
	EXPECT_TRUE(yields(RESPONSE(ROUTE(1, 2), LONE(3, ROW, 1), ack_record(1, 5)), 2,
			   RESPONSE(ROUTE(1, 2), SUM(3, ROW), ack_record(1, 5))));
	EXPECT_FALSE(misses(ROW));
	EXPECT_COUNT(ASKED_AGAIN, 1);
	EXPECT_COUNT(NACKS, 0);
}

TEST_F(cache, late_items_beyond_one_small_request_wait_for_its_ack)
{
	struct packet ack = RESPONSE(ROUTE(1, 2), ack_record(1, 5));
	struct plain_item items[100];
	uint32_t rows[ARRAY_SIZE(items)];
	static struct rig_output out;
	struct packet request;

	for (size_t i = 0; i < ARRAY_SIZE(items); i++)
		items[i] = (struct plain_item){ .row = rows[i] = ROW, .total = ARRAY_SIZE(items) };
	ASSERT_TRUE(makes_pending(ROW));
	ASSERT_TRUE(yields(make_request(&run, ROUTE(2, 1, 5), items, ARRAY_SIZE(items)), 1,
			   make_request(&run, ROUTE(2, 1, 5, XG_FLAG_FENCE), NO_ITEMS)));
	rig_run(sw, &ack, &out);
	request = out.packets[0];
	ASSERT_TRUE(out.count == 1 && packet_is_request(&request));
	for (size_t left = read_items(&request, (struct plain_item[XG_MAX_ITEMS]){}); left; left--)
		ASSERT_TRUE(absorbed(RESPONSE(ROUTE(1, 2), LONE(0, ROW, 1))));
	EXPECT_TRUE(yields(ack, 2,
			   RESPONSE(ROUTE(1, 2), sum_record(&run, 0, rows, ARRAY_SIZE(rows)),
				    ack_record(1, 5))));
	EXPECT_COUNT(NACKS, 0);
	EXPECT_EQ(0, requester_state(2)->parked_requests);
}

/* Another switch has repacked these acks, in frames that can't go back to their owner. */
TEST_F(cache, lost_fill_gives_a_nack_and_the_line_is_asked_for_again)
{
	ASSERT_TRUE(makes_pending(ROW) && parks(ROW));
	EXPECT_TRUE(yields(RESPONSE(ROUTE(3, 2), ack_record(1, 5)), 2,
			   RESPONSE(ROUTE(3, 2), nack_record(&run, 3, ROW, 0), ack_record(1, 5))));
	EXPECT_COUNT(NACKS, 1);
	EXPECT_EQ(0, requester_state(2)->open_entries);
	EXPECT_TRUE(misses(ROW));
	EXPECT_FALSE(misses(ROW));
	EXPECT_COUNT(PENDING_HITS, 1);
}

TEST_F(cache, nack_releases_the_rest_of_the_sum)
{
	ASSERT_TRUE(misses(1) && makes_pending(ROW));
	ASSERT_TRUE(yields(
		REQUEST(ROUTE(2, 1, 5), { .row = 1, .total = 2 }, { .row = ROW, .total = 2 }), 1,
		make_request(&run, ROUTE(2, 1, 5, XG_FLAG_FENCE), NO_ITEMS)));
	EXPECT_TRUE(yields(
		RESPONSE(ROUTE(3, 2), ack_record(1, 5)), 2,
		RESPONSE(ROUTE(3, 2), nack_record(&run, 0, ROW, 0), SUM(0, 1), ack_record(1, 5))));
	EXPECT_COUNT(NACKS, 1);
}

TEST_F(cache, late_fill_of_an_overdue_line_is_taken)
{
	ASSERT_TRUE(makes_pending(ROW) && parks(ROW));
	ASSERT_TRUE(yields(RESPONSE(ROUTE(3, 2), ack_record(1, 5)), 2,
			   RESPONSE(ROUTE(3, 2), nack_record(&run, 3, ROW, 0), ack_record(1, 5))));
	ASSERT_TRUE(fills(ROW));
	EXPECT_FALSE(misses(ROW));
	EXPECT_COUNT(CACHE_FILLS, 1);
}

TEST_F(cache, new_table_version_misses_and_takes_the_old_line)
{
	ASSERT_TRUE(misses(ROW));
	run.key++;
	EXPECT_TRUE(makes_pending(ROW) && fills(ROW));
	EXPECT_FALSE(misses(ROW));
	run.key--;
	EXPECT_TRUE(misses(ROW));
	EXPECT_COUNT(CACHE_HITS, 1);
}

TEST_F(cache, eviction_on_request)
{
	const uint8_t flags = XG_FLAG_BYPASS | XG_FLAG_CANCEL | XG_FLAG_EVICT;

	ASSERT_TRUE(misses(ROW) && misses(1));
	EXPECT_TRUE(forwarded(REQUEST(ROUTE(0, 1, 9, flags), { .row = ROW, .total = 1 }), 1));
	EXPECT_COUNT(CACHE_EVICTIONS, 1);
	EXPECT_TRUE(misses(ROW));
	EXPECT_FALSE(misses(1));
}

static struct xg_vector at_epoch(uint32_t epoch, struct xg_vector record)
{
	record.head.proof = xg_proof_at_epoch(record.head.proof, epoch);
	return record;
}

TEST_F(cache, line_keeps_its_owners_epoch_until_it_is_evicted)
{
	const uint8_t evict = XG_FLAG_BYPASS | XG_FLAG_CANCEL | XG_FLAG_EVICT;

	for (uint16_t epoch = 1; epoch <= 2; epoch++) {
		struct plain_item item = { .row = ROW, .slot = epoch, .total = 1 }, fill = item;

		fill.fill = 1;
		ASSERT_TRUE(
			yields(REQUEST(ROUTE(0, 1, 1), item), 1, REQUEST(ROUTE(0, 1, 1), fill)));
		ASSERT_TRUE(yields(
			RESPONSE(ROUTE(1, 0), at_epoch(epoch, LONE(epoch, ROW, 1)),
				 ack_record(1, 1)),
			0,
			RESPONSE(ROUTE(1, 0), at_epoch(epoch, SUM(epoch, ROW)), ack_record(1, 1))));
		item.total = 2;
		EXPECT_TRUE(yields(REQUEST(ROUTE(2, 1, 2), item, item), 2,
				   RESPONSE(ROUTE(1, 2), at_epoch(2 * epoch, SUM(epoch, ROW, ROW)),
					    ack_record(1, 2))));
		EXPECT_TRUE(forwarded(REQUEST(ROUTE(2, 1, 3, evict), item), 1));
	}
	EXPECT_COUNT(CACHE_FILLS, 2);
	EXPECT_COUNT(CACHE_EVICTIONS, 2);
}

TEST_F(cache, half_row_is_served_bit_for_bit)
{
	struct xg_vector fill, row;

	run.words = XG_HALF_WORDS - 1;
	fill = LONE(0, ROW, 1);
	fill.head.flags = XG_RECORD_HALF;
	fill.lanes[0] = 0x7f818000; /* a signalling NaN and -0 */
	row = fill;
	row.head.fill = 0;
	ASSERT_TRUE(makes_pending(ROW));
	ASSERT_TRUE(yields(RESPONSE(ROUTE(1, 0), fill, ack_record(1, 1)), 0,
			   RESPONSE(ROUTE(1, 0), row, ack_record(1, 1))));
	EXPECT_TRUE(yields(REQUEST(ROUTE(2, 1, 8), { .row = ROW, .total = 1 }), 2,
			   RESPONSE(ROUTE(1, 2), row, ack_record(1, 8))));
	EXPECT_COUNT(CACHE_HITS, 1);
}

/* Appends a section with a slot of its own, and returns its end. */
static uint8_t *put_section(uint8_t *at, int item_bytes, const uint32_t *indexes, size_t count)
{
	struct xg_section section = {
		run.key, ROW, 3, .table = item_bytes, .item_count = count, .item_bytes = item_bytes
	};

	memcpy(at, &section, sizeof(section));
	for (size_t i = 0; i < count; i++)
		memcpy(at + sizeof(section) + i * item_bytes,
		       &(uint64_t){ xg_item_pack(item_bytes, 9, 0, indexes[i]) }, item_bytes);
	return at + xg_section_bytes(count, item_bytes);
}

/* Index 0 is the cached row. */
TEST_F(cache, sections_lose_their_hits_and_empty_ones_go)
{
	uint8_t asked[256] = {}, left[256] = {};
	uint8_t *in = asked + sizeof(struct xg_get), *out = left + sizeof(struct xg_get);

	in = put_section(in, 5, ROWS(0, 1, 0, 0xfffff, 2));
	out = put_section(out, 5, ROWS(1, 0xfffff, 2));
	in = put_section(in, 6, ROWS(0, 0, 0));
	in = put_section(in, 7, ROWS(UINT32_MAX, 3, 4, 0));
	out = put_section(out, 7, ROWS(UINT32_MAX, 3, 4));
	in = put_section(in, 4, ROWS(5, 0xfff));
	out = put_section(out, 4, ROWS(5, 0xfff));
	ASSERT_TRUE(misses(ROW));
	EXPECT_TRUE(yields(make_message(&run, XG_OP_GET_REDUCE, ROUTE(2, 1, 1), asked, in - asked),
			   1,
			   make_message(&run, XG_OP_GET_REDUCE, ROUTE(2, 1, 1), left, out - left)));
	EXPECT_COUNT(CACHE_HITS, 6);
}

TEST_F(cache, wipe_forgets_rows)
{
	ASSERT_TRUE(misses(ROW));
	ASSERT_EQ(0, switch_wipe(sw));
	EXPECT_TRUE(misses(ROW));
	EXPECT_COUNT(CACHE_HITS, 0);
}

/* Job 1 has four lines. */
static void fill_small_cache_with_hot_rows(void)
{
	run.job = 1;
	for (int i = 0; i < 4 * XG_CACHE_WAYS; i++)
		misses(i % XG_CACHE_WAYS);
}

TEST_F(cache, scan_evicts_nothing_in_use)
{
	fill_small_cache_with_hot_rows();
	for (uint32_t row = 1000; row < 1200; row++)
		ASSERT_TRUE(misses(row));
	for (uint32_t row = 0; row < XG_CACHE_WAYS; row++)
		EXPECT_FALSE(misses(row));
	EXPECT_COUNT(CACHE_EVICTIONS, 0);
}

TEST_F(cache, persistent_row_is_admitted_to_a_full_set)
{
	int tries = 0;

	fill_small_cache_with_hot_rows();
	while (misses(ROW))
		ASSERT_LT(tries++, 16);
	EXPECT_GT(tries, 1);
	EXPECT_COUNT(CACHE_EVICTIONS, 1);
}

TEST_F(cache, lines_of_a_finished_run_give_way_at_once)
{
	fill_small_cache_with_hot_rows();
	run.nonce++;
	run.key++;
	EXPECT_TRUE(misses(ROW));
	EXPECT_FALSE(misses(ROW));
	EXPECT_COUNT(CACHE_FILLS, XG_CACHE_WAYS + 1);
}

TEST_F(cache, one_request_becomes_many_full_frames)
{
	enum {
		FRAMES = 30,
		SLOTS = FRAMES * 5
	};
	struct xg_vector records[SLOTS + 1];
	struct plain_item items[SLOTS];
	struct packet request, empty = make_response(&run, ROUTE(1, 2), NULL, 0);
	static struct rig_output out;

	for (int slot = 0; slot < SLOTS; slot++) {
		items[slot] = (struct plain_item){ .row = ROW, .slot = slot, .total = 1 };
		records[slot] = SUM(slot, ROW);
	}
	records[SLOTS] = ack_record(1, 1);
	request = make_request(&run, ROUTE(2, 1, 1), items, SLOTS);
	ASSERT_TRUE(misses(ROW));
	rig_run(sw, &request, &out);
	/* The last carrier is spare, but the port would sit on its full bulk without it. */
	ASSERT_EQ(FRAMES + 1, out.count);
	EXPECT_TRUE(same_bytes(&empty, &out.packets[FRAMES]));
	for (int i = 0; i < FRAMES; i++) {
		struct packet expected =
			make_response(&run, ROUTE(1, 2), &records[i * 5], 5 + (i == FRAMES - 1));

		EXPECT_EQ(2, out.packets[i].port);
		EXPECT_TRUE(same_bytes(&expected, &out.packets[i]));
	}
	EXPECT_COUNT(CACHE_HITS, SLOTS);
}

/* Each request abandons the last one's sum, so nothing waits for a carrier. */
static void flood_with_hits(int requests)
{
	struct plain_item items[XG_SLOT_ROWS - 1];
	struct packet flood[2];

	for (int turn = 0; turn < 2; turn++) {
		for (size_t i = 0; i < ARRAY_SIZE(items); i++)
			items[i] = (struct plain_item){ ROW, .generation = turn << 15,
							.total = XG_SLOT_ROWS };
		flood[turn] =
			make_request(&run, ROUTE(0, 1, 1, XG_FLAG_FENCE), items, ARRAY_SIZE(items));
	}
	while (requests--) {
		struct xdp_md context = { .data_end = flood->bytes,
					  .ingress_ifindex = sw->ifindex[0] };
		LIBBPF_OPTS(bpf_test_run_opts, once, .data_in = flood[requests % 2].data,
			    .data_size_in = flood->bytes, .ctx_in = &context,
			    .ctx_size_in = sizeof(context));

		bpf_prog_test_run_opts(bpf_program__fd(sw->bpf->progs.xg_ingress), &once);
	}
}

TEST_F(cache, busy_cpu_says_so_in_its_acks_until_it_rests)
{
	struct packet probe = make_request(&run, ROUTE(2, 1, 3), NO_ITEMS);
	struct xg_vector ack = ack_record(1, 3), busy = ack;
	static struct rig_output out;

	ASSERT_TRUE(misses(ROW));
	rig_pin(sched_getcpu());
	/* Other tasks on this CPU would leave the switch less than half of it. */
	ASSERT_EQ(0, sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 }));
	for (int tries = 0; tries < 500 && !rig_count(sw, 0, XG_COUNT_BUSY_ACKS); tries++) {
		flood_with_hits(300);
		rig_run(sw, &probe, &out);
	}
	busy.head.flags = XG_RECORD_BUSY;
	EXPECT_TRUE(same_bytes((struct packet[]){ RESPONSE(ROUTE(1, 2), busy) }, out.packets));
	usleep(200000);
	EXPECT_TRUE(yields(probe, 2, RESPONSE(ROUTE(1, 2), ack)));
	EXPECT_COUNT(BUSY_ACKS, 1);
}

/* Isolation. */

TEST_F(cache, unrequested_fill_is_not_cached)
{
	ASSERT_TRUE(misses(1));
	EXPECT_TRUE(yields(RESPONSE(ROUTE(1, 0), LONE(0, ROW, 1), ack_record(1, 1)), 0,
			   RESPONSE(ROUTE(1, 0), LONE(0, ROW, 0), ack_record(1, 1))));
	EXPECT_COUNT(FILLS_REFUSED, 1);
	EXPECT_TRUE(misses(ROW));
}

TEST_F(cache, valid_line_is_not_overwritten)
{
	struct xg_vector wrong = LONE(0, ROW, 1);
	struct packet response;
	static struct rig_output out;

	wrong.lanes[0]++;
	response = RESPONSE(ROUTE(1, 0), wrong, ack_record(1, 1));
	ASSERT_TRUE(misses(ROW));
	rig_run(sw, &response, &out);
	EXPECT_COUNT(FILLS_REFUSED, 1);
	EXPECT_TRUE(yields(REQUEST(ROUTE(2, 1, 1), { .row = ROW, .total = 1 }), 2,
			   RESPONSE(ROUTE(1, 2), SUM(0, ROW), ack_record(1, 1))));
}

TEST_F(cache, jobs_share_no_rows_even_with_one_key)
{
	ASSERT_TRUE(misses(ROW));
	run.job = 1;
	EXPECT_TRUE(misses(ROW));
	EXPECT_COUNT(CACHE_HITS, 0);
}

TEST_F(cache, flooding_job_leaves_the_others_hits_alone)
{
	struct plain_item items[128];

	fill_small_cache_with_hot_rows();
	run.job = 0;
	run.words = 1;
	for (uint32_t round = 0; round < 200; round++) {
		for (uint32_t i = 0; i < ARRAY_SIZE(items); i++)
			items[i] = (struct plain_item){ .row = round / 5 * 128 + i,
							.slot = i,
							.generation = round,
							.total = 1 };
		ask_owner(make_request(&run, ROUTE(0, 1, round), items, ARRAY_SIZE(items)));
	}
	EXPECT_GT(rig_count(sw, 0, XG_COUNT_CACHE_EVICTIONS), 1024);
	run.job = 1;
	for (uint32_t row = 0; row < XG_CACHE_WAYS; row++)
		EXPECT_FALSE(misses(row));
	EXPECT_COUNT(CACHE_EVICTIONS, 0);
}

FRAME_TEST_MAIN(STAR(STAR_CACHE))
