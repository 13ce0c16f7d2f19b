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

/* Hides what the compiler knows of a value, from which it would make a branch. */
#define xg_opaque(value) __asm__("" : "+r"(value))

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

XG_INLINE void xg_head_add(struct xg_record *sum, const struct xg_record *term)
{
	sum->proof += term->proof;
	sum->count += term->count;
	sum->flags |= term->flags;
}

/* How to bring the vector with the smaller exponent to the other's. */
struct xg_alignment {
	const xg_word *kept;
	const xg_word *moved;
	__u64 shift;
	__u64 half;
	__u64 mask;
	__u64 lost_bias;
};

/* For words, or for SIMD registers of them. With equal exponents it is a plain, wrapping add. */
#define xg_aligned_sum(how, kept, moved) \
	((kept) + (((moved) + (how).half) >> (how).shift & (how).mask) + (how).lost_bias)

/* Also gives the sum the head that it will have. */
XG_INLINE struct xg_alignment xg_align(struct xg_vector *sum, const struct xg_vector *term)
{
	int sum_leads = sum->head.exponent >= term->head.exponent;
	const struct xg_vector *large = sum_leads ? sum : term;
	const struct xg_vector *small = sum_leads ? term : sum;
	__u32 shift = large->head.exponent - small->head.exponent;
	__u32 bias = (__u32)small->head.count << XG_MANTISSA_BITS;
	struct xg_alignment how = { .kept = (const xg_word *)large->lanes,
				    .moved = (const xg_word *)small->lanes,
				    .lost_bias = xg_both_lanes(bias) };

	/* Further down, a row is under half a unit and only its bias remains. */
	if (shift <= XG_MANTISSA_BITS) {
		how.shift = shift;
		how.half = xg_both_lanes((1U << shift) >> 1);
		how.mask = xg_both_lanes(~0U >> shift);
		how.lost_bias = xg_both_lanes(bias - (bias >> shift));
	}
	sum->head.exponent = large->head.exponent;
	xg_head_add(&sum->head, &term->head);
	return how;
}

/* The vectors have the same width, and no more than XG_SLOT_ROWS rows between them. */
XG_INLINE void xg_vector_add(struct xg_vector *sum, const struct xg_vector *term)
{
	xg_word *target = (xg_word *)sum->lanes;
	__u32 words = term->head.words;
	struct xg_alignment how;

	if (sum->head.exponent == term->head.exponent) {
		xg_head_add(&sum->head, &term->head);
		xg_for_each_word(i, words) {
			target[i] += ((const xg_word *)term->lanes)[i];
			xg_barrier_compiler();
		}
		return;
	}
	how = xg_align(sum, term);
	xg_for_each_word(i, words) {
		target[i] = xg_aligned_sum(how, how.kept[i], how.moved[i]);
		xg_barrier_compiler();
	}
}

#endif
