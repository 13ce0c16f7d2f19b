/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Telling xgather frames from other traffic, and checking them before they change any state. */
#ifndef XG_BPF_PARSE_H
#define XG_BPF_PARSE_H

#include "checksum.h"
#include "prefetch.h"
#include "sections.h"
#include "vlan.h"

#define IP_MORE_FRAGMENTS 0x2000
#define IP_FRAGMENT_OFFSET 0x1fff
#define IPV6_FRAGMENT_OFFSET 0xfff8
#define MAX_EXTENSION_HEADERS 8 /* the standard order has room for seven */
#define MAX_VLAN_TAGS 2
#define PULLED_BYTES (HEADER_BYTES + VLAN_TAG_BYTES)

/* Each check returns the counter that explains its refusal, or this. */
#define ACCEPTED XG_COUNTER_COUNT

XG_INLINE bool is_vlan(__be16 type)
{
	return type == bpf_htons(ETH_P_8021Q) || type == bpf_htons(ETH_P_8021AD);
}

XG_INLINE bool is_job_port(__be16 udp_port)
{
	__u16 port = bpf_ntohs(udp_port);

	return udp_ports[port / 8] >> port % 8 & 1;
}

XG_INLINE bool is_extension(__u8 protocol)
{
	return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING ||
	       protocol == IPPROTO_FRAGMENT || protocol == IPPROTO_DSTOPTS ||
	       protocol == IPPROTO_AH;
}

/* A chain of headers that is cut short, or too long to follow, might hide a job's port. */
VERIFIED_ALONE int classify_ipv6(struct xdp_md *ctx, __u32 offset, __u32 protocol)
{
	enum xg_counter verdict = ACCEPTED;

	for (int i = 0; i <= MAX_EXTENSION_HEADERS; i++) {
		struct {
			__u8 next;
			__u8 length;
			__be16 word; /* a fragment's offset, or UDP's destination port */
		} header;

		if (protocol != IPPROTO_UDP && !is_extension(protocol))
			return XG_COUNT_PASSED;
		if (bpf_xdp_load_bytes(ctx, offset, &header, sizeof(header)))
			return verdict == ACCEPTED ? XG_COUNT_PASSED : verdict;
		if (protocol == IPPROTO_UDP)
			return is_job_port(header.word) ? verdict : XG_COUNT_PASSED;
		if (protocol == IPPROTO_FRAGMENT) {
			if (header.word & bpf_htons(IPV6_FRAGMENT_OFFSET))
				return XG_COUNT_PASSED;
			verdict = XG_COUNT_DROP_FRAGMENT;
			offset += 8;
		} else {
			verdict = verdict == ACCEPTED ? XG_COUNT_DROP_IP_OPTIONS : verdict;
			offset += 8 + header.length * (protocol == IPPROTO_AH ? 4 : 8);
		}
		protocol = header.next;
	}
	return verdict;
}

/* Reads from anywhere in a frame. Some drivers leave even the headers out of the linear area. */
XG_INLINE bool peek(struct xdp_md *ctx, __u64 offset, void *to, const __u32 bytes)
{
	const void *from = (void *)(long)ctx->data + offset;

	if (from + bytes > (void *)(long)ctx->data_end)
		return !bpf_xdp_load_bytes(ctx, offset, to, bytes);
	for (__u32 i = 0; i < bytes / sizeof(__u16); i++)
		((__u16 *)to)[i] = ((const __u16 *)from)[i];
	return true;
}

XG_INLINE enum xg_counter classify_ipv4(struct xdp_md *ctx, __u32 offset)
{
	struct iphdr ip;
	__be16 udp_port;

	/* Later fragments have no port, and are harmless without their first. */
	if (!peek(ctx, offset, &ip, offsetof(struct iphdr, check)) || ip.protocol != IPPROTO_UDP ||
	    ip.ihl < 5 || ip.frag_off & bpf_htons(IP_FRAGMENT_OFFSET))
		return XG_COUNT_PASSED;
	if (!peek(ctx, offset + ip.ihl * 4 + offsetof(struct udphdr, dest), &udp_port,
		  sizeof(udp_port)) ||
	    !is_job_port(udp_port))
		return XG_COUNT_PASSED;
	if (ip.frag_off & bpf_htons(IP_MORE_FRAGMENTS))
		return XG_COUNT_DROP_FRAGMENT;
	return ip.ihl == 5 ? ACCEPTED : XG_COUNT_DROP_IP_OPTIONS;
}

