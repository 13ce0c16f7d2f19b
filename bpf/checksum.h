/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The checksum that ends every frame, and UDP's. */
#ifndef XG_BPF_CHECKSUM_H
#define XG_BPF_CHECKSUM_H

#include "ip.h"

#define SUM_STRIDE 16 /* words between two tests for the end */

/* Hosts' GRO needs a real UDP checksum. Our own makes the payload sum to zero, so it is skipped. */
XG_INLINE __u16 udp_checksum(const struct frame *frame)
{
	__u16 check =
		internet_checksum(ip_address_sum(frame) + bpf_htons(IPPROTO_UDP) +
				  frame->udp.source + frame->udp.dest + 2ULL * frame->udp.len);

	return check ? check : 0xffff;
}

XG_INLINE void set_lengths_and_checksums(struct frame *frame, __u32 body_bytes)
{
	__u32 datagram = sizeof(frame->udp) + XG_FRAME_OVERHEAD + body_bytes;

	ip_set_payload_bytes(frame, datagram);
	frame->udp.len = bpf_htons(datagram);
	frame->udp.check = udp_checksum(frame);
}

/* Even and odd words have sums of their own, which halves the chain of dependent additions. */
XG_INLINE void sum_words(struct xg_fletcher *sums, const __u32 *word, __u64 count, const __u64 most)
{
	struct xg_fletcher even = {}, odd = {};
	__u64 strides = count / SUM_STRIDE;

	for (__u64 stride = 0; stride < most / SUM_STRIDE && stride < strides; stride++) {
#pragma unroll
		for (int i = 0; i < SUM_STRIDE; i += 2) {
			xg_fletcher_add(&even, word[stride * SUM_STRIDE + i]);
			xg_fletcher_add(&odd, word[stride * SUM_STRIDE + i + 1]);
			barrier_var(even.weighted);
			barrier_var(odd.weighted);
		}
		/* Stops clang from merging the two bounds; Linux 6.1 needs the constant. */
		barrier_var(stride);
	}
	sums->weighted = 2 * (even.weighted + odd.weighted) - odd.plain;
	sums->plain = even.plain + odd.plain;
	word += xg_at_most(count & ~(SUM_STRIDE - 1ULL), most);
	for (__u64 i = 0; i < count % SUM_STRIDE; i++)
		xg_fletcher_add(sums, word[i]);
}

VERIFIED_ALONE int compute_checksum(const struct work *work, struct xg_checksum *checksum)
{
	struct xg_fletcher sums;

	if (!work || !checksum)
		return 0;
	sum_words(&sums, (const __u32 *)&work->frame.xg,
		  (sizeof(struct xg_header) + work->body_bytes) / 4, XG_MAX_PAYLOAD / 4);
	*checksum = xg_checksum_of(&sums);
	return 0;
}

XG_INLINE struct xg_checksum *checksum_in(struct work *work)
{
	return (struct xg_checksum *)record_at(work, work->body_bytes);
}

XG_INLINE bool checksum_intact(struct work *work)
{
	const struct xg_checksum *found = checksum_in(work);
	struct xg_checksum checksum = {};

	compute_checksum(work, &checksum);
	return checksum.weighted == found->weighted && checksum.balance == found->balance;
}

#endif
