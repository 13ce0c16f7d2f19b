// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Switches beyond a requester's own. Ranks 0 and 1 are on the near switch, 2 and 3 on the far. */
#include <kselftest_harness.h>

#include "check.h"

#define ROW 77
#define TRUNK 2 /* the port to the next switch, on near and far */

enum {
	NEAR,
	FAR,
	CACHE_ONLY,
	FORWARD_ONLY
};

/* Ranks 4 and 5 are on switches with other modes, which hang off the far one. */
static const char fabric_text[] =
	"[switch near]\ncache_lines = 64\nport = p0 h0\nport = p1 h1\nport = p2 far\n"
	"[switch far]\ncache_lines = 64\ntransit_slots = 8\n"
	"port = p0 h2\nport = p1 h3\nport = p2 near\nport = p3 cache\nport = p4 forward\n"
	"[switch cache]\nmode = cache\ncache_lines = 64\nport = p0 h4\nport = p1 far\n"
	"[switch forward]\nmode = forward\nport = p0 h5\nport = p1 far\n"
	"[host h0]\naddress = 10.0.0.1\n[host h1]\naddress = 10.0.0.2\n"
	"[host h2]\naddress = 10.0.0.3\n[host h3]\naddress = 10.0.0.4\n"
	"[host h4]\naddress = 10.0.0.5\n[host h5]\naddress = 10.0.0.6\n"
	"[job all]\nkey = 7\nhosts = h0 h1 h2 h3 h4 h5\n";

FRAME_FIXTURE(transit)

static void at(int index)
{
	sw = rig->switches[index];
}

static struct packet ask_row(int from, int fill)
{
	return REQUEST(ROUTE(from, 2, 1), { .row = ROW, .fill = fill, .total = 1 });
}

static struct packet answer(int to, struct xg_vector record)
{
	return RESPONSE(ROUTE(2, to), record, ack_record(2, 1));
}

/* Two rows of a bag of nine, so that neither is a lone miss. */
static bool far_forwards_pair(int owner, int slot)
{
	at(FAR);
	return forwarded(on_port(TRUNK, REQUEST(ROUTE(0, owner, owner),
						{ .row = owner, .slot = slot, .total = 9 },
						{ .row = 10 + owner, .slot = slot, .total = 9 })),
			 owner - 2);
}

TEST_F(transit, entry_awaits_only_the_rows_that_went_by)
{
	ASSERT_TRUE(far_forwards_pair(2, 0) && far_forwards_pair(3, 0));
	EXPECT_TRUE(yields(RESPONSE(ROUTE(2, 0), SUM(0, 2, 12), ack_record(2, 2)), TRUNK,
			   RESPONSE(ROUTE(2, 0), ack_record(2, 2))));
	EXPECT_TRUE(yields(RESPONSE(ROUTE(3, 0), SUM(0, 3, 13), ack_record(3, 3)), TRUNK,
			   RESPONSE(ROUTE(3, 0), SUM(0, 2, 12, 3, 13), ack_record(3, 3))));
	EXPECT_COUNT(VECTORS_MERGED, 1);
	EXPECT_EQ(0, requester_state(0)->open_entries);
}

TEST_F(transit, entry_reopens_for_a_later_part_of_the_bag)
{
	for (int owner = 2; owner <= 3; owner++) {
		ASSERT_TRUE(far_forwards_pair(owner, 0));
		EXPECT_EQ(1, requester_state(0)->open_entries);
		EXPECT_TRUE(forwarded(RESPONSE(ROUTE(owner, 0), SUM(0, owner, 10 + owner),
					       ack_record(owner, owner)),
				      TRUNK));
	}
	EXPECT_COUNT(VECTORS_UNMERGED, 0);
}

TEST_F(transit, full_table_is_bypassed)
{
	ASSERT_TRUE(far_forwards_pair(2, 8) && far_forwards_pair(3, 8));
	EXPECT_TRUE(forwarded(RESPONSE(ROUTE(2, 0), SUM(8, 2, 12), ack_record(2, 2)), TRUNK));
	EXPECT_COUNT(VECTORS_UNMERGED, 1);
}

static bool row_reaches_its_owner(void)
{
	at(NEAR);
	if (!yields(ask_row(0, 0), TRUNK, ask_row(0, 1)))
		return false;
	at(FAR);
	return yields(on_port(TRUNK, ask_row(0, 1)), 0, ask_row(0, 2));
}

