// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Frames that the switch must drop, or leave to the kernel, with its tables unchanged. */
#include <bpf/bpf.h>
#include <kselftest_harness.h>

#include "check.h"

#define NO_JOB XG_MAX_JOBS
#define PAGE_VECTORS 5

FRAME_FIXTURE(guard)

static struct packet request(void)
{
	return REQUEST(ROUTE(0, 1, 1), { .row = 1, .total = 1 });
}

static bool meets(int verdict, struct packet packet, int job, enum xg_counter reason)
{
	uint64_t count = rig_count(sw, job, reason), drops = total_drops(), state = state_digest();
	static struct rig_output out;

	return rig_run(sw, &packet, &out) == verdict && rig_count(sw, job, reason) == count + 1 &&
	       total_drops() == drops + (verdict == XDP_DROP) && state_digest() == state &&
	       (verdict == XDP_DROP || same_bytes(&packet, &out.packets[0]));
}

#define EXPECT_DROP(packet, job, reason) \
	EXPECT_TRUE(meets(XDP_DROP, packet, job, XG_COUNT_DROP_##reason))
#define EXPECT_PASS(packet) EXPECT_TRUE(meets(XDP_PASS, packet, NO_JOB, XG_COUNT_PASSED))

/* The packet after one assignment and a fix, such as packet_fix_checksum. */
#define CHANGED(original, part, field, value, fix)   \
	({                                           \
		struct packet copy = original;       \
		packet_##part(&copy)->field = value; \
		fix(&copy);                          \
		copy;                                \
	})
#define WITH_IP(field, value) CHANGED(request(), ip, field, value, packet_fix_ip_checksum)
#define WITH_UDP(field, value) CHANGED(request(), udp, field, value, packet_fix_ip_checksum)
#define WITH_HEADER(field, value) CHANGED(request(), header, field, value, packet_fix_checksum)

static struct packet with_inserted(struct packet packet, size_t offset, const uint8_t word[4])
{
	memmove(packet.data + offset + 4, packet.data + offset, packet.bytes - offset);
	memcpy(packet.data + offset, word, 4);
	packet.bytes += 4;
	return packet;
}

static struct packet with_tag(struct packet packet, uint16_t type)
{
	return with_inserted(packet, 2 * ETH_ALEN, (uint8_t[]){ type >> 8, type, 0, 5 });
}

static struct packet with_options(struct packet packet)
{
	packet = with_inserted(packet, ETH_HLEN + sizeof(struct iphdr),
			       (uint8_t[]){ IPOPT_NOP, IPOPT_NOP, IPOPT_NOP, IPOPT_END });
	packet_ip(&packet)->ihl++;
	return CHANGED(packet, ip, tot_len, htons(packet.bytes - ETH_HLEN), packet_fix_ip_checksum);
}

TEST_F(guard, other_traffic_reaches_the_kernel_untouched)
{
	static const uint16_t types[] = { ETHERTYPE_ARP, ETHERTYPE_IPV6, 0x88cc };
	struct packet dns = WITH_UDP(dest, htons(53)), runt = request();

	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		struct packet packet = request();

		((struct ether_header *)packet.data)->ether_type = htons(types[i]);
		EXPECT_PASS(packet);
	}
	EXPECT_PASS(WITH_IP(protocol, IPPROTO_TCP));
	EXPECT_PASS(WITH_IP(protocol, IPPROTO_ICMP));
	EXPECT_PASS(WITH_IP(frag_off, htons(100)));
	EXPECT_PASS(WITH_UDP(dest, htons(4791)));
	EXPECT_PASS(dns);
	EXPECT_PASS(with_options(dns));
	EXPECT_PASS(with_tag(dns, ETHERTYPE_VLAN));
	EXPECT_PASS(CHANGED(dns, ip, frag_off, htons(IP_MF), packet_fix_ip_checksum));
	runt.bytes = ETH_HLEN;
	EXPECT_PASS(runt);
}

TEST_F(guard, fragments_options_and_tags)
{
	EXPECT_DROP(WITH_IP(frag_off, htons(IP_MF)), NO_JOB, FRAGMENT);
	EXPECT_DROP(with_options(request()), NO_JOB, IP_OPTIONS);
	EXPECT_DROP(with_tag(request(), ETHERTYPE_VLAN), NO_JOB, TAGGED);
	EXPECT_DROP(with_tag(with_tag(request(), ETHERTYPE_VLAN), ETH_P_8021AD), NO_JOB, TAGGED);
}

TEST_F(guard, malformed_headers)
{
	static const uint8_t body[XG_MAX_BODY];
	const struct route route = { 0, 1 };

	EXPECT_DROP(WITH_HEADER(version, XG_WIRE_VERSION + 1), NO_JOB, VERSION);
	EXPECT_DROP(WITH_HEADER(bth.opcode, 0x04), NO_JOB, MALFORMED);
	EXPECT_DROP(WITH_HEADER(bth.opcode, XG_OP_CARRIER), NO_JOB, MALFORMED);
	EXPECT_DROP(WITH_IP(version, 5), NO_JOB, MALFORMED);
	EXPECT_DROP(WITH_IP(tot_len, htons(XG_IP_UDP_BYTES)), NO_JOB, MALFORMED);
	EXPECT_DROP(WITH_UDP(len, htons(1000)), NO_JOB, MALFORMED);
	EXPECT_DROP(make_message(&run, XG_OP_PING, route, body, 18), NO_JOB, MALFORMED);
	EXPECT_DROP(
		make_message(&run, XG_OP_PING, route, body, xg_body_limit(rig->fabric->mtu) + 4),
		NO_JOB, MALFORMED);
}

TEST_F(guard, every_truncation)
{
	uint64_t state = state_digest();
	int carriers;

	for (uint32_t bytes = PACKET_HEADERS; bytes < request().bytes; bytes++) {
		struct packet packet = request();

		packet.bytes = bytes;
		ASSERT_EQ(XDP_DROP, rig_ingress(sw, &packet, &carriers));
	}
	EXPECT_EQ(request().bytes - PACKET_HEADERS, rig_count(sw, NO_JOB, XG_COUNT_DROP_MALFORMED));
	EXPECT_EQ(state, state_digest());
}

TEST_F(guard, malformed_requests)
{
	static const struct {
		struct xg_get get;
		struct xg_section section;
		uint32_t items[4];
	} bad[] = {
		{ {}, { .item_count = 4, .item_bytes = 4 }, { ~0, 0, ~0, ~0 } },
		{ {}, { .item_count = 0, .item_bytes = 4 }, { ~0, ~0, ~0, ~0 } },
		{ {}, { .item_count = 3, .item_bytes = 4 }, { ~0, ~0, ~0, ~0 } },
		{ {}, { .item_count = 5, .item_bytes = 4 }, { ~0, ~0, ~0, ~0 } },
		{ {}, { .item_count = 5, .item_bytes = 3 }, { ~0, ~0, ~0, ~0 } },
		{ {}, { .item_count = 2, .item_bytes = 8 }, { ~0, ~0, ~0, ~0 } },
		{ {}, { .item_count = UINT16_MAX, .item_bytes = 7 }, { ~0, ~0, ~0, ~0 } },
	};
	const struct route route = { 0, 1 };

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		EXPECT_DROP(make_message(&run, XG_OP_GET_REDUCE, route, &bad[i], sizeof(*bad)), 0,
			    MALFORMED);
	EXPECT_DROP(make_message(&run, XG_OP_GET_REDUCE, route, &bad[1], 0), 0, MALFORMED);
	EXPECT_DROP(make_message(&run, XG_OP_GET_REDUCE, route, &bad[1], 8), 0, MALFORMED);
}

/* The good record ahead of each would complete a sum. */
TEST_F(guard, malformed_responses)
{
	static const struct xg_record bad[] = {
		{ .count = 1 },
		{ .words = 1 },
		{ .words = 1, .count = XG_SLOT_ROWS + 1 },
		{ .words = 1, .count = 2, .fill = 1 },
		{ .words = 1, .count = 1, .slot = XG_SLOTS },
		{ .words = XG_HALF_WORDS + 1, .count = 1, .flags = XG_RECORD_HALF },
		{ .words = 1, .count = 1, .flags = XG_RECORD_FORMATS },
		{ .kind = XG_RECORD_ACK, .fill = 1 },
		{ .kind = XG_RECORD_NACK, .count = 2 },
		{ .kind = XG_RECORD_ACK, .words = 1 },
		{ .kind = XG_RECORD_ACK + 1 },
	};
	struct xg_vector records[2] = { SUM(0, 1), SUM(0, 1) };

	ASSERT_EQ(XDP_REDIRECT, rig_ingress(sw, (struct packet[]){ request() }, &(int){ 0 }));
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		EXPECT_DROP(RESPONSE(ROUTE(1, 0), records[0], { bad[i] }), 0, MALFORMED);
	EXPECT_DROP(make_message(&run, XG_OP_RESPONSE, ROUTE(1, 0), records, sizeof(records) - 8),
		    0, MALFORMED);
	records[0].head.words = XG_VECTOR_WORDS + 1;
	EXPECT_DROP(make_message(&run, XG_OP_RESPONSE, ROUTE(1, 0), records, sizeof(*records) + 8),
		    0, MALFORMED);
}

TEST_F(guard, corruption)
{
	struct packet ip = request(), twice = request();

	packet_ip(&ip)->ttl--;
	EXPECT_DROP(ip, NO_JOB, CHECKSUM);
	/* A plain sum misses this pair. */
	packet_body(&twice)[0] ^= 1;
	packet_body(&twice)[8] ^= 1;
	EXPECT_DROP(twice, 0, CHECKSUM);
}

TEST_F(guard, no_flipped_bit_of_the_payload_reaches_the_tables)
{
	uint64_t state = state_digest();
	int carriers;

	for (uint32_t bit = 8 * PACKET_HEADERS; bit < 8 * request().bytes; bit++) {
		struct packet packet = request();

		packet.data[bit / 8] ^= 1 << bit % 8;
		rig_ingress(sw, &packet, &carriers);
	}
	/* A flip can make a frame one that is only forwarded; its host then checks the checksum. */
	EXPECT_LE(rig_count(sw, 0, XG_COUNT_FORWARDED), 3);
	EXPECT_EQ(8 * (request().bytes - PACKET_HEADERS),
		  total_drops() + rig_count(sw, 0, XG_COUNT_FORWARDED));
	EXPECT_EQ(state, state_digest());
}

TEST_F(guard, another_jobs_key)
{
	struct packet other;

	EXPECT_DROP(WITH_HEADER(bth.pkey, htons(99)), NO_JOB, JOB);
	EXPECT_DROP(WITH_HEADER(bth.pkey, htons(rig->fabric->jobs[1].key)), NO_JOB, JOB);
	run.job = 1;
	other = request();
	EXPECT_DROP(on_port(3, other), 1, SOURCE);
	/* Host h0 is in both jobs, but is rank 2 of this one. */
	EXPECT_DROP(on_port(0, other), 1, SOURCE);
}

TEST_F(guard, another_ports_rank)
{
	EXPECT_DROP(on_port(2, request()), 0, SOURCE);
	EXPECT_DROP(on_port(2, RESPONSE(ROUTE(1, 0), LONE(0, 1, 1))), 0, SOURCE);
	EXPECT_DROP(on_port(2, WITH_HEADER(bth.opcode, XG_OP_ABORT)), 0, SOURCE);
	EXPECT_DROP(WITH_HEADER(source, 2), 0, SOURCE);
	EXPECT_DROP(WITH_HEADER(source, 4), 0, SOURCE);
	EXPECT_DROP(WITH_IP(saddr, rig->fabric->hosts[2].address.s_addr), 0, SOURCE);
}

TEST_F(guard, destination_outside_the_job)
{
	EXPECT_DROP(WITH_HEADER(bth.dest_qp, htonl(4)), 0, DESTINATION);
	EXPECT_DROP(WITH_IP(daddr, rig->fabric->hosts[4].address.s_addr), 0, DESTINATION);
	EXPECT_DROP(REQUEST(ROUTE(0, 0), { .total = 1 }), 0, DESTINATION);
}

TEST_F(guard, ports_of_another_channel_or_rank)
{
	const uint16_t first = XG_DEFAULT_UDP_PORT;

	EXPECT_DROP(WITH_UDP(source, htons(first + 1)), 0, SOURCE);
	EXPECT_DROP(WITH_UDP(source, htons(first - 1)), 0, SOURCE);
	EXPECT_DROP(WITH_UDP(dest, htons(first + 1)), 0, SOURCE);
	EXPECT_PASS(WITH_UDP(dest, htons(first + STAR_CHANNELS)));
}

TEST_F(guard, life_cycle_messages_are_forwarded)
{
	const struct xg_control control = { .token = 5 };

	for (int opcode = XG_OP_JOIN; opcode <= XG_OP_ABORT; opcode++)
		EXPECT_TRUE(forwarded(
			make_message(&run, opcode, ROUTE(3, 2), &control, sizeof(control)), 2));
	EXPECT_COUNT(FORWARDED, XG_OP_ABORT - XG_OP_JOIN + 1);
}

/* Senders that leave the checksum to their NIC would otherwise have their frames refused. */
TEST_F(guard, udp_checksum_is_made_good)
{
	struct packet ping = WITH_HEADER(bth.opcode, XG_OP_PING);

	EXPECT_TRUE(yields(CHANGED(ping, udp, check, 0x1234, packet_fix_ip_checksum), 1, ping));
	EXPECT_COUNT(FORWARDED, 1);
}

static int set_lock(uint32_t value)
{
	struct xg_requester *requester = requester_state(0);

	requester->lock.held = value;
	return bpf_map_update_elem(bpf_map__fd(sw->bpf->maps.requesters), &sw->members[0].requester,
				   requester, BPF_ANY);
}

TEST_F(guard, lock_that_is_never_released)
{
	ASSERT_EQ(0, set_lock(1));
	EXPECT_DROP(request(), 0, BUSY);
	ASSERT_EQ(0, set_lock(0));
}

TEST_F(guard, outbox_whose_carriers_are_all_lost)
{
	const struct xg_vector vector = SUM(0, 1);
	const uint32_t pages = sw->members[0].page_count;
	int carriers;

	ASSERT_EQ(1, ask_owner(request()));
	for (uint32_t i = 0; i < pages + 1; i++) {
		struct packet response =
			RESPONSE(ROUTE(1, 0), vector, vector, vector, vector, vector);

		rig_ingress(sw, &response, &carriers);
	}
	EXPECT_COUNT(DROP_OUTBOX, PAGE_VECTORS);
	EXPECT_EQ(pages, requester_state(0)->page_in - requester_state(0)->page_out);
	EXPECT_EQ(0, requester_state(1)->page_in - requester_state(1)->page_out);
}

TEST_F(guard, hits_with_no_entry_become_misses_before_the_outbox_fills)
{
	struct plain_item items[30 * PAGE_VECTORS];
	int carriers;

	ASSERT_EQ(1, ask_owner(request()));
	for (size_t i = 0; i < ARRAY_SIZE(items); i++)
		items[i] = (struct plain_item){ .row = 1, .slot = XG_SLOTS - 1 - i, .total = 1 };
	for (uint32_t pages = 0; pages < 2 * sw->members[0].page_count; pages += 30) {
		struct packet hits =
			make_request(&run, ROUTE(0, 1, pages), items, ARRAY_SIZE(items));

		rig_ingress(sw, &hits, &carriers);
	}
	EXPECT_GT(rig_count(sw, 0, XG_COUNT_CACHE_HITS), 0);
	EXPECT_GT(rig_count(sw, 0, XG_COUNT_CACHE_MISSES), ARRAY_SIZE(items));
	EXPECT_COUNT(DROP_OUTBOX, 0);
}

TEST_F(guard, port_that_has_gone)
{
	const struct bpf_devmap_val target = { .ifindex = sw->ifindex[1] };
	int devmap = bpf_map__fd(sw->bpf->maps.tx_ports);
	uint32_t port = 1;

	ASSERT_EQ(0, bpf_map_delete_elem(devmap, &port));
	EXPECT_DROP(WITH_HEADER(bth.opcode, XG_OP_PING), 0, REDIRECT);
	ASSERT_EQ(0, bpf_map_update_elem(devmap, &port, &target, BPF_ANY));
}

FRAME_TEST_MAIN(STAR(STAR_CACHE "\nslots = 16"))
