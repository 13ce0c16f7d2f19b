// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Carries frames across a cable, badly or late. It runs at the tc ingress of both of its ends. */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

#include "faults.h"
#include "xg_wire.h"

const volatile __u64 seed;
const volatile __u64 chances[FAULT_KINDS]; /* out of 2^32 */
const volatile __u32 max_frame;
const volatile __u32 queues;

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32); /* the end that sent the frames */
	__type(value, struct fault_counts);
} counts SEC(".maps");

/* The lab sends these on when their time is up. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, REORDER_LINE + 1);
	__type(key, __u32);
	__array(
		values, struct {
			__uint(type, BPF_MAP_TYPE_RINGBUF);
			__uint(max_entries, DELAY_RING_BYTES);
		});
} delay_lines SEC(".maps");

static bool strikes(__u64 dice, enum fault_kind kind)
{
	return xg_mix(dice + kind) >> 32 < chances[kind];
}

/* Spares the Ethernet header: a NIC would drop the frame, but a veth has no check sequence. */
static bool corrupt(struct __sk_buff *skb, __u64 dice)
{
	__u32 bit, offset;
	__u8 byte;

	if (skb->len <= ETH_HLEN)
		return false;
	bit = xg_mix(dice + FAULT_KINDS) % ((skb->len - ETH_HLEN) * 8);
	offset = ETH_HLEN + bit / 8;
	if (bpf_skb_load_bytes(skb, offset, &byte, 1))
		return false;
	byte ^= 1 << bit % 8;
	/* GRO has already vouched for the checksum. */
	bpf_csum_level(skb, BPF_CSUM_LEVEL_RESET);
	return !bpf_skb_store_bytes(skb, offset, &byte, 1, BPF_F_RECOMPUTE_CSUM);
}

static __always_inline bool delay(struct __sk_buff *skb, __u32 line)
{
	__u64 length = skb->len, limit = max_frame;
	void *ring = bpf_map_lookup_elem(&delay_lines, &line);
	struct delayed_frame *frame =
		ring ? bpf_ringbuf_reserve(ring, sizeof(*frame) + limit, 0) : NULL;

	if (!frame)
		return false;
	frame->arrival_ns = bpf_ktime_get_ns();
	frame->out_ifindex = skb->ifindex ^ 1;
	frame->length = length;
	/* Older verifiers learn nothing from a test for zero, so the range is shifted by one. */
	length--;
	barrier_var(length);
	if (length >= limit || bpf_skb_load_bytes(skb, 0, frame->bytes, length + 1)) {
		bpf_ringbuf_discard(frame, 0);
		return false;
	}
	bpf_ringbuf_submit(frame, 0);
	return true;
}

/* The veth on which the frame is sent again picks its queue by the same hash, in the same way. */
static __u32 queue_of(struct __sk_buff *skb)
{
	bpf_set_hash_invalid(skb);
	return (__u64)bpf_get_hash_recalc(skb) * queues >> 32;
}

SEC("tc")
int inject_faults(struct __sk_buff *skb)
{
	__u32 end = skb->ifindex - CABLE_FIRST_IFINDEX, out = skb->ifindex ^ 1;
	struct fault_counts *count = bpf_map_lookup_elem(&counts, &end);
	__u64 dice;

	if (!count)
		return TC_ACT_SHOT;
	/* A frame's fate follows from the seed, its link and its place in that link's order. */
	dice = xg_mix(xg_mix(xg_mix(seed) + end) + __sync_fetch_and_add(&count->frames, 1));
	if (strikes(dice, FAULT_LOSS)) {
		__sync_fetch_and_add(&count->injected[FAULT_LOSS], 1);
		return TC_ACT_SHOT;
	}
	if (strikes(dice, FAULT_DUPLICATE) && !bpf_clone_redirect(skb, out, 0))
		__sync_fetch_and_add(&count->injected[FAULT_DUPLICATE], 1);
	if (strikes(dice, FAULT_CORRUPT) && corrupt(skb, dice))
		__sync_fetch_and_add(&count->injected[FAULT_CORRUPT], 1);
	if (strikes(dice, FAULT_REORDER) && delay(skb, REORDER_LINE)) {
		__sync_fetch_and_add(&count->injected[FAULT_REORDER], 1);
		return TC_ACT_STOLEN;
	}
	if (queues == 1)
		return bpf_redirect(out, 0);
	if (delay(skb, queue_of(skb)))
		return TC_ACT_STOLEN;
	__sync_fetch_and_add(&count->overflows, 1);
	return TC_ACT_SHOT;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
