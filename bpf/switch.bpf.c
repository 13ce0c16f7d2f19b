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
};

XG_INLINE enum outcome update_tables(struct work *work, struct xg_requester *requester)
{
	bool same_run = requester->nonce == work->frame.xg.nonce;

	if (!is_request(work)) {
		if (!same_run)
			return UNTOUCHED;
		take_response(work, requester);
		return ABSORBED;
	}
	if (!same_run)
		reset_requester(requester, work->frame.xg.nonce);
	if (work->frame.xg.flags & XG_FLAG_BYPASS) {
		take_cancellation(work, requester);
		return UNTOUCHED;
	}
	if (work->frame.xg.flags & XG_FLAG_UNCACHED) {
		take_uncached_request(work, requester);
		return NOTED;
	}
	return take_request(work, requester) ? ANSWERED : ONWARD;
}

XG_INLINE enum outcome update_and_count(struct work *work, struct xg_requester *requester)
{
	struct xg_fpu_section *section = begin_adding();
	enum outcome outcome;

	work->counts = (struct frame_counts){};
	outcome = update_tables(work, requester);
	end_adding(work, section);
	count_for(work->job.index, XG_COUNT_CACHE_HITS, work->counts.hits);
	count_for(work->job.index, XG_COUNT_VECTORS_MERGED, work->counts.merges);
	return outcome;
}

VERIFIED_ALONE int cache_and_reduce(struct xdp_md *ctx, struct work *work)
{
	struct xg_requester *requester = work ? lookup(&requesters, work->requester.index) : NULL;
	enum xg_counter verdict;
	enum outcome outcome;
	struct port_share before;
	__u32 ready;

	if (!requester)
		return XDP_ABORTED;
	verdict = parse_body(ctx, work);
	if (verdict != ACCEPTED)
		return refuse(work->job.index, verdict);
	sample_request(work);
	before = read_port_share(work);
	if (!requester_lock(requester))
		return refuse(work->job.index, XG_COUNT_DROP_BUSY);
	outcome = update_and_count(work, requester);
	ready = outcome == ANSWERED || outcome == ABSORBED ? book_pages(requester) : 0;
	requester_unlock(requester);
	count_port_share(work, before);

	if (outcome == UNTOUCHED)
		return forward_untouched(ctx, work);
	if (outcome == NOTED)
		return send_untouched(ctx, work);
	if (outcome == ONWARD)
		return forward_rewritten(ctx, work);
	if (outcome == ANSWERED)
		turn_around(work);
	else
		address_next_hop(work);
	return send_carriers(ctx, work, ready);
}

SEC("xdp.frags")
int xg_ingress(struct xdp_md *ctx)
{
	enum xg_counter verdict = classify(ctx);
	struct work *work;

	if (verdict != ACCEPTED)
		return refuse(XG_MAX_JOBS, verdict);
	work = lookup(&workspace, 0);
	if (!work)
		return XDP_ABORTED;
	work->job.index = XG_MAX_JOBS;
	verdict = parse_headers(ctx, work);
	if (verdict == ACCEPTED)
		verdict = admit(ctx, work);
	if (verdict == ACCEPTED)
		verdict = route(ctx, work);
	if (vlans && verdict == XG_COUNT_PASSED && !add_tag(ctx, vlan_of(ctx->ingress_ifindex)))
		verdict = XG_COUNT_DROP_REDIRECT;
	if (verdict != ACCEPTED)
		return refuse(work->job.index, verdict);
	if (work->frame.xg.bth.opcode == XG_OP_TRACE)
		return stamp_trace(ctx, work);
	if (work->frame.xg.bth.opcode == XG_OP_ARRIVE)
		return take_arrival(ctx, work);
	return concerns_tables(work) ? cache_and_reduce(ctx, work) : forward_untouched(ctx, work);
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
	struct xg_wipe wipe;

	if (bpf_xdp_load_bytes(ctx, 0, &wipe, sizeof(wipe)))
		return XDP_ABORTED;
	member = lookup(&members, wipe.member);
	requester = member ? lookup(&requesters, member->requester + wipe.channel) : NULL;
	if (!requester || !requester_lock(requester))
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
	requester_unlock(requester);
	return XDP_PASS;
}
