// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* pktgen can't send a payload of ours, so this writes frames over its packets as they leave. */
#include <linux/bpf.h>
#include <linux/pkt_cls.h>
#include <linux/udp.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "stamp.h"

#define PKTGEN_MAGIC 0xbe9be955

char LICENSE[] SEC("license") = "Dual BSD/GPL";

/* The threads' tapes, one after the other. */
const volatile __u32 tape_length = 1;

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct stamp);
} stamps SEC(".maps");

struct pktgen_packet {
	struct udphdr udp; /* the source port is the thread's number */
	__be32 magic;
	__be32 sequence; /* from 1 */
};

XG_INLINE long rekey(struct __sk_buff *skb, __u32 bytes, __u32 number)
{
	struct xg_checksum checksum;

	if (bpf_skb_load_bytes(skb, bytes - sizeof(checksum), &checksum, sizeof(checksum)))
		return -1;
	checksum = rekeyed_checksum(checksum, bytes, number);
	return bpf_skb_store_bytes(skb, KEY_OFFSET, &number, sizeof(number), 0)
		       ?: bpf_skb_store_bytes(skb, bytes - sizeof(checksum), &checksum,
					      sizeof(checksum), 0);
}

SEC("tc")
int stamp_packet(struct __sk_buff *skb)
{
	struct pktgen_packet packet;
	const struct stamp *stamp;
	__u32 sequence, index;
	__u64 bytes;

	if (bpf_skb_load_bytes(skb, ETH_HLEN + XG_IP_UDP_BYTES - sizeof(packet.udp), &packet,
			       sizeof(packet)) ||
	    packet.magic != bpf_htonl(PKTGEN_MAGIC))
		return TC_ACT_UNSPEC;
	sequence = bpf_ntohl(packet.sequence) - 1;
	index = bpf_ntohs(packet.udp.source) * tape_length + sequence % tape_length;
	stamp = bpf_map_lookup_elem(&stamps, &index);
	if (!stamp)
		return TC_ACT_SHOT;
	bytes = stamp->bytes;
	barrier_var(bytes);
	/* pktgen keeps a reference to the packet, so it may shrink but never grow. */
	if (bytes < ETH_HLEN || bytes > sizeof(stamp->data) || bytes > skb->len ||
	    bpf_skb_change_tail(skb, bytes, 0) ||
	    bpf_skb_store_bytes(skb, 0, stamp->data, bytes, 0) ||
	    (stamp->rekeyed && rekey(skb, bytes, sequence)))
		return TC_ACT_SHOT;
	return stamp->ifindex == skb->ifindex ? TC_ACT_OK : bpf_redirect(stamp->ifindex, 0);
}
