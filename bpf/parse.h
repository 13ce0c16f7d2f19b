/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Telling xgather frames from other traffic, and checking them before they change any state. */
#ifndef XG_BPF_PARSE_H
#define XG_BPF_PARSE_H

#include "checksum.h"

#define IP_MORE_FRAGMENTS 0x2000
#define IP_FRAGMENT_OFFSET 0x1fff
#define VLAN_TAG_BYTES 4
#define MAX_VLAN_TAGS 2

/* Each check returns the counter that explains its refusal, or this. */
#define ACCEPTED XG_COUNTER_COUNT

XG_INLINE bool is_vlan(__be16 type)
{
	return type == bpf_htons(ETH_P_8021Q) || type == bpf_htons(ETH_P_8021AD);
}

/* XG_COUNT_PASSED for a frame that isn't aimed at a job's UDP port. */
XG_INLINE enum xg_counter classify(const struct xdp_md *ctx)
{
	const void *end = (void *)(long)ctx->data_end;
	const __be16 *type = (void *)(long)ctx->data + offsetof(struct ethhdr, h_proto);
	const struct udphdr *udp;
	const struct iphdr *ip;
	bool tagged = false;
	__u16 port;

	for (int tags = 0;; tags++) {
		ip = (const void *)(type + 1);
		if ((const void *)(ip + 1) > end)
			return XG_COUNT_PASSED;
		if (tags == MAX_VLAN_TAGS || !is_vlan(*type))
			break;
		type += VLAN_TAG_BYTES / sizeof(*type);
		tagged = true;
	}
	/* Later fragments have no port, and are harmless without their first. */
	if (*type != bpf_htons(ETH_P_IP) || ip->protocol != IPPROTO_UDP || ip->ihl < 5 ||
	    ip->frag_off & bpf_htons(IP_FRAGMENT_OFFSET))
		return XG_COUNT_PASSED;
	udp = (const void *)ip + (long)ip->ihl * 4;
	if ((const void *)(udp + 1) > end)
		return XG_COUNT_PASSED;
	port = bpf_ntohs(udp->dest);
	if (!(udp_ports[port / 8] >> port % 8 & 1))
		return XG_COUNT_PASSED;
	if (ip->frag_off & bpf_htons(IP_MORE_FRAGMENTS))
		return XG_COUNT_DROP_FRAGMENT;
	if (ip->ihl != 5)
		return XG_COUNT_DROP_IP_OPTIONS;
	return tagged ? XG_COUNT_DROP_TAGGED : ACCEPTED;
}

/* The headers, where they lie in one piece. Copying them is cheaper than a helper's call. */
XG_INLINE void *headers_in(const struct xdp_md *ctx)
{
	void *data = (void *)(long)ctx->data;

	return data + HEADER_BYTES <= (void *)(long)ctx->data_end ? data : NULL;
}

XG_INLINE void copy_headers(void *to, const void *from)
{
	const size_t odd = HEADER_BYTES % sizeof(xg_word);

	*(__u16 *)to = *(const __u16 *)from;
	for (size_t i = 0; i < HEADER_BYTES / sizeof(xg_word); i++)
		((xg_word *)(to + odd))[i] = ((const xg_word *)(from + odd))[i];
}

XG_INLINE bool load_headers(struct xdp_md *ctx, struct frame *frame)
{
	const void *headers = headers_in(ctx);

	if (!headers)
		return !bpf_xdp_load_bytes(ctx, 0, &frame->eth, HEADER_BYTES);
	copy_headers(&frame->eth, headers);
	return true;
}

XG_INLINE bool store_headers(struct xdp_md *ctx, struct frame *frame)
{
	void *headers = headers_in(ctx);

	if (!headers)
		return !bpf_xdp_store_bytes(ctx, 0, &frame->eth, HEADER_BYTES);
	copy_headers(headers, &frame->eth);
	return true;
}