/*
 * Gives a frame's headers a place in the linear area, which tags, carriers and most drivers need.
 * No helper moves bytes there, so the whole frame slides into its headroom.
 */
VERIFIED_ALONE int pull_headers(struct xdp_md *ctx)
{
	struct bounce *bounce = lookup(&bounces, 0);
	__u64 bytes = bpf_xdp_get_buff_len(ctx);

	if (!bounce || bytes < PULLED_BYTES || bytes > sizeof(bounce->bytes))
		return false;
	bytes = xg_at_most(bytes - 1, sizeof(bounce->bytes) - 1) + 1;
	return !bpf_xdp_load_bytes(ctx, 0, bounce->bytes, bytes) &&
	       !bpf_xdp_adjust_head(ctx, -(int)PULLED_BYTES) &&
	       !bpf_xdp_store_bytes(ctx, 0, bounce->bytes, bytes) &&
	       !bpf_xdp_adjust_tail(ctx, -(int)PULLED_BYTES);
}

XG_INLINE bool pull_if_short(struct xdp_md *ctx)
{
	return ctx->data_end - ctx->data >= PULLED_BYTES || pull_headers(ctx);
}

/* Returns XG_COUNT_PASSED unless the frame is for a job's UDP port, and counts its tags. */
XG_INLINE enum xg_counter classify(struct xdp_md *ctx, int *tags)
{
	__u32 offset = offsetof(struct ethhdr, h_proto);
	__u8 next_header[2] __attribute__((aligned(2)));
	__be16 type;

	for (*tags = 0;; ++*tags, offset += VLAN_TAG_BYTES) {
		if (!peek(ctx, offset, &type, sizeof(type)))
			return XG_COUNT_PASSED;
		if (*tags == MAX_VLAN_TAGS || !is_vlan(type))
			break;
	}
	offset += sizeof(type);
	if (type != bpf_htons(ipv6 ? ETH_P_IPV6 : ETH_P_IP))
		return XG_COUNT_PASSED;
	if (!ipv6)
		return classify_ipv4(ctx, offset);
	if (!peek(ctx, offset + offsetof(struct ipv6hdr, nexthdr), next_header,
		  sizeof(next_header)))
		return XG_COUNT_PASSED;
	return classify_ipv6(ctx, offset + sizeof(struct ipv6hdr), next_header[0]);
}

/* Leaves a job's frame untagged, with its headers in the linear area. */
XG_INLINE enum xg_counter unwrap(struct xdp_md *ctx, int tags)
{
	__u16 vlan = vlans ? vlan_of(ctx->ingress_ifindex) : 0;

	if (tags != !!vlan)
		return XG_COUNT_DROP_TAGGED;
	if (!pull_if_short(ctx))
		return XG_COUNT_DROP_MALFORMED;
	return !vlan || remove_tag(ctx, vlan) ? ACCEPTED : XG_COUNT_DROP_TAGGED;
}

/* The IPv4 headers, or NULL if they are split. Copying them is cheaper than calling a helper. */
XG_INLINE void *headers_in(const struct xdp_md *ctx)
{
	void *data = (void *)(long)ctx->data;

	return !ipv6 && data + HEADER_BYTES_FROM(eth) <= (void *)(long)ctx->data_end ? data : NULL;
}

XG_INLINE void copy_headers(void *to, const void *from)
{
	const size_t odd = HEADER_BYTES_FROM(eth) % sizeof(xg_word);

	*(__u16 *)to = *(const __u16 *)from;
	for (size_t i = 0; i < HEADER_BYTES_FROM(eth) / sizeof(xg_word); i++)
		((xg_word *)(to + odd))[i] = ((const xg_word *)(from + odd))[i];
}

XG_INLINE bool load_headers(struct xdp_md *ctx, struct frame *frame)
{
	const void *headers = headers_in(ctx);

	if (!headers)
		return !bpf_xdp_load_bytes(ctx, 0, start_of(frame), HEADER_BYTES);
	copy_headers(&frame->eth, headers);
	return true;
}

