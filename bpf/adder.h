/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Adding vectors, in BPF or through the kernel module. Both give the same bits. */
#ifndef XG_BPF_ADDER_H
#define XG_BPF_ADDER_H

#include "state.h"

#include "xg_kfunc.h"

#ifdef XG_WITHOUT_MODULE
#define xg_section_begin() ((struct xg_section *)0)
#define xg_section_end(section) 0
#define xg_section_add(sum, term) 0
#endif

XG_INLINE bool can_add(const struct xg_record *sum, const struct xg_record *term)
{
	return sum->words == term->words &&
	       !((sum->flags ^ term->flags) & (XG_RECORD_IEEE | XG_RECORD_ROUNDED)) &&
	       sum->count + term->count <= XG_SLOT_ROWS;
}

/* All the adds of one frame share a section. */
XG_INLINE struct xg_section *begin_adding(void)
{
	return use_module ? xg_section_begin() : NULL;
}

XG_INLINE void end_adding(const struct work *work, struct xg_section *section)
{
	if (section && xg_section_end(section))
		count(work, XG_COUNT_FPU_SECTIONS);
}

VERIFIED_ALONE int add_floats(struct xg_vector *sum, const struct xg_vector *term)
{
	if (sum && term)
		xg_float_vector_add(sum, term);
	return 0;
}

XG_INLINE void add_vector(const struct work *work, struct xg_vector *sum,
			  const struct xg_vector *term)
{
	if (use_module) {
		count(work, XG_COUNT_MODULE_ADDS);
		if (xg_section_add(sum, term))
			count(work, XG_COUNT_SIMD_ADDS);
	} else if (term->head.flags & XG_RECORD_IEEE) {
		add_floats(sum, term);
	} else {
		xg_vector_add(sum, term);
	}
}

#endif
