/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the fault injector shares with the lab. */
#ifndef XG_LAB_FAULTS_H
#define XG_LAB_FAULTS_H

#include <linux/types.h>

/* The cable end that faces end n has this index plus n. It is even, so index ^ 1 is its mate. */
#define CABLE_FIRST_IFINDEX 64

#define MAX_QUEUES 16
#define REORDER_LINE MAX_QUEUES /* the delay line after those of the queues */
#define DELAY_RING_BYTES (32 << 20)

enum fault_kind {
	FAULT_LOSS,
	FAULT_DUPLICATE,
	FAULT_REORDER,
	FAULT_CORRUPT,
	FAULT_KINDS,
};

/* Of the frames that one end of a link sent. */
struct fault_counts {
	__u64 frames;
	__u64 injected[FAULT_KINDS];
	__u64 overflows; /* dropped by a full receive queue */
};

struct delayed_frame {
	__u64 arrival_ns;
	__u32 out_ifindex;
	__u32 length;
	__u8 bytes[];
};

#endif
