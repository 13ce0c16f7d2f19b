// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A box that routes, rather than bridges: frames come addressed to its ports. */
#include <kselftest_harness.h>

#include "check.h"

/* Host N has the MAC 02:00:00:00:00:0N and its port 02:00:00:00:01:0N. h2's is not yet known. */
static const char configure[] =
	"PATH=$PATH:/usr/sbin; set -e; echo 1 >/proc/sys/net/ipv4/ip_forward\n"
	"for n in 0 1 2; do\n"
	"	ip link set p$n address 02:00:00:00:01:0$n up\n"
	"	ip link set peer$n up\n"
	"	ip route add 10.0.0.$((n + 1)) dev p$n\n"
	"	[ $n = 2 ] || ip neighbour add 10.0.0.$((n + 1)) lladdr 02:00:00:00:00:0$n dev p$n\n"
	"done";

FRAME_FIXTURE(router)

static struct packet readdressed(struct packet packet, int port, size_t mac_offset, int ttl)
{
	memcpy(packet.data + mac_offset, (uint8_t[ETH_ALEN]){ 2, 0, 0, 0, 1, port }, ETH_ALEN);
	packet_ip(&packet)->ttl = ttl;
	packet_fix_ip_checksum(&packet);
	return packet;
}

static struct packet arriving(struct packet packet, int ttl)
{
	return readdressed(packet, packet.port, offsetof(struct ether_header, ether_dhost), ttl);
}

static struct packet leaving(struct packet packet, int port, int ttl)
{
	return readdressed(packet, port, offsetof(struct ether_header, ether_shost), ttl);
}

TEST_F(router, next_hops_are_addressed_and_the_ttl_falls)
{
	struct packet answer = RESPONSE(ROUTE(1, 0), SUM(0, 5), ack_record(1, 1));

	EXPECT_TRUE(yields(
		arriving(REQUEST(ROUTE(0, 1, 1), { .row = 5, .total = 1 }), 9), 1,
		leaving(REQUEST(ROUTE(0, 1, 1), { .row = 5, .fill = 1, .total = 1 }), 1, 8)));
	EXPECT_TRUE(yields(arriving(RESPONSE(ROUTE(1, 0), LONE(0, 5, 1), ack_record(1, 1)), 9), 0,
			   leaving(answer, 0, 8)));
	EXPECT_TRUE(
		yields(arriving(REQUEST(ROUTE(0, 1, 2), { .row = 5, .slot = 1, .total = 1 }), 9), 0,
		       leaving(RESPONSE(ROUTE(1, 0), SUM(1, 5), ack_record(1, 2)), 0, IPDEFTTL)));
	EXPECT_COUNT(CACHE_HITS, 1);
}

TEST_F(router, kernel_gets_expiring_frames_and_unknown_neighbours)
{
	struct packet packets[] = { arriving(REQUEST(ROUTE(0, 1), { .total = 1 }), 1),
				    arriving(REQUEST(ROUTE(0, 2), { .total = 1 }), 9) };
	static struct rig_output out;

	for (size_t i = 0; i < ARRAY_SIZE(packets); i++) {
		ASSERT_EQ(XDP_PASS, rig_run(sw, &packets[i], &out));
		EXPECT_TRUE(same_bytes(&packets[i], &out.packets[0]));
	}
	EXPECT_COUNT(PASSED, 2);
	EXPECT_COUNT(REQUESTS, 0);
}

int main(int argc, char **argv)
{
	/* The script runs in the rig's namespace. A switch reads its ports' MACs as it loads. */
	load_fabric(STAR(STAR_CACHE));
	switch_close(sw);
	if (system(configure))
		ksft_exit_fail_msg("cannot configure the router\n");
	sw = rig->switches[0] = switch_load(rig->fabric, 0, SWITCH_TEST_RUN);
	if (!sw)
		ksft_exit_fail_msg("%s\n", xg_error());
	return test_harness_run(argc, argv);
}
