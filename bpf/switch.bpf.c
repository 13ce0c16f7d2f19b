// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The switch's programs. docs/architecture.md describes how they fit together. */
#include "barrier.h"
#include "observe.h"
#include "request.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

/* Notes the requester of a frame that the tables should see; others are only forwarded. */
XG_INLINE bool concerns_tables(struct work *work)
{
	const struct xg_header *header = &work->frame.xg;
	__u32 rank = is_request(work) ? header->source : destination_rank(work);
	const struct xg_member *member = member_of(work, rank);

	if (header->bth.opcode >= XG_OP_JOIN || !member || !member->page_count)
		return false;
	if (header->flags & XG_FLAG_BYPASS && !(is_request(work) && header->flags & XG_FLAG_CANCEL))
		return false;
	note_requester(work, member, work->job.first_member + rank);
	return true;
}

enum outcome {
	UNTOUCHED,
	NOTED,	  /* an UNCACHED request */
	ONWARD,	  /* a request with items left for the owner */
	ANSWERED, /* a request with none */
	ABSORBED, /* a response */
	RETURNED, /* a response that has become a request */
};

/* A request of a new run takes the requester over. A response of another run is only forwarded. */
XG_INLINE bool joins_run(struct work *work, struct xg_requester *requester)
{
	if (READ_ONCE(requester->nonce) == work->frame.xg.nonce)
		return true;
	if (!is_request(work) || !take_lock(work, &requester->lock))
		return false;
	if (requester->nonce != work->frame.xg.nonce)
		reset_requester(requester, work->frame.xg.nonce);
	drop_lock(&requester->lock);
	return true;
}

XG_INLINE enum outcome update_tables(struct work *work, struct xg_requester *requester)
{
	if (!is_request(work))
		return take_response(work, requester) ? RETURNED : ABSORBED;
	if (work->frame.xg.flags & XG_FLAG_BYPASS) {
		take_cancellation(work);
		return UNTOUCHED;
	}
	if (work->frame.xg.flags & XG_FLAG_UNCACHED) {
		take_uncached_request(work);
		return NOTED;
	}
	return take_request(work, requester) ? ANSWERED : ONWARD;
}

XG_INLINE enum outcome update_and_count(struct work *work, struct xg_requester *requester)
{
	struct port_share before = read_port_share(work);
	struct xg_fpu_section *section = begin_adding();
	enum outcome outcome;

	work->parking.reserved = false;
	outcome = update_tables(work, requester);
	end_adding(work, section);
	count_for(work->job.index, XG_COUNT_CACHE_HITS, work->counts.hits);
	count_for(work->job.index, XG_COUNT_VECTORS_MERGED, work->counts.merges);
	count_port_share(work, before);
	return outcome;
}

/* Tells the requester what the frame has done. Returns how many pages it must make carriers for. */
VERIFIED_ALONE int update_requester(struct work *work, struct xg_requester *requester,
				    __u32 outcome)
{
	__u32 ready = 0;

	if (!work || !requester || !lock_requester(work, requester))
		return 0;
	count_open_entries(work, requester);
	end_parking(work, requester);
	if (outcome >= ANSWERED && ip_ecn(&work->frame) == ECN_CONGESTED)
		requester->congested = true;
	if (outcome == ANSWERED || outcome == ABSORBED)
		ready = book_pages(requester);
	drop_lock(&requester->lock);
	return ready;
}

VERIFIED_ALONE int cache_and_reduce(struct xdp_md *ctx, struct work *work)
{
	struct xg_requester *requester = work ? lookup(&requesters, work->requester.index) : NULL;
	enum outcome outcome = UNTOUCHED;
	enum xg_counter verdict;
	__u32 ready = 0;

	if (!requester)
		return XDP_ABORTED;
	verdict = parse_body(ctx, work);
	if (verdict != ACCEPTED)
		return refuse(work->job.index, verdict);
	sample_request(work);
	if (joins_run(work, requester)) {
		outcome = update_and_count(work, requester);
		ready = update_requester(work, requester, outcome);
	}
	if (work->counts.lock_failed)
		return refuse(work->job.index, XG_COUNT_DROP_BUSY);

	if (outcome == UNTOUCHED)
		return forward_untouched(ctx, work);
	if (outcome == NOTED)
		return send_untouched(ctx, work);
	if (outcome == ONWARD)
		return forward_rewritten(ctx, work);
	if (outcome == RETURNED)
		return return_to_owner(ctx, work);
	if (outcome == ANSWERED)
		turn_around(work, work->requester.back_port);
	else
		address_next_hop(work);
	return send_carriers(ctx, work, ready);
}

XG_INLINE int time_cache_and_reduce(struct xdp_md *ctx, struct work *work)
{
	__u64 started = start_timing(work);
	int verdict = cache_and_reduce(ctx, work);

	stop_timing(work, started);
	return verdict;
}

