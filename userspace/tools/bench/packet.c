// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "packet.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

struct fabric *fabric_or_exit(const char *text)
{
	struct fabric *fabric = fabric_from_text(text, "fabric");

	if (!fabric)
		errx(EXIT_FAILURE, "%s", xg_error());
	return fabric;
}

/* RFC 1071, over every byte: the switch's short cut is under test. */
static uint16_t internet_checksum(uint32_t sum, const void *data, size_t bytes)
{
	const uint8_t *byte = data;

	for (; bytes > 1; bytes -= 2, byte += 2)
		sum += byte[0] << 8 | byte[1];
	if (bytes)
		sum += byte[0] << 8;
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return htons(~sum);
}

void packet_fix_ip_checksum(struct packet *packet)
{
	struct iphdr *ip = packet_ip(packet);

	ip->check = 0;
	ip->check = internet_checksum(0, ip, ip->ihl * 4);
}

void packet_fix_lengths(struct packet *packet)
{
	struct udphdr *udp = packet_udp(packet);
	struct iphdr *ip = packet_ip(packet);
	uint32_t datagram = sizeof(*udp) + packet_payload_bytes(packet);

	ip->tot_len = htons(sizeof(*ip) + datagram);
	packet_fix_ip_checksum(packet);
	udp->len = htons(datagram);
	udp->check = 0;
	/* The pseudo-header's addresses lie just before the datagram. */
	udp->check = internet_checksum(IPPROTO_UDP + datagram,
				       packet->data + ETH_HLEN + offsetof(struct iphdr, saddr),
				       2 * sizeof(ip->saddr) + datagram)
			     ?: 0xffff;
}

void packet_fix_checksum(struct packet *packet)
{
	size_t words =
		(packet_payload_bytes(packet) - sizeof(struct xg_checksum)) / sizeof(uint32_t);
	uint8_t *at = packet->data + PACKET_HEADERS;
	struct xg_fletcher sums = {};
	struct xg_checksum checksum;

	for (uint32_t word; words--; at += sizeof(word)) {
		memcpy(&word, at, sizeof(word));
		xg_fletcher_add(&sums, word);
	}
	checksum = xg_checksum_of(&sums);
	memcpy(at, &checksum, sizeof(checksum));
	packet_fix_lengths(packet);
}

bool packet_intact(const struct packet *packet)
{
	struct packet fixed = *packet;

	if (packet->bytes < PACKET_HEADERS + XG_FRAME_OVERHEAD)
		return false;
	packet_fix_checksum(&fixed);
	return !memcmp(fixed.data, packet->data, packet->bytes);
}

static void put_mac(uint8_t *mac, int host)
{
	memcpy(mac, (uint8_t[ETH_ALEN]){ 2, 0, 0, 0, host >> 8, host }, ETH_ALEN);
}

void packet_wrap(struct packet *packet, const struct fabric *fabric, int job, int from_rank,
		 int to_rank, const void *payload, size_t bytes)
{
	int from = fabric->jobs[job].hosts[from_rank], to = fabric->jobs[job].hosts[to_rank];
	struct ether_header *eth = (struct ether_header *)packet->data;

	packet->bytes = PACKET_HEADERS + bytes;
	packet->port = fabric->hosts[from].port;
	put_mac(eth->ether_dhost, to);
	put_mac(eth->ether_shost, from);
	eth->ether_type = htons(ETHERTYPE_IP);
	*packet_ip(packet) = (struct iphdr){
		.version = 4,
		.ihl = 5,
		.frag_off = htons(IP_DF),
		.ttl = IPDEFTTL,
		.protocol = IPPROTO_UDP,
		.saddr = fabric->hosts[from].address.s_addr,
		.daddr = fabric->hosts[to].address.s_addr,
	};
	*packet_udp(packet) = (struct udphdr){
		.source = htons(fabric_rank_port(fabric, &fabric->jobs[job], from_rank, 0)),
		.dest = htons(fabric_rank_port(fabric, &fabric->jobs[job], to_rank, 0)),
	};
	memcpy(packet->data + PACKET_HEADERS, payload, bytes);
	packet_fix_lengths(packet);
}

struct packet make_message(const struct run *run, enum xg_opcode opcode, struct route route,
			   const void *body, size_t bytes)
{
	struct {
		struct xg_header header;
		uint8_t body[PACKET_CAPACITY];
	} payload = { .header = {
			      .bth = { .opcode = opcode,
				       .pkey = htons(run->fabric->jobs[run->job].key),
				       .dest_qp = htonl(route.to),
				       .psn = htonl(route.sequence) },
			      .version = XG_WIRE_VERSION,
			      .flags = route.flags,
			      .source = route.from,
			      .nonce = run->nonce,
		      } };
	struct packet packet = {};

	memcpy(payload.body, body, bytes);
	packet_wrap(&packet, run->fabric, run->job, route.from, route.to, &payload,
		    bytes + XG_FRAME_OVERHEAD);
	packet_udp(&packet)->source = htons(ntohs(packet_udp(&packet)->source) + run->channel);
	packet_udp(&packet)->dest = htons(ntohs(packet_udp(&packet)->dest) + run->channel);
	packet_fix_checksum(&packet);
	return packet;
}

struct packet make_request(const struct run *run, struct route route,
			   const struct plain_item *items, size_t count)
{
	struct {
		struct xg_get get;
		struct xg_section section;
		uint8_t items[XG_MAX_BODY];
	} body = { .get.generation = count ? items->generation : 0,
		   .section = { .key = run->key,
				.base = run->base,
				.stride = 1,
				.item_count = count,
				.item_bytes = PLAIN_ITEM_BYTES,
				.words = run->words } };

	for (size_t i = 0; i < count; i++) {
		uint64_t bits = xg_item_pack(items[i].slot, items[i].total, items[i].fill,
					     items[i].row - run->base);

		memcpy(body.items + i * PLAIN_ITEM_BYTES, &bits, PLAIN_ITEM_BYTES);
	}
	return make_message(run, XG_OP_GET_REDUCE, route, &body,
			    sizeof(body.get) +
				    (count ? xg_section_bytes(count, PLAIN_ITEM_BYTES) : 0));
}

struct packet make_response(const struct run *run, struct route route,
			    const struct xg_vector *records, size_t count)
{
	uint8_t body[XG_MAX_BODY];
	size_t bytes = 0;

	for (size_t i = 0; i < count; i++) {
		memcpy(body + bytes, &records[i], xg_record_size(&records[i].head));
		bytes += xg_record_size(&records[i].head);
	}
	return make_message(run, XG_OP_RESPONSE, route, body, bytes);
}
