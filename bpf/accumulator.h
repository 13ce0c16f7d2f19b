/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Sums of FP32 vectors in integer arithmetic, since BPF has no floats.
 *
 * Each lane of an accumulator has a 64-bit value and a scale of its own, and stands for
 *
 *	value * 2^(unit - 150), where unit = MAX_UNIT - scale
 *
 * A float is significand * 2^(exponent - 150), so it adds significand << (exponent - unit) to the
 * value. While that shift is inside a window, the add is one multiplication, and exact. Any other
 * term first moves the lane to a unit that suits the larger of the two. The bits that then fall
 * below the unit are worth less than 2^-29 of a term that the lane holds. A sum is rounded to FP32
 * once, as it leaves.
 *
 * Scales outlast a sum, so the next sum of similar rows finds them right. Tables stand in for the
 * instructions that BPF lacks, and for branches that data would make unpredictable.
 */
#ifndef XG_BPF_ACCUMULATOR_H
#define XG_BPF_ACCUMULATOR_H

#include <stdbool.h>

#include "xg_maps.h"
#include "xg_vector.h"

#define MIN_SHIFT 8
#define HOME_SHIFT 20 /* of a term that sets the unit */
#define MAX_SHIFT 32
#define MAX_UNIT (XG_TOP_EXPONENT - MAX_SHIFT) /* the least is 1, which holds denormals exactly */
#define BLOCK_LANES 8			       /* are added between two tests of the width */

_Static_assert(XG_SLOT_ROWS < 1ULL << (63 - (XG_FRACTION_BITS + 1) - MAX_SHIFT), "values fit");
_Static_assert(256 - MAX_UNIT > MAX_SHIFT, "no negative term falls in the positive window");
_Static_assert(XG_FRACTION_BITS + MIN_SHIFT >= 31, "a product exceeds the bits of any magnitude");

/* What the top nine bits of a float, its sign and exponent, say about it. */
struct float_class {
	__s64 factor; /* turns its significand into a value; 0 for Inf and NaN */
	__u32 excess; /* its bits, less its significand */
	__u8 unit;    /* of that value */
};

/* How to bring a lane and a term to the larger of their units. */
struct alignment {
	__u8 rise; /* of the lane's unit */
	__u8 value_shift;
	__u8 term_shift;
} __attribute__((aligned(4)));

#define CLAMP(x, low, high) ((x) < (low) ? (low) : (x) > (high) ? (high) : (x))
#define EXPONENT_OF(top) CLAMP((top) % 256, 1, 255) /* denormals have the scale of exponent 1 */
#define UNIT_OF(top) CLAMP(EXPONENT_OF(top) - HOME_SHIFT, 1, MAX_UNIT)
#define SIGN_OF(top) ((top) % 256 == 255 ? 0LL : (top) < 256 ? 1 : -1)
#define FLOAT_CLASS(top)                                             \
	{ SIGN_OF(top) * (1LL << (EXPONENT_OF(top) - UNIT_OF(top))), \
	  ((top) - ((top) % 256 ? 1U : 0U)) * XG_HIDDEN_BIT, (__u8)UNIT_OF(top) }
#define WINDOW(shift) ((shift) >= MIN_SHIFT && (shift) <= MAX_SHIFT ? 1LL << ((shift) & 63) : 0)
#define MULTIPLIER(i) (WINDOW((i) - MAX_UNIT) - WINDOW((i) - MAX_UNIT - 256))
#define ALIGNMENT(i)                                                               \
	{ (__u8)CLAMP((i) - MAX_UNIT, 0, 255), (__u8)CLAMP((i) - MAX_UNIT, 0, 63), \
	  (__u8)CLAMP(MAX_UNIT - (i), 0, 63) }

#define TIMES_4(f, i) f(i), f((i) + 1), f((i) + 2), f((i) + 3)
#define TIMES_16(f, i) TIMES_4(f, i), TIMES_4(f, (i) + 4), TIMES_4(f, (i) + 8), TIMES_4(f, (i) + 12)
#define TIMES_64(f, i) \
	TIMES_16(f, i), TIMES_16(f, (i) + 16), TIMES_16(f, (i) + 32), TIMES_16(f, (i) + 48)
#define TIMES_256(f, i) \
	TIMES_64(f, i), TIMES_64(f, (i) + 64), TIMES_64(f, (i) + 128), TIMES_64(f, (i) + 192)
#define TIMES_512(f) TIMES_256(f, 0), TIMES_256(f, 256)