XG_INLINE int take_frame(struct xdp_md *ctx, int tags)
{
	enum xg_counter verdict = unwrap(ctx, tags);
	struct work *work = lookup(&workspace, 0);

	if (verdict != ACCEPTED)
		return refuse(XG_MAX_JOBS, verdict);
	if (!work)
		return XDP_ABORTED;
	work->job.index = XG_MAX_JOBS;
	work->counts = (struct frame_counts){};
	verdict = parse_headers(ctx, work);
	if (verdict == ACCEPTED)
		verdict = admit(ctx, work);
	if (verdict == ACCEPTED)
		verdict = standing_aside ? XG_COUNT_PASSED : route(ctx, work);
	if (vlans && verdict == XG_COUNT_PASSED && !add_tag(ctx, vlan_of(ctx->ingress_ifindex)))
		verdict = XG_COUNT_DROP_REDIRECT;
	if (verdict != ACCEPTED)
		return refuse(work->job.index, verdict);
	if (work->frame.xg.bth.opcode == XG_OP_TRACE)
		return stamp_trace(ctx, work);
	if (work->frame.xg.bth.opcode == XG_OP_ARRIVE)
		return take_arrival(ctx, work);
	return concerns_tables(work) ? time_cache_and_reduce(ctx, work)
				     : forward_untouched(ctx, work);
}

/* Each CPU always picks the same sender, so a flow stays in order. */
XG_INLINE int move_to_sender(__u32 cpu)
{
	if (bpf_redirect_map(&senders, cpu % sending_cpus, 0) != XDP_REDIRECT)
		return refuse(XG_MAX_JOBS, XG_COUNT_DROP_REDIRECT);
	count_for(XG_MAX_JOBS, XG_COUNT_MOVED, 1);
	return XDP_REDIRECT;
}

SEC("xdp.frags")
int xg_ingress(struct xdp_md *ctx)
{
	int tags;
	enum xg_counter verdict = classify(ctx, &tags);

	if (verdict != ACCEPTED)
		return refuse(XG_MAX_JOBS, verdict);
	if (sending_cpus && bpf_get_smp_processor_id() >= sending_cpus)
		return pull_if_short(ctx) ? move_to_sender(bpf_get_smp_processor_id())
					  : refuse(XG_MAX_JOBS, XG_COUNT_DROP_MALFORMED);
	return take_frame(ctx, tags);
}

/* The same for the frames that xg_ingress() has moved. It is loaded only if that may happen. */
SEC("xdp.frags/cpumap")
int xg_moved(struct xdp_md *ctx)
{
	int tags;
	enum xg_counter verdict = classify(ctx, &tags);

	return verdict == ACCEPTED ? take_frame(ctx, tags) : refuse(XG_MAX_JOBS, verdict);
}

XG_INLINE int tag_for_port(struct xdp_md *ctx, int verdict)
{
	return vlans && verdict == XDP_PASS && !add_tag(ctx, vlan_of(ctx->egress_ifindex))
		       ? XDP_DROP
		       : verdict;
}

/* Every redirect runs this, since the first frame queued to a port picks the program for all. */
SEC("xdp.frags/devmap")
int xg_egress(struct xdp_md *ctx)
{
	const __u8 *opcode = (void *)(long)ctx->data + (HEADER_BYTES - sizeof(struct xg_header));
	struct work *work;

	if ((const void *)(opcode + 1) > (void *)(long)ctx->data_end || *opcode != XG_OP_CARRIER)
		return tag_for_port(ctx, XDP_PASS);
	work = lookup(&workspace, 0);
	return tag_for_port(ctx, note_discard(work ? fill_carrier(ctx, work) : XDP_ABORTED));
}

/* Wipes the channel that the frame names. The daemon runs it, since it can't take the lock. */
SEC("xdp")
int xg_wipe(struct xdp_md *ctx)
{
	struct xg_requester *requester;
	const struct xg_member *member;
	struct work *work = lookup(&workspace, 0);
	struct xg_wipe wipe;

	if (!work || bpf_xdp_load_bytes(ctx, 0, &wipe, sizeof(wipe)))
		return XDP_ABORTED;
	member = lookup(&members, wipe.member);
	requester = member ? lookup(&requesters, member->requester + wipe.channel) : NULL;
	work->counts.lock_failed = false;
	if (!requester || !take_lock(work, &requester->lock))
		return XDP_ABORTED;
	reset_requester(requester, 0);
	requester->barrier.nonce = 0;
	for (__u32 slot = 0; slot < XG_SLOTS && slot < member->slot_count; slot++) {
		struct xg_entry *entry = lookup(
			&entries, member->first_entry + wipe.channel * member->slot_count + slot);

		if (!entry)
			break;
		entry->nonce = 0;
		entry->open = false;
	}
	drop_lock(&requester->lock);
	return XDP_PASS;
}
