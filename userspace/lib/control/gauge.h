/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A first measure of the path, so that a rank's first window doesn't swamp a slow link. When the
 * job has formed, each rank sends a neighbour a few full frames in a row, and the neighbour times
 * their arrival. Nothing waits for that, and a lost frame only leaves the path unmeasured.
 */
#ifndef XG_GAUGE_H
#define XG_GAUGE_H

#include "lib/net/channel.h"

struct gauge {
	bool sent;
	uint32_t arrived;
	uint64_t first_at;
};

/* Does nothing until the job has formed, and nothing the second time. */
void gauge_send(struct gauge *gauge, struct channel *channel);
void gauge_receive(struct gauge *gauge, struct channel *channel);

#endif
