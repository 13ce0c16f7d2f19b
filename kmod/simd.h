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
	__s32 SIMD_WIDE bits;
	float SIMD_WIDE floats;
} XG_WIRE_STRUCT;

#define REGISTER_WORDS (SIMD_BYTES / sizeof(__u64))
#define REGISTERS (XG_VECTOR_WORDS / REGISTER_WORDS)

static SIMD_FUNCTION void add_blocks(struct xg_vector *sum, const struct xg_vector *term)
{
	struct xg_alignment how = xg_align(sum, term);
	const union simd *moved = (const union simd *)how.moved;
	const union simd *kept = (const union simd *)how.kept;
	union simd *target = (union simd *)sum->lanes;
	__u32 words = term->head.words;

#pragma GCC unroll 8
	for (__u32 i = 0; i < REGISTERS; i++) {
		target[i].words = xg_aligned_sum(how, kept[i].words, moved[i].words);
		if ((i + 1) * REGISTER_WORDS >= words)
			break;
	}
}

static SIMD_FUNCTION void add_floats(struct xg_vector *sum, const struct xg_vector *term)
{
	const union simd *source = (const union simd *)term->lanes;
	union simd *target = (union simd *)sum->lanes;
	__u32 words = term->head.words;

	xg_head_add(&sum->head, &term->head);
#pragma GCC unroll 8
	for (__u32 i = 0; i < REGISTERS; i++) {
		union simd result = { .floats = target[i].floats + source[i].floats };
		union simd nan = { .bits = result.floats != result.floats };

		target[i].bits = (result.bits & ~nan.bits) | (nan.bits & XG_FLOAT_NAN);
		if ((i + 1) * REGISTER_WORDS >= words)
			break;
	}
}

SIMD_FUNCTION void SIMD_ADDER(struct xg_vector *sum, const struct xg_vector *term)
{
	if (term->head.flags & XG_RECORD_IEEE)
		add_floats(sum, term);
	else
		add_blocks(sum, term);
}
