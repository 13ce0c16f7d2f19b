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

#define REGISTERS (XG_VECTOR_WORDS * sizeof(__u64) / SIMD_BYTES)

XG_INLINE __u32 registers_of(const struct xg_vector *vector)
{
	return (vector->head.words * sizeof(__u64) + SIMD_BYTES - 1) / SIMD_BYTES;
}

static SIMD_FUNCTION void add_blocks(struct xg_vector *sum, const struct xg_vector *term)
{
	struct xg_alignment how = xg_align(sum, term);
	const union simd *moved = (const union simd *)how.moved;
	const union simd *kept = (const union simd *)how.kept;
	union simd *target = (union simd *)sum->lanes;
	__u32 used = registers_of(term);

	for (__u32 i = 0; i < REGISTERS && i < used; i++)
		target[i].words = xg_aligned_sum(how, kept[i].words, moved[i].words);
}

static SIMD_FUNCTION void add_floats(struct xg_vector *sum, const struct xg_vector *term)
{
	const union simd *source = (const union simd *)term->lanes;
	union simd *target = (union simd *)sum->lanes;
	__u32 used = registers_of(term);

	xg_head_add(&sum->head, &term->head);
	for (__u32 i = 0; i < REGISTERS && i < used; i++) {
		union simd result = { .floats = target[i].floats + source[i].floats };
		union simd nan = { .bits = (result.bits & ~XG_FLOAT_SIGN) > XG_FLOAT_INFINITY };

		target[i].bits = (result.bits & ~nan.bits) | (nan.bits & XG_FLOAT_NAN);
	}
}

SIMD_FUNCTION void SIMD_ADDER(struct xg_vector *sum, const struct xg_vector *term)
{
	if (term->head.flags & XG_RECORD_IEEE)
		add_floats(sum, term);
	else
		add_blocks(sum, term);
}