XG_INLINE bool frame_holds(struct xdp_md *ctx, __u64 bytes)
{
	return bytes <= ctx->data_end - ctx->data || bytes <= bpf_xdp_get_buff_len(ctx);
}

XG_INLINE enum xg_counter parse_headers(struct xdp_md *ctx, struct work *work)
{
	struct frame *frame = &work->frame;
	__u32 packet, opcode;

	if (!load_headers(ctx, frame))
		return XG_COUNT_DROP_MALFORMED;
	if (ip_checksum(&frame->ip))
		return XG_COUNT_DROP_CHECKSUM;
	packet = bpf_ntohs(frame->ip.tot_len);
	work->body_bytes = packet - XG_IP_UDP_BYTES - XG_FRAME_OVERHEAD;
	if (frame->ip.version != 4 || work->body_bytes > body_limit || work->body_bytes % 4 ||
	    !frame_holds(ctx, ETH_HLEN + packet) ||
	    bpf_ntohs(frame->udp.len) + sizeof(frame->ip) != packet)
		return XG_COUNT_DROP_MALFORMED;
	if (frame->xg.version != XG_WIRE_VERSION)
		return XG_COUNT_DROP_VERSION;
	opcode = frame->xg.bth.opcode;
	if (opcode != XG_OP_GET_REDUCE && opcode != XG_OP_RESPONSE && opcode < XG_OP_JOIN)
		return XG_COUNT_DROP_MALFORMED;
	return ACCEPTED;
}

VERIFIED_ALONE int items_valid(struct work *work)
{
	__u32 items;

	if (!work || work->body_bytes < sizeof(struct xg_get) ||
	    (work->body_bytes - sizeof(struct xg_get)) % sizeof(struct xg_item))
		return false;
	if (work->frame.get.pool != XG_POOL_SUM && !(work->frame.xg.flags & XG_FLAG_BYPASS))
		return false;
	items = (work->body_bytes - sizeof(struct xg_get)) / sizeof(struct xg_item);
	work->items = items;
	for (__u32 i = 0; i < XG_MAX_ITEMS && i < items; i++) {
		const struct xg_item *item = &work->frame.items[i];

		if (item->slot >= XG_SLOTS || (__u8)(item->total - 1) >= XG_SLOT_ROWS)
			return false;
	}
	return true;
}

#define MAX_RECORDS (XG_MAX_BODY / sizeof(struct xg_record))

/* A bad record sends the cursor past any body. */
VERIFIED_ALONE int skip_some_records(struct work *work)
{
#pragma nounroll
	for (int i = 0; work && i < PASSES_PER_CALL && work->cursor < work->body_bytes; i++) {
		const struct xg_record *record = &record_at(work, work->cursor)->head;

		work->cursor +=
			xg_record_valid(record) ? xg_record_bytes(record->words) : XG_MAX_BODY + 1;
		xg_barrier_compiler();
	}
	return 0;
}

XG_INLINE bool records_valid(struct work *work)
{
	work->cursor = 0;
	for (__u32 i = 0; i < MAX_RECORDS && work->cursor < work->body_bytes; i += PASSES_PER_CALL)
		skip_some_records(work);
	return work->cursor == work->body_bytes;
}

XG_INLINE enum xg_counter parse_body(struct xdp_md *ctx, struct work *work)
{
	struct frame *frame = &work->frame;
	__u64 bytes = at_most(work->body_bytes, XG_MAX_BODY) + sizeof(struct xg_seal);
	bool valid;

	if (bpf_xdp_load_bytes(ctx, HEADER_BYTES, frame->body, bytes))
		return XG_COUNT_DROP_MALFORMED;
	if (!seal_intact(work))
		return XG_COUNT_DROP_CHECKSUM;
	valid = frame->xg.bth.opcode == XG_OP_GET_REDUCE ? items_valid(work) : records_valid(work);
	return valid ? ACCEPTED : XG_COUNT_DROP_MALFORMED;
}

#endif
