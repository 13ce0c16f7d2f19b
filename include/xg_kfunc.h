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

struct xg_fpu_section {
	__u8 open;
	__u8 adder; /* once an add has chosen one */
};

/* NULL if this CPU is in a section already. */
struct xg_fpu_section *xg_section_begin(void) XG_KFUNC;

/* Returns whether the section claimed the FPU. */
int xg_section_end(struct xg_fpu_section *section) XG_KFUNC;

/*
 * Adds vectors of the same width and format. Returns 1 if it used the FPU, and 0 if it did the work
 * in integers, as it does outside a section.
 */
int xg_section_add(struct xg_vector *sum, const struct xg_vector *term) XG_KFUNC;

#endif
