/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the benchmarks share with their BPF programs. */
#ifndef XG_STAMP_H
#define XG_STAMP_H

#include <linux/if_ether.h>

#include "xg_wire.h"

#define BODY_OFFSET (ETH_HLEN + XG_IP_UDP_BYTES + sizeof(struct xg_header))
#define KEY_OFFSET (BODY_OFFSET + sizeof(struct xg_get)) /* of the first section */

/* A frame that replaces one of pktgen's. */
struct stamp {
	__u32 bytes;
	__u32 ifindex; /* where it leaves */
	__u32 rekeyed; /* see rekeyed_checksum() */
	__u8 data[ETH_HLEN + XG_MAX_PACKET];
};

/* A timed request has a sequence number of this plus the index of its sample. */
#define FIRST_TIMED_SEQUENCE 0x800000
#define SAMPLES_PER_THREAD 1024

struct sample {
	__u64 sent;
	__u64 arrived;
};

struct traffic {
	__u64 frames;
	__u64 bytes;
};

/* After `number` has been added to the word at `offset`. The UDP checksum stays as it was. */
XG_INLINE struct xg_checksum amended_checksum(struct xg_checksum checksum, __u32 frame_bytes,
					      __u32 offset, __u32 number)
{
	__u64 change = (__u64)number * ((frame_bytes - offset - sizeof(checksum)) / 4);

	return (struct xg_checksum){ xg_fold32(checksum.weighted + change),
				     ~xg_fold32(change + number + ~checksum.balance) };
}

/*
 * A request whose rows must be new to the switch is made with zeros in the first word of its key,
 * and gets another number there each time that it is sent.
 */
XG_INLINE struct xg_checksum rekeyed_checksum(struct xg_checksum checksum, __u32 frame_bytes,
					      __u32 number)
{
	return amended_checksum(checksum, frame_bytes, KEY_OFFSET, number);
}

#endif
