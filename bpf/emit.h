/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Getting results to a requester. XDP can't send a frame of its own, so records wait in pages until
 * a frame is going that way. A devmap broadcast makes copies of it, and each leaves with a page.
 */
#ifndef XG_BPF_EMIT_H
#define XG_BPF_EMIT_H

#include "adder.h"
#include "forward.h"
#include "lock.h"

XG_INLINE struct xg_page *page_at(const struct work *work, __u32 number)
{
	return lookup(&pages,
		      work->requester.first_page + (number & (work->requester.page_count - 1)));
}

XG_INLINE __u32 pages_ready(const struct xg_requester *requester)
{
	return requester->page_in - requester->page_out;
}

/* Returns how many full pages have no carrier yet. The caller must make those carriers. */
XG_INLINE __u32 book_pages(struct xg_requester *requester)
{
	__u32 unbooked = requester->page_in - requester->page_booked;

	/* Spare carriers may have taken some that were never booked. */
	if (unbooked > pages_ready(requester))
		unbooked = pages_ready(requester);
	requester->page_booked = requester->page_in;
	/* One copy of a broadcast may be too small to fill, so leave the rest for the next. */
	if (unbooked >= XG_MAX_COPIES)
		requester->page_booked -= unbooked - (XG_MAX_COPIES - 1);
	return unbooked;
}

/* If a carrier was lost, pages would forever leave one late. This has them all booked again. */
XG_INLINE void forget_bookings(struct xg_requester *requester)
{
	requester->page_booked = requester->page_out;
}

/* For hits. Half of the pages are kept free for responses, which can't be refused. */
XG_INLINE bool outbox_has_room(const struct work *work, const struct xg_requester *requester)
{
	return pages_ready(requester) < work->requester.page_count / 2;
}

/* Closes the page that is being filled, so that a carrier may take it. */
XG_INLINE void outbox_flush(const struct work *work, struct xg_requester *requester)
{
	struct xg_page *page = page_at(work, requester->page_in);

	if (!page || !requester->page_used)
		return;
	page->bytes = requester->page_used;
	requester->page_used = 0;
	requester->page_in++;
}

/* Room for a record of this size, or NULL. The caller drops the requester's lock once it is filled.
 */
XG_INLINE struct xg_vector *outbox_reserve(struct work *work, struct xg_requester *requester,
					   __u32 bytes)
{
	__u32 offset;
	struct xg_page *page;

	if (!lock_requester(work, requester))
		return NULL;
	if (requester->page_used + bytes > body_limit)
		outbox_flush(work, requester);
	page = page_at(work, requester->page_in);
	if (!page || pages_ready(requester) >= work->requester.page_count) {
		drop_lock(&requester->lock);
		count(work, XG_COUNT_DROP_OUTBOX);
		return NULL;
	}
	offset = requester->page_used;
	requester->page_used += bytes;
	if (bytes >= xg_record_bytes(1))
		count(work, XG_COUNT_VECTORS_EMITTED);
	return (struct xg_vector *)&page->body[xg_at_most(offset, body_limit)];
}

VERIFIED_ALONE int outbox_add(struct work *work, struct xg_requester *requester,
			      const struct xg_vector *record)
{
	struct xg_vector *place;

	if (!work || !requester || !record)
		return 0;
	place = outbox_reserve(work, requester, xg_record_size(&record->head));
	if (!place)
		return 0;
	xg_vector_copy(place, record);
	*address_after(place, record->head.words) = *address_in(record);
	drop_lock(&requester->lock);
	return 0;
}

XG_INLINE void outbox_add_sum(struct work *work, struct xg_requester *requester,
			      const struct xg_sum *sum)
{
	outbox_add(work, requester, finish_sum(work, sum));
}

