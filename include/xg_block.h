/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Block floating point, the sum that BPF can compute. A lane of a vector of n rows stands for
 *
 *	(lane - n * 2^24) * 2^exponent
 *
 * The bias keeps lanes unsigned, so that one 64-bit add serves two with no carry between them.
 */
#ifndef XG_BLOCK_H
#define XG_BLOCK_H

#include "xg_wire.h"

#define XG_MANTISSA_BITS 24
#define XG_ZERO_EXPONENT (-1000) /* below that of any vector that isn't all zeros */
#define XG_BLOCK_WORDS 8	 /* vectors are added and copied this many words at a time */

#ifdef __bpf__
/* The JIT takes unaligned words, which clang would split in two if it knew. */
typedef __u64 xg_word __attribute__((may_alias));
#else
typedef __u64 xg_word __attribute__((may_alias, aligned(4)));
#endif

/* Stops clang from hoisting every load of an unrolled loop onto BPF's small stack. */
#define xg_barrier_compiler() __asm__ volatile("" ::: "memory")

#define xg_for_each_word(i, words)                                                        \
	for (__u32 block_ = 0; block_ < XG_VECTOR_WORDS && block_ < (words);              \
	     block_ += XG_BLOCK_WORDS)                                                    \
	_Pragma("GCC unroll 8") for (__u32 step_ = 0, i = block_; step_ < XG_BLOCK_WORDS; \
				     step_++, (i)++)

XG_INLINE __u64 xg_both_lanes(__u32 lane)
{
	return (__u64)lane << 32 | lane;
}

XG_INLINE void xg_vector_copy(struct xg_vector *to, const struct xg_vector *from)
{
	const xg_word *source = (const xg_word *)from->lanes;
	xg_word *target = (xg_word *)to->lanes;
	__u32 words = from->head.words;

	to->head = from->head;
	xg_for_each_word(i, words) {
		target[i] = source[i];
		xg_barrier_compiler();
	}
}

/* The vectors have the same width, and no more than XG_SLOT_ROWS rows between them. */
XG_INLINE void xg_vector_add(struct xg_vector *sum, const struct xg_vector *term)
{
	int sum_leads = sum->head.exponent >= term->head.exponent;
	const struct xg_vector *large = sum_leads ? sum : term;
	const struct xg_vector *small = sum_leads ? term : sum;
	const xg_word *kept = (const xg_word *)large->lanes;
	const xg_word *shifted = (const xg_word *)small->lanes;
	xg_word *target = (xg_word *)sum->lanes;
	__u32 shift = large->head.exponent - small->head.exponent;
	__u32 bias = (__u32)small->head.count << XG_MANTISSA_BITS;
	__u32 words = term->head.words;
	__u64 half = 0, mask = 0, lost_bias = xg_both_lanes(bias);

	/* Further down, a row is under half a unit and only its bias remains. */
	if (shift <= XG_MANTISSA_BITS) {
		half = xg_both_lanes((1U << shift) >> 1);
		mask = xg_both_lanes(~0U >> shift);
		lost_bias = xg_both_lanes(bias - (bias >> shift));
	} else {
		shift = 0;
	}
	sum->head.exponent = large->head.exponent;
	sum->head.proof += term->head.proof;
	sum->head.count += term->head.count;
	sum->head.flags |= term->head.flags;
	xg_for_each_word(i, words) {
		target[i] = kept[i] + ((shifted[i] + half) >> shift & mask) + lost_bias;
		xg_barrier_compiler();
	}
}

#endif
