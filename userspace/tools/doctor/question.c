// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "question.h"

#include <netinet/icmp6.h>
#include <netinet/if_ether.h>
#include <netinet/ip6.h>
#include <string.h>
#include <sys/param.h>

static void append(struct question *question, const void *data, size_t bytes)
{
	memcpy(question->data + question->bytes, data, bytes);
	question->bytes += bytes;
}

static void append_16(struct question *question, uint16_t number)
{
	append(question, &(uint16_t){ htons(number) }, sizeof(number));
}

/* With no sender's address, it changes no neighbour table. */
static void append_arp_probe(struct question *question, const uint8_t *own_mac, const void *address)
{
	struct ether_arp arp = { .ea_hdr = { htons(ARPHRD_ETHER), htons(ETH_P_IP), ETH_ALEN,
					     sizeof(arp.arp_tpa), htons(ARPOP_REQUEST) } };

	memcpy(arp.arp_sha, own_mac, ETH_ALEN);
	memcpy(arp.arp_tpa, address, sizeof(arp.arp_tpa));
	append_16(question, ETH_P_ARP);
	append(question, &arp, sizeof(arp));
}

/* It comes from the port's link-local address: from none, it would claim the neighbour's. */
static void append_solicitation(struct question *question, const uint8_t *mac,
				const struct in6_addr *address)
{
	const uint8_t *last = address->s6_addr + 13;
	struct {
		struct ip6_hdr ip;
		struct nd_neighbor_solicit message;
		struct nd_opt_hdr option;
		uint8_t mac[ETH_ALEN];
	} packet = {
		.ip.ip6_src.s6_addr = { 0xfe, 0x80, [8] = mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe,
					mac[3], mac[4], mac[5] },
		.ip.ip6_dst.s6_addr = { 0xff, 2, [11] = 1, 0xff, last[0], last[1], last[2] },
		.message = { .nd_ns_type = ND_NEIGHBOR_SOLICIT, .nd_ns_target = *address },
		.option = { ND_OPT_SOURCE_LINKADDR, 1 },
	};
	uint32_t length = sizeof(packet) - sizeof(packet.ip), sum = length + IPPROTO_ICMPV6;

	memcpy(packet.mac, mac, ETH_ALEN);
	for (size_t i = 0; i < sizeof(packet); i++)
		sum += ((const uint8_t *)&packet)[i] << (i % 2 ? 0 : 8);
	while (sum >> 16)
		sum = (sum >> 16) + (uint16_t)sum;
	packet.message.nd_ns_cksum = htons(~sum);
	packet.ip.ip6_flow = htonl(6U << 28);
	packet.ip.ip6_plen = htons(length);
	packet.ip.ip6_nxt = IPPROTO_ICMPV6;
	packet.ip.ip6_hlim = UINT8_MAX;
	question->data[0] = question->data[1] = 0x33;
	memcpy(question->data + 2, packet.ip.ip6_dst.s6_addr + 12, 4);
	append_16(question, ETH_P_IPV6);
	append(question, &packet, sizeof(packet));
}

struct question question_make(const uint8_t *own_mac, uint16_t vlan, bool ipv6,
			      const struct in6_addr *address)
{
	struct question question = { .bytes = ETH_ALEN };

	memset(question.data, 0xff, ETH_ALEN);
	append(&question, own_mac, ETH_ALEN);
	if (vlan) {
		append_16(&question, ETH_P_8021Q);
		append_16(&question, vlan);
	}
	if (ipv6)
		append_solicitation(&question, own_mac, address);
	else
		append_arp_probe(&question, own_mac, address);
	question.bytes = MAX(question.bytes, ETH_ZLEN);
	return question;
}