TEST_F(transit, one_answer_fills_both_caches)
{
	ASSERT_TRUE(row_reaches_its_owner());
	EXPECT_TRUE(yields(answer(0, LONE(0, ROW, 2)), TRUNK, answer(0, LONE(0, ROW, 1))));
	EXPECT_COUNT(CACHE_FILLS, 1);
	EXPECT_TRUE(yields(ask_row(3, 0), 1, answer(3, SUM(0, ROW))));
	at(NEAR);
	EXPECT_TRUE(yields(on_port(TRUNK, answer(0, LONE(0, ROW, 1))), 0, answer(0, SUM(0, ROW))));
	EXPECT_COUNT(CACHE_FILLS, 1);
	EXPECT_TRUE(yields(ask_row(1, 0), 1, answer(1, SUM(0, ROW))));
}

TEST_F(transit, later_cache_returns_a_fill_on_its_own)
{
	at(FAR);
	ASSERT_EQ(1, ask_owner(ask_row(3, 0)));
	EXPECT_TRUE(yields(
		on_port(TRUNK, REQUEST(ROUTE(0, 2, 1), { .row = ROW, .fill = 1, .total = 3 },
				       { .row = ROW, .total = 3 }, { .row = ROW, .total = 3 })),
		TRUNK, RESPONSE(ROUTE(2, 0), LONE(0, ROW, 1), SUM(0, ROW, ROW), ack_record(2, 1))));
	EXPECT_COUNT(CACHE_HITS, 3);
}

TEST_F(transit, nack_of_a_fill_frees_the_earlier_line)
{
	struct xg_vector nack = nack_record(&run, 0, ROW, 1);

	at(NEAR);
	ASSERT_TRUE(yields(ask_row(0, 0), TRUNK, ask_row(0, 1)));
	at(FAR);
	ASSERT_TRUE(yields(ask_row(3, 0), 0, ask_row(3, 1)));
	ASSERT_TRUE(yields(on_port(TRUNK, ask_row(0, 1)), 0,
			   make_request(&run, ROUTE(0, 2, 1, XG_FLAG_FENCE), NO_ITEMS)));
	EXPECT_TRUE(yields(RESPONSE(ROUTE(3, 0), ack_record(2, 1)), TRUNK,
			   RESPONSE(ROUTE(3, 0), nack, ack_record(2, 1))));
	EXPECT_COUNT(NACKS, 1);
	at(NEAR);
	EXPECT_TRUE(yields(on_port(TRUNK, answer(0, nack)), 0,
			   answer(0, nack_record(&run, 0, ROW, 0))));
	EXPECT_TRUE(yields(ask_row(1, 0), TRUNK, ask_row(1, 1)));
	EXPECT_COUNT(PENDING_HITS, 0);
}

TEST_F(transit, rank_from_the_wrong_side_is_dropped)
{
	struct packet packets[] = { on_port(TRUNK, ask_row(0, 0)), on_port(1, ask_row(3, 0)) };
	int carriers;

	at(NEAR);
	for (size_t i = 0; i < ARRAY_SIZE(packets); i++)
		EXPECT_EQ(XDP_DROP, rig_ingress(sw, &packets[i], &carriers));
	EXPECT_COUNT(DROP_SOURCE, 2);
}

TEST_F(transit, cache_mode_pools_a_slots_hits_as_its_owner_would)
{
	at(CACHE_ONLY);
	ASSERT_TRUE(yields(ask_row(4, 0), 1, ask_row(4, 1)));
	ASSERT_TRUE(yields(on_port(1, answer(4, LONE(0, ROW, 1))), 0, answer(4, LONE(0, ROW, 0))));
	EXPECT_TRUE(yields(
		REQUEST(ROUTE(4, 2, 2), { .row = ROW, .total = 2 }, { .row = ROW, .total = 2 }), 0,
		RESPONSE(ROUTE(2, 4), SUM(0, ROW, ROW), ack_record(2, 2))));
	EXPECT_COUNT(CACHE_HITS, 2);
	EXPECT_COUNT(VECTORS_MERGED, 0);
}

TEST_F(transit, forward_mode_changes_nothing)
{
	at(FORWARD_ONLY);
	EXPECT_TRUE(forwarded(ask_row(5, 0), 1));
	EXPECT_TRUE(forwarded(on_port(1, answer(5, SUM(0, ROW))), 0));
	EXPECT_COUNT(FORWARDED, 2);
	EXPECT_COUNT(REQUESTS, 0);
}

FRAME_TEST_MAIN(fabric_text)
