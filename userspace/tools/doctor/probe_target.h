/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The neighbour at a port, whose answers the doctor's BPF program counts. */
#ifndef XG_PROBE_TARGET_H
#define XG_PROBE_TARGET_H

#include <linux/types.h>

struct probe_target {
	__u32 ifindex;
	__u32 address[4];
	__u32 answers;
};

#endif
