/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The SIMD adder, for a file that has defined SIMD_ADDER, SIMD_TARGET and SIMD_BYTES. The last
 * register may reach past a vector's words, but never past its struct.
 */
#include "adders.h"

#ifdef __CHECKER__
/* Sparse has no vector types, so it checks the same code on one lane. */
#define SIMD_WIDE
#define SIMD_FUNCTION
#else
#define SIMD_WIDE __attribute__((vector_size(SIMD_BYTES)))
#define SIMD_FUNCTION __attribute__((target(SIMD_TARGET)))
#endif

union simd {
	__u64 SIMD_WIDE words;
	float SIMD_WIDE floats;
} XG_WIRE_STRUCT;

#define REGISTER_WORDS (SIMD_BYTES / sizeof(__u64))
#define REGISTERS (XG_VECTOR_WORDS / REGISTER_WORDS)

XG_INLINE SIMD_FUNCTION void add_term(struct xg_vector *sum, const struct xg_vector *term)
{
	const union simd *source = (const union simd *)term->lanes;
	__u32 words = term->head.words, floats = term->head.flags & XG_RECORD_FLOATS;
	union simd *target = (union simd *)sum->lanes;

	xg_head_add(&sum->head, &term->head);
#pragma GCC unroll 8
	for (__u32 i = 0; i < REGISTERS; i++) {
		if (floats)
			target[i].floats += source[i].floats;
		else
			target[i].words += source[i].words;
		if ((i + 1) * REGISTER_WORDS >= words)
			break;
	}
}

SIMD_FUNCTION void SIMD_ADDER(struct xg_vector *sum, const struct xg_vector *const *terms,
			      __u32 count)
{
	for (__u32 i = 0; i < count; i++)
		add_term(sum, terms[i]);
}
