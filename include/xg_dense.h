/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A full vector of block floats, as it travels: 64 fields of 23 bits, end to end. Seven then fit in
 * a 1,500-byte packet instead of five, and it is frames that cost. A field stands for
 *
 *	(field - 2^22) * 2^exponent
 */
#ifndef XG_DENSE_H
#define XG_DENSE_H

#include "xg_block.h"

#define XG_FIELD_BITS 23
#define XG_FIELD_BIAS (1U << (XG_FIELD_BITS - 1))
#define XG_PAIR_BITS (2 * XG_FIELD_BITS)
#define XG_SPARE_BITS (XG_MANTISSA_BITS + 1 - XG_FIELD_BITS) /* of a lane, below a field's last */

_Static_assert(XG_PAIR_BITS *XG_VECTOR_WORDS == 64 * XG_DENSE_WORDS, "fields fill the words");

XG_INLINE int xg_is_dense(const struct xg_record *head)
{
	return head->flags & XG_RECORD_ROUNDED && head->words == XG_DENSE_WORDS;
}

/* Exact. */
XG_INLINE void xg_vector_widen(struct xg_vector *wide, const struct xg_vector *dense)
{
	const xg_word *source = (const xg_word *)dense->lanes;
	__u64 bias = xg_both_lanes((__u32)(dense->head.count - 1) << XG_MANTISSA_BITS);
	__u64 low = ((1ULL << XG_FIELD_BITS) - 1) << XG_SPARE_BITS;

	wide->head = dense->head;
	wide->head.words = XG_VECTOR_WORDS;
	wide->head.exponent -= XG_SPARE_BITS;
	_Pragma("GCC unroll 32") for (int i = 0; i < XG_VECTOR_WORDS; i++)
	{
		int word = i * XG_PAIR_BITS / 64, bit = i * XG_PAIR_BITS % 64;
		__u64 pair = source[word] >> bit;

		if (bit + XG_PAIR_BITS > 64)
			pair |= source[word + 1] << (64 - bit);
		((xg_word *)wide->lanes)[i] =
			(pair << XG_SPARE_BITS & low) +
			(pair << (32 + XG_SPARE_BITS - XG_FIELD_BITS) & low << 32) + bias;
		xg_barrier_compiler();
	}
}

/* Each field is (lane + offset) >> shift. One that has just rounded up to 2^23 is held below. */
XG_INLINE void xg_pack_fields(struct xg_vector *dense, const __u32 *lanes, __s64 offset,
			      __u32 shift)
{
	__u64 offsets = ((__u64)offset << 32) + offset, mask = xg_both_lanes(~0U >> shift);
	xg_word *target = (xg_word *)dense->lanes;
	__u64 filling = 0;

	_Pragma("GCC unroll 32") for (int i = 0; i < XG_VECTOR_WORDS; i++)
	{
		int word = i * XG_PAIR_BITS / 64, bit = i * XG_PAIR_BITS % 64;
		__u64 pair = (((const xg_word *)lanes)[i] + offsets) >> shift & mask;

		pair -= pair >> XG_FIELD_BITS & xg_both_lanes(1);
		pair = (__u32)pair | pair >> 32 << XG_FIELD_BITS;
		filling |= pair << bit;
		if (bit + XG_PAIR_BITS >= 64) {
			target[word] = filling;
			filling = pair >> (64 - bit);
		}
		xg_barrier_compiler();
	}
	dense->head.words = XG_DENSE_WORDS;
}

/* How far a wide vector's lanes must move down to fit in fields. */
struct xg_narrowing {
	__u32 shift;
	__u32 rounds; /* whether that drops any bit that is set */
};

XG_INLINE struct xg_narrowing xg_narrowing_of(const struct xg_vector *wide)
{
	const __u64 signs = xg_both_lanes(1U << 31);
	__u64 rebias = signs - xg_both_lanes((__u32)wide->head.count << XG_MANTISSA_BITS);
	__u64 changes = 0, bits = 0;
	__u32 shift = XG_SPARE_BITS, top;

	/* A row on its own has been in fields before. */
	if (wide->head.count == 1)
		return (struct xg_narrowing){ shift, 0 };
	xg_for_each_word(i, XG_VECTOR_WORDS) {
		__u64 values = (((const xg_word *)wide->lanes)[i] + rebias) ^ signs;

		changes |= values ^ values << 1;
		bits |= values;
		xg_barrier_compiler();
	}
	/* The highest bit that differs from the one below it is the sign's. */
	for (top = (__u32)(changes | changes >> 32) >> (XG_FIELD_BITS + shift); top; top >>= 1)
		shift++;
	return (struct xg_narrowing){ shift, (bits & xg_both_lanes((1U << shift) - 1)) != 0 };
}

XG_INLINE void xg_vector_narrow(struct xg_vector *dense, const struct xg_vector *wide, __u32 shift)
{
	__s64 offset = ((__s64)XG_FIELD_BIAS << shift) + (1 << shift >> 1) -
		       ((__s64)wide->head.count << XG_MANTISSA_BITS);

	dense->head = wide->head;
	dense->head.exponent += (__s16)shift;
	xg_pack_fields(dense, wide->lanes, offset, shift);
}

#endif
