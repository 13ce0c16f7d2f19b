/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Ethernet frames between the ranks of a fabric, as their hosts' kernels would make them. */
#ifndef XG_PACKET_H
#define XG_PACKET_H

#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/udp.h>

#include "common/fabric/fabric.h"
#include "xg_wire.h"

#define PACKET_HEADERS (ETH_HLEN + XG_IP_UDP_BYTES)
#define PACKET_CAPACITY 9300 /* more than any valid frame */

/* The first two fields leave all that follows the Ethernet header aligned. */
struct packet {
	uint32_t bytes;
	uint16_t port; /* of a switch, on the way in or out */
	uint8_t data[PACKET_CAPACITY];
} __attribute__((aligned(8)));

#define packet_ip(packet) ((struct iphdr *)((packet)->data + ETH_HLEN))
#define packet_udp(packet) ((struct udphdr *)(packet_ip(packet) + 1))
#define packet_header(packet) ((struct xg_header *)((packet)->data + PACKET_HEADERS))
#define packet_body(packet) ((uint8_t *)(packet_header(packet) + 1))
#define packet_payload_bytes(packet) ((packet)->bytes - PACKET_HEADERS)
#define packet_body_bytes(packet) (packet_payload_bytes(packet) - XG_FRAME_OVERHEAD)
#define packet_is_request(packet) (packet_header(packet)->bth.opcode == XG_OP_GET_REDUCE)

/* Exits if the text is not a valid fabric file. */
struct fabric *fabric_or_exit(const char *text);

/* Wraps a UDP payload, for a bridged fabric. The port is the sender's on its own switch. */
void packet_wrap(struct packet *packet, const struct fabric *fabric, int job, int from_rank,
		 int to_rank, const void *payload, size_t bytes);

/* After a change: each of these also does what those above it do. */
void packet_fix_ip_checksum(struct packet *packet);
void packet_fix_lengths(struct packet *packet);	 /* and the UDP checksum */
void packet_fix_checksum(struct packet *packet); /* in its last eight bytes */

/* Whether the lengths, all three checksums are right. */
bool packet_intact(const struct packet *packet);

/* One run of one job, on one version of a table. */
struct run {
	const struct fabric *fabric;
	int job;
	uint64_t nonce;
	uint64_t key;
	uint32_t base; /* the address of index 0 */
	uint8_t words; /* in a row */
	uint8_t channel;
};

#define PLAIN_ITEM_BYTES 5

/* An item, with what its section and its request say about it. */
struct plain_item {
	uint32_t row; /* its address */
	uint16_t slot;
	uint16_t generation;
	uint8_t fill;
	uint8_t total;
};

/* How many fit in a request with a body of this size. */
static inline size_t plain_items_in(size_t body_bytes)
{
	return (body_bytes - sizeof(struct xg_get) - sizeof(struct xg_section)) / PLAIN_ITEM_BYTES;
}

struct route {
	int from;
	int to;
	uint32_t sequence;
	uint8_t flags;
};

struct packet make_message(const struct run *run, enum xg_opcode opcode, struct route route,
			   const void *body, size_t bytes);
/* Of one section, or of none if count is 0. The first item gives the generation. */
struct packet make_request(const struct run *run, struct route route,
			   const struct plain_item *items, size_t count);
struct packet make_response(const struct run *run, struct route route,
			    const struct xg_vector *records, size_t count);

#endif
