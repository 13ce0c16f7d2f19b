/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * IEEE FP32 addition in integers, for when the module can't have the FPU. It rounds to nearest even
 * and keeps denormals. Every NaN comes out as XG_FLOAT_NAN.
 */
#ifndef XG_KMOD_SOFT_FLOAT_H
#define XG_KMOD_SOFT_FLOAT_H

#include "xg_vector.h"

/* With its exponent further below the other's than this, an operand can't change the result. */
#define XG_REACH 25
/* Significands move up by more than that, so their sum is exact and needs no sticky bit. */
#define XG_GUARD_BITS 32
#define XG_CARRY_BIT (XG_FRACTION_BITS + XG_GUARD_BITS + 1)

/* How far a sum that isn't 0 must move up to reach the carry's bit. */
XG_INLINE __u32 xg_normalising_shift(__u64 sum)
{
	return __builtin_clzll(sum) - (63 - XG_CARRY_BIT);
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

XG_INLINE __u32 xg_float_add(__u32 a, __u32 b)
{
	__u32 large = a << 1 < b << 1 ? b : a, small = a ^ b ^ large;
	__u32 exponent = xg_float_exponent(large), lower = xg_float_exponent(small);
	__u64 kept = xg_significand(large, exponent ? XG_HIDDEN_BIT : 0);
	__u64 moved = xg_significand(small, lower ? XG_HIDDEN_BIT : 0);
	__u32 magnitude = large & ~XG_FLOAT_SIGN, shift;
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
	shift = xg_normalising_shift(sum);
	magnitude = xg_float_pack(exponent, sum, shift < exponent ? shift : exponent);
	return (large & XG_FLOAT_SIGN) |
	       (magnitude < XG_FLOAT_INFINITY ? magnitude : XG_FLOAT_INFINITY);
}

#endif
