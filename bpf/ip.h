/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * All that differs between IPv4 and IPv6. The verifier removes the family that isn't the fabric's.
 */
#ifndef XG_BPF_IP_H
#define XG_BPF_IP_H

#include "work.h"

#define AF_INET 2
#define AF_INET6 10
#define FRESH_TTL 64
#define IPV6_WORDS 4

XG_INLINE __u16 internet_checksum(__u64 sum)
{
	__u32 folded = xg_fold32(sum);

	folded = (folded & 0xffff) + (folded >> 16);
	return ~(folded + (folded >> 16));
}

XG_INLINE __u16 ipv4_checksum(const struct iphdr *ip)
{
	const __u32 *word = (const __u32 *)ip;

	return internet_checksum((__u64)word[0] + word[1] + word[2] + word[3] + word[4]);
}

XG_INLINE bool ip_checksum_intact(const struct frame *frame)
{
	return ipv6 || !ipv4_checksum(&frame->ip);
}

XG_INLINE bool ip_version_right(const struct frame *frame)
{
	return ipv6 ? frame->ip6.version == 6 : frame->ip.version == 4;
}

XG_INLINE __u32 ip_payload_bytes(const struct frame *frame)
{
	return ipv6 ? bpf_ntohs(frame->ip6.payload_len)
		    : bpf_ntohs(frame->ip.tot_len) - sizeof(frame->ip);
}

/* Also sets the checksum. */
XG_INLINE void ip_set_payload_bytes(struct frame *frame, __u32 bytes)
{
	if (ipv6) {
		frame->ip6.payload_len = bpf_htons(bytes);
		return;
	}
	frame->ip.tot_len = bpf_htons(sizeof(frame->ip) + bytes);
	frame->ip.check = 0;
	frame->ip.check = ipv4_checksum(&frame->ip);
}

/* The addresses' share of UDP's checksum. */
XG_INLINE __u64 ip_address_sum(const struct frame *frame)
{
	__u64 sum = 0;

	if (!ipv6)
		return (__u64)frame->ip.saddr + frame->ip.daddr;
	for (int i = 0; i < IPV6_WORDS; i++)
		sum += (__u64)frame->ip6.saddr.s6_addr32[i] + frame->ip6.daddr.s6_addr32[i];
	return sum;
}

XG_INLINE bool has_ipv6_address(const struct xg_member *member, const struct in6_addr *address)
{
	__u32 difference = 0;

	for (int i = 0; i < IPV6_WORDS; i++)
		difference |= member->address6[i] ^ address->s6_addr32[i];
	return !difference;
}

XG_INLINE bool ip_is_from(const struct frame *frame, const struct xg_member *member)
{
	return ipv6 ? has_ipv6_address(member, &frame->ip6.saddr)
		    : member->address == frame->ip.saddr;
}

XG_INLINE bool ip_is_for(const struct frame *frame, const struct xg_member *member)
{
	return ipv6 ? has_ipv6_address(member, &frame->ip6.daddr)
		    : member->address == frame->ip.daddr;
}

XG_INLINE __u8 *ip_hops_left(struct frame *frame)
{
	return ipv6 ? &frame->ip6.hop_limit : &frame->ip.ttl;
}

#define ECN_NOT_CAPABLE 0
#define ECN_CAPABLE 2
#define ECN_CONGESTED 3

XG_INLINE __u8 ip_ecn(const struct frame *frame)
{
	return (ipv6 ? frame->ip6.flow_lbl[0] >> 4 : frame->ip.tos) & ECN_CONGESTED;
}

XG_INLINE void ip_set_ecn(struct frame *frame, __u8 ecn)
{
	if (ipv6)
		frame->ip6.flow_lbl[0] ^= (ip_ecn(frame) ^ ecn) << 4;
	else
		frame->ip.tos ^= ip_ecn(frame) ^ ecn;
}

XG_INLINE void ip_turn_around(struct frame *frame)
{
	if (ipv6) {
		struct in6_addr source = frame->ip6.saddr;

		frame->ip6.saddr = frame->ip6.daddr;
		frame->ip6.daddr = source;
	} else {
		__be32 source = frame->ip.saddr;

		frame->ip.saddr = frame->ip.daddr;
		frame->ip.daddr = source;
	}
	*ip_hops_left(frame) = FRESH_TTL;
}

XG_INLINE void ip_describe_route(const struct frame *frame, struct bpf_fib_lookup *route)
{
	if (ipv6) {
		route->family = AF_INET6;
		for (int i = 0; i < IPV6_WORDS; i++) {
			route->ipv6_src[i] = frame->ip6.saddr.s6_addr32[i];
			route->ipv6_dst[i] = frame->ip6.daddr.s6_addr32[i];
		}
	} else {
		route->family = AF_INET;
		route->ipv4_src = frame->ip.saddr;
		route->ipv4_dst = frame->ip.daddr;
	}
}

#endif
