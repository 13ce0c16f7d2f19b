/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Making sure that a driver sends what it is given. The kernel hands a port its frames in bulks of
 * 16, and tells the driver to transmit only with the last bulk of a poll. If the egress program
 * drops every frame of that bulk, the driver is never told, and the earlier bulks wait for the
 * port's next frame. So once a bulk has filled, the last carrier is sent even if it is empty.
 */
#ifndef XG_BPF_BULK_H
#define XG_BPF_BULK_H

#include "work.h"

#define BULK_FRAMES 16

XG_INLINE struct bulk *bulk_of(struct work *work, __u32 port)
{
	return &work->bulks[xg_at_most(port, XG_MAX_PORTS - 1)];
}

XG_INLINE void bulk_add_frame(struct work *work)
{
	bulk_of(work, work->hop.port)->frames++;
}

/* Returns the serial that the copies carry. */
XG_INLINE __u8 bulk_add_carriers(struct work *work, __u32 copies)
{
	struct bulk *bulk = bulk_of(work, work->hop.port);

	bulk->frames += copies;
	bulk->copies_left = copies;
	return ++bulk->serial;
}

/* Whether this carrier must leave even if empty. Call it once for each that reaches the port. */
XG_INLINE bool bulk_needs_carrier(struct work *work, __u32 port, __u8 serial)
{
	struct bulk *bulk = bulk_of(work, port);
	__u32 frames = bulk->frames;

	if (serial != bulk->serial || --bulk->copies_left)
		return false;
	bulk->frames = 0;
	/* It takes 17 to push a bulk out, but the reset above may have lost the count of one. */
	return frames >= BULK_FRAMES;
}

#endif