/* Turns the frame, already addressed to the requester, into carriers. The port drops spare ones. */
XG_INLINE int send_carriers(struct xdp_md *ctx, struct work *work, __u32 ready)
{
	__u32 fanout = 0;
	void *copies;

	if (!ready)
		return XDP_DROP;
	/* Copies have room to grow, but the original may not. If it can't, make a spare. */
	if (!(ready & (ready - 1)) && !resize(ctx, frame_bytes(body_limit)))
		ready++;
	for (int i = 0; i < XG_FANOUTS - 1; i++)
		fanout += ready > 1U << i;
	/* The mark waits with the requester, so that just one carrier has it. */
	if (ip_ecn(&work->frame) == ECN_CONGESTED)
		ip_set_ecn(&work->frame, ECN_CAPABLE);
	work->frame.xg.bth.opcode = XG_OP_CARRIER;
	work->frame.xg.bth.gso_frames = bulk_add_carriers(work, 1U << fanout);
	work->frame.xg.bth.psn = work->requester.member;
	work->frame.xg.flags = work->job.index;
	copies = lookup(&fanouts, work->hop.port * XG_FANOUTS + fanout);
	if (!copies || !resize(ctx, HEADER_BYTES) || !store_headers(ctx, &work->frame))
		return refuse(work->job.index, XG_COUNT_DROP_REDIRECT);
	count_for(work->job.index, XG_COUNT_CARRIERS, 1U << fanout);
	return bpf_redirect_map(copies, 0, BPF_F_BROADCAST);
}

XG_INLINE bool take_page(struct xdp_md *ctx, struct work *work, struct xg_requester *requester)
{
	const struct xg_page *page = page_at(work, requester->page_out);
	__u64 bytes;

	if (!page || !pages_ready(requester))
		return false;
	bytes = xg_at_most(page->bytes - 1, body_limit - 1) + 1;
	if (bpf_xdp_adjust_tail(ctx, bytes + sizeof(struct xg_checksum)))
		return false;
	/* Through the frame, since no helper copies from one map to another. */
	bpf_xdp_store_bytes(ctx, HEADER_BYTES, (void *)page->body, bytes);
	bpf_xdp_load_bytes(ctx, HEADER_BYTES, work->frame.body, bytes);
	work->body_bytes = bytes;
	requester->page_out++;
	/* An empty outbox starts again at its first page, which the CPU's cache still holds. */
	if (!pages_ready(requester) && !requester->page_used)
		requester->page_out = requester->page_booked = requester->page_in = 0;
	if (requester->congested && ip_ecn(&work->frame) != ECN_NOT_CAPABLE) {
		ip_set_ecn(&work->frame, ECN_CONGESTED);
		requester->congested = false;
	}
	return true;
}

XG_INLINE bool load_carrier(struct xdp_md *ctx, struct work *work)
{
	struct xg_requester *requester = lookup(&requesters, work->requester.index);
	bool taken;

	if (!requester || !pages_ready(requester))
		return false;
	work->counts.lock_failed = false;
	if (!lock_requester(work, requester)) {
		count_for(work->job.index, XG_COUNT_DROP_BUSY, work->counts.lock_failed);
		return false;
	}
	taken = take_page(ctx, work, requester);
	drop_lock(&requester->lock);
	return taken;
}

/* Runs at the port, once other frames have used the workspace, so only the headers count. */
XG_INLINE int fill_carrier(struct xdp_md *ctx, struct work *work)
{
	struct frame *frame = &work->frame;
	const struct xg_member *member;
	bool needed;

	if (!load_headers(ctx, frame))
		return XDP_DROP;
	work->job.index = frame->xg.flags;
	member = lookup(&members, frame->xg.bth.psn);
	if (!member)
		return XDP_DROP;
	work->channel = channel_at(member, frame->udp.dest);
	note_requester(work, member, frame->xg.bth.psn);
	needed = bulk_needs_carrier(work, member->back_port, frame->xg.bth.gso_frames);
	work->body_bytes = 0;
	if (!load_carrier(ctx, work) &&
	    (!needed || bpf_xdp_adjust_tail(ctx, sizeof(struct xg_checksum))))
		return XDP_DROP;

	frame->xg.bth.gso_frames = 0;
	frame->xg.bth.opcode = XG_OP_RESPONSE;
	frame->xg.bth.psn = 0;
	frame->xg.flags = 0;
	set_checksums(work);
	if (!store_headers(ctx, frame) ||
	    bpf_xdp_store_bytes(ctx, HEADER_BYTES + work->body_bytes, checksum_in(work),
				sizeof(struct xg_checksum)))
		return refuse(work->job.index, XG_COUNT_DROP_REDIRECT);
	count(work, XG_COUNT_FRAMES_EMITTED);
	count_sent(member->back_port, work->body_bytes);
	return XDP_PASS;
}

#endif