XG_INLINE bool store_headers(struct xdp_md *ctx, struct frame *frame)
{
	void *headers = headers_in(ctx);

	if (!headers)
		return !bpf_xdp_store_bytes(ctx, 0, start_of(frame), HEADER_BYTES);
	copy_headers(headers, &frame->eth);
	return true;
}

XG_INLINE __u64 frame_bytes(__u64 body_bytes)
{
	return HEADER_BYTES + body_bytes + sizeof(struct xg_checksum);
}

XG_INLINE bool frame_holds(struct xdp_md *ctx, __u64 bytes)
{
	return bytes <= ctx->data_end - ctx->data || bytes <= bpf_xdp_get_buff_len(ctx);
}

XG_INLINE enum xg_counter parse_headers(struct xdp_md *ctx, struct work *work)
{
	struct frame *frame = &work->frame;
	__u32 datagram, opcode;

	if (!load_headers(ctx, frame))
		return XG_COUNT_DROP_MALFORMED;
	if (!ip_checksum_intact(frame))
		return XG_COUNT_DROP_CHECKSUM;
	opcode = frame->xg.bth.opcode;
	datagram = ip_payload_bytes(frame);
	work->body_bytes = datagram - sizeof(frame->udp) - XG_FRAME_OVERHEAD;
	if (!ip_version_right(frame) ||
	    work->body_bytes > (opcode < XG_OP_JOIN ? body_limit : forwarded_body_limit) ||
	    work->body_bytes % 4 || !frame_holds(ctx, frame_bytes(work->body_bytes)) ||
	    bpf_ntohs(frame->udp.len) != datagram)
		return XG_COUNT_DROP_MALFORMED;
	if (frame->xg.version != XG_WIRE_VERSION)
		return XG_COUNT_DROP_VERSION;
	if (opcode != XG_OP_GET_REDUCE && opcode != XG_OP_RESPONSE && opcode < XG_OP_JOIN)
		return XG_COUNT_DROP_MALFORMED;
	return ACCEPTED;
}

#define MAX_RECORDS (XG_MAX_BODY / sizeof(struct xg_record))

/* A bad record moves the cursor past the end of any body. Rows that fill lines are noted too. */
VERIFIED_ALONE int skip_some_records(struct work *work)
{
#pragma nounroll
	for (int i = 0; work && i < PASSES_PER_CALL && work->cursor < work->body_bytes; i++) {
		const struct xg_vector *record = record_at(work, work->cursor);

		prefetch_note_record(work, record);
		work->cursor +=
			xg_record_valid(&record->head) ? xg_record_size(&record->head) : BAD_CURSOR;
		xg_barrier_compiler();
	}
	return 0;
}

XG_INLINE bool records_valid(struct work *work)
{
	work->cursor = 0;
	work->prefetch.rows_noted = 0;
	for (__u32 i = 0; i < MAX_RECORDS && work->cursor < work->body_bytes; i += PASSES_PER_CALL)
		skip_some_records(work);
	return work->cursor == work->body_bytes;
}

XG_INLINE enum xg_counter load_fixed_body(struct xdp_md *ctx, struct work *work, __u32 bytes)
{
	if (work->body_bytes != bytes || bpf_xdp_load_bytes(ctx, HEADER_BYTES, work->frame.body,
							    bytes + sizeof(struct xg_checksum)))
		return XG_COUNT_DROP_MALFORMED;
	return checksum_intact(work) ? ACCEPTED : XG_COUNT_DROP_CHECKSUM;
}

XG_INLINE enum xg_counter parse_body(struct xdp_md *ctx, struct work *work)
{
	struct frame *frame = &work->frame;
	__u64 bytes = xg_at_most(work->body_bytes, XG_MAX_BODY) + sizeof(struct xg_checksum);
	bool valid;

	if (bpf_xdp_load_bytes(ctx, HEADER_BYTES, frame->body, bytes))
		return XG_COUNT_DROP_MALFORMED;
	if (!checksum_intact(work))
		return XG_COUNT_DROP_CHECKSUM;
	valid = frame->xg.bth.opcode == XG_OP_RESPONSE ? records_valid(work) : unpack_request(work);
	return valid ? ACCEPTED : XG_COUNT_DROP_MALFORMED;
}

#endif
