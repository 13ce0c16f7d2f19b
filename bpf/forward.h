/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Who may send what, and where it goes next. */
#ifndef XG_BPF_FORWARD_H
#define XG_BPF_FORWARD_H

#include "bulk.h"
#include "parse.h"

#define MAC_WORDS (ETH_ALEN / 2)

XG_INLINE __u16 *macs_of(struct frame *frame)
{
	return start_of(frame);
}

XG_INLINE void copy_macs(__u16 *to, const __u16 *destination, const __u16 *source)
{
	__u16 both[2 * MAC_WORDS];

	__builtin_memcpy(both, destination, ETH_ALEN);
	__builtin_memcpy(both + MAC_WORDS, source, ETH_ALEN);
	__builtin_memcpy(to, both, sizeof(both));
}

XG_INLINE struct xg_member *member_of(const struct work *work, __u32 rank)
{
	return rank < work->job.rank_count ? lookup(&members, work->job.first_member + rank) : NULL;
}

XG_INLINE __u32 destination_rank(const struct work *work)
{
	return bpf_ntohl(work->frame.xg.bth.dest_qp);
}

XG_INLINE bool is_request(const struct work *work)
{
	return work->frame.xg.bth.opcode == XG_OP_GET_REDUCE;
}

/* The member has no channel at that port if this is beyond the job's. */
XG_INLINE __u32 channel_at(const struct xg_member *member, __be16 udp_port)
{
	return bpf_ntohs(udp_port) - member->udp_port;
}

XG_INLINE void note_requester(struct work *work, const struct xg_member *member, __u32 member_index)
{
	work->requester = (struct requester_config){
		.member = member_index,
		.index = member->requester + work->channel,
		.first_entry = member->first_entry + work->channel * member->slot_count,
		.slot_count = member->slot_count,
		.first_page = member->first_page + work->channel * member->page_count,
		.page_count = member->page_count,
		.back_port = member->back_port,
		.local = member->local,
	};
}

XG_INLINE void count_sent(__u32 port, __u32 body_bytes)
{
	struct xg_port_counters *traffic = lookup(&port_counters, port);

	if (!traffic)
		return;
	traffic->tx_frames++;
	traffic->tx_bytes += frame_bytes(body_bytes);
}

/* A frame must come from a rank behind its port, and be for the same channel of another rank of its
 * job. */
XG_INLINE enum xg_counter admit(const struct xdp_md *ctx, struct work *work)
{
	struct frame *frame = &work->frame;
	const struct xg_job_config *job = lookup(&jobs, frame->xg.bth.pkey);
	const struct xg_port_config *port = lookup(&ports, ctx->ingress_ifindex);
	const struct xg_member *source, *destination;
	const __u16 *own_mac, *mac = macs_of(frame);
	struct xg_port_counters *traffic;
	__u32 index;

	if (!job || bpf_ntohs(frame->udp.dest) - job->udp_port >= job->udp_port_count)
		return XG_COUNT_DROP_JOB;
	work->job = *job;
	source = member_of(work, frame->xg.source);
	if (!port || !source || !ip_is_from(frame, source))
		return XG_COUNT_DROP_SOURCE;
	index = port->index % XG_MAX_PORTS;
	if (!(source->entry_ports[index / 64] >> index % 64 & 1))
		return XG_COUNT_DROP_SOURCE;
	destination = member_of(work, destination_rank(work));
	if (!destination || destination == source || !ip_is_for(frame, destination))
		return XG_COUNT_DROP_DESTINATION;
	work->channel = channel_at(destination, frame->udp.dest);
	if (work->channel >= job->channels)
		return XG_COUNT_DROP_DESTINATION;
	if (work->channel != channel_at(source, frame->udp.source))
		return XG_COUNT_DROP_SOURCE;

	own_mac = (const __u16 *)port->mac;
	work->hop.routed = !((mac[0] ^ own_mac[0]) | (mac[1] ^ own_mac[1]) | (mac[2] ^ own_mac[2]));
	traffic = lookup(&port_counters, index);
	if (traffic) {
		traffic->rx_frames++;
		traffic->rx_bytes += frame_bytes(work->body_bytes);
	}
	return ACCEPTED;
}

/* Responses retrace their requests, unlike the kernel's route, so their MACs come from those. */
XG_INLINE void learn_way_back(struct work *work, struct xg_member *requester)
{
	const __u16 *mac = macs_of(&work->frame);
	__u16 changed = !requester->back_known;

	for (int i = 0; i < MAC_WORDS; i++)
		changed |= (requester->back_macs[i] ^ mac[MAC_WORDS + i]) |
			   (requester->back_macs[MAC_WORDS + i] ^ mac[i]);
	if (!changed)
		return;
	copy_macs(requester->back_macs, mac + MAC_WORDS, mac);
	requester->back_known = true;
}