/* One object, so that one register reaches all of them. */
static const struct float_tables {
	/* By a term's top nine bits plus the lane's scale: +-2^shift inside the window, else 0. */
	__s64 multipliers[768];
	struct float_class classes[512];
	/* By a term's unit plus the lane's scale. */
	struct alignment alignments[512];
	/* For leading_zeros(). */
	__u8 coarse_zeros[256];
	__u8 fine_zeros[512];
} float_tables = {
	.multipliers = { TIMES_512(MULTIPLIER) },
	.classes = { TIMES_512(FLOAT_CLASS) },
	.alignments = { TIMES_512(ALIGNMENT) },
	.coarse_zeros = { [0 ... 1] = 56,
			  [2 ... 3] = 48,
			  [4 ... 7] = 40,
			  [8 ... 15] = 32,
			  [16 ... 31] = 24,
			  [32 ... 63] = 16,
			  [64 ... 127] = 8 },
	.fine_zeros = { [0] = 255,
			[1] = 8,
			[2 ... 3] = 7,
			[4 ... 7] = 6,
			[8 ... 15] = 5,
			[16 ... 31] = 4,
			[32 ... 63] = 3,
			[64 ... 127] = 2,
			[128 ... 255] = 1 },
};

/* Clang would otherwise load the address again for every look-up. */
XG_INLINE const struct float_tables *load_float_tables(void)
{
	const struct float_tables *tables = &float_tables;

	xg_opaque(tables);
	return tables;
}

/* &tables->name[index], in a form that keeps clang from spending a register on each table. */
#define ENTRY(tables, name, index)                                                           \
	({                                                                                   \
		const void *moved_ =                                                         \
			(const void *)((index) * sizeof(*(tables)->name) + (__u64)(tables)); \
		xg_opaque(moved_);                                                           \
		(typeof(&(tables)->name[0]))(moved_ +                                        \
					     __builtin_offsetof(struct float_tables, name)); \
	})

#ifdef __bpf__
#define NOT_UNROLLED _Pragma("nounroll")
#else
#define NOT_UNROLLED
#endif

/* The last block may reach past a vector's width, but never past its struct. */
#define for_each_block(first, words)                                                       \
	NOT_UNROLLED for (__u64 first = 0; first < XG_VECTOR_LANES && first < 2 * (words); \
			  first += BLOCK_LANES)

#define for_each_lane(i) _Pragma("GCC unroll 8") for (__u64 i = 0; (i) < BLOCK_LANES; (i)++)

/* Clang would otherwise keep both a base and an index, for which BPF has too few registers. */
#define next_block(pointer)               \
	do {                              \
		(pointer) += BLOCK_LANES; \
		xg_opaque(pointer);       \
	} while (0)

XG_INLINE void accumulator_clear(struct xg_accumulator *sum, __u64 words)
{
	__s64 *values = sum->values;

	sum->positive_infinities = sum->negative_infinities = 0;
	for_each_block(first, words) {
		for_each_lane(i)
			values[i] = 0;
		next_block(values);
	}
}

/* Adds a term that is zero or inside the window, and returns false for any other. */
XG_INLINE bool add_in_window(const struct float_tables *tables, __s64 *value, const __u8 *scale,
			     __u64 bits)
{
	__u64 product = *ENTRY(tables, multipliers, (bits >> XG_FRACTION_BITS) + *scale);

	product *= (bits & (XG_HIDDEN_BIT - 1)) | XG_HIDDEN_BIT;
	/* One test for both cases, so that sparse rows mispredict nothing. */
	if (__builtin_expect(product < (bits & ~XG_FLOAT_SIGN), 0))
		return false;
	*value += (__s64)product;
	return true;
}

/* A NaN counts as both infinities. */
XG_INLINE void note_nonfinite(struct xg_accumulator *sum, __u64 lane, __u64 bits)
{
	sum->positive_infinities |= (__u64)(bits != (XG_FLOAT_SIGN | XG_FLOAT_INFINITY)) << lane;
	sum->negative_infinities |= (__u64)(bits != XG_FLOAT_INFINITY) << lane;
}

/* Adds any finite term, and returns false for Inf and NaN. */
XG_INLINE bool add_and_rescale(const struct float_tables *tables, __s64 *value, __u8 *scale,
			       __u64 bits)
{
	const struct float_class *class = ENTRY(tables, classes, bits >> XG_FRACTION_BITS);
	__s64 term = class->factor;
	__u64 old_scale;
	const struct alignment *align;

	if (__builtin_expect(!term, 0))
		return false;
	term *= (__s64)(bits - class->excess);
	xg_opaque(term);
	xg_barrier_compiler();
	old_scale = *scale;
	/* An empty lane takes the term's unit, however small. */
	if (!*value)
		old_scale = MAX_UNIT - 1;
	align = ENTRY(tables, alignments, old_scale + class->unit);
	*scale = old_scale - align->rise;
	*value = (*value >> align->value_shift) + (term >> align->term_shift);
	return true;
}

