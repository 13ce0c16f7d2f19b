/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Copying and adding vectors, for the switch and the kernel module. */
#ifndef XG_VECTOR_H
#define XG_VECTOR_H

#include "xg_compiler.h"
#include "xg_wire.h"

#define XG_BLOCK_WORDS 8 /* vectors are added and copied this many words at a time */

/* The bits of an FP32 lane. */
#define XG_FLOAT_SIGN 0x80000000U
#define XG_FLOAT_INFINITY 0x7f800000U
#define XG_FLOAT_NAN 0x7fc00000U
#define XG_FRACTION_BITS 23
#define XG_HIDDEN_BIT (1U << XG_FRACTION_BITS)
#define XG_TOP_EXPONENT 254

#ifdef __bpf__
/* The JIT takes unaligned words, which clang would split in two if it knew. */
typedef __u64 xg_word __attribute__((may_alias));
#else
typedef __u64 xg_word __attribute__((may_alias, aligned(4)));
#endif

#define xg_for_each_word(i, words)                                                        \
	for (__u32 block_ = 0; block_ < XG_VECTOR_WORDS && block_ < (words);              \
	     block_ += XG_BLOCK_WORDS)                                                    \
	_Pragma("GCC unroll 8") for (__u32 step_ = 0, i = block_; step_ < XG_BLOCK_WORDS; \
				     step_++, (i)++)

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

/* Gives a vector of bfloat16 lanes as floats. */
XG_INLINE void xg_vector_widen(struct xg_vector *to, const struct xg_vector *from)
{
	xg_word *target = (xg_word *)to->lanes;
	__u32 words = 2 * from->head.words;

	to->head = from->head;
	to->head.words = words;
	to->head.flags ^= XG_RECORD_FORMATS;
	xg_for_each_word(i, words) {
		__u64 pair = from->lanes[i];

		target[i] = (pair << 16 | pair << 32) & 0xffff0000ffff0000;
		xg_barrier_compiler();
	}
}

/*
 * Rounds to nearest even. A NaN stays one, provided that its lower half is zero, as it is in any
 * sum of bfloat16 lanes.
 */
XG_INLINE __u32 xg_round_to_half(__u32 bits)
{
	return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/* The reverse of xg_vector_widen(), which may be done in place. */
XG_INLINE void xg_vector_narrow(struct xg_vector *to, const struct xg_vector *from)
{
	__u32 words = from->head.words;

	to->head = from->head;
	to->head.words = words / 2;
	to->head.flags ^= XG_RECORD_FORMATS;
	xg_for_each_word(i, words) {
		to->lanes[i] = xg_round_to_half(from->lanes[2 * i]) |
			       xg_round_to_half(from->lanes[2 * i + 1]) << 16;
		xg_barrier_compiler();
	}
}

XG_INLINE void xg_head_add(struct xg_record *sum, const struct xg_record *term)
{
	sum->proof += term->proof;
	sum->count += term->count;
	sum->flags |= term->flags;
}

/* Adds vectors of the same width as wrapping 64-bit words. */
XG_INLINE void xg_add_words(struct xg_vector *sum, const struct xg_vector *term)
{
	xg_word *target = (xg_word *)sum->lanes;
	__u32 words = term->head.words;

	xg_head_add(&sum->head, &term->head);
	xg_for_each_word(i, words) {
		target[i] += ((const xg_word *)term->lanes)[i];
		xg_barrier_compiler();
	}
}

#endif
