/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The kernel hands a port its frames in bulks, and tells the driver to send only with a poll's
 * last. If the egress program drops the whole of that one, the others wait for the port's next
 * frame. So after a full bulk, the last carrier leaves even if it is empty.
 */
#ifndef XG_BPF_BULK_H
#define XG_BPF_BULK_H

#include "state.h"

#define BULK_FRAMES 16

XG_INLINE struct bulk *bulk_of(struct work *work, __u32 port)
{
	return &work->bulks[at_most(port, XG_MAX_PORTS - 1)];
}

XG_INLINE void bulk_add_frame(struct work *work)
{
	bulk_of(work, work->out_port)->frames++;
}

/* Returns the serial that the copies carry. */
XG_INLINE __u8 bulk_add_carriers(struct work *work, __u32 copies)
{
	struct bulk *bulk = bulk_of(work, work->out_port);

	bulk->frames += copies;
	bulk->copies_left = copies;
	return ++bulk->serial;
}

/* Call it once for each carrier that reaches the port. */
XG_INLINE bool bulk_needs_carrier(struct work *work, __u32 port, __u8 serial)
{
	struct bulk *bulk = bulk_of(work, port);
	__u32 frames = bulk->frames;

	if (serial != bulk->serial || --bulk->copies_left)
		return false;
	bulk->frames = 0;
	/* One more may have been queued: the frame whose arrival made the last bulk leave. */
	return frames >= BULK_FRAMES;
}

#endif