XG_INLINE void accumulator_add(struct xg_accumulator *sum, const __u32 *terms, __u64 words)
{
	const struct float_tables *tables = load_float_tables();
	__s64 *values = sum->values;
	__u8 *scales = sum->scales;

	for_each_block(first, words) {
		bool in_window = true;

		/* After one miss the rest of the block isn't tried, which bounds mispredictions. */
		for_each_lane(i) {
			in_window = in_window &&
				    add_in_window(tables, &values[i], &scales[i], terms[i]);
			xg_barrier_compiler();
			if (!in_window &&
			    !add_and_rescale(tables, &values[i], &scales[i], terms[i]))
				note_nonfinite(sum, first + i, terms[i]);
			xg_barrier_compiler();
		}
		next_block(values);
		next_block(scales);
		next_block(terms);
	}
}

/*
 * For a number below 2^63; more than 255 for 0. Adding 0x7f to every byte sets the top bit of the
 * highest one in use, or carries into the next. A multiplication collects those eight bits.
 */
XG_INLINE __u64 leading_zeros(const struct float_tables *tables, __u64 number)
{
	__u64 marks = (number + 0x7f7f7f7f7f7f7f7f) & 0x8080808080808080;
	__u64 zeros = *ENTRY(tables, coarse_zeros, marks * 0x0002040810204081 >> 56);

	return zeros + *ENTRY(tables, fine_zeros, number << zeros >> 55);
}

XG_INLINE __u64 magnitude_of(__s64 value)
{
	__u64 sign = value >> 63;

	xg_opaque(sign);
	return (value ^ sign) - sign;
}

/*
 * To the nearest float whose last `spare` bits are zero, or to the even one of two. zeros is
 * leading_zeros() of the magnitude.
 */
XG_INLINE __u32 round_lane(__s64 value, __u64 scale, __u64 zeros, const int spare)
{
	const int dropped = 62 - XG_FRACTION_BITS, last = dropped + spare;
	__u64 magnitude = magnitude_of(value), shift = zeros - 1, bits;
	__s64 exponent, shortfall;

	/* One less than the result's, since the hidden bit will be added to it. */
	exponent = (__s64)(MAX_UNIT + dropped - 1 - scale - shift);
	/* A denormal, or zero, is shifted less. */
	shortfall = exponent >> 63;
	xg_opaque(shortfall);
	shortfall &= exponent;
	magnitude <<= (shift + shortfall) & 63;
	magnitude += (1ULL << (last - 1)) - 1 + (magnitude >> last & 1);
	bits = ((exponent - shortfall) << XG_FRACTION_BITS) + (magnitude >> last << spare);
	if (__builtin_expect(bits > XG_FLOAT_INFINITY, 0))
		bits = XG_FLOAT_INFINITY;
	return bits | ((__u64)value >> 32 & XG_FLOAT_SIGN);
}

XG_INLINE void write_nonfinite(const struct xg_accumulator *sum, __u32 *lanes, __u64 words)
{
	NOT_UNROLLED
	for (__u64 lane = 0; lane < XG_VECTOR_LANES && lane < 2 * words; lane++) {
		__u32 positive = sum->positive_infinities >> lane & 1;
		__u32 negative = sum->negative_infinities >> lane & 1;

		if (positive | negative)
			lanes[lane] = positive & negative ? XG_FLOAT_NAN
							  : XG_FLOAT_INFINITY | negative << 31;
		xg_barrier_compiler();
	}
}

XG_INLINE void round_lanes(const struct xg_accumulator *sum, __u32 *lanes, __u64 words,
			   const int spare)
{
	const struct float_tables *tables = load_float_tables();
	const __s64 *values = sum->values;
	const __u8 *scales = sum->scales;
	__u32 *results = lanes;

	for_each_block(first, words) {
		volatile __u64 zeros[BLOCK_LANES]; /* or clang would join the two loops again */

		/* Two short chains of dependent instructions overlap better than one long one. */
		for_each_lane(i) {
			zeros[i] = leading_zeros(tables, magnitude_of(values[i]));
			xg_barrier_compiler();
		}
		for_each_lane(i) {
			results[i] = round_lane(values[i], scales[i], zeros[i], spare);
			xg_barrier_compiler();
		}
		next_block(values);
		next_block(scales);
		next_block(results);
	}
	if (sum->positive_infinities | sum->negative_infinities)
		write_nonfinite(sum, lanes, words);
}

XG_INLINE void accumulator_round(const struct xg_accumulator *sum, __u32 *lanes, __u64 words)
{
	round_lanes(sum, lanes, words, 0);
}

/* To floats that bfloat16 holds exactly. Going by way of FP32 would round twice. */
XG_INLINE void accumulator_round_to_half(const struct xg_accumulator *sum, __u32 *lanes,
					 __u64 words)
{
	round_lanes(sum, lanes, words, 16);
}

#endif
