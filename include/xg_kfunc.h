/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What xgather.ko offers to XDP programs. Adds are batched in sections: the first add of a section
 * claims the FPU, and its end gives it back. The verifier sees to it that every section ends.
 */
#ifndef XG_KFUNC_H
#define XG_KFUNC_H

#include "xg_wire.h"

#ifdef __bpf__
#define XG_KFUNC __ksym __weak
#elif !defined(XG_KFUNC)
#define XG_KFUNC
#endif

#define XG_TERMS_AT_ONCE 4 /* a kfunc has five arguments */

struct xg_fpu_section {
	__u8 open;
	__u8 adder; /* once an add has chosen one */
};

XG_INLINE __u32 xg_count_terms(const struct xg_vector *sum, const struct xg_vector *const *terms)
{
	__u32 count = 0;

	while (count < XG_TERMS_AT_ONCE && terms[count] && terms[count] != sum)
		count++;
	return count;
}

/* NULL if this CPU is in a section already. */
struct xg_fpu_section *xg_section_begin(void) XG_KFUNC;

/* Returns whether the section claimed the FPU. */
int xg_section_end(struct xg_fpu_section *section) XG_KFUNC;

/*
 * Adds up to XG_TERMS_AT_ONCE vectors of the sum's width and format. The sum itself stands for the
 * first term that is absent. Returns 1 if it used the FPU, and 0 if it did the work in integers, as
 * it does outside a section.
 */
int xg_section_add(struct xg_vector *sum, const struct xg_vector *a, const struct xg_vector *b,
		   const struct xg_vector *c, const struct xg_vector *d) XG_KFUNC;

#endif