static __noinline bool ask_kernel_for_macs(struct xdp_md *ctx, struct work *work, __u32 ifindex)
{
	struct bpf_fib_lookup route = {
		.l4_protocol = IPPROTO_UDP,
		.ifindex = ctx->ingress_ifindex,
	};

	ip_describe_route(&work->frame, &route);
	if (bpf_fib_lookup(ctx, &route, sizeof(route), 0) != BPF_FIB_LKUP_RET_SUCCESS ||
	    route.ifindex != ifindex)
		return false;
	copy_macs(work->hop.macs, (const __u16 *)route.dmac, (const __u16 *)route.smac);
	return true;
}

/* A frame whose next hop isn't known yet goes to the kernel, as if there were no switch. */
XG_INLINE enum xg_counter route(struct xdp_md *ctx, struct work *work)
{
	const struct xg_member *destination = member_of(work, destination_rank(work));
	struct xg_member *source = member_of(work, work->frame.xg.source);
	bool retrace;

	if (!source || !destination)
		return XG_COUNT_DROP_DESTINATION;
	retrace =
		work->frame.xg.bth.opcode == XG_OP_RESPONSE && destination->back_port != XG_NO_PORT;
	work->hop.port = retrace ? destination->back_port : destination->out_port;
	if (!work->hop.routed)
		return ACCEPTED;
	if (*ip_hops_left(&work->frame) <= 1)
		return XG_COUNT_PASSED;
	if (is_request(work))
		learn_way_back(work, source);
	if (!retrace)
		return ask_kernel_for_macs(ctx, work, destination->out_ifindex) ? ACCEPTED
										: XG_COUNT_PASSED;
	copy_macs(work->hop.macs, destination->back_macs, destination->back_macs + MAC_WORDS);
	return destination->back_known ? ACCEPTED : XG_COUNT_PASSED;
}

XG_INLINE void address_next_hop(struct work *work)
{
	if (!work->hop.routed)
		return;
	copy_macs(macs_of(&work->frame), work->hop.macs, work->hop.macs + MAC_WORDS);
	--*ip_hops_left(&work->frame);
}

/* Addresses the frame to its sender, who is behind that port. */
XG_INLINE void turn_around(struct work *work, __u16 port)
{
	struct frame *frame = &work->frame;
	__u16 sender = frame->xg.source;
	__be16 udp_port = frame->udp.source;

	copy_macs(macs_of(frame), macs_of(frame) + MAC_WORDS, macs_of(frame));
	ip_turn_around(frame);
	frame->udp.source = frame->udp.dest;
	frame->udp.dest = udp_port;
	frame->xg.source = destination_rank(work);
	frame->xg.bth.dest_qp = bpf_htonl(sender);
	work->hop.port = port;
	work->hop.routed = false; /* it has its MAC addresses */
}

XG_INLINE bool resize(struct xdp_md *ctx, __u64 bytes)
{
	return !bpf_xdp_adjust_tail(ctx, (int)(bytes - bpf_xdp_get_buff_len(ctx)));
}

/* For a frame that will be written anew. Its tail may have no room, but its head has this much. */
#define SURE_HEADROOM 128

XG_INLINE bool resize_at_either_end(struct xdp_md *ctx, __u64 bytes)
{
	return resize(ctx, bytes) ||
	       !bpf_xdp_adjust_head(ctx, (int)(bpf_xdp_get_buff_len(ctx) - bytes));
}

XG_INLINE void set_checksums(struct work *work)
{
	compute_checksum(work, checksum_in(work));
	set_lengths_and_checksums(&work->frame, work->body_bytes);
}

/* Every frame that is not sent on ends here. */
XG_INLINE int refuse(__u32 job, enum xg_counter reason)
{
	count_for(job, reason, 1);
	return reason == XG_COUNT_PASSED ? XDP_PASS : XDP_DROP;
}

XG_INLINE int redirect(struct work *work, bool written)
{
	if (!written || bpf_redirect_map(&tx_ports, work->hop.port, 0) != XDP_REDIRECT)
		return refuse(work->job.index, XG_COUNT_DROP_REDIRECT);
	count_sent(work->hop.port, work->body_bytes);
	bulk_add_frame(work);
	return XDP_REDIRECT;
}

/* Even a bridged frame has its UDP checksum set, since a local socket leaves that to offload. */
XG_INLINE int send_untouched(struct xdp_md *ctx, struct work *work)
{
	void *headers = headers_in(ctx);

	if (headers && !work->hop.routed) {
		((struct udphdr *)(headers + ETH_HLEN + sizeof(struct iphdr)))->check =
			udp_checksum(&work->frame);
		return redirect(work, true);
	}
	address_next_hop(work);
	set_lengths_and_checksums(&work->frame, work->body_bytes);
	return redirect(work, store_headers(ctx, &work->frame));
}

XG_INLINE int forward_untouched(struct xdp_md *ctx, struct work *work)
{
	count(work, XG_COUNT_FORWARDED);
	return send_untouched(ctx, work);
}

XG_INLINE int forward_rewritten(struct xdp_md *ctx, struct work *work)
{
	__u64 bytes = frame_bytes(xg_at_most(work->body_bytes, XG_MAX_BODY));

	address_next_hop(work);
	set_checksums(work);
	return redirect(work, resize_at_either_end(ctx, bytes) &&
				      !bpf_xdp_store_bytes(ctx, 0, start_of(&work->frame), bytes));
}

#endif
