/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Adding vectors to a sum. Floats are added by the kernel module if it is loaded, and otherwise in
 * an accumulator, so the last bits may differ. A sum of one vector is left as it came.
 */
#ifndef XG_BPF_ADDER_H
#define XG_BPF_ADDER_H

#include "accumulator.h"
#include "work.h"

#include "xg_kfunc.h"

#ifdef XG_WITHOUT_MODULE
#define xg_section_begin() ((struct xg_section *)0)
#define xg_section_end(section) 0
#define xg_section_add(sum, term) 0
#endif

XG_INLINE bool can_add(const struct xg_record *sum, const struct xg_record *term)
{
	return sum->words == term->words && !((sum->flags ^ term->flags) & XG_RECORD_FLOATS) &&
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

XG_INLINE bool needs_accumulator(const struct xg_record *head)
{
	return !use_module && head->flags & XG_RECORD_FLOATS;
}

VERIFIED_ALONE int start_accumulator(struct xg_sum *sum, const struct xg_vector *term)
{
	if (!sum || !term)
		return 0;
	accumulator_clear(&sum->accumulator, term->head.words);
	sum->in_accumulator = true;
	accumulator_add(&sum->accumulator, term->lanes, term->head.words);
	return 0;
}

/* Moves a sum's first vector into the accumulator, whose memory it shares. */
VERIFIED_ALONE int spill_sum(struct work *work, struct xg_sum *sum)
{
	if (!work || !sum)
		return 0;
	xg_vector_copy(&work->spilled.vector, &sum->vector);
	return start_accumulator(sum, &work->spilled.vector);
}

/* The sum keeps its slot and generation. If more is sure to follow, a copy would be wasted. */
XG_INLINE void start_sum(struct xg_sum *sum, const struct xg_vector *first, bool more_follows)
{
	struct xg_record head = first->head;

	head.row = 0;
	head.slot = sum->head.slot;
	head.fill = 0;
	head.generation = sum->head.generation;
	sum->in_accumulator = false;
	if (more_follows && needs_accumulator(&head))
		start_accumulator(sum, first);
	else
		xg_vector_copy(&sum->vector, first);
	sum->head = head;
}

XG_INLINE void add_to_sum(struct work *work, struct xg_sum *sum, const struct xg_vector *term)
{
	if (needs_accumulator(&term->head)) {
		if (!sum->in_accumulator)
			spill_sum(work, sum);
		xg_head_add(&sum->head, &term->head);
		accumulator_add(&sum->accumulator, term->lanes, term->head.words);
	} else if (use_module) {
		count(work, XG_COUNT_MODULE_ADDS);
		if (xg_section_add(&sum->vector, term))
			count(work, XG_COUNT_SIMD_ADDS);
	} else {
		xg_add_words(&sum->vector, term);
	}
}

#endif
