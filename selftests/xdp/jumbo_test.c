// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A fabric with a jumbo MTU, and two ranks on each host. */
#include <bpf/bpf.h>
#include <kselftest_harness.h>

#include "check.h"

#define DIRECT_OPCODE 0xe8

FRAME_FIXTURE(jumbo)

static struct packet of_size(int opcode, size_t bytes)
{
	static uint8_t body[PACKET_CAPACITY];

	for (size_t i = 0; i < bytes; i++)
		body[i] = xg_mix(i);
	return make_message(&run, opcode, ROUTE(1, 2), body, bytes);
}

TEST_F(jumbo, only_forwarded_frames_fill_the_mtu)
{
	const size_t most = xg_forwarded_body_limit(XG_MAX_FRAME);
	struct packet refused[] = { of_size(DIRECT_OPCODE, most + 4),
				    of_size(XG_OP_RESPONSE, XG_MAX_BODY + 4) };
	int carriers;

	EXPECT_TRUE(forwarded(of_size(DIRECT_OPCODE, most), 1));
	EXPECT_TRUE(forwarded(of_size(XG_OP_CHUNK, XG_MAX_BODY + 4), 1));
	for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
		EXPECT_EQ(XDP_DROP, rig_ingress(sw, &refused[i], &carriers));
	EXPECT_EQ(2, rig_count(sw, XG_MAX_JOBS, XG_COUNT_DROP_MALFORMED));
	EXPECT_COUNT(FORWARDED, 2);
}

TEST_F(jumbo, ranks_of_one_host_are_answered_at_their_own_ports)
{
	run.channel = 1;
	ASSERT_EQ(1, ask_owner(REQUEST(ROUTE(0, 3, 1), { .row = 5, .total = 1 })));
	EXPECT_TRUE(yields(REQUEST(ROUTE(1, 2, 1), { .row = 5, .total = 1 }), 0,
			   RESPONSE(ROUTE(2, 1), SUM(0, 5), ack_record(2, 1))));
	EXPECT_COUNT(CACHE_HITS, 1);
}

TEST_F(jumbo, rank_cannot_use_its_neighbours_port)
{
	struct packet from = of_size(DIRECT_OPCODE, 8), to = from;
	int carriers;

	packet_header(&from)->source = 0;
	packet_header(&to)->bth.dest_qp = htonl(3);
	EXPECT_EQ(XDP_DROP, rig_ingress(sw, &from, &carriers));
	EXPECT_EQ(XDP_DROP, rig_ingress(sw, &to, &carriers));
	EXPECT_COUNT(DROP_SOURCE, 1);
	EXPECT_COUNT(DROP_DESTINATION, 1);
}

static bool can_split_frames(void)
{
	struct packet packet = of_size(DIRECT_OPCODE, 8);
	struct xdp_md context = { .data_end = ETH_HLEN };
	LIBBPF_OPTS(bpf_test_run_opts, split, .data_in = packet.data, .data_size_in = packet.bytes,
		    .ctx_in = &context, .ctx_size_in = sizeof(context));

	return !bpf_prog_test_run_opts(bpf_program__fd(sw->bpf->progs.xg_egress), &split);
}

/* As mlx5 hands them over, except that a test run keeps the Ethernet header linear. */
TEST_F(jumbo, headers_outside_the_linear_area)
{
	struct packet foreign = of_size(DIRECT_OPCODE, 8), spoofed = on_port(1, foreign);
	static struct rig_output out;

	if (!can_split_frames())
		SKIP(return, "needs Linux 6.18");
	rig_linear_bytes = ETH_HLEN;
	EXPECT_TRUE(forwarded(of_size(DIRECT_OPCODE, 0), 1));
	EXPECT_TRUE(forwarded(of_size(DIRECT_OPCODE, xg_forwarded_body_limit(XG_MAX_FRAME)), 1));
	ASSERT_EQ(1, ask_owner(REQUEST(ROUTE(0, 3, 1), { .row = 5, .total = 1 })));
	EXPECT_TRUE(yields(REQUEST(ROUTE(1, 2, 1), { .row = 5, .total = 1 }), 0,
			   RESPONSE(ROUTE(2, 1), SUM(0, 5), ack_record(2, 1))));
	EXPECT_COUNT(CACHE_HITS, 1);
	EXPECT_EQ(XDP_DROP, rig_run(sw, &spoofed, &out));
	EXPECT_COUNT(DROP_SOURCE, 1);
	packet_udp(&foreign)->dest = htons(53);
	EXPECT_EQ(XDP_PASS, rig_run(sw, &foreign, &out));
	EXPECT_TRUE(same_bytes(&foreign, out.packets));
}

FRAME_TEST_MAIN("[fabric]\nmtu = 9600\n[switch top]\ncache_lines = 64\nport = p0 a\nport = p1 b\n"
		"[host a]\naddress = 10.0.0.1\n[host b]\naddress = 10.0.0.2\n"
		"[job j]\nkey = 7\nchannels = 2\nhosts = a a b b\n")
