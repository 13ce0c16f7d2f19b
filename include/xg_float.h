/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * IEEE FP32 addition in integers, for BPF and for the kernel module when it has no FPU. It rounds
 * to nearest even and keeps denormals. Every NaN comes out as XG_FLOAT_NAN, since processors differ
 * in which one they pass on.
 */
#ifndef XG_FLOAT_H
#define XG_FLOAT_H

#include "xg_block.h"

#define XG_FLOAT_SIGN 0x80000000U
#define XG_FLOAT_INFINITY 0x7f800000U
#define XG_FLOAT_NAN 0x7fc00000U
#define XG_FRACTION_BITS 23
#define XG_HIDDEN_BIT (1U << XG_FRACTION_BITS)
#define XG_TOP_EXPONENT 254

/* With its exponent further below the other's than this, an operand can't change the result. */
#define XG_REACH 25
/* Significands move up by more than that, so their sum is exact and needs no sticky bit. */
#define XG_GUARD_BITS 32
#define XG_CARRY_BIT (XG_FRACTION_BITS + XG_GUARD_BITS + 1)

#ifdef __bpf__
#define XG_RARE __attribute__((noinline)) /* global, so that it is verified once */
#else
#define XG_RARE static __attribute__((__noinline__, unused))
#endif

/* BPF has no instruction for it. */
static const __u8 xg_leading_zeros[256] = {
	[0] = 8,	[1] = 7,	 [2 ... 3] = 6,	  [4 ... 7] = 5,
	[8 ... 15] = 4, [16 ... 31] = 3, [32 ... 63] = 2, [64 ... 127] = 1,
};

XG_INLINE __u64 xg_top_byte(__u64 sum)
{
	return sum >> (XG_CARRY_BIT - 7) & 0xff;
}

XG_INLINE __u32 xg_float_exponent(__u32 bits)
{
	return bits << 1 >> (XG_FRACTION_BITS + 1);
}

XG_INLINE __u64 xg_significand(__u32 bits, __u32 hidden_bit)
{
	return (__u64)((bits & (XG_HIDDEN_BIT - 1)) | hidden_bit) << XG_GUARD_BITS;
}

/* Subtracts if the top bit of signs is set. A branch here would be a coin toss. */
XG_INLINE __u64 xg_add_or_subtract(__u64 large, __u64 small, __u32 signs)
{
	__u64 negate = (__s64)((__u64)signs << 32) >> 63;

	xg_opaque(negate);
	return large + (small ^ negate) - negate;
}

/* The hidden bit, and any carry from rounding, land in the exponent. */
XG_INLINE __u32 xg_float_pack(__u32 sign_and_exponent, __u64 sum, __u64 shift)
{
	const int dropped = XG_GUARD_BITS + 1;

	sum <<= shift;
	sum += (1ULL << (dropped - 1)) - 1 + (sum >> dropped & 1);
	return ((sign_and_exponent - (__u32)shift) << XG_FRACTION_BITS) + (__u32)(sum >> dropped);
}

/* Any pair, the one of larger magnitude first. */
XG_RARE __u32 xg_float_add_ordered(__u32 large, __u32 small)
{
	__u32 exponent = xg_float_exponent(large), lower = xg_float_exponent(small);
	__u64 kept = xg_significand(large, exponent ? XG_HIDDEN_BIT : 0);
	__u64 moved = xg_significand(small, lower ? XG_HIDDEN_BIT : 0);
	__u32 magnitude = large & ~XG_FLOAT_SIGN, shift = 0;
	__u64 sum;

	if (magnitude > XG_FLOAT_INFINITY)
		return XG_FLOAT_NAN;
	if ((large ^ small) == XG_FLOAT_SIGN)
		return magnitude == XG_FLOAT_INFINITY ? XG_FLOAT_NAN : 0;
	/* Denormals have the scale of exponent 1. */
	exponent += !exponent;
	lower += !lower;
	if (!magnitude || magnitude == XG_FLOAT_INFINITY || exponent - lower > XG_REACH)
		return large;
	sum = xg_add_or_subtract(kept, moved >> (exponent - lower), large ^ small);
	while (shift < XG_GUARD_BITS && !xg_top_byte(sum << shift))
		shift += 8;
	shift += xg_leading_zeros[xg_top_byte(sum << shift)];
	magnitude = xg_float_pack(exponent, sum, shift < exponent ? shift : exponent);
	return (large & XG_FLOAT_SIGN) |
	       (magnitude < XG_FLOAT_INFINITY ? magnitude : XG_FLOAT_INFINITY);
}

/* Usual pairs take no branch: both are normal, and the sum can neither overflow nor underflow. */
XG_INLINE __u32 xg_float_add(__u32 a, __u32 b)
{
	const __u32 lowest = XG_REACH + 1;
	__u32 swap = (__s32)((a & ~XG_FLOAT_SIGN) - (b & ~XG_FLOAT_SIGN)) >> 31;
	__u32 signs = a ^ b, large, small, exponent, gap;
	__u64 sum;

	xg_opaque(swap);
	large = a ^ (signs & swap);
	small = large ^ signs;
	exponent = xg_float_exponent(large);
	gap = exponent - xg_float_exponent(small);
	if (__builtin_expect(exponent - lowest >= XG_TOP_EXPONENT - lowest, 0))
		return xg_float_add_ordered(large, small);
	if (__builtin_expect(gap > XG_REACH, 0))
		return large;
	sum = xg_add_or_subtract(xg_significand(large, XG_HIDDEN_BIT),
				 xg_significand(small, XG_HIDDEN_BIT) >> gap, signs);
	if (__builtin_expect(!xg_top_byte(sum), 0))
		return xg_float_add_ordered(large, small);
	return xg_float_pack(large >> XG_FRACTION_BITS, sum, xg_leading_zeros[xg_top_byte(sum)]);
}

/* As xg_vector_add(), for vectors with XG_RECORD_IEEE. */
XG_INLINE void xg_float_vector_add(struct xg_vector *sum, const struct xg_vector *term)
{
	__u64 lanes = 2 * term->head.words;

	xg_head_add(&sum->head, &term->head);
	for (__u64 i = 0; i < 2 * XG_VECTOR_WORDS && i < lanes; i++)
		sum->lanes[i] = xg_float_add(sum->lanes[i], term->lanes[i]);
}

#endif
